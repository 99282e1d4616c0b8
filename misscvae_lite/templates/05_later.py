# %% [markdown]
# # Template 5: later consultations
#
# A model is fitted to each person's record at their index, but it is used for years afterwards. By
# then the people are older, some have left, and their records hold new tests and diagnoses. With
# `later: [1 year, 3 years]` in the study file, the same people's rows are built again on those
# days. Each row is predicted by the fold that never saw that person. This is called *landmark*
# validation.

# %% tags=["parameters"]
study_file = "../study.yml"

# %%
from IPython.display import display

from misscvae_lite import metrics
from misscvae_lite.data import DAYS
from misscvae_lite.report import accounts, style, wording
from misscvae_lite.report.cells import words
from misscvae_lite.report.figure import Figure
from misscvae_lite.report.outputs import Finding, Table
from misscvae_lite.report.workspace import Workspace

study = Workspace(study_file, section="Later consultations")
rules = study.rules

# %% [markdown]
# ## Discrimination and calibration on each day
#
# `study.held_out_later` gives an `at` for each day, horizon and model, whose `since` is the time
# from the index. Its durations, outcomes and censoring weights all start from that day.
# `study.guarded` withholds the figures of a day that only a few events set apart from another.


# %%
def describe(at):
    calibration = metrics.calibration(at.risk, *at.outcome, **at.weights)
    concordance = metrics.c_index(at.risk, *at.outcome, **at.weights)
    counted = {
        "People": rules.count(len(at.people)),
        "Events": rules.count(at.had.sum()),
        "Observed": rules.percent(calibration.observed, *at.size),
        "Expected": rules.percent(calibration.expected, *at.size),
        "O/E": rules.estimate(calibration.ratio, *at.size),
    }
    return study.guarded(at, counted) | {
        "Slope": rules.estimate(calibration.slope, *at.size),
        "Uno's C": rules.estimate(concordance, *at.size, digits=3),
    }


held_out = [at for at in study.held_out_later() if at.had.any()]
methods = list(dict.fromkeys(at.method for at in held_out))
held_out.sort(key=lambda at: (at.horizon, methods.index(at.method), at.since))
rows = [
    {"Horizon": at.horizon.label, "Method": at.label, "Time since index": at.since.label} | cells
    for at, cells in zip(held_out, study.runner.map(describe, held_out), strict=True)
]
caption = (
    "Observed and expected risks are per 100, and O/E is their ratio, which is above 1 where "
    "predictions are too low. A slope under 1 means that they are too extreme. C also moves with "
    "the case mix, and the rows share most of their people. Dashes withhold figures that only a "
    "few people set apart from others in this report. "
) + accounts.remarks_on_later(study)
later = Table("later", "Performance at later consultations", caption, rows)
study.release(later)

# %%
years = {at.since.label: at.since.time / DAYS["years"] for at in held_out}
DRAWN = ["Uno's C", "O/E", "Slope"]


def draw_later(table, figure):
    numbers = table.numbers()
    looks, horizons = style.looks(numbers["Method"]), numbers["Horizon"].unique()
    figure.set_size_inches(9, 0.6 + 2.7 * len(horizons))
    grid = figure.subplots(len(horizons), len(DRAWN), sharex=True, squeeze=False)
    for horizon, axes in zip(horizons, grid, strict=True):
        here = numbers[numbers["Horizon"] == horizon]
        for name, axis in zip(DRAWN, axes, strict=True):
            for number, (method, own) in enumerate(here.groupby("Method", sort=False)):
                nudge = 0.04 * max(years.values()) * (number - (len(looks) - 1) / 2)
                place = own["Time since index"].map(years) + nudge
                axis.plot(place, own[name], markersize=4, linewidth=1, **looks[method])
                ends = own[f"{name} low"], own[f"{name} high"]
                axis.vlines(place, *ends, looks[method]["color"], linewidth=1)
            if name != "Uno's C":
                axis.axhline(1, color="black", linewidth=1)
            axis.set(title=f"Risks by {horizon}", ylabel=name)
    for axis in grid[-1]:
        axis.set_xlabel("Years since the index")
    figure.legend(handles=grid[0, 0].lines, loc="outside lower center", ncols=3)


shown = ["Horizon", "Method", "Time since index", *DRAWN]
drawn = [{name: row[name] for name in shown} for row in rows]
caption = "Each model's statistics, with 95% intervals. An O/E or a slope of 1 is ideal."
plot = Table(
    "later_plot", "Discrimination and calibration against time since the index", caption, drawn
)
alt = "Concordance, observed over expected risk, and calibration slope, at the index and later."
study.release(Figure(plot, draw_later, alt))

# %% [markdown]
# The summary follows the judged model, at the longest horizon that the last day reaches.

# %%
own = [(at, row) for at, row in zip(held_out, rows, strict=True) if at.method == study.judged]
if own:
    last, _ = max(own, key=lambda pair: (pair[0].since, pair[0].horizon))
    followed = [row for at, row in own if at.horizon == last.horizon]
    text = words("For risks by {}, {} has ", last.horizon.label, last.label)
    text += wording.over_time(followed)
    display(study.release(Finding("Later consultations", text, leads=True)))
