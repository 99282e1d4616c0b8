"""The one set of checks before a fit."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from misscvae_lite import Meaning
from misscvae_lite.data import load_pbc, load_support2
from misscvae_lite.data.checks.before_fit import check_training
from misscvae_lite.data.outcomes import join_ties

CASES = Path(__file__).parents[1] / "cases"
RNG = np.random.default_rng(0)
N = 1000
Y = pd.DataFrame({"duration": np.ceil(RNG.exponential(900, N)), "event": RNG.integers(3, size=N)})
NOISE = pd.Series(RNG.normal(size=N))
BMI, AGE = (27 + 4 * NOISE).round(1), pd.Series(RNG.integers(40, 90, N))
SOME = Y.index % 10 == 0

STOPS = {
    "copy": (Y["event"] + 0.0, "gives the outcome away"),
    "noisy copy": ((Y["event"] == 1) + 0.2 * NOISE, "gives the outcome away"),
    "censored": (Y["event"] == 0, "gives the outcome away"),
    "status": (Y["event"].map({0: "alive", 1: "ill", 2: "dead"}), "gives the outcome away"),
    "years": (Y["duration"] / 365, "when the outcome came"),
    "after": (NOISE.where(Y["event"] == 1), "whether it is missing"),
    "after half": (NOISE.where((Y["event"] == 2) & (NOISE > 0)), "whether it is missing"),
    "died early": ((Y["event"] > 0) & (Y["duration"] < 300), "gives the outcome away"),
    "a cause": ((Y["event"] > 0) & (NOISE > 0.4), "gives the outcome away"),
    "dealt": (np.cumsum(RNG.integers(1, 30, N)), "seldom repeat"),
    "ethnicity": ((1 + AGE % 5).mask(SOME, 9), "pile of 9"),
    "drugs": ((AGE % 4).mask(SOME, -9), "pile of -9"),
    "X": (RNG.permutation(N) + 1, "seldom repeat"),
    "number": (RNG.integers(4e9, 7e9, N), "seldom repeat"),
    "note": ([f"note {i}" if i % 8 == 0 else None for i in range(N)], "seldom repeat"),
    "pracid": (20_000 + Y.index % 40, "practice code"),
    "Practice_Code": ([f"A810{i % 40:02}" for i in range(N)], "practice code"),
    "site": (Y.index % 7, "practice code"),
    "bmi": (BMI.mask(SOME, 999), "pile of 999"),
    "weight": (3 * BMI.mask(SOME, -3), "pile of -9"),
    "crp": (np.exp(NOISE).mask(SOME, -1), "pile of -1"),
    "age": (AGE.mask(SOME, 99), "pile of 99"),
    "smoking": ((AGE % 3).mask(SOME, 9), "pile of 9"),
}
PASSES = {
    "sedation": RNG.choice([-5, -4, -3, -2, -1, 0, 1, 2, 4], N, p=[0.15] * 6 + [0.05, 0.04, 0.01]),
    "apgar": RNG.choice([2, 5, 7, 8, 9], N, p=[0.01, 0.02, 0.02, 0.05, 0.9]),
    "deprivation": RNG.choice(32_844, N, replace=False) + 1,
    "rank in class": RNG.permutation(N) + 1,
    "platelets": RNG.integers(150_000, 450_000, N),
    "cost": np.exp(RNG.normal(12, 2, N)).round(),
    "saturation": 100 - RNG.poisson(2, N),
    "trend": AGE % 3 - 1,
    "sign": 2 * (AGE % 2) - 1,
    "score": AGE % 15 - 5,
    "visits": RNG.poisson(4, N),
    "covid": AGE % 2,
    "lipid": BMI,
    "region": pd.Series(Y.index % 400).astype(str).astype("category"),
    "site": pd.Categorical(Y.index % 7),
}


@pytest.mark.parametrize("name", STOPS)
def test_a_predictor_that_would_give_false_risks_stops_until_it_is_vouched_for(name):
    values, message = STOPS[name]
    X = pd.DataFrame({name: values})
    with pytest.raises(ValueError, match=f"(?=.*'{name}')(?=.*{message})"):
        check_training(X, Y, Meaning())
    check_training(X, Y, Meaning(known_at_start=[name.upper()]))


def test_honest_predictors_pass():
    for X, y in (load_pbc(), load_support2(), (pd.DataFrame(PASSES), Y)):
        check_training(X, y, Meaning())


@pytest.mark.parametrize("coding", [(1, 2, 3, 4), ("I", "II", "III", "IV"), (0, 0, 0, 1)])
def test_a_stage_that_nearly_everyone_dies_of_is_no_leak(coding):
    stage = np.arange(N) % 4
    death = np.random.default_rng(1).exponential(np.array([11_000, 7000, 3500, 600])[stage])
    y = pd.DataFrame({"duration": death.clip(max=3652), "event": 1 * (death < 3652)})
    assert y["event"][stage == 3].mean() > 0.99
    assert list(check_training(pd.DataFrame({"stage": np.array(coding)[stage]}), y, Meaning()))


def test_events_coded_1_and_2_need_two_named_causes():
    X, y = BMI.to_frame("bmi"), Y.assign(event=1 + Y["event"] % 2)
    with pytest.raises(ValueError, match="only 1 and 2"):
        check_training(X, y, Meaning(causes=["death"]))
    check_training(X, y, Meaning(causes=["death", "discharge"]))


@pytest.mark.parametrize("precision", ["float64", "float32"])
def test_times_that_differ_by_rounding_error_are_ties(precision):
    visits = pd.read_csv(CASES / "fit" / "visits.csv").astype(precision)
    times = (visits["age_out"] - visits["age_in"]).to_numpy(float)
    assert len(np.unique(times)) > len(np.unique(times.round()))
    np.testing.assert_array_equal(join_ties(times), times.round())


@pytest.mark.parametrize("n", [5, 100, 20_000])
def test_times_that_really_differ_are_left_alone(n):
    for times in (RNG.exponential(5, n), RNG.integers(0, 9000, n) / 365.25):
        np.testing.assert_array_equal(join_ties(times), times)
