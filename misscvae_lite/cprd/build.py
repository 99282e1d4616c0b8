"""From a study file to its cohort."""

import datetime
import os
from pathlib import Path

import duckdb
import pandas as pd

from misscvae_lite.cprd import (
    cleaning,
    conditions,
    derived,
    follow_up,
    joined,
    predictors,
    selection,
    usable_records,
)
from misscvae_lite.cprd.categories import categories
from misscvae_lite.cprd.cohort import Cohort, check_target
from misscvae_lite.cprd.database import database
from misscvae_lite.cprd.flat import flat_cohort
from misscvae_lite.cprd.readers import Request, Source, read_source
from misscvae_lite.cprd.readers.table import Table
from misscvae_lite.cprd.study import Study, load_study
from misscvae_lite.data.meaning import Meaning
from misscvae_lite.data.outcomes import refuse_placeholders
from misscvae_lite.refusals import STUDY, in_file, worded


def build_cohort(study: Study, progress: bool = True, scratch: Path | None = None) -> Cohort:
    """Return the study's cohort.

    Unpacked parts, and records that do not fit in memory, are held for the while in a private
    folder inside `scratch`, by default the system's temporary folder.
    """
    study.inputs()
    with worded(STUDY), database(scratch) as (db, folder):
        if isinstance(study.data, Table):
            return flat_cohort(db, study, study.data)
        own = joined.read(study, "patid")
        source = read_source(db, study.data, request(study), folder, progress)
        return _dated_cohort(db, study, source, own)


def write_cohort(study_file: str | os.PathLike[str], out: str | os.PathLike[str]) -> str:
    """Write a study's cohort and its audit tables, and return the text to show."""
    study, out = load_study(study_file), Path(out)
    if out.resolve() in [path.resolve() for path in study.inputs()]:
        raise ValueError(f"{out} is one of the study's own files. Give the cohort another name.")
    check_target(out)
    out.parent.mkdir(parents=True, exist_ok=True)
    cohort = build_cohort(study, scratch=out.parent)
    cohort.save(out)
    return f"{cohort.summary()}\nWrote {out}, with these audit tables beside it."


def request(study: Study) -> Request:
    """Return what a reader must find in the files for this study."""
    cohort, outcome, lists = study.cohort, study.outcome, study.lists()
    assert cohort.index and outcome
    supplied = cohort.index.at == "supplied"
    in_files = supplied and not any(own.index for own in study.joined)
    defined = study.conditions_in_use().values()
    needs = {
        "region": cohort.regions,
        "practice": cohort.exclude_practices,
        "sex": cohort.sex,
        "start": not supplied or cohort.registered_days,
        "birth": not in_files or cohort.registered_days,
        "index": in_files,
        "death": outcome.death_code,
        "calendar": cohort.study_period or not in_files,
        "end": not cohort.study_period or cohort.study_period[1] > datetime.date.today(),
        "position": any(c.hospital == "primary" for c in defined),
        "relatives": any(c.family_history for c in defined),
        "only_relatives": any(c.family_history == "only" for c in defined),
    }
    return Request(
        study.file,
        study.names(),
        keys={name: key for key, names in reversed(lists.items()) for name in names},
        tests=lists["predictors.measurements"],
        categories=lists["predictors.smoking"] + lists["predictors.ethnicity"],
        outcomes=lists["outcome.first_of"] + lists["outcome.competing"],
        baseline=study.predictors.baseline,
        needs={need for need, needed in needs.items() if needed},
    )


def _dated_cohort(
    db: duckdb.DuckDBPyConnection, study: Study, source: Source, own: joined.Tables
) -> Cohort:
    assert study.outcome
    notes = list(source.notes)
    ever = predictors.ever_treated(study, source.first_dates)
    notes += [f"Only the first date of '{name}' is known, so 1 is ever treated." for name in ever]
    if own:
        notes += joined.check_ids(own, db.sql("SELECT patid FROM patients").df()["patid"])
        joined.supply_index(db, own)
    codelists, on_lists = usable_records.match(db, study)
    cleaning.prepare(db, study)
    audits, on_conditions = conditions.find(db, study)

    on_place, on_practices = selection.place_steps(db, study)
    on_index = follow_up.set_index(db, study, source)
    on_follow_up = follow_up.follow(db, study)
    clinical = selection.clinical_steps(db, study)
    flow = selection.select(db, source.steps | on_place | on_index | clinical | on_follow_up)

    table = _members(db, source)
    if not source.calendar:  # a date that stands for "no end" is caught where it is read
        with in_file(study.data.path):
            refuse_placeholders(table["duration"].rename("the end of follow-up"), "days")
    keys = [name for name in ("patid", "pracid", "region", "index_date") if name in table]
    labels, on_labels = categories(db, study)
    history = predictors.history(db, study, table.index)
    counts = predictors.counts(db, study, table.index, ever)
    results, audit = predictors.results(db, study, table.index)
    audit = cleaning.combined([audit, *audits])
    table = table.drop(columns=labels.columns, errors="ignore")
    demographics = [*table.columns.drop([*keys, "duration", "event"]), *labels.columns]
    table = pd.concat([table, labels.reindex(table.index), history, counts, results], axis=1)
    table = table.join(source.baseline, on="patid") if len(source.baseline.columns) else table
    table.index = pd.RangeIndex(len(table))
    names = [*demographics, *(name for name in study.predictors.names if name in table)]
    cohort = Cohort(
        table[[*keys, *names, "duration", "event"]],
        Meaning("days", study.outcome.causes, id="patid", eligible=selection.eligible(db, study)),
        practice="pracid" if "pracid" in keys else None,
        region="region" if "region" in keys else None,
        predictors=names,
        tests=list(study.predictors.measurements),
        flow=flow,
        codelists=codelists,
        cleaning=audit.counts,
        unknown_units=audit.unknown_units,
        notes=notes + on_lists + on_conditions + on_practices + on_labels + _notes(db, study),
        synthetic=source.synthetic,
    )
    return derived.complete(cohort, study, own, derived.sexes(db), source)


def _members(db: duckdb.DuckDBPyConnection, source: Source) -> pd.DataFrame:
    """Make `members`. Return what the patient table says of them, and their follow-up."""
    db.execute("""CREATE TABLE members AS
        SELECT * FROM people JOIN judged USING (person) WHERE step IS NULL""")
    columns = ["patid", "age", *source.columns, "duration", "event"]
    columns += ["index_date"] if source.calendar else []
    table = db.sql(f"SELECT person, {', '.join(columns)} FROM members ORDER BY person").df()
    table = table.set_index("person").astype({"age": float, "duration": int, "event": int})
    if (table["age"] % 1 == 0).all():
        table["age"] = table["age"].astype(int)
    for name in table.select_dtypes(exclude=["number", "datetime"]):
        table[name] = table[name].mask(table[name].isna(), float("nan"))
    return table


def _notes(db: duckdb.DuckDBPyConnection, study: Study) -> list[str]:
    assert study.outcome
    notes, excluded = [], study.places(study.exclusions())
    if days := study.predictors.landmark:
        notes.append(f"Follow-up starts {days} days after the index, when the last window closes.")
    secondary = db.sql("SELECT DISTINCT list FROM usable WHERE position > 1").df()["list"].tolist()
    for name in study.outcome.endings:
        if study.place(name) not in excluded:
            notes.append(f"People who already had '{name}' stay in, and a repeat ends follow-up.")
        if study.place(name) in secondary:
            notes.append(
                f"In hospital, only a primary diagnosis of '{name}' ends follow-up. For a chronic "
                "disease, give it `hospital: any` under `conditions`."
            )
    for name in study.predictors.history:
        if study.place(name) in excluded and name in study.outcome.endings:
            notes.append(
                f"The predictor '{name}' is always 0, since those who had it are excluded. To keep "
                "them, write `recurrences: true` under `outcome`."
            )
    return notes
