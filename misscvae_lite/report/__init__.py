"""A study's report. Import from the submodules, so that each tool loads only if it is used.

The commands:
    `new`, `run` and `validate`, which end in `release`.
What a template works with:
    `workspace` opens the study. `statistic` is a column of scores, `outputs` and `figure` are what
    can be released, and `panels` and `wording` help to draw and to word them.
Ready-made tables:
    `accounts`, `characteristics`, `case_mix` and `advice`. `shapes` has the shape of each effect,
    from the made-up records of `what_if`, and `shape_panels` lays out its figure.
Disclosure control, for what is left once `data.small_groups` has pooled the cohort:
    `disclosure` makes the `cells`. `groups`, `cuts` and `pooling` divide people so that no cell of
    a two-way table is small, and `overlaps` finds figures that differ by a few people. `printable`
    and `gate` keep names and ids from leaving.
For the book's chapters:
    `notebook` shows their results, and `style` is the look that they share with the report.
"""
