"""Learn the record model from the training rows, once the model of the hazard has been fitted.

No outcome is read here. The fitted risks only say which entries matter, so that a few draws can
be spent well.
"""

from collections.abc import Callable
from dataclasses import replace

import numpy as np
import torch
from numpy.typing import NDArray
from scipy.linalg import eigh
from torch import Tensor

from misscvae_lite.data.two_way import banded
from misscvae_lite.data.weighted_summaries import banded_by_weight, capped

from . import constants
from .encoding import Columns
from .factor_em import sample
from .intervals import log_log
from .record_model import Entries, RecordModel, normal_quantiles
from .records import Records, Source, chunks, weights_of
from .weighting import as_kept, count, weighted
from .weighting import mean as mean_of

Array = NDArray[np.float64]
#: From records to each one's risk of the outcome, late in follow-up.
Risks = Callable[[Records], Tensor]


def fit_record_model(
    columns: Columns, records: Source, risks_of: Risks, threshold: int
) -> RecordModel:
    """`records` come from a pooled table, and `threshold` is the size of a small group."""
    entries, rows = Entries(columns), sample(records)
    values, has = (part.numpy() for part in entries.of(rows))
    weights = None if rows.weight is None else capped(rows.weight.double().numpy(), threshold)
    mean, covariance = _moments(entries, values, has, threshold, weights)
    # A rare flag may be all but absent from a sample, whose count of it must not be kept.
    mean[: entries.values.stop] = _means(entries, records)
    loadings, noise = _factor_analysis(covariance, count(rows.n_rows, rows.weight))
    mean -= _selection(entries, mean, loadings)

    scored = rows.take(slice(constants.N_SCORED))
    risks = torch.cat([risks_of(scored.take(part)) for part in chunks(scored.n_rows, 2048)])
    importance = _importance(entries, values[: len(risks)], log_log(risks).numpy())
    order = np.argsort(-importance.round(10), kind="stable")  # the tests of a panel tie
    ranks = [_hypercube(importance[order], n) for n in constants.N_RECORD_DRAWS]
    tables = mean.round(4), loadings, noise, order, *ranks, np.ones(())
    model = RecordModel(entries, *map(torch.tensor, tables))
    return _stretched(model, rows.take(slice(1)), risks_of, float(mean_of(risks, scored.weight)))


def _means(entries: Entries, records: Source) -> Array:
    """The share of everyone who had each test, and each value's mean in those who had it."""
    totals, counts = np.zeros((2, records.n_values))
    tested = np.zeros(len(entries.tests))
    for part in chunks(records.n_rows, 8192):
        weight = weights_of(records.weight, part)
        x, observed, m = (weighted(field, weight).numpy() for field in records.take(part)[:3])
        totals += x.sum(0, dtype=float)
        counts += observed.sum(0, dtype=float)
        tested += m[:, : len(tested)].sum(0, dtype=float)
    shares = torch.tensor(tested / count(records.n_rows, records.weight))
    means = torch.tensor(totals / counts.clip(min=1e-9))
    kept = as_kept(shares, records.weight), as_kept(means, records.weight, constants.FLAG_REACH)
    return torch.cat(kept).numpy()


def _selection(entries: Entries, mean: Array, loadings: Array) -> Array:
    """How far each value's mean in those who had the test lies above its mean in everyone."""
    selection, column = np.zeros(len(mean)), np.array(entries.columns)
    for test, place in enumerate(entries.tests):
        own = np.flatnonzero(column == place)[1:]  # the first is the test itself
        selection[own] = loadings[own] @ loadings[test] / max(mean[test], 0.01)
    return selection


def _moments(
    entries: Entries,
    values: Array,
    has: NDArray[np.bool_],
    threshold: int,
    weights: Array | None = None,
) -> tuple[Array, Array]:
    """The entries' means, and the covariance of each pair in the people who have both.

    Pooling protects no cell of a two-way table. So a count of two yeses is banded, and a covariance
    that could give a count is rounded towards zero, in steps as large as `threshold` people could
    move it. One with a measurement gives only a group's mean, and is left alone.
    """
    values, has = values.copy(), has.astype(float)
    unit, origin = np.ones(values.shape[1]), np.zeros(values.shape[1])
    is_yes_or_no = np.zeros(values.shape[1], dtype=bool)
    for question in entries.questions:
        if not question.is_number:  # counted as 0 and 1 here, so that products are counts
            own = question.entries
            origin[own], unit[own] = question.low, question.high - question.low
            values[:, own] = ((values[:, own] - origin[own]) / unit[own]).round() * has[:, own]
            is_yes_or_no[own] = True
    people, totals, products = (has.T @ has).clip(min=1), values.T @ has, values.T @ values
    column = np.array(entries.columns)
    is_a_pair = column[:, None] != column
    is_a_table = is_a_pair & np.outer(is_yes_or_no, is_yes_or_no)
    by_people, each = (products, totals, people), np.asarray(has, dtype=float)
    if weights is None:
        in_bands = banded(*by_people, threshold)
    else:
        each, weighed = has * weights[:, None], values.T * weights
        people, totals, products = (each.T @ has).clip(min=1e-9), weighed @ has, weighed @ values
        in_bands = banded_by_weight(by_people, (products, totals, people), threshold)
    products = np.where(is_a_table, in_bands, products)
    covariance = (products - totals * totals.T / people) / people
    variance, counts = covariance.diagonal().copy(), people.diagonal()
    covariance *= people / (people + constants.FEW_PAIRS)  # with few people, it is mostly chance
    np.fill_diagonal(covariance, variance)

    mean = totals.diagonal() / counts
    # How far one person can move an entry: 1 for a yes or no, and 2.5 SDs for a normal number.
    reach = 2 * variance / ((np.abs(values - mean) * each).sum(0) / counts).clip(min=1e-9)
    step = (threshold * np.outer(reach, reach) / np.minimum.outer(counts, counts)).clip(min=1e-12)
    is_lumpy = np.array(
        [_is_lumpy(entry[own > 0]) for entry, own in zip(values.T, has.T, strict=True)]
    )
    could_count = is_a_pair & np.outer(is_lumpy, is_lumpy)
    covariance = np.where(could_count, np.trunc(covariance / step) * step, covariance)
    return origin + unit * mean, covariance * np.outer(unit, unit)


def _is_lumpy(values: Array) -> bool:
    """Whether an entry has few different values, as a score has, or mostly one, as a dose has."""
    counts = np.unique(values, return_counts=True)[1]
    return len(counts) <= constants.LUMPY_VALUES or 2 * counts.max() > len(values)


def _factor_analysis(covariance: Array, people: float) -> tuple[Array, Array]:
    """Loadings and noise, by turns of principal components on the scale of the noise."""
    n_entries, sd = len(covariance), np.sqrt(covariance.diagonal().clip(min=1e-6))
    correlation = (covariance / np.outer(sd, sd)).round(8).clip(-1, 1) + 0.0  # never -0.0
    np.fill_diagonal(correlation, 0)
    noise = (1 - np.abs(correlation).max(1)).clip(min=constants.MIN_RECORD_NOISE)  # a first guess
    np.fill_diagonal(correlation, 1)
    n_factors = min(constants.MAX_RECORD_FACTORS, (n_entries + 1) // 2)
    largest = n_entries - n_factors, n_entries - 1
    for _ in range(constants.N_RECORD_SWEEPS):
        scale = np.sqrt(noise)
        sizes, axes = eigh(correlation / np.outer(scale, scale), subset_by_index=largest)
        loadings = scale[:, None] * axes * np.sqrt((sizes - 1).clip(min=0))
        noise = (1 - np.square(loadings).sum(1)).clip(min=constants.MIN_RECORD_NOISE)
    by_chance = (1 + (n_entries / people) ** 0.5) ** 2  # Marchenko and Pastur's edge
    loadings = loadings[:, -max(1, (sizes > by_chance).sum()) :]
    noise = (1 - np.square(loadings).sum(1)).clip(min=constants.MIN_RECORD_NOISE)
    loadings /= np.sqrt(np.square(loadings).sum(1) + noise)[:, None]
    return (sd[:, None] * loadings).round(3), (sd**2 * noise).round(5).clip(min=1e-5)


def _importance(entries: Entries, values: Array, scores: Array) -> Array:
    """How much each question moves the model's log hazard, by a ridge regression on the entries."""
    z = (values - values.mean(0)) / values.std(0).clip(min=1e-3)
    squares = z.T @ z / len(z) + constants.IMPORTANCE_RIDGE * np.eye(z.shape[1])
    effects = np.abs(np.linalg.solve(squares, z.T @ (scores - scores.mean()) / len(z)))
    effects[entries.values][entries.numbers] += effects[entries.values.stop :]
    return np.array([np.linalg.norm(effects[each.entries]) for each in entries.questions])


def _hypercube(importance: Array, n_draws: int) -> NDArray[np.int64]:
    """A row of ranks for each question, as nearly uncorrelated with the rows above as can be.

    Each row starts at random. Its regression on the rows above is taken out, and what is left is
    ranked again. With more questions than draws some rows must stay correlated, but the important
    ones should not: their errors would add up, and every patient would share them.
    """
    rng, quantiles = np.random.default_rng(0), normal_quantiles(n_draws).numpy()
    ranks = np.zeros((len(importance), n_draws), dtype=np.int64)
    taken = constants.HYPERCUBE_RIDGE * np.eye(n_draws)
    for row, weight in zip(ranks, importance / importance.max(initial=1e-9), strict=True):
        row[:], taking_out = rng.permutation(n_draws), np.linalg.inv(taken)
        for _ in range(3):
            row[:] = (taking_out @ quantiles[row]).round(6).argsort(kind="stable").argsort()
        taken += weight**2 * np.outer(quantiles[row], quantiles[row]) / n_draws
    return ranks


def _stretched(model: RecordModel, row: Records, risks_of: Risks, mean_risk: float) -> RecordModel:
    """Scale the draws' spread so that, with nothing known, the risk is near the cohort's mean.

    Extreme results come together more often than a normal distribution has them. Left alone, that
    would make every patient's risk a little too low.
    """
    nothing_known = torch.ones(1, max(model.entries.columns) + 1, dtype=torch.bool)

    def error(stretch: float) -> float:
        trial = replace(model.with_more_draws(), stretch=torch.tensor(stretch).double())
        risk = float(risks_of(trial.draw(row, nothing_known)).mean())
        return float(np.log((risk + 1e-12) / (mean_risk + 1e-12)))

    now, step = error(1.0), 0.1
    slope = (error(1 + step) - now) / step
    change = -now * slope / (slope**2 + constants.STRETCH_RIDGE)
    stretch = np.clip(1 + change, 1 - constants.MAX_STRETCH, 1 + constants.MAX_STRETCH).round(2)
    return replace(model, stretch=torch.tensor(stretch))
