# %% [markdown]
# # Template 3: calibration and clinical use
#
# Of people told that their risk is 20%, do 20% have the outcome? And would acting on the risks
# help? Every prediction here comes from a model that never saw the person.

# %% tags=["parameters"]
study_file = "../study.yml"

# %%
from functools import lru_cache
from itertools import combinations
from textwrap import fill

import numpy as np
from IPython.display import display
from scipy.special import expit, logit

from misscvae_lite import metrics
from misscvae_lite.baselines import TABLE_2
from misscvae_lite.report import accounts, advice, cuts, panels, style, wording
from misscvae_lite.report.cells import words
from misscvae_lite.report.figure import Figure
from misscvae_lite.report.outputs import Finding, Table
from misscvae_lite.report.workspace import Workspace

study = Workspace(study_file, section="Calibration and clinical use")
cohort, rules = study.cohort.table, study.rules

# %%
held_out = [at for at in study.held_out() if at.had.any()]  # for each setting, horizon and method
(main,) = study.held_out(study.main, study.main.horizon, study.judged)
judged = main.label

# %% [markdown]
# ## Overall
#
# Observed over expected risk (O/E) says whether the risks are right on average, and the slope
# whether they are too extreme. Each function here makes one cell from one method's people, and
# `COLUMNS` lists those in the tables: add, rename or remove a line there. A function's docstring
# is its note. A count or an observed risk goes through `study.guarded`, which withholds it if,
# beside another row, it would tell of a few people.


# %%
@lru_cache(maxsize=8)  # as several cells in a row ask for it
def calibration(at):
    return metrics.calibration(at.risk, *at.outcome, **at.weights)


def people(at):
    return study.guarded(at, rules.count(len(at.people)))


def events(at):
    return study.guarded(at, rules.count(at.had.sum()))


def observed(at):
    """the risk per 100, weighted for censoring"""
    return study.guarded(at, rules.percent(calibration(at).observed, *at.size))


def expected(at):
    """the mean predicted risk per 100"""
    return study.guarded(at, rules.percent(calibration(at).expected, *at.size))


def ratio(at):
    """observed over expected risk, which is above 1 where predictions are too low"""
    return study.guarded(at, rules.estimate(calibration(at).ratio, *at.size))


def slope(at):
    """of the outcome by the horizon on the logit of risk, which is under 1 where predictions are
    too extreme"""
    return rules.estimate(calibration(at).slope, *at.size)


def concordance(at):
    return rules.estimate(metrics.c_index(at.risk, *at.outcome, **at.weights), *at.size)


def mean_error(at):
    """the mean distance, per 100, from a person's risk to the smooth calibration curve"""
    curve = metrics.calibration_curve(at.risk, *at.outcome, **at.weights)
    return rules.estimate(100 * curve.mean_error, *at.size, digits=1)


COLUMNS = {
    "People": people,
    "Events": events,
    "Observed": observed,
    "Expected": expected,
    "O/E": ratio,
    "Slope": slope,
}
OVERALL = COLUMNS | {"ICI": mean_error}
IN_GROUPS = COLUMNS | {"Uno's C": concordance}


def notes(columns):
    """What each column is, from its function's docstring."""
    said = {name: " ".join(make.__doc__.split()) for name, make in columns.items() if make.__doc__}
    return "".join(f"{name}: {text}. " for name, text in said.items()) + (
        "Dashes withhold figures that only a few events set apart from others here, as when a "
        "handful of people have no risk."
    )


# %%
checks = []  # every place in which the judged method's calibration is checked, for the summary


def cells(at, columns, where):
    """One row of a table. `where` says in words which people these are."""
    row = {name: make(at) for name, make in columns.items()}
    if at.method == study.judged:
        kinds = {ratio: "O/E", slope: "Slope"}  # whatever their headings are
        checks.append((where, {kinds[f]: row[name] for name, f in columns.items() if f in kinds}))
    return row


rows = [
    at.where | cells(at, OVERALL, f"at {at.horizon.label} ({at.setting.title.lower()})")
    for at in held_out
]
study.release(Table("calibration", "Calibration", notes(OVERALL), rows))

# %% [markdown]
# ## Remedies, when a model from elsewhere is validated
#
# It can be used as it is, recalibrated, updated or refitted. Each remedy learns from this cohort's
# outcomes, so each is cross-validated, on the same folds. First we count each one's *large errors*:
# an O/E that is off by a quarter, overall or in a subgroup, and by more than chance would explain.
# The bar is higher for subgroups, since there are many of them.


# %%
def is_large(cell, standard_errors):
    value, low, high = np.log(np.maximum([cell.value, cell.low, cell.high], 0.001))
    return abs(value) > np.maximum(np.log(1.25), standard_errors * (high - low) / (2 * 1.96))


def subgroup_ratios(at):
    return [
        (words("{}: {}", by, group), ratio(part))
        for by, column in study.subgroups.items()
        for group, part in study.divide(at, column)
    ]


remedies = {r: study.held_out(study.main, main.horizon, m)[0] for r, m in study.remedies.items()}
found = study.runner.map(subgroup_ratios, remedies.values())  # side by side
in_subgroups, large_errors = dict(zip(remedies, found, strict=True)), {}
for remedy, at in remedies.items():
    large = [is_large(cell, 3) for _, cell in in_subgroups[remedy]]
    large_errors[remedy] = sum([is_large(ratio(at), 1.96), *large])

# %% [markdown]
# We compare remedies by the Brier score, which is *proper*: only the true risks can be expected to
# score best. In a large cohort even a trivial fall in it is significant, so a fall must also be a
# fiftieth of what the better model saves against giving everyone the observed risk. In a small one
# the score is slow to show even a large error, so any fall will do if it mends all of those.

# %%
brier = {r: metrics.brier_at(at.risk, *at.outcome, **at.weights) for r, at in remedies.items()}
gains = {}
for simpler, drastic in combinations(remedies, 2):
    fall = rules.score(brier[simpler] - brier[drastic], *main.size)
    scaled = metrics.scaled_brier_at(remedies[drastic].risk, *main.outcome, **main.weights).value
    saved = brier[drastic].value * scaled / (1 - scaled)
    is_more_accurate = fall.low > 0 and fall.value >= saved / 50
    mends_errors = fall.value > 0 and large_errors[simpler] > 0 and not large_errors[drastic]
    gains[simpler, drastic] = {
        "Remedy": advice.DOING[drastic],
        "Against": advice.DOING[simpler],
        "Fall in Brier score": fall,
        "Large errors in O/E": words("{} against {}", large_errors[drastic], large_errors[simpler]),
        "Clearly better": "Yes" if is_more_accurate or mends_errors else "No",
    }

# %% [markdown]
# We advise the simplest remedy that is clearly better than none, and is not clearly beaten by
# another such.

# %%
advised = "use"
if gains:
    clear = [pair for pair, row in gains.items() if row["Clearly better"] == "Yes"]
    helpful = [remedy for remedy in remedies if remedy == "use" or ("use", remedy) in clear]
    advised = next(r for r in helpful if not any((r, other) in clear for other in helpful))
    caption = (
        f"Paired differences for {judged} at {main.horizon.label}, in held-out people. A remedy is "
        "clearly better if the whole interval of the fall is above 0, and the fall is a fiftieth "
        "of what it saves against giving everyone the observed risk. It is so too if there is any "
        "fall, and it mends every large error: an O/E outside 0.8 to 1.25, and over 1.96 "
        "standard errors from 1 overall, or over 3 in a subgroup."
    ) + accounts.remarks_on_remedies(study)
    rows = [row for remedy in remedies for pair, row in gains.items() if pair[1] == remedy]
    display(study.release(Table("remedies", "Remedies", caption, rows, even_decimals=False)))

# %% [markdown]
# ## Calibration plots
#
# The plot has points for groups of similar risk, a smooth curve, and the spread of the risks. The
# curve's ends rest on a few people, so we leave them off. The paper's eleven methods, and the
# remedies that are not advised, would crowd the plots, and stay in the tables.


# %%
def is_tabled(at):
    """Whether a method is judged in subgroups."""
    return at.method == study.judged or at.method.removesuffix("_adapted") not in TABLE_2


def is_plotted(at):
    is_advised = at.method == study.remedies.get(advised)
    return is_tabled(at) and (is_advised or not study.is_remedy(at.method))


def points(at, most):
    """Observed against expected risk, in up to `most` groups."""
    for part in cuts.by_risk(at, rules, most):
        risk = metrics.observed_risk(*part.outcome, **part.weights)
        yield {
            "Expected": rules.percent(part.mean_risk, *part.size),
            "Observed": study.guarded(at, rules.percent(risk, *part.size)),
        }


def smooth(at):
    """Every second point of the smooth curve."""
    curve = metrics.calibration_curve(at.risk, *at.outcome, **at.weights)
    low, high = cuts.inner_risks(at, rules)
    for i in range(0, len(curve.predicted), 2):
        if low <= curve.predicted[i] <= high:
            risk = [curve.observed[i], curve.low[i], curve.high[i]]
            yield {
                "Expected": rules.percent(curve.predicted[i], *at.size),
                "Observed": rules.percent(risk, *at.size),
            }


# %%
dots, curves, spread = [], [], []
for at in filter(is_plotted, held_out):
    labels = {"Panel": f"{at.setting.title}, {at.horizon.label}", "Line": at.label}
    has_a_curve = at.had.sum() >= 30  # with fewer events it is noise, and the method gets points
    if has_a_curve:
        curves += [labels | point for point in smooth(at)]
    if at.method == study.judged or not has_a_curve:
        dots += [labels | point for point in points(at, most=10)]
    if at.method == study.judged and (found := cuts.centiles(at, rules, [10, 25, 50, 75, 90])):
        centiles = {f"{c}th centile": rules.prediction(100 * x, 2) for c, x in found.items()}
        spread.append(labels | centiles)
parts = {
    "smooth": Table("smooth", "Smooth calibration curves", "Risks are per 100.", curves),
    "spread": Table("spread", "The spread of predicted risks", "Risks are per 100.", spread),
}
caption = (
    "Each point is a group of people of similar predicted risk, and everyone is in one: a group "
    "with too few events joins the next. Each curve is a logistic regression on a restricted cubic "
    "spline of the risk's logit. The band is the first method's, and so is the bar at the top, "
    "which spans the middle 50% and 80% of its risks. The diagonal is perfect. A curve may run on "
    "beyond the axes."
)
plot = Table("calibration_plot", "Calibration plots", caption, dots, parts=parts)


# %%
def draw_calibration(table, figure):
    looks = style.looks(row["Line"] for part in (table, *table.parts.values()) for row in part.rows)
    for title, axis in panels.each(figure, table, height=3.8):
        spread = panels.lines(table.parts["spread"], title)
        reach = max([0.1, *(1.05 * row["90th centile"].max() for _, row in spread)])
        for line, dots in panels.lines(table, title):
            panels.calibration_points(axis, dots, looks[line] | {"linestyle": "none"}, reach)
        for line, curve in panels.lines(table.parts["smooth"], title):
            axis.plot(curve["Expected"], curve["Observed"], **looks[line] | {"marker": ""})
            if line == judged:
                band = curve["Expected"], curve["Observed low"], curve["Observed high"]
                axis.fill_between(*band, color=looks[line]["color"], alpha=0.15, linewidth=0)
        for line, row in spread:
            for low, high, width in (10, 90, 1), (25, 75, 5):
                ends = row[f"{low}th centile"], row[f"{high}th centile"]
                axis.hlines(0.97 * axis.get_ylim()[1], *ends, looks[line]["color"], linewidth=width)
    panels.legend(figure)


alt = "Observed against predicted risk in groups of people, with the diagonal for reference."
study.release(Figure(plot, draw_calibration, alt))

# %% [markdown]
# ## In subgroups
#
# A model can be right on average and wrong for people with few tests, or for one ethnic group. Any
# column will do, predictor or not: add it here, such as `"Over 80": cohort["age"] > 80`.
# `study.divide` merges the groups that have too few events to show.

# %%
subgroups = study.subgroups | {}

last = {at.method: at for at in held_out if at.setting is study.main}  # at each one's last horizon
dots = []


def subgroup_rows(at):
    rows = []
    for by, column in subgroups.items():
        for group, part in study.divide(at, column):
            labels = {"Method": f"{at.label}, at {at.horizon.label}", "By": by, "Group": group}
            where = words("at {} in the subgroup “{}: {}”", at.horizon.label, by, group)
            rows.append(labels | cells(part, IN_GROUPS, where))
            if at.method == study.judged:
                dots.extend({"Panel": by, "Line": group} | point for point in points(part, most=4))
    return rows


by_method = study.runner.map(subgroup_rows, filter(is_tabled, last.values()))  # side by side
rows = [row for own in by_method for row in own]
caption = f"{notes(IN_GROUPS)} Groups joined by + are too small to show apart."
study.release(Table("subgroups", "Performance in subgroups", caption, rows))

# %%
caption = f"{judged}, at {main.horizon.label}. Each point is a group of people of similar risk."
plot = Table("subgroups_plot", "Calibration in subgroups", caption, dots, appendix=True)


def draw_subgroups(table, figure):
    for title, axis in panels.each(figure, table, height=4.2):
        looks = style.looks(group for group, _ in panels.lines(table, title))
        for group, dots in panels.lines(table, title):
            panels.calibration_points(axis, dots, looks[group])
        labels = [fill(group, 30) for group in looks]
        axis.legend(axis.lines[::2], labels, loc="upper left", bbox_to_anchor=(0, -0.2))


study.release(Figure(plot, draw_subgroups, alt))

# %% [markdown]
# ## Region by region
#
# With `leave_out_regions: true` in the study file, each region is predicted from the others. We
# pool the regions' statistics with random effects, each on a scale where its error is about normal.

# %%
SCALES = {concordance: (logit, expit), ratio: (np.log, np.exp), slope: (np.asarray, np.asarray)}
POOLED = {name: make for name, make in IN_GROUPS.items() if make in SCALES}


def pool(label, regions):
    """Yield a row for each statistic, from its intervals in one method's regions."""
    for name, make in POOLED.items():
        there, back = SCALES[make]
        shown = [[row[name].value, row[name].low, row[name].high] for row in regions]
        with np.errstate(all="ignore"):
            value, low, high = there(np.array(shown).reshape(-1, 3).T)
            error = (high - low) / (2 * 1.96)
        usable = np.isfinite(value + error) & (error > 0)
        if usable.sum() > 1:
            found = metrics.pool(value[usable], error[usable])
            ends = [rules.estimate(back(end), *main.size) for end in found.prediction]
            yield {
                "Method": label,
                "Statistic": name,
                "Regions": f"{usable.sum()} of {len(regions)}",
                "Pooled": rules.estimate(back(np.array(found.mean)), *main.size),
                "Range for a new region": words("{} to {}", *ends),
            }


rows, pooled = [], []
if setting := study.settings.get("regions"):
    for at in filter(is_plotted, study.held_out(setting, setting.horizon)):
        regions = []
        for region, part in study.divide(at, cohort[study.cohort.region]):
            where = words("at {} in the region “{}”, when left out", at.horizon.label, region)
            regions.append({"Method": at.label, "Region": region} | cells(part, IN_GROUPS, where))
        rows += regions
        pooled += pool(at.label, regions)


# %%
def draw_regions(table, figure):
    numbers = table.numbers()
    regions, looks = list(numbers["Region"].unique()), style.looks(numbers["Method"])
    figure.set_size_inches(9, 1.5 + len(regions) * (0.15 + 0.11 * len(looks)))
    axes = figure.subplots(1, len(POOLED), sharey=True, squeeze=False)[0]
    for axis, (name, make) in zip(axes, POOLED.items(), strict=True):
        for number, (method, own) in enumerate(numbers.groupby("Method", sort=False)):
            place = own["Region"].map(regions.index) + 0.7 * ((number + 0.5) / len(looks) - 0.5)
            axis.plot(own[name], place, markersize=4, **looks[method] | {"linestyle": "none"})
            axis.hlines(place, own[f"{name} low"], own[f"{name} high"], looks[method]["color"])
        if make is not concordance:
            axis.axvline(1, color="black", linewidth=1)
        axis.set_yticks(range(len(regions)), regions)
        axis.set(xlabel=name, ylim=(len(regions) - 0.5, -0.5))
    panels.legend(figure)


if rows:
    table = Table("regions", "Each region left out", notes(IN_GROUPS), rows)
    alt = "Each method's statistics in each region, with their intervals."
    display(study.release(Figure(table, draw_regions, alt) if POOLED else table))
    caption = (
        "A random-effects meta-analysis of the figures shown, with Hartung and Knapp's interval. "
        "The range for a new region is a 95% prediction interval, and needs three regions."
    )
    display(study.release(Table("regions_pooled", "Pooled over regions", caption, pooled)))

# %% [markdown]
# The summary names the worst of all those checks: in any setting, subgroup or region.

# %%
quoted = [words("{} is {}", name, f(main)) for name, f in OVERALL.items() if f in (ratio, slope)]
if quoted:
    text = words("By {}, {}. ", main.horizon.label, wording.in_a_list(quoted))
    text += wording.worst_calibration(checks)
    display(study.release(Finding("Calibration", text, leads=True)))

# %% [markdown]
# ## When most results are lost
#
# A model that has learned what it means to go untested is misled where results are blank for
# another reason: a laboratory's feed fails, or a user enters only what is to hand. `study.blanks`
# takes most results away from held-out people, and reads the blanks as not recorded and as unknown.
# The outcomes are the same in every row, so we leave out the columns that count them.

# %%
OF_RISKS = {name: make for name, make in OVERALL.items() if make not in (people, events, observed)}

rows, curves = [], []
for records, *readings in study.blanks.readings:
    for at in readings:
        row = {name: study.guarded(at, make(at)) for name, make in OF_RISKS.items()}
        rows.append({"Records": records, "Blanks read as": at.label} | row)
        if at.had.sum() >= 30 and expected(at).is_shown:
            labels = {"Panel": f"Records: {records.lower()}", "Line": f"Read as {at.label.lower()}"}
            curves += [labels | point for point in smooth(at)]
about = f"{judged} at {main.horizon.label}, with blanks read each way."
about += accounts.remarks_on_blanks(study)
title = "Calibration when most results are lost"
study.release(Table("results_lost", title, about + " " + notes(OF_RISKS), rows))


# %%
def draw_lost(table, figure):
    numbers = table.numbers()
    looks, top = style.looks(numbers["Line"]), 1.05 * numbers[["Expected", "Observed"]].max(None)
    for title, axis in panels.each(figure, table, height=3.8):
        for line, curve in panels.lines(table, title):
            axis.plot(curve["Expected"], curve["Observed"], **looks[line] | {"markersize": 3})
            band = curve["Expected"], curve["Observed low"], curve["Observed high"]
            axis.fill_between(*band, color=looks[line]["color"], alpha=0.15, linewidth=0)
        panels.calibration_axes(axis, top)
    panels.legend(figure)


caption = about + " A smooth curve above the diagonal means that the risks are too low."
plot = Table("results_lost_plot", "Calibration plots when most results are lost", caption, curves)
alt = (
    "Observed against predicted risk with blanks read each way, before and after results are lost."
)
study.release(Figure(plot, draw_lost, alt))

# %%
if study.blanks.readings and ratio in OF_RISKS.values():
    (_, whole, _), (_, not_recorded, unknown) = study.blanks.readings
    ratios = ratio(whole), ratio(not_recorded), ratio(unknown)
    text = wording.cost_of_losses(study.blanks.share_lost, *ratios) + accounts.whose_blanks(study)
    display(study.release(Finding("If results are lost", text)))

# %% [markdown]
# ## Recalibration for another place or time
#
# Two numbers can mend risks that are too high, too low or too extreme, with no refitting. To judge
# the mended risks fairly, each fifth of the people is mended by a line fitted to the rest. A
# validation has done that already, for the line at its last horizon. Without another place or time
# this table is empty, and the report leaves it out.


# %%
def mended_by_fifths(at):
    fifths, mended = at.had.rank(method="first") % 5, at.risk.copy()
    for fifth in range(5):
        rest = at.take(fifths != fifth)
        their_line = metrics.fit_recalibration(rest.risk, *rest.outcome, **rest.weights)
        mended[fifths == fifth] = their_line.apply(at.risk[fifths == fifth])
    return mended


def recalibration(at, mended):
    line = metrics.fit_recalibration(at.risk, *at.outcome, **at.weights)
    found = {"Intercept": line.intercept, "Logistic slope": line.slope, "O/E after": np.nan}
    if not mended.hasnans:
        found["O/E after"] = metrics.calibration(mended, *at.outcome, **at.weights).ratio
    return study.guarded(at, {name: rules.estimate(x, *at.size) for name, x in found.items()})


# %%
rows, line = [], {}
for at in study.held_out(method=study.judged):
    labels = {"Setting": at.setting.title, "Horizon": at.horizon.label}
    if at.setting.name in ("shift", "temporal") and at.had.sum() >= 10:
        rows.append(labels | recalibration(at, mended_by_fifths(at)))
    elif "recalibrate" in remedies and at is main:
        line = recalibration(at, remedies["recalibrate"].risk)
        rows.append(labels | line)
caption = (
    f"For {judged} in the people who were tested, logit(new risk) = intercept + slope × "
    "logit(risk). The O/E after recalibration is cross-validated."
)
table = Table("recalibration", "Recalibration", caption, rows)
if rows:
    display(study.release(table))

# %% [markdown]
# ## Decision curves
#
# A threshold of 10% says that one true positive is worth nine false ones. Set those that matter in
# your clinic under `decision_thresholds` in the study file.


# %%
def thresholds_for(at):
    """The study file's thresholds, or round steps up to three times the mean risk."""
    if study.analysis.decision_thresholds:
        return sorted(set(study.analysis.decision_thresholds))
    top = np.clip(3 * float(f"{at.mean_risk:.1g}"), 0.001, 0.95)
    step = min(step for step in (0.0005, 0.001, 0.002, 0.005, 0.01, 0.02, 0.05) if top <= 20 * step)
    return np.arange(step, top + 1e-9, step).round(4)


def benefits(at, tested, thresholds):
    """Yield each threshold's net benefit among all the `tested`. No risk means no treatment."""
    risk = at.risk.reindex(tested.risk.index, fill_value=0)
    scores = metrics.net_benefit_scores(risk, *tested.outcome, thresholds, **tested.weights)
    found = [rules.estimate(100 * np.array(score.interval()), *tested.size) for score in scores]
    for threshold, cell in cuts.at_thresholds(at, rules, thresholds, found):
        yield {
            "Line": at.label,
            "Threshold": rules.prediction(100 * threshold),
            "Net benefit": study.guarded(at, cell),
        }


rows = []
for tested in (at for at in held_out if at.method == study.judged):
    methods = [at for at in study.held_out(tested.setting, tested.horizon) if at in held_out]
    treat_all = study.everyone(tested.horizon).among(tested)  # who each have a risk of 1
    panel = {"Panel": f"{tested.setting.title}, {tested.horizon.label}"}
    for at in [*filter(is_plotted, methods), treat_all]:
        rows += [panel | row for row in benefits(at, tested, thresholds_for(tested))]
caption = (
    "The net benefit of treating everyone whose risk, per 100, reaches the threshold: true "
    "positives per 100 people, less false positives weighted by the threshold's odds. A model is "
    "useful where it lies above both treating all and treating none, which is zero. The band is "
    "the first method's 95% interval. Lines share most of their error, so two that lie within "
    "each other's intervals may still differ."
)
decisions = Table("decision_curves", "Decision curves", caption, rows)


# %%
def draw_decisions(table, figure):
    numbers = table.numbers()
    looks = style.looks(numbers["Line"]) | {"Treat all": {"label": "Treat all", "color": "grey"}}
    for title, axis in panels.each(figure, table, height=3.2):
        here = numbers[numbers["Panel"] == title].dropna(subset="Net benefit")
        for line, curve in here.groupby("Line", sort=False):
            axis.plot(curve["Threshold"], curve["Net benefit"], markersize=3, **looks[line])
            if line == judged:
                band = curve["Threshold"], curve["Net benefit low"], curve["Net benefit high"]
                axis.fill_between(*band, color=looks[line]["color"], alpha=0.15, linewidth=0)
        axis.axhline(0, color="black", linewidth=1, linestyle="--", label="Treat none")
        top = max([0.1, *here["Net benefit"], *here["Net benefit high"].dropna()])
        axis.set(
            xlabel="Threshold of risk (per 100)",
            ylabel="Net benefit (per 100)",
            ylim=(-0.15 * top, 1.03 * top),
        )
    panels.legend(figure)


alt = "Net benefit against the threshold of risk, for each method and for treating all or none."
study.release(Figure(decisions, draw_decisions, alt))

# %% [markdown]
# ## Advice, when a model from elsewhere is validated
#
# The advice names the remedy that was chosen above, and quotes the tables.

# %%
if not study.developing:
    overall = {}
    for remedy, at in remedies.items():
        c = metrics.c_index(at.risk, *at.outcome, **at.weights)
        overall[remedy] = {
            "O/E": ratio(at),
            "Uno's C": rules.score(c, *at.size),
            "Brier": rules.score(brier[remedy], *at.size),
        }
    text = advice.advice(study, advised, advice.Evidence(overall, gains, in_subgroups, line))
    if main.size[1] < 100:
        text += " With under 100 events this is uncertain, so check it in more people."
    if study.other_habits:
        text += f" Testing habits differ from development for: {'; '.join(study.other_habits)}."
    display(study.release(Finding("Advice", f"{judged}: " + text)))
