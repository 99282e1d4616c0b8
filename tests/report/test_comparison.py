"""The templates' statistics, on stand-in methods whose errors are known."""

import numpy as np
import pandas as pd
import pytest
from lifelines import AalenJohansenFitter
from pycox.evaluation import EvalSurv
from scipy.integrate import simpson
from scipy.special import expit
from sklearn.metrics import brier_score_loss, roc_auc_score

from misscvae_lite import metrics


def difference(made, statistic, other="Spline Cox"):
    rows = made.tables["paired"].rows
    (row,) = (r for r in rows if (r["Statistic"], r["Compared with"]) == (statistic, other))
    return row["Difference"]


@pytest.mark.parametrize(
    "ours, theirs, says",
    [
        ((1, 1), (1, 0), "is better than Spline Cox in Uno's C"),
        ((1, 0), (1, 1), "is worse than Spline Cox in Uno's C"),
        ((1, 1), (1, 1), "No statistic tells it apart"),
        ((9, 1), (1, 0), "but worse in Brier"),
    ],
)
def test_the_verdict_follows_the_truth(
    patients, open_study, use, formula, run_templates, ours, theirs, says
):
    use(misscvae=formula(*ours), spline_cox=formula(*theirs))
    assert says in run_templates(open_study(patients()), "2").findings["Cross-validation"].text


def test_practices_are_resampled_where_they_are_known(
    patients, open_study, use, formula, run_templates
):
    use(misscvae=formula(), spline_cox=formula(factor=1.5))
    table = patients(3000)
    table["event"] = table["event"].mask((table["practice"] % 2 == 0) & (table["event"] == 1), 2)
    gaps = [
        difference(run_templates(open_study(data), "2"), "IBS")
        for data in (table, table.drop(columns="practice"))
    ]
    assert gaps[0].high - gaps[0].low > 3 * (gaps[1].high - gaps[1].low)


def test_a_folds_brier_score_is_pycoxs(patients, open_study, use, formula, run_templates):
    use(misscvae=formula(), spline_cox=formula())
    table = patients().assign(event=1)  # pycox would weight by the fold's own censoring
    run_templates(study := open_study(table, horizons=[1826.5]), "2")
    fold, times = table[study.main.folds[0][1]], study.main.times
    survival = pd.DataFrame(1 - formula()(fold, times, 1)[0].T, times)
    peer = EvalSurv(survival, fold["duration"].to_numpy(), fold["event"].to_numpy(), "km")
    expected = simpson(peer.brier_score(times), x=times) / times[-1]
    scores = pd.read_csv(study.private / "scores_baseline.csv")
    assert scores["IBS"][0] == pytest.approx(expected, abs=1e-5)


def test_the_obvious_call_on_the_saved_predictions_gives_the_report(
    patients, open_study, use, formula, run_templates
):
    use(misscvae=formula(), spline_cox=formula())
    made = run_templates(study := open_study(patients(), horizons=[1500]), "2")
    saved = pd.read_csv(study.private / "predictions.csv")
    assert set(saved["baseline fold"]) == set(range(5))
    c = metrics.c_index(
        saved["baseline misscvae 1,500 days"], saved["duration"], saved["event"], 1500
    )
    assert made.tables["discrimination"].rows[0]["Uno's C"].value == round(c.value, 3)


def uncensored(patients, n):
    """People followed until the outcome or death, whose true risks `formula` gives."""
    table, rng = patients(n).fillna({"a": 0}), np.random.default_rng(1)
    hazard = np.exp((table["age"] - 70) / 5 + 0.5 * table["a"]) / 3000
    times = rng.exponential([1 / hazard, [8000] * n])
    return table.assign(duration=np.ceil(times.min(axis=0)), event=1 + times.argmin(axis=0))


def censored(table, leaves):
    kept = table["duration"] <= leaves
    return table.assign(duration=np.minimum(table["duration"], leaves), event=table["event"] * kept)


def test_true_risks_score_as_if_uncensored_when_the_old_leave_first(
    patients, open_study, use, formula, run_templates
):
    use(misscvae=formula(), spline_cox=formula())
    full = uncensored(patients, 20_000)
    leaves = np.random.default_rng(2).exponential(3000 / np.exp((full["age"] - 70) / 7))
    table = censored(full, np.ceil(leaves))
    made = run_templates(open_study(table, horizons=[1500], subgroups=[]), "23")
    risk = formula()(full, np.array([1500]), 2)[0, :, 0]
    case = (full["event"] == 1) & (full["duration"] <= 1500)
    assert metrics.calibration(risk, table["duration"], table["event"], 1500).ratio.value < 0.96

    row = made.tables["accuracy"].rows[0] | made.tables["discrimination"].rows[0]
    assert row["Brier"].value == pytest.approx(brier_score_loss(case, risk), rel=0.03)
    assert row["AUC"].value == pytest.approx(roc_auc_score(case, risk), rel=0.01)
    assert made.tables["calibration"].rows[0]["O/E"].value == pytest.approx(1, abs=0.03)
    curve = made.tables["decision_curves"].numbers().set_index(["Line", "Threshold"])
    true = 100 * np.mean((risk >= 0.25) * (case - ~case / 3))
    assert curve.loc[("Spline Cox", 25), "Net benefit"] == pytest.approx(true, rel=0.03)
    assert "inverse of each person's chance" in (made.folder / "index.html").read_text("utf-8")


@pytest.mark.parametrize(
    "kind, data, analysis",
    [
        ("date", {}, {"calendar_time": "examined"}),
        ("date", {"drop": ["examined", "last_seen"]}, {"calendar_time": "examined"}),
        ("year", {"drop": ["examined", "patid"], "id": None}, {"calendar_time": "examined"}),
        ("label", {}, {"calendar_time": "Examined"}),
        ("label", {"drop": ["examined"]}, {"calendar_time": "examined"}),
    ],
)
def test_people_who_cannot_reach_the_horizon_are_left_out_and_cannot_be_gamed(
    patients, open_study, use, formula, run_templates, kind, data, analysis
):
    full, start = uncensored(patients, 2000), pd.Timestamp("2010-01-01")
    late = np.arange(2000) % 10 < 3  # no predictor tells who they are
    entered = start + pd.to_timedelta(np.where(late, 1400, 0), "D")
    table = censored(full, np.where(late, 600, 2000)).assign(examined=entered)
    table["last_seen"] = table["examined"] + pd.to_timedelta(table["duration"], "D")
    if kind != "date":
        table["examined"] = entered.year if kind == "year" else np.where(late, "second", "first")

    def tripled_for_late_entrants(table, times, n_causes):
        right, tripled = (formula(factor)(table, times, n_causes) for factor in (1, 3))
        return np.where(late[:, None], tripled, right)

    use(misscvae=tripled_for_late_entrants, spline_cox=formula())
    study = open_study(table, data=data, horizons=[1500], **analysis)
    assert study.entry == "examined" and "examined" not in study.cohort.predictors
    made = run_templates(study, "12")
    findings, (sizes,) = made.findings, made.tables["sizes"].rows
    assert (sizes["Train: people"].value, sizes["Scored: people"].value) == (2000, 1400)
    assert "left out at that horizon: 600 (30%)" in findings["Cohort"].text
    assert "No statistic tells it apart" in findings["Cross-validation"].text


def test_the_last_day_scores_as_if_follow_up_went_on(
    patients, open_study, use, formula, run_templates
):
    use(misscvae=formula(), spline_cox=formula())
    full = uncensored(patients, 1000)
    made = [
        run_templates(open_study(censored(full, end), horizons=["5 years"]), "2")
        for end in (1826, 3000)
    ]
    for name in ("discrimination", "accuracy"):
        pd.testing.assert_frame_equal(*(each.tables[name].frame() for each in made))


def test_a_method_is_paired_on_the_people_it_predicts(
    patients, open_study, use, formula, run_templates
):
    partial = {"complete_cases": formula(needs="b"), "pattern_submodels": formula(needs="none")}
    use(misscvae=formula(), spline_cox=formula(), **partial)
    made = run_templates(
        open_study(patients().assign(none=np.nan), methods=list(partial)), "23", drawn=True
    )
    assert difference(made, "IBS", "Complete cases, then network").value == 0
    shown = made.tables["accuracy"]
    assert set(shown.frame().iloc[-1, 3:]) == {"–"} and "0 (70%)" in shown.caption


def test_a_column_of_risks_is_compared_at_its_own_horizon(
    patients, open_study, use, formula, run_templates
):
    use(misscvae=formula(), spline_cox=formula())
    table = patients(3000)
    table["old"] = 100 * formula(0.4)(table, np.array([730.5]), 2)[0, :, 0]
    column = {"OLD": {"column": "old", "horizon": "2 years", "scale": "percent"}}
    made = run_templates(
        open_study(table, horizons=["2 years", "5 years"], existing_risks=column), "23"
    )
    (row,) = (row for row in made.tables["calibration"].rows if row["Method"] == "OLD")
    assert row["Horizon"] == "2 years" and row["O/E"].low > 1.5
    curves = (
        made.tables["decision_curves"].exact.numbers().query("Panel == 'Cross-validation, 2 years'")
    )
    benefit = curves.groupby("Line")["Net benefit"].sum()
    assert benefit["OLD"] < benefit["Spline Cox"]
    assert difference(made, "Brier", "OLD").high < 0
    assert "better than OLD in" in made.findings["Cross-validation"].text


def test_the_summary_names_the_worst_calibration(patients, open_study, use, formula, run_templates):
    def wrong_for_men(table, times, n_causes):
        men = (table["sex"] == "M").to_numpy()[:, None]
        return np.where(
            men, formula(0.4)(table, times, n_causes), formula()(table, times, n_causes)
        )

    use(misscvae=wrong_for_men, spline_cox=formula())
    finding = run_templates(open_study(patients(5000), horizons=["1 year"]), "3").findings[
        "Calibration"
    ]
    assert finding.leads and "“Sex: M”" in finding.text and "too low" in finding.text


@pytest.mark.parametrize("factor, said", [(1, []), (2, ["too extreme"])])
def test_the_slope_is_of_the_risks_at_the_horizon_though_hazards_are_not_proportional(
    patients, open_study, use, run_templates, factor, said
):
    def logit(table):
        return factor * (table["age"].to_numpy() - 70) / 5

    def by_age(table, times, n_causes):
        return (expit(logit(table))[:, None] * times / times[-1])[None]

    # Age sets who has the outcome by day 1000. Among those, the oldest have it first.
    table, rng = patients(6000).drop(columns=list("abcd")), np.random.default_rng(0)
    risk = expit(logit(table) / factor)
    had = rng.random(len(table)) < risk
    table["duration"], table["event"] = np.where(had, np.ceil(999 * (1 - risk)), 1500), 1 * had
    assert metrics.calibration_slope(risk, table["duration"], had, 1000).interval().low > 1.2
    use(misscvae=by_age, spline_cox=by_age)
    made = run_templates(open_study(table, horizons=[1000], subgroups=[]), "3")
    slope = made.tables["calibration"].rows[0]["Slope"]
    assert slope.low < 1 / factor < slope.high
    text = made.findings["Calibration"].text
    assert [side for side in ("too alike", "too extreme") if side in text] == said


def test_a_miscalibration_is_drawn_and_recalibrated(
    patients, open_study, use, formula, run_templates
):
    use(misscvae=formula(factor=0.5), spline_cox=formula())
    tables = run_templates(open_study(patients(6000), horizons=["1 year"], shift=True), "3").tables
    (line,) = tables["recalibration"].rows
    assert line["Intercept"].low > 0 and line["O/E after"].value == pytest.approx(1, abs=0.02)
    plot = tables["calibration_plot"]
    for table, true in (plot, [1.9]), (plot.parts["smooth"], [1.9, 1]):
        drawn = table.numbers().query("Panel == 'Cross-validation, 1 year' and Expected < 30")
        ratios = (drawn["Observed"] / drawn["Expected"]).groupby(drawn["Line"]).median()
        assert list(ratios) == pytest.approx(true, rel=0.12)
    errors = [row["ICI"].value for row in tables["calibration"].rows[:2]]
    assert errors[0] > 5 and errors[1] < 1.5


def test_regions_are_pooled_and_a_wrong_one_widens_the_range(
    patients, open_study, use, formula, run_templates
):
    def wrong_in_one(table, times, n_causes):
        there = (table["region"] == "R0").to_numpy()[:, None]
        return np.where(
            there, formula(0.3)(table, times, n_causes), formula()(table, times, n_causes)
        )

    use(misscvae=wrong_in_one, spline_cox=formula())
    table = patients(6000).drop(columns="practice")
    table["region"] = "R" + (table.index % 5).astype(str)
    made = run_templates(open_study(table, leave_out_regions=True, subgroups=[]), "3", drawn=True)
    tables = made.tables
    assert "in the region “R0”" in made.findings["Calibration"].text
    assert [row["O/E"].low > 1.3 for row in tables["regions"].rows] == [True] + [False] * 9
    wrong, right = (r["Pooled"] for r in tables["regions_pooled"].rows if r["Statistic"] == "O/E")
    assert right.low < 1 < right.high and wrong.high - wrong.low > 4 * (right.high - right.low)


def test_rates_and_incidence_are_those_of_lifelines(patients, open_study, run_templates):
    table = patients(3000)
    table["duration"] += np.linspace(0, 0.4, 3000)  # lifelines breaks ties at random
    tables = run_templates(open_study(table, horizons=[500]), "1").tables
    true = [1000 * (table["event"] == k).sum() / (table["duration"].sum() / 365.25) for k in (1, 2)]
    assert list(tables["rates"].frame("value").iloc[:, -1]) == pytest.approx(true, abs=0.05)
    curve = tables["incidence"].exact.numbers()
    peer = AalenJohansenFitter(calculate_variance=False).fit(table["duration"], table["event"], 1)
    times = curve["Time (days)"]
    assert list(curve["Risk per 100"]) == pytest.approx(list(100 * peer.predict(times)), abs=0.01)
    assert list(curve["At risk"]) == [(table["duration"] >= time).sum() for time in times]
