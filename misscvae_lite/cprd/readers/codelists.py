"""Read the codelists that a study names, under the headings with which they are published."""

import math
import re
from collections.abc import Collection
from decimal import Decimal
from pathlib import Path

import pandas as pd

from misscvae_lite.data.labels import to_labels
from misscvae_lite.data.names import find_column, plain
from misscvae_lite.data.reading import formats, values
from misscvae_lite.data.reading.archives import PACKED
from misscvae_lite.data.reading.contents import read_cells
from misscvae_lite.data.reading.yaml_file import Section

AURUM, GOLD = ("medcodeid", "prodcodeid"), ("medcode", "prodcode", "readcode")
HEADINGS = {system: system for system in (*AURUM, *GOLD, "icd10")}
HEADINGS |= dict.fromkeys(["icd10code", "icd", "icdcode"], "icd10")
# Under these headings, the column DATABASE gives each row's system.
BY_DATABASE = {
    "medicalcodeid": {"aurum": "medcodeid", "gold": "medcode", "icd10": "icd10"},
    "drugcodeid": {"aurum": "prodcodeid", "gold": "prodcode"},
}
# How a column of coding systems names each one, in letters and digits without the word "codes".
SYSTEMS = {
    "icd10": r"(icd)?10",
    "readcode": r"read(v?2|version2)?",
    "medcodeid": r"(cprd)?(aurummed(ical)?(id)?|(aurum)?medid)",
    "prodcodeid": r"(cprd)?(aurumprod(uct)?(id)?|(aurum)?prodid)",
    "medcode": r"(cprd)?(gold)?med(ical)?",
    "prodcode": r"(cprd)?(gold)?prod(uct)?",
    "OPCS": r"opcs.*",
    "ICD-9": r"9|icd9.*",
    "ICD-11": r"icd11",
    "CTV3": r"ctv3|readv?3",
    "SNOMED": r"snomed(ct)?|sct",
    "dm+d": r"dmd",
    "BNF": r"bnf",
    "OXMIS": r"oxmis",
}
HOSPITAL = ("icd10", "OPCS", "ICD-9", "ICD-11")  # every other system is of general practice
ANY_CODE = ("code", "codes", "clinicalcode", "conceptcode", "codevalue")
TEXT_ENDINGS = (".csv", ".txt", ".tsv", ".tab", ".psv", ".dat")
ENDINGS = (
    *TEXT_ENDINGS,
    *formats.EXCEL,
    *formats.PARQUET,
    *formats.R,
    *formats.STATISTICAL,
    *PACKED,
)
DATABASE = r"(?:cprd)?(aurum|gold|icd10)"
ICD10 = r"[A-Z](?:\d[0-9A-Z]{0,4})?"
CODE_HEADING = r"code|id$|icd|snomed|read|ctv3|opcs|dmd|bnf"
NAMES_A_SYSTEM = r"icd|med|prod|read|ctv3|sct|opcs|dmd|bnf|atc|oxmis|gemscript|multilex"
CHOOSE = "Name it in data.codelist_columns, as {%s: {%s: COLUMN}}."


class CodelistColumns(Section):
    """A codelist's own headings for its codes, by system, and for its categories."""

    medcodeid: str | None = None
    prodcodeid: str | None = None
    medcode: str | None = None
    prodcode: str | None = None
    readcode: str | None = None
    icd10: str | None = None
    category: str | None = None


def stem(path: Path) -> str:
    """Return a file's name without the endings of a table: t2d for t2d.csv.gz."""
    while path.suffix.lower() in ENDINGS:
        path = path.with_suffix("")
    return path.name


def list_names(path: Path) -> set[str]:
    """Return the plain names that a file may hold the list of: t2d_CPRD_GOLD.csv holds t2d."""
    name = plain(stem(path))
    return {name, re.sub(f"{DATABASE}$", "", name)} if path.suffix.lower() in ENDINGS else set()


def read_codelist(
    path: Path,
    systems: Collection[str] = AURUM,
    categories: bool = False,
    columns: CodelistColumns | None = None,
) -> pd.DataFrame:
    """Return a codelist's `system`, `code` and, if asked for, `category`, with each code once.

    ICD-10 codes and those of `systems` are checked. Any other system's come back as they are.
    """
    given = columns.model_dump(exclude_none=True) if columns else {}
    usual = [*HEADINGS, *BY_DATABASE, *ANY_CODE, "coding system", "description", "term"]
    cells = read_cells(path, expect=[*usual, *given.values()])
    given = {role: find_column(name, cells.columns, path) for role, name in given.items()}
    heading = given.pop("category", None) or _heading(cells, "category")
    if categories and not heading:
        raise ValueError(f"{path} has no column category. {CHOOSE % (stem(path), 'category')}")
    category = to_labels(cells[heading], warn=False) if categories and heading else None
    of_row = _systems_of_rows(cells, path)
    others = cells.drop(columns=list(set(given.values())))
    found = _code_columns(others, of_row, systems, path)
    if "icd10" in found and "icd10" not in given and of_row.empty:
        _refuse_icd9(found["icd10"], path)
    if not found and not given and (bare := _any_code(cells)) and _is_icd10(cells[bare], path):
        found["icd10"] = cells[bare]
    elif found and of_row.empty:
        found |= _icd10_beside(others, found, path)
    for system, name in given.items():
        of_others = of_row.index[of_row.isin(set(SYSTEMS) - {system, system.removesuffix("id")})]
        found[system] = cells[name].drop(of_others) if plain(name) in ANY_CODE else cells[name]
    if "icd10" in found:  # whatever its heading, a column of ICD codes may have operations in it
        found["icd10"] = found["icd10"].drop(
            of_row.index[of_row.isin(HOSPITAL[1:])], errors="ignore"
        )
    if not found:
        raise ValueError(
            f"{path} has no column of CPRD's codes headed {', '.join(systems)} or icd10. "
            + CHOOSE % (stem(path), next(iter(systems)))
        )
    # A list for several databases leaves cells blank. In a list for one, a code has been lost.
    if sum(bool(re.search(CODE_HEADING, plain(name))) for name in cells.columns) == 1 == len(found):
        for line in cells.index[cells[next(iter(found.values())).name].isna()]:
            raise ValueError(f"{path}, line {line} has no code. Fill it in, or remove the line.")
    parts = []
    for system, column in found.items():
        codes = column.dropna().str.lstrip("#' ")
        if system == "icd10":
            codes = _icd_codes(codes, path)
        elif system in systems and system != "readcode":
            codes = _id_codes(codes, path)
        labels = None if category is None else category.loc[codes.index].to_numpy()
        part = pd.DataFrame({"system": system, "code": codes, "category": labels}).drop_duplicates()
        if categories and system in (*systems, "icd10"):
            listed = part["code"].rename(str(column.name))
            values.refuse(listed, listed.duplicated(), path, "has two categories. Keep one.")
            values.refuse(listed, part["category"].isna(), path, "has no category. Give it one.")
        parts.append(part.astype(object))
    if not sum(map(len, parts)):
        raise ValueError(f"{path} holds no codes. Export it again.")
    return pd.concat(parts)


def _heading(cells: pd.DataFrame, name: str) -> str | None:
    return next((heading for heading in cells.columns if plain(heading) == name), None)


def _any_code(cells: pd.DataFrame) -> str | None:
    """Return a heading of codes that does not say whose they are."""
    return next(filter(None, (_heading(cells, name) for name in ANY_CODE)), None)


def _systems_of_rows(cells: pd.DataFrame, path: Path) -> pd.Series:
    """Return each row's coding system, or nothing if no column gives it."""

    def system(name: str) -> str:
        letters = re.sub(r"[^a-z\d]|codes?", "", name.casefold())
        return next((key for key, usual in SYSTEMS.items() if re.fullmatch(usual, letters)), name)

    for heading, column in cells.items():
        declared = re.match(r"cod(e|ing)system|icdversion", plain(heading))
        names = column.dropna().unique()
        if declared or (len(names) <= len(SYSTEMS) and not any(map(str.isdigit, names))):
            named = column.map({name: system(name) for name in names})
            if declared or named.isin(list(SYSTEMS)).mean() > 0.5:
                return named.dropna()
    return pd.Series(dtype=object)


def _code_columns(
    cells: pd.DataFrame, of_row: pd.Series, systems: Collection[str], path: Path
) -> dict[str, pd.Series]:
    """Return the codes of each system that the headings, or the rows' own systems, show."""
    found: dict[str, pd.Series] = {}
    for name, system in HEADINGS.items():
        if heading := _heading(cells, name):
            found.setdefault(system, cells[heading])
    any_code = _any_code(cells)
    if any_code and len(of_row):
        codes = cells[any_code].dropna()
        why = "has no coding system beside it. Give it one."
        values.refuse(codes, ~codes.index.to_series().isin(of_row.index), path, why)
        found = {str(system): listed for system, listed in codes.groupby(of_row)} | found
    for short, long in zip(GOLD, AURUM, strict=False):
        # GOLD's codes have six digits at most, so longer ones are Aurum's under a loose heading.
        if short in found and long not in found and found[short].str.contains(r"\d{7}").any():
            found[long] = found.pop(short)
    for name, by_database in BY_DATABASE.items():
        if heading := _heading(cells, name):
            database = _databases(cells, systems, path)
            for word, system in by_database.items():
                if (database == word).any():
                    found[system] = cells[heading][database == word]
            found.pop("readcode", None)
    if found.keys() & {*AURUM, "medcode", "prodcode"} and _heading(cells, "readcode"):
        found.pop("readcode", None)  # it only describes the other codes
    return found


def _icd10_beside(
    cells: pd.DataFrame, found: dict[str, pd.Series], path: Path
) -> dict[str, pd.Series]:
    """Return the ICD-10 codes, with any in a column such as `code` beside those that were found.

    Outside chapter I, such a code may only describe the other on its row, as a Read code does.
    """
    has_a_code = pd.concat(found.values()).dropna().index
    icd10 = [found["icd10"]] if "icd10" in found else []
    for heading, column in cells.items():
        if "code" in plain(heading) and not re.search(NAMES_A_SYSTEM, plain(heading)):
            codes = column.dropna()
            codes = codes[_in_chapter_i(codes) | ~codes.index.isin(has_a_code)]
            if len(codes) and _is_icd10(codes, path):
                icd10.append(codes)
    return {"icd10": pd.concat(icd10).rename(icd10[0].name)} if icd10 else {}


def _in_chapter_i(codes: pd.Series) -> pd.Series:
    return codes.str.match(r"[#' ]*I(\d|$)", case=False)


def _is_icd10(codes: pd.Series, path: Path) -> bool:
    """Say whether codes of no stated system are ICD-10's, and stop where they only may be.

    OPCS, Read, ICD-9, ICPC and ATC all have codes like K40, but none of them has a chapter I.
    """
    name, cells = plain(stem(path)), codes.dropna().str.upper().str.lstrip("#' ")
    if ("icd10" in name and "opcs" not in name) or _in_chapter_i(cells).all():
        return True
    why = (
        "is of no stated coding system, and ICD-10, OPCS and Read share such codes. If the list "
        f"is all ICD-10, write `codelist_columns: {{{stem(path)}: {{icd10: {codes.name}}}}}` under "
        "`data`; for Read codes in GOLD, write readcode for icd10. Otherwise give the list a "
        "column coding_system."
    )
    values.refuse(cells, cells.str.match(r"[A-HJ-Z](\d|$)"), path, why)
    return False


def _refuse_icd9(codes: pd.Series, path: Path) -> None:
    """Stop where a column headed only ICD has nothing but what may be ICD-9's E and V codes."""
    cells = codes.dropna().str.upper()
    unsaid = "10" not in str(codes.name) and "icd10" not in plain(stem(path))
    if unsaid and cells.str.fullmatch(r"E[89]\d\d(\.?\d)?|V\d\d(\.?\d\d?)?").all():
        why = "may be ICD-9 or ICD-10. If the list is ICD-10, head this column icd10."
        values.refuse(cells, cells.notna(), path, why)


def _databases(cells: pd.DataFrame, systems: Collection[str], path: Path) -> pd.Series:
    """Return each row's database: by its own column, the file's name, or else the extract."""
    if heading := _heading(cells, "database"):
        named = cells[heading].ffill().bfill().astype(str).map(plain).astype(str)
        return named.str.extract(f"^{DATABASE}$", expand=False)
    suffix = re.search(f"{DATABASE}$", plain(stem(path)))
    own = "gold" if "medcode" in systems else "aurum"
    return pd.Series(suffix[1] if suffix else own, cells.index)


def _icd_codes(codes: pd.Series, path: Path) -> pd.Series:
    """Return prefixes without their dots. A block such as I20-I25 gives each of its codes."""

    def block(entry: str) -> list[str]:
        if ends := re.fullmatch(r"([A-Z])(\d\d) ?[-–] ?([A-Z])(\d\d)", entry):
            letters = map(chr, range(ord(ends[1]), ord(ends[3]) + 1))
            every = [f"{letter}{number:02d}" for letter in letters for number in range(100)]
            return [c for c in every if entry[:3] <= c <= entry[-3:]] or [entry]
        return [entry]

    codes = codes.str.upper().map(block).explode().astype(codes.dtype)
    codes = codes.str.replace(r"\.|[-*†%]+$", "", regex=True)
    why = "is not an ICD-10 code. Write one a row, as I21, I21.9 or I20-I25."
    values.refuse(codes, ~codes.str.fullmatch(ICD10), path, why)
    return codes.str.replace(r"^(...)X$", r"\1", regex=True)  # HES pads I10 to I10X


def _id_codes(codes: pd.Series, path: Path) -> pd.Series:
    codes = values.to_ids(codes, path).astype(codes.dtype)
    values.refuse(codes, ~codes.str.fullmatch(r"\d+"), path, "is not a code: digits only.")
    # One true code in ten ends in a zero, so a single zero tells only if all long ones do.
    long = codes[codes.str.len() > 15].drop_duplicates()
    zeros = "0+" if len(long) >= 4 and long.str.endswith("0").all() else "00+"
    why = "ends in zeros after 15 digits, as a spreadsheet leaves it. Fetch the list again."
    values.refuse(codes, codes.str.fullmatch(r"\d{15}" + zeros), path, why)
    return codes


def unrounded(code: str) -> list[str]:
    """Return the other codes that a float or a spreadsheet would turn into this one."""

    def becomes_it(other: int) -> bool:
        printed = [f"{float(other):.{digits - 1}e}" for digits in (15, 16, 17)]
        cut = str(other)[:15].ljust(len(code), "0")
        return int(code) in {int(float(other)), int(cut), *(int(Decimal(p)) for p in printed)}

    if not (code.isdecimal() and 15 < len(code) <= 20 and becomes_it(int(code))):
        return []
    reach = 10 ** (len(code) - max(len(code.rstrip("0")), 15)) + int(math.ulp(float(code)))
    near = range(int(code) - reach, int(code) + reach + 1)
    return [str(other) for other in near if other != int(code) and becomes_it(other)]
