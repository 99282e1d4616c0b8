"""The study's codes, and which of the codes written in an extract are among them."""

from collections.abc import Collection, Mapping, Sequence
from functools import cached_property
from pathlib import Path

import pandas as pd

from misscvae_lite.cprd.readers import spellings
from misscvae_lite.cprd.readers.codelists import (
    HOSPITAL,
    CodelistColumns,
    list_names,
    read_codelist,
    stem,
    unrounded,
)
from misscvae_lite.cprd.readers.loading import DATE, RESULT, Match
from misscvae_lite.cprd.readers.source import Request
from misscvae_lite.data.names import plain, suggest


class Codes:
    """A table with a `key`, `list`, `system`, `code`, `category` and `carries` for each code."""

    def __init__(self, request: Request) -> None:
        self.request = request
        self.rows: list[tuple[int, str, str, str | None, int]] = []
        self.files: dict[str, Path] = {}  # where each listed code came from
        self.seen: set[str] = set()  # the extract's codes that passed a sieve

    @property
    def table(self) -> pd.DataFrame:
        columns = ["list", "system", "code", "category", "carries"]
        return pd.DataFrame(self.rows, columns=columns).rename_axis("key").reset_index()

    def add(self, name: str, system: str, code: str, category: str | None = None) -> None:
        carries = RESULT if name in self.request.tests else DATE
        self.rows.append((self.request.names.index(name), system, code, category, carries))

    def systems(self, names: Collection[str] | None = None) -> set[str]:
        """Return the coding systems that these names use, or that any does."""
        chosen = self.request.names if names is None else names
        return {system for place, system, *_ in self.rows if self.request.names[place] in chosen}

    def read(
        self,
        folder: Path,
        systems: Sequence[str],
        columns: Mapping[str, CodelistColumns],
        optional: Collection[str],
    ) -> list[str]:
        """Add each name's codes in `systems` and ICD-10, and return notes on any others.

        An `optional` name may have no codes.
        """
        notes = []
        request = self.request
        files = {file: names for file in sorted(folder.glob("*")) if (names := list_names(file))}
        headings = {plain(name): chosen for name, chosen in columns.items()}
        for name in columns:
            if not any(plain(name) in names for names in files.values()):
                hint = suggest(name, [stem(file) for file in files])
                raise ValueError(
                    f"{request.file}: data.codelist_columns: no codelist is named '{name}'. {hint}"
                )
        for name in request.names:
            where = f"{request.file}: {request.keys.get(name, 'data.codelists')}"
            wanted = plain(name)
            found = [file for file, names in files.items() if wanted in names]
            found = [file for file in found if plain(stem(file)) == wanted] or found
            if not found and name not in optional:
                hint = suggest(name, [stem(file) for file in files]) or "Check data.codelists."
                raise ValueError(f"{where}: {folder} has no codelists named '{name}'. {hint}")
            listed: dict[tuple[str, str], str | None] = {}
            copies: dict[str, set[tuple[str, str]]] = {}
            for file in found:
                chosen = headings.get(plain(stem(file)), headings.get(plain(name)))
                codes = read_codelist(file, systems, name in request.categories, chosen)
                held = set(zip(codes["system"], codes["code"], strict=True))
                if copies.setdefault(plain(stem(file)), held) != held:
                    raise ValueError(
                        f"{where}: {folder} has two codelists named '{name}'. Keep one."
                    )
                for system, code, category in codes.itertuples(index=False):
                    listed.setdefault((system, code), category)
                    self.files[code] = file
            own = {system for system, _ in listed} - set(HOSPITAL)
            if own and not own & set(systems) and name not in optional:
                raise ValueError(
                    f"{where}: the codelist '{name}' has another database's codes "
                    f"({', '.join(sorted(own))}), and none headed {' or '.join(systems)}. Use the "
                    "list for this database, or name the column to use in data.codelist_columns."
                )
            unused = {system for system, _ in listed} - set(CodelistColumns.model_fields)
            if unused and all(system in unused for system, _ in listed) and name not in optional:
                raise ValueError(
                    f"{where}: the codelist '{name}' has only {', '.join(sorted(unused))} codes, "
                    f"which no file here holds. Add its codes headed {systems[0]} or icd10, or "
                    "take it out of the study."
                )
            if unused:
                notes.append(f"The {', '.join(sorted(unused))} codes of '{name}' were not used.")
            for (system, code), category in listed.items():
                if system in (*systems, "icd10"):
                    self.add(name, system, code, category)
        return notes

    def matching(self, system: str) -> Match:
        """Return a match for codes that must be the same as one of a system's."""

        def match(written: pd.Series, path: Path) -> pd.DataFrame:
            codes = spellings.ids(written, path)
            self.seen.update(codes.dropna())
            return self.among(system, written, codes)

        return match

    def icd(self, written: pd.Series, path: Path) -> pd.DataFrame:
        """An ICD-10 code matches each listed code that it begins with."""
        codes = written.str.strip().str.upper().str.replace(".", "", regex=False)
        found = [self.among("icd10", written, codes.str[:n]) for n in range(1, 7)]
        # Where a list has both I21 and I21.9, a diagnosis is still one record.
        return pd.concat(found[::-1]).drop_duplicates(["written", "list"])

    def among(self, system: str, written: pd.Series, codes: pd.Series) -> pd.DataFrame:
        """Return the rows of a system whose code is in `codes`, each with how it was `written`."""
        pairs = pd.DataFrame({"written": written.to_numpy(object), "code": codes.to_numpy(object)})
        table = self.table.astype({"code": object})
        return pairs.dropna().merge(table[table["system"] == system])

    @cached_property
    def unrounded(self) -> dict[str, str]:
        """For each unlisted code that could have been rounded to a listed one, that one."""
        pairs = ((true, code) for code in self.files for true in unrounded(code))
        return {true: code for true, code in pairs if true not in self.files}

    def sieve(self, system: str) -> list[str]:
        """Return the codes of a system that are worth finding in the extract."""
        return [code for _, kind, code, *_ in self.rows if kind == system] + list(self.unrounded)

    def refuse_rounded(self) -> None:
        """Stop at a listed code that is not in the extract, but is a rounding of one that is."""
        for true, code in self.unrounded.items():
            if true in self.seen and code not in self.seen:
                raise ValueError(
                    f"{self.files[code]}: the code {code} is in no record, but {true} is, which "
                    "becomes it in a spreadsheet or a float. Fetch the list again, as text."
                )
