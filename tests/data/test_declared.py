"""A file keeps what it declares: dates, long ids, labels, missing codes and units of time."""

from pathlib import Path

import numpy as np
import pandas as pd
import pyreadstat
import pytest

from misscvae_lite.baselines import Cox
from misscvae_lite.data import read_table
from misscvae_lite.data.kinds import typed
from misscvae_lite.data.reading.patients import Roles, read_patients
from misscvae_lite.data.reading.table_file import TableFile

CASES = Path(__file__).parents[1] / "cases" / "r"
DAY = pd.Timestamp("2015-07-01")
SINCE_1960, SINCE_1582 = (DAY - pd.Timestamp("1960-01-01")).days, 158_045 * 86_400


@pytest.mark.parametrize(
    ("ending", "shown_as", "number"),
    [
        *(("dta", form, SINCE_1960) for form in ("%td", "%tdDD/NN/CCYY", "%dD/N/CY", "%-td")),
        *(("dta", form, (SINCE_1960 + 0.9) * 86_400_000) for form in ("%tcCCYY-NN-DD", "%tC")),
        ("dta", "%tm", 55 * 12 + 6),
        ("dta", "%tq", 55 * 4 + 2),
        ("dta", "%th", 55 * 2 + 1),
        *(("xpt", form, SINCE_1960) for form in ("DDMMYYS10.", "MONYY7.", "E8601DA10.", "YEAR4.")),
        ("xpt", "DATEAMPM22.", SINCE_1960 * 86_400),
        *(("sav", form, SINCE_1582) for form in ("EDATE10", "MOYR8", "DATETIME20")),
    ],
)
def test_a_date_is_a_date_in_any_display_format(tmp_path, ending, shown_as, number):
    write = {"dta": "write_dta", "xpt": "write_xport", "sav": "write_sav"}[ending]
    frame, path = pd.DataFrame({"seen": [number, np.nan], "n": 1.0}), tmp_path / f"a.{ending}"
    getattr(pyreadstat, write)(frame, path, variable_format={"seen": shown_as})
    assert read_table(path)["seen"].tolist() == [DAY, pd.NaT]


@pytest.mark.parametrize(
    "own", ["TIMEGRP", "YEARSF", "DATEGRP8.", "DTHCAUS", "YYQFMT", "WEEKDAYF", "DTIME", "HHMMF3.1"]
)
def test_a_users_own_format_leaves_a_number_as_it_is(tmp_path, own):
    frame = pd.DataFrame({"days": [1826.0, 64]})
    pyreadstat.write_xport(frame, tmp_path / "a.xpt", variable_format={"days": own})
    pd.testing.assert_frame_equal(read_table(tmp_path / "a.xpt"), frame)


@pytest.mark.parametrize(
    ("writer", "name", "shown_as"),
    [("write_xport", "a.xpt", form) for form in ("TIME8.", "HHMM5.", "TIME11.2")]
    + [("write_sav", "a.sav", form) for form in ("TIME8", "DTIME11")],
)
def test_a_programs_own_format_of_time_gives_days(tmp_path, writer, name, shown_as):
    frame, path = pd.DataFrame({"stay": [43_200.0]}), tmp_path / name
    getattr(pyreadstat, writer)(frame, path, variable_format={"stay": shown_as})
    assert read_table(path)["stay"].tolist() == [0.5]


TOWNS, FERRITIN = ["Bâle – Città", "Århus"], "Ferritin (µg/L)"


def with_text_in(encoding, path, write, **options):
    """Write a file whose values and labels are in an encoding, as an older program leaves them."""
    written = [text.encode(encoding) for text in [*TOWNS, FERRITIN, "Sévère"]]
    marks = [letter * len(text) for letter, text in zip("qwzk", written, strict=True)]
    if write is not pyreadstat.write_xport:
        options["variable_value_labels"] = {"x": {1: marks[3]}}
    frame = pd.DataFrame({"town": marks[:2], "x": 1})
    write(frame, path, column_labels=[None, marks[2]], **options)
    for mark, text in zip(marks, written, strict=True):
        path.write_bytes(path.read_bytes().replace(mark.encode(), text))
    return path


@pytest.mark.parametrize("encoding", ["cp1252", "utf-8"])
@pytest.mark.parametrize(
    ("name", "version"), [("a.xpt", 5), ("a.xpt", 8), ("a.dta", 12), ("a.dta", 13), ("a.dta", 15)]
)
def test_accents_in_values_and_labels_are_read(tmp_path, name, version, encoding):
    if name == "a.xpt":
        write, options = pyreadstat.write_xport, {"file_format_version": version}
    else:
        write, options = pyreadstat.write_dta, {"version": version}
    table = TableFile(with_text_in(encoding, tmp_path / name, write, **options), [], bool)
    assert table.columns["town"].tolist() == TOWNS and table.titles == {"x": FERRITIN}
    assert table.as_written("x").tolist() == [1 if name == "a.xpt" else "Sévère"] * 2


def test_a_file_that_declares_the_wrong_encoding_is_named(tmp_path):
    path = with_text_in("cp1252", tmp_path / "a.sav", pyreadstat.write_sav)
    with pytest.raises(ValueError, match="a.sav .*CSV"):
        read_table(path)


@pytest.mark.parametrize("name", ["latin1_v2.rds", "latin1_v3.rds", "utf8_v2.rds"])
def test_rs_text_of_no_stated_encoding_is_read(name):
    """The files are what unmarked.R writes."""
    table = TableFile(CASES / name, [], bool)
    assert table.labels("town").tolist() == table.labels("site").tolist() == ["Bâle", "Leeds"]
    assert table.titles == {"x": FERRITIN}


def test_a_time_zone_keeps_its_own_day(tmp_path):
    pd.DataFrame({"seen": [DAY.tz_localize("Europe/London")]}).to_parquet(tmp_path / "a.parquet")
    assert read_table(tmp_path / "a.parquet")["seen"][0] == DAY


def test_r_classes_keep_their_meaning():
    """classes.rds is what classes.R writes."""
    table = read_table(CASES / "classes.rds", text=["patid"]).astype(object)
    assert table.where(table.notna(), None).to_dict("list") == {
        "patid": ["1000000020001", "9007199254740993", None],
        "smoking": ["never", "former", "current"],
        "bmi": [22.5, None, None],
        "weeks": [14, 7, None],
        "seconds": [14, 0, 0.5],
        "idate": [DAY, None, DAY],
        "end": [DAY, pd.Timestamp("2252-12-31"), None],
        "london": [DAY, DAY, None],
        "group": ["a", None, "b"],
        "genotype": ["AA", "Aa", "aa"],
        "scaled": [-1, 0, 1],
        "flag": [1, None, 0],
        "town": ["Bâle", None, "Leeds"],
    }


@pytest.mark.parametrize(("stated", "unit", "length"), [(None, "days", 14), ("weeks", "weeks", 2)])
def test_a_declared_length_of_time_brings_its_unit(tmp_path, stated, unit, length):
    frame = pd.DataFrame({"t": pd.to_timedelta([14, 28], unit="D"), "e": [0, 1], "x": 1.0})
    frame.to_parquet(tmp_path / "a.parquet")
    patients = read_patients(
        tmp_path / "a.parquet", Roles(duration="t", event="e", time_unit=stated)
    )
    assert (patients.meaning.time_unit, patients.y["duration"][0]) == (unit, length)


@pytest.mark.parametrize("levels", [["AA", "Aa", "aa"], ["Mild", "mild", "MILD"]])
def test_declared_categories_that_differ_only_in_case_stay_apart(tmp_path, levels):
    X = pd.DataFrame({"g": pd.Categorical(levels * 300)})
    rate = np.tile([1, 3, 9], 300)
    y = pd.DataFrame({"duration": np.random.default_rng(0).exponential(1 / rate), "event": 1})
    X.to_parquet(tmp_path / "a.parquet")
    for table in (X, read_table(tmp_path / "a.parquet")):
        risks = Cox().fit(table, y).predict_cumulative_incidence(X[:3].astype(str), [0.2])[:, 0]
        np.testing.assert_allclose(risks, -np.expm1(-0.2 * rate[:3]), atol=0.06)


@pytest.mark.parametrize(
    ("text", "is_number"),
    [
        ([f"{40 + n}" for n in range(30)], True),
        ([f"{n / 4}" for n in range(30)], True),
        ([f"{n:03}" for n in range(30)], False),
        ([f"{10**9 + n}" for n in range(30)], False),
        (["1", "2", "3", "4"], False),
        (["0", "1", "2", "3+"], False),
    ],
)
def test_declared_text_has_one_kind_in_a_file_and_in_a_dataframe(tmp_path, text, is_number):
    frame = pd.DataFrame({"x": text})
    frame.to_parquet(tmp_path / "a.parquet")
    frame.to_stata(tmp_path / "a.dta", write_index=False)
    for table in (frame, read_table(tmp_path / "a.parquet"), read_table(tmp_path / "a.dta")):
        assert (typed(table["x"]).dtype == float) == is_number


@pytest.mark.parametrize("writer", ["write_dta", "write_sav", "write_xport"])
def test_variable_labels_are_the_titles_of_the_columns_used(tmp_path, writer):
    frame = pd.DataFrame({"AGE": [61.0], "tbil": 9.5, "blank": 1.0, "plain": 2.0, "unused": 3.0})
    labels = ["  Age at   entry ", "Total bilirubin", " ", None, "Not used"]
    path = tmp_path / f"a.{writer[6:].replace('xport', 'xpt')}"
    getattr(pyreadstat, writer)(frame, path, column_labels=labels)
    table = TableFile(path, ["age"], lambda name: name != "unused")
    assert table.titles == {"age": "Age at entry", "tbil": "Total bilirubin"}


@pytest.mark.parametrize("name", ["titles.rds", "titles.RData"])
def test_rs_labels_are_titles_and_leave_a_column_its_class(name):
    """The files are what titles.R writes."""
    table = TableFile(CASES / name, ["age"], lambda name: True)
    assert table.titles == {
        "age": "Age at entry",
        "tbil": "Total bilirubin (µmol/L)",
        "smoking": "Smoking",
        "seen": "Last seen",
        "race": "Race",
    }
    first = [table.inferred(name).iloc[0] for name in ("smoking", "seen", "race")]
    assert first == ["current", DAY, "White"]


def test_a_text_file_has_no_titles(tmp_path):
    (tmp_path / "a.csv").write_text("age,sex\n61,F\n")
    assert TableFile(tmp_path / "a.csv", [], lambda name: True).titles == {}
