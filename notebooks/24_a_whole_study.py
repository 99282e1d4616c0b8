# %% [markdown]
# # A whole study, from Rotterdam to Germany
#
# **Question.** What does it take to develop a risk model on real patients, show that it works
# somewhere else, and publish it so that others can use it?
#
# **Answer.** Six steps: state the question, check the sample size, develop the model beside a
# simple rival, validate it in another place, update it if that helps, and export it. We take them
# with two public cohorts of women with breast cancer, and end with a calculator that you can try.
# On these data our default and a Cox model do equally well, so either could be published.

# %% tags=["parameters"]
horizon = 5  # years
threshold = 0.3  # the risk at which we suppose that further treatment would be offered
n_folds = 5
seed = 0

# %%
import html
import tempfile
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
from IPython.display import HTML, display
from sklearn.model_selection import KFold

from misscvae_lite import Meaning, metrics
from misscvae_lite.baselines import make_method
from misscvae_lite.data.public import survival_dataset
from misscvae_lite.export import export_model
from misscvae_lite.report import style
from misscvae_lite.report.notebook import claim, figure, say, table

style.use()

# %% [markdown]
# ## 1. State the question
#
# A woman has had surgery for a primary breast cancer. What is her risk of a recurrence, or of
# death, within five years? We develop the model on the Rotterdam tumour bank, and validate it in a
# trial of the German Breast Cancer Study Group (GBSG). Both come with R's `survival` package.
# [McLernon and colleagues](../book/reference/bibliography.md#mclernon-2023) use the same pair in
# their guide to validation, and we follow their definition of the outcome.
#
# These cohorts have no missing values. That keeps the steps in plain view, and they are the same
# when there are gaps. [The templates](../book/templates.md) take them for you on your own extract.
#
# The first real work is to make the two cohorts speak one language. Rotterdam has bands of tumour
# size where GBSG has millimetres, and it has no tumours of grade 1.

# %%
rotterdam, gbsg = survival_dataset("rotterdam"), survival_dataset("gbsg")
SIZES = {"<=20": "up to 20 mm", "20-50": "21 to 50 mm", ">50": "over 50 mm"}


def predictors(women, size):
    columns = {"age": women["age"], "tumour size": size.map(SIZES).astype(str)}
    columns["grade"] = np.where(women["grade"] == 3, "poorly differentiated", "moderate or better")
    columns["positive nodes"] = women["nodes"]
    columns |= {"progesterone receptors": women["pgr"], "oestrogen receptors": women["er"]}
    return pd.DataFrame(columns)


X = predictors(rotterdam, rotterdam["size"])
X_new = predictors(gbsg, pd.cut(gbsg["size"], [0, 20, 50, np.inf], labels=list(SIZES)))

# %% [markdown]
# Follow-up ends at a recurrence, or else at death. We cut it a year past the horizon, so that the
# model spends its effort on the years that we ask about.


# %%
def outcome(days, event):
    years = days / 365.25
    seen = event * (years <= horizon + 1)
    return pd.DataFrame({"duration": years.clip(upper=horizon + 1), "event": seen.astype(int)})


died_first = (rotterdam["recur"] == 0) & (rotterdam["death"] == 1)
days = rotterdam["dtime"].where(died_first, rotterdam["rtime"])
y = outcome(days, (rotterdam["recur"] == 1) | died_first)
y_new = outcome(gbsg["rfstime"], gbsg["status"])

# %% tags=["prose"]
describe = {
    name: {
        "Women": len(outcomes),
        "Events by five years": outcomes.query("duration <= @horizon")["event"].sum(),
        "Median age": women["age"].median(),
        "Any positive node (%)": 100 * (women["positive nodes"] > 0).mean(),
        "Tumour over 20 mm (%)": 100 * (women["tumour size"] != "up to 20 mm").mean(),
        "Poorly differentiated (%)": 100 * women["grade"].str.startswith("poor").mean(),
    }
    for name, (women, outcomes) in {"Rotterdam": (X, y), "GBSG": (X_new, y_new)}.items()
}
cohorts = table(pd.DataFrame(describe), "The two cohorts.", digits=0)
with_nodes = cohorts.loc["Any positive node (%)"]
claim(
    with_nodes["Rotterdam"] < with_nodes["GBSG"] == 100,
    """The German trial took only women with positive nodes. Its patients are therefore more alike,
    and we should expect any model to tell them apart less well. This is a change in *case mix*.""",
)

# %% [markdown]
# ## 2. Check the sample size
#
# Too few events make a model overfit: its high risks are too high, and its low ones too low. The
# criteria of [Riley and colleagues](../book/reference/bibliography.md#riley-2019) give the size at
# which that is expected to be slight. Count every coefficient that the model might use, and not
# only the predictors. Here each of four numbers may curve, which takes three coefficients, and
# tumour size and grade take three between them. The criteria also need an expected $R^2$. With no
# earlier model to go by, the function assumes 15% of the most that this event rate allows.

# %%
follow_up = y["duration"].mean()
rate = y["event"].mean() / follow_up
needed = metrics.sample_size(4 * 3 + 3, rate, follow_up, horizon)

# %% tags=["prose"]
claim(
    needed.people < len(X) / 2,
    f"""They ask for {needed.people:,} women, and we have {len(X):,}. The criteria are for a
    regression, and our default is more flexible, so it is good to have room to spare.""",
)

# %% [markdown]
# ## 3. Develop, and validate internally
#
# A `Meaning` tells the model what the columns mean. It travels with the model, so the calculator
# will show these units, refuse values outside these ranges, and give no risk at other ages.

# %%
receptors = ["progesterone receptors", "oestrogen receptors"]
meaning = Meaning(
    time_unit="years",
    causes=["recurrence or death"],
    units={"age": "years"} | dict.fromkeys(receptors, "fmol/l"),
    ranges={"positive nodes": [0, 60]} | {name: [0, 6000] for name in receptors},
    eligible={"age": [20, 90]},
)
methods = ["misscvae", "spline_cox"]
models = {name: make_method(name, seed).fit(X, y, meaning=meaning) for name in methods}


def risk(model, women):
    return model.predict_table(women, [horizon])[f"risk_{horizon}"].to_numpy()


# %% [markdown]
# A model flatters itself on the patients that it learned from. *Cross-validation* repeats the whole
# fit with each fifth of the women left out, and predicts for those. The published model is still
# the one fitted to everyone.

# %%
held_out = {name: np.empty(len(X)) for name in methods}
for training, left_out in KFold(n_folds, shuffle=True, random_state=seed).split(X):
    for name in methods:
        fold = make_method(name, seed).fit(X.iloc[training], y.iloc[training], meaning=meaning)
        held_out[name][left_out] = risk(fold, X.iloc[left_out])

# %% [markdown]
# We report three things. Harrell's C is *discrimination*: the chance that, of two women, the one
# with the higher risk has her event first. The other two are *calibration*. Observed over expected
# risk (O/E) is 1 if the risks are right on average. The calibration slope is 1 if they are spread
# as widely as they should be, and under 1 if they are too extreme.


# %%
def performance(risks, outcomes):
    given = risks, outcomes["duration"], outcomes["event"], horizon
    return {
        "Harrell's C": metrics.harrell_c(*given).interval(),
        "O/E": metrics.calibration(*given).ratio,
        "Calibration slope": metrics.calibration_slope(*given).interval(),
    }


with_interval = {
    style.NAMES[name]: "{0.value:.2f} ({0.low:.2f} to {0.high:.2f})" for name in methods
}
internal = pd.DataFrame({style.NAMES[name]: performance(held_out[name], y) for name in methods})
internal = table(
    internal, "Cross-validation in Rotterdam, with 95% intervals.", formats=with_interval
)

# %% tags=["prose"]
ours = internal.loc["Harrell's C", "MissCVAE (default)"].value
rival = internal.loc["Harrell's C", "Spline Cox"].value
claim(
    abs(ours - rival) < 0.01
    and all(abs(slope.value - 1) < 0.15 for slope in internal.loc["Calibration slope"]),
    """Neither model overfits much, and their discrimination is all but the same. With six complete
    predictors, there is little for our default to find that a spline cannot.""",
)

# %% [markdown]
# ## 4. Validate externally
#
# Now freeze the models, and predict for the German women. Nothing is refitted. A model would stop
# here if a predictor seemed to have changed its unit or its coding.

# %%
there = {name: risk(model, X_new) for name, model in models.items()}
external = pd.DataFrame({style.NAMES[name]: performance(there[name], y_new) for name in methods})
external = table(
    external, "External validation in GBSG, with 95% intervals.", formats=with_interval
)

# %% tags=["plot"]
fig, ax = plt.subplots(figsize=(4.6, 4.4))
for name in methods:
    curve = metrics.calibration_curve(there[name], y_new["duration"], y_new["event"], horizon)
    ax.plot(100 * curve.predicted, 100 * curve.observed, **style.line(name))
    band = 100 * curve.predicted, 100 * curve.low, 100 * curve.high
    ax.fill_between(*band, color=style.COLOURS[name], alpha=0.15, linewidth=0)
ax.axline((0, 0), slope=1, color=style.GREY, linewidth=1)
ax.set(xlim=(0, 100), ylim=(0, 100), xlabel="Predicted five-year risk (%)")
ax.set(ylabel="Observed five-year risk (%)")
ax.legend(fontsize=10)
figure(
    fig,
    caption="Calibration in GBSG, with 95% bands. A perfect model lies on the diagonal.",
    alt="Two similar curves that follow the diagonal, within wide bands.",
)

# %% tags=["prose"]
c, ratio, slope = external.loc[["Harrell's C", "O/E", "Calibration slope"], "MissCVAE (default)"]
claim(
    0.63 < c.value < ours and abs(ratio.value - 1) < 0.15 and slope.low < 1 < slope.high,
    f"""Our default's C goes from {ours:.2f} to {c.value:.2f}, a smaller fall than we might have
    feared. Observed risk is {ratio.value:.2f} times the predicted, and the slope is compatible with
    1. The intervals are wide, because only a few hundred events stand behind them.""",
)

# %% [markdown]
# ### Would it change a decision?
#
# Suppose that further treatment is offered at a risk of 30%. To choose that threshold is to say
# that missing one woman who will have an event is as bad as treating 70/30 who will not. *Net
# benefit* ([Vickers and Elkin, 2006](../book/reference/bibliography.md#vickers-2006)) uses that
# exchange rate: it counts the women rightly treated, less 30/70 for each one treated needlessly. A
# model is useful only where it beats both simple policies, treating everyone and treating nobody.

# %%
thresholds = np.arange(10, 76) / 100
policies = there | {"everyone": np.ones(len(X_new))}
benefit = {
    name: 100 * metrics.net_benefit(risks, y_new["duration"], y_new["event"], horizon, thresholds)
    for name, risks in policies.items()
}
benefit = pd.DataFrame(benefit, index=thresholds)

# %% tags=["plot"]
fig, ax = plt.subplots(figsize=(5.4, 3.5))
for name in methods:
    ax.plot(100 * thresholds, benefit[name], **style.line(name))
ax.plot(100 * thresholds, benefit["everyone"], ":", color=style.BLACK, label="Treat everyone")
ax.set(xlabel="Risk threshold (%)", ylabel="Net benefit per 100 women", ylim=(0, None))
ax.legend(fontsize=10)
figure(
    fig,
    caption="Decision curves in GBSG. Treating nobody scores zero.",
    alt="At low thresholds both models match treating everyone. At higher ones they are above it.",
)

# %% tags=["prose"]
gain = benefit["misscvae"] - benefit["everyone"].clip(lower=0)
claim(
    gain[0.2] < 1 and gain[0.5] > 5,
    f"""At a threshold of {threshold:.0%}, our default gains {gain[threshold]:z.1f} per 100 women
    over treating everyone. These women all have positive nodes, so few fall below a low threshold,
    and the model has little to add. At 50% it gains {gain[0.5]:.0f}. Good calibration alone does
    not make a model useful: that depends on the decision.""",
)

# %% [markdown]
# ## 5. Update, if it helps
#
# The German outcomes could also improve the model. [`update`](21_new_site.ipynb) moves it as far as
# they support. An updated model has seen these women, so it must be cross-validated in its turn. We
# compare it with the original, and with starting again from the German data alone, by the Brier
# score: the mean squared error of the risks.

# %%
updated, refitted = np.empty((2, len(X_new)))
for training, left_out in KFold(n_folds, shuffle=True, random_state=seed).split(X_new):
    local, rest = (X_new.iloc[training], y_new.iloc[training]), X_new.iloc[left_out]
    updated[left_out] = risk(models["misscvae"].update(*local), rest)
    refitted[left_out] = risk(make_method("misscvae", seed).fit(*local, meaning=meaning), rest)

choices = {"As it came": there["misscvae"], "Updated": updated, "Refitted": refitted}
given = y_new["duration"], y_new["event"], horizon
brier = {name: metrics.brier_at(risks, *given) for name, risks in choices.items()}
change = {name: (brier[name] - brier["As it came"]).interval() for name in ("Updated", "Refitted")}
change = table(
    pd.DataFrame(change, index=["Change", "Lower", "Upper"]).T,
    f"The change in the Brier score from {brier['As it came'].value:.3f}. Below zero is better.",
    digits=4,
)

# %% tags=["prose"]
claim(
    (change["Lower"] < 0).all() and (change["Upper"] > 0).all(),
    """Neither makes a clear difference. So we publish the Rotterdam model as it is, which has the
    advantage that its external validation still stands.""",
)

# %% [markdown]
# ## 6. Publish the model
#
# A paper that reports only how well a model performs leaves nobody able to use or test it.
# [`export_model`](../book/reference/export.md) writes the whole model as tables of numbers. With
# them come a scorer in base R, made-up patients with which to check a port, a page for the output
# checker of a secure environment, and a calculator.

# %%
with tempfile.TemporaryDirectory() as scratch:
    folder = Path(scratch, "export")
    whom = "women who have had surgery for a primary breast cancer"
    export_model(models["misscvae"], [1, 3, horizon], folder, population=whom)
    print(*sorted(path.name for path in folder.iterdir()), sep="\n")
    calculator = (folder / "calculator.html").read_text(encoding="utf-8")

# %% [markdown]
# The calculator is one file, which works offline and sends nothing anywhere. Here it is. It is a
# teaching example from patients treated decades ago, and must not guide anyone's care.

# %% tags=["prose"]
frame = 'title="The risk calculator" style="width:100%;height:46rem"'
display(HTML(f'<div><iframe {frame} srcdoc="{html.escape(calculator)}"></iframe></div>'))

# %% tags=["prose"]
woman = X.iloc[:1].copy()
woman.iloc[0] = [55, "21 to 50 mm", "poorly differentiated", 3, 40, 60]
low, high = (limit[0, 0] for limit in models["misscvae"].predict_interval(woman, [horizon]))
say(
    f"""To check it, enter a woman of 55 with a poorly differentiated tumour of 21 to 50 mm, 3
    positive nodes, and receptors of 40 (progesterone) and 60 (oestrogen). Python gives her a
    five-year risk of {risk(models["misscvae"], woman)[0]:.0%}, with a 95% interval of {low:.0%} to
    {high:.0%}."""
)

# %% [markdown]
# ## Summary
#
# - Settle the outcome, the horizon and each predictor's coding before you fit anything.
# - Cross-validate the whole procedure, and publish the model that was fitted to everyone.
# - In a new place, discrimination changes with the case mix. Look at calibration and net benefit.
# - Update only if held-out patients gain by it.
# - Where a Cox model does as well, as here, it is the easier one to publish, and exports in the
#   same way.
#
# ## Exercises
#
# **1.** What C does the German case mix alone lead us to expect? Score the held-out risks of only
# those Rotterdam women who had positive nodes.

# %% tags=["solution"]
positive = (X["positive nodes"] > 0).to_numpy()
alike = performance(held_out["misscvae"][positive], y[positive])["Harrell's C"].value
claim(
    c.low < alike < c.high and alike < ours,
    f"""Their C is {alike:.2f}, within the German interval, and below the {ours:.2f} of
    the whole cohort.""",
)

# %% [markdown]
# **2.** A clinic does not measure hormone receptors. What does leaving them blank cost in GBSG? A
# model stops on a usual test that is blank throughout, in case the column was lost, so name these
# two in `trusting`.

# %% tags=["solution"]
lenient = models["misscvae"].trusting("progesterone receptors", "oestrogen receptors")
blank = risk(lenient, X_new.assign(**dict.fromkeys(receptors, np.nan)))
without = performance(blank, y_new)
claim(
    without["Harrell's C"].value < c.value,
    f"""C falls from {c.value:.2f} to {without["Harrell's C"].value:.2f}, and O/E becomes
    {without["O/E"].value:.2f}. The model fills each gap from the other predictors. It never saw a
    gap in Rotterdam, so it reads nothing into one.""",
)
