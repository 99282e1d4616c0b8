"""A study puts its own rules into words, and hands them to its model."""

import pytest
import yaml

from misscvae_lite.baselines import make_method
from misscvae_lite.cprd import build_cohort, load_study, write_synthetic_extract
from misscvae_lite.report.new import STUDIES, _template


@pytest.fixture(scope="module")
def build(tmp_path_factory):
    write_synthetic_extract(folder := tmp_path_factory.mktemp("described"), 1500)

    def build(name, **changes):
        study = yaml.load(_template(f"studies/{name}.yml"), yaml.BaseLoader)
        for section, keys in changes.items():
            study[section] |= keys
        (folder / "study.yml").write_text(yaml.safe_dump(study, sort_keys=False))
        return build_cohort(load_study(folder / "study.yml"), progress=False)

    build.folder = folder
    return build


@pytest.mark.parametrize("name", STUDIES)
def test_every_predictor_of_a_shipped_study_is_explained(build, name):
    cohort = build(name)
    meaning = cohort.meaning
    for predictor in cohort.predictors:
        assert meaning.titles[predictor] or predictor in ("age", "sex")
        assert predictor in meaning.help or predictor in meaning.formulas
    assert meaning.level("deprivation", 5) == "5 (most deprived)"
    assert not meaning.exclusions(cohort.table).any()


def test_a_model_states_and_keeps_its_studys_exclusions(build):
    cohort = build("cvd", outcome={"censor_at": ["statin"]})
    some = cohort.X[["age", "t2d", "antihypertensive"]]
    model = make_method("cox").fit(some, cohort.y, meaning=cohort.meaning)
    account = model.meaning_.account()
    assert "statin treatment or cardiovascular disease" in account["Excluded"]
    assert account["Censoring"].startswith("A first record of statin treatment")
    assert account["Censoring"].endswith("the end of the linked data on 31 March 2021.")
    rule = model.meaning_.help["antihypertensive"]
    assert "in the 28 days up to the index date" in rule and "at least 2 days" in rule
    risks = model.predict_table(some[:3].assign(cvd=[0, 1, 0], statin=[0, 0, 1]), [365])
    assert risks["risk_365"].notna().tolist() == [True, False, False]


def test_a_predictor_that_is_named_for_an_exclusion_turns_no_member_away(build):
    later = {"treatments": [{"statin": {"window_days": [1, 365]}}]}
    cohort = build("cvd", predictors=later)
    assert cohort.X["statin"].any() and cohort.meaning.without == ["cvd"]
    assert "statin treatment by the index date" in cohort.meaning.account()["Excluded"]


def test_a_dictionary_may_not_contradict_the_study(build):
    path = build.folder / "dictionary.csv"
    original = path.read_text()
    path.write_text("name,unit\nHbA1c,%\n")
    with pytest.raises(ValueError, match="dictionary.csv.*'hba1c' has another unit"):
        build("cvd")
    path.write_text(original)
