"""Step 4 of the default: train a committee of networks, and average it with the regressions."""

from functools import partial

import torch
from torch import Tensor

from .combining import combine
from .committee import Committee, SideBySide
from .constants import (
    AT_THE_CEILING,
    ENOUGH_EVENTS,
    MIN_EVENTS,
    N_MEMBERS,
    SHARE_EVENTS,
    SHARE_SD,
    USUAL_SHARE,
)
from .hazards import Hazards
from .heads import Head, KnotHead
from .knots import time_spent
from .network_heads import HEADS
from .poisson import Chunk
from .records import Folds, HeadRows, chunks, random_rows
from .regression import Regressions
from .training import Trainer, initialise
from .weighting import total


class Blend(KnotHead):
    """The weighted mean of two log hazards, whose errors partly cancel.

    The regression chooses its own penalties, and the committee adds what no term foresaw. The
    data choose the committee's share too: next to none where the regression has missed nothing.
    """

    needs_fixed_inputs = True  # it is not trained by gradient steps, so no encoder can be either
    share: Tensor

    def __init__(self, n_inputs: int, n_causes: int) -> None:
        super().__init__(n_inputs, n_causes)
        self.hazards = Hazards()
        self.register_buffer("share", torch.zeros(()))

    def log_hazard(self, z: Tensor) -> Tensor:
        return self.hazards.log_hazard(z)


ALL_HEADS: dict[str, type[Head]] = {"blend": Blend, **HEADS}


def fit_blend(
    blend: Head, regressions: Regressions, rows: HeadRows, folds: Folds, trainer: Trainer
) -> None:
    """Fit a `Blend` in place, given the regressions and the rows as those have centred them."""
    assert isinstance(blend, Blend)
    rows = rows._replace(held_out=_held_out_by_member(len(rows.z), folds))
    if rows.weight is not None:
        rows = rows._replace(weight=rows.weight / regressions.design_effect)
    learning = rows.take(folds.learning)
    committee = initialise(partial(Committee, blend.n_inputs, blend.n_causes), trainer.seed)

    n_events = int((learning.event > 0).sum())
    if n_events >= MIN_EVENTS:  # otherwise the committee's share stays at zero
        committee.scale_inputs(regressions.importance)
        committee.use_early_shape([regression.fade for regression in regressions.by_cause])
        training = torch.arange(folds.n_learning, dtype=torch.int32)
        validation = rows.held_out.any(1).nonzero()[:, 0].int()
        for_stopping = validation[:: 1 + n_events // ENOUGH_EVENTS]
        trainer.train(SideBySide(committee), rows, training, for_stopping, side_by_side=True)

        regressions_saw_validation = folds.n_learning == len(rows.z)
        optimism = regressions.degrees_of_freedom if regressions_saw_validation else 0.0
        share = _stacking_weight(regressions, committee.cpu(), rows, validation, optimism)
        blend.share.fill_(share).clamp_(0, 1)

    blend.knots = regressions.knots.clone()
    no_centre = torch.zeros_like(regressions.centre)  # the rows here are centred already
    blend.hazards = combine(
        regressions.by_cause, committee, float(blend.share), no_centre, blend.knots
    )
    _set_ceiling_and_level(blend.hazards, learning)
    blend.hazards.centre = regressions.centre.clone()


def _held_out_by_member(n_rows: int, folds: Folds) -> Tensor:
    """Whether each member holds each row out, shape (rows, members). Each takes the next fold."""
    held_out = torch.zeros(n_rows, N_MEMBERS, dtype=torch.bool)
    for member in range(N_MEMBERS):
        held_out[folds.starting_at(member).held_out[0], member] = True
    return held_out


@torch.no_grad()
def _stacking_weight(
    regressions: Regressions,
    committee: Committee,
    rows: HeadRows,
    validation: Tensor,
    optimism: float,
) -> float:
    """The committee's share: one Newton step from none, on the validation rows' likelihood.

    Each row is predicted by the members that held it out. A regression that saw the rows fits
    them too well by its degrees of freedom, as in Akaike's criterion: that is its `optimism`.
    """
    n_rows, n_events = len(validation), int((rows.event > 0)[validation].sum())
    if n_events > SHARE_EVENTS:
        validation = validation[random_rows(n_rows, n_rows * SHARE_EVENTS // n_events)]
        optimism *= len(validation) / n_rows
    slope, curvature = optimism + USUAL_SHARE / SHARE_SD**2, 1 / SHARE_SD**2
    for part in validation.split(2048):
        z, held_out, t, event, weight = rows.take(part)
        members, votes = committee.each(z), held_out / held_out.sum(1, keepdim=True)
        out_of_fold, all_members = torch.einsum("mrci,rm->cri", members, votes), members.mean(0)
        for cause, regression in enumerate(regressions.by_cause):
            log_hazard, died = regression(z), event == cause + 1
            _, expected, events = Chunk.of(z, t, died, regressions.knots, log_hazard.exp(), weight)
            slope += float(((events - expected) * (out_of_fold[cause] - log_hazard)).sum())
            curvature += float((expected * (all_members[:, cause] - log_hazard) ** 2).sum())
    return slope / curvature


def _set_ceiling_and_level(hazards: Hazards, rows: HeadRows) -> None:
    """Cap each cause's hazard, and shift it so that it expects as many events as there were.

    Several extreme results add up to a hazard far above any that the cohort could show. So each
    patient's hazard is capped at about the highest in training, as one winsorises an outlier.
    """
    z, _, t, event, weight = rows
    risk_score, expected = torch.empty(2, len(z), len(hazards.baseline))  # (rows, causes)
    for part in chunks(len(z), 2048):
        relative = hazards.relative(hazards.terms(z[part]))
        hazard = (hazards.baseline + relative).clamp(max=30).exp()
        risk_score[part] = relative.mean(2)
        expected[part] = (hazard * time_spent(t[part], hazards.knots)[:, None]).sum(2)

    rank = 1 + min(AT_THE_CEILING, len(z) // 40)
    nearly_highest = risk_score.topk(rank, dim=0).values[-1]
    hazards.ceiling = (10 * nearly_highest).ceil() / 10  # rounded, so that it is no patient's own

    n_expected = total(expected / (risk_score - hazards.ceiling).relu().exp(), weight)
    n_observed = event.bincount(weight, minlength=len(hazards.baseline) + 1)[1:]
    hazards.baseline += ((n_observed + 0.01) / (n_expected + 0.01)).log()[:, None]
