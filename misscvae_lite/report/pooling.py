"""Merge the groups of a two-way table that are too small to show, so that none is a remainder."""

from collections.abc import Hashable
from typing import Any

import numpy as np
import pandas as pd

from misscvae_lite.report.cells import Text, exact

NOT_RECORDED = "Not recorded"


def cross_count(groups: pd.Series, split: pd.Series | None = None) -> pd.DataFrame:
    """Count the people in each group (the rows) on each side of `split`, where there are any."""
    codes, n_groups = groups.cat.codes.to_numpy(), len(groups.cat.categories)
    sides = (
        np.zeros(len(codes), int) if split is None else pd.factorize(split.reindex(groups.index))[0]
    )
    n_sides, known = sides.max(initial=0) + 1, (codes >= 0) & (sides >= 0)
    cells = np.bincount((codes.astype(int) * n_sides + sides)[known], minlength=n_groups * n_sides)
    counts = pd.DataFrame(cells.reshape(n_groups, n_sides), groups.cat.categories)
    return counts.loc[counts.any(axis=1), counts.any()]


def pools(groups: pd.Series, fewest: int, split: pd.Series | None = None) -> list[list[Hashable]]:
    """Return the groups in sets that each have `fewest` people on every side of `split`.

    Small groups go together. If they are still too small, or their sum would tell what each holds,
    they take in the smallest other. Groups that have an order merge only with their neighbours.
    "Not recorded" is the last resort, since other tables give its size.
    """
    counts = cross_count(groups, split)

    def tells(levels: list[Hashable]) -> bool:
        own = counts.loc[levels]
        return bool(((own.sum() < fewest) | (own == fewest - 1).all()).any())

    def size(levels: list[Hashable]) -> int:
        return int(counts.loc[levels].to_numpy().sum())

    def cost(levels: list[Hashable]) -> tuple[bool, int]:
        return NOT_RECORDED in levels, size(levels)

    found: list[list[Hashable]] = [[level] for level in counts.index]
    if groups.cat.ordered:
        while len(found) > 1 and (small := [i for i, pool in enumerate(found) if tells(pool)]):
            i = small[-1]
            pairs = [j for j in (i - 1, i) if 0 <= j < len(found) - 1]
            j = min(pairs, key=lambda j: cost(found[j] + found[j + 1]))
            found[j : j + 2] = [found[j] + found[j + 1]]
        return found
    merged = [level for level in counts.index if tells([level])]
    others = [pool for pool in found if pool[0] not in merged]
    if merged and others and tells(merged):
        partner = others.pop(others.index(min(others, key=cost)))
        merged = [level for level in counts.index if level in merged + partner]
    return [*others, merged] if merged else others


def pool(groups: pd.Series, fewest: int, split: pd.Series | None = None) -> pd.Series:
    """Merge the groups that are too small, under a label that names them."""
    groups = groups.cat.remove_unused_categories()
    label_of = {level: level for level in groups.cat.categories}  # these hold their exact twins
    sizes, labels, places = groups.value_counts().to_dict(), list[Any](), dict[Hashable, int]()
    for place, levels in enumerate(pools(groups, fewest, split)):
        parts = list(dict.fromkeys(str(level).strip() for level in levels))
        shown = " + ".join(parts if len(parts) <= 4 else [*parts[:3], "others"])
        shown += " " * sum(label.strip() == shown for label in labels)  # each must be distinct
        twin = " + ".join(f"{exact(label_of[level])} ({sizes[level]:,})" for level in levels)
        labels.append(Text(shown, twin) if len(levels) > 1 else label_of[levels[0]])
        places |= dict.fromkeys(levels, place)
    codes = np.array([*(places[level] for level in groups.cat.categories), -1])[groups.cat.codes]
    merged = pd.Categorical.from_codes(codes, pd.Index(labels, dtype=object), groups.cat.ordered)
    return pd.Series(merged, groups.index, name=groups.name)
