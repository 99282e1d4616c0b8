from datetime import date, timedelta
from pathlib import Path

import numpy as np
import pandas as pd
from hypothesis import given, settings
from hypothesis import strategies as st

from misscvae_lite.cprd import write_cohort
from misscvae_lite.data.units import unit_key

CASES = Path(__file__).with_name("cases")
INDEX = date(2010, 4, 3)


def on(day):
    return f"{INDEX + timedelta(day):%d/%m/%Y}"


def fates(rows, *patids):
    return [tuple(rows.loc[p, ["duration", "event"]]) if p in rows.index else None for p in patids]


def test_the_worked_cases_give_the_expected_file(tmp_path):
    text = write_cohort(CASES / "study.yml", tmp_path / "cohort.csv")
    written = pd.read_csv(tmp_path / "cohort.csv", dtype={"patid": str})
    expected = pd.read_csv(CASES / "expected.csv", dtype={"patid": str})
    pd.testing.assert_frame_equal(written, expected, atol=0.005, rtol=0)
    assert "16 patients; events: 2 cvd, 2 death." in text
    assert pd.read_csv(tmp_path / "cohort_flow.csv")["remaining"].iloc[-1] == 16
    assert not list(tmp_path.glob(".*"))


def test_the_audit_tables_say_where_everything_went(cases):
    assert dict(cases.flow.query("excluded > 0")[["step", "excluded"]].to_numpy()) == {
        "Not acceptable for research": 1,
        "Not a regular patient": 1,
        "In an excluded practice": 1,
        "No t2d": 1,
        "First diagnosis before entry": 1,
        "Not aged 60 to 80": 1,
        "History of cvd": 2,
    }
    lists, cleaning = cases.codelists.set_index("codelist"), cases.cleaning.set_index("test")
    assert lists.loc["cvd", ["records", "used", "family_history"]].tolist() == [8, 7, 1]
    assert lists.loc["hba1c", "undated"] == 1
    assert cleaning.loc["hba1c", ["records", "no_value", "converted"]].tolist() == [5, 1, 1]
    assert cleaning.loc["bmi", ["implausible", "used"]].tolist() == [1, 1]


def test_follow_up_ends_where_the_rules_say(extract):
    lcd = (date(2016, 1, 31) - INDEX).days
    extract.patient("1", regenddate=on(100), cprd_ddate=on(130))
    extract.patient("2", regenddate=on(100), cprd_ddate=on(131))
    extract.patient("3", regenddate=on(100), cprd_ddate=on(120))
    extract.patient("4", regenddate=on(100))
    extract.patient("5", regenddate=on(lcd - 5), cprd_ddate=on(lcd + 1), pracid=20002)
    extract.patient("6", regenddate="25/05/2022", cprd_ddate="31/05/2022")
    extract.patient("7", cprd_ddate=on(0))
    extract.patient("8", regenddate=on(-5), cprd_ddate=on(10))
    extract.patient("9", emis_ddate=on(10))
    for patid in "34":
        extract.record(patid, "cvd", on(110))
    assert fates(extract.rows(), *"123456789") == [
        (130, 2),
        (100, 0),
        (110, 1),
        (100, 0),
        (lcd - 5, 0),
        (4435, 0),
        None,
        None,
        (4440, 0),
    ]


def test_age_entry_and_impossible_patients(extract):
    extract.patient("1", yob=1950, mob=3)
    extract.patient("2", yob=1950, mob=4)
    extract.patient("3", yob=1929)
    extract.patient("4", regstartdate=on(-365))
    extract.patient("5", regstartdate=on(-364))
    extract.patient("6", regstartdate="01/03/1945")
    extract.patient("7", regstartdate="01/03/1944")
    extract.patient("8", cprd_ddate="01/01/1990")
    extract.patient("9", pracid=99999)
    extract.record("1", "cvd", "01/01/1900")
    extract.record("404", "cvd", on(3))
    extract.record("1", str(int(extract.code("cvd")) - 2), on(-3))  # the same code, as a float
    cohort = extract.build()
    ages = cohort.table.set_index("patid")["age"]
    assert ages[ages.index.str.len() == 1].to_dict() == {"1": 60, "3": 80, "4": 64, "6": 64}
    excluded = cohort.flow.set_index("step")["excluded"]
    assert excluded["Impossible dates of birth, registration or death"] == 2
    assert excluded["Practice has no last collection date"] == 1
    cvd = cohort.codelists.set_index("codelist").loc["cvd"]
    assert (cvd["before_birth"], cvd["no_patient"]) == (1, 1)
    assert "no known patient" in cohort.notes[0]


def test_a_window_past_the_index_moves_the_start_of_follow_up(extract):
    extract.settings["predictors"]["measurement_window_days"] = [-365, 30]
    for patid, day in {"1": 30, "2": 31}.items():
        extract.patient(patid)
        extract.record(patid, "cvd", on(day))
        extract.record(patid, "bmi", on(30), 25)
        extract.record(patid, "hypertension", on(1))
    cohort = extract.build()
    rows = cohort.table.set_index("patid")
    assert fates(rows, "1", "2") == [None, (1, 1)]
    assert rows.loc["2", ["bmi", "hypertension"]].tolist() == [25, 0]
    assert cohort.flow.iloc[-1].tolist()[:2] == ["Follow-up ends on or before day 30", 1]


def test_results_are_converted_cleaned_and_counted(extract):
    extract.write("codelists/creatinine.csv", "medcodeid", "77")
    tests = extract.settings["predictors"]["measurements"]
    tests["creatinine"] = {"unit": "umol/L", "range": [20, 2500], "convert": {"kg/m2": 2}}
    for patid in "12345":
        extract.patient(patid)
    extract.record("1", "hba1c", on(-3), 7.5)
    extract.record("2", "hba1c", on(-3), 50, 157)
    extract.record("3", "hba1c", on(-3), 50, 4242)
    extract.record("1", "creatinine", on(-3), 0, 285)
    extract.record("2", "creatinine", on(-365), 80, 285)
    extract.record("3", "creatinine", on(0), 45, 157)
    extract.record("4", "creatinine", on(-366), 80, 285)
    extract.settings["predictors"]["measurement_window_days"] = [-365, 10]
    extract.record("5", "bmi", on(10), 30)
    extract.record("5", "bmi", on(-10), 20)
    cohort = extract.build()
    rows = cohort.table.set_index("patid").loc[list("12345")]
    np.testing.assert_allclose(rows["hba1c"], [10.929 * (7.5 - 2.15), *[np.nan] * 4])
    np.testing.assert_allclose(rows["creatinine"], [np.nan, 80, 90, np.nan, np.nan])
    assert rows.loc["5", "bmi"] == 30
    cleaning = cohort.cleaning.set_index("test")
    assert cleaning.loc["creatinine", ["implausible", "patients_lost"]].tolist() == [1, 1]
    assert cleaning.loc["hba1c", ["unit_inferred", "unknown_unit"]].tolist() == [1, 2]
    assert set(cohort.unknown_units["unit"]) == {"kg/m2", "unit id 4242"}


def test_synonyms_are_one_unit_and_different_units_stay_apart():
    groups = [
        ["umol/L", "µmol/L", "micromol/l", "micromoles per litre"],
        ["mmol/L", "millimol/litre", "MMOL/L"],
        ["mmol/mol", "mmol/mol Hb"],
        ["kg/m2", "Kg/m²", "kg/m^2"],
        ["mmHg", "mm Hg"],
        ["10^9/L", "x10*9/l"],
        ["%", "per cent"],
        ["g/dL"],
        ["g/L", "grams/litre"],
        ["m", "metres"],
        ["cm"],
    ]
    keys = [{unit_key(unit) for unit in group} for group in groups]
    assert [len(key) for key in keys] == [1] * len(groups)
    assert len(set.union(*keys)) == len(groups)


def test_smoking_is_the_latest_and_ethnicity_the_commonest_by_the_index(extract):
    extract.write("codelists/smoking.csv", "medcodeid,category", "1,current", "2,former")
    extract.write("codelists/ethnicity.csv", "medcodeid,Category", "3,White", "4,Black")
    extract.settings["predictors"] |= {"smoking": "smoking", "ethnicity": "ethnicity"}
    extract.patient("1")
    extract.patient("2")
    for code, day in [(1, -9), (1, -8), (2, 0), (1, 1), (3, -9), (3, -8), (4, 0), (4, 1), (4, 2)]:
        extract.record("1", str(code), on(day))
    rows = extract.rows()[["smoking", "ethnicity"]]
    assert rows.loc["1"].tolist() == ["former", "White"]
    assert rows.loc["2"].isna().all()


def test_other_designs(extract):
    extract.settings["cohort"] |= {"index": "2011-01-01", "regions": ["london"]}
    extract.settings["cohort"]["require_history"] = {"at_least": 2, "of": ["t2d", "hypertension"]}
    extract.settings["outcome"] = {"first_of": ["death"]}
    extract.patient("1", cprd_ddate="11/01/2011")
    extract.patient("2", pracid=20002)
    extract.patient("3", regstartdate="01/02/2010")
    for patid in "123":
        extract.record(patid, "hypertension", on(0))
    cohort = extract.build()
    assert cohort.causes == ["death"]
    assert set(cohort.table["patid"]) == {"1", "910000000002020001", "910000000002320001"}
    assert fates(cohort.table.set_index("patid"), "1") == [(10, 1)]


def test_an_empty_cohort_still_has_its_flow(extract):
    extract.settings["cohort"]["age"] = [1, 2]
    extract.write("codelists/smoking.csv", "medcodeid,category", "1,current")
    derived = {"smokes": {"formula": "smoking == 'current'"}, "n": {"of": "bmi", "summary": "sd"}}
    extract.settings["predictors"] |= {"smoking": "smoking", "derived": derived}
    cohort = extract.build()
    assert cohort.X.shape == (0, 9)
    assert "No one is left" in cohort.summary()


def test_family_history_and_primary_diagnoses_can_be_asked_for(extract):
    extract.write("codelists/mi.csv", "medcodeid,icd10", "111,", ",I21")
    extract.write("codelists/fh_chd.csv", "medcodeid", "222")
    admissions = [f"1\t{on(10)}\tI21.9\t9", f"2\t{on(20)}\tI21.9\t1", f"3\t{on(-5)}\tI21\t2"]
    extract.write("hes.txt", "patid\tepistart\tICD\td_order", *admissions)
    extract.settings["data"]["linkage"] = {"hospital": {"file": "hes.txt", "end": "2010-07-12"}}
    extract.settings["cohort"]["exclude_history"] = ["mi"]
    extract.settings |= {"outcome": {"first_of": "mi"}, "predictors": {"history": "fh_chd"}}
    for patid in "12345":
        extract.patient(patid)
    extract.record("1", "fh_chd", on(0), kind=4)
    extract.record("2", "fh_chd", on(-9))
    extract.record("4", "mi", on(-9), kind=4)
    extract.record("4", "mi", on(30))
    for name in ("fh_chd", "mi"):
        extract.record("5", name, on(1), kind=4)
    cohort = extract.build()
    assert "add `fh_chd: {family_history: also}`" in cohort.summary()

    extract.settings["conditions"] = {
        "fh_chd": {"family_history": "also"},
        "fh_mi": {"of": "mi", "family_history": "only"},
        "admitted": {"of": "mi", "hospital": "primary"},
    }
    extract.settings["outcome"]["first_of"] = "admitted"
    extract.settings["predictors"]["history"] = ["fh_chd", "fh_mi"]
    rows = extract.rows()
    assert fates(rows, *"12345") == [(100, 0), (20, 1), None, (30, 1), (100, 0)]
    flags = rows.loc[list("1245"), ["fh_chd", "fh_mi"]]
    assert flags.to_numpy().tolist() == [[1, 0], [1, 0], [0, 1], [0, 0]]


LATER = st.tuples(
    st.integers(0, 23),
    st.sampled_from(["t2d", "cvd", "hypertension", "statin", "hba1c", "bmi", "1", "2"]),
    st.one_of(st.just(1), st.integers(1, 4000)),
    st.floats(0, 200),
    st.sampled_from([7, 7, 4]),
)


@settings(max_examples=3, deadline=None, derandomize=True)
@given(st.sampled_from([0, 30]), st.lists(LATER, min_size=80, max_size=120))
def test_records_after_the_start_of_follow_up_never_change_a_predictor(new_extract, start, later):
    extract = new_extract()
    extract.write("codelists/habit.csv", "medcodeid,category", "1,current", "2,never")
    extract.settings["conditions"] = {"relative": {"of": "cvd", "family_history": "only"}}
    extract.settings["predictors"] |= {"smoking": "habit", "ethnicity": "habit"}
    extract.settings["predictors"]["history"].append("relative")
    extract.settings["predictors"]["measurement_window_days"] = [-365, start]
    before = extract.rows().drop(columns=["duration", "event"])
    for who, name, days, value, kind in later:
        patid, day = before.index[who % len(before)], on(start + days)
        if name == "statin":
            extract.add("DrugIssue", patid=patid, prodcodeid=extract.code(name), issuedate=day)
        else:
            extract.record(patid, name, day, value, kind=kind)
    pd.testing.assert_frame_equal(extract.rows()[before.columns], before)
