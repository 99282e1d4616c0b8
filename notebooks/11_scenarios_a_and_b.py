# %% [markdown]
# # Scenarios A and B: familiar and unseen patterns
#
# **Question.** While testing habits stay the same, which way of handling missing values predicts
# best? And what if a patient has a combination of tests that training never saw?
#
# **Answer.** Keep the mask beside the values. Indicators beat every imputer, the paper's model
# beats indicators, and a Cox model with indicators beats both. So does the network with
# indicators, once it has a better learner. Unseen patterns change little,
# except that a network fails with −1 encoding.

# %% tags=["parameters"]
n_patients = 2_500  # for the live run; the paper has 50_000
seeds = [0]  # the paper has five
keep_in = ""  # a folder for finished fits, so that a long run can resume

# %%
import pandas as pd

from companion import RESULTS
from companion.simulations import (
    TIMES,
    beats,
    by_seed,
    five_scores,
    mean_scores,
    origin,
    over_floor,
    plot_intervals,
    run_each,
)
from misscvae_lite.baselines import BENCHMARKS, TABLE_2, make_method
from misscvae_lite.report import style
from misscvae_lite.report.notebook import claim, figure, say, table
from misscvae_lite.simulation import scenario

style.use()

# %% [markdown]
# ## The experiment
#
# Scenario A draws training and test patients from [one synthetic population](07_simulator.ipynb).
# Scenario B removes everyone with three or four of the five blood tests from training, and scores
# only such patients. So in B every test patient has a combination of tests that no method has seen.
#
# One run of the experiment draws a cohort, fits one of [the methods](10_baselines.ipynb), and
# scores its curves for the test patients. Each method holds out its own validation patients from
# those that it is given.


# %%
def experiment(name, method, n, seed):
    data = scenario(name, n, seed)
    X = pd.concat([data.train.X, data.validation.X], ignore_index=True)
    y = pd.concat([data.train.y, data.validation.y], ignore_index=True)
    model = make_method(method, seed).fit(X, y)
    return five_scores(model.predict_survival_function(data.test.X, TIMES), data.test)


live = run_each(experiment, keep_in, name="AB", method=TABLE_2, n=[n_patients], seed=seeds)

# %% tags=["prose"]
for name, rows in live.groupby("name"):
    table(mean_scores(rows), f"**Live run** of scenario {name}: {n_patients:,} synthetic patients.")

# %% [markdown]
# Those are the paper's eleven methods, fitted as this page was built. Higher is better for
# concordance, and lower for [the other scores](09_metrics.ipynb). We rely on the integrated squared
# error (ISE), which compares each predicted curve with the patient's true one.
#
# With so few patients and one seed, chance decides the close contests, and the networks have too
# little to learn from. To run this same code at the paper's size, raise `n_patients` and `seeds` in
# the first cell, or type [`make paper-size`](../book/reference/stored_runs.md#at-the-papers-size).
#
# ## At the paper's size
#
# The rest of the chapter reads a stored run of that size, which adds rivals that the paper did not
# try. No method can reach an ISE of zero, since a record never reveals all of a patient's health.
# So we divide by [the floor](07_simulator.ipynb), the error of the best possible prediction. A
# ratio of 1.15 then means 15% more error than was necessary, and scenarios that score different
# patients can be compared.

# %%
results = pd.read_csv(RESULTS / "simulation.csv").query("predicted == 1")
in_a, in_b = (results.query("scenario == @name") for name in "AB")
a, b = over_floor(in_a), over_floor(in_b)
imputers = ["mean", "ri", "ice", "mice_outcome", "mice"]

# %% tags=["plot"]
say(origin(RESULTS / "simulation.csv"))
rivals = ["cox", "spline_cox", "sharing_submodels", "survival_boost", "mim_improved", "misscvae"]
order = a[[*imputers, "mim", "misscvae_paper", *rivals]].mean().sort_values().index
figure(
    plot_intervals({"A: familiar": a[order], "B: unseen": b[order]}),
    caption="Means with 95% intervals. The three worst benchmarks are only in the tables below.",
    alt="Methods ranked by error, alike in both scenarios. Our default and the Cox models are "
    "nearest the floor, and MICE is furthest.",
)

# %% tags=["prose"]
ratio = a.mean()
claim(
    all(beats(r, "mim", *(m for m in BENCHMARKS if m != "mim")) for r in (a, b)),
    f"""Indicators are clearly the best benchmark in both. In scenario A they have
    {ratio["mim"]:.2f} times the floor's error, and the best imputer
    {ratio[imputers].min():.2f}.""",
)

# %% tags=["prose"]
claim(
    all(beats(r, "misscvae_paper", "mim") and beats(r, "cox", "misscvae_paper") for r in (a, b)),
    f"""The paper's model ({ratio["misscvae_paper"]:.2f}) clearly beats indicators, and Cox with
    indicators ({ratio["cox"]:.2f}) clearly beats it. Both steps hold in scenario B too.""",
)

# %% [markdown]
# Is that first step due to the two autoencoders? To put it in proportion, we kept the indicators
# and changed only the learner: [a piecewise head](26_survival_heads.ipynb), larger steps, and an
# average of two networks. That method has no encoder at all.

# %% tags=["prose"]
claim(
    all(r["mim_improved"].mean() < r["misscvae_paper"].mean() for r in (a, b)),
    f"""It has a ratio of {ratio["mim_improved"]:.2f}, and is ahead of the paper's model in
    both scenarios. The paper's model might gain from the same changes. But its lead over indicators
    is smaller than what a change of learner can give, so it is weak evidence for the
    architecture.""",
)

# %% [markdown]
# Cox is on home ground, since these hazards are linear and proportional. Indicators cope with
# unseen patterns because each test here says a little more about ill health. If an unseen
# combination meant something special, no method could know.
#
# ## Would you notice in real data?
#
# Real data have no true curves, so only the first four scores would be available.

# %% tags=["prose"]
shown = {}
for name, rows in {"A": in_a, "B": in_b}.items():
    scores = mean_scores(rows).loc[[style.NAMES[method] for method in (*TABLE_2, "floor")]]
    shown[name] = table(scores, f"Scenario {name}.")

# %% tags=["prose"]
imputed = shown["A"].loc["Mean imputation, then network", "Concordance"]
best = shown["A"].loc["Best possible (Bayes floor)", "Concordance"]
claim(
    0 < best - imputed < 0.02,
    f"""Hardly. From mean imputation to the best possible prediction, concordance in scenario A
    rises only from {imputed:.3f} to {best:.3f}. Similar scores can hide
    different curves for individual patients.""",
)

# %% [markdown]
# Multiple imputation, the standard for estimating an effect, helps here only when the outcome
# guides its draws. That makes it the best imputer in scenario B, but it still does not read the
# mask. [A later chapter](17_multiple_imputation.ipynb) explains both points.

# %% [markdown]
# ## Summary
#
# - Reading the mask matters more than filling values well.
# - The paper's model beats its benchmarks, but not Cox with indicators.
# - Unseen patterns cost little, unless a network is given a distant placeholder.
#
# ## Exercises
#
# **1.** Why pair the seeds? Compare the spread of a Brier score with that of a difference.

# %% tags=["solution"]
ibs = by_seed(in_a, "ibs")
alone, together = ibs["mim"].std(), (ibs["mim"] - ibs["ri"]).std()
claim(
    alone > 1.5 * together,
    f"""The standard deviations are {alone:.4f} for indicators, and {together:.4f} for their lead
    over regression imputation. A lucky test set is lucky for both.""",
)

# %% [markdown]
# **2.** ISE is in years. Turn it into a typical error in percentage points of risk.

# %% tags=["solution"]
points = 100 * (by_seed(in_a).mean() / 20) ** 0.5
claim(
    points["floor"] > 0.75 * points["mean"],
    f"""Divide by 20 years and take the square root. Mean imputation is {points["mean"]:.1f} points
    out, but even the best possible prediction is {points["floor"]:.1f} points out.""",
)

# %% [markdown]
# **3.** In scenario B, −1 encoding is the worst method of all. The stored table `minus_one` changes
# it in one way at a time. Is the cause that −1 lies far below every real value, that the inputs are
# not standardised, or that training is poor? Look at the patients with four blood tests.

# %% tags=["solution"]
trials = pd.read_csv(RESULTS / "minus_one.csv").query("scenario == 'B' and blood_tests == 4")
errors = trials.groupby("variant", sort=False)["ise"].mean()
four = (errors.drop("floor") / errors["floor"]).rename("ISE over the floor")
four = table(four.rename_axis("Placeholder, and change"), digits=1)["ISE over the floor"]
far, near, middle = four[[f"{fill}, indicators" for fill in ("-1", "lowest value", "mean")]]
claim(
    four[["-1, standardised", "-1, improved training"]].min() > 4
    and far > 2 * near > 2.4 * middle
    and four["-1, indicators, Cox"] < 1.4,
    """It is the distance. A learner that gives a test a slope must cancel that slope's large effect
    at −1. In Cox, one indicator does so exactly, whatever the other tests. The network evidently
    learns a cancellation that holds only near the patterns that it has seen.""",
)
