"""What a model makes of each person at a new site, kept in little room for updating.py."""

from typing import TYPE_CHECKING, NamedTuple

import numpy as np
import torch
from torch import Tensor

from .averaging import Known, Patients
from .hazards import Hazards
from .knots import N_INTERVALS
from .records import chunks, weights_of
from .weighting import count, total

if TYPE_CHECKING:
    from .base import SurvivalEstimator

ROWS_AT_ONCE = 2**14


class Expected(NamedTuple):
    """What a model makes of some people."""

    z: Tensor  # the centred inputs, (rows, inputs)
    doubt: Tensor  # the variance of each input over a row's draws, (rows, inputs)
    score: Tensor  # what the terms add to the log hazard, (rows, causes)
    hazard: Tensor  # (rows, causes, intervals)


class Site(NamedTuple):
    """The same for everyone. Only a change of effect multiplies `z`, so half precision will do."""

    z: Tensor
    score: Tensor
    hazard: Tensor
    share_unsure: float  # of the people, who have something unknown

    @classmethod
    def of(
        cls, model: "SurvivalEstimator", own: Patients, eligible: Tensor, pooled: Patients
    ) -> "Site":
        """The `eligible` rows' `own` hazards, and the inputs that their `pooled` table gives."""
        n_rows, n_inputs = pooled.n_rows, len(model._hazards().centre)
        z = torch.empty(n_rows, n_inputs, dtype=torch.float16)
        score = torch.empty(n_rows, model.n_causes_)
        hazard = torch.empty(n_rows, model.n_causes_, N_INTERVALS)
        doubt, sums, squares = torch.zeros(3, n_inputs).double()
        was_changed, n_unsure = _differs(own, eligible, pooled), 0.0
        for part in chunks(n_rows, ROWS_AT_ONCE):
            known = own.known(eligible[part])
            people = as_expected(model, known)
            if len(changed := was_changed[part].nonzero()[:, 0]):
                theirs = as_expected(model, pooled.known(part.start + changed))
                people.z[changed], people.doubt[changed] = theirs.z, theirs.doubt
            z[part], score[part], hazard[part] = people.z, people.score, people.hazard
            weight = weights_of(pooled.weight, part)
            doubt += total(people.doubt, weight)
            sums += total(people.z, weight)
            squares += total(people.z.square(), weight)
            n_unsure += float(total(torch.from_numpy(known.unknown.numpy().any(1)), weight))
        everyone = count(n_rows, pooled.weight)
        # They cannot tell the effect of an input that is mostly drawn, so it stays as it is.
        is_mostly_drawn = doubt > (squares - sums**2 / everyone).clamp(min=0)
        z[:, is_mostly_drawn] = 0
        return cls(z, score, hazard, n_unsure / everyone)


def _differs(own: Patients, eligible: Tensor, pooled: Patients) -> Tensor:
    """Whether pooling changed anything in each eligible row."""
    differs = np.zeros(pooled.n_rows, dtype=bool)
    for everyone, after in zip(own.table.values, pooled.table.values, strict=True):
        before = everyone[eligible.numpy()]
        differs |= (before != after) & ~(np.isnan(before) & np.isnan(after))
    return torch.from_numpy(differs)


def as_expected(model: "SurvivalEstimator", known: Known) -> Expected:
    """Where something is unknown, a person's hazard is that of the draws who are still event-free.

    Their inputs and score are then the mean of the draws', weighted by each one's part in it.
    """
    hazards, n_rows = _single(model._hazards()), known.records.n_rows
    z, doubt = torch.zeros(2, n_rows, len(hazards.centre))
    score = torch.empty(n_rows, model.n_causes_)
    expected = torch.empty(n_rows, model.n_causes_, N_INTERVALS)
    for rows, records, n_draws in known.batches(1024):
        inputs = model._inputs(records).float()
        relative = hazards.relative(hazards.terms(inputs))
        each = inputs - hazards.centre, relative.mean(2), (hazards.baseline + relative).exp()
        if n_draws > 1:
            drawn = [part.unflatten(0, (-1, n_draws)) for part in each]
            doubt[rows], each = drawn[0].var(1, correction=0).cpu(), _over_draws(hazards, *drawn)
        for table, part in zip((z, score, expected), each, strict=True):
            table.numpy()[rows] = part.cpu().numpy()
    return Expected(z, doubt, score, expected)


def _single(hazards: Hazards) -> Hazards:
    """A copy without the errors, in the single precision of the regression that it feeds."""
    tables = {name: each for name, each in hazards.named_buffers() if not name.endswith("_errors")}
    return Hazards(**tables).float()


def _over_draws(
    hazards: Hazards, z: Tensor, score: Tensor, hazard: Tensor
) -> tuple[Tensor, Tensor, Tensor]:
    """Each argument has rows and then draws, and each result only rows."""
    step = hazard.sum(2, keepdim=True) * hazards.knots.diff()
    still_free = (step / 2 - step.cumsum(3)).softmax(1)
    expected = (still_free * hazard).sum(1)
    weight = (still_free * hazard / expected[:, None]).mean(3)
    return (weight[..., :1] * z).sum(1), (weight * score).sum(1), expected
