"""One reader for each format. Each fills the tables of `database` and returns a `Source`."""

from collections.abc import Collection
from pathlib import Path

import duckdb

from misscvae_lite.cprd.readers.aurum import Aurum
from misscvae_lite.cprd.readers.codelists import list_names
from misscvae_lite.cprd.readers.dated import Dated
from misscvae_lite.cprd.readers.delivery import matching
from misscvae_lite.cprd.readers.gold import Gold
from misscvae_lite.cprd.readers.scan import Scanner
from misscvae_lite.cprd.readers.source import CONSULTATIONS, Request, Source
from misscvae_lite.cprd.readers.table import Table
from misscvae_lite.data.names import plain

__all__ = ["CONSULTATIONS", "FORMATS", "Data", "Request", "Source", "inputs", "read_source"]

Data = Aurum | Gold | Dated
FORMATS: dict[str, type[Data | Table]] = {
    "aurum": Aurum,
    "gold": Gold,
    "dexter": Dated,
    "dated": Dated,
    "table": Table,
}


def format_of(data: object) -> str | None:
    """Return the `format` of a `data:` section that has not been checked yet."""
    items = data.items() if isinstance(data, dict) else ()
    return next((plain(value) for key, value in items if plain(key) == "format" and value), None)


def inputs(data: Data | Table, names: Collection[str], study_file: Path) -> list[Path]:
    """Return every data file, and every codelist of `names`, that a reader may open."""
    found, stems = [], set(map(plain, names))
    for pattern in data.locations():
        if not (paths := matching(pattern)):
            raise FileNotFoundError(
                f"{study_file}: data: there is no file or folder {pattern}. Check the path, "
                "which starts from the study file's folder."
            )
        found += paths
        found += [
            file
            for path in paths
            for file in path.rglob("*")
            if file.suffix.lower() in (".txt", ".zip", ".gz") or list_names(file) & stems
        ]
    return sorted({file for file in found if file.is_file()})


def read_source(
    db: duckdb.DuckDBPyConnection, data: Data, request: Request, scratch: Path, progress: bool
) -> Source:
    """Fill an empty database from the files that a `data:` section names."""
    return data.read(request, Scanner(db, scratch, progress))
