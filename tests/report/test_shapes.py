"""The shape of each effect, against cohorts whose true shapes are known."""

import re

import numpy as np
import pandas as pd
import pytest
import torch
from matplotlib.figure import Figure as Canvas

from misscvae_lite import Meaning
from misscvae_lite.baselines import make_method
from misscvae_lite.model.intervals import mean_risks
from misscvae_lite.report import groups, shape_panels, shapes
from misscvae_lite.report.cells import BLANK
from misscvae_lite.report.disclosure import Rules
from misscvae_lite.report.outputs import Table
from misscvae_lite.report.what_if import WhatIf, grid

OURS, COX = "MissCVAE (default)", "Spline Cox"


def with_outcomes(X, log_hazard, seed=0):
    """Everyone is followed for 1,000 days, so the true risk is `true_risk(log_hazard)`."""
    days = np.random.default_rng([seed, 1]).exponential(5000 * np.exp(-log_hazard))
    return X.assign(duration=np.ceil(days).clip(max=1000), event=1 * (days < 1000))


def true_risk(log_hazard):
    return 100 * np.mean(-np.expm1(-0.2 * np.exp(log_hazard)))


def log_hazard(X):
    """A U in BMI, a fall with HDL, and a doubling where the liver panel was not done."""
    return (
        0.04 * (X["age"] - 60)
        + 0.3 * ((X["bmi"] - 27) / 4) ** 2
        - 1.2 * (X["hdl"] - 1.4)
        + np.where(X["alt"].isna(), np.log(2), 0.25 * np.log(X["alt"] / 30))
        + 0.5 * X["smoker"]
        - 0.8
    )


def records(n, seed=0):
    rng = np.random.default_rng(seed)
    liver = pd.DataFrame({"alt": 30 * rng.lognormal(0, 0.9, n), "ggt": rng.normal(40, 5, n)})
    return liver.mask(np.tile(rng.random((n, 1)) < 0.3, 2)).assign(
        age=rng.uniform(40, 80, n).round(),
        bmi=rng.normal(27, 4, n).round(1),
        hdl=rng.normal(1.4, 0.3, n).round(2),
        smoker=1 * (rng.random(n) < 0.3),
        height=rng.normal(170, 9, n).round(),
    )


def fit(method, table, **meaning):
    X = table.drop(columns=["duration", "event"])
    return make_method(method).fit(X, table, meaning=Meaning(**meaning))


def test_the_true_shapes_are_drawn_and_named(open_study, run_templates):
    X = records(6000)
    study = open_study(with_outcomes(X, log_hazard(X)), horizons=[1000], stability_refits=0)
    made = run_templates(study, "4", drawn=True)
    numbers = made.tables["shapes"].numbers()
    order = list(numbers["Predictor"].unique())
    assert order[-1] == "Height" and order.index("BMI") < 4
    learned = made.tables["learned"].numbers().set_index("Predictor")
    assert learned.loc["BMI", OURS] == pytest.approx(1, abs=0.15)  # which hides the U

    for name in ("bmi", "hdl", "age", "alt"):
        curve = numbers[(numbers["Predictor"].str.lower() == name) & (numbers["Level"] == "")]
        tested = X[X[name].notna()]
        truth = np.array(
            [true_risk(log_hazard(tested.assign(**{name: x}))) for x in curve["Value"]]
        )
        for model in (OURS, COX):
            assert list(curve[model]) == pytest.approx(list(truth), rel=0.25)
        assert ((curve[f"{OURS} low"] < truth) & (truth < curve[f"{OURS} high"])).mean() > 0.6

    # A lone blank would be read as unknown, and give the mean risk of those who were tested.
    blank = numbers[numbers["Level"] == "Not recorded"].set_index("Predictor").loc["ALT"]
    untested = true_risk(log_hazard(X.dropna().assign(alt=np.nan)))
    assert blank[f"{OURS} low"] < untested < blank[f"{OURS} high"]
    assert blank[f"{OURS} low"] > 1.3 * true_risk(log_hazard(X.dropna()))
    assert "ALT with GGT" in made.tables["shapes"].caption

    said = made.findings["Shapes"].text
    assert "rises with age" in said and "falls with HDL" in said and "higher with smoker" in said
    assert any(f"turns with BMI (lowest near {x})" in said for x in (26, 27, 28))
    assert re.search("higher with no record of (ALT and GGT|GGT and ALT) than at most", said)
    assert "height" not in said and "disagree" not in said
    assert "recorded" in next(made.folder.glob("figures/*shapes.svg")).read_text("utf-8")


def test_two_models_with_opposite_signs_are_said_to_disagree(open_study):
    X = records(2500)
    table = with_outcomes(X, log_hazard(X))
    study = open_study(table, horizons=[1000])
    models = {"Right": fit("cox", table), "Wrong": fit("cox", table.assign(hdl=2.8 - X["hdl"]))}
    risks = pd.Series(models["Right"].predict(X))
    said = shapes.in_words(shapes.leading(study, models, risks))
    assert said.count("disagree") == 1
    assert re.search(r"on HDL: risk is higher at 0.\d+ than at [12].* in Right, and lower in", said)


def test_a_model_with_no_intervals_gets_a_curve_alone(open_study, run_templates):
    X = records(500)
    table, model = with_outcomes(X, log_hazard(X)), {"head": "piecewise"}
    study = open_study(table, horizons=[1000], stability_refits=0, model=model)
    made = run_templates(study, "4", drawn=True).tables["shapes"]
    numbers = made.numbers()
    assert numbers[[OURS, COX, f"{COX} low"]].notna().all(axis=None)
    assert numbers[f"{OURS} low"].isna().all() and "gives no intervals" in made.caption


@pytest.mark.parametrize("method", ["misscvae", "spline_cox"])
def test_a_means_errors_are_each_draw_averaged_over_the_people(method):
    """With a competing event, a recalibration, and a few people whose test is unknown."""
    X = records(1500)
    table = with_outcomes(X, log_hazard(X))
    table.loc[(table["event"] == 1) & (table.index % 3 == 0), "event"] = 2
    model = fit(method, table).recalibrated(0.3, 0.9).trusting(*X)
    people = X[:60].assign(alt=X["alt"][:60].where(X.index[:60] > 9))
    group = np.arange(60) % 2

    def means():
        return (
            pd.Series(model.predict_cumulative_incidence(people, [700])[:, 0]).groupby(group).mean()
        )

    found, usual, hazards = mean_risks(model, people, group, 700), means(), model._hazards()
    assert found.value == pytest.approx(usual.to_numpy(), rel=1e-6)
    effects, baseline = hazards.effects, hazards.baseline
    hazards.ceiling = torch.full_like(hazards.ceiling, torch.inf)  # which an interval ignores
    found, usual = mean_risks(model, people, group, 700), means()
    for draw in range(3):
        hazards.effects = effects + 0.01 * hazards.effect_errors[draw]
        hazards.baseline = baseline + 0.01 * hazards.baseline_errors[draw]
        assert found.errors[:, draw] == pytest.approx(100 * (means() - usual).to_numpy(), abs=3e-4)


def test_the_interval_of_a_mean_is_as_wide_as_its_spread_over_refits():
    def sample(n, seed):
        X = pd.DataFrame(np.random.default_rng(seed).normal(size=(n, 6))).add_prefix("x")
        return with_outcomes(X, 0.5 * X["x0"] + 0.5 * X["x1"], seed)

    people = sample(200, 999).iloc[:, :6].assign(x0=0.5)
    found = []
    for seed in range(40):
        model = fit("cox", sample(600, seed)).trusting(*people)
        means = mean_risks(model, people, np.zeros(200, dtype=int), 900)
        found.append([means.value[0], *means.limits()[:, 0]])
    value, low, high = np.transpose(found)
    assert (high - low).mean() == pytest.approx(3.92 * value.std(), rel=0.25)
    each = model.predict_interval(people, [900])
    assert (each[1] - each[0]).mean() > 1.5 * (high - low)[-1]


@pytest.mark.parametrize("seed", range(30))
def test_a_grid_is_round_and_never_rests_on_a_few_people(seed):
    rng = np.random.default_rng(seed)
    n, scale = int(rng.choice([25, 60, 3000])), 10.0 ** rng.integers(-3, 5)
    for values in (
        scale * rng.normal(rng.normal(0, 5), 1, n),
        scale * rng.lognormal(0, 1.5, n),
        rng.poisson(rng.lognormal(1, 1, n)),
        np.where(rng.random(n) < 0.9, 0, scale * rng.lognormal(0, 1, n)),
    ):
        found = grid(pd.Series(values), Rules(10))
        assert found == sorted(set(found)) and len(found) <= 20
        assert len(found) >= 5 or n < 3000
        for x in found:
            assert min((values <= x).sum(), (values >= x).sum()) > 20
            assert x == 0 or x not in values or values.dtype.kind == "i"


def test_a_skewed_test_gets_growing_steps_and_any_other_even_ones():
    rng = np.random.default_rng(0)
    assert grid(pd.Series(rng.uniform(38, 83, 2000)), Rules()) == list(np.arange(40, 81, 2.5))
    assert grid(pd.Series(rng.integers(38, 83, 2000)), Rules()) == list(range(40, 81, 5))
    skewed = grid(pd.Series(rng.lognormal(1, 1, 2000)), Rules())
    assert skewed == [0.5, 0.7, 1, 1.5, 2, 3, 5, 7, 10, 15, 20]


@pytest.fixture(scope="module")
def tied():
    """A ratio of two predictors, a score of an input that is gone, and a history that is needed."""
    rng = np.random.default_rng(0)
    X = records(800).assign(asthma=rng.integers(2, size=800), gout=rng.integers(2, size=800))
    X = X[X["asthma"] + X["gout"] > 0]
    X = X.assign(ratio=X["alt"] / X["hdl"], load=X["bmi"] * rng.uniform(1, 2, len(X)))
    formulas = {"ratio": "alt / hdl", "load": "bmi * effort"}
    table = with_outcomes(X, log_hazard(X))
    return WhatIf(X, [fit("cox", table, formulas=formulas, requires=["asthma", "gout"])])


def test_a_formula_follows_its_input_or_is_known_not_to(tied):
    people = tied.table.dropna().index[:50]
    copies = tied.copies(people, "alt", [20.0, np.nan])
    assert list(copies["ratio"][:50]) == pytest.approx(list(20 / copies["hdl"][:50]))
    assert copies[["alt", "ggt", "ratio"]][50:].isna().all(axis=None)
    assert copies["ggt"][:50].equals(tied.table["ggt"][people])
    assert tied.followers(["alt"]) == ["ratio"] and not tied.left_behind("alt")
    assert tied.left_behind("ratio") == ["alt", "hdl"] and tied.left_behind("bmi") == ["load"]
    assert tied.copies(people, "bmi", [30.0])["load"].equals(tied.table["load"][people])


def test_whoever_one_value_makes_ineligible_is_left_out_at_every_value(tied):
    copies = tied.copies(tied.table.index, "asthma", [0, 1])
    assert list(copies.index) == 2 * list(tied.table.index[tied.table["gout"] == 1])


def test_values_lie_where_their_axis_says_and_a_blank_lies_apart():
    def rows(title, values):
        number = Rules().prediction
        return [{"Predictor": title, "Value": number(x, 6), "Level": ""} for x in values]

    blank = {"Predictor": "CRP", "Value": BLANK, "Level": "Not recorded"}
    table = [*rows("CRP", [1, 2, 5, 10, 20, 50, 100]), blank, *rows("Year", range(1998, 2019, 2))]
    crp, year = shape_panels.each(Canvas(), Table("shapes", "Shapes", "", table))
    assert list(crp[1]["x"]) == pytest.approx(list(np.log10(crp[1]["Value"]) / 2))
    assert crp[2]["x"].item() > 1.1
    for axis, place in (crp[0], lambda x: np.log10(x) / 2), (year[0], lambda x: (x - 1998) / 20):
        labels = np.array([float(label.get_text()) for label in axis.get_xticklabels()])
        assert len(labels) > 2 and list(axis.get_xticks()) == pytest.approx(list(place(labels)))


def test_a_level_is_drawn_only_if_it_may_be_named_and_has_events(open_study, run_templates):
    X = records(1500)[["age"]].assign(
        stage=np.resize(["early", "late"], 1500), doctor=np.resize(["Ames", "Bell", "Cole"], 1500)
    )
    X.loc[:29, "stage"] = "cured"
    effect = X["stage"].map({"cured": -9, "early": 0, "late": 1}) + (X["doctor"] == "Ames")
    options = {"horizons": [1000], "stability_refits": 0, "known_at_start": ["doctor"]}
    study = open_study(with_outcomes(X, effect), print_labels=["stage"], **options)
    run = run_templates(study, "4")
    made = run.tables["shapes"]
    assert "differs by stage (highest at “late”)" in run.findings["Shapes"].text
    assert set(made.frame()["Level"]) == {"", "early", "late"}
    assert "The rarer levels of stage are not drawn" in made.caption


def test_weighted_groups_are_those_of_the_people_repeated():
    rng = np.random.default_rng(0)
    values = pd.Series(rng.normal(50, 10, 900), name="x")
    weights = pd.Series(np.where(values > 50, 4.0, 1.0))
    rules, whole = Rules(weights=weights), values.repeat(weights.astype(int))
    assert groups.usual(values, rules) == pytest.approx(whole.median(), abs=0.05)
    [change] = groups.changes(values, pd.Series(values.index % 3 == 0), rules)
    assert [change.old, change.new] == pytest.approx(list(whole.quantile([0.25, 0.75])), abs=0.05)
    assert list(groups.bands(values, rules).cat.categories) == list(
        groups.bands(whole.reset_index(drop=True), Rules()).cat.categories
    )
    assert groups.usual(pd.Series(np.where(values > 54, "high", "low")), rules) == "high"
    assert values[groups.evenly(values, 200, weights)].mean() == pytest.approx(
        whole.mean(), abs=0.05
    )
    shares = [weights[own].sum() / weights.sum() for own in groups.fifths(values, rules).values()]
    assert shares == pytest.approx([1, *[0.2] * 5], abs=0.003)


def test_every_case_and_a_tenth_of_the_rest_give_the_populations_figures(open_study, run_templates):
    X = records(20_000)
    truth = log_hazard(X) - 1.5
    whole = with_outcomes(X, truth)
    table = whole[(whole["event"] == 1) | (whole.index % 10 == 0)]
    table = table.assign(stands_for=np.where(table["event"] == 1, 1.0, 10.0))
    study = open_study(table, data={"weight": "stands_for"}, horizons=[1000], stability_refits=1)
    made = run_templates(study, "4")
    assert made.tables["stability"].rows[0]["Mean risk"].value == pytest.approx(
        true_risk(truth), rel=0.08
    )
    curve = made.tables["shapes"].numbers().query("Predictor == 'Age'")
    expected = [true_risk(log_hazard(X.assign(age=age)) - 1.5) for age in curve["Value"]]
    assert list(curve[OURS]) == pytest.approx(expected, rel=0.2)
    card = made.tables["model_card"].frame().set_index("Item")["Entry"]
    assert "stands_for" in card["Fitted to"] and "not resampled" not in card["Fitted to"]

    cases, others = table["event"].sum(), (table["event"] == 0).sum()
    share = whole["event"].mean()
    worth = 1 / (share * (1 - share) * (1 / cases + 1 / others))
    assert groups.effective_size(study.cohort.y["event"] == 1, study.rules) == pytest.approx(
        worth, rel=0.01
    )
    assert "worth roughly" in made.findings["Sample size"].text


def test_a_short_list_is_what_is_shown_and_every_candidate_is_counted(open_study, run_templates):
    X = records(1500)
    table, options = with_outcomes(X, log_hazard(X)), {"horizons": [1000], "stability_refits": 1}
    made = run_templates(open_study(table, at_most=2, always_keep=["height"], **options), "4")
    for name in ("hazard_ratios", "learned", "shapes"):
        shown = set(made.tables[name].frame()["Predictor"])
        assert len(shown) == 2 and "Height" in shown
    card = made.tables["model_card"].frame().set_index("Item")["Entry"]
    assert "2 of the 7 candidate predictors" in card["Predictors"]
    assert "with 21 parameters" in made.findings["Sample size"].text
