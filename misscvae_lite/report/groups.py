"""The groups into which a report divides people. Each way of dividing them covers everyone."""

import re
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from misscvae_lite.cprd import Cohort
from misscvae_lite.data.kinds import FEWEST
from misscvae_lite.data.names import capitalised, find_column
from misscvae_lite.data.reading.frames import only
from misscvae_lite.report.cells import figures
from misscvae_lite.report.disclosure import NOT_RECORDED, Rules
from misscvae_lite.report.pooling import pool
from misscvae_lite.report.printable import in_order
from misscvae_lite.study.fitting import predict_curves
from misscvae_lite.study.settings import Analysis

AMOUNT_MISSING = "Tests missing"
# Sex, age, ethnicity or deprivation as a word of a column's name, as in age_at_index or imd2015_5.
_USUAL_SUBGROUPS = re.compile(
    r"(?<![a-z])(sex|gender|age|ethnic|ethnicity|race|deprivation|imd|townsend)(?![a-z])", re.I
)


def bands(values: pd.Series, rules: Rules) -> pd.Series:
    """Group a column by its categories, or a quantity into rough thirds."""
    if not rules.is_measured(values):
        return rules.categories(values)
    values = values.astype(float)
    thirds = values.quantile([1 / 3, 2 / 3])
    ends = list(dict.fromkeys(figures(cut, 2, np.ptp(thirds)) for cut in thirds))
    names = [f"Under {ends[0]}", *[f"{ends[0]} to under {end}" for end in ends[1:]]]
    cuts = [-np.inf, *(float(end.replace(",", "")) for end in ends), np.inf]
    groups = pd.cut(values, cuts, right=False, labels=[*names, f"{ends[-1]} or more"])
    if values.count() < 3 * rules.least:  # a cut would be one of a few people's values
        groups = pd.cut(values, [-np.inf, np.inf], labels=["Recorded"])
    return pool(groups.cat.add_categories(NOT_RECORDED).fillna(NOT_RECORDED), rules.least)


def missing_tests(cohort: Cohort, rules: Rules) -> pd.DataFrame:
    """Who lacks each test, among the tests that some people have and some lack."""
    missing = only(cohort.table, cohort.tests).isna()
    return missing.loc[:, missing.any() & ~missing.all()]


def common_patterns(cohort: Cohort, rules: Rules, most: int = 8) -> pd.Series:
    """The number of people with each of the commonest patterns of missing tests, by its name.

    A rare pattern can identify a person, so the rest go together, and are enough to show.
    """
    missing = missing_tests(cohort, rules)
    if missing.empty:
        return pd.Series(dtype=int)
    patterns = missing.value_counts().sort_index().sort_values(ascending=False, kind="stable")
    common = patterns[patterns >= max(1, rules.fewest)][:most]
    if 0 < len(missing) - common.sum() < rules.least:
        common = common[:-1]
    people = {}
    for pattern, count in common.items():
        is_missing = np.atleast_1d(np.array(pattern))
        absent = [cohort.known.title(test, unit=False) for test in missing.columns[is_missing]]
        people["Every test" if is_missing.all() else "; ".join(absent) or "None"] = count
    if len(common) < len(patterns):
        people["Any other pattern"] = len(missing) - common.sum()
    return pd.Series(people)


def _amount_missing(missing: pd.DataFrame) -> pd.Series:
    """Rough thirds of the number of tests missing."""
    number = missing.sum(axis=1)
    numbers, people = np.unique(number, return_counts=True)
    fewer = people.cumsum()[:-1] / len(number)  # the share below each number but the first
    starts = sorted({0, *(numbers[1 + np.abs(fewer - third).argmin()] for third in (1 / 3, 2 / 3))})
    ends = [start - 1 for start in starts[1:]] + [len(missing.columns)]
    labels = [f"{a} to {b}" if a < b else f"{a}" for a, b in zip(starts, ends, strict=True)]
    return pd.cut(number, [*starts, np.inf], right=False, labels=labels)


def choose_subgroups(cohort: Cohort, analysis: Analysis, rules: Rules) -> dict[str, pd.Series]:
    """Return each way of dividing the cohort: by how much is missing, then by columns."""
    if analysis.subgroups is None:
        names = [name for name in cohort.predictors if _USUAL_SUBGROUPS.search(name)]
    else:
        columns = cohort.table.columns.drop([cohort.id, "duration", "event"])
        source = "analysis.subgroups: the cohort"
        names = [find_column(name, columns, source) for name in analysis.subgroups]
    ways = {cohort.known.title(name): cohort.table[name] for name in names}
    missing = missing_tests(cohort, rules)
    if missing.sum(axis=1).nunique() > 1:
        ways = {AMOUNT_MISSING: _amount_missing(missing)} | ways
    return ways


class Change(NamedTuple):
    """A change to one predictor, from `old` to `new`, and how a table would word it."""

    predictor: str
    label: str
    new: Any
    old: Any


def changes(values: pd.Series, had: pd.Series, rules: Rules) -> Iterator[Change]:
    """Yield the changes to a predictor between groups that each have enough events to show.

    They are the upper quartile against the lower, or each level against the first; and missing
    against the usual value. Equal quartiles are set against the median of the values beyond them.
    """

    def enough(members: pd.Series) -> bool:
        people, events = members.sum(), int((had & members).sum())
        return rules.enough(people, events) and people >= FEWEST and events > 0

    name = str(values.name)
    if not enough(values.notna()):
        return
    if rules.is_measured(values):
        low, high = values.astype(float).quantile([0.25, 0.75], interpolation="nearest")
        if low == high:  # as where most people have a count of 0
            beyond = max((values > high).fillna(False), (values < low).fillna(False), key=np.sum)
            if enough(beyond):
                low, high = sorted([low, _median(values[beyond])])
        if low < high:
            ends = [figures(end, 3, high - low) for end in (high, low)]
            yield Change(name, " against ".join(ends), high, low)
    elif rules.may_print(values):
        levels, ordered = in_order(values)
        levels = levels if ordered else list(values.value_counts().index)
        levels = [level for level in levels if enough((values == level).fillna(False))]
        names = {
            level: text.lower() if text in ("Yes", "No") else text
            for level, text in rules.level_names(values).items()
        }
        for level in levels[1:]:
            label = f"{names[level]} against {names[levels[0]]}"
            yield Change(name, label, level, levels[0])
    if enough(values.isna()):
        yield Change(name, "missing against usual", np.nan, usual(values, rules))


def usual(values: pd.Series, rules: Rules) -> Any:
    """A column's median, or its commonest level."""
    return _median(values) if rules.is_measured(values) else values.mode().get(0, np.nan)


def _median(values: pd.Series) -> float:
    return float(values.astype(float).quantile(0.5, interpolation="nearest"))


def evenly_by_risk(X: pd.DataFrame, model: Any, time: float, size: int) -> pd.DataFrame:
    """Return up to `size` of the people, at equal steps through their order of risk by `time`."""
    if len(X) <= size:
        return X
    risks = predict_curves(model.trusting(*X), X, np.array([time]), 1)[0, :, 0]
    places = ((np.arange(size) + 0.5) * len(X) / size).astype(int)
    return X.iloc[np.argsort(risks, kind="stable")[places]]


def _cause_names(cohort: Cohort) -> list[str]:
    names = [capitalised(cohort.known.cause(code)) for code in range(1, len(cohort.causes) + 1)]
    return names if cohort.known.names_its_outcome else ["The outcome", *names[1:]]


def endings(cohort: Cohort, rules: Rules) -> pd.Series:
    """How follow-up ended for those without the outcome: in censoring, or in a competing event."""
    event = cohort.y["event"][cohort.y["event"] != 1]
    names = ["Censored", "", *_cause_names(cohort)[1:]]
    order = pd.CategoricalDtype(list(dict.fromkeys(names)))
    return pool(event.map(dict(enumerate(names))).astype(order), rules.least)


def common_causes(cohort: Cohort, rules: Rules) -> dict[int, str]:
    """The outcome, and each competing event that is common enough for estimates of its own."""
    apart, events = endings(cohort, rules).cat.categories, cohort.y["event"]
    names = dict(enumerate(_cause_names(cohort), 1))
    return {
        code: name
        for code, name in names.items()
        if code == 1 or (name in apart and (events == code).sum() >= rules.fewest)
    }
