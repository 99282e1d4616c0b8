"""One fitted `Censoring` serves many scores, and none is coloured by those before it."""

import subprocess
import sys

import joblib
import numpy as np
import pytest

from misscvae_lite import metrics
from tests.metrics.cohorts import AT_HORIZON, HORIZON, TIMES, cohort


def test_other_horizons_causes_codes_and_people_score_as_they_do_afresh():
    duration, event = cohort(500).y
    censoring = metrics.fit_censoring(duration, event > 0)
    swapped = np.array([0, 2, 1])[event]
    for codes, horizon, cause in [
        (event > 0, 5, 1),
        (event, 5, 1),
        (event, 5, 2),
        (swapped, 5, 2),
        (swapped, 2, 2),
    ]:
        for rows in (slice(None), duration > -1, event != 2, np.arange(400) // 2):
            y = duration[rows], codes[rows]
            if cause in y[1]:
                found = metrics.observed_risk(
                    *y, horizon, cause, censoring_covariates=censoring[rows]
                )
                assert found.value == pytest.approx(metrics.aalen_johansen(*y, horizon, cause)[0])


def test_changing_the_weights_that_were_returned_changes_no_score():
    people = cohort(200)
    given = {"censoring_covariates": metrics.fit_censoring(*people.y)}
    metrics.censoring_weights(*people.y, HORIZON, **given)[:] = 1
    brier = metrics.brier_at(people.risk, *people.y, HORIZON, **given)
    assert brier.value == metrics.brier_at(people.risk, *people.y, HORIZON).value


@pytest.mark.parametrize("loss", ["random", "older"])
def test_it_scores_the_same_from_a_read_only_memory_map(loss, tmp_path):
    people = cohort(1_500, loss)
    censoring = metrics.fit_censoring(*people.y, people.X, HORIZON)
    assert censoring.conditional == (loss == "older")

    def values(risk, incidence, y, censoring):
        given = {"censoring_covariates": censoring}
        each = [*AT_HORIZON, metrics.harrell_c, metrics.royston_d, metrics.calibration_slope]
        return [
            *(score(risk, *y, HORIZON, **given).interval() for score in each),
            metrics.calibration(risk, *y, HORIZON, **given),
            metrics.integrated_score(incidence, TIMES, *y, **given).interval(),
            metrics.concordance_td_competing(incidence, TIMES, *y, **given),
            *metrics.net_benefit(risk, *y, HORIZON, [0.1, 0.2], **given),
        ]

    everything = people.risk.copy(), people.incidence, people.y, censoring
    before = values(*everything)
    joblib.dump(everything, tmp_path / "shared")
    assert values(*joblib.load(tmp_path / "shared", mmap_mode="r")) == before


@pytest.mark.parametrize(
    ("duration", "event", "message"),
    [
        ([1, np.nan, 3], [1, 0, 1], "'duration' is missing"),
        ([1, 2, 3], [1, 0, np.nan], "'event' is missing"),
        ([1, 2, 3], [1, 0, 1.5], "must be 0 for censoring"),
        ([1, 2, 3], [1, 0, 257], "must be 0 for censoring"),
        ([1, 2, 3], [1, 0, 9], "far from its other codes"),
        ([1, 2, 3], [1, 1, 1], "other outcomes"),
        ([1, 2, 4], [1, 0, 1], "other outcomes"),
        ([1, 2], [1, 0], "has 3 rows"),
    ],
)
def test_the_outcome_is_still_checked(duration, event, message):
    censoring = metrics.fit_censoring([1, 2, 3], [1, 0, 1])
    with pytest.raises(ValueError, match=message):
        metrics.observed_risk(duration, event, 2, censoring_covariates=censoring)


def test_importing_the_scores_leaves_the_slow_libraries_alone():
    slow = {"sklearn", "scipy.stats", "scipy.optimize", "scipy.integrate"}
    code = f"import sys, misscvae_lite.metrics; print(*{slow} & set(sys.modules))"
    assert not subprocess.check_output([sys.executable, "-c", code]).strip()
