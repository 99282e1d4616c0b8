"""Whether a table can be trusted. These take DataFrames, and read no file.

`before_fit` runs before any fit, `screening` before any prediction, and `agreement` before a model
meets another cohort's outcomes. The other files each hold one check that they make.
"""
