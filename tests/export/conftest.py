"""Exported models of each kind, with the patients on whom to compare their scorers."""

import os
import shutil
import subprocess
from functools import cache
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest

from misscvae_lite import Meaning
from misscvae_lite.baselines import make_method
from misscvae_lite.data import load_pbc, load_support2
from misscvae_lite.export import export_model
from misscvae_lite.simulation import Simulator

MARKUP = '</script><img src=x onerror="document.title=1"> & "né"'
MEANING = Meaning(
    time_unit="years",
    causes=["stroke <b>", "death"],
    id="patid",
    units={"hba1c": "mmol/mol"},
    ranges={"hba1c": [20, 195], "hdl": [0.2, 10], "ratio": [0.5, 30]},
    conversions={"hba1c": [[10.929, -23.5]]},
    missing={"bmi": ["-9"], "=group": ["refused"]},
    eligible={"age": [40, 89], "country": ["England", "Wales"]},
    formulas={
        "ratio": "chol / hdl",
        "odd": """ifelse(sex != 'male' and not 50 < age <= 70, -ln(age) ^ 2, max(sqrt(age), 8, +1))
            + coalesce(hdl, exp(0) - abs(-1)) * (log10(age) >= 1.8 or age == 45)""",
    },
)


def clinic(n=1200, seed=100, site=None):
    """Every kind of column, on real scales, with names and labels that could be taken for code."""
    data, rng = (site or Simulator(competing=0.5)).sample(n, seed), np.random.default_rng(seed)
    z, X = data.X, pd.DataFrame({"patid": [f"0{i:018}" for i in range(n)]})
    X["age"] = (64 + 9 * z["age"]).clip(40, 89).round()
    X["hba1c"], X["bmi"] = 42 * np.exp(0.2 * z["hba1c"]), 27 + 4 * z["bmi"]
    X["chol"], X["hdl"] = 5 + z["chol"].clip(-3), 1.4 * np.exp(0.2 * z["alb"])
    X["crp"], X["visits"] = 3 * np.exp(z["crp"]), (3 + z["comorbidity"]).round().clip(0)
    X["sex"], X["country"] = rng.choice(["female", "male"], n), "England"
    X["=group"] = rng.choice(np.array(["+ve", "01", "H33..", MARKUP, None]), n)
    X["smoker"], X["ventilated"] = (z["sbp"] > 0.5) * 1.0, np.where(z["hb"].isna(), 1.0, np.nan)
    X = X.round(2).assign(ratio=lambda X: X["chol"] / X["hdl"])
    age, first = X["age"], (X["sex"] != "male") & ~X["age"].between(50, 70, "right")
    X["odd"] = np.where(first, -(np.log(age) ** 2), np.sqrt(age).clip(8))
    X["odd"] += X["hdl"].fillna(0) * ((np.log10(age) >= 1.8) | (age == 45))
    return X, data.y


AWKWARD = [
    {"age": 39.9}, {"age": 89.9}, {"age": np.nan}, {"country": "Scotland"}, {"country": " wales"},
    {"hba1c": 7.5}, {"hba1c": 500}, {"hba1c": 190}, {"bmi": -9}, {"bmi": 999}, {"bmi": 400},
    {"bmi": 0}, {"crp": -1}, {"crp": 1e6}, {"visits": 2.5}, {"visits": 40}, {"visits": np.nan},
    {"sex": "FEMALE "}, {"sex": "other"}, {"sex": None}, {"=group": "1"}, {"=group": "refused"},
    {"=group": "new"}, {"=group": "+VE."}, {"smoker": 7}, {"smoker": np.nan}, {"ventilated": 0},
    {"chol": 6, "hdl": 1, "ratio": 2}, {"hdl": np.nan, "ratio": 4}, {"hdl": 0, "ratio": np.nan},
    {"chol": 9, "hdl": 0.2},
    dict.fromkeys(["hba1c", "bmi", "chol", "hdl", "crp", "ratio", "odd", "=group"], np.nan),
]  # fmt: skip


def _on_clinic(method, change=lambda model: model):
    X, y = clinic()
    predictors = X.drop(columns=["hdl", "country"])
    model = change(make_method(method).fit(predictors, y, meaning=MEANING.of(predictors)))
    awkward = [X.iloc[i].to_dict() | {"odd": np.nan} | row for i, row in enumerate(AWKWARD)]
    return model, pd.concat([pd.DataFrame(awkward), X[100:300]], ignore_index=True), ["0.5", "10"]


def _changed(model):
    X, y = clinic(3000, 101, Simulator(competing=0.5, scale=30.0).shifted(2))
    model = model.adapt(X).update(X, y).recalibrated(0.8, 1.2)
    assert len(model.changes_) == 3
    return model


def _on_real(method, load, times, **settings):
    X, y = (part[:2500] for part in load())
    return make_method(method).set_params(**settings).fit(X, y), X[::6], times


def _on_a_sample():
    """Everyone with the outcome, and a third of the rest."""
    X, y = clinic(2400)
    X = X[["patid", "age", "hba1c", "visits", "sex", "smoker"]]
    sample = X.assign(stands_for=np.where(y["event"] == 1, 1, 3))[
        (y["event"] == 1) | (X.index % 3 == 0)
    ]
    meaning = Meaning(id="patid", weight="stands_for", time_unit="years")
    model = make_method("misscvae").fit(sample, y.loc[sample.index], meaning=meaning)
    return model, sample[:100], ["10"]


def _on_labels():
    """Names and labels that R's own reader changes."""
    X, y = clinic(600)
    rng = np.random.default_rng(0)
    X = X[["patid", "age", "smoker", "bmi"]].rename(columns={"bmi": "2nd BMI (kg/m²)"})
    X["sex"] = np.where(y["event"] == 1, rng.choice(list("FMM"), 600), rng.choice(list("FFM"), 600))
    X["grade"] = pd.Categorical(rng.choice(["01", "1", "02", "1e3", "né"], 600))
    meaning = Meaning(id="patid", time_unit="years")
    return make_method("cox").fit(X, y, meaning=meaning), X[:40], ["10"]


DESCRIBED = Meaning(
    id="patid",
    time_unit="years",
    causes=["mi", "death"],
    titles={"ttbl": "Total bilirubin", "mi": "Heart attack", "t2d": f"Diabetes {MARKUP}"},
    units={"ttbl": "mg/dL"},
    help={"ttbl": f"The last result {MARKUP}"},
    ranges={"ttbl": [0.1, 60], "pain": [0, 4]},
    levels={
        "race": {"1": "White", "2": "Black", "3": MARKUP, "4": "Rare Isle"},
        "deprivation": {"1": "Least deprived", "5": "Most deprived"},
    },
    start="Risks run from the first visit",
    censoring=["a transplant"],
    included=["Outpatients"],
    excluded=[f"Prisoners {MARKUP}"],
    without=["statin"],
    requires=["t2d", "gout", "asthma"],
    at_least=2,
)


def _on_described():
    """Labels, scales, a count, and histories of which only one is a predictor."""
    (X, y), rng = clinic(800), np.random.default_rng(0)
    X = X[["patid", "age", "visits"]].assign(
        ttbl=(X["hba1c"] / 20).clip(1.5, 3),
        race=pd.Categorical(rng.choice(["1", "2", "3"], 800)),
        deprivation=rng.integers(1, 6, 800),
        pain=rng.integers(0, 4, 800),
        t2d=rng.integers(0, 2, 800),
    )
    model = make_method("cox").fit(X, y, meaning=DESCRIBED)
    X = X[:200].assign(
        statin=rng.choice(np.array(["no", "N", "0", "Yes", "TRUE", None]), 200),
        gout=rng.choice([0, 1, np.nan], 200),
        asthma=rng.choice([0, 1], 200),
    )
    odd = [{"ttbl": 0.5}, {"ttbl": 50}, {"deprivation": 6}, {"deprivation": 2.5}, {"visits": 45}]
    rows = [X.iloc[0].to_dict() | {"statin": "no", "t2d": 1, "gout": 1} | row for row in odd]
    return model, pd.concat([pd.DataFrame(rows), X], ignore_index=True), ["10"]


KINDS = {
    "described": _on_described,
    "labels": _on_labels,
    "weighted": _on_a_sample,
    "default": lambda: _on_clinic("misscvae"),
    "default, changed": lambda: _on_clinic("misscvae", _changed),
    "spline Cox, changed": lambda: _on_clinic("spline_cox", _changed),
    "Cox": lambda: _on_clinic("cox"),
    "default, SUPPORT": lambda: _on_real("misscvae", load_support2, ["3", "180"]),
    "spline Cox, PBC": lambda: _on_real("mice_spline_cox", load_pbc, ["1826"], n_imputations=2),
    "factors alone, PBC": lambda: _on_real(
        "misscvae", load_pbc, ["1826"], values_to_head=False, mask_to_head=False
    ),
    "one complete column": lambda: _on_real(
        "mean_cox", lambda: (load_pbc()[0][["age"]], load_pbc()[1]), ["1826"]
    ),
}


@pytest.fixture(scope="session")
def export(tmp_path_factory):
    @cache
    def make(kind):
        model, patients, times = KINDS[kind]()
        export_model(model, times, folder := tmp_path_factory.mktemp("an export"))
        return SimpleNamespace(model=model, patients=patients, times=times, folder=folder)

    return make


@pytest.fixture(params=KINDS)
def exported(request, export):
    return export(request.param)


@pytest.fixture(scope="session")
def rscript():
    if not shutil.which("Rscript"):
        pytest.skip("R was not tested: no Rscript was found")

    def run(*arguments, environment=None, **options):
        command, variables = ["Rscript", *map(str, arguments)], os.environ | (environment or {})
        return subprocess.run(command, capture_output=True, text=True, env=variables, **options)

    return run


@pytest.fixture(scope="session")
def score_in_r(rscript):
    """Score many files in one R process. Each gives its risks, or the message that stopped it.

    `options` has, for each file, further arguments of `score` as R code.
    """

    def score(folder, files, reader="", locale="C.UTF-8", options=None):
        for file, code in zip(files, options or [""] * len(files), strict=True):
            file.with_suffix(".options").write_text(f"list({code})\n", "utf-8")
        script = Path(__file__).with_name("score_each.R")
        done = rscript(script, folder, reader or "command", *files, environment={"LC_ALL": locale})
        assert done.returncode == 0 and not done.stderr, done.stderr
        return [
            stop.read_text("utf-8")
            if (stop := file.with_suffix(".stop")).exists()
            else pd.read_csv(file.with_suffix(".risks"), dtype={"patid": str}).fillna({"note": ""})
            for file in files
        ]

    return score
