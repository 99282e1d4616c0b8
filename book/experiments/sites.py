"""Real sites. Each is held out in turn, and a model from the others is brought to it."""

import time
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from book.experiments.cohorts import COHORTS
from book.experiments.grid_cell import ON_RECORDS
from book.experiments.trials import SEED, cut_at, fit_to_the_horizon
from misscvae_lite import metrics
from misscvae_lite.baselines import make_method

#: Every hospital and unit, and each country with enough deaths to give 200 and still be tested.
SITES = {
    "physionet2019": ["A", "B"],
    "physionet2012": ["coronary", "cardiac surgery", "medical", "surgical"],
    "ist": ["UK", "ITAL", "SWIT"],
}
LOCAL_EVENTS, N_SAMPLES = (50, 200), 5
SHORT = 1 / 3  # of the horizon


@dataclass(frozen=True)
class Visit:
    """One method, fitted to the rest of a cohort and taken to one of its sites."""

    cohort: str
    site: str
    method: str

    @property
    def rests_on(self) -> list[str]:
        parts = ["public cohorts", "cohort scorers", "adapting", "updating"]
        return [self.method + ON_RECORDS, *parts]


def run_visit(visit: Visit) -> dict[str, Any]:
    """Give the model a few of the site's patients in each way, and score it on the others."""
    X, y, horizon, site, *_ = COHORTS[visit.cohort]()
    X, here, start = (
        X.drop(columns="unit", errors="ignore"),
        site == visit.site,
        time.process_time(),
    )
    model = fit_to_the_horizon(make_method(visit.method, SEED), X[~here], y[~here], horizon)
    X, y, parts = X[here], y[here], []
    adapted = model.adapt(X)  # which sees every patient's predictors, and no outcome
    declined = not adapted.changes_
    for n_events in LOCAL_EVENTS:
        for sample in range(N_SAMPLES):
            order = np.random.default_rng([SEED, sample]).permutation(len(X))
            so_far = cut_at(y, horizon)["event"].to_numpy()[order].cumsum()
            local, test = np.split(order, [np.searchsorted(so_far, n_events) + 1])
            ways = {"as it came": model, "adapted": adapted}
            ways |= with_outcomes(model, X.iloc[local], y.iloc[local], horizon)
            about = {"local_events": n_events, "sample": sample, "declined_to_adapt": declined}
            for way, changed in ways.items():
                risk = changed.predict_cumulative_incidence(X.iloc[test], [horizon])[:, 0]
                parts.append(about | {"way": way} | scores(risk, y.iloc[test], horizon))
    return {"parts": parts, "seconds": time.process_time() - start}


def with_outcomes(model: Any, X: pd.DataFrame, y: pd.DataFrame, horizon: float) -> dict[str, Any]:
    """The model after each way of using some local outcomes. A useless line leaves it as it is."""
    risk = model.predict_cumulative_incidence(X, [horizon])[:, 0]
    line = metrics.fit_recalibration(risk, y["duration"], y["event"], horizon)
    intercept, slope = line.intercept.value, line.slope.value
    afresh = type(model)(**model.get_params())
    return {
        "recalibrated": model.recalibrated(intercept, slope) if slope > 0 else model,
        "updated": model.update(X, y),
        "updated early": model.update(X, cut_at(y, SHORT * horizon)),
        "refitted": fit_to_the_horizon(afresh, X, y, horizon),
    }


def scores(risk: np.ndarray, y: pd.DataFrame, horizon: float) -> dict[str, float]:
    """The log loss, the share of it explained, the AUC and O/E, all weighted for censoring."""
    outcome = y["duration"].to_numpy(), y["event"].to_numpy(), horizon
    weights, died = metrics.censoring_weights(*outcome), cut_at(y, horizon)["event"] == 1

    def log_loss(risks: np.ndarray | float) -> float:
        chances = np.where(died, risks, 1 - risks).clip(min=1e-7)
        return float(np.average(-np.log(chances), weights=weights))

    observed = float(np.average(died, weights=weights))
    return {
        "log_loss": log_loss(risk),
        "explained": 1 - log_loss(risk) / log_loss(observed),
        "auc": metrics.auc_at(risk, *outcome).value,
        "oe": observed / risk.mean(),
    }


@dataclass(frozen=True)
class Habits:
    """How often each site of a cohort does each test, and what that goes with."""

    cohort: str
    rests_on = ["public cohorts"]


def run_habits(habits: Habits) -> dict[str, Any]:
    start = time.process_time()
    return {"parts": list(_habits(habits.cohort)), "seconds": time.process_time() - start}


def _habits(cohort: str) -> Iterator[dict[str, Any]]:
    X, y, horizon, site, *_ = COHORTS[cohort]()

    def risk(rows: pd.Series) -> float:
        if rows.sum() < 100:
            return np.nan
        return float(1 - metrics.kaplan_meier(y["duration"][rows], y["event"][rows], [horizon])[0])

    for name in SITES[cohort]:
        here = site == name
        about = {"site": name, "people": int(here.sum()), "risk": risk(here)}
        for test in X.columns[X.isna().mean() > 0.05]:
            done = X[test].notna()
            risks = {"risk_if_done": risk(here & done), "risk_if_not": risk(here & ~done)}
            yield about | {"test": test, "done": float(done[here].mean())} | risks
