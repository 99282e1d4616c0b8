"""A data dictionary: a table with a row for each column of a cohort, read as a `Meaning`."""

import os
import re
import warnings
from dataclasses import replace
from pathlib import Path
from typing import Any

import pandas as pd

from misscvae_lite.data.labels import NO, label_key
from misscvae_lite.data.meaning import Meaning
from misscvae_lite.data.names import plain, suggest
from misscvae_lite.data.reading.contents import read_cells
from misscvae_lite.data.units import unit_key
from misscvae_lite.refusals import in_file

#: Each heading, and others that people use for it. The first that a table has is taken.
HEADINGS = {
    "name": "name variable variable_name column column_name field field_name",
    "label": "label variable_label field_label title description",
    "unit": "unit units",
    "range": "range plausible_range",
    "low": "low min minimum lowest",
    "high": "high max maximum highest",
    "levels": "levels value_labels values codes coding categories",
    "missing": "missing missing_codes missing_values",
    "eligible": "eligible",
    "help": "help definition description notes note",
}
#: The rows that describe the cohort, and no column. Each has its name in brackets.
STATEMENTS = ("start", "censoring", "included", "excluded")
_NUMBER = r"-?\d*\.?\d+|-?\d+,\d\d?"  # 1,000 could be read in two ways


def read_dictionary(path: str | os.PathLike[str], **known: Any) -> Meaning:
    """Read a data dictionary, from a table of any format.

    Args:
        path: A table with a row for each column that it describes, and the headings `name` and any
            of `label`, `unit`, `range` (or `low` and `high`), `levels`, `missing`, `eligible` and
            `help`.
        known: Other parts of the `Meaning`, such as `time_unit="days"`.
    """
    cells = _under_our_headings(Path(path))
    parts: dict[str, Any] = {part: [] for part in (*STATEMENTS, "without")}
    for part in ("titles", "units", "ranges", "levels", "missing", "eligible", "help"):
        parts[part] = {}
    for line, row in cells.iterrows():
        with in_file(f"{path}, line {line}"):
            _read_row(row.dropna().to_dict(), parts)
    parts["start"] = " ".join(parts["start"]) or None
    return Meaning(**parts | known)


def _under_our_headings(path: Path) -> pd.DataFrame:
    cells = read_cells(path, expect=" ".join(HEADINGS.values()).split())
    unused, found = {plain(name): name for name in cells.columns}, {}
    for heading, spellings in HEADINGS.items():
        if own := [plain(each) for each in spellings.split() if plain(each) in unused]:
            found[heading] = cells[unused.pop(own[0])]
    if "name" not in found or len(found) < 2:
        raise ValueError(
            f"{path} is no data dictionary. It needs a column 'name', and any of: "
            f"{', '.join(list(HEADINGS)[1:])}."
        )
    if unused:
        warnings.warn(f"{path}: these are not read: {', '.join(unused.values())}.", stacklevel=3)
    return pd.DataFrame(found).dropna(how="all")


def _read_row(row: dict[Any, str], parts: dict[str, Any]) -> None:
    """Add what one row says to the parts of a meaning."""
    if "name" not in row:
        raise ValueError("the row has no name. Give a column's levels in one cell, as 1=No; 2=Yes.")
    name = row["name"]
    if statement := re.fullmatch(r"\((.*)\)", name):
        if plain(statement[1]) not in STATEMENTS:
            raise ValueError(f"{name} is not known. {suggest(statement[1], STATEMENTS)}")
        parts[plain(statement[1])] += filter(None, [row.get("label"), row.get("help")])
        return
    if plain(name) in map(plain, parts["titles"]):
        raise ValueError(f"'{name}' has two rows. Give its levels in one cell, as 1=No; 2=Yes.")
    parts["titles"][name] = " ".join(row.get("label", "").split())
    for heading, part in {"unit": "units", "help": "help"}.items():
        if heading in row:
            parts[part][name] = " ".join(row[heading].split())
    if row.keys() & {"range", "low", "high"}:
        text = row.get("range") or f"{row.get('low', '?')} to {row.get('high', '?')}"
        if not (limits := _limits(text)):
            raise ValueError(
                f"the range of '{name}' cannot be read from '{text}'. Give both ends, the lower "
                "first and with no thousands separator, as 15 to 100."
            )
        parts["ranges"][name] = limits
    if "levels" in row:
        parts["levels"][name] = _levels(row["levels"])
    if "missing" in row:
        parts["missing"][name] = _codes(row["missing"])
    if "eligible" in row:
        rule = _eligible(row["eligible"], parts["levels"].get(name, {}))
        if rule is None:
            parts["without"].append(name)
        else:
            parts["eligible"][name] = rule


def _codes(text: str) -> list[str]:
    """Read codes for a missing value. Each is a number or a word, and may be given a name."""
    codes = (
        list(_levels(text))
        if "=" in text
        else [x.strip() for x in re.split("[;,|\n]", text) if x.strip()]
    )
    is_code = [re.fullmatch(r"-?\d*\.?\d+|\D+|\w+", code) for code in codes]
    if not all(is_code) or re.fullmatch(r"-?\d+,\d+", text):  # which may be one code or two
        raise ValueError(
            f"'{text}' cannot be read as codes for missing. Write each, as 7; 9; 99.9."
        )
    return codes


def _eligible(text: str, levels: dict[str, str]) -> list[float] | list[str] | None:
    """Read a range, or levels by their codes or names. None is a history that excludes."""
    if limits := _limits(text):
        return limits
    if (
        re.search(r"[<>≤≥]|\d *(\+|to|[-–]|or|and)|(over|under) *\d", text)
        and text not in levels.values()
    ):
        raise ValueError(f"'{text}' cannot be read as a range. Give both ends, as 40 to 120.")
    codes = {label_key(name): code for code, name in levels.items()}
    if label_key(text) in ("no", "never") and label_key(codes.get(label_key(text), "no")) in NO:
        return None
    return [codes.get(label_key(label), label) for label in _levels(text.replace(",", ";"))]


def _limits(text: str) -> list[float]:
    """Read "15 to 100", "15-100" or "[15, 100]". Anything else gives no limits."""
    found = re.fullmatch(rf"\[? *({_NUMBER}) *(?:to|[-–—]|, ) *({_NUMBER}) *\]?", text, re.I)
    limits = [float(end.replace(",", ".")) for end in found.groups()] if found else []
    return limits if limits and limits[0] <= limits[1] else []


def _levels(text: str) -> dict[str, str]:
    """Read "1=White; 2=Black", or REDCap's "1, White | 2, Black". A bare value names itself."""
    levels = {}
    before_a_pair = r",(?=[^,;|=]+=| *-?\d+ *[-:.)]? *[^\W\d])"
    for item in filter(str.strip, re.split(rf"[;|\n]|{before_a_pair}", text)):
        pair = re.fullmatch(r"(.+?)=(.+)| *(-?\d+)(?: *[:,]| *[-.)]? (?=[^\W\d]))(.+)", item)
        value, name = filter(None, pair.groups()) if pair else (item, item)
        levels[value.strip()] = name.strip()
    return levels


def described(meaning: Meaning, dictionary: Meaning, table: pd.DataFrame) -> Meaning:
    """Add a dictionary, whose names are matched already, to what is known of a table.

    The dictionary's words come first. Its rules must agree with any others, and with the table.
    """
    for name, unit in dictionary.units.items():
        if unit_key(meaning.units.get(name, unit)) != unit_key(unit):
            raise _contradiction(name, "unit")
    for part, what in {"ranges": "range", "eligible": "rule of eligibility"}.items():
        for name, rule in getattr(dictionary, part).items():
            if getattr(meaning, part).get(name, rule) != rule:
                raise _contradiction(name, what)
    if reasons := [reason for reason in dictionary.exclusions(table) if reason]:
        raise ValueError(
            f"{len(reasons):,} rows of the cohort are not eligible by this dictionary, which says: "
            f"“{reasons[0].removeprefix('No risk: ')}” Leave them out, or change `eligible`."
        )
    parts: dict[str, Any] = {"start": dictionary.start or meaning.start}
    for part in ("titles", "help", "levels", "units", "ranges", "eligible"):
        given = {name: fact for name, fact in getattr(dictionary, part).items() if fact}
        parts[part] = getattr(meaning, part) | given
    parts["missing"] = meaning.missing | {
        name: list(dict.fromkeys([*meaning.missing.get(name, []), *codes]))
        for name, codes in dictionary.missing.items()
    }
    for part in ("censoring", "included", "excluded", "without"):
        parts[part] = list(dict.fromkeys([*getattr(meaning, part), *getattr(dictionary, part)]))
    return replace(meaning, **parts)


def _contradiction(name: str, what: str) -> ValueError:
    return ValueError(f"'{name}' has another {what} in its study. Leave it blank here.")
