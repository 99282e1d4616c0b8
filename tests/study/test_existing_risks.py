"""Columns of existing risks, as people really save them."""

import numpy as np
import pandas as pd
import pytest
import yaml

from misscvae_lite import metrics
from misscvae_lite.study.design import EXISTING_RISKS, Design

HORIZON = 1000


@pytest.fixture
def table(patients):
    """People with their true risk, per 100, but for the competing deaths."""
    people = patients(600)[["patid", "age", "duration", "event"]]
    hazard = np.exp((people["age"] - 70) / 5) / 3000
    return people.assign(risk=(100 * -np.expm1(-hazard * HORIZON)).round(1))


@pytest.fixture
def open_csv(tmp_path):
    def open_(table, scale="percent", model=EXISTING_RISKS, sep=",", joined=False, **data):
        data |= {"format": "table", "path": "t.csv", "id": "patid", "time_unit": "days"}
        column = {"Old": {"column": "Risk", "horizon": HORIZON, "scale": scale}}
        study = {"data": data, "analysis": {"existing_risks": column}}
        if joined:
            table[["patid", "risk"]][::-1].to_csv(tmp_path / "risks.csv", sep=sep, index=False)
            table = table.drop(columns="risk")
            study["joined"] = {"file": "risks.csv", "columns": ["risk"]}
        table.to_csv(tmp_path / "t.csv", sep=sep, index=False)
        (tmp_path / "study.yml").write_text(yaml.safe_dump(study))
        return Design(tmp_path / "study.yml", model)

    return open_


def read(study):
    return study.predictions(study.main, ["Old"])["Old"].risk(HORIZON)


@pytest.mark.parametrize(
    "form, mark, options",
    [
        ("{}%", ".", {}),
        ("{} %", ",", {"sep": ";"}),
        ("{}\u00a0%", ",", {}),
        ("{}%", ".", {"scale": "proportion"}),
        ("{}%", ".", {"joined": True}),
        ("{}%", ".", {"model": None}),
    ],
)
def test_a_percent_sign_is_read(table, open_csv, form, mark, options):
    written = table["risk"].map(lambda risk: form.format(risk).replace(".", mark))
    written[:3] = ["", "NA", "%"]
    study = open_csv(table.assign(risk=written), **options)
    expected = table["risk"].mask(table.index < 3) / 100
    pd.testing.assert_series_equal(read(study), expected, check_names=False)
    assert study.cohort.predictors == ["age"]


def test_a_code_for_no_risk_may_stand_among_percentages(table, open_csv):
    written = (table["risk"].astype(str) + "%").mask(table.index < 5, "not done")
    study = open_csv(table.assign(risk=written), missing={"risk": "not done", "age": 999})
    assert read(study).isna().sum() == 5


@pytest.mark.parametrize(
    "cell, message",
    [("0.35", "has no percent sign, and other risks do"), (">99%", "is not a number")],
)
def test_a_doubtful_cell_among_percentages_is_named(table, open_csv, cell, message):
    written = (table["risk"].astype(str) + "%").mask(table.index == 5, cell)
    with pytest.raises(ValueError, match=f"t.csv, line 7, column 'risk': .* {message}"):
        open_csv(table.assign(risk=written))


@pytest.mark.parametrize(
    "survival, options",
    [
        (lambda risk: 100 - risk, {}),
        (lambda risk: 100 - risk, {"model": None}),
        (lambda risk: 1 - risk / 100, {"scale": "proportion"}),
        (lambda risk: (100 - risk).round(1).astype(str) + "%", {}),
        (lambda risk: 100 - risk / 10, {}),  # from a model whose risks are far too low
        (lambda risk: (100 - risk) ** 4 / 100**3, {}),  # and from one whose risks are too high
    ],
)
def test_the_chance_of_surviving_does_not_pass_for_a_risk(table, open_csv, survival, options):
    with pytest.raises(ValueError, match="Old: column 'risk' seems to be the chance of surviving"):
        open_csv(table.assign(risk=survival(table["risk"])), **options)


@pytest.mark.parametrize("low, high", [(0, 100), (0, 10), (50, 90)])
def test_a_useless_score_is_still_scored(table, open_csv, low, high):
    useless = np.random.default_rng(low + high).uniform(low, high, len(table))
    risk = read(open_csv(table.assign(risk=useless)))
    c = metrics.c_index(risk, table["duration"], table["event"], HORIZON)
    assert c.value == pytest.approx(0.5, abs=0.06)
