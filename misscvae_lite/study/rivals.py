"""A user's own models, fitted on the study's folds. A run's later notebooks find them on disk."""

import copy
import inspect
import json
import secrets
import warnings
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from misscvae_lite.data.reading.frames import only
from misscvae_lite.files import atomic_path
from misscvae_lite.keys import key
from misscvae_lite.model.training import one_thread
from misscvae_lite.progress import stage
from misscvae_lite.runner import Job, Runner, tally
from misscvae_lite.study.cohorts import weights_of
from misscvae_lite.study.curves import Curves, gather, write_curves
from misscvae_lite.study.fitting import Fitter, Times
from misscvae_lite.study.sending import Surroundings, can_be_sent, own_modules_travel
from misscvae_lite.study.settings import JUDGED
from misscvae_lite.study.splits import Fold, Setting

_NAME = "rival"


def add(
    folder: Path,
    label: str,
    description: str,
    model: Any,
    settings: Iterable[Setting],
    fitter: Fitter,
    runner: Runner,
) -> None:
    """Fit a copy of a model in each fold of each setting, and keep its curves under a label.

    No key could cover all that a user's code depends on, so each call has a folder of its own.
    """
    try:
        copy.deepcopy(model)
    except TypeError as error:
        raise ValueError(
            f"Each fold needs a copy of '{label}', and none can be made ({error}). Open any file "
            "or connection in its `fit`, and not in its `__init__`."
        ) from None
    if fitter.cohort.weight and not _takes_weights(model):
        raise ValueError(
            f"The study has sampling weights, and '{label}' cannot take them. Give its `fit` the "
            "argument `sample_weight`."
        )
    own, jobs, around = secrets.token_hex(8), [], Surroundings(fitter.analysis.seed)
    for setting in settings:
        for path, fold in zip(_folders(folder / own, setting), setting.folds, strict=True):
            write = partial(
                _hold_out,
                model=model,
                around=around,
                fold=fold,
                times=setting.times,
                later=setting.name == "baseline",
            )
            jobs.append(Job(path, write, *fitter.cost(JUDGED, int(fold[0].sum()))))
    with own_modules_travel(), stage(lambda: f"Folds of {label}: {tally(jobs)}"):
        if (runner.scheduler or runner.how_many(jobs) > 1) and not can_be_sent(model):
            warnings.warn(
                f"'{label}' uses something that cannot be sent to another process, such as an open "
                "file, so its folds are fitted here, one at a time.",
                stacklevel=3,
            )
            runner = Runner(1)
        runner.run(jobs, fitter)
    about = {"label": label, "description": description, "folder": own}
    with atomic_path(folder / f"{key(label)}.json") as scratch:
        scratch.write_text(json.dumps(about), encoding="utf-8")


def _takes_weights(model: Any) -> bool:
    """A `fit` that takes any keyword may only be ignoring them."""
    return "sample_weight" in inspect.signature(model.fit).parameters


def results(folder: Path, setting: Setting) -> dict[str, list[Path]]:
    """Return each rival's folder for each fold, by its label, in the order they were added."""
    return {r["label"]: _folders(folder / r["folder"], setting) for r in _in_order(folder)}


def stored(folder: Path, setting: Setting) -> dict[str, Curves]:
    """Return each rival's curves in one setting, likewise."""
    found = results(folder, setting).items()
    return {label: gather(folders, setting.tests)[_NAME] for label, folders in found}


def descriptions(folder: Path) -> dict[str, str]:
    """Return what the authors say of each rival, by its label."""
    return {rival["label"]: rival["description"] for rival in _in_order(folder)}


def _folders(folder: Path, setting: Setting) -> list[Path]:
    return [folder / f"{setting.name}-{number}" for number in range(len(setting.folds))]


def _in_order(folder: Path) -> list[dict[str, str]]:
    files = sorted(folder.glob("*.json"), key=lambda path: path.stat().st_mtime_ns)
    return [json.loads(file.read_text(encoding="utf-8")) for file in files]


def _hold_out(
    fitter: Fitter,
    path: Path,
    model: Any,
    around: Surroundings,
    fold: Fold,
    times: Times,
    later: bool,
) -> None:
    def predict(table: pd.DataFrame, times: Times) -> np.ndarray:
        within = np.minimum(times, getattr(fitted, "max_time_", np.inf))
        with _as_its_own(model):
            risks = _incidence(fitted, table[names], within, competing=fitter.size[1] > 1)
        if risks.shape != (len(table), len(times)) or (np.abs(risks - 0.5) > 0.50001).any():
            raise ValueError(
                f"{type(model).__name__} must predict probabilities with a row for each person and "
                f"a column for each time, {(len(table), len(times))}, but gave {risks.shape}."
            )
        return risks[None]

    train, test = fold
    names, weights = fitter.predictors(train), weights_of(fitter.cohort, train)
    options = {} if weights is None else {"sample_weight": weights}
    with one_thread(), around.entered():
        fitted, rows = copy.deepcopy(model), np.flatnonzero(train)
        with _as_its_own(model):
            fitted.fit(only(fitter.X, names).take(rows), fitter.y.take(rows), **options)
        write_curves(
            path, test, lambda rows: {_NAME: predict(fitter.X.take(rows), times)}, {_NAME: ""}
        )
        for consultation in fitter.consultations if later else []:
            consultation.write(path, test, _NAME, predict)


@contextmanager
def _as_its_own(model: Any) -> Iterator[None]:
    """A file that a model cannot open would otherwise pass for a failure to store its result."""
    try:
        yield
    except OSError as error:
        raise OSError(f"{type(model).__name__}: {error}") from error


def _incidence(model: Any, X: pd.DataFrame, times: np.ndarray, competing: bool) -> np.ndarray:
    if hasattr(model, "predict_cumulative_incidence"):
        return np.asarray(model.predict_cumulative_incidence(X, times), dtype=float)
    if hasattr(model, "predict_survival_function") and not competing:
        return 1 - np.asarray(model.predict_survival_function(X, times), dtype=float)
    raise ValueError(
        f"{type(model).__name__} needs predict_cumulative_incidence(X, times), for the outcome's "
        "risk. Where nothing competes, predict_survival_function(X, times) will do."
    )
