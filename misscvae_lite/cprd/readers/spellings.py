"""Read large columns of text by passing each distinct spelling through `data.values` once."""

import re
from collections.abc import Callable
from pathlib import Path

import pandas as pd

from misscvae_lite.cprd.database import insert
from misscvae_lite.cprd.readers.scan import Scan, Scanner
from misscvae_lite.data.reading import values
from misscvae_lite.data.reading.archives import Part
from misscvae_lite.data.reading.contents import blank_missing

Convert = Callable[[pd.Series, Path], pd.Series]
# For each column to fill: how to read it, and the headings that may hold it, in order of
# preference. An empty last heading makes the column optional.
Columns = dict[str, tuple[Convert, str]]


def tidy(column: pd.Series, path: Path | None = None) -> pd.Series:
    """Return text without its padding, and missing where blank."""
    return blank_missing(column)


def by_spelling(convert: Convert) -> Convert:
    """Return a conversion that works on each spelling once, at the line where it first stands."""

    def converted(column: pd.Series, path: Path) -> pd.Series:
        positions, _ = pd.factorize(column, use_na_sentinel=False)
        first = pd.Series(positions).drop_duplicates().index
        return convert(tidy(column.iloc[first]), path).iloc[positions].set_axis(column.index)

    return converted


def ids(column: pd.Series, path: Path) -> pd.Series:
    """Read ids or codes. Digits alone, as nearly all are, need no check."""
    if column.str.isdigit().fillna(False).all():
        return column
    return values.to_ids(tidy(column), path).astype(column.dtype)


def cprd_dates(column: pd.Series, path: Path) -> pd.Series:
    """Read CPRD's dates, which are day first. Mistyped years stay far in the past or future."""
    column = column.str.replace(r"\b(0\d|1[0-6])\d\d\b", "1704", regex=True)
    column = column.str.replace(r"\b(2[2-9]|[3-9]\d)\d\d\b", "2196", regex=True)
    dates = pd.to_datetime(column, format="%d/%m/%Y", errors="coerce")  # as nearly all are written
    return dates if dates.count() == column.count() else values.to_dates(column, path, "day_first")


def end_dates(convert: Convert, shifted: bool = False) -> Convert:
    """Return a conversion for dates that end follow-up, in which a placeholder is blank.

    Databases write "not yet" as a day in the future, such as 9999-12-31, or as 1900-01-01 or less.
    Among `shifted` dates, only a year that pandas can barely hold is too far in the future.
    """

    def held(year: re.Match[str]) -> str:
        return year[0] if 1700 <= int(year[0]) < values.NO_END else str(values.NO_END)

    def converted(column: pd.Series, path: Path) -> pd.Series:
        is_date = column.str.fullmatch(f"(?:{values.DATE})(?:{values.TIME})?").fillna(False)
        within = column.str.replace(r"(?<!\d)\d{4}(?!\d)", held, n=1, regex=True)
        dates = convert(column.mask(is_date, within), path)
        last = pd.Timestamp(values.NO_END - 1, 12, 31) if shifted else pd.Timestamp.today()
        return dates.where(dates.between(pd.Timestamp("1900-01-02"), last))

    return by_spelling(converted)


def whole_numbers(column: pd.Series, path: Path) -> pd.Series:
    numbers = values.to_numbers(column, path, required=True)
    odd = (numbers % 1 > 0) | (numbers.abs() >= 2**31)
    values.refuse(column, odd, path, "is not a whole number. Mend or fetch the file.")
    return numbers


def results(column: pd.Series, path: Path, mark: str | None) -> pd.DataFrame:
    """Read test results as `value` and `bound`. Words alone, such as haemolysed, are no result."""
    column = column.str.normalize("NFKC").astype(column.dtype)
    bound = column.str[:1].map({">": 1, "≥": 1, "<": -1, "≤": -1}).astype(float)
    numbers = column.str.replace(r"^(?:[<>]=?|[≤≥=~])\s*", "", regex=True)
    numbers = numbers.where(numbers.str.contains(r"\d").fillna(False).astype(bool))
    value = values.to_numbers(numbers, path, mark, required=True)
    return pd.DataFrame({"value": value, "bound": bound.where(value.notna())})


DATES, WHOLE, LABELS = by_spelling(cprd_dates), by_spelling(whole_numbers), by_spelling(tidy)
ENDS = end_dates(cprd_dates)


def fill(scanner: Scanner, table: str, parts: list[Part], columns: Columns) -> None:
    """Append the rows of an extract's files to a table, in their order."""

    def read(scan: Scan) -> pd.DataFrame:
        chosen = {
            name: scan.column(*filter(None, headings.split("|")), required=headings[-1] != "|")
            for name, (_, headings) in columns.items()
        }
        cells = scan.cells(chosen)
        for name, (convert, _) in columns.items():
            cells[name] = convert(cells[name].rename(scan.heading(chosen[name])), scan.name)
        return cells

    for scan in scanner.scans(parts):
        with scan.naming_faults(read):
            rows = read(scan)
        with scan.in_order():
            insert(scanner.db, table, rows)
