"""A model carries its whole description, and each command reads it."""

import json
import shlex
import shutil
from contextlib import nullcontext
from pathlib import Path

import numpy as np
import pandas as pd
import pyreadstat
import pytest

from misscvae_lite import Meaning, MissCVAE
from misscvae_lite.baselines import load_model, make_method
from misscvae_lite.cli import main
from misscvae_lite.data import read_dictionary
from misscvae_lite.data.reading.patients import Roles, read_patients

CASES = Path(__file__).parent / "cases" / "model"
FLIPPED, COMPETING = CASES / "update_forgets_event_codes", CASES / "update_no_competing_events"
OUTCOME = "--duration days --event status --time-unit days --id patid"
TABLE = pd.read_csv(FLIPPED / "train.csv").assign(status=lambda table: 1 - table["status"])
X = TABLE.drop(columns=["patid", "days", "status"])
Y = TABLE[["days", "status"]].set_axis(["duration", "event"], axis=1)
DICTIONARY = """\
Variable,Label,Units,Min,Max,Values,Missing,Eligible,Notes
AGE,Age,years,,,,,18 to 110,At the first visit
BMI,Body mass index,kg/m2,12,70,,UNK; -9,,
diabetes,Diabetes,,,,0=No; 1=Yes,,,
stroke,Stroke,,,,,,no,
status,Relapse,,,,,,,
(censoring),Moving away,,,,,,,
(excluded),People in care homes,,,,,,,
"""


def run(command):
    return main(shlex.split(str(command)))


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(folder := tmp_path_factory.mktemp("description"))
        shutil.copytree(FLIPPED, "flipped"), shutil.copytree(COMPETING, "competing")
        assert run(f"fit flipped/train.csv {OUTCOME} --event-codes 0=1 1=0 --out m_flipped") == 0
        assert run(f"fit competing/train.csv {OUTCOME} --event-codes 0=0 1=2 2=1 --out m_two") == 0
        TABLE.assign(bmi=TABLE["bmi"].fillna("UNK")).to_csv("table.csv", index=False)
        Path("dictionary.csv").write_text(DICTIONARY)
        assert run(f"fit table.csv {OUTCOME} --dictionary dictionary.csv --out described") == 0
    return folder


@pytest.fixture(autouse=True)
def there(folder, monkeypatch):
    monkeypatch.chdir(folder)


def test_update_reads_the_events_by_the_models_codes(capsys):
    assert run("update m_flipped flipped/local.csv --out updated") == 0
    assert "to 64.0%" in capsys.readouterr().out
    assert load_model("updated").meaning_.event_codes == {"0": 1, "1": 0}


def test_words_and_the_users_own_codes_come_before_the_models(capsys):
    local = pd.read_csv("flipped/local.csv")
    words = local.assign(status=local["status"].map({0: "Dead", 1: "Alive"}))
    words.to_csv("words.csv", index=False)
    local.assign(died=1 - local["status"]).to_csv("died.csv", index=False)
    for options in ("words.csv", "died.csv --event died --event-codes 0=0 1=1"):
        assert run(f"update m_flipped {options} --out updated") == 0
        assert "to 64.0%" in capsys.readouterr().out
    assert run("update m_flipped died.csv --event died --out updated") == 1
    assert "two ways" in capsys.readouterr().err


def test_the_codes_of_a_labelled_event_column_are_remembered(capsys):
    labels = {"status": {0: "Dead", 1: "Alive"}}
    pyreadstat.write_dta(pd.read_csv("flipped/train.csv"), "t.dta", variable_value_labels=labels)
    assert run(f"fit t.dta {OUTCOME} --out labelled") == 0
    assert run("update labelled flipped/local.csv --out updated") == 0
    assert "risk of death by 2987 days goes from 68.8% to 64.0%" in capsys.readouterr().out


@pytest.mark.parametrize(
    ("options", "said"),
    [
        ("local_whole.csv", "two ways.*0=0 1=2 2=1.*0=0 1=1 2=2"),
        ("local_censored.csv", "holds no outcome.*competing"),
        ("local_censored.csv --event-codes 0=0 1=1", "records none.*--same-outcome"),
    ],
)
def test_update_stops_on_events_that_are_not_the_models(options, said, capsys):
    assert run(f"update m_two competing/{options} --out refused") == 1
    assert pd.Series(capsys.readouterr().err).str.contains(said).all()
    assert not Path("refused").exists()


def test_competing_events_are_updated_once_they_are_coded_or_vouched_for(capsys):
    codes = "--event-codes 0=0 1=1 2=2 --out updated"
    assert run(f"update m_two competing/local_whole.csv {codes}") == 0
    assert "to 51.3%" in capsys.readouterr().out
    assert run(f"update m_two competing/local_censored.csv {codes} --same-outcome") == 0


def test_an_update_in_python_makes_the_same_checks():
    model = load_model("m_two")
    with pytest.raises(ValueError, match="records none.*same_outcome=True"):
        model.update(X, Y)
    model = make_method("cox").fit(
        X, Y, meaning=Meaning("days", ["relapse"], units={"bmi": "kg/m2"})
    )
    for theirs, said in [
        (Meaning(causes=["death"]), "predicts 'relapse'"),
        (Meaning(units={"BMI": "lb"}), "takes 'bmi' in kg/m2"),
    ]:
        with pytest.raises(ValueError, match=said):
            model.update(X, Y, theirs)
    with pytest.warns(UserWarning, match="converted"):
        in_weeks = model.update(X, Y.assign(duration=Y["duration"] / 7), Meaning("weeks"))
    np.testing.assert_allclose(in_weeks.predict(X), model.update(X, Y).predict(X), atol=1e-5)


def test_a_dictionary_describes_a_model_and_cleans_its_table():
    meaning = load_model("described").meaning_
    assert meaning.title("bmi") == "Body mass index (kg/m2)"
    assert (meaning.level("diabetes", 1.0), meaning.help["age"]) == ("Yes", "At the first visit")
    assert meaning.account() == {
        "Outcome": "Relapse.",
        "Censoring": "Moving away.",
        "Included": "People aged 18 to 110.",
        "Excluded": "People with a history of stroke. People in care homes.",
    }
    plain = MissCVAE(verbose=False).fit(X, Y)
    np.testing.assert_allclose(load_model("described").predict(X), plain.predict(X), atol=1e-9)


def test_a_row_that_shows_an_excluded_history_gets_no_risk(capsys):
    X[:4].assign(Stroke=["no", "Yes", None, "1"]).to_csv("new.csv", index=False)
    assert run("predict described new.csv --times 1000 --out risks.csv") == 0
    risks = pd.read_csv("risks.csv")
    assert risks["risk_1000"].isna().tolist() == [False, True, False, True]
    assert risks["note"][1] == "No risk: the model is not for people with a history of stroke."
    assert run("predict described new.csv --times 1000 --out risks.csv --trust stroke") == 0
    assert pd.read_csv("risks.csv")["risk_1000"].notna().all()
    X[:4].assign(stroke="2019-03-01").to_csv("new.csv", index=False)
    assert run("predict described new.csv --times 1000 --out risks.csv") == 1
    assert "must hold 1 or 0" in capsys.readouterr().err


def test_a_required_history_excludes_only_those_who_cannot_have_it():
    meaning = Meaning(requires=["gout", "asthma", "cancer"], at_least=2)
    rows = pd.DataFrame({"gout": [1, 1, 0, 0], "asthma": [1, 0, 0, None], "cancer": [0, 0, 1, 1]})
    assert (meaning.exclusions(rows) != "").tolist() == [False, True, True, False]
    assert not meaning.exclusions(rows[["gout"]]).any()


def test_a_labelled_file_describes_its_model():
    table = TABLE.assign(grade=1 + TABLE.index % 5)
    labels = {"grade": {1: "Poor", 5: "Excellent"}}
    titles = {"ferritin": "Serum ferritin", "status": "Relapse"}
    pyreadstat.write_sav(table, "t.sav", column_labels=titles, variable_value_labels=labels)
    assert run(f"fit t.sav {OUTCOME} --out from_spss") == 0
    meaning = load_model("from_spss").meaning_
    found = meaning.title("ferritin"), meaning.level("grade", 5), meaning.cause(1)
    assert found == ("Serum ferritin", "Excellent", "relapse")


def test_a_meanings_names_match_as_other_names_do():
    slip = X[:1].assign(bmi=400, ferritin=9999)
    loose = Meaning(ranges={"BMI": [12, 70]}, missing={"Ferritin ": [9999]})
    model = make_method("cox").fit(X, Y, meaning=loose)
    assert model.predict(slip) == model.predict(slip.assign(bmi=np.nan, ferritin=np.nan))
    for wrong in (Meaning(ranges={"bmii": [12, 70]}), Meaning(missing={"iron": [9999]})):
        with pytest.raises(ValueError, match="no such column"):
            make_method("cox").fit(X, Y, meaning=wrong)
    with pytest.raises(ValueError, match="must be a list"):
        Meaning(missing={"bmi": "999"})


@pytest.mark.parametrize(
    "text",
    [
        "name,range,levels,missing\nx,1.5 to 9,1=A; 2=B,-9; 99\n",
        'name,range,levels,missing\nx,1.5-9,"1: A, 2: B","-9, 99"\n',
        "name,range,levels,missing\nx,1.5 – 9,1 - A; 2 B,-9|99\n",
        "Our codebook\n\nField Name;Low;High;Codes;Missing\nx;1,5;9;1, A | 2, B;-9, 99\n",
        'NAME\tRANGE\tLEVELS\tMISSING\nx\t[1.5, 9]\t"1 = A, 2 = B"\t-9=refused; 99=not asked\n\n',
    ],
)
def test_a_dictionary_is_read_as_people_write_it(text):
    Path("d.csv").write_text(text)
    found = read_dictionary("d.csv")
    assert (found.ranges, found.missing) == ({"x": [1.5, 9]}, {"x": ["-9", "99"]})
    assert found.levels == {"x": {"1": "A", "2": "B"}}


@pytest.mark.parametrize(
    ("text", "said"),
    [
        ("name,low\nbmi,12", "line 2.*both ends"),
        ('name,range\nbmi,"1,000 to 2,000"', "thousands"),
        ('name,missing\nbmi,"88,99"', "cannot be read as codes"),
        ("name,missing\nbmi,7/9", "cannot be read as codes"),
        ("name,missing\nbmi,997-999", "cannot be read as codes"),
        ("name,eligible\nage,>=40", "Give both ends"),
        ("name,unit\ndays,months", "is in months"),
        ("name,label\nbmi,A\nBMI,B", "two rows"),
        ("name,range\nbmii,12 to 70", "no such column.*'bmi'"),
        ("name,eligible\nage,70 to 80", "not eligible by this dictionary"),
        ("name,label\n(exclusions),Children", "is not known.*excluded"),
        ("patid,age\nP1,60", "no data dictionary"),
    ],
)
def test_a_dictionary_that_could_mislead_stops_the_fit(text, said, capsys):
    Path("d.csv").write_text(text)
    assert run(f"fit flipped/train.csv {OUTCOME} --dictionary d.csv --out refused") == 1
    assert pd.Series(capsys.readouterr().err).str.contains(f"d.csv.*{said}").all()


@pytest.mark.parametrize("left", ["model.json", "weights.safetensors"])
def test_a_command_that_was_killed_between_its_files_can_be_run_again(left, tmp_path):
    shutil.copy(f"m_flipped/{left}", tmp_path)
    assert run(f"update m_flipped flipped/local.csv --out {tmp_path.as_posix()}") == 0
    assert load_model(tmp_path).changes_[0].action == "updated"


@pytest.mark.parametrize(
    "error", [MemoryError(), RuntimeError("DefaultCPUAllocator: can't allocate memory")]
)
def test_running_out_of_memory_gives_a_message(error, monkeypatch, capsys):
    def fail(*_):
        raise error

    monkeypatch.setattr("misscvae_lite.model.updating.update", fail)
    assert run("update m_flipped flipped/local.csv --out refused") == 1
    assert "not enough memory" in capsys.readouterr().err


def test_no_wrong_name_in_a_saved_model_gives_a_traceback(tmp_path):
    folder = shutil.copytree("described", tmp_path / "model")
    pieces = (folder / "model.json").read_text().split('"')
    first_two = pd.Series(pieces)[1::2].groupby(lambda place: pieces[place]).head(2).index
    X[:3].to_csv("new.csv", index=False)
    refused = []
    for place in first_two:
        (folder / "model.json").write_text(
            '"'.join([*pieces[:place], "oops", *pieces[place + 1 :]])
        )
        if run(f"predict {folder.as_posix()} new.csv --times 1000 --out risks.csv"):
            refused.append(pieces[place])
    assert {"bmi", "kind", "number", "ends"} <= set(refused)
    assert json.loads(Path("described/model.json").read_text())["format_version"] == 7


def test_a_derived_column_that_is_left_blank_is_no_change_of_testing_habits():
    ratio = X.assign(ratio=X["ferritin"] / X["age"])
    model = make_method("cox").fit(ratio, Y, meaning=Meaning(formulas={"ratio": "ferritin / age"}))
    assert model.testing_habits(ratio.assign(ratio=np.nan)).empty


def test_labels_that_contradict_the_event_codes_are_followed_or_stop_the_fit(capsys):
    Path("d.csv").write_text("name,levels,unit\nstatus,0=Dead; 1=Alive,\ndays,,Days\n")
    roles = "--duration days --event status --id patid --dictionary d.csv"
    assert run(f"fit flipped/train.csv {roles} --out by_labels") == 0
    model = load_model("by_labels")
    assert model.meaning_.time_unit == "days"
    np.testing.assert_allclose(model.predict(X), load_model("m_flipped").predict(X))
    pd.read_csv("competing/train.csv").eval("status = status + 1").to_csv("t.csv", index=False)
    Path("d.csv").write_text("name,levels\nstatus,1=Alive; 2=Other death; 3=Stroke death\n")
    assert run(f"fit t.csv {roles} --out refused") == 1
    assert "--event-codes 1=0 2=? 3=?" in capsys.readouterr().err


@pytest.mark.parametrize(
    "zero, one, stops",
    [
        ("Died in follow-up", "Alive at last contact", True),
        ("Deceased (any cause)", "Still followed", True),
        ("Relapse", "Event-free at the end", True),
        ("Alive at last contact", "Died in follow-up", False),
        ("Event free at the end", "Alive with relapse", False),
        ("Not dead", "Death in hospital", False),
    ],
)
@pytest.mark.parametrize("where", ["values", "title", "dictionary"])
def test_phrases_that_contradict_the_event_codes_stop_the_fit(zero, one, stops, where):
    labels = {
        "values": {"variable_value_labels": {"status": {0: zero, 1: one}}},
        "title": {"column_labels": {"status": f"Status (0={zero}, 1 = {one})"}},
    }
    pyreadstat.write_dta(TABLE, "phrases.dta", **labels.get(where, {}))
    Path("d.csv").write_text(f"name,levels\nstatus,0={zero}; 1={one}\n")
    dictionary = Path("d.csv") if where == "dictionary" else None
    roles = Roles(duration="days", event="status", id="patid")
    with pytest.raises(ValueError, match="labels say otherwise") if stops else nullcontext():
        read = read_patients(Path("phrases.dta"), roles, dictionary=dictionary)
        assert read.y["event"].tolist() == TABLE["status"].tolist()


def test_an_update_stops_on_events_that_are_swapped_but_not_on_a_higher_risk(capsys):
    assert run("update described flipped/local.csv --out refused") == 1
    assert "0=0 1=1, or add --event-codes 0=1 1=0" in capsys.readouterr().err
    model = load_model("described")
    with pytest.raises(ValueError, match="codes 0 and 1 change places"):
        model.update(X, Y.assign(event=1 - Y["event"]))
    sooner = model.update(X, Y.assign(duration=Y["duration"] / 3))
    assert sooner.predict(X).mean() > model.predict(X).mean()


def test_an_update_follows_the_names_of_the_causes(capsys):
    options = "--event-codes 0=0 1=2 2=1 --causes stroke cancer --out named"
    assert run(f"fit competing/train.csv {OUTCOME} {options}") == 0
    local = pd.read_csv("competing/local_whole.csv")
    names = {0: "Alive", 1: "Stroke", 2: "Cancer"}
    pyreadstat.write_dta(local, "local.dta", variable_value_labels={"status": names})
    local.assign(status=local["status"].map(names)).to_csv("words.csv", index=False)
    for table in ("local.dta", "words.csv"):
        assert run(f"update named {table} --out updated") == 0
        assert "to 51.3%" in capsys.readouterr().out


def test_a_duration_of_another_name_needs_its_unit(capsys):
    local = pd.read_csv("flipped/local.csv")
    local.assign(weeks=local["days"] / 7).to_csv("weeks.csv", index=False)
    command = "update m_flipped weeks.csv --duration weeks --out updated"
    assert run(command) == 1 and "--time-unit" in capsys.readouterr().err
    assert run(f"{command} --time-unit weeks") == 0 and "to 64.0%" in capsys.readouterr().out


def test_a_files_value_labels_are_matched_to_the_models_levels():
    reversed_codes = X[:20].assign(diabetes=1 - X["diabetes"])
    labels = {"diabetes": {0: "yes", 1: "no"}}
    pyreadstat.write_dta(reversed_codes, "new.dta", variable_value_labels=labels)
    assert run("predict described new.dta --times 1000 --out risks.csv") == 0
    right = load_model("described").predict_cumulative_incidence(X[:20], [1000])[:, 0]
    np.testing.assert_allclose(pd.read_csv("risks.csv")["risk_1000"], right)


def test_a_code_in_place_of_a_word_stops_even_one_row():
    with pytest.raises(ValueError, match="'sex' is coded otherwise"):
        load_model("described").predict(X[:1].assign(sex=2))


def test_eligibility_is_read_by_the_names_of_levels():
    rows = ["sex,1=Male; 2=Female,female", "cancer,1=Yes; 2=No,no", "gout,0=No; 1=Yes,No"]
    Path("d.csv").write_text("\n".join(["name,levels,eligible", *rows]))
    found = read_dictionary("d.csv")
    assert (found.eligible, found.without) == ({"sex": ["2"], "cancer": ["2"]}, ["gout"])


@pytest.mark.parametrize(
    ("theirs", "is_the_same"),
    [
        (Meaning(causes=["stroke"]), False),
        (Meaning(titles={"event": "Stroke"}), False),
        (Meaning(levels={"event": {"1": "Dead"}}), False),
        (Meaning(causes=["Relapse"]), True),
        (Meaning(), True),
    ],
)
def test_an_outcome_that_a_dictionary_names_is_compared_too(theirs, is_the_same):
    model = load_model("described")
    with nullcontext() if is_the_same else pytest.raises(ValueError, match="predicts 'relapse'"):
        model.update(X.assign(stroke=0), Y, theirs)


def test_a_refit_keeps_what_the_validation_took_from_the_model(tmp_path, no_kernels):
    shutil.copy("flipped/local.csv", tmp_path)
    data = (
        "format: table, path: local.csv, id: patid, duration: days, event: status, time_unit: days"
    )
    (tmp_path / "study.yml").write_text(
        f"data: {{{data}}}\nanalysis: {{horizons: [5 years], folds: 2}}"
    )
    assert run(f"validate m_flipped {tmp_path.as_posix()}/study.yml --refit refitted") == 0
    local = pd.read_csv("flipped/local.csv")
    y = pd.DataFrame({"duration": local["days"], "event": 1 - local["status"]})
    own = MissCVAE(verbose=False).fit(local[X.columns], y)
    np.testing.assert_allclose(load_model("refitted").predict(X), own.predict(X), atol=1e-6)
