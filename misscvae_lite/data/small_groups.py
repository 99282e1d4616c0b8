"""Pool a table's small groups, once, before anything is fitted to it or said of it.

Afterwards no level, value of a scale, set of blanks or competing event has fewer people than the
threshold. Nothing that is made from the pooled table can depend on how many there were, or on
whether there were any. So no later step needs to blur a count.
"""

import re
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from misscvae_lite.data.kinds import FEW_VALUES, Tally
from misscvae_lite.data.labels import spelled

RARE = "Rare categories"
MANY = 4  # times the threshold: so many people are too many to be counted with others
COUNTS = range(7)  # beside the two values of a flag these may be a count, but 7 to 9 are codes
SEVERAL = 5  # rare values: a mean and a variance cannot tell how many people have each of so many


def pool_column(column: pd.Series, threshold: int) -> pd.Series:
    """Return a column with no rare level, no rare value of a scale, and no handful of blanks.

    Whatever is not a number is taken for a category. A threshold of 0 pools nothing.
    """
    if not threshold or not _n_recorded(column):
        return column
    if not pd.api.types.is_numeric_dtype(column):
        column = _pool_levels(column, threshold)
    elif tally := _tally_of_scale(column, threshold):
        column = _pool_values(column, tally, threshold)
    n_recorded = _n_recorded(column)
    if n_recorded < threshold:  # so few have the test that nobody does
        return pd.Series(np.nan, column.index, name=column.name)
    if 0 < len(column) - n_recorded < threshold:
        column = column.fillna(usual_value(column, threshold))
    return column


def _n_recorded(column: pd.Series) -> int:
    return len(column) - int(np.count_nonzero(pd.isna(column.array)))


def pool_events(event: NDArray[np.int64], threshold: int) -> NDArray[np.int64]:
    """Count a rare competing event with the commonest that is not rare, or else as censoring."""
    counts = pd.Series(event[event > 1]).value_counts().sort_index()
    common = counts[counts >= threshold]
    is_rare = np.isin(event, counts.index.difference(common.index))
    return np.where(is_rare, common.index[int(common.argmax())] if len(common) else 0, event)


def is_scale(numbers: pd.Series, threshold: int) -> bool:
    """Whether numbers are a flag, a score or a count, and not a measurement."""
    return _tally_of_scale(numbers, threshold) is not None


def _tally_of_scale(numbers: pd.Series, threshold: int) -> Tally | None:
    """Count the values of a scale. Its first rows tell most measurements, which get no count."""
    if len(Tally.of(numbers.iloc[:1000]).values) > FEW_VALUES:
        return None
    tally = Tally.of(numbers)
    return tally if counts_a_scale(tally, threshold) else None


def counts_a_scale(tally: Tally, threshold: int) -> bool:
    """A measurement has over 20 different values or, where few people had it, many rare ones."""
    values, people = tally
    if len(values) > FEW_VALUES:
        return False
    rare, is_whole = people[people < threshold], (values.astype(float) % 1 == 0).all()
    enough = min(MANY * threshold, people.sum() / 2) if is_whole else threshold
    return not (len(rare) >= SEVERAL and rare.sum() >= enough)


def usual_value(column: pd.Series, threshold: int) -> Any:
    """The median of a measurement, or else the commonest value."""
    if pd.api.types.is_numeric_dtype(column) and not is_scale(column, threshold):
        return column.quantile(0.5, interpolation="lower")
    return column.value_counts().sort_index().idxmax()


def positions(column: pd.Series) -> dict[Any, float]:
    """Where each level lies, if the levels have an order, as 1, 2 and 3+ do.

    A scale may have one level, such as Unknown, that lies nowhere.
    """
    if isinstance(column.dtype, pd.CategoricalDtype) and column.cat.ordered:
        return {level: place for place, level in enumerate(column.cat.categories) if level != RARE}
    levels = [level for level in column.dropna().unique() if level != RARE]
    found = {}
    for level in levels:
        if number := re.search(r"-?\d+\.?\d*", spelled(level)):
            found[level] = float(number[0]) - 1e-6 * str(level).startswith("<")  # <5 before 5 to 9
    return found if len(found) >= max(2, len(levels) - 1) else {}


def _pool_values(numbers: pd.Series, tally: Tally, threshold: int) -> pd.Series:
    """Move each rare value to the nearest common one. If there is none, it is blank.

    Rare values at one end that are enough between them become the next step, as 2 and 3 become
    "2 or more". Where the common values show no step, as with a dose that most do not take, they
    become the nearest of them.
    """
    is_rare = tally.people < threshold
    if not is_rare.any():
        return numbers
    common, rare = tally.values[~is_rare], pd.Series(tally.people[is_rare], tally.values[is_rare])
    if not len(common):
        return pd.Series(np.nan, numbers.index, name=numbers.name)
    joins = {x: common[np.abs(common.astype(float) - x).argmin()] for x in rare.index}
    step = np.diff(common).min() if len(common) > 1 else 1
    for end, direction in (common[0], -1), (common[-1], 1):
        tail = rare[direction * (rare.index.astype(float) - end) > 0]
        if tail.sum() >= threshold:
            is_a_count = len(common) > 1 or tail.index.isin(COUNTS).all()
            nearest = tail.index[0 if direction > 0 else -1]
            joins |= dict.fromkeys(tail.index, end + direction * step if is_a_count else nearest)
    pooled = numbers
    for value, joined in joins.items():
        pooled = pooled.mask((numbers == value).to_numpy(bool, na_value=False), joined)
    return pooled


def _pool_levels(labels: pd.Series, threshold: int) -> pd.Series:
    """Count each rare level with its nearest common neighbour, or else with the commonest level.

    Where rare levels hold many people between them, they become one level of their own. They never
    join the blanks, whose number other tables give.
    """
    column = labels.astype("category")
    levels_in_use, people = Tally.of(column)
    if len(levels_in_use) < len(column.cat.categories):
        column = column.cat.remove_unused_categories()
    counts = pd.Series(people, pd.Index(levels_in_use, dtype=object))
    common = counts[(counts >= threshold) & (counts.index != RARE)]
    rare = counts.drop(common.index)
    if rare.empty:
        return column
    joins: dict[Any, Any]
    if common.empty or rare.sum() >= MANY * threshold:
        joins = dict.fromkeys(rare.index, RARE)
    else:
        place = positions(column)
        neighbours = sorted(
            (level for level in common.index if level in place), key=place.__getitem__
        )
        joins = dict.fromkeys(rare.index, common.idxmax())
        for level in rare.index:
            if neighbours and level in place:
                distances = [abs(place[other] - place[level]) for other in neighbours]
                joins[level] = neighbours[np.argmin(distances)]
    levels = pd.Index(list(dict.fromkeys([*common.index, *joins.values()])), dtype=object)
    new_codes = levels.get_indexer(counts.index.map(lambda x: joins.get(x, x)))
    codes = np.append(new_codes, -1)[column.cat.codes]  # a blank's code is -1
    pooled = pd.Categorical.from_codes(codes, levels, column.cat.ordered)
    return pd.Series(pooled, column.index, name=column.name)


def moved(before: pd.Series, after: pd.Series) -> pd.Series:
    """Who was given another value."""
    if before.equals(after):  # which is quick, and true of most columns
        return pd.Series(False, before.index)
    if before.dtype == after.dtype == float:
        return before.ne(after) & (before.notna() | after.notna())
    (old_places, old), (new_places, new) = pd.factorize(before), pd.factorize(after)
    place = {value: number for number, value in enumerate(new)}
    # A blank's place is -1, and no row's is -2.
    if_unmoved = np.array([*(place.get(value, -2) for value in old), -1])
    return pd.Series(if_unmoved[old_places] != new_places, before.index)


def what_was_pooled(before: pd.DataFrame, after: pd.DataFrame) -> pd.DataFrame:
    """List each `column`, old `value`, its `people` and what it is `counted_as`. It is private."""
    rows = []
    for name in after.columns:
        if (people := moved(before[name], after[name])).any():
            pairs = pd.DataFrame(
                {"old": before[name][people], "new": after[name][people]}, dtype=object
            )
            counts = pairs.value_counts(dropna=False, sort=False).reset_index().to_numpy(object)
            rows += [(name, value, count, now) for value, now, count in counts]
    return pd.DataFrame(rows, columns=["column", "value", "people", "counted_as"], dtype=object)


def pooling_note(pooled: pd.DataFrame, threshold: int) -> str:
    """Say in one line what `what_was_pooled` lists. Its counts are exact, so it is private too."""

    def called(value: Any) -> str:
        return "blank" if pd.isna(value) else spelled(value)

    parts = []
    for name, column in pooled.groupby("column", sort=False):
        if column["counted_as"].nunique() > 3:  # as where a formula was worked out again
            parts.append(f"in '{name}', the values of {column['people'].sum():,} people")
            continue
        for now, own in column.groupby("counted_as", dropna=False, sort=False):
            values = ", ".join(map(called, own["value"][:3])) + " and others" * (len(own) > 3)
            parts.append(f"in '{name}', {values} ({own['people'].sum():,}) as {called(now)}")
    return f"Groups of under {threshold} people are counted with others: {'; '.join(parts)}."
