"""Read columns of existing risks that are written with a percent sign, as `65.7%` is."""

from collections.abc import Collection, Mapping
from pathlib import Path

import pandas as pd

from misscvae_lite.data.names import plain
from misscvae_lite.data.reading import values
from misscvae_lite.data.reading.contents import as_text, blank_missing
from misscvae_lite.data.reading.table_file import Missing, TableFile

_SIGN = rf"^%[{values.SPACES}]*|[{values.SPACES}]*[%％]$"


def read_percentages(
    path: Path,
    scales: Mapping[str, str],
    named: Collection[str],
    missing: Missing,
    sheet: str | None = None,
) -> dict[str, pd.Series]:
    """Return those of a file's columns of risks that have percent signs, as numbers.

    The sign settles what a cell means, so `65.7%` is 0.657 where the scale is `proportion`.

    Args:
        scales: The scale of each column of risks. The file need not have them all.
        named: Columns that the file must have, by which its header is found.
        missing: The file's codes for a missing value.
    """
    if not scales:
        return {}
    scales = {plain(name): scale for name, scale in scales.items()}
    said = missing if isinstance(missing, Mapping) else [c.rpartition("=")[0] for c in missing]
    wanted = {*scales, *map(plain, said)}
    file = TableFile(path, named, lambda name: plain(name) in wanted, sheet)
    names = [name for name in file.columns if plain(name) in scales]
    file.blank(missing, names)
    found = {}
    for name in names:
        cells = blank_missing(as_text(file.columns[name]))
        signed = cells.str.contains(_SIGN, na=False).astype(bool)
        if not signed.any():
            continue
        file.columns[name] = cells.str.replace(_SIGN, "", regex=True)
        numbers = file.numbers(name)
        if numbers[~signed].max() <= 1:
            why = "has no percent sign, and other risks do. Write them all in one way."
            values.refuse(cells, ~signed & (numbers > 0), path, why)
        numbers = numbers if scales[plain(name)] == "percent" else numbers / 100
        found[name] = numbers.reset_index(drop=True)
    return found
