"""A rival is the same model in a worker as in its notebook."""

import importlib
import sys

import numpy as np
import pytest
import sklearn

from misscvae_lite.runner import Runner

HELPER = """
from pathlib import Path

import numpy as np
import sklearn

RISK = 0.5

class Constant:
    def fit(self, X, y):
        self.more = float(Path("more.txt").read_text()) * sklearn.get_config()["working_memory"]

    def predict_cumulative_incidence(self, X, times):
        return np.full((len(X), len(times)), RISK + self.more)
"""


@pytest.fixture
def study(patients, open_study, tmp_path, monkeypatch):
    opened = open_study(patients(300), folds=2)
    monkeypatch.chdir(tmp_path)
    (tmp_path / "more.txt").write_text("0")
    return opened


def risks(study, label, model):
    study.add_rival(label, model)
    found = study.predictions(study.main, [label])[label].risk(study.main.horizon.time)
    return set(np.round(found, 4))


def in_a_notebook(**variables):
    exec(HELPER, names := {"__name__": "__main__"})
    names.update(variables)
    return names


def test_a_rival_has_the_notebooks_variables_and_modules_as_they_are_now(
    cluster, study, tmp_path, monkeypatch
):
    (tmp_path / "helper.py").write_text(HELPER)
    monkeypatch.syspath_prepend(tmp_path)
    helper, notebook = importlib.import_module("helper"), in_a_notebook()
    (tmp_path / "more.txt").write_text("0.001")
    for runner in Runner(2), Runner(1), Runner(scheduler=cluster.scheduler_address):
        study.runner = runner
        for names in notebook, vars(helper):
            for risk in 0.1, 0.2:
                names["RISK"] = risk
                with sklearn.config_context(working_memory=7):
                    assert risks(study, "Mine", names["Constant"]()) == {round(risk + 0.007, 4)}
    del sys.modules["helper"]


def test_a_rival_that_cannot_be_sent_is_fitted_here(study, tmp_path):
    study.runner = Runner(2)
    with (tmp_path / "log").open("w") as log:
        names = in_a_notebook(log=log)
        exec("Constant.note = lambda self: log.write('fitted')", names)
        with pytest.warns(UserWarning, match="fitted here"):
            assert risks(study, "Mine", names["Constant"]()) == {0.5}
        (model := names["Constant"]()).log = log
        with pytest.raises(ValueError, match="needs a copy of 'Mine'.*in its `fit`"):
            study.add_rival("Mine", model)


def test_a_file_that_a_rival_cannot_read_is_named(study, tmp_path):
    (tmp_path / "more.txt").unlink()
    with pytest.raises(OSError, match="Constant: .*No such file.*more.txt"):
        study.add_rival("Mine", in_a_notebook()["Constant"]())
