"""Open a file wherever it lies: on disk, compressed, or inside zip archives."""

import bz2
import gzip
import lzma
import secrets
import shutil
import zipfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path, PurePosixPath
from typing import IO, Any

_OPENERS: dict[str, Callable[..., Any]] = {".gz": gzip.open, ".bz2": bz2.open, ".xz": lzma.open}
PACKED = (".zip", *_OPENERS)
USE_7ZIP = "Unpack it with 7-Zip, and keep the archive in another folder."


@dataclass(frozen=True)
class Part:
    """A file, or a member of a zip archive, which may itself be in an archive."""

    path: Path
    members: tuple[str, ...] = ()

    def __str__(self) -> str:
        return f"{self.path} ({', '.join(self.members)})" if self.members else str(self.path)

    @property
    def names(self) -> list[str]:
        """Its own name, and then those of the archives around it."""
        return [*(PurePosixPath(member).name for member in self.members[::-1]), self.path.name]

    @property
    def name(self) -> str:
        return self.names[0]

    @property
    def suffix(self) -> str:
        """Its ending once it is unpacked, such as `.csv` for table.csv.gz."""
        name = Path(self.name.lower())
        return Path(name.stem).suffix if name.suffix in _OPENERS else name.suffix

    @property
    def depth(self) -> int:
        """How many times it must be unpacked."""
        return len(self.members) + self.name.lower().endswith(tuple(_OPENERS))

    @contextmanager
    def open(self) -> Iterator[IO[bytes]]:
        """Yield its unpacked bytes. Reading them to the end checks an archive's checksum."""
        if self.suffix == ".7z":
            raise ValueError(f"{self} is a 7z archive. {USE_7ZIP}")
        with ExitStack() as stack:
            file: IO[bytes] = stack.enter_context(self.path.open("rb"))
            try:
                for member in self.members:
                    archive = stack.enter_context(zipfile.ZipFile(file))
                    try:
                        file = stack.enter_context(archive.open(member))
                    except RuntimeError as error:  # Python reads neither
                        why = "has a password, or is compressed by a method such as Deflate64"
                        raise ValueError(f"{self} {why}. {USE_7ZIP}") from error
                if opener := _OPENERS.get(Path(self.name.lower()).suffix):
                    file = stack.enter_context(opener(file))
                yield file
            except (zipfile.BadZipFile, zlib.error, lzma.LZMAError, EOFError, OSError) as error:
                if getattr(error, "errno", None):  # the system's fault, such as a full disk
                    raise
                why = f"is cut short or damaged, and cannot be unpacked ({error})"
                raise ValueError(f"{self} {why}. Copy it again.") from error

    def contents(self) -> list["Part"]:
        """Return the files inside it if it is a zip archive, and otherwise itself."""
        if self.suffix != ".zip":
            return [self]
        with self.open() as file, zipfile.ZipFile(file) as archive:
            inside = [Part(self.path, (*self.members, m)) for m in archive.namelist()]
        files = [p for p in inside if not p.members[-1].endswith("/") and p.name[0] != "."]
        return [part for file_part in files for part in file_part.contents()]

    def unpack(self, folder: Path) -> Path:
        """Return a plain file: itself, or an unpacked copy in `folder`."""
        with self.open() as file:
            if not self.depth:
                return self.path
            copy = folder / f"{secrets.token_hex(4)}{self.suffix}"
            with copy.open("wb") as target:
                shutil.copyfileobj(file, target, 2**20)
        return copy

    def read(self, max_bytes: int) -> bytes:
        """Return its unpacked bytes, or stop as soon as they pass a limit."""
        with self.open() as file:
            too_large = not self.depth and self.path.stat().st_size > max_bytes
            content = b"" if too_large else file.read(max_bytes + 1)
        if too_large or len(content) > max_bytes:
            raise ValueError(
                f"{self} is over the limit of {max_bytes / 1e6:,.0f} MB for such a file."
            )
        return content


def only_part(path: Path) -> Part:
    """Return a file, or the one file inside it."""
    if not path.is_file():
        raise FileNotFoundError(f"There is no file {path}. Check its name and folder.")
    if len(parts := Part(path).contents()) != 1:
        raise ValueError(f"{path} holds {len(parts)} files. Unpack the one table first.")
    return parts[0]
