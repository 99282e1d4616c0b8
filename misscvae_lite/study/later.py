"""The cohort's people at later consultations, with their rows built again on each of those days."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd

from misscvae_lite.cprd import Cohort
from misscvae_lite.data.outcomes import DAYS
from misscvae_lite.data.reading.frames import side_by_side
from misscvae_lite.study.curves import Places, gather, write_curves
from misscvae_lite.study.plan import NEARLY, Horizon, events_by, label_of
from misscvae_lite.study.settings import Analysis, read_time
from misscvae_lite.study.sides import Rows

AT_THE_INDEX = Horizon(0.0, "At the index")
#: Given some rows and times, their cumulative incidence: (causes, people, times).
PredictRows = Callable[[pd.DataFrame, np.ndarray], np.ndarray]


@dataclass(frozen=True, eq=False)
class Consultation:
    """Those who are still followed, free of the outcome and eligible, some time after the index.

    Attributes:
        since: That time, in days.
        table: Their rows on that day, indexed as the cohort's table is. Durations start then.
        horizons: Those of the study to which enough of them are followed.
    """

    since: Horizon
    table: pd.DataFrame
    horizons: list[Horizon]

    def among(self, people: Rows) -> Rows:
        """Which of some of the cohort's people are here."""
        is_here = np.zeros(len(people), dtype=bool)
        is_here[self.table.index] = True
        return people & is_here

    def write(self, folder: Path, people: Rows, name: str, predict: PredictRows) -> None:
        """Store one model's risks for some people, at each horizon, inside a job's folder."""

        def of_places(rows: Places) -> dict[str, np.ndarray]:
            return {name: predict(self.table.loc[rows], times)[:1]}

        times = np.array([horizon.time for horizon in self.horizons])
        write_curves(self._inside(folder), self.among(people), of_places, {name: ""})

    def read(self, folders: Sequence[Path], tests: Sequence[Rows]) -> dict[Horizon, pd.Series]:
        """Join what `write` stored for each fold's tested people: their risks at each horizon."""
        present = [self.among(test) for test in tests]
        (curves,) = gather(list(map(self._inside, folders)), present).values()
        people, risks = np.flatnonzero(np.any(present, axis=0)), curves.read()[0]
        return {
            horizon: pd.Series(risks[:, number], people, dtype=float)
            for number, horizon in enumerate(self.horizons)
        }

    def _inside(self, folder: Path) -> Path:
        return folder / f"later-{self.since.time:.0f}"


def times_since_index(analysis: Analysis) -> list[Horizon]:
    """Return `analysis.later` in whole days, earliest first. A bare number is in days."""
    found = {}
    for text in analysis.later:
        amount, unit = read_time(text)
        days = round(amount * DAYS[unit or "days"])
        if not 1 <= days <= 100 * DAYS["years"]:
            raise ValueError(f"analysis.later: '{text}' must lie between a day and 100 years.")
        found[days] = Horizon(float(days), label_of(amount, unit or "days"))
    return sorted(found.values())


def in_step(
    built: Cohort, cohort: Cohort, pooled: pd.DataFrame, spelling: Mapping[str, str]
) -> pd.DataFrame:
    """Return a later cohort's table as the study's own is: in its index, spelling and pooling.

    A blank stays one, even where the few at the index were filled, since by now they may be many.
    """
    places = pd.Index(cohort.table[cohort.id]).get_indexer(built.table[built.id])
    table = built.table.set_axis(places)[places >= 0].sort_index()
    columns = {spelling.get(name, name): table[name] for name in table.columns.drop(built.id)}
    for name, moved in pooled.dropna().groupby("column"):
        if (values := columns.get(str(name))) is not None:
            counted_as = dict(zip(moved["value"], moved["counted_as"], strict=True))
            columns[str(name)] = _recoded(values, counted_as)
    return side_by_side(columns, table.index)


def _recoded(values: pd.Series, new: Mapping[object, object]) -> pd.Series:
    recoded = values.astype(object).map(lambda value: new.get(value, value))
    return recoded.astype("category") if values.dtype == "category" else recoded.infer_objects()


def consultation(
    since: Horizon, table: pd.DataFrame, tested: Rows, horizons: list[Horizon], fewest: int
) -> Consultation:
    """Settle the horizons at which a later date can be scored, and stop if there is none."""
    y = table.loc[tested[table.index], ["duration", "event"]]

    def is_reached(horizon: Horizon) -> bool:
        followed = (y["duration"] >= NEARLY * horizon.time).sum()
        return bool(min(followed, events_by(y, horizon.time)) >= fewest)

    if not (reached := list(filter(is_reached, horizons))):
        raise ValueError(
            f"analysis.later: of those still in the cohort {since.label} after the index, fewer "
            f"than {fewest} are followed for another {horizons[0].label}, or have the outcome by "
            "then. Give an earlier date, or add another horizon to analysis.horizons."
        )
    return Consultation(since, table, reached)
