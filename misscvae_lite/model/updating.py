"""Update a model with local outcomes. The old model is the prior, and moves as far as they support.

For each cause, the old log hazard is an offset in a Poisson regression. That regression has a new
level, a change to the slope of the old risk score, a change to each input's effect, and a change
in each interval. All are shrunk towards none, by penalties that the evidence chooses. A few events
then move little but the level, and thousands all but refit each input's linear effect.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, cast

import pandas as pd
import torch
from scipy.special import pdtr, pdtrc
from torch import Tensor

from misscvae_lite.data.checks.screening import Screened
from misscvae_lite.data.kinds import FEWEST
from misscvae_lite.data.weights import Weights

from .averaging import Patients
from .constants import CHANGE_VARIANCES, LEVEL_AGAIN_FROM, MAX_RATIO, N_LEVEL_STEPS, RELEARN_FROM
from .evidence import Prior, maximise
from .expectations import Site, as_expected
from .hazards import Hazards
from .knots import N_INTERVALS, time_spent
from .poisson import Chunk, Poisson
from .records import chunks, random_rows, weights_of
from .sandwich import robust
from .weighting import count, design_effect, mean, total, weighted

if TYPE_CHECKING:
    from .base import SurvivalEstimator

LEVEL, SLOPE, INPUTS, INTERVALS = range(4)
CHUNK = 2048  # rows
MAX_LEVEL_ROWS = 60_000  # of more, a sample shows how far two expected counts lie apart


class TooUnlike(ValueError):
    """There are far more events, or far fewer, than the model expects."""


@dataclass(frozen=True)
class Rows:
    """One cause's rows for the regression. They are made anew for each pass, to save memory."""

    site: Site
    cause: int
    t: Tensor
    died: Tensor
    knots: Tensor
    means: Tensor  # of the score and the inputs
    weight: Tensor | None

    def __iter__(self) -> Iterator[Chunk]:
        for part in chunks(len(self.t), CHUNK):
            score = self.site.score[part, self.cause, None]
            terms = torch.cat([torch.ones_like(score), score, self.site.z[part].float()], dim=1)
            # Centring keeps a change of effect from being mistaken for a change of level.
            terms[:, 1:] -= self.means.float()
            hazard = self.site.hazard[part, self.cause]
            weight = weights_of(self.weight, part)
            yield Chunk.of(terms, self.t[part], self.died[part], self.knots, hazard, weight)

    def with_effective_weights(self) -> "Rows":
        """Divide any weights by their design effect, given the old model at this site's level."""
        if self.weight is None:
            return self
        expected = torch.cat([chunk.expected.sum(1) for chunk in replace(self, weight=None)])
        level = total(self.died, self.weight) / total(expected, self.weight).clamp(min=1e-12)
        effect = design_effect(self.weight, self.died.float() - level * expected)
        return replace(self, weight=self.weight / effect)


def update(
    model: "SurvivalEstimator",
    screened: Screened,
    pooled: pd.DataFrame,
    t: Tensor,
    event: Tensor,
    weights: Weights | None,
) -> None:
    """Change `model` in place, to suit the eligible people of `screened`, who had these outcomes.

    An effect changes only with their `pooled` table, so none tells of a small group. The old hazard
    is each person's own: at a small site, pooling would make everyone look more alike.
    """
    if model.reads_unknowns and len(pooled) >= RELEARN_FROM:  # enough to show the site's habits
        model._learn_record_model(model._patients(screened, pooled, weights))
    own, eligible = model._patients(screened), torch.tensor(screened.eligible).nonzero()[:, 0]
    people = model._patients(screened, pooled, weights)
    site = Site.of(model, own, eligible, people)
    hazards = model._hazards()
    device = hazards.knots.device
    events = _regress(hazards.cpu(), site, t, event, people.weight)
    hazards.to(device)
    if site.share_unsure > LEVEL_AGAIN_FROM:
        _set_level(model, own, eligible, t, events, people.weight)


def _set_level(
    model: "SurvivalEstimator",
    own: Patients,
    eligible: Tensor,
    t: Tensor,
    events: Tensor,
    weight: Tensor | None,
) -> None:
    """Make the model expect as many `events` (rows, causes) in all as the regression did.

    The regression saw each person's mean draw. A new slope also changes the spread of their draws,
    and so their mean risk.
    """
    rows = random_rows(len(t), MAX_LEVEL_ROWS)
    known, weight = own.known(eligible[rows]), weights_of(weight, rows)
    hazards, wanted = model._hazards(), total(events[rows].double(), weight)
    at_risk = weighted(time_spent(t[rows].double(), hazards.knots.cpu()), weight)
    for _ in range(N_LEVEL_STEPS):
        expected = (as_expected(model, known).hazard * at_risk[:, None]).sum((0, 2))
        hazards.baseline += (wanted / expected).log()[:, None].to(hazards.baseline)


def _regress(
    hazards: Hazards, site: Site, t: Tensor, event: Tensor, weight: Tensor | None
) -> Tensor:
    """Fit and apply the changes. Return the events that the regression expects, (rows, causes)."""
    parts = chunks(len(t), CHUNK)
    sum_z = sum(total(site.z[part].double(), weights_of(weight, part)) for part in parts)
    mean_z = cast(Tensor, sum_z) / count(len(t), weight)
    groups = torch.tensor([LEVEL, SLOPE] + [INPUTS] * site.z.shape[1] + [INTERVALS] * N_INTERVALS)
    variances, events = torch.tensor(list(CHANGE_VARIANCES.values())), torch.empty_like(site.score)
    for cause, mean_score in enumerate(mean(site.score.double(), weight)):
        means = torch.hstack([mean_score, mean_z])
        rows = Rows(site, cause, t, event == cause + 1, hazards.knots.float(), means, weight)
        rows = rows.with_effective_weights()
        if cause == 0:
            _refuse_another_outcome(rows)
        prior = Prior(groups, torch.arange(len(groups)), variances, start=0.0)
        regression = Poisson(rows, lambda z: [z], torch.ones(1, N_INTERVALS))
        fitted = maximise(regression, prior, torch.zeros(len(groups)).double())
        if rows.weight is not None:
            fitted = robust(fitted, regression, prior, rows.weight)
        _apply(hazards, cause, torch.cat([fitted.weights[None], fitted.errors()]), means)
        of_terms, of_intervals = fitted.weights.float().split([1 + len(means), N_INTERVALS])
        each_person = replace(rows, weight=None)
        for chunk, own in zip(each_person, events[:, cause].split(CHUNK), strict=True):
            own[:] = (chunk.z @ of_terms).exp() * (chunk.expected @ of_intervals.exp())
    return events


def _apply(hazards: Hazards, cause: int, changes: Tensor, means: Tensor) -> None:
    """Add the changes in the first row to the model, and those in the rest to its errors."""
    level, slope, inputs, intervals = changes.split([1, 1, len(means) - 1, N_INTERVALS], dim=1)
    old_score = hazards.shapes.mean(1) @ hazards.effects[cause]
    effects = slope * old_score
    effects[:, : inputs.shape[1]] += inputs
    baseline = level + intervals - torch.cat([slope, inputs], dim=1) @ means[:, None]
    hazards.effects[cause, 0] += effects[0]
    hazards.baseline[cause] += baseline[0]
    hazards.ceiling[cause] *= max(0.1, 1 + float(slope[0]))
    hazards.ceiling[cause] += inputs[0] @ means[1:]
    if hazards.has_errors:
        hazards.effect_errors[:, cause, 0] += effects[1:]
        hazards.baseline_errors[:, cause] += baseline[1:]


def _refuse_another_outcome(rows: Rows) -> None:
    """Durations in another unit would otherwise pass for a site with a very different risk."""
    observed = int(rows.died.sum())
    expected = sum(float(chunk.expected.sum()) for chunk in rows)
    if rows.weight is not None:  # as many as would give the weighted ratio of observed to expected
        expected /= float(rows.weight[rows.died].mean() if observed else rows.weight.mean())
    too_few = pdtr(observed, expected / MAX_RATIO) < 0.01
    if too_few or pdtrc(observed - 1, expected * MAX_RATIO) < 0.01:
        raise TooUnlike(
            f"The model expects {expected:,.1f} events within its follow-up, and there are "
            f"{observed:,}. Check that the durations are in its time unit, and that the events "
            "have its codes. If they do, these people are too unlike its own: fit a new model."
        )
    if observed < FEWEST:
        raise ValueError(f"Updating needs at least {FEWEST} events, and there are {observed}.")
