# %% [markdown]
# # Multiple imputation
#
# **Question.** A reviewer asks why you did not use multiple imputation, the standard treatment of
# missing values. What does it do, when is it right, and where does it belong in a prediction study?
#
# **Answer.** It fills the gaps several times, at random, so that a confidence interval can reflect
# what the gaps hide. For estimating an effect it is the standard tool, provided that the values are
# missing at random and that the outcome helps to fill them. But a prediction model will be used on
# patients who have no outcome yet. So validate a model with the filling that it will use in the
# clinic.

# %% tags=["parameters"]
n_patients = 1_000
n_imputations = 10
n_studies = 300  # repeats, to see how often an interval holds the truth
seed = 0

# %%
import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
from lifelines import CoxPHFitter
from scipy import stats

from companion import RESULTS
from companion.simulations import beats, named, origin, over_floor
from misscvae_lite import metrics
from misscvae_lite.report import style
from misscvae_lite.report.notebook import claim, figure, say, table

style.use()

# %% [markdown]
# ## A study with a known answer
#
# We want the hazard ratio of a blood marker, adjusted for age. In our synthetic cohort both are
# standardised, and each unit of the marker adds 0.5 to the log hazard. Older patients are more
# often tested, and about half have no result. Since age is recorded and nothing else affects
# testing, the marker is [missing at random](03_missing_data_theory.ipynb) (MAR). That is the
# assumption on which multiple imputation usually rests.

# %%
rng, TRUTH = np.random.default_rng(seed), 0.5


def cohort(n):
    age = rng.normal(size=n)
    marker = 0.4 * age + rng.normal(size=n)
    time = rng.exponential(12 / np.exp(0.4 * age + TRUTH * marker))
    tested = rng.random(n) < stats.logistic.cdf(age)
    columns = {"age": age, "marker": np.where(tested, marker, np.nan)}
    return pd.DataFrame(columns | {"years": time.clip(max=5), "died": 1.0 * (time < 5)})


study = cohort(n_patients)

# %% [markdown]
# We will repeat the analysis thousands of times, so it must be quick. The baseline hazard here is
# constant, which lets an exponential regression stand in for Cox's. Newton's method fits it in a
# few lines, and gives each coefficient with its variance.


# %%
def regress(people):
    x = np.column_stack([np.ones(len(people)), people["age"], people["marker"]])
    years, died = people["years"].to_numpy(), people["died"].to_numpy()
    beta = np.array([np.log(died.sum() / years.sum()), 0, 0])
    for _ in range(6):
        expected = years * np.exp(x @ beta)
        covariance = np.linalg.inv(x.T * expected @ x)
        beta = beta + covariance @ x.T @ (died - expected)
    return beta, covariance.diagonal()


# %% tags=["prose"]
(beta, variance), cox = regress(study.dropna()), CoxPHFitter().fit(study.dropna(), "years", "died")
claim(
    abs(beta[2] - cox.params_["marker"]) < 0.03,
    f"""Among the tested, it puts the marker's coefficient at {beta[2]:.2f}, with a standard error
    of {variance[2] ** 0.5:.2f}. The Cox model of lifelines gives {cox.params_["marker"]:.2f} and
    {cox.standard_errors_["marker"]:.2f}.""",
)

# %% [markdown]
# ## Draw the missing values
#
# Regress the marker on other columns among the tested. Each missing value then gets its prediction
# plus random noise of the size that the regression left unexplained. The regression is itself
# uncertain, so we fit it to a bootstrap sample each time. An imputation that allows for both kinds
# of doubt is called *proper*.


# %%
def impute(people, using):
    x = np.column_stack([np.ones(len(people)), *(people[name] for name in using)])
    marker = people["marker"].to_numpy()
    tested = np.flatnonzero(~np.isnan(marker))
    sample = rng.choice(tested, len(tested))
    slopes = np.linalg.lstsq(x[sample], marker[sample])[0]
    noise = (marker[sample] - x[sample] @ slopes).std()
    drawn = x @ slopes + noise * rng.normal(size=len(x))
    return people.assign(marker=np.where(np.isnan(marker), drawn, marker))


# %% [markdown]
# With several incomplete columns, do this for each in turn, using the latest draws of the others,
# and go round a few times. That is *multiple imputation by chained equations*, or MICE. [Van Buuren
# (2018)](../book/reference/bibliography.md#van-buuren-2018) is the standard guide. The regressions
# can also be replaced by a variational autoencoder, as in MIWAE ([Mattei and Frellsen,
# 2018](../book/reference/bibliography.md#mattei-2018)).
#
# ## Rubin's rules
#
# One filled table looks like a complete one, so its standard error takes no account of the values
# that we made up. Instead, fill the table $M$ times and analyse each. That gives estimates $Q_k$,
# with variances $U_k$. Rubin's rules combine them:
#
# $$
# \begin{aligned}
# \bar Q &= \text{the mean of the } Q_k \\
# T &= \bar U + (1 + 1/M)\, B.
# \end{aligned}
# $$
#
# The total variance $T$ has three parts. $\bar U$, the mean of the $U_k$, is what we would not know
# even with no gaps. $B$, the variance between the $Q_k$, is what the gaps add. And $B/M$ is the
# price of stopping at $M$ tables. As $B$ is estimated from only $M$ numbers, the interval uses
# Student's $t$, whose degrees of freedom fall towards $M - 1$ as the gaps' share of $T$ grows.


# %%
def pooled(people, using):
    fits = [regress(impute(people, using)) for _ in range(n_imputations)]
    estimates, variances = np.array(fits)[:, :, 2].T
    added = (1 + 1 / n_imputations) * estimates.var(ddof=1)
    total = variances.mean() + added
    freedom = (n_imputations - 1) * (total / added) ** 2
    return estimates.mean(), stats.t.ppf(0.975, freedom) * total**0.5


def analysed_once(people):
    beta, variance = regress(people)
    return beta[2], 1.96 * variance[2] ** 0.5


# %% [markdown]
# Each function returns an estimate and the margin of its 95% interval. A sound method is right on
# average, and its interval holds the truth in 95% of studies. We can count.

# %%
with_outcome = ["age", "died", "years"]
ways = {
    "Complete cases": lambda people: analysed_once(people.dropna()),
    "One imputation": lambda people: analysed_once(impute(people, with_outcome)),
    "Multiple, with the outcome": lambda people: pooled(people, with_outcome),
    "Multiple, without it": lambda people: pooled(people, ["age"]),
}
studies = [cohort(n_patients) for _ in range(n_studies)]
found = {name: np.array([way(people) for people in studies]).T for name, way in ways.items()}

# %% tags=["plot"]
fig, axes = plt.subplots(4, figsize=(5.4, 5.6), sharex=True, sharey=True)
for ax, (name, (estimate, margin)) in zip(axes, found.items(), strict=True):
    misses = abs(estimate - TRUTH)[:40] > margin[:40]
    for shown, colour, marker in ((~misses, style.BLUE, "o"), (misses, style.VERMILION, "x")):
        at = np.flatnonzero(shown)
        ax.errorbar(at + 1, estimate[at], margin[at], fmt=marker, ms=3, lw=1, color=colour)
    ax.axhline(TRUTH, color=style.BLACK, linewidth=1)
    ax.set(title=name)
fig.supxlabel("The first forty studies", size=10)
fig.supylabel("The marker's log hazard ratio", size=10)
figure(
    fig,
    caption="Each bar is a 95% interval, and the line is the truth. Crosses mark those that miss.",
    alt="Four rows of intervals. Those from one imputation are too short and often miss. Those "
    "from imputing without the outcome nearly all lie below the truth.",
)

# %% tags=["prose"]
summary = pd.DataFrame(
    [(q.mean(), margin.mean(), (abs(q - TRUTH) < margin).mean()) for q, margin in found.values()],
    index=pd.Index(found, name="Method"),
    columns=["Mean estimate", "Mean margin", "Holds the truth"],
)
summary = table(summary, f"Over {n_studies} synthetic studies.", 2, {"Holds the truth": "{:.0%}"})
holds = summary["Holds the truth"]
single, multiple = holds["One imputation"], holds["Multiple, with the outcome"]
claim(
    abs(summary.loc["One imputation", "Mean estimate"] - TRUTH) < 0.03
    and single < 0.88 < 0.9 < min(multiple, holds["Complete cases"]),
    f"""One imputation gives about the right estimate, but its interval is too short, and holds the
    truth in only {single:.0%} of studies. Rubin's rules bring that to {multiple:.0%}.""",
)

# %% [markdown]
# Complete cases are sound here too, because testing depends only on a predictor that the regression
# adjusts for. They stay sound as long as testing is unrelated to the outcome, given the model's
# predictors. They can fail when it depends on the outcome, or on a cause of it that the model
# omits. They also waste what the untested patients say about every other coefficient, as the first
# exercise shows.
#
# ## The outcome belongs in the imputation
#
# Using the outcome to fill a predictor feels like cheating. Yet leaving it out is what goes wrong.

# %% tags=["prose"]
weakened, blind = summary.loc["Multiple, without it", ["Mean estimate", "Holds the truth"]]
claim(
    weakened < 0.7 * TRUTH and blind < 0.3,
    f"""Without the outcome, the mean estimate is {weakened:.2f} in place of {TRUTH}, and only
    {blind:.0%} of the intervals hold the truth.""",
)

# %% [markdown]
# A marker drawn from age alone has no link with death beyond that of age. So we have added some 500
# patients in whom the marker does nothing, and the analysis believes us.
#
# The general rule is called *congeniality*: the imputation model and the analysis model must be
# able to describe the same population ([Murray,
# 2018](../book/reference/bibliography.md#murray-2018)). Whatever the analysis looks for, the
# imputation must allow. That means the outcome, and also any interaction or curve. For a Cox model,
# the usual way to enter the outcome is as the event indicator and the Nelson-Aalen cumulative
# hazard at the patient's last time ([White and Royston,
# 2009](../book/reference/bibliography.md#white-2009)). Our hazard is constant, so the time itself
# serves. This is an approximation, and can bias a strong effect a little. The module's
# `Cox(missing="mice_rubin")` does it in the general way.
#
# Congeniality is also why multiple imputation sits badly with a network. A network looks for every
# interaction, and a linear imputation model allows none.
#
# ## Its place in validation
#
# A prediction model is judged by what it tells new patients. Here is one fixed model, with the true
# coefficients, in a large new cohort. Only the filling of the gaps differs.

# %%
new = cohort(20 * n_patients)


def auc(filled):
    risk = 1 - np.exp(-5 / 12 * np.exp(0.4 * filled["age"] + TRUTH * filled["marker"]))
    return metrics.auc_at(risk, new["years"], new["died"], 4.9).value


slope, intercept = np.polyfit(*study.dropna()[["age", "marker"]].T.to_numpy(), 1)
scores = {
    "Drawn, with the outcome": np.mean([auc(impute(new, with_outcome)) for _ in range(5)]),
    "Predicted from age": auc(new.fillna({"marker": intercept + slope * new["age"]})),
    "Drawn from age": np.mean([auc(impute(new, ["age"])) for _ in range(5)]),
}
scores = pd.Series(scores, name="AUC").rename_axis("Missing markers")
scores = table(scores, "One model, three scores.")["AUC"]

# %% tags=["prose"]
ideal, real, noisy = scores[["Drawn, with the outcome", "Predicted from age", "Drawn from age"]]
claim(
    ideal > real + 0.01 > noisy + 0.02,
    f"""Imputing with the outcome gives an AUC of {ideal:.2f}, but a clinic, which cannot know the
    outcome, will get {real:.2f}. Scoring each random draw by itself gives only {noisy:.2f}.""",
)

# %% [markdown]
# If MAR holds and the imputation model is right, the first AUC answers another question: how well
# would the model do if everyone were tested? Report it if the tests will be required. If gaps will
# be allowed, fill them in validation exactly as you will in use, with regressions learned in
# development and no outcome. The third AUC shows why a new patient should get a prediction, or a
# mean of many draws, and never one draw. Noise that is needed for an honest interval only harms a
# single risk.
#
# ## How it predicts
#
# Back in [scenario A](11_scenarios_a_and_b.ipynb), where the mask is informative, we can compare
# multiple imputation with a single regression. The paper's MICE draws without the outcome, and
# trains a network on each table. As a control, regression imputation also gets five networks. The
# Cox version draws with the outcome, and pools its coefficients. Only the training tables are
# drawn: a new patient's gaps get regression predictions.

# %%
draws = pd.read_csv(RESULTS / "imputations.csv")
draws["label"] = draws["method"] + " " + draws["imputations"].astype(str)
mice = over_floor(draws, key="label")

# %% tags=["prose"]
say(origin(RESULTS / "imputations.csv"))
errors = draws.pivot_table("ise", "method", "imputations", sort=False)
errors = (errors / errors.loc["floor", 0]).drop(index="floor", columns=0).sort_index(axis=1)
errors = table(named(errors), "ISE over the floor, by the number of imputations.", digits=2)

# %% tags=["prose"]
few, many = errors.loc["MICE, then network", [5, 25]]
once = errors.loc["Regression imputation, then network", 1]
once_cox = errors.loc["Regression imputation, then Cox", 1]
textbook = (errors.loc["MICE with outcome, then Cox", [5, 25]] - once_cox).abs().max()
claim(
    not beats(mice, "mice 25", "ri 1") and textbook < 0.07,
    f"""Multiple imputation predicts no better. Before a network, five imputations have {few:.2f}
    times the floor's error and 25 have {many:.2f}, against {once:.2f} for a single regression.
    Before Cox, they are within {textbook:.2f} of it.""",
)

# %% [markdown]
# Letting the outcome guide the draws helps a network a good deal, as [the paper's MICE with
# outcome](11_scenarios_a_and_b.ipynb) showed. But none of these reads the mask, and that is their
# larger loss. MAR says that the untested resemble tested patients whose records are otherwise the
# same. In health records they are usually healthier even than those, and a prediction should use
# that.
#
# ## Summary
#
# - To estimate an effect under MAR, impute several times and pool by Rubin's rules.
# - The imputation must allow whatever the analysis looks for, and above all the outcome.
# - Validate a prediction model with the filling that it will use, which cannot involve the outcome.
# - For prediction, multiple imputation gains little over one regression, and ignores the mask.
#
# ## Exercises
#
# **1.** What does multiple imputation gain over complete cases for the coefficient of age?

# %% tags=["solution"]
of_complete = [regress(people.dropna())[0][1] for people in studies[:100]]
of_imputed = [
    np.mean([regress(impute(people, with_outcome))[0][1] for _ in range(n_imputations)])
    for people in studies[:100]
]
claim(
    np.std(of_imputed) < np.std(of_complete),
    f"""Its standard deviation over studies falls from {np.std(of_complete):.3f} to
    {np.std(of_imputed):.3f}, because the untested patients' ages and outcomes now count.""",
)

# %% [markdown]
# **2.** Break MAR: also hide every marker that is below zero. Does multiple imputation still
# recover the marker's mean, which is 0?

# %% tags=["solution"]
worse = new.assign(marker=new["marker"].where(new["marker"] > 0))
mean = np.mean([impute(worse, with_outcome)["marker"].mean() for _ in range(n_imputations)])
claim(
    mean > 0.5,
    f"No: it gives {mean:.2f}. The draws resemble the results that were seen, which are all high.",
)
