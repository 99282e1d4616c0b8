"""The settings of a validation: who trains and who is tested, in each fold."""

from dataclasses import dataclass, field, replace

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from misscvae_lite.cprd import Cohort
from misscvae_lite.data.names import listed
from misscvae_lite.study import sides
from misscvae_lite.study.cohorts import entry_column
from misscvae_lite.study.plan import NEARLY, Horizon, events_by, round_down
from misscvae_lite.study.settings import Analysis
from misscvae_lite.study.sides import Impossible, Rows, Sides

TITLES = {
    "baseline": "Cross-validation",
    "unseen": "Unseen patterns",
    "shift": "Shift by region",
    "regions": "Each region left out",
    "temporal": "Later entrants",
    "external": "External validation",
}
_KEYS = {"baseline": "folds", "regions": "leave_out_regions"}  # where the study file's name differs
Fold = tuple[Rows, Rows]  # who trains, and who is tested


@dataclass(frozen=True, eq=False)
class Setting:
    """One kind of validation.

    Attributes:
        horizons: Those of the study that it reaches, and perhaps a shorter one for the rest.
        fold_names: The region that each fold tests, where regions are left out in turn.
        regions: Those to which it keeps, if not everyone takes part.
    """

    name: str
    description: str
    folds: list[Fold]
    horizons: list[Horizon] = field(default_factory=list)
    fold_names: list[str] = field(default_factory=list)
    regions: list[str] = field(default_factory=list)

    @property
    def title(self) -> str:
        return TITLES[self.name] + (f" in {listed(self.regions)}" if self.regions else "")

    @property
    def horizon(self) -> Horizon:
        """The last horizon. Integrated scores run from time zero to here."""
        return self.horizons[-1]

    @property
    def times(self) -> NDArray[np.float64]:
        """One fine grid for every method, up to the last horizon and through the earlier ones."""
        even = np.linspace(0, self.horizon.time, 101)
        return np.union1d(
            even, [h.time for h in self.horizons if not np.isclose(h.time, even).any()]
        )

    @property
    def elsewhere(self) -> bool:
        """Whether the tested people come from another place or time than those who train."""
        return self.name not in ("baseline", "unseen")

    @property
    def trained(self) -> Rows:
        """Everyone who trains a model in some fold."""
        return np.any([train for train, _ in self.folds], axis=0)

    @property
    def tests(self) -> list[Rows]:
        """Who is predicted in each fold."""
        return [test for _, test in self.folds]

    @property
    def tested(self) -> Rows:
        """Everyone who is predicted, each in exactly one fold."""
        return np.any(self.tests, axis=0)


def make_settings(
    cohort: Cohort, unit: str, analysis: Analysis, horizons: list[Horizon]
) -> dict[str, Setting]:
    """Build the baseline, and each other setting that the study file asks for."""
    asked = [name for name in TITLES if getattr(analysis, _KEYS.get(name, name), None)]
    made = {}
    for name in asked:
        try:
            setting = _split(name, cohort, analysis, horizons[-1])
            reached = _reached(cohort.y, unit, setting.folds, horizons, analysis.fewest)
        except Impossible as reason:
            raise ValueError(f"analysis.{_KEYS.get(name, name)}: {reason}") from None
        made[name] = replace(setting, horizons=reached)
    return made


def external_setting(cohort: Cohort, horizons: list[Horizon]) -> Setting:
    """The setting of a saved model: everyone is tested, and nobody trains."""
    everyone = np.ones(len(cohort.table), dtype=bool)
    description = "Everyone is scored, first by the risks as they came."
    return Setting("external", description, [(~everyone, everyone)], horizons)


def remedy_setting(cohort: Cohort, analysis: Analysis, horizons: list[Horizon]) -> Setting:
    """The folds on which a validation's remedies are judged, which are those of the baseline.

    There are no more of them than there are practices to keep together. One practice is divided.
    """
    practices = cohort.table[cohort.practice].nunique(dropna=False) if cohort.practice else 1
    together = analysis.keep_practices_together and practices > 1
    k = min(analysis.folds, practices) if together else analysis.folds
    changes = {"keep_practices_together": together, "folds": k, "cross_validate_in": []}
    analysis = analysis.model_copy(update=changes)
    description = f"{'Whole practices' if together else 'People'} were assigned to {k} folds"
    folds = _split("baseline", cohort, analysis, horizons[-1]).folds
    return Setting("external", f"{description}, the same for every remedy.", folds, horizons)


def draw_half(y: pd.DataFrame, size: int, horizon: Horizon, seed: list[int]) -> Rows:
    """Draw the people of one refit, which shows the stability of risks.

    Events are not balanced, since their number varies between samples too. A half with too few of
    them to fit, or with nobody followed to the horizon, is drawn again.
    """
    rng = np.random.default_rng(seed)
    while True:
        half = rng.permutation(len(y)) < size
        followed = y["duration"][half].max() >= NEARLY * horizon.time
        if followed and events_by(y[half], horizon.time) >= 3:
            return half


def _split(name: str, cohort: Cohort, analysis: Analysis, horizon: Horizon) -> Setting:
    if name == "regions":
        return _each_region(cohort, analysis)
    if name == "temporal" and analysis.temporal:
        column = entry_column(cohort, analysis)
        description, train, test = sides.by_calendar(cohort, column, analysis.temporal)
        return Setting(name, description, [(train, test)])
    if name == "unseen" and analysis.unseen:
        people = sides.by_pattern(cohort, analysis.unseen)
    elif name == "shift" and analysis.shift:
        people = sides.by_region(cohort, analysis.shift)
    else:
        everyone = np.ones(len(cohort.table), dtype=bool)
        description = "Everyone is scored once, by a model fitted to the other folds."
        people = Sides(description, everyone, everyone)
    regions = []
    if analysis.cross_validate_in and name != "shift":
        try:
            regions = sides.as_spelled(analysis.cross_validate_in, sides.regions_of(cohort))
        except Impossible as reason:
            raise ValueError(f"analysis.cross_validate_in: {reason}") from None
        people = sides.within(cohort, people, regions)
    folds = _folds(cohort, analysis, people, horizon)
    return Setting(name, people.description, folds, regions=regions)


def _each_region(cohort: Cohort, analysis: Analysis) -> Setting:
    regions = sides.regions_of(cohort)
    sizes = regions.value_counts(sort=False)
    names = list(sizes.index[sizes >= 2 * analysis.fewest])
    if len(names) < 2:
        raise Impossible(f"it needs two regions of {2 * analysis.fewest} people or more.")
    tests = [(regions == name).to_numpy() for name in names]
    description = "Each region is scored by a model fitted to all the others."
    if not regions.isin(names).all():
        description += " People in a very small region, or in none, go with the smallest other."
        smallest = names.index(sizes[names].idxmin())
        tests[smallest] = tests[smallest] | ~regions.isin(names).to_numpy()
    folds = [(~test, test) for test in tests]
    return Setting("regions", description, folds, fold_names=[str(name) for name in names])


def _folds(cohort: Cohort, analysis: Analysis, people: Sides, horizon: Horizon) -> list[Fold]:
    """Assign people, evenly by outcome, or whole practices to folds."""
    k, y, train, test = analysis.folds, cohort.y, people.train, people.test
    rng = np.random.default_rng(analysis.seed)
    outcome = np.where(y["duration"] <= horizon.time, y["event"], 0)
    shuffled = rng.permutation(len(y))
    in_strata = shuffled[np.lexsort([outcome[shuffled], train[shuffled], test[shuffled]])]
    fold = np.empty(len(y), dtype=int)
    fold[in_strata] = np.arange(len(y)) % k

    if analysis.keep_practices_together:
        if cohort.practice is None:
            raise ValueError("analysis.keep_practices_together needs data.practice. Name it.")
        practice = pd.factorize(cohort.table[cohort.practice], use_na_sentinel=False)[0]
        if np.isin(practice[test], practice[train]).any():
            # Even out the tested people. The others count a little, so that they are spread too.
            both = train | test
            fold[both] = _whole_practices(practice[both], test[both] + 1e-3, k, rng)
        else:  # as with two regions
            fold[train] = _whole_practices(practice[train], None, k, rng)
            if len(set(practice[test])) >= k:  # otherwise by person, as none of them trains anyway
                fold[test] = _whole_practices(practice[test], None, k, rng)
    return [(train & (fold != i), test & (fold == i)) for i in range(k)]


def _whole_practices(
    practice: NDArray[np.intp],
    weights: NDArray[np.floating] | None,
    k: int,
    rng: np.random.Generator,
) -> NDArray[np.int64]:
    """Return each person's fold. Each practice, roughly largest first, joins the smallest fold."""
    sizes = np.bincount(practice, weights)
    filled, home = np.zeros(k), np.zeros(len(sizes), dtype=int)
    for each in np.argsort(-sizes * rng.uniform(0.8, 1.2, len(sizes))):
        home[each] = filled.argmin()
        filled[home[each]] += sizes[each]
    return home[practice]


def _reached(
    y: pd.DataFrame, unit: str, folds: list[Fold], horizons: list[Horizon], fewest: int
) -> list[Horizon]:
    """Shorten the horizons, if need be, to a time that those who train and are tested reach."""
    too_few = Impossible("too few people, practices or events are left to train and to test.")
    if not all(train.any() and test.any() for train, test in folds):
        raise too_few
    tested = y[np.any([test for _, test in folds], axis=0)]
    end = min(
        tested["duration"].nlargest(fewest).min(),
        *(y["duration"][train].max() for train, _ in folds),
    )
    reached = [horizon for horizon in horizons if NEARLY * horizon.time <= end]
    if reached != horizons:
        # At the very end of follow-up, scores would rest on a handful of people.
        shorter = round_down(min(end, tested["duration"].quantile(0.8)) * (1 - 1e-9), unit)
        if not reached or shorter.time > 1.25 * reached[-1].time:
            reached.append(shorter)
    cases = events_by(tested, reached[-1].time)
    learned_from = min(events_by(y[train], reached[-1].time) for train, _ in folds)
    if not reached[-1].time or min(cases, len(tested) - cases) < fewest or learned_from < 5:
        raise too_few
    return reached
