"""Cox's partial likelihood for one cause, with Breslow's rule for ties."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import sparse
from scipy.linalg import cho_factor, cho_solve
from torch import Tensor

from misscvae_lite.baselines.quasi_newton import Array, minimise
from misscvae_lite.model.records import chunks

Places = NDArray[np.intp]
MAX_NEWTON_TERMS = 500  # with more, second derivatives cost more than the steps that they save


class PartialLikelihood:
    """`x` is an array, a sparse matrix or `Terms`. Each row counts as much as its `weight`.

    Risk sets are numbered from the last event time to the first. A row `joins` one of them, and is
    in all that follow. A row that ended before the first event joins one past the last, so none.
    """

    def __init__(
        self,
        x: Any,
        t: Tensor,
        died: Tensor,
        weight: Array | None = None,
        guess: Array | None = None,
    ) -> None:
        self.x, self.died = x, died.numpy()
        self.weight = np.broadcast_to(1.0, len(t)) if weight is None else weight
        event_times = np.unique(t.numpy()[self.died])
        self.n_sets = len(event_times)
        self.joins = self.n_sets - np.searchsorted(event_times, t.numpy(), side="right")
        self.deaths = self._by_set(self.weight * self.died)
        self.guess = guess  # at the information for each event; it steers a fit, but cannot move it

    def _by_set(self, values: Array) -> Array:
        """The total of those who join each risk set."""
        return np.asarray(np.bincount(self.joins, values, self.n_sets + 1)[:-1], dtype=float)

    def _risks(self, beta: Array) -> tuple[float, Array, Array]:
        """The negative log-likelihood, each row's weighted risk, and each risk set's total."""
        risk = self.x @ beta  # its logarithm at first; a long table has no room for copies
        risk -= risk.max(initial=0)
        risk.clip(min=-200, out=risk)
        of_the_dead = risk @ (self.weight * self.died)
        np.exp(risk, out=risk)
        risk *= self.weight
        at_risk = self._by_set(risk).cumsum()
        return self.deaths @ np.log(at_risk) - of_the_dead, risk, at_risk

    def _expected(self, risk: Array, at_risk: Array) -> Array:
        """How many events each row is expected to have."""
        hazard = np.append(self.deaths / at_risk, 0.0)
        expected = hazard[::-1].cumsum()[::-1][self.joins]
        expected *= risk
        return expected

    def value(self, beta: Array) -> float:
        """The negative log-likelihood."""
        return self._risks(beta)[0]

    def loss(self, beta: Array, penalty: float | Array = 0.0) -> tuple[float, Array]:
        """The negative log-likelihood plus the sum of penalty * beta^2 / 2, and its gradient."""
        value, risk, at_risk = self._risks(beta)
        residual = self._expected(risk, at_risk)
        residual -= np.multiply(self.weight, self.died, out=risk)
        return float(value + penalty * beta @ beta / 2), residual @ self.x + penalty * beta

    def _risk_sets(self, risk: Array) -> Iterator[tuple[Places, Array, Places, Array]]:
        """Yield some rows, their terms, the risk sets that they complete, and each set's sums."""
        order, total = self.joins.argsort(), np.zeros(self.x.shape[1])
        for part in chunks(len(order), 1024):
            rows = order[part]
            x = self.x[rows]
            # A risk set is whole at the last row that joins it, which may be in a later chunk.
            joins = self.joins[order[part.start : part.stop + 1]]
            ends = np.flatnonzero(np.diff(joins, append=self.n_sets)[: len(rows)])
            sets, bounds = joins[ends], np.r_[0, ends + 1, len(rows)]
            joining = sparse.csr_array((risk[rows], np.arange(len(rows)), bounds)) @ x
            sums = total + joining.cumsum(0)
            yield rows, x, sets, sums[:-1]
            total = sums[-1]

    def information(self, beta: Array) -> Array:
        """The second derivatives: the terms' covariance in each risk set, times its deaths."""
        _, risk, at_risk = self._risks(beta)
        expected, information = self._expected(risk, at_risk), np.zeros((len(beta), len(beta)))
        for rows, x, sets, sums in self._risk_sets(risk):
            means = sums * (np.sqrt(self.deaths[sets]) / at_risk[sets])[:, None]
            x *= np.sqrt(expected[rows])[:, None]
            information += x.T @ x - means.T @ means
        return information

    def martingale_residuals(self, beta: Array) -> Array:
        """Each row's events less those expected of it, before its weight."""
        return np.asarray(self.died - self._expected(*self._risks(beta)[1:]) / self.weight)

    def influences(self, beta: Array, penalty: Array) -> Iterator[tuple[slice, Array]]:
        """Yield some rows, and how far each moves the coefficients: its weighted dfbeta."""
        inverse = np.linalg.inv(self.information(beta) + np.diag(penalty))
        for rows, at_death, while_at_risk, _ in self._scores(beta):
            yield rows, (at_death - while_at_risk) @ inverse

    def _scores(self, beta: Array) -> Iterator[tuple[slice, Array, Array, Array]]:
        """Yield some rows, the two parts of their weighted scores, and their expected events."""
        _, risk, at_risk = self._risks(beta)
        means = np.zeros((self.n_sets + 1, len(beta)))  # of the terms, in each risk set
        for _, _, sets, sums in self._risk_sets(risk):
            means[sets] = sums / at_risk[sets, None]
        hazard = np.append(self.deaths / at_risk, 0.0)
        means_by_hazard = (hazard[:, None] * means)[::-1].cumsum(0)[::-1]
        died, expected = self.weight * self.died, self._expected(risk, at_risk)
        for rows in chunks(len(risk), 2048):
            x, joins = self.x[rows], self.joins[rows]
            at_death = died[rows, None] * (x - means[joins])
            while_at_risk = expected[rows, None] * x - risk[rows, None] * means_by_hazard[joins]
            yield rows, at_death, while_at_risk, expected[rows]

    def fit(self, penalty: float | Array, start: Array | None = None) -> Array:
        start = np.zeros(self.x.shape[1]) if start is None else start
        return minimise(partial(self.loss, penalty=penalty), start, self._solver(penalty, start))

    def guess_at(self, beta: Array) -> Array | None:
        """The information for each event, unless there are too many terms for it to pay."""
        if sparse.issparse(self.x) or len(beta) > MAX_NEWTON_TERMS:
            return None
        return self.information(beta) / (self.deaths.sum() or 1)

    def _solver(self, penalty: float | Array, start: Array) -> Callable[[Array], Array]:
        """What divides a vector by a guess at the loss's second derivatives."""
        if self.guess is None:
            self.guess = self.guess_at(start)
        n_events = self.deaths.sum()
        if self.guess is None:  # as for unrelated, standardised terms
            return lambda vector: vector / (1 + n_events + penalty)
        factor = cho_factor(n_events * self.guess + np.eye(len(start)) * (penalty + 1e-3))
        return partial(cho_solve, factor, check_finite=False)

    def covariance(self, beta: Array, penalty: Array) -> Array:
        """The sampling covariance of the penalised estimate, which ignores its bias."""
        information = self.information(beta)
        inverse = np.linalg.inv(information + np.diag(penalty))
        return np.asarray(inverse @ information @ inverse)

    def robust_covariance(self, beta: Array, penalty: Array) -> Array:
        """The same under sampling weights: the sandwich estimator.

        Alone, it would be sure of a small group that happened to have no events, since nothing in
        that group varies. So where the scores vary under half as much as the expected events
        would make them, their variance is raised towards what those events would give.
        """
        seen, by_chance = np.zeros((2, len(beta), len(beta)))
        usual = self.deaths.sum() / max(1, self.died.sum())  # the weight of an event
        for rows, at_death, while_at_risk, expected in self._scores(beta):
            scores = at_death - while_at_risk
            seen += scores.T @ scores
            scale = self.weight[rows].clip(max=usual) / expected.clip(min=1e-300)
            by_chance += while_at_risk.T @ (scale[:, None] * while_at_risk)
        root = np.linalg.inv(np.linalg.cholesky(self.information(beta) + np.diag(penalty)))
        shortfalls, axes = np.linalg.eigh(root @ (by_chance - 2 * seen) @ root.T)
        raised = root @ seen @ root.T + (axes * shortfalls.clip(min=0)) @ axes.T
        return np.asarray(root.T @ raised @ root)
