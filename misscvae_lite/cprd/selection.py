"""Apply the exclusions in order, and count who leaves at each."""

import duckdb
import pandas as pd

from misscvae_lite.cprd.study import Study
from misscvae_lite.data.names import plain, suggest

# A step's description, and the SQL condition on `people` that a patient must meet to stay.
Steps = dict[str, str]
EVERYONE = "In the files"
SEXES = {"f": "female", "woman": "female", "women": "female"}
SEXES |= {"m": "male", "man": "male", "men": "male"}


def _present(db: duckdb.DuckDBPyConnection, column: str) -> list[str]:
    found = db.sql(f"SELECT DISTINCT {column} FROM patients WHERE {column} IS NOT NULL ORDER BY 1")
    return [value for (value,) in found.fetchall()]


def _one_of(db: duckdb.DuckDBPyConnection, column: str, values: list[str]) -> str:
    db.execute(f"CREATE OR REPLACE TABLE listed_{column} AS FROM unnest(?::TEXT[])", [values])
    return f"{column} IN (FROM listed_{column})"


def place_steps(db: duckdb.DuckDBPyConnection, study: Study) -> tuple[Steps, list[str]]:
    """Return the steps on practice and region, and a note of listed practices that no one is in."""
    steps, notes, cohort = {}, [], study.cohort
    if cohort.exclude_practices:
        barred, absent = _practices(study, _present(db, "pracid"))
        steps["In an excluded practice"] = f"pracid IS NULL OR NOT {_one_of(db, 'pracid', barred)}"
        if absent:
            notes.append(f"No one is in these excluded practices: {', '.join(absent)}.")
    if cohort.regions:
        regions = {plain(name): name for name in _present(db, "region")}
        for name in cohort.regions:
            if plain(name) not in regions:
                hint = suggest(name, regions.values())
                raise ValueError(f"{study.file}: cohort.regions: no one is in '{name}'. {hint}")
        chosen = [regions[plain(name)] for name in cohort.regions]
        steps["Outside the chosen regions"] = _one_of(db, "region", chosen)
    return steps, notes


def _practices(study: Study, present: list[str]) -> tuple[list[str], list[str]]:
    """Return the files' spellings of the excluded practices, and those that they lack."""

    def bare(practice: str) -> str:
        return practice.casefold().removesuffix(".0").lstrip("0")

    barred, absent = [], []
    for listed in study.cohort.exclude_practices:
        alike = [practice for practice in present if bare(practice) == bare(listed)]
        if len(alike) > 1 and not set(alike) <= set(study.cohort.exclude_practices):
            raise ValueError(
                f"{study.file}: cohort.exclude_practices: '{listed}' may be any of {alike}. List "
                "them all in quotes, or rename in the data the one that should stay."
            )
        barred += alike
        if not alike:
            absent.append(listed)
    return barred, absent


def chosen_sexes(db: duckdb.DuckDBPyConnection, study: Study) -> list[str]:
    """Return the sexes that the study keeps, as the files spell them."""
    chosen, present = [], _present(db, "sex")
    for name in study.cohort.sex:
        word = SEXES.get(plain(name), plain(name))
        alike = [sex for sex in present if SEXES.get(plain(sex), plain(sex)) == word]
        if not alike:
            hint = f"The files have: {', '.join(present[:10]) or 'no sex at all'}."
            raise ValueError(f"{study.file}: cohort.sex: no one's sex is '{name}'. {hint}")
        chosen += alike
    return chosen


def clinical_steps(db: duckdb.DuckDBPyConnection, study: Study) -> Steps:
    """Return the steps on sex, on age and on `history`, the lists recorded by the index."""
    steps, cohort = {}, study.cohort
    if cohort.sex:
        steps[f"Sex not {' or '.join(cohort.sex)}"] = _one_of(db, "sex", chosen_sexes(db, study))
    if age := cohort.age:
        steps[f"Not aged {age[0]:g} to {age[1]:g}"] = f"floor(age) BETWEEN {age[0]} AND {age[1]}"
    if required := cohort.require_history:
        label = f"Fewer than {required.at_least} of: {', '.join(required.of)}"
        shared = f"list_intersect(history, {study.places(required.of)})"
        steps[label] = f"len({shared}) >= {required.at_least}"
    for name in study.exclusions():
        steps[f"History of {name}"] = f"NOT list_contains(history, {study.place(name)})"
    return steps


def eligible(db: duckdb.DuckDBPyConnection, study: Study) -> dict[str, list[float] | list[str]]:
    """Return the ages and sexes that a model of this cohort is for."""
    limits: dict[str, list[float] | list[str]] = {}
    if study.cohort.age:
        limits["age"] = list(study.cohort.age)
    if study.cohort.sex:
        limits["sex"] = chosen_sexes(db, study)
    return limits


def select(db: duckdb.DuckDBPyConnection, steps: Steps) -> pd.DataFrame:
    """Make `judged`, the step at which each of `people` leaves if any, and return the flow."""
    cases = [f"WHEN ({stays}) IS NOT TRUE THEN {i}" for i, stays in enumerate(steps.values())]
    db.execute(f"""CREATE OR REPLACE TABLE judged AS
        SELECT person, CASE {" ".join(cases)} END AS step FROM people""")
    counts = dict(db.sql("SELECT step, count(*) FROM judged GROUP BY step").fetchall())
    excluded = [0, *(counts.get(i, 0) for i in range(len(steps)))]
    flow = pd.DataFrame({"step": [EVERYONE, *steps], "excluded": excluded})
    return flow.assign(remaining=sum(counts.values()) - flow["excluded"].cumsum())
