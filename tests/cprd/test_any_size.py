"""A file gives the same cohort at any size, however it was saved, and whichever parser reads it."""

import numpy as np
import pytest

from misscvae_lite.cprd.readers import loading, opening

PEOPLE = [["id", "birth", "start", "end", "death", "remark"]]
PEOPLE += [[patid, "1950", "2001-01-01", "2020-01-01", "", "café"] for patid in ("01", "02", "03")]
RECORDS = [
    ["id", "what", "date", "value", "remark"],
    ["01", "stroke", "2010-01-11", "", "café"],
    ["02", "weight", "2009-12-01", "80.5", ""],
    ["03", "weight", "2009-12-02", "61", ""],
    ["02", "stroke", "2010-01-21", "", ""],
]
EXPECTED = {"01": [0, 10, 1], "02": [80.5, 20, 1], "03": [61, 3652, 0]}
QUIRKS = [
    "line break in a heading",
    "line break in a cell",
    "title",
    "line of spaces",
    "empty line",
    "row of separators",
    "mixed line ends",
    "quoted",
    "spaces before a quote",
    "padded",
    "inch mark",
    "no last line end",
]


@pytest.fixture
def study(extract, monkeypatch):
    """Most of a file of a few hundred rows lies beyond those that are read first."""
    monkeypatch.setattr(opening, "TOP_ROWS", 60)
    monkeypatch.setattr(loading, "TOP_ROWS", 60)
    files = [{"file": "records.csv", "name_column": "what"}]
    extract.settings = {
        "data": {"format": "dated", "path": "people.csv", "records": files},
        "cohort": {"index": "2010-01-01"},
        "outcome": {"first_of": ["stroke"]},
        "predictors": {"measurements": {"weight": {"unit": "kg", "range": [30, 250]}}},
    }
    return extract


def people(padding):
    """The padding left before the index."""
    others = [[f"x{n}", "1950", "2001-01-01", "2002-01-01", "", ""] for n in range(padding)]
    return [*PEOPLE[:2], *others, *PEOPLE[2:]]


def history(padding):
    return [*RECORDS[:2], *[["03", "pulse", "2001-01-01", "60", ""]] * padding, *RECORDS[2:]]


def saved(rows, quirks, separator=",", end="\n", encoding="utf-8"):
    """Return the bytes of a table, with each quirk of a row in its last but one."""
    rows = [[f'"{cell}"' if "quoted" in quirks else cell for cell in row] for row in rows]
    if "line break in a heading" in quirks:
        rows[0][-1] = '"remark\n(free text)"'
    if "line break in a cell" in quirks:
        rows[-2][-1] = f'"one{separator}\n""two"""'
    elif "inch mark" in quirks:
        rows[-2][-1] = '5" needle'
    for place in (0, 1):
        cell = rows[-2][place].strip('"')
        if "spaces before a quote" in quirks:
            rows[-2][place] = f'  "{cell}"'
        elif "padded" in quirks:
            rows[-2][place] = f" {cell}\u00a0"
    lines = [separator.join(row) + end for row in rows]
    if "mixed line ends" in quirks:
        lines[-2] = lines[-2].removesuffix(end) + ("\n" if end == "\r\n" else "\r\n")
    between = {"line of spaces": "   ", "empty line": "", "row of separators": separator * 2}
    lines[-1:-1] = [line + end for quirk, line in between.items() if quirk in quirks]
    title = f'"Export of{end}1 May"{end}{end}' if "title" in quirks else ""
    text = title + "".join(lines)
    return (text.removesuffix(end) if "no last line end" in quirks else text).encode(encoding)


def cohort(study, padding, *how):
    (study.folder / "people.csv").write_bytes(saved(people(padding), *how))
    (study.folder / "records.csv").write_bytes(saved(history(padding), *how))
    rows = study.rows()[["weight", "duration", "event"]].fillna(0)
    return {patid: row.tolist() for patid, row in rows.iterrows()}


@pytest.mark.parametrize("quirk", QUIRKS)
def test_each_quirk_far_down_a_file(study, quirk):
    assert cohort(study, 200, [quirk], ",", "\r\n") == EXPECTED


@pytest.mark.parametrize("seed", range(10))
def test_awkward_files_give_one_cohort(study, monkeypatch, seed):
    rng = np.random.default_rng(seed)
    how = (
        list(rng.choice(QUIRKS, 3, replace=False)),
        str(rng.choice(list(",;\t|"))),
        str(rng.choice(["\n", "\r\n", "\r"])),
        str(rng.choice(["utf-8", "utf-8-sig", "cp1252", "utf-16"])),
    )
    assert cohort(study, 0, *how) == EXPECTED
    assert cohort(study, 200, *how) == EXPECTED
    monkeypatch.setattr(opening, "_begins_with", lambda scan, top: False)
    assert cohort(study, 200, *how) == EXPECTED


@pytest.mark.parametrize(
    "quirks", [[], ["title", "line break in a heading", "quoted", "line break in a cell"]]
)
def test_a_regular_file_is_not_copied(study, monkeypatch, quirks):
    monkeypatch.delattr(opening, "_copy")
    assert cohort(study, 200, quirks) == EXPECTED


def test_a_line_break_in_a_heading_loses_no_record_of_ten_megabytes(study):
    (study.folder / "people.csv").write_bytes(saved(PEOPLE, []))
    (study.folder / "records.csv").write_bytes(saved(history(400_000), ["line break in a heading"]))
    assert study.rows()["duration"].tolist() == [10, 20, 3652]


@pytest.mark.parametrize("padding", [0, 200])
@pytest.mark.parametrize(
    ("name", "last", "message"),
    [
        ("records", ["01", "stroke", "soon", "", ""], ", line {}, column 'date': 'soon'"),
        ("records", ["01", "stroke", "2010-01-05"], ", line {} has 3 fields"),
        ("records", ["01", "stroke", "2010-01-05", "", "ruled out"], ": column 'remark' .*only"),
        ("people", ["", "1950", "2001-01-01", "2020-01-01", "", ""], ", line {}, column 'id'"),
        ("people", ["Total", "3", "", "", "", ""], ", line {} is a row of totals"),
    ],
)
def test_a_fault_stops_the_run_at_its_true_line(study, padding, name, last, message):
    tables = {"people": people(padding), "records": history(padding)}
    tables[name].append(last)
    for table, rows in tables.items():
        (study.folder / f"{table}.csv").write_bytes(saved(rows, ["title", "empty line"]))
    line = len((study.folder / f"{name}.csv").read_bytes().splitlines())
    with pytest.raises(ValueError, match=f"{name}.csv{message.format(line)}"):
        study.build()


@pytest.mark.parametrize("padding", [0, 200])
def test_a_column_of_units_is_noticed_wherever_its_results_lie(study, padding):
    rows = [[*row[:4], "lb" if row[1] == "weight" else ""] for row in history(padding)]
    rows[0][4] = "measure"
    (study.folder / "people.csv").write_bytes(saved(PEOPLE, []))
    (study.folder / "records.csv").write_bytes(saved(rows, []))
    with pytest.raises(ValueError, match="column 'measure' seems to hold units"):
        study.build()
