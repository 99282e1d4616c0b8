"""A whole study, with a rival from a notebook, gives the same bytes wherever its fits run."""

from misscvae_lite import metrics
from misscvae_lite.report.run import run_study
from misscvae_lite.report.validate import validate_model
from misscvae_lite.study.pairs import write_notebooks

RIVAL = """# %%
import os
from pathlib import Path

import numpy as np

from misscvae_lite.report.workspace import Workspace

study = Workspace(study_file)
private, noise = study.private, 0.01


class Guess:
    def fit(self, X, y):
        (private / f"fitted by {os.getpid()}").touch()
        self.rate = (y["event"] == 1).sum() / y["duration"].sum()

    def predict_cumulative_incidence(self, X, times):
        rates = self.rate * np.exp((X["age"] - 70) / 5 + noise * np.random.normal(size=len(X)))
        return 1 - np.exp(-np.outer(rates, times))


study.add_rival("Guess", Guess())
(private / "kernel").write_text(str(os.getpid()))
"""
SMALL = {"folds": 2, "stability_refits": 2}


def results(file):
    files = [*file.parent.glob("release/tables/*"), *file.parent.glob("release-export/*/*.csv")]
    files += [file.parent / "private" / "predictions.csv"]
    return {str(path.relative_to(file.parent)): path.read_bytes() for path in files}


def test_a_study_is_the_same_on_one_worker_on_three_and_on_a_cluster(
    patients, write_study, cluster
):
    places = {
        "one": {"jobs": 1},
        "three": {"jobs": 3},
        "cluster": {"scheduler": cluster.scheduler_address},
    }
    developed, validated = {}, {}
    for name, where in places.items():
        file = write_study(patients(500), name, **SMALL)
        write_notebooks(file.parent / "notebooks")
        (file.parent / "notebooks" / "00_rival.py").write_text(RIVAL)
        run_study(file, **where)
        developed[name], private = results(file), file.parent / "private"
        in_the_kernel = private / f"fitted by {(private / 'kernel').read_text()}"
        assert list(private.glob("fitted by *"))
        assert name == "three" or in_the_kernel.exists() == (name == "one")

        other = write_study(patients(500, seed=1), f"{name} elsewhere", folds=2)
        validate_model(private / "model", other, **where)
        validated[name] = results(other)
    assert b"Guess" in developed["one"]["private/predictions.csv"] and len(developed["one"]) > 30
    assert b"misscvae_updated" in validated["one"]["private/predictions.csv"]
    for found in developed, validated:
        assert found["one"] == found["three"] == found["cluster"]


def test_a_run_fits_the_censoring_model_once_and_says_first_what_it_needs(
    patients, write_study, quick_methods, no_kernels, monkeypatch, capsys
):
    calls, fit = [], metrics.fit_censoring

    def counted(duration, *rest, **weights):
        calls.append(len(duration))
        return fit(duration, *rest, **weights)

    monkeypatch.setattr(metrics, "fit_censoring", counted)
    run_study(file := write_study(patients(500), **SMALL))
    assert calls == [500]
    said = capsys.readouterr().out
    assert 0 < said.index("500 people, and 8 jobs to run, with one worker") < said.index("Running")
    fits = len(quick_methods)
    run_study(file)
    assert len(quick_methods) == fits and "no fit to run" in capsys.readouterr().out
