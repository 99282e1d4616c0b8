"""Weights that let the people who are still followed stand in for those who were censored."""

from bisect import bisect
from dataclasses import dataclass, field, replace
from typing import NamedTuple, TypeAlias

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from misscvae_lite.metrics.censoring_model import learn_strata
from misscvae_lite.metrics.inputs import as_outcome, as_times, check_cause
from misscvae_lite.metrics.risk_sets import RiskSets, Steps

LEAST_CHANCE = 0.01  # of being followed to a time, below which a person is not scored there
_STEADY_CHANCE = 0.1  # the same, once a tenth of the cohort is left out in any case


@dataclass(frozen=True, eq=False)
class Censoring:
    """Each person's chance of still being followed, G(t | x), as `fit_censoring` estimates it.

    Pass it as `censoring_covariates` to fit once and score often. `censoring[rows]` keeps some
    people, by a mask or by position, and goes with the same rows of `duration` and `event`.
    """

    conditional: bool  # False if everyone shares one Kaplan-Meier curve
    overall: Steps = field(repr=False)
    curves: list[list[Steps]] = field(repr=False)  # for each period, one for each stratum
    strata: np.ndarray = field(repr=False)  # (rows, periods)
    powers: np.ndarray = field(repr=False)  # to which each person raises their stratum's curve
    duration: np.ndarray = field(repr=False)
    event: np.ndarray = field(repr=False)
    thinned_from: float = field(default=np.inf, repr=False)  # when that tenth is reached

    def __len__(self) -> int:
        return len(self.strata)

    def __getitem__(self, rows: ArrayLike | slice) -> "Censoring":
        kept = rows if isinstance(rows, slice) else np.asarray(rows)
        per_person = ("strata", "powers", "duration", "event")
        return replace(self, **{name: getattr(self, name)[kept] for name in per_person})

    def followed(self, times: np.ndarray) -> np.ndarray:
        """Return everyone's chance of no censoring before each time: (rows, times)."""
        if not self.conditional:
            return np.broadcast_to(self.overall.before(times), (len(self), len(times)))
        logarithm = np.zeros((len(self), len(times)))
        for curves, stratum, power in zip(self.curves, self.strata.T, self.powers.T, strict=True):
            heights = np.array([curve.before(times) for curve in curves])
            logarithm += power[:, None] * np.log(heights + 1e-300)[stratum]
        return np.exp(logarithm)

    def followed_to_exit(self) -> np.ndarray:
        """Return everyone's chance of no censoring before their own duration: (rows,)."""
        chance = np.ones(len(self))
        for curves, stratum, power in zip(self.curves, self.strata.T, self.powers.T, strict=True):
            for number, curve in enumerate(curves):
                inside = stratum == number
                chance[inside] *= curve.before(self.duration[inside]) ** power[inside]
        return chance

    def least_chance(self, times: np.ndarray) -> np.ndarray:
        """Return the chance of being followed to each time that a person needs, to be scored there.

        It is 1%, which keeps the whole cohort where loss is gradual. Where that leaves out a tenth
        of people, as when a study closes on late entrants, it is 10%, so that those on the border
        bring no huge weights. It is never over a fifth of the whole cohort's chance.
        """
        needed = np.where(times < self.thinned_from, LEAST_CHANCE, _STEADY_CHANCE)
        return np.minimum(needed, self.overall.before(times) / 5)

    def observable(self, horizon: float) -> np.ndarray:
        """Say who had a real chance of being followed to `horizon`, given their predictors.

        Nobody can stand in for the others, so every metric leaves them out, events and all.
        """
        end = RiskSets(self.duration, self.event).recorded(as_times(horizon, "horizon"))
        return self.followed(end)[:, 0] > self.least_chance(end)


Covariates: TypeAlias = pd.DataFrame | np.ndarray | Censoring | None


def fit_censoring(
    duration: ArrayLike, event: ArrayLike, X: Covariates = None, horizon: float | None = None
) -> Censoring:
    """Estimate each person's chance of still being followed, given the predictors `X`.

    `X` may hold numbers, categories, dates and missing values, whose pattern counts as a predictor.
    Include the date of entry where it is known. Give the longest `horizon` that will be scored.
    Without `X`, or where it says nothing of censoring, everyone shares a Kaplan-Meier curve.
    """
    duration, event = as_outcome(duration, event)
    if X is not None and len(X) != len(duration):
        raise ValueError(
            f"censoring_covariates has {len(X)} rows but duration has {len(duration)}. Give the "
            "same patients, in the same order."
        )
    if isinstance(X, Censoring):
        same_times = np.allclose(X.duration, duration, atol=1e-4 * duration.max())
        if not (same_times and np.array_equal(X.event == 0, event == 0)):
            raise ValueError(
                "censoring_covariates was fitted to other outcomes. Give the same patients, in "
                "the same order, as censoring[rows]."
            )
        return replace(X, event=event)
    table = RiskSets(duration, event)
    overall, learned = table.followed(), None
    if X is not None:
        end = np.inf if horizon is None else table.recorded(as_times(horizon, "horizon"))[0]
        learned = learn_strata(duration, event, pd.DataFrame(X), min(end, table.times[-1]))
    if learned is None:
        strata = np.zeros((len(event), 1), dtype=np.uint8)
        return Censoring(False, overall, [[overall]], strata, strata + 1.0, duration, event)
    starts, strata, powers = learned
    curves = []
    for start, stop, stratum in zip(starts, np.r_[starts[1:], np.inf], strata.T, strict=True):
        groups = [(duration >= start) & (stratum == k) for k in range(stratum.max() + 1)]
        curves.append([RiskSets(duration[rows], event[rows]).followed(stop) for rows in groups])
    censoring = Censoring(True, overall, curves, strata, powers, duration, event)

    def share_left_out(time: float) -> float:
        return float(np.mean(censoring.followed(np.array([time])) <= LEAST_CHANCE))

    # The share only grows, and does so just after a censoring.
    times = np.r_[np.nextafter(overall.times, np.inf), np.inf]
    first = bisect(times, 0.1, hi=len(times) - 1, key=share_left_out)
    return replace(censoring, thinned_from=float(times[first]))


def weights_at(times: np.ndarray, censoring: Censoring, to_exit: np.ndarray) -> np.ndarray:
    """Return the weights of `censoring_weights` at several recorded times: (rows, times)."""
    followed, duration = censoring.followed(times), censoring.duration[:, None]
    ended = duration < times
    known = (~ended | (censoring.event[:, None] > 0)) & (followed > censoring.least_chance(times))
    chance = np.where(ended, to_exit[:, None], followed)
    return np.divide(1, chance, out=np.zeros(chance.shape), where=known)


class Status(NamedTuple):
    """What is known of each person at one horizon. No one has weight if it is out of reach."""

    censoring: Censoring
    horizon: float  # as recorded: 1,826 days, where 1,826.25 were asked for
    case: np.ndarray  # had the event by the horizon
    weight: np.ndarray
    observable: np.ndarray


def status_at(
    duration: ArrayLike, event: ArrayLike, horizon: float, cause: int, covariates: Covariates
) -> Status:
    """Check an outcome, and weigh each person's status at `horizon`."""
    censoring = fit_censoring(duration, event, covariates, horizon)
    check_cause(cause, censoring.event)
    duration, event = censoring.duration, censoring.event
    table = RiskSets(duration, event)
    end = table.recorded(as_times(horizon, "horizon"))
    weight = weights_at(end, censoring, censoring.followed_to_exit())[:, 0]
    reached = end[0] <= table.limit
    observable = censoring.followed(end)[:, 0] > censoring.least_chance(end)
    case = (event == cause) & (duration <= end[0])
    return Status(censoring, float(end[0]), case, weight * reached, observable)


def censoring_weights(
    duration: ArrayLike,
    event: ArrayLike,
    horizon: float,
    *,
    censoring_covariates: Covariates = None,
) -> np.ndarray:
    """Weight the patients whose status at `horizon` is known to stand for everyone: (rows,).

    A patient censored before the horizon gets 0, and any other 1 / G(min(duration, horizon)-).
    Without `censoring_covariates` the weights average 1, and the weighted share with
    `(event == k) & (duration <= horizon)` is exactly the Aalen-Johansen estimate. With them, G
    depends on the patient, and one who could not have been followed to the horizon gets 0.
    """
    status = status_at(duration, event, horizon, 1, censoring_covariates)
    if not status.weight.any():
        raise ValueError(
            f"Nobody is followed to time {horizon:g}. Choose a horizon of "
            f"{status.censoring.duration.max():g} or less, in the unit of duration."
        )
    return status.weight
