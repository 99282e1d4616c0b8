"""Read Excel, Parquet, Stata, SAS and SPSS files, each through its library."""

import io
import re
import zipfile
from collections.abc import Collection
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
from numpy.typing import NDArray

from misscvae_lite.data.header import HEADER_WITHIN, Rows, names_in
from misscvae_lite.data.names import plain, suggest
from misscvae_lite.data.text import MAX_BYTES
from misscvae_lite.remedies import Refusal

EXCEL, PARQUET, R = (".xlsx", ".xlsm"), (".parquet", ".pq"), (".rds", ".rdata", ".rda")
#: The function of pyreadstat that reads each ending.
STATISTICAL = {
    ".dta": "read_dta",
    ".sas7bdat": "read_sas7bdat",
    ".xpt": "read_xport",
    ".sav": "read_sav",
    ".zsav": "read_sav",
}
ValueLabels = dict[str, dict[Any, str]]  # by column, the label of each code
LAST_DAY = np.datetime64("2200-12-31")  # stands for any later one, which pandas cannot hold

#: For each program: its day 0, and the display formats that mark a number as a time, each with
#: what the number counts. The first format that fits is taken.
_CLOCKS = {
    "read_dta": (
        "1960-01-01",
        {"%-?t[cC]": "ms", "%-?t?d": "D", "%-?tw": "W", "%-?tm": "M", "%-?tq": "3M", "%-?th": "6M"},
    ),
    "read_sas7bdat": (
        "1960-01-01",
        {
            r"DATETIME|DATEAMPM|MDYAMPM|DT|NLDATM|[EB]8601D[TNZX]|IS8601D[TNZ]|EURDFDT": "s",
            r"DATE|DDMMYY|MMDDYY|YYMM|YYMON|MMYY|MONYY|YYQ|WORDDAT|WEEKDAT|JULIAN|NLDATE|EURDF"
            r"|[EB]8601DA|IS8601DA|YEAR|DAY\d*$|MONNAME|DOWNAME|WEEKDAY": "D",
        },
    ),
    "read_sav": ("1582-10-14", {"[AEJS]?DATE|QYR|MOYR|WKYR|YMDHMS": "s"}),
}
_CLOCKS["read_xport"] = _CLOCKS["read_sas7bdat"]


class Declared(NamedTuple):
    """A table whose file declares its types, with the labels of its codes and of its columns."""

    frame: pd.DataFrame
    labels: ValueLabels
    titles: dict[str, str]


def sheet_rows(content: bytes, path: Path, wanted: Collection[str], name: str | None) -> Rows:
    """Read the named sheet, or else the one sheet that holds the table."""
    import openpyxl

    with zipfile.ZipFile(io.BytesIO(content)) as archive:
        if sum(member.file_size for member in archive.infolist()) > MAX_BYTES:
            raise ValueError(f"{path} unpacks to over 2 GB. Save it as CSV or Parquet.")
    book = openpyxl.load_workbook(io.BytesIO(content), read_only=True, data_only=True)
    chosen = [sheet for sheet in book.worksheets if not name or plain(sheet.title) == plain(name)]
    if not chosen:
        raise ValueError(f"{path} has no sheet '{name}'. {suggest(name, book.sheetnames)}")
    sheets = {}
    for sheet in chosen:
        sheet.reset_dimensions()
        rows = [list(map(_excel_text, row)) for row in sheet.iter_rows(values_only=True)]
        if any(map(any, rows)):
            sheets[sheet.title] = max(names_in(row, wanted) for row in rows[:HEADER_WITHIN]), rows
    best = max((named for named, _ in sheets.values()), default=0)
    titles = [title for title, (named, _) in sheets.items() if named == best]
    if len(titles) > 1:
        raise Refusal(lambda say: f"{path}: the table could be on any of {titles}: {say.sheet}.")
    rows = sheets[titles[0]][1] if titles else []
    while rows and not any(rows[-1]):  # formatting, far below the table
        rows.pop()
    width = max(map(len, rows), default=0)
    return enumerate((row + [""] * (width - len(row)) for row in rows), start=1)


def _excel_text(value: object) -> str:
    if isinstance(value, int | float) and abs(value) >= 1e15:
        return f"{value:.14E}"  # all that Excel kept of it
    if isinstance(value, float) and re.fullmatch(r"-?[1-9]\d{0,2}\.\d{3}", str(value)):
        return f"{value}0"  # a true number, which must not look like thousands
    return "" if value is None else str(value)


def read_parquet(source: Path | io.BytesIO) -> pd.DataFrame:
    """Read every column, a named index included. Whole numbers keep their digits beside blanks."""
    table = pq.ParquetFile(source).read()
    whole = {pa.int64(): pd.Int64Dtype(), pa.uint64(): pd.UInt64Dtype()}
    frame = table.to_pandas(ignore_metadata=True, types_mapper=whole.get)
    return frame.drop(columns=[name for name in frame if name.startswith("__index_level_")])


def read_statistical(content: bytes, suffix: str, path: Path) -> Declared:
    """Read a Stata, SAS or SPSS file. What it declares to be missing is."""
    import pyreadstat

    reader = STATISTICAL[suffix]
    try:
        frame, about = getattr(pyreadstat, reader)(
            io.BytesIO(content), disable_datetime_conversion=True
        )
    except (pyreadstat.ReadstatError, pyreadstat.PyreadstatError) as error:
        raise ValueError(f"{path} cannot be read ({error}). Export it again, or as CSV.") from error
    day_zero, units = _CLOCKS[reader]
    for name in frame.select_dtypes("number"):
        shown_as = about.original_variable_types.get(name) or ""
        if found := [unit for form, unit in units.items() if re.match(form, shown_as, re.I)]:
            frame[name] = dates_from(frame[name].to_numpy(float), found[0], day_zero)
        elif re.match("D?TIME|MTIME|HHMM|MMSS", shown_as, re.I):
            frame[name] = pd.to_timedelta(frame[name], unit="s")
        elif about.readstat_variable_types[name] == "float":
            frame[name] = frame[name].astype("float32")
    titles = {name: title for name, title in about.column_names_to_labels.items() if title}
    return Declared(frame, about.variable_value_labels, titles)


def dates_from(counts: NDArray[np.float64], unit: str, day_zero: str) -> NDArray[np.datetime64]:
    """Return the days that lie so many units after `day_zero`. An infinite count is no date."""
    if unit == "W":  # Stata's year has 52 weeks, the last of them longer
        years = dates_from(counts // 52, "12M", day_zero)
        return years + (7 * (np.nan_to_num(counts) % 52)).astype("timedelta64[D]")
    steps = np.where(np.isfinite(counts), np.floor(counts), np.nan).astype(f"timedelta64[{unit}]")
    start = np.datetime64(day_zero[:7] if unit.endswith("M") else day_zero)
    days = (start + steps).astype("datetime64[D]")
    return days.clip(np.datetime64("1700-01-01"), LAST_DAY)
