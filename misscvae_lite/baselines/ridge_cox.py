"""Cause-specific ridge Cox regression on a matrix of terms, with penalties chosen by the data."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from misscvae_lite.baselines.partial_likelihood import PartialLikelihood
from misscvae_lite.baselines.quasi_newton import Array
from misscvae_lite.model.knots import crude_rates, event_knots, incidence_from_hazards, interval
from misscvae_lite.model.records import Folds, Records, Source
from misscvae_lite.model.weighting import effective_weights

PENALTIES = (3000.0, 1000.0, 300.0, 100.0, 30.0, 10.0, 3.0, 1.0)
#: For optional terms, such as a spline's curvature. The first in effect leaves them out.
OPTIONAL_PENALTIES = (1e8, 1e4, *PENALTIES[:6])
MAX_ROWS = 60_000  # of more, a sample is enough to choose a penalty or a place to start
#: A sample cannot rule out the optional terms for a cohort with so many times its events.
FAR_MORE_EVENTS = 3


def row_weights(records: Source, importance: Array | None = None) -> Array | None:
    """How much each row counts: its sampling weight, times any `importance` for a new site."""
    if records.weight is None:
        return importance
    weight = records.weight.double().numpy()
    return weight if importance is None else weight * importance


class Sample(NamedTuple):
    """Some rows of a cohort, and how much each counts."""

    rows: NDArray[np.intp]
    weight: Array

    @classmethod
    def of(cls, rows: NDArray[np.intp], died: Tensor, weight: Array | None) -> "Sample":
        """All of these rows or, of too many, a random sample as in a case-cohort study.

        Events may fill half of it, so a rare cause keeps them all. The other rows are weighted to
        stand in the cohort's proportion to the events.
        """
        counts_as = np.ones(min(len(rows), MAX_ROWS))
        if len(rows) > MAX_ROWS:
            is_case, rng = died.numpy()[rows], np.random.default_rng(0)
            cases, others = rows[is_case], rows[~is_case]
            n_cases = min(len(cases), max(MAX_ROWS // 2, MAX_ROWS - len(others)))
            n_others = MAX_ROWS - n_cases
            kept = rng.choice(cases, n_cases, False), rng.choice(others, n_others, False)
            rows = np.concatenate(kept)
            if n_cases and n_others:
                counts_as[n_cases:] = (len(others) / n_others) / (len(cases) / n_cases)
        return cls(rows, counts_as if weight is None else counts_as * weight[rows])

    def likelihood(self, x: Any, t: Tensor, died: Tensor) -> PartialLikelihood:
        return PartialLikelihood(x[self.rows], t[self.rows], died[self.rows], self.weight)


class CoxModel(NamedTuple):
    """One Cox model per cause.

    The baseline hazard is constant between the same knots as MissCVAE's, so that it has a density.
    """

    beta: Tensor  # (causes, terms)
    baseline: Tensor  # (causes, intervals)
    knots: Tensor

    def incidence(self, x: Any, times: Tensor) -> Tensor:
        relative = torch.as_tensor(x @ self.beta.numpy().T).exp()
        return incidence_from_hazards(relative[..., None] * self.baseline, self.knots, times)


def fit_cox(
    x: Any, records: Records, penalties: Sequence[Array], importance: Array | None = None
) -> CoxModel:
    """Fit each cause with its own penalties, one per term of `x`."""
    knots = event_knots(records.t.double(), records.event, records.weight)
    betas, rates, weight = [], [], row_weights(records, importance)
    for cause, penalty in enumerate(penalties, start=1):
        t, died = records.t, records.event == cause
        betas.append(_coefficients(x, t, died, penalty, weight))
        rates.append(_baseline(x @ betas[-1], records, died, knots, importance))
    return CoxModel(torch.tensor(np.array(betas)), torch.stack(rates), knots)


def _coefficients(x: Any, t: Tensor, died: Tensor, penalty: Array, weight: Array | None) -> Array:
    start = guess = None
    if len(t) > MAX_ROWS:  # a sample says where and how to start, which saves passes over everyone
        sample = Sample.of(np.arange(len(t)), died, weight).likelihood(x, t, died)
        start = sample.fit(penalty)
        guess = sample.guess_at(start)
        del sample
    return PartialLikelihood(x, t, died, weight, guess).fit(penalty, start)


def _baseline(
    score: Array, records: Records, died: Tensor, knots: Tensor, importance: Array | None
) -> Tensor:
    """The hazard in each interval where the `score` is zero."""
    t, risk = records.t.double(), torch.from_numpy(score).exp_()
    if importance is None:
        return crude_rates(t, died, knots, risk, records.weight)
    w = torch.tensor(importance)
    rate = crude_rates(t, died, knots, w * risk, records.weight)
    # That gave importance to the time at risk. The events get theirs here.
    when = interval(t[died], knots)
    events = t.new_ones(len(when)) if records.weight is None else records.weight[died].double()
    events /= events.mean()
    weighted, counted = (
        torch.bincount(when, each, len(rate)) for each in (w[died] * events, events)
    )
    return rate * (weighted + 0.5) / (counted + 0.5)


def choose_penalties(
    x: Any,
    records: Records,
    n_causes: int,
    folds: Folds,
    n_optional: int = 0,
    importance: Array | None = None,
) -> list[Array]:
    """For each cause, the penalty on each term that predicts the folds best.

    The last `n_optional` terms share a penalty of their own, which is chosen second.
    """
    optional = np.arange(x.shape[1]) >= x.shape[1] - n_optional
    chosen, weight = [], row_weights(records, importance)
    for cause in range(1, n_causes + 1):
        died = records.event == cause
        pairs = [
            [Sample.of(rows.numpy(), died, weight) for rows in (folds.training(fold), fold)]
            for fold in folds.held_out
        ]
        unit = _unit_of_penalty(records.take(folds.learning), cause)
        candidates = [unit * np.where(optional, OPTIONAL_PENALTIES[0], p) for p in PENALTIES]
        best, start = _best(x, records.t, died, pairs, candidates, start=None)
        if n_optional:
            is_far_larger = died[folds.learning].sum() > FAR_MORE_EVENTS * MAX_ROWS / 2
            sizes = OPTIONAL_PENALTIES[1:] if is_far_larger else OPTIONAL_PENALTIES
            candidates = [np.where(optional, unit * p, best) for p in sizes]
            best, _ = _best(x, records.t, died, pairs, candidates, start)
        chosen.append(best)
    return chosen


def _unit_of_penalty(records: Records, cause: int) -> float:
    """The design effect for one cause, by which a penalty keeps its meaning under weights.

    The weights are scaled for all events together. A study that keeps every case of one cause and
    samples the rest knows far more of that cause than this scale says.
    """
    if records.weight is None:
        return 1.0
    for_cause = effective_weights(
        records.weight.double().numpy(), records.t, records.event == cause
    )
    return float(records.weight.sum() / for_cause.sum())


def _best(
    x: Any,
    t: Tensor,
    died: Tensor,
    pairs: list[list[Sample]],
    candidates: list[Array],
    start: Array | None,
) -> tuple[Array, Array]:
    """The penalties whose fits to the first of each pair best predict the second, and one fit."""
    losses = np.zeros(len(candidates))
    for training, held_out in pairs:
        betas = _fits(training.likelihood(x, t, died), candidates, start)
        losses += list(map(held_out.likelihood(x, t, died).value, betas))
        start = betas[0]
    return candidates[losses.argmin()], betas[losses.argmin()]


def _fits(
    likelihood: PartialLikelihood, candidates: list[Array], start: Array | None
) -> list[Array]:
    """Each fit starts from the one before."""
    betas = []
    for penalty in candidates:
        start = likelihood.fit(penalty, start)
        betas.append(start)
    return betas
