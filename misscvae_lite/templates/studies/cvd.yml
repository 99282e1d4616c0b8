# Primary prevention, in the manner of QRISK3. It is not that score, and has fewer predictors.
# It runs on the synthetic extract beside it, whose codes are made up. For a real study, point
# `data` at your own extract and codelists. Paths start from this file.
title: A first cardiovascular event in people who do not take a statin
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
  family_chd: {family_history: also}   # this codelist is about relatives
  antihypertensive: {times: 2}         # QRISK3's current drug has been issued twice...
  corticosteroid: {times: 2}
cohort:
  study_period: [2005-01-01, 2022-05-30]
  registered_days: 365
  index: eligible             # the first day after entry on which a person is 25
  age: [25, 84]
  exclude_history: [statin]
  exclude_practices: [20024]  # merged practices: take the list from CPRD's release notes
  # sex: female
  # regions: [London, North East]
outcome:
  first_of: [cvd]             # whoever had it by the index is excluded
  competing: death
  # censor_at: [statin]       # to end follow-up at a first prescription
predictors:
  ethnicity: ethnicity
  smoking: smoking
  history: [family_chd, t2d, hypertension, atrial_fibrillation, ckd, rheumatoid_arthritis,
            migraine, severe_mental_illness]
  treatments: [antihypertensive, corticosteroid]
  treatment_window_days: [-28, 0]      # ...and last within 28 days
  measurement_window_days: [-730, 0]
  measurements:               # review the tests and their ranges
    hba1c: {unit: mmol/mol, range: [20, 195]}
    bmi: {unit: kg/m2, range: [15, 100], window_days: [-1825, 0]}
    systolic: {unit: mmHg, range: [40, 270]}
    cholesterol: {unit: mmol/L, range: [0.5, 20]}
    hdl: {unit: mmol/L, range: [0.2, 10]}
    creatinine: {unit: umol/L, range: [20, 2500]}
  derived:
    cholesterol_ratio: {formula: cholesterol / hdl}
    systolic_sd: {of: systolic, summary: sd, window_days: [-1825, 0]}
    consultations: {of: consultations, summary: count, window_days: [-365, 0]}
# joined:                     # your own columns, by patient id
#   - {file: townsend.csv, id: patid, columns: [townsend]}
