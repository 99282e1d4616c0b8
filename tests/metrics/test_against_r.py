"""Weighted estimates and robust errors against R's, which `cases/weighted.R` stored."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy.stats import chi2, t

from misscvae_lite import metrics
from misscvae_lite.metrics.calibration import pseudo_values

CASES = Path(__file__).parent / "cases"
R = pd.read_csv(CASES / "weighted_values.csv", index_col="name")["value"]
duration, event, risk, group, w = pd.read_csv(CASES / "weighted_people.csv").to_numpy().T
WEIGHTS = {"sample_weight": w}
STUDENT = t.ppf(0.975, w.sum() ** 2 / (w @ w) - 1)
JACKKNIFE = 0.03  # how far its errors may lie from the linearised ones, with so few people


def test_curves_are_survfits():
    assert metrics.kaplan_meier(duration, event > 0, 5, **WEIGHTS) == pytest.approx(R["survival"])
    assert metrics.nelson_aalen(duration, event, 5, **WEIGHTS) == pytest.approx(R["hazard"])
    for cause, name in [(1, "incidence"), (2, "competing")]:
        found = metrics.aalen_johansen(duration, event, 5, cause, **WEIGHTS)
        assert found == pytest.approx(R[name])


@pytest.mark.parametrize(
    ("codes", "value", "error"),
    [
        (event > 0, 1 - R["survival"], R["survival_error"]),
        (event, R["incidence"], R["incidence_error"]),
    ],
)
def test_observed_risk_has_survfits_robust_error(codes, value, error):
    influence = w * (pseudo_values(duration, codes, 5, **WEIGHTS) - value) / w.sum()
    assert np.linalg.norm(influence) == pytest.approx(error)
    found, _, high = metrics.observed_risk(duration, codes, 5, **WEIGHTS)
    margin = np.log(high / (1 - high) / (value / (1 - value))) * value * (1 - value)
    assert found == pytest.approx(value)
    assert margin / STUDENT == pytest.approx(error, rel=JACKKNIFE)


@pytest.mark.parametrize(
    ("score", "name"), [(metrics.harrell_c, "harrell"), (metrics.calibration_slope, "cox")]
)
def test_concordance_and_coxph(score, name):
    found = score(risk, duration, event == 1, 5, **WEIGHTS)
    assert found.value == pytest.approx(R[name])
    assert found.error == pytest.approx(R[f"{name}_error"], rel=JACKKNIFE)


def test_slope_with_competing_events_is_finegrays():
    found = metrics.calibration_slope(risk, duration, event, 5, **WEIGHTS)
    assert found.value == pytest.approx(R["fine_gray"])


def test_log_rank_is_coxphs_robust_score_test():
    assert metrics.log_rank(duration, event == 1, group, **WEIGHTS) == pytest.approx(R["log_rank"])


def test_recalibration_without_censoring_is_glms():
    case = (event == 1) & (duration <= 5)
    line = metrics.fit_recalibration(risk, np.where(case, duration, 6), case, 5, **WEIGHTS)
    for name, (value, _, high) in line._asdict().items():
        assert value == pytest.approx(R[name])
        assert (high - value) / STUDENT == pytest.approx(R[f"{name}_error"], rel=JACKKNIFE)


def test_rate_is_glms_with_the_exact_interval_of_its_effective_events():
    events = R["log_rate_error"] ** -2
    limits = chi2.ppf([0.025, 0.975], [2 * events, 2 * events + 2]) / (2 * events)
    found = metrics.event_rate(duration, event, **WEIGHTS)
    assert found == pytest.approx(R["rate"] * np.r_[1, limits])
