# After the first CPRD cohort of Hong et al., who developed their models in London.
# It runs on the synthetic extract beside it, whose codes are made up. For a real study, point
# `data` at your own extract and codelists. Paths start from this file.
title: Cardiovascular disease after a diagnosis of type 2 diabetes
dictionary: dictionary.csv    # what the report and the calculator call each name used below
data:
  format: aurum
  path: extract
  codelists: codelists        # a name used below is NAME.csv or NAME.txt in this folder
  linkage:                    # remove what you do not have; `end` is the last day covered
    deaths: {file: extract/Linked/deaths_*.txt, end: 2023-03-31}
    hospital: {file: extract/Linked/hospital_*.txt, end: 2021-03-31}
    deprivation: extract/Linked/deprivation_*.txt
    eligibility: extract/Linked/eligibility_*.txt
cohort:
  study_period: [2005-01-01, 2022-05-30]
  registered_days: 365
  index: {first_diagnosis: t2d}   # a new diagnosis, after a year of registration
  age: [60, 80]
  exclude_practices: [20024]  # merged practices: take the list from CPRD's release notes
  regions: [London, North East]   # the paper develops in the first, and shifts to the second
outcome:
  first_of: [cvd]             # whoever had it by the index is excluded
  competing: death
predictors:
  ethnicity: ethnicity
  smoking: smoking
  history: [hypertension, atrial_fibrillation, ckd, rheumatoid_arthritis, depression]
  treatments: [statin, antihypertensive, antiplatelet]
  treatment_window_days: [-90, 0]
  measurement_window_days: [-365, 30]   # the paper's window, so follow-up starts on day 30
  # The paper's list of nine tests is not available. These are usual ones: review them and their ranges.
  measurements:
    hba1c: {unit: mmol/mol, range: [20, 195]}
    bmi: {unit: kg/m2, range: [15, 100]}
    systolic: {unit: mmHg, range: [40, 270]}
    diastolic: {unit: mmHg, range: [20, 200]}
    cholesterol: {unit: mmol/L, range: [0.5, 20]}
    hdl: {unit: mmol/L, range: [0.2, 10]}
    ldl: {unit: mmol/L, range: [0.1, 20]}
    triglyceride: {unit: mmol/L, range: [0.1, 40]}
    creatinine: {unit: umol/L, range: [20, 2500]}
