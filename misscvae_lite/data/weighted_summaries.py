"""Weighted summaries that a model may keep, since they tell of no small group and no one's weight.

Pooling leaves at least a few people in every group. But an exact sum of weights says who they are:
with weights of 1 and 10, a total of 43 among seven people means three cases. And one heavy person
can set the mean of a rare test. Every function here takes weights with a mean of 1.
"""

import numpy as np
from numpy.typing import ArrayLike, NDArray

from misscvae_lite.data.two_way import Counts, banded
from misscvae_lite.data.weights import Weights


def capped(weights: Weights, threshold: int) -> Weights:
    """Lower the few highest weights to one that `threshold` people reach, and restore the mean."""
    if not len(weights):
        return weights
    place = max(0, len(weights) - threshold)
    lowered = weights.clip(max=np.partition(weights, place)[place])
    return np.asarray(lowered / lowered.mean())


def coarse_shares(totals: ArrayLike, threshold: int) -> NDArray[np.float64]:
    """Each group's share of the weight, which is counted in steps of `threshold` average people."""
    steps = np.asarray(totals, dtype=float) / threshold
    whole = np.where(steps > 0, steps.round().clip(min=1), 0)
    return np.asarray(whole / whole.sum())


def coarse_share(is_in: NDArray[np.bool_], weights: Weights, threshold: int) -> float:
    """The same for one group, against everyone else."""
    return float(coarse_shares(np.bincount(is_in, weights, minlength=2), threshold)[1])


def banded_by_weight(
    by_people: tuple[Counts, Counts, Counts | int],
    by_weight: tuple[Counts, Counts, Counts | int],
    threshold: int,
) -> Counts:
    """`banded` for sums of weights. Each tuple holds that function's first three arguments.

    A cell of few people is emptied first, however much they weigh.
    """

    def smaller_cells(both: Counts, first: Counts, everyone: Counts | int) -> tuple[Counts, Counts]:
        """Of the two cells that rise with `both`, and of the two that fall."""
        neither = everyone - first - first.T + both
        return np.minimum(both, neither), np.minimum(first, first.T) - both

    few_agree, few_differ = (people < threshold for people in smaller_cells(*by_people))
    agreeing, differing = smaller_cells(*by_weight)
    both, first, everyone = by_weight
    emptied = both - few_agree * agreeing + few_differ * differing
    margin = np.minimum(by_people[1], by_people[2] - by_people[1])
    is_small = np.minimum(margin, margin.T) < 2 * threshold
    by_chance = first * first.T / everyone
    return np.where(is_small, by_chance, banded(emptied.round(6), first, everyone, threshold))
