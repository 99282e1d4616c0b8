"""Read a raw extract of CPRD GOLD. Its test results have a file of their own, `gold_results`."""

from collections.abc import Collection
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Annotated, Literal

import pandas as pd

from misscvae_lite.cprd.database import one
from misscvae_lite.cprd.readers.codelists import GOLD
from misscvae_lite.cprd.readers.extract import Extract, Reader
from misscvae_lite.cprd.readers.gold_results import (
    FAMILY_HISTORY,
    USUAL,
    Entity,
    read_additional,
    read_tests,
)
from misscvae_lite.cprd.readers.loading import DATE, Fields
from misscvae_lite.cprd.readers.scan import Scan, Scanner
from misscvae_lite.cprd.readers.source import Request, Source
from misscvae_lite.cprd.readers.spellings import DATES, ENDS, LABELS, WHOLE, ids
from misscvae_lite.data.names import plain
from misscvae_lite.data.reading.yaml_file import Keyword

SMOKING = Entity(enttype=4, field="data1", categories={"1": "current", "2": "never", "3": "former"})


class Gold(Extract):
    """The `data:` section for CPRD GOLD."""

    format: Annotated[Literal["gold"], Keyword]
    entities: dict[str, Entity] = {}

    def read(self, request: Request, scanner: Scanner) -> Source:
        return GoldReader(self, request, scanner).read()


class GoldReader(Reader):
    data: Gold
    tables = "patient practice clinical additional test referral therapy consultation".split()
    systems = GOLD
    patient = {
        "patid": (ids, "patid"),
        "pracid": (LABELS, "pracid|"),
        "gender": (WHOLE, "gender"),
        "yob": (WHOLE, "yob"),
        "mob": (WHOLE, "mob|"),
        "joined": (DATES, "crd"),
        "left": (ENDS, "tod"),
        "death": (ENDS, "deathdate"),
        "acceptable": (WHOLE, "accept"),
    }
    practice = {
        "pracid": (LABELS, "pracid"),
        "lcd": (ENDS, "lcd"),
        "uts": (DATES, "uts"),
        "region": (LABELS, "region"),
    }
    steps = {
        "No year of birth or start of registration": "birth IS NOT NULL AND joined IS NOT NULL",
        "Not acceptable for research": "acceptable",
        "Practice has no last collection date": "last_collection IS NOT NULL",
        "Practice was never up to standard": "up_to_standard IS NOT NULL",
    }
    region_lookup, unit_lookup, consultation_date = "PRG", "SUM", "eventdate"

    def read_codes(self, optional: Collection[str] = ()) -> None:
        request, codes = self.request, self.codes
        usual = {name: USUAL[plain(name)] for name in request.tests if plain(name) in USUAL}
        if "smoking" in request.categories:
            usual["smoking"] = SMOKING
        given = {plain(name): entity for name, entity in self.data.entities.items()}
        self.entities = {n: given[plain(n)] for n in request.names if plain(n) in given}
        super().read_codes(optional=[*usual, *self.entities])
        for name, entity in usual.items():
            # A list of codes is the more exact, but finds no measurement in the Additional file.
            if entity.unit or not codes.systems([name]):
                self.entities.setdefault(name, entity)
        if by_name := [name for name in usual if self.entities.get(name) is usual[name]]:
            self.notes.append(f"Read by their usual entity types: {', '.join(by_name)}.")
        for name, entity in self.entities.items():
            if (name in request.categories) != bool(entity.field and entity.categories):
                raise ValueError(
                    f"{request.file}: data.entities.{name}: give `field` and `categories` for "
                    "smoking or ethnicity, and no `categories` for anything else."
                )
            if name in request.tests and not entity.field and codes.systems([name]):
                continue  # its codelist finds the rows, and its type then narrows them
            for code, category in entity.codes().items():
                codes.add(name, "additional" if entity.field else "test", code, category)
        if "readcode" in codes.systems():
            self._translate_read_codes()

    def _translate_read_codes(self) -> None:
        """Give Read codes their medcodes. Case counts; five characters mean any of the terms."""
        if (medical := self.lookup("Medical")) is None:
            raise self.no_lookup("Medical", "Read codes")
        by_length = {5: medical["id"].groupby(medical["name"].str[:5]).agg(list)}
        by_length[7] = medical["id"].groupby(medical["name"]).agg(list)
        rows = []
        for place, system, code, category, carries in self.codes.rows:
            if system == "readcode":
                code = code.ljust(5, ".")
                if found := by_length.get(len(code), pd.Series()).get(code):
                    rows += [(place, "medcode", medcode, category, carries) for medcode in found]
                    continue
            rows.append((place, system, code, category, carries))
        self.codes.rows = list(dict.fromkeys(rows))

    def mend_patients(self) -> None:
        digits = 5 if one(self.db, "max(try_cast(pracid AS INT)) > 999 FROM practice") else 3
        self.db.execute(f"""
            UPDATE practice SET pracid = ltrim(pracid, '0');
            UPDATE patient SET pracid = ltrim(coalesce(pracid, right(patid, {digits})), '0'),
                yob = if(yob < 1000, nullif(yob, 0) + 1800, yob)""")
        if not one(self.db, "count(*) FROM patient SEMI JOIN practice USING (pracid)"):
            raise ValueError(
                f"{self.data.path}: no patid ends in the id of a practice in the Practice file. "
                "Check that the files are of one extract, or add a column pracid to Patient."
            )

    def read_records(self) -> None:
        request, used = self.request, self.codes.systems()
        if "medcode" in self.codes.systems(set(request.names) - set(request.tests)):
            self.require("clinical")
            self.load("clinical", _clinical, "medcode", self._diagnoses)
            self.load("referral", partial(_coded, "medcode"), "medcode", self._diagnoses)
        in_test = [n for n in request.tests if not getattr(self.entities.get(n), "field", None)]
        if in_test:
            self.require("test")
        if used & {"medcode", "test"}:
            read_tests(self, self.entities)
        relatives = "relatives" in request.needs and bool(self.files["additional"])
        if "only_relatives" in request.needs and not relatives and "additional" not in self.counted:
            raise ValueError(
                f"{self.data.path} holds no Additional file, which gives relatives' conditions. "
                "Fetch it or, to use the Clinical file alone, write `parts: {additional: 0}` "
                "under `data`."
            )
        if "additional" in used or relatives:
            read_additional(self, [e for e in self.entities.values() if e.field], relatives)
        if "prodcode" in used:
            self.require("therapy")
            self.load("therapy", partial(_coded, "prodcode"), "prodcode")

    def _diagnoses(self, written: pd.Series, path: Path) -> pd.DataFrame:
        """A test's code in the Clinical or Referral file has no result, so is left out."""
        found = self.codes.matching("medcode")(written, path)
        return found[found["carries"] == DATE]


def _coded(code: str, scan: Scan) -> Fields:
    return Fields(*map(scan.column, ["patid", code, "eventdate"]))


def _clinical(scan: Scan) -> Fields:
    family = f"try_cast({scan.column('enttype')} AS INT) = {FAMILY_HISTORY}"
    return replace(_coded("medcode", scan), family=family)
