"""The last steps to any cohort: a user's own columns, formulas, and the choice of predictors."""

import dataclasses
from collections.abc import Collection

import duckdb
import pandas as pd

from misscvae_lite.cprd import cleaning, joined
from misscvae_lite.cprd.cohort import Cohort
from misscvae_lite.cprd.definitions import spelling
from misscvae_lite.cprd.description import describe
from misscvae_lite.cprd.readers import Source
from misscvae_lite.cprd.study import Study
from misscvae_lite.data import formulas
from misscvae_lite.data.kinds import FEWEST
from misscvae_lite.data.meaning import Meaning
from misscvae_lite.data.names import plain, suggest
from misscvae_lite.data.reading.dictionary import described, read_dictionary
from misscvae_lite.data.reading.frames import only, side_by_side
from misscvae_lite.data.weights import read_weights
from misscvae_lite.refusals import in_file


def sexes(db: duckdb.DuckDBPyConnection) -> list[str]:
    """Return the labels that a formula may compare sex with, even in a study of one sex."""
    found = db.sql("SELECT DISTINCT sex FROM patients WHERE sex IS NOT NULL").fetchall()
    labels, usual = {sex for (sex,) in found}, {"female", "male"}
    return sorted(labels | usual if labels & usual else labels)


def with_formulas(
    study: Study, table: pd.DataFrame, names: Collection[str]
) -> tuple[pd.DataFrame, list[str]]:
    """Return the table with those of `names` that are formulas, and notes on what was dropped."""
    table, notes = table.copy(deep=False), []
    for name, derived in study.predictors.derived.items():
        if derived.formula and name in names:
            where = f"{study.file}: predictors.derived.{name}"
            values = formulas.evaluate(formulas.parse(derived.formula), table, where)
            plausible = values.between(*derived.range) if derived.range else values.notna()
            if implausible := values.count() - plausible.sum():
                notes.append(f"Values of '{name}' outside its range are missing: {implausible:,}.")
            table[name] = values.where(plausible)
    return table, notes


def complete(
    cohort: Cohort, study: Study, own: joined.Tables, sexes: list[str], source: Source | None = None
) -> Cohort:
    """Add joined columns and formulas to a cohort, and say what its predictors mean."""
    extra, notes = joined.columns(own, cohort.table[cohort.id])
    _check_new(study, "joined", list(extra.columns), cohort.table)
    table = _with(cohort.table, extra)
    dates = extra.select_dtypes(["datetime", "datetimetz"]).columns
    notes += [f"Column '{name}' holds dates, so it is not a predictor." for name in dates]
    predictors = [n for n in [*cohort.predictors, *extra.columns.drop(dates)] if n != study.weight]
    if study.weight:
        table[study.weight] = _weights(study, table[study.weight])
    dictionary = _dictionary(study, cohort.known, table, predictors)
    predictors = [name for name in predictors if name not in dictionary.without]  # nobody has one
    notes += _clean(table, predictors, dictionary)

    worked = {name: d.formula for name, d in study.predictors.derived.items() if d.formula}
    read = [name for text in worked.values() for name in formulas.inputs(formulas.parse(text))]
    labels = {
        name: sorted(str(level) for level, n in table[name].value_counts().items() if n >= FEWEST)
        for name in predictors
        if spelling(name, read) and not pd.api.types.is_numeric_dtype(table[name])
    }
    if worked:
        _check_new(study, "predictors.derived", list(worked), table)
        values, dropped = with_formulas(study, _typed(only(table, predictors), sexes), worked)
        table, notes = _with(table, values[list(worked)]), notes + dropped
    last = list(study.predictors.derived)
    predictors = _without_left_out(study, [name for name in predictors if name not in last] + last)
    for name in _ages_that_never_vary(study, table, predictors):
        predictors.remove(name)
        notes.append(
            f"'{name}' is not a predictor, since nearly every result is of the same age at the "
            "index, and no model could learn what an older one means."
        )

    tests, units, ranges = _tests(study, cohort.tests)
    codes = {name: file.missing for file in study.joined if file.missing for name in file.wanted}
    codes = {name: own for name, own in codes.items() if name != study.weight}
    last += ["duration", "event"]
    known = dataclasses.replace(
        cohort.known,
        weight=study.weight,
        units=units,
        ranges=ranges,
        missing=cohort.known.missing | codes,
        conversions=cleaning.other_units(study),
        formulas=worked,
        labels=labels,
    )
    with in_file(study.dictionary or study.file):
        known = describe(study, described(known, dictionary, table), table, source)
    return dataclasses.replace(
        cohort,
        table=only(table, [*table.columns.drop(last), *last]),
        predictors=predictors,
        tests=[name for name in tests if name in predictors],
        known=known,
        notes=cohort.notes + notes + losses(study, table, cohort.unknown_units),
    )


def complete_again(
    first: Cohort, study: Study, before: pd.DataFrame, rebuilt: pd.DataFrame, sexes: list[str]
) -> pd.DataFrame:
    """Return some rows of a cohort, `before`, with their `rebuilt` columns and fresh formulas."""
    table, worked = _with(before, rebuilt), first.known.formulas
    names = [*first.predictors, *study.predictors.leave_out, *study.predictors.summaries]
    _clean(table, [name for name in rebuilt.columns if spelling(name, names)], first.known)
    for name in rebuilt.columns:  # a few rows, or none, may not show a column's type
        if not (before[name].dtype.kind == "i" and table[name].hasnans):
            table[name] = table[name].astype(before[name].dtype)
    read = [name for text in worked.values() for name in formulas.inputs(formulas.parse(text))]
    inputs = [name for name in table.columns if spelling(name, read) and name not in worked]
    # A formula may name any label of the first cohort, though no one who is left has it.
    both = _typed(pd.concat([only(first.table, inputs), only(table, inputs)]), sexes)
    values, _ = with_formulas(study, both.iloc[len(first.table) :], worked)
    return _with(table, values[list(worked)])


def _ages_that_never_vary(study: Study, table: pd.DataFrame, predictors: list[str]) -> list[str]:
    """Return each `days_since` that is the same for nearly all, as where tests are on enrolment."""
    ages = [name for name in predictors if name in study.predictors.days_since]
    counts = {name: table[name].value_counts() for name in ages}
    return [name for name, own in counts.items() if own.sum() >= FEWEST > own.iloc[1:].sum()]


def _weights(study: Study, column: pd.Series) -> pd.Series:
    """Check the members' sampling weights, and return them as numbers on the user's own scale."""
    file = study.weight_file.file if study.weight_file else study.data.path
    with in_file(file):
        read_weights(column, len(column), f"the cohort's column of weights, '{study.weight}',")
    return column.astype(float)


def _clean(table: pd.DataFrame, names: list[str], rules: Meaning) -> list[str]:
    """Blank these columns' missing-value codes and implausible values, in place. Return notes."""
    notes = []
    for name in (name for name in names if name in rules.missing | rules.ranges):
        cleaned = rules.clean(table[[name]])
        if blanked := table[name].count() - cleaned[name].count():
            notes.append(f"Values of '{name}' that the dictionary makes missing: {blanked:,}.")
        table[name] = cleaned[name]
    return notes


def _with(table: pd.DataFrame, extra: pd.DataFrame) -> pd.DataFrame:
    """Return a table with further columns, or new values for some, sharing the rest."""
    columns = {name: part[name] for part in (table, extra) for name in part.columns}
    return side_by_side(columns, table.index)


def _dictionary(
    study: Study, known: Meaning, table: pd.DataFrame, predictors: list[str]
) -> Meaning:
    """Return the study's data dictionary, with its names spelled as the study's are."""
    if not study.dictionary:
        return Meaning()
    given = read_dictionary(study.dictionary, event=known.event, causes=known.causes)
    derived = list(study.predictors.derived)
    named = [name for names in study.uses().values() for name in names]
    others = [*table.columns, *study.conditions, *named, *getattr(study.data, "drop", [])]
    new = {
        plain(name): name for name in reversed(others) if not spelling(name, predictors + derived)
    }
    with in_file(study.dictionary):
        given = given.matched(list(dict.fromkeys(predictors + derived)), new.values())
        for name in (name for name in derived if name in given.ranges):
            if tuple(given.ranges[name]) != study.predictors.derived[name].range:
                raise ValueError(f"'{name}' is derived, so give its range in the study file.")
    return given


def _check_new(study: Study, key: str, names: list[str], table: pd.DataFrame) -> None:
    for place, name in enumerate(names):
        if spelling(name, [*table.columns, *names[:place]]):
            raise ValueError(
                f"{study.file}: {key}: the cohort already has a column '{name}'. Rename one."
            )


def _typed(X: pd.DataFrame, sexes: list[str]) -> pd.DataFrame:
    """Return the predictors with their labels as categories, as a formula needs them."""
    labels = X.head(0).select_dtypes(exclude=["number", "bool"]).columns
    X = _with(X, X[labels].astype("category"))
    if "sex" in labels and sexes:
        X["sex"] = X["sex"].cat.set_categories(sexes)
    return X


def _without_left_out(study: Study, predictors: list[str]) -> list[str]:
    for name in study.predictors.leave_out:
        if not spelling(name, [*predictors, *filter(None, [study.weight])]):
            raise ValueError(
                f"{study.file}: predictors.leave_out: '{name}' is not a predictor. "
                + suggest(name, predictors)
            )
    return [name for name in predictors if not spelling(name, study.predictors.leave_out)]


def losses(study: Study, table: pd.DataFrame, unknown_units: pd.DataFrame) -> list[str]:
    """Return notes on people, tests or results that the rules have left out altogether."""
    if table.empty:
        return ["No one is left. The flow shows which rules excluded them."]
    notes = [
        f"No one has a usable result for '{name}'. Check its unit, range and window."
        for name in [*study.predictors.measurements, *study.predictors.derived]
        if table[name].isna().all()
    ]
    if len(unknown_units):
        notes.append("Results in unknown units were dropped. To keep them, use a test's `convert`.")
    return notes


def _tests(
    study: Study, measured: list[str]
) -> tuple[list[str], dict[str, str], dict[str, list[float]]]:
    """Return the predictors that are missing without a test, and the known units and ranges."""
    chosen, tests = study.predictors, list(measured)
    units = {name: test.unit for name, test in chosen.measurements.items()}
    ranges = {name: list(test.range) for name, test in chosen.measurements.items()}
    for name, derived in chosen.derived.items():
        if derived.summary == "days_since":  # no result of its own, so not one more test
            opens, closes = chosen.window(name)
            units[name], ranges[name] = "days", [chosen.landmark - closes, chosen.landmark - opens]
        elif derived.summary != "count" and any(spelling(used, tests) for used in derived.inputs):
            tests.append(name)
            if derived.summary:
                units[name] = units[str(chosen.test(derived.inputs[0]))]
        if derived.unit:
            units[name] = derived.unit
        if derived.range:
            ranges[name] = list(derived.range)
    return tests, units, ranges
