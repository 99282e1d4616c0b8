"""A fitted model works out its derived predictors, and does not take one that contradicts them."""

import numpy as np
import pandas as pd
import pytest

from misscvae_lite import Meaning
from misscvae_lite.baselines import load_model, make_method
from misscvae_lite.cli import main
from misscvae_lite.data import formulas

MEANING = Meaning(
    formulas={"ratio": "Chol / HDL", "score": "ratio * ifelse(sex == 'female', 2, 1)"},
    ranges={"hdl": [0.2, 10]},
)


@pytest.fixture(scope="module")
def table():
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"chol": rng.uniform(3, 8, 500), "hdl": rng.uniform(1, 2, 500)})
    X = X.mask(rng.random(X.shape) < 0.2).assign(sex=["female", "male"] * 250)
    X["ratio"] = X["chol"] / X["hdl"]
    X["score"] = X["ratio"] * np.where(X["sex"] == "female", 2, 1)
    return X.assign(duration=rng.exponential(20 / X["score"].fillna(5)), event=1)


@pytest.fixture(scope="module")
def folder(table, tmp_path_factory):
    X, y, folder = (
        table[["chol", "sex", "score"]],
        table[["duration", "event"]],
        tmp_path_factory.mktemp("m"),
    )
    make_method("cox").fit(X, y, meaning=MEANING.of(X)).save(folder)
    return folder


def test_raw_values_and_derived_ones_give_the_same_risks(table, folder, tmp_path):
    model = load_model(folder)
    expected = model.predict_table(table[["chol", "sex", "score"]], [2])
    pd.testing.assert_frame_equal(model.predict_table(table[["chol", "sex", "hdl"]], [2]), expected)
    table[["chol", "sex", "hdl"]].rename(columns=str.upper).to_csv(
        tmp_path / "raw.csv", index=False
    )
    main(f"predict {folder} {tmp_path}/raw.csv --times 2 --out {tmp_path}/risks.csv".split())
    np.testing.assert_allclose(pd.read_csv(tmp_path / "risks.csv")["risk_2"], expected["risk_2"])
    with pytest.raises(ValueError, match="absent: 'score'"):
        model.predict(table[["chol", "sex"]])


def test_a_formula_is_not_parsed_again_for_each_prediction(table, folder, monkeypatch):
    model, X = load_model(folder), table[["chol", "sex", "hdl"]]
    expected = model.predict(X)
    monkeypatch.setattr(formulas, "parse", lambda text: pytest.fail(f"parsed {text}"))
    np.testing.assert_array_equal(model.predict(X), expected)


def test_a_contradiction_is_marked_and_the_inputs_win(folder):
    rows = pd.DataFrame({"chol": 6.0, "hdl": [1.5, 1.5, 1.5, np.nan, 150], "sex": "Female"})
    rows["score"] = [8, 8.1, 3, 8, 8]
    found = load_model(folder).predict_table(rows, [2])
    assert np.ptp(found["risk_2"]) < 1e-9
    assert [note[8:22] for note in found["note"]] == [
        "",
        "",
        "score' contrad",
        "",
        "hdl' is implau",
    ]
    assert np.ptp(load_model(folder).trusting("score").predict(rows)) > 0.01
