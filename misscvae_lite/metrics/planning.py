"""Statistics of a study as a whole: was it large enough, and what do its regions say together?"""

from math import ceil, exp, log, sqrt
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import stdtrit

from misscvae_lite.metrics.jackknife import Estimate


class SampleSize(NamedTuple):
    """The people and events that Riley's criteria ask for.

    `people` is the larger of `shrinkage`, which keeps overfitting to 10%, and `optimism`, which
    keeps the apparent Nagelkerke R² within 0.05 of the adjusted. `risk_margin` is how closely that
    many people give the overall risk, and should be 0.05 or less. `r2` is the Cox-Snell R² assumed.
    """

    people: int
    events: int
    shrinkage: int
    optimism: int
    risk_margin: float
    r2: float


class Pooled(NamedTuple):
    """The mean over regions, the SD between them, and a 95% range for a new region's value."""

    mean: Estimate
    tau: float
    prediction: tuple[float, float]


def sample_size(
    parameters: int, rate: float, mean_follow_up: float, horizon: float, r2: float | None = None
) -> SampleSize:
    """Return the least size at which to develop a regression model with so many `parameters`.

    `rate` is in events per person per unit of time, the unit of `mean_follow_up` and `horizon`.
    `r2` is the expected Cox-Snell R², by default 15% of the most that the outcome allows. A model
    more flexible than a regression needs more people.
    """
    share = rate * mean_follow_up
    if parameters < 1 or min(rate, mean_follow_up, horizon) <= 0 or share > 1 + 1e-9:
        raise ValueError(
            "parameters, rate, mean_follow_up and horizon must be positive, and the last three in "
            "one unit of time, so that rate times mean_follow_up is the share with an event."
        )
    most = 1 - exp(2 * share * (log(share) - 1))
    r2 = 0.15 * most if r2 is None else r2
    if not 0 < r2 < most:
        raise ValueError(f"r2 must lie between 0 and {most:.3f}, the most for this event rate.")
    shrinkage, optimism = (
        ceil(parameters / ((kept - 1) * log(1 - r2 / kept)))
        for kept in (0.9, r2 / (r2 + 0.05 * most))
    )
    people = max(shrinkage, optimism)
    highest_rate = rate + 1.96 * sqrt(rate / (mean_follow_up * people))
    margin = exp(-rate * horizon) - exp(-highest_rate * horizon)
    return SampleSize(people, ceil(people * share), shrinkage, optimism, margin, r2)


def pool(values: ArrayLike, errors: ArrayLike) -> Pooled:
    """Pool one estimate per region, given their standard errors, with random effects.

    The variance between regions is Paule and Mandel's, and the interval is Hartung and Knapp's,
    never narrower than Student's. Pool a C statistic's logit and an O/E ratio's logarithm. The
    range for a new region needs three regions, and is NaN with two.
    """
    from scipy.optimize import brentq  # slow to import, and only this needs it

    y, error = np.asarray(values, dtype=float), np.asarray(errors, dtype=float)
    usable = y.ndim == 1 and y.shape == error.shape and len(y) > 1
    if not (usable and np.isfinite(y + error).all() and (error > 0).all()):
        raise ValueError(
            "Pooling needs two or more values, each with a positive standard error. Leave out the "
            "regions that have no estimate."
        )

    def excess(between: float) -> float:
        weight = 1 / (error**2 + between)
        return float(weight @ (y - np.average(y, weights=weight)) ** 2) - (len(y) - 1)

    between = brentq(excess, 0, 2 * y.var(ddof=1), xtol=1e-15) if excess(0) > 0 else 0.0
    weight = 1 / (error**2 + between)
    mean, variance = float(np.average(y, weights=weight)), 1 / float(weight.sum())
    margin = float(stdtrit(len(y) - 1, 0.975)) * sqrt(variance)
    spread = float(stdtrit(len(y) - 2, 0.975)) * sqrt(variance + between)
    return Pooled(
        Estimate(mean, mean - margin, mean + margin), sqrt(between), (mean - spread, mean + spread)
    )
