"""Sampling weights and copies of a row, from the command line."""

import shlex

import numpy as np
import pandas as pd
import pytest

from misscvae_lite import MissCVAE
from misscvae_lite.cli import main

FIT = "--duration years --event died --time-unit years --id patid"


def run(command):
    return main(shlex.split(command))


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    """Every death within five years, and a tenth of the rest. The true risk is 1 - exp(-5 / 60)."""
    folder, rng = tmp_path_factory.mktemp("design"), np.random.default_rng(0)
    time = rng.exponential(60, 4000)
    table = pd.DataFrame({"x": rng.normal(size=4000), "years": time.clip(max=5), "died": time < 5})
    table = table.assign(patid=table.index, died=table["died"] * 1, f=np.where(time < 5, 1, 10))
    table[(time < 5) | (table.index % 10 == 0)].to_csv(folder / "sample.csv", index=False)
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(folder)
        assert run(f"fit sample.csv {FIT} --weight F --out model") == 0
    return folder


@pytest.fixture
def table(folder, monkeypatch):
    monkeypatch.chdir(folder)
    return pd.read_csv("sample.csv")


def risk(model, table):
    return MissCVAE.load(model).predict_cumulative_incidence(table[["x"]], [5]).mean()


def test_a_weighted_model_gives_the_populations_risk_and_predict_ignores_the_weights(table):
    table.assign(f="not known").to_csv("new.csv", index=False)
    assert run("predict model new.csv --times 5 --out risks.csv") == 0
    assert pd.read_csv("risks.csv")["risk_5"].mean() == pytest.approx(0.08, abs=0.01)


@pytest.mark.parametrize("options", ["", "--drop f"])
def test_weights_that_are_not_declared_stop(table, capsys, options):
    assert run(f"fit sample.csv {FIT} {options} --out other") == 1
    assert "name it with --weight" in capsys.readouterr().err


def test_a_blank_weight_is_named(table, capsys):
    table.assign(f=table["f"].mask(table.index == 3)).to_csv("blank.csv", index=False)
    assert run(f"fit blank.csv {FIT} --weight f --out other") == 1
    assert "'f' must be a number above 0" in capsys.readouterr().err


def test_update_never_ignores_weights(table, capsys):
    assert run("update model sample.csv --out same") == 0
    assert "Estimates are weighted by 'f'" in capsys.readouterr().out
    assert risk("same", table) == pytest.approx(0.08, abs=0.01)
    table.rename(columns={"f": "g"}).to_csv("renamed.csv", index=False)
    assert run("update model renamed.csv --out other") == 1
    assert "would be ignored. To use them, name it with --weight" in capsys.readouterr().err
    assert run("update model renamed.csv --weight g --out other") == 0
    assert risk("other", table) == pytest.approx(risk("same", table))


def test_a_doubled_table_gives_the_same_model_and_says_so(table, capsys):
    pd.concat([table, table]).to_csv("doubled.csv", index=False)
    assert run(f"fit doubled.csv {FIT} --weight f --out doubled") == 0
    said = capsys.readouterr().out
    assert f"leaves {len(table):,} people" in said
    assert "Estimates are weighted by 'f'" in said
    assert risk("doubled", table) == pytest.approx(risk("model", table), rel=1e-4)
