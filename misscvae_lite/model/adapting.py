"""Learning again what a missing value means, from a new site's predictors alone.

The assumption is that the sites differ in who is tested, and perhaps in how ill their patients are,
but not in how results follow the hidden state z_x. Then only the prior p(z_x | mask) has to change.
"""

import copy
from dataclasses import dataclass
from typing import TypeVar

import torch
from torch import Tensor

from .columns import Columns
from .network import SurvivalNetwork
from .records import Records
from .staged import StagedNetwork, ridge, sample

Network = TypeVar("Network", bound=SurvivalNetwork)
MIN_RECORDS = 100
N_SWEEPS = 30
PULL = 100.0  # the penalty that holds each test's own effect near the old one
MAX_MISFIT = 0.004  # in log-likelihood per test result: as if each were off by 0.09 SD

ADAPTED = "The model has learned what a missing value means at this site."
CANNOT = (
    "This model cannot adapt, because outcomes shaped its encoder. Fit MissCVAE() with its default "
    "settings to get one that can."
)
NOTHING_MISSING = "No predictor had missing values in training, so there is nothing to adapt."
TOO_FEW = f"Adapting needs at least {MIN_RECORDS} records, so the model is unchanged."
NO_NEED = "Missing values mean much the same here as in training, so the model is unchanged."
UNSAFE = (
    "The results of {names} differ from those in training in a way that neither testing habits nor "
    "sicker patients explain. A test may depend on its own value at one site only, or be measured "
    "differently. Adapting would be unsafe, so the model is unchanged: validate it with outcomes."
)


@dataclass(frozen=True)
class Adaptation:
    """What `adapt` did with how many records. `reason` is a sentence without counts.

    `misfit` is the evidence against adapting, where it was weighed: what the log-likelihood per
    test result gains if each test may also shift its level. Above `MAX_MISFIT` it is unsafe.
    """

    adapted: bool
    reason: str
    n_records: int
    misfit: float | None = None


def adapt(
    networks: list[Network], columns: Columns, records: Records
) -> tuple[list[Network], Adaptation]:
    """The networks for the site of these records, and what was done."""
    first, n = networks[0], records.n_rows
    if not isinstance(first, StagedNetwork):
        return networks, Adaptation(False, CANNOT, n)
    if not any(column.has_gaps for column in columns.columns):
        return networks, Adaptation(False, NOTHING_MISSING, n)
    if n < MIN_RECORDS:
        return networks, Adaptation(False, TOO_FEW, n)
    old, rows = copy.deepcopy(first).cpu().float(), sample(records).to("cpu")
    misfit, names = find_misfit(old, columns, rows)
    if misfit > MAX_MISFIT:
        return networks, Adaptation(False, UNSAFE.format(names=names), n, misfit)
    new = relearn(old, rows)
    by_chance = (rows.m.shape[1] + 2) * old.value_vae.loadings.shape[1]  # what was refitted
    if _gain(old, new, rows) < by_chance:
        return networks, Adaptation(False, NO_NEED, n, misfit)
    new.mask_weight *= _meaning_kept(rows.m, old.slopes(), new.slopes())
    new.usual_mask = rows.m.mean(0)  # a site that tests less is not healthier for that alone
    encoder = {key: w for key, w in new.state_dict().items() if not key.startswith("head.")}
    networks = copy.deepcopy(networks)
    for network in networks:  # they share one factor model
        network.load_state_dict(encoder, strict=False)
    return networks, Adaptation(True, ADAPTED, n, misfit)


def relearn(network: StagedNetwork, rows: Records, offsets: Tensor | None = None) -> StagedNetwork:
    """A copy with its prior fitted to the rows, by expectation-maximisation.

    The new effect of the mask is a multiple of the old one, which can weaken or reverse it, plus a
    penalised change for each test. The values that `offsets` marks may also shift their level.
    """
    network, usual = copy.deepcopy(network), rows.m.mean(0)
    vae, m = network.value_vae, rows.m - usual
    old_slopes, doubt = network.slopes(), 4  # the precision of a prior of 1 on the multiple
    old_effect, on_mask = m @ old_slopes, ridge(m, PULL)
    for sweep in range(N_SWEEPS):
        z, covariance = network.infer(rows)
        if offsets is not None:
            left = (rows.observed * (rows.x - vae.decode(z).mean)).sum(0)
            vae.offset.add_(offsets * left / (rows.observed.sum(0) + 1))
        if sweep >= N_SWEEPS // 3:  # the prior has the first chance to explain a change
            network.learn_prompts(rows, z, on_mask)
        mean = z.mean(0)
        kept = ((old_effect * z).sum() + doubt) / (old_effect.square().sum() + doubt)
        slopes = kept * old_slopes + on_mask @ (z - kept * old_effect)
        variance = (z - mean - m @ slopes).square().mean(0) + covariance.mean(0).diag()
        network.set_prior(slopes, mean - usual @ slopes, variance)
    return network


def find_misfit(network: StagedNetwork, columns: Columns, rows: Records) -> tuple[float, str]:
    """The evidence against the assumption, and the names of the tests that give most of it.

    If the assumption holds, letting each test shift its level explains nothing more. Sicker
    patients do not count, since the prior's mean follows them, and nor do the predictors that
    everyone has, such as age, which are free to shift on both sides of the comparison.
    """
    of_value = [column for column in columns.columns for _ in column.centre]
    is_test = torch.tensor([column.has_gaps for column in of_value])
    held = relearn(network, rows, offsets=~is_test)
    freed = relearn(held, rows, offsets=torch.ones_like(is_test))
    n_results = is_test * rows.observed.sum(0)
    misfit = max(0, _gain(held, freed, rows) - int(is_test.sum())) / max(1, int(n_results.sum()))
    shift = n_results * (freed.value_vae.offset - held.value_vae.offset) ** 2
    largest = [j for j in shift.argsort(descending=True)[:3] if shift[j] > shift.max() / 4]
    return misfit, ", ".join(dict.fromkeys(repr(of_value[j].name) for j in largest))


def _gain(before: StagedNetwork, after: StagedNetwork, rows: Records) -> float:
    """The rise in the log-likelihood of the observed values."""
    return float((after.encode(rows)[1].log_evidence - before.encode(rows)[1].log_evidence).sum())


def _meaning_kept(m: Tensor, old_slopes: Tensor, new_slopes: Tensor) -> Tensor:
    """How much of its old link with z_x each test keeps, from 1 (all) to -1 (reversed).

    Only outcomes could show what became of a test's direct effect, so it is taken to follow suit.
    A test that the site never does keeps none.
    """
    ever_done, m = m.any(0), m - m.mean(0)
    links = (m / m.std(0).clamp(min=0.01)).T @ m / len(m)
    old, new = links @ old_slopes, links @ new_slopes
    doubt = 0.002  # a test that said next to nothing cannot be seen to have changed
    kept = ((old * new).sum(1) + doubt) / (old.square().sum(1) + doubt)
    return ever_done * kept.clamp(-1, 1)
