"""Find the header among the first rows of a text file or a sheet, and gather the rows under it."""

import re
from collections import Counter
from collections.abc import Collection, Iterator
from itertools import chain, islice
from pathlib import Path

import pandas as pd
import pyarrow as pa

from misscvae_lite.data.names import plain

HEADER_WITHIN = 50  # rows that are not empty
MAX_COLUMNS = 10_000
TEXT = pd.StringDtype("pyarrow")

Row = list[str]
Rows = Iterator[tuple[int, Row]]  # each with its line in the file


def names_in(row: Row, wanted: Collection[str]) -> int:
    """How many of the expected names, each already `plain`, a row holds."""
    return len({plain(cell) for cell in row}.intersection(wanted))


def _filled(row: Row) -> int:
    return sum(bool(cell.strip()) for cell in row)


def _is_number(cell: str) -> bool:
    return bool(re.fullmatch(r"[-+\d.,/: ]*\d[\d.,/: ]*", cell.strip()))


def find_header(top: list[Row], wanted: Collection[str]) -> int:
    """Return the header's place: the first row as wide as the table, or one with expected names.

    What lies above it is a title. A row of data is never chosen for having more words in it.
    """
    width = Counter(map(len, reversed(top))).most_common(1)[0][0]
    widest = max(map(_filled, top))
    wide = [i for i, row in enumerate(top) if 2 * _filled(row) > widest]
    first = next((i for i in wide if len(top[i]) >= width - 1), wide[0])
    named = [names_in(row, wanted) for row in top]
    best = named.index(max(named))
    # One expected name is weak evidence below a row of numbers: `died` is also a value.
    below_data = any(any(map(_is_number, row)) for row in top[first + 1 : best + 1])
    return best if named[best] > 1 or named[best] and not below_data else first


def under_header(rows: Rows, wanted: Collection[str], path: Path) -> pd.DataFrame:
    """Return the cells under the header, indexed by line. A row of empty cells is kept."""
    return pd.concat(blocks_under_header(rows, wanted, path))


def blocks_under_header(
    rows: Rows, wanted: Collection[str], path: Path, size: int = 20_000
) -> Iterator[pd.DataFrame]:
    """Yield the cells under the header, `size` rows at a time. The last block may be empty."""
    top: list[tuple[int, Row]] = []
    filled = []
    for line, row in rows:
        top.append((line, row))
        filled += [(line, row)] * bool(_filled(row))
        if len(filled) == HEADER_WITHIN:
            break
    if not filled:
        raise ValueError(f"{path} is empty. Export it again.")
    header_line, header = filled[find_header([row for _, row in filled], wanted)]
    if len(header) > MAX_COLUMNS:
        raise ValueError(f"{path} has over {MAX_COLUMNS:,} columns. Keep only those you need.")
    if not names_in(header, wanted) and all(_is_number(c) for c in header if c.strip()):
        raise ValueError(f"{path}, line {header_line} holds data. Add a header of names above it.")
    below = [row for line, row in filled if line > header_line]
    if below and all(len(row) == len(header) + 1 for row in below):
        # R's write.table gives no name to its first column, of row names.
        has_row_names = any(row[-1].strip() for row in below)
        header = ["", *header] if has_row_names else [*header, ""]
    # A line with nothing on it is no row, unless the table has a single column.
    body = (
        (line, row or [""])
        for line, row in chain(top, rows)
        if line > header_line and (len(header) in (1, len(row)) or _filled(row))
    )
    while True:
        lines: list[int] = []
        cells: list[str] = []
        for line, row in islice(body, size):
            if len(row) != len(header):
                raise ValueError(
                    f"{path}, line {line} has {len(row)} fields, but the header on line "
                    f"{header_line} has {len(header)}. Mend or remove that line."
                )
            lines.append(line)
            cells += row
        yield _block(cells, lines, header)
        if len(lines) < size:
            return


def _block(cells: list[str], lines: list[int], header: Row) -> pd.DataFrame:
    """Return cells, which are listed row after row, as a table."""
    text, width = pa.array(cells, pa.large_string()), len(header)
    columns = {place: pd.array(text[place::width], TEXT) for place in range(width)}
    return pd.DataFrame(columns, pd.Index(lines, dtype=int)).set_axis(header, axis=1)
