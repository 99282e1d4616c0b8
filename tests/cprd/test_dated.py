"""DExtER's output, and any patient table with dated records."""

import gzip
import zipfile
from datetime import date

import numpy as np
import pandas as pd
import pyreadstat
import pytest
import yaml

from misscvae_lite.cprd.readers import loading, opening


@pytest.fixture
def dexter(extract):
    extract.write(
        "people.csv",
        "PRACTICE_PATIENT_ID,PRACTICE_ID,START_DATE,END_DATE,INDEX_DATE,DEATH_DATE,YEAR_OF_BIRTH,"
        "SEX,ETHNICITY,HEALTH_AUTH,IMD,BD_MEDI:CVD_ALL:1,BD_MEDI:HYPERTENSION:2",
        "p1_01,p1,2005-01-01,2012-01-01,2010-01-01,,1945-01-01,M,WHITE,London,1,2010-01-11,2010-01-01",
        "p1_02,p1,2005-01-01,2010-02-01,2010-01-01,2010-02-05,1945-01-01,F,MISSING,London,,,2010-01-02",
        "p1_03,p1,2005-01-01,2012-01-01,2010-01-01,,1945-01-01,F,WHITE,London,5,2009-01-01,",
    )
    header = "PRACTICE_PATIENT_ID,HBA1C_EVENT_DATE,HBA1C_Value"
    extract.write("hba1c_1.csv", header, "p1_01,2009-12-01,7.5", "p1_02,2010-01-02,60")
    extract.write("hba1c_2.csv", header, "p1_01,2009-06-01,90")
    extract.settings = {
        "data": {
            "format": "dexter",
            "path": "people.csv",
            "names": {"cvd": "CVD_ALL"},
            "records": [{"file": "hba1c_*.csv", "name": "hba1c"}],
        },
        "cohort": {"index": "supplied", "exclude_history": ["cvd"]},
        "outcome": {"first_of": ["cvd"]},
        "predictors": {
            "history": ["hypertension"],
            "measurements": {"hba1c": {"unit": "mmol/mol", "range": [20, 195]}},
        },
    }
    return extract


def test_dexter_dates_after_the_index_are_outcomes_and_never_history(dexter):
    expected = {
        "patid": ["p1_01", "p1_02"],
        "pracid": "p1",
        "region": "London",
        "index_date": pd.Timestamp("2010-01-01"),
        "age": 64,
        "sex": ["male", "female"],
        "ethnicity": ["WHITE", np.nan],
        "deprivation": [1, np.nan],
        "hypertension": [1, 0],
        "hba1c": [10.929 * 5.35, np.nan],
        "duration": [10, 35],
        "event": [1, 2],
    }
    pd.testing.assert_frame_equal(dexter.build().table, pd.DataFrame(expected), check_dtype=False)


def test_dexter_mistakes_are_named(dexter):
    dexter.settings["data"]["names"] = {"cvd": "CVD_AL"}
    with pytest.raises(ValueError, match=r"data.names: .*Did you mean 'CVD_ALL'"):
        dexter.build()
    dexter.settings["data"]["format"] = "dated"
    with pytest.raises(ValueError, match=r"data.columns: name the id column"):
        dexter.build()


def change(path, old, new):
    path.write_text(path.read_text().replace(old, new))


@pytest.mark.parametrize(("second", "fault"), [("p1_01", "'p1_01' repeats an id"), ("", "blank")])
def test_a_blank_or_repeated_id_is_found_by_its_line(dexter, second, fault):
    change(dexter.folder / "people.csv", "p1_02", second)
    with pytest.raises(ValueError, match=f"line 3, column 'PRACTICE_PATIENT_ID'.*{fault}"):
        dexter.build()


def test_one_known_birthday_moves_no_one_else(dexter):
    change(dexter.folder / "people.csv", "1945-01-01,F,MISSING", "1945-03-15,F,MISSING")
    change(dexter.folder / "people.csv", "2010-01-01,", "2009-04-01,")
    assert dexter.rows()["age"].tolist() == [63, 64]


def test_people_still_registered_need_an_end_of_the_data(dexter):
    change(dexter.folder / "people.csv", "2012-01-01", "")
    with pytest.raises(ValueError, match="line 2: column 'END_DATE' is blank"):
        dexter.build()
    dexter.settings["cohort"]["study_period"] = ["2005-01-01", "2012-01-01"]
    assert len(dexter.rows()) == 2


def test_tests_need_a_value_and_smoking_a_category(dexter):
    header = "PRACTICE_PATIENT_ID,what,date,result"
    extract = ["p1_01,hba1c,2009-12-01,50", "p1_01,smoking,2009-12-01,former"]
    dexter.write("all.csv", header, *extract)
    layout = {"file": "all.csv", "name_column": "what"}
    dexter.settings["data"]["records"] = [layout]
    dexter.settings["predictors"]["smoking"] = "smoking"
    for role in ("value", "category"):
        with pytest.raises(ValueError, match=f"all.csv .*`{role}`"):
            dexter.build()
        layout[role] = "result"
    assert dexter.rows().loc["p1_01", ["hba1c", "smoking"]].tolist() == [50, "former"]


def test_flags_are_not_taken_for_day_zero_and_day_one(extract):
    extract.write("people.csv", "id,age,end,death,asthma", "a,60,100,1,0", "b,61,200,0,1")
    data = {"format": "dated", "path": "people.csv", "dates": "days"}
    extract.settings = {"data": data, "cohort": {"index": "supplied"}}
    extract.settings |= {"outcome": {"first_of": "death"}, "predictors": {"history": "asthma"}}
    with pytest.raises(ValueError, match="'death' holds 0 and 1.*columns.died"):
        extract.build()
    data["columns"] = {"died": "death"}
    with pytest.raises(ValueError, match="'asthma' holds 0 and 1.*predictors.baseline"):
        extract.build()
    extract.settings["predictors"] = {"baseline": "asthma"}
    rows = extract.rows()[["asthma", "duration", "event"]]
    assert rows.to_numpy().tolist() == [[0, 100, 1], [1, 200, 0]]


def test_dated_tables_give_what_the_same_records_give_as_aurum(extract, cases):
    def read(table):
        parts = sorted(extract.folder.glob(f"extract/*_{table}_*"))
        return pd.concat(pd.read_csv(part, sep="\t", dtype=str) for part in parts)

    people = read("Patient").merge(read("Practice").drop_duplicates())
    people = people.query("acceptable == '1' and patienttypeid == '3'")
    people = people.assign(sex=people["gender"].map({"1": "M", "2": "F"}))
    people["region"] = people["region"].map({"7": "London", "1": "North East"})
    people.to_csv(extract.folder / "people.csv", index=False)
    drugs = read("DrugIssue").rename(columns={"issuedate": "obsdate", "prodcodeid": "medcodeid"})
    records = pd.concat([read("Observation").query("obstypeid != '4'"), drugs])
    names = {extract.code(name): name for name in cases.codelists["codelist"]}
    records["what"] = records["medcodeid"].map(names)
    records["unit"] = records["numunitid"].map({"1": "%", "157": "kg/m2", "2016": "mmol/mol"})
    records.to_csv(extract.folder / "records.csv", index=False)
    extract.settings["data"] = {
        "format": "dated",
        "path": "people.csv",
        "dates": "day_first",
        "columns": {"id": "patid", "practice": "pracid", "birth": "yob", "death": "cprd_ddate"}
        | {"start": "regstartdate", "end": "regenddate", "last_collection": "lcd"},
        "records": [{"file": "records.csv", "name_column": "what", "date": "obsdate"}],
    }
    pd.testing.assert_frame_equal(extract.build().table, cases.table)


@pytest.fixture(params=["direct", "copied"])
def dated(extract, request, monkeypatch):
    """Three people, read by DuckDB with rows set aside, or copied for it as an awkward file is."""
    if request.param == "direct":
        monkeypatch.setattr(loading, "TOP_ROWS", 1)
    else:
        monkeypatch.setattr(opening, "_begins_with", lambda scan, top: False)
    people = [f"{patid},1950,2001-01-01,2020-01-01," for patid in ("001", "002", "103")]
    extract.write("people.csv", "id,birth,start,end,death", *people)
    files = [{"file": "records.csv", "name_column": "what"}]
    extract.settings = {
        "data": {"format": "dated", "path": "people.csv", "records": files},
        "cohort": {"index": "2015-01-01"},
        "outcome": {"first_of": ["death"]},
        "predictors": {"measurements": {"weight": {"unit": "kg", "range": [30, 250]}}},
    }
    return extract


def weights(dated):
    return dated.rows()["weight"].round(1).fillna(0).tolist()


RECORDS = pd.DataFrame(
    {
        "id": ["001", "002", "103", "103"],
        "what": ["weight", "Weight", "weight", "pulse"],
        "date": pd.to_datetime(["2014-12-01", "2014-12-25", "2014-03-04", "2014-03-04"]),
        "value": [80.5, 176, 12, 60],
        "unit": ["kg", "lb", "stones", "µs"],
    }
)


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("r.csv", {"sep": ";", "decimal": ",", "date_format": "%d.%m.%Y", "encoding": "cp1252"}),
        ("r.txt", {"sep": "\t", "date_format": "%m/%d/%Y %H:%M", "encoding": "utf-16"}),
        ("r.csv.gz", {"date_format": "%d%b%Y", "quoting": 1, "encoding": "utf-8-sig"}),
        ("r.parquet", None),
    ],
)
def test_records_as_other_programs_save_them(dated, name, options):
    if options:
        RECORDS.to_csv(dated.folder / name, index=False, **options)
    else:
        RECORDS.to_parquet(dated.folder / name)
    dated.settings["data"]["records"][0]["file"] = name
    assert weights(dated) == [80.5, 79.8, 76.2]


def test_a_row_that_the_study_does_not_use_never_refuses_a_file(dated):
    rows = ["001,weight,2014-12-01,80", "9.1E+17,pulse,someday,1O", "999,weight,someday,1O"]
    dated.write("records.csv", "Our export", "", "id,what,date,value", *rows)
    assert weights(dated) == [80, 0, 0]
    dated.write("records.csv", "Our export", "", "id,what,date,value", *rows, "002,weight,,1O")
    with pytest.raises(ValueError, match=r"records.csv, line 7, column 'value': '1O' is not a num"):
        dated.build()


def test_results_at_a_limit_are_used_and_words_are_counted(dated):
    rows = [
        "001,weight,2014-12-01,>200",
        "002,weight,2014-12-01,<= 35",
        "103,weight,2014-12-01,n/k",
    ]
    dated.write("records.csv", "id,what,date,value", *rows)
    cohort = dated.build()
    assert cohort.X["weight"].dropna().tolist() == [200, 35]
    assert cohort.cleaning.loc[0, ["at_limit", "no_value"]].tolist() == [2, 1]


def test_dates_that_could_be_read_two_ways_need_the_setting(dated):
    dated.write("records.csv", "id,what,date,value", "001,weight,01/02/2015,80")
    with pytest.raises(ValueError, match=r"line 2, column 'date'.*day first or month first"):
        dated.build()
    dated.settings["data"]["dates"] = "month_first"
    dated.settings["cohort"]["index"] = "2015-01-15"
    assert weights(dated) == [80, 0, 0]


def test_a_unit_column_is_used_or_stops_the_run(dated):
    rows = ["001,weight,2014-12-01,80,kg", "002,weight,2014-12-01,176,lb"]
    dated.write("records.csv", "id,what,date,value,uom", *rows)
    assert weights(dated) == [80, 79.8, 0]
    dated.write("records.csv", "id,what,date,value,measure", *rows)
    with pytest.raises(ValueError, match="column 'measure' seems to hold units"):
        dated.build()
    for unit, second in {"measure": 79.8, "none": 176}.items():
        dated.settings["data"]["records"][0]["unit"] = unit
        assert weights(dated) == [80, second, 0]


@pytest.mark.parametrize(
    ("name", "listed", "labels", "expected"),
    [
        ("stroke", "XaIP9", ["XaIP9", "XaIp9"], [1, 0, 0]),
        ("stroke", "H33..", ["h33..", "H33.."], [0, 1, 0]),
        ("HER2", None, ["HER2", "HER2-"], [1, 0, 0]),
        ("heart_failure", None, ["Heart failure", "HEART FAILURE."], [1, 1, 0]),
        ("stroke", "XaIP9", ["XaIp9"], "no records .* are called 'XaIP9'"),
        ("XaIP9", None, ["XaIP9", "XaIp9"], "may be different codes"),
    ],
)
def test_codes_that_differ_in_case_or_punctuation_are_not_merged(
    dated, name, listed, labels, expected
):
    rows = [f"00{n},{label},2014-01-01" for n, label in enumerate(labels, start=1)]
    dated.write("records.csv", "id,what,date", *rows)
    dated.settings["predictors"] = {"history": [name]}
    dated.settings["data"]["names"] = {name: listed} if listed else {}
    if isinstance(expected, str):
        with pytest.raises(ValueError, match=expected):
            dated.build()
    else:
        assert dated.rows()[name].tolist() == expected


def test_sodium_is_a_test_and_a_missing_name_is_not(dated):
    dated.write(
        "records.csv", "id,what,date,value", "001,Na,2014-12-01,140", "002,NA,2014-12-01,150"
    )
    dated.settings["predictors"] = {"measurements": {"Na": {"unit": "mM", "range": [100, 180]}}}
    assert dated.rows()["Na"].dropna().to_dict() == {"001": 140}


@pytest.mark.parametrize(
    ("ids", "message"),
    [(["103", "1"], r"line 3, column 'id': '1' .*leading zeros"), (["7", "8"], "no id in its col")],
)
def test_ids_that_do_not_match_stop_the_run(dated, ids, message):
    dated.write("records.csv", "id,what,date,value", *(f"{i},weight,2014-12-01,80" for i in ids))
    with pytest.raises(ValueError, match=message):
        dated.build()


def test_a_shifted_row_is_named_and_not_quoted(dated, monkeypatch):
    monkeypatch.setattr(opening, "TOP_ROWS", 3)
    rows = ["001,weight,2014-12-01,80,kg"] * 3 + ["103,weight,2014-12-01,80,5,"]
    dated.write("records.csv", "id,what,date,value,unit", *rows)
    with pytest.raises(ValueError, match="records.csv.* line 5 ") as error:
        dated.build()
    assert "2014" not in str(error.value)


def test_dexters_other_layouts(dexter):
    dexter.write(
        "people.csv",
        "PRACTICE_PATIENT_ID,END_DATE,COLLECTION_DATE,INDEX_DATE,DEATH_DATE,YEAR_OF_BIRTH,"
        "BD_MEDI:CVD_ALL,BD_MEDI:HYPERTENSION",
        "a,2010-02-01,2010-02-01,2010-01-01,2010-02-05,1945-01-01,,2009-01-01",
        "b,2012-01-01,2012-01-01,2010-01-01,,1945-01-01,2010-01-11,",
    )
    header = "PRACTICE_PATIENT_ID,INDEX_DATE,HBA1C (EVENT_DATE),N_HBA1C:Value\n"
    with zipfile.ZipFile(dexter.folder / "results.zip", "w") as archive:
        archive.writestr(
            "1.csv", header + "a,2010-01-01,2009-12-01,50,,\na,2010-01-01,2001-01-01,90\n"
        )
        archive.writestr("2.csv", header)
    (dexter.folder / "results.csv.gz").write_bytes(
        gzip.compress(f"{header}b,2010-01-01,2009-12-01,60,\n".encode())
    )
    dexter.settings["data"]["records"][0]["file"] = "results.*"
    rows = dexter.rows()[["hypertension", "hba1c", "duration", "event"]]
    assert rows.to_numpy().tolist() == [[1, 50, 31, 0], [0, 60, 10, 1]]


def test_a_column_of_first_dates_gives_ever_treated_and_no_count(dexter):
    change(dexter.folder / "people.csv", "2010-01-11,2010-01-01", "2010-01-11,2006-01-01")
    dexter.settings["predictors"] = {"treatments": "hypertension"}
    assert dexter.rows()["hypertension"].tolist() == [1, 0]
    dexter.settings["predictors"] = {"treatments": {"hypertension": {"at_least": 2}}}
    with pytest.raises(
        ValueError, match="'hypertension' is a column of .*people.csv with one date"
    ):
        dexter.build()
    dexter.write("issues.csv", "PRACTICE_PATIENT_ID,date", "p1_01,2007-01-01")
    dexter.settings["data"]["records"] = [{"file": "issues.csv", "name": "hypertension"}]
    dexter.settings["predictors"] = {"treatments": "hypertension"}
    assert dexter.rows()["hypertension"].tolist() == [0, 0]


@pytest.mark.parametrize("never", ["9999-12-31", "31dec2999", "2099-01-01 00:00", "1899-12-30"])
def test_a_placeholder_for_an_end_is_blank(dated, never):
    header = "id,birth,start,end,death,last_collection"
    dated.settings["predictors"] = {}
    dated.write("records.csv", "id,what,date")
    dated.write("people.csv", header, f"1,1950,2001-01-01,{never},{never},2015-01-11")
    assert dated.build().y.to_numpy().tolist() == [[10, 0]]
    dated.write("people.csv", header, f"1,1950,2001-01-01,{never},,{never}")
    dated.settings["cohort"]["study_period"] = ["2005-01-01", "9999-12-31"]
    with pytest.raises(ValueError, match="line 2: column 'end' is blank or a placeholder"):
        dated.build()
    dated.settings["cohort"]["study_period"] = ["2005-01-01", "2015-01-21"]
    assert dated.build().y.to_numpy().tolist() == [[20, 0]]


def test_a_column_under_a_near_name_is_used_or_set_aside_in_so_many_words(dated):
    header = "id,birth,start,end,death,Gender,last_collection_date,imd_decile,cause_of_death"
    dated.write("people.csv", header, "1,1950,2001-01-01,2020-01-01,,F,2015-01-11,7,")
    dated.write("records.csv", "id,what,date")
    dated.settings["predictors"] = {}
    lines = "sex: Gender, last_collection: last_collection_date, deprivation: imd_decile"
    with pytest.raises(ValueError, match=f"people.csv .*`{lines}` to data.columns"):
        dated.build()
    dated.settings["data"]["columns"] = yaml.safe_load(f"{{{lines}}}") | {"sex": "none"}
    rows = dated.rows().drop(columns="index_date")
    assert rows.loc["1"].to_dict() == {"age": 64, "deprivation": 4, "duration": 10, "event": 0}


def test_a_flag_of_death_is_used_beside_its_date(dated):
    rows = ["1,1950,2001-01-01,2015-01-11,,1", "2,1950,2001-01-01,2015-01-11,2019-01-01,0"]
    dated.write("people.csv", "id,birth,start,end,death,died", *rows)
    dated.write("records.csv", "id,what,date")
    dated.settings["predictors"] = {}
    assert dated.rows()["event"].tolist() == [1, 0]
    change(dated.folder / "people.csv", "2019-01-01", "2015-01-11")
    with pytest.raises(ValueError, match="line 3, column 'died'.*disagrees with the dates"):
        dated.build()


@pytest.mark.parametrize("no", ["0", "0.0", "FALSE", " No", "negative", "ruled out"])
def test_a_record_whose_value_says_no_is_no_diagnosis(dated, no):
    rows = [f"001,af,2014-01-01,{no}", "002,af,2014-01-01,1", "103,af,2014-01-01,"]
    dated.write("records.csv", "id,what,date,value", *rows, "001,crp,2014-12-01,0")
    crp = {"unit": "mg/L", "range": [0, 700]}
    dated.settings["predictors"] = {"history": "af", "measurements": {"crp": crp}}
    cohort = dated.build()
    assert cohort.X["af"].tolist() == [0, 1, 1] and cohort.X["crp"][0] == 0
    assert cohort.codelists["negative"].tolist() == [1, 0]


def test_zeros_throughout_may_be_a_filler(dated):
    dated.write("records.csv", "id,what,date,value", "001,af,2014-01-01,0")
    dated.settings["predictors"] = {"history": "af"}
    with pytest.raises(ValueError, match="every record of 'af' .*only: {COLUMN: any}"):
        dated.build()
    dated.settings["data"]["records"][0]["only"] = {"value": "any"}
    assert dated.rows()["af"].tolist() == [1, 0, 0]


@pytest.mark.parametrize(
    ("heading", "true", "false"),
    [
        ("present", "yes", "no"),
        ("result", "1", "0"),
        ("negated", "0", "1"),
        ("kind", "patient's", "family history"),
        ("coding_system", "ICD10", "OPCS4"),
    ],
)
def test_a_column_that_says_which_records_count_is_used_or_stops_the_run(
    dated, heading, true, false
):
    rows = [f"001,K40,2014-01-01,no,{true}", f"002,K40,2014-01-01,0,{false}"]
    dated.write("records.csv", f"id,what,date,inpatient,{heading}", *rows)
    dated.settings["data"]["names"] = {"af": "K40"}
    dated.settings["predictors"] = {"history": "af"}
    with pytest.raises(ValueError, match=f"records.csv: column '{heading}' .*only"):
        dated.build()
    for kept, expected in {true: [1, 0, 0], "any": [1, 1, 0]}.items():
        dated.settings["data"]["records"][0]["only"] = {heading: yaml.safe_load(kept)}
        assert dated.rows()["af"].tolist() == expected


def test_columns_that_only_describe_the_records_stop_nothing(dated):
    header = "id,what,date,status,abnormal_flag,coding_system,source_system,episode"
    rows = ["001,af,2014-01-01,active,,Read,EMIS,0", "002,af,2014-01-01,past,,ICD10,TPP,1"]
    dated.write("records.csv", header, *rows, "103,pulse,2014-01-01,cancelled,0,Read,TPP,0")
    dated.settings["predictors"] = {"history": "af"}
    assert dated.rows()["af"].tolist() == [1, 1, 0]


def test_a_column_of_operators_puts_results_at_a_limit(dated):
    rows = [
        "001,weight,2014-12-01,<,12",
        "002,weight,2014-12-01,=,12",
        "103,weight,2014-12-01,>,200",
    ]
    dated.write("records.csv", "id,what,date,operator,value", *rows)
    assert weights(dated) == [0, 76.2, 200]


@pytest.mark.parametrize("encoding", ["utf-8", "cp1252", "utf-16"])
def test_an_accent_far_down_a_file_is_read(dexter, encoding):
    rows = ["PRACTICE_PATIENT_ID,EVENT_DATE,Value,remark", *["p1_03,2001-01-01,50,"] * 30_000]
    text = "\n".join([*rows, "p1_01,2009-12-20,61,µ café"])
    (dexter.folder / "hba1c_2.csv").write_bytes(text.encode(encoding))
    assert dexter.build().table["hba1c"][0] == 61


def test_typed_records_read_as_their_text_would(dated):
    midnight = pd.Series(pd.to_datetime(["2015-01-02", "2015-01-01", "2015-01-01"]))
    table = pd.DataFrame(
        {"id": ["001", "002", "103"], "what": 5.0, "confirmed": [True, True, False]}
    )
    dated.settings["data"]["names"] = {"af": "5"}
    dated.settings["predictors"] = {"history": "af"}
    for zone, kept in [("Asia/Tokyo", 1), ("+09:00", True), (None, 1)]:
        table.assign(date=midnight.dt.tz_localize(zone)).to_parquet(dated.folder / "r.parquet")
        dated.settings["data"]["records"][0] |= {"file": "r.parquet", "only": {"confirmed": kept}}
        assert dated.rows()["af"].tolist() == [0, 1, 0]


def test_spans_of_time_in_parquet_are_numbers_of_days(extract):
    ends = pd.to_timedelta([100, 200], unit="D")
    table = pd.DataFrame({"id": [1.0, 2.0], "age": 60, "end": ends, "died": [True, False]})
    table.to_parquet(extract.folder / "people.parquet")
    extract.settings = {"data": {"format": "dated", "path": "people.parquet", "dates": "days"}}
    extract.settings |= {"cohort": {"index": "supplied"}, "outcome": {"first_of": "death"}}
    rows = extract.rows()[["duration", "event"]].to_dict("index")
    assert rows == {"1": {"duration": 100, "event": 1}, "2": {"duration": 200, "event": 0}}


@pytest.mark.parametrize("ending", ["csv", "parquet", "dta"])
def test_shifted_dates_are_read_once_the_study_says_so(extract, ending):
    people = {
        "id": [1, 2, 3],
        "age": 70,
        "index": ["2110-01-01", "2199-12-22", "2211-03-01"],
        "end": ["2110-01-21", "9999-12-31", "2212-03-01"],
        "death": ["9999-12-31", "2200-01-11", "1900-01-01"],
    }
    table, path = pd.DataFrame(people), extract.folder / f"people.{ending}"
    if ending == "csv":
        table.to_csv(path, index=False)
    else:
        table[["index", "end", "death"]] = table[["index", "end", "death"]].map(date.fromisoformat)
        {"parquet": pd.DataFrame.to_parquet, "dta": pyreadstat.write_dta}[ending](table, path)
    extract.write("records.csv", "id,date", "3,2211-03-31 08:15:00")
    data = {
        "format": "dated",
        "path": path.name,
        "records": [{"file": "records.csv", "name": "mi"}],
    }
    extract.settings = {"data": data, "outcome": {"first_of": "mi"}}
    for period in (["2008-01-01", "2019-12-31"], None):
        extract.settings["cohort"] = {"index": "supplied", "study_period": period}
        with pytest.raises(ValueError, match=rf"people.{ending}.*'end'.*`shifted_dates: true`"):
            extract.build()
    data["shifted_dates"] = True
    cohort = extract.build()
    assert cohort.y.to_numpy().tolist() == [[20, 0], [20, 2], [30, 1]]
    assert "index_date" not in cohort.table


def test_an_end_that_may_be_shifted_names_the_setting(dated):
    dated.write("people.csv", "id,birth,start,end,death", "1,1950,2001-01-01,2150-01-01,")
    dated.write("records.csv", "id,what,date")
    with pytest.raises(ValueError, match="line 2: column 'end' .*`shifted_dates: true`"):
        dated.build()
