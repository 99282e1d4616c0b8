"""The spellings of units, and the conversions between units.

unit_spellings.csv holds patterns that are replaced in turn, in a name's `plain` form.
unit_conversions.csv holds conversions, which apply either way: target = source * scale + shift.
One with a `test` is for tests whose name has that in it. One that is `guessed` may be assumed
for a result without a unit.
"""

import csv
import re
from collections.abc import Mapping
from pathlib import Path

from misscvae_lite.data.names import plain

Conversion = tuple[float, float]  # the result times the first number, plus the second


def _rows(name: str) -> list[dict[str, str]]:
    with Path(__file__).with_name(name).open(encoding="utf-8", newline="") as file:
        return list(csv.DictReader(file))


SPELLINGS = _rows("unit_spellings.csv")
CONVERSIONS = _rows("unit_conversions.csv")
UNIT = r"(10\d+|[kdcmunp]?(g|mol|eq|u|l))/.+|[km]?g|lb|st|[cm]?m|in|%|mmhg|kpa|fl|ratio"


def unit_key(name: str) -> str:
    """Return one spelling for a unit's synonyms, or "" for a name that means no unit."""
    key = plain(name)
    for row in SPELLINGS:
        key = re.sub(row["pattern"], row["replacement"], key)
    return key


def is_unit(text: str) -> bool:
    """Say whether text has the look of a unit of measurement."""
    return bool(re.fullmatch(UNIT, unit_key(text)))


def conversions(
    test: str, unit: str, convert: Mapping[str, float], guessed: bool = False
) -> dict[str, Conversion]:
    """Return the conversion to `unit` from each unit that is known for a test, by its key.

    `convert` holds the study's own factors. With `guessed`, only the units that may be assumed
    for an implausible result without a unit are returned: 700 is more often a slip than pounds.
    """
    own, known = unit_key(unit), {}
    # Few percentages are HbA1c, but a test in mmol/mol is, whatever the study calls it.
    name = "hba1c" if own == "mmol/mol" else plain(test)
    for row in CONVERSIONS:
        if row["test"] not in name or (guessed and row["guessed"] == "no"):
            continue
        source, target = unit_key(row["source"]), unit_key(row["target"])
        scale, shift = float(row["scale"]), float(row["shift"])
        if own == target:
            known[source] = scale, shift
        elif own == source:
            known[target] = 1 / scale, -shift / scale
    known |= {unit_key(other): (scale, 0.0) for other, scale in convert.items()}
    return known | {own: (1.0, 0.0)}
