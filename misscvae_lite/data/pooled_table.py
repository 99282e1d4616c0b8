"""Pool a whole table: each column by the rule in `small_groups`, and then its formulas again."""

import numpy as np
import pandas as pd

from misscvae_lite.data.derivation import Derivation
from misscvae_lite.data.meaning import Meaning
from misscvae_lite.data.profile import Profile, Summary
from misscvae_lite.data.small_groups import RARE, moved, pool_column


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


def _bare(column: pd.Series) -> Summary:
    """All that a formula needs to know of a column: whether it is a category, and its levels."""
    if pd.api.types.is_numeric_dtype(column):
        return Summary("number")
    return Summary("category", shares=dict.fromkeys(map(str, column.dropna().unique()), 0.0))
