"""A fitted model of the hazard as plain tables. The default and the Cox models both end as one.

Prediction, intervals, updating and the export all read this form, and no other.
"""

from typing import Any

import torch
from torch import Tensor, nn

from .knots import incidence_from_hazards


class Hazards(nn.Module):
    """log h(t | z) = baseline(t) + the sum, over terms and shapes, of effect * term(z) * shape(t).

    The terms are the inputs, then basis functions, then products of two basis functions. A basis
    function takes an input or a weighted sum of inputs, subtracts a knot, keeps the result within
    limits, and raises it to a power. A hinge, a network's hidden unit and a piece of a cubic spline
    are each one basis function. An export lists them in bends.csv.
    """

    knots: Tensor  # (intervals + 1): the times, in [0, 1], between which hazards are constant
    centre: Tensor  # (inputs): subtracted from the inputs first
    sums: Tensor  # (inputs, sums): the weights of each weighted sum
    sources: Tensor  # (basis functions): each one's place among the inputs followed by the sums
    limits: Tensor  # (3, basis functions): each one's knot, lower limit and upper limit
    power: Tensor  # one number, for every basis function
    pairs: Tensor  # (2, products): the two basis functions of each
    shapes: Tensor  # (shapes, intervals): how an effect may vary with time. The first is constant.
    effects: Tensor  # (causes, shapes, terms)
    baseline: Tensor  # (causes, intervals)
    ceiling: Tensor  # (causes): the most that the terms may add, on average over the intervals
    effect_errors: Tensor  # (draws, causes, shapes, terms): how far the truth may lie from them
    baseline_errors: Tensor  # (draws, causes, intervals)

    def __init__(self, **tables: Tensor) -> None:
        super().__init__()
        for name in Hazards.__annotations__:
            self.register_buffer(name, tables.get(name, torch.zeros(0)))

    @property
    def has_errors(self) -> bool:
        """Whether there are draws of the errors. A model saved before release 0.3 has none."""
        return len(self.effect_errors) > 0

    def terms(self, z: Tensor) -> Tensor:
        """Shape (rows, terms)."""
        sizes = [z.shape[1], len(self.sources), self.pairs.shape[1]]
        terms = z.new_empty(sum(sizes), len(z))  # whole terms are picked far faster as rows
        inputs, basis, products = terms.split(sizes)
        inputs.copy_((z - self.centre).T)
        torch.index_select(torch.cat([inputs, self.sums.T @ inputs]), 0, self.sources, out=basis)
        knot, low, high = self.limits[..., None]
        basis.sub_(knot).clamp_min_(low).clamp_max_(high).pow_(int(self.power))
        torch.mul(*(basis.index_select(0, each) for each in self.pairs), out=products)
        return terms.T

    def relative(self, terms: Tensor) -> Tensor:
        """What the terms add to the log hazard, shape (rows, causes, intervals)."""
        sums = (self.effects.flatten(0, 1) @ terms.T).unflatten(0, self.effects.shape[:2])
        added = sums.permute(2, 0, 1) @ self.shapes
        return added - (added.mean(2) - self.ceiling).relu()[..., None]

    def log_hazard(self, z: Tensor) -> Tensor:
        """Shape (rows, causes, intervals)."""
        return (self.baseline + self.relative(self.terms(z))).clamp(-30, 30)

    def errors(self, z: Tensor) -> Tensor:
        """Draws of the error in each log hazard, shape (rows, draws, causes, intervals)."""
        added = torch.einsum("rt,dcst->rdcs", self.terms(z), self.effect_errors) @ self.shapes
        return added + self.baseline_errors

    def incidence(self, z: Tensor, times: Tensor) -> Tensor:
        return incidence_from_hazards(self.log_hazard(z).exp(), self.knots, times)

    def _load_from_state_dict(self, saved: dict[str, Any], prefix: str, *rest: Any) -> None:
        """The tables' sizes depend on the fit, so take them from what was saved."""
        for name in self._buffers:
            setattr(self, name, torch.empty_like(saved[prefix + name]))
        super()._load_from_state_dict(saved, prefix, *rest)
