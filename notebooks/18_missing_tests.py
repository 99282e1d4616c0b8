# %% [markdown]
# # What if the missing tests were done?
#
# **Question.** A patient has a predicted risk, but half of their tests were never done. How far
# could the prediction move if they were, and which test is worth doing first?
#
# **Answer.** The model can draw the missing results, predict from each draw, and report the range.
# One trap lies in the way. A test that a doctor chose is itself a sign of illness, but a test done
# because the model asked for it is not, so only its result should count. **The range is no
# confidence interval**: it says how far more tests could move the prediction, and not how right it
# is.

# %% tags=["parameters"]
n_patients = 15_000
n_checked = 400  # test patients on whom coverage is measured
percentiles = [20, 50, 80]  # the explorer's patients, by their true risk
seed = 0

# %%
import matplotlib.pyplot as plt
import numpy as np
import pandas as pd

from companion.explorer import explorer
from misscvae_lite.baselines import make_method
from misscvae_lite.model import rank_missing_tests, risk_after_tests
from misscvae_lite.report import style
from misscvae_lite.report.notebook import claim, figure, table
from misscvae_lite.simulation import best_survival, scenario

style.use()

# %% [markdown]
# ## Switch tests on and off
#
# For [simulated patients](07_simulator.ipynb) we know what every missing test would have shown.
# Beside our default we fit a Cox model that imputes missing values and ignores which they were.

# %%
data = scenario("A", n=n_patients, seed=seed)
simulator = data.test.simulator
models = {
    name: make_method(name, random_state=seed).fit(data.train.X, data.train.y)
    for name in ("ri_cox", "misscvae")
}


def risks(X, times):
    best = {"floor": 1 - best_survival(simulator, X, times)}
    return best | {name: models[name].predict_cumulative_incidence(X, times) for name in models}


# %% tags=["prose"]
explorer(data.test, risks, percentiles)

# %% [markdown]
# The true curve never moves, since in the simulator a test never leads to treatment. The best
# possible curve comes from the record and the simulator's own equations. Judge a method by its
# distance from that curve: for one patient, a poor method may land nearer the truth by luck.
#
# 1. Press **None**. What is left is age, four other predictors, and the lack of tests itself.
# 2. Switch on **C-reactive protein** alone. It is done mostly on the ill.
# 3. Press **All**. The best possible curve still misses the truth, as no test measures health
#    exactly.
#
# From the keyboard, Tab moves, the arrow keys change patient, and Space switches a test.
#
# ## The fact of testing
#
# Three patients may not be typical. So take a thousand, and remove all their tests, or do them all.
# We predict for the three versions in one table. Given the first alone, a model would
# [stop](../book/reference/checks.md), since a usual test that is blank throughout suggests a fault.

# %%
many = data.test.take(slice(1000))
records = {
    "No tests": many.X.assign(**dict.fromkeys(simulator.tests.index, np.nan)),
    "As recorded": many.X,
    "All tests": many.complete,
}
stacked = pd.concat(records)
risk = {name: curves[:, 0] for name, curves in risks(stacked, [10]).items()}
means = pd.DataFrame(risk, index=stacked.index).groupby(level=0).mean().T[list(records)]
means.loc["truth"] = 1 - many.true_survival([10]).mean()
means = table(100 * means.rename(style.NAMES), "Mean ten-year risk (%) of the same patients.", 1)

# %% tags=["prose"]
swing = means["All tests"] - means["No tests"]
best, default = swing["Best possible (Bayes floor)"], swing["MissCVAE (default)"]
imputed = swing["Regression imputation, then Cox"]
claim(
    min(best, default) > 1.5 * abs(imputed),
    f"""From no tests to all, the best possible risk rises by {best:.0f} percentage points, and our
    default's by {default:.0f}. With imputation alone it changes by {imputed:.0f}.""",
)

# %% [markdown]
# This is the strength of [reading the mask](02_informative_missingness.ipynb), and its danger.
# Where tests are ordered as they were in training, an empty record is a sign of health, and the
# swing is right. But here *we* removed the tests, as a lost laboratory feed might, and the method
# that ignores the mask is misled least. Likewise, a test done for screening is no sign of illness,
# but the model cannot tell. If you change who gets tested, treat your clinic as
# [a new site](21_new_site.ipynb).
#
# ## A range for each patient
#
# Suppose that we now order the missing tests, because we want a better prediction. The patient is
# no more ill than a moment ago. So the model must go on reading the mask as the doctors left it,
# and take in only the new results. `risk_after_tests` repeats three steps several hundred times,
# and reports percentiles of the risks.
#
# 1. Draw the value embedding $z_x$ from its posterior, given the record. In
#    [our default](15_default_model.ipynb) that posterior is exact.
# 2. Draw a result for every missing test from the decoder.
# 3. Predict from all the results, with the *original* mask.
#
# If today's risk is sound, it is the average of the risks that we might give tomorrow: otherwise we
# should change it today. The function shifts its draws so that this holds.
#
# Here are 90% ranges, and the predictions once the simulator has done the missing tests. `results`
# hands over the new results, and leaves the mask alone.

# %%
model = models["misscvae"]
test = data.test.take(data.test.X.isna().any(axis=1)).take(slice(n_checked))
interval = risk_after_tests(model, test.X, time=10, level=0.9)
n_missing = test.X.isna().sum(axis=1)
after = risk_after_tests(model, test.X, time=10, results=test.complete)["risk"]

# %% tags=["plot"]
some = 100 * interval.assign(after=after).head(18).sort_values("risk")
place = np.arange(len(some))
fig, ax = plt.subplots(figsize=(5.6, 3.8))
ax.vlines(place, some["lower"], some["upper"], color=style.SKY, linewidth=8, label="90% range")
ax.plot(place, some["risk"], **style.point("misscvae", label="Predicted now", markersize=4))
ax.plot(place, some["after"], "_", color=style.BLACK, ms=12, label="Predicted after the tests")
ax.set_xticks(place, n_missing[some.index])
ax.set(xlabel="Tests missing, out of 15", ylabel="Ten-year risk (%)", ylim=(0, 100))
ax.grid(axis="x", visible=False)
ax.legend(fontsize=10)
figure(
    fig,
    caption="Each bar is a patient. Most predictions made after the tests land in their range.",
    alt="Ranges for 18 patients in order of risk, each around the present prediction.",
)

# %% tags=["prose"]
mistaken = model.predict_cumulative_incidence(test.complete, [10]).mean()
now, truth = interval["risk"].mean(), 1 - test.true_survival([10]).mean()
claim(
    abs(after.mean() - now) < 0.015 and mistaken > max(now, truth) + 0.025,
    f"""These patients' mean risk is {now:.0%} before the tests and {after.mean():.0%} after, and
    the truth is {truth:.0%}. Had we simply predicted from the completed records, it would have
    risen to {mistaken:.0%}. That is the trap: the model would take our own curiosity for a doctor's
    worry.""",
)

# %% [markdown]
# ## Does it cover?
#
# A 90% range should hold the later prediction for 90% of patients. We also count how often it
# holds the true risk, which it never promised.


# %%
def covers(interval, target):
    return (interval["lower"] <= target) & (target <= interval["upper"])


width = interval["upper"] - interval["lower"]
true_risk = 1 - test.true_survival([10])[:, 0]
targets = {"Holds later prediction (%)": after, "Holds true risk (%)": true_risk}
held = pd.DataFrame({name: covers(interval, target) for name, target in targets.items()})
bands = pd.cut(n_missing, [0, 3, 7, 15], labels=["1 to 3", "4 to 7", "8 or more"])
groups = (100 * held.assign(Width=width)).groupby(bands.rename("Tests missing"), observed=True)
summary = groups.mean().assign(Patients=groups.size())
summary = table(summary, "Coverage of 90% ranges, and their mean width in percentage points.", 0)

# %% tags=["prose"]
later = np.average(summary["Holds later prediction (%)"], weights=summary["Patients"]) / 100
true = np.average(summary["Holds true risk (%)"], weights=summary["Patients"]) / 100
claim(
    abs(later - 0.9) < 0.06 and true < 0.78,
    f"In all, {later:.0%} hold the later prediction, and only {true:.0%} the true risk.",
)

# %% [markdown]
# The range leaves out hidden health and [the model's own error](19_what_drives_predictions.ipynb),
# and with nothing missing it shrinks to a point. So a narrow range means "more tests would not
# change the prediction", never "the prediction is right".
#
# ## Which test first?
#
# `rank_missing_tests` uses the same draws. For each missing test, it gives the expected share of
# the range's width that this one result would remove. The shares cannot be added together,
# because tests overlap in what they reveal.

# %%
sparse = test.take(n_missing >= 5).take(slice(80))
narrowing = rank_missing_tests(model, sparse.X, time=10)
first = narrowing.iloc[0].nlargest(5).rename(simulator.columns["label"])
table(100 * first.rename("Expected narrowing (%)"), "The five best tests for one patient.", 0)

# %% [markdown]
# Advice should be tested too. For each of these patients, do one test and measure the range
# again: once with the recommended test, and once with a missing test picked at random.


# %%
def gain(scores):
    done = sparse.X.columns.to_numpy() == scores.idxmax(axis=1).to_numpy()[:, None]
    new = risk_after_tests(model, sparse.X, time=10, results=sparse.X.mask(done, sparse.complete))
    return 1 - (new["upper"] - new["lower"]).mean() / width[n_missing >= 5][: len(new)].mean()


lottery = narrowing * 0 + np.random.default_rng(seed).random(narrowing.shape)
recommended, at_random = gain(narrowing), gain(lottery)

# %% tags=["prose"]
expected = narrowing.max(axis=1).mean()
claim(
    recommended > 1.3 * at_random and abs(recommended - expected) < 0.08,
    f"""The recommended test narrows the range by {recommended:.0%}, where the ranking expected
    {expected:.0%}. A test picked at random narrows it by {at_random:.0%}.""",
)

# %% [markdown]
# ## Summary
#
# - A prediction responds to a result, and to the fact of testing. The second helps only while
#   testing habits stay as they were.
# - `risk_after_tests` says where the *prediction* could move, not how close it is to the truth.
# - `rank_missing_tests` knows nothing of a test's cost or harm, nor whether it would change
#   treatment.
# - The draws assume that missing results follow a linear, normal decoder. The simulator's do, so
#   the coverage here is a best case. Real data cannot confirm it, as those results are never seen.
#
# ## Exercises
#
# **1.** Treatment starts at a ten-year risk of 30%. For whom could the missing tests change that
# decision? If you tested only them, how many changes would you miss?

# %% tags=["solution"]
treated = interval["risk"] >= 0.3
could_change = np.where(treated, interval["lower"] < 0.3, interval["upper"] >= 0.3)
changed = treated != (after >= 0.3)
claim(
    could_change.mean() < 0.65 and could_change[changed].mean() > 0.8,
    f"""The range crosses the threshold for {could_change.mean():.0%} of patients. Testing only
    them finds {could_change[changed].sum()} of the {changed.sum()} decisions that change.""",
)

# %% [markdown]
# **2.** Can an average result raise a risk? Give the patients who lack C-reactive protein a result
# at the population's mean, which is 0 in standardised units.

# %% tags=["solution"]
untested = many.X[many.X["crp"].isna()]
models = {name: fitted.trusting("crp") for name, fitted in models.items()}  # blank, then all alike
now, then = risks(untested, [10]), risks(untested.assign(crp=0.0), [10])
rise = {name: 100 * (then[name] - now[name]).mean() for name in now}
claim(
    min(rise["floor"], rise["misscvae"]) > 0.4,
    f"""Yes. The best possible risk rises by {rise["floor"]:.1f} points, and our default's by
    {rise["misscvae"]:.1f}. Having had the test is evidence, and an average result is worse than was
    expected of them.""",
)

# %% [markdown]
# **3.** Break an assumption: hide every result more than half a standard deviation above the mean.
# What happens to coverage?

# %% tags=["solution"]
hidden, tests = test.X[:200].copy(), simulator.tests.index
hidden[tests] = hidden[tests].mask(hidden[tests] > 0.5)
broken = covers(risk_after_tests(model, hidden, time=10), after[:200]).mean()
claim(
    broken < later - 0.05,
    f"""It falls to {broken:.0%}. These results are missing because of their own values, which
    training never showed, so the decoder's draws are too low.""",
)
