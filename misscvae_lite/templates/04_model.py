# %% [markdown]
# # Template 4: the final model
#
# MissCVAE and its Cox rival are fitted once more, to everyone, and saved in `private/`. They are no
# part of the release, but each is exported as plain text beside it, for an output checker to judge.
# If the study has sampling weights, every mean and quantile here is weighted, and counts are not.

# %% tags=["parameters"]
study_file = "../study.yml"

# %%
from importlib.metadata import version

import numpy as np
import pandas as pd
from matplotlib.lines import Line2D

from misscvae_lite import metrics
from misscvae_lite.report import accounts, groups, shape_panels, shapes, style
from misscvae_lite.report.cells import words
from misscvae_lite.report.figure import Figure
from misscvae_lite.report.outputs import Finding, Table
from misscvae_lite.report.workspace import Workspace

study = Workspace(study_file, section="The final model")
candidates, y, rules = study.cohort.X, study.cohort.y, study.rules
horizon, had = study.main.horizon, y["event"] == 1
names = {name: study.cohort.known.title(name) for name in candidates}

model, cox = study.fitted("misscvae"), study.fitted("spline_cox")
model.save(study.private / "model")
cox.save(study.private / "model_cox")
models = {"MissCVAE (default)": model, "Spline Cox": cox}
X = candidates[list(model.feature_names_in_)]  # all of them, unless the study has a short list
final, refits = study.stability()  # each person's risk from that model, and from refits to halves

# %% [markdown]
# ## The model card
#
# What a reader needs in order to use the model, or to decide not to. Add what only you know.

# %%
settings = {name: value for name, value in model.get_params().items() if name != "verbose"}
vouched = ", ".join(study.analysis.known_at_start)
people, events = rules.count(len(y)), rules.count(had.sum())
weighting = accounts.remarks_on_weights(study) or "Events were not resampled or reweighted."
listed = "; ".join(names[name] for name in X)
predictors = f"These, with no selection: {listed}."
if study.analysis.at_most:
    predictors = f"These: {listed}. {accounts.remarks_on_short_list(study)}"
card = model.meaning_.account(model.n_causes_) | {  # the outcome, and who is in and out
    "Output": f"The probability of the outcome by a given time, in {study.time_unit} from the "
    "start of follow-up. No threshold for action is built in.",
    "Fitted to": words("The whole cohort: {} people, of whom {} had the outcome. ", people, events)
    + f"{weighting} It has no test set of its own.",
    "Predictors": f"{predictors} A predictor that is the same in all but a few people has no "
    "effect, and nor has a level that only a few have.",
    "Leakage check": "No predictor, or its missingness, was found to give the outcome away"
    + (f", leaving aside those that the authors vouch for: {vouched}." if vouched else "."),
    "Settings": ", ".join(f"{name} = {value}" for name, value in settings.items()),
    "To predict": "Run misscvae predict on the saved model or, if it was exported, use its "
    "calculator or R scorer. Give the same columns and units. A blank means that the record has no "
    "such result. Where you have not looked, say so with --unknown-if-blank.",
    "Limits": f"It is validated up to {horizon.label}, within this cohort alone. It learns from "
    "which tests were done, so check its calibration wherever testing differs, and over time. It "
    "does not estimate a treatment's effect.",
    "Software": ", ".join(f"{name} {version(name)}" for name in ("misscvae-lite", "torch")),
}
rows = [{"Item": item, "Entry": entry} for item, entry in card.items()]
study.release(Table("model_card", "Model card", "MissCVAE, fitted to everyone.", rows))

# %% [markdown]
# ## What the models learned
#
# For each predictor we choose a change: from its lower to its upper quartile, from one level to
# another, or from its usual value to missing. `groups.changes` offers those with enough events on
# both sides. A Cox model gives each change a hazard ratio, here for a person who is usual in every
# other way.

# %%
changes = [change for name in X for change in groups.changes(X[name], had, rules)]
usual = pd.DataFrame({name: [groups.usual(X[name], rules)] for name in X})


def before_and_after(people):
    """Stack a copy of the people for each change: once with its old value, once with its new."""
    before = [people.assign(**{change.predictor: change.old}) for change in changes]
    after = [people.assign(**{change.predictor: change.new}) for change in changes]
    for copies in before, after:
        columns = {
            name: np.concatenate([each[name].astype(object) for each in copies]) for name in X
        }
        yield pd.DataFrame(columns).infer_objects()


# %%
# These rows are made up, so `trusting` turns off the check that they look like the cohort.
rows = []
if changes:
    before, after = before_and_after(usual)
    ratios = cox.trusting(*X).hazard_ratios(after, against=before)
    for change, ratio in zip(changes, ratios.to_numpy(), strict=True):
        row = {"Predictor": names[change.predictor], "Change": change.label}
        rows.append(row | {"Hazard ratio": rules.estimate(ratio, len(y), had.sum())})
caption = (
    "Cause-specific hazard ratios from Spline Cox, each adjusted for every other predictor. A "
    "quantity moves from its lower to its upper quartile or, if those are equal, between them and "
    "the median of the values beyond. The penalty draws the ratios towards 1, which the Wald "
    "intervals ignore. They are not effects of treatment. A test that is missing from an "
    "otherwise whole panel counts as unknown, so its ratio is not that of going untested."
)
unshown = [names[name] for name in X if name not in {change.predictor for change in changes}]
if study.analysis.at_most:
    caption += " The intervals also ignore that these predictors were chosen from the same people."
if model.meaning_.formulas:
    caption += " A derived predictor is held fixed here, even when an input of its formula changes."
left_out = f" These have too few events, or labels that may not be shown: {'; '.join(unshown)}."
caption += left_out if unshown else ""
study.release(Table("hazard_ratios", "Hazard ratios", caption, rows))

# %% [markdown]
# MissCVAE has no single coefficient for a predictor. So we make each change in a sample of people,
# and compare their mean risks. The ratio depends most on how high those risks are, so the sample is
# spread evenly over them. A large ratio for a missing test means that the model leans on testing
# habits, which may differ elsewhere.

# %%
size = np.clip(len(X) // 100, 300, 1000)
people = X.loc[groups.evenly(final.dropna(), size, rules.weights)]


def mean_risks(fitted, stacked):
    """The mean risk in each copy of the people."""
    time = min(horizon.time, fitted.max_time_)
    risks = fitted.trusting(*X).predict_table(stacked, [time])[f"risk_{time}"]
    return risks.groupby(np.arange(len(stacked)) // len(people)).mean()


rows = [{"Predictor": names[change.predictor], "Change": change.label} for change in changes]
if changes:
    before, after = before_and_after(people)
    for label, fitted in models.items():
        ratios = mean_risks(fitted, after) / mean_risks(fitted, before)
        for row, ratio in zip(rows, ratios, strict=True):
            row[label] = rules.estimate(ratio, len(y), had.sum())
caption = (
    f"Mean predicted risk by {horizon.label} after each change, over that before it, in the same "
    "people. The figure has a row for every hazard ratio."
)
if people.index.nunique() < len(X):
    caption += words(
        " The people are a sample of {}, spread evenly over the risks, so a ratio's last digit is "
        "rough.",
        rules.count(people.index.nunique()),
    )
learned = Table("learned", "What the models learned", caption, rows)


# %%
def draw_learned(table, figure):
    numbers = table.numbers()
    figure.set_size_inches(9, 1.2 + 0.24 * len(numbers))
    axis = figure.add_subplot(xscale="log")
    for place, look in enumerate(style.looks(models).values()):
        ratios, rows = numbers[look["label"]], numbers.index + 0.24 * place - 0.12
        axis.plot(ratios.where(ratios > 0), rows, markersize=4, **look | {"linestyle": "none"})
    axis.axvline(1, color="black", linewidth=1)
    low, high = axis.get_xlim()
    ticks = [0.1, 0.2, 0.5, 1, 2, 5, 10] if high / low > 6 else [0.5, 0.67, 0.8, 1, 1.25, 1.5, 2, 3]
    ticks = [tick for tick in ticks if low <= tick <= high]
    axis.set_xticks(ticks, [f"{tick:g}" for tick in ticks])
    axis.minorticks_off()
    axis.set_yticks(numbers.index, (numbers["Predictor"] + ": " + numbers["Change"]).str.wrap(70))
    axis.set(xlabel="Ratio of predicted risks", ylim=(len(numbers) - 0.5, -0.5))
    figure.legend(loc="outside lower right", ncols=2)


alt = "The ratio of predicted risks for a change in each predictor, for each model."
study.release(Figure(learned, draw_learned, alt))

# %% [markdown]
# ## The shape of each effect
#
# One contrast hides a U shape: risk may be the same at both quartiles, and lower between them. So
# we give everyone the same value of a predictor, keep the rest of their record, and take their mean
# risk. Doing so for value after value traces the *standardised risk*, or partial dependence.
# `shapes.leading` does it for the predictors that move risk most. Raise `most` to see more.

# %%
effects = shapes.leading(study, models, final, most=9)
rows = []
for effect in effects:
    for place, point in enumerate(effect.points):
        risks = {label: rules.percent(effect.risk(label, place), *effect.size) for label in models}
        rows.append({"Predictor": effect.title} | point.cells | risks)
caption = (
    f"Mean predicted risk per 100 by {horizon.label} if everyone had that value, with the rest of "
    "their record as it is. The people are a sample of those who have the predictor recorded, "
    "whose risk may be above or below the cohort's. Predictors are in order of how far they move "
    "MissCVAE's risk, and each panel has its own scale. A quantity is drawn over about the middle "
    "95% of its values, on a logarithmic axis if it is skewed. These are not effects of treatment, "
    "and a predictor that is closely tied to another can have a surprising shape. "
) + shapes.remarks(effects)
caption += left_out if unshown else ""
standardised = Table("shapes", "The shape of each effect", caption, rows)


# %%
def draw_shapes(table, figure):
    ours, rival = style.looks(models).values()
    rival |= {"linestyle": "--", "linewidth": 1.4}
    for axis, curve, dots in shape_panels.each(figure, table):
        for look, shift in (ours, -0.025), (rival, 0.025):
            risk, low, high = (look["label"] + end for end in ("", " low", " high"))
            colour, x = look["color"], dots["x"] + shift
            if look is ours:
                axis.fill_between("x", low, high, data=curve, color=colour, alpha=0.2, linewidth=0)
            axis.plot(curve["x"], curve[risk], **look | {"marker": ""})
            axis.plot(x, dots[risk], markersize=4.5, **look | {"linestyle": "none"})
            axis.vlines(x, dots[low], dots[high], colour, linewidth=1.2)
        axis.set_ylim(0, 1.08 * axis.dataLim.y1)
    figure.supylabel(f"Mean risk by {horizon.label} (per 100)", x=0.005, fontsize=10)
    keys = [Line2D([], [], **look) for look in (ours, rival)]
    figure.legend(handles=keys, loc="lower center", ncols=2, handlelength=3.5)


alt = "Mean predicted risk against each leading predictor, for each model, in a panel for each."
study.release(Figure(standardised, draw_shapes, alt))

# %% [markdown]
# Read each direction against what is known. A wrong sign may come from a coding error, from who
# was tested or treated, or from a second predictor that measures much the same thing.

# %%
if effects:
    study.release(Finding("Shapes", shapes.in_words(effects)))

# %% [markdown]
# ## Was the cohort large enough?
#
# Riley's criteria need a count of parameters. The Cox model has three for a quantity, one for each
# further level of a category, and one for being missing. Every candidate counts, chosen or not.
# The criteria are for a simple random sample, so a weighted one is judged by what it is worth.

# %%
parameters = sum(
    (3 if rules.is_measured(values) else max(0, values.nunique() - 1)) + values.hasnans
    for _, values in candidates.items()
)
follow_up = groups.mean(y["duration"], rules)
rate = groups.mean(had, rules) / follow_up
needed = metrics.sample_size(max(1, parameters), rate, follow_up, horizon.time)
text = words(
    "For a Cox model with {} parameters, Riley's criteria ask for about {} people and {} events, "
    "if the predictors explain 15% of the most that can be explained. ",
    parameters,
    f"{rules.prediction(needed.people, 2).value:,.0f}",
    f"{rules.prediction(needed.events, 2).value:,.0f}",
)
if study.analysis.at_most:
    text += "The parameters are those of every candidate, chosen or not. "
worth = len(y)
if rules.weights is not None:
    worth = groups.effective_size(had, rules)
    text += (
        "That is for a simple random sample of the population. Going by its weights, this one is "
        f"worth roughly {rules.prediction(worth, 2).value:,.0f} such people. "
    )
verdict = "large enough" if worth >= needed.people else "too small, so expect unstable risks"
text += f"This cohort is {verdict}."
study.release(Finding("Sample size", text))

# %% [markdown]
# A model can score well on average while one person's risk depends on who happened to be in the
# cohort. `study.stability` refitted it to random halves, which vary as bootstrap samples do, and
# chose any short list afresh in each. Set their number under `stability_refits` in the study file.
# In a large cohort, the risks that it compares are those of a random sample.

# %%
moves = refits.sub(final, axis=0).dropna()
rows = []
for name, members in groups.fifths(final, rules).items():
    own = moves[moves.index.isin(members)].melt(ignore_index=False)["value"]  # from every refit
    if len(own):
        found = {
            "Mean risk": groups.mean(final[members], rules),
            "Mean change": groups.mean(own.abs(), rules),
            "2.5th centile of changes": groups.quantile(own, 0.025, rules),
            "97.5th centile": groups.quantile(own, 0.975, rules),
        }
        cells = {heading: rules.predicted_risk(x, len(members)) for heading, x in found.items()}
        rows.append({"Predicted risk": name} | cells)
caption = (
    f"Risks per 100 by {horizon.label}. A change is a person's refitted risk less the final "
    "model's, and the mean change ignores its sign. "
) + accounts.remarks_on_stability(study)
study.release(Table("stability", "Stability of individual risks", caption, rows))

# %% [markdown]
# ## The models, for others to use
#
# A journal will ask for the full model. `study.export` writes one as tables of numbers, with an R
# scorer, a calculator and a page for the output checker. It goes to `release-export/`, which needs
# its own approval. A model's tables name every level of its categories, so a model is held back
# if the study file does not let those labels leave.

# %%
said = [
    study.export(fitted, name) for name, fitted in {"misscvae": model, "spline_cox": cox}.items()
]
study.release(Finding("The full models", " ".join(said)))
