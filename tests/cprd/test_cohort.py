"""Saving and loading a cohort."""

import dataclasses
import shutil
from pathlib import Path

import pandas as pd
import pytest

from misscvae_lite.cprd import Cohort, write_cohort
from misscvae_lite.data.meaning import Meaning

CASES = Path(__file__).with_name("cases")


@pytest.mark.parametrize("name", ["cohort.parquet", "cohort.csv"])
def test_a_saved_cohort_loads_as_it_was(cases, tmp_path, name):
    assert not Cohort.is_saved_at(tmp_path / name)
    cases.save(tmp_path / name)
    assert Cohort.is_saved_at(tmp_path / name)
    loaded = Cohort.load(tmp_path / name)
    pd.testing.assert_frame_equal(
        loaded.table.astype({"sex": cases.table["sex"].dtype}), cases.table, check_dtype=False
    )
    assert loaded.summary() == cases.summary()
    assert loaded.categorical == ["sex"]
    assert loaded.meaning == cases.meaning
    rules = Meaning(
        time_unit="days",
        causes=["cvd", "death"],
        id="patid",
        units={"age": "years", "hba1c": "mmol/mol", "bmi": "kg/m2"},
        ranges={"hba1c": [20, 195], "bmi": [15, 100]},
        conversions={"hba1c": [pytest.approx([10.929, -10.929 * 2.15])]},
        eligible={"age": [60, 80]},
    )
    assert all(getattr(loaded.meaning, part) == fact for part, fact in vars(rules).items() if fact)


def test_the_meaning_follows_the_predictors(cases):
    meaning = dataclasses.replace(cases, predictors=["sex", "bmi"]).meaning
    assert meaning.units == {"age": "years", "bmi": "kg/m2"}
    assert meaning.eligible == {"age": [60, 80]}


@pytest.mark.parametrize("release", ["0.1.0", "0.2.1", "0.3.0", "0.7.0"])
def test_a_cohort_saved_by_an_earlier_release_loads_whole_and_can_be_replaced(
    cases, tmp_path, release
):
    path = shutil.copytree(CASES / f"saved_by_{release}", tmp_path / "old") / "cohort.parquet"
    old = Cohort.load(path)
    pd.testing.assert_frame_equal(old.table, cases.table, check_dtype=False)
    pd.testing.assert_frame_equal(old.flow, pd.read_csv(path.with_name("cohort_flow.csv")))
    assert old.cleaning["used"].tolist() == [4, 1]
    assert old.meaning.time_unit == "days"
    of_age = {"age": "years"} if release == "0.7.0" else {}
    assert old.meaning.units == {"hba1c": "mmol/mol", "bmi": "kg/m2"} | of_age
    assert (old.weight, old.weights, old.later_days, old.carried) == (None, None, 0, [])
    cases.save(path)
    assert Cohort.load(path).meaning == cases.meaning


@pytest.mark.parametrize("own", ["cvd_codelists.csv", "cvd_columns.json", "cvd.csv"])
def test_a_users_own_file_is_never_overwritten(tmp_path, own):
    (tmp_path / own).write_text("my,own\n1,2\n")
    with pytest.raises(ValueError, match=f"would replace .*{own}.*another name"):
        write_cohort(CASES / "study.yml", tmp_path / "cvd.csv")
    assert [(f.name, f.read_text()) for f in tmp_path.iterdir()] == [(own, "my,own\n1,2\n")]


def test_an_earlier_cohort_is_replaced_until_someone_edits_it(cases, tmp_path):
    for name in ("cvd.csv", "cvd.parquet", "cvd.csv"):
        cases.save(tmp_path / name)
    with (tmp_path / "cvd_flow.csv").open("a") as file:
        file.write("checked by me,,\n")
    with pytest.raises(ValueError, match="cvd_flow.csv, which .* has been edited"):
        cases.save(tmp_path / "cvd.csv")
