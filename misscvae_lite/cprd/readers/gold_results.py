"""Read GOLD's results, which are found by their medcode or by their entity type.

A result stands in the Test file, or in a field of the Additional file, whose rows take their
dates from the Clinical file.
"""

import csv
from collections.abc import Collection, Mapping
from pathlib import Path
from typing import Annotated

import pandas as pd
from pydantic import Field

from misscvae_lite.cprd.database import insert
from misscvae_lite.cprd.readers.extract import Reader
from misscvae_lite.cprd.readers.loading import DATE, Fields, Loader, next_row
from misscvae_lite.cprd.readers.scan import Scan
from misscvae_lite.cprd.readers.spellings import ids, tidy
from misscvae_lite.data.names import plain
from misscvae_lite.data.reading.yaml_file import Keyword, Section

OPERATORS = {"1": "<", "2": "<=", "4": ">", "5": ">="}  # where there is no OPR.txt
FAMILY_HISTORY = 87  # an entity type, whose data1 is the medcode of the relative's condition
MIXED = (177, 338, 469)  # entity types of which 5% or more are other tests
OWN_UNITS = 10**9  # ids from here on are the units of Additional fields


class Entity(Section):
    """An entity type of the Test file or, with a `field`, of the Additional file."""

    enttype: int = Field(ge=1, lt=10**6)
    field: Annotated[str, Field(pattern=r"^data\d\d?$"), Keyword] | None = None
    unit: str | None = None
    categories: dict[str, str] = {}

    @property
    def code(self) -> str:
        return f"{self.enttype}:{self.field}" if self.field else str(self.enttype)

    def codes(self) -> dict[str, str | None]:
        """Return what stands for it in the table of codes, and each one's category."""
        labelled = {f"{self.code}={cell}": label for cell, label in self.categories.items()}
        return {**labelled} or {self.code: None}


def _usual_entities() -> tuple[dict[str, Entity], dict[int, str]]:
    """Return each usual name's entity type, and how the Read codes of that type's test begin."""
    usual: dict[str, Entity] = {}
    readcodes = {}
    with Path(__file__).with_name("gold_entities.csv").open(encoding="utf-8") as file:
        for row in csv.DictReader(file):
            names = map(plain, row.pop("names").split("|"))
            readcodes[int(row["enttype"])] = "(?:" + row.pop("readcodes") + ")"
            entity = Entity.model_validate({key: cell for key, cell in row.items() if cell})
            usual |= dict.fromkeys(names, entity)
    return usual, readcodes


USUAL, READCODES = _usual_entities()


def _other_tests(reader: Reader, typed: Mapping[str, Entity]) -> dict[str, pd.Series]:
    """Return, for each test that has no codelist, the medcodes that are known to be of others."""
    unlisted = [name for name in typed if "test" in reader.codes.systems([name])]
    medical, others = reader.lookup("Medical") if unlisted else None, {}
    for name in unlisted:
        enttype = typed[name].enttype
        is_usual = plain(name) in USUAL and USUAL[plain(name)].code == typed[name].code
        if is_usual and medical is not None:
            others[name] = medical["id"][~medical["name"].str.match(READCODES[enttype], na=True)]
        elif enttype in MIXED:
            raise ValueError(
                f"{reader.request.file}: predictors.measurements.{name}: entity type {enttype} "
                f"holds several tests. Give '{name}' a codelist with a column medcode"
                + (", or put medical.txt in the folder data.lookups." if is_usual else ".")
            )
    return others


def read_tests(reader: Reader, entities: Mapping[str, Entity]) -> None:
    """Load the Test file, in which data1 is the operator, data2 the result and data3 its unit."""
    operators, types = reader.lookup("OPR"), reader.lookup("Entity")
    signs = OPERATORS if operators is None else dict(operators[["id", "name"]].dropna().values)
    bounds = "".join(
        f" WHEN {int(code)} THEN {1 if sign[0] == '>' else -1}"
        for code, sign in signs.items()
        if sign[0] in "<>"
    )
    # In a type with four fields, data2 is no result. Of an unknown type, the row must show more.
    has_result = {str(entity.enttype): True for entity in [*USUAL.values(), *entities.values()]}
    if types is not None and "datafields" in types:
        has_result = dict(zip(types["id"], types["datafields"].ne("4"), strict=True)) | has_result
    typed = {n: e for n, e in entities.items() if n in reader.request.tests and not e.field}
    others = _other_tests(reader, typed)

    def fields(scan: Scan) -> Fields:
        operator, value, unit = (scan.column(f"data{n}") for n in (1, 2, 3))
        later = " || ".join(scan.column(f"data{n}", required=False) for n in (5, 6, 7, 8))
        code = [scan.column("medcode"), scan.column("enttype"), f"trim({later}, ' NA') <> ''"]
        not_entered = " AND ".join(f"try_cast({c} AS DOUBLE) = 0" for c in (operator, value, unit))
        return Fields(
            id=scan.column("patid"),
            code=f"concat_ws('|', {', '.join(code)})",
            date=scan.column("eventdate"),
            value=f"if({not_entered}, '', {value})",
            unit=f"if(trim({unit}) = '0', '', {unit})",
            bound=f"CASE try_cast({operator} AS INT) WHEN 0 THEN NULL{bounds} END",
        )

    def match(written: pd.Series, path: Path) -> pd.DataFrame:
        pieces = written.str.rsplit("|", n=2, expand=True).astype(written.dtype)
        medcode, enttype = ids(pieces[0].rename("medcode"), path), tidy(pieces[1])
        by_code = reader.codes.among("medcode", written, medcode)
        by_type = reader.codes.among("test", written, enttype)
        found = pd.concat([by_code, by_type], ignore_index=True)
        for name, entity in typed.items():  # its rows must have both its type and its codes
            wrong = enttype.fillna("").ne(str(entity.enttype)) | medcode.isin(others.get(name, []))
            is_its = found["list"] == reader.request.names.index(name)
            found = found[~(is_its & found["written"].isin(written[wrong]))]
        rows = zip(written, enttype.fillna(""), pieces[2] == "true", strict=True)
        without = [row for row, kind, long in rows if not has_result.get(kind, long)]
        found.loc[found["written"].isin(without), "carries"] = DATE
        return found.drop_duplicates(["written", "list"])

    reader.load("test", fields, system="", match=match)


def read_additional(reader: Reader, entities: Collection[Entity], relatives: bool) -> None:
    """Load fields of the Additional file and, if asked, the conditions of `relatives`.

    Each is dated by the Clinical row with its `adid`.
    """
    db, scanner = reader.db, reader.scanner
    reader.require("additional")
    reader.require("clinical")
    by_code = {entity.code: entity for entity in entities}
    units = {code: OWN_UNITS + i for i, code in enumerate(by_code) if by_code[code].unit}
    names = [by_code[code].unit for code in units]
    insert(db, "units", pd.DataFrame({"id": list(units.values()), "name": names}))
    db.execute("""
        CREATE TABLE extra (patid TEXT, adid TEXT, code TEXT, value TEXT, unit TEXT);
        CREATE TABLE extra_dates (patid TEXT, adid TEXT, date TEXT)""")

    def key(scan: Scan) -> str:
        return f"trim({scan.column('patid')}) AS patid, trim({scan.column('adid')}) AS adid"

    for scan in scanner.scans(reader.files["additional"]):
        each = []
        if relatives:
            each.append(f"""CASE WHEN try_cast({scan.column("enttype")} AS INT) = {FAMILY_HISTORY}
                THEN ['relative=' || trim({scan.column("data1")}), '', ''] END""")
        for code, entity in by_code.items():
            cell = f"trim({scan.column(str(entity.field))})"
            written = f"'{code}=' || {cell}" if entity.categories else f"'{code}'"
            each.append(f"""CASE WHEN try_cast({scan.column("enttype")} AS INT) = {entity.enttype}
                THEN [{written}, {cell}, '{units.get(code, "")}'] END""")
        rows = scan.rows.project(f"{key(scan)}, unnest([{', '.join(each)}]) AS field")
        with scan.naming_faults(), scanner.watching(scan):
            rows = rows.filter("field IS NOT NULL")
            rows.project("patid, adid, field[1], field[2], field[3]").insert_into("extra")
    for scan in scanner.scans(reader.files["clinical"]):
        rows = scan.rows.project(f"{key(scan)}, {scan.column('eventdate')} AS date")
        with scan.naming_faults(), scanner.watching(scan):
            rows.join(db.table("extra"), "patid, adid", "semi").insert_into("extra_dates")
    rows = db.sql("""
        SELECT patid AS c0, code AS c1, coalesce(date, '') AS c2, value AS c3, unit AS c4
        FROM extra LEFT JOIN (SELECT DISTINCT * FROM extra_dates) USING (patid, adid)""")
    name = Path(f"{reader.data.path} (Additional and Clinical)")
    scan = Scan(db, name, ["patid", "enttype", "eventdate", "data", "unit"], rows, line="0")
    start = next_row(scanner)

    def match(written: pd.Series, path: Path) -> pd.DataFrame:
        medcodes = written.str.extract(r"^relative=(\d+)", expand=False)
        diagnoses = reader.codes.among("medcode", written, medcodes).query(f"carries == {DATE}")
        return pd.concat([reader.codes.among("additional", written, written), diagnoses])

    family = "starts_with(c1, 'relative=')"
    Loader(scanner, match).load(scan, Fields("c0", "c1", "c2", "c3", "c4", family=family))
    reader.check_complete("additional", start)
    db.execute("DROP TABLE extra; DROP TABLE extra_dates")
