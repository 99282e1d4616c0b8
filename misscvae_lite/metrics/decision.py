"""Decision curves: would acting on predicted risks do more good than harm?"""

from collections.abc import Iterator

import numpy as np
from numpy.typing import ArrayLike, NDArray

from misscvae_lite.metrics.censoring import Covariates
from misscvae_lite.metrics.inputs import as_risk
from misscvae_lite.metrics.jackknife import Score, cluster_codes, jackknife
from misscvae_lite.metrics.risk_sets import RiskSets, weighted
from misscvae_lite.metrics.status import Status, status_at


def net_benefit(
    risk: ArrayLike,
    duration: ArrayLike,
    event: ArrayLike,
    horizon: float,
    thresholds: ArrayLike,
    cause: int = 1,
    *,
    censoring_covariates: Covariates = None,
    sample_weight: ArrayLike | None = None,
) -> NDArray[np.float64]:
    """Return, for each threshold p, the net benefit of treating everyone whose `risk` is p or more.

    Net benefit is true positives less p / (1 - p) times false positives, per person. The share of
    the treated who are true positives is their observed risk of `cause` by `horizon`, so a
    competing event makes a false positive. Treating nobody scores 0; risks of 1 treat everybody.
    The result is NaN where none of the treated was followed to the horizon.
    """
    status = status_at(duration, event, horizon, cause, censoring_covariates, sample_weight)
    found = {place: treated.benefit for place, treated in _treat(risk, thresholds, status, cause)}
    return np.array([found[place] for place in range(len(found))])


def net_benefit_scores(
    risk: ArrayLike,
    duration: ArrayLike,
    event: ArrayLike,
    horizon: float,
    thresholds: ArrayLike,
    cause: int = 1,
    *,
    censoring_covariates: Covariates = None,
    clusters: ArrayLike | None = None,
    sample_weight: ArrayLike | None = None,
) -> list[Score]:
    """Return `net_benefit` as a `Score` for each threshold, for intervals and paired differences.

    Each score holds 8 bytes a person: 160 MB for 20 thresholds and a million people.
    """
    status = status_at(duration, event, horizon, cause, censoring_covariates, sample_weight)
    counted = status.observable * status.censoring.stands_for
    codes = None if clusters is None else cluster_codes(clusters, len(counted))
    found = {
        place: jackknife(treated.benefit, treated.influence(counted), counted, codes)
        for place, treated in _treat(risk, thresholds, status, cause)
    }
    return [found[place] for place in range(len(found))]


class _Treated:
    """The people treated at one threshold. `people` has their values, in order of leaving."""

    def __init__(
        self,
        people: dict[str, np.ndarray],
        threshold: float,
        total: float,
        status: Status,
        cause: int,
    ) -> None:
        self.people, self.threshold, self.total = people, threshold, total
        self.status, self.cause = status, cause
        self.benefit = 0.0 if status.weight.any() else np.nan
        if not len(people["row"]) or np.isnan(self.benefit):
            return
        self.table = RiskSets(people["duration"], people["event"], people.get("sample_weight"))
        self.size, self.observed = self.table.weight_at_risk[0], self._observed_risk()
        self.benefit = self.size / total * self._gain(self.observed)

    def _observed_risk(self) -> float:
        horizon = self.status.horizon
        if horizon > self.table.limit:
            return np.nan
        if self.status.censoring.conditional:
            weight = self.people["weight"]
            return float(weight @ self.people["case"] / weight.sum()) if weight.any() else np.nan
        return float(self.table.incidence(self.cause).at(np.array([horizon]))[0])

    def _gain(self, risk: float) -> float:
        """Return the net benefit of treating one person whose true risk is `risk`."""
        return risk - (1 - risk) * self.threshold / (1 - self.threshold)

    def influence(self, counted: np.ndarray) -> np.ndarray:
        """Return everyone's influence on the benefit, through who is treated and how they fare."""
        rows = self.people["row"]
        if not len(rows) or np.isnan(self.benefit):
            return np.zeros(len(counted))
        if self.status.censoring.conditional:
            weight = self.people["weight"]
            surplus = (self.people["case"] - self.observed) * weight * (self.size / weight.sum())
        else:
            pseudo = self.table.pseudo_values(self.status.horizon, self.cause)
            surplus = weighted(pseudo - self.observed, self.table.weight)
        gains = counted[rows] * self._gain(self.observed) + surplus / (1 - self.threshold)
        influence = counted * -self.benefit
        influence[rows] += gains
        return influence / self.total


def _treat(
    risk: ArrayLike, thresholds: ArrayLike, status: Status, cause: int
) -> Iterator[tuple[int, _Treated]]:
    """Yield each threshold's place in the list, and those whom it treats, from the lowest up."""
    thresholds = np.atleast_1d(np.asarray(thresholds, dtype=float))
    if not ((thresholds > 0) & (thresholds < 1)).all():
        raise ValueError("Each threshold must lie between 0 and 1: write 10% as 0.1.")
    censoring = status.censoring
    rows = censoring.order[status.observable[censoring.order]]
    columns = {
        "risk": as_risk(risk, len(censoring)),
        "duration": censoring.duration,
        "event": censoring.event,
        "sample_weight": censoring.sample_weight,
    }
    if censoring.conditional:
        columns |= {"weight": status.weight, "case": status.case}
    people = {name: values[rows] for name, values in columns.items() if values is not None}
    people["row"], total = rows, float(censoring.stands_for[rows].sum())
    for place in np.argsort(thresholds):  # so that each treats some of those whom the last treated
        kept = np.flatnonzero(people["risk"] >= thresholds[place])
        people = {name: values[kept] for name, values in people.items()}
        yield int(place), _Treated(people, thresholds[place], total, status, cause)
