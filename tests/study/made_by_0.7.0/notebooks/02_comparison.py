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
from misscvae_lite.report import accounts, style, wording
from misscvae_lite.report.cells import words
from misscvae_lite.report.figure import Figure
from misscvae_lite.report.outputs import Finding, Table
from misscvae_lite.report.statistic import Statistic
from misscvae_lite.report.workspace import Workspace

study = Workspace(study_file, section="Comparison of methods")
cohort, rules = study.cohort.table, study.rules

# %% [markdown]
# ## Your own rival
#
# Any object with `fit(X, y)` and `predict_cumulative_incidence(X, times)` can join in. It is fitted
# on the same folds, and appears in the tables of this notebook and the next. Your description of
# it goes into the report's Methods.

# %%
# study.add_rival("My model", MyModel(), "A sentence on how it was fitted.")

# %% [markdown]
# ## Who trains and who is tested
#
# A *setting* is one kind of validation, such as cross-validation or a shift between regions. Each
# of its folds is a pair of True/False columns: who trains, and who is tested.

# %%
study.release(accounts.sizes(study))

# %% [markdown]
# ## The statistics
#
# Each has a name, a function, the direction in which it is better, and a note for the reader. Add,
# rename or remove a line, and the tables, the figure and the summary follow. The summary quotes the
# first of each list.
#
# A function of your own takes `(risk, duration, event, horizon, **weights)`. It may return a plain
# number, which is then given an interval by the jackknife.

# %%
DISCRIMINATION = [
    Statistic("Uno's C", metrics.c_index, "higher", "concordance, weighted for censoring"),
    Statistic("Harrell's C", metrics.harrell_c, "higher", "concordance up to the horizon"),
    Statistic("AUC", metrics.auc_at, "higher", "cumulative/dynamic, weighted for censoring"),
    Statistic("Royston's D", metrics.royston_d, "higher", "separation up to the horizon"),
]
ACCURACY = [
    Statistic("Brier", metrics.brier_at, "lower", "mean squared error, weighted for censoring"),
    Statistic(
        "Scaled Brier", metrics.scaled_brier_at, "higher", "the share saved against no model"
    ),
    Statistic(
        "IBS", metrics.integrated_score, "lower", "the Brier score over time", of_curves=True
    ),
]
STATISTICS = DISCRIMINATION + ACCURACY
HEADLINE = DISCRIMINATION[:1] + ACCURACY[:1]

# %% [markdown]
# This is the slow step: `study.held_out` fits each method in each fold, unless that fit is stored.
# It gives an `at` for each setting, horizon and method. That holds the held-out risks of all the
# folds together, with the outcomes and the study's censoring weights.

# %%
held_out = study.held_out()
judged = study.held_out(study.main, method=study.judged)[0].label


def score_table(title, statistics, remarks=""):
    def row(at):
        return at.where | {each.name: rules.score(each.of(at), *at.size) for each in statistics}

    if any(each.of_curves for each in statistics):  # whole curves take much memory
        rows = [row(at) for at in held_out]
    else:
        rows = study.runner.map(row, held_out)  # side by side
    caption = " ".join(map(str, statistics)) + remarks
    return Table(title.lower(), title, caption, rows if statistics else [])


# %%
competing = " With competing events a C is Wolbers', and a D is from a Fine and Gray model."
remarks = competing if len(study.cohort.causes) > 1 else ""
study.release(score_table("Discrimination", DISCRIMINATION, remarks))

# %%
study.release(score_table("Accuracy", ACCURACY, accounts.remarks_on_methods(study)))

# %% [markdown]
# ## Paired differences
#
# Much of a score's uncertainty is shared by all methods, since some people are simply harder to
# predict. A difference on the same people removes it, so compare methods here and not by whether
# their intervals overlap. Subtracting one score from another gives that difference.


# %%
def differences(ours, theirs):
    """Yield a row for each statistic that both methods have."""
    for statistic in STATISTICS:
        our_score, their_score = statistic.of(ours), statistic.of(theirs)
        if our_score and their_score:
            gap = our_score - their_score
            cell = rules.score(gap, *ours.size)
            yield {
                "Setting": ours.setting.title,
                "Compared with": theirs.label,
                "Horizon": ours.horizon.label,
                "Statistic": statistic.name,
                "Difference": cell,
                "Favours": statistic.favours(gap, judged, theirs.label) if cell.is_shown else "",
            }


compared = {
    (setting, theirs.method): list(differences(ours, theirs))
    for setting in study.settings.values()
    for ours, theirs in study.pairs(setting)
}
caption = (
    f"The score of {judged} less the other method's, on the same people, at the last horizon "
    "that both reach. A difference favours a method only if its whole interval does."
)
rows = [row for own in compared.values() for row in own]
paired = Table("paired", "Paired differences", caption, rows, even_decimals=False)


# %%
def draw_paired(table, figure):
    numbers = table.numbers()
    numbers["Row"] = numbers["Setting"] + ": " + numbers["Compared with"]
    rows, looks = list(numbers["Row"].unique()), style.looks(numbers["Compared with"])
    figure.set_size_inches(9, 1.3 + 0.26 * len(rows))
    drawn = [each for each in STATISTICS if each in HEADLINE or each.of_curves]
    drawn = [each for each in drawn if each.name in set(numbers["Statistic"])] or HEADLINE
    axes = figure.subplots(1, len(drawn), sharey=True, squeeze=False)[0]
    for axis, statistic in zip(axes, drawn, strict=True):
        for row in numbers[numbers["Statistic"] == statistic.name].to_dict("records"):
            place, look = rows.index(row["Row"]), looks[row["Compared with"]]
            axis.plot(row["Difference"], place, **look)
            axis.hlines(place, row["Difference low"], row["Difference high"], look["color"])
        axis.axvline(0, color="black", linewidth=1)
        axis.set_yticks(range(len(rows)), rows)
        axis.set_ylim(len(rows) - 0.5, -0.5)
        side = {"higher": "Right", "lower": "Left"}.get(statistic.better)
        hint = f"\n{side} of 0 favours\n{judged}" if side else ""
        axis.set_xlabel(f"Difference in {statistic.name}{hint}", fontsize=9)
        axis.locator_params("x", nbins=2)
        axis.tick_params("x", labelsize=7)


alt = "Intervals for the differences in scores between methods, against a line at zero."
study.release(Figure(paired, draw_paired, alt))

# %% [markdown]
# The summary quotes these tables, and names every statistic on which a method is clearly ahead. The
# paper's eleven methods, and adapted ones, are named only where they win. A validation's remedies
# are left to its advice.

# %%
for setting in study.settings.values():
    (at,) = study.held_out(setting, setting.horizon, study.judged)
    quoted = [
        words("{} in {}", rules.score(each.of(at), *at.size), each.name)
        for each in HEADLINE
        if each.of(at)
    ]
    text = words("By {}, {} scores {}.", at.horizon.label, judged, wording.in_a_list(quoted))
    for (where, method), rows in compared.items():
        beats_it = any(row["Favours"] == row["Compared with"] for row in rows)
        is_minor = method in TABLE_2 or method.endswith(("_adapted", "_weighted"))
        if where is setting and rows and not study.is_remedy(method) and (beats_it or not is_minor):
            text += " " + wording.verdict(judged, rows)
    if quoted:
        display(study.release(Finding(setting.title, text, leads=setting is study.main)))


# %% [markdown]
# ## What reading the blanks is worth
#
# The model reads a blank as *not recorded*: nobody ordered the test, which may be a sign in itself.
# It can also read a blank as *unknown*, and average over what the record might hold. On the records
# as they are, the difference is what that sign is worth. When most results are lost, the sign
# misleads. `study.blanks` has both cases, from the fits that were made above.


# %%
def both_ways(records, not_recorded, unknown):
    """Yield a row for each statistic of the risks at the horizon."""
    for statistic in (each for each in STATISTICS if not each.of_curves):
        first, second = statistic.of(not_recorded), statistic.of(unknown)
        if first and second:
            gap = study.guarded(unknown, rules.score(first - second, *unknown.size))
            favours = statistic.favours(first - second, not_recorded.label, unknown.label)
            yield {
                "Records": records,
                "Statistic": statistic.name,
                "Not recorded": study.guarded(not_recorded, rules.score(first, *not_recorded.size)),
                "Unknown": study.guarded(unknown, rules.score(second, *unknown.size)),
                "Difference": gap,
                "Favours": favours if gap.is_shown else "",
            }


scored = [list(both_ways(*readings)) for readings in study.blanks.readings]
caption = (
    f"The scores of {judged} at {study.main.horizon.label}, with blanks read as not recorded, as "
    "in the rest of this report, and as unknown. A difference is the first less the second, on the "
    "same people, and favours a reading only if its whole interval does."
) + accounts.remarks_on_blanks(study)
rows = [row for own in scored for row in own]
title = "Scores with blanks read each way"
study.release(Table("blanks", title, caption, rows, even_decimals=False))

# %%
text = f"The blanks were not read both ways. {study.blanks.why_not}"
if scored:
    quoted = [row for row in scored[0] if row["Statistic"] in [each.name for each in HEADLINE]]
    text = wording.worth_of_blanks(quoted)
if text:
    text += accounts.whose_blanks(study)
    display(study.release(Finding("What the blanks are worth", text)))

# %% [markdown]
# ## The paper's table
#
# Hong et al. give four scores of whole curves, as a mean and SD over folds.


# %%
def paper_scores(at):
    duration, event, time = at.outcome
    if not (0 < at.had.sum() < len(event) and metrics.follow_up_reaches(duration, event, time)):
        return {}
    curves, times = at.curves()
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
    for at in study.held_out(setting, setting.horizon):
        if at.method in study.analysis.existing_risks or study.is_remedy(at.method):
            continue  # a column of existing risks has no curve
        folds = [at.take(pd.Series(tested)) for _, tested in setting.folds]
        by_method[at.method] = pd.DataFrame(study.runner.map(paper_scores, folds))
        row = {"Setting": setting.title, "Method": at.label}
        for name, values in by_method[at.method].items():
            mean = rules.estimate(values.mean(), *at.size, digits=3)
            sd = rules.estimate(values.std(), *at.size, digits=3)
            row[name] = words("{} ({})", mean, sd) if values.count() > 1 else mean
        rows.append(row)
    if by_method:
        by_fold = pd.concat(by_method, names=["method", "fold"]).reset_index()
        write_table(by_fold, study.private / f"scores_{setting.name}.csv")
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
    for method, predictions in study.predictions(setting).items():
        saved[f"{setting.name} fold"] = predictions.people["fold"].astype("Int64")
        for time, label in setting.horizons:
            if predictions.reaches(time):
                saved[f"{setting.name} {method} {label}"] = predictions.risk(time).round(6)
write_table(pd.DataFrame(saved), study.private / "predictions.csv")
