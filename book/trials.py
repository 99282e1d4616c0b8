"""The public cohorts as trials: who trains a model, who tests it, and up to what horizon."""

import time
from dataclasses import dataclass, field
from functools import cache
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from sklearn.model_selection import GroupKFold

from misscvae_lite.baselines import make_method
from misscvae_lite.cprd import load_nafld
from misscvae_lite.data import load_pbc, load_support2
from misscvae_lite.experiments.cells import unchecked
from misscvae_lite.keys import key
from notebooks.companion.cohorts import load_nhanes, load_physionet

SEED = 0
YEAR = 365.25
LAST_COMPLETE_CYCLE = 2003  # later NHANES cycles were not followed for 120 months
#: As in scenario B, a pattern with three or four of these five tests is kept out of training.
PANELS = {
    "physionet": ["Albumin", "ALP", "ALT", "AST", "Bilirubin"],
    "nhanes": ["bmi", "waist", "sbp", "poverty_ratio", "hba1c"],
}


class Trial(NamedTuple):
    """`splits` are pairs of training and test positions. Nobody is tested twice."""

    X: pd.DataFrame
    y: pd.DataFrame
    horizon: float
    splits: list[tuple[np.ndarray, np.ndarray]]
    clusters: pd.Series | None = None

    @property
    def times(self) -> np.ndarray:
        return np.linspace(0, self.horizon, 101)

    @property
    def tested(self) -> np.ndarray:
        return np.concatenate([test for _, test in self.splits])

    def digest(self) -> str:
        """Of the rows as CSV spells them, which does not depend on how pandas holds text."""
        rows = self.X.join(self.y).to_csv(lineterminator="\n")
        return key(rows, self.horizon, [part.tolist() for split in self.splits for part in split])


@cache
def trial(cohort: str, setting: str) -> Trial:
    """`setting` is cross_validation, set_aside, or one of the paper's: baseline, unseen, shift."""
    if setting == "cross_validation":
        return _cross_validation(cohort)
    load, horizon = {"physionet": (load_physionet, 360), "nhanes": (load_nhanes, 120)}[cohort]
    X, y, site = load()
    if setting == "set_aside":
        n, aside = len(X), load(set_aside=True)
        X, y, site = (pd.concat(p, ignore_index=True) for p in zip(load(), aside, strict=True))
        is_test = X.index >= n
        followed = site <= LAST_COMPLETE_CYCLE if cohort == "nhanes" else True
        return Trial(X, y, horizon, [(np.arange(n), np.flatnonzero(is_test & followed))])
    if cohort == "nhanes":
        followed = site <= LAST_COMPLETE_CYCLE
        X, y, site = (part[followed].reset_index(drop=True) for part in (X, y, site))
    is_test = {
        "baseline": X.index % 3 == 2,
        "unseen": X[PANELS[cohort]].count(axis=1).isin([3, 4]).to_numpy(),
        "shift": site.isin(["medical", LAST_COMPLETE_CYCLE]).to_numpy(),
    }[setting]
    if setting == "shift":
        X = X.drop(columns="unit", errors="ignore")
    X = X.loc[:, X[~is_test].notna().any()]
    return Trial(X, y, horizon, [(np.flatnonzero(~is_test), np.flatnonzero(is_test))])


def _cross_validation(cohort: str) -> Trial:
    """Each of nafld's matched sets stays in one fold. SUPPORT censors nobody before day 344."""
    clusters = None
    if cohort == "pbc":
        (X, y), horizon, n_folds = load_pbc(), 5 * YEAR, 5
    elif cohort == "support2":
        (X, y), horizon, n_folds = load_support2(), 330, 3
    else:
        built = load_nafld("death" if cohort == "nafld_death" else "cardiovascular")
        X, y, horizon, n_folds = built.X, built.y, 10 * YEAR, 3
        clusters = built.table[built.practice]
    groups = X.index if clusters is None else clusters
    splits = GroupKFold(n_folds, shuffle=True, random_state=SEED).split(X, groups=groups)
    return Trial(X, y, horizon, list(splits), clusters)


@dataclass(frozen=True)
class Fit:
    """One method on one split of a trial. `data` is the trial's digest, for the cache."""

    cohort: str
    setting: str
    method: str
    split: int
    data: str
    changes: dict[str, Any] = field(default_factory=dict)


def run_fit(fit: Fit) -> dict[str, Any]:
    """Return the test rows' risks of the outcome at the trial's times."""
    data = trial(fit.cohort, fit.setting)
    training, test = data.splits[fit.split]
    X, y, X_test = data.X.iloc[training], data.y.iloc[training], data.X.iloc[test]
    model = make_method(fit.method.removesuffix("_adapted"), SEED).set_params(**fit.changes)
    if fit.method == "survival_boost":  # it spreads its effort evenly over follow-up, so cut that
        end = 1.01 * data.horizon
        y = y.assign(event=y["event"] * (y["duration"] <= end), duration=y["duration"].clip(0, end))
        if not ((y["event"] == 0) & (y["duration"] < data.horizon)).any():
            model.set_params(ipcw_strategy="kaplan-meier")  # there is no censoring to model
    start = time.process_time()
    fitted: Any = model.fit(X, y, meaning=unchecked(X)).trusting(*X)
    if fit.method.endswith("_adapted"):
        fitted = fitted.adapt(X_test)
    risks = fitted.predict_cumulative_incidence(X_test, data.times)
    verdict = getattr(fitted, "adaptation_", None)
    return {
        "risks": risks.round(7).tolist(),
        "note": verdict.reason if verdict else "",
        "seconds": time.process_time() - start,
    }
