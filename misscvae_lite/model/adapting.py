"""Learning again what a missing value means, from a new site's predictors alone.

The assumption is that the sites differ in who is tested, and perhaps in how ill their patients are,
but not in how results follow the hidden state z_x. Then only the prior p(z_x | mask) has to change.
"""

import copy

import torch
from torch import Tensor

from . import constants
from .constants import MAX_MISFIT, MIN_RECORDS
from .encoding import Columns
from .factor import StagedFactors
from .factor_em import learn_prompts, ridge
from .history import Adaptation
from .records import Records
from .weighting import as_kept, count, mean, total, weighted

ADAPTED = "The model has learned what a missing value means at this site."
NOTHING_MISSING = "No predictor had missing values in training, so there is nothing to adapt."
TOO_FEW = f"Adapting needs at least {MIN_RECORDS} records, so the model is unchanged."
TOO_LITTLE_KNOWN = (
    "Too much of these records is unknown to show how this site tests, so the model is unchanged."
)
NO_NEED = "Missing values mean much the same here as in training, so the model is unchanged."
UNSAFE = (
    "The results of {names} differ from those in training in a way that neither testing habits nor "
    "sicker patients explain. A test may depend on its own value at one site only, or be measured "
    "differently. Adapting would be unsafe, so the model is unchanged: validate it with outcomes."
)


def adapt(
    factors: StagedFactors, columns: Columns, sample: Records, n: int, share_drawn: float
) -> tuple[StagedFactors, Adaptation]:
    """The factor model for a site of `n` records, given a sample of them, and what was done.

    `share_drawn` of their entries were unknown. A draw is no evidence of the site's habits.
    """
    if not any(column.has_gaps for column in columns.columns):
        return factors, Adaptation(False, NOTHING_MISSING, n)
    if n < MIN_RECORDS:
        return factors, Adaptation(False, TOO_FEW, n)
    if share_drawn > constants.MOST_DRAWN:
        return factors, Adaptation(False, TOO_LITTLE_KNOWN, n)
    old, rows = copy.deepcopy(factors).cpu().float(), sample.to("cpu")
    misfit, names = find_misfit(old, columns, rows)
    if misfit > MAX_MISFIT:
        return factors, Adaptation(False, UNSAFE.format(names=names), n, misfit)
    new = relearn(old, rows)
    by_chance = (rows.m.shape[1] + 2) * old.value_vae.loadings.shape[1]  # what was refitted
    if _gain(old, new, rows) < by_chance:
        return factors, Adaptation(False, NO_NEED, n, misfit)
    new.mask_weight *= _meaning_kept(rows, old.slopes(), new.slopes())
    # A site that tests less is not healthier for that alone.
    new.usual_mask = as_kept(mean(rows.m, rows.weight), rows.weight)
    return new.to(factors.usual_mask), Adaptation(True, ADAPTED, n, misfit)


def relearn(factors: StagedFactors, rows: Records, offsets: Tensor | None = None) -> StagedFactors:
    """A copy with its prior fitted to the rows, by expectation-maximisation.

    The new effect of the mask is a multiple of the old one, which can weaken or reverse it, plus a
    penalised change for each test. The values that `offsets` marks may also shift their level.
    """
    weight = rows.weight
    factors, usual = copy.deepcopy(factors), mean(rows.m, weight)
    vae, m = factors.value_vae, rows.m - usual
    old_slopes, precision = factors.slopes(), constants.MULTIPLE_PRECISION
    old_effect, on_mask = m @ old_slopes, ridge(m, constants.PULL, weight)
    for sweep in range(constants.N_ADAPTING_SWEEPS):
        z, covariance, _ = factors.posterior(rows)
        if offsets is not None:
            residual = total(rows.observed * (rows.x - vae.decode(z)), weight)
            vae.offset.add_(offsets * residual / (total(rows.observed, weight) + 1))
        # The prior has the first chance to explain a change.
        if sweep >= constants.N_ADAPTING_SWEEPS // 3:
            learn_prompts(factors, rows, z, on_mask)
        centre, weighed = mean(z, weight), weighted(old_effect, weight)
        kept = ((weighed * z).sum() + precision) / ((weighed * old_effect).sum() + precision)
        slopes = kept * old_slopes + on_mask @ (z - kept * old_effect)
        scatter = mean((z - centre - m @ slopes).square(), weight)
        variance = scatter + mean(covariance, weight).diag()
        factors.set_prior(slopes, centre - usual @ slopes, variance)
    return factors


def find_misfit(factors: StagedFactors, columns: Columns, rows: Records) -> tuple[float, str]:
    """The evidence against the assumption, and the names of the tests that give most of it.

    If the assumption holds, letting each test shift its level explains nothing more. Sicker
    patients do not count, since the prior's mean follows them, and nor do the predictors that
    everyone has, such as age, which are free to shift on both sides of the comparison.
    """
    of_value = [column for column in columns.columns for _ in column.centre]
    is_test = torch.tensor([column.has_gaps for column in of_value])
    held = relearn(factors, rows, offsets=~is_test)
    freed = relearn(held, rows, offsets=torch.ones_like(is_test))
    n_results = is_test * total(rows.observed, rows.weight)
    misfit = max(0, _gain(held, freed, rows) - int(is_test.sum())) / max(1, int(n_results.sum()))
    shift = n_results * (freed.value_vae.offset - held.value_vae.offset) ** 2
    largest = [j for j in shift.argsort(descending=True)[:3] if shift[j] > shift.max() / 4]
    return misfit, ", ".join(dict.fromkeys(repr(of_value[j].name) for j in largest))


def _gain(before: StagedFactors, after: StagedFactors, rows: Records) -> float:
    """The rise in the log-likelihood of the observed values."""
    old, new = (factors.posterior(rows).log_evidence() for factors in (before, after))
    return float(weighted(new - old, rows.weight).sum())


def _meaning_kept(rows: Records, old_slopes: Tensor, new_slopes: Tensor) -> Tensor:
    """How much of its old link with z_x each test keeps, from 1 (all) to -1 (reversed).

    Only outcomes could show what became of a test's direct effect, so it is taken to follow suit.
    A test that the site never does keeps none.
    """
    ever_done, m, weight = rows.m.any(0), rows.m - mean(rows.m, rows.weight), rows.weight
    spread = m.std(0) if weight is None else mean(m.square(), weight).sqrt()
    links = weighted(m / spread.clamp(min=0.01), weight).T @ m / count(len(m), weight)
    old, new = links @ old_slopes, links @ new_slopes
    penalty = constants.NEXT_TO_NOTHING
    kept = ((old * new).sum(1) + penalty) / (old.square().sum(1) + penalty)
    return ever_done * kept.clamp(-1, 1)
