# %% [markdown]
# # Template 6: the short list
#
# A calculator with ten boxes gets used, and one with forty does not. With `at_most: 10` in the
# study file, every model reads only the ten predictors that forward selection chose from its own
# training people. So the rest of the report scores the choosing as well as the fitting. This
# notebook asks what the short list costs, and how far it is the luck of this cohort.

# %% tags=["parameters"]
study_file = "../study.yml"

# %%
from IPython.display import display

from misscvae_lite import metrics
from misscvae_lite.report import accounts, style
from misscvae_lite.report.cells import words
from misscvae_lite.report.figure import Figure
from misscvae_lite.report.outputs import Finding, Table
from misscvae_lite.report.statistic import Statistic
from misscvae_lite.report.workspace import Workspace

study = Workspace(study_file, section="The short list")
rules, candidates = study.rules, study.cohort.predictors

# %% [markdown]
# ## Performance against the number of predictors
#
# `study.held_out_by_length` repeats the cross-validation with shorter and longer lists, and with
# every candidate. Each list is set against all of them, on the same people.

# %%
STATISTICS = [
    Statistic("Uno's C", metrics.c_index, "higher"),
    Statistic("Scaled Brier", metrics.scaled_brier_at, "higher"),
]
by_length, rows = study.held_out_by_length(), {}
for length, at in by_length.items():
    rows[length] = {"Predictors": rules.prediction(length)}
    for statistic in STATISTICS:
        score, of_all = statistic.of(at), statistic.of(by_length[len(candidates)])
        rows[length][statistic.name] = rules.score(score, *at.size)
        if length < len(candidates):
            rows[length][f"{statistic.name}, less that of all"] = rules.score(
                score - of_all, *at.size
            )

# %%
chosen_length = min(study.analysis.at_most or len(candidates), len(candidates))


def draw_lengths(table, figure):
    numbers, look = table.numbers(), style.line("misscvae", marker="D", markersize=4)
    figure.set_size_inches(9, 3.4)
    axes = figure.subplots(1, len(STATISTICS), squeeze=False)[0]
    for axis, name in zip(axes, (statistic.name for statistic in STATISTICS), strict=True):
        lengths = numbers["Predictors"]
        axis.plot(lengths, numbers[name], **look)
        band = lengths, numbers[f"{name} low"], numbers[f"{name} high"]
        axis.fill_between(*band, color=look["color"], alpha=0.15, linewidth=0)
        axis.axvline(chosen_length, color="black", linewidth=1, linestyle="--")
        axis.set(xscale="log", xlabel="Number of predictors", ylabel=f"{name} (higher is better)")
        axis.set_xticks(lengths, [f"{length:g}" for length in lengths])
        axis.minorticks_off()


caption = (
    f"Cross-validated scores of MissCVAE by {study.main.horizon.label}, with 95% intervals. The "
    "dashed line is this study's number, and the last point has every candidate. The differences "
    "from that point are paired, so they are far more precise than the band."
)
table = Table("lengths", "Performance against the number of predictors", caption, [*rows.values()])
study.release(Figure(table, draw_lengths, "Scores against the number of predictors."))

# %% [markdown]
# ## How often each was chosen
#
# The folds share most of their people, so they tend to agree. The refits for stability each take a
# random half, and show better which places on the list another cohort would fill otherwise.

# %%
lists = study.short_lists()
lists_with = {name: sum(name in own for own in lists.folds + lists.refits) for name in candidates}
others = sorted(
    (name for name in candidates if name not in lists.final), key=lambda name: -lists_with[name]
)


def how_often(name):
    place = f"{lists.final.index(name) + 1}" if name in lists.final else "Not chosen"
    row = {
        "Predictor": study.cohort.known.title(name, unit=False),
        "Order in the final list": "Always kept" if name in study.analysis.always_keep else place,
    }
    for heading, own in {"Folds": lists.folds, "Refits to a half": lists.refits}.items():
        if own:
            row[heading] = f"{sum(name in each for each in own)} of {len(own)}"
    return row


caption = accounts.remarks_on_short_list(study)
if never := [name for name in others if not lists_with[name]]:
    titles = "; ".join(study.cohort.known.title(name, unit=False) for name in never)
    caption += f" These were never chosen, which may only mean that others tell the same: {titles}."
often = [how_often(name) for name in lists.final + others if name not in never]
study.release(
    Table("chosen", "How often each predictor was chosen", caption, often if rows else [])
)

# %%
if rows:
    titles = "; ".join(study.cohort.known.title(name, unit=False) for name in lists.final)
    text = words(
        "The final models read {} of {} predictors: {}.", len(lists.final), len(candidates), titles
    )
    if chosen_length < len(candidates):
        name, own = STATISTICS[0].name, rows[chosen_length]
        text += words(
            " {} with a list of that length, less that with all of them, is {}.",
            name,
            own[f"{name}, less that of all"],
        )
    free = [name for name in lists.final if name not in study.analysis.always_keep]
    if free and chosen_length < len(candidates):
        repeats = len(lists.folds + lists.refits)
        steady = sum(lists_with[name] == repeats for name in free)
        text += f" The choice was repeated in {repeats} parts of the cohort. Of the {len(free)} "
        text += f"that the rule chose, it chose {steady} every time."
    display(study.release(Finding("The short list", text, leads=True)))
