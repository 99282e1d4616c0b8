# %% [markdown]
# # The default model
#
# **Question.** Testing the paper's model showed that it reads the mask well, but does no better
# than a Cox model with missing indicators. What should a reader deploy, and how does that model
# work?
#
# **Answer.** `MissCVAE()` keeps the paper's idea, that the mask tells us about a hidden state of
# health, and changes the machinery. It takes a linear case of the paper's ELBO for the values,
# whose posterior is exact, and follows it with a hazard regression that chooses its own penalties.
# We build both halves from scratch. Where its assumptions hold, it comes close to the best possible
# prediction, and so does a careful spline Cox model. It is further off where hazards are far from
# linear, and much further where testing habits change.

# %% tags=["parameters"]
n_patients = 10_000
seed = 0

# %%
import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
from lifelines import CoxPHFitter
from sklearn.linear_model import LinearRegression

from companion import RESULTS
from companion.simulations import CROSSING, LEARNERS, mean_over_floor, named, origin
from misscvae_lite import MissCVAE, metrics
from misscvae_lite.report import style
from misscvae_lite.report.notebook import claim, figure, say, source, table
from misscvae_lite.simulation import HORIZON, SCENARIOS, scenario

style.use()

# %% [markdown]
# ## Why it differs from the paper's
#
# Three things that we saw in [the ablations](13_ablations.ipynb) shaped it.
#
# - The paper's model works only when its survival term is multiplied by about 200. The rest of the
#   ELBO then does little, and the model is close to an ordinary network.
# - Its learned encoder is no better than an exact one, which costs nothing to train.
# - A Cox model beats it, because a network must learn from the outcomes even what is plainly
#   linear.
#
# So the default splits the work. Test results are plentiful, and it uses them alone to learn the
# hidden state. Outcomes are scarce, and it spends them on a regression that stays linear until the
# data ask for more. We build it on [scenario A](11_scenarios_a_and_b.ipynb), whose values are
# already standardised. The module first transforms skewed values, and standardises them.

# %%
data = scenario("A", n_patients, seed)
train, test, tests = data.train, data.test, data.test.simulator.tests.index
model = MissCVAE(random_state=seed, verbose=False).fit(train.X, train.y)


def arrays(X):
    """The values with 0 for missing, which are observed, and the mask with a 1 before it."""
    mask = np.column_stack([np.ones(len(X)), X[tests].notna()])
    return X.fillna(0).to_numpy(), X.notna().to_numpy(float), mask


# %% [markdown]
# ## Step 1: a linear case of the ELBO
#
# Take [the paper's model of the values](06_elbo.ipynb), and make three changes. Each network
# becomes a straight line. The mask sets the prior, in place of entering the decoder. And the terms
# for the outcome and for the mask are dropped, since the outcome comes later and the mask is always
# known. A patient has a few hidden factors $z$. The mask $m$ sets what we expect of them before any
# result is back, and each result $x_j$ is a noisy reading of them:
#
# $$
# \begin{aligned}
# z \mid m &\sim \mathcal N\big(\mu,\ \operatorname{diag} v\big), \quad \mu = A m + a \\
# x_j \mid z &\sim \mathcal N\big(w_j^\top z + b_j,\ \sigma_j^2\big).
# \end{aligned}
# $$
#
# This is *factor analysis*, with *loadings* $w_j$, except that the mask steers the prior. The
# module calls the factors $z_x$, and passes the mask through a linear embedding $z_m$ on its way to
# $\mu$. For any encoder $q$, the ELBO is the log-likelihood of the observed values less a gap:
#
# $$
# \begin{aligned}
# \text{ELBO} = {} & \log p(x_{\text{obs}} \mid m) \\
# & - \operatorname{KL}\big(q(z) \,\|\, p(z \mid x_{\text{obs}}, m)\big).
# \end{aligned}
# $$
#
# The paper's model trains a network to make that gap small. Here we can make it zero, and then
# climb the ELBO in two alternating steps. That is the *expectation-maximisation* (EM) algorithm.
#
# ### The E step: the exact encoder
#
# The log of the prior times the likelihood is quadratic in $z$, so the posterior is normal.
# Collecting the terms in $z^2$ gives its precision $P$, and those in $z$ give its mean $\bar z$.
# The sums run over the observed values:
#
# $$
# \begin{aligned}
# P &= \operatorname{diag} v^{-1} + \sum_j \frac{w_j w_j^\top}{\sigma_j^2} \\
# \bar z &= \mu + P^{-1} \sum_j w_j\, \frac{x_j - w_j^\top \mu - b_j}{\sigma_j^2}.
# \end{aligned}
# $$
#
# Each result adds certainty, and pulls the estimate by how much it surprised us. A missing value
# just drops a term from each sum, so the formula serves patterns that training never saw.


# %%
def e_step(x, observed, mask, A, v, W, b, noise):
    """Each patient's posterior mean and covariance, and their values' log-likelihood."""
    prior_mean, weight = mask @ A, observed / noise
    surprise = x - prior_mean @ W.T - b
    precision = np.diag(1 / v) + np.einsum("ij,jk,jl->ikl", weight, W, W)
    covariance, pull = np.linalg.inv(precision), (weight * surprise) @ W
    shift = np.einsum("ikl,il->ik", covariance, pull)

    misfit = (weight * surprise**2).sum(1) - (pull * shift).sum(1)
    spread = observed @ np.log(2 * np.pi * noise) + np.log(np.linalg.det(precision) * v.prod())
    return prior_mean + shift, covariance, -(misfit + spread) / 2


# %% [markdown]
# ### The M step: regressions
#
# If we knew each patient's $z$, the rest would be least squares. We would regress each value on
# $z$, among those who have it, and $z$ on the mask. We know $z$ only up to its posterior, so
# wherever least squares needs $z z^\top$ we use its expectation, $\bar z \bar z^\top + P^{-1}$.
# Leaving out $P^{-1}$ would treat a guess as a measurement.


# %%
def m_step(x, observed, mask, z, covariance):
    A = np.linalg.lstsq(mask, z)[0]
    v = ((z - mask @ A) ** 2).mean(0) + covariance.mean(0).diagonal()

    z = np.column_stack([z, np.ones(len(z))])  # the last coefficient is the offset, b
    squares = np.einsum("ik,il->ikl", z, z) + np.pad(covariance, [(0, 0), (0, 1), (0, 1)])
    products = x.T @ z  # a missing value is 0, and so adds nothing
    slopes = np.linalg.solve(np.tensordot(observed.T, squares, 1), products[..., None])[..., 0]
    noise = ((x**2).sum(0) - (slopes * products).sum(1)) / observed.sum(0)
    return A, v, slopes[:, :-1], slopes[:, -1], noise


# %% [markdown]
# Start from the principal components, and alternate. The module uses as many factors as there are
# components that stand out from chance.

# %%
x, observed, mask = arrays(train.X)
k = model.n_factors_
z = np.linalg.svd(x, full_matrices=False).U[:, :k] * len(x) ** 0.5
covariance, climb = np.zeros((len(x), k, k)), []
for _ in range(30):
    factors = m_step(x, observed, mask, z, covariance)
    z, covariance, log_likelihood = e_step(x, observed, mask, *factors)
    climb.append(log_likelihood.mean())


def inputs(X):
    """What the hazard will see: the factors, the values with each gap filled, and the mask."""
    x, observed, mask = arrays(X)
    z, (_, _, W, b, _) = e_step(x, observed, mask, *factors)[0], factors
    return np.column_stack([z, np.where(observed, x, z @ W.T + b), mask[:, 1:]])


# %% tags=["prose"]
mine, modules = inputs(test.X)[:, :k], model.embed(test.X)[1]
agreement = LinearRegression().fit(mine, modules).score(mine, modules)
claim(
    np.diff(climb).min() > -1e-9 and agreement > 0.98,
    f"""The log-likelihood rises at every step, as EM promises, from {climb[0]:.2f} to
    {climb[-1]:.2f} per patient. Factors are defined only up to a rotation. Allowing for that, our
    {k} explain {agreement:.1%} of the variance of the module's, in new
    patients.""".replace(" -", " −"),
)

# %% [markdown]
# The module adds one safeguard. A high HbA1c often prompts a lipid test. That test then tells us
# nothing new, yet the model would count both as signs of illness. So it regresses each value's
# residual on the mask, and removes any clear association.
#
# Risk need not lie in what predictors share: a genetic score can matter greatly and correlate with
# nothing. That is why `inputs` passes on the values and the mask, as well as the factors. The
# module does the same, and also gives each value of a small score or count a step of its own.

# %% tags=["prose"]
source(MissCVAE.head_inputs)

# %% [markdown]
# **Our default therefore fills missing values with their expectations**, and is not free of
# imputation in the paper's sense. Its expectations depend on the mask, so the untested need not
# resemble the tested.
#
# ## Step 2: a hazard as Poisson counts
#
# Cut follow-up into intervals, and let the hazard be constant within each. For a patient with
# inputs $u$, in interval $\ell$, it is $h_\ell = \exp(\alpha_\ell + \beta^\top u)$. Say that they
# spent a time $e_\ell$ there, and that $d_\ell$ is 1 if their event fell there. [The survival
# likelihood](04_survival_analysis.ipynb) is the log hazard at an event, less the cumulative hazard:
#
# $$
# \log L = \sum_\ell \big(d_\ell \log h_\ell - e_\ell\, h_\ell\big).
# $$
#
# Up to a constant, that is the likelihood of Poisson counts $d_\ell$ with means $e_\ell h_\ell$:
# the person-years regression that epidemiologists know. Its gradient is *observed less expected*
# events, and its curvature weights each patient by their expected events.

# %%
duration, event = train.y.to_numpy().T
knots = np.r_[0, np.quantile(duration[event == 1], np.arange(1, 12) / 12), HORIZON + 0.01]


def time_in_each(times):
    return np.clip(times[:, None] - knots[:-1], 0, np.diff(knots))


exposure, u = time_in_each(duration), inputs(train.X)
events = (np.digitize(duration, knots)[:, None] == np.arange(1, 13)) * event[:, None]


def poisson(alpha, beta):
    """The log-likelihood, its gradient, and its curvature (minus its second derivatives)."""
    log_hazard = alpha + (u @ beta)[:, None]
    expected = exposure * np.exp(log_hazard)
    gradient = np.r_[(events - expected).sum(0), (events - expected).sum(1) @ u]
    across, within = expected.T @ u, u.T * expected.sum(1) @ u
    curvature = np.block([[np.diag(expected.sum(0)), across], [across.T, within]])
    return (events * log_hazard - expected).sum(), gradient, curvature


# %% [markdown]
# ## Step 3: let the data choose the penalty
#
# With many inputs, the coefficients need shrinking. Give each a normal prior with variance
# $\tau^2$. The most probable coefficients are then those of *ridge regression*, with the penalty
# $\sum \beta^2 / 2\tau^2$, and Newton's method finds them in a few steps.
#
# How large should $\tau^2$ be? We could cross-validate. Or we can choose the value under which the
# outcomes are most probable, averaging over all coefficients that the prior allows. That average is
# the *evidence*, or marginal likelihood, and choosing a prior by it is *empirical Bayes*. A mixed
# model finds its variance components in the same way. The average has no formula, but near its peak
# the posterior is almost normal. Treating it as normal is *Laplace's approximation*. With $p$
# coefficients, and $H$ for the curvature including the penalty, it gives, up to a constant:
#
# $$
# \begin{aligned}
# \log \text{evidence} \approx {} & \log L - \frac{\sum \beta^2}{2 \tau^2} \\
# & - \frac{p}{2} \log \tau^2 - \frac12 \log \det H.
# \end{aligned}
# $$


# %%
def ridge(variance):
    """The baseline, the coefficients, their posterior variances, and the log evidence."""
    penalty = np.r_[np.zeros(12), np.full(u.shape[1], 1 / variance)]
    theta = np.r_[np.log(events.sum(0) / exposure.sum(0)), np.zeros(u.shape[1])]
    for _ in range(7):
        log_l, gradient, curvature = poisson(theta[:12], theta[12:])
        H = curvature + np.diag(penalty)
        theta = theta + np.linalg.solve(H, gradient - penalty * theta)
    complexity = u.shape[1] * np.log(variance) + np.linalg.slogdet(H).logabsdet
    evidence = log_l - (penalty @ theta**2 + complexity) / 2
    return theta[:12], theta[12:], np.linalg.inv(H).diagonal()[12:], evidence


# %% [markdown]
# We need not search. Setting the derivative with respect to $\tau^2$ to zero gives a rule that can
# be repeated until it settles. Let $s_j^2$ be a coefficient's posterior variance. Then $1 -
# s_j^2/\tau^2$ is near 1 if the data determine that coefficient, and near 0 if only the prior does.
# The rule is: *the variance is the sum of the squared coefficients, over the number that the data
# determine.*

# %%
variance = 1.0
for _ in range(6):
    alpha, beta, doubt, evidence = ridge(variance)
    variance = (beta**2).sum() / (1 - doubt / variance).sum()

# %% tags=["plot"]
grid = variance * np.logspace(-1.2, 2, 17)
searched = np.array([ridge(each)[3] for each in grid])
fig, ax = plt.subplots(figsize=(5.2, 3.2))
ax.semilogx(grid**0.5, searched - evidence, label="A search")
ax.plot(variance**0.5, 0, "D", color=style.VERMILION, label="The rule")
ax.set(xlabel="The prior's standard deviation, τ", ylabel="Log evidence, less its peak")
ax.legend(fontsize=10)
figure(
    fig,
    caption="Too narrow a prior cannot fit the outcomes. Too wide a prior wastes its probability "
    "on coefficients that do not fit them either.",
    alt="A curve with one peak, on which the value from the rule sits.",
)

# %% [markdown]
# Now check the listing twice. With next to no penalty it should agree with an ordinary Cox model on
# the same inputs. And as a whole it should predict about as well as the module.

# %%
columns = pd.DataFrame(u[:, k:]).assign(duration=duration, event=event)  # the factors repeat these
cox = CoxPHFitter().fit(columns, "duration", "event")
same = np.corrcoef(cox.predict_log_partial_hazard(columns), u @ ridge(100)[1])[0, 1]

times = np.linspace(0, HORIZON, 41)
cumulative = np.outer(np.exp(inputs(test.X) @ beta), time_in_each(times) @ np.exp(alpha))
curves = np.exp(-cumulative), model.predict_survival_function(test.X, times), data.floor(times)
truth = test.true_survival(times)
listing, module, floor = (metrics.integrated_squared_error(s, truth, times) for s in curves)

# %% tags=["prose"]
claim(
    searched.max() < evidence + 0.05 and same > 0.999 and abs(listing / module - 1) < 0.06,
    f"""The rule finds the peak. The unpenalised scores have a correlation of {same:.4f} with those
    of lifelines. And these few dozen lines have {listing / floor:.2f} times the least possible
    error, where the module has {module / floor:.2f}.""",
)

# %% [markdown]
# ## What the module adds
#
# Scenario A is linear, so that was all that it needed. Real hazards need more.
#
# - **More terms.** A *hinge*, $\max(0, u - c)$, lets an effect bend at $c$, as in a linear spline.
#   Products let the strongest inputs interact. An effect may also drift with time, or be strong at
#   first and soon fade, as after surgery.
# - **More penalties.** Our listing has one $\tau^2$. The module has one for each kind of term,
#   scaled for each predictor, and finds them all by the same rule. So curves are kept only where
#   the data show some, and a useless predictor loses its slope and its curve together.
# - **Five small networks**, to catch what no term foresaw. Each holds out a different fifth of the
#   patients. The final log hazard is a mean of the regression's and theirs, in which they gain a
#   share as far as they improve on it in the patients whom they held out.
# - **A ceiling.** Several extreme results can add up to a hazard that no patient ever had. So
#   nobody's is taken to be above that of the few highest in training.
# - **Short cuts for large cohorts.** Newton's method needs the exact gradient, but only a rough
#   curvature. So above 60,000 patients it takes its start and its curvature from
#   [samples](../book/reference/large_studies.md#where-a-sample-is-used), and still reaches the
#   maximum of everyone's penalised likelihood.
#
# $H^{-1}$, which the rule needed anyway, also gives [each patient's
# interval](19_what_drives_predictions.ipynb). And with the old model as the prior, the same
# regression [updates it at a new site](21_new_site.ipynb).

# %% [markdown]
# ## How well it does
#
# The score is the integrated squared error (ISE) against the true curves, divided by that of [the
# Bayes floor](07_simulator.ipynb), so the best possible is 1. The rival to beat is spline Cox, with
# the same transform of skewed values, regression imputation, indicators and a tuned ridge penalty.
#
# Scenarios A to E draw normal values from two hidden factors, which is our default's own model.
# Three more each break one assumption: their values are skewed, or an earlier result triggers a
# test, or a test is done because its own value is abnormal. A fourth is built to be unlike our
# model in every way. Like primary care, it has flags, categories and counts, many factors that act
# non-linearly, and panels of tests.


# %%
def stored(name):
    return pd.read_csv(RESULTS / f"{name}.csv")


simulation, shift = stored("simulation"), stored("shift")
same_patients = simulation.query("scenario == 'A' and method == 'floor'")
reversal = pd.concat([shift.query("shift == 3"), same_patients]).assign(scenario="reversal")
others = stored("other_scenarios"), stored("primary_care")
ratio = mean_over_floor(pd.concat([simulation, *others, reversal]))

# %% tags=["prose"]
rows = {
    "A": "Baseline (A)",
    "B": "Unseen patterns (B)",
    "D": "Non-linear (D)",
    "E": "50 predictors (E)",
    "skewed": "Skewed values",
    "triggered": "Triggered tests",
    "own_value": "Tested if abnormal",
    "primary_care": "Like primary care",
    "C": "Testing shifts (C)",
    "reversal": "Testing reverses",
}

# %% tags=["plot"]
fig, ax = plt.subplots(figsize=(4.4, 5.2))
for step, method in enumerate(["misscvae_paper", "spline_cox", "misscvae"], start=-1):
    look = style.point(method, marker="osD"[step + 1])
    ax.plot(ratio.loc[method, list(rows)], np.arange(len(rows)) + step / 4, **look)
ax.axvline(1, color=style.BLACK, linestyle="--", linewidth=1)
ax.set_yticks(range(len(rows)), rows.values())
ax.set_yticks(np.arange(len(rows)) + 0.5, minor=True)
ax.set(xscale="log", xlabel="Error over the best possible", ylim=(len(rows) - 0.5, -0.5))
ax.set_xticks([1, 1.2, 1.5, 2, 2.5], ["1", "1.2", "1.5", "2", "2.5"])
ax.set_xticks([], minor=True)
ax.tick_params(axis="y", which="both", length=0)
ax.grid(axis="y", visible=False)
ax.grid(axis="y", which="minor")
fig.legend(loc="outside upper center", fontsize=10, labelspacing=0.2)
figure(
    fig,
    caption="Where testing habits hold, our default is the nearest to the floor, or level with "
    "spline Cox. Where they change, all three suffer. Synthetic data; means over five seeds.",
    alt="Error over the floor in ten scenarios. The default MissCVAE is near it in most, with "
    "spline Cox close wherever hazards are linear. When testing reverses, all are far from the "
    "floor.",
)
say(origin(RESULTS / "simulation.csv"))

# %% tags=["prose"]
ours, steady = ratio.loc["misscvae"], ["A", "B", "D", "E", "skewed", "triggered", "own_value"]
spline, best = ratio.loc["spline_cox"], ratio.drop("misscvae").min()
claim(
    (ours - best)[steady].drop("D").abs().max() < 0.02
    and ratio["triggered"].idxmin() != "misscvae",
    f"""Our default is at {ours["A"]:.3f} in scenario A, {ours["skewed"]:.3f} with skewed values and
    {ours["D"]:.3f} in scenario D, against {spline["A"]:.3f}, {spline["skewed"]:.3f} and
    {spline["D"]:.3f} for spline Cox. Where habits hold and hazards are linear, the best
    [rival](10_baselines.ipynb) is always within 0.02 of it. With triggered tests one is ahead, at
    {best["triggered"]:.3f} to our {ours["triggered"]:.3f}.""",
)

# %% [markdown]
# Spline Cox has no interactions, so its distance from our default in scenario D says little about
# either way of handling gaps. Fairer rivals there are those that can learn an interaction. One is
# a plain piecewise network with indicators.

# %% tags=["prose"]
flexible = ["misscvae", "mim_improved", "misscvae_paper", "survival_boost", "boosted_hazards"]
curved = named(ratio.loc[[*flexible, "spline_cox"], ["D", "primary_care"]]).rename(columns=rows)
curved = table(curved, "ISE over the floor, where hazards are not linear.", digits=2)

# %% tags=["prose"]
in_d, care = curved["Non-linear (D)"], curved["Like primary care"]
network, default = in_d["Indicators, then piecewise network"], in_d["MissCVAE (default)"]
claim(
    abs(network - default) < 0.1 and care.idxmin() == "MissCVAE (default)",
    f"""In scenario D, that plain network ({network:.2f}) nearly matches our default
    ({default:.2f}). In the imitation of primary care our default leads, with {care.min():.2f}
    against the next best's {care.nsmallest(2).iloc[1]:.2f}, but it is well short of the floor.""",
)

# %% [markdown]
# ## Which part gives the gain?
#
# A method is a way of handling missing values followed by a learner. Crossing the two, on 20,000
# patients, shows what each is worth. "Our network" is our default's *head*: the hazard regression,
# averaged with its five networks.

# %% tags=["plot"]
crossed = mean_over_floor(stored("crossing"))
grids = {}
for name in ("A", "D"):
    grid = {way: crossed.loc[list(methods), name].to_numpy() for way, methods in CROSSING.items()}
    grid["Exact encoder (our default)"] = [np.nan, np.nan, crossed.loc["misscvae", name]]
    grids[name] = table(
        pd.DataFrame(grid, index=LEARNERS).T.rename_axis("Missing values"),
        f"ISE over the floor in scenario {name} ({SCENARIOS[name].lower()}).",
    )

# %% tags=["prose"]
a, d = (grids[name].loc["Imputation + indicators"] for name in "AD")
by_mask = grids["A"].loc["Regression imputation", "Cox"] - a["Cox"]
by_learner = d["Cox"] - d["Our network"]
with_head = pd.DataFrame({name: grids[name]["Our network"] for name in "AD"})
by_encoder = with_head.loc["Imputation + indicators"] - with_head.loc["Exact encoder (our default)"]
claim(
    min(by_mask, by_learner) > 5 * by_encoder.abs().max() and np.ptp(a) < 0.03,
    f"""In scenario A, adding indicators to Cox takes {by_mask:.2f} off the ratio, and the learner
    then hardly matters. In scenario D, replacing Cox by our head takes off {by_learner:.2f}. The
    exact encoder takes off only a further {by_encoder["A"]:.2f} and {by_encoder["D"]:.2f}.""",
)

# %% [markdown]
# The encoder thus adds little accuracy to a good imputer with indicators. Its worth is that testing
# habits live in one place, the prior, which [a new site can refit](21_new_site.ipynb). We can also
# undo our choices one at a time. "Fixed penalties" is `head="piecewise"`, and "joint training" also
# trains the encoder with that head, as the paper does.

# %% tags=["plot"]
variants = stored("ablations").query("method == 'misscvae'")
ise = variants.pivot_table("ise", "variant", "scenario", sort=False)
ise = ise.drop(["embedding alone, exact encoder", "embedding alone, learned encoder"])
change = (ise.drop("unchanged") / ise.loc["unchanged"] - 1).rename(
    index=lambda v: v[0].upper() + v[1:]
)
rise = table(
    change.rename_axis(index="Change", columns=None).rename(columns={"skewed": "Skewed"}),
    "The rise in ISE, by scenario.",
    formats=dict.fromkeys(["A", "D", "E", "Skewed"], "{:+z.1%}"),
)

# %% tags=["prose"]
claim(
    rise.loc["No transform", "Skewed"] > 0.05
    and rise.loc["No path from the values"].min() > 0.1
    and rise.loc[["No direct path from the mask", "Joint training"]].abs().max(axis=None) < 0.03,
    """The transform and the path from the values matter greatly. Joint training with fixed
    penalties does nearly as well at this size, though it cannot adapt. The mask's direct path adds
    little, since here the prior carries what the mask says.""",
)

# %% [markdown]
# We keep that path because it helped on real cohorts, where a test can mark a treatment.
#
# ## Wide, small and rare
#
# Penalties matter most where there is little to learn from. Here are three such tables: 1,000
# patients; 10,000 patients with 300 useless predictors; and about 35 events in 20,000 patients.

# %% tags=["plot"]
runs, cases = stored("hard_tables"), {"small": "Small", "wide": "Wide", "rare": "Rare"}
hard = mean_over_floor(runs, "case")
risks = runs.query("method != 'floor'").groupby(["method", "case"], sort=False)
level = (risks["mean_risk"].mean() / risks["true_risk"].mean()).unstack().reindex_like(hard)
hard = table(named(hard).rename(columns=cases), "ISE over the floor.", digits=2)

# %% tags=["prose"]
claim(
    (hard.loc["MissCVAE (default)"] < hard.loc["Cox with indicators"]).all(),
    "Our default's error is below that of ridge Cox with indicators on all three.",
)

# %% tags=["plot"]
level = table(named(level).rename(columns=cases), "Mean risk over the true mean risk.", digits=2)

# %% tags=["prose"]
claim(
    (level.loc["MissCVAE (default)"] - 1).abs().max() < 0.05,
    "Our default's mean risk is within 5% of the truth on all three.",
)

# %% [markdown]
# Our default had more tuning than its rivals: about a hundred settings, tried on seeds that the
# book does not report and on some of [the real cohorts](20_real_cohorts.ipynb). On real data its
# lead is much smaller.
#
# ## Summary
#
# - Our default starts from a linear case of the paper's ELBO: factor analysis, steered by the mask.
#   Its encoder is exact, EM fits it, and it fills missing values with their expectations.
# - Its hazard is a Poisson regression, whose penalties maximise the evidence, averaged with small
#   networks.
# - Most of its gain comes from using the mask and from the head, which other methods could borrow.
#
# ## Exercises
#
# **1.** Treat the guess as a measurement: run EM with the posterior covariance set to zero in the M
# step. What happens to the log-likelihood?

# %% tags=["solution"]
guess = z
for _ in range(30):
    careless = m_step(x, observed, mask, guess, 0 * covariance)
    guess, _, log_likelihood = e_step(x, observed, mask, *careless)
claim(
    log_likelihood.mean() < climb[-1] - 0.05,
    f"""It ends {climb[-1] - log_likelihood.mean():.2f} lower per patient. Posterior means vary less
    than the factors themselves, so each round shrinks the prior's variance, and overstates what is
    known.""",
)

# %% [markdown]
# **2.** Does $z_x$ find hidden health, which the model never saw? Regress the simulator's health on
# it, and on the mean-imputed values.


# %% tags=["solution"]
def explained(inputs):
    health = data.test.latent["health"]
    return LinearRegression().fit(inputs, health).score(inputs, health)


embedded, imputed = explained(model.embed(data.test.X)[1]), explained(data.test.X.fillna(0))
claim(
    embedded > imputed,
    f"""The embedding explains {embedded:.0%} of its variance, and the values {imputed:.0%}. Unlike
    them, it has read the mask.""",
)
