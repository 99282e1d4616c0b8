"""A leg of the path that explaining.py walks, on which a few columns change, one at each step.

The rest of a record holds still meanwhile. So a table of hazards need read it only once for each
leg, and then at each step only what moves.
"""

from dataclasses import dataclass
from typing import NamedTuple

import torch
from torch import Tensor

from .hazards import Hazards
from .records import Records

EVERY = slice(None)


@dataclass(frozen=True)
class Leg:
    """Step 0 is the `first` records. At its turn, a column becomes as it is in the `last`."""

    first: Records
    last: Records
    n_steps: int  # counting step 0
    value_turns: Tensor  # for each entry of `x`; it is `n_steps` if its column does not change
    mask_turns: Tensor  # the same for each entry of `m`

    def between(self, first: Tensor, last: Tensor, turns: Tensor, places: Tensor | slice) -> Tensor:
        """These places of any table whose entries change at `turns`: (records, steps, places)."""
        has_changed = torch.arange(self.n_steps)[:, None] >= turns[places]
        return torch.where(
            has_changed.to(first.device), last[:, None, places], first[:, None, places]
        )

    def values(self, entries: Tensor | slice) -> tuple[Tensor, Tensor]:
        """These entries of `x` and of `observed`, at each step."""
        first, last, turns = self.first, self.last, self.value_turns
        x = self.between(first.x, last.x, turns, entries)
        return x, self.between(first.observed, last.observed, turns, entries)

    def mask(self, tests: Tensor | slice) -> Tensor:
        return self.between(self.first.m, self.last.m, self.mask_turns, tests)

    def whole_records(self) -> Records:
        """Each record's steps, one after another."""
        fields = (field.flatten(0, 1) for field in (*self.values(EVERY), self.mask(EVERY)))
        t, event = (field.repeat_interleave(self.n_steps) for field in self.first[3:5])
        x, observed, m = fields
        return Records(x, observed, m, t, event)


class MovingInputs(NamedTuple):
    """A model's inputs at each step of a leg.

    Those at `places` have `values`. The others are `start + drift @ directions`, and any that a
    basis function reads must hold still.
    """

    start: Tensor  # (records, inputs)
    places: Tensor  # in increasing order
    values: Tensor  # (records, steps, places)
    drift: Tensor | None = None  # (records, steps, directions)
    directions: Tensor | None = None  # (records, directions, inputs), and zero at `places`


def places_of(is_chosen: Tensor) -> Tensor:
    return is_chosen.cpu().nonzero()[:, 0]


def incidence_along(hazards: Hazards, inputs: MovingInputs, times: Tensor) -> Tensor:
    """`hazards.incidence` of each record's steps in turn, by a table with only what moves.

    Its inputs are the moving ones, the weighted sums, and what all the terms that it lacks add to
    each cause and shape. It keeps every product, since their factors read weighted sums.
    """
    n_inputs, n_sums = hazards.sums.shape
    source_moves = torch.arange(n_inputs + n_sums, device=hazards.sources.device) >= n_inputs
    source_moves[inputs.places] = True
    basis_moves = source_moves[hazards.sources]
    sizes = [n_inputs, len(hazards.sources), hazards.pairs.shape[1]]
    of_inputs, of_basis, of_products = hazards.effects.flatten(0, 1).split(sizes, dim=1)

    weights = torch.cat([hazards.sums, of_inputs.T], dim=1)
    still = inputs.start - hazards.centre
    still[:, inputs.places] = 0
    from_still = still @ weights
    basis_at_start = hazards.terms(inputs.start).split(sizes, dim=1)[1]
    from_still[:, n_sums:] += (basis_at_start * ~basis_moves) @ of_basis.T
    values = inputs.values - hazards.centre[inputs.places]
    totals = (values @ weights[inputs.places]).add_(from_still[:, None])
    if inputs.drift is not None and inputs.directions is not None:
        totals.baddbmm_(inputs.drift, inputs.directions @ weights)
    z = torch.cat([values, totals], dim=2).flatten(0, 1)

    no_effect = z.new_zeros(len(of_inputs), len(inputs.places) + n_sums)
    effects = [no_effect, torch.eye(len(of_inputs)).to(z), of_basis[:, basis_moves], of_products]
    new_source, new_basis = source_moves.cumsum(0) - 1, basis_moves.cumsum(0) - 1
    tables = dict(hazards.named_buffers()) | {
        "centre": z.new_zeros(z.shape[1]),
        "sums": z.new_zeros(z.shape[1], 0),
        "sources": new_source[hazards.sources[basis_moves]],
        "limits": hazards.limits[:, basis_moves],
        "pairs": new_basis[hazards.pairs],
        "effects": torch.cat(effects, dim=1).unflatten(0, hazards.effects.shape[:2]),
    }
    return Hazards(**tables).incidence(z, times.to(z))
