"""scikit-learn's conventions, and scikit-survival's form of `y`."""

import numpy as np
import pandas as pd
import pytest
import torch
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import check_estimator

from misscvae_lite import Meaning, MissCVAE

NOT_AN_ARRAY = "check_sample_weights_not_an_array"  # its stand-in refuses NumPy's functions


class OnOneTarget(MissCVAE):
    """scikit-learn's checks pass one number per row as `y`, which this takes as a time of death."""

    def fit(self, X, y):
        every_column = (
            [str(name) for name in pd.DataFrame(X)]
            if isinstance(X, np.ndarray) and X.ndim == 2
            else []
        )
        return super().fit(X, self._survival(y), meaning=Meaning(known_at_start=every_column))

    def score(self, X, y):
        return super().score(X, self._survival(y))

    @staticmethod
    def _survival(y):
        if y is None:
            return None
        times = 1 + np.abs(np.asarray(y, dtype=float).ravel())
        return np.rec.fromarrays([np.ones(len(times), bool), times], names="event,time")


def failures(estimator):
    results = check_estimator(estimator, on_fail=None)
    assert len(results) > 30
    return {r["check_name"]: r["exception"] for r in results if r["status"] == "failed"}


@pytest.mark.filterwarnings("ignore")
def test_every_check_passes_once_y_is_a_survival_outcome():
    assert failures(OnOneTarget(n_networks=1, verbose=False)) == {}


@pytest.mark.filterwarnings("ignore")
def test_the_checks_that_cannot_apply_are_listed_and_fail_only_for_their_y(root):
    page = (root / "book/reference/api.md").read_text(encoding="utf-8")
    for name, error in failures(MissCVAE(verbose=False)).items():
        assert f"`{name}`" in page
        said = (
            "Don't want to call array_function" if name == NOT_AN_ARRAY else "y must be a DataFrame"
        )
        assert said in f"{error} {error.__cause__ or error.__context__}"


def test_a_structured_y_and_no_grad_give_the_same_model(cohort, fit):
    X, y = cohort
    structured = np.rec.fromarrays([y["event"] > 0, y["duration"]], names="Status,Survival_in_days")
    with torch.no_grad():
        model = fit(X, np.asarray(structured))
    expected = fit(X, y)
    np.testing.assert_array_equal(model.predict(X), expected.predict(X))
    assert model.score(X, structured) == expected.score(X, y)


def test_a_pipeline_predicts_and_a_random_state_seeds(cohort, tmp_path):
    X, y = cohort[0][["age", "creatinine"]], cohort[1].set_axis(cohort[1].index[::-1] + 7)
    scores = []
    for _ in range(2):
        model = MissCVAE(n_networks=1, verbose=False, random_state=np.random.RandomState(3))
        scores.append(make_pipeline(StandardScaler(), model).fit(X, y).predict(X))
    np.testing.assert_array_equal(*scores)
    assert scores[0].shape == (600,) and np.corrcoef(scores[0], X["age"])[0, 1] > 0.5
    model.save(tmp_path)
    assert MissCVAE.load(tmp_path).random_state is None


def test_indexes_that_disagree_stop_the_fit(cohort, fit):
    X, y = cohort
    with pytest.raises(ValueError, match="different indexes"):
        fit(X[1:], y[1:].reset_index(drop=True))
