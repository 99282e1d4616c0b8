"""Estimates from outcomes alone: Kaplan-Meier, Aalen-Johansen, Nelson-Aalen, rates and log-rank."""

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import chdtrc, gammaincinv

from misscvae_lite.metrics.inputs import as_outcome, as_single_outcome, as_times
from misscvae_lite.metrics.jackknife import Estimate
from misscvae_lite.metrics.risk_sets import RiskSets, recorded_horizon, time_order


def kaplan_meier(duration: ArrayLike, event: ArrayLike, times: ArrayLike) -> np.ndarray:
    """Estimate a group's survival at each time: (times,). It is flat after the last duration."""
    table = RiskSets(*as_single_outcome(duration, event, "aalen_johansen"))
    return table.event_free().at(table.recorded(as_times(times)))


def aalen_johansen(
    duration: ArrayLike, event: ArrayLike, times: ArrayLike, cause: int = 1
) -> np.ndarray:
    """Estimate a group's cumulative incidence of one cause at each time: (times,).

    With a single cause this is one minus Kaplan-Meier. It is flat after the last duration.
    """
    table = RiskSets(*as_outcome(duration, event, cause))
    return table.incidence(cause).at(table.recorded(as_times(times)))


def nelson_aalen(
    duration: ArrayLike, event: ArrayLike, times: ArrayLike, cause: int | None = None
) -> np.ndarray:
    """Estimate a group's cumulative hazard of one cause, or of any, at each time: (times,)."""
    table = RiskSets(*as_outcome(duration, event, cause))
    return table.summed(table.hazard(cause)).at(table.recorded(as_times(times)))


def event_rate(
    duration: ArrayLike, event: ArrayLike, cause: int = 1, *, per: float = 1.0
) -> Estimate:
    """Return the events of `cause` in every `per` units of follow-up, with an exact interval.

    With durations in days, `per=365_250` gives the rate per 1,000 person-years. The interval is
    Poisson's, and takes people as independent.
    """
    duration, event = as_outcome(duration, event, cause)
    events, time = int((event == cause).sum()), float(duration.sum()) / per
    if time == 0:
        return Estimate(np.nan, np.nan, np.nan)
    low = gammaincinv(events, 0.025) if events else 0.0
    high = gammaincinv(events + 1, 0.975)
    return Estimate(events / time, float(low / time), float(high / time))


def log_rank(duration: ArrayLike, event: ArrayLike, group: ArrayLike) -> float:
    """Return the log-rank test's p, for the people who are True in `group` against the rest.

    An event of any cause counts. It is NaN if no event came while both groups were at risk.
    """
    duration, event = as_outcome(duration, event)
    if np.shape(group) != duration.shape:
        raise ValueError("group needs True or False for each person, in the order of duration.")
    order = time_order(duration, event)
    table, is_in = RiskSets(duration[order], event[order]), np.asarray(group, dtype=bool)[order]
    # Shares, since products of counts overflow in a cohort of millions, as SciPy's do.
    share = np.cumsum(np.bincount(table.step, is_in)[::-1])[::-1] / table.at_risk
    events = np.bincount(table.step, table.event > 0)
    for_ties = (table.at_risk - events) / np.maximum(table.at_risk - 1, 1)
    excess = np.sum(is_in & (table.event > 0)) - events @ share
    variance = events @ (share * (1 - share) * for_ties)
    return float(chdtrc(1, excess**2 / variance)) if variance > 0 else np.nan


def follow_up_reaches(duration: ArrayLike, event: ArrayLike, horizon: float) -> bool:
    """Say whether risk at `horizon` can be estimated. A last day within 0.5% of it will do."""
    if not np.size(duration):
        return False
    return recorded_horizon(*as_outcome(duration, event), horizon)[1]
