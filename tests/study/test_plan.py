import numpy as np
import pandas as pd
import pytest
import yaml

from misscvae_lite.baselines import TABLE_2
from misscvae_lite.report.new import STUDIES, new_study
from misscvae_lite.report.workspace import Workspace


@pytest.mark.parametrize("together", [False, True])
def test_each_setting_tests_its_people_once_and_never_trains_on_them(
    patients, open_study, together
):
    table = patients()
    unseen = {"tests": ["A", "b", "c"], "observed": [1]}
    study = open_study(table, unseen=unseen, shift=True, keep_practices_together=together)
    withheld = table[["a", "b", "c"]].notna().sum(axis=1) == 1
    expected = {
        "baseline": (table["age"] > 0, table["age"] > 0),
        "unseen": (~withheld, withheld),
        "shift": (table["region"] == "London", table["region"] == "North East"),
    }
    for name, (trained, tested) in expected.items():
        folds = study.settings[name].folds
        assert (sum(test for _, test in folds) == tested).all()
        assert (sum(train for train, _ in folds) == 4 * trained).all()
        assert not any((train & test).any() for train, test in folds)
        shared = [set(table["practice"][a]) & set(table["practice"][b]) for a, b in folds]
        assert any(shared) == (not together and name != "shift")


@pytest.mark.parametrize("name", STUDIES)
def test_the_example_studies_support_every_setting_as_they_come(tmp_path, name):
    study = Workspace(new_study(tmp_path / name, name))
    assert study.synthetic
    titles = {"Tests missing", "Sex", "Age (years)", "Ethnic group", "Deprivation of the area"}
    assert set(study.subgroups) == titles
    if name == "cvd":
        assert list(study.settings) == ["baseline"] and len(study.methods) == 2
    else:  # the paper's analysis
        assert list(study.settings) == ["baseline", "unseen", "shift"]
        in_london = study.settings["unseen"].tested[study.main.tested]
        assert in_london.mean() == pytest.approx(0.2, abs=0.04)
        assert study.methods[2:] == list(TABLE_2)


@pytest.mark.parametrize(
    "asked, reason", [("shift", "no region column"), ("unseen", "no group of patterns")]
)
def test_a_setting_that_a_table_cannot_support_stops_only_if_asked_for(
    patients, open_study, asked, reason
):
    table = patients().drop(columns=["region", "practice"]).fillna(0)
    assert list(open_study(table).settings) == ["baseline"]
    with pytest.raises(ValueError, match=f"analysis.{asked}: .*{reason}"):
        open_study(table, **{asked: True})


def test_a_horizon_is_shortened_where_the_test_region_is_not_followed_that_far(
    patients, open_study
):
    table = patients()
    late = (table["region"] == "North East") & (table["duration"] > 1000)
    table.loc[late, ["duration", "event"]] = 1000, 0
    study = open_study(table, horizons=["5 Years", 365], shift=True)
    assert study.horizons == [(365, "365 days"), (1826.25, "5 years")]
    assert study.settings["baseline"].horizon.label == "5 years"
    assert study.settings["shift"].horizon.label == "2.7 years"
    assert np.isin(365, study.settings["shift"].times)
    assert any("Shift by region" in note and "2.7 years" in note for note in study.notes)


@pytest.mark.parametrize("horizons", [[], ["5 years"], ["60 months"]])
@pytest.mark.parametrize("last_days", [[1826], [1825], [1826, 1826, 1826, 1827]])
def test_follow_up_that_was_closed_at_five_years_reaches_them(
    patients, open_study, horizons, last_days
):
    table = patients()
    end = np.resize(last_days, len(table))
    table["event"] *= table["duration"] <= end
    table["duration"] = np.minimum(table["duration"], end)
    study = open_study(table, horizons=horizons)
    assert study.horizons == [(min(last_days), (horizons or ["5 years"])[0])]
    assert all(setting.horizons == study.horizons for setting in study.settings.values())


def test_each_region_is_left_out_in_turn(patients, open_study):
    table = patients().assign(region=np.resize(["East", "North", "West"], 1000))
    table.loc[:6, "region"] = "Island"
    setting = open_study(table, leave_out_regions=True).settings["regions"]
    assert setting.fold_names == ["East", "North", "West"] and "Island" not in setting.description
    for name, (train, test) in zip(setting.fold_names, setting.folds, strict=True):
        own = table["region"].replace("Island", "East")  # the first of the smallest
        assert (test == (own == name)).all() and (train == ~test).all()


@pytest.mark.parametrize(
    "column, test_from, first_day",
    [
        ("entered", "2012-07-01", "2012-07-01"),
        ("entered", 2012, "2012-01-01"),
        ("entered", None, "2013-08-01"),
        ("year", 2012, "2012-01-01"),
        ("year", None, "2013-01-01"),
    ],
)
def test_a_split_by_calendar_time_tests_the_later_entrants(
    patients, open_study, column, test_from, first_day
):
    entered = pd.Series(pd.date_range("2010-01-01", periods=1000, freq="2D"))
    entered[:5] = pd.NaT
    table = patients().assign(**{column: entered if column == "entered" else entered.dt.year})
    study = open_study(table, calendar_time=column, temporal={"test_from": test_from})
    ((train, test),) = study.settings["temporal"].folds
    assert (test == (entered >= first_day)).all() and (train == (entered < first_day)).all()
    assert column not in study.cohort.predictors + study.cohort.tests


def test_where_most_enter_on_the_first_day_the_others_are_tested(patients, open_study):
    entered = pd.Series(pd.date_range("2005-02-01", periods=1000, freq="2D"))
    entered[:800] = pd.Timestamp("2005-01-01")
    table = patients().assign(index_date=entered)
    ((train, test),) = open_study(table, temporal=True).settings["temporal"].folds
    assert train[:800].all() and test[800:].all()
    with pytest.raises(ValueError, match="before 1 January 2004.*from 2005-01-01 to 2010-07-23"):
        open_study(table, temporal={"test_from": 2004})


def test_later_entrants_are_scored_at_a_time_that_many_of_them_reach(patients, open_study):
    table = patients(2000).assign(year=np.repeat([2005, 2015], 1000))
    limit = np.r_[[np.inf] * 1000, [1500] * 30, [800] * 970]
    cut = table["duration"] > limit
    table = table.assign(duration=np.minimum(table["duration"], limit), event=table["event"] * ~cut)
    for horizons, last in (["5 years"], "2.1 years"), (["2 years", "5 years"], "2 years"):
        options = {"horizons": horizons, "temporal": True, "calendar_time": "year"}
        study = open_study(table, data={"drop": ["year"]}, **options)
        assert study.settings["temporal"].horizon.label == last


def test_a_likely_time_of_entry_must_be_declared_or_disowned(patients, open_study):
    table = patients()
    table["seen"] = table["birth_year"] = 2020 - table["duration"] // 365
    dropped = {"drop": ["birth_year", "seen"]}
    with pytest.raises(ValueError, match="add `calendar_time: seen`"):
        open_study(table, data=dropped)
    assert open_study(table, data=dropped, calendar_time="seen").entry == "seen"
    study = open_study(table, data=dropped, calendar_time="none")
    assert study.entry is None and "seen" not in study.cohort.table


def test_new_writes_its_proposals_into_the_study_file(patients, tmp_path):
    table = patients().assign(stage=np.arange(1000) % 4, operating_surgeon=np.arange(1000) % 7)
    table["seen"] = 2020 - table["duration"] // 365
    table.rename(columns={"duration": "five_year_followup"}).to_csv(tmp_path / "t.csv", index=False)
    options = {"table": tmp_path / "t.csv", "duration": "five_year_followup", "drop": ["seen"]}
    written = yaml.safe_load(new_study(tmp_path / "study", **options).read_text())
    assert written["data"]["time_unit"] is None and written["analysis"]["calendar_time"] == "seen"
    assert "stage" in written["analysis"]["print_labels"]
    assert "operating_surgeon" not in written["analysis"]["print_labels"]


def test_a_dropped_date_of_leaving_is_never_taken_for_the_time_of_entry(patients, open_study):
    table = patients()
    table["left_in"] = 2000 + table["duration"] // 365
    study = open_study(table, data={"drop": ["left_in"]})
    assert study.entry is None and "left_in" not in study.cohort.table


@pytest.mark.parametrize(
    "analysis, message",
    [
        ({"horizons": ["30 years"]}, r"longest usable horizon is 1\d years"),
        ({"horizons": [5]}, "within 5 days. Give a longer horizon"),
        ({"horizons": ["soon"]}, "analysis.horizons.*5 years or 90 days"),
        ({"fold": 3}, "Did you mean 'folds'"),
        ({"methods": ["mise"]}, "Did you mean 'mice'"),
        ({"methods": "mim, mice"}, "square brackets"),
        ({"horizons": "1 year, 5 years"}, r"several as \[1 year"),
        ({"model": {"networks": 1}}, "Did you mean 'n_networks'"),
        ({"model": {"n_networks": "two"}}, "analysis.model: n_networks cannot be 'two'"),
        ({"model": {"n_networks": 0}}, "analysis.model.*n_networks"),
        ({"model": {"head": "weibul"}}, "analysis.model.*head"),
        ({"model": {"device": "gpu"}}, "analysis.model.*device"),
        ({"known_at_start": ["agee"]}, "analysis.known_at_start.*Did you mean 'age'"),
        ({"temporal": True}, "analysis.temporal: it needs the date.*analysis.calendar_time"),
        ({"temporal": True, "calendar_time": "age"}, "it needs the date or year of entry"),
        ({"calendar_time": "duration"}, "analysis.calendar_time.*no column 'duration'"),
        ({"temporal": {"test_from": "1/2/2012"}}, "not a year or a date"),
        ({"existing_risks": {"Q": {"column": "a", "horizon": 900}}}, "Q.scale: is missing"),
        ({"shift": {"train": "Lundon"}}, "analysis.shift.*Did you mean 'London'"),
        ({"shift": {"test": "london"}}, "in both"),
        ({"unseen": {"tests": ["a"], "observed": [2]}}, "analysis.unseen.*at least that many"),
        ({"unseen": {"tests": ["age"], "observed": [0]}}, "analysis.unseen: too few"),
        ({"subgroups": ["patid"]}, "analysis.subgroups.*no column 'patid'"),
        ({"small_cell_threshold": 2}, "analysis.small_cell_threshold"),
    ],
)
def test_a_mistake_names_its_key_and_the_fix(patients, open_study, analysis, message):
    with pytest.raises(ValueError, match=message):
        open_study(patients(), **analysis).check()


def test_the_cohort_is_kept_until_its_data_change(patients, open_study, tmp_path):
    stored = open_study(patients()).private / "cohort.parquet"
    written = stored.stat().st_mtime_ns
    Workspace(tmp_path / "study.yml")
    assert stored.stat().st_mtime_ns == written
    patients(900).to_parquet(tmp_path / "table.parquet")
    assert len(Workspace(tmp_path / "study.yml").cohort.table) == 900


@pytest.mark.parametrize("blank", ["event", "duration"])
def test_rows_with_a_blank_outcome_are_never_dropped_in_silence(patients, open_study, blank):
    table = patients()
    table[blank] = table[blank].mask(table.index < 3)
    assert "blank event or duration" in open_study(table).notes[0]


def test_blanks_in_place_of_every_censored_row_stop_the_study(patients, open_study):
    table = patients()
    table["event"] = table["event"].where(table["event"] == 1)
    with pytest.raises(ValueError, match="blank.*write 0"):
        open_study(table)


def test_cross_validation_can_keep_to_some_regions(patients, open_study):
    table = patients()
    study = open_study(table, cross_validate_in=["london"], unseen=True, shift=True)
    in_london = table["region"] == "London"
    assert (study.main.trained == in_london).all() and (study.main.tested == in_london).all()
    unseen = study.settings["unseen"]
    assert not ((unseen.trained | unseen.tested) & ~in_london).any()
    assert (study.settings["shift"].tested == ~in_london).all()
    with pytest.raises(ValueError, match="cross_validate_in: the cohort has no region 'Leeds'"):
        open_study(table, cross_validate_in=["Leeds"])


@pytest.mark.parametrize("name", STUDIES)
def test_the_temporal_line_that_a_shipped_study_offers_works(name, tmp_path):
    file = new_study(tmp_path, name)
    file.write_text(file.read_text().replace("# temporal:", "temporal:"))
    settings = Workspace(file).settings
    assert ("temporal" in settings) == (name != "mortality")
    assert ("Only people in London" in settings["baseline"].description) == (name != "cvd")
