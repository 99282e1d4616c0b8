"""Show DuckDB the rows of some files as text, without reading them yet."""

import csv
import re
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from dataclasses import dataclass, field
from pathlib import Path

import duckdb
import pandas as pd
import psutil
import pyarrow as pa

from misscvae_lite.data.names import plain
from misscvae_lite.data.reading.archives import Part
from misscvae_lite.data.reading.header import TEXT
from misscvae_lite.data.reading.text import separator_of, utf8_file
from misscvae_lite.data.reading.values import LineFault
from misscvae_lite.files import scratch_folder
from misscvae_lite.progress import stage

BLANK = "''"  # the SQL for a column that a file does not have
BATCH_BYTES = 10**9  # files are read together up to this size, which keeps every core busy
# DuckDB forgives a surplus field that is null, and so would shift most of Aurum's rows in
# silence. Where nothing is null, it counts strictly.
NEVER_NULL = "[]::TEXT[]" if duckdb.__version__.startswith("1.") else "'(never)'"


@dataclass(frozen=True)
class Layout:
    """How a text file is written. Where it is `strict`, even an empty surplus field is a fault."""

    header: tuple[str, ...]
    separator: str
    quote: str
    skip: int = 1  # rows above the first one of data
    strict: bool = True


@dataclass
class Scan:
    """Rows whose columns, c0 and on, hold text and are never null.

    `name` is what messages call them. A scan of several files has each one's own in `singles`.
    """

    db: duckdb.DuckDBPyConnection
    name: Path
    header: list[str]
    rows: duckdb.DuckDBPyRelation
    line: str = "row_number() OVER ()"  # SQL, which holds only while rows keep their order
    singles: Callable[[], list["Scan"]] = list
    files: dict[Path, Part] = field(default_factory=dict)

    @classmethod
    def of_cells(cls, db: duckdb.DuckDBPyConnection, name: Path, cells: pd.DataFrame) -> "Scan":
        """Return a scan of cells that have been read already, and are indexed by their line."""
        return cls(db, name, list(cells.columns), db.from_arrow(as_arrow(cells)), "line")

    def column(self, *choices: str, required: bool = True) -> str:
        """Return the SQL for the first of these headings that the files have.

        An id's heading may have a prefix, as e_patid has in a delivery of encrypted ids.
        """
        header = list(map(plain, self.header))
        for choice in choices:
            if choice in self.header:
                return f"c{self.header.index(choice)}"
            if plain(choice) in header:
                return f"c{header.index(plain(choice))}"
            if choice.endswith("id") and (prefixed := self._prefixed(choice)):
                return f"c{self.header.index(prefixed)}"
        if required:
            wanted = " or ".join(choices)
            raise ValueError(f"{self.name} has no column {wanted} in its header. Check the file.")
        return BLANK

    def _prefixed(self, name: str) -> str | None:
        pattern = rf"(e|.+[_. -]){re.escape(name)}"
        found = [head for head in self.header if re.fullmatch(pattern, head.strip(), re.I)]
        if len(found) > 1:
            raise ValueError(
                f"{self.name} has the columns {' and '.join(found)}. Rename to {name} the one "
                "that the other files use."
            )
        return found[0] if found else None

    def heading(self, column: str) -> str:
        """Return the heading of the first column in some SQL."""
        found = re.search(r"\bc(\d+)\b", column)
        return self.header[int(found[1])] if found else ""

    def cells(self, columns: dict[str, str]) -> pd.DataFrame:
        """Read some columns into memory, as text indexed by line."""
        chosen = ", ".join(f"{sql} AS n{i}" for i, sql in enumerate(columns.values()))
        with self.in_order():
            table = pa.table(self.rows.project(f"{chosen}, {self.line} AS line").arrow())
        frame = table.to_pandas(types_mapper={pa.string(): TEXT}.get).set_index("line")
        return frame.set_axis(list(columns), axis=1).rename_axis(None)

    @contextmanager
    def in_order(self) -> Iterator[None]:
        """Keep the rows in their order, which is slower, so that `line` holds."""
        self.db.execute("SET preserve_insertion_order = true")
        try:
            yield
        finally:
            self.db.execute("SET preserve_insertion_order = false")

    @contextmanager
    def naming_faults(self, check: Callable[["Scan"], object] = id) -> Iterator[None]:
        """Name the file and line of a fault. `check` finds a bad cell again, in one file."""
        try:
            yield
        except duckdb.InvalidInputException as error:
            # DuckDB quotes the faulty line, which is a patient's record: pass on only its number.
            text = str(error)
            named = (p for path, p in self.files.items() if f"file = {path}\n" in text)
            line = re.search(r"CSV Error on Line: (\d+)", text)
            fault = f"does not fit the {len(self.header)} columns of the header. Mend or fetch it"
            if "Invalid unicode" in text:
                fault = "is in another encoding than the lines above it. Save the file as UTF-8"
            if not line:
                fault = "cannot be read. The file may be damaged, or mix two kinds of line ending"
            where = f"line {line[1]}" if line else "a line"
            message = f"{next(named, self.name)}: {where} {fault}."
            raise LineFault(lambda _: message) from None
        except ValueError:
            for single in self.singles() or [self]:
                check(single)
            raise


def as_arrow(cells: pd.DataFrame) -> pa.Table:
    """Return cells that are indexed by their line as a scan's columns, and `line`."""
    columns = {
        f"c{i}": pa.array(column.fillna("")).cast(pa.string())
        for i, (_, column) in enumerate(cells.items())
    }
    return pa.table(columns | {"line": pa.array(cells.index, pa.int64())})


def extract_layout(path: Path, part: Part) -> Layout:
    """Return the layout of a file as CPRD writes it, with its header on the first line."""
    with path.open(encoding="utf-8-sig", errors="replace") as file:
        line = file.readline(100_000).rstrip("\n")
    if line.count('"') % 2:
        raise ValueError(
            f"{part}, line 1: a heading has a line break or a lone quotation mark. Remove it."
        )
    separator = separator_of([line], ())
    header = next(csv.reader([line], delimiter=separator), []) or [""]
    return Layout(tuple(header), separator, '"' if '"' in line or separator != "\t" else "")


@dataclass
class Scanner:
    """A database, a folder in which to unpack files, and whether to show progress."""

    db: duckdb.DuckDBPyConnection
    scratch: Path
    progress: bool
    doing: str = ""

    def scans(self, parts: list[Part]) -> Iterator[Scan]:
        """Yield the parts of an extract, as many at a time as share a layout and fit a batch."""
        waiting = list(parts)
        while waiting:
            with scratch_folder(self.scratch) as folder:
                batch = {(path := utf8_file(waiting[0], folder)): waiting.pop(0)}
                layout, size = extract_layout(path, batch[path]), path.stat().st_size
                while waiting and size < BATCH_BYTES:
                    path = utf8_file(waiting[0], folder)
                    if extract_layout(path, waiting[0]) != layout:
                        break
                    batch[path] = waiting.pop(0)
                    size += path.stat().st_size
                last = len(parts) - len(waiting)
                self.doing = f"{parts[last - 1].name}, file {last} of {len(parts)}"
                yield self.text(batch, layout)

    def text(self, files: dict[Path, Part], layout: Layout) -> Scan:
        """Return a scan of UTF-8 text files."""
        names = [f"c{i}" for i in range(len(layout.header))]
        options = {
            "delim": literal(layout.separator),
            "quote": literal(layout.quote),
            "escape": literal(layout.quote),
            "skip": layout.skip,
            "columns": dict.fromkeys(names, "VARCHAR"),
            "nullstr": NEVER_NULL if layout.strict else "''",
        }
        paths = ", ".join(literal(unpatterned(path)) for path in files)
        columns = names if layout.strict else [f"coalesce({name}, '') AS {name}" for name in names]
        named = ", ".join(f"{option} = {value}" for option, value in options.items())
        rows = self.db.sql(f"""
            SELECT {", ".join(columns)} FROM read_csv(
                [{paths}], header = false, auto_detect = false, compression = 'none',
                hive_partitioning = false, {named})""")

        def singles() -> list[Scan]:
            return [self.text({path: part}, layout) for path, part in files.items()]

        name, line = Path(str(next(iter(files.values())))), f"{Scan.line} + {layout.skip}"
        return Scan(self.db, name, list(layout.header), rows, line, singles, files)

    def watching(self, scan: Scan) -> AbstractContextManager[None]:
        """Show how much of a scan the block has read."""
        start, size = _bytes_read(), sum(path.stat().st_size for path in scan.files)

        def status() -> str:
            done = min(_bytes_read() - start, size)
            return f"{self.doing}: {done / 1e6:,.0f} of {size / 1e6:,.0f} MB"

        return stage(status) if self.progress and size else nullcontext()


def _bytes_read() -> int:
    """Return how much this process has read. DuckDB's own progress stalls on a join."""
    if psutil.MACOS:  # which does not count, so only the time moves
        return 0
    counters = psutil.Process().io_counters()
    return getattr(counters, "read_chars", counters.read_bytes)


def unpatterned(path: Path) -> str:
    """Return a path in which DuckDB finds no wildcard."""
    return re.sub(r"([\[*?])", r"[\1]", str(path))


def literal(text: str) -> str:
    """Return text as an SQL string."""
    return "'" + text.replace("'", "''") + "'"
