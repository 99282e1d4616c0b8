"""A column gives the same labels and counts, whether it is text or a categorical."""

import numpy as np
import pandas as pd
import pytest

from misscvae_lite.data.kinds import Tally
from misscvae_lite.data.labels import as_categorical, match_labels, tidied
from misscvae_lite.data.meaning import blank_codes
from misscvae_lite.data.small_groups import moved

TEXT = pd.Series(["b", " a", None, "2.0", "a", " ", "b"])
UNUSED = pd.CategoricalDtype(["z", "b", "a", " a", " ", "2.0"])


@pytest.mark.parametrize("column", [TEXT, TEXT.astype(UNUSED)])
def test_labels_are_tidied_and_counted(column):
    labels = as_categorical(column)
    assert list(labels.categories) == ["2", "a", "b"]
    assert labels.codes.tolist() == [2, 1, -1, 0, 1, -1, 2]
    assert pd.Series(tidied(column)).fillna("-").str.cat() == "ba-2a-b"
    assert Tally.of(pd.Series(labels)).people.tolist() == [1, 2, 2]


def test_a_level_that_nobody_has_keeps_no_code_from_matching():
    column = pd.Categorical(["h33"], ["H33", "h33"])
    assert match_labels(column, ["H33"]).tolist() == [0]


def test_a_zero_has_no_sign():
    assert match_labels(np.array([-0.0, 1.0, 0.0]), ["0", "1"]).tolist() == [0, 1, 0]


def test_who_was_moved_between_categoricals_of_other_levels():
    before = pd.Series(["a", "b", None, "c", None], dtype="category")
    after = pd.Series(["a", "a", "a", None, None], dtype="category")
    assert moved(before, after).tolist() == [False, True, True, True, False]


def test_codes_are_blanked_in_a_measurement():
    blanked = blank_codes(pd.Series([999.0, 9.9, 999.5, -9.0]), ["999", "9,9", "n/a", -9])
    assert blanked.isna().tolist() == [True, True, False, True]
