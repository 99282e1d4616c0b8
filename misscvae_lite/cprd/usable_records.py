"""Set aside the records that cannot be used, and count each list's."""

import duckdb
import pandas as pd

from misscvae_lite.cprd.study import Study

# `found` will hold the days on which the study's own conditions are met. `usable` serves every
# rule that needs only a patient, a list and a date.
MATCH = """
CREATE VIEW matched AS
SELECT person, key, list, date, value, unit, bound, position,
    CASE WHEN person IS NULL THEN 1 WHEN family THEN 2 WHEN date IS NULL THEN 3
         WHEN date < earliest_birth THEN 4 WHEN denied THEN 5 ELSE 0 END::TINYINT AS fault
FROM records JOIN codes USING (key) LEFT JOIN patients USING (person);
CREATE TABLE found (person INT, list INT, date DATE, position TINYINT);
CREATE VIEW usable AS
SELECT person, list, date, position FROM matched WHERE fault = 0 UNION ALL FROM found
"""
FAULTS = ["used", "no_patient", "family_history", "undated", "before_birth", "negative"]
FAMILY = FAULTS.index("family_history")
# A hospital's secondary diagnosis shows that a patient has a disease, but not that it began then.
NOT_SECONDARY = "coalesce(position, 1) = 1"


def among(places: list[int]) -> str:
    """Return the SQL test that a record is in one of these lists.

    A query knows a name only by its place, so nothing that a user typed enters it.
    """
    return f"list IN ({', '.join(map(str, places))})" if places else "false"


def match(db: duckdb.DuckDBPyConnection, study: Study) -> tuple[pd.DataFrame, list[str]]:
    """Make `matched` and `usable`. Return the count of each list's records, and notes on them."""
    db.execute(MATCH)
    faults = ", ".join(
        f"coalesce(sum(n) FILTER (fault = {code}), 0) AS {name}" for code, name in enumerate(FAULTS)
    )
    counts = db.sql(f"""
        SELECT list, count(DISTINCT key) AS codes, count(DISTINCT key) FILTER (n > 0) codes_matched,
            coalesce(sum(n), 0) AS records, {faults}
        FROM codes LEFT JOIN (SELECT key, fault, count(*) n FROM matched GROUP BY ALL) USING (key)
        GROUP BY list""").df()
    counts = counts.set_index("list").reindex(range(len(study.names()))).fillna(0).astype(int)
    counts.index = pd.Index(study.names(), name="codelist", dtype=object)
    for key in ("cohort.index", "outcome.first_of"):
        for name in study.lists()[key]:
            if not counts.loc[name, "records"]:
                raise ValueError(
                    f"{study.file}: {key}: '{name}' matches no record. Check that it is the "
                    "right list for these files, and that its codes have kept all their digits."
                )
    for name in counts.index[(counts["negative"] > 0) & (counts["used"] == 0)]:
        raise ValueError(
            f"{study.file}: data.records: every record of '{name}' has a value that means no, such "
            "as 0. If that is only a filler, add `only: {COLUMN: any}` for the column of values. "
            "Otherwise no one has it: take it out of the study."
        )
    return counts.reset_index(), _notes(study, counts)


def _notes(study: Study, counts: pd.DataFrame) -> list[str]:
    of_family = {
        codelist
        for name, condition in study.conditions_in_use().items()
        if condition.family_history
        for codelist in study.codelists([name])
    }
    notes = []
    for name, count in counts.iterrows():
        if not count["used"] + count["family_history"] * (name in of_family):
            notes.append(f"'{name}' matches no usable record.")
        if count["negative"]:
            notes.append(f"Records of '{name}' whose value means no, as 0 does, were not used.")
        is_predictor = name in study.predictors.history and name not in of_family
        if is_predictor and 4 * count["family_history"] > count["records"]:
            notes.append(
                f"Many records of '{name}' are about a relative, and were not used. If it is a "
                f"family history, add `{name}: {{family_history: also}}` under `conditions`."
            )
    if counts["no_patient"].any():
        notes.append("Some records belong to no known patient. Is a file of patients missing?")
    return notes
