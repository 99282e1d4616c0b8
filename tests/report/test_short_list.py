"""A study with `analysis.at_most`: the choice is made in each fold, and again for everyone."""

import numpy as np
import pandas as pd
import pytest

from misscvae_lite import metrics
from misscvae_lite.report.run import run_study
from misscvae_lite.study import fitting
from misscvae_lite.study.settings import Analysis
from misscvae_lite.study.short_lists import lengths


def test_each_fold_chooses_from_its_own_people(patients, open_study, quick_methods, monkeypatch):
    seen, choose = [], fitting.short_list
    monkeypatch.setattr(
        fitting, "short_list", lambda X, *a, **k: seen.append(X.index) or choose(X, *a, **k)
    )
    study = open_study(patients(), horizons=[900], folds=3, at_most=3, always_keep=["SEX"])
    study.runner = type(study.runner)(1)
    study.held_out()
    assert [list(rows) for rows in seen] == [list(np.flatnonzero(t)) for t, _ in study.main.folds]
    assert len(quick_methods) >= 3 and all(set(X) == {"sex", "age", "a"} for X in quick_methods)


def test_choosing_among_noise_earns_nothing(open_study, quick_methods):
    rng = np.random.default_rng(0)
    table = pd.DataFrame(rng.integers(2, size=(300, 150))).add_prefix("flag_")
    table = table.assign(duration=rng.exponential(900, 300).round() + 1, event=1)
    study = open_study(table, horizons=[900], at_most=5)
    (at,) = study.held_out(method="misscvae")
    assert metrics.harrell_c(at.risk, *at.outcome).value < 0.55
    peeked = table[[*study.short_lists().final, "duration", "event"]]  # chosen from everyone
    (at,) = open_study(peeked, folder="peeked", horizons=[900]).held_out(method="misscvae")
    assert metrics.harrell_c(at.risk, *at.outcome).value > 0.57
    assert len({name for own in study.short_lists().folds for name in own}) > 8


def test_the_report_and_the_export_have_the_list(patients, write_study, no_kernels):
    table = patients(1500).drop(columns=["practice", "region"])
    file = write_study(table, horizons=[900], folds=2, stability_refits=2, at_most=2)
    release = run_study(file, jobs=1).parent
    assert (file.parent / "notebooks" / "06_short_list.py").exists()
    assert not (file.parent / "notebooks" / "05_later.py").exists()

    def read(name):
        return pd.read_csv(next(release.glob(f"tables/*_{name}.csv")), dtype={"Folds": str})

    chosen = read("chosen")
    assert chosen[["Predictor", "Folds"]][:2].to_numpy().tolist() == [
        ["Age", "2 of 2"],
        ["A", "2 of 2"],
    ]
    curve = read("lengths").set_index("Predictors")
    assert list(curve.index) == [1, 2, 3, 4, 6]
    assert curve.loc[1, "Uno's C, less that of all, upper"] < 0
    assert abs(curve.loc[2, "Uno's C, less that of all"]) < 0.01
    assert curve.loc[2, "Uno's C"] == read("discrimination")["Uno's C"][0]
    page = (release / "index.html").read_text("utf-8")
    assert "The final models read 2 of 6 predictors: Age; A." in page
    assert "no selection" not in page
    for model in "misscvae", "spline_cox":
        examples = file.parent / "release-export" / model / "test_patients.csv"
        assert set(pd.read_csv(examples)) & set(table) == {"a", "age"}


@pytest.mark.parametrize(
    "settings, message",
    [
        ({"at_most": 2, "always_keep": ["agee"]}, "analysis.always_keep.*'agee'"),
        ({"at_most": 1, "always_keep": ["age", "sex"]}, "Raise that to 2"),
        ({"always_keep": ["age"]}, "Add `at_most`"),
        ({"at_most": 0}, "at_most"),
    ],
)
def test_a_list_that_cannot_be_stops(patients, open_study, settings, message):
    with pytest.raises(ValueError, match=message):
        open_study(patients(), **settings)


def test_the_lengths_compared_surround_the_studys_own():
    assert lengths(Analysis(at_most=10), 35) == [1, 3, 5, 7, 10, 15, 20, 35]
    assert lengths(Analysis(at_most=4, always_keep=["a", "b", "c"]), 7) == [3, 4, 7]
    assert lengths(Analysis(at_most=10), 3) == [1, 2, 3]
