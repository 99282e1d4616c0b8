"""The groups into which a report divides people. Each way of dividing them covers everyone.

Where a study has sampling weights, a quantile or a mean is the population's. A count, and every
rule on how small a group may be, is of people.
"""

import re
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from misscvae_lite.cprd import Cohort
from misscvae_lite.data.kinds import FEWEST
from misscvae_lite.data.names import capitalised, find_column
from misscvae_lite.data.reading.frames import only
from misscvae_lite.data.weights import effective_number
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


def weights_of(values: pd.Series | pd.DataFrame, rules: Rules) -> pd.Series:
    """The sampling weights of these people of the cohort. In a study with none, each is 1."""
    weights = rules.weights_of(values)
    return pd.Series(1.0, values.index) if weights is None else weights.astype(float)


def mean(values: pd.Series, rules: Rules) -> float:
    """The mean of some people's values, weighted if the study is."""
    return float(np.average(values.astype(float), weights=weights_of(values, rules)))


def quantile(values: pd.Series, share: float, rules: Rules) -> float:
    """A quantile of some people's values, weighted if the study is, and otherwise interpolated."""
    if rules.weights is None or not values.count():
        return float(values.quantile(share))
    return float(rules.quantiles(values, [share])[0])


def effective_size(had: pd.Series, rules: Rules) -> float:
    """How many people, drawn at random, would tell as much of a weak effect as the cohort does.

    The variance of a log odds ratio goes as 1 / cases + 1 / others. Kish's effective number stands
    in for each, so a study that keeps every case loses little by sampling the rest.
    """
    weights, share = weights_of(had, rules), mean(had, rules)
    if had.all() or not had.any():
        return effective_number(weights)
    variance = 1 / effective_number(weights[had]) + 1 / effective_number(weights[~had])
    return 1 / (share * (1 - share) * variance)


def bands(values: pd.Series, rules: Rules) -> pd.Series:
    """Group a column by its categories, or a quantity into rough thirds."""
    if not rules.is_measured(values):
        return rules.categories(values)
    values = values.astype(float)
    thirds = [quantile(values, share, rules) for share in (1 / 3, 2 / 3)]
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


def patterns(cohort: Cohort, rules: Rules, most: int = 8) -> pd.Series:
    """The name of each person's pattern of missing tests, with the commonest as the first level.

    A rare pattern can identify a person, so the rest go together, and are enough to show.
    """
    missing = missing_tests(cohort, rules)
    if missing.empty:
        return pd.Series(dtype="category")
    counts = missing.value_counts().sort_index().sort_values(ascending=False, kind="stable")
    common = counts[counts >= max(1, rules.fewest)][:most]
    if 0 < len(missing) - common.sum() < rules.least:
        common = common[:-1]
    names, places, blanks = [], np.full(len(missing), len(common)), missing.to_numpy()
    for place, pattern in enumerate(common.index):
        is_missing = np.atleast_1d(np.array(pattern))
        absent = [cohort.known.title(test, unit=False) for test in missing.columns[is_missing]]
        names.append("Every test" if is_missing.all() else "; ".join(absent) or "None")
        places[(blanks == is_missing).all(axis=1)] = place
    if len(common) < len(counts):
        names.append("Any other pattern")
    codes, distinct = pd.factorize(pd.Index(names))  # two tests may have one title
    return pd.Series(pd.Categorical.from_codes(codes[places], distinct), missing.index)


def common_patterns(cohort: Cohort, rules: Rules, most: int = 8) -> pd.Series:
    """The number of people with each of those `patterns`, by its name."""
    counts = patterns(cohort, rules, most).value_counts(sort=False)
    return pd.Series(counts.to_numpy(), list(counts.index))


def _amount_missing(missing: pd.DataFrame, rules: Rules) -> pd.Series:
    """Rough thirds of the number of tests missing."""
    number = missing.sum(axis=1)
    people = weights_of(number, rules).groupby(number).sum()
    numbers = people.index
    fewer = people.to_numpy().cumsum()[:-1] / people.sum()  # the share below each but the first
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
        ways = {AMOUNT_MISSING: _amount_missing(missing, rules)} | ways
    return ways


class Change(NamedTuple):
    """A change to one predictor, from `old` to `new`, and how a table would word it."""

    predictor: str
    label: str
    new: Any
    old: Any


def has_events(members: pd.Series, had: pd.Series, rules: Rules) -> bool:
    """Whether a group has enough people, with the outcome and without, to show its effect."""
    people, events = members.sum(), int((had & members).sum())
    return bool(rules.enough(people, events) and people >= FEWEST and events > 0)


def shown_levels(values: pd.Series, had: pd.Series, rules: Rules) -> list[Any]:
    """The levels that may be named and have enough events: in their order, or commonest first."""
    if not rules.may_print(values):
        return []
    levels, ordered = in_order(values)
    levels = levels if ordered else list(_commonness(values, rules).index)
    return [level for level in levels if has_events((values == level).fillna(False), had, rules)]


def _commonness(values: pd.Series, rules: Rules) -> pd.Series:
    if rules.weights is None:
        return values.value_counts()
    totals = weights_of(values, rules).groupby(values, observed=True).sum()
    return totals.sort_values(ascending=False, kind="stable")


def changes(values: pd.Series, had: pd.Series, rules: Rules) -> Iterator[Change]:
    """Yield the changes to a predictor between groups that each have enough events to show.

    They are the upper quartile against the lower, or each level against the first; and missing
    against the usual value. Equal quartiles are set against the median of the values beyond them.
    """
    name = str(values.name)
    if not has_events(values.notna(), had, rules):
        return
    if rules.is_measured(values):
        low, high = rules.quantiles(values, [0.25, 0.75])
        if low == high:  # as where most people have a count of 0
            beyond = max((values > high).fillna(False), (values < low).fillna(False), key=np.sum)
            if has_events(beyond, had, rules):
                low, high = sorted([low, _median(values[beyond], rules)])
        if low < high:
            ends = [figures(end, 3, high - low) for end in (high, low)]
            yield Change(name, " against ".join(ends), high, low)
    elif levels := shown_levels(values, had, rules):
        names = {
            level: text.lower() if text in ("Yes", "No") else text
            for level, text in rules.level_names(values).items()
        }
        for level in levels[1:]:
            label = f"{names[level]} against {names[levels[0]]}"
            yield Change(name, label, level, levels[0])
    if has_events(values.isna(), had, rules):
        yield Change(name, "missing against usual", np.nan, usual(values, rules))


def usual(values: pd.Series, rules: Rules) -> Any:
    """A column's median, or its commonest level."""
    if rules.is_measured(values):
        return _median(values, rules)
    if rules.weights is None:
        return values.mode().get(0, np.nan)
    return next(iter(_commonness(values, rules).index), np.nan)


def _median(values: pd.Series, rules: Rules) -> float:
    return float(rules.quantiles(values, [0.5])[0]) if values.count() else np.nan


def evenly(risks: pd.Series, size: int, weights: pd.Series | None = None) -> pd.Index:
    """Take `size` people at equal steps through their order of risk, or everyone if that is fewer.

    With `weights` the steps are through the population that they stand for. A person may then be
    taken more than once, and a plain mean over those taken is a weighted mean.
    """
    if weights is None and len(risks) <= size:
        return risks.index
    order = np.argsort(risks.to_numpy(), kind="stable")
    each = np.ones(len(risks)) if weights is None else weights.loc[risks.index].to_numpy(float)
    passed = each[order].cumsum()
    steps = (np.arange(size) + 0.5) * passed[-1] / size
    return risks.index[order[np.searchsorted(passed, steps, side="right")]]


def evenly_by_risk(X: pd.DataFrame, model: Any, time: float, size: int) -> pd.DataFrame:
    """Return up to `size` of the people, taken `evenly` by a model's risks by `time`."""
    risks = predict_curves(model.trusting(*X), X, np.array([time]), 1)[0, :, 0]
    return X.iloc[evenly(pd.Series(risks), size).to_numpy()]


def fifths(risks: pd.Series, rules: Rules) -> dict[str, pd.Index]:
    """Everyone who has a risk, and then the people in each fifth of those risks."""
    risks = risks.dropna()
    passed = weights_of(risks.sort_values(kind="stable"), rules).cumsum()
    fifth = np.ceil(5 * (passed / passed.max())).loc[risks.index]
    names = ["Lowest fifth", "Second", "Middle", "Fourth", "Highest fifth"]
    each = {name: risks.index[fifth == number] for number, name in enumerate(names, 1)}
    return {"Everyone": risks.index} | each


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
