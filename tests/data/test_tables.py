import datetime
import io

import numpy as np
import openpyxl
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from misscvae_lite.data import find_column, read_table, write_table
from misscvae_lite.data.reading.archives import Part
from misscvae_lite.data.reading.text import utf8_file

CLEAN = """id,age,hba1c,town,seen,days
0091000000000012001,64,52.5,Bâle,2010-04-30,1200
9100000000000220001,71,,Leeds,2011-01-02,30
9100000000000220002,58,48,,2012-12-25,4440
"""
TRUTH = pd.DataFrame(
    {
        "id": ["0091000000000012001", "9100000000000220001", "9100000000000220002"],
        "age": [64.0, 71, 58],
        "hba1c": [52.5, np.nan, 48],
        "town": ["Bâle", "Leeds", np.nan],
        "seen": pd.to_datetime(["2010-04-30", "2011-01-02", "2012-12-25"]).as_unit("ns"),
        "days": [1200.0, 30, 4440],
    }
)
EUROPEAN = CLEAN.replace(",", ";").replace("52.5", "52,5")


@pytest.fixture
def saved(tmp_path):
    def save(content, name="table.csv"):
        path = tmp_path / name
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return path

    return save


SAME = {
    "clean": CLEAN,
    "tabs": CLEAN.replace(",", "\t"),
    "decimal commas": EUROPEAN,
    "thousands points": EUROPEAN.replace(";1200", ";1.200").replace("4440", "4.440"),
    "thousands commas": CLEAN.replace(",1200", ',"1,200"'),
    "byte-order mark": CLEAN.encode("utf-8-sig"),
    "windows": CLEAN.replace("\n", "\r\n").encode("cp1252"),
    "utf-16": CLEAN.encode("utf-16"),
    "old mac": CLEAN.replace("\n", "\r"),
    "NA": CLEAN.replace(",,", ",NA,"),
    "dots": CLEAN.replace(",,", ",.,"),
    "title": "Diabetes cohort, final\n\n" + CLEAN,
    "padded title": "Diabetes cohort,,,,,\nExported,2024-01-01,,,,\n,,,,,\n" + CLEAN,
    "separator line": "sep=;\n" + EUROPEAN,
    "empty rows": CLEAN.replace("\n", "\n\n  \n,,,,,\n"),
    "padding": CLEAN.replace(",", " , "),
    "trailing separator": CLEAN.replace("\n", ",\n"),
    "row numbers": pd.read_csv(io.StringIO(CLEAN), dtype=str).to_csv(),
    "day first": CLEAN.replace("2010-04-30", "30/04/2010").replace("2011-01-02", "2/1/2011"),
    "month first": CLEAN.replace("2010-04-30", "4/30/2010").replace("2011-01-02", "1/2/2011"),
    "SAS times": CLEAN.replace("2010-04-30", "30APR2010:00:00:00"),
    "month names": CLEAN.replace("2010-04-30", "30apr2010").replace("2011-01-02", "2 Jan 2011"),
}


@pytest.mark.parametrize("form", SAME)
@pytest.mark.parametrize("text", [[], ["id"]])
def test_a_file_as_people_save_it_gives_the_clean_result(saved, form, text):
    pd.testing.assert_frame_equal(read_table(saved(SAME[form]), text=text), TRUTH)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16"])
def test_a_rare_symbol_in_a_short_file_is_kept(saved, encoding):
    assert read_table(saved("a,b\n1,x\n2,≥5 units\n".encode(encoding)))["b"][1] == "≥5 units"


@pytest.mark.parametrize("encoding", ["utf-8", "cp1252"])
def test_a_symbol_far_down_a_file_settles_its_encoding(tmp_path, monkeypatch, encoding):
    monkeypatch.setattr("misscvae_lite.data.reading.text.WINDOW", 2**17)
    written, path = "a,b\n" + "1,mg\n" * 100_000 + "2,µg\n", tmp_path / "long.csv"
    path.write_bytes(written.encode(encoding))
    assert utf8_file(Part(path), tmp_path).read_text(encoding="utf-8") == written
    assert read_table(path)["b"].iloc[-1] == "µg"


def test_the_last_cell_of_a_long_column_counts(saved):
    with pytest.raises(ValueError, match="line 50002, column 'b': 'inf' is not a number"):
        read_table(saved("a,b\n" + "1,2.5\n" * 50_000 + "1,inf\n"))


def test_names_come_back_as_they_were_asked_for(saved):
    path = saved(CLEAN.replace("id,age,hba1c", " ID ,Age,HbA1c "))
    pd.testing.assert_frame_equal(read_table(path, columns=list(TRUTH)), TRUTH)
    assert find_column("index date", ["Index_Date"]) == "Index_Date"
    with pytest.raises(ValueError, match="no column 'hbaic'. Did you mean 'HbA1c'"):
        read_table(path, numbers=["hbaic"])


@pytest.mark.parametrize("suffix", ["parquet", "xlsx", "dta"])
def test_typed_formats_give_the_clean_result(tmp_path, suffix):
    path = tmp_path / f"table.{suffix}"
    if suffix == "dta":
        frame = TRUTH.astype({"hba1c": "float32", "town": "category"})
        frame.to_stata(path, write_index=False, version=118)
    elif suffix == "xlsx":
        with pd.ExcelWriter(path) as book:
            pd.DataFrame({"Notes": ["See the next sheet"]}).to_excel(book, sheet_name="About")
            TRUTH.to_excel(book, index=False, startrow=2, startcol=1)
    else:
        TRUTH.set_axis([4, 9, 2]).to_parquet(path)
    pd.testing.assert_frame_equal(read_table(path, text=["id"]), TRUTH)


def test_a_labelled_stata_event_gives_its_codes(tmp_path):
    path = tmp_path / "table.dta"
    labels = {"event": {0: "Censored", 1: "Died"}, "sex": {1: "male", 2: "female"}}
    frame = pd.DataFrame({"event": [0, 1], "sex": [2, 1]})
    frame.to_stata(path, write_index=False, value_labels=labels)
    table = read_table(path, numbers=["event"])
    assert table.to_dict("list") == {"event": [0, 1], "sex": ["female", "male"]}


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (CLEAN.replace("52.5", "<5"), "line 2, column 'hba1c': '<5' is not a number"),
        (CLEAN.replace("71", "n/k"), "line 3, column 'age': 'n/k' is not a number"),
        (CLEAN.replace("71", ">90").replace("64", ">90"), "line 2, column 'age'"),
        (CLEAN.replace("71", "inf"), "'inf' is not a number"),
        (CLEAN.replace("71,", "71,,"), "line 3 has 7 fields"),
        (CLEAN[:-20], "line 4 has 3 fields"),
        (CLEAN.replace("Leeds", '"Leeds'), "line 3.*quotation marks"),
        (CLEAN.replace("town", "age"), "two columns named 'age'"),
        (CLEAN.replace("town", ""), "column 4 has values but no name"),
        (CLEAN.replace("9100000000000220001", "9.1E+18"), "line 3.*lost digits"),
        ("id;days\n1;1.200\n2;30\n", "may be a decimal or in thousands"),
        ("id,seen\n1,01/02/2010\n", "day first or month first"),
        ("id,seen\n1,2010-02-30\n", "not a possible date"),
        ("id,death_date\n1,40271\n", "number for a date"),
        ("id,death_date\n1,20100403\n", "number for a date"),
        ("id,died\n1,30-Apr-10\n", "'30-Apr-10' is not a date"),
        ("id,died\n1,30/04/10\n", "'30/04/10' is not a date"),
        (CLEAN.replace("2011-01-02", "unknown"), "line 3, column 'seen'"),
        ("id,a1c\n" + "".join(f"{i},{5 + i / 8}%\n" for i in range(40)), "'5.0%' is not a number"),
        (CLEAN + "Total,193,100.5,,,5670\n", "line 5 is a row of totals"),
        ("id,age\n", "no rows"),
        ("", "is empty"),
    ],
)
def test_what_cannot_be_read_safely_is_refused_with_its_place(saved, content, message):
    with pytest.raises(ValueError, match="table.csv.*" + message):
        read_table(saved(content), text=["id"])


@pytest.mark.parametrize("name", ["a.parquet", "a.xlsx", "a.dta", "a.xls"])
def test_a_damaged_file_is_named(saved, name):
    with pytest.raises(ValueError, match=name):
        read_table(saved(CLEAN, name))


def test_an_id_that_excel_rounded_is_refused(tmp_path):
    book = openpyxl.Workbook()
    book.active.append(["id", "seen"])
    book.active.append([910000000000120001, datetime.date(2010, 1, 2)])
    book.save(tmp_path / "table.xlsx")
    with pytest.raises(ValueError, match="line 2, column 'id'.*lost digits"):
        read_table(tmp_path / "table.xlsx", text=["id"])


def test_excel_numbers_are_never_thousands_but_excel_text_may_be(tmp_path):
    pd.DataFrame({"x": [4.441], "n": 1}).to_excel(tmp_path / "a.xlsx", index=False)
    assert read_table(tmp_path / "a.xlsx")["x"].tolist() == [4.441]
    pd.DataFrame({"x": ["4.441"], "n": 1}).to_excel(tmp_path / "a.xlsx", index=False)
    with pytest.raises(ValueError, match="a decimal or in thousands"):
        read_table(tmp_path / "a.xlsx")


def test_a_file_past_the_limit_is_refused(saved):
    with pytest.raises(ValueError, match="over the limit"):
        Part(saved(CLEAN)).read(max_bytes=10)
    with pytest.raises(ValueError, match="over 10,000 columns"):
        read_table(saved(",".join(f"c{i}" for i in range(10_001))))


def test_columns_left_unread_cannot_stop_the_reader(saved):
    path = saved(CLEAN.replace("52.5", "<5"))
    assert "hba1c" not in read_table(path, drop=["HBA1C"])
    assert list(read_table(path, columns=["age"])) == ["age"]


def test_categories_read_alike_in_every_file(saved, tmp_path):
    pd.DataFrame({"grade": [1.0, 2.0, np.nan], "n": 1}).to_parquet(tmp_path / "a.parquet")
    for path in (saved("grade,n\n01,1\n2.0,1\n,1\n"), tmp_path / "a.parquet"):
        assert read_table(path, categorical=["grade"])["grade"].tolist()[:2] == ["1", "2"]
    path = saved("sex,drug\nMALE,None\nMale,a\nMale,a.\n")
    assert read_table(path).to_dict("list") == {"sex": ["Male"] * 3, "drug": ["None", "a", "a"]}


def test_a_parquet_duration_is_in_days(tmp_path):
    spans = pd.to_timedelta([3, 400.5, None], unit="D")
    pd.DataFrame({"time": spans, "n": 1}).to_parquet(tmp_path / "a.parquet")
    np.testing.assert_allclose(read_table(tmp_path / "a.parquet")["time"], [3, 400.5, np.nan])


def test_quoted_decimal_commas_are_not_thousands(saved):
    assert read_table(saved('a,b\n"52,5","1,234"\n')).iloc[0].tolist() == [52.5, 1.234]


def test_bands_and_a_few_doses_are_labels(saved):
    rows = "".join(f"{i}-{i + 4},{i % 3 + 1}0 mg\n" for i in range(0, 200, 5))
    assert read_table(saved("band,dose\n" + rows)).iloc[0].tolist() == ["0-4", "10 mg"]


def test_text_never_becomes_a_formula_and_reads_back_unchanged(tmp_path):
    labels = ["=1+1", "+", "-", "@SUM(A1)", "'=quoted", "plain"]
    frame = pd.DataFrame({"=name": labels, "change": -1.5})
    write_table(frame, tmp_path / "out.csv")
    written = pd.read_csv(tmp_path / "out.csv")
    assert not any(cell[0] in "=+-@" for cell in [*written.columns, *written.iloc[:, 0]])
    pd.testing.assert_frame_equal(read_table(tmp_path / "out.csv"), frame)
    with pytest.raises(ValueError, match=r"\.csv or \.parquet"):
        write_table(frame, tmp_path / "out.xlsx")


@settings(max_examples=15, deadline=None, derandomize=True)
@given(
    st.lists(st.floats(-1e14, 1e14), min_size=1, max_size=5), st.sampled_from(["csv", "parquet"])
)
def test_numbers_survive_a_round_trip_exactly(tmp_path_factory, numbers, suffix):
    path = tmp_path_factory.mktemp("trip") / f"table.{suffix}"
    write_table(pd.DataFrame({"x": numbers, "y": 1}), path)
    assert read_table(path)["x"].tolist() == numbers
