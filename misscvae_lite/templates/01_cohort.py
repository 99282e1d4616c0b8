# %% [markdown]
# # Template 1: the cohort
#
# Who is in the study, what happens to them, and what is missing for them.
#
# This notebook is yours to edit, as either its `.py` or its `.ipynb` file. Only what passes through
# `study.release` reaches the report, and every number in it must come from `study.rules`, which
# hides small counts. Any other output, such as `cohort.head()`, is seen in `private/notebooks`
# alone. The same report with nothing hidden goes to `private/report`, and `.exact` shows any output
# that way.
#
# Every notebook reads the cohort afresh, so change who is in it in the study file. The cohort comes
# with its small groups already pooled: a level that only a few people have is counted with another.
# `study.pooled` lists them.

# %% tags=["parameters"]
study_file = "../study.yml"

# %%

from misscvae_lite import metrics
from misscvae_lite.data import DAYS
from misscvae_lite.report import accounts, case_mix, characteristics, cuts, groups
from misscvae_lite.report.cells import words
from misscvae_lite.report.figure import Figure
from misscvae_lite.report.outputs import Finding, Table
from misscvae_lite.report.workspace import Workspace

study = Workspace(study_file, section="The cohort")
cohort, rules = study.cohort.table, study.rules  # one row per patient, and disclosure control
horizon = study.main.horizon  # the last time at which risks are judged
meaning = study.cohort.known  # what each column is called, and whom the study is about
weights = study.cohort.weights  # the sampling weights, or None
causes = groups.common_causes(study.cohort, rules)  # the names of the event codes


# %% [markdown]
# ## The risk of the outcome
#
# The share of people seen to have the outcome understates its risk, because some leave early.
# `metrics.observed_risk` lets those who stay stand in for people like them who left.
# `study.everyone(horizon)` holds what it needs: the outcomes, and the weights for censoring.
# Nobody can stand in for a person who had no chance of being followed so long, such as a late
# entrant, so such people are left out at that horizon.


# %%
def observed_risk(at):
    risk = metrics.observed_risk(*at.outcome, **at.weights) if at.had.any() else None
    return rules.percent(risk, *at.size)  # the size is the number of people, and of events


# %%
everyone, had = study.everyone(horizon), cohort["event"] == 1
whom = "; ".join(f"{meaning.whom(x)} {meaning.units.get(x, '')}".strip() for x in meaning.eligible)
competing = " and ".join(meaning.cause(code) for code in range(2, len(meaning.causes) + 1))
competing = "other events" if competing.startswith("event 2") else competing
text = words(
    "The outcome{} is predicted in {} people{}, of whom {} had it during follow-up. Its risk by {} "
    "was {} per 100{}.",
    "" if causes[1] == "The outcome" else f" ({meaning.cause(1)})",
    rules.count(len(cohort)),
    f" ({whom})" if whom else "",
    rules.share(had) if weights is None else rules.count(had.sum()),
    horizon.label,
    observed_risk(everyone),
    f", with {competing} competing" if competing else "",
)
left_out = ~cohort.index.to_series().isin(everyone.people.index)
if left_out.any():
    text += words(
        " People with next to no chance of being followed so long are left out at that horizon: "
        "{}.",
        rules.share(left_out),
    )
missing = groups.missing_tests(study.cohort, rules)  # True where a person lacks a test
if missing.size:
    text += words(
        " People who lack at least one test: {}.",
        rules.share(missing.any(axis=1)),
    )
study.release(Finding("Cohort", text, leads=True))

# %% [markdown]
# ## From the extract to the cohort
#
# Check that each step removes about as many people as you expect. A result in an unknown unit, or
# outside its plausible range, counts as missing; the units' names are in `private/`.

# %%
flow = accounts.flow(study)
study.release(Figure(flow, accounts.draw_flow, "A flow diagram of those whom each rule excludes."))

# %%
study.release(accounts.definition(study))

# %%
study.release(accounts.cleaning(study))

# %% [markdown]
# ## Characteristics
#
# Names, units and the names of levels come from the study's rules and its data dictionary.
# For other columns, pass groups of your own, such as `by={"Over 70": cohort["age"] > 70}`. When a
# saved model is validated, a second table sets this cohort beside the one that it was fitted to.

# %%
study.release(characteristics.table_one(study))

# %%
study.release(accounts.predictors(study))

# %%
mix = study.release(case_mix.case_mix(study))

# %% [markdown]
# ## Risk in groups, and tables of your own
#
# `study.by_group` is `groupby` with disclosure control. It divides the people by each column that
# you name, and your function makes one row from each group. A quantity is cut into rough thirds,
# and groups with too few events are merged.
#
# To divide by a column of your own, add it to `columns`, as in `"Over 80": cohort["age"] > 80`. It
# can be any Series with the cohort's index, or with its ids as the index. To show something else,
# add a line to `describe`: `rules.count`, `share`, `mean` and `quartiles` each make a cell. For a
# table of its own, copy the cell and give the `Table` another name.

# %%
columns = study.subgroups | {}


def describe(at):
    people = cohort.loc[at.people.index]  # the group's rows
    return {
        "People": rules.count(len(people)),
        "Events": rules.count(at.had.sum()),
        "Risk per 100": observed_risk(at),
        # "Median age": rules.quartiles(people["age"]),
        # "With diabetes": rules.share(people["diabetes"] == 1),
    }


rows = study.by_group(everyone, columns, describe)
caption = (
    f"Events and observed risk are by {horizon.label}, in the people who could have been followed "
    "so long. Groups joined by + are too small to show apart."
)
study.release(Table("risk_by_group", "Risk in groups", caption, rows))

# %% [markdown]
# ## Incidence
#
# A rate is events over person-years, with an exact Poisson interval.

# %%
years = cohort["duration"] * DAYS[study.time_unit] / DAYS["years"]
rows = []
for code, cause in causes.items():
    events = (cohort["event"] == code).sum()
    rate = metrics.event_rate(years, cohort["event"] == code, per=1000, sample_weight=weights)
    rows.append(
        {
            "Event": cause,
            "Events": rules.count(events),
            "Person-years": rules.prediction(years.sum()),
            "Rate per 1,000 person-years": rules.rate(rate, events),
        }
    )
caption = "Events over the whole of follow-up, with an exact Poisson interval for each rate."
if weights is not None:
    caption = (
        "Events and person-years are the sample's, over the whole of follow-up. The rates are "
        "weighted, so they are not the one over the other."
    )
study.release(Table("rates", "Follow-up and incidence", caption, rows))

# %% [markdown]
# A curve with a step for every event would show each patient's date, so we read the cumulative
# incidence at up to ten times.

# %%
duration, event, _ = everyone.outcome
unit, factor = study.shown_time
rows = []
for time in [0, *cuts.times(everyone, rules, study.horizons, most=10)]:
    risk = metrics.observed_risk(duration, event, time, **everyone.weights) if time else 0
    rows.append(
        {
            f"Time ({unit})": rules.prediction(time * factor),
            "At risk": rules.count((duration >= time).sum()),
            "Risk per 100": rules.percent(risk, *everyone.size),
        }
    )
caption = (
    "The cumulative incidence of the outcome, weighted for censoring, with the number still at "
    "risk beneath. Under Kaplan-Meier weights it is the Aalen-Johansen estimate."
)
incidence = Table("incidence", "Cumulative incidence", caption, rows)


# %%
def draw_incidence(table, figure):
    numbers = table.numbers()  # the cells' values, with "X low" and "X high" for their intervals
    time = numbers.iloc[:, 0]
    axis = figure.subplots()
    axis.plot(time, numbers["Risk per 100"], marker="o", markersize=4)
    low, high = numbers["Risk per 100 low"].fillna(0), numbers["Risk per 100 high"].fillna(0)
    axis.fill_between(time, low, high, alpha=0.15)
    axis.set_xticks(
        time, [f"{t:g}\n{n}" for t, n in zip(time, table.frame()["At risk"], strict=True)]
    )
    axis.set(xlabel=f"{time.name}, and the number at risk", ylabel="Risk of the outcome (per 100)")


study.release(Figure(incidence, draw_incidence, "The risk of the outcome against time."))

# %% [markdown]
# ## What is missing
#
# If risk differs between people with and without a test, its absence is itself a predictor. This is
# Figure 5 of Hong et al., with risks that allow for censoring. The two risks are shown together,
# or not at all.

# %%
rows = []
for test in study.cohort.tests:
    done = cohort[test].notna()
    sides = {"Risk where observed": everyone.take(done), "Risk where missing": everyone.take(~done)}
    risks = {name: study.guarded(side, observed_risk(side)) for name, side in sides.items()}
    row = {"Test": meaning.title(test, unit=False), "Observed": rules.share(done)}
    rows.append(row | rules.together(risks))
caption = f"The observed risk of the outcome, per 100, by {horizon.label}."
by_test = Table("tests", "Tests observed, and risk where they are missing", caption, rows)


# %%
def draw_tests(table, figure):
    numbers = table.numbers()
    figure.set_size_inches(9, 1.4 + 0.3 * len(numbers))
    left, right = figure.subplots(1, 2, sharey=True)
    left.barh(numbers.index, numbers["Observed"], 0.6, color="#56B4E9")
    left.set_yticks(numbers.index, numbers["Test"].str.wrap(30))
    left.set(xlabel="People with the test observed (%)", xlim=(0, 100))
    left.set_ylim(len(numbers) - 0.5, -0.5)
    for name, offset, marker in (
        ("Risk where observed", -0.14, "o"),
        ("Risk where missing", 0.14, "s"),
    ):
        place = numbers.index + offset
        (dots,) = right.plot(numbers[name], place, marker, markersize=4, label=name)
        right.hlines(place, numbers[f"{name} low"], numbers[f"{name} high"], dots.get_color())
    right.set_xlabel("Risk of the outcome (per 100)")
    figure.legend(loc="outside upper right", ncols=2)


alt = "Bars of the share with each test, beside the risk where it is observed and missing."
study.release(Figure(by_test, draw_tests, alt))

# %% [markdown]
# Tests are often ordered together, so a few patterns of missing tests cover most people.

# %%
patterns = groups.patterns(study.cohort, rules, most=8)
rows = [
    {"Tests missing": pattern, "People": rules.share(patterns == pattern)}
    for pattern in patterns.cat.categories
]
caption = "The commonest patterns, among the tests that some people have and some lack."
study.release(Table("patterns", "Patterns of missing tests", caption, rows, appendix=True))

# %% [markdown]
# ## Who leaves early?
#
# The weights for censoring matter most where people who lack a test also leave sooner. To see
# whether they do, we treat leaving as the event.

# %%
lost = (cohort["event"] == 0) & (cohort["duration"] < horizon.time)


def share_lost(side):
    """The reverse Kaplan-Meier estimate, among some people."""
    share = None
    if lost[side].any():
        own = rules.weights_of(lost[side])
        outcome = cohort["duration"][side], lost[side], horizon.time
        share = metrics.observed_risk(*outcome, sample_weight=own)
    return rules.percent(share, side.sum(), lost[side].sum())


rows = []
for test, absent in missing.items():
    shares = {"Lost where observed": share_lost(~absent), "Lost where missing": share_lost(absent)}
    if all(share.is_shown for share in shares.values()):
        p = metrics.log_rank(cohort["duration"], lost, absent, sample_weight=weights)
        p = rules.estimate(min(p * len(missing.columns), 1), len(cohort), lost.sum(), digits=3)
        rows.append({"Test": meaning.title(test, unit=False), **shares, "Adjusted p": p})
caption = (
    f"People per 100 whose follow-up stops before {horizon.label} (reverse Kaplan-Meier), with a "
    "log-rank test, Bonferroni-adjusted. A test with too few such people on one side has no row."
)
study.release(Table("censoring", "Censoring and missing tests", caption, rows, appendix=True))
