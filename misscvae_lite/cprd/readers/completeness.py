"""Find a missing last part of an extract, or a linked file that was cut short.

Neither leaves a gap in the numbers of the parts. Each shows in who has no record.
"""

import datetime

import duckdb
import numpy as np
from numpy.typing import NDArray
from scipy.special import bdtrc

from misscvae_lite.cprd.database import one
from misscvae_lite.cprd.readers.delivery import set_of
from misscvae_lite.cprd.readers.linkage import ONS_START, Linkage
from misscvae_lite.cprd.readers.scan import Scanner
from misscvae_lite.data.reading.archives import Part

MIN_LOSS = 20  # patients; a smaller loss cannot be told from ordinary records
SHARE_OF_A_PART = 0.05  # nor can a smaller one from a practice that records nothing of a kind
CHANCE = 1e-9
UNREGISTERED = 0.05  # of the deaths that practices record, more than ONS ever lacks
LAG = 100  # days by which a linked file may stop short of its `end`, as late registrations make it
UNLISTED = """count(*) FROM patients ANTI JOIN eligibility USING (patid) WHERE patid IN (
    SELECT patid FROM deaths UNION ALL SELECT patid FROM hospital)"""


def _incomplete(parts: list[Part], table: str, sign: str) -> ValueError:
    return ValueError(
        f"{sign}, so one of the {table.title()} files seems to be missing or cut short. The last "
        f"is {parts[-1]}. Fetch the rest or, if you have checked against your delivery note that "
        f"the files are whole, write `parts: {{{table}: {len(parts)}}}` under `data`."
    )


def orders(db: duckdb.DuckDBPyConnection) -> list[NDArray[np.integer]]:
    """Return the patients in each order that parts may follow: as in the Patient files, by id
    as a number or as text, and by id within each practice."""
    people = db.sql("""
        SELECT person, patient.rowid AS row, length(patid) AS digits,
            coalesce(try_cast(patients.pracid AS UBIGINT), hash(patients.pracid)) AS practice
        FROM patients JOIN patient USING (patid) WHERE patients.acceptable AND regular""").df()
    people = people.sort_values(["digits", "person", "row"]).drop_duplicates("person")
    by_others = [people.sort_values(key, kind="stable") for key in ("row", "practice", "person")]
    return [order["person"].to_numpy() for order in (people, *by_others)]


def check_records(
    scanner: Scanner, table: str, parts: list[Part], start: int, orders: list[NDArray[np.integer]]
) -> None:
    """Stop if too many patients in a row have no record in a table, which begins at `start`."""
    db, people = scanner.db, orders[0]
    fewest = _fewest(scanner, parts)
    recorded = np.zeros(one(db, "count(*) FROM patients"), bool)

    def longest_run() -> int:
        return max(_longest_run(recorded[order]) for order in orders)

    wanted = f"SELECT DISTINCT person FROM records WHERE rowid >= {start} AND person IS NOT NULL"
    recorded[db.sql(wanted).df()["person"].to_numpy(int)] = True
    if longest_run() < fewest:
        return
    # They have none of the study's codes. Only now is it worth asking if they have any others.
    for scan in scanner.scans(parts):
        written = scan.rows.project(f"trim({scan.column('patid')}) AS patid").distinct()
        with scanner.watching(scan):
            found = written.join(db.table("patients"), "patid").project("person").df()
        recorded[found["person"].to_numpy(int)] = True
    run = longest_run()
    others = len(people) - run
    usually_without = (others - recorded[people].sum() + 1) / (others + 2)
    if run >= fewest and others >= MIN_LOSS and len(people) * usually_without**run < CHANCE:
        raise _incomplete(parts, table, f"{run:,} patients in a row have no {table} record at all")


def check_sets(scanner: Scanner, table: str, files: dict[str, list[Part]], start: int) -> list[str]:
    """Return a note if a set has no file of a table, and no other holds its patients' records."""
    db, present = scanner.db, set(map(set_of, files[table]))
    for scan in scanner.scans([part for part in files["patient"] if set_of(part) not in present]):
        theirs = scan.rows.project(f"trim({scan.column('patid')}) AS patid")
        recorded = db.sql(
            f"SELECT patid FROM records JOIN patients USING (person) WHERE records.rowid >= {start}"
        )
        if not theirs.join(recorded, "patid", "semi").limit(1).fetchall():
            return [f"A set of patients has no {table.title()} file, and so no such records."]
    return []


def _longest_run(recorded: NDArray[np.bool_]) -> int:
    """Return the most people in a row who have no record."""
    return int(np.diff(np.flatnonzero(np.r_[True, recorded, True])).max()) - 1


def check_patients(scanner: Scanner, parts: list[Part]) -> None:
    """Stop if many records are of unknown patients."""
    unknown = one(scanner.db, "count(*) FROM known_ids WHERE person < 0")
    if unknown >= _fewest(scanner, parts):
        raise _incomplete(parts, "patient", f"{unknown:,} patids have records and no Patient row")


def check_practices(scanner: Scanner, parts: list[Part]) -> None:
    """Stop if many patients are of unknown practices."""
    unknown = one(scanner.db, "count(*) FROM patients ANTI JOIN practice USING (pracid)")
    if unknown >= _fewest(scanner, parts):
        raise _incomplete(parts, "practice", f"{unknown:,} patients' practices have no row")


def check_linked(
    scanner: Scanner, linkage: Linkage, kind: str, orders: list[NDArray[np.integer]]
) -> None:
    """Stop if a linked file lacks too many of the patients, or the days, that it should have."""
    db, parts = scanner.db, linkage.parts(kind)
    if not one(db, f"count(patid) FROM {kind}"):  # it is by practice, or the study does not use it
        if kind == "deprivation":
            _check_practices_listed(db, parts)
        return
    people = db.sql(f"""
        SELECT person, patid IN (SELECT patid FROM {kind} WHERE patid IS NOT NULL) AS listed
        FROM registered JOIN (SELECT patid, person FROM patients) USING (patid)
        WHERE {_expected(linkage, kind)}""").df()
    state = np.full(one(db, "count(*) FROM patients"), -1)  # 1 listed, 0 not, -1 not expected
    state[people["person"].to_numpy(int)] = people["listed"]
    in_orders = [state[order][state[order] >= 0] == 1 for order in orders]
    listed, run = in_orders[0], max(map(_longest_run, in_orders))

    if kind == "deaths" and linkage.eligibility:
        dead, absent = len(listed), int((~listed).sum())
        if absent and bdtrc(absent - 1, dead, UNREGISTERED) < 1e-6:  # the binomial's upper tail
            sign = f"Of {dead:,} linked patients who died, the patids of {absent:,} are not listed"
            raise _incomplete(parts, kind, sign)
    is_long = run >= max(MIN_LOSS, SHARE_OF_A_PART * len(listed) / len(parts))
    if is_long and _beyond_chance(run, listed):
        raise _incomplete(parts, kind, f"The patids of {run:,} patients in a row are not listed")
    if kind == "eligibility" and (absent := one(db, UNLISTED)) >= MIN_LOSS:
        raise _incomplete(parts, kind, f"{absent:,} patids of other linked files are not listed")
    if kind in ("deaths", "hospital"):
        _check_last_day(db, kind, getattr(linkage, kind).end, parts)


def _expected(linkage: Linkage, kind: str) -> str:
    """Return the SQL on `registered` for the patients who could have a row in a linked file."""
    flag = {"deaths": "ons", "hospital": "hes", "deprivation": "hes OR ons"}.get(kind)
    if flag and linkage.eligibility:
        linked = f"patid IN (SELECT patid FROM eligibility WHERE {flag})"
    else:  # whole practices take no part in linkage
        linked = f"pracid IN (SELECT pracid FROM registered SEMI JOIN {kind} USING (patid))"
    if kind == "deaths" and linkage.deaths:
        first, last = linkage.deaths.start or ONS_START, linkage.deaths.end
        return f"{linked} AND death BETWEEN DATE '{first}' AND DATE '{last}' - {LAG}"
    first, last = linkage.start(False) or ONS_START, linkage.end or datetime.date.today()
    return f"""{linked} AND joined < DATE '{last}' AND ("left" < DATE '{first}') IS NOT TRUE"""


def _beyond_chance(run: int, listed: NDArray[np.bool_]) -> bool:
    """Say whether the listed, if scattered at random, would hardly ever leave so long a gap."""
    people, found = len(listed), int(listed.sum())
    all_miss_it = np.prod(1 - run / (people - np.arange(found)))
    return found >= MIN_LOSS / 2 and (found + 1) * all_miss_it < CHANCE  # there are found + 1 gaps


def _check_practices_listed(db: duckdb.DuckDBPyConnection, parts: list[Part]) -> None:
    """Stop if too many practices in a row have no row in a file of deprivation by practice."""
    practices = db.sql("""
        SELECT ltrim(pracid, '0') IN (SELECT ltrim(pracid, '0') FROM deprivation) IS TRUE AS listed
        FROM patients GROUP BY pracid ORDER BY length(pracid), pracid""")
    listed = practices.df()["listed"].to_numpy(bool)
    if _beyond_chance(run := _longest_run(listed), listed):
        raise _incomplete(parts, "deprivation", f"{run:,} pracids in a row are not listed")


def _check_last_day(
    db: duckdb.DuckDBPyConnection, kind: str, end: datetime.date, parts: list[Part]
) -> None:
    """Stop if a file's dates stop before its `end`, for as long as had just held many of them."""
    end = min(end, one(db, "max(last_collection) FROM patients") or end)
    last = one(db, f"coalesce(max(date), DATE '{end}') FROM {kind} WHERE date <= DATE '{end}'")
    as_long_before = f"date BETWEEN DATE '{last}' - {(end - last).days} AND DATE '{last}'"
    if one(db, f"count(DISTINCT date) FROM {kind} WHERE {as_long_before}") > LAG:
        sign = f"Unless data.linkage.{kind}.end should be {last}, the dates stop too soon"
        raise _incomplete(parts, kind, sign)


def _fewest(scanner: Scanner, parts: list[Part]) -> float:
    """Return the fewest patients whose loss would point to a missing part."""
    return max(MIN_LOSS, SHARE_OF_A_PART * one(scanner.db, "count(*) FROM patients") / len(parts))
