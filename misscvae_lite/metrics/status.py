"""Who had the outcome by a horizon, with weights that let them stand in for the censored."""

from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from misscvae_lite.metrics.censoring import Censoring, Covariates, fit_censoring
from misscvae_lite.metrics.inputs import as_times, check_cause
from misscvae_lite.metrics.risk_sets import recorded_horizon


class Status(NamedTuple):
    """What is known of each person at one horizon. No one has weight if it is out of reach."""

    censoring: Censoring
    horizon: float  # as recorded: 1,826 days, where 1,826.25 were asked for
    case: np.ndarray  # had the event by the horizon
    weight: np.ndarray  # for censoring, times any sampling weight
    observable: np.ndarray


def status_at(
    duration: ArrayLike,
    event: ArrayLike,
    horizon: float,
    cause: int,
    covariates: Covariates,
    sample_weight: ArrayLike | None = None,
) -> Status:
    """Check an outcome, and weigh each person's status at `horizon`."""
    censoring = fit_censoring(duration, event, covariates, horizon, sample_weight=sample_weight)
    check_cause(cause, censoring.event)
    asked = float(as_times(horizon, "horizon")[0])
    end, weight, observable = censoring.remember("weights", asked, lambda: _weigh(censoring, asked))
    case = (censoring.event == cause) & (censoring.duration <= end)
    return Status(censoring, end, case, weight, observable)


def _weigh(censoring: Censoring, horizon: float) -> tuple[float, np.ndarray, np.ndarray]:
    end, reached = recorded_horizon(censoring.duration, censoring.event, horizon)
    weight, observable = np.empty(len(censoring)), np.empty(len(censoring), dtype=bool)
    for rows, weights, could_be_followed in censoring.weights(np.array([end])):
        weight[rows], observable[rows] = weights[:, 0] * reached, could_be_followed[:, 0]
    return end, weight, observable


def censoring_weights(
    duration: ArrayLike,
    event: ArrayLike,
    horizon: float,
    *,
    censoring_covariates: Covariates = None,
    sample_weight: ArrayLike | None = None,
) -> np.ndarray:
    """Weight the patients whose status at `horizon` is known to stand for everyone: (rows,).

    A patient censored before the horizon gets 0, and any other 1 / G(min(duration, horizon)-).
    Without `censoring_covariates` the weights average 1, and the weighted share with
    `(event == k) & (duration <= horizon)` is exactly the Aalen-Johansen estimate. With them, G
    depends on the patient, and one who could not have been followed to the horizon gets 0.
    With sampling weights, each result is multiplied by the patient's own, scaled to a mean of 1.
    """
    status = status_at(duration, event, horizon, 1, censoring_covariates, sample_weight)
    if not status.weight.any():
        raise ValueError(
            f"Nobody is followed to time {horizon:g}. Choose a horizon of "
            f"{status.censoring.duration.max():g} or less, in the unit of duration."
        )
    return np.array(status.weight)  # the caller's own, to change at will
