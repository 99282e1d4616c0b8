# %% [markdown]
# # Scenario C: testing habits change
#
# **Question.** A model learned what missing values mean in one health service, and is used in
# another. How much does it lose, and would imputation have been safer?
#
# **Answer.** Methods that read the mask lose something, the paper's model included. Under a
# moderate shift they still beat imputation. If the mask's meaning reverses, it is better to leave
# it out. Every imputer is then better without indicators, and regression imputation is best.

# %% tags=["parameters"]
n_patients = 2_500  # for the live run; the paper has 50_000
seeds = [0]  # the paper has five
keep_in = ""  # a folder for finished fits, so that a long run can resume

# %%
import matplotlib.pyplot as plt
import pandas as pd

from companion import RESULTS
from companion.simulations import (
    TIMES,
    beats,
    five_scores,
    mean_scores,
    origin,
    over_floor,
    paired,
    plot_intervals,
    run_each,
)
from misscvae_lite.baselines import BENCHMARKS, TABLE_2, make_method
from misscvae_lite.report import style
from misscvae_lite.report.notebook import claim, figure, say, table
from misscvae_lite.simulation import scenario

style.use()

# %% [markdown]
# ## The paper's shift
#
# The patients, their outcomes and the test set are those of
# [scenario A](11_scenarios_a_and_b.ipynb). Only the training masks differ. They come from a
# service that tests less often, and where health has half as much influence on who is tested.
#
# The code is that of the last chapter, with one more setting: `shift`, the strength of the change.


# %%
def experiment(method, shift, n, seed):
    data = scenario("C", n, seed, shift)
    X = pd.concat([data.train.X, data.validation.X], ignore_index=True)
    y = pd.concat([data.train.y, data.validation.y], ignore_index=True)
    model = make_method(method, seed).fit(X, y)
    return five_scores(model.predict_survival_function(data.test.X, TIMES), data.test)


live = run_each(experiment, keep_in, method=TABLE_2, shift=[1.0], n=[n_patients], seed=seeds)
table(mean_scores(live), f"**Live run** of scenario C: {n_patients:,} synthetic patients.")

# %% [markdown]
# A run this small is too noisy to rank close methods.
# [`make paper-size`](../book/reference/stored_runs.md#at-the-papers-size) repeats it at the paper's
# size, and from here on we read a stored run of that size.
#
# Errors are again divided by the floor, which knows the new service's habits, which no method could
# learn from the old one's records. So part of every error here is the price of the shift itself.

# %%
results = pd.read_csv(RESULTS / "simulation.csv")
a, c = (over_floor(results.query("scenario == @name")) for name in "AC")
shown = ["misscvae", "cox", "misscvae_paper", "mim", "ri", "mean", "ice", "mice_outcome", "mice"]

# %% tags=["plot"]
say(origin(RESULTS / "simulation.csv"))
figure(
    plot_intervals({"A: no shift": a[shown], "C: shift": c[shown]}),
    caption="The first four methods read the mask. The shift narrows their lead. Bars are 95% "
    "intervals.",
    alt="Errors with and without the shift. Mean and regression imputation hardly move.",
)
scores = mean_scores(results.query(f"scenario == 'C' and method in {TABLE_2}"))
scores["ISE over the floor"] = c.mean().rename(style.NAMES)
scores = table(scores, "Scenario C.", formats={"ISE over the floor": "{:.2f}"})

# %% tags=["prose"]
benchmarks = scores.loc[[style.NAMES[method] for method in BENCHMARKS], "ISE over the floor"]
claim(
    benchmarks.idxmin() == "Indicators, then network" and beats(c, "mim", "ri"),
    f"""Indicators remain the best benchmark, with {benchmarks.min():.2f} times the floor's error,
    against {benchmarks["Regression imputation, then network"]:.2f} for regression imputation.""",
)

# %% [markdown]
# Being best is not the same as being robust. The paper reports that its model loses less than
# indicators do, so we compare the losses seed by seed.

# %% tags=["prose"]
loss = c - a
extra = paired(loss["misscvae_paper"] - loss["mim"])
claim(
    all(paired(loss[method]).low > 0 for method in shown[:4])
    and beats(loss, "ri", "mim", "misscvae_paper")
    and extra.low < 0 < extra.high,
    f"""The ratio rises by {loss["ri"].mean():.2f} for regression imputation, and by
    {loss["mim"].mean():.2f} for indicators. The rise for the paper's model differs from that by
    {extra:+.2f}, so its embeddings show no protection here.""",
)

# %% tags=["prose"]
piecewise, paper = c["mim_improved"].mean(), scores.loc["MissCVAE (paper)", "ISE over the floor"]
claim(
    piecewise < paper,
    f"""As before, the piecewise network with indicators ({piecewise:.2f}) is ahead of the paper's
    model ({paper:.2f}).""",
)

# %% [markdown]
# ## How large a shift is too large?
#
# Scenario C is a shift of strength 1. At 2, health has no bearing on who is tested in training. At
# 3 the link is reversed, as in a screening programme that the healthy attend.

# %%
sweep = pd.read_csv(RESULTS / "shift.csv")
floor = results.query("scenario == 'A' and method == 'floor'")  # the test set never changes
swept = {
    strength: over_floor(pd.concat([rows, floor])) for strength, rows in sweep.groupby("shift")
}

# %% tags=["plot"]
say(origin(RESULTS / "shift.csv"))
means = pd.DataFrame({strength: ratios.mean() for strength, ratios in swept.items()})
fig, ax = plt.subplots(figsize=(5.2, 4.4))
for method in shown[:5]:
    ax.plot(means.loc[method], **style.line(method, marker=style.point(method)["marker"]))
ax.set_xticks([0, 1, 2, 3], ["0: none", "1: weaker", "2: no link", "3: reversed"])
ax.set(xlabel="Strength of the shift", ylabel="ISE over the floor", ylim=(1, None))
ax.legend(fontsize=10)
figure(
    fig,
    caption="Every method suffers as the training masks come to mislead.",
    alt="Five rising lines. Regression imputation starts highest, and ends among the lowest.",
)

# %% tags=["prose"]
claim(
    beats(swept[3] - swept[0], "misscvae_paper", "mim") and beats(swept[3], "ri", "mim"),
    f"""Under reversal the embeddings do help. The paper's model has
    {means.loc["misscvae_paper", 3]:.2f} times the floor's error, and indicators
    {means.loc["mim", 3]:.2f}. But regression imputation, at {means.loc["ri", 3]:.2f}, also beats
    indicators.""",
)

# %% [markdown]
# ## Is imputation safer under reversal?
#
# One imputer cannot settle that, and a network may [find the mask
# again](03_missing_data_theory.ipynb) in filled values. So we try four imputers before a Cox
# model, each with and without indicators.

# %%
reversal = pd.read_csv(RESULTS / "reversal.csv")
reversal["label"] = reversal["imputer"].fillna(reversal["method"])


def ratios(case, indicators):
    rows = reversal.query("case == @case and (indicators == @indicators or method != 'cox')")
    return over_floor(rows, key="label").drop(columns="floor")


without, with_mask = (ratios("reversal", indicators) for indicators in (False, True))
imputers = list(reversal["imputer"].dropna().unique())

# %% tags=["plot"]
say(origin(RESULTS / "reversal.csv"))
figure(
    plot_intervals({"Reads the mask": with_mask, "Does not": without[imputers]}),
    caption="Errors under reversal, with 95% intervals. Each imputer is followed by Cox.",
    alt="Every imputer does better without indicators than with them.",
)

# %% tags=["prose"]
blind, reading = without.mean(), with_mask.mean()
regression, others = "Regression imputation", ["Mean imputation", "Chained equations"]
claim(
    (blind[imputers] < reading[imputers]).all() and beats(without, regression, *others, "misscvae"),
    f"""Indicators make every imputer worse, but the imputer matters too. Without them, regression
    imputation has {blind[regression]:.2f} times the floor's error. That clearly beats our default
    ({blind["misscvae"]:.2f}), mean imputation ({blind[others[0]]:.2f}) and chained equations
    ({blind[others[1]]:.2f}).""",
)

# %% tags=["prose"]
forgone, kept = (ratios("no_shift", indicators)[regression].mean() for indicators in (False, True))
claim(
    forgone > kept + 0.15,
    f"""The protection has a price. With no shift, dropping the indicators raises regression
    imputation's ratio from {kept:.2f} to {forgone:.2f}.""",
)

# %% [markdown]
# MICE with outcome shares that protection, since it gives new patients regression imputation. No
# imputer is immune, because each learns from whoever was tested. If you have the new service's
# records, and better still a few of its outcomes, [you need not choose blindly](21_new_site.ipynb).
#
# ## Summary
#
# - A shift in testing habits costs methods that read the mask, with or without embeddings.
# - Under the paper's shift, reading the mask is still worthwhile.
# - Under reversal, regression imputation without indicators loses least. It is a poor choice if
#   habits stay the same.
#
# ## Exercises
#
# **1.** Can you see the shift before any new outcome is known?

# %% tags=["solution"]
data = scenario("C", n_patients, seeds[0])
tests = data.test.simulator.tests.index
old, new = (part.X[tests].notna().mean(axis=None) for part in (data.train, data.test))
claim(
    new > old + 0.03,
    f"""Partly: {old:.0%} of tests are done in training, and {new:.0%} in use. A fitted model's
    `testing_habits` makes this check. But a test's meaning can change while its share does not.""",
)

# %% [markdown]
# **2.** Which benchmark must score the same in scenarios A and C?

# %% tags=["solution"]
claim(
    loss["cw"].abs().max() < 0.001 and benchmarks.idxmax() == "Complete predictors, then network",
    "Complete predictors, which ignores every test. It is perfectly robust, and the worst of all.",
)
