# After the second CPRD cohort of Hong et al., who developed their models in London.
# It runs on the synthetic extract beside it, whose codes are made up. For a real study, point
# `data` at your own extract and codelists. Paths start from this file.
title: Chronic kidney disease in people with two or more conditions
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
conditions:
  low_egfr: {of: egfr, below: 60, confirmed_after_days: 90}   # dated at the confirming result
  ckd: {of: [ckd, low_egfr], hospital: any}   # a code, even a secondary diagnosis, or the results
cohort:
  study_period: [2005-01-01, 2022-05-30]
  registered_days: 365
  index: entry
  age: [65, 75]
  require_history:
    at_least: 2
    of: [hypertension, osteoarthritis, t2d, cvd, depression, anxiety, cancer]
  exclude_practices: [20024]  # merged practices: take the list from CPRD's release notes
  regions: [London, North East]   # the paper develops in the first, and shifts to the second
outcome:
  first_of: [ckd]             # stages 3 to 5; whoever had it by the index is excluded
  competing: death
predictors:
  ethnicity: ethnicity
  smoking: smoking
  history: [hypertension, osteoarthritis, t2d, cvd, depression, anxiety, cancer]
  treatments: [statin, antihypertensive, antiplatelet]
  treatment_window_days: [-90, 0]
  measurement_window_days: [-540, 30]   # the paper's window, so follow-up starts on day 30
  # The paper's list of 28 tests is not available. These are usual ones: review them and their ranges.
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
    weight: {unit: kg, range: [25, 350]}
    height: {unit: cm, range: [100, 230]}
    glucose: {unit: mmol/L, range: [1, 60]}
    urea: {unit: mmol/L, range: [0.5, 80]}
    sodium: {unit: mmol/L, range: [100, 180]}
    potassium: {unit: mmol/L, range: [1.5, 9]}
    urine_acr: {unit: mg/mmol, range: [0, 3000]}
    albumin: {unit: g/L, range: [10, 60]}
    bilirubin: {unit: umol/L, range: [1, 800]}
    alt: {unit: U/L, range: [1, 5000]}
    alp: {unit: U/L, range: [5, 5000]}
    ggt: {unit: U/L, range: [1, 5000]}
    calcium: {unit: mmol/L, range: [1, 5]}
    haemoglobin: {unit: g/L, range: [30, 250]}
    white_cells: {unit: 10^9/L, range: [0.1, 200]}
    platelets: {unit: 10^9/L, range: [5, 2000]}
    mcv: {unit: fL, range: [50, 150]}
    crp: {unit: mg/L, range: [0, 700]}
    tsh: {unit: mU/L, range: [0, 200]}
  derived:
    egfr:                     # CKD-EPI 2021, from creatinine in umol/L
      unit: mL/min/1.73m2
      formula: >
        142 * 0.9938 ^ age * ifelse(sex == 'female',
          1.012 * min(creatinine / 88.4 / 0.7, 1) ^ -0.241 * max(creatinine / 88.4 / 0.7, 1) ^ -1.2,
          min(creatinine / 88.4 / 0.9, 1) ^ -0.302 * max(creatinine / 88.4 / 0.9, 1) ^ -1.2)
  leave_out: [creatinine]     # eGFR stands in for it
