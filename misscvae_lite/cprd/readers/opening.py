"""Open a user's own table as a scan, in the same way whatever its size.

`data.text` and `data.header` say what the rows of a text file are. DuckDB, which is much faster,
stands in for them where it reads the first rows as they do, and meets no fault in the rest.
"""

from collections.abc import Callable, Collection, Iterable
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import chain, islice
from pathlib import Path
from typing import TypeVar

import duckdb
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

from misscvae_lite.cprd.readers.delivery import matching, parts_in
from misscvae_lite.cprd.readers.scan import Layout, Scan, Scanner, as_arrow, literal, unpatterned
from misscvae_lite.data.names import plain
from misscvae_lite.data.reading import values
from misscvae_lite.data.reading.archives import Part
from misscvae_lite.data.reading.contents import blank_missing, read_cells, tidy_heading
from misscvae_lite.data.reading.formats import NOT_TEXT, PARQUET
from misscvae_lite.data.reading.header import TEXT, blocks_under_header
from misscvae_lite.data.reading.text import text_rows, utf8_file
from misscvae_lite.files import scratch_folder

TOP_ROWS = 2000  # they show a file's layout and its decimal mark
PER_DAY = {"s": 86_400, "ms": 86_400e3, "us": 86_400e6, "ns": 86_400e9}
Found = TypeVar("Found")


@dataclass(frozen=True)
class Opened:
    """A file's scan, and the cells of its first rows, which are missing where blank."""

    scan: Scan
    top: pd.DataFrame
    separator: str

    @classmethod
    def of(cls, scan: Scan, cells: pd.DataFrame, separator: str) -> "Opened":
        top = {name: blank_missing(column) for name, column in cells.items() if name}
        return cls(scan, pd.DataFrame(top), separator)

    def decimal_mark(self) -> str | None:
        """Return the mark that its numbers show. Words among the results do not hide it."""
        numbers = {}
        for name, column in self.top.items():
            cells = column.dropna().drop_duplicates().str.lstrip("<>=≤≥ ")
            is_number = cells.str.fullmatch("|".join(values.NUMBER.values()))
            numbers[name] = cells[is_number].reset_index(drop=True)
        return values.usual_decimal_mark(pd.DataFrame(numbers), self.separator)


def read_tables(
    scanner: Scanner,
    pattern: Path,
    expect: Collection[str],
    read: Callable[[Opened], Found],
    ragged: bool = False,
) -> list[Found]:
    """Return what `read` makes of each file of a pattern.

    After a `LineFault`, `read` may be given the same file again, so it must then have kept nothing.
    In a `ragged` file, a row may end in surplus separators.
    """
    parts, found = parts_in(matching(pattern)), []
    if not parts:
        raise FileNotFoundError(f"There is no table in {pattern}. Check its name and folder.")
    for number, part in enumerate(parts, start=1):
        scanner.doing = f"{part.name}, file {number} of {len(parts)}"
        with scratch_folder(scanner.scratch) as folder:
            if part.suffix in PARQUET:
                found.append(read(_parquet(scanner, part, part.unpack(folder))))
            elif part.suffix in NOT_TEXT:
                cells = read_cells(part, expect)
                scan = Scan.of_cells(scanner.db, Path(str(part)), cells)
                found.append(read(Opened(scan, cells, cells.attrs["separator"])))
            else:
                wanted = set(map(plain, expect))
                found.append(_read_text(scanner, part, folder, wanted, ragged, read))
    return found


def _read_text(
    scanner: Scanner,
    part: Part,
    folder: Path,
    wanted: Collection[str],
    ragged: bool,
    read: Callable[[Opened], Found],
) -> Found:
    name, path = Path(str(part)), utf8_file(part, folder)
    with path.open("rb") as file:
        rows, separator = text_rows(file, "utf-8-sig", name, wanted, ragged=ragged)
        first_rows = list(islice(rows, TOP_ROWS))
        blocks = blocks_under_header(chain(first_rows, rows), wanted, name, TOP_ROWS)
        top = next(blocks)
        top.columns = header = _header(top.columns, name)
        if len(top):
            above = sum(line < top.index[0] for line, _ in first_rows)
            layout = Layout(tuple(header), separator, '"', above, strict=not ragged)
            direct = scanner.text({path: part}, layout)
            with suppress(values.LineFault):  # a true fault is met again below, at its true line
                if _begins_with(direct, top):
                    return read(Opened.of(direct, top, separator))
        copy = _copy(scanner, name, header, chain([top], blocks), folder / "rows.parquet")
    return read(Opened.of(copy, top, separator))


def _header(headings: Iterable[str], name: Path) -> list[str]:
    header = pd.Index(list(map(tidy_heading, headings)))
    for heading in filter(None, header[header.duplicated()]):
        raise ValueError(f"{name} has two columns named '{heading}'. Rename or remove one.")
    return list(header)


def _begins_with(scan: Scan, top: pd.DataFrame) -> bool:
    """Say whether a scan's first rows are these, padding apart."""
    with scan.naming_faults(), scan.in_order():
        first = scan.rows.limit(len(top)).fetchall()
    return list(map(str.strip, chain(*first))) == list(map(str.strip, top.to_numpy().flat))


def _copy(
    scanner: Scanner, name: Path, header: list[str], blocks: Iterable[pd.DataFrame], copy: Path
) -> Scan:
    """Return a scan of cells that may not fit in memory, each row with its true line."""
    with pq.ParquetWriter(copy, as_arrow(pd.DataFrame([], [], header, TEXT)).schema) as writer:
        for block in blocks:
            writer.write_table(as_arrow(block))
    rows = scanner.db.read_parquet(unpatterned(copy), hive_partitioning=False)
    return Scan(scanner.db, name, header, rows, "line")


def _parquet(scanner: Scanner, part: Part, path: Path) -> Opened:
    name = Path(str(part))
    try:
        schema = pq.read_schema(path)
        header = _header(schema.names, name)
        text = [
            f"coalesce(({_as_written(f'#{i + 1}', kind)})::TEXT, '') AS c{i}"
            for i, kind in enumerate(schema.types)
        ]
        rows = scanner.db.read_parquet(unpatterned(path), hive_partitioning=False)
        scan = Scan(scanner.db, name, header, rows.project(", ".join(text)), files={path: part})
        top = replace(scan, rows=scan.rows.limit(TOP_ROWS))
        cells = top.cells({heading: top.column(heading) for heading in header})
    except (duckdb.Error, pa.ArrowException) as error:
        raise ValueError(f"{part} cannot be read as Parquet. Export it again.") from error
    return Opened.of(scan, cells, "")


def _as_written(column: str, kind: pa.DataType) -> str:
    """Return the SQL for a typed cell as a text file has it: 7 for 7.0, and a time's own day."""
    if pa.types.is_duration(kind):
        return _as_written(f"({column} / {PER_DAY[kind.unit]})", pa.float64())
    if pa.types.is_floating(kind):  # a larger number has lost digits, and must show that it has
        whole = f"{column} = floor({column}) AND abs({column}) < {2**53}"
        return f"if({whole}, {column}::BIGINT::TEXT, {column}::TEXT)"
    if pa.types.is_decimal(kind):
        return rf"regexp_replace({column}::TEXT, '\.0+$', '')"
    if not pa.types.is_timestamp(kind):
        return column
    if not kind.tz:
        return f"{column}::DATE"
    if kind.tz[0] in "+-":  # DuckDB knows zones only by name
        ahead = pd.Timestamp(0, tz=kind.tz).tz_localize(None).value // 1000
        return f"make_timestamp(epoch_us({column}::TIMESTAMPTZ) + {ahead})::DATE"
    return f"timezone({literal(kind.tz)}, {column}::TIMESTAMPTZ)::DATE"
