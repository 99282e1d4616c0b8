"""Turn a column of text cells into ids, labels, numbers or dates, or say why it cannot be."""

from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa

from misscvae_lite.data.checks.repeats import ONE_ROW_EACH, differing_repeats
from misscvae_lite.data.labels import to_labels
from misscvae_lite.data.reading.cells import all_match, any_match, arrow_text, holds, longest
from misscvae_lite.data.reading.header import TEXT
from misscvae_lite.refusals import Refusal, Remedies

SPACES = " \u00a0\u202f"
_NUMBER = r"[+-]?(?:(?:\d+|[1-9]\d{{0,2}}(?:[{0}]\d{{3}})+)(?:[{1}]\d*)?|[{1}]\d+)(?:[eE][+-]?\d+)?"
NUMBER = {".": _NUMBER.format("," + SPACES, "."), ",": _NUMBER.format("." + SPACES, ",")}
TIME = r"[ T:]\d{1,2}:\d\d.*$"
DAY_MONTH = r"\d\d?[- ]?(?i:(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*)[- ]?"
DATE = r"\d{4}[-/.]\d\d?[-/.]\d\d?|\d\d?[-/.]\d\d?[-/.]\d{4}|" + DAY_MONTH + r"\d{4}"
SHORT_DATE = r"\d\d?/\d\d?/\d\d|\d\d[-.]\d\d[-.]\d\d|" + DAY_MONTH + r"\d\d"
DATE_NUMBER = r"(?:[1-6]\d{4}|(?:19|20)\d{6})(?:\.\d+)?"
QUANTITY = r"-?\d+(?:[.,]\d+)?(?: ?%| ?[A-Za-zµμ/]+2?)|[£$€]\d[\d.,]*"  # 7.5%, 52 mmol/mol
#: An id or code that has been through a spreadsheet or a float.
ROUNDED = rf"\d[.,]\d+[eE]\+?\d+|\d[eE]\+\d+|\d{{16,}}[.,]0+|\d{{1,3}}(?:[.,{SPACES}]\d{{3}}){{5,}}"
NO_END = 2252  # a leap year near the last that pandas holds, which stands for any later one
MAX_BANDS = 30  # more distinct quantities than this are measurements, not labels such as 10 mg


class LineFault(Refusal):
    """Bad input at one line of a file."""


def refuse(
    column: pd.Series, bad: pd.Series, path: Path, why: str | Callable[[Remedies], str]
) -> None:
    """Raise for the first cell where `bad` holds, naming its file, line and column."""
    if len(cells := column[bad.fillna(False).astype(bool)]):
        where = f"{path}, line {cells.index[0]}, column '{column.name}'"
        cell = str(cells.iloc[0])[:40]
        raise LineFault(
            lambda say: f"{where}: {cell!r} {why if isinstance(why, str) else why(say)}"
        )


def check_one_row_each(ids: pd.Series, path: Path, columns: list[pd.Series] | None = None) -> None:
    """Stop where an id is blank or repeated. `ids` is indexed by the lines of its file.

    Given the table's other `columns`, a row that is a copy of an earlier one passes.
    """
    if len(blank := ids.index[ids.isna()]):
        where = f"{path}, line {blank[0]}, column '{ids.name}'"
        raise LineFault(lambda _: f"{where} is blank. Give every patient an id.")
    if columns is None:
        refuse(ids, ids.duplicated(), path, "repeats an id. Keep one row per patient.")
    else:
        repeats = pd.Series(differing_repeats(ids, columns), ids.index, dtype=bool)
        refuse(ids, repeats, path, f"repeats an id, in a row that differs. {ONE_ROW_EACH}")


def to_ids(column: pd.Series, path: Path) -> pd.Series:
    """Keep every character of an id or code, and refuse one that has been through a float."""
    if all_match(column, r"\d+"):  # as nearly all are
        return _objects(column)
    if (by_r := column.str.fullmatch(r"\d(?:\.\d\d?)?e\+0\d").fillna(False)).any():
        column = column.copy()  # R writes 100000 as 1e+05, and loses nothing
        column[by_r] = [f"{float(cell):.0f}" for cell in column[by_r]]
    rounded = column.str.fullmatch(ROUNDED)
    why = "has lost digits in a spreadsheet or a float. Export the column again, as text."
    refuse(column, rounded, path, why)
    if column.str.fullmatch(r"\d+(?:[.,]0+)?").all():
        column = column.str.replace(r"[.,]0+$", "", regex=True)
    return _objects(column)


def decimal_marks(column: pd.Series) -> set[str]:
    """Return the decimal marks under which the whole column is numbers."""
    column = _truth_as_digits(column)
    return {mark for mark, pattern in NUMBER.items() if all_match(column, pattern)}


def usual_decimal_mark(cells: pd.DataFrame, separator: str) -> str | None:
    """Return the decimal mark that a file's columns show, or None where that is in doubt."""
    if separator in ("", " "):
        return "."
    if separator == "," and not any(holds(cells[c], ",") for c in cells):
        return "."
    marks = [decimal_marks(column) for _, column in cells.items()]
    shown = {mark for possible in marks if len(possible) == 1 for mark in possible}
    if separator == "," and "," not in shown:
        return "."
    return shown.pop() if len(shown) == 1 else None


def infer(column: pd.Series, path: Path, mark: str | None) -> pd.Series:
    """Read a column as what it holds. A single number makes it a column of numbers."""
    if all_match(column, r"\d+") and longest(column) >= 16:
        return to_ids(column, path)
    if holds_dates_as_numbers(column):
        why = "looks like a number for a date. Format the column as dates, or drop it."
        refuse(column, column.notna(), path, why)
    if holds_numbers(column):
        return to_numbers(column, path, mark)
    return to_dates(column, path) if holds_dates(column) else to_labels(column)


def holds_numbers(column: pd.Series) -> bool:
    """Say whether the column is blank, true and false, quantities, or has even one number."""
    number = "|".join(f"(?:{pattern})" for pattern in NUMBER.values())
    if column.isna().all() or any_match(_truth_as_digits(column), number):
        return True
    return column[column.str.fullmatch(QUANTITY).fillna(False)].nunique() > MAX_BANDS


def to_numbers(
    column: pd.Series, path: Path, usual: str | None = ".", required: bool = False
) -> pd.Series:
    """Read numbers. `usual` is the file's decimal mark, which settles the likes of 1,234.

    A `required` column cannot be read in any other way, so its message offers none.
    """
    if usual == ".":
        with suppress(pa.ArrowInvalid):  # numbers as a program writes them need no more thought
            numbers = _floats(column)
            if np.isfinite(numbers).sum() == column.count():
                return numbers
    column, marks = _truth_as_digits(column), decimal_marks(column)
    if not marks:
        best = max(NUMBER.values(), key=lambda pattern: column.str.fullmatch(pattern).sum())

        def why(say: Remedies) -> str:
            if required:
                return "is not a number, and this column must hold numbers. Correct or blank it."
            return (
                "is not a number. Correct or blank it. If the column holds categories, "
                f"{say.categorical}; if it is not needed, {say.drop}."
            )

        refuse(column, ~column.str.fullmatch(best), path, why)
    if len(marks) == 2 and usual is None:
        doubt = "may be a decimal or in thousands. Save the file with decimal points, as plain CSV."
        refuse(column, column.str.contains("[.,]"), path, doubt)
    mark = marks.pop() if len(marks) == 1 else usual or "."
    plain = column.str.replace(f"[{'.,'.replace(mark, '')}{SPACES}]", "", regex=True)
    numbers = _floats(plain.str.replace(",", "."))
    refuse(column, numbers.abs() == float("inf"), path, "is too large. Correct or blank it.")
    return numbers


def holds_dates(column: pd.Series) -> bool:
    """Say whether even one cell has the look of a date, so that none becomes a category."""
    return any_match(column, f"(?:{DATE}|{SHORT_DATE})(?:{TIME})?")


def holds_dates_as_numbers(column: pd.Series) -> bool:
    """Say whether a column that is named for a date holds the likes of 40271 or 20100403."""
    named = "date" in str(column.name).lower() and column.notna().any()
    return bool(named and column.str.fullmatch(DATE_NUMBER).all())


def to_dates(column: pd.Series, path: Path, order: str | None = None) -> pd.Series:
    """Read dates. Without `order` (day_first or month_first) the column must show its own."""
    text = column.str.replace(TIME, "", regex=True)
    why = "is not a date. Write dates with their full year, as 2010-04-30."
    refuse(column, ~text.str.fullmatch(DATE), path, why)
    cells = pd.Series(text.dropna().unique(), dtype=TEXT)
    parts = cells.str.replace(r"[-/. ]*([A-Za-z]+)[-/. ]*", r"-\1-", regex=True)
    parts = parts.str.replace("[/.]", "-", regex=True).str.replace("9999", str(NO_END))
    in_one_order = parts[~parts.str.fullmatch(r"\d\d?-\d\d?-\d{4}")]
    readings = []
    for name, numeric in {"day_first": "%d-%m-%Y", "month_first": "%m-%d-%Y"}.items():
        if order in (None, name):
            dates = pd.to_datetime(parts, format=numeric, errors="coerce")
            for spelling in ("%Y-%m-%d", "%d-%b-%Y", "%d-%B-%Y"):
                dates = dates.fillna(pd.to_datetime(in_one_order, format=spelling, errors="coerce"))
            readings.append(dates.set_axis(pd.Index(cells)).reindex(text).set_axis(text.index))
    best, *others = sorted(readings, key=lambda dates: dates.isna().sum())
    refuse(column, best.isna() & text.notna(), path, "is not a possible date. Correct or blank it.")
    for other in others:
        if other.count() == best.count():
            why = "may be day first or month first. Write dates year first, as 2010-04-30."
            refuse(column, (other != best) & text.notna(), path, why)
    return best.astype("datetime64[ns]")


def _truth_as_digits(column: pd.Series) -> pd.Series:
    if all_match(column, "[Tt][Rr][Uu][Ee]|[Ff][Aa][Ll][Ss][Ee]"):
        return column.str.lower().str.replace("true", "1").str.replace("false", "0")
    return column


def _floats(column: pd.Series) -> pd.Series:
    numbers = arrow_text(column).cast(pa.float64()).to_numpy(zero_copy_only=False)
    return pd.Series(numbers, column.index, name=column.name, copy=True)


def _objects(column: pd.Series) -> pd.Series:
    cells = column.to_numpy(object, na_value=np.nan)
    return pd.Series(cells, column.index, object, column.name, copy=False)
