"""Predicted curves, which are kept on disk in blocks of people and read only as far as needed.

Those of a million people, for one method and one cause, would fill 400 MB.
"""

import json
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Self

import numpy as np
from numpy.typing import NDArray

from misscvae_lite.model.records import chunks
from misscvae_lite.study.sides import Rows

BLOCK = 50_000  # people
NOTES = "notes.json"
Places = NDArray[np.intp]
#: Given some rows of the cohort, each name's cumulative incidence: (causes, people, times).
Predict = Callable[[Places], Mapping[str, NDArray[np.floating]]]


@dataclass(frozen=True)
class Curves:
    """The cumulative incidence of so many `people`, and what a reader should know of it.

    Each of the `blocks` is some people's places, and an array or its file: (causes, times, people).
    """

    blocks: list[tuple[Places, Path | NDArray[np.floating]]]
    people: int
    note: str = ""

    @classmethod
    def of(cls, values: NDArray[np.floating]) -> Self:
        """Take curves that are in memory: (causes, people, times)."""
        people = values.shape[1]
        return cls([(np.arange(people), values.transpose(0, 2, 1))], people)

    def read(self, times: slice = slice(None), causes: slice = slice(None)) -> NDArray[np.floating]:
        """Return some of the times and causes, as an array (causes, people, times)."""
        found = np.empty(0)
        for number, (places, source) in enumerate(self.blocks):
            block = np.load(source, mmap_mode="r") if isinstance(source, Path) else source
            block, kept = block[causes, times], places >= 0
            if number == 0:
                found = np.empty((len(block), self.people, block.shape[1]), block.dtype)
            block = block if kept.all() else block[..., kept]
            found[:, places[kept]] = block.transpose(0, 2, 1)
        return found

    def ends_as(self, other: Self) -> bool:
        """Whether everyone's risks at the last time are the same in both."""
        ours, theirs = (each.read(times=slice(-1, None)) for each in (self, other))
        return np.array_equal(ours, theirs, equal_nan=True)

    def take(self, rows: Places) -> Self:
        """Keep these people, in this order. The place of any other becomes -1."""
        new_place = np.full(self.people + 1, -1)  # the last entry keeps a place of -1 as it is
        new_place[rows] = np.arange(len(rows))
        blocks = [(new_place[places], source) for places, source in self.blocks]
        return replace(self, blocks=blocks, people=len(rows))


def write_curves(folder: Path, people: Rows, predict: Predict, notes: Mapping[str, str]) -> None:
    """Predict some of the cohort, a block at a time, for each name in `notes`.

    A name that `predict` leaves out has the curves of the first.
    """
    rows = np.flatnonzero(people)
    write_notes(folder, notes)
    for number, block in enumerate(chunks(len(rows), BLOCK)):
        for name, values in predict(rows[block]).items():
            by_time = np.ascontiguousarray(values.transpose(0, 2, 1), dtype=np.float32)
            np.save(folder / f"{name}-{number}.npy", by_time)


def write_notes(folder: Path, notes: Mapping[str, str]) -> None:
    folder.mkdir()
    (folder / NOTES).write_text(json.dumps(notes), encoding="utf-8")


def read_notes(folder: Path) -> dict[str, str]:
    return dict(json.loads((folder / NOTES).read_text(encoding="utf-8")))


def gather(folders: Sequence[Path], tests: Sequence[Rows]) -> dict[str, Curves]:
    """Put each fold's stored predictions in their places, among all the people who are tested."""
    tested, notes = np.any(tests, axis=0), [read_notes(folder) for folder in folders]
    places, first = [np.flatnonzero(test[tested]) for test in tests], next(iter(notes[0]))
    found = {}
    for name in notes[0]:
        blocks: list[tuple[Places, Path | NDArray[np.floating]]] = []
        for folder, own in zip(folders, places, strict=True):
            stored_as = name if (folder / f"{name}-0.npy").exists() else first
            for number, block in enumerate(chunks(len(own), BLOCK)):
                blocks.append((own[block], folder / f"{stored_as}-{number}.npy"))
        found[name] = Curves(blocks, int(tested.sum()), _over_folds([n[name] for n in notes]))
    return found


def _over_folds(notes: list[str]) -> str:
    """Join the folds' notes, and say so where they do not hold for every fold."""
    text = " In others: ".join(dict.fromkeys(filter(None, notes)))
    if len(set(notes)) == 1:
        return text
    return f"In some folds: {text}" + " In the rest it was adapted." * ("" in notes)
