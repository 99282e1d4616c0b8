"""Read a raw extract of CPRD Aurum."""

from dataclasses import replace
from typing import Annotated, Literal

from misscvae_lite.cprd.readers.codelists import AURUM
from misscvae_lite.cprd.readers.extract import Extract, Reader
from misscvae_lite.cprd.readers.loading import Fields
from misscvae_lite.cprd.readers.scan import Scan, Scanner
from misscvae_lite.cprd.readers.source import Request, Source
from misscvae_lite.cprd.readers.spellings import DATES, ENDS, LABELS, WHOLE, ids
from misscvae_lite.data.reading.yaml_file import Keyword

FAMILY_HISTORY = 4  # an obstypeid


class Aurum(Extract):
    """The `data:` section for CPRD Aurum."""

    format: Annotated[Literal["aurum"], Keyword]

    def read(self, request: Request, scanner: Scanner) -> Source:
        return AurumReader(self, request, scanner).read()


class AurumReader(Reader):
    tables = ["patient", "practice", "observation", "drugissue", "consultation"]
    systems = AURUM
    patient = {
        "patid": (ids, "patid"),
        "pracid": (LABELS, "pracid"),
        "gender": (WHOLE, "gender"),
        "yob": (WHOLE, "yob"),
        "mob": (WHOLE, "mob|"),
        "joined": (DATES, "regstartdate"),
        "left": (ENDS, "regenddate"),
        "death": (ENDS, "cprd_ddate"),
        "kind": (WHOLE, "patienttypeid"),
        "acceptable": (WHOLE, "acceptable"),
    }
    practice = {"pracid": (LABELS, "pracid"), "lcd": (ENDS, "lcd"), "region": (LABELS, "region")}
    regular = "kind = 3"
    steps = {
        "No year of birth or start of registration": "birth IS NOT NULL AND joined IS NOT NULL",
        "Not acceptable for research": "acceptable",
        "Not a regular patient": "regular",
        "Practice has no last collection date": "last_collection IS NOT NULL",
    }
    region_lookup, unit_lookup, consultation_date = "Region", "NumUnit", "consdate"

    def read_records(self) -> None:
        kinds = {"observation": ("medcodeid", _observation), "drugissue": ("prodcodeid", _issue)}
        for table, (system, fields) in kinds.items():
            if system in self.codes.systems():
                self.require(table)
                self.load(table, fields, system)


def _observation(scan: Scan) -> Fields:
    headings = ["patid", "medcodeid", "obsdate", "value", "numunitid"]
    family = f"try_cast({scan.column('obstypeid')} AS INT) = {FAMILY_HISTORY}"
    return replace(Fields(*map(scan.column, headings)), family=family)


def _issue(scan: Scan) -> Fields:
    return Fields(*map(scan.column, ["patid", "prodcodeid", "issuedate"]))
