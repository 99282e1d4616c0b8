"""Divide a cohort into those who may train and those who are tested."""

from itertools import combinations_with_replacement
from typing import NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from misscvae_lite.cprd import Cohort
from misscvae_lite.data.names import find_column, listed, plain, suggest
from misscvae_lite.study.proposals import is_calendar
from misscvae_lite.study.settings import Shift, Temporal, Unseen

Rows = NDArray[np.bool_]


class Impossible(ValueError):
    """The cohort cannot support a setting."""


class Sides(NamedTuple):
    """Who may train and who is tested, with a sentence that says so."""

    description: str
    train: Rows
    test: Rows


def by_pattern(cohort: Cohort, unseen: Unseen) -> Sides:
    """Test the people with some patterns of missing tests, and train on the rest."""
    seen = cohort.X.notna()
    tests = [
        find_column(name, seen.columns, "analysis.unseen.tests: the cohort")
        for name in unseen.tests
    ]
    tests, numbers = list(dict.fromkeys(tests)), sorted(set(unseen.observed))
    if numbers and (not tests or numbers[-1] > len(tests)):
        raise Impossible("`observed` counts among `tests`. List at least that many tests.")
    if not numbers:
        tests, numbers = _about_a_fifth(seen[tests or cohort.tests], choose_tests=not tests)
    withheld = seen[tests].sum(axis=1).isin(numbers).to_numpy()
    how_many = " or ".join(map(str, numbers))
    if len(numbers) == numbers[-1] - numbers[0] + 1 > 2:
        how_many = f"{numbers[0]} to {numbers[-1]}"
    description = (
        f"People with {how_many} of these tests observed are kept out of "
        f"training, and only they are scored: {', '.join(tests)}."
    )
    return Sides(description, ~withheld, withheld)


def _about_a_fifth(seen: pd.DataFrame, choose_tests: bool) -> tuple[list[str], list[int]]:
    """Find the group of tests, and numbers observed of it, that come nearest to a fifth of people.

    Groups are of the tests most evenly split between observed and missing. Those near five tests
    are preferred, as are numbers short of none and all, so that training still sees both.
    """
    from_even = (seen.mean() - 0.5).abs()
    ranked = list(from_even[from_even < 0.5].sort_values().index)
    groups = [ranked[:n] for n in range(1, min(len(ranked), 10) + 1)]
    options = []
    for group in groups if choose_tests else [list(seen.columns)]:
        shares = np.bincount(seen[group].sum(axis=1), minlength=len(group) + 1) / len(seen)
        for low, high in combinations_with_replacement(np.flatnonzero(shares).tolist(), 2):
            share, at_an_end = shares[low : high + 1].sum(), low == 0 or high == len(group)
            if 0.05 <= share <= 0.4:
                cost = abs(share - 0.2) + 0.04 * at_an_end + 0.005 * abs(len(group) - 5)
                options.append((cost, group, list(range(low, high + 1))))
    if not options:
        raise Impossible("no group of patterns of missing tests holds about a fifth of people.")
    return min(options)[1:]


def by_region(cohort: Cohort, shift: Shift) -> Sides:
    """Train in some regions and test in others."""
    regions = regions_of(cohort)
    train, test = (as_spelled(side, regions) for side in (shift.train, shift.test))
    if set(train) & set(test):
        raise Impossible("a region is in both `train` and `test`. Keep it in one.")
    description = f"Models are fitted in {', '.join(train)} and scored in {', '.join(test)}."
    return Sides(description, regions.isin(train).to_numpy(), regions.isin(test).to_numpy())


def within(cohort: Cohort, people: Sides, names: list[str]) -> Sides:
    """Keep only those who live in some regions."""
    there = regions_of(cohort).isin(names).to_numpy()
    description = f"Only people in {listed(names)} take part. {people.description}"
    return Sides(description, people.train & there, people.test & there)


def as_spelled(names: list[str], regions: pd.Series) -> list[str]:
    """Return the names of regions as the cohort has them."""
    known = {plain(name): name for name in regions.cat.categories}
    for name in (name for name in names if plain(name) not in known):
        raise Impossible(
            f"the cohort has no region '{name}', or too few people there, so name others. "
            f"{suggest(name, known.values())}"
        )
    return [known[plain(name)] for name in names]


def regions_of(cohort: Cohort) -> pd.Series:
    """Each person's region."""
    if cohort.region is None:
        raise Impossible("the study file names no region column (data.region).")
    return cohort.table[cohort.region].astype("category")


def by_calendar(cohort: Cohort, column: str | None, temporal: Temporal) -> Sides:
    """Train on those who entered earlier, and test on the later: by default, the last third."""
    if column is None or not is_calendar(entry := cohort.table[column]):
        raise Impossible(
            "it needs the date or year of entry. Name a column with values such as 2012-04-01 or "
            "2012 as analysis.calendar_time."
        )
    start: pd.Timestamp | int
    if pd.api.types.is_datetime64_any_dtype(entry):
        entry = entry.dt.tz_localize(None)
        start = _first_day(entry, temporal.test_from)
        when = f"{start.day} {start:%B %Y}"
    elif temporal.test_from is None or temporal.test_from.isdigit():
        start = int(temporal.test_from or max(entry.quantile(2 / 3), entry.min() + 1))
        when = str(start)
    else:
        raise Impossible(f"column '{column}' holds years, so test_from must be a year.")
    known = entry.notna().to_numpy()
    later = (entry >= start).to_numpy(bool, na_value=False)
    earlier = known & ~later
    if not (earlier.any() and later.any()):
        side = "from" if earlier.any() else "before"
        first, last = (str(end)[:10].removesuffix(".0") for end in (entry.min(), entry.max()))
        raise Impossible(
            f"nobody entered {side} {when}. Column '{column}' runs from {first} to {last}. "
            "Give a test_from between them."
        )
    description = (
        f"A model is fitted to people who entered before {when}, with all their follow-up, and "
        "scored on those who entered later."
    )
    if entry.hasnans:
        description += " People whose time of entry is missing are in neither group."
    return Sides(description, earlier, later)


def _first_day(entry: pd.Series, test_from: str | None) -> pd.Timestamp:
    """The day from which entrants are tested. A default starts a month, to be no patient's own."""
    if test_from is None:
        # Where most people enter on the day that the study opens, all the others are tested.
        second_month = entry.min().to_period("M") + 1
        two_thirds = pd.Timestamp(str(entry.quantile(2 / 3))).to_period("M")
        return max(two_thirds, second_month).start_time
    try:
        return pd.Timestamp(test_from)
    except ValueError:
        raise Impossible(f"there is no date {test_from}. Write it year first.") from None
