"""The members' predictors that come from records: flags, counts, results and their summaries."""

from collections.abc import Collection

import duckdb
import numpy as np
import pandas as pd

from misscvae_lite.cprd import cleaning
from misscvae_lite.cprd.database import insert
from misscvae_lite.cprd.sections import LIFETIME
from misscvae_lite.cprd.study import Study
from misscvae_lite.cprd.usable_records import among

STATISTICS = {
    "last": "arg_max(result, day)",  # no window passes the start of follow-up, so the nearest to it
    "mean": "avg(result)",
    "sd": "stddev_samp(result)",
    "min": "min(result)",
    "max": "max(result)",
    "count": "count(result)",
    "days_since": "{landmark} - max(day)",
}


def history(db: duckdb.DuckDBPyConnection, study: Study, members: pd.Index) -> pd.DataFrame:
    """Return 1 for each condition that was recorded by the index."""
    found = db.sql("SELECT person, unnest(history) AS list FROM members").df()
    flags = {
        name: members.isin(found["person"][found["list"] == study.place(name)])
        for name in study.predictors.history
    }
    return pd.DataFrame(flags, members).astype(int)


def ever_treated(study: Study, first_dates: Collection[str]) -> list[str]:
    """Return the treatments that rest on a patient table's column of first dates.

    Stop at whatever needs the later dates too.
    """
    chosen = study.predictors
    repeated = [name for name, drug in chosen.treatments.items() if drug.at_least > 1]
    repeated += study.uses()["predictors.derived"]
    for name, condition in study.conditions_in_use().items():
        if (condition.times or 1) > 1 or condition.confirmed_after_days:
            repeated.append(name)
    for name in study.codelists(repeated):
        if name in first_dates:
            raise ValueError(
                f"{study.file}: '{name}' is a column of {study.data.path} with one date for each "
                "patient, so its records cannot be counted. Give them all under data.records, or "
                "remove its `at_least`, `times`, `confirmed_after_days` or count."
            )
    return [name for name in chosen.treatments if set(study.codelists([name])) & set(first_dates)]


def counts(
    db: duckdb.DuckDBPyConnection, study: Study, members: pd.Index, ever: Collection[str]
) -> pd.DataFrame:
    """Return the treatments, and the counts of days with a record of something that is no test.

    The treatments in `ever` have only a first date, which counts from any time before the window.
    """
    chosen = study.predictors
    counted = {name: name for name in chosen.treatments}
    counted |= {
        name: summary.inputs[0]
        for name, summary in chosen.summaries.items()
        if not chosen.test(summary.inputs[0])
    }
    if not counted:
        return pd.DataFrame(index=members)
    places = {name: study.place(of) for name, of in counted.items()}
    records = _in_windows(db, study, "usable", places, ever)
    found = db.sql(f"""SELECT person, purpose, count(*) AS result
        FROM (SELECT DISTINCT person, purpose, day FROM ({records})) GROUP BY ALL""").df()
    table = wide(found, members, list(counted)).fillna(0).astype(int)
    for name, treatment in chosen.treatments.items():
        table[name] = (table[name] >= treatment.at_least).astype(int)
    return table


def results(
    db: duckdb.DuckDBPyConnection, study: Study, members: pd.Index
) -> tuple[pd.DataFrame, cleaning.Audit]:
    """Return each test's last result in its window, the summaries of tests, and their audit."""
    chosen = study.predictors
    tests = {name: name for name in chosen.measurements}
    statistics = dict.fromkeys(tests, "last")
    for name, summary in chosen.summaries.items():
        if test := chosen.test(summary.inputs[0]):
            tests[name], statistics[name] = test, str(summary.summary)
    names = study.names()
    places = {name: names.index(test) for name, test in tests.items()}
    records = _in_windows(db, study, "(FROM matched WHERE fault = 0)", places)
    query = f"SELECT person, purpose, list, day, value, unit, bound FROM ({records})"
    audit = cleaning.clean(db, study, query, list(tests))
    queries = []
    for statistic in sorted({"last", *statistics.values()}):
        purposes = [i for i, wanted in enumerate(statistics.values()) if wanted == statistic]
        value = STATISTICS[statistic].format(landmark=chosen.landmark)
        queries.append(f"""SELECT person, purpose, round({value}, 9)::DOUBLE result
            FROM daily WHERE purpose IN ({", ".join(map(str, purposes)) or "NULL"}) GROUP BY ALL""")
    table = wide(db.sql(" UNION ALL ".join(queries)).df(), members, list(tests))
    for name, statistic in statistics.items():
        if statistic == "count":
            table[name] = table[name].fillna(0).astype(int)
    return table, audit


def _in_windows(
    db: duckdb.DuckDBPyConnection,
    study: Study,
    records: str,
    places: dict[str, int],
    ever: Collection[str] = (),
) -> str:
    """Return a query for the members' records inside the window of each predictor in `places`.

    Each has its `day` from the index and its `purpose`, which is the predictor's position.
    """
    db.execute("CREATE OR REPLACE TABLE windows (purpose INT, list INT, opens INT, closes INT)")
    rows = []
    for purpose, (name, place) in enumerate(places.items()):
        opens, closes = study.predictors.window(name)
        rows.append((purpose, place, -LIFETIME if name in ever else opens, closes))
    insert(db, "windows", pd.DataFrame(rows, columns=db.table("windows").columns))
    return f"""SELECT records.*, purpose, date - index_date AS day
        FROM {records} AS records JOIN members USING (person) JOIN windows USING (list)
        WHERE {among(list(places.values()))} AND day BETWEEN opens AND closes"""


def wide(found: pd.DataFrame, members: pd.Index, names: list[str]) -> pd.DataFrame:
    """Turn rows of person, purpose and result into one row per member."""
    table = np.full((len(members), len(names)), np.nan)
    rows = members.get_indexer(pd.Index(found["person"]))
    table[rows, found["purpose"].to_numpy(int)] = found["result"].to_numpy(float, na_value=np.nan)
    return pd.DataFrame(table, members, names)
