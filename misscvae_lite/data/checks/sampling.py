"""Sampling weights that nobody has declared, and declared ones that would let one person decide."""

import re
from collections.abc import Collection, Iterable

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray

from misscvae_lite.data.names import plain, words_of
from misscvae_lite.data.weights import read_weights
from misscvae_lite.refusals import Refusal

_WEIGHT = r"(wt|wgt|wght|weight)s?"
#: Names, without their underscores, that are given to nothing else. The last are US surveys'.
_SURE = re.compile(
    rf".*(sampling|svy|survey|design|probability|propensity|ip[tcs]?|selection|inclusion|response"
    rf"|poststrat[a-z]*|raked|raking|subcohort|casecohort){_WEIGHT}(\d*|var|final|trim[a-z]*)"
    rf"|{_WEIGHT}(sampling|svy|survey|design)"
    r"|wt(mec|int|s[a-z]{1,3}|dr|ph)(\d+yr|prp)|wtdr(d1|2d)|wtpf[a-z]{2}\d+|wtfa(sa|a)?|wtssall"
    r"|llcpwt\d?|discwt|trendwt|inv(erse)?prob(ability)?"
)
_INVERSE_PROBABILITY = re.compile(r"s?ip[tcs]?w")
#: Names that a body or a specimen may also have, so the values must agree.
_LIKELY = re.compile(
    rf"(sample|samp|smpl?|p|prob|per|person|pop|population|final|fin|analysis|analytic|case|hh"
    rf"|household|mec|exam|interview|stabili[sz]ed|calibrated){_WEIGHT}\d*|{_WEIGHT}(sample|final)"
    r"|weights"
)
_BARE = re.compile(rf"{_WEIGHT}|s?w")
HEAVIEST_BODY, HEAVIEST_BABY = 700, 7_000  # pounds, and grams
FEWEST_CASES, P_VALUE = 10, 1e-6
MATTERS = 1.1  # the factor by which weights that are left out may move the share with an event
LARGEST_SHARE, AMONG = 0.1, 100  # of all the weight that one row may hold, among so many rows


def evident_weights(table: pd.DataFrame, event: ArrayLike | None = None) -> list[str]:
    """Name the columns that hold sampling weights, by their names or, given `event`, their values.

    `event` holds each row's code or label.
    """
    cases = [] if event is None else _kinds_of_case(pd.Series(np.asarray(event)))
    return [str(name) for name, column in table.items() if _evidence(column, cases)]


def refuse_undeclared(predictors: Iterable[pd.Series], event: NDArray, weighted: bool) -> None:
    """Stop on a predictor that holds sampling weights. `weighted` is whether any are declared."""
    cases = _kinds_of_case(pd.Series(event))
    for column in predictors:
        if why := _evidence(column, cases):
            raise _not_a_predictor(str(column.name), why, weighted)


def _not_a_predictor(name: str, why: str, weighted: bool) -> Refusal:
    return Refusal(
        lambda say: (
            f"Column {name!r} looks like sampling weights: {why}. A weight is no predictor. "
            + (
                f"The rows are already weighted, so {say.drop}. "
                if weighted
                else f"For the risks to be those of the population, {say.weight}. "
            )
            + f"If it is something else, which is known when follow-up starts, {say.vouch}."
        )
    )


def refuse_left_out(columns: Collection[pd.Series], event: NDArray) -> None:
    """Stop on weights that are dropped, where the outcome is commoner or rarer without them."""
    cases = _kinds_of_case(pd.Series(event)) if len(columns) else []
    for column in columns:
        if why := _evidence(column, cases):
            _refuse_if_it_matters(column, event, why)


def _refuse_if_it_matters(column: pd.Series, event: NDArray, why: str) -> None:
    rows = column.notna().to_numpy()
    weights, case = column.to_numpy(float)[rows], event[rows] == 1
    if not weights[case].any():
        return
    plainly, weighted = case.mean(), np.average(case, weights=weights)
    error = np.sqrt(plainly * (1 - plainly) / len(case)) * weights.std() / weights.mean()
    if abs(plainly - weighted) > 3 * error and not 1 / MATTERS < weighted / plainly < MATTERS:
        raise Refusal(
            lambda say: (
                f"Column {column.name!r} is left out, but looks like sampling weights: {why}. "
                f"{plainly:.1%} of the rows have the outcome, and {weighted:.1%} once weighted, so "
                f"without it the risks are not the population's. Do not drop it, but {say.weight}. "
                f"If it is something else, or you want the sample's own risks, {say.vouch}."
            )
        )


def refuse_ignored(table: pd.DataFrame, event: ArrayLike) -> None:
    """Stop on weights among the columns that a model does not read."""
    if found := evident_weights(table, event):
        raise Refusal(
            lambda say: (
                f"Column {found[0]!r} looks like sampling weights, which would be ignored. To use "
                f"them, {say.weight}. If it is something else, remove it from the table."
            )
        )


def refuse_unequal(weights: ArrayLike | None, name: str | None = None) -> None:
    """Stop where one row stands for so many that it would decide the estimates."""
    own = None if weights is None else read_weights(weights, np.size(weights))
    if own is not None and len(own) >= AMONG and (share := own.max() / own.sum()) > LARGEST_SHARE:
        raise ValueError(
            f"One row of {len(own):,} holds {share:.0%} of all the sampling weight"
            f"{f' in {name!r}' if name else ''}, so one person would decide the estimates. Correct "
            "it if it is a slip. Otherwise trim the weights, as by capping them at their 99th "
            "centile."
        )


def _kinds_of_case(event: pd.Series) -> list[NDArray[np.intp]]:
    """The rows of each kind of ending that a design may have kept in full."""
    codes, endings = pd.factorize(event)
    kinds = (np.flatnonzero(codes == k) for k, ending in enumerate(endings[:25]) if ending != 0)
    return [rows for rows in kinds if len(rows) >= FEWEST_CASES]


def _evidence(column: pd.Series, cases: list[NDArray[np.intp]]) -> str | None:
    """Say why a column is taken for sampling weights, or return None."""
    if column.dtype.kind not in "iuf":
        return None
    values, name = column.to_numpy(float, na_value=np.nan), plain(column.name)
    is_sure = _SURE.fullmatch(name) or any(
        map(_INVERSE_PROBABILITY.fullmatch, words_of(column.name))
    )
    is_likely, is_bare = _LIKELY.fullmatch(name), _BARE.fullmatch(name)
    if is_sure or is_likely or is_bare:
        recorded = values[~np.isnan(values)]
        if not len(recorded) or recorded.min() < 0 or recorded.min() == recorded.max():
            return None
        if is_sure or (is_likely and not _may_be_bodies(recorded)):
            return "it is named as they are"
        if _cannot_be_bodies(recorded):
            return "its values are not those of a body's weight"
    for rows in cases:
        if _keeps_every_case(values, rows, is_named=bool(is_likely or is_bare)):
            return (
                f"it is {values[rows[:1000]].min():g} for those with the event, and up to "
                f"{np.nanmax(values):g} for the rest, as when cases are sampled apart"
            )
    return None


def _may_be_bodies(values: NDArray[np.float64]) -> bool:
    """Whether these may be people's weights, in kilograms or pounds: many, and not very unequal."""
    low, middle, high = np.quantile(values, [0.1, 0.5, 0.9])
    return bool(middle > 2 and high < min(3 * low, HEAVIEST_BODY) and len(np.unique(values)) > 10)


def _cannot_be_bodies(values: NDArray[np.float64]) -> bool:
    """Whether no people, even newborn, could weigh so in kilograms, pounds or grams.

    Sampling weights may be scaled to a mean of 1, or be very large or very small and also very
    unequal. Or many may share the lowest, as a stratum that was kept whole does.
    """
    low, middle, high = np.quantile(values, [0.1, 0.5, 0.9])
    is_scaled = abs(values.mean() - 1) < 1e-4 and values.min() > 0
    are_large = middle > HEAVIEST_BABY and high > 5 * low
    are_small = values.min() >= 1 and middle < 2.5 and values.max() > 10  # one over a chance
    are_codes = not (values % 1).any() and values.max() == len(np.unique(values))
    start_at_one = len(values) >= AMONG and low == values.min() == 1 and not are_codes
    return bool(is_scaled or are_large or are_small or start_at_one)


def _keeps_every_case(values: NDArray[np.float64], cases: NDArray[np.intp], is_named: bool) -> bool:
    """Whether the cases have the lowest value, and so many of the rest more that it is no chance.

    A case who was also drawn for a subcohort may have its weight. Codes 1, 2, 3 are no weights.
    """
    own = values[cases[:1000]]  # which clears nearly every column at little cost
    lowest = own.min()
    if not lowest > 0 or (own == lowest).mean() < 0.8 or values.min() != lowest:
        return False
    higher = values[values > lowest]
    if not len(higher) or higher.max() < 1.2 * lowest:
        return False
    if not is_named and (lowest > 1 or higher.min() == lowest + 1):
        return False
    rest, among_cases = len(values) - len(cases), (values[cases] > lowest).sum()
    share = (len(higher) - among_cases) / max(rest, 1)
    if among_cases:
        return bool(share > 0.99 and among_cases < 0.2 * len(cases))
    return bool((1 - len(higher) / len(values)) ** len(cases) < P_VALUE)
