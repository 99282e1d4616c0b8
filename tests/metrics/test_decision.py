"""Intervals on net benefit, against a closed form and against really leaving people out."""

import numpy as np
import pytest

from misscvae_lite import metrics
from tests.metrics.cohorts import HORIZON, cohort

THRESHOLDS = [0.3, 0.1, 0.2]


def test_without_censoring_the_error_is_that_of_a_mean():
    people = cohort(800)
    time, cause = people.uncensored
    case = (cause == 1) & (time <= HORIZON)
    ours, everyone = (
        metrics.net_benefit_scores(risk, time, cause, HORIZON, THRESHOLDS)
        for risk in (people.risk, np.ones(800))
    )
    for p, first, second in zip(THRESHOLDS, ours, everyone, strict=True):
        gain, treated = np.where(case, 1, -p / (1 - p)), people.risk >= p
        for score, each in [(first, gain * treated), (first - second, -gain * ~treated)]:
            assert score.value == pytest.approx(each.mean())
            assert score.error == pytest.approx(each.std(ddof=1) / np.sqrt(800))


@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize("loss", ["random", "older"])
def test_error_is_that_of_leaving_out_each_practice(loss, weighted):
    people = cohort(3_000, loss)
    practice = np.argsort(np.argsort(people.risk + np.linspace(0, 2, 3_000))) % 1_000 // 40
    weight = np.where(people.y[1] == 1, 1, 3) if weighted else None
    censoring = metrics.fit_censoring(*people.y, people.X, HORIZON, sample_weight=weight)
    assert censoring.conditional == (loss == "older")

    def on(function, rows, **options):
        y, options["censoring_covariates"] = [v[rows] for v in people.y], censoring[rows]
        return function(people.risk[rows], *y, HORIZON, THRESHOLDS, **options)

    without = [on(metrics.net_benefit, practice != left_out) for left_out in range(25)]
    scores = on(metrics.net_benefit_scores, practice >= 0, clusters=practice)
    assert [score.value for score in scores] == [*on(metrics.net_benefit, practice >= 0)]
    errors = [np.sqrt(24 / 25 * score.changes @ score.changes) for score in scores]
    assert errors == pytest.approx(np.sqrt(24 * np.var(without, axis=0)), rel=0.05)


def test_treating_nobody_is_exactly_zero_and_the_unknown_is_nan():
    risk, y = [0.1, 0.1, 0.1, 0.6], ([6, 2, 7, 1], [0, 1, 0, 0])
    known, unfollowed, nobody = metrics.net_benefit_scores(risk, *y, 5, [0.05, 0.5, 0.9])
    assert nobody.interval() == (0, 0, 0)
    assert (known - nobody).interval() == known.interval()
    assert np.isnan(unfollowed.interval()).all()
    assert np.isnan(metrics.net_benefit_scores(risk, *y, 50, [0.9])[0].interval()).all()
