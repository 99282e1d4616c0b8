"""Deaths, hospital diagnoses and deprivation, which are linked to Aurum and GOLD alike."""

import datetime
import re
from pathlib import Path
from typing import Self

import pandas as pd
from pydantic import model_validator

from misscvae_lite.cprd.database import insert, one
from misscvae_lite.cprd.readers.codes import Codes
from misscvae_lite.cprd.readers.delivery import matching, parts_in
from misscvae_lite.cprd.readers.loading import Fields, Loader
from misscvae_lite.cprd.readers.scan import BLANK, Scan, Scanner
from misscvae_lite.cprd.readers.source import Request
from misscvae_lite.cprd.readers.spellings import ENDS, LABELS, WHOLE, Columns, fill, ids
from misscvae_lite.data.names import plain
from misscvae_lite.data.reading import values
from misscvae_lite.data.reading.archives import Part
from misscvae_lite.data.reading.yaml_file import Date, Location, Section

HES_START, ONS_START = datetime.date(1997, 4, 1), datetime.date(1998, 1, 2)
ICD10_CAUSES = datetime.date(2001, 1, 1)  # earlier causes of death are in ICD-9
# A nation's index, its year and its number of groups: s2020_imd_5, e_imd_5, imd2015_10, wimd_5.
_NATION = r"(?:e|eng(?:land)?|ni|s|scot(?:land)?|w|wales)"
_INDEX, _YEAR = r"(?:[sw]?imd|(?:ni)?mdm)", r"(?:19|20)\d\d"
IMD = rf"(?:{_NATION}{_YEAR}|{_NATION}?(?:{_YEAR})?{_INDEX}(?:{_YEAR})?)(5|10|20)"
SCHEMA = """
CREATE TABLE deaths (patid TEXT, date DATE, icd TEXT);
CREATE TABLE deprivation (patid TEXT, pracid TEXT, deprivation DOUBLE);
CREATE TABLE eligibility (patid TEXT, ons BOOL, hes BOOL);
CREATE TABLE hospital (patid TEXT, date DATE);  -- each patient, and each day, that the files have
"""
COLUMNS: dict[str, Columns] = {
    "deaths": {
        "patid": (ids, "patid"),
        "date": (ENDS, "reg_date_of_death|dod"),
        "icd": (LABELS, "s_underlying_cod_icd10|cause"),
    },
    "eligibility": {
        "patid": (ids, "patid"),
        "ons": (WHOLE, "ons_death_e|death_e|"),
        "hes": (WHOLE, "hes_apc_e|hes_e|"),
    },
}
# Add the linked facts to `registered`. Of a patient's dates in ONS, the one nearest the practice's
# counts, or else the earliest. Where ONS gives none, the practice's does.
JOIN = """
INSERT INTO patients BY NAME
WITH in_ons AS (
    SELECT patid, first(date ORDER BY abs(date - death), date) AS ons_death
    FROM deaths JOIN registered USING (patid) WHERE date IS NOT NULL GROUP BY 1)
SELECT row_number() OVER (ORDER BY patid) - 1 AS person, registered.* EXCLUDE (death),
    coalesce(own, of_practice) AS deprivation, coalesce(ons_death, death) AS death,
    NOT {eligibility} OR (hes OR NOT {hospital}) AND (ons OR NOT {causes}) AS linked
FROM registered
LEFT JOIN in_ons USING (patid)
LEFT JOIN (SELECT patid, min(deprivation) AS own FROM deprivation GROUP BY 1) USING (patid)
LEFT JOIN (SELECT ltrim(pracid, '0') AS practice, min(deprivation) AS of_practice FROM deprivation
           WHERE patid IS NULL GROUP BY 1) ON practice = ltrim(pracid, '0')
LEFT JOIN (SELECT patid, bool_or(ons) AS ons, bool_or(hes) AS hes FROM eligibility GROUP BY 1)
    USING (patid)
"""
# Each of a patient's underlying causes, on the one date of death. ICD-9's external causes, E800 to
# E999, look like ICD-10's metabolic diseases.
CAUSES = f"""
SELECT DISTINCT patid AS c0, icd AS c1, coalesce(coalesce(death, date)::TEXT, '') AS c2
FROM deaths LEFT JOIN patients USING (patid)
WHERE patid IS NOT NULL AND icd IS NOT NULL
    AND (coalesce(date, death) < '{ICD10_CAUSES}' AND icd ~ 'E[89].*') IS NOT TRUE
"""


class Linked(Section):
    """Linked files, and the first and last day that they cover."""

    file: Location
    start: Date | None = None
    end: Date

    @model_validator(mode="after")
    def _possible(self) -> Self:
        if not (self.start or self.end) <= self.end <= datetime.date.today():
            raise ValueError("`end` is in the future or before `start`. Give the last day covered.")
        return self


class Linkage(Section):
    """What is linked to an extract."""

    deaths: Linked | None = None
    hospital: Linked | None = None
    deprivation: Location | None = None
    eligibility: Location | None = None

    def locations(self) -> dict[str, Path]:
        """Return the file or pattern of each linkage that is given."""
        return {
            kind: item.file if isinstance(item, Linked) else item for kind, item in self if item
        }

    def parts(self, kind: str) -> list[Part]:
        patterns = self.locations()
        return parts_in(matching(patterns[kind])) if kind in patterns else []

    def start(self, by_cause: bool) -> datetime.date | None:
        """Return the first day that every linkage covers, with causes of death if `by_cause`."""
        usual = [(self.hospital, HES_START), (self.deaths, ICD10_CAUSES if by_cause else ONS_START)]
        return max((link.start or day for link, day in usual if link), default=None)

    @property
    def end(self) -> datetime.date | None:
        return min((link.end for link in (self.deaths, self.hospital) if link), default=None)


def check_codes(linkage: Linkage, codes: Codes, request: Request) -> list[str]:
    """Stop at a list that can match nothing without a linkage. Return notes."""
    if linkage.deaths or linkage.hospital or "icd10" not in codes.systems():
        return []
    for name in request.names:
        if codes.systems([name]) == {"icd10"}:
            raise ValueError(
                f"{request.file}: data.linkage: the ICD-10 codelist '{name}' needs `hospital` or "
                "`deaths`. Link one of them, or take the codelist out."
            )
    return ["Nothing is linked, so the codelists' ICD-10 codes were not used."]


def _groups_of_index(heading: str) -> int | None:
    """Return the number of groups in a heading of CPRD's kind. In imd10, 10 may be the year."""
    named = re.fullmatch(IMD, plain(heading))
    may_be_year = re.fullmatch(r"\D*[a-z](10|20)", heading.strip(), re.I)
    return int(named[1]) if named and not may_be_year else None


def groups_of_deprivation(heading: str) -> int | None:
    """Return into how many groups a column's heading says that deprivation is cut."""
    if groups := _groups_of_index(heading):
        return groups
    words = {"decile": 10, "twentile": 20, "vigintile": 20}
    return next((groups for word, groups in words.items() if word in plain(heading)), None)


def fifths(column: pd.Series, groups: int, path: Path) -> pd.Series:
    """Read fifths, tenths or twentieths as fifths."""
    numbers = WHOLE(column, path)
    wrong = (numbers < 1) | (numbers > groups)
    values.refuse(column, wrong, path, f"is not from 1 to {groups}. Correct or blank it.")
    return (numbers - 1) // (groups // 5) + 1


def _deprivation(scan: Scan) -> pd.DataFrame:
    """Return each row's fifth, by its newest index. A row without a patid is a practice's."""
    indexes = [name for name in scan.header if re.search("imd|mdm", plain(name))]
    groups = {name: found for name in scan.header if (found := _groups_of_index(name))}
    rename = "If 1 is the least deprived in it, head it with its number of groups, as s2020_imd_5."
    if not groups:
        raise ValueError(
            f"{scan.name} has no column such as e2019_imd_5 or imd_10. "
            + (f"Column '{indexes[0]}' may be one. {rename} " if indexes else "")
            + "For another measure, list the file under `joined`, in place of "
            "data.linkage.deprivation."
        )
    headings = ["patid", "pracid", *groups, *indexes]
    cells = scan.cells({name: scan.column(name, required=False) for name in headings})
    table = pd.DataFrame({"patid": ids(cells["patid"], scan.name), "deprivation": float("nan")})
    for name in sorted(groups, key=lambda name: re.findall(_YEAR, name), reverse=True):
        fifth = fifths(cells[name], groups[name], scan.name)
        table["deprivation"] = table["deprivation"].fillna(fifth)
    for name in indexes:
        passed_over = table["deprivation"].isna() & LABELS(cells[name], scan.name).notna()
        why = f"is its row's only deprivation. {rename} Otherwise remove the column."
        values.refuse(cells[name], passed_over, scan.name, why)
    table["pracid"] = LABELS(cells["pracid"], scan.name)
    if scan.column("patid", required=False) == BLANK:
        differs = table.groupby("pracid")["deprivation"].transform("nunique") > 1
        why = "has rows that differ. If they are patients', head the column of their ids patid."
        values.refuse(cells["pracid"], differs, scan.name, why)
    return table


def link_patients(
    scanner: Scanner, linkage: Linkage, by_cause: bool, request: Request
) -> list[str]:
    """Fill `patients` from `registered` and the linked files. Return notes."""
    db, notes = scanner.db, []
    db.execute(SCHEMA)
    for kind, columns in COLUMNS.items():
        fill(scanner, kind, linkage.parts(kind), columns)
    for scan in scanner.scans(linkage.parts("deprivation")):
        with scan.naming_faults(_deprivation):
            insert(db, "deprivation", _deprivation(scan))
    given = {kind: bool(item) for kind, item in linkage}
    db.execute(JOIN.format(**given, causes=given["deaths"] and by_cause))
    matched = {
        "deaths": "count(*) FROM deaths SEMI JOIN patients USING (patid)",
        "eligibility": "count(*) FROM eligibility SEMI JOIN patients USING (patid)",
        "deprivation": "count(deprivation) FROM patients",
    }
    for kind, count in matched.items():
        if given[kind] and not one(db, count):
            raise _matches_nobody(request, kind)
    if one(db, "count(*) FROM deaths WHERE date IS NULL"):
        notes.append("Some ONS deaths have no date. Each counts only if the practice gives one.")
    if one(db, "count(date) FROM deaths JOIN patients USING (patid) WHERE date <> death"):
        notes.append("Some patients have two dates of death in ONS, of which only one counts.")
    unregistered = f"""count(*) FROM patients ANTI JOIN deaths USING (patid)
        SEMI JOIN (FROM eligibility WHERE ons) USING (patid) WHERE death <= DATE '{linkage.end}'"""
    if linkage.deaths and one(db, unregistered):
        notes.append(
            "Some linked patients' deaths are known only to the practice, so have no cause."
        )
    if linkage.end and not linkage.eligibility:
        notes.append("There is no linkage eligibility file, so everyone is taken to be linked.")
    return notes


def link_diagnoses(scanner: Scanner, linkage: Linkage, codes: Codes, request: Request) -> list[str]:
    """Load underlying causes of death and hospital diagnoses as records. Return notes."""
    if "icd10" not in codes.systems():
        return []
    db, loader, notes = scanner.db, Loader(scanner, codes.icd), set()
    if linkage.deaths:
        scan = Scan(db, linkage.deaths.file, ["patid", "cause", "date"], db.sql(CAUSES))
        loader.load(scan, Fields("c0", "c1", "c2"))
    for scan in scanner.scans(linkage.parts("hospital")):
        patid, date = scan.column("patid"), scan.column("epistart", "admidate")
        code = scan.column("ICD", "ICD_PRIMARY")
        if (position := _position(scan, code, request)) == "NULL":
            notes.add("The hospital's files have no d_order, so every diagnosis counts as primary.")
        loader.load(scan, Fields(patid, code, date, position=position))
        each = scan.rows.aggregate(f"{patid}, {date}", f"GROUPING SETS ({patid}, {date})")
        day = f"try_strptime(left(trim({date}), 10), ['%d/%m/%Y', '%Y-%m-%d'])"
        each.project(f"trim({patid}), {day}").insert_into("hospital")
    theirs = "count(*) FROM hospital SEMI JOIN patients USING (patid)"
    if linkage.hospital and not one(db, theirs):
        raise _matches_nobody(request, "hospital")
    return list(notes)


def _position(scan: Scan, code: str, request: Request) -> str:
    """Return the SQL for a diagnosis's position. One that is not given is not the first."""
    if code == scan.column("ICD_PRIMARY", required=False):
        return "1"
    if (order := scan.column("d_order", required=False)) != BLANK:
        return f"coalesce(try_cast({order} AS TINYINT), 99)"
    if "position" in request.needs:
        raise ValueError(
            f"{scan.name} has no column d_order or ICD_PRIMARY, so its primary diagnoses are not "
            "known. Link the diagnoses by episode, or the primary diagnoses."
        )
    return "NULL"


def _matches_nobody(request: Request, kind: str) -> ValueError:
    return ValueError(
        f"{request.file}: data.linkage.{kind}: has none of the extract's patids. Check that it "
        "was linked to this extract, and that its ids have kept all their digits."
    )
