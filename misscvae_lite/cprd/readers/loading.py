"""Load dated records in one pass of DuckDB, however many there are.

Codes, ids, dates and units repeat, so DuckDB only looks them up, in tables of the spellings met
so far. A row with a new spelling is set aside. Python then reads the new spellings by the rules
of `data.values`, and the rows that were set aside are loaded in their turn.
"""

from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager, suppress
from dataclasses import asdict, dataclass, replace
from pathlib import Path

import pandas as pd

from misscvae_lite.cprd.database import insert, one
from misscvae_lite.cprd.readers import spellings
from misscvae_lite.cprd.readers.scan import BLANK, Scan, Scanner
from misscvae_lite.cprd.readers.spellings import Convert, tidy
from misscvae_lite.data.reading import values
from misscvae_lite.data.reading.header import TEXT

TOP_ROWS = 200_000  # their spellings are learned first, so that few rows are set aside
ROW_BYTES = 50  # of a short row of text
DATE, RESULT, CATEGORY = 0, 1, 2  # what a code's records carry
# Given spellings of codes, return `written`, `key` and `carries` for those that the study wants.
Match = Callable[[pd.Series, Path], pd.DataFrame]

KNOWN = """
CREATE OR REPLACE TABLE known_codes (written TEXT, key INT, carries TINYINT);  -- -1: not wanted
CREATE OR REPLACE TABLE sieve (passes TEXT);
CREATE OR REPLACE TABLE known_dates (written TEXT, day DATE, dated BOOL DEFAULT true);
CREATE OR REPLACE TABLE known_results (
    written TEXT, result DOUBLE, result_bound TINYINT, read BOOL DEFAULT true);
CREATE OR REPLACE TABLE known_labels (written TEXT, number INT, labelled BOOL DEFAULT true);
"""
# A code that is padded, or has been through a float, passes so that Python can judge it.
SIEVED = """(FROM part SEMI JOIN sieve
    ON passes = if(contains(code, '+') OR contains(code, '.') OR contains(code, ' '), '?', code))"""
# Each row that is or may be wanted. Only for these are the `fields` worked out. `label` is a
# result's unit, or a record's category.
CODED = f"""
SELECT *, CASE WHEN carries = {RESULT} AND NOT coalesce(isfinite(plain), false) THEN value END odd
FROM (
    SELECT *, CASE WHEN carries = {RESULT} THEN {{plain_number}} END AS plain,
        CASE carries WHEN {RESULT} THEN unit WHEN {CATEGORY} THEN category ELSE '' END AS label,
        CASE WHEN carries = {DATE} AND value <> '' THEN {{denied}} END AS denied
    FROM (SELECT {{fields}}, line, key, carries FROM {{part}}
          LEFT JOIN known_codes ON written = code WHERE key IS NULL OR key >= 0))
"""
LOAD = """
INSERT INTO records
SELECT nullif(person, -1), key, day, if(odd IS NULL, plain, result), number, family, position,
    coalesce(result_bound, bound), denied, doubted,
    CASE WHEN key IS NULL OR person IS NULL OR person >= 0
        AND (dated IS NULL OR labelled IS NULL OR odd IS NOT NULL AND read IS NULL)
    THEN [id, code, date, value, unit, category] END
FROM ({coded})
LEFT JOIN known_ids ON known_ids.written = id
LEFT JOIN known_dates ON known_dates.written = date
LEFT JOIN known_results ON known_results.written = odd
LEFT JOIN known_labels ON known_labels.written = label
"""
SET_ASIDE = """
CREATE OR REPLACE TABLE sample AS
SELECT unread[1] AS id, unread[2] AS code, unread[3] AS date, unread[4] AS value,
    unread[5] AS unit, unread[6] AS category, family, position, bound, doubted, 0 AS line
FROM records WHERE rowid >= {start} AND unread IS NOT NULL;
DELETE FROM records WHERE rowid >= {start} AND unread IS NOT NULL
"""


@dataclass(frozen=True)
class Fields:
    """The SQL, on a scan's columns, for each part of a record.

    `doubted` marks a record for its reader to look at again, and is kept only while `loading`.
    """

    id: str
    code: str
    date: str
    value: str = BLANK
    unit: str = BLANK
    category: str = BLANK
    family: str = "NULL"
    position: str = "NULL"
    bound: str = "NULL"
    doubted: str = "NULL"

    def sql(self) -> str:
        """Return the SQL for every part, on rows that have their `code` beside their columns."""
        parts = asdict(self) | {"code": "code"}
        return ", ".join(f"{sql} AS {name}" for name, sql in parts.items())


AS_NAMED = Fields(*Fields.__annotations__)  # those of `sample`, which are worked out already


@contextmanager
def loading(scanner: Scanner) -> Iterator[None]:
    """Make ready to load the records of the patients in `patients`, and tidy up afterwards."""
    scanner.db.execute("""
        CREATE TABLE known_ids AS SELECT patid AS written, person FROM patients;  -- -1: nobody
        ALTER TABLE records ADD COLUMN doubted BOOL; ALTER TABLE records ADD COLUMN unread TEXT[];
        -- DuckDB cannot tell how long a file is, so keep the joins as they are written.
        SET disabled_optimizers = 'join_order,build_side_probe_side,common_subexpressions'""")
    yield
    scanner.db.execute("""
        RESET disabled_optimizers;
        ALTER TABLE records DROP COLUMN doubted; ALTER TABLE records DROP COLUMN unread;
        DROP TABLE known_ids; DROP VIEW IF EXISTS part;
        DROP TABLE IF EXISTS sample; DROP TABLE IF EXISTS coded""")


def next_row(scanner: Scanner) -> int:
    """Return a rowid of `records` below which no later record will stand."""
    # The size counts deleted rows too, whose rowids are not used again.
    return one(scanner.db, "estimated_size FROM duckdb_tables() WHERE table_name = 'records'")


class Loader:
    """Appends to `records` from files that share their codes and their way of writing dates.

    Args:
        match: Finds the wanted codes.
        dates: Reads dates.
        labels: Gives each unit or category its number.
        mark: The files' decimal mark.
        sieve: If codes are digits, those that can matter. The rest are then passed over quickly.
        denied: SQL on `value`, for a record of a diagnosis or drug that says the patient had none.
    """

    def __init__(
        self,
        scanner: Scanner,
        match: Match,
        dates: Convert = spellings.cprd_dates,
        labels: Convert = spellings.whole_numbers,
        mark: str | None = ".",
        sieve: Collection[str] | None = None,
        denied: str = "NULL",
    ) -> None:
        self.scanner, self.db = scanner, scanner.db
        self.match, self.dates, self.labels, self.mark = match, dates, labels, mark
        # A number with a decimal point and nothing else needs no table of spellings.
        self.plain_number = "try_cast(value AS DOUBLE)" if mark == "." else "NULL::DOUBLE"
        self.part = SIEVED if sieve else "part"
        self.denied = denied
        self.known_dates: list[pd.Series] = []
        self.known_results: list[pd.Series] = []
        self.started = False
        self.db.execute(KNOWN)
        insert(self.db, "sieve", pd.DataFrame({"passes": ["?", *(sieve or ())]}))

    def load(self, scan: Scan, fields: Fields) -> None:
        """Append a scan's wanted rows."""
        db = self.db

        def check(single: Scan) -> None:
            _show(single, fields, single.line)
            with single.in_order():
                self._learn(single, fields, self._coded(fields))

        with scan.naming_faults(check):
            if not self.started:
                self.started = True
                _show(replace(scan, rows=scan.rows.limit(_top_rows(scan))), fields)
                db.execute(f"""CREATE OR REPLACE TABLE sample AS
                    SELECT {fields.sql()}, line FROM {self.part}""")
                with suppress(ValueError):  # later rows may settle what these leave in doubt
                    self._learn_sample(scan, fields)
            start = next_row(self.scanner)
            _show(scan, fields)
            with self.scanner.watching(scan):
                db.execute(LOAD.format(coded=self._coded(fields)))
            db.execute(SET_ASIDE.format(start=start))
            if one(db, "count(*) FROM sample"):
                self._learn_sample(scan, fields)
                db.execute(LOAD.format(coded=self._coded(AS_NAMED)))

    def _coded(self, fields: Fields) -> str:
        return CODED.format(
            fields=fields.sql(), part=self.part, plain_number=self.plain_number, denied=self.denied
        )

    def _learn_sample(self, scan: Scan, fields: Fields) -> None:
        self.db.execute("CREATE OR REPLACE VIEW part AS FROM sample")
        self._learn(scan, fields, self._coded(AS_NAMED))

    def _new(self, rows: str, column: str, known: str, scan: Scan, field: str) -> pd.Series:
        """Return a column's unknown spellings, each indexed by the first line that has it."""
        found = self.db.sql(f"""
            SELECT written, line FROM (
                SELECT {column} AS written, min(line) AS line FROM {rows} GROUP BY 1)
            ANTI JOIN {known} USING (written) WHERE written IS NOT NULL ORDER BY 2, 1""").df()
        new = pd.Series(found["written"].to_numpy(), found["line"], TEXT, scan.heading(field))
        why = "has spaces before its quotation mark. Remove them."  # or DuckDB keeps the marks
        values.refuse(new, new.str.match(' +"'), scan.name, why)
        return new

    def _learn(self, scan: Scan, fields: Fields, coded: str) -> None:
        """Read the new spellings in `part`. Only a wanted record of a known patient can fail."""
        db, path = self.db, scan.name
        if len(new := self._new(self.part, "code", "known_codes", scan, fields.code)):
            wanted = self.match(new, path)
            insert(db, "known_codes", wanted[["written", "key", "carries"]])
            others = new[~new.isin(wanted["written"])]
            insert(db, "known_codes", others.to_frame("written").assign(key=-1))
        with_people = f"""CREATE OR REPLACE TABLE coded AS SELECT id, person, date, odd, label, line
            FROM ({coded}) LEFT JOIN known_ids ON written = id"""
        db.execute(with_people)
        if one(db, "count(*) > count(person) FROM coded"):
            self._learn_ids(self._new("coded", "id", "known_ids", scan, fields.id), path)
            db.execute(with_people)
        rows = "(FROM coded WHERE person >= 0)"
        if len(new := self._new(rows, "date", "known_dates", scan, fields.date)):
            # The dates met before may show whether the new ones are day first.
            every = pd.concat([new, *self.known_dates])
            days = self.dates(tidy(every.rename(new.name)), path).iloc[: len(new)]
            insert(db, "known_dates", _beside(new, day=days))
            self.known_dates.append(new)
        if len(new := self._new(rows, "odd", "known_results", scan, fields.value)):
            every = pd.concat([new, *self.known_results]).rename(new.name)  # for the decimal mark
            found = spellings.results(tidy(every), path, self.mark).iloc[: len(new)]
            rows_read = _beside(new, result=found["value"], result_bound=found["bound"])
            insert(db, "known_results", rows_read)
            self.known_results.append(new)
        if len(new := self._new(rows, "label", "known_labels", scan, fields.unit)):
            insert(db, "known_labels", _beside(new, number=self.labels(tidy(new), path)))

    def _learn_ids(self, new: pd.Series, path: Path) -> None:
        ids = spellings.ids(new, path)
        self.db.execute("CREATE OR REPLACE TABLE new_ids (written TEXT, patid TEXT)")
        insert(self.db, "new_ids", _beside(new, patid=ids))
        near = self.db.sql("""
            SELECT written FROM (FROM new_ids ANTI JOIN patients USING (patid)) AS others
            SEMI JOIN patients
                ON lower(ltrim(others.patid, '0')) = lower(ltrim(patients.patid, '0'))""").df()
        why = (
            "is a patient's id only if leading zeros or letter case are ignored. Export the ids "
            "of both files again, as text."
        )
        values.refuse(new, new.isin(near["written"]), path, why)
        self.db.execute("""INSERT INTO known_ids
            SELECT written, coalesce(person, -1) FROM new_ids LEFT JOIN patients USING (patid)""")


def _show(scan: Scan, fields: Fields, line: str = "0") -> None:
    """Make `part`: a scan's own columns, with each row's `code` and `line`."""
    columns = ", ".join(f"c{place}" for place in range(len(scan.header)))
    scan.rows.project(f"{columns}, {fields.code} AS code, {line} AS line").create_view("part")


def _top_rows(scan: Scan) -> int:
    """Return how many rows to learn from first: about one in a hundred of a large file's."""
    size = sum(path.stat().st_size for path in scan.files)
    return max(TOP_ROWS, min(size // (100 * ROW_BYTES), 10 * TOP_ROWS))


def _beside(written: pd.Series, **columns: pd.Series) -> pd.DataFrame:
    """Put spellings and their readings side by side. Their index, of lines, has repeats."""
    columns = {"written": written} | columns
    return pd.DataFrame({name: column.array for name, column in columns.items()})
