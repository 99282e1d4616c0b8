"""Decide which labels in a file of dated records a study's names stand for."""

import re
from collections import defaultdict
from collections.abc import Mapping
from pathlib import Path

import duckdb
import pandas as pd

from misscvae_lite.cprd.database import insert
from misscvae_lite.cprd.readers.loading import CATEGORY, DATE, RESULT
from misscvae_lite.cprd.readers.source import Request
from misscvae_lite.data.labels import is_code, to_labels
from misscvae_lite.data.names import plain, suggest

READ_CODE = r"[A-Za-z0-9.]{5}(\d\d)?"  # in which letter case always counts


def _loose(label: str) -> str:
    """Return a label without case, word breaks or a full stop. HER2- keeps its hyphen."""
    return plain(label).rstrip(".") + "-" * label.endswith("-")


class Labels:
    """Gives a key to each label that may be wanted, and settles at the end which of them count.

    Each of the study's names stands for the labels that `aliases` lists, or else for itself.
    """

    def __init__(self, request: Request, aliases: Mapping[str, list[str]]) -> None:
        self.request = request
        listed = {plain(name): labels for name, labels in aliases.items()}
        self.listed = {name for name in request.names if plain(name) in listed}
        self.wanted = {name: listed.get(plain(name), [name]) for name in request.names}
        self.names: dict[str, list[str]] = defaultdict(list)  # by loose label
        for name, labels in self.wanted.items():
            for loose in set(map(_loose, labels)):
                self.names[loose].append(name)
        self.keys: dict[tuple[str, str], int] = {}  # by name and label
        self.offered: set[str] = set()
        self.texts: dict[str, int] = {}  # the units and categories, numbered

    def match(self, written: pd.Series, path: Path) -> pd.DataFrame:
        """Return `written`, `key` and `carries` for the labels that may be wanted."""
        request, rows = self.request, []
        for cell in written:
            self.offered.add(label := cell.strip())
            for name in self.names.get(_loose(label), []):
                if label != "NA" or label in self.wanted[name]:  # R's missing value is not sodium
                    key = self.keys.setdefault((name, label), len(self.keys))
                    carries = CATEGORY if name in request.categories else DATE
                    rows.append((cell, key, RESULT if name in request.tests else carries))
        return pd.DataFrame(rows, columns=["written", "key", "carries"])

    def number(self, texts: pd.Series, path: Path) -> pd.Series:
        """Return a number for each unit or category."""
        for text in texts.dropna():
            self.texts.setdefault(text, len(self.texts))
        return texts.astype(object).map(self.texts)

    def settle(self, db: duckdb.DuckDBPyConnection) -> list[str]:
        """Fill `codes` and `units`, drop the records that do not count, and return notes."""
        counted: dict[int, tuple[str, str]] = {}
        notes = []
        for name, labels in self.wanted.items():
            found = {label for owner, label in self.keys if owner == name}
            chosen = {match for label in labels for match in self._choose(name, label, found)}
            counted |= {self.keys[name, label]: (name, label) for label in sorted(chosen)}
            if found - chosen:
                notes.append(
                    f"'{name}' leaves out codes that differ from its own only in spelling."
                )
            elif len(chosen) > len(labels):
                notes.append(f"'{name}' is spelled in several ways in the records. All count.")
        if unwanted := sorted(set(self.keys.values()) - set(counted)):
            db.execute(f"DELETE FROM records WHERE key IN {unwanted}")
        place = self.request.names.index
        codes = [(key, place(name), label) for key, (name, label) in counted.items()]
        insert(db, "codes", pd.DataFrame(codes, columns=["key", "list", "code"]))
        insert(db, "units", pd.DataFrame({"id": self.texts.values(), "name": self.texts.keys()}))
        for name in self.request.categories:
            self._key_categories(db, place(name))
        return notes

    def _choose(self, name: str, label: str, found: set[str]) -> list[str]:
        """Return the spellings in the files that one of a name's labels means."""
        alike = sorted(other for other in found if _loose(other) == _loose(label))
        coded = any(is_code(other) or re.search(r"\d", other) for other in [label, *alike])
        if coded and name in self.listed and (label in alike or re.fullmatch(READ_CODE, label)):
            alike = [label] * (label in alike)
        if not alike:
            raise ValueError(
                f"{self.request.file}: data.names: no records or column of dates are called "
                f"'{label}'. {suggest(label, sorted(self.offered))}"
            )
        if coded and len(alike) > 1 and name not in self.request.tests:
            both = " and ".join(map(repr, alike))
            raise ValueError(
                f"{self.request.file}: data.names: the records have {both}, which may be "
                f"different codes. List those that count as '{name}' there."
            )
        return alike

    def _key_categories(self, db: duckdb.DuckDBPyConnection, place: int) -> None:
        """Give each of a list's categories a key. Until now, a record's `unit` has held it."""
        keys = [key for (key,) in db.sql(f"SELECT key FROM codes WHERE list = {place}").fetchall()]
        found = db.sql(f"""
            SELECT id, name, records FROM units JOIN
                (SELECT unit AS id, count(*) AS records FROM records WHERE key IN {keys} GROUP BY 1)
            USING (id)""").df()
        # Each spelling weighs as its records do, so that the commonest is the one that is kept.
        weights = (1 + 1000 * found["records"] // max(found["records"].sum(), 1)).to_numpy(int)
        spelled = to_labels(found["name"].repeat(weights), warn=False).groupby(level=0).first()
        first = len(self.keys) + place * len(self.texts)
        new = pd.DataFrame({"key": first + found["id"], "list": place, "category": spelled})
        insert(db, "codes", new)
        db.execute(f"""UPDATE records SET key = {first} + unit, unit = NULL
            WHERE key IN {keys} AND unit IS NOT NULL""")
