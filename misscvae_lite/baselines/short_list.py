"""A short list of predictors, by forward selection in a cause-specific Cox model of the outcome.

Each predictor enters as one block of terms: a number's spline or a category's levels, and the
indicator of its blank. A blank is filled with the predictor's own mean, so that nothing outside the
list has any say. The next to enter is the one that most improves Akaike's criterion (AIC).
"""

from collections.abc import Iterator, Sequence
from itertools import islice
from numbers import Integral
from typing import Any

import numpy as np
import pandas as pd
import torch
from numpy.typing import ArrayLike

from misscvae_lite.baselines.cox import SplineCox
from misscvae_lite.baselines.cox_terms import Terms
from misscvae_lite.baselines.partial_likelihood import PartialLikelihood, Places
from misscvae_lite.baselines.quasi_newton import Array
from misscvae_lite.baselines.ridge_cox import Sample, row_weights
from misscvae_lite.data.meaning import Meaning
from misscvae_lite.data.names import find_column, listed
from misscvae_lite.model.encoding import Columns
from misscvae_lite.model.records import Records
from misscvae_lite.model.training import one_thread
from misscvae_lite.model.weighting import design_effect

PENALTY = 0.1  # only enough to keep a level without events, or a repeated term, finite
#: A score test may fall short of the likelihood ratio by this factor, and still earn a refit.
MARGIN = 1.2
MAX_REFITS = 5  # at each step
#: A predictor repeats the list if under this share of its information is its own.
LEAST_OWN_SHARE = 0.05


def short_list(
    X: pd.DataFrame,
    y: Any,
    at_most: int,
    keep: Sequence[str] = (),
    *,
    meaning: Meaning | None = None,
    sample_weight: ArrayLike | None = None,
) -> list[str]:
    """Choose `at_most` predictors of the outcome, and return their names in the order chosen.

    A shorter list is the start of a longer one. Nothing is drawn at random. A predictor that does
    not vary is never chosen, so the list may fall short. To judge a model of these predictors
    fairly, choose them again inside each fold.

    Args:
        X, y, meaning, sample_weight: As for `fit`, with the same checks.
        keep: Predictors that open the list, whatever they add. They count towards `at_most`.
    """
    if isinstance(at_most, bool) or not isinstance(at_most, Integral) or at_most < 1:
        raise ValueError(f"at_most must be a whole number of predictors, from 1 up: {at_most!r}.")
    model = SplineCox()
    people, _, _ = model._check_and_read(X, y, None, meaning, sample_weight)
    names, wanted = list(model.feature_names_in_), [keep] if isinstance(keep, str) else keep
    kept = list(
        dict.fromkeys(find_column(name, names, "The table of predictors") for name in wanted)
    )
    if len(kept) > at_most:
        raise ValueError(
            f"at_most is {at_most}, but {len(kept)} predictors are to be kept: {listed(kept)}. "
            "Keep fewer, or raise at_most."
        )
    sample = Sample.of(np.arange(people.n_rows), people.event == 1, row_weights(people))
    with one_thread():
        records = people.take(torch.from_numpy(sample.rows))
        selection = ForwardSelection(model.columns_, records, sample.weight)
        return list(islice(selection.in_order(kept), int(at_most)))


class ForwardSelection:
    """A Cox model that grows by one predictor at a time.

    Score tests of all the others say which are worth a refit, and the likelihood ratio decides.
    """

    def __init__(self, columns: Columns, records: Records, weight: Array) -> None:
        self.t, self.died, self.weight = records.t, records.event == 1, weight
        self.terms, self.blocks = _terms_and_blocks(columns, records)
        self.whole = PartialLikelihood(self.terms, self.t, self.died, weight)
        self.beta = np.zeros(self.terms.shape[1])  # zero for each term outside the model
        self.inside, self.x = np.empty(0, np.intp), np.empty((records.n_rows, 0))
        self.information = self.whole.information(self.beta)
        self.df = {name: self._degrees_of_freedom(block) for name, block in self.blocks.items()}
        #: The likelihood ratio over the score test, at a predictor's last refit. It is far below 1
        #: for a rare flag with a large effect, which would otherwise take a refit at every step.
        self.borne_out = dict.fromkeys(self.blocks, 1.0)

    def in_order(self, kept: list[str]) -> Iterator[str]:
        """Yield the names that are `kept`, and then each of the rest as it enters."""
        yield from kept
        if first := [self.blocks[name] for name in kept if name in self.blocks]:
            self._enter(np.concatenate(first), self._refit(np.concatenate(first))[1])
        left = [name for name in self.blocks if name not in kept]
        for n_entered in range(len(first), len(self.blocks)):
            # Second derivatives take longest, and each new predictor changes them less.
            if n_entered.bit_count() == 1 or n_entered == len(first) > 0:
                self.information = self.whole.information(self.beta)
            name, beta = self._best(left)
            yield name
            left.remove(name)
            self._enter(self.blocks[name], beta)

    def _best(self, names: list[str]) -> tuple[str, Array]:
        """The predictor that most improves AIC, and the coefficients once it has entered."""
        before, gradient = self.whole.loss(self.beta)
        before += PENALTY * float(self.beta @ self.beta) / 2
        # Under weights, chance alone gives each degree of freedom a larger gain.
        residuals = torch.from_numpy(self.whole.martingale_residuals(self.beta))
        price = 2 * design_effect(torch.from_numpy(self.weight), residuals)
        cost = {name: price * self.df[name] for name in names}
        scores, repeats = {}, set()
        for name, own in zip(names, self._own_information(names), strict=True):
            block = self.blocks[name]
            step = np.linalg.solve(_penalised(own), gradient[block])
            scores[name] = float(gradient[block] @ step)
            is_repeat = own.trace() < LEAST_OWN_SHARE * self.information[block, block].sum()
            if is_repeat and scores[name] < cost[name]:
                repeats.add(name)
        promise = {
            name: MARGIN * self.borne_out[name] * scores[name] - cost[name]
            for name in [name for name in names if name not in repeats] or names
        }
        gains: dict[str, float] = {}
        betas = {}
        for name in sorted(promise, key=lambda name: -promise[name])[:MAX_REFITS]:
            if gains and promise[name] < max(gains.values()):
                break
            after, betas[name] = self._refit(self.blocks[name])
            ratio = 2 * (before - after)
            gains[name] = ratio - cost[name]
            self.borne_out[name] = (ratio + cost[name] + 1) / (scores[name] + cost[name] + 1)
        best = max(gains, key=lambda name: gains[name])
        return best, betas[best]

    def _own_information(self, names: list[str]) -> Iterator[Array]:
        """What each predictor's terms say that those in the model do not."""
        shared = self.information[self.inside]
        slopes = np.linalg.solve(_penalised(shared[:, self.inside]), shared)
        for block in (self.blocks[name] for name in names):
            yield self.information[np.ix_(block, block)] - shared[:, block].T @ slopes[:, block]

    def _degrees_of_freedom(self, block: Places) -> float:
        """The number of terms, less those that repeat others, as a category's last level does."""
        information = self.information[np.ix_(block, block)]
        return float(np.linalg.solve(_penalised(information), information).trace())

    def _refit(self, block: Places) -> tuple[float, Array]:
        """The loss and the coefficients of the model with these terms added."""
        places, x = np.r_[self.inside, block], np.hstack([self.x, self.terms.columns(block)])
        guess = self.information[np.ix_(places, places)] / self.whole.deaths.sum()
        likelihood = PartialLikelihood(x, self.t, self.died, self.weight, guess)
        beta = likelihood.fit(PENALTY, self.beta[places])
        return likelihood.value(beta) + PENALTY * float(beta @ beta) / 2, beta

    def _enter(self, block: Places, beta: Array) -> None:
        self.inside = np.r_[self.inside, block]
        self.x = np.hstack([self.x, self.terms.columns(block)])
        self.beta[self.inside] = beta


def _penalised(information: Array) -> Array:
    return information + PENALTY * np.eye(len(information))


def _terms_and_blocks(columns: Columns, records: Records) -> tuple[Terms, dict[str, Places]]:
    """Spline Cox's terms, and which of them belong to each predictor that varies."""
    curved, blocks = [], {}
    indicator, curve = columns.n_values, columns.n_values + columns.n_masks
    for column, span in zip(columns.columns, columns.spans, strict=True):
        block = [] if column.kind == "constant" else list(range(span.start, span.stop))
        if column.has_gaps:
            block.append(indicator)
            indicator += 1
        if column.kind == "number":
            curved.append(span.start)
            block += [curve, curve + 1]
            curve += 2
        if block:
            blocks[column.name] = np.array(block)
    return Terms(records.x, records.m, curved, compact=True), blocks
