"""Read Excel, Parquet, Stata, SAS and SPSS files, each through its library."""

import io
import re
import zipfile
from collections.abc import Collection, Iterable
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
from numpy.typing import NDArray

from misscvae_lite.data.names import plain, suggest
from misscvae_lite.data.reading.header import HEADER_WITHIN, Rows, names_in
from misscvae_lite.data.reading.text import MAX_BYTES, encoding_of
from misscvae_lite.data.reading.values import NO_END
from misscvae_lite.refusals import Refusal

EXCEL, PARQUET, R = (".xlsx", ".xlsm"), (".parquet", ".pq"), (".rds", ".rdata", ".rda")
#: The function of pyreadstat that reads each ending.
STATISTICAL = {
    ".dta": "read_dta",
    ".sas7bdat": "read_sas7bdat",
    ".xpt": "read_xport",
    ".sav": "read_sav",
    ".zsav": "read_sav",
}
NO_ENCODING = (".dta", ".xpt")  # these hold whatever bytes their program was given
BYTES = "latin1"  # one character for each byte
OLD_SHEETS = (".xls", ".xlsb", ".ods")
NOT_TEXT = (*EXCEL, *OLD_SHEETS, *PARQUET, *R, *STATISTICAL)
ValueLabels = dict[str, dict[Any, str]]  # by column, the label of each code
LAST_DAY = np.datetime64(f"{NO_END}-12-31")

# SAS's own formats, in full: a user's may begin as they do, as TIMEGRP and YEARSF do.
_SAS_DATES = r"""DATE | DAY | DOWNAME | HDATE | HEBDATE | JULDAY | JULIAN | MINGUO | MONNAME | MONTH
    | MONYY | NENGO | PDJUL[GI] | QTRR? | WEEKDAT[EX] | WEEKDAY | WEEK[UVW] | WORDDAT[EX] | YEAR
    | YYMON | YYQZ | YYWEEK[UVW] | (DDMMYY|MMDDYY|YYMMDD)[BCDNPS]? | (MMYY|YYMM|YYQR?)[CDNPS]?
    | ([BE]|IS|ND)8601DA | [A-Z]{3}DF(DD|DE|DN|DWN|MN|MY|WDX|WKX)
    | NLDATE((MD|YM|YQ)?[LMS]?|MN|WN?|Y[RW])"""
_SAS_MOMENTS = r"""DATETIME | DATEAMPM | MDYAMPM | DT(DATE|MONYY|WEEKV|WKDATX|YEAR|YYQC)
    | ([BE]|IS|ND)8601(D[NTXZ]|LX) | [A-Z]{3}DFDT
    | NLDATM((MD|YM|YQ)?[LMS]?|AP|DT|MN|T[MZ]|W[NZ]?|Y[RW]|Z)"""
_SAS_SPANS = r"TIME | TIMEAMPM | HHMM | HOUR | MMSS | ([BE]|IS)8601TM | NLTIME"
SPAN = "span"  # a length of time, in seconds

#: For each program: its day 0, and the display formats that mark a number as a time, each with
#: what the number counts. A pattern matches a whole format, less its width and decimals.
_CLOCKS = {
    "read_dta": (
        "1960-01-01",
        {
            "%-?tc.*": "ms",
            "%-?t?d.*": "D",
            "%-?tw.*": "W",
            "%-?tm.*": "M",
            "%-?tq.*": "3M",
            "%-?th.*": "6M",
        },
    ),
    "read_sas7bdat": ("1960-01-01", {_SAS_DATES: "D", _SAS_MOMENTS: "s", _SAS_SPANS: SPAN}),
    "read_sav": (
        "1582-10-14",
        {"[AEJS]?DATE | DATETIME | QYR | MOYR | WKYR | YMDHMS": "s", "[DM]?TIME": SPAN},
    ),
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
    whole = {pa.int64(): pd.Int64Dtype(), pa.uint64(): pd.UInt64Dtype()}
    columns: list[pd.Series] = []
    with pq.ParquetFile(source) as file:
        for name in dict.fromkeys(file.schema_arrow.names):  # one at a time, to hold little twice
            if not name.startswith("__index_level_"):
                named = file.read([name]).to_pandas(ignore_metadata=True, types_mapper=whole.get)
                columns += [column for _, column in named.items()]
    frame = pd.DataFrame(dict(enumerate(columns)), copy=False)
    frame.columns = pd.Index([column.name for column in columns])
    return frame


def read_statistical(content: bytes, suffix: str, path: Path) -> Declared:
    """Read a Stata, SAS or SPSS file. What it declares to be missing is."""
    import pyreadstat

    reader = STATISTICAL[suffix]
    encoding = BYTES if suffix in NO_ENCODING else None
    try:
        frame, about = getattr(pyreadstat, reader)(
            io.BytesIO(content), disable_datetime_conversion=True, encoding=encoding
        )
    except UnicodeDecodeError as error:
        raise ValueError(
            f"{path} holds text that is not in the encoding that it declares. Export it as CSV."
        ) from error
    except (pyreadstat.ReadstatError, pyreadstat.PyreadstatError) as error:
        raise ValueError(f"{path} cannot be read ({error}). Export it again, or as CSV.") from error
    day_zero, units = _CLOCKS[reader]
    for name in frame.select_dtypes("number"):
        unit = _counted(about.original_variable_types.get(name) or "", units)
        if unit == SPAN:
            frame[name] = pd.to_timedelta(frame[name], unit="s")
        elif unit:
            frame[name] = dates_from(frame[name].to_numpy(float), unit, day_zero)
        elif about.readstat_variable_types[name] == "float":
            frame[name] = frame[name].astype("float32")
    titles = {name: title for name, title in about.column_names_to_labels.items() if title}
    declared = Declared(frame, about.variable_value_labels, titles)
    return _decoded(declared, path) if encoding else declared


def _counted(shown_as: str, units: dict[str, str]) -> str | None:
    """Return the unit of time that a display format's numbers count, if they count any."""
    name = shown_as.rstrip(" .0123456789")
    fitting = (unit for form, unit in units.items() if re.fullmatch(form, name, re.I | re.X))
    return next(fitting, None)


def _decoded(declared: Declared, path: Path) -> Declared:
    """Turn what was read as `BYTES` into text. Each column and each label has its own encoding."""

    def texts(cells: Iterable[Any]) -> dict[Any, Any]:
        """Return the text of each cell that is not plain ASCII."""
        written = {c: c.encode(BYTES) for c in cells if isinstance(c, str) and not c.isascii()}
        encoding = encoding_of(b"\n".join(written.values()), path)
        return {cell: content.decode(encoding) for cell, content in written.items()}

    def text(cell: Any) -> Any:
        return cell if str(cell).isascii() else texts([cell])[cell]

    frame = declared.frame
    for name in frame.select_dtypes(exclude=["number", "datetime", "timedelta"]):
        if found := texts(frame[name].unique()):
            frame[name] = frame[name].map(found).fillna(frame[name])
    labels = {
        text(name): {code: text(label) for code, label in own.items()}
        for name, own in declared.labels.items()
    }
    titles = {text(name): text(title) for name, title in declared.titles.items()}
    return Declared(frame.rename(columns=text), labels, titles)


def dates_from(counts: NDArray[np.float64], unit: str, day_zero: str) -> NDArray[np.datetime64]:
    """Return the days that lie so many units after `day_zero`. An infinite count is no date."""
    if unit == "W":  # Stata's year has 52 weeks, the last of them longer
        years = dates_from(counts // 52, "12M", day_zero)
        return years + (7 * (np.nan_to_num(counts) % 52)).astype("timedelta64[D]")
    steps = np.where(np.isfinite(counts), np.floor(counts), np.nan).astype(f"timedelta64[{unit}]")
    start = np.datetime64(day_zero[:7] if unit.endswith("M") else day_zero)
    days = (start + steps).astype("datetime64[D]")
    return days.clip(np.datetime64("1700-01-01"), LAST_DAY)
