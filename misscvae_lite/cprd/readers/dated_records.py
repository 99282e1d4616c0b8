"""Read files with a row for each dated diagnosis, prescription or result."""

import re
from dataclasses import replace
from typing import Annotated, Self

import duckdb
import pandas as pd
from pydantic import BeforeValidator, model_validator

from misscvae_lite.cprd.database import one
from misscvae_lite.cprd.readers.loading import CATEGORY, DATE, RESULT, Fields, Loader, next_row
from misscvae_lite.cprd.readers.opening import Opened, read_tables
from misscvae_lite.cprd.readers.record_labels import Labels
from misscvae_lite.cprd.readers.scan import BLANK, Scan, Scanner, literal
from misscvae_lite.cprd.readers.spellings import Convert, tidy
from misscvae_lite.data.names import find_column, plain
from misscvae_lite.data.reading import values
from misscvae_lite.data.reading.contents import BLANKS
from misscvae_lite.data.reading.header import TEXT
from misscvae_lite.data.reading.yaml_file import Location, Names, Section
from misscvae_lite.data.units import is_unit

# How a heading may end, in order of preference.
ENDINGS = {
    "date": ["eventdate", "date"],
    "value": ["value"],
    "category": ["category"],
    "unit": ["unit", "units", "uom"],
    "operator": ["operator", "comparator"],
}
# The patient's own dates, which may be repeated beside each record.
NOT_THE_RECORDS = ("indexdate", "deathdate", "birthdate", "collectiondate")
# What says that a record is not the patient's diagnosis: anywhere, and in answer to a question.
REFUTED = (
    r"(?:refuted|ruled.?out|negated|not.(present|confirmed)|unconfirmed|suspected|possible|query"
    r"|family.?history|entered.in.error|cancell?ed|deleted)"
)
NO = rf"(?:0+([.,]0*)?|false|f|no|n|none|never|neg(ative)?|absent|not.detected|unknown|{REFUTED})"
# Headings that always qualify a record, and those that do where they hold such an answer.
QUALIFIES = r"(is)?(negat(ed|ion|ive)|absent|refuted|suspected|deleted|family(history|hx))(flag)?"
ASKS = r".*(value|result|status|flag|present|confirmed|diagnosed|answer|indicator|valid|positive)"
SYSTEM = r"(cod(e|ing))?system|codetype|terminology|vocabulary"
# YAML reads true and yes alike, and a typed file's flag is true where a text file's is 1.
SPELLED = {
    "true": ["true", "yes"],
    "false": ["false", "no"],
    "1": ["1", "true"],
    "0": ["0", "false"],
}
PADDING = f"\t\r\n{values.SPACES}"


def _as_text(given: object) -> list[str]:
    return [str(cell) for cell in (given if isinstance(given, list) else [given])]


class RecordFile(Section):
    """Files of dated records, and their columns."""

    file: Location
    name: str | None = None
    name_column: str | None = None
    id: str | None = None
    date: str | None = None
    value: str | None = None
    unit: str | None = None
    category: str | None = None
    operator: str | None = None
    only: dict[str, Annotated[Names, BeforeValidator(_as_text)]] = {}

    @model_validator(mode="after")
    def _named(self) -> Self:
        if (self.name is None) == (self.name_column is None):
            raise ValueError("give `name` (the files hold one thing) or `name_column` (several).")
        return self


def read_records(
    scanner: Scanner, layout: RecordFile, key: str, labels: Labels, dates: Convert, ragged: bool
) -> None:
    """Load the wanted records of one entry of `data.records`. `key` heads the patients' ids."""
    loaders: dict[str | None, Loader] = {}  # the one in use, by its decimal mark
    start, key = next_row(scanner), layout.id or key
    if layout.name and labels.match(pd.Series([layout.name]), layout.file).empty:
        return

    def read(opened: Opened) -> None:
        scan, first = opened.scan, next_row(scanner)
        fields = _fields(scan, opened.top, layout, key)
        if (mark := opened.decimal_mark()) not in loaders:
            settled = _is_settled(scan.heading(fields.value), layout)
            denied = "false" if settled else _matches("value", NO)
            loaders.clear()
            loaders[mark] = Loader(scanner, labels.match, dates, labels.number, mark, denied=denied)
        try:
            loaders[mark].load(scan, fields)
            doubted = one(scanner.db, f"bool_or(doubted) FROM records WHERE rowid >= {first}")
            _check_qualifiers(scan, layout, fields, doubted)
            _check_columns(scan, layout, fields)
        except values.LineFault:
            scanner.db.execute(f"DELETE FROM records WHERE rowid >= {first}")
            raise

    read_tables(scanner, layout.file, [key, layout.name_column or key], read, ragged)
    if one(scanner.db, f"count(*) > 0 AND count(person) = 0 FROM records WHERE rowid >= {start}"):
        raise ValueError(
            f"{layout.file}: no id in its column '{key}' is in the patient table. Check the file, "
            "and `id` in data.records."
        )


def _headings(scan: Scan, layout: RecordFile, role: str) -> list[str]:
    """Return the columns that may have a role: as the study says, or by how their names end."""
    if given := getattr(layout, role):
        none = role in ("unit", "operator") and plain(given) == "none"
        return [] if none else [find_column(given, scan.header, scan.name)]
    others = [name for name in scan.header if not plain(name).endswith(NOT_THE_RECORDS)]
    for ending in ENDINGS[role]:
        if found := [name for name in others if plain(name).rstrip(")").endswith(ending)]:
            return found
    return []


def _unnamed(scan: Scan, layout: RecordFile, role: str) -> ValueError:
    found = _headings(scan, layout, role)
    doubt = f"has the columns {' and '.join(found)}" if found else f"has no {role} column"
    return ValueError(f"{scan.name} {doubt}. Name the right one as `{role}` in data.records.")


def _fields(scan: Scan, top: pd.DataFrame, layout: RecordFile, key: str) -> Fields:
    def column(name: str) -> str:
        return scan.column(find_column(name, scan.header, scan.name))

    found = {role: _headings(scan, layout, role) for role in ENDINGS}
    if len(found["date"]) != 1:
        raise _unnamed(scan, layout, "date")
    columns = {role: column(names[0]) for role, names in found.items() if len(names) == 1}
    if top[found["date"][0]].str.contains(values.TIME).any():  # or no two would be spelled alike
        columns["date"] = f"regexp_replace({columns['date']}, {literal(values.TIME)}, '')"
    code = column(layout.name_column) if layout.name_column else literal(str(layout.name))
    for heading, kept in layout.only.items():
        cell = f"lower({_trimmed(column(heading))})"
        spellings = [SPELLED.get(word.lower(), [word.lower()]) for word in kept]
        if spellings != [["any"]]:
            listed = ", ".join(literal(word) for words in spellings for word in words)
            code = f"{code} || if({cell} IN ({listed}), '', ' (left out)')"
    if operator := columns.pop("operator", None):
        sign = f"left({_trimmed(operator)}, 1)"
        columns["bound"] = (
            f"CASE WHEN {sign} IN ('<', '≤') THEN -1 WHEN {sign} IN ('>', '≥') THEN 1 END"
        )
    fields = Fields(id=column(key), code=code, **columns)
    cells = map(scan.column, _unsettled(scan, layout, fields))
    refuted = [f"if({cell} = '', false, {_matches(cell, REFUTED)})" for cell in cells]
    return replace(fields, doubted=" OR ".join(refuted) or "false")


def _matches(cell: str, words: str) -> str:
    return f"regexp_full_match({cell}, {literal(f'(?i)[{PADDING}]*{words}[{PADDING}]*')})"


def _trimmed(cell: str) -> str:
    return f"trim({cell}, {literal(PADDING)})"


def _is_settled(heading: str, layout: RecordFile) -> bool:
    """Say whether the study states which of a column's values count."""
    return plain(heading) in map(plain, layout.only)


def _unused(scan: Scan, used: list[str]) -> list[str]:
    """Return the headings of the columns that none of this SQL is about."""
    return sorted(set(filter(None, scan.header)) - set(map(scan.heading, used)))


def _wanted(scan: Scan, fields: Fields) -> duckdb.DuckDBPyRelation:
    """Return the wanted rows of a scan that has been loaded, with `written` and `carries`."""
    codes = scan.db.sql("SELECT DISTINCT written, carries FROM known_codes WHERE key >= 0")
    return scan.rows.join(codes, f"written = {fields.code}")


def _unsettled(scan: Scan, layout: RecordFile, fields: Fields) -> list[str]:
    """Return the headings of the columns that could say, unheeded, which records count."""
    used = [fields.id, fields.code, fields.date, fields.value, fields.category]
    return [heading for heading in _unused(scan, used) if not _is_settled(heading, layout)]


def _check_qualifiers(scan: Scan, layout: RecordFile, fields: Fields, doubted: bool) -> None:
    """Stop at an unused column that seems to say which of the wanted records are true.

    The file is read again only if a heading gives cause, or a record was `doubted` in loading.
    """
    signs = []  # a heading, and SQL on the records of one code
    for heading in _unsettled(scan, layout, fields):
        name, cell = plain(heading), scan.column(heading)
        if re.fullmatch(QUALIFIES, name):
            raise _qualifier(scan, heading)
        if doubted:
            signs.append((heading, f"bool_or({_matches(cell, REFUTED)})"))
        if re.fullmatch(SYSTEM, name):
            system = f"lower({_trimmed(cell)})"
            systems = f"count(DISTINCT {system}) FILTER ({system} NOT IN {BLANKS})"
            signs.append((heading, f"regexp_matches(written, '[0-9]') AND {systems} > 1"))
        if re.fullmatch(ASKS, name):
            signs.append((heading, f"bool_or(carries = {DATE} AND {_matches(cell, NO)})"))
    if not signs:
        return
    with scan.naming_faults():
        tests = ", ".join(sql for _, sql in signs)
        by_code = _wanted(scan, fields).aggregate(tests, "written").fetchall()
    for place, (heading, _) in enumerate(signs):
        if any(row[place] for row in by_code):
            raise _qualifier(scan, heading)


def _qualifier(scan: Scan, heading: str) -> ValueError:
    return ValueError(
        f"{scan.name}: column '{heading}' seems to say which records count. In data.records, list "
        f"those that do, as `only: {{{heading}: [VALUE, ...]}}`, or write "
        f"`only: {{{heading}: any}}`."
    )


def _check_columns(scan: Scan, layout: RecordFile, fields: Fields) -> None:
    """Stop if the records that were found need a column that was not."""
    found = scan.db.sql("SELECT DISTINCT carries FROM known_codes").fetchall()
    for role, carries in {"value": RESULT, "category": CATEGORY}.items():
        if (carries,) in found and getattr(fields, role) == BLANK:
            raise _unnamed(scan, layout, role)
    if (RESULT,) not in found or layout.unit or fields.unit != BLANK:
        return
    if _headings(scan, layout, "unit"):
        raise _unnamed(scan, layout, "unit")
    unused = _unused(scan, [fields.id, fields.code, fields.date, fields.value])
    if not unused:
        return
    commonest = ", ".join(f"approx_top_k({scan.column(heading)}, 100)" for heading in unused)
    with scan.naming_faults():
        results = _wanted(scan, fields).filter(f"carries = {RESULT}")
        [by_column] = results.aggregate(commonest).fetchall()
    for heading, cells in zip(unused, by_column, strict=True):
        spellings = tidy(pd.Series(cells, dtype=TEXT)).dropna().unique()
        named_so = re.search(r"(?<![a-z])(unit|uom)|numunit", heading, re.I)
        if named_so or 2 * sum(map(is_unit, spellings)) > len(spellings):
            raise ValueError(
                f"{scan.name}: column '{heading}' seems to hold units. In data.records, name it as "
                "`unit`, or write `unit: none` if every result is in the study's own unit."
            )
