"""What a column is and means, with two parts that stand apart: `checks` and `reading`."""

from typing import TYPE_CHECKING

from misscvae_lite.data.names import find_column
from misscvae_lite.data.outcomes import DAYS
from misscvae_lite.lazy import on_first_use

if TYPE_CHECKING:
    from misscvae_lite.data.public import load_pbc, load_support2
    from misscvae_lite.data.reading.dictionary import read_dictionary
    from misscvae_lite.data.reading.tables import check_output, read_table, write_table

__all__ = [
    "DAYS",
    "check_output",
    "find_column",
    "load_pbc",
    "load_support2",
    "read_dictionary",
    "read_table",
    "write_table",
]
__getattr__, __dir__ = on_first_use(
    __name__,
    dict.fromkeys(["check_output", "read_table", "write_table"], "reading.tables")
    | dict.fromkeys(["load_pbc", "load_support2"], "public")
    | {"read_dictionary": "reading.dictionary"},
)
