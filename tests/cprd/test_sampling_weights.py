"""Sampling weights, in each format."""

import pytest

from misscvae_lite.cprd import Cohort, build_with_later

PEOPLE = ["id,age,end,died,svy", "a,50,900,1,999", "b,60,900,0,2.5", "c,20,900,0,"]


@pytest.fixture(params=["table", "dated", "joined to a table", "joined to dated"])
def survey(extract, request):
    """The youngest is excluded, and has no weight. 999 is elsewhere a missing value."""
    extract.write("people.csv", *PEOPLE)
    extract.write("dictionary.csv", "name,range,missing", "svy,0 to 100,999")
    data = {"path": "people.csv", "weight": "svy"}
    extract.settings = {"data": data, "cohort": {"age": [40, 80]}, "dictionary": "dictionary.csv"}
    if "table" in request.param:
        data |= {"format": "table", "id": "id", "duration": "end", "event": "died"}
        data["missing"] = [999]
    else:
        data |= {"format": "dated", "dates": "days"}
        extract.settings["cohort"]["index"] = "supplied"
        extract.settings["outcome"] = {"first_of": ["death"]}
    extract.source = "people.csv"
    if "joined" in request.param:
        extract.source = "own.csv"
        extract.write("own.csv", *PEOPLE)
        extract.write("people.csv", *(line.rpartition(",")[0] for line in PEOPLE))
        extract.settings["joined"] = {
            "file": "own.csv",
            "id": "id",
            "columns": "svy",
            "missing": 999,
        }
    return extract


def test_weights_stay_as_given_and_are_no_predictor(survey, tmp_path):
    survey.build().save(tmp_path / "cohort.csv")
    cohort = Cohort.load(tmp_path / "cohort.csv")
    assert (cohort.weight, cohort.meaning.weight, cohort.predictors) == ("svy", "svy", ["age"])
    assert cohort.weights.tolist() == [999, 2.5]


@pytest.mark.parametrize("bad", ["", "0", "-1"])
def test_a_member_needs_a_weight(survey, bad):
    survey.write(survey.source, *(line.replace("2.5", bad) for line in PEOPLE))
    with pytest.raises(ValueError, match=f"{survey.source}.*'svy'.*above 0.*not in 1"):
        survey.build()


def test_an_extract_takes_weights_from_a_joined_file_and_keeps_them_later(extract, cases):
    ids = cases.table["patid"]
    extract.write("own.csv", "patid,Svy", *(f"{id},{k}" for k, id in enumerate(ids, start=1)))
    extract.settings["data"]["weight"] = "svy"
    with pytest.raises(ValueError, match="data.weight: an extract has no weights.*joined"):
        extract.study()
    extract.settings["joined"] = {"file": "own.csv", "columns": ["Svy"]}
    first, [later] = build_with_later(extract.study(), [100], progress=False)
    assert first.X.equals(cases.X) and first.weights.tolist() == list(range(1, len(ids) + 1))
    assert later.weights.tolist() == first.weights[ids.isin(later.table["patid"])].tolist()
    assert len(later.table) and later.carried == []


def test_a_weight_is_not_a_body_weight(extract):
    extract.settings["data"]["weight"] = "BMI"
    with pytest.raises(ValueError, match="data.weight: the cohort has another column 'BMI'"):
        extract.study()


def test_an_absent_column_of_weights_is_named(extract):
    extract.write("people.csv", *PEOPLE)
    extract.settings = {
        "data": {"format": "dated", "path": "people.csv", "dates": "days", "weight": "w"},
        "cohort": {"index": "supplied"},
        "outcome": {"first_of": ["death"]},
    }
    with pytest.raises(ValueError, match="data.weight: .*people.csv has no column 'w'.*joined"):
        extract.build()


def test_a_bootstrap_sample_keeps_its_copies(extract):
    extract.write("people.csv", *PEOPLE[:3], PEOPLE[1])
    extract.write("own.csv", "id,score", "a,1", "b,2")
    roles = {"id": "id", "duration": "end", "event": "died", "weight": "svy"}
    extract.settings = {
        "data": {"format": "table", "path": "people.csv"} | roles,
        "joined": {"file": "own.csv", "columns": ["score"]},
    }
    cohort = extract.build()
    assert cohort.table["id"].tolist() == ["a", "b", "a"]
    assert cohort.X["score"].tolist() == [1, 2, 1]
