"""How far a predicted risk may lie from the one that an endless training cohort would give."""

from typing import TYPE_CHECKING, NamedTuple

import numpy as np
import pandas as pd
import torch
from numpy.typing import ArrayLike, NDArray
from scipy.special import ndtri
from torch import Tensor

from .averaging import mean_of_draws
from .hazards import Hazards
from .knots import incidence_from_hazards
from .recalibration import recalibrate
from .training import one_thread

if TYPE_CHECKING:
    from .base import SurvivalEstimator


def interval(
    hazards: Hazards,
    recalibration: list[float] | None,
    z: Tensor,
    n_draws: int,
    times: Tensor,
    cause_index: int,
    level: float,
) -> Tensor:
    """The lower and upper limits, shape (2, rows, times), after any `recalibration`.

    Each draw of the errors gives another curve. Their spread is taken on the complementary log-log
    scale, where it is close to normal, and laid on each side of the prediction. `z` has the
    inputs of `n_draws` records for each row, over which every curve is averaged.
    """
    log_hazard = hazards.log_hazard(z)[:, None]
    drawn = torch.cat([log_hazard, log_hazard + hazards.errors(z)], dim=1).clamp(-30, 30)
    to_the_end = torch.cat([times, times.new_ones(1)]).to(z)
    risks = incidence_from_hazards(drawn.flatten(0, 1).exp(), hazards.knots, to_the_end)
    risks = mean_of_draws(risks.unflatten(0, (len(z), -1)), n_draws).flatten(0, 1)
    risks = recalibrate(risks, *recalibration) if recalibration else risks
    scores = log_log(risks[:, cause_index, :-1]).unflatten(0, (len(z) // n_draws, -1))
    margin = ndtri((1 + level) / 2) * scores[:, 1:].std(1)
    return from_log_log(torch.stack([scores[:, 0] - margin, scores[:, 0] + margin]))


class MeanRisks(NamedTuple):
    """The mean risk in each of several groups of rows, and draws of its error: (groups, draws).

    The groups share each draw, so the errors also serve any contrast between them. A kind of model
    that gives no intervals has no draws.
    """

    value: NDArray[np.float64]
    errors: NDArray[np.float64]

    @property
    def has_errors(self) -> bool:
        return self.errors.shape[1] > 0

    def limits(self, level: float = 0.95) -> NDArray[np.float64]:
        """The lower and upper limits, shape (2, groups), on the scale that `interval` uses."""
        if not self.has_errors:
            return np.full((2, len(self.value)), np.nan)
        risk = self.value.clip(1e-12, 1 - 1e-12)
        hazard = -np.log1p(-risk)
        margin = ndtri((1 + level) / 2) * self.errors.std(1, ddof=1) / ((1 - risk) * hazard)
        return -np.expm1(-hazard * np.exp([-margin, margin]))


@torch.no_grad()
def mean_risks(
    model: "SurvivalEstimator", X: pd.DataFrame, group: ArrayLike, time: float
) -> MeanRisks:
    """The mean risk of the outcome by `time` in each `group` of rows, numbered from 0.

    Each draw of the model's errors is averaged over a group's rows, by the delta method. Errors
    that differ between people then cancel, as they would not in a mean of their limits. The rows
    are taken as given. A group with anyone whom the model is not for has no mean.
    """
    screened, times, groups = model._screen(X), model._scaled([time]), np.asarray(group)
    try:
        hazards = model._hazards() if model._hazards().has_errors else None
    except ValueError:  # a kind of model that has no such tables
        hazards = None
    sizes = np.bincount(groups)
    totals = np.zeros(len(sizes))
    errors = np.zeros((len(sizes), len(hazards.effect_errors) if hazards else 0))
    with one_thread():
        for rows, records, n_draws in model._patients(screened).batches(2048):
            if hazards:
                terms = hazards.terms(model._inputs(records))
                risks, slopes = _with_slopes(hazards, model.recalibration_, terms, n_draws, times)
                own = groups[rows].repeat(n_draws)
                found, summed = _summed_errors(hazards, terms, slopes, own)
                errors[found] += summed
            else:
                risks = model._calibrated(records, times, n_draws)[:, 0, 0]
            totals += np.bincount(groups[rows], risks.cpu().numpy(), len(sizes))
    totals[groups[~screened.eligible]] = np.nan
    return MeanRisks(totals / sizes, errors / sizes[:, None])


def _with_slopes(
    hazards: Hazards, recalibration: list[float] | None, terms: Tensor, n_draws: int, times: Tensor
) -> tuple[Tensor, Tensor]:
    """Each row's risk, and its slope in each record's log hazards: (records, causes, intervals)."""
    log_hazard = (hazards.baseline + hazards.relative(terms)).clamp(-30, 30)
    with torch.enable_grad():
        hazard = log_hazard.requires_grad_().exp()
        risks = mean_of_draws(
            incidence_from_hazards(hazard, hazards.knots, times.to(terms)), n_draws
        )
        risks = (recalibrate(risks, *recalibration) if recalibration else risks)[:, 0, 0]
        [slopes] = torch.autograd.grad(risks.sum(), log_hazard)
    return risks.detach(), slopes.nan_to_num()


def _summed_errors(
    hazards: Hazards, terms: Tensor, slopes: Tensor, groups: NDArray[np.intp]
) -> tuple[NDArray[np.intp], NDArray[np.float64]]:
    """The groups that these records are in, and draws of the error in each one's total risk."""
    found, by_effect, by_baseline = np.unique(groups), [], []
    by_shape = (slopes @ hazards.shapes.T).flatten(1)
    for group in found:
        rows = torch.from_numpy(np.flatnonzero(groups == group))
        by_effect.append((by_shape[rows].T @ terms[rows]).flatten())
        by_baseline.append(slopes[rows].sum(0).flatten())
    errors = torch.stack(by_effect) @ hazards.effect_errors.flatten(1).T
    errors += torch.stack(by_baseline) @ hazards.baseline_errors.flatten(1).T
    return found, errors.cpu().numpy()


def log_log(risk: Tensor) -> Tensor:
    """The log of the cumulative hazard that gives this risk."""
    return (-torch.log1p(-risk.clamp(1e-12, 1 - 1e-12))).log()


def from_log_log(score: Tensor) -> Tensor:
    return -torch.expm1(-score.exp())
