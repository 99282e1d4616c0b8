"""Write the default's regressions and networks out as one table of terms and effects."""

import math

import torch
from torch import Tensor

from .committee import Committee
from .constants import N_MEMBERS, PAIR_LIMIT, SHARE_ERROR
from .hazards import Hazards
from .knots import N_INTERVALS, time_shapes
from .regression import FIRST_FACTOR, SECOND_FACTOR, SIDES_AND_KNOTS, Regression

#: The table's shapes in time. The committee has the first three. Then each cause has an early one.
LEVEL, TREND, U_SHAPE, FIRST_EARLY = range(4)


class Terms:
    """The terms of a `Hazards`, as they are gathered: inputs, then basis functions, then products.

    Each method returns the places of what it added. Add every basis function before any product.
    """

    def __init__(self, n_inputs: int) -> None:
        self.n_inputs = self.n_sources = self.n_terms = n_inputs
        self.sums: list[Tensor] = []
        self.sources: list[Tensor] = []
        self.limits: list[Tensor] = []
        self.pairs: list[Tensor] = []

    def add_sums(self, weights: Tensor) -> Tensor:
        """Weighted sums of the inputs, (inputs, sums). They are no terms, but may be sources."""
        self.sums.append(weights)
        first, self.n_sources = self.n_sources, self.n_sources + weights.shape[1]
        return torch.arange(first, self.n_sources)

    def add_basis(self, sources: Tensor, knot: Tensor | float, low: float, high: float) -> Tensor:
        """For each source, the basis function that holds source - knot between `low` and `high`."""
        self.sources.append(sources)
        limits = [torch.as_tensor(each).double().expand(len(sources)) for each in (knot, low, high)]
        self.limits.append(torch.stack(limits))
        return self._next_places(len(sources))

    def add_products(self, first: Tensor, second: Tensor) -> Tensor:
        """The products of the basis functions at these places."""
        self.pairs.append(torch.stack([first, second]) - self.n_inputs)  # as basis functions
        return self._next_places(len(first))

    def _next_places(self, count: int) -> Tensor:
        first, self.n_terms = self.n_terms, self.n_terms + count
        return torch.arange(first, self.n_terms)


@torch.no_grad()
def combine(
    regressions: list[Regression], committee: Committee, share: float, centre: Tensor, knots: Tensor
) -> Hazards:
    """The log hazard (1 - share) * regression + share * committee, for each cause."""
    n_inputs, n_causes, n_draws = len(centre), len(regressions), len(regressions[0].errors)

    # Every term that either part uses. Each name here holds places in the table.
    terms, inputs = Terms(n_inputs), torch.arange(n_inputs)
    paired_sums = [terms.add_sums(regression.paired) for regression in regressions]
    hidden_sums = terms.add_sums((committee.inner.weight * committee.scale).T)
    hidden_units = terms.add_basis(hidden_sums, -committee.inner.bias, 0, math.inf)
    hinges, paired = [], []
    for regression, sums in zip(regressions, paired_sums, strict=True):
        hinges.append(_add_hinges(terms, regression.leading))
        paired.append(terms.add_basis(sums, 0, -PAIR_LIMIT, PAIR_LIMIT))
    products = [terms.add_products(each[FIRST_FACTOR], each[SECOND_FACTOR]) for each in paired]
    level, trend, _ = time_shapes()
    fades = [regression.fade for regression in regressions]
    shapes = torch.stack([level, trend, committee.shapes[U_SHAPE], *fades])

    # The regressions' effects. The first row has the estimates, and the rest their errors.
    effects = centre.new_zeros(1 + n_draws, n_causes, len(shapes), terms.n_terms)
    baselines = centre.new_zeros(1 + n_draws, n_causes, N_INTERVALS)
    for cause, regression in enumerate(regressions):
        fitted = regression.coefficients()
        effects[:, cause, LEVEL, inputs] = fitted.inputs
        effects[:, cause, LEVEL, hinges[cause]] = fitted.hinges * _hinge_signs(regression.leading)
        effects[:, cause, LEVEL, products[cause]] = fitted.products
        effects[:, cause, TREND, regression.leading] = fitted.trends
        effects[:, cause, FIRST_EARLY + cause, inputs] = fitted.early
        baselines[:, cause] = fitted.baseline
    regression_effects, regression_baseline = effects[0], baselines[0]

    # The committee's effects, which are the mean of its members'.
    outer = committee.outer.reshape(len(hidden_units), n_causes, -1) / N_MEMBERS
    committee_effects = torch.zeros_like(regression_effects)
    committee_effects[:, :FIRST_EARLY, hidden_units] = outer.permute(1, 2, 0)
    offset = committee.offset.mean(0).view(n_causes, -1)
    committee_baseline = committee.baseline + offset @ committee.shapes

    # Where the two disagree, the share is one more source of uncertainty.
    noise = torch.randn(n_draws, 1, 1, generator=torch.Generator().manual_seed(1))
    was_trained = bool(committee.outer.any())
    share_errors = SHARE_ERROR * noise * was_trained
    effect_gap = committee_effects - regression_effects
    baseline_gap = committee_baseline - regression_baseline

    return Hazards(
        knots=knots.clone(),
        centre=centre,
        sums=torch.cat(terms.sums, dim=1),
        sources=torch.cat(terms.sources),
        limits=torch.cat(terms.limits, dim=1).to(centre),
        power=torch.tensor(1),
        pairs=torch.cat(terms.pairs, dim=1),
        shapes=shapes,
        effects=regression_effects.lerp(committee_effects, share),
        baseline=regression_baseline.lerp(committee_baseline, share),
        ceiling=centre.new_full([n_causes], math.inf),
        effect_errors=effects[1:] + share_errors[..., None] * effect_gap,
        baseline_errors=baselines[1:] + share_errors * baseline_gap,
    )


def _add_hinges(terms: Terms, leading: Tensor) -> Tensor:
    """Add max(z - knot, 0) for a hinge above the mean, and min(z + knot, 0) for one below it."""
    limits = {1: (0.0, math.inf), -1: (-math.inf, 0.0)}
    return torch.cat(
        [terms.add_basis(leading, side * knot, *limits[side]) for side, knot in SIDES_AND_KNOTS]
    )


def _hinge_signs(leading: Tensor) -> Tensor:
    """Below the mean a regression's hinge is max(-z - knot, 0), which is minus the table's."""
    return torch.tensor([side for side, _ in SIDES_AND_KNOTS]).repeat_interleave(len(leading))
