format: jb-book
root: book/index
parts:
  - caption: Start
    numbered: 1
    chapters:
      - file: notebooks/01_quick_start
  - caption: Understand the method
    numbered: 1
    chapters:
      - file: notebooks/02_informative_missingness
      - file: notebooks/03_missing_data_theory
      - file: notebooks/04_survival_analysis
      - file: notebooks/05_from_submodels_to_misscvae
      - file: notebooks/06_elbo
      - file: notebooks/07_simulator
      - file: notebooks/08_model_in_code
      - file: notebooks/09_metrics
  - caption: Reproduce the paper
    numbered: 1
    chapters:
      - file: notebooks/10_baselines
      - file: notebooks/11_scenarios_a_and_b
      - file: notebooks/12_scenario_c
      - file: notebooks/13_ablations
      - file: notebooks/14_verdict
  - caption: Beyond the paper
    numbered: 1
    chapters:
      - file: notebooks/15_default_model
      - file: notebooks/16_competing_risks
      - file: notebooks/17_multiple_imputation
      - file: notebooks/18_missing_tests
      - file: notebooks/19_what_drives_predictions
      - file: notebooks/20_real_cohorts
      - file: notebooks/21_new_site
  - caption: Use it on your data
    numbered: 1
    chapters:
      - file: notebooks/22_files_to_cohort
      - file: notebooks/23_your_own_extract
      - file: notebooks/24_a_whole_study
      - file: notebooks/25_study_designs
  - caption: Extend the model
    numbered: 1
    chapters:
      - file: notebooks/26_survival_heads
  - caption: The templates, executed
    chapters:
      - file: book/templates
      - glob: templates/*
  - caption: Reference
    chapters:
      - file: book/reference/install
      - file: book/reference/commands
      - file: book/reference/study_file
      - file: book/reference/sources
      - file: book/reference/tables
      - file: book/reference/description
      - file: book/reference/checks
      - file: book/reference/unknown
      - file: book/reference/analysis
      - file: book/reference/designs
      - file: book/reference/large_studies
      - file: book/reference/statistics
      - file: book/reference/release
      - file: book/reference/api
      - file: book/reference/saved_model
      - file: book/reference/export
      - file: book/reference/speed
      - file: book/reference/stored_runs
      - file: book/reference/cohorts
      - file: book/reference/limits
      - file: book/reference/notation
      - file: book/reference/glossary
      - file: book/reference/paper_map
      - file: book/reference/bibliography
      - file: book/reference/versions
