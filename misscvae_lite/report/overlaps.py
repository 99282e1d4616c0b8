"""Find the people whom only a few events set apart from some other group in the report.

Two figures for such groups would, by their difference, count those few. Every group that a report
can show is settled when the study opens, so the answer never depends on what has been shown so far.
"""

from collections.abc import Callable, Sequence
from weakref import WeakKeyDictionary

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from misscvae_lite.study.plan import Horizon
from misscvae_lite.study.predictions import AtHorizon

SOON_SEEN = 5000  # people, who show most of the groups that any number would


class Overlaps:
    """Knows a study's horizons, and its breakdowns: the `codes` of everyone's group in each.

    `on_any_day` gives those who are counted at each horizon, at the index and at later dates.
    """

    def __init__(
        self,
        everyone: Callable[[Horizon], AtHorizon],
        horizons: Sequence[Horizon],
        codes: Sequence[np.ndarray],
        people: int,
        least: int,
        on_any_day: Callable[[], list[AtHorizon]],
    ) -> None:
        self.everyone, self.horizons, self.least = everyone, horizons, least
        self.codes, self.people, self.on_any_day = codes, people, on_any_day
        self._known: WeakKeyDictionary[AtHorizon, bool] = WeakKeyDictionary()

    def tell(self, at: AtHorizon) -> bool:
        """Whether counts of these people would tell of a few, beside those of another group."""
        if self.least and at not in self._known:
            is_later = at.since is not None and at.since.time > 0
            near_others = self._near_another_day if is_later else self._near_a_whole_group
            signs = self._changed_for_a_few, self._near_a_later_horizon, near_others
            self._known[at] = any(sign(at) for sign in signs)
        return self._known.get(at, False)

    def settle_together(self, whole: AtHorizon, parts: list[AtHorizon]) -> None:
        """Withhold all the parts of a whole, or none: each is the whole less the others."""
        if any(map(self.tell, [whole, *parts])):
            self._known.update(dict.fromkeys(parts, True))

    def _changed_for_a_few(self, at: AtHorizon) -> bool:
        """Whether their risks are others of the report, but for people with few events."""
        if at.changed is None:
            return False
        had = at.had.to_numpy()[at.people.index.isin(at.changed)]
        return not len(had) or self._few(had)

    def _near_a_later_horizon(self, at: AtHorizon) -> bool:
        later = [horizon.time for horizon in self.horizons if horizon.time > at.horizon.time]
        return any(events_between(at, at.horizon.time, time) < self.least for time in later)

    def _near_another_day(self, at: AtHorizon) -> bool:
        """Whether a later consultation's people, or its events, are another's but for a few.

        Its events lie between two times since the index. Where the report also counts the events
        by each of those times, it tells how many fell to people who are no longer here.
        """
        assert at.since
        start, end = at.since.time, at.since.time + at.horizon.time
        is_here, is_a_case = self._marked(at.people.index), self._marked(at.people.index[at.had])
        for other in self.on_any_day():
            if other.since is None or other.since.time > start:
                continue
            has_left = ~is_here[other.people.index]
            differences = [(other.had & has_left).sum(), (~other.had & has_left).sum()]
            differences.append((is_a_case != self._marked(other.people.index[other.had])).sum())
            if self._is_counted(other, start) and self._is_counted(other, end):
                ended = other.since.time + other.people["duration"]
                between = (other.people["event"] == 1) & ended.between(start, end, "right")
                differences.append((between & has_left).sum())
            if any(0 < people < self.least for people in differences):
                return True
        return False

    def _is_counted(self, at: AtHorizon, time: float) -> bool:
        """Whether the report may give these people's events by about this time since the index.

        At the index it gives their total too, and their risk at each tenth of a horizon.
        """
        assert at.since
        shown = [horizon.time for horizon in self.horizons]
        if not at.since.time:
            shown += [np.inf, *np.linspace(0, at.horizon.time, 11)]
        return any(events_between(at, time - at.since.time, each) == 0 for each in shown)

    def _near_a_whole_group(self, at: AtHorizon) -> bool:
        """Whether they are all but a few of the cohort, or of some groups of one breakdown."""
        everyone = self.everyone(at.horizon)
        members, people = at.people.index.to_numpy(), everyone.people.index.to_numpy()
        is_outside = ~self._marked(members)[people]
        outsiders, had = people[is_outside], everyone.had.to_numpy()[is_outside]
        if self._few(had):
            return True
        if at.group is not None and self._few(had[self._marked(at.group.to_numpy())[outsiders]]):
            return True
        for codes in self.codes if len(outsiders) else []:
            has_a_member = np.zeros(int(codes.max()) + 1, dtype=bool)
            has_a_member[codes[members[:SOON_SEEN]]] = True
            if not has_a_member.all():
                has_a_member[codes[members]] = True
            # If every group has a member, its outsiders are those who were judged above.
            if not has_a_member.all() and self._few(had[has_a_member[codes[outsiders]]]):
                return True
        return False

    def _marked(self, rows: np.ndarray | pd.Index) -> NDArray[np.bool_]:
        marks = np.zeros(self.people, dtype=bool)
        marks[rows] = True
        return marks

    def _few(self, had: NDArray[np.bool_]) -> bool:
        """Whether there are some such people, with few events or few without one."""
        return len(had) > 0 and min(had.sum(), (~had).sum()) < self.least


def events_between(at: AtHorizon, start: float, end: float) -> int:
    """How many of these people had the outcome after one time, and by another."""
    duration = at.people["duration"][at.people["event"] == 1]
    return int(duration.between(min(start, end), max(start, end), "right").sum())
