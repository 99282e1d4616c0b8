# The table has one row per patient. Every column not named here is a predictor.
title: ""
data:
  format: table
  path: "table.csv"
  # The path starts from this file's folder or, if that has moved without the table, from here:
  written_in: "/studies/first"
  id: "patid"
  duration: "days"
  event: "died"                   # 0 censored, 1 the outcome, 2 and up competing events
  time_unit: days                  # of the durations: days, weeks, months or years
  drop: ["year"]                         # anything learned after follow-up starts, and other ids
  categorical: []                  # columns of numbers that stand for categories
  # causes: [cvd, death]           # names for the event codes 1, 2, ...
  # missing: {bmi: [999]}          # codes that stand for a missing value
  # practice: pracid               # so that folds can keep a practice together
  # region: region                 # for the shift from one region to another
  # tests: [hba1c, bmi]            # by default, the numbers that have missing values

analysis:                          # for `misscvae run` and `validate`; every key is optional
  calendar_time: "year"  # proposed, so check it: the date or year of entry, or none
  print_labels: ["sex", "smoking"]  # proposed, so check it: columns whose labels may be released
  horizons: []                     # such as [5 years, 10 years]; empty lets the data choose
  folds: 5
  keep_practices_together: false
  small_cell_threshold: 5          # confirm this with your data provider; 0 for public data
  # Left out, these are chosen for you, and the report says how:
  # subgroups: [sex, age, ethnicity, deprivation]
  # decision_thresholds: [0.05, 0.1, 0.2, 0.3]
  # These run only if you ask:
  # methods: [mice_cox, cox]       # beside MissCVAE and spline Cox
  # unseen: {tests: [hba1c, bmi, cholesterol, hdl, creatinine], observed: [2, 3]}
  # shift: {train: [London], test: [North East]}
  # leave_out_regions: true
  # temporal: {test_from: 2012}
  # existing_risks: {QRISK3: {column: qrisk3, horizon: 10 years, scale: percent}}
