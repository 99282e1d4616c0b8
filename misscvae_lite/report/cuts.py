"""Cut risk and time at places that leave enough events between them.

A curve with a step for every event would show each patient's risk or date.
"""

from collections.abc import Iterable, Iterator, Sequence
from itertools import pairwise

import numpy as np

from misscvae_lite.report.cells import Cell
from misscvae_lite.report.disclosure import Rules
from misscvae_lite.report.overlaps import events_between
from misscvae_lite.study.plan import Horizon
from misscvae_lite.study.predictions import AtHorizon

EVENTS_IN_A_GROUP = 20  # about so many make a point of a calibration plot worth drawing
AT_EACH_END = 10  # people, or twice the threshold if that is more, on whom no figure may rest


def risk_ranges(at: AtHorizon, cuts: Iterable[float], fewest: int) -> list[tuple[float, float]]:
    """Return ranges of risk, [low, high), that each have `fewest` with and without the outcome."""
    risk, had, edges = at.risk.to_numpy(), at.had.to_numpy(), [0.0]
    for cut in cuts:
        sides = (edges[-1] <= risk) & (risk < cut), risk >= cut
        if min(min(had[side].sum(), (~had[side]).sum()) for side in sides) >= max(1, fewest):
            edges.append(float(cut))
    return list(pairwise([*edges, np.inf]))


def by_risk(at: AtHorizon, rules: Rules, most: int = 10) -> Iterator[AtHorizon]:
    """Divide everyone into up to `most` groups of similar risk, each large enough to show."""
    number = np.clip(at.had.sum() // EVENTS_IN_A_GROUP, 2, most)
    centiles = at.risk_quantiles(np.arange(1, number) / number)
    for low, high in risk_ranges(at, [float(f"{cut:.2g}") for cut in centiles], rules.fewest):
        yield at.take(at.risk.between(low, high, "left"))


def inner_risks(at: AtHorizon, rules: Rules) -> tuple[float, float]:
    """The range of the risks without the few people at each end, within which a curve is drawn."""
    few = 1 + max(AT_EACH_END, rules.fewest)
    return at.risk.nsmallest(few).max(), at.risk.nlargest(few).min()


def centiles(at: AtHorizon, rules: Rules, which: Iterable[int]) -> dict[int, float]:
    """These centiles of the risks, or none if one would rest on a few people."""
    found = {centile: float(at.risk_quantiles(centile / 100)) for centile in which}
    low, high = inner_risks(at, rules)
    return found if all(low <= risk <= high for risk in found.values()) else {}


def at_thresholds(
    at: AtHorizon, rules: Rules, thresholds: Sequence[float], cells: Iterable[Cell]
) -> Iterator[tuple[float, Cell]]:
    """Yield each threshold of risk with its cell, withheld if it is a few events from the last."""
    allowed = [low for low, _ in risk_ranges(at, sorted(thresholds), rules.least)]
    for threshold, cell in zip(thresholds, cells, strict=True):
        takes_in_everyone = threshold <= at.risk.min()
        yield threshold, cell if threshold in allowed or takes_in_everyone else rules.withhold(cell)


def times(at: AtHorizon, rules: Rules, horizons: Iterable[Horizon], most: int = 10) -> list[float]:
    """Up to `most` even times that end at the horizon, with enough events between any two.

    They are kept as far from the other `horizons` that the report shows.
    """
    kept, shown = [at.horizon.time], [horizon.time for horizon in horizons]
    for time in np.linspace(at.horizon.time, 0, most + 1)[1:-1]:
        others = [other for other in [0, *kept, *shown] if other != time]
        if min(events_between(at, time, other) for other in others) >= rules.least:
            kept.append(float(time))
    return sorted(kept)
