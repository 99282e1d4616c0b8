"""Bring test results to one unit, drop the implausible, average by day, and count the losses."""

from dataclasses import dataclass

import duckdb
import pandas as pd

from misscvae_lite.cprd.database import insert
from misscvae_lite.cprd.study import Study
from misscvae_lite.data.meaning import plausible
from misscvae_lite.data.units import conversions, unit_key

BLANK = -1  # the unit of a result that has none

# `ways` has a row for each test and each unit that it knows.
TABLES = """
CREATE TYPE Fate AS ENUM ('no_value', 'unknown_unit', 'implausible', 'used');
CREATE TABLE ways (list INT, unit INT, blank BOOL, scale DOUBLE, shift DOUBLE,
    low DOUBLE, high DOUBLE)
"""
DOUBTFUL = """
SELECT DISTINCT list, unit, value FROM readings JOIN ways USING (list, unit)
WHERE blank AND value NOT BETWEEN low AND high
"""
# A result such as <15 keeps its unit: a laboratory's limit lies outside the plausible range.
CLEAN = """
CREATE OR REPLACE TABLE cleaned AS
SELECT person, purpose, list, day, unit, bound, guess IS NOT NULL AND bound IS NULL AS inferred,
    if(inferred, guess, round(value * scale + shift, 9)) AS result,
    inferred OR scale <> 1 AS converted,
    CASE WHEN value IS NULL THEN 'no_value'::Fate WHEN result IS NULL THEN 'unknown_unit'::Fate
         WHEN result BETWEEN low AND high THEN 'used'::Fate ELSE 'implausible'::Fate END AS fate
FROM readings LEFT JOIN ways USING (list, unit) LEFT JOIN guesses USING (list, unit, value);
DROP TABLE readings;

CREATE OR REPLACE TABLE daily AS
SELECT person, purpose, list, day, round(avg(result), 9) AS result,
    sign(sum(coalesce(bound, 0))) AS bound
FROM cleaned WHERE fate = 'used'::Fate GROUP BY ALL
"""
COUNTS = """
FROM (SELECT purpose, count(*) AS records, count(*) FILTER (fate = 'no_value'::Fate) AS no_value,
        count(*) FILTER (fate = 'unknown_unit'::Fate) AS unknown_unit,
        count(*) FILTER (fate = 'implausible'::Fate) AS implausible,
        count(*) FILTER (fate = 'used'::Fate) AS used,
        count(*) FILTER (fate = 'used'::Fate AND converted) AS converted,
        count(*) FILTER (inferred) AS unit_inferred,
        count(bound) FILTER (fate = 'used'::Fate) AS at_limit
      FROM cleaned GROUP BY purpose)
JOIN (SELECT purpose, count(*) FILTER (has_result) AS patients,
        count(*) FILTER (NOT has_result) AS patients_lost
      FROM (SELECT purpose, person, bool_or(fate = 'used'::Fate) AS has_result
            FROM cleaned GROUP BY ALL)
      GROUP BY purpose) USING (purpose)
"""
UNKNOWN = """
SELECT purpose AS test, coalesce(name, 'unit id ' || id) AS unit, count(*) AS records
FROM (SELECT purpose, unit AS id FROM cleaned WHERE fate = 'unknown_unit'::Fate)
LEFT JOIN units USING (id) GROUP BY ALL ORDER BY test, records DESC, unit
"""


@dataclass(frozen=True)
class Audit:
    """What became of the results, and the units that were not known, for each test."""

    counts: pd.DataFrame
    unknown_units: pd.DataFrame


def prepare(db: duckdb.DuckDBPyConnection, study: Study) -> None:
    """Tell the database how each test's units convert, and what is plausible."""
    db.execute(TABLES)
    keys = {unit: unit_key(name or "") for unit, name in db.sql("FROM units").fetchall()}
    keys[BLANK] = ""
    ways, names = [], study.names()
    for name, test in study.predictors.measurements.items():
        place = names.index(name)
        known = conversions(name, test.unit, test.convert) | {"": (1.0, 0.0)}
        for unit, key in keys.items():
            if key in known:
                ways.append((place, unit, not key, *known[key], *test.range))
    insert(db, "ways", pd.DataFrame(ways, columns=db.table("ways").columns))


def clean(db: duckdb.DuckDBPyConnection, study: Study, query: str, purposes: list[str]) -> Audit:
    """Make `daily`, the average usable result of each patient, purpose, test and day.

    Args:
        db: The database, once prepared.
        study: It gives each test's range and other units.
        query: Gives the results: person, purpose, list, day, value, unit and bound.
        purposes: The predictors or conditions that they are for. `purpose` is a place here.
    """
    db.execute(f"""CREATE TABLE readings AS
        SELECT * REPLACE (coalesce(unit, {BLANK}) AS unit) FROM ({query})""")
    _guess_units(db, study)
    db.execute(CLEAN)
    counts = db.sql(COUNTS).df().set_index("purpose").reindex(range(len(purposes)))
    counts = counts.fillna(0).astype(int).set_axis(pd.Index(purposes, name="test", dtype=object))
    unknown = db.sql(UNKNOWN).df()
    unknown["test"] = unknown["test"].map(purposes.__getitem__).astype(object)
    db.execute("DROP TABLE cleaned")
    return Audit(counts.reset_index(), unknown)


def _guess_units(db: duckdb.DuckDBPyConnection, study: Study) -> None:
    """Make `guesses`: each implausible result without a unit, if one other unit fits it."""
    db.execute("CREATE OR REPLACE TABLE guesses (list INT, unit INT, value DOUBLE, guess DOUBLE)")
    doubtful = db.sql(DOUBTFUL).df()
    for name, conversions_to_try in other_units(study).items():
        rows = doubtful[doubtful["list"] == study.names().index(name)]
        limits = study.predictors.measurements[name].range
        guess = plausible(rows["value"].to_numpy(float), limits, conversions_to_try)
        insert(db, "guesses", rows.assign(guess=guess).dropna())


def combined(audits: list[Audit]) -> Audit:
    """Return several audits as one."""

    def stacked(tables: list[pd.DataFrame]) -> pd.DataFrame:
        return pd.concat([table for table in tables if len(table)] or tables, ignore_index=True)

    return Audit(stacked([a.counts for a in audits]), stacked([a.unknown_units for a in audits]))


def other_units(study: Study) -> dict[str, list[list[float]]]:
    """Return the scale and shift from each other unit that a result without one may be in."""
    others = {}
    for name, test in study.predictors.measurements.items():
        known = conversions(name, test.unit, test.convert, guessed=True)
        if ways := set(known.values()) - {(1.0, 0.0)}:
            others[name] = sorted(map(list, ways))
    return others
