"""Write made-up lives as an extract of CPRD Aurum or GOLD, with the dirt of a real one."""

import os
import shutil
import zipfile
from pathlib import Path
from typing import Literal

import numpy as np
import pandas as pd

from misscvae_lite.cprd.readers.extract import SYNTHETIC
from misscvae_lite.cprd.synthetic import aurum, care, gold, lives, recording
from misscvae_lite.cprd.synthetic.truth import true_cohort
from misscvae_lite.files import atomic_path

SET_SIZE = 20_000  # patients; each set is made and written alone, so memory stays flat
DATABASES = {"aurum": aurum, "gold": gold}
IN_THREE_PARTS = ("Observation", "Clinical")


def write_synthetic_extract(
    folder: str | os.PathLike[str],
    n_patients: int = 5000,
    seed: int = 0,
    format: Literal["aurum", "gold"] = "aurum",
) -> pd.DataFrame:
    """Write `extract/` and `codelists/` into `folder`, and return the true cohort of cvd.yml.

    It also writes `dictionary.csv`, which labels the codelists, unless there is one.
    Every patient, code and effect is made up. The extract is rich in older people with diabetes.
    A seed gives the same lives in either `format`, and the codelists serve both.
    """
    if n_patients < 1:
        raise ValueError(f"n_patients must be at least 1, not {n_patients}.")
    if format not in DATABASES:
        raise ValueError(f"format must be 'aurum' or 'gold', not {format!r}.")
    targets, database = (Path(folder, "extract"), Path(folder, "codelists")), DATABASES[format]
    for target in filter(Path.exists, targets):
        raise FileExistsError(f"{target} already exists. Choose another folder.")
    rng, clerk = np.random.default_rng(seed).spawn(2)  # the lives, and how they are written down
    sites, cohorts = lives.practices(rng), []
    with atomic_path(targets[0]) as extract, atomic_path(targets[1]) as codelists:
        for name, table in database.LOOKUPS.items():
            _write(table, extract / "Lookups" / f"{name}.txt")
        for name, table in recording.codelists().items():
            _write(table, codelists / f"{name}.csv", ",")
        for number, first in enumerate(range(0, n_patients, SET_SIZE), start=1):
            made = _lives(first, min(SET_SIZE, n_patients - first), sites, rng)
            cohorts.append(true_cohort(made))
            for name, table in database.tables(made, sites, clerk).items():
                table = table.reindex(columns=database.COLUMNS[name].split(), fill_value="")
                stem = extract / f"set{number}" / f"{SYNTHETIC}{number}_Extract_{name}"
                _write_parts(table, stem, 3 if name in IN_THREE_PARTS else 1)
            for name, table in recording.linked(made.people, rng).items():
                _write(table, extract / "Linked" / f"{name}_{number}.txt")
    if not (dictionary := Path(folder, "dictionary.csv")).exists():
        with atomic_path(dictionary) as scratch:
            shutil.copyfile(Path(__file__).with_name(dictionary.name), scratch)
    return pd.concat(cohorts, ignore_index=True)


def _lives(first: int, n: int, sites: pd.DataFrame, rng: np.random.Generator) -> care.Lives:
    people = lives.lives(n, sites, rng)
    serial = 91 * 10**12 + first + people.index.to_series()
    people["patid"] = serial.astype(str) + people["pracid"].astype(str)
    results = recording.with_units(care.results(people, rng), rng)
    return care.Lives(people, results, care.issues(people, rng), care.consultations(people, rng))


def _write_parts(table: pd.DataFrame, stem: Path, count: int) -> None:
    for part, rows in enumerate(np.array_split(np.arange(len(table)), count), start=1):
        _write(table.iloc[rows], Path(f"{stem}_{part:03d}.{'zip' if part == 3 else 'txt'}"))


def _write(table: pd.DataFrame, path: Path, separator: str = "\t") -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    content = table.to_csv(sep=separator, index=False, lineterminator="\r\n").encode("latin-1")
    if path.suffix != ".zip":
        path.write_bytes(content)
        return
    with zipfile.ZipFile(path, "w") as archive:
        archive.writestr(zipfile.ZipInfo(f"{path.stem}.txt"), content, zipfile.ZIP_DEFLATED, 1)
