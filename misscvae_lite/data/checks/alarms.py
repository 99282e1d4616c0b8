"""The signs that a whole predictor does not mean what it meant in training."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from misscvae_lite.data.checks.missing_codes import PILE, piled_codes
from misscvae_lite.data.labels import NO, match_labels, tidied
from misscvae_lite.data.profile import Summary
from misscvae_lite.data.small_groups import COUNTS
from misscvae_lite.refusals import Refusal


@dataclass(frozen=True)
class Limits:
    """Every threshold of these checks. An export hands them on to its scorers."""

    few: int = 3  # values, below which a table cannot show what a whole column means
    handful: int = 10  # values, below which they may well be the sickest of a sound table
    many: int = 20  # values, from which a tiny median tells of another unit by itself
    large: int = 100  # rows, in which a usual test cannot be blank throughout by chance
    usual_test: float = 0.25  # the share of people who had a usual test in training

    most: float = 0.5  # a share of the values
    third_values: float = 0.01  # the share of a flag's values, and
    third_rows: int = 2  # the rows, that have a third value if it is coded otherwise
    highest_count: int = max(COUNTS)  # a flag's third value up to this may be a step of a count
    new_labels: int = 2  # that a category has, if most of it is coded otherwise
    common_level: float = 0.1  # a share; such a level does not vanish for a new one by chance

    part: float = 0.05  # the share of the values that may be a code, or in another unit
    near_zero: float = 0.2  # of a quantity's typical size
    more_zeros: float = 5  # times as many as in training
    sure_code: float = 999  # a pile of this or more is a code, even among the usual values

    twofold: float = 1.9  # a factor of two, with room for sampling error
    tenfold: float = 7  # a factor of ten, likewise
    outside_one_in: int = 3  # values is outside the usual range, after a twofold change
    tenfold_one_in: int = 7  # and after a tenfold one
    apart: float = 0.75  # the share of a tail that is far, if it is in another unit

    far_spans: float = 0.5  # of the usual range, beyond which a value is far
    extreme_spans: float = 5  # and beyond which it is extreme
    oldest: float = 150  # years; ages that are typically above this are in another unit

    shortest_stem: int = 3  # letters; a heading that begins with a column's name may be that column
    alike: float = 0.85  # and so may one that shares this much of their letters, in order


LIMITS = Limits()


def refuse_changes(
    name: str, written: NDArray, cleaned: NDArray, summary: Summary, unit: str | None
) -> None:
    """Stop on a predictor that is blank throughout, coded otherwise, or on another scale."""
    is_usual = (summary.recorded or 0) >= LIMITS.usual_test
    if len(written) >= LIMITS.large and is_usual and pd.isna(written).all():
        raise Refusal(
            lambda say: (
                f"Column {name!r} is blank in all {len(written):,} rows, but was recorded for "
                f"{summary.recorded:.0%} of people in training. Add the results or, if they were "
                f"never collected, {say.unknown}. If nobody here needed the test, {say.trust}."
            )
        )
    if summary.shares:
        _refuse_recoding(name, cleaned, summary)
    elif summary.size is not None and len(written) >= LIMITS.few:
        values = cleaned[~np.isnan(cleaned)]
        _refuse_piles(name, values, summary)
        _refuse_scale(name, written, values[~np.isin(values, summary.piles)], summary, unit)


def _refusal(text: str, may_be_a_code: bool = False) -> Refusal:
    return Refusal(
        lambda say: (
            text
            + f" If it is a code for a missing value, {say.missing}." * may_be_a_code
            + f" If these patients really do differ so much, {say.trust}."
        )
    )


def unseen(values: NDArray, summary: Summary) -> NDArray[np.bool_]:
    """Which rows have a level that training did not see."""
    return ~pd.isna(values) & (match_labels(values, list(summary.shares)) < 0)


def is_yes_or_blank(summary: Summary) -> bool:
    """Whether a column was 1 or blank in training. A 0 in it is a known no."""
    return summary.kind == "constant" and summary.recorded != 1 and list(summary.shares) == ["1"]


def further_steps(values: NDArray[np.float64], summary: Summary) -> NDArray[np.bool_]:
    """Which values of a flag may be rare steps of a count, which its fit would have pooled."""
    return outside(values, summary) & np.isin(values, range(LIMITS.highest_count + 1))


def _refuse_recoding(name: str, values: NDArray, summary: Summary) -> None:
    """Stop on a flag with a third value, or a category whose labels have been changed."""
    levels, is_new = list(summary.shares), unseen(values, summary)
    if not is_new.any():
        return
    names, recorded = list(dict.fromkeys(tidied(values[is_new]))), (~pd.isna(values)).sum()
    if summary.others and recorded < LIMITS.handful:
        return  # these may be the very labels that were too rare to keep
    rare_in_training = 1 - sum(summary.shares.values())
    share = is_new.sum() / recorded - rare_in_training
    present = {levels[place] for place in set(match_labels(values, levels)) if place >= 0}
    if summary.kind == "flag":
        may_be_a_count = further_steps(values[is_new], summary).all()
        if may_be_a_count and is_new.sum() < LIMITS.few:
            return
        beyond_chance = share - summary.further * (may_be_a_count and len(present) == 2)
        some = beyond_chance >= LIMITS.third_values and is_new.sum() >= LIMITS.third_rows
        recoded = some or share > LIMITS.most
    elif is_yes_or_blank(summary):  # any other value would be read as a no
        is_other = is_new & (match_labels(values, list(NO)) < 0)
        recoded = is_other.sum() > LIMITS.most * (recorded - is_new.sum() + is_other.sum())
    else:
        common = {level for level in levels if summary.shares[level] >= LIMITS.common_level}
        replaced = bool(present and common - present)
        renamed = share >= LIMITS.common_level and is_new.sum() >= PILE and replaced
        # Numbers for words are other codes, however few the rows are.
        other_kind = all(map(str.isdigit, names)) and not any(map(str.isdigit, levels))
        # A handful of people with more labels than training had may all be of rare levels.
        may_be_rare = recorded < LIMITS.handful and len(names) > len(levels)
        several = len(names) >= LIMITS.new_labels and not may_be_rare
        recoded = renamed or (share > LIMITS.most and (several or other_kind))
    if recoded:
        raise _refusal(
            f"Column {name!r} is coded otherwise than in training, where it was "
            f"{_listed(levels)}. Here it also holds {_listed(names)}. Recode that.",
            may_be_a_code=True,
        )


def _listed(levels: list[str]) -> str:
    return " or ".join(level[:30] for level in levels[:6]) + (" or others" if levels[6:] else "")


def outside(values: NDArray[np.float64], summary: Summary) -> NDArray[np.bool_]:
    """Which values lie outside the range of training."""
    lowest, highest = summary.ends or (-np.inf, np.inf)
    return (values < lowest) | (values > highest)


def extreme(values: NDArray[np.float64], summary: Summary) -> NDArray[np.bool_]:
    """Which values lie so far outside the range of training that they are probably slips."""
    return outside(values, summary) & far(values, summary, LIMITS.extreme_spans)


def far(
    values: NDArray[np.float64], summary: Summary, spans: float = LIMITS.far_spans
) -> NDArray[np.bool_]:
    """Which values lie beyond the usual ones by this many of their spans, or close to zero."""
    lowest, highest = reach(summary, spans)
    known_zero = (values == 0) & bool(summary.zeros)
    return ((values < lowest) | (values > highest)) & ~known_zero


def reach(summary: Summary, spans: float = LIMITS.far_spans) -> tuple[float, float]:
    """The lowest and the highest value that is not `far`."""
    assert summary.low is not None and summary.high is not None
    margin = spans * (summary.high - summary.low)
    lowest = summary.low - margin
    if summary.low > 0:
        lowest = max(lowest, summary.low / (1.5 + spans))
    return lowest, summary.high + margin


def _refuse_piles(name: str, values: NDArray[np.float64], summary: Summary) -> None:
    """Stop on a pile of a usual code, or of zeros in a quantity that is never near zero."""
    assert summary.low is not None and summary.high is not None and summary.size is not None
    piles = {code: n for code, n in piled_codes(values).items() if code not in summary.piles}
    zeros, usual_zeros = int((values == 0).sum()), (summary.zeros or 0) * len(values)
    too_many = max(PILE, LIMITS.part * len(values), LIMITS.more_zeros * usual_zeros)
    if summary.low > LIMITS.near_zero * summary.size and zeros >= too_many:
        piles = {0.0: zeros} | piles
    for code, count in piles.items():
        if len(values) < LIMITS.handful and not outside(np.array(code), summary):
            continue
        if abs(code) >= LIMITS.sure_code or not summary.low <= code <= summary.high:
            raise _refusal(
                f"Column {name!r} has a pile of {code:g} ({count:,} rows), which training did not.",
                may_be_a_code=True,
            )


def _refuse_scale(
    name: str,
    written: NDArray[np.float64],
    values: NDArray[np.float64],
    summary: Summary,
    unit: str | None,
) -> None:
    """Stop on another unit, in all of the column or in part of it."""
    if (found := _other_scale(written[np.abs(written) > 0], values[values != 0], summary)) is None:
        return
    raise _refusal(
        f"Column {name!r} seems to be on another scale, or in another unit. In training most "
        f"values were from {summary.low:g} to {summary.high:g}{f' {unit}' if unit else ''}, "
        f"and here many are around {found:.3g}. Convert it."
    )


def _other_scale(
    written: NDArray[np.float64], values: NDArray[np.float64], summary: Summary
) -> float | None:
    """Return a typical value of those that seem to be in another unit, or None.

    Illness and age seldom double a typical value while taking a third of people outside the usual
    range, and a change of unit does. The larger the factor, the less of that evidence is needed.
    A count, or a quantity centred on zero, doubles easily, so only a large factor tells there.
    """
    assert summary.low is not None and summary.high is not None
    never_zero = summary.low > 0 and (summary.zeros or 0) < LIMITS.part
    least, size = LIMITS.twofold if never_zero else LIMITS.tenfold, summary.size or 1

    def factor(part: NDArray[np.float64]) -> float:
        ratio = float(np.median(np.abs(part))) / size
        return max(ratio, 1 / ratio)

    def may_be_the_sickest(part: NDArray[np.float64]) -> bool:
        """Values that training also had are no slip, unless many different ones have shrunk."""
        if len(written) < LIMITS.handful:
            return extreme(part, summary).mean() <= LIMITS.most
        many = len(written) >= LIMITS.many and len(np.unique(written)) >= LIMITS.handful
        many_shrunk = many and np.median(np.abs(part)) < size
        return not (many_shrunk or outside(part, summary).any())

    if len(written) >= LIMITS.few and factor(written) >= least and not may_be_the_sickest(written):
        unusual = ((written < summary.low) | (written > summary.high)).sum()
        tenfold = factor(written) >= LIMITS.tenfold and len(written) >= LIMITS.many
        shrunk = np.median(np.abs(written)) < size  # which illness seldom does
        one_in = LIMITS.tenfold_one_in if tenfold else LIMITS.outside_one_in
        if unusual >= max(LIMITS.few, len(written) / one_in) or (tenfold and shrunk):
            return float(np.median(written))
    # Part of a column in another unit stands apart, where a sicker tail thins out gradually.
    for tail in (values[values < summary.low], values[values > summary.high]):
        apart = tail[far(tail, summary)] if len(tail) else tail
        if (
            len(apart) >= max(PILE, LIMITS.part * len(values), LIMITS.apart * len(tail))
            and factor(apart) >= least
            and not may_be_the_sickest(apart)
        ):
            return float(np.median(apart))
    return None
