"""Tables as R, Stata, SAS, SPSS and Excel write them."""

import bz2
import gzip
import lzma
import zipfile
from pathlib import Path

import numpy as np
import pandas as pd
import pyreadstat
import pytest
import rdata

from misscvae_lite.data import read_table
from misscvae_lite.data.labels import match_labels
from misscvae_lite.data.reading.patients import Roles, read_patients
from misscvae_lite.refusals import FIT, worded

CASES = Path(__file__).parents[1] / "cases" / "tables"
TABLE = pd.DataFrame({"age": [64.0, 71, 58], "hba1c": [52.5, np.nan, 48], "town": list("xyx")})
CSV = TABLE.to_csv(index=False).encode()


def zipped(path):
    with zipfile.ZipFile(path, "w") as archive:
        archive.writestr("export/table.csv", CSV)


WRITERS = {
    "a.csv.gz": lambda path: path.write_bytes(gzip.compress(CSV)),
    "a.csv.bz2": lambda path: path.write_bytes(bz2.compress(CSV)),
    "a.csv.xz": lambda path: path.write_bytes(lzma.compress(CSV)),
    "a.zip": zipped,
    "a.sav": lambda path: pyreadstat.write_sav(TABLE, path),
    "a.xpt": lambda path: pyreadstat.write_xport(TABLE, path),
    "a.rds": lambda path: rdata.write_rds(path, TABLE.astype({"town": "category"})),
    "a.RData": lambda path: rdata.write_rda(path, {"cohort": TABLE.astype({"town": object})}),
    "write_table.txt": lambda path: path.write_text(
        '"age" "hba1c" "town"\n"1" 64 52.5 "x"\n"2" 71 NA "y"\n"3" 58 48 "x"\n'
    ),
    "write_table.tsv": lambda path: path.write_text(
        "age\thba1c\ttown\n1\t64\t52.5\tx\n2\t71\tNA\ty\n3\t58\t48\tx\n"
    ),
    "write_csv2.csv": lambda path: path.write_text(
        '"";"age";"hba1c";"town"\n"1";64;52,5;"x"\n"2";71;NA;"y"\n"3";58;48;"x"\n'
    ),
}


@pytest.mark.parametrize("name", WRITERS)
def test_each_format_gives_the_clean_table(tmp_path, name):
    WRITERS[name](tmp_path / name)
    pd.testing.assert_frame_equal(read_table(tmp_path / name), TABLE)


@pytest.mark.parametrize(
    "name", ["a.csv.gz", "a.xz", "a.bz2", "a.zip", "a.sas7bdat", "a.sav", "a.rds"]
)
def test_a_damaged_file_is_named(tmp_path, name):
    (tmp_path / name).write_bytes(CSV)
    with pytest.raises(ValueError, match=name):
        read_table(tmp_path / name)


def test_a_sheet_can_be_named(tmp_path):
    with pd.ExcelWriter(path := tmp_path / "a.xlsx") as book:
        TABLE.to_excel(book, sheet_name="2019", index=False)
        TABLE[:1].to_excel(book, sheet_name="New site", index=False)
    assert len(read_table(path, sheet="new site")) == 1
    with pytest.raises(ValueError, match="any of.*sheet="):
        read_table(path)
    with pytest.raises(ValueError, match="Did you mean 'New site'"):
        read_table(path, sheet="new sight")


def test_declared_types_are_kept(tmp_path):
    frame = pd.DataFrame(
        {
            "stage": ["1", "2", "10"],
            "factor": pd.Categorical(["1", "2", "3+"]),
            "country": ["NA", "GB", None],
            "update": [40271.0, 40272, 40273],
            "single": np.array([22.8, 0.1, np.nan], "float32"),
            "id": pd.array([2**60 + 1, None, 3], "Int64"),
        }
    )
    frame.to_parquet(tmp_path / "a.parquet")
    table = read_table(tmp_path / "a.parquet")
    assert list(table.select_dtypes("category")) == ["stage", "factor"]
    assert table.loc[0].tolist() == ["1", "1", "NA", 40271, 22.8, str(2**60 + 1)]


def test_value_labels_of_every_kind_are_read():
    assert read_table(CASES / "shared_label.dta")["group"].tolist() == ["First"] + ["Not known"] * 2
    assert read_table(CASES / "one_label.dta", numbers=["status"])["status"].tolist() == [0, 1, 0]
    table = read_table(CASES / "stata_partlabel.dta")
    assert table.loc[0, ["age", "bmi", "smoking"]].tolist() == [82, 35.7, "Ex"]
    assert table["age"].max() == 89


def test_what_spss_declares_missing_is(tmp_path):
    frame = pd.DataFrame({"bmi": [22.0, 999], "n": 1.0})
    pyreadstat.write_sav(frame, tmp_path / "a.sav", missing_ranges={"bmi": [999]})
    assert read_table(tmp_path / "a.sav")["bmi"].isna().tolist() == [False, True]


def test_a_column_that_is_not_used_blocks_nothing(tmp_path):
    assert "notes" not in read_table(CASES / "list_column.parquet")
    (path := tmp_path / "a.csv").write_text("t,e,note,note,,seen\n1,0,a,b,c,01/02/2010\n")
    assert read_table(path, columns=["t"]).to_dict("list") == {"t": [1]}
    path.write_text("t,e,x,seen\n1,0,5,01/02/2010\n")
    patients = read_patients(path, Roles(duration="t", event="e"))
    assert patients.predictors == ["x"] and "'seen' holds dates" in patients.notes[0]


def test_a_row_of_data_is_never_the_header(tmp_path):
    table = read_table(CASES / "years.csv")
    assert list(table) == ["patient", "2019", "2020", "sex"] and len(table) == 2
    (path := tmp_path / "a.csv").write_text("time,status\n3,alive\n4,died\n5,alive\n")
    with pytest.raises(ValueError, match="no column 'died'.*time, status"):
        read_table(path, numbers=["died"])
    path.write_text("1,64,0\n2,71,1\n")
    with pytest.raises(ValueError, match="line 1 holds data"):
        read_table(path)


def test_codes_that_differ_stay_apart():
    with pytest.warns(UserWarning, match="different codes"):
        table = read_table(CASES / "codes.csv", categorical=["c", "r"])
    assert table.nunique().tolist() == [4, 4]
    assert match_labels(
        pd.Series(["h33..", "010", "EX."]), ["10", "010", "H33..", "h33..", "Ex"]
    ).tolist() == [3, 1, 4]


def test_rs_round_ids_and_sodium_keep_their_text(tmp_path):
    (path := tmp_path / "a.csv").write_text("id,test,x\n99999,Na,1\n1e+05,NA,Na\n")
    table = read_table(path, text=["id"]).fillna("blank")
    assert table.to_numpy().tolist() == [["99999", "Na", 1], ["100000", "blank", "blank"]]


def events(path, name="status", **roles):
    with worded(FIT):
        return read_patients(path, Roles(duration="time", event=name, **roles)).y["event"].tolist()


@pytest.mark.parametrize("name", ["portal.tsv", "flags.csv", "one_label.dta"])
def test_events_in_words_with_one_reading(name):
    assert events(CASES / name) == [0, 1, 0]


@pytest.mark.parametrize(
    ("name", "words", "codes", "stop"),
    [
        ("status", ["Alive", "DEAD"], {}, None),
        ("died", ["No", "Yes"], {}, None),
        ("censored", ["censored", "event"], {}, None),
        ("status", ["well", "relapsed"], {"Well": 0, "Relapsed": 1}, "holds 'relapsed'"),
        ("status", ["1", "2"], {"1": 0, "2": 1}, "only 1 and 2.*--event-codes 1=0 2=1"),
        ("CNSR", ["1", "0"], {"0": 1, "1": 0}, "marks censoring.*--event-codes 0=1 1=0"),
        ("is_alive", ["yes", "no"], {"no": 1, "yes": 0}, "marks censoring.*no=1 yes=0"),
    ],
)
def test_other_events_stop_until_they_are_mapped(tmp_path, name, words, codes, stop):
    pd.DataFrame({"time": [1, 2], name: words}).to_csv(path := tmp_path / "a.csv", index=False)
    assert events(path, name, event_codes=codes) == [0, 1]
    if stop:
        with pytest.raises(ValueError, match=f"a.csv.*{stop}"):
            events(path, name)


def test_labels_that_say_what_happened_outrank_their_codes(tmp_path):
    frame, path = pd.DataFrame({"time": [1, 2], "status": [1, 0]}), tmp_path / "a.dta"
    frame.to_stata(path, write_index=False, value_labels={"status": {0: "Dead", 1: "Alive"}})
    assert events(path) == [0, 1]
