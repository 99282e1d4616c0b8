"""From a study file to its cohort."""

import datetime
import os
from collections.abc import Sequence
from pathlib import Path

import duckdb
import pandas as pd

from misscvae_lite.cprd import (
    cleaning,
    conditions,
    derived,
    follow_up,
    joined,
    later,
    predictors,
    rows,
    selection,
    usable_records,
)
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
    return build_with_later(study, [], progress, scratch)[0]


def build_with_later(
    study: Study, days: Sequence[int], progress: bool = True, scratch: Path | None = None
) -> tuple[Cohort, list[Cohort]]:
    """Return the study's cohort, and its members' rows again at each of `days` after the index.

    The files are read once. A later cohort has those who are still followed and still meet the
    rules on its day, and may be empty. It has the first one's columns, worked out afresh from the
    records up to that day, but for those in its `carried`.
    """
    later.check(study, days)
    study.inputs()
    with worded(STUDY), database(scratch) as (db, folder):
        if isinstance(study.data, Table):
            return flat_cohort(db, study, study.data), []
        own = joined.read(study, "patid")
        source = read_source(db, study.data, request(study), folder, progress)
        cohort = _dated_cohort(db, study, source, own)
        return cohort, later.cohorts(db, study, source, cohort, days)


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
        weight=None if study.weight_file else study.weight,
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
    steps = source.steps | on_place | follow_up.set_index(db, study, source)
    follow_up.find_endings(db, study)
    steps |= selection.clinical_steps(db, study) | follow_up.after_landmark(study)
    table, names, flow, audit, on_labels = rows.build(db, study, source, steps, days=0)
    if not source.calendar:  # a date that stands for "no end" is caught where it is read
        with in_file(study.data.path):
            refuse_placeholders(table["duration"].rename("the end of follow-up"), "days")
    table.index = pd.RangeIndex(len(table))
    audit = cleaning.combined([audit, *audits])
    cohort = Cohort(
        table,
        Meaning("days", study.outcome.causes, id="patid", eligible=selection.eligible(db, study)),
        practice="pracid" if "pracid" in table else None,
        region="region" if "region" in table else None,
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
