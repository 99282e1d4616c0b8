import re
from pathlib import Path

import pytest

from misscvae_lite.cprd import build_cohort, load_study
from misscvae_lite.data.reading.yaml_file import Section


def changed(extract, old, new):
    path = extract.folder / "study.yml"
    assert old in path.read_text()
    path.write_text(path.read_text().replace(old, new, 1), encoding="utf-8")
    return path


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("exclude_history", "exlude_history", "cohort: 'exlude_history'.*mean 'exclude_history'"),
        ("predictors:", "predictor:", "'predictor'.*mean 'predictors'"),
        ("format: aurum", "format: arum", "data.format: .*mean 'aurum'"),
        ("  format: aurum\n", "", "data.format: is missing"),
        ("competing: death", "competing: deaths", "outcome.competing: .*mean 'death'"),
        ("[60, 80]", "[80, 60]", r"cohort.age: runs backwards. Write \[60"),
        ("[60, 80]", "60-80", "cohort.age: should be two values"),
        ("2005-01-01", "01/01/2005", "cohort.study_period.item 1: .*year first"),
        ("2005-01-01", "2005-02-30", "cohort.study_period.item 1: day"),
        ("365\n", "a year\n", "cohort.registered_days: should be a valid integer"),
        ("{first_diagnosis: t2d}", "t2d", "cohort.index: .*first_diagnosis: NAME"),
        ("{first_diagnosis: t2d}", "1999-01-01", "cohort.index: lies outside"),
        ("  index: {first_diagnosis: t2d}\n", "", "cohort.index: is missing"),
        ("first_of: [cvd]", "first_of: [death]", "outcome: death is the outcome"),
        ("unit: kg/m2, ", "", "predictors.measurements.bmi.unit: is missing"),
        ("[hypertension]", "[bmi]", "predictors: the cohort already has a column 'bmi'"),
        ("  age:", "  age: [1, 2]\n  age:", "line 11: 'age' is given twice"),
        ("  age:", "\tage:", "line 10: .*Indent with spaces"),
        ("[statin]", "[statins]", "predictors.treatments: .*mean 'statin'"),
        ("path: extract", "path: extrct", "data: there is no file .*extrct"),
        ("data:", "data: !!python/object/apply:os.getcwd []\nx:", "line 2"),
    ],
)
def test_a_mistake_names_its_key_before_any_record_is_read(extract, old, new, message):
    extract.part("Patient").write_text("unreadable")
    with pytest.raises((ValueError, FileNotFoundError), match="study.yml.*" + message):
        build_cohort(load_study(changed(extract, old, new)))


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("format: aurum", "Format:\u00a0Aurum"),
        ("registered_days: 365", "Registered Days: '365'"),
        ("[hypertension]", "hypertension"),
        ("2005-01-01", "2005/1/1"),
        ("# Cardio", "\ufeff# Cardio"),
        ("outcome:", "analysis:\noutcome:"),
    ],
)
def test_other_ways_of_typing_mean_the_same(extract, old, new):
    clean = load_study(extract.folder / "study.yml").model_dump()
    assert load_study(changed(extract, old, new)).model_dump() == clean


def test_leading_zeros_and_the_analysis_pass_through(extract):
    changed(extract, "[20024]", "[020024]")
    study = load_study(changed(extract, "outcome:", "analysis: {Any Key: [1, 2.5]}\noutcome:"))
    assert study.cohort.exclude_practices == ["020024"]
    assert study.analysis == {"Any Key": [1, 2.5]}
    assert extract.part("Patient") in study.inputs()


def test_a_name_is_never_part_of_a_query(extract):
    name = "x'); DROP TABLE patients; --"
    (extract.folder / "codelists/hypertension.csv").rename(extract.folder / f"codelists/{name}.csv")
    extract.settings["predictors"]["history"] = [name]
    extract.settings["cohort"]["exclude_practices"].append(name)
    assert extract.rows()[name].sum() == 1


REFERENCE = Path(__file__).parents[2] / "book/reference"
PAGE = (REFERENCE / "study_file.md").read_text(encoding="utf-8")


@pytest.mark.parametrize("example", re.findall(r"```yaml\n(.*?)```", PAGE, re.DOTALL), ids=len)
def test_the_examples_in_the_manual_are_valid_studies(tmp_path, example):
    (tmp_path / "study.yml").write_text(example)
    assert f"format: {load_study(tmp_path / 'study.yml').data.format}" in example


def test_the_manual_names_every_key():
    pages = [REFERENCE / f"{name}.md" for name in ("study_file", "sources", "tables", "analysis")]
    manual = "".join(page.read_text(encoding="utf-8") for page in pages)
    sections = Section.__subclasses__()
    sections += [kind for section in sections for kind in section.__subclasses__()]
    keys = {
        key for s in sections if ".study.settings" not in s.__module__ for key in s.model_fields
    } - {"at"}
    assert [key for key in sorted(keys) if not re.search(rf"\b{key}[`:.]", manual)] == []
