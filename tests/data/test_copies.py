"""Copies of a row are merged, and rows that are identical by chance are not."""

import numpy as np
import pandas as pd
import pytest

from misscvae_lite.data import load_pbc, load_support2
from misscvae_lite.data.copies import merge_copies
from misscvae_lite.data.public import survival_dataset
from misscvae_lite.simulation import Simulator


def merged(X, y, rows=slice(None), **more):
    return merge_copies(X.iloc[rows], y["duration"].iloc[rows], y["event"].iloc[rows], **more)


def simulated():
    sample = Simulator().sample(2000, seed=0)
    return sample.X, sample.y


def followed_for_a_year():
    X, y = load_support2()
    return X, y.assign(
        duration=y["duration"].clip(upper=365), event=y["event"] * (y["duration"] < 365)
    )


def coarse(seed):
    """Matched sets in areas, with derived columns, blank tests, and one day on which all ends."""
    rng = np.random.default_rng(seed)
    n = rng.choice([200, 2000, 10_000])
    matched, area = np.arange(n) // rng.choice([1, 5, 50]), rng.integers(30, size=n)
    age, entry = rng.integers(40, 85, n)[matched], rng.integers(60, size=n)[matched]
    X = pd.DataFrame({"age": age, "entry": entry, "born": entry // 12 - age})
    X = X.assign(sex=rng.integers(2, size=n)[matched], deprivation=rng.normal(size=30)[area])
    X["test"] = np.where(rng.random(n) < 0.9, np.nan, rng.normal(size=n))
    X = X.loc[:, np.append(True, rng.random(5) < 0.7)]
    time = rng.exponential(rng.choice([30, 300, 3000]) / np.exp(0.06 * (age - 60)))
    end, step = (120 - entry if seed % 2 else 60), rng.choice([1 / 30, 1, 12])
    duration = np.ceil(np.minimum(time, end) / step) * step
    return X, pd.DataFrame({"duration": duration, "event": (time < end) * 1})


@pytest.mark.parametrize("load", [load_pbc, load_support2, simulated, followed_for_a_year])
def test_each_person_is_kept_once_and_weighs_as_often_as_they_were_drawn(load):
    X, y = load()
    rng, everyone = np.random.default_rng(0), np.arange(len(X))
    assert merged(X, y) is None
    tenth = np.append(everyone, rng.choice(everyone, len(X) // 10, replace=False))
    for rows in (rng.choice(everyone, len(X)), np.tile(everyone, 2), tenth):
        people, first, drawn = np.unique(rows, return_index=True, return_counts=True)
        found, expected = merged(X, y, rows), drawn[np.argsort(first)] / drawn.mean()
        np.testing.assert_array_equal(found.rows, np.sort(first))
        if drawn.min() == drawn.max():
            assert found.weights is None
        else:
            np.testing.assert_allclose(found.weights, expected)
        assert merged(X, y, people) is None


def test_the_weights_of_copies_are_added():
    X, y = load_pbc()
    weights = np.random.default_rng(0).uniform(1, 9, (2, len(X)))
    found = merged(X, y, np.tile(np.arange(len(X)), 2), weights=weights.ravel())
    np.testing.assert_allclose(found.weights, weights.sum(0) / weights.sum(0).mean())


def test_rows_that_are_identical_by_chance_stay():
    cohorts = [coarse(seed) for seed in range(60)]
    assert sum(X.join(y).duplicated().mean() > 0.1 for X, y in cohorts) > 20
    assert [seed for seed, cohort in enumerate(cohorts) if merged(*cohort)] == []
    nafld = survival_dataset("nafld1")
    X = nafld[["age", "male", "bmi"]]
    assert merge_copies(X, nafld["futime"], nafld["status"]) is None


def test_people_with_no_tests_stay_apart_while_copies_of_the_rest_are_merged():
    X, y = followed_for_a_year()
    X = X.select_dtypes("number").mask(pd.Series(X.index < 1000), axis=0)
    kept = merged(X, y, np.r_[: len(X), 2000:3000]).rows
    assert kept.max() < len(X)
    assert set(np.flatnonzero(y["event"][:1000] == 0)) <= set(kept)


def test_an_id_tells_copies_where_the_rows_cannot():
    X = pd.DataFrame({"sex": ["F", "M"] * 100})
    y = pd.DataFrame({"duration": 5.0, "event": (X.index % 10 < 2) * 1})
    rows = np.r_[:200, 7, 7, 9]
    assert merged(X, y, rows) is merged(X, y, rows, ids=[None] * len(rows)) is None
    found = merged(X, y, rows, ids=[f"p{row}" for row in rows])
    assert found.rows.tolist() == list(range(200))
    np.testing.assert_allclose(found.weights[6:10] / found.weights[0], [1, 3, 1, 2])
