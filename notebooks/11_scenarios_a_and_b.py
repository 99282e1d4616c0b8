# %% [markdown]
# # Scenarios A and B: familiar and unseen patterns
#
# **Question.** While testing habits stay the same, which way of handling missing values predicts
# best? And what if a patient has a combination of tests that training never saw?
#
# **Answer.** Keep the mask beside the values. Indicators beat every imputer, the paper's model
# beats indicators, and a Cox model with indicators beats both. Unseen patterns change little,
# except that a network fails with −1 encoding.

# %% tags=["parameters"]
n_patients = 5_000  # for the live run; the paper has 50_000
seeds = [0]  # the stored runs have 0 to 4

# %%
import pandas as pd

from companion import RESULTS
from companion.simulations import (
    beats,
    by_seed,
    mean_scores,
    named,
    origin,
    over_floor,
    plot_intervals,
    run_live,
)
from misscvae_lite.baselines import BENCHMARKS, TABLE_2
from misscvae_lite.report import style
from misscvae_lite.report.notebook import claim, figure, say, table

style.use()

# %% [markdown]
# ## The experiment
#
# Scenario A draws training and test patients from [one synthetic population](07_simulator.ipynb).
# Scenario B removes everyone with three or four of the five blood tests from training, and scores
# only such patients. Here is a small version.

# %%
live = run_live("A", ["mean", "mim", "misscvae_paper", "cox", "floor"], n_patients, seeds)
table(mean_scores(live), f"**Live run:** {n_patients:,} synthetic patients.")

# %% [markdown]
# Higher is better for concordance, and lower for [the other scores](09_metrics.ipynb). We rely on
# the integrated squared error (ISE) against the true curves. Dividing by the floor, the least
# error possible, lets us compare scenarios that score different patients.

# %%
results = pd.read_csv(RESULTS / "simulation.csv").query("predicted == 1")
in_a, in_b = (results.query("scenario == @name") for name in "AB")
a, b = over_floor(in_a), over_floor(in_b)
imputers = ["mean", "ri", "ice", "mice_outcome", "mice"]

# %% tags=["plot"]
say(origin(RESULTS / "simulation.csv"))
rivals = ["cox", "spline_cox", "sharing_submodels", "survival_boost", "misscvae"]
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
# Cox is on home ground, since these hazards are linear and proportional. Indicators cope with
# unseen patterns because each test here says a little more about ill health. If an unseen
# combination meant something special, no method could know.
#
# ## Would you notice in real data?
#
# Real data have no true curves, so only the first four scores would be available.

# %% tags=["prose"]
for name, rows in {"A": in_a, "B": in_b}.items():
    table(mean_scores(rows[rows["method"].isin(TABLE_2)]), f"Scenario {name}.")

# %% tags=["prose"]
concordance = by_seed(in_a, "concordance").mean()
claim(
    concordance["floor"] - concordance["mean"] < 0.02,
    f"""Hardly. From mean imputation to the best possible prediction, concordance in scenario A
    rises only from {concordance["mean"]:.3f} to {concordance["floor"]:.3f}. Similar scores can hide
    different curves for individual patients.""",
)

# %% [markdown]
# ## Why does MICE lose?
#
# MICE is the standard for estimating an effect, yet here it loses to a single regression. Perhaps
# five imputations are too few. We try 25, in a smaller scenario A. As a control, regression
# imputation also gets five networks. Each of those holds out another fifth of the rows, whereas
# MICE's all hold out the same fifth, which gives the control a small advantage.

# %%
draws = pd.read_csv(RESULTS / "imputations.csv")
draws["label"] = draws["method"] + " " + draws["imputations"].astype(str)
mice = over_floor(draws, key="label")

# %% tags=["prose"]
say(origin(RESULTS / "imputations.csv"))
errors = draws.pivot_table("ise", "method", "imputations", sort=False)
errors = (errors / errors.loc["floor", 0]).drop(index="floor", columns=0).sort_index(axis=1)
table(named(errors), "ISE over the floor, by the number of imputations.", digits=2)

# %% tags=["prose"]
few, many, single = mice[["mice 5", "mice 25", "ri 1"]].mean()
closed = (few - many) / (few - single)
claim(
    beats(mice, "ri 1", "mice 25") and 0.1 < closed < 0.6,
    f"More imputations close only {closed:.0%} of the difference, and MICE stays clearly behind.",
)

# %% tags=["prose"]
textbook = (mice[["mice_cox 5", "mice_cox 25"]].mean() - mice["ri_cox 1"].mean()).abs().max()
claim(
    textbook < 0.07,
    f"Before Cox, multiple imputation is within {textbook:.2f} of a single regression.",
)

# %% [markdown]
# So the count is not the main cause. A likely one is that draws made without the outcome add noise
# to the training predictors, which no averaging undoes. The Cox version draws with the outcome, and
# makes no draws for new patients. Neither version reads the mask.

# %% [markdown]
# ## Why does −1 encoding fail?
#
# In scenario B it is the worst method of all. Is that because −1 lies far below every real value,
# because the inputs are not standardised, or because training is poor? We change each in turn, and
# score patients by their number of blood tests.

# %%
trials = pd.read_csv(RESULTS / "minus_one.csv")
errors = trials.pivot_table("ise", ["scenario", "variant"], "blood_tests", sort=False)
errors /= errors.loc["B", "floor"]
by_count = {"Seen counts": [0, 1, 2, 5], "Three tests": [3], "Four tests": [4]}
trained = pd.DataFrame({name: errors[n].mean(axis=1) for name, n in by_count.items()})
withheld = trained.loc["B"].drop("floor")

# %% tags=["prose"]
say(origin(RESULTS / "minus_one.csv"))
control = trained.loc["A"].rename(index={"-1": "-1, trained on all patterns"})
table(
    pd.concat([withheld, control]).rename_axis("Placeholder, and change"),
    "ISE over the floor. The learner is the paper's network, unless it is Cox.",
    digits=1,
)

# %% tags=["prose"]
four = withheld["Four tests"]
far, near, middle = four[[f"{fill}, indicators" for fill in ("-1", "lowest value", "mean")]]
claim(
    four[["-1, standardised", "-1, improved training"]].min() > 4
    and far > 2 * near > 2.4 * middle
    and four["-1, indicators, Cox"] < 1.4
    and control["Four tests"].item() < four["-1"] / 3,
    f"""Standardising and better training leave a large error, and the distance matters most. With
    indicators and four tests, the ratio falls from {far:.1f} to {near:.1f} and {middle:.1f} as the
    placeholder moves to the lowest value, and then to the mean.""",
)

# %% [markdown]
# A learner that gives a test a slope must cancel that slope's large effect at −1. In Cox, one
# indicator does so exactly, whatever the other tests. The network evidently learns a cancellation
# that holds only near the patterns it has seen: training on all patterns removes the failure. So
# the danger is a distant placeholder, a flexible learner and an unseen pattern together.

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
