"""The table of risk sets, from which every estimate that needs no predictors is read."""

from functools import cached_property
from typing import NamedTuple

import numpy as np

from misscvae_lite.metrics.inputs import as_times

_SAME_DAY = 0.005  # 1,825 and 1,826 days are both "5 years"
_ROUNDING = 1e-10


class Steps(NamedTuple):
    """A step function. It starts at `heights[0]`, and moves to `heights[k + 1]` at `times[k]`."""

    times: np.ndarray
    heights: np.ndarray

    def at(self, times: np.ndarray) -> np.ndarray:
        """Return the heights at `times`, after any step there."""
        return self.heights[self.times.searchsorted(times, "right")]

    def before(self, times: np.ndarray) -> np.ndarray:
        """Return the heights just before `times`."""
        return self.heights[self.times.searchsorted(times, "left")]


def time_order(duration: np.ndarray, event: np.ndarray) -> np.ndarray:
    """Return everyone's position, in order of leaving. Events come first in a tie."""
    # The bits of a number that is not negative sort as it does, and its sign leaves one to spare.
    key = (duration.view(np.uint64) << np.uint64(1)) | (event == 0)
    return np.argsort(key).astype(np.int32)


def in_rows(values: np.ndarray, order: np.ndarray) -> np.ndarray:
    """Put values that are in `order` back in the order of the rows."""
    restored = np.empty_like(values)
    restored[order] = values
    return restored


def weights_of(rows: np.ndarray | slice, sample_weight: np.ndarray | None) -> np.ndarray | None:
    """Return the sampling weights of some rows, if there are any."""
    return None if sample_weight is None else sample_weight[rows]


def weighted(values: np.ndarray, sample_weight: np.ndarray | None) -> np.ndarray:
    """Multiply each person's value by their sampling weight, if there is one."""
    return values if sample_weight is None else values * sample_weight


class RiskSets:
    """Who is at risk, and who leaves, at each distinct duration. Events come first in a tie.

    `times`, `at_risk` and `leaving` have one entry per distinct duration, and count people. Every
    estimate uses their sampling weights. `event`, `step` and `weight` have one entry per person,
    in order of duration. People who come in that order are not sorted again.
    """

    def __init__(
        self, duration: np.ndarray, event: np.ndarray, weight: np.ndarray | None = None
    ) -> None:
        if (duration[1:] < duration[:-1]).any():
            order = time_order(duration, event)
            duration, event, weight = duration[order], event[order], weights_of(order, weight)
        self.event, self.weight = event, weight
        self._is_first = np.concatenate([[True], duration[1:] > duration[:-1]])
        firsts = np.flatnonzero(self._is_first)
        self.times, self.at_risk = duration[firsts], len(duration) - firsts

    @cached_property
    def step(self) -> np.ndarray:
        """Each person's entry in `times`."""
        return np.cumsum(self._is_first, dtype=np.intp) - 1

    @cached_property
    def leaving(self) -> np.ndarray:
        """The number who leave at each time."""
        return self.at_risk - np.append(self.at_risk[1:], 0)

    def weight_leaving(self, who: np.ndarray) -> np.ndarray:
        """Return the weight of those in a mask who leave at each time."""
        return np.bincount(self.step, weighted(who, self.weight))

    @cached_property
    def weight_at_risk(self) -> np.ndarray:
        """The weight of those at risk at each time."""
        if self.weight is None:
            return self.at_risk
        return np.bincount(self.step, self.weight)[::-1].cumsum()[::-1]

    @cached_property
    def _events(self) -> np.ndarray:
        return self.weight_leaving(self.event > 0)

    def hazard(self, cause: int | None = None) -> np.ndarray:
        """Return the share of each risk set that has an event of `cause`, or of any cause."""
        events = self._events if cause is None else self.weight_leaving(self.event == cause)
        return events / self.weight_at_risk

    def censoring_hazard(self) -> np.ndarray:
        """Return the share censored at each time, of those who remain after its events."""
        censored = self.weight_leaving(self.event == 0)
        remaining = censored + np.append(self.weight_at_risk[1:], 0)
        return censored / np.where(remaining > 0, remaining, 1)

    def summed(self, increments: np.ndarray) -> Steps:
        """Add up one increment per time."""
        return Steps(self.times, np.r_[0.0, np.cumsum(increments)])

    def event_free(self) -> Steps:
        """Return the Kaplan-Meier curve of events of any cause."""
        return Steps(self.times, np.r_[1.0, np.cumprod(1 - self.hazard())])

    def incidence(self, cause: int) -> Steps:
        """Return the Aalen-Johansen curve of one cause."""
        return self.summed(self.event_free().heights[:-1] * self.hazard(cause))

    def pseudo_values(self, horizon: float, cause: int) -> np.ndarray:
        """Return the `incidence` at `horizon`, plus each person's influence on it. NaN if unknown.

        The influence is that of one unit of a person's weight, so the weighted mean is the risk.
        """
        n, n_steps = len(self.event), np.searchsorted(self.times, horizon, "right")
        if horizon > self.limit:
            return np.full(n, np.nan)
        if not n_steps:
            return np.zeros(n)
        hazard, case_hazard = self.hazard()[:n_steps], self.hazard(cause)[:n_steps]
        survival_before = np.r_[1.0, np.cumprod(1 - hazard[:-1])]
        incidence = np.cumsum(survival_before * case_hazard)
        # The risk's derivatives in each step's two hazards, over the share of people at risk there.
        share = self.weight_at_risk[:n_steps] / self.weight_at_risk[0]
        gain = survival_before / share
        loss = (incidence[-1] - incidence) / np.where(hazard < 1, 1 - hazard, 1) / share
        expected = np.cumsum(gain * case_hazard - loss * hazard)
        pseudo = np.full(n, incidence[-1] - expected[-1])  # of those who outlast the horizon
        left = slice(np.searchsorted(self.step, n_steps))
        step, event = self.step[left], self.event[left]
        pseudo[left] = (incidence[-1] - expected)[step]
        pseudo[left] += (event == cause) * gain[step] - (event > 0) * loss[step]
        return pseudo

    def followed(self, until: float = np.inf) -> Steps:
        """Return G, the Kaplan-Meier curve of censoring. It is flat from just before `until`."""
        hazard = self.censoring_hazard()
        kept = np.flatnonzero((hazard > 0) & (self.times < until))
        return Steps(self.times[kept], np.r_[1.0, np.cumprod(1 - hazard[kept])])

    def recorded(self, times: np.ndarray) -> np.ndarray:
        """Move each time onto the recorded duration that it stands for, if there is one.

        That is one which differs only by rounding error, or one at most 0.5% earlier that is the
        last or is shared. No event lies between the two, so only the censored are affected.
        """
        latest = np.maximum(np.searchsorted(self.times, times * (1 + _ROUNDING), "right") - 1, 0)
        shared_or_last = (self.leaving[latest] > 1) | (latest == len(self.times) - 1)
        gap = times - self.times[latest]
        slack = np.where(shared_or_last, _SAME_DAY, _ROUNDING)
        near = (gap >= -_ROUNDING * times) & (gap <= slack * times)
        return np.where(near, self.times[latest], times)

    @property
    def limit(self) -> float:
        """The last time at which risk is known: infinite if the last to leave all had events."""
        last_events = self.event[-self.at_risk[-1] :]
        return np.inf if last_events.all() else float(self.times[-1])


def recorded_horizon(duration: np.ndarray, event: np.ndarray, horizon: float) -> tuple[float, bool]:
    """Return a horizon as `RiskSets.recorded` does, and whether risk is known there.

    Only those who leave near it, or last of all, bear on either, so only they are sorted.
    """
    asked = as_times(horizon, "horizon")[:1]
    near = (duration >= asked * (1 - 2 * _SAME_DAY)) & (duration <= asked * (1 + _SAME_DAY))
    rows = np.flatnonzero(near | (duration == duration.max()))
    table = RiskSets(duration[rows], event[rows])
    end = float(table.recorded(asked)[0])
    return end, end <= table.limit
