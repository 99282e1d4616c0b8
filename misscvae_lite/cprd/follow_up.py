"""Give each patient an index, a history by that day, and the follow-up after it."""

import datetime
import math

import duckdb

from misscvae_lite.cprd.database import one
from misscvae_lite.cprd.readers import Source
from misscvae_lite.cprd.selection import Steps
from misscvae_lite.cprd.study import Study
from misscvae_lite.cprd.usable_records import NOT_SECONDARY, among

GRACE_DAYS = 30  # practices often end a registration a little before the death that ends it
REGISTERED = 'index_date <= least("left", observed_until)'


def _date(day: datetime.date | None) -> str:
    return f"DATE '{day.isoformat()}'" if day else "NULL::DATE"


def _birthday(age: int) -> str:
    return f"(birth + to_years({min(max(age, 0), 500)}))::DATE"


def set_index(db: duckdb.DuckDBPyConnection, study: Study, source: Source) -> Steps:
    """Make `indexed`, with each patient's entry and index, and `onsets`. Return their steps."""
    cohort = study.cohort
    assert cohort.index
    first_day, last_day = cohort.study_period or (None, None)
    registered = (
        source.registered_days if cohort.registered_days is None else cohort.registered_days
    )
    diagnoses = study.places(cohort.index.first_diagnosis)
    required = cohort.require_history
    needed, at_least = (study.places(required.of), required.at_least) if required else ([], 1)
    earlier = study.places([*study.exclusions(), *study.predictors.history]) + needed
    db.execute(f"""
    CREATE TABLE onsets AS
    SELECT person, list, min(date) AS date FROM usable
    WHERE {among(diagnoses + earlier)} GROUP BY ALL;

    CREATE TABLE indexed AS
    WITH diagnosed AS (
        SELECT person, min(date) AS diagnosed FROM onsets WHERE {among(diagnoses)} GROUP BY 1),
    qualified AS (
        SELECT person, date AS qualified FROM onsets WHERE {among(needed)}
        QUALIFY row_number() OVER (PARTITION BY person ORDER BY date) = {at_least}),
    registered AS (
        SELECT *,
            greatest({_date(first_day)}, {_date(source.start)}, joined + {registered},
                up_to_standard) AS entry,
            least(last_collection, {_date(last_day)}, {_date(source.end)}) AS data_end
        FROM patients)
    SELECT *, {_index(study)} AS index_date
    FROM registered LEFT JOIN diagnosed USING (person) LEFT JOIN qualified USING (person)""")
    early = "First diagnosis before entry" if diagnoses else "Index before entry"
    dated = f"No {' or '.join(cohort.index.first_diagnosis) or 'index date'}"
    steps = {dated: "index_date IS NOT NULL"}
    if source.start and (not first_day or first_day < source.start):
        steps["Index before a linkage starts"] = f"index_date >= {_date(source.start)}"
    return steps | {
        early: "entry IS NULL OR index_date >= entry",
        "No end of follow-up": "observed_until IS NOT NULL",
        "Left, died or data ended before the index": REGISTERED,
    }


def _index(study: Study) -> str:
    """Return the SQL for a patient's index date."""
    index, age = study.cohort.index, study.cohort.age
    assert index
    if index.date:
        return _date(index.date)
    if index.first_diagnosis:
        return "diagnosed"
    if index.at in ("entry", "supplied"):
        return "entry" if index.at == "entry" else "given_index"
    # Whoever never has the required history keeps a date, and leaves the flow at that rule.
    old_enough = _birthday(math.ceil(age[0])) if age else "NULL::DATE"
    eligible = f"if(entry IS NULL, NULL, greatest(entry, {old_enough}, qualified))"
    if index.at == "eligible":
        return eligible
    # The draw ignores when a patient left or died. Drawing among the days that they were seen
    # would always place an index just before an early death, and so overstate the risk.
    too_old = _birthday(math.floor(age[1]) + 1) if age else "NULL::DATE"
    until = f"least(data_end - {study.predictors.landmark}, {too_old})"
    uniform = f"('0x' || left(md5('{index.random}:' || patid), 8))::BIGINT / 2 ** 32"
    return f"{eligible} + floor(greatest({until} - {eligible}, 0) * ({uniform}))::INT"


def find_endings(db: duckdb.DuckDBPyConnection, study: Study) -> None:
    """Make `endings`: the day on which each patient's follow-up `ended`, and its `event`."""
    outcome = study.outcome
    assert outcome
    # Each way in which a record ends follow-up, with its code. On one day, the first way counts.
    ways = [(1, outcome.diagnoses)]
    ways += [(outcome.causes.index(name) + 1, [name]) for name in outcome.rivals]
    firsts = [
        f"min(date) FILTER ({among(study.places(names))}) AS way_{way}"
        for way, (_, names) in enumerate(ways)
    ]
    firsts.append(f"min(date) FILTER ({among(study.places(outcome.censors))}) AS censored")
    ending = study.places(outcome.endings)
    days = ", ".join(f"way_{way}" for way in range(len(ways)))
    events = " ".join(f"WHEN way_{way} = ended THEN {code}" for way, (code, _) in enumerate(ways))
    db.execute(f"""
    CREATE TABLE endings AS
    WITH future AS (
        SELECT person, {", ".join(firsts)} FROM usable JOIN indexed USING (person)
        WHERE {among(ending)} AND date > index_date AND {NOT_SECONDARY} GROUP BY 1)
    SELECT person, death <= least(data_end, "left" + {GRACE_DAYS}, 'infinity'::DATE) death_counts,
        if(death_counts, death, least("left", data_end)) AS observed_until,
        least({days}, censored, observed_until) AS ended,
        CASE {events} WHEN death_counts AND death = ended THEN {outcome.death_code} ELSE 0 END
            AS event
    FROM indexed LEFT JOIN future USING (person)""")


def look_from(db: duckdb.DuckDBPyConnection, study: Study, days: int) -> None:
    """Make `people`: the age, history and duration with the index moved so many days later."""
    # Someone given as 50 is on average 50 and a half, so is likelier than not 51 in half a year.
    is_whole = one(db, "bool_and(given_age % 1 = 0) FROM indexed")
    years = round(days / 365.25) if is_whole else days / 365.25
    db.execute(f"""
    CREATE OR REPLACE TABLE people AS
    WITH moved AS (SELECT * REPLACE (index_date + {days} AS index_date) FROM indexed),
    past AS (
        SELECT person, list(list) AS lists FROM onsets JOIN moved USING (person)
        WHERE date <= index_date GROUP BY 1)
    SELECT * EXCLUDE (lists), coalesce(lists, []) AS history,
        coalesce(given_age + {years}::DOUBLE, date_sub('year', birth, index_date)) AS age,
        ended - index_date - {study.predictors.landmark} AS duration
    FROM moved JOIN endings USING (person) LEFT JOIN past USING (person)""")


def after_landmark(study: Study) -> Steps:
    """Return the step that keeps those who are followed after every window has closed."""
    return {f"Follow-up ends on or before day {study.predictors.landmark}": "duration > 0"}


def since_index(study: Study) -> Steps:
    """Return the steps that keep those whose follow-up goes on past a later date."""
    assert study.outcome
    steps = {"Had the outcome since the index": "ended > index_date OR event <> 1"}
    if len(study.outcome.causes) > 1:
        steps["Had a competing event since the index"] = "ended > index_date OR event < 2"
    return steps | {"Censored since the index": f"ended > index_date AND {REGISTERED}"}
