"""Several rows for one person. They would fall on both sides of a split, and flatter any model.

Identical rows pass, since `data.copies` merges them. Where no id is left, the outcome tells one
person from a matched set, a household or an area: their members also share predictors, but only
a person's own rows share the event, and the moment at which it came.
"""

import re
from collections.abc import Iterator, Sequence

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy.special import bdtr, pdtr

from misscvae_lite.data.copies import digests, groups
from misscvae_lite.data.names import listed, words_of
from misscvae_lite.data.outcomes import DAYS, LIFETIME
from misscvae_lite.refusals import Refusal

ONE_ROW_EACH = (
    "Keep one row per person, such as the first. To judge a model at later visits, build the "
    "cohort from dated records, and set analysis.later."
)
_PERSON_ID = re.compile(
    r"(pat|patient|pt|person|participant|subj|usubj|subject|individual|nhs)[\W_]?"
    r"(id|no|num|number|code)|[\W_]?id|patient|person|participant|subject|mrn|seqn|eid|pid",
    re.IGNORECASE,
)
_CLOCKS = {"age", "year", "day", "month", "time", "visit", "landmark", "lm"}
PROBES, P_VALUE = 200, 1e-7  # the rows with an event whose likeness is sought
MARGINS = (2, 5, 10)  # by which one match is better than another, in logs of their chance
SLICE, MOST_CASES = 4_000, 10_000  # rows
MANY_VALUES = 50

Columns = Sequence[pd.Series | NDArray]


def differing_repeats(ids: pd.Series, columns: Columns) -> NDArray[np.bool_]:
    """Mark each row whose id an earlier row has, unless it is a copy of that row."""
    repeats = (ids.duplicated() & ids.notna()).to_numpy()
    if not repeats.any():
        return repeats
    return repeats & ~pd.Series(digests([ids, *columns], len(ids))).duplicated().to_numpy()


def names_a_person(column: pd.Series) -> bool:
    """Whether a column is named as a person's id is, and not as a practice's or a matched set's."""
    return bool(_PERSON_ID.fullmatch(str(column.name))) and column.nunique() >= 10


def refuse_repeated_id(
    ids: pd.Series, X: pd.DataFrame, duration: NDArray, event: NDArray, declared: bool
) -> None:
    """Stop where rows that differ in a predictor or in their outcome have the same id."""
    columns: Columns = [*(X[name] for name in X.columns), duration, event]
    if (repeats := differing_repeats(ids, columns)).any():
        raise Refusal(
            lambda say: (
                f"Column {ids.name!r} repeats an id in rows that differ: {repeats.sum():,} of "
                f"{len(ids):,} differ from an earlier row of the same person. {ONE_ROW_EACH}"
                + f" If it identifies a group of people, and no person, {say.vouch}."
                * (not declared)
            )
        )


def refuse_shared_outcome(column: pd.Series, duration: NDArray, event: NDArray) -> None:
    """Stop where the rows that share a value all end alike, as those of neighbouring values do not.

    Such a column is an id, or is as good as one, as an age to the day is in a small cohort.
    """
    if column.dtype.kind in "iuf":
        values = column.to_numpy(float, na_value=np.nan)
    else:
        values = np.where(column.isna(), np.nan, pd.factorize(column)[0])
    some = np.sort(values[:: 1 + len(values) // SLICE])
    some = some[~np.isnan(some)]
    if (np.diff(some) > 0).sum() < MANY_VALUES:
        return
    # The rows with middling values are enough.
    middle, reach = len(some) // 2, max(MANY_VALUES, SLICE * len(some) // len(values) // 2)
    low, high = some[max(middle - reach, 0)], some[min(middle + reach, len(some) - 1)]
    rows = np.random.default_rng(0).permutation(np.flatnonzero((low <= values) & (values <= high)))
    rows = rows[np.argsort(values[rows], kind="stable")]
    starts = np.flatnonzero(np.diff(values[rows], prepend=-np.inf))[:-1]
    one, other = rows[starts], rows[starts + 1]  # two rows of each value
    is_pair = (values[one] == values[other]) & (duration[one] != duration[other])
    one, other = one[is_pair], other[is_pair]
    unlike = (event[one] != event[other]).sum()
    by_chance = (event[one][1:] != event[other][:-1]).sum()
    if unlike <= by_chance / 5 and pdtr(unlike, by_chance) < P_VALUE:
        raise _same_people(f"rows that share their value of {column.name!r} also share their event")


def refuse_same_people(
    table: pd.DataFrame, duration: NDArray, event: NDArray, unit: str | None
) -> None:
    """Stop where rows of these typed predictors are one person's, well beyond chance."""
    cases = np.flatnonzero(event > 0)
    if not (len(cases) and len(table.columns)):
        return
    for clock, moment, within in _moments(table, cases, duration[cases], unit):
        # In a large cohort, the cases of one stretch of time are enough.
        start = max(0, len(cases) - MOST_CASES) // 2
        stretch = np.sort(np.argsort(moment, kind="stable")[start : start + MOST_CASES])
        people, rows = table.iloc[cases[stretch]], cases[stretch]
        whole_rows: Columns = [
            *(people[name] for name in people.columns),
            duration[rows],
            event[rows],
        ]
        different = groups(digests(whole_rows, len(rows)))[1]
        people, rows, moment = people.iloc[different], rows[different], moment[stretch[different]]

        codes, rarity = _codes_and_rarity(people)
        # A length of stay is the duration itself in those who died in hospital.
        are_times = np.array(
            [(people[name].to_numpy() == duration[rows]).mean() > 0.1 for name in people]
        )
        others = (people.columns != clock) & ~_follow(codes, moment) & ~are_times
        visit = None if clock is None else people[clock].to_numpy()
        shared = _shared_at_one_moment(codes, rarity * others, moment, within, visit)
        if len(shared):
            names = listed([repr(name) for name in people.columns[shared[:5]]])
            when = f"time, once {clock!r} is added to the duration," if clock else "duration"
            raise _same_people(f"rows with an event at the same {when} also share {names}")
    for name in table.columns:
        refuse_shared_outcome(table[name], duration, event)


def _codes_and_rarity(people: pd.DataFrame) -> tuple[NDArray, NDArray]:
    """Number each column's values. A match counts for more in a rarer one, and not in a blank."""
    codes = np.column_stack([pd.factorize(people[name], sort=True)[0] for name in people.columns])
    counts = np.column_stack([np.bincount(own + 1)[own + 1] for own in codes.T])
    rarity = np.where(codes < 0, 0, np.log(len(codes) / counts)).astype(np.float32)
    return codes.astype(np.int32), rarity


def _follow(codes: NDArray, moment: NDArray) -> NDArray[np.bool_]:
    """Mark the columns that rise or fall with the moment, and so are shared at one anyway."""
    rank = moment.argsort().argsort() - (len(moment) - 1) / 2
    centred = codes - codes.mean(0)
    return np.asarray((rank @ centred) ** 2 > 0.25 * (rank @ rank) * (centred**2).sum(0))


def _moments(
    table: pd.DataFrame, cases: NDArray[np.intp], duration: NDArray, unit: str | None
) -> Iterator[tuple[str | None, NDArray, float]]:
    """Yield each way to tell when an event came, whichever of a person's rows is asked.

    Each is a column that rises as the duration falls, or None; the moment; and how exact it is.
    """
    yield None, duration, 0.0
    per_year = [DAYS["years"] / days for days in ([DAYS[unit]] if unit else DAYS.values())]
    per_year = [n for n in per_year if unit or 1 <= duration.max() / n <= LIFETIME / 2]
    for name in table[:0].select_dtypes("number").columns:
        words = {word.removesuffix("s") for word in words_of(name)}
        if words.isdisjoint(_CLOCKS) or np.isnan(clock := table[name].to_numpy()[cases]).any():
            continue
        step = 0.02 if (clock % 1).any() else 1.0
        in_years = per_year if words & {"age", "year", "visit", "landmark", "lm"} else []
        for scale in dict.fromkeys([*in_years, *[1.0] * ("age" not in words)]):
            yield name, duration + scale * clock, scale * step


def _shared_at_one_moment(
    codes: NDArray, rarity: NDArray, moment: NDArray, within: float, visit: NDArray | None
) -> NDArray[np.intp]:
    """Return the columns that rows of one moment share, if their best matches lie there.

    Each row's best match at its moment is set against its best among as many rows just before and
    after. Whatever else makes rows alike, such as a derived column or an area, does so for both.
    """
    order = np.argsort(moment, kind="stable")
    codes, rarity, moment, n = codes[order], rarity[order], moment[order], len(order)
    probes = np.random.default_rng(0).permutation(n)[:PROBES]
    starts = moment.searchsorted(moment[probes] - within, "left")
    ends = moment.searchsorted(moment[probes] + within, "right")
    visit = np.arange(n) if visit is None else visit[order]
    leads, matches = [], []
    for row, start, end in zip(probes, starts, ends, strict=True):
        near = start + np.flatnonzero(visit[start:end] != visit[row])
        if not len(near):
            continue
        first = max(0, min(start - (end - start) // 2, n - 2 * (end - start)))
        beside = np.append(
            np.arange(first, start), np.arange(end, min(n, first + 2 * (end - start)))
        )
        beside = beside[visit[beside] != visit[row]]
        if len(beside) < len(near):  # the larger group would win by its size
            near = near[: len(beside)]
        if len(near):
            same = codes[np.append(near, beside)] == codes[row]
            scores = same @ rarity[row]
            best = scores[: len(near)].argmax()
            leads.append(scores[best] - scores[len(near) :].max())
            matches.append(same[best] * rarity[row])
    for margin in MARGINS:
        wins, losses = np.array(leads) > margin, int((np.array(leads) < -margin).sum())
        won = int(wins.sum())
        if won > 4 * losses and bdtr(losses, won + losses, 0.5) < P_VALUE:
            evidence = np.array(matches)[wins]
            shared, often = np.argsort(-evidence.sum(0), kind="stable"), (evidence > 0).mean(0)
            return shared[often[shared] >= 0.7 * often.max()]
    return np.array([], dtype=np.intp)


def _same_people(how: str) -> Refusal:
    return Refusal(
        lambda say: (
            f"Some people seem to have several rows: {how}, far beyond chance. A model would be "
            f"judged on people whom it had seen. {ONE_ROW_EACH} If each row is a different person, "
            f"then for each such column {say.vouch}."
        )
    )
