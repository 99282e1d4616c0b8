"""Step 3 of the default: one cause's log hazard, from inputs, their curves, products and trends."""

import copy
from dataclasses import replace
from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional

from . import constants
from .constants import (
    CURVATURE_ROWS,
    GROUP_VARIANCES,
    HINGES,
    MANY_ROWS,
    N_LEADING,
    N_PAIRED,
    PAIR_LIMIT,
)
from .evidence import N_UPDATES, Posterior, Prior, maximise
from .knots import N_INTERVALS, crude_rates, early_shapes, event_knots, time_shapes
from .poisson import Chunks, Poisson
from .records import HeadRows, chunks, random_rows, weights_of
from .sandwich import fitted_design_effect, robust
from .weighting import as_kept, mean, total, weighted

#: The groups of weights that share a penalty. Each input belongs to one of the first four.
VALUE, EMBEDDING, MASK, STEP, CURVE, PRODUCT, SEVERITY, TREND, EARLY = range(9)
PRIOR_VARIANCES = torch.tensor(list(GROUP_VARIANCES.values()))  # which are in the same order

#: The side (1 above the mean, -1 below) and the knot of each hinge that a leading input has.
SIDES_AND_KNOTS = [(side, knot) for knot in HINGES for side in (1, -1)]
#: For each product, the places of its two factors among the paired inputs.
FIRST_FACTOR, SECOND_FACTOR = torch.triu_indices(N_PAIRED, N_PAIRED)


class Regressions(NamedTuple):
    """What step 3 hands to step 4."""

    by_cause: list["Regression"]
    centre: Tensor  # (inputs): what was subtracted from each
    knots: Tensor  # the times between which hazards are constant
    importance: Tensor  # (inputs): the SD of each one's linear effect, summed over the causes
    degrees_of_freedom: float
    design_effect: float  # what remains of it in the rows' weights, by the outcome's residuals


def fit_regressions(rows: HeadRows, learning: slice, groups: Tensor, n_causes: int) -> Regressions:
    """Fit each cause's hazard to `rows.z`, which this centres in place, since it may fill memory.

    The inputs in each of the `groups` share a penalty. Choosing it needs no validation rows, so the
    regressions use all of the rows that are for `learning`.
    """
    z, _, t, event, weight = rows.take(learning)
    centre = as_kept(mean(z, weight), weight, constants.FLAG_REACH)
    rows.z.sub_(centre)  # and so `z`, which is a view of it
    knots = event_knots(t, event, weight)
    by_cause = [Regression(len(groups)) for _ in range(n_causes)]
    importance, degrees_of_freedom = torch.zeros(len(groups)), 0.0
    for cause, regression in enumerate(by_cause, start=1):
        own_importance, own_degrees = regression.fit(z, groups, t, event == cause, knots, weight)
        importance += own_importance
        degrees_of_freedom += own_degrees
    design_effect = by_cause[0].design_effect
    return Regressions(by_cause, centre, knots, importance, degrees_of_freedom, design_effect)


class Design(NamedTuple):
    """Which of a regression's possible terms are fitted.

    Results far from the mean tend to be bad signs, whichever test they are of. So besides its own
    weight, each value's hinge has one that all share at that knot, as in a severity score.
    """

    hinges: Tensor  # (hinges): whether each is in use
    products: Tensor  # (products): whether each is in use
    used: Tensor  # the places, among all the terms, of the inputs and of those hinges and products
    severity: Tensor  # (terms, knots): each term's part in the severity score at each knot
    early: Tensor  # the inputs that have an early effect


class Coefficients(NamedTuple):
    """A regression's estimates in the first row, and a draw of their errors in each later row."""

    inputs: Tensor
    hinges: Tensor
    products: Tensor
    trends: Tensor
    early: Tensor
    baseline: Tensor


class Regression(nn.Module):
    """log h(t | z) = baseline(t) + weights . terms(z) + trend(t) trends . z + fade(t) early . z

    A linear fit first ranks the inputs. The leading ones may then curve, and change their effect
    steadily with time. The first few, and the linear fit's risk score, may also act in pairs. Any
    input that the linear fit clearly misjudges at first gets an early effect, which soon fades.
    """

    leading: Tensor  # the most important inputs, in order
    paired: Tensor  # (inputs, paired): the weighted sums of inputs that may act in pairs
    weights: Tensor  # (terms): the effects that are constant in time
    trends: Tensor  # (leading)
    early: Tensor  # (inputs)
    fade: Tensor  # (intervals): the shape of an early effect
    baseline: Tensor  # (intervals)

    def __init__(self, n_inputs: int) -> None:
        super().__init__()
        n_leading = min(n_inputs, N_LEADING)
        self.register_buffer("leading", torch.arange(n_leading))
        self.register_buffer("paired", torch.zeros(n_inputs, N_PAIRED))
        self.register_buffer("weights", torch.zeros(self.terms(torch.zeros(1, n_inputs)).shape[1]))
        self.register_buffer("trends", torch.zeros(n_leading))
        self.register_buffer("early", torch.zeros(n_inputs))
        self.register_buffer("fade", torch.zeros(N_INTERVALS))
        self.register_buffer("baseline", torch.zeros(N_INTERVALS))
        #: Draws of the errors in `weights`, `trends`, `early` and `baseline`, side by side.
        self.errors = torch.zeros(0, len(self.weights) + n_leading + n_inputs + N_INTERVALS)
        self.design_effect = 1.0  # by which the fit divided any sampling weights

    def terms(self, z: Tensor) -> Tensor:
        """The inputs, hinges of the leading ones, and products of the paired ones."""
        n_inputs, n_hinges = z.shape[1], len(SIDES_AND_KNOTS) * len(self.leading)
        sizes = [n_inputs, n_hinges, len(FIRST_FACTOR)]
        terms = z.new_empty(sum(sizes), len(z))  # whole terms are picked far faster as rows
        inputs, hinges, products = terms.split(sizes)
        leading = inputs.copy_(z.T).index_select(0, self.leading)
        for (side, knot), own in zip(SIDES_AND_KNOTS, hinges.split(len(leading)), strict=True):
            torch.add(z.new_tensor(-knot), leading, alpha=side, out=own).relu_()
        paired = (self.paired.T @ inputs).clamp_(-PAIR_LIMIT, PAIR_LIMIT)
        torch.index_select(paired, 0, FIRST_FACTOR, out=products)
        products *= paired.index_select(0, SECOND_FACTOR)
        return terms.T

    def hinge_inputs(self) -> Tensor:
        """The input of each hinge, in the order of `terms`."""
        return self.leading.repeat(len(SIDES_AND_KNOTS))

    def coefficients(self) -> Coefficients:
        estimates = torch.cat([self.weights, self.trends, self.early, self.baseline])
        table = torch.cat([estimates[None], self.errors.to(estimates)])
        n_inputs, n_hinges, n_products = (
            len(self.early),
            len(self.hinge_inputs()),
            len(FIRST_FACTOR),
        )
        sizes = [n_inputs, n_hinges, n_products, len(self.trends), n_inputs, N_INTERVALS]
        return Coefficients(*table.split(sizes, dim=1))

    def shapes(self) -> Tensor:
        """How the effects of `weights`, `trends` and `early` vary over the intervals."""
        return torch.cat([time_shapes()[:2].to(self.fade), self.fade[None]])

    def forward(self, z: Tensor) -> Tensor:
        """The log hazard, shape (rows, intervals)."""
        sums = self.terms(z) @ self.weights, z[:, self.leading] @ self.trends, z @ self.early
        return self.baseline + torch.stack(sums, dim=1) @ self.shapes()

    def fit(
        self,
        z: Tensor,
        input_groups: Tensor,
        t: Tensor,
        died: Tensor,
        knots: Tensor,
        weight: Tensor | None = None,
    ) -> tuple[Tensor, float]:
        """Fit to centred inputs. Return each one's importance, and the degrees of freedom used."""
        rates, n_inputs = crude_rates(t, died, knots, weight=weight), z.shape[1]
        rows = Chunks(z, t, died, knots, rates, weight)

        # A linear fit, with proportional hazards, chooses the terms.
        linear = Poisson(rows, lambda part: [part], self.shapes()[:1])
        prior = Prior(input_groups, torch.arange(n_inputs), PRIOR_VARIANCES)
        fitted = _maximise(linear, rows, prior, torch.zeros(n_inputs + N_INTERVALS).double())
        beta, baseline = fitted.weights.float().split([n_inputs, N_INTERVALS])
        if weight is not None:  # its residuals show how much the weighted rows really tell
            self.design_effect = fitted_design_effect(linear, fitted.weights, weight)
            rows = replace(rows, weight=(weight := weight / self.design_effect))
        importance = beta.abs() * _spreads(z, weight)
        spread = (z @ beta).std() if weight is None else _spreads(z @ beta[:, None], weight)[0]
        risk_score = beta / spread.clamp(min=0.1)  # the weights that give it an SD of 1
        n_events = int(min(died.sum(), weighted(died, weight).sum()))
        self._choose_terms(importance * (input_groups != STEP), risk_score, n_events)
        design = self._design(z, input_groups, self._choose_early(rows, beta, baseline))

        # The full fit starts from the linear one.
        full = Poisson(rows, lambda part: self._blocks(part, design), self.shapes())
        prior = self._prior(design, input_groups)
        start = torch.cat([beta, torch.zeros(len(prior.groups) - n_inputs), baseline]).double()
        if len(z) > MANY_ROWS:
            full = replace(full, sample=rows.telling_sample(beta, baseline, CURVATURE_ROWS))
        fitted = _maximise(full, rows, prior, start)
        self._store(fitted if weight is None else robust(fitted, full, prior, weight), design)
        self.baseline += rates.log()
        return importance, prior.n_determined

    def _choose_terms(self, importance: Tensor, risk_score: Tensor, n_events: int) -> None:
        """Set `leading`, and pair the risk score and as many of those as the events allow."""
        self.leading = importance.argsort(descending=True, stable=True)[:N_LEADING].clone()
        single_inputs = functional.one_hot(self.leading, len(importance)).T
        candidates = torch.cat([risk_score[:, None], single_inputs], dim=1)
        n_paired = min(N_PAIRED, n_events // constants.EVENTS_PER_PAIRED, candidates.shape[1])
        self.paired[:, :n_paired] = candidates[:, :n_paired]

    def _choose_early(self, rows: Chunks, beta: Tensor, baseline: Tensor) -> Tensor:
        """Set `fade` to the shape that some input most needs, and return the inputs that need it.

        This is a score test of each input under each shape, as in a test of proportional hazards.
        """
        # For each input and interval: the score, and two sums over the events that are expected.
        score, total, total_square = torch.zeros(3, len(beta), N_INTERVALS)
        n_events = torch.zeros(N_INTERVALS)
        for z, crude, events in rows:
            n_events += events.sum(0)
            expected = crude * (baseline + (z @ beta)[:, None]).clamp(max=30).exp()
            score += z.T @ (events - expected)
            total += z.T @ expected
            total_square += z.square().T @ expected
        n_events += 1e-6
        information, shapes = (total_square - total**2 / n_events).clamp(min=0), early_shapes()
        # The part of each shape that the input's constant effect does not already cover.
        covered = (information @ shapes.T) ** 2 / (information.sum(1, keepdim=True) + 1e-6)
        remaining = information @ shapes.square().T - covered
        chi_squared = (score @ shapes.T) ** 2 / (remaining + 1)  # (inputs, shapes)
        best = chi_squared.amax(0).argmax()
        early = (chi_squared[:, best] > constants.CLEARLY_EARLY).nonzero()[:, 0]
        self.fade = shapes[best] * (len(early) > 0)
        return early

    def _design(self, z: Tensor, groups: Tensor, early: Tensor) -> Design:
        """Use every input, the hinges of those that can curve, and the products of those paired."""
        inputs = torch.ones(len(groups), dtype=torch.bool)
        hinges = ~two_valued(z)[self.hinge_inputs()]
        is_paired = self.paired.any(0)
        products = is_paired[FIRST_FACTOR] & is_paired[SECOND_FACTOR]
        used = torch.cat([inputs, hinges, products]).nonzero()[:, 0]

        in_severity = hinges & (groups[self.hinge_inputs()] == VALUE)
        hinge_knots = torch.tensor([knot for _, knot in SIDES_AND_KNOTS])
        hinge_knots = hinge_knots.repeat_interleave(len(self.leading))
        in_score = in_severity[:, None] & (hinge_knots[:, None] == torch.tensor(HINGES))
        severity = torch.cat(
            [
                torch.zeros(len(inputs), len(HINGES)),
                in_score / in_severity.sum().clamp(min=1).sqrt(),
                torch.zeros(len(products), len(HINGES)),
            ]
        )
        return Design(hinges, products, used, severity, early)

    def _blocks(self, z: Tensor, design: Design) -> list[Tensor]:
        """The design matrix, in a block for each of `shapes`: constant, trending and early."""
        terms = self.terms(z).T  # which begin with the inputs
        constant = terms.new_empty(len(design.used) + len(HINGES), len(z))
        torch.index_select(terms, 0, design.used, out=constant[: len(design.used)])
        constant[len(design.used) :] = design.severity.T @ terms
        return [constant.T, terms.index_select(0, self.leading).T, terms[design.early].T]

    def _prior(self, design: Design, input_groups: Tensor) -> Prior:
        """Give each weight, in the order of `_blocks`, its group and its relevance.

        An input's hinges and trend share its relevance. Each product and each early effect has its
        own, and the severity scores have one between them.
        """
        n_inputs = len(input_groups)
        of_input, of_product, of_severity, of_early = consecutive(
            n_inputs, len(design.products), 1, n_inputs
        )
        relevance_by_group = {
            CURVE: of_input[self.hinge_inputs()[design.hinges]],
            PRODUCT: of_product[design.products],
            SEVERITY: of_severity.repeat(len(HINGES)),
            TREND: of_input[self.leading],
            EARLY: of_early[design.early],
        }
        groups = [torch.full_like(each, group) for group, each in relevance_by_group.items()]
        return Prior(
            groups=torch.cat([input_groups, *groups]),
            relevance_index=torch.cat([of_input, *relevance_by_group.values()]),
            group_variances=PRIOR_VARIANCES,
        )

    def _store(self, fitted: Posterior, design: Design) -> None:
        """Put the fitted weights in their places. Those of terms that are not in use stay zero."""
        table = torch.cat([fitted.weights[None], fitted.errors()]).float()
        sizes = [len(design.used), len(HINGES), len(self.leading), len(design.early), N_INTERVALS]
        own, severity, trends, used_early, baseline = table.split(sizes, dim=1)
        weights = (severity @ design.severity.T).index_add(1, design.used, own)
        early = torch.zeros(len(table), len(self.early)).index_add(1, design.early, used_early)
        parts = weights, trends, early, baseline
        self.weights, self.trends, self.early, self.baseline = (part[0].clone() for part in parts)
        self.errors = torch.cat(parts, dim=1)[1:]


def _maximise(likelihood: Poisson, rows: Chunks, prior: Prior, start: Tensor) -> Posterior:
    """Fit the likelihood of all the `rows`. A large cohort sets out from a sample's answer."""
    one_in = constants.WARM_START_ONE_IN
    if len(rows.z) <= MANY_ROWS or rows.died.sum() < one_in * constants.WARM_START_EVENTS:
        return maximise(likelihood, prior, start)
    some = rows.take(random_rows(len(rows.z), len(rows.z) // one_in))
    # What a sample leaves too small to see, everyone may not. So its prior is not kept.
    rough = maximise(replace(likelihood, rows=some, sample=None), copy.deepcopy(prior), start)
    # Half as many steps remain, and the prior's variances have as far to go as ever.
    return maximise(likelihood, prior, rough.weights, n_updates=2 * N_UPDATES)


def _spreads(z: Tensor, weight: Tensor | None) -> Tensor:
    """The standard deviation of each centred input. PyTorch's `std` takes five times as long."""
    squares = torch.zeros(z.shape[1]).double()
    weight = None if weight is None else weight / weight.mean()
    for part in chunks(len(z), 2048):
        squares += total(z[part].to(squares, copy=True).square_(), weights_of(weight, part))
    return (squares / (len(z) - 1)).sqrt().float()


def consecutive(*sizes: int) -> tuple[Tensor, ...]:
    """Count from 0 through blocks of these sizes, so that (2, 3) gives [0, 1] and [2, 3, 4]."""
    return torch.arange(sum(sizes)).split(list(sizes))


def two_valued(z: Tensor) -> Tensor:
    """Which inputs take only two values, and so cannot curve."""
    could_be = torch.arange(z.shape[1])
    low, high = z[0].clone(), z[0].clone()
    for part in z.split(4096):  # the first rules out most inputs, which are then read no more
        part = part.index_select(1, could_be)
        seen = torch.cat([part, low[None], high[None]])
        low, high = seen.amin(0), seen.amax(0)
        still = torch.minimum(seen - low, high - seen).amax(0) == 0
        could_be, low, high = could_be[still], low[still], high[still]
    return torch.isin(torch.arange(z.shape[1]), could_be)
