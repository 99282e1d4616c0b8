# %% [markdown]
# # The verdict
#
# **Question.** Do the paper's claims hold up, and which method should you use?
#
# **Answer.** Its main claim holds in our reconstruction of its simulations: its model matches or
# beats the nine benchmarks, without an imputer. But a Cox model with indicators, which it does not
# try, is at least as good there. Its claim of robustness holds only in part. Of two open
# cohorts, its model does well in one, and unevenly in the other. Fit spline Cox and our default,
# and let your own data decide.

# %% tags=["parameters"]
decimals = 3  # scores that agree to this many places are tied, as in the paper's tables

# %%
import matplotlib.pyplot as plt
import pandas as pd

from companion import RESULTS
from companion.simulations import METRIC_NAMES, beats, by_seed, named, origin, over_floor, paired
from misscvae_lite.baselines import BENCHMARKS, TABLE_2
from misscvae_lite.report import style
from misscvae_lite.report.notebook import claim, figure, say, table

style.use()

# %% [markdown]
# ## Our Table 2 beside the paper's
#
# We did not have the equations or the supplement of [Hong et
# al.](../book/reference/bibliography.md#hong-2026), so both the simulator and the model are our
# reading of their prose. "Not reproduced" means "not in our reconstruction". It does not mean that
# the paper is wrong about its own experiment.

# %%
results = pd.read_csv(RESULTS / "simulation.csv")
stored = results.query("scenario in ['A', 'B', 'C']")
ours = stored.groupby(["scenario", "method"])[list(METRIC_NAMES)].mean()
theirs = pd.read_csv(RESULTS / "paper_table_2.csv", index_col=[0, 1])
ise, nll = ({s: by_seed(rows, m) for s, rows in stored.groupby("scenario")} for m in ("ise", "nll"))
nine, paper, variant = list(BENCHMARKS), "misscvae_paper", "misscvae_paper_no_mask_embedding"


def losses(scores):
    """The metrics, with concordance negated so that lower is always better."""
    return scores.filter(METRIC_NAMES).assign(concordance=-scores["concordance"])


# %% [markdown]
# The paper's Table 2 gives the mean and standard deviation of each metric over five simulations.
# Here are its figures, which we have only copied, beside ours. The simulators differ, so compare
# the order of the methods more than the values.

# %% tags=["prose"]
say(origin(RESULTS / "simulation.csv"))
deviations = stored.groupby(["scenario", "method"])[list(METRIC_NAMES)].std().add_suffix("_sd")
sides = {"Paper": theirs, "Ours": ours.join(deviations)}


def side_by_side(name, suffix=""):
    columns = {
        (METRIC_NAMES[metric], who): side.loc[name, metric + suffix]
        for metric in reversed(METRIC_NAMES)
        for who, side in sides.items()
    }
    return pd.DataFrame(columns).loc[list(TABLE_2)].rename(index=style.NAMES).rename_axis(None)


table_2 = {}
for name in "ABC":
    caption = f"Scenario {name}: the mean (standard deviation), in the paper and in our run."
    table_2[name] = table(side_by_side(name), caption, brackets=side_by_side(name, "_sd"))

# %% tags=["plot"]
both = pd.DataFrame({"theirs": theirs["ise"], "ours": ours["ise"]}).dropna()
fig, ax = plt.subplots(figsize=(5.2, 4.2))
for name, marker in zip("ABC", "oDs", strict=True):
    ax.loglog(*both.loc[name].T.to_numpy(), marker, mfc="none", label=f"Scenario {name}")
for method, text in {"minus_one": "−1 encoding", "ice": "Chained\nequations"}.items():
    ax.annotate(text, both.loc["B", method], (0, 8), textcoords="offset points", ha="center")
ax.axline((0.1, 0.1), (1, 1), color=style.GREY, linewidth=1)
ticks = [0.125, 0.25, 0.5, 1]
ax.set(xticks=ticks, xticklabels=ticks, yticks=ticks, yticklabels=ticks, ylim=(0.11, 1.9))
ax.set(xlabel="The paper's ISE (years)", ylabel="Our ISE (years)")
ax.minorticks_off()
ax.legend(fontsize=10)
figure(
    fig,
    caption="One point per method and scenario. The overall level agrees by design. In scenario B, "
    "ours are mostly lower, and a different method fails in each study.",
    alt="Our errors against the paper's. Those of A and C lie near the diagonal.",
)

# %% [markdown]
# ## Accuracy
#
# The paper's claims are in italics, in our words, and "it" is the paper's model. Each verdict is
# tested below its list, or in the chapter that it links to. "Clear" means that a paired 95%
# interval excludes zero.
#
# - *Deleting predictors is worst, and adding their mask helps.* **True by construction.** [We set
#   the simulator](07_simulator.ipynb) to give those scores.
# - *In scenario A, indicators are the best benchmark on every metric.* **Reproduced**, with a mask
#   that is informative by design.
# - *On concordance, IBS and INBLL, both its variants are near the best benchmark.* **Reproduced.**
# - *No benchmark has a lower ISE in any scenario.* **Reproduced.**
# - *In scenario A, it is level with the best benchmark.* **Exceeded:** [it is clearly
#   ahead](11_scenarios_a_and_b.ipynb).
# - *In scenario B, it wins on ISE and on the likelihood.* **Reproduced in part.**
# - *In scenario B, MICE with outcome rivals indicators.* **Reproduced in part.** It is the best
#   imputer, and close on the scores that real data allow.

# %% tags=["prose"]
our_side = {name: both.xs("Ours", axis=1, level=1) for name, both in table_2.items()}
benchmarks = [style.NAMES[method] for method in nine]
variants = ["MissCVAE (paper)", "MissCVAE (paper, no mask embedding)"]
first_three = ["Concordance", "IBS", "INBLL"]
loss = {name: side.assign(Concordance=-side["Concordance"]) for name, side in our_side.items()}
best = {name: side.loc[benchmarks].min() for name, side in loss.items()}
apart = pd.concat({name: loss[name].loc[variants] - best[name] for name in "ABC"})
furthest = apart[first_three].abs().max(axis=None)
claim(
    loss["A"].loc["Indicators, then network"].equals(best["A"])
    and furthest < 0.004
    and (apart.xs("MissCVAE (paper)", level=1)["ISE"] < 0).all(),
    f"""Indicators lead the benchmarks on all five metrics in scenario A. Both variants are within
    {furthest:.3f} of the best on concordance, IBS and INBLL, and the model's mean ISE is
    always below all nine.""",
)

# %% tags=["prose"]
in_b = our_side["B"]
near = (in_b.loc["MICE with outcome, then network"] - in_b.loc["Indicators, then network"]).abs()
lead = paired(nll["B"][paper] - nll["B"]["mim"])
claim(
    beats(ise["B"], paper, *nine)
    and lead.mean < 0 < lead.high
    and all(beats(scores["B"], "mim", "mice_outcome") for scores in (ise, nll))
    and beats(ise["B"], "mice_outcome", "mean", "ri", "ice", "mice")
    and near[first_three].max() < 0.003,
    f"""In scenario B the paper's model clearly leads on ISE, but its NLL differs from that of
    indicators by only {lead}. MICE with outcome clearly beats every other imputer, and is within
    {near["IBS"]:.3f} of indicators on IBS. But it clearly trails them on ISE and the
    likelihood.""",
)

# %% [markdown]
# ## Robustness
#
# - *Methods that read the mask get worse under a shift.* **[Reproduced](12_scenario_c.ipynb)**, as
#   expected when we change what the mask means.
# - *It loses less than indicators do.* **[Not reproduced](12_scenario_c.ipynb)** in scenario C,
#   though it holds under reversal.
# - *In scenario C, it still beats every benchmark.* **Reproduced in part.**
# - *A patient's curve varies more across masks if the method reads the mask.* **Reproduced.**
# - *Of those methods, it varies least.* **Reproduced in part.**
# - *With much missing, imputers can understate risk in the ill, and overstate it in the healthy.*
#   **[Reproduced](13_ablations.ipynb#two-claims-about-imputers)** in one smaller cohort. Indicators
#   understate more.
# - *Imputers can encode the mask, and predict like methods that read it.* **[Reproduced in
#   part](13_ablations.ipynb#two-claims-about-imputers)** in that cohort: they follow little of its
#   effect.

# %% tags=["prose"]
lead = paired(ise["C"][paper] - ise["C"]["mim"])
claim(
    beats(ise["C"], paper, *(m for m in nine if m != "mim")) and lead.mean < 0 < lead.high,
    f"""In scenario C the paper's model clearly beats eight benchmarks. Its ISE differs from that of
    indicators by {lead:+.3f}.""",
)

# %% tags=["prose"]
spread = 100 * by_seed(stored.query("scenario == 'A'"), "mask_spread")
reading = spread[[paper, "mim", "minus_one", "cw_mask"]].mean()
imputing = spread[["mean", "ri", "ice", "mice", "mice_outcome"]].mean()
claim(
    imputing.max() < reading.min() == reading[paper] and not beats(spread, paper, "mim"),
    f"""The spread across masks is at most {imputing.max():.1f} points for imputers. It is
    {reading[paper]:.1f} for the paper's model, which is not clearly below the {reading["mim"]:.1f}
    of indicators.""",
)

# %% [markdown]
# ## Ablations
#
# - *The survival term needs a high weight.* **[Reproduced](13_ablations.ipynb).**
# - *Given that weight, most settings match imputation in scenario A, beat every benchmark in B, and
#   beat indicators in C.* **Reproduced**, on mean ISE.
# - *Hiding the mask embedding from the head always does harm.* **Not reproduced**, nor ruled out.

# %% tags=["prose"]
ablated = pd.read_csv(RESULTS / "ablations.csv").query("method == @paper")
weighted = ablated.pivot_table("ise", "variant", "scenario")
weighted = weighted.drop(["all weights 1", "survival weight 1"])
marks = {"A": imputing.index, "B": nine, "C": ["mim"]}
wins = [(weighted[name] < ise[name][marks[name]].mean().min()).sum() for name in "ABC"]
claim(
    min(wins) > len(weighted) / 2,
    f"""Of our {len(weighted)} settings with that weight, {wins[0]} meet the paper's mark in
    scenario A, {wins[1]} in B and {wins[2]} in C.""",
)

# %% tags=["prose"]
harm = {name: paired(ise[name][variant] - ise[name][paper]) for name in "ABC"}
their_ise = table_2["A"]["ISE", "Paper"]
reported = their_ise["MissCVAE (paper, no mask embedding)"] - their_ise["MissCVAE (paper)"]
claim(
    all(h.low < 0 < h.high for h in harm.values()) and reported < harm["A"].high,
    f"""Hiding the embedding makes no clear difference in any scenario. In A it changes ISE by
    {harm["A"]:+.3f}, which is compatible with the paper's {reported:+.3f}.""",
)

# %% [markdown]
# ## Real patients
#
# The paper's results in CPRD are **untested** here, since the data need a licence. We can ask
# whether its findings carry over to [PhysioNet and NHANES](20_real_cohorts.ipynb), each in the
# paper's three settings. Each figure is a mean over five folds, and most margins are small. The
# ablations ran on the first fold alone.

# %%
counterpart = pd.read_csv(RESULTS / "open_counterpart.csv", index_col=["cohort", "setting"])
real = counterpart.query("variant == 'unchanged' and method in @TABLE_2")
real = real.groupby(["cohort", "setting", "method"])[["concordance", "ibs", "inbll", "nll"]].mean()
first = counterpart.query("fold == 0")
real_ibs, real_nll = real["ibs"].unstack(), real["nll"].unstack()
settings = first.query("method == @paper").pivot(columns="variant", values="ibs")
settings = settings.drop(columns=["all weights 1", "survival weight 1", "smaller latents"])
to_beat = real_ibs[nine].min(axis=1)
first_best = first.query("method in @nine").groupby(["cohort", "setting"])["ibs"].min()
winning = settings.lt(first_best, axis=0).mean(axis=1)

# %%
findings = {
    "Deleting predictors is worst on IBS": real_ibs[nine].idxmax(axis=1).isin(["cw", "cw_mask"]),
    "Adding their mask worsens the likelihood": real_nll["cw_mask"] > real_nll["cw"],
    "Deletion has the best likelihood": real_nll[nine].idxmin(axis=1) == "cw",
    "Its IBS is at most 1% above the best benchmark's": real_ibs[paper] < 1.01 * to_beat,
    "Its likelihood beats every benchmark's": real_nll[paper] < real_nll[nine].min(axis=1),
    "Most of its settings beat every benchmark on IBS": winning > 0.5,
}
held = pd.DataFrame(findings).groupby("cohort").sum().T

# %% tags=["prose"]
shown = table(
    held.rename(columns={"physionet2012": "PhysioNet", "nhanes": "NHANES"}).rename_axis(
        index="Found in a CPRD cohort", columns=None
    ),
    "**Stored run**, on real data: the number of settings, out of three, in which each holds. "
    "The last three rows concern the paper's model.",
)

# %% tags=["prose"]
behind = (real_ibs[paper] / to_beat - 1)["physionet2012", "unseen"]
likelier = shown.loc["Its likelihood beats every benchmark's"]
claim(
    behind > 0.03 and likelier["PhysioNet"] == 0 and likelier["NHANES"] == 3,
    f"""The better likelihood of the paper's model carries over to NHANES, but not to PhysioNet. On
    PhysioNet's unseen patterns, where it should excel, its IBS is {behind:.0%} above the best
    benchmark's.""",
)

# %% [markdown]
# In the paper's cardiovascular cohort, the best ablation on unseen patterns hides the mask
# embedding from the head.

# %% tags=["prose"]
unseen = first.query("setting == 'unseen' and method in [@paper, @variant]").reset_index()
leaders = unseen.loc[unseen.groupby("cohort")["ibs"].idxmin()].set_index("cohort")["method"]
claim(
    leaders["physionet2012"] == variant,
    f"""So it does in PhysioNet, {"and" if leaders["nhanes"] == variant else "but not"} in
    NHANES.""",
)

# %% [markdown]
# The paper also finds that no method stands out where the predictors are weak, as in its
# cardiovascular cohort. Neither open cohort is like that, so this is **untested**.
#
# ## Who comes first?
#
# The paper's Figure 6 counts first places over experiments and metrics, and its model leads.


# %%
def firsts(scores, methods, decimals=decimals):
    entered = losses(scores).query("method in @methods").round(decimals)
    best = entered.groupby(entered.index.names[:-1]).transform("min")
    return (entered == best).sum(axis=1).groupby("method").sum()


counts = pd.DataFrame({"Simulations": firsts(ours, TABLE_2), "Open cohorts": firsts(real, TABLE_2)})
counts = named(counts.loc[counts.sum(axis=1).nlargest(5).index])
counts = table(counts, "Our first places, of 15 and of 24, with ties: the five leading methods.")

# %% tags=["prose"]
simulated, in_cohorts = counts["Simulations"].nlargest(2), counts["Open cohorts"].nlargest(2)
claim(
    set(simulated.index) == set(counts.sum(axis=1).nlargest(2).index) == set(variants)
    and list(in_cohorts.index) == ["MissCVAE (paper)", "MICE with outcome, then network"],
    """**Reproduced:** its two variants lead in the simulations, and in total. In the open cohorts
    the paper's model leads, and MICE with outcome comes second. But a count ignores the size of
    each lead, and the metrics are far from independent, so give it little weight.""",
)

# %% [markdown]
# ## What the paper did not try

# %% tags=["prose"]
claim(
    all(beats(scores[name], "cox", paper) for scores in (ise, nll) for name in "AB")
    and not any(beats(scores["C"], paper, "cox") for scores in (ise, nll)),
    """Cox with indicators clearly beats the paper's model in scenarios A and B, on ISE and on the
    likelihood, and matches it in C.""",
)

# %% [markdown]
# Those scenarios suit Cox, because their hazards are proportional, as in the paper, and ours are
# linear too. Our scenario D has curved effects, interactions and crossing curves.

# %%
rivals = [paper, "mim_improved", "cox", "spline_cox", "misscvae"]
ratios = {name: over_floor(results.query("scenario == @name"))[rivals] for name in "ABCD"}
means = pd.DataFrame({name: ratio.mean() for name, ratio in ratios.items()})
means = table(named(means), "ISE over the floor.", digits=2)

# %% tags=["prose"]
from_spline = means.loc["MissCVAE (default)"] - means.loc["Spline Cox"]
in_d = means["D"]
claim(
    in_d["MissCVAE (default)"] < in_d["MissCVAE (paper)"] < in_d["Spline Cox"]
    and beats(ratios["D"], paper, "cox", "spline_cox")
    and beats(ratios["D"], "misscvae", paper)
    and from_spline[["A", "B", "C"]].abs().max() < 0.02,
    """There the paper's model beats both Cox models, and our default beats it. In the paper's
    scenarios, our default is within 0.02 of spline Cox.""",
)

# %% [markdown]
# ## Which method, when
#
# | Your situation | Use |
# |---|---|
# | Any study | Spline Cox, as the model to beat |
# | Thousands of patients | [MissCVAE (default)](15_default_model.ipynb), if it wins on your data |
# | The model must fit on a page | Cox |
# | It will be used at another site | [Validate, then update](21_new_site.ipynb) |
# | They may reverse, and you have no new records | Regression imputation, then Cox |
# | You want an effect, and not a prediction | [Multiple imputation](17_multiple_imputation.ipynb) |
# | You want to study the paper's method | `MissCVAE.paper()` |
#
# [The templates](../book/templates.md) run this comparison on your own data.
#
# ## Summary
#
# - In simulation, the paper's model matches or beats its benchmarks, but not Cox with indicators.
# - Its embeddings showed no protection against a moderate shift, and some against a reversal.
# - Its findings in CPRD are untested, and carry over to open cohorts only in part.
#
# ## Exercises
#
# **1.** How much does the count of first places owe to rounding?

# %% tags=["solution"]
tied, exact = firsts(ours, TABLE_2, 3).sum(), firsts(ours, TABLE_2, 9).sum()
claim(tied > exact, f"At three decimals, {exact} simulated contests give {tied} first places.")

# %% [markdown]
# **2.** Count again in the simulations, with Cox with indicators entered.

# %% tags=["solution"]
wider = firsts(ours, [*TABLE_2, "cox"])
claim(
    wider.idxmax() == "cox",
    f"""Cox takes {wider["cox"]} first places, and the paper's model {wider[paper]}. Who comes first
    depends on who is entered.""",
)
