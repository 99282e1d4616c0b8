"""The same people's rows at later consultations, and the age of a result."""

import copy
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import yaml
from pandas.testing import assert_frame_equal

import misscvae_lite
from misscvae_lite.cprd import (
    Cohort,
    build_cohort,
    build_with_later,
    load_nafld,
    load_study,
    write_nafld,
    write_synthetic_extract,
)
from misscvae_lite.cprd.study import study_from
from misscvae_lite.data.public import survival_dataset

INDEX, N, LANDMARK = pd.Timestamp("2010-03-01"), 300, 30
DAYS = [0, 200, 1100, 9000]
TESTS = {"hba1c": (55, 15), "creatinine": (100, 30), "weight": (80, 15), "height": (170, 10)}
RATES = dict.fromkeys(TESTS, 6) | {"smoking": 3, "ethnicity": 2, "statin": 10, "gout": 2}
RATES |= {"cvd": 0.3, "cancer": 0.2, "dialysis": 0.2, "dementia": 0.2}
LABELS = {"smoking": ["never", "ex", "current"], "ethnicity": ["A", "B", "C", "unknown"]}
SETTINGS = yaml.safe_load("""
data: {format: dated, path: people.csv, records: [{file: records.csv, name_column: what}]}
conditions:
  diabetes: {of: hba1c, at_least: 60, times: 2}
  ckd: {of: clearance, below: 60, confirmed_after_days: 90}
  gout: {times: 2, confirmed_after_days: 30}
cohort: {index: supplied, age: [40, 80], exclude_history: [dementia]}
outcome: {first_of: [cvd], competing: [cancer], censor_at: [dialysis]}
joined: [{file: own.csv, columns: [score], categorical: [grade]}]
predictors:
  history: [diabetes, ckd, gout]
  treatments: {statin: {at_least: 2, window_days: [-700, 0]}}
  smoking: smoking
  ethnicity: ethnicity
  baseline: [school]
  measurements:
    hba1c: {unit: mmol/mol, range: [20, 195], window_days: [-365, 30]}
    creatinine: {unit: umol/L, range: [20, 2500]}
    weight: {unit: kg, range: [25, 350]}
    height: {unit: cm, range: [100, 230], window_days: [-36500, 0]}
  derived:
    clearance: {formula: (140 - age) * weight / creatinine}
    bmi: {formula: weight / (height / 100) ^ 2}
    smokes: {formula: "(smoking == 'current') * score"}
    hba1c_sd: {of: hba1c, summary: sd, window_days: [-1500, 0]}
    hba1c_age: {of: hba1c, summary: days_since}
    attacks: {of: gout, summary: count, window_days: [-1000, 0]}
""")


def random_records(rng, first=-1500, last=2500, rates=RATES):
    parts = []
    for what, rate in rates.items():
        n = int(rate * N)
        part = pd.DataFrame({"id": rng.integers(N, size=n), "what": what})
        # Tens of days, so that many records fall on a later date or on the edge of a window.
        part["day"] = rng.integers(first // 10, last // 10, n) * 10 + first % 10
        if what in TESTS:
            values = rng.normal(*TESTS[what], n).round()
            part["value"] = np.where(rng.random(n) < 0.1, values / 10, values)  # in another unit
        if what in LABELS:
            part["category"] = rng.choice(LABELS[what], n)
        parts.append(part)
    return pd.concat(parts, ignore_index=True)


class Files:
    """Random people with random records, and a study that uses every kind of rule."""

    def __init__(self, folder, seed=0):
        rng = np.random.default_rng(seed)
        self.folder, self.settings = folder, copy.deepcopy(SETTINGS)
        self.records = random_records(rng)
        end = INDEX + pd.to_timedelta(rng.integers(1, 400, N) * 10, "D")
        self.people = pd.DataFrame(
            {
                "id": range(N),
                "birth": INDEX - pd.to_timedelta(rng.integers(14_000, 30_000, N), "D"),
                "sex": rng.choice(["F", "M"], N),
                "index": INDEX,
                "end": end,
                "death": (end + pd.Timedelta(days=20)).where(rng.random(N) < 0.3),
                "school": rng.choice(["left at 16", "college"], N),
            }
        )
        own = {"patid": range(N), "score": rng.random(N), "grade": rng.integers(1, 4, N)}
        pd.DataFrame(own)[5:].to_csv(folder / "own.csv", index=False)

    def build(self, days):
        self.people.to_csv(self.folder / "people.csv", index=False)
        records = self.records.assign(date=INDEX + pd.to_timedelta(self.records["day"], "D"))
        records.drop(columns="day").to_csv(self.folder / "records.csv", index=False)
        study = study_from(self.settings, self.folder / "study.yml")
        return build_with_later(study, days, progress=False)


@pytest.fixture
def files(tmp_path):
    return Files(tmp_path)


@pytest.fixture(scope="module")
def built(tmp_path_factory):
    first, later = Files(tmp_path_factory.mktemp("later")).build(DAYS)
    return first, dict(zip(DAYS, later, strict=True))


def rows(cohort):
    return cohort.table.set_index("patid")


def test_the_first_cohort_is_the_case_of_no_days(built, files):
    first, later = built
    assert_frame_equal(later[0].table, first.table, check_exact=True)
    alone, none = files.build([])
    assert_frame_equal(alone.table, first.table, check_exact=True)
    assert (alone.summary(), alone.known, none) == (first.summary(), first.known, [])


@pytest.mark.parametrize("days", [200, 1100])
def test_a_later_row_is_that_of_a_study_whose_index_is_so_much_later(built, files, days):
    first, later = built
    files.people["index"] += pd.Timedelta(days=days)
    moved = rows(files.build([])[0])
    followed = rows(first).query(f"duration > {days}").index
    assert len(moved.index.difference(followed))  # such as those who have since turned 40
    assert_frame_equal(rows(later[days]), moved[moved.index.isin(followed)], check_exact=True)
    before = rows(first).loc[rows(later[days]).index]
    changed = [name for name in before if not before[name].equals(rows(later[days])[name])]
    assert set(before) - set(changed) <= {"sex", "event", "age", *later[days].carried}
    assert later[days].carried == ["school", "score", "grade"]


@pytest.mark.parametrize("change", ["deleted", "altered", "added"])
def test_no_record_after_the_day_reaches_a_row(built, files, change):
    """Only HbA1c's window passes the day, so only its records count for 30 days more."""
    days, rng, records = 1100, np.random.default_rng(1), files.records
    harmless = {what: rate for what, rate in RATES.items() if rate > 1}

    def is_future(table):
        return table["day"] > days + LANDMARK * (table["what"] == "hba1c")

    new = random_records(rng, days + 1, days + 100, harmless)
    files.records = {
        "deleted": records[~is_future(records)],
        "altered": pd.concat([records[~is_future(records)], new[is_future(new)]]),
        "added": pd.concat([records, new[is_future(new)]]),
    }[change]
    expected = rows(built[1][days]).drop(columns=["duration", "event"])
    assert len(expected) > 50
    found = rows(files.build([days])[1][0])
    assert_frame_equal(found.loc[expected.index, expected.columns], expected, check_exact=True)


def test_the_flow_says_why_people_left(built):
    first, later = built
    ended = first.y.query(f"duration + {LANDMARK} <= 1100")["event"]
    flow = later[1100].flow.set_index("step")
    assert flow.loc["In the cohort at the index", "remaining"] == len(first.table)
    assert flow.loc["Had the outcome since the index", "excluded"] == (ended == 1).sum()
    assert flow.loc["Had a competing event since the index", "excluded"] == (ended > 1).sum()
    assert flow.loc["Censored since the index", "excluded"] >= (ended == 0).sum()
    assert flow.loc[["Not aged 40 to 80", "History of dementia"], "excluded"].all()
    assert flow["remaining"].iloc[-1] == len(later[1100].table)


def test_a_recurrence_since_the_index_ends_a_persons_rows(files):
    files.settings["outcome"]["recurrences"] = True
    first, [later] = files.build([1100])
    events = files.records.query("what in ['cvd', 'cancer', 'dialysis']").astype({"id": str})
    assert later.table["patid"].isin(events.query("day <= 0 and what == 'cvd'")["id"]).any()
    assert not later.table["patid"].isin(events.query("0 < day <= 1100")["id"]).any()


@pytest.mark.parametrize("days", [1100, 9000])
@pytest.mark.parametrize("name", ["later.parquet", "later.csv"])
def test_a_later_cohort_has_the_first_ones_types_and_can_be_saved(built, tmp_path, days, name):
    first, later = built[0], built[1][days]
    assert later.table.empty == (days == 9000)
    assert later.table.dtypes.equals(first.table.dtypes) and later.known == first.known
    later.save(tmp_path / name)
    loaded = Cohort.load(tmp_path / name)
    assert (loaded.later_days, loaded.carried) == (days, later.carried)
    assert loaded.categorical == first.categorical
    assert_frame_equal(loaded.X.astype(later.X.dtypes), later.X, check_index_type=False)


def test_a_formula_may_name_a_label_that_no_one_still_has(files):
    records = files.records
    stopped = pd.DataFrame({"id": range(N), "what": "smoking", "day": 195, "category": "ex"})
    files.records = pd.concat([records.query("what != 'smoking' or day <= 0"), stopped])
    first, [later] = files.build([200])
    assert first.X["smokes"].max() > 0 and later.X["smokes"].max() == 0


def test_a_dictionary_cleans_and_limits_later_rows_too(files):
    files.settings["cohort"].pop("age")
    files.settings["dictionary"] = "dictionary.csv"
    (files.folder / "dictionary.csv").write_text(
        "name,eligible,missing\nage,30 to 82,\nattacks,,1\n"
    )
    first, [later] = files.build([1100])
    assert later.X["age"].max() == 82
    assert later.flow["step"].iloc[-1] == "Outside the model's eligibility"
    assert later.X["attacks"].hasnans and 1 not in later.X["attacks"].to_numpy()


@pytest.mark.parametrize(
    ("given", "expected"), [(50, [50, 51, 55]), (50.25, [50.52, 51.25, 55.25])]
)
def test_a_given_age_grows(files, given, expected):
    files.people = files.people.drop(columns="birth").assign(age=given)
    _, later = files.build([100, 365, 1826])
    assert [cohort.X["age"].round(2).unique().item() for cohort in later] == expected


def test_a_test_that_is_known_only_at_the_index_is_carried_forward(files):
    files.records = files.records.query("what != 'weight' or day <= 0")
    first, [later] = files.build([1100])
    assert later.carried == ["school", "weight", "score", "grade"]
    assert rows(later)["weight"].equals(rows(first)["weight"][rows(later).index])
    np.testing.assert_allclose(later.X["bmi"], later.X.eval("weight / (height / 100) ** 2"))


def yearly_results(folder, days):
    """A study of 30 people, whose results are on these days."""
    people = pd.DataFrame({"id": range(30), "age": 50, "sex": "female", "end": 2000, "died": 0})
    people.to_csv(folder / "people.csv", index=False)
    records = [(i, name, day, 5) for i in range(30) for name in days for day in days[name](i)]
    pd.DataFrame(records, columns=["id", "what", "day", "value"]).to_csv(
        folder / "r.csv", index=False
    )
    settings = {
        "data": {
            "format": "dated",
            "path": "people.csv",
            "dates": "days",
            "columns": {"end": "end", "died": "died"},
            "records": [{"file": "r.csv", "name_column": "what", "date": "day"}],
        },
        "cohort": {"index": "supplied"},
        "outcome": {"first_of": ["death"]},
        "predictors": {
            "measurement_window_days": [-730, 0],
            "measurements": {name: {"unit": "score", "range": [0, 9]} for name in days},
            "derived": {f"{name}_age": {"of": name, "summary": "days_since"} for name in days},
        },
    }
    return study_from(settings, folder / "study.yml")


def test_a_result_ages_whether_it_is_yet_to_be_repeated_or_never_is(tmp_path):
    days = {"yearly": lambda i: [-i, 365], "once": lambda i: [-i]}
    first, [later] = build_with_later(yearly_results(tmp_path, days), [183], False)
    assert later.carried == ["once"]
    for name in "yearly_age", "once_age":
        assert later.X[name].tolist() == (first.X[name] + 183).tolist()


def test_an_age_that_is_the_same_for_everyone_is_no_predictor(tmp_path):
    days = {"on_entry": lambda i: [0, 365], "varied": lambda i: [-i]}
    first, [later] = build_with_later(yearly_results(tmp_path, days), [183], False)
    assert "varied_age" in first.predictors and "on_entry_age" not in first.predictors
    assert any("'on_entry_age' is not a predictor" in note for note in first.notes)
    assert set(later.table["on_entry_age"]) == {183}


def test_files_with_only_the_values_at_the_index_stop(files):
    files.records = files.records.query("day <= 0 or what == 'cvd'")
    with pytest.raises(ValueError, match="no predictor has a record after the index.*Extract"):
        files.build([200])
    files.settings |= {"conditions": {}, "predictors": {"baseline": ["school"]}}
    with pytest.raises(ValueError, match="no predictor has a record after the index"):
        files.build([200])


@pytest.mark.parametrize(("ages", "anyone"), [([40, 80], True), ([1, 2], False)])
def test_a_study_of_age_and_sex_needs_no_records(files, ages, anyone):
    files.settings = {
        "data": {"format": "dated", "path": "people.csv"},
        "cohort": {"index": "supplied", "age": ages, "sex": "female"},
        "outcome": {"first_of": ["death"]},
    }
    first, [later] = files.build([1096])
    assert later.table.empty != anyone
    assert later.table["age"].tolist() == (rows(first)["age"][rows(later).index] + 3).tolist()


def test_a_table_and_impossible_days_stop(tmp_path):
    study = study_from({"data": {"format": "table", "path": "t.csv"}}, tmp_path / "study.yml")
    with pytest.raises(ValueError, match="one row per patient.*format: dated"):
        build_with_later(study, [365])
    for days in (-1, 1.5, True, "1", 10**6):
        with pytest.raises(ValueError, match="whole numbers of days"):
            build_with_later(study, [days])


@pytest.mark.parametrize("format", ["aurum", "gold"])
def test_a_linked_extract_gives_the_rows_of_a_later_index(tmp_path, format):
    write_synthetic_extract(tmp_path, 400, seed=2, format=format)
    shutil.copy(Path(misscvae_lite.__file__).parent / "templates/studies/cvd.yml", tmp_path)
    settings = yaml.safe_load((tmp_path / "cvd.yml").read_text(encoding="utf-8"))
    settings["data"]["format"] = format
    first, [later] = build_with_later(study_from(settings, tmp_path / "cvd.yml"), [900], False)
    moved = rows(first).query("duration > 900")["index_date"] + pd.Timedelta(days=900)
    moved.to_csv(tmp_path / "moved.csv")
    settings["joined"] = {"file": "moved.csv", "index": "index_date"}
    settings["cohort"]["index"] = "supplied"
    expected = build_cohort(study_from(settings, tmp_path / "cvd.yml"), progress=False)
    assert len(later.table) > 50 and later.carried == [
        "deprivation",
        "smoking",
        "family_chd",
        "consultations",
    ]
    assert later.X["consultations"].any()  # the made-up ones end at the index
    found = later.table.drop(columns="consultations")
    assert_frame_equal(found, expected.table[found.columns], check_exact=True)


def test_nafld_later_agrees_with_a_direct_calculation():
    later = load_nafld(later_days=1000)
    table = later.table.set_index(later.table["patid"].astype(int)).sort_index()
    people = survival_dataset("nafld1").set_index("id").query("futime > 1000")
    assert table["duration"].to_dict() == (people["futime"] - 1000).to_dict()
    hdl = survival_dataset("nafld2").query("test == 'hdl' and 270 <= days <= 1000 and value >= 8")
    latest = hdl.groupby(["id", "days"])["value"].mean().groupby("id").last()
    np.testing.assert_allclose(table["hdl"], latest.reindex(table.index))
    assert later.carried == ["bmi"]


def test_nafld_replaces_no_study_file(tmp_path):
    assert load_study(write_nafld(tmp_path / "new")).outcome.first_of == ["death"]
    with pytest.raises(FileExistsError, match="study.yml already exists"):
        write_nafld(tmp_path / "new")


@pytest.mark.parametrize("days", [0, 1100])
def test_days_since_counts_from_the_last_usable_result_to_the_landmark(built, files, days):
    cohort = built[1][days]
    results = files.records.query(f"what == 'hba1c' and {days - 365} <= day <= {days + LANDMARK}")
    as_percent = (results["value"] - 2.15) * 10.929
    usable = results[results["value"].between(20, 195) | as_percent.between(20, 195)]
    expected = days + LANDMARK - usable.groupby(usable["id"].astype(str))["day"].max()
    assert len(usable) < len(results)
    np.testing.assert_array_equal(cohort.X["hba1c_age"], expected.reindex(cohort.table["patid"]))


def test_days_since_is_described_and_is_not_one_more_test(built):
    first = built[0]
    assert "hba1c_age" not in first.tests and "hba1c_sd" in first.tests
    assert first.meaning.title("hba1c_age") == "HbA1c, time since last result (days)"
    assert first.meaning.ranges["hba1c_age"] == [0, 395]
    assert "Count them to 30 days after the index date." in first.meaning.help["hba1c_age"]
