"""The one rule that pools a table's small groups."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from misscvae_lite import Meaning
from misscvae_lite.data.pooled_table import pool_table
from misscvae_lite.data.small_groups import (
    RARE,
    is_scale,
    pool_column,
    pool_events,
    pooling_note,
    what_was_pooled,
)

BLANK = "blank"


def column(sizes, dtype=None):
    values = [np.nan if v == BLANK else v for v, n in sizes.items() for _ in range(n)]
    return pd.Series(values, dtype=dtype, name="x")


def sizes(values):
    return values.astype(object).where(values.notna(), BLANK).value_counts().to_dict()


MANY_RARE = {f"job {letter}": 3 for letter in "abcdefg"}
CASES = {
    "a flag that few have": ({0: 90, 1: 4}, {0: 94}),
    "a flag that few lack": ({0: 2, 1: 90}, {1: 92}),
    "a count's tail": ({0: 90, 1: 20, 2: 3, 5: 1}, {0: 90, 1: 24}),
    "a tail that is enough": ({0: 90, 2: 4, 3: 3, 6: 1}, {0: 90, 1: 8}),
    "a tail of doses": ({0: 90, 2.5: 3, 5: 4, 10: 1}, {0: 90, 2.5: 8}),
    "both tails": ({0: 3, 10: 3, 20: 50, 30: 9, 50: 2, 90: 3}, {10: 6, 20: 50, 30: 9, 40: 5}),
    "a dose that few take": 2 * ({0: 90, **dict.fromkeys([0.5, 1.5, 2, 2.5, 9], 1)},),
    "a score's middle": ({1: 30, 3: 2, 4: 9, 9: 60}, {1: 30, 4: 11, 9: 60}),
    "no order": ({"a": 8, "b": 50, "c": 3, "d": 4, BLANK: 99}, {"a": 8, "b": 57, BLANK: 99}),
    "an order": ({"<5": 2, "5 to 9": 7, "10+": 70}, {"5 to 9": 9, "10+": 70}),
    "an order, and Unknown": (
        {"1": 50, "2": 9, "3+": 2, "Unknown": 70},
        {"1": 50, "2": 11, "Unknown": 70},
    ),
    "many rare levels": ({"clerk": 50, **MANY_RARE}, {"clerk": 50, RARE: 21}),
    "not quite many": ({"z": 50, **dict.fromkeys("abcdef", 3)}, {"z": 68}),
    "a few blanks": ({"a": 8, "b": 50, BLANK: 4}, {"a": 8, "b": 54}),
    "a few recorded": ({1.5: 2, 2.5: 2, BLANK: 90}, {BLANK: 94}),
    "a sparse flag": ({0: 4, 1: 3, BLANK: 90}, {BLANK: 97}),
    "just enough": ({0: 90, 1: 5, BLANK: 5}, {0: 90, 1: 5, BLANK: 5}),
}


@pytest.mark.parametrize("case", CASES)
def test_each_kind_of_small_group_joins_the_right_one(case):
    before, after = CASES[case]
    assert sizes(pool_column(column(before), 5)) == after
    assert sizes(pool_column(column(before), 0)) == before


def test_a_declared_order_is_followed():
    order = pd.CategoricalDtype(["mild", "moderate", "severe"], ordered=True)
    values = column({"mild": 90, "moderate": 9, "severe": 3}, order)
    assert sizes(pool_column(values, 5)) == {"mild": 90, "moderate": 12}


@pytest.mark.parametrize("people", [12, 500])
def test_a_measurement_keeps_its_values_and_its_few_blanks_get_the_median(people):
    values = pd.Series([*np.arange(people + 1.0), np.nan, np.nan])
    assert list(pool_column(values, 5)) == [*values[:-2], people / 2, people / 2]


@settings(deadline=None, derandomize=True)
@given(
    st.dictionaries(st.sampled_from([*range(12), BLANK]), st.integers(1, 25), min_size=1),
    st.sampled_from([3, 5, 10]),
    st.sampled_from([float, "{:g}".format, "abcdefghijkl".__getitem__]),
)
def test_no_small_group_is_left_and_pooling_again_changes_nothing(counts, threshold, spell):
    values = column({v if v == BLANK else spell(v): n for v, n in counts.items()})
    pooled = pool_column(values, threshold)
    groups = sizes(pooled)
    if pooled.dtype == float and not is_scale(pooled, threshold):
        groups = pooled.isna().value_counts().to_dict()
    assert len(groups) == 1 or min(groups.values()) >= threshold
    assert sizes(pool_column(pooled, threshold)) == sizes(pooled)
    is_common = values.map(values.value_counts()) >= threshold
    assert list(pooled[is_common]) == list(values[is_common])


def test_a_rare_competing_event_joins_another_or_is_censored():
    def pooled(*counts):
        return list(np.bincount(pool_events(np.repeat(range(len(counts)), counts), 5)))

    assert pooled(50, 3, 4) == [54, 3]
    assert pooled(50, 30, 4, 6, 9) == [50, 30, 0, 6, 13]


def test_the_private_account_lists_each_group():
    before = pd.DataFrame({"a": column({0: 17, 1: 3}), "b": column({"u": 18, BLANK: 2}), "c": 1})
    pooled = what_was_pooled(before, pool_table(before, 5))
    assert pooled.mask(pooled.isna(), BLANK).to_numpy().tolist() == [
        ["a", 1, 3, 0],
        ["b", BLANK, 2, "u"],
    ]
    assert "in 'a', 1 (3) as 0; in 'b', blank (2) as u." in pooling_note(pooled, 5)


def test_a_formula_is_worked_out_again_from_the_pooled_inputs():
    formulas = {"total": "a + b", "twice": "2 * total", "band": "ifelse(group == 'rare', 9, a)"}

    def pooled(rare):
        row = np.arange(60)
        table = pd.DataFrame({"a": row % 2, "b": 1 * (row < rare)})
        table["group"] = pd.Categorical(np.where(row < rare, "rare", "usual"))
        table["total"] = table["a"] + table["b"]
        table = table.assign(twice=2 * table["total"], band=table["a"].mask(row < rare, 9))
        return pool_table(table, 5, Meaning(formulas=formulas)).astype(object).to_numpy().tolist()

    assert pooled(4) == pooled(1) == pooled(0)
