"""A study's cohort: built once, kept in private/, and made ready for the analysis."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from filelock import FileLock
from numpy.typing import NDArray

from misscvae_lite import metrics
from misscvae_lite.baselines import load_model
from misscvae_lite.cprd import Cohort, build_with_later
from misscvae_lite.cprd.cohort import with_step
from misscvae_lite.cprd.readers.table import Table
from misscvae_lite.cprd.study import Study
from misscvae_lite.data.checks.repeats import refuse_same_people
from misscvae_lite.data.checks.sampling import refuse_ignored, refuse_unequal
from misscvae_lite.data.copies import merge_copies
from misscvae_lite.data.kinds import FEW_VALUES
from misscvae_lite.data.names import find_column, plain
from misscvae_lite.data.outcomes import DAYS
from misscvae_lite.data.pooled_table import pool_outcome, pool_table
from misscvae_lite.data.reading.frames import only, side_by_side
from misscvae_lite.data.small_groups import what_was_pooled
from misscvae_lite.files import atomic_path
from misscvae_lite.keys import code_key, files_key, key
from misscvae_lite.refusals import STUDY, worded
from misscvae_lite.study.inherited import read_as_trained
from misscvae_lite.study.plan import Horizon
from misscvae_lite.study.settings import Analysis, smallest_shown

COHORT, LATER = "cohort.parquet", "later"
COPIES = "copies_of_the_row"  # the column of weights, where only copies make them unequal


def stored_cohorts(
    definition: Study,
    written: dict[str, Any],
    private: Path,
    model: Path | None = None,
    later_days: Sequence[int] = (),
) -> list[Cohort]:
    """Return the cohort, and its people so many days later. They are built only when they must be.

    The key holds the settings as they are `written`, with paths that survive a move of the folder.
    A table is read as a saved `model`'s was, so that model is part of the key.
    """
    rules = [item for item in written.items() if plain(item[0]) not in ("analysis", "title")]
    files = [(p.name, p.stat().st_size, p.stat().st_mtime_ns) for p in definition.inputs()]
    said, is_table = definition.declared, isinstance(definition.data, Table)
    declared = said.model_dump(exclude={"existing_risks"}) if is_table else None
    wanted = key(code_key("data", "cprd"), rules, declared, said.risk_scales, sorted(files))
    wanted = key(wanted, list(later_days))
    if model and is_table:
        wanted = key(wanted, code_key("study"), files_key(model.iterdir()))
    stamp = private / "cohort.key"
    paths = [private / COHORT, *(private / LATER / f"day_{days}.parquet" for days in later_days)]
    private.mkdir(parents=True, exist_ok=True)
    with FileLock(private / ".cohort.lock"):  # a notebook may open the study as a run starts
        kept = stamp.exists() and stamp.read_text(encoding="utf-8") == wanted
        if not (kept and all(path.exists() for path in paths)):
            stamp.unlink(missing_ok=True)
            if model:
                with worded(STUDY):
                    definition = read_as_trained(definition, load_model(model))
            first, later = build_with_later(definition, later_days, scratch=private)
            for cohort, path in zip([first, *later], paths, strict=True):
                cohort.save(path)
            del first, later, cohort
            with atomic_path(stamp) as scratch:
                scratch.write_text(wanted, encoding="utf-8")
        return list(map(Cohort.load, paths))


def time_unit(cohort: Cohort) -> str:
    """Return the unit of the durations, which a study must state."""
    if cohort.time_unit is None:
        raise ValueError(
            "data.time_unit is blank, and the unit of the durations is never guessed. Write one "
            f"of these after `time_unit:`: {', '.join(DAYS)}."
        )
    return cohort.time_unit


def blank_outcomes(cohort: Cohort) -> list[str]:
    """Say that rows were dropped for a blank outcome, or stop if they must be the censored."""
    if not cohort.blank_outcomes:
        return []
    if (cohort.y["event"] > 0).all():
        raise ValueError(
            f"data.event: {cohort.blank_outcomes:,} rows have a blank event or duration, and all "
            "the others have an event. If a blank means no event, write 0 there and give the time "
            "followed. If not, remove those rows from the table."
        )
    return [
        "Rows with a blank event or duration were excluded, as the cohort's flow shows. If a "
        "blank means that there was no event, every risk here is too high."
    ]


def borrowed_codes(cohort: Cohort, definition: Study) -> list[str]:
    """Say that a table's events were read by a saved model's codes, if that changed a number."""
    codes, recoded = cohort.known.event_codes, cohort.known.recodes_numbers
    if not recoded or not isinstance(definition.data, Table) or definition.data.event_codes:
        return []
    pairs = ", ".join(f"{value}: {code}" for value, code in sorted(codes.items()))
    return [
        "The event column was recoded as in the model's training. For `misscvae run` to do the "
        f"same, write `event_codes: {{{pairs}}}` under data."
    ]


def only_predictors(cohort: Cohort, kept: Collection[str]) -> Cohort:
    """Return the cohort with fewer predictors. The others stay in its table."""
    return replace(
        cohort,
        predictors=[name for name in cohort.predictors if name in kept],
        tests=[name for name in cohort.tests if name in kept],
    )


def weights_of(cohort: Cohort, rows: NDArray[np.bool_] | slice) -> pd.Series | None:
    """Return some people's sampling weights, or None in a study without weights."""
    return None if cohort.weights is None else cohort.weights[rows]


def with_columns(table: pd.DataFrame, new: Mapping[str, Any]) -> pd.DataFrame:
    """Return the table with these columns added or replaced. `assign` would copy the others."""
    return side_by_side({name: table[name] for name in table.columns} | dict(new), table.index)


def table_key(table: pd.DataFrame) -> str:
    """Digest a table's names, types and values, a column at a time."""
    hashed = partial(pd.util.hash_pandas_object, index=False)
    return key(
        *((name, str(own.dtype), key(hashed(own).to_numpy())) for name, own in table.items())
    )


def entry_column(cohort: Cohort, analysis: Analysis) -> str | None:
    """Return the column of the time of entry: as it is declared, or else the index date."""
    columns = cohort.table.columns.difference([cohort.id, cohort.practice, "duration", "event"])
    if analysis.calendar_time is None and "index_date" in columns.difference(cohort.predictors):
        return "index_date"
    source = "analysis.calendar_time: the cohort"
    return analysis.entry and find_column(analysis.entry, columns, source)


def with_compact_ids(cohort: Cohort) -> Cohort:
    """Keep the ids in one block of text, which takes a fifth of the room of Python's strings."""
    ids = cohort.table[cohort.id]
    if ids.dtype != object:
        return cohort
    table = with_columns(cohort.table, {cohort.id: ids.astype("string[pyarrow]")})
    return replace(cohort, table=table)


def without_copies(cohort: Cohort) -> Cohort:
    """Return a table's cohort with each set of copies as one person, who has all of their weight.

    So no copy crosses a fold, and no count or small group is made of one person many times.
    """
    table, given = cohort.table, cohort.weights
    duration, event = table["duration"].to_numpy(float), table["event"].to_numpy()
    weights = None if given is None else given.to_numpy(float)
    merged = merge_copies(
        only(table, cohort.predictors), duration, event, weights, table[cohort.id]
    )
    if merged is None:
        return cohort
    step = ["Copy of another row", len(table) - len(merged.rows), len(merged.rows)]
    table, known = table.iloc[merged.rows].reset_index(drop=True), cohort.known
    if merged.weights is not None or known.weight:
        name, summed = known.weight or COPIES, 1.0 if merged.weights is None else merged.weights
        table, known = with_columns(table, {name: summed}), replace(known, weight=name)
    return replace(cohort, table=table, known=known, flow=with_step(cohort.flow, step))


def check_design(cohort: Cohort, analysis: Analysis, read: Collection[str]) -> None:
    """Stop a validation on weights that it would ignore or that are too unequal, and on repeats.

    A fit makes these checks on its predictors, but a validation leaves most columns unread.

    Args:
        read: The predictors of the saved model, if there is one.
    """
    vouched, table = set(map(plain, analysis.known_at_start)), cohort.table
    doubted = [name for name in cohort.predictors if plain(name) not in vouched]
    refuse_unequal(cohort.weights, cohort.weight)
    if cohort.weight in (None, COPIES):
        unread = [name for name in doubted if plain(name) not in map(plain, read)]
        refuse_ignored(only(table, unread), table["event"])
    if doubted and not read:
        duration, event = table["duration"].to_numpy(float), table["event"].to_numpy()
        refuse_same_people(only(table, doubted), duration, event, cohort.time_unit)


def set_roles(cohort: Cohort, analysis: Analysis, dropped: Collection[str]) -> Cohort:
    """Keep existing risks and the time of entry out of the predictors, and note vouched ones."""
    others = {_risk_column(cohort, analysis, name) for name in analysis.existing_risks}
    entry = entry_column(cohort, analysis)
    cohort = only_predictors(cohort, set(cohort.predictors) - others - {entry})
    source = "analysis.known_at_start: the cohort"
    unread = set(map(plain, filter(None, [*dropped, cohort.practice, cohort.region, entry])))
    unread -= set(map(plain, cohort.predictors))
    vouched = [
        find_column(name, [*cohort.predictors, cohort.known.duration], source)
        for name in analysis.known_at_start
        if plain(name) not in unread  # which the table's reader has passed
    ]
    return replace(cohort, known=replace(cohort.known, known_at_start=vouched))


def pooled(cohort: Cohort, analysis: Analysis) -> tuple[Cohort, pd.DataFrame]:
    """Return the cohort with its small groups pooled, and the private account of what was.

    Ids, dates, weights and existing risks have no groups that a report shows, and stay as they are.
    """
    threshold, table = smallest_shown(analysis.small_cell_threshold), cohort.table
    risks = [_risk_column(cohort, analysis, name) for name in analysis.existing_risks]
    kept = [cohort.id, cohort.practice, cohort.weight, entry_column(cohort, analysis), *risks]
    kept += ["duration", "event"]
    others = table[:0].select_dtypes(exclude=["datetime", "datetimetz"]).columns.difference(kept)
    columns = [name for name in table.columns if name in [*cohort.predictors, *others]]
    changed = pool_table(only(table, columns), threshold, cohort.known)
    cohort = with_pooled_events(cohort, analysis)
    changed, known = with_columns(changed, {"event": cohort.table["event"]}), cohort.known
    new = with_columns(table, {str(name): changed[name] for name in changed})
    labels = dict(known.labels)
    for name in labels.keys() & set(new.columns):
        left = set(new[name].dropna().unique())
        labels[name] = [level for level in labels[name] if level in left]
    known = replace(known, labels=labels, small_cell_threshold=threshold)
    tests = [name for name in cohort.tests if new[name].hasnans]
    return replace(cohort, table=new, known=known, tests=tests), what_was_pooled(table, changed)


def with_pooled_events(cohort: Cohort, analysis: Analysis) -> Cohort:
    """Return the cohort with only its rare competing events pooled."""
    threshold = smallest_shown(analysis.small_cell_threshold)
    after, known = pool_outcome(cohort.table["event"].to_numpy(), threshold, cohort.known)
    return replace(cohort, table=with_columns(cohort.table, {"event": after}), known=known)


def printable(cohort: Cohort, definition: Study, analysis: Analysis) -> frozenset[str]:
    """Return the columns whose labels may be released, by what the study file says of them.

    They are those under `print_labels`, the region, and what the study itself makes or measures.
    """
    table, chosen = cohort.table, definition.predictors
    source = "analysis.print_labels: the cohort"
    names = [find_column(name, table.columns, source) for name in analysis.print_labels]
    names += [*chosen.measurements, *chosen.derived]
    limited = [name for name, rule in cohort.known.eligible.items() if not isinstance(rule[0], str)]
    names += [
        name
        for name in table[:0].select_dtypes("number").columns
        if name in [*cohort.units, *limited]
    ]
    if not isinstance(definition.data, Table):
        names += ["age", "sex", "ethnicity", "smoking", "deprivation"]
    if cohort.region and table[cohort.region].nunique() <= FEW_VALUES:
        names.append(cohort.region)
    return frozenset(names)


def _risk_column(cohort: Cohort, analysis: Analysis, name: str) -> str:
    source = f"analysis.existing_risks.{name}.column: the cohort"
    return find_column(analysis.existing_risks[name].column, cohort.table.columns, source)


def existing_risks(cohort: Cohort, analysis: Analysis, name: str, horizon: Horizon) -> pd.Series:
    """Return a column of risks as proportions, having checked it against its stated scale."""
    column, scale = _risk_column(cohort, analysis, name), analysis.existing_risks[name].scale
    values, where = cohort.table[column], f"analysis.existing_risks.{name}: column '{column}'"
    if not pd.api.types.is_numeric_dtype(values) or values.nunique() < 2:
        raise ValueError(
            f"{where} does not hold risks. Give numbers, with blanks for unknown ones."
        )
    certain = 100 if scale == "percent" else 1
    if not values.dropna().between(0, certain).all():
        could_be_percent = values.dropna().between(0, 100).all()
        fix = "Write `scale: percent`." if could_be_percent else "Leave unknown risks blank."
        raise ValueError(f"{where} has values outside 0 to {certain}. {fix}")
    known = cohort.y[values.notna()]
    weights = weights_of(cohort, values.notna().to_numpy())
    had = (known["event"] == 1) & (known["duration"] <= horizon.time)
    seen = np.average(had, weights=weights)
    if scale == "percent" and values.max() <= 1 and seen > 10 * values.mean() / 100:
        raise ValueError(
            f"{where} never exceeds 1, which as a percentage is far below the risk observed. "
            "Write `scale: proportion`."
        )
    risks = values.astype(float) / certain
    if _is_survival(risks.dropna(), known, horizon, weights):
        raise ValueError(
            f"{where} seems to be the chance of surviving, since people with higher values have "
            f"the outcome less often. Give the risk instead, which is {certain} less each value. "
            "If it is the risk, check that event 1 is the outcome (data.event_codes)."
        )
    return risks


def _is_survival(
    values: pd.Series, y: pd.DataFrame, horizon: Horizon, weights: pd.Series | None
) -> bool:
    """Whether values rank people backwards, at a level that suits the chance of no event.

    A useless score ranks people at random, so the evidence must be strong. Less will do where the
    level alone is far from any risk that was seen.
    """
    outcome = y["duration"], y["event"], horizon.time
    c = metrics.harrell_c(values, *outcome, sample_weight=weights)
    observed = metrics.observed_risk(*outcome, sample_weight=weights).value
    mean = np.average(values, weights=weights)
    errors = 1.7 if abs(mean - observed) > 0.5 else 3.1  # one-sided levels of 5% and 0.1%
    backwards = c.value < min(0.47, 0.5 - errors * c.error)
    as_risk, as_survival = (
        metrics.brier_at(risk, *outcome, sample_weight=weights).value
        for risk in (values, 1 - values)
    )
    return bool(backwards and (mean > 0.5 or as_survival < as_risk))
