"""Learn who is censored when: sort people, period by period, into strata of like censoring.

A Poisson regression finds the smooth trends in the rate of censoring, and boosted trees add what it
misses, such as the end of follow-up for late entrants. That rate mainly ranks people: the chance of
being followed is Kaplan-Meier within each stratum, so it is right with tied times, and reaches zero
where a whole stratum is censored. Each half of the cohort is ranked by a model fitted to the other,
so that nobody's own outcome decides their stratum. In a large cohort all this is learned from a
random sample, and everyone else is then ranked by one of its two models.

Sampling weights are scaled so that those of the censored add up to their effective number. The
penalties and the size of the model then follow the evidence, and not the size of the population.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import pandas as pd
from sklearn.ensemble import HistGradientBoostingRegressor
from sklearn.linear_model import PoissonRegressor
from sklearn.tree import DecisionTreeRegressor

from misscvae_lite.data.weights import effective_number, quantiles
from misscvae_lite.metrics.censoring_features import Features
from misscvae_lite.metrics.inputs import row_chunks
from misscvae_lite.metrics.risk_sets import RiskSets, weights_of

_FEWEST_CENSORED = 30
_CENSORED_PER_PERIOD, _MOST_PERIODS = 200, 8
_SMALLEST_STRATUM, _MOST_STRATA = 40, 16
_MOST_TRAINING_PEOPLE, _MOST_SAMPLED = 30_000, 100_000
_PEOPLE_AT_ONCE = 30_000
_EVIDENCE = 2.5  # the log-rank statistic above which the ranking is used

Rates = Callable[[np.ndarray], np.ndarray]  # of censoring, from features, relative to the cohort's


class _Strata(NamedTuple):
    """One period's strata, as the leaves of a tree on the chance of censoring within it."""

    hazard: float  # the whole cohort's, over the period
    tree: DecisionTreeRegressor

    def of(self, rate: np.ndarray) -> np.ndarray:
        """Return the stratum of each rate, numbered from 0."""
        leaf_numbers = np.cumsum(self.tree.tree_.children_left < 0) - 1
        return leaf_numbers[self.tree.apply(-np.expm1(-rate * self.hazard)[:, None])]


def learn_strata(
    duration: np.ndarray,
    event: np.ndarray,
    X: pd.DataFrame,
    horizon: float,
    sample_weight: np.ndarray | None,
) -> tuple[np.ndarray, np.ndarray, np.ndarray] | None:
    """Return when periods start, and each person's stratum in each and rate relative to it.

    The last two are (rows, periods). The result is None where the predictors say nothing of
    censoring before `horizon`.
    """
    sampled = np.zeros(len(X), dtype=bool)
    sampled[np.random.default_rng(0).choice(len(X), min(len(X), _MOST_SAMPLED), False)] = True
    duration, event = duration[sampled], event[sampled]
    lost = (event == 0) & (duration < horizon)
    if lost.sum() < _FEWEST_CENSORED:
        return None
    features, sample = Features.learn(X.iloc[sampled], duration, event)
    weight = weights_of(sampled, sample_weight)
    if weight is not None:
        weight = weight * effective_number(weight[lost]) / weight[lost].sum()
    starts = _period_starts(duration[lost], weights_of(lost, weight))
    ends = np.r_[starts[1:], horizon]

    # The censorings observed and expected of each person in each period, if all were alike.
    table = RiskSets(duration, event, weight)
    hazard = table.summed(table.censoring_hazard())
    at_risk = duration[:, None] >= starts
    observed = lost[:, None] & at_risk & (duration[:, None] < ends)
    reached = np.minimum(hazard.at(duration)[:, None], hazard.before(ends))
    expected = np.maximum(reached - hazard.before(starts), 0)
    if weight is not None:
        observed, expected = observed * weight[:, None], expected * weight[:, None]

    rate = np.ones(observed.shape)
    halves = np.array_split(np.random.default_rng(0).permutation(len(rate)), 2)
    for training, held_out in (halves, halves[::-1]):
        training = training[:_MOST_TRAINING_PEOPLE]
        training = training[expected[training].any(axis=1)]
        rates = _fit(sample[training], features.categorical, observed[training], expected[training])
        rate[held_out] = rates(sample[held_out])
    if _log_rank(np.log(rate), observed, expected, robust=weight is not None) < _EVIDENCE:
        return None

    in_period = hazard.before(ends) - hazard.before(starts)
    cuts = [
        _cut(rate[rows, k], in_period[k], weights_of(rows, weight))
        for k, rows in enumerate(at_risk.T)
    ]
    typical = []
    for k, cut in enumerate(cuts):
        stratum, exposure = cut.of(rate[:, k]), expected[:, k] + 1e-12
        typical.append(np.bincount(stratum, exposure * rate[:, k]) / np.bincount(stratum, exposure))
    strata = np.empty((len(X), len(starts)), dtype=np.uint8)
    powers = np.empty(strata.shape, dtype=np.float32)

    def place(rows: np.ndarray, rate: np.ndarray) -> None:
        for k, cut in enumerate(cuts):
            stratum = strata[rows, k] = cut.of(rate[:, k])
            powers[rows, k] = rate[:, k] / typical[k][stratum]

    place(np.flatnonzero(sampled), rate)
    others = np.flatnonzero(~sampled)
    for start in range(0, len(others), _PEOPLE_AT_ONCE):
        rows = others[start : start + _PEOPLE_AT_ONCE]
        place(rows, rates(features.of(X.iloc[rows])))
    return starts, strata, powers


def _period_starts(times: np.ndarray, weight: np.ndarray | None) -> np.ndarray:
    """Split the times of censoring into periods that hold about as much of it each."""
    number = len(times) if weight is None else round(effective_number(weight))
    periods = int(np.clip(number // _CENSORED_PER_PERIOD, 1, _MOST_PERIODS))
    shares = np.arange(periods) / periods
    if weight is None:
        return np.unique(np.quantile(times, shares, method="lower"))
    return np.unique(quantiles(times, shares, weight))


def _fit(
    features: np.ndarray, categorical: list[bool], observed: np.ndarray, expected: np.ndarray
) -> Rates:
    """Fit a model of the rate of censoring in each period, which predicts (rows, periods)."""
    n_periods = observed.shape[1]
    if np.count_nonzero(observed) < _FEWEST_CENSORED / 4:
        return lambda rows: np.ones((len(rows), n_periods))
    trend = _trend(features, categorical, observed.sum(axis=1), expected.sum(axis=1))
    person, period = np.nonzero(expected > 0)
    lost, exposure = observed[person, period], expected[person, period] * trend(features)[person]
    cells = features[person]
    cells[:, -1] = period
    cells[:, np.isnan(features).all(axis=0)] = 0
    trees = HistGradientBoostingRegressor(
        loss="poisson",
        learning_rate=0.2,
        max_iter=50,
        max_leaf_nodes=int(np.clip(lost.sum() // 200, 3, 24)),
        l2_regularization=10,
        categorical_features=categorical,
        early_stopping=True,
        validation_fraction=0.2,
        n_iter_no_change=3,
        random_state=0,
    ).fit(cells, lost / exposure, sample_weight=exposure)

    def rates(people: np.ndarray) -> np.ndarray:
        rate = np.empty((len(people), n_periods))
        for rows in row_chunks(len(people), n_periods):
            # A person's periods are neighbours, and take much the same path through each tree.
            cells = np.repeat(people[rows], n_periods, axis=0)
            cells[:, -1] = np.arange(len(cells)) % n_periods
            rate[rows] = trees.predict(cells).reshape(-1, n_periods)
        return rate * trend(people)[:, None]

    return rates


def _trend(
    features: np.ndarray, categorical: list[bool], lost: np.ndarray, exposure: np.ndarray
) -> Rates:
    """Fit one rate per person, by ridge Poisson regression on the numbers and the mask."""
    numbers = ~np.array(categorical)
    known = pd.DataFrame(features[:, numbers], dtype=float)
    centre, spread = known.mean().to_numpy(), known.std().replace(0, np.nan).to_numpy()

    def design(rows: np.ndarray) -> np.ndarray:
        standard = np.clip((rows[:, numbers] - centre) / spread, -4, 4)
        return np.column_stack([np.where(np.isnan(standard), 0, standard), np.isnan(rows)])

    regression = PoissonRegressor(alpha=20 / exposure.sum(), solver="newton-cholesky")
    regression.fit(design(features), lost / exposure, sample_weight=exposure)

    def rates(people: np.ndarray) -> np.ndarray:
        linear = [design(people[rows]) @ regression.coef_ for rows in row_chunks(*people.shape)]
        return np.exp(np.concatenate(linear) + regression.intercept_)

    return rates


def _log_rank(score: np.ndarray, observed: np.ndarray, expected: np.ndarray, robust: bool) -> float:
    """Test for a trend in censoring with `score`, within periods.

    Weighted counts are not Poisson, and need the `robust` variance: that of each person's part.
    """
    score = score - np.average(score, axis=0, weights=expected)
    excess = (observed - expected) * score
    variance = np.sum(excess.sum(axis=1) ** 2) if robust else np.sum(expected * score**2)
    return float(np.sum(excess) / np.sqrt(variance + 1e-12))


def _cut(rate: np.ndarray, hazard: float, weight: np.ndarray | None) -> _Strata:
    """Cut the chances of censoring of those at risk in a period into strata, none of them small."""
    some = slice(None, None, 1 + len(rate) // _MOST_TRAINING_PEOPLE)
    chance, weight = -np.expm1(-rate[some] * hazard), weights_of(some, weight)
    least_share = 0 if weight is None else min(_SMALLEST_STRATUM / effective_number(weight), 0.5)
    tree = DecisionTreeRegressor(
        max_leaf_nodes=_MOST_STRATA,
        min_samples_leaf=_SMALLEST_STRATUM,
        min_weight_fraction_leaf=least_share,
        random_state=0,
    )
    return _Strata(hazard, tree.fit(chance[:, None], chance, sample_weight=weight))
