"""What is the same in reading a raw extract of CPRD Aurum and of CPRD GOLD."""

from collections.abc import Callable, Collection
from functools import cached_property
from pathlib import Path
from typing import Annotated, ClassVar

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from pydantic import Field

from misscvae_lite.cprd.database import insert, one
from misscvae_lite.cprd.readers import completeness
from misscvae_lite.cprd.readers.codelists import CodelistColumns
from misscvae_lite.cprd.readers.codes import Codes
from misscvae_lite.cprd.readers.delivery import parts_in, tables_in
from misscvae_lite.cprd.readers.linkage import Linkage, check_codes, link_diagnoses, link_patients
from misscvae_lite.cprd.readers.loading import Fields, Loader, Match, loading, next_row
from misscvae_lite.cprd.readers.scan import Scan, Scanner
from misscvae_lite.cprd.readers.source import CONSULTATIONS, POSSIBLE_DATES, Request, Source
from misscvae_lite.cprd.readers.spellings import Columns, fill
from misscvae_lite.data.names import plain, suggest
from misscvae_lite.data.reading import values
from misscvae_lite.data.reading.contents import read_cells
from misscvae_lite.data.reading.yaml_file import Location, Section

SYNTHETIC = "Synthetic_set"  # how the made-up extract's parts begin
SCHEMA = """
CREATE TABLE practice (pracid TEXT, lcd DATE, uts DATE, region TEXT);
CREATE TABLE patient (patid TEXT, pracid TEXT, gender INT, yob INT, mob INT, joined DATE,
    "left" DATE, death DATE, kind INT, acceptable INT);
CREATE TABLE regions (id TEXT, name TEXT);
"""
REGISTERED = """
CREATE TABLE registered AS
SELECT patid, pracid, name AS region, joined, "left", death, uts AS up_to_standard,
    lcd AS last_collection, acceptable = 1 AS acceptable, {regular} AS regular,
    CASE gender WHEN 1 THEN 'male' WHEN 2 THEN 'female' WHEN 3 THEN 'indeterminate' END AS sex,
    try(if(mob BETWEEN 1 AND 12, make_date(yob, mob, 15), make_date(yob, 7, 1))) AS birth,
    try(make_date(yob, if(mob BETWEEN 1 AND 12, mob, 1), 1)) AS earliest_birth
FROM (SELECT DISTINCT * FROM patient WHERE patid IS NOT NULL)
LEFT JOIN (SELECT pracid, min(lcd) lcd, max(uts) uts, min(region) id FROM practice GROUP BY 1)
    USING (pracid)
LEFT JOIN regions USING (id)
"""


class Extract(Section):
    """The settings of a raw extract."""

    path: Location
    codelists: Location = Field(Path("codelists"), validate_default=True)
    codelist_columns: dict[str, CodelistColumns] = {}
    lookups: Location | None = None
    linkage: Linkage = Linkage()
    parts: dict[str, Annotated[int, Field(ge=0)]] = {}
    weight: str | None = None

    def locations(self) -> list[Path]:
        """Return every file, folder or pattern named."""
        lists = self.codelists if self.codelists.exists() else None  # a study may need none
        named = [self.path, lists, self.lookups, *self.linkage.locations().values()]
        return [path for path in named if path]


class Reader:
    """The steps of reading an extract. A subclass knows one database's files."""

    tables: ClassVar[list[str]]
    systems: ClassVar[tuple[str, ...]]
    patient: ClassVar[Columns]
    practice: ClassVar[Columns]
    regular: ClassVar[str] = "true"  # SQL on `patient`
    steps: ClassVar[dict[str, str]]
    region_lookup: ClassVar[str]
    unit_lookup: ClassVar[str]
    consultation_date: ClassVar[str]

    def __init__(self, data: Extract, request: Request, scanner: Scanner) -> None:
        self.data, self.request, self.scanner, self.db = data, request, scanner, scanner.db
        everything = parts_in([data.path])
        self.files = tables_in(everything, self.tables)
        self.lookups = parts_in([data.lookups]) if data.lookups else everything
        self.counted = {plain(table): count for table, count in data.parts.items()}
        self.codes, self.notes = Codes(request), list[str]()
        self.unread = [part.name for part in everything if part.name.lower().endswith(".7z")]

    def read(self) -> Source:
        """Fill the database."""
        linkage, request = self.data.linkage, self.request
        self._check_request()
        synthetic = self._is_synthetic()
        self.read_codes()
        self.notes += check_codes(linkage, self.codes, request)
        insert(self.db, "codes", self.codes.table.drop(columns="carries"))
        self._read_patients()
        self._read_units()
        with loading(self.scanner):
            self.read_records()
            self._read_consultations()
            self.codes.refuse_rounded()
            if "patient" not in self.counted:
                completeness.check_patients(self.scanner, self.files["patient"])
            if "practice" not in self.counted:
                completeness.check_practices(self.scanner, self.files["practice"])
            self.notes += link_diagnoses(self.scanner, linkage, self.codes, request)
        for kind in linkage.locations():
            if kind not in self.counted:
                completeness.check_linked(self.scanner, linkage, kind, self.orders)
        for table in ["patient", "practice", "regions", "registered", *Linkage.model_fields]:
            self.db.execute(f"DROP TABLE {table}")
        steps = POSSIBLE_DATES | self.steps
        if linkage.eligibility:
            steps["Not eligible for a linkage that finds diagnoses"] = "linked"
        if self.unread:
            self.notes.append("The extract's folder holds 7z archives, which were not read.")
        columns = ["pracid", "region", "sex"] + ["deprivation"] * bool(linkage.deprivation)
        covered = linkage.start(self.by_cause), linkage.end
        return Source(columns, steps, 365, *covered, synthetic=synthetic, notes=self.notes)

    @property
    def by_cause(self) -> bool:
        """Whether an outcome may be found among the causes of death."""
        return "icd10" in self.codes.systems(self.request.outcomes)

    def read_codes(self, optional: Collection[str] = ()) -> None:
        """Read the codelists. An `optional` name can do without one."""
        data, codes = self.data, self.codes
        optional = [*optional, CONSULTATIONS]
        self.notes += codes.read(data.codelists, self.systems, data.codelist_columns, optional)
        if CONSULTATIONS in self.request.names and not codes.systems([CONSULTATIONS]):
            codes.add(CONSULTATIONS, "consultation", "any")

    def mend_patients(self) -> None:
        """Complete the table `patient` as it was read."""

    def read_records(self) -> None:
        """Load the records of `codes`."""
        raise NotImplementedError

    def load(
        self, table: str, fields: Callable[[Scan], Fields], system: str, match: Match | None = None
    ) -> None:
        """Load a table's records with a system's codes, and check that no part is missing."""
        match, start = match or self.codes.matching(system), next_row(self.scanner)
        loader = Loader(self.scanner, match, sieve=self.codes.sieve(system) if system else None)
        for scan in self.scanner.scans(self.files[table]):
            loader.load(scan, fields(scan))
        if table != "referral":  # whole practices may have none
            self.check_complete(table, start)

    def check_complete(self, table: str, start: int) -> None:
        """Look for a missing last part, unless the study says how many parts there are."""
        if self.files[table] and table not in self.counted:
            completeness.check_records(self.scanner, table, self.files[table], start, self.orders)
            self.notes += completeness.check_sets(self.scanner, table, self.files, start)

    @cached_property
    def orders(self) -> list[NDArray[np.integer]]:
        return completeness.orders(self.db)

    def require(self, table: str) -> None:
        """Stop unless the extract has a table."""
        if not self.files[table]:
            hint = f" Unpack {self.unread[0]} with 7-Zip." if self.unread else " Check data.path."
            name = f"*_Extract_{table.title()}_001.txt"
            raise ValueError(f"{self.data.path} holds no file like {name}.{hint}")

    def lookup(self, name: str) -> pd.DataFrame | None:
        """Return a lookup file, if there is one, with its first columns named `id` and `name`."""
        found = [part for part in self.lookups if plain(part.name) == plain(f"{name}.txt")]
        if not found:
            return None
        expect = ["description", "code", "enttype", "medcode", f"{name}id"]
        cells = read_cells(found[0], expect=expect, quotes=False)
        if cells.shape[1] < 2:
            raise ValueError(f"{found[0]} needs two columns, an id and a description.")
        cells.columns = ["id", "name", *map(plain, cells.columns[2:])]
        why = "is not an id. Fetch the lookup again."
        values.refuse(cells["id"], ~cells["id"].str.fullmatch(r"\d{1,9}"), found[0].path, why)
        return cells.drop_duplicates("id")

    def no_lookup(self, name: str, what: str) -> ValueError:
        return ValueError(
            f"{self.request.file}: data.lookups: {what} need {name}.txt. Name its folder."
        )

    def _check_request(self) -> None:
        file = self.request.file
        if "index" in self.request.needs:
            raise ValueError(
                f"{file}: cohort.index: an extract supplies none. Use entry or a date."
            )
        if self.request.baseline:
            raise ValueError(f"{file}: predictors.baseline: an extract has none. Remove it.")
        linkage = self.data.linkage
        files = self.files | {kind: linkage.parts(kind) for kind in linkage.locations()}
        for table, count in self.counted.items():
            if table not in files:
                hint = suggest(table, files)
                raise ValueError(f"{file}: data.parts: '{table}' is not a table here. {hint}")
            if count != len(files[table]):
                raise ValueError(
                    f"{file}: data.parts: {count} {table.title()} files are listed, but "
                    f"{linkage.locations().get(table, self.data.path)} has {len(files[table])}. "
                    "Check the delivery."
                )
        self.require("patient")
        self.require("practice")

    def _is_synthetic(self) -> bool:
        made_up = {p.name.startswith(SYNTHETIC) for parts in self.files.values() for p in parts}
        if len(made_up) > 1:
            raise ValueError(
                f"{self.request.file}: data.path holds the synthetic extract and another, which "
                "would be mixed. Point it at a folder of your own files alone."
            )
        return made_up.pop()

    def _read_patients(self) -> None:
        db = self.db
        db.execute(SCHEMA)
        fill(self.scanner, "practice", self.files["practice"], self.practice)
        fill(self.scanner, "patient", self.files["patient"], self.patient)
        self.mend_patients()
        if (regions := self.lookup(self.region_lookup)) is not None:
            insert(db, "regions", regions[["id", "name"]])
        elif "region" in self.request.needs:
            raise self.no_lookup(self.region_lookup, "regions")
        else:
            self.notes.append(
                f"There is no {self.region_lookup}.txt, so regions are shown by their codes."
            )
            db.execute(
                "INSERT INTO regions SELECT DISTINCT region, 'region ' || region FROM practice"
            )
        if one(db, "count(region) FROM practice ANTI JOIN regions ON id = region"):
            self.notes.append(
                f"Some practices have a region code that is not in {self.region_lookup}.txt: "
                "left blank."
            )
        db.execute(REGISTERED.format(regular=self.regular))
        if one(db, "count(*) > count(DISTINCT patid) FROM registered"):
            raise ValueError(
                f"{self.data.path}: a patid has differing rows in Patient. Keep one extract."
            )
        self.notes += link_patients(self.scanner, self.data.linkage, self.by_cause, self.request)

    def _read_units(self) -> None:
        if (units := self.lookup(self.unit_lookup)) is not None:
            insert(self.db, "units", units[["id", "name"]])
        elif self.request.tests and one(self.db, "bool_or(acceptable AND regular) FROM patients"):
            raise self.no_lookup(self.unit_lookup, "tests")

    def _read_consultations(self) -> None:
        def fields(scan: Scan) -> Fields:
            return Fields(scan.column("patid"), "'any'", scan.column(self.consultation_date))

        if "consultation" in self.codes.systems():
            self.require("consultation")
            self.load("consultation", fields, "consultation")
