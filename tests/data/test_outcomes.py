"""Outcomes that would give false risks stop `fit`, the metrics and a study alike."""

import numpy as np
import pandas as pd
import pytest

from misscvae_lite import Meaning, metrics
from misscvae_lite.baselines import Cox
from misscvae_lite.cli import main
from misscvae_lite.data.outcomes import join_ties, read_outcome

RNG = np.random.default_rng(0)
DEATH = np.ceil(RNG.exponential(1500, 2000))
X = pd.DataFrame({"age": RNG.normal(60, 9, 2000).round(1)})
Y = pd.DataFrame({"duration": DEATH.clip(max=1826), "event": 1 * (DEATH < 1826)})
ONE, SOME, ALIVE = Y.index == 7, Y.index % 20 == 7, Y["event"] == 0

SPOILED = {
    "999999": (Y["duration"].mask(ONE, 999_999), Y["event"], "999999 .*no real length"),
    "9999": (Y["duration"].mask(SOME, 9999), Y["event"], "99 more: 9999 "),
    "999 months": ((Y["duration"] // 30).mask(ONE, 999), Y["event"], "999 .*no real length"),
    "open ends": (Y["duration"].mask(ALIVE, 2_916_000 + np.arange(2000)), Y["event"], "9999-12-31"),
    "0 and 2": (Y["duration"], 2 * Y["event"], "(?i:cause 1).*never occurs"),
    "0, 1 and 9": (Y["duration"], Y["event"].mask(SOME, 9), "holds 9"),
}


@pytest.mark.parametrize("case", SPOILED)
def test_every_way_in_stops(case, tmp_path, write_study, capsys):
    duration, event, message = SPOILED[case]
    y = pd.DataFrame({"duration": duration, "event": event})
    with pytest.raises(ValueError, match=message):
        Cox().fit(X, y)
    for metric in (metrics.observed_risk, metrics.aalen_johansen):
        with pytest.raises(ValueError, match=message):
            metric(duration, event, 30)
    study, outcome = write_study(X.join(y)), ["--duration", "duration", "--event", "event"]
    table, out = str(study.with_name("table.parquet")), str(tmp_path / "out.csv")
    for command in (["fit", table, *outcome], ["cohort", str(study)]):
        assert main([*command, "--out", out]) == 1
        assert pd.Series([capsys.readouterr().err]).str.contains(f"table.parquet.*{message}")[0]


def test_a_known_unit_shows_an_end_date_that_is_only_decades_too_late():
    duration = Y["duration"].mask(ALIVE, 32_000 + np.arange(2000))  # as from 31 December 2099
    with pytest.raises(ValueError, match="days is no real length"):
        Cox().fit(X, Y.assign(duration=duration), meaning=Meaning(time_unit="days"))


def test_true_times_that_look_like_codes_pass():
    for duration in (DEATH.clip(max=999), DEATH.clip(max=99), 1440 * DEATH):
        np.testing.assert_array_equal(read_outcome(duration, Y["event"])[0], duration)


@pytest.mark.parametrize("outlier", [1e-9, 20_000, 150_000, 1e12])
def test_one_odd_row_changes_no_other_time(outlier):
    for times in (DEATH, DEATH / 365.25, (np.float32(60 + DEATH // 365 + X["age"]) - X["age"])):
        np.testing.assert_allclose(
            join_ties(np.r_[times, outlier])[:-1], join_ties(np.array(times)), rtol=0, atol=1e-9
        )


def test_an_outlier_that_passes_leaves_the_risks_as_they_were():
    y = Y.assign(duration=Y["duration"].mask(ONE, 150_000), event=Y["event"].mask(ONE, 0))
    truth = 1 - np.exp(-np.array([365, 1800]) / 1500)
    assert metrics.observed_risk(y["duration"], y["event"], 365).value == pytest.approx(
        truth[0], 0.1
    )
    risks = Cox().fit(X, y).predict_cumulative_incidence(X, [365, 1800]).mean(axis=0)
    np.testing.assert_allclose(risks, truth, atol=0.025)


def test_a_code_that_is_named_is_a_cause():
    y, causes = Y.assign(event=Y["event"].mask(SOME, 9)), list("abcdefghi")
    model = Cox().fit(X, y, meaning=Meaning(causes=causes))
    assert model.predict_cumulative_incidence(X, [1826], 9).mean() == pytest.approx(0.05, abs=0.01)


@pytest.mark.parametrize("name", ["entry", "Start_Time", "_t0", "weight", "sample_weight"])
def test_delayed_entry_and_weights_are_refused_and_never_ignored(name):
    y = Y.assign(**{name: 1.0})
    remedy = "as sample_weight=" if "weight" in name else "the time since entry"
    for given in (y, y.to_records(index=False)):
        with pytest.raises(ValueError, match=f"'{name}', and ignoring it .*{remedy}"):
            Cox().fit(X, given)


def test_a_whole_table_may_serve_as_y():
    table = X.assign(weight=RNG.normal(80, 9, 2000)).join(Y)
    assert Cox().fit(table[["age", "weight"]], table).n_features_in_ == 2
