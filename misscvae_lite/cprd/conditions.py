"""Find the days on which each patient meets the conditions that a study defines.

They join the records under the condition's own place, so every later rule treats a condition as
it treats a codelist. Whether a day is found never depends on anything recorded after it.
"""

import duckdb
import pandas as pd

from misscvae_lite.cprd import cleaning, derived
from misscvae_lite.cprd.database import insert, one
from misscvae_lite.cprd.definitions import Condition
from misscvae_lite.cprd.study import Study
from misscvae_lite.cprd.usable_records import FAMILY, NOT_SECONDARY, among

BATCH = 200_000  # patients whose results are in memory at once, where a formula is needed

# A run is a patient's days since the last result that failed the threshold.
CONFIRMED = """
SELECT person, date, NULL AS position
FROM (SELECT *, count(*) FILTER (NOT passes) OVER (PARTITION BY person ORDER BY date) AS run
      FROM days WHERE person IN (SELECT person FROM days WHERE passes))
WHERE passes
WINDOW so_far AS (PARTITION BY person, run ORDER BY date)
QUALIFY date - min(date) OVER so_far >= {days} AND count(*) OVER so_far >= {times}
"""
# Without a threshold all of a patient's days are one run, so its first few days decide.
REPEATED = """
SELECT person, date, position FROM ({records})
JOIN (SELECT person, min(DISTINCT date, {times}) AS earliest FROM ({records}) GROUP BY person)
    USING (person)
WHERE date - earliest[1] >= {days} AND date >= earliest[{times}]
"""


def find(db: duckdb.DuckDBPyConnection, study: Study) -> tuple[list[cleaning.Audit], list[str]]:
    """Fill `found`. Return what became of the results that conditions rest on, and notes."""
    audits, notes = [], []
    for name, condition in study.conditions_in_use().items():
        days, times = condition.confirmed_after_days or 0, condition.times or 1
        if condition.thresholds:
            audits.append(_clean_results(db, study, name))
            db.execute(f"CREATE TABLE days AS {_days_with_results(db, study, condition)}")
            met, run = "SELECT person, date, NULL AS position FROM days WHERE passes", CONFIRMED
        else:
            met, run = _days_with_records(study, name), REPEATED
        if days or times > 1:
            met = run.format(records=met, days=days, times=times)
        place = study.place(name)
        db.execute(f"""INSERT INTO found SELECT person, {place}, date, position FROM ({met});
            DROP TABLE IF EXISTS days""")
        if not one(db, f"count(*) FROM found WHERE list = {place}"):
            notes.append(f"No one in the files meets the condition '{name}'.")
    return audits, notes


def _days_with_records(study: Study, name: str) -> str:
    condition = study.conditions[name]
    lists = among([study.place(part, within=name) for part in study.parts(name)])
    own = f"SELECT person, date, position FROM usable WHERE {lists}"
    relatives = f"""SELECT person, date, position FROM matched
        WHERE {lists} AND fault = {FAMILY} AND date IS NOT NULL"""
    records = {None: own, "only": relatives, "also": f"{own} UNION ALL {relatives}"}
    counts = NOT_SECONDARY if condition.hospital == "primary" else "true"
    position = "NULL" if condition.hospital == "any" else "position"
    return f"""SELECT person, date, {position} AS position
        FROM ({records[condition.family_history]}) WHERE {counts}"""


def _clean_results(db: duckdb.DuckDBPyConnection, study: Study, name: str) -> cleaning.Audit:
    """Clean everyone's results, whatever their date: no one has an index yet."""
    tests = among([study.names().index(test) for test in study.codelists([name])])
    results = f"""SELECT person, 0 AS purpose, list, date AS day, value, unit, bound
        FROM matched WHERE fault = 0 AND {tests}"""
    audit = cleaning.clean(db, study, results, [name])
    if audit.counts["records"].any() and not audit.counts["used"].any():
        raise ValueError(
            f"{study.file}: conditions.{name}: none of its results is usable. Check the `unit` "
            "and `range` of its tests, and use `convert` for other units."
        )
    return audit


def _days_with_results(db: duckdb.DuckDBPyConnection, study: Study, condition: Condition) -> str:
    result, days = condition.of[0], "daily"
    if not study.predictors.test(result):
        _work_out(db, study, result)
        days = "worked_out"
    passes = " AND ".join(
        # A result such as <60 lies just under its value.
        f"if(result = {limit}::DOUBLE, bound {sign} 0, result {sign} {limit}::DOUBLE)"
        for sign, limit in condition.thresholds.items()
    )
    return f"SELECT person, day AS date, {passes} AS passes FROM {days}"


def _work_out(db: duckdb.DuckDBPyConnection, study: Study, formula: str) -> None:
    """Make `worked_out`: a formula's value on each day with a result of one of its tests."""
    sources = study.predictors.sources(formula)
    tests = [name for name in sources if name in study.predictors.measurements]
    sexes = derived.sexes(db)
    db.execute(f"""
        CREATE OR REPLACE VIEW inputs AS {_latest_results(study, tests)};
        CREATE OR REPLACE TABLE worked_out (
            person INT, day DATE, result DOUBLE, bound INT DEFAULT 0)""")
    for first in range(0, one(db, "coalesce(max(person) + 1, 0) FROM daily"), BATCH):
        query = f"""
            SELECT inputs.*, coalesce(list_position($sexes::TEXT[], sex), 0) - 1 AS sex,
                coalesce(floor(given_age + (day - given_index) / 365.25),
                         date_sub('year', birth, day))::DOUBLE AS age
            FROM inputs JOIN patients USING (person)
            WHERE person BETWEEN {first} AND {first + BATCH - 1}"""
        days = db.execute(query, {"sexes": sexes}).df()
        days["sex"] = pd.Categorical.from_codes(days["sex"].to_numpy(), pd.Index(sexes))
        days = days.rename(columns={f"test_{i}": name for i, name in enumerate(tests)})
        values, _ = derived.with_formulas(study, days, sources)
        days = days[["person", "day"]].assign(result=values[sources[-1]].round(9))
        insert(db, "worked_out", days.dropna())


def _latest_results(study: Study, tests: list[str]) -> str:
    """Return a query for each day with a result, and each test's latest result in its window."""
    if len(tests) == 1:
        return "SELECT person, day, result AS test_0 FROM daily"
    columns = []
    for i, name in enumerate(tests):
        place, reach = study.names().index(name), max(0, -study.predictors.window(name)[0])
        columns.append(f"""arg_max(result, day) FILTER (list = {place}) OVER (
            PARTITION BY person ORDER BY day RANGE INTERVAL {reach} DAYS PRECEDING) AS test_{i}""")
    return f"SELECT DISTINCT person, day, {', '.join(columns)} FROM daily"
