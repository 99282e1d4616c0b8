# %% [markdown]
# # Template 3: calibration and clinical use
#
# Of people told that their risk is 20%, do 20% have the outcome? And would acting on the risks
# help? Every prediction here comes from a model that never saw the person.

# %% tags=["parameters"]
study_file = "../study.yml"

# %%
from itertools import combinations
from textwrap import fill

import numpy as np
from IPython.display import display
from scipy.special import expit, logit

from misscvae_lite import metrics
from misscvae_lite.baselines import TABLE_2
from misscvae_lite.report import advice, style, wording
from misscvae_lite.report.cells import words
from misscvae_lite.report.figure import Figure
from misscvae_lite.report.outputs import Finding, Table
from misscvae_lite.report.workspace import Workspace

study = Workspace(study_file, section="Calibration and clinical use")
cohort, rules = study.cohort.table, study.rules

# %%
held_out = {}  # for each setting and horizon, a dict by method of the risks and the outcomes
for setting in study.settings.values():
    for horizon in setting.horizons:
        held_out[setting, horizon] = {}
        for method, predictions in study.predictions(setting).items():
            if predictions.reaches(horizon.time) and predictions.at(horizon).had.any():
                held_out[setting, horizon][method] = predictions.at(horizon)
main = held_out[study.main, study.main.horizon][study.judged]
judged = main.label

# %% [markdown]
# ## Overall
#
# Observed over expected risk (O/E) says whether the risks are right on average, and the slope
# whether they are too extreme. Counts and observed risks go through `study.guarded`, which
# withholds them if setting them beside another row would tell of a few people.


# %%
def calibration(at):
    found = metrics.calibration(at.risk, *at.outcome, **at.weights)
    slope = metrics.calibration_slope(at.risk, *at.outcome, **at.weights)
    people, events = at.size
    counted = {
        "People": rules.count(people),
        "Events": rules.count(events),
        "Observed": rules.percent(found.observed, people, events),
        "Expected": rules.percent(found.expected, people, events),
        "O/E": rules.estimate(found.ratio, people, events),
    }
    return study.guarded(at, counted) | {"Slope": rules.estimate(slope, people, events)}


# %%
HOW = (
    "Risks are per 100. Observed risk is weighted for censoring, and expected risk is the mean "
    "prediction. O/E is above 1 where predictions are too low. The slope is the Cox coefficient "
    "of log(−log(1 − risk)), or Fine and Gray's with competing events, and is under 1 where "
    "predictions are too extreme. Dashes withhold figures that only a few events set apart from "
    "others here, as when a handful of people have no risk."
)
rows = []
checks = []  # the judged method's rows, with where each is, for the summary
for (setting, horizon), methods in held_out.items():
    for method, at in methods.items():
        curve = metrics.calibration_curve(at.risk, *at.outcome, **at.weights)
        ici = rules.estimate(100 * curve.mean_error, *at.size, digits=1)
        row = {"Setting": setting.title, "Horizon": horizon.label, "Method": at.label}
        rows.append(row | calibration(at) | {"ICI": ici})
        if method == study.judged:
            checks.append((f"at {horizon.label} ({setting.title.lower()})", rows[-1]))
caption = f"{HOW} The ICI is the mean distance, per 100, from a person's risk to the smooth curve."
study.release(Table("calibration", "Calibration", caption, rows))

# %% [markdown]
# ## Remedies, when a model from elsewhere is validated
#
# It can be used as it is, recalibrated, updated or refitted. Each remedy learns from this cohort's
# outcomes, so each is cross-validated, on the same folds. First we count each one's *large errors*:
# an O/E that is off by a quarter, overall or in a subgroup, and by more than chance would explain.
# The bar is higher for subgroups, since there are many of them.


# %%
def observed_over_expected(at):
    ratio = metrics.calibration(at.risk, *at.outcome, **at.weights).ratio
    return study.guarded(at, {"O/E": rules.estimate(ratio, *at.size)})["O/E"]


def is_large(ratio, standard_errors):
    value, low, high = np.log(np.maximum([ratio.value, ratio.low, ratio.high], 0.001))
    return abs(value) > np.maximum(np.log(1.25), standard_errors * (high - low) / (2 * 1.96))


# %%
remedies, in_subgroups, large_errors = {}, {}, {}
for remedy, method in study.remedies.items():
    at = remedies[remedy] = held_out[study.main, main.horizon][method]
    in_subgroups[remedy] = [
        (words("{}: {}", by, group), observed_over_expected(part))
        for by, column in study.subgroups.items()
        for group, part in study.divide(at, column)
    ]
    large = [is_large(ratio, 3) for _, ratio in in_subgroups[remedy]]
    large_errors[remedy] = sum([is_large(observed_over_expected(at), 1.96), *large])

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
    )
    rows = [row for remedy in remedies for pair, row in gains.items() if pair[1] == remedy]
    display(study.release(Table("remedies", "Remedies", caption, rows)))

# %% [markdown]
# ## Calibration plots
#
# The plot has points for groups of similar risk, a smooth curve, and the spread of the risks. We
# cut the groups at round numbers, and `study.risk_groups` drops any cut that would leave too few
# events. The curve's ends rest on a few people, so we leave them off. The paper's eleven methods,
# and the remedies that are not advised, would crowd the plots, and stay in the tables.


# %%
def points(at, most):
    """Observed against expected risk, in up to `most` groups."""
    number = np.clip(at.had.sum() // 20, 2, most)  # about 20 events in each
    cuts = [float(f"{cut:.2g}") for cut in at.risk.quantile(np.arange(1, number) / number)]
    for low, high in study.risk_groups(at, cuts):
        part = at.take(at.risk.between(low, high, "left"))
        observed = rules.percent(metrics.observed_risk(*part.outcome, **part.weights), *part.size)
        expected = rules.prediction(100 * part.risk.mean())
        yield {"Expected": expected} | study.guarded(at, {"Observed": observed})


def smooth(at):
    """Every second point of the smooth curve, short of the ten people at each end."""
    curve = metrics.calibration_curve(at.risk, *at.outcome, **at.weights)
    low, high = at.risk.nsmallest(11).max(), at.risk.nlargest(11).min()
    for i in range(0, len(curve.predicted), 2):
        if low <= curve.predicted[i] <= high:
            observed = 100 * np.array([curve.observed[i], curve.low[i], curve.high[i]])
            yield {
                "Expected": rules.prediction(100 * curve.predicted[i]),
                "Observed": rules.estimate(observed, *at.size, digits=1),
            }


# %%
def tabled(methods):
    """The methods that are judged in subgroups."""
    return [
        at
        for method, at in methods.items()
        if method == study.judged or method.removesuffix("_adapted") not in TABLE_2
    ]


def plotted(methods):
    """The methods that the figures show."""
    left_out = [at.label for remedy, at in remedies.items() if remedy not in ("use", advised)]
    return [at for at in tabled(methods) if at.label not in left_out]


# %%
dots, curves, spread = [], [], []
for (setting, horizon), methods in held_out.items():
    for at in plotted(methods):
        labels = {"Panel": f"{setting.title}, {horizon.label}", "Line": at.label}
        people, events = at.size
        if events >= 30:  # with fewer, a curve is noise, and the method gets points instead
            curves += [labels | point for point in smooth(at)]
        if at.label == judged or events < 30:
            dots += [labels | point for point in points(at, most=10)]
        if at.label == judged and people >= 100:  # so that 10 lie beyond the outer centiles
            centiles = {f"{c}th centile": at.risk.quantile(c / 100) for c in (10, 25, 50, 75, 90)}
            spread.append(labels | {c: rules.prediction(100 * x, 2) for c, x in centiles.items()})
parts = {
    "smooth": Table("smooth", "Smooth calibration curves", "Risks are per 100.", curves),
    "spread": Table("spread", "The spread of predicted risks", "Risks are per 100.", spread),
}

# %%
caption = (
    "Each point is a group of people of similar predicted risk. Each curve is a logistic "
    "regression on a restricted cubic spline of the risk's logit. The band is the first "
    "method's, and so is the bar at the top, which spans the middle 50% and 80% of its risks. "
    "The diagonal is perfect."
)
plot = Table("calibration_plot", "Calibration plots", caption, dots, parts=parts)


# %%
def panels(figure, titles, height):
    """Yield each title with its axes, in rows of up to three."""
    across = min(3, len(titles)) if len(titles) != 4 else 2
    down = -(-len(titles) // across)
    figure.set_size_inches(9, down * height + 0.5)
    for number, title in enumerate(titles, start=1):
        yield title, figure.add_subplot(down, across, number, title=title)


def rows_for(table, title):
    """The rows of one panel, by line."""
    if not table.rows:
        return []
    numbers = table.numbers()
    return numbers[numbers["Panel"] == title].groupby("Line", sort=False)


def one_legend(figure):
    lines = {line.get_label(): line for axis in figure.axes for line in axis.lines}
    lines = {label: line for label, line in lines.items() if not label.startswith("_")}
    figure.legend(lines.values(), lines, loc="outside lower center", ncols=3)


# %%
def draw_points(axis, dots, look):
    """Draw groups with their intervals, and stretch the axes to hold them."""
    x, low, high = dots["Expected"], dots["Observed low"], dots["Observed high"]
    axis.plot(x, dots["Observed"], markersize=4, linewidth=1, **look)
    axis.vlines(x, low, high, look["color"], linewidth=0.8)
    top = np.nanmax([axis.get_xlim()[1], *1.08 * x, *1.08 * high])
    axis.plot([0, top], [0, top], color="grey", linewidth=1, linestyle="--", zorder=0)
    axis.set(xlim=(0, top), xlabel="Predicted risk (per 100)")
    axis.set(ylim=(0, top), ylabel="Observed risk (per 100)")


# %%
def draw_calibration(table, figure):
    looks = style.looks(row["Line"] for part in (table, *table.parts.values()) for row in part.rows)
    for title, axis in panels(figure, table.numbers()["Panel"].unique(), height=3.6):
        for line, dots in rows_for(table, title):
            draw_points(axis, dots, looks[line] | {"linestyle": "none"})
        for line, curve in rows_for(table.parts["smooth"], title):
            axis.plot(curve["Expected"], curve["Observed"], **looks[line] | {"marker": ""})
            if line == judged:
                band = curve["Expected"], curve["Observed low"], curve["Observed high"]
                axis.fill_between(*band, color=looks[line]["color"], alpha=0.15, linewidth=0)
        for line, row in rows_for(table.parts["spread"], title):
            for low, high, width in (10, 90, 1), (25, 75, 5):
                ends = row[f"{low}th centile"], row[f"{high}th centile"]
                axis.hlines(0.97 * axis.get_ylim()[1], *ends, looks[line]["color"], linewidth=width)
    one_legend(figure)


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


def performance(at):
    c = metrics.c_index(at.risk, *at.outcome, **at.weights)
    return calibration(at) | {"Uno's C": rules.estimate(c, *at.size)}


last = {}  # each method at the last horizon that it reaches
for horizon in study.main.horizons:
    last |= held_out[study.main, horizon]
rows, dots = [], []
for at in tabled(last):
    for by, column in subgroups.items():
        for group, part in study.divide(at, column):
            row = {"Method": f"{at.label}, at {at.horizon.label}", "By": by, "Group": group}
            rows.append(row | performance(part))
            if at.label == judged:
                where = words("at {} in the subgroup “{}: {}”", at.horizon.label, by, group)
                checks.append((where, rows[-1]))
                dots += [{"Panel": by, "Line": group} | point for point in points(part, most=4)]
caption = f"{HOW} Groups joined by + are too small to show apart."
study.release(Table("subgroups", "Performance in subgroups", caption, rows))

# %%
caption = f"{judged}, at {main.horizon.label}. Each point is a group of people of similar risk."
plot = Table("subgroups_plot", "Calibration in subgroups", caption, dots, appendix=True)


def draw_subgroups(table, figure):
    for title, axis in panels(figure, table.numbers()["Panel"].unique(), height=4):
        looks = style.looks(group for group, _ in rows_for(table, title))
        for group, dots in rows_for(table, title):
            draw_points(axis, dots, looks[group])
        axis.legend(
            axis.lines[::2],
            [fill(group, 30) for group in looks],
            loc="upper left",
            bbox_to_anchor=(0, -0.2),
        )


study.release(Figure(plot, draw_subgroups, alt))

# %%
overall = calibration(main)
text = words(
    "By {}, O/E is {} and the slope {}. ", main.horizon.label, overall["O/E"], overall["Slope"]
)
study.release(Finding("Calibration", text + wording.worst_calibration(checks), leads=True))

# %% [markdown]
# ## Region by region
#
# With `leave_out_regions: true` in the study file, each region is predicted from the others. We
# pool the regions' statistics with random effects, each on a scale where its error is about normal.

# %%
SCALES = {"Uno's C": (logit, expit), "O/E": (np.log, np.exp), "Slope": (np.asarray, np.asarray)}


def pool(label, regions):
    """Yield a row for each statistic, from its intervals in one method's regions."""
    for name, (there, back) in SCALES.items():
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


# %%
rows, pooled = [], []
if setting := study.settings.get("regions"):
    for at in plotted(held_out[setting, setting.horizon]):
        regions = [
            {"Method": at.label, "Region": region} | performance(part)
            for region, part in study.divide(at, cohort[study.cohort.region])
        ]
        rows += regions
        pooled += pool(at.label, regions)


# %%
def draw_regions(table, figure):
    numbers = table.numbers()
    regions, looks = list(numbers["Region"].unique()), style.looks(numbers["Method"])
    figure.set_size_inches(9, 1.5 + len(regions) * (0.15 + 0.11 * len(looks)))
    for axis, name in zip(figure.subplots(1, 2, sharey=True), ["Uno's C", "O/E"], strict=True):
        for number, (method, own) in enumerate(numbers.groupby("Method", sort=False)):
            place = own["Region"].map(regions.index) + 0.7 * ((number + 0.5) / len(looks) - 0.5)
            axis.plot(own[name], place, markersize=4, **looks[method] | {"linestyle": "none"})
            axis.hlines(place, own[f"{name} low"], own[f"{name} high"], looks[method]["color"])
        axis.set_yticks(range(len(regions)), regions)
        axis.set(xlabel=name, ylim=(len(regions) - 0.5, -0.5))
    axis.axvline(1, color="black", linewidth=1)
    one_legend(figure)


# %%
if rows:
    table = Table("regions", "Each region left out", HOW, rows)
    display(study.release(Figure(table, draw_regions, "Each method's C and O/E in each region.")))
    caption = (
        "A random-effects meta-analysis of the figures shown, with Hartung and Knapp's interval. "
        "The range for a new region is a 95% prediction interval, and needs three regions."
    )
    display(study.release(Table("regions_pooled", "Pooled over regions", caption, pooled)))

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
for (setting, horizon), methods in held_out.items():
    at, labels = methods.get(study.judged), {"Setting": setting.title, "Horizon": horizon.label}
    if setting.name in ("shift", "temporal") and at and at.had.sum() >= 10:
        rows.append(labels | recalibration(at, mended_by_fifths(at)))
    elif "recalibrate" in remedies and horizon == main.horizon:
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
# your clinic under `decision_thresholds` in the study file. Two thresholds with only a few events
# between them would count those events, so one of them is withheld.


# %%
def thresholds_for(at):
    """The study file's thresholds, or round steps up to three times the mean risk."""
    if study.analysis.decision_thresholds:
        return sorted(set(study.analysis.decision_thresholds))
    top = np.clip(3 * float(f"{at.risk.mean():.1g}"), 0.001, 0.95)
    step = min(step for step in (0.0005, 0.001, 0.002, 0.005, 0.01, 0.02, 0.05) if top <= 20 * step)
    return np.arange(step, top + 1e-9, step).round(4)


# %%
def benefits(at, tested, thresholds):
    """Yield each threshold's net benefit among all the `tested`. No risk means no treatment."""
    risk = at.risk.reindex(tested.risk.index, fill_value=0)
    found = metrics.net_benefit(
        risk, *tested.outcome, thresholds, censoring_covariates=tested.censoring
    )
    # A threshold is shown if enough events lie between it and the last, or if it treats everyone.
    allowed = [low for low, _ in study.risk_groups(at, thresholds)]
    for threshold, benefit in zip(thresholds, found, strict=True):
        cell = rules.estimate(100 * benefit, *tested.size)
        if threshold not in allowed and threshold > risk.min():
            cell = rules.withhold(cell)
        row = {"Line": at.label, "Threshold": rules.prediction(100 * threshold)}
        yield row | study.guarded(at, {"Net benefit": cell})


# %%
rows = []
for (setting, horizon), methods in held_out.items():
    if tested := methods.get(study.judged):
        panel = {"Panel": f"{setting.title}, {horizon.label}"}
        treat_all = study.everyone(horizon).among(tested)  # who each have a risk of 1
        for at in [*plotted(methods), treat_all]:
            rows += [panel | row for row in benefits(at, tested, thresholds_for(tested))]
caption = (
    "The net benefit of treating everyone whose risk, per 100, reaches the threshold: true "
    "positives per 100 people, less false positives weighted by the threshold's odds. A model is "
    "useful where it lies above both treating all and treating none, which is zero."
)
decisions = Table("decision_curves", "Decision curves", caption, rows)


# %%
def draw_decisions(table, figure):
    numbers = table.numbers()
    looks = style.looks(numbers["Line"]) | {"Treat all": {"label": "Treat all", "color": "grey"}}
    for title, axis in panels(figure, numbers["Panel"].unique(), height=3.2):
        here = numbers[numbers["Panel"] == title].dropna(subset="Net benefit")
        for line, curve in here.groupby("Line", sort=False):
            axis.plot(curve["Threshold"], curve["Net benefit"], markersize=3, **looks[line])
        axis.axhline(0, color="black", linewidth=1, linestyle="--", label="Treat none")
        top = max([0.1, *here["Net benefit"]])
        axis.set(
            xlabel="Threshold of risk (per 100)",
            ylabel="Net benefit (per 100)",
            ylim=(-0.15 * top, 1.1 * top),
        )
    one_legend(figure)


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
        scores = {
            "Uno's C": rules.score(c, *at.size),
            "Brier": rules.score(brier[remedy], *at.size),
        }
        overall[remedy] = calibration(at) | scores
    text = advice.advice(study, advised, advice.Evidence(overall, gains, in_subgroups, line))
    if main.size[1] < 100:
        text += " With under 100 events this is uncertain, so check it in more people."
    if study.other_habits:
        text += f" Testing habits differ from development for: {'; '.join(study.other_habits)}."
    display(study.release(Finding("Advice", f"{judged}: " + text)))
