import shutil
from pathlib import Path

import pandas as pd
import pytest

import misscvae_lite
from misscvae_lite.baselines import make_method
from misscvae_lite.cprd import build_cohort, load_study, synthetic, write_synthetic_extract
from misscvae_lite.study.design import Design

STUDIES = Path(misscvae_lite.__file__).parent / "templates" / "studies"


@pytest.fixture(scope="module")
def made(tmp_path_factory):
    folder = tmp_path_factory.mktemp("synthetic")
    shutil.copytree(STUDIES, folder, dirs_exist_ok=True)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(synthetic, "SET_SIZE", 2000)
        return folder, write_synthetic_extract(folder, 4000, seed=3)


def test_the_true_cohort_is_recovered_from_dirty_files(made):
    folder, truth = made
    cohort = build_cohort(load_study(folder / "cvd.yml"), progress=False)
    pd.testing.assert_frame_equal(cohort.table, truth, check_dtype=False)
    assert cohort.cleaning.drop(columns=["test", "at_limit"]).sum().min() > 0
    assert cohort.codelists[["family_history", "undated", "before_birth"]].sum().min() > 0


@pytest.fixture(scope="module")
def gold(tmp_path_factory):
    folder = tmp_path_factory.mktemp("gold")
    for study in STUDIES.glob("*.yml"):
        text = study.read_text(encoding="utf-8").replace("format: aurum", "format: gold")
        (folder / study.name).write_text(text, encoding="utf-8")
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(synthetic, "SET_SIZE", 2000)
        write_synthetic_extract(folder, 4000, seed=3, format="gold")
    return folder


@pytest.mark.parametrize("name", ["cvd", "ckd"])
def test_the_same_lives_give_the_same_cohort_in_aurum_and_gold(made, gold, name):
    in_aurum = build_cohort(load_study(made[0] / f"{name}.yml"), progress=False)
    in_gold = build_cohort(load_study(gold / f"{name}.yml"), progress=False)
    assert len(in_gold.table) > 500 and in_gold.synthetic
    pd.testing.assert_frame_equal(in_gold.table, in_aurum.table)


def test_a_model_developed_in_aurum_is_validated_in_gold(made, gold, tmp_path):
    cohort = build_cohort(load_study(made[0] / "cvd.yml"), progress=False)
    model = make_method("spline_cox").fit(cohort.X, cohort.y, meaning=cohort.meaning)
    model.save(tmp_path / "model")
    study = Design(gold / "cvd.yml", model=tmp_path / "model")
    horizon, found = study.main.horizon.time, study.predictions(study.main)[study.judged]
    expected = model.predict_table(cohort.table, [horizon]).filter(like="risk").iloc[:, 0]
    assert found.people["id"].tolist() == cohort.table["patid"].tolist()
    assert found.risk(horizon).to_numpy() == pytest.approx(expected.to_numpy(), abs=1e-5)


def test_losing_the_last_part_stops_the_run(made, tmp_path):
    lost = shutil.ignore_patterns("*set2_Extract_Observation_003.zip")
    shutil.copytree(made[0], tmp_path / "study", ignore=lost)
    with pytest.raises(ValueError, match="patients in a row have no observation"):
        build_cohort(load_study(tmp_path / "study/cvd.yml"), progress=False)


def test_gaps_are_informative_and_regions_differ(made):
    _, truth = made
    tested = truth["creatinine"].notna()
    events = truth["event"] > 0
    assert events[tested].mean() > events[~tested].mean() + 0.08
    share = tested.groupby(truth["region"]).mean()
    assert share["London"] > share["North East"] + 0.04
    assert set(truth["event"]) == {0, 1, 2}


@pytest.mark.parametrize(("name", "causes"), [("ckd", ["ckd", "death"]), ("mortality", ["death"])])
def test_the_other_studies_run_on_it(made, name, causes):
    cohort = build_cohort(load_study(made[0] / f"{name}.yml"), progress=False)
    assert (len(cohort.tests), cohort.causes) == (28, causes)
    assert cohort.X[cohort.tests].notna().mean().between(0.1, 0.9).all()
    assert cohort.cleaning["implausible"].sum() < 0.01 * cohort.cleaning["used"].sum()


@pytest.mark.parametrize("name", ["cvd", "ckd", "mortality"])
@pytest.mark.parametrize("release", ["0.1.0", "0.2.1", "0.3.0"])
def test_the_studies_of_earlier_releases_still_run(made, release, name):
    old = shutil.copy(
        Path(__file__).parent / f"studies_of_{release}/{name}.yml", made[0] / "old.yml"
    )
    cohort = build_cohort(load_study(old), progress=False)
    assert len(cohort.table) > 500 and cohort.y["event"].eq(1).sum() > 50


@pytest.mark.parametrize("kind", ["deaths", "hospital", "deprivation", "eligibility"])
def test_losing_the_last_linked_file_stops_the_run(made, tmp_path, kind):
    shutil.copytree(made[0], tmp_path / "study", ignore=shutil.ignore_patterns(f"{kind}_2.txt"))
    with pytest.raises(ValueError, match=f"missing or cut short.*{kind}_1.txt"):
        build_cohort(load_study(tmp_path / "study/cvd.yml"), progress=False)


def test_kidney_disease_is_found_by_results_before_any_code(made):
    study = made[0] / "ckd.yml"
    coded = study.with_name("coded.yml")
    coded.write_text(study.read_text().replace("[ckd, low_egfr]", "[ckd]"))
    both, codes = (build_cohort(load_study(f), progress=False).table for f in (study, coded))
    rows = both.merge(codes, on="patid", suffixes=("", "_coded"))
    cases = rows[rows["event"] == 1]
    # The made-up practices code 60% of cases, 200 days on; the retest comes at 100 to 190 days.
    assert 0.5 < (cases["event_coded"] == 1).mean() < 0.7
    delay = (cases["duration_coded"] - cases["duration"])[cases["event_coded"] == 1]
    assert delay.between(10, 110).mean() > 0.9


def test_a_seed_fixes_every_byte_and_nothing_is_overwritten(tmp_path):
    contents = []
    for name in "ab":
        write_synthetic_extract(tmp_path / name, 1)
        contents.append([f.read_bytes() for f in sorted((tmp_path / name).rglob("*.*"))])
    assert contents[0] == contents[1]
    with pytest.raises(FileExistsError):
        write_synthetic_extract(tmp_path / "a", 1)
