# %% [markdown]
# # Template 2: one method against another
#
# Each person is predicted by a model that never saw their outcome, and every method meets the same
# folds. The rival to beat is a Cox model with splines, regression imputation and indicators. Fitted
# folds are kept in `private/fits`, so a run can resume.

# %% tags=["parameters"]
study_file = "../study.yml"

# %%
import numpy as np
import pandas as pd
from IPython.display import display

from misscvae_lite import metrics
from misscvae_lite.baselines import TABLE_2
from misscvae_lite.data import write_table
from misscvae_lite.report import style, wording
from misscvae_lite.report.cells import BLANK, words
from misscvae_lite.report.figure import Figure
from misscvae_lite.report.outputs import Finding, Table
from misscvae_lite.report.workspace import Workspace

study = Workspace(study_file, section="Comparison of methods")
cohort, rules = study.cohort.table, study.rules

# %% [markdown]
# ## Your own rival
#
# Any object with `fit(X, y)` and `predict_cumulative_incidence(X, times)` can join in. It is fitted
# on the same folds, and appears in the tables of this notebook and the next.

# %%
# study.add_rival("My model", MyModel())

# %% [markdown]
# ## Who trains and who is tested
#
# A *setting* is one kind of validation, such as cross-validation or a shift between regions. Each
# of its folds is a pair of True/False columns: who trains, and who is tested.

# %%
rows = []
for setting in study.settings.values():
    had = (cohort["event"] == 1) & (cohort["duration"] <= setting.horizon.time)
    train = np.any([train for train, _ in setting.folds], axis=0)
    test = np.any([test for _, test in setting.folds], axis=0)
    row = {"Setting": setting.title, "Horizon": setting.horizon.label}
    for side, people in {"Train": train, "Test": test}.items():
        row[f"{side}: people"] = rules.count(people.sum()) if people.any() else BLANK
        row[f"{side}: events"] = rules.count(had[people].sum()) if people.any() else BLANK
    # People on neither side are the total less the two sides, so a few of them could be counted.
    unused = had[~train & ~test]
    if len(unused) > 0 and unused.sum() < rules.least:
        for name in ("Train: people", "Train: events", "Test: people", "Test: events"):
            row[name] = rules.withhold(row[name])
    rows.append(row)
study.release(Table("sizes", "People in each validation", "Events are by the horizon.", rows))

# %% [markdown]
# ## The statistics
#
# Each takes the risks at one horizon, the outcomes, and the study's censoring weights. For another,
# add a line with any function of the same arguments.

# %%
DISCRIMINATION = {
    "Uno's C": metrics.c_index,
    "Harrell's C": metrics.harrell_c,
    "AUC": metrics.auc_at,
    "Royston's D": metrics.royston_d,
}
ACCURACY = {"Brier": metrics.brier_at, "Scaled Brier": metrics.scaled_brier_at}
LOWER_IS_BETTER = {"Brier", "IBS"}


def scores(held_out, at):
    """Every statistic of one method, for the people in `at`."""
    if not at.had.any():
        return {}
    statistics = DISCRIMINATION | ACCURACY
    found = {name: f(at.risk, *at.outcome, **at.weights) for name, f in statistics.items()}
    curves, times = held_out.curves_for(at)
    if len(times) > 2:  # a column of existing risks has no curve
        duration, event, _ = at.outcome
        found["IBS"] = metrics.integrated_score(curves[0], times, duration, event, **at.weights)
    return found


# %% [markdown]
# This is the slow step: `study.predictions` fits each method in each fold, unless that fit is
# stored. The folds' predictions are then scored together.

# %%
scored = {}  # for each setting and method, a dict by horizon of the people and their scores
for setting in study.settings.values():
    for method, held_out in study.predictions(setting).items():
        scored[setting, method] = {}
        for horizon in setting.horizons:
            if held_out.reaches(horizon.time):
                at = held_out.at(horizon)
                scored[setting, method][horizon] = at, scores(held_out, at)


def score_table(title, statistics, caption):
    rows = []
    for (setting, _), by_horizon in scored.items():
        for at, found in by_horizon.values():
            row = {"Setting": setting.title, "Method": at.label, "Horizon": at.horizon.label}
            for name in statistics:
                row[name] = rules.score(found.get(name, np.nan), *at.size)
            rows.append(row)
    return Table(title.lower(), title, caption, rows)


# %%
caption = (
    "Higher is better. Uno's C and the cumulative/dynamic AUC are weighted for censoring. "
    "Harrell's C and Royston's D are not, and use follow-up to the horizon. With competing "
    "events the C statistics are Wolbers', and D is from a Fine and Gray model."
)
study.release(score_table("Discrimination", DISCRIMINATION, caption))

# %%
caption = (
    "The Brier score is the mean squared error of the risks, weighted for censoring, and the IBS "
    "is its mean from time zero to the horizon: lower is better. The scaled score is the share "
    "saved against giving everyone the observed risk."
)
for setting in study.settings.values():
    for method, held_out in study.predictions(setting).items():
        predicted = np.isfinite(held_out.curves[0, :, -1])
        is_remedy = method != study.judged and method in study.remedies.values()
        if not predicted.all() and not is_remedy:
            share = rules.share(predicted.sum(), len(predicted))
            caption += words(
                " People predicted by {} ({}): {}.", held_out.label, setting.title, share
            )
        if held_out.note and method in (study.judged, f"{study.judged}_adapted"):
            caption += f" {held_out.label} ({setting.title}): {held_out.note}"
study.release(score_table("Accuracy", [*ACCURACY, "IBS"], caption))

# %% [markdown]
# ## Paired differences
#
# Much of a score's uncertainty is shared by all methods, since some people are simply harder to
# predict. A difference on the same people removes it, so compare methods here and not by whether
# their intervals overlap. Subtracting one score from another gives that difference.

# %%
judged = study.predictions(study.main)[study.judged].label


def on_the_same_people(setting, method, horizon):
    """Return the people whom both predict, the judged method's scores, and the other's."""
    ours, our_scores = scored[setting, study.judged][horizon]
    theirs, their_scores = scored[setting, method][horizon]
    if not ours.people.index.equals(theirs.people.index):
        ours, theirs = ours.among(theirs), theirs.among(ours)
        our_scores = scores(study.predictions(setting)[study.judged], ours)
        their_scores = scores(study.predictions(setting)[method], theirs)
    return theirs, our_scores, their_scores


# %%
def differences(setting, method):
    """Yield a row for each statistic, at the last horizon that both methods reach."""
    shared = scored[setting, method].keys() & scored[setting, study.judged].keys()
    if not shared:
        return
    at, ours, theirs = on_the_same_people(setting, method, max(shared))
    labels = {"Setting": setting.title, "Compared with": at.label, "Horizon": at.horizon.label}
    for name in ours:
        if name in theirs:
            gap = rules.score(ours[name] - theirs[name], *at.size)
            favours = "Neither"
            if gap.low > 0 or gap.high < 0:
                we_win = gap.high < 0 if name in LOWER_IS_BETTER else gap.low > 0
                favours = judged if we_win else at.label
            yield labels | {"Statistic": name, "Difference": gap, "Favours": favours}


# %%
compared = {
    (setting, method): list(differences(setting, method))
    for setting, method in scored
    if method != study.judged
}
rows = [row for own in compared.values() for row in own]
caption = (
    f"The score of {judged} less the other method's, on the same people. A difference favours a "
    "method only if its whole interval does."
)
paired = Table("paired", "Paired differences", caption, rows)


# %%
def draw_paired(table, figure):
    numbers = table.numbers()
    numbers["Row"] = numbers["Setting"] + ": " + numbers["Compared with"]
    rows, looks = list(numbers["Row"].unique()), style.looks(numbers["Compared with"])
    figure.set_size_inches(9, 1.3 + 0.26 * len(rows))
    panels = {"IBS": "Left", "Brier": "Left", "Uno's C": "Right"}
    panels = {name: side for name, side in panels.items() if name in set(numbers["Statistic"])}
    for axis, name in zip(figure.subplots(1, len(panels), sharey=True), panels, strict=True):
        for row in numbers[numbers["Statistic"] == name].to_dict("records"):
            place, look = rows.index(row["Row"]), looks[row["Compared with"]]
            axis.plot(row["Difference"], place, **look)
            axis.hlines(place, row["Difference low"], row["Difference high"], look["color"])
        axis.axvline(0, color="black", linewidth=1)
        axis.set_yticks(range(len(rows)), rows)
        axis.set_ylim(len(rows) - 0.5, -0.5)
        axis.set_xlabel(f"Difference in {name}\n{panels[name]} of 0 favours\n{judged}", fontsize=9)
        axis.locator_params("x", nbins=2)


alt = "Intervals for the differences in scores between methods, against a line at zero."
study.release(Figure(paired, draw_paired, alt))

# %% [markdown]
# The summary quotes these tables, and names every statistic on which a method is clearly ahead.

# %%
for setting in study.settings.values():
    at, found = scored[setting, study.judged][setting.horizon]
    c = rules.score(found.get("Uno's C", np.nan), *at.size)
    brier = rules.score(found.get("Brier", np.nan), *at.size)
    text = words("By {}, {} has a Uno's C of {}", at.horizon.label, judged, c)
    text += words(" and a Brier score of {}.", brier)
    for (where, method), rows in compared.items():
        beats_it = any(row["Favours"] == row["Compared with"] for row in rows)
        # The paper's eleven methods, and adapted ones, are named only where they win.
        minor = method in TABLE_2 or method.endswith(("_adapted", "_weighted"))
        remedy = method in study.remedies.values()  # which a validation's advice is about
        if where is setting and rows and not remedy and (beats_it or not minor):
            text += " " + wording.verdict(judged, rows)
    display(study.release(Finding(setting.title, text, leads=setting is study.main)))


# %% [markdown]
# ## The paper's table
#
# Hong et al. give four scores of whole curves, as a mean and SD over folds.


# %%
def paper_scores(held_out, at):
    duration, event, time = at.outcome
    if not (0 < at.had.sum() < len(event) and metrics.follow_up_reaches(duration, event, time)):
        return {}
    curves, times = held_out.curves_for(at)
    given = curves[0], times, duration, event
    weights = {"censoring_covariates": at.censoring}
    found = {
        "Antolini's C": metrics.concordance_td_competing(*given, **weights),
        "IBS": metrics.integrated_brier_score_competing(*given, **weights),
        "INBLL": metrics.integrated_nbll_competing(*given, **weights),
        "NLL": np.nan,
    }
    if len(curves) >= event.max():  # the likelihood needs every cause's curve
        found["NLL"] = metrics.negative_log_likelihood_competing(curves, times, duration, event)
    return found


# %%
rows = []
for setting in study.settings.values():
    by_method = {}
    for method, held_out in study.predictions(setting).items():
        is_remedy = method != study.judged and method in study.remedies.values()
        if len(held_out.times) == 1 or is_remedy:  # a column of existing risks has one time
            continue
        at = held_out.at(setting.horizon)
        parts = [at.take(held_out.people["fold"] == fold) for fold in range(len(setting.folds))]
        by_method[method] = pd.DataFrame([paper_scores(held_out, part) for part in parts])
        row = {"Setting": setting.title, "Method": held_out.label}
        for name, values in by_method[method].items():
            mean = rules.estimate(values.mean(), *at.size, digits=3)
            sd = rules.estimate(values.std(), *at.size, digits=3)
            row[name] = words("{} ({})", mean, sd) if values.count() > 1 else mean
        rows.append(row)
    if by_method:
        folds = pd.concat(by_method, names=["method", "fold"]).reset_index()
        write_table(folds, study.private / f"scores_{setting.name}.csv")

# %%
caption = (
    "Mean (SD) over folds, up to each setting's last horizon. Higher is better for Antolini's "
    "time-dependent C. Lower is better for the IBS, the integrated negative binomial "
    "log-likelihood (INBLL) and the negative log-likelihood (NLL, with the horizon as the unit "
    "of time). The SD is a spread, and no basis for an interval."
)
is_the_papers = "misscvae_paper" in study.methods
study.release(Table("folds", "Scores by fold", caption, rows, appendix=not is_the_papers))

# %% [markdown]
# Each person's outcome, fold and held-out risks go to `private/predictions.csv`, for analyses of
# your own.

# %%
saved = cohort[[study.cohort.id, "duration", "event"]].to_dict("series")
for setting in study.settings.values():
    for method, held_out in study.predictions(setting).items():
        saved[f"{setting.name} fold"] = held_out.people["fold"].astype("Int64")
        for time, label in setting.horizons:
            if held_out.reaches(time):
                saved[f"{setting.name} {method} {label}"] = held_out.risk(time).round(6)
write_table(pd.DataFrame(saved), study.private / "predictions.csv")
