"""Ask questions of a long column of text. Missing cells do not count.

These stand in for pandas' `.str`, which looks at every cell when the first would do, and keeps a
column in memory until Python next collects its garbage.
"""

from collections.abc import Iterator
from typing import TypeAlias

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

BLOCK = 20_000  # cells
Text: TypeAlias = pd.Series | pa.Array | pa.ChunkedArray


def arrow_text(column: Text) -> pa.Array | pa.ChunkedArray:
    """Return a column of text as Arrow holds it."""
    return pa.array(column, pa.large_string()) if isinstance(column, pd.Series) else column


def any_match(column: Text, pattern: str) -> bool:
    """Whether the whole of some cell matches a regular expression."""
    return any(pc.any(block).as_py() for block in _matches(column, pattern))


def all_match(column: Text, pattern: str) -> bool:
    """Whether the whole of every cell matches a regular expression."""
    return all(pc.all(block, min_count=0).as_py() for block in _matches(column, pattern))


def holds(column: Text, character: str) -> bool:
    """Whether some cell has this character in it."""
    return bool(pc.any(pc.match_substring(arrow_text(column), character)).as_py())


def longest(column: Text) -> int:
    """Return the most characters in a cell."""
    return pc.max(pc.utf8_length(arrow_text(column))).as_py() or 0


def _matches(column: Text, pattern: str) -> Iterator[pa.Array]:
    text = arrow_text(column)
    for start in range(0, len(text), BLOCK):
        yield pc.match_substring_regex(text.slice(start, BLOCK), f"^(?:{pattern})$")
