# %% [markdown]
# # Study designs
#
# **Question.** So far every cohort has had one row for each person, and every row has counted
# once. What changes if the people were sampled unequally, if rows repeat, if the model will be used
# years after its index date, or if it may ask only a few questions?
#
# **Answer.** Each has an obvious shortcut, which gives a confident and wrong result. Weight a
# sample back to its population. Keep all of a person's rows on one side of every split. Validate on
# the dates when the model will be used, and choose predictors inside the folds. Then look at the
# shape of each effect before you trust it. These choices matter far more here than the choice of
# model: our default and spline Cox do about equally well throughout.

# %% tags=["parameters"]
horizon = 5  # years
n_synthetic = 300
n_bootstrap = 20
seed = 0

# %%
import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import yaml
from IPython.utils.capture import capture_output
from sklearn.ensemble import RandomForestClassifier
from sklearn.model_selection import GroupKFold, KFold

from companion.released import Release
from companion.terminal import Terminal
from misscvae_lite import metrics
from misscvae_lite.baselines import make_method, short_list
from misscvae_lite.cprd import load_nafld, write_nafld
from misscvae_lite.data.weights import effective_number
from misscvae_lite.report import style
from misscvae_lite.report.notebook import claim, figure, table
from misscvae_lite.report.run import run_study
from misscvae_lite.report.workspace import Workspace
from misscvae_lite.simulation import Simulator

style.use()

# %% [markdown]
# ## Sampling weights
#
# When records are costly to extract, or samples to assay, a study may take a random tenth of its
# cohort and add everyone else who had the outcome. This is a **case-cohort** design ([Jones,
# 2018](../book/reference/bibliography.md#jones-2018)). We draw one from the [NAFLD
# cohort](20_real_cohorts.ipynb): people with non-alcoholic fatty liver disease, and their matched
# controls. The outcome is death. Since we also have the whole cohort, we know the right answer.

# %%
cohort = load_nafld("death")
X, y = cohort.X, cohort.y.assign(duration=cohort.y["duration"] / 365.25)
died = y["event"] == 1
kept = died | (np.random.default_rng(seed).random(len(y)) < 0.1)
weight = np.where(died, 1, 10)[kept]

# %% [markdown]
# Each survivor in the sample stands for ten, and each death for one. A person's **sampling weight**
# is one over their chance of being sampled, so using it is called *inverse probability weighting*.
# Take any quantity $\ell_i$, such as whether person $i$ died, or their log-likelihood. Its sum over
# the cohort is estimated without bias by its weighted sum over the sample. That is the
# **Horvitz–Thompson** estimator:
#
# $$
# \sum_{i \in \text{cohort}} \ell_i \;\approx\; \sum_{i \in \text{sample}} w_i \, \ell_i,
# \qquad w_i = \frac{1}{P(i \text{ is sampled})}.
# $$
#
# We fit each model three times: to everyone, to the sample as if it were a cohort, and to the
# sample with its weights. All are scored in the whole cohort, because we are asking how much of the
# cohort's own model the sample recovers.

# %%
methods = ["misscvae", "spline_cox"]
designs = {
    "Whole cohort": (X, y, None),
    "Sample, unweighted": (X[kept], y[kept], None),
    "Sample, weighted": (X[kept], y[kept], weight),
}
models = {
    (style.NAMES[name], design): make_method(name, seed).fit(rows, outcomes, sample_weight=w)
    for name in methods
    for design, (rows, outcomes, w) in designs.items()
}


def risk(model, people):
    return model.predict_table(people, [horizon])[f"risk_{horizon}"].to_numpy()


# %% tags=["prose"]
scores = {}
for label, model in models.items():
    given = risk(model, X), y["duration"], y["event"], horizon
    scores[label] = {
        "Mean risk": given[0].mean(),
        "O/E": metrics.calibration(*given).ratio.value,
        "Brier": metrics.brier_at(*given).value,
        "Uno's C": metrics.c_index(*given).value,
    }
scores = table(
    pd.DataFrame(scores).T.rename_axis(["Model", "Fitted to"]),
    f"""Five-year risks of death in all {len(y):,} people. The sample has {kept.sum():,}, of whom
    {died.sum():,} died. O/E is observed over expected risk, and a lower Brier score is better.""",
    formats={"Mean risk": "{:.1%}", "O/E": "{:.2f}", "Brier": "{:.4f}"},
)
whole, wrong, right = (scores.xs(design, level="Fitted to") for design in designs)
ours = style.NAMES["misscvae"]
claim(
    (wrong["O/E"] < 0.4).all() and ((wrong - whole)["Uno's C"].abs() < 0.015).all(),
    f"""Without weights, our default puts the mean risk at {wrong.loc[ours, "Mean risk"]:.0%}, when
    it should be {whole.loc[ours, "Mean risk"]:.0%}. Spline Cox is as far out. The C statistic
    barely moves, so a paper that reported only discrimination would never notice.""",
)
loss = right["Brier"] / whole["Brier"] - 1
claim(
    ((right["O/E"] - 1).abs() < 0.07).all() and loss.between(0, 0.04).all(),
    f"""With weights, both are right on average. The Brier score is {loss[ours]:.1%} worse than the
    whole cohort's for our default, and {loss["Spline Cox"]:.1%} for spline Cox. Some of that gap
    is unfair, since the whole cohort's models have seen everyone whom they are scored on.""",
)

# %% [markdown]
# ### What the sample is worth
#
# Weights remove the bias, but they add no information. Software that reads a weight of 10 as ten
# people gives intervals that are too narrow. Ours come from how much each sampled person moves the
# estimate, which is the robust or **sandwich variance**. Its ratio to the variance in a simple
# random sample of the same size is the **design effect**. The sample's size over the design effect
# is its **effective number** of people. Here they are for the cohort's five-year risk.

# %%
at_random = y.sample(kept.sum(), random_state=seed)
samples = {
    "Whole cohort": (y, None),
    "Case-cohort sample": (y[kept], weight),
    "Simple random sample": (at_random, None),
}
observed = {
    name: metrics.observed_risk(own["duration"], own["event"], horizon, sample_weight=w)
    for name, (own, w) in samples.items()
}

# %% tags=["prose"]
worth = pd.DataFrame(observed, index=["Risk", "Lower", "Upper"]).T
worth.insert(0, "People", [len(own) for own, _ in samples.values()])
width = np.log(worth["Upper"] / worth["Lower"])
worth["Effective number"] = (len(y) * (width["Whole cohort"] / width) ** 2).round(-2).astype(int)
worth = table(
    worth,
    """The five-year risk, with its 95% interval. The effective number is estimated from that
    interval's width, against the whole cohort's.""",
    formats=dict.fromkeys(["Risk", "Lower", "Upper"], "{:.1%}"),
)
people, effective = worth.loc["Case-cohort sample", ["People", "Effective number"]]
claim(
    3 * people < effective < 0.9 * len(y) and effective_number(weight) < people,
    f"""Our {people:,.0f} people are worth about {effective:,.0f}, a design effect of
    {people / effective:.2f}. Most of the information about a rare outcome lies in the cases, and we
    kept them all. Kish's familiar formula, $(\\sum w)^2 / \\sum w^2$, gives only
    {effective_number(weight):,.0f}. It suits a survey whose weights are unrelated to the outcome,
    and is far too gloomy here.""",
)

# %% [markdown]
# An effective number belongs to one estimate, and not to the sample. A person's own risk also rests
# on how the survivors differ from the cases, and we kept few survivors.

# %% tags=["prose"]
some, spread = X.sample(1_000, random_state=seed), {}
for label, model in models.items():
    lower, upper = model.predict_interval(some, [horizon])
    spread[label] = np.median(np.log(upper / lower))
wider = pd.Series(spread).unstack().eval("`Sample, weighted` / `Whole cohort`")
claim(
    wider.between(1.03, 1.8).all(),
    f"""On the log scale, a typical person's interval is {wider[ours]:.1f} times as wide as it would
    be from the whole cohort in our default, and {wider["Spline Cox"]:.1f} times in spline Cox. That
    is the price of reading only {kept.mean():.0%} of the records.""",
)

# %% [markdown]
# A column of weights that nobody declares would make an excellent predictor, since a weight of 1
# means that the person died. So the fit stops:

# %%
terminal = Terminal()  # types commands for us, in a scratch folder
X.join(y)[kept].assign(sampling_weight=weight).to_csv(terminal.folder / "sample.csv", index=False)
options = "--duration duration --event event --time-unit years --out model"
said = terminal.misscvae(f"fit sample.csv {options}", fails=True)

# %% tags=["prose"]
claim(
    "--weight" in said,
    """The message gives the remedy, which is to add `--weight sampling_weight`. In a study file,
    write `weight: sampling_weight` under `data`. The report then weights every estimate, while its
    counts stay counts of people.""",
)

# %% [markdown]
# ## Copies and repeated rows
#
# Cross-validation assumes that the people in a test fold are strangers to the model. A faulty join
# breaks that assumption, and so does oversampling. If a row is in the test fold and its copy is in
# the training folds, a model can score well by remembering it. This is a form of **data leakage**.
#
# We take a small synthetic cohort and enter each patient three times. Then we cross-validate twice,
# splitting first by row and then by person. As a rival with a good memory, we add a random forest
# that classifies who was seen to have the event by five years.

# %%
patients = Simulator().sample(n_synthetic, seed)
person = np.arange(n_synthetic).repeat(3)
tripled = patients.take(person)


def fit_and_predict(name, X, y, X_test):
    if name != "Random forest":
        return risk(make_method(name, seed).fit(X, y), X_test)
    had = (y["event"] == 1) & (y["duration"] <= horizon)
    return RandomForestClassifier(random_state=seed).fit(X, had).predict_proba(X_test)[:, 1]


def cross_validate(name, X, y, folds, choose=lambda X, y: X.columns):
    risks = np.empty(len(X))
    for train, test in folds:
        X_train, y_train = X.iloc[train], y.iloc[train]
        used = choose(X_train, y_train)
        risks[test] = fit_and_predict(name, X_train[used], y_train, X.iloc[test][used])
    return metrics.harrell_c(risks, y["duration"], y["event"], horizon).value


# %%
splits = {
    "Split by row": list(KFold(3, shuffle=True, random_state=seed).split(person)),
    "Split by person": list(GroupKFold(3).split(person, groups=person)),
}
found = {
    split: {
        name: cross_validate(name, tripled.X, tripled.y, folds)
        for name in [*methods, "Random forest"]
    }
    for split, folds in splits.items()
}

# %% tags=["prose"]
found = table(
    pd.DataFrame(found).rename(index=style.NAMES),
    f"Cross-validated Harrell's C in {n_synthetic} synthetic patients, each entered three times.",
)
by_row, by_person = found["Split by row"], found["Split by person"]
claim(
    (by_row - by_person).drop("Random forest").abs().max() < 0.05
    and by_row["Random forest"] > by_row[ours] + 0.1
    and by_person["Random forest"] < by_person[ours] - 0.01,
    """Split by row, the forest seems to win by a distance. On strangers it is behind. Our two
    models are penalised and remember little, so the leak does more than flatter: it picks the wrong
    winner.""",
)

# %% [markdown]
# A fit makes splits of its own, to choose its penalties and to stop its networks, and copies would
# fool those too. So each of our fits first merges identical rows into one, which carries the weight
# of them all. A study does the same before it draws its folds. Only a split that you make yourself,
# as we just did, needs your care.
#
# ### Bootstrapping a model
#
# A **bootstrap** sample draws people with replacement, so it is full of copies by design. Once they
# are merged, it is simply the cohort with weights of 1, 2, 3 and so on, less those who were not
# drawn. Refitting to such samples shows how much a patient's risk owes to who happened to be in the
# cohort.

# %%
new = Simulator().sample(200, seed + 1).X
original = make_method("misscvae", seed).fit(patients.X, patients.y)
rng, refitted = np.random.default_rng(seed), []
for _ in range(n_bootstrap):
    drawn = rng.integers(n_synthetic, size=n_synthetic)
    refit = make_method("misscvae", seed).fit(patients.X.iloc[drawn], patients.y.iloc[drawn])
    refitted.append(risk(refit, new))

# %% tags=["plot"]
refitted, risks = np.array(refitted), risk(original, new)
low, high = (end[:, 0] for end in original.predict_interval(new, [horizon]))
shown, places = np.argsort(risks)[12::25], np.arange(1, 9)
fig, ax = plt.subplots(figsize=(5.6, 3.5))
dots = np.tile(places + 0.15, n_bootstrap), 100 * refitted[:, shown].ravel()
ax.plot(*dots, ".", color=style.GREY, alpha=0.6, label="Refits to bootstrap samples")
ends = 100 * np.array([risks - low, high - risks])[:, shown]
look = {"fmt": "D", "color": style.COLOURS["misscvae"], "label": "Original fit, with 95% interval"}
ax.errorbar(places - 0.15, 100 * risks[shown], ends, **look)
ax.set(xlabel="New patient, in order of risk", ylabel="Five-year risk (%)", ylim=(0, None))
ax.legend(fontsize=10)
figure(
    fig,
    caption=f"Eight synthetic patients' risks, from a model of only {n_synthetic} people.",
    alt="For each patient, a column of bootstrap risks beside an interval of similar length.",
)
ratio = np.median(2 * 1.96 * refitted.std(axis=0, ddof=1) / (high - low))
claim(
    refit.n_copies_ == n_synthetic - len(set(drawn)) and 0.5 < ratio < 1.5,
    f"""The last sample had {refit.n_copies_} copies, and its fit merged them all. For a typical
    patient, the bootstrap's interval is {ratio:.1f} times as wide as the model's own. For limits
    that you mean to publish, take a few hundred samples.""",
)

# %% [markdown]
# ### Two tables that stop a fit
#
# Rows from a person's several visits leak as copies do, but they differ, so they cannot be merged.
# Here we stack each person's record at the index and four years on.

# %%
four_years_on = load_nafld("death", later_days=1461)
visits = pd.concat([cohort.table, four_years_on.table])[[cohort.id, *X, *y]]
visits["duration"] /= 365.25
visits.to_csv(terminal.folder / "visits.csv", index=False)
on_visits = terminal.misscvae(f"fit visits.csv --id {cohort.id} {options}", fails=True)

# %% [markdown]
# The other table uses age as the time scale, so that a person's duration is their age at exit.
# Someone who entered at 70 could not have been seen to die at 60, yet the model would count those
# years as survived. This is **delayed entry**, or left truncation.

# %%
by_age = X.join(y).assign(duration=X["age"] + y["duration"])
by_age.to_csv(terminal.folder / "by_age.csv", index=False)
on_ages = terminal.misscvae(f"fit by_age.csv {options}", fails=True)

# %% tags=["prose"]
claim(
    "one row per person" in on_visits and "time since entry" in on_ages,
    """Both remedies lead to the same table: one row for each person, with time counted from entry
    and age as a predictor. The later visits still have a use, which we come to next.""",
)

# %% [markdown]
# ## Later consultations
#
# A model is built from each person's record on one day, their index date. It is then used whenever
# they consult. To test that use, pick a later day, keep those who are still free of the outcome,
# build their rows again from what was known by then, and restart the clock. This is called
# **landmarking**, and the day is a *landmark*.
#
# Landmarking needs dated records, which NAFLD has. We run one study of a first cardiovascular
# event, with death competing, and read its report for the rest of the chapter. We ask for three
# landmarks and a short list. We also add a candidate predictor, `days_since` the last HDL
# cholesterol result, since an old result may say less than a fresh one. Few folds and refits keep
# the run short. In a real study, leave those two at their defaults.

# %%
study_file = write_nafld(terminal.folder / "nafld", "cardiovascular")
settings = yaml.safe_load(study_file.read_text(encoding="utf-8"))
settings["predictors"]["derived"] = {
    "hdl_age": {"of": "hdl", "summary": "days_since", "window_days": [-3650, 0]}
}
settings["analysis"] = {
    "horizons": ["5 years"],
    "later": ["2 years", "4 years", "6 years"],
    "at_most": 6,
    "always_keep": ["age", "sex"],
    "keep_practices_together": True,  # here, a "practice" is a matched set
    "folds": 3,
    "stability_refits": 5,
}
study_file.write_text(yaml.safe_dump(settings, sort_keys=False), encoding="utf-8")
with capture_output():  # of its progress
    release = Release(run_study(study_file, jobs=1))

# %% tags=["prose"]
study = Workspace(study_file)
days = {"At the index": study.cohort.table}
days |= {day.since.label: day.table for day in study.consultations}
records = {
    day: {
        "People": len(rows),
        "Mean age": rows["age"].mean(),
        "Diabetes (%)": 100 * rows["diabetes"].mean(),
        "HDL in the last ten years (%)": 100 * rows["hdl_age"].notna().mean(),
        "Median days since that HDL": rows["hdl_age"].median(),
    }
    for day, rows in days.items()
}
records = table(pd.DataFrame(records), "Those still at risk on each day.", digits=0)
growth = records["6 years"] / records["At the index"]
claim(
    growth["People"] < 0.6 and (growth.drop("People") > 1.05).all(),
    """After six years the people who remain are older, and more have diabetes. More have had their
    HDL measured, but the typical result is staler. The model never trained on these records.""",
)

# %% [markdown]
# Each later row is predicted by the fold that never saw that person. Here is the figure from the
# study's own report.

# %% tags=["prose"]
release.figure(
    "later_plot",
    caption="Performance at the index and at each landmark, with 95% intervals. An O/E under 1 "
    "means that the risks are too high, and a slope under 1 that they are too extreme.",
    alt="For both models, concordance, O/E and the calibration slope all fall as time passes.",
)
later = release.numbers("later").set_index(["Method", "Time since index"])
(first, *_, last), cox = (row for _, row in later.loc[ours].iterrows()), later.loc["Spline Cox"]
claim(
    abs(first["O/E"] - 1) < 0.05 and last["O/E, upper"] < 0.9,
    f"""Had we validated only at the index, as is usual, we should have reported an O/E of
    {first["O/E"]:.2f} and been content. Six years on, the model expects {last["Expected"]:.1f}
    events per 100 people in the next five years, and {last["Observed"]:.1f} occur. O/E is
    {last["O/E"]:.2f} ({last["O/E, lower"]:.2f} to {last["O/E, upper"]:.2f}).""",
)
c = "Uno's C"
claim(
    last[c] < first[c] - 0.02 and (cox["O/E"] - later.loc[ours, "O/E"]).abs().max() < 0.05,
    f"""C also falls, from {first[c]:.2f} to {last[c]:.2f}. Spline Cox drifts just as far, so the
    fault does not lie in the kind of model.""",
)

# %% [markdown]
# The figure does not say why. Later landmarks are also later calendar years, in which care may have
# improved. And an index date often falls at a diagnosis, when a person may be less well than usual.
# Whatever the cause, these risks should be [recalibrated](23_your_own_extract.ipynb) before they
# are quoted at a later review.
#
# ## A short list
#
# A calculator with six boxes is likelier to be used than one with forty. `at_most` gets there by
# **forward selection**: starting from the predictors under `always_keep`, it adds whichever most
# improves a Cox model's AIC, until the list is full. A test and its blank count as one predictor.
#
# The tempting way to validate a list is to choose it from everyone, and then cross-validate the
# model. But the test folds have then helped to choose. To see the harm, we give our synthetic
# patients 200 markers that are pure noise, and keep the best six.

# %%
noise = pd.DataFrame(np.random.default_rng(seed).normal(size=(n_synthetic, 200))).add_prefix("m")
folds = list(KFold(3, shuffle=True, random_state=seed).split(noise))


def best_six(X, y):
    return short_list(X, y, at_most=6)


outside = cross_validate("spline_cox", noise[best_six(noise, patients.y)], patients.y, folds)
inside = cross_validate("spline_cox", noise, patients.y, folds, choose=best_six)

# %% tags=["prose"]
claim(
    outside > 0.58 and abs(inside - 0.5) < 0.06,
    f"""Chosen outside the folds, six useless markers have a "cross-validated" C of {outside:.2f}.
    Chosen afresh inside each fold, they score {inside:.2f}, about what a coin would. Selection is
    part of fitting, so a study repeats it in every fold.""",
)

# %% [markdown]
# Back in the real study, the report shows what the short list costs. It repeats the whole
# cross-validation for lists of other lengths.

# %% tags=["prose"]
release.figure(
    "lengths",
    caption="Cross-validated scores against the number of predictors, with 95% bands. The dashed "
    "line is our six. The scaled Brier score is the share of squared error that the model removes.",
    alt="Both scores rise from two predictors to about five, and are then flat.",
)
lengths = release.numbers("lengths").set_index("Predictors")
gap = lengths["Uno's C, less that of all"]
claim(
    gap[2] < -0.015 and abs(gap[6]) < 0.005,
    f"""Age and sex alone give a C of {lengths.loc[2, c]:.3f}. Six predictors give
    {lengths.loc[6, c]:.3f}, and all {lengths.index.max()} give {lengths[c].iloc[-1]:.3f}. In this
    cohort the short list costs nothing that we can measure.""",
)

# %% [markdown]
# That does not make these six the right six. The report also counts how often each was chosen,
# which is called its **inclusion frequency**.

# %% tags=["prose"]
chosen = table(
    release.numbers("chosen").set_index("Predictor"),
    """How often each predictor was chosen, in the folds and in random halves of the cohort. The
    other candidates never were. SBP is systolic blood pressure, and Afib atrial fibrillation.""",
)
free = chosen.drop(["Age", "Sex"])
halves = free["Refits to a half"].str.split(" of ", expand=True).astype(int)
is_steady, is_final = halves[0] == halves[1], free["Order in the final list"] != "Not chosen"
claim(
    is_steady["Diabetes"]
    and not is_steady[is_final].all()
    and not is_final.all()
    and not free.index[is_final].str.contains("HDL").any(),
    """Diabetes is chosen every time, but the last places change hands. Another cohort would give
    another list that predicts about as well, so being left out is no evidence that a predictor is
    unimportant. Our own idea, the age of the HDL result, did not earn a place.""",
)

# %% [markdown]
# ## The shape of each effect
#
# A paper often describes each predictor by one hazard ratio, such as that between its upper and
# lower quartiles. Our report has such a table too.

# %% tags=["prose"]
ratios = release.numbers("hazard_ratios")
sbp = ratios[ratios["Predictor"].str.startswith("SBP")].iloc[0]
lower, upper = sbp["Hazard ratio, lower"], sbp["Hazard ratio, upper"]
claim(
    lower < 1.02 and upper > 1.1,
    f"""For a blood pressure of {sbp["Change"]} mmHg, the ratio is {sbp["Hazard ratio"]:.2f}
    ({lower:.2f} to {upper:.2f}). From that alone, you might wonder why it made the list.""",
)

# %% [markdown]
# One contrast cannot show what a blank means, and it can hide a U shape (exercise 3). So the report
# gives everyone the same value of a predictor, leaves the rest of their record alone, and averages
# their predicted risks. Doing so for value after value traces the **standardised risk**, which
# machine learning calls *partial dependence*.

# %% tags=["prose"]
release.figure(
    "shapes",
    caption="Standardised five-year risks, with 95% intervals. Each panel is of the people who "
    "have that predictor recorded, and “Not recorded” is those same people with it blanked.",
    alt="A panel for each predictor. Risk climbs steeply with age and gently with blood pressure, "
    "and is lowest where blood pressure is not recorded. The two models nearly coincide.",
)
shapes = release.numbers("shapes")
pressure = shapes[shapes["Predictor"].str.startswith("SBP")]
blank, measured = pressure[ours].iloc[-1], pressure[ours].iloc[:-1]
claim(
    pressure["Level"].iloc[-1] == "Not recorded" and blank < measured.min() - 0.3,
    f"""Across the recorded blood pressures, risk runs from {measured.min():.1f} to
    {measured.max():.1f} per 100. With none recorded it is {blank:.1f}, lower than at any of them.
    Much of what this predictor tells us is that someone chose to measure it. That is [informative
    missingness](02_informative_missingness.ipynb), and it would not carry over to a clinic that
    measures everyone.""",
)
claim(
    np.log(shapes[ours] / shapes["Spline Cox"]).abs().median() < 0.06,
    """The two models draw much the same shapes. Where they part, or where a slope has the wrong
    sign, look for a coding error or for two predictors that measure one thing. None of these curves
    is the effect of a treatment.""",
)

# %% [markdown]
# ### Net benefit, with its interval
#
# Last, would the model improve a decision? [Net benefit](24_a_whole_study.ipynb) counts the people
# rightly treated, less those treated needlessly, at the exchange rate that a threshold of risk
# implies. It is an estimate like any other, so the report gives it an interval.

# %% tags=["prose"]
release.figure(
    "decision_curves",
    caption="Decision curves at the index. The band is our default's 95% interval.",
    alt="Both models lie on one falling curve, above treating everyone and treating nobody.",
)
at_ten = release.numbers("decision_curves").query("Threshold == 10").set_index("Line")
benefit, lower, upper = at_ten.loc[ours].filter(like="Net benefit")
rival = at_ten.loc["Spline Cox", "Net benefit"]
claim(
    lower > 0.5 and at_ten.loc["Treat all", "Net benefit"] < 0 and abs(benefit - rival) < 0.15,
    f"""At a threshold of 10%, using our default is worth {benefit:.2f} ({lower:.2f} to {upper:.2f})
    rightly treated people per 100, which clearly beats treating everyone or nobody. Spline Cox is
    worth {rival:.2f}. There is little to choose between them, and the Cox model is the simpler to
    publish.""",
)

# %% [markdown]
# ## Summary
#
# - A sample that favours cases needs weights. Without them its risks are far too high, and the C
#   statistic gives no warning.
# - Split by person. Our fits and studies turn copies into weights, so a model can be bootstrapped.
# - Develop on one row for each person, and validate at the later dates when the model will be used.
# - Choose predictors inside the folds, and report how often each was chosen.
# - Draw each effect, with its blank, before you summarise it by one ratio.
#
# [The reference page](../book/reference/designs.md) gives the rules for each design.
#
# ## Exercises
#
# **1.** You have only the case-cohort sample, and check the unweighted model against it. What O/E
# do you find, without and with weights in the validation?

# %% tags=["solution"]
unweighted = risk(models[style.NAMES["misscvae"], "Sample, unweighted"], X[kept])
given = unweighted, y["duration"][kept], y["event"][kept], horizon
plain, weighted = (metrics.calibration(*given, sample_weight=w).ratio.value for w in (None, weight))
claim(
    abs(plain - 1) < 0.1 and weighted < 0.4,
    f"""Without weights O/E is {plain:.2f}, since the validation repeats the model's mistake. With
    them it is {weighted:.2f}. The weights must reach the scores as well as the fit.""",
)

# %% [markdown]
# **2.** Does a model of death also drift? Fit spline Cox to half of the matched sets at the index,
# and score the other half at the index and four years on.

# %% tags=["solution"]
in_training = cohort.table[cohort.practice].astype(float) % 2 == 0
half = make_method("spline_cox", seed).fit(X[in_training], y[in_training])
drift = []
for day in cohort, four_years_on:
    rows = day.table[day.table[day.practice].astype(float) % 2 == 1]
    given = risk(half, rows[X.columns]), rows["duration"] / 365.25, rows["event"], horizon
    drift.append(metrics.calibration(*given).ratio)
at_index, afterwards = (f"{e.value:.2f} ({e.low:.2f} to {e.high:.2f})" for e in drift)
claim(
    all(e.low < 0.98 and e.high > 1.02 for e in drift),
    f"""Not clearly. O/E is {at_index} at the index, and {afterwards} four years on. Drift depends
    on the outcome as well as the cohort, so each model needs its own check.""",
)

# %% [markdown]
# **3.** Trace the standardised risk of death against BMI, with the whole cohort's models from the
# first section. What would a contrast between the quartiles of BMI miss?

# %% tags=["solution"]
weighed = X.dropna(subset="bmi").sample(500, random_state=seed)
quartiles = list(X["bmi"].quantile([0.25, 0.75]).round())
curves = {
    label: {
        f"{bmi:.0f}": 100 * risk(model.trusting("bmi"), weighed.assign(bmi=bmi)).mean()
        for bmi in sorted([19, *quartiles, 29, 45])
    }
    for (label, design), model in models.items()
    if design == "Whole cohort"
}
curves = table(pd.DataFrame(curves).T, "Five-year risk of death (%), by BMI in kg/m².", digits=1)
thinnest, lower, middle, upper, heaviest = (risks for _, risks in curves.items())
claim(
    ((upper / lower - 1).abs() < 0.15).all()
    and (thinnest > 1.5 * middle).all()
    and (heaviest > 1.15 * middle).all(),
    f"""It would miss a U shape. Risk is much the same at the quartiles, {lower.name} and
    {upper.name}, and higher at both ends. In our default it is {thinnest[ours]:.0f}% at a BMI of
    {thinnest.name}, against {middle[ours]:.0f}% at {middle.name}.""",
)
