"""From a file to a typed table, and back. Only a study and the commands need these.

`tables` is the way in for any table, and `patients` for one with an outcome and an id.
"""
