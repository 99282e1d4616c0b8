"""The leakage check: does a predictor, or its being missing, all but give the outcome away?"""

from functools import lru_cache

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from sklearn.metrics import roc_auc_score

from misscvae_lite.refusals import Refusal

SUSPECT = 0.95  # an area under the ROC curve, or a rank correlation, that no honest predictor has
MIN_EVENTS = 10  # people with and without an event, below which chance could look like a leak


def refuse_leak(column: pd.Series, duration: NDArray[np.float64], event: NDArray[np.int64]) -> None:
    """Stop on a column that gives the outcome away, and say how it does."""
    if how := _leak(column, duration, event):
        raise Refusal(
            lambda say: (
                f"A predictor gives the outcome away. Column {column.name!r}: {how}. If "
                f"it really is known when follow-up starts, {say.vouch}. Otherwise {say.drop}."
            )
        )


def _leak(column: pd.Series, duration: NDArray[np.float64], event: NDArray[np.int64]) -> str | None:
    numeric = pd.api.types.is_numeric_dtype(column)
    for outcome in (duration, event):
        if numeric and np.ptp(outcome) and np.allclose(column.to_numpy(), outcome, atol=0):
            return "it holds the outcome itself"
    groups, levels = pd.factorize(column, sort=numeric)
    groups += 1  # 0 where the value is missing
    if numeric and len(levels) > 50:  # fiftieths by rank, so that a pile of ties is one group
        counts = np.bincount(groups)[1:]
        ranks = (counts.cumsum() - (counts - 1) / 2) / counts.sum()
        groups = np.append(0, ranks // 0.02 + 1).astype(np.intp)[groups]
    ways = {"whether it is missing": (groups > 0).astype(int), "its value": groups}
    causes = range(1, event.max() + 1) if event.max() > 1 else ()
    for case in [event > 0, *(event == cause for cause in causes)]:
        if min(case.sum(), (~case).sum()) >= MIN_EVENTS:
            for what, labels in ways.items():
                if _marks_cases(labels, case, duration) or _tells_cases(labels, case):
                    return f"{what} all but tells how follow-up ended"
    if numeric:
        rows = (event == 1) & (groups > 0)
        pairs = pd.DataFrame(np.column_stack([column.to_numpy()[rows], duration[rows]]))
        if len(pairs) >= 20 and abs(pairs.corr("spearman").to_numpy()[0, 1]) >= SUSPECT:
            return "its value all but tells when the outcome came"
    return None


def _marks_cases(
    groups: NDArray[np.intp], case: NDArray[np.bool_], duration: NDArray[np.float64]
) -> bool:
    """Whether one group all but guarantees the event, in a way that no grave illness does.

    Nearly everyone with advanced cancer may die, but then they die sooner than the other cases,
    over times that overlap with theirs. A mark that was made afterwards, such as a cause of death,
    goes with the usual times, and one such as "died within 30 days" with times of its own.
    """
    people, cases = np.bincount(groups), np.bincount(groups, case)
    large = (people >= max(30, case.sum() / 5)) & (people < len(case))
    rate_in_the_rest = (case.sum() - cases) / np.maximum(len(case) - people, 1)
    for group in np.flatnonzero(large & (cases >= 0.99 * people) & (rate_in_the_rest < 0.7)):
        inside = groups[case] == group
        if (~inside).sum() < MIN_EVENTS or not 0.62 < roc_auc_score(inside, -duration[case]) < 0.97:
            return True
    return False


def _tells_cases(groups: NDArray[np.intp], case: NDArray[np.bool_]) -> bool:
    """Whether the groups all but tell who has the event.

    Each half of a group is ranked by the other half's rate, so small groups cannot fit by chance.
    """
    halves = 2 * groups + _coin_tosses(len(groups))
    people, cases = (np.bincount(halves, w, 2 * groups.max() + 2) for w in (None, case))
    others = people - cases
    # No ranking of the groups has a higher AUC than 1 - overlap^2 / 2. That clears nearly every
    # honest predictor, in far less time than scikit-learn takes to check its arguments.
    overlap = np.minimum(cases / cases.sum(), others / others.sum()).sum()
    if 1 - overlap**2 / 2 < SUSPECT:
        return False
    rates = np.divide(cases, people, out=np.full(len(people), case.mean()), where=people > 0)
    other_rate = rates.reshape(-1, 2)[:, ::-1].ravel()
    is_case, counts = np.repeat([True, False], len(people)), np.append(cases, others)
    return bool(roc_auc_score(is_case, np.tile(other_rate, 2), sample_weight=counts) >= SUSPECT)


@lru_cache(maxsize=1)
def _coin_tosses(n: int) -> NDArray[np.int64]:
    return np.random.default_rng(0).integers(2, size=n)
