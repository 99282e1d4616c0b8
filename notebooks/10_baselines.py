# %% [markdown]
# # The baselines, and a fair contest
#
# **Question.** What is MissCVAE up against, and is the comparison fair?
#
# **Answer.** Nearly every rival is a way of handling missing values, followed by a learner. The
# paper's nine *benchmarks* share its model's learner, so they test only the first choice. We add
# the regressions that a statistician would fit. All get the same patients, and none sees a test
# outcome.

# %% tags=["parameters"]
n_patients = 3_000  # for the live run; the paper has 50_000
seed = 0

# %%
import json

import numpy as np
import pandas as pd

from companion import RESULTS
from companion.simulations import TABLES, by_seed, named, origin
from misscvae_lite import metrics
from misscvae_lite.baselines import BENCHMARKS, TABLE_2, Cox, Network, SplineCox
from misscvae_lite.report.notebook import claim, say, table
from misscvae_lite.simulation import scenario

# %% [markdown]
# ## Ways of handling missing values
#
# The first nine are the paper's, with its abbreviations.
#
# | Way | In code | What the learner is given |
# |---|---|---|
# | Complete predictors (CW) | `cw` | Only predictors that are never missing |
# | Complete predictors + mask (CW + M) | `cw_mask` | Those, and which tests were done |
# | Mean imputation | `mean` | The mean for each missing value |
# | Regression imputation (RI) | `ri` | Predictions from the other predictors |
# | Chained equations (ICE) | `ice` | The same, repeated up to ten times |
# | MICE | `mice` | Five tables of random draws around those predictions |
# | MICE with outcome (MICE O) | `mice_outcome` | The same, with the outcome in the regressions |
# | −1 encoding | `minus_one` | Values scaled from 0 to 1, and −1 if missing |
# | Indicators (MIM) | `mim` | The means, and the mask |
# | Imputation + indicators | `ri_mask` | Regression imputation, and the mask |
#
# MICE draws its tables at random only for training. As in the paper, a new patient is filled by
# each chain's learned regressions, with no noise. MICE with outcome also uses the event indicator
# and the Nelson-Aalen cumulative hazard. A new patient has neither, so the regressions predict them
# like any missing value. Networks cannot be pooled by [Rubin's
# rules](17_multiple_imputation.ipynb), so we average the five networks' curves.
#
# Before a Cox model, multiple imputation (`mice_rubin`) takes its textbook form: ten tables, drawn
# with the outcome, and pooled coefficients. New patients then get regression imputation.
#
# ## Learners, and their tuning
#
# | Learner | What it is | What was tuned |
# |---|---|---|
# | Network | The paper's DeSurv head | When to stop; and the step size, once, with indicators |
# | Cox | Ridge regression | Eight penalties, tried on held-out folds |
# | Spline Cox | Cubic splines, after removing skew | The same, then eight for curvature |
# | Our network | The head of [our default](15_default_model.ipynb) | As for our default |
#
# A label names both choices, as in "Mean imputation, then network". There are two short forms:
# "Cox with indicators", and "Spline Cox", which has imputation + indicators. Any pair can be
# fitted, and [a later chapter](15_default_model.ipynb) compares them at scale.

# %%
data, times = scenario("A", n_patients, seed), np.linspace(0, 15, 31)
learners = {"Network": Network, "Cox": Cox, "Spline Cox": SplineCox}


def error(model):
    model = model.fit(data.train.X, data.train.y)
    curves = model.predict_survival_function(data.test.X, times)
    return metrics.integrated_squared_error(curves, data.test.true_survival(times), times)


live = {
    name: {way: error(learner(missing=way)) for way in ("mean", "ri", "mim", "ri_mask")}
    for name, learner in learners.items()
}
table(pd.DataFrame(live), f"**Live run:** ISE with {n_patients:,} synthetic patients. Lower wins.")

# %% [markdown]
# ## Methods that make both choices at once
#
# - **MissCVAE (paper)** has the benchmarks' head and training. We also chose its ELBO weights on
#   an unreported seed, which is tuning that the benchmarks lack.
# - **MissCVAE (default)** had by far the most: about a hundred settings were tried, on unreported
#   seeds of this simulator and on public cohorts. [Five cohorts, and some patients set
#   aside](20_real_cohorts.ipynb), played no part in that.
# - **SurvivalBoost** sums small trees, which accept missing values. It keeps its authors' tree
#   settings, and runs in the simulations.
# - **Boosted hazards** are LightGBM's trees, fitted to the hazard in each interval of follow-up.
#   Their size and number are tuned on held-out folds. They stand for trees on real cohorts.
# - **Indicators, then piecewise network** (`mim_improved`) is the paper's best benchmark with a
#   better learner: a hazard that is constant in intervals, larger steps, and an average of several
#   networks.
# - **Pattern submodels** fit a ridge Cox model to each pattern with 50 rows and 10 events.
# - **Sharing pattern submodels**
#   ([Stempfle et al., 2022](../book/reference/bibliography.md#stempfle-2022)) shrink each
#   pattern's coefficients towards shared ones. Ours are Cox models with cross-validated penalties.
#   An unseen pattern gets the shared coefficients.
#
# Pattern submodels, like an analysis of complete cases, predict only for some patients. Those
# patients are not typical, so we score the other methods on the same ones.

# %%
stored = pd.read_csv(RESULTS / "simulation.csv")
in_a = stored.query("scenario == 'A'")
groups = {"Complete records": "ise_complete_rows", "Common patterns": "ise_submodel_rows"}
errors = pd.DataFrame({name: by_seed(in_a, column).mean() for name, column in groups.items()})
ratio = errors / errors.loc["floor"]
ratio["Share predicted"] = by_seed(in_a, "predicted").mean()

# %% tags=["prose"]
say(origin(RESULTS / "simulation.csv"))
shown = table(
    named(ratio.loc[["complete_cases", "pattern_submodels", "sharing_submodels", "mim", "cox"]]),
    "ISE over the floor in scenario A, in two groups of patients.",
    digits=2,
    formats={"Share predicted": "{:.0%}"},
)

# %% tags=["prose"]
complete = shown.loc["Complete cases, then network"]
submodels = shown.loc["Pattern submodels (Cox)"]
indicators = shown.loc[["Indicators, then network", "Cox with indicators"]].max()
claim(
    max(complete["Share predicted"], submodels["Share predicted"]) < 0.5
    and complete["Complete records"] > indicators["Complete records"]
    and submodels["Common patterns"] > indicators["Common patterns"],
    """The first two refuse most patients, and each loses to indicators over the patients whom it
    does predict. The next chapters leave them out.""",
)

# %% [markdown]
# ## The protocol
#
# - Each of five seeds draws 50,000 patients: 64% for training, 16% for validation and 20% for
#   testing. Some of our extra experiments are smaller, and say so.
# - The paper's methods use the validation rows to stop training, and its MICE chains also learn
#   from them. The Cox models and our default are fitted to both parts, which is a small advantage.
# - [The five metrics](09_metrics.ipynb) share 101 times, ending just short of 20 years.
# - Methods are compared seed by seed. We call a difference **clear** if its paired 95% t interval
#   excludes zero, with no allowance for multiple comparisons.
#
# [`python -m book.experiments`](../book/reference/stored_runs.md) runs the grid, and resumes if
# interrupted. Each stored table has a record of its cost.

# %% tags=["prose"]
records = {name: json.loads((RESULTS / f"{name}.json").read_text("utf-8")) for name in TABLES}
cost = pd.DataFrame(records).T.rename_axis("Stored table")
cost = table(
    pd.DataFrame(
        {"Largest cohort": cost["rows"], "CPU minutes": cost["cpu_seconds"].astype(int) / 60}
    ),
    "Some tables share fits, so running them together takes less than their sum.",
    digits=0,
)

# %% tags=["prose"]
table_2 = stored.query(f"method in {TABLE_2} and scenario in ['A', 'B', 'C']")
minutes = table_2["seconds"].sum() / 60
claim(
    minutes < cost.loc["simulation", "CPU minutes"] and minutes / 2 < 45,
    f"""The {len(table_2)} fits that repeat the paper's Table 2 took {minutes:.0f} of the
    {cost.loc["simulation", "CPU minutes"]:.0f} CPU minutes of `simulation`, so two cores need under
    three quarters of an hour for them.""",
)

# %% [markdown]
# ## Summary
#
# - A method makes two choices, and a fair comparison changes one at a time.
# - The paper's benchmarks share one network. We add Cox models, trees and submodels.
# - Our default had the most tuning, so discount its results on this simulator.
#
# ## Exercises
#
# **1.** Show that MICE with outcome cannot leak a test outcome. Predict for one patient alone, and
# then among the others, with their outcomes left in the table.

# %% tags=["solution"]
mice = Network(missing="mice_outcome", n_networks=2).fit(data.train.X, data.train.y)
patients = data.test.X
alone = mice.predict_survival_function(patients.head(1), [10])[0, 0]
among = mice.predict_survival_function(patients.join(data.test.y), [10])[0, 0]
claim(
    patients.iloc[0].isna().any() and abs(alone - among) < 1e-6,
    f"Ten-year survival is {alone:.5f} and {among:.5f}. Neither the outcome nor chance enters.",
)

# %% [markdown]
# **2.** What share of the nine benchmarks' time goes on the two kinds of MICE?

# %% tags=["solution"]
seconds = table_2.groupby("method")["seconds"].sum()[list(BENCHMARKS)]
share = seconds[["mice", "mice_outcome"]].sum() / seconds.sum()
claim(share > 0.4, f"They take {share:.0%}, because each fits five chains and five networks.")
