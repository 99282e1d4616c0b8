"""A user's own models, fitted on the study's folds. A run's later notebooks find them on disk."""

import copy
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from misscvae_lite.files import atomic_path
from misscvae_lite.keys import key
from misscvae_lite.study.splits import Setting


def cross_validate(model: Any, X: pd.DataFrame, y: pd.DataFrame, setting: Setting) -> np.ndarray:
    """Return the outcome's incidence, (1, tested people, times), from a copy for each fold."""
    times, tested = setting.times, setting.tested
    curves = np.empty((1, tested.sum(), len(times)), dtype=np.float32)
    for train, test in setting.folds:
        fitted = copy.deepcopy(model)
        fitted.fit(X[train].copy(), y[train].copy())
        within = np.minimum(times, getattr(fitted, "max_time_", np.inf))
        risks = _incidence(fitted, X[test].copy(), within, competing=y["event"].max() > 1)
        if risks.shape != (test.sum(), len(times)) or (np.abs(risks - 0.5) > 0.50001).any():
            raise ValueError(
                f"{type(model).__name__} must predict probabilities with a row for each person and "
                f"a column for each time, {(int(test.sum()), len(times))}, but gave {risks.shape}."
            )
        curves[0, test[tested]] = risks
    return curves


def _incidence(model: Any, X: pd.DataFrame, times: np.ndarray, competing: bool) -> np.ndarray:
    if hasattr(model, "predict_cumulative_incidence"):
        return np.asarray(model.predict_cumulative_incidence(X, times), dtype=float)
    if hasattr(model, "predict_survival_function") and not competing:
        return 1 - np.asarray(model.predict_survival_function(X, times), dtype=float)
    raise ValueError(
        f"{type(model).__name__} needs predict_cumulative_incidence(X, times), for the outcome's "
        "risk. Where nothing competes, predict_survival_function(X, times) will do."
    )


def store(folder: Path, label: str, description: str, curves: dict[str, Any]) -> None:
    """Keep a rival's curves in each setting."""
    with atomic_path(folder / f"{key(label)}.npz") as scratch:
        np.savez(scratch, label=label, description=description, **curves)


def stored(folder: Path, setting: Setting) -> dict[str, np.ndarray]:
    """Return each rival's curves in one setting, by its label, in the order they were added."""
    found = {}
    for path in _in_order(folder):
        with np.load(path) as rival:
            if setting.name in rival:
                found[str(rival["label"])] = rival[setting.name]
    return found


def descriptions(folder: Path) -> dict[str, str]:
    """Return what the authors say of each rival, by its label."""
    found = {}
    for path in _in_order(folder):
        with np.load(path) as rival:
            found[str(rival["label"])] = str(rival.get("description", ""))
    return found


def _in_order(folder: Path) -> list[Path]:
    return sorted(folder.glob("*.npz"), key=lambda path: path.stat().st_mtime_ns)
