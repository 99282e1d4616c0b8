"""Estimates from outcomes alone: Kaplan-Meier, Aalen-Johansen, Nelson-Aalen, rates and log-rank."""

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import chdtrc, gammaincinv

from misscvae_lite.data.weights import read_weights
from misscvae_lite.metrics.inputs import as_outcome, as_single_outcome, as_times
from misscvae_lite.metrics.jackknife import Estimate
from misscvae_lite.metrics.risk_sets import (
    RiskSets,
    recorded_horizon,
    time_order,
    weighted,
    weights_of,
)


def _table(outcome: tuple[np.ndarray, np.ndarray], sample_weight: ArrayLike | None) -> RiskSets:
    return RiskSets(*outcome, read_weights(sample_weight, len(outcome[0])))


def kaplan_meier(
    duration: ArrayLike,
    event: ArrayLike,
    times: ArrayLike,
    *,
    sample_weight: ArrayLike | None = None,
) -> np.ndarray:
    """Estimate a group's survival at each time: (times,). It is flat after the last duration."""
    table = _table(as_single_outcome(duration, event, "aalen_johansen"), sample_weight)
    return table.event_free().at(table.recorded(as_times(times)))


def aalen_johansen(
    duration: ArrayLike,
    event: ArrayLike,
    times: ArrayLike,
    cause: int = 1,
    *,
    sample_weight: ArrayLike | None = None,
) -> np.ndarray:
    """Estimate a group's cumulative incidence of one cause at each time: (times,).

    With a single cause this is one minus Kaplan-Meier. It is flat after the last duration.
    """
    table = _table(as_outcome(duration, event, cause), sample_weight)
    return table.incidence(cause).at(table.recorded(as_times(times)))


def nelson_aalen(
    duration: ArrayLike,
    event: ArrayLike,
    times: ArrayLike,
    cause: int | None = None,
    *,
    sample_weight: ArrayLike | None = None,
) -> np.ndarray:
    """Estimate a group's cumulative hazard of one cause, or of any, at each time: (times,)."""
    table = _table(as_outcome(duration, event, cause), sample_weight)
    return table.summed(table.hazard(cause)).at(table.recorded(as_times(times)))


def event_rate(
    duration: ArrayLike,
    event: ArrayLike,
    cause: int = 1,
    *,
    per: float = 1.0,
    sample_weight: ArrayLike | None = None,
) -> Estimate:
    """Return the events of `cause` in every `per` units of follow-up, with an exact interval.

    With durations in days, `per=365_250` gives the rate per 1,000 person-years. The interval is
    Poisson's, and takes people as independent. With `sample_weight` it is that of the effective
    number of events: as many as would give an unweighted rate of the same precision.
    """
    duration, event = as_outcome(duration, event, cause)
    case, weight = event == cause, read_weights(sample_weight, len(event))
    if not duration.any():
        return Estimate(np.nan, np.nan, np.nan)
    if weight is not None:
        weight = weight / _design_effect(duration, case, weight)
    events, time = (
        float(weighted(case, weight).sum()),
        float(weighted(duration, weight).sum()) / per,
    )
    low = gammaincinv(events, 0.025) if events else 0.0
    high = gammaincinv(events + 1, 0.975)
    return Estimate(events / time, float(low / time), float(high / time))


def _design_effect(duration: np.ndarray, case: np.ndarray, weight: np.ndarray) -> float:
    """Return the variance of a weighted rate, over the Poisson variance of its weighted count.

    The variance is linearised, so it includes the error in the person-time. It is never less than
    that of the count alone. With no events, it is the weight that one would be expected to have.
    """
    events, time = weight * case, weight * duration
    if not case.any():
        return float(np.average(weight, weights=time))
    residuals = events - time * events.sum() / time.sum()
    return float(max(residuals @ residuals, events @ events) / events.sum())


def log_rank(
    duration: ArrayLike,
    event: ArrayLike,
    group: ArrayLike,
    *,
    sample_weight: ArrayLike | None = None,
) -> float:
    """Return the log-rank test's p, for the people who are True in `group` against the rest.

    An event of any cause counts. It is NaN if no event came while both groups were at risk. With
    `sample_weight` it is the robust score test of a weighted Cox model.
    """
    duration, event = as_outcome(duration, event)
    if np.shape(group) != duration.shape:
        raise ValueError("group needs True or False for each person, in the order of duration.")
    order = time_order(duration, event)
    weight = weights_of(order, read_weights(sample_weight, len(event)))
    table = RiskSets(duration[order], event[order], weight)
    is_in = np.asarray(group, dtype=bool)[order]
    # Shares, since products of counts overflow in a cohort of millions, as SciPy's do.
    share = np.cumsum(table.weight_leaving(is_in)[::-1])[::-1] / table.weight_at_risk
    events = table.weight_leaving(table.event > 0)
    excess = np.sum(weighted(is_in & (table.event > 0), weight)) - events @ share
    if weight is None:
        for_ties = (table.at_risk - events) / np.maximum(table.at_risk - 1, 1)
        variance = events @ (share * (1 - share) * for_ties)
    else:
        variance = _robust_variance(table, is_in, share, weight)
    return float(chdtrc(1, excess**2 / variance)) if variance > 0 else np.nan


def _robust_variance(
    table: RiskSets, is_in: np.ndarray, share: np.ndarray, weight: np.ndarray
) -> float:
    """Return the variance of the weighted log-rank statistic, from each person's score residual.

    A small group that by chance has no events has tiny residuals, and would seem to differ. So the
    variance is never less than that of the events which each group would have, were the two alike.
    """
    hazard, had_event = table.hazard(), table.event > 0
    expected = is_in * hazard.cumsum()[table.step] - (hazard * share).cumsum()[table.step]
    residuals = weight * (had_event * (is_in - share[table.step]) - expected)
    spread, if_alike = table.weight_leaving(had_event) * share * (1 - share) * (1 - hazard), 0.0
    if not spread.any():
        return 0.0
    for members, others_share in ((is_in, 1 - share), (~is_in, share)):
        own = weight[members & had_event] if had_event[members].any() else weight[members]
        if_alike += np.average(own, weights=own) * (spread @ others_share)
    return float(max(residuals @ residuals, if_alike))


def follow_up_reaches(duration: ArrayLike, event: ArrayLike, horizon: float) -> bool:
    """Say whether risk at `horizon` can be estimated. A last day within 0.5% of it will do."""
    if not np.size(duration):
        return False
    return recorded_horizon(*as_outcome(duration, event), horizon)[1]
