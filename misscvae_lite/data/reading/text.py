"""Turn bytes into text, and split text into rows."""

import csv
import io
import os
import secrets
import shutil
from collections import Counter
from collections.abc import Collection, Iterator
from concurrent.futures import ThreadPoolExecutor
from itertools import chain, islice
from pathlib import Path
from typing import IO

import charset_normalizer
import numpy as np

from misscvae_lite.data.reading.archives import Part
from misscvae_lite.data.reading.header import HEADER_WITHIN, Rows, find_header, names_in

MAX_BYTES = 2 * 10**9
WINDOW = 2**24  # bytes of a file that are mapped into memory at once
SEPARATORS = "\t;|,"  # on a tie the earlier wins, since commas also occur inside values


def encoding_of(content: bytes, name: object) -> str:
    """Return the encoding of a user's text: UTF-8, UTF-16 or Western Windows text."""
    matches = charset_normalizer.from_bytes(
        content,
        cp_isolation=["utf_8", "utf_16", "cp1252"],
        threshold=10,
        preemptive_behaviour=False,
    )
    match = min(matches, key=lambda match: match.encoding != "utf_8", default=None)
    if match is None:
        raise ValueError(f"{name} is not text that can be read. Save it as UTF-8.")
    return "utf-8-sig" if match.encoding == "utf_8" else match.encoding


def telling_text(file: IO[bytes]) -> bytes:
    """Return the first block that is not plain ASCII, which reads alike in every encoding."""
    while block := file.read(2**17):
        if not block.isascii() or b"\0" in block[:2]:
            block += file.readline(2**21)  # so that no character is cut in half
            return block + b"\0" * (len(block) % 2)  # UTF-16 comes in pairs
    return b""


def _plain_bytes(path: Path) -> int:
    """Return how much of a file `telling_text` may skip. All cores look, since files are large."""
    size = path.stat().st_size

    def is_plain(start: int) -> bool:
        window = np.memmap(path, np.uint8, "r", start, (min(WINDOW, size - start),))
        return bool(window.max() < 128 and window[:2].all())

    starts = range(0, size, WINDOW)
    with ThreadPoolExecutor(min(os.cpu_count() or 1, 8)) as pool:
        for start, plain in zip(starts, pool.map(is_plain, starts), strict=True):
            if not plain:
                pool.shutdown(cancel_futures=True)
                return start
    return size


def utf8_file(part: Part, folder: Path) -> Path:
    """Return a plain UTF-8 file of any size: the part itself, or a copy of it in `folder`."""
    path = part.unpack(folder)
    with path.open("rb") as content:
        content.seek(_plain_bytes(path))
        encoding = encoding_of(telling_text(content), part)
    if encoding == "utf-8-sig":
        return path
    copy = folder / f"{secrets.token_hex(4)}.txt"
    with (
        path.open(encoding=encoding, errors="replace") as file,
        copy.open("w", encoding="utf-8") as target,
    ):
        shutil.copyfileobj(file, target, 2**20)
    return copy


def separator_of(lines: list[str], wanted: Collection[str]) -> str:
    """Choose the separator that shows the most expected names, and then the most even rows."""

    def score(separator: str) -> tuple[int, int]:
        rows = [next(csv.reader([line[:100_000]], delimiter=separator)) for line in lines]
        widths = Counter(len(row) for row in rows if len(row) > 1)
        named = max((names_in(row, wanted) for row in rows), default=0)
        return named, max(widths.values(), default=0)

    best = max(SEPARATORS, key=score)
    # R's write.table separates by spaces, which otherwise belong to values.
    quoted_by_r = bool(lines) and '" "' in lines[0]
    return " " if score(best)[1] < len(lines) / 2 and (quoted_by_r or score(" ")[0] > 1) else best


def text_rows(
    content: IO[bytes],
    encoding: str,
    path: Path,
    wanted: Collection[str],
    quotes: bool = True,
    ragged: bool = False,
) -> tuple[Rows, str]:
    """Return the rows of a text table, and its separator.

    In a `ragged` table, a row may end in surplus separators.
    """
    file = io.TextIOWrapper(content, encoding, newline="")

    def lines() -> Iterator[str]:
        try:
            yield from file
        except UnicodeDecodeError as error:
            raise ValueError(f"{path} mixes two encodings. Save it as UTF-8.") from error

    rest = lines()
    first = list(islice(rest, HEADER_WITHIN))
    separator = separator_of([line for line in first if line.strip()], wanted)
    quote = '"' if quotes or separator != "\t" else None
    reader = csv.reader(
        chain(first, rest), delimiter=separator, quotechar=quote, skipinitialspace=True, strict=True
    )

    def rows() -> Rows:
        line = 1
        try:
            for row in reader:
                yield line, row
                line = reader.line_num + 1
        except csv.Error as error:
            raise ValueError(f"{path}, line {line}: {error}. Check its quotation marks.") from error

    return _without_surplus(rows(), wanted) if ragged else rows(), separator


def _without_surplus(rows: Rows, wanted: Collection[str]) -> Rows:
    """Drop the empty fields that lie beyond the header's last."""
    top = list(islice(rows, HEADER_WITHIN))
    filled = [row for _, row in top if any(row)]
    width = len(filled[find_header(filled, wanted)]) if filled else 0
    for line, row in chain(top, rows):
        yield line, row if any(row[width:]) else row[:width]
