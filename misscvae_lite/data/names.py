"""Match a name as someone typed it to the name that a file uses."""

import difflib
import re
import unicodedata
from collections.abc import Iterable, Sequence

_SPELLINGS = """ACR ALP ALT AST BMI CHD CKD COPD CRP CVD DBP eGFR GGT HbA1c HDL IMD LDL MCV NAFLD
    SBP SD T2D TSH"""


def plain(name: object) -> str:
    """Return a name without its letter case, spaces, underscores and hyphens."""
    return re.sub(r"[\s_-]+", "", unicodedata.normalize("NFKC", str(name))).casefold()


def words_of(name: object) -> list[str]:
    """Split a column's name into words and numbers: `osMonths_2` has os, months and 2."""
    return re.findall(r"[a-z]+|\d+", re.sub(r"(?<=[a-z])(?=[A-Z])", "_", str(name)).lower())


def suggest(name: object, choices: Iterable[str]) -> str:
    """Return a sentence that offers the nearest choice, or else lists the choices."""
    known = {plain(choice): choice for choice in choices}
    if near := difflib.get_close_matches(plain(name)[:100], known, n=1):
        return f"Did you mean '{known[near[0]]}'?"
    listed = ", ".join(choice[:40] for choice in list(known.values())[:30])
    return f"Choose from: {listed}{', ...' if len(known) > 30 else '.'}" if known else ""


def find_column(name: str, columns: Iterable[str], source: object = "The table") -> str:
    """Return the table's spelling of `name`, whatever the letter case or padding."""
    columns = list(columns)
    found = [name] if name in columns else [c for c in columns if plain(c) == plain(name)]
    if len(found) > 1:
        raise ValueError(f"{source} has columns {found}: which is '{name}'? Type it exactly.")
    if not found:
        raise ValueError(f"{source} has no column '{name}'. {suggest(name, columns)}")
    return found[0]


def readable(name: object, unit: str | None = None, capital: bool = True) -> str:
    """Write a column's name as a table would: `hba1c` in mmol/mol is "HbA1c (mmol/mol)"."""
    text = str(name)
    if re.fullmatch(r"[a-z][a-z0-9_ ]*", text):
        usual = {spelling.lower(): spelling for spelling in _SPELLINGS.split()}
        first, *rest = re.split("[_ ]", text)
        first = usual.get(first, first.capitalize() if capital else first)
        text = " ".join([first, *(usual.get(word, word) for word in rest)])
    return f"{text} ({unit})" if unit else text


def listed(names: Sequence[str], last: str = "and") -> str:
    """Write "a, b and c"."""
    return f" {last} ".join(filter(None, [", ".join(names[:-1]), *names[-1:]]))


def capitalised(text: str) -> str:
    """Give text a first capital, unless it starts with a name such as eGFR."""
    return text[0].upper() + text[1:] if re.match(r"[a-z]+\b", text) else text


def uncapitalised(text: str) -> str:
    """Lower a first capital, unless it is part of a name such as HbA1c or C-reactive protein."""
    return text[0].lower() + text[1:] if re.match(r"A |[A-Z][a-z]+\b", text) else text
