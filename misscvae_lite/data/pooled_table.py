"""Pool a whole table: each column by the rule in `small_groups`, its formulas, and its events."""

from dataclasses import replace

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from misscvae_lite.data.derivation import Derivation
from misscvae_lite.data.meaning import Meaning
from misscvae_lite.data.profile import Profile, Summary
from misscvae_lite.data.small_groups import RARE, moved, pool_column, pool_events


def pool_table(table: pd.DataFrame, threshold: int, meaning: Meaning | None = None) -> pd.DataFrame:
    """Return a table with no small group.

    A formula in `meaning` is worked out again for anyone whose input was pooled. Otherwise the mean
    of a total, less those of its parts, would count them.
    """
    pooled = {name: pool_column(table[name], threshold) for name in table.columns}
    if meaning and meaning.formulas:
        derivation = Derivation(meaning, Profile(None, {n: _bare(table[n]) for n in table.columns}))
        for name, reads in derivation.reads.items():
            if not reads or not {name, *reads} <= pooled.keys():
                continue
            rows = np.any([moved(table[n], pooled[n]) & ~pooled[n].isin([RARE]) for n in reads], 0)
            if rows.any():
                inputs = {n: pooled[n].to_numpy() for n in reads}
                worked, _ = derivation.reconcile(name, np.full(len(table), np.nan), inputs)
                values = np.where(
                    rows, meaning.within_range(name, worked), table[name].astype(float)
                )
                pooled[name] = pool_column(pd.Series(values, table.index, name=name), threshold)
    return pd.DataFrame(pooled, table.index, copy=False)


def pool_outcome(
    event: NDArray[np.int64], threshold: int, meaning: Meaning
) -> tuple[NDArray[np.int64], Meaning]:
    """Pool the rare competing events, and describe only the causes that are then left."""
    pooled = pool_events(event, threshold)
    n_causes = max(1, pooled.max(initial=0))
    new_code = dict.fromkeys(range(n_causes + 1, 1 + max([0, *meaning.event_codes.values()])), 0)
    new_code |= {int(old): int(pooled[event == old][0]) for old in np.unique(event)}
    codes = {value: new_code.get(code, code) for value, code in meaning.event_codes.items()}
    return pooled, replace(meaning, causes=meaning.causes[:n_causes], event_codes=codes)


def _bare(column: pd.Series) -> Summary:
    """All that a formula needs to know of a column: whether it is a category, and its levels."""
    if pd.api.types.is_numeric_dtype(column):
        return Summary("number")
    return Summary("category", shares=dict.fromkeys(map(str, column.dropna().unique()), 0.0))
