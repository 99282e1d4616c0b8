"""Conditions, indexes, outcomes and derived predictors, on worked examples and against pandas."""

from datetime import date, timedelta
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import misscvae_lite
from misscvae_lite.cprd import build_cohort, conditions
from misscvae_lite.cprd.study import study_from
from misscvae_lite.data.reading.yaml_file import read_yaml

INDEX, END = date(2010, 1, 1), date(2020, 1, 1)
LAST = (END - INDEX).days
EGFR = {"egfr": {"unit": "mL/min", "range": [1, 200]}}
LOW = {"of": "egfr", "below": 60, "confirmed_after_days": 90}
CKD_EPI = """142 * min(creatinine / 88.4 / ifelse(sex == 'female', 0.7, 0.9), 1)
    ^ ifelse(sex == 'female', -0.241, -0.302)
    * max(creatinine / 88.4 / ifelse(sex == 'female', 0.7, 0.9), 1) ^ -1.2
    * 0.9938 ^ age * ifelse(sex == 'female', 1.012, 1)"""


def on(day):
    return INDEX + timedelta(day)


@pytest.fixture(scope="module")
def build(tmp_path_factory):
    """Build a cohort from records (id, name, day, value) and what is special about each person."""

    def build(records, people=None, files=None, **sections):
        folder = tmp_path_factory.mktemp("dated")
        people = {record[0]: {} for record in records} | (people or {})
        usual = {"birth": "1950-03-10", "sex": "F", "start": "2000-01-01", "end": END, "death": ""}
        rows = [{"id": id, **usual, **special} for id, special in people.items()]
        pd.DataFrame(rows).to_csv(folder / "people.csv", index=False)
        rows = [(id, name, on(day), *(value or [""]) * 2) for id, name, day, *value in records]
        table = pd.DataFrame(rows, columns=["id", "what", "date", "value", "category"])
        table.to_csv(folder / "records.csv", index=False)
        for name, text in (files or {}).items():
            (folder / name).write_text(text)
        layout = {"file": "records.csv", "name_column": "what"}
        study = {"data": {"format": "dated", "path": "people.csv", "records": [layout]}}
        study |= {"outcome": {"first_of": "death"}} | sections
        study["cohort"] = {"index": str(INDEX)} | sections.get("cohort", {})
        return build_cohort(study_from(study, folder / "study.yml"), progress=False)

    return build


def column(cohort, name):
    values = cohort.table.set_index("patid")[name]
    return (values.dt.date if name == "index_date" else values).dropna().to_dict()


def fates(cohort):
    return {row.patid: (row.duration, row.event) for row in cohort.table.itertuples()}


def excluded(cohort):
    return dict(cohort.flow.query("excluded > 0")[["step", "excluded"]].to_numpy())


def results(name, **series):
    return [(id, name, day, value) for id, days in series.items() for day, value in days]


def test_a_confirmed_condition_is_dated_at_the_end_of_an_unbroken_run(build):
    records = results(
        "egfr",
        exact=[(10, 59), (100, 59), (300, 20)],
        short=[(10, 59), (99, 59)],
        broken=[(10, 50), (50, 60), (100, 50), (189, 50), (190, 50)],
        averaged=[(10, 50), (50, 55), (50, 63), (100, 50)],
        implausible=[(10, 50), (50, 999), (100, 50), (5, 0)],
        straddles=[(-50, 50), (40, 50)],
        earlier=[(-90, 50), (0, 50)],
        limits=[(10, "<60"), (100, "<15")],
        healthy=[(10, ">60"), (100, ">60")],
    )
    cohort = build(
        records,
        conditions={"ckd": LOW},
        cohort={"exclude_history": "ckd"},
        outcome={"first_of": "ckd"},
        predictors={"measurements": EGFR},
    )
    days = {"exact": 100, "broken": 190, "averaged": 100, "implausible": 100, "straddles": 40}
    expected = {id: (day, 1) for id, day in (days | {"limits": 100}).items()}
    assert fates(cohort) == expected | {"short": (LAST, 0), "healthy": (LAST, 0)}
    assert excluded(cohort) == {"History of ckd": 1}
    cleaning = cohort.cleaning.set_index("test")
    assert cleaning.loc["ckd", ["records", "implausible", "at_limit"]].tolist() == [26, 2, 4]


def test_confirmed_conditions_agree_with_a_plain_loop(build):
    rng = np.random.default_rng(0)
    days, values = 15 * rng.integers(1, 40, 1500), rng.integers(45, 68, 1500)
    records = [(f"p{i % 150}", "egfr", int(days[i]), values[i]) for i in range(1500)]
    daily = pd.DataFrame(records).groupby([0, 2])[3].mean()
    expected = {}
    for id, series in daily.groupby(level=0):
        expected[id], start = (LAST, 0), None
        for (_, day), value in series.items():
            start = (start or day) if value < 60 else None
            if start and day - start >= 90:
                expected[id] = (day, 1)
                break
    study = {"conditions": {"ckd": LOW}, "predictors": {"measurements": EGFR}}
    assert fates(build(records, outcome={"first_of": "ckd"}, **study)) == expected
    assert 10 < sum(event == 0 for _, event in expected.values()) < 140


def test_a_condition_can_rest_on_a_formula_with_the_age_on_each_day(build, monkeypatch):
    monkeypatch.setattr(conditions, "BATCH", 2)
    # At 0.9 * 88.4 umol/L a man's eGFR is 142 * 0.9938^age: 98.4 at 59 and 97.8 at 60.
    series = [(-10, 79.56), (67, 79.56), (68, 79.56)]
    cohort = build(
        results("creatinine", man=series, woman=series[1:], nobody=series, late=[(5, 65)]),
        {"man": {"sex": "M"}, "nobody": {"sex": ""}},
        conditions={"low": {"of": "eGFR", "below": 98}},
        outcome={"first_of": "low"},
        predictors={
            "measurements": {"creatinine": {"unit": "umol/L", "range": [20, 2500]}},
            "derived": {"egfr": {"formula": CKD_EPI, "unit": "mL/min"}},
            "leave_out": "creatinine",
        },
    )
    assert fates(cohort) == {"man": (68, 1), "woman": (67, 1), "nobody": (LAST, 0), "late": (5, 1)}
    assert column(cohort, "egfr") == {"man": pytest.approx(142 * 0.9938**59)}
    assert (cohort.predictors, cohort.tests) == (["age", "sex", "egfr"], ["egfr"])
    assert (
        "creatinine" in cohort.table
    )  # and keeps its unit, since a model reads it for the formula
    assert cohort.meaning.units == {"age": "years", "egfr": "mL/min", "creatinine": "umol/L"}


def test_a_formula_of_two_tests_takes_the_latest_result_in_each_window(build):
    records = results("height", recent=[(-900, 150), (-700, 180)], old=[(-701, 180)])
    records += results("height", later=[(400, 180)], same_day=[(300, 180)])
    records += [(id, "weight", 300, 100) for id in ("recent", "old", "later", "same_day")]
    records += [("recent", "weight", 200, 90)]
    tests = {"weight": {"unit": "kg", "range": [25, 350]}}
    tests["height"] = {"unit": "cm", "range": [100, 230], "window_days": [-1000, 0]}
    cohort = build(
        records,
        conditions={"obese": {"of": "bmi", "at_least": 30}},
        outcome={"first_of": "obese"},
        predictors={"measurements": tests, "derived": {"bmi": {"formula": "1e4*weight/height^2"}}},
    )
    expected = {"recent": (300, 1), "old": (LAST, 0), "later": (400, 1), "same_day": (300, 1)}
    assert fates(cohort) == expected


def test_conditions_combine_and_serve_as_an_index_and_as_history(build):
    records = results(
        "hba1c", tested=[(10, 48), (20, 7.5)], once=[(10, 50)], both=[(1, 60), (9, 60)]
    )
    records += [("coded", "t2d", 30), ("both", "t2d", 5)]
    cohort = build(
        records,
        conditions={
            "high": {"of": "hba1c", "at_least": 48, "times": 2},
            "t2d": {"of": ["t2d", "high"]},
            "unused": {"of": "no such list"},
        },
        cohort={"index": {"first_diagnosis": "t2d"}},
        predictors={
            "history": "high",
            "measurements": {"hba1c": {"unit": "mmol/mol", "range": [20, 195]}},
        },
    )
    assert column(cohort, "index_date") == {"tested": on(20), "coded": on(30), "both": on(5)}
    assert column(cohort, "high") == {"tested": 1, "coded": 0, "both": 0}


def test_repeated_records_confirm_a_condition_on_the_day_that_completes_the_run(build):
    days = {"slow": [5, 6, 7, 34, 35], "sparse": [5, 5, 90, 100], "twice": [5, 5, 90, 90]}
    records = [(id, "af", day) for id, listed in days.items() for day in listed]
    rule = {"af": {"times": 3, "confirmed_after_days": 30}}
    cohort = build(records, conditions=rule, outcome={"first_of": "af"})
    assert fates(cohort) == {"slow": (35, 1), "sparse": (100, 1), "twice": (LAST, 0)}


def test_summaries_and_windows_agree_with_pandas(build):
    rng = np.random.default_rng(1)
    frame = pd.DataFrame({"id": rng.integers(60, size=300).astype(str), "name": "sbp"})
    frame = frame.assign(day=25 * rng.integers(-12, 4, 300), value=rng.integers(20, 200, 300))
    summaries = {
        "last": "last",
        "mean": "mean",
        "sd": "std",
        "min": "min",
        "max": "max",
        "count": "count",
    }
    derived = {s: {"of": "sbp", "summary": s, "window_days": [-200, 0]} for s in summaries}
    test = {"unit": "mmHg", "range": [40, 270], "window_days": [-75, -25]}
    derived["recent"] = {"of": "sbp", "summary": "count"}
    cohort = build(
        list(frame.itertuples(index=False)),
        predictors={"measurements": {"sbp": test}, "derived": derived},
    )
    table = cohort.table.set_index("patid")
    daily = frame.query("value >= 40").groupby(["id", "day"], as_index=False)["value"].mean()
    for name, statistic in summaries.items():
        expected = daily.query("-200 <= day <= 0").groupby("id")["value"].agg(statistic)
        expected = expected.reindex(table.index, fill_value=0 if name == "count" else np.nan)
        np.testing.assert_allclose(table[name], expected, err_msg=name, atol=1e-8)
    recent = daily.query("-75 <= day <= -25").groupby("id")["value"]
    np.testing.assert_allclose(table["sbp"], recent.last().reindex(table.index))
    assert table["recent"].tolist() == recent.size().reindex(table.index, fill_value=0).tolist()
    assert cohort.tests == ["sbp", "last", "mean", "sd", "min", "max"] and table["sd"].isna().any()


def test_prescriptions_and_consultations_are_counted_by_day(build):
    issues = {"two": [-180, 0], "twice_in_a_day": [-5, -5], "old": [-181, -1], "late": [-1, 1]}
    records = [(id, "steroid", day) for id, days in issues.items() for day in days]
    records += [("two", "statin", -91), ("old", "statin", -90)]
    records += [("two", "consultations", day) for day in (-366, -365, -3, -3, 0, 1)]
    cohort = build(
        records,
        predictors={
            "treatments": ["statin", {"steroid": {"at_least": 2, "window_days": [-180, 0]}}],
            "derived": {"visits": {"of": "consultations", "summary": "count"}},
        },
    )
    rows = cohort.table.set_index("patid").loc[list(issues), ["steroid", "statin", "visits"]]
    assert rows.to_numpy().tolist() == [[1, 0, 3], [0, 0, 0], [0, 1, 0], [0, 0, 0]]


@pytest.mark.parametrize(
    "predictors",
    [
        {"treatments": {"egfr": {"window_days": [0, 20]}}},
        {"measurements": {"egfr": EGFR["egfr"] | {"window_days": [0, 20]}}},
        {"derived": {"n": {"of": "egfr", "summary": "count", "window_days": [0, 20]}}},
    ],
)
def test_any_window_past_the_index_moves_the_start_of_follow_up(build, predictors):
    assert fates(build([("a", "egfr", 20, 50)], predictors=predictors)) == {"a": (LAST - 20, 0)}


def test_the_index_can_be_the_first_eligible_day(build):
    people = {
        "old_enough": {},
        "turns_25": {"birth": "1990-06-15"},
        "leap": {"birth": "1988-02-29"},
        "joins": {"start": "2012-05-05"},
        "too_young": {"birth": "1999-06-15"},
        "too_old": {"birth": "1920-06-15"},
        "man": {"sex": "M"},
    }
    records = [(id, name, -9) for id in people for name in "ab"]
    records += [
        ("qualifies", name, day) for name, day in [("a", -5), ("a", 3), ("c", 70), ("b", 90)]
    ]
    records += [("never", "a", -5)]
    rules = {"index": "eligible", "study_period": [str(INDEX), str(END)], "age": [25, 84]}
    rules |= {"sex": "Women", "require_history": {"at_least": 2, "of": ["a", "b", "c"]}}
    cohort = build(records, people, cohort=rules | {"registered_days": 10})
    assert column(cohort, "index_date") == {
        "old_enough": INDEX,
        "turns_25": date(2015, 6, 15),
        "leap": date(2013, 2, 28),
        "joins": date(2012, 5, 15),
        "qualifies": on(70),
    }
    assert excluded(cohort) == {
        "Left, died or data ended before the index": 1,
        "Sex not Women": 1,
        "Not aged 25 to 84": 1,
        "Fewer than 2 of: a, b, c": 1,
    }
    assert cohort.meaning.eligible == {"age": [25, 84], "sex": ["female"]}


def test_a_random_index_is_seeded_uniform_and_blind_to_the_future(build):
    def indexes(seed, people):
        rules = {"index": {"random": seed}, "study_period": [str(INDEX), str(END)], "age": [18, 64]}
        return column(build([("p0", "x", 0)], people, cohort=rules), "index_date")

    people = {f"p{i}": {} for i in range(400)}
    first = indexes(0, people)
    shares = np.sort([(day - INDEX) / (date(2015, 3, 10) - INDEX) for day in first.values()])
    assert len(first) == 400 and np.abs(shares - np.linspace(0, 1, 400)).max() < 0.08
    assert sum(first[id] == day for id, day in indexes(1, people).items()) < 5
    dying = indexes(0, {id: {"death": on(900)} for id in list(people)[:200]})
    assert dying == {id: first[id] for id in list(people)[:200] if first[id] < on(900)}


def test_competing_events_and_censoring(build):
    days = {
        "outcome": {"mi": 50, "transplant": 50, "statin": 50},
        "competes": {"transplant": 40, "statin": 40, "mi": 50},
        "treated": {"statin": 30, "mi": 50},
        "treated_before": {"statin": 0, "mi": 50},
        "dies": {"statin": 60},
        "dies_later": {"statin": 59},
        "dies_in_theatre": {"transplant": 60},
    }
    records = [(id, name, day) for id, events in days.items() for name, day in events.items()]
    people = {id: {"death": on(60)} for id in days if id.startswith("dies")}
    outcome = {"first_of": "mi", "competing": "transplant", "censor_at": "statin"}
    cohort = build(records, people, outcome=outcome)
    assert cohort.causes == ["mi", "transplant", "death"]
    expected = [(50, 1), (40, 2), (30, 0), (50, 1), (60, 3), (59, 0), (60, 2)]
    assert fates(cohort) == dict(zip(days, expected, strict=True))
    cohort = build(records, people, outcome=outcome | {"censor_at": ["statin", "death"]})
    assert (cohort.causes, fates(cohort)["dies"]) == (["mi", "transplant"], (60, 0))
    cohort = build(records, people, outcome=outcome | {"competing": ["Death", "transplant"]})
    assert (fates(cohort)["dies"], fates(cohort)["competes"]) == ((60, 2), (40, 3))


@pytest.mark.parametrize(
    ("sections", "kept"),
    [
        ({}, ["new", "on_statin"]),
        ({"outcome": {"recurrences": True}}, ["again", "new", "on_statin", "once", "rival"]),
        ({"cohort": {"require_history": {"of": "mi"}}}, ["again", "once"]),
        ({"cohort": {"require_history": {"of": ["mi", "statin"]}}}, ["on_statin"]),
        ({"cohort": {"index": {"first_diagnosis": "mi"}}}, ["again", "new", "once"]),
    ],
)
def test_whoever_had_the_event_is_excluded_unless_the_study_is_of_recurrences(
    build, sections, kept
):
    records = [("again", "mi", -9), ("again", "mi", 9), ("once", "mi", 0), ("new", "mi", 9)]
    records += [("rival", "transplant", -9), ("on_statin", "statin", -9)]
    outcome = {"first_of": "mi", "competing": "transplant", "censor_at": "statin"}
    cohort = build(records, **sections | {"outcome": outcome | sections.get("outcome", {})})
    assert list(fates(cohort)) == kept


def test_a_window_past_the_index_keeps_the_result_nearest_the_start_of_follow_up(build):
    tests = {"egfr": EGFR["egfr"] | {"window_days": [-365, 30]}}
    before = {"before": {"of": "egfr", "summary": "last", "window_days": [-365, 0]}}
    records = results("egfr", a=[(-9, 90), (0, 80), (25, 70), (31, 60)])
    cohort = build(records, predictors={"measurements": tests, "derived": before})
    assert cohort.X.loc[0, ["egfr", "before"]].tolist() == [70, 80]


def test_the_shipped_study_counts_a_drug_as_current_as_qrisk3_does(build):
    shipped = read_yaml(Path(misscvae_lite.__file__).parent / "templates/studies/cvd.yml")
    issues = {"stopped": [-83, -73], "current": [-122, -12], "edge": [-900, -28]}
    issues |= {"late": [-40, -29], "once": [-5, -5], "not_yet": [-5, 1]}
    cohort = build(
        [(id, "corticosteroid", day) for id, days in issues.items() for day in days],
        conditions=shipped["conditions"],
        predictors={
            "treatments": "corticosteroid",
            "treatment_window_days": shipped["predictors"]["treatment_window_days"],
        },
    )
    treated = [id for id, flag in column(cohort, "corticosteroid").items() if flag]
    assert treated == ["current", "edge"]


def test_a_result_at_a_limit_is_never_guessed_into_another_unit(build):
    records = results("hba1c", low=[(0, "<15")], high=[(0, ">14")], percent=[(0, 15)])
    tests = {"hba1c": {"unit": "mmol/mol", "range": [20, 195]}}
    cohort = build(records, predictors={"measurements": tests})
    assert column(cohort, "hba1c") == {"percent": pytest.approx(10.929 * (15 - 2.15))}
    assert cohort.cleaning.loc[0, ["implausible", "unit_inferred"]].tolist() == [2, 1]


def test_the_usual_rules_for_smoking_and_ethnicity(build):
    records = results(
        "smoking",
        quit=[(-9, "Heavy smoker"), (-5, "Non-smoker")],
        never=[(-9, "Non-smoker"), (-7, "Passive smoker"), (-5, "Non-smoker"), (1, "Heavy smoker")],
        started=[(-9, "Non-smoker"), (-5, "Heavy smoker"), (-1, "Unknown")],
        former=[(-9, "Ex-smoker")],
    )
    records += results(
        "ethnicity",
        quit=[(-9, "5. Not Stated"), (-8, "5. Not Stated"), (-7, "Black")],
        never=[(-9, "5. Not Stated")],
        started=[(-9, "Other, not specified")],
    )
    cohort = build(records, predictors={"smoking": "smoking", "ethnicity": "ethnicity"})
    smoking = {"never": "Non-smoker", "started": "Heavy smoker", "former": "Ex-smoker"}
    assert column(cohort, "smoking") == smoking | {"quit": "Ex-smoker"}
    assert column(cohort, "ethnicity") == {"quit": "Black", "started": "Other, not specified"}
    rules = {
        "smoking": {"of": "smoking", "never": []},
        "ethnicity": {"of": "ethnicity", "unknown": []},
    }
    cohort = build(records, predictors=rules)
    assert column(cohort, "smoking")["quit"] == "Non-smoker"
    assert column(cohort, "ethnicity")["quit"] == "5. Not Stated"


def test_numbered_categories_can_be_named(build):
    records = results("smoking", a=[(-9, 2), (-5, 0), (-1, 9)], b=[(-5, 0)])
    assert "predictors.smoking.never" in build(records, predictors={"smoking": "smoking"}).summary()
    rule = {"of": "smoking", "never": 0, "former": 1, "unknown": 9}
    assert column(build(records, predictors={"smoking": rule}), "smoking") == {"a": "1", "b": "0"}
    with pytest.raises(ValueError, match="smoking.unknown: '8' is not a category"):
        build(records, predictors={"smoking": rule | {"unknown": 8}})


def test_own_columns_and_index_dates_are_joined_by_id(build):
    own = "PatID,start,QRISK3,stage,unused\n01,2011-01-01,12.5,1,<5\n02,2012-01-01,,2,3\n09,,1,1,\n"
    joined = {"file": "own.csv", "columns": "qrisk3", "categorical": "stage", "index": "start"}
    cohort = build(
        [("01", "egfr", 360, 50), ("02", "egfr", 360, 70), ("03", "egfr", 0, 90)],
        files={"own.csv": own, "more.csv": "key,score\n02,4\n"},
        joined=[joined, {"file": "more.csv", "id": "key", "columns": "score"}],
        cohort={"index": "supplied"},
        predictors={
            "measurements": EGFR,
            "derived": {"late": {"formula": "score * (stage == 2)"}},
            "leave_out": "QRISK3",
        },
    )
    assert column(cohort, "index_date") == {"01": date(2011, 1, 1), "02": date(2012, 1, 1)}
    assert [column(cohort, name) for name in ("age", "egfr", "qrisk3", "late")] == [
        {"01": 60, "02": 61},
        {"01": 50},
        {"01": 12.5},
        {"02": 4},
    ]
    assert cohort.predictors == ["age", "sex", "egfr", "stage", "score", "late"]
    assert cohort.categorical == ["sex", "stage"] and excluded(cohort) == {"No index date": 1}
    assert "ids in own.csv belong to no patient" in cohort.summary()
    assert "no row in more.csv" in cohort.summary()


@pytest.mark.parametrize(
    ("own", "message"),
    [
        ("patid,x\n7,1\n", "own.csv: column 'patid': none of its ids"),
        ("patid,x\n1,1\n103,2\n", "own.csv: .*'1' matches a patient only without"),
        ("patid,x\n103,1\n103,2\n", "own.csv: .*'103' has differing rows"),
        ("patid,y\n103,1\n", "own.csv has no column 'x'"),
        ("patid,x\n104,1\n", "own.csv: none of its ids is in the cohort"),
    ],
)
def test_a_joined_file_that_does_not_fit_stops_the_run(build, own, message):
    people = {"001": {}, "103": {}, "104": {"end": "2005-01-01"}}
    with pytest.raises(ValueError, match=message):
        build(
            [("103", "x", 0)],
            people,
            {"own.csv": own},
            joined=[{"file": "own.csv", "columns": "x"}],
        )


def test_excluded_practices_match_as_typed_and_absent_ones_are_reported(build):
    people = {id: {"practice": id} for id in ("020024", "a81001", "7")}
    listed = {"exclude_practices": [20024, "A81001", 555]}
    cohort = build([("7", "x", 0)], people, cohort=listed)
    assert list(fates(cohort)) == ["7"]
    assert "No one is in these excluded practices: 555." in cohort.notes
    with pytest.raises(ValueError, match="'20024' may be any of"):
        build([("7", "x", 0)], people | {"x": {"practice": "20024"}}, cohort=listed)


@pytest.mark.parametrize(
    ("sections", "message"),
    [
        ({"conditions": {"c": {"of": "statin", "at_least": 2}}}, "conditions.c: .*use `times`"),
        ({"conditions": {"c": {"of": "d"}, "d": {"of": "c"}}}, "'d', which must be defined above"),
        ({"conditions": {"c": LOW | {"above": 90}}}, "no result can meet both"),
        ({"conditions": {"egfr": LOW}, "predictors": {"measurements": EGFR}}, "another meaning"),
        ({"predictors": {"derived": {"a": {"formula": "a + 1"}}}}, "must be defined above"),
        ({"predictors": {"derived": {"a": {"formula": "agee"}}}}, "derived.a: .*mean 'age'"),
        ({"predictors": {"derived": {"a": {"formula": "duration"}}}}, "no column 'duration'"),
        ({"predictors": {"derived": {"a": {"of": "x", "summary": "sd"}}}}, "not under `measure"),
        ({"predictors": {"derived": {"a": {"of": "x"}}}}, "`of` and `summary`"),
        ({"predictors": {"derived": {"a": {"formula": "min(age", "1)": None}}}}, "double quotes"),
        ({"predictors": {"leave_out": "agee"}}, "leave_out: .*mean 'age'"),
        ({"cohort": {"sex": 2}}, "cohort.sex: .*The files have: female"),
        ({"cohort": {"index": "random"}}, "drawn from `study_period`"),
        ({"outcome": {"first_of": "x", "censor_at": "x"}}, "in two ways"),
        ({"joined": [{"file": "people.csv", "index": "start"}]}, "cohort.index: supplied"),
        ({"joined": [{"file": "people.csv", "id": "id", "columns": "sex"}]}, "already has"),
        ({"joined": [{"file": "gone.csv", "columns": "x"}]}, "joined: there is no file"),
    ],
)
def test_a_mistake_in_a_definition_is_named(build, sections, message):
    with pytest.raises((ValueError, FileNotFoundError), match=f"study.yml: .*{message}"):
        build([("a", "x", 0)], **sections)


NAMES = ["creatinine", "sbp", "ckd", "mi", "statin", "steroid", "consultations", "smoking"]
RECORD = st.tuples(
    st.integers(0, 99),
    st.sampled_from([*NAMES, "creatinine", "sbp"]),
    st.one_of(st.just(1), st.integers(1, 400)),
    st.integers(50, 250),
)
INDEXES = [str(INDEX), "eligible", {"random": 3}, {"first_diagnosis": "kidney"}]


@pytest.mark.parametrize(("index", "start"), list(zip(INDEXES, [0, 30, 0, 30], strict=True)))
@settings(max_examples=3, deadline=None, derandomize=True)
@given(later=st.lists(RECORD, min_size=150, max_size=200))
def test_no_record_after_the_start_of_follow_up_changes_a_predictor(build, index, start, later):
    def record(id, name, day, value):
        return id, name, day, ["never", "current"][value % 2] if name == "smoking" else value

    rng = np.random.default_rng(0)
    draws = zip(rng.integers(-400, 900, 1200).tolist(), rng.integers(50, 160, 1200), strict=True)
    records = [record(f"p{i % 41}", NAMES[i % 8], *draw) for i, draw in enumerate(draws)]
    window = {"window_days": [-300, start]}
    derived = {
        s: {"of": "sbp", "summary": s} | window for s in ("mean", "sd", "min", "max", "count")
    }
    derived |= {"egfr": {"formula": CKD_EPI}, "product": {"formula": "egfr * sd * steroid"}}
    derived |= {"visits": {"of": "consultations", "summary": "count"} | window}
    derived |= {"low_days": {"of": "low", "summary": "count"} | window}
    study = {
        "conditions": {
            "low": LOW,
            "high": {"of": "sbp", "above": 100, "times": 2},
            "repeated": {"of": "ckd", "confirmed_after_days": 200},
            "kidney": {"of": ["repeated", "low"]},
        },
        "cohort": {
            "index": index,
            "study_period": [str(INDEX), str(on(700))],
            "require_history": {"of": ["high", "kidney"]},
        },
        "outcome": {"first_of": "mi", "competing": "kidney", "censor_at": "statin"}
        | {"recurrences": True},
        "predictors": {
            "history": ["low", "high", "kidney"],
            "smoking": "smoking",
            "treatments": {"steroid": {"at_least": 2} | window},
            "measurements": {
                "creatinine": {"unit": "umol/L", "range": [20, 2500]} | window,
                "sbp": {"unit": "mmHg", "range": [40, 270]},
            },
            "derived": derived,
        },
    }
    before = build(records, **study).table.set_index("patid").drop(columns=["duration", "event"])
    assert len(before) > 10
    for who, name, days, value in later:
        id = before.index[who % len(before)]
        day = (before["index_date"][id].date() - INDEX).days + start + days
        records.append(record(id, name, day, value))
    after = build(records, **study).table.set_index("patid")
    pd.testing.assert_frame_equal(after.loc[before.index, before.columns], before)
