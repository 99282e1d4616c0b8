"""MissCVAE, the recommended model. `MissCVAE.fit` takes four steps, each in files of its own.

1. Encode (encoding.py): standardise the values, and note which are missing.
2. Factor model (factor_em.py fits factor.py): learn from the predictors alone what the mask and
   the observed values say of each patient's hidden state, and so of their missing values.
3. Hazard regression (regression.py), with penalties that the data choose (evidence.py).
4. Networks and their blend (blend.py): a committee of networks (committee.py) adds what the
   regression missed, and gets a share of the log hazard.

The result is one table of terms and effects (hazards.py), as that of a Cox model is. Like a Cox
model, it then learns what a record might hold (record_fit.py), to average over what is unknown.

The tuned constants of every step stand together in constants.py.
"""

import copy
from collections.abc import Iterable
from dataclasses import asdict
from itertools import repeat
from typing import Any, Self

import numpy as np
import pandas as pd
import torch
from numpy.typing import ArrayLike
from sklearn.utils.validation import check_is_fitted
from torch import Tensor, nn

from misscvae_lite.data.meaning import Meaning

from . import adapting
from .blend import ALL_HEADS, Blend, fit_blend
from .encoding import Unencoded
from .factor import StagedFactors
from .factor_em import fit_factor_model, sampled_rows
from .factor_legs import head_inputs_along
from .hazards import Hazards
from .heads import Head
from .history import Adaptation
from .latent import LatentModel
from .legs import Leg, MovingInputs
from .paper import PaperMissCVAE
from .records import HeadRows, Records, chunks
from .regression import EMBEDDING, MASK, STEP, VALUE, fit_regressions
from .training import HeadOnly, fit_network, initialise, one_thread


class MissCVAE(LatentModel):
    """Survival curves from incomplete records: a factor model, then a model of the hazard.

    This is the book's recommended model. That of Hong et al. is `PaperMissCVAE`.

    Args:
        head: "blend", "piecewise", "desurv", or a subclass of `Head`.
        recipe: How networks train: "improved" averages the weights, and "plain" is Adam alone.
        n_networks: How many heads to average. None is one blend, which holds five networks
            already; for other heads it is five below 20,000 rows, else two.
        mask_dim: The size of z_m.
        value_dim: The largest size of z_x. The model uses only as many dimensions as it finds.
        mask_to_head: Whether the head sees the mask as well as z_x.
        values_to_head: Whether the head sees the values as well as z_x.
        unskew: Whether to transform skewed predictors towards a normal distribution.
        random_state: The seed. None draws a new one for each fit.
        device: Where PyTorch trains and predicts, such as "cpu" or "cuda".
        verbose: Whether to show progress.

    Attributes:
        max_time_: The last time that can be predicted: the longest duration, rounded up.
        n_causes_: The largest event code in training.
        n_factors_: How many dimensions of z_x are in use.
        changes_: What has been done to the model since it was fitted, in order.
        adaptation_: What the last call of `adapt` did, or None if there was none.
        history_: A DataFrame of the loss and the validation likelihood, by network and round.

    Example:
        >>> from misscvae_lite.simulation import Simulator
        >>> cohort = Simulator().sample(500, seed=0)
        >>> model = MissCVAE(random_state=0, verbose=False).fit(cohort.X, cohort.y)
        >>> model.predict_survival_function(cohort.X, times=[1, 5, 10]).shape
        (500, 3)
    """

    kind = "misscvae"
    _averages = True
    _heads = ALL_HEADS

    def __init__(
        self,
        *,
        head: str | type[Head] = "blend",
        recipe: str = "improved",
        n_networks: int | None = None,
        mask_dim: int = 4,
        value_dim: int = 8,
        mask_to_head: bool = True,
        values_to_head: bool = True,
        unskew: bool = True,
        random_state: int | np.random.RandomState | None = 0,
        device: str = "cpu",
        verbose: bool = True,
    ) -> None:
        self.head, self.recipe, self.n_networks = head, recipe, n_networks
        self.mask_dim, self.value_dim = mask_dim, value_dim
        self.mask_to_head, self.values_to_head = mask_to_head, values_to_head
        self.unskew = unskew
        self.random_state, self.device, self.verbose = random_state, device, verbose

    def fit(
        self,
        X: pd.DataFrame,
        y: Any,
        validation: Any = None,
        meaning: Meaning | None = None,
        sample_weight: ArrayLike | None = None,
    ) -> Self:
        # Step 1: encode.
        people, folds, seed = self._check_and_read(X, y, validation, meaning, sample_weight)
        self._check_settings()
        learning = people.part(folds.learning)
        with self._fitting(learning):  # which ends by learning the record model
            # Step 2: the factor model, whose output the later steps read as `rows.z`.
            self.factors_ = fit_factor_model(learning, self.mask_dim, self.value_dim)
            rows = self._head_rows(people)

            if issubclass(self._head_class(), Blend):
                # Step 3: a hazard regression for each cause.
                regressions = fit_regressions(rows, folds.learning, self._groups(), self.n_causes_)
                # Step 4: networks, and their blend with the regressions.
                for network, own_folds, trainer in self._new_networks(folds, seed, by_default=1):
                    fit_blend(network.head, regressions, rows, own_folds, trainer)
            else:
                # Any other head takes the place of steps 3 and 4.
                for network, own_folds, trainer in self._new_networks(folds, seed):
                    fit_network(network, rows, own_folds, trainer)
            del rows  # the largest thing in memory

            self.factors_.to(self.device).double()  # prediction is in double precision
            self.adaptation_ = None
        return self

    @staticmethod
    def paper(**changes: Any) -> PaperMissCVAE:
        """The model of Hong et al. With `mask_to_head=False` it is their second variant."""
        return PaperMissCVAE(**changes)

    @property
    def n_factors_(self) -> int:
        return self.factors_.value_vae.loadings.shape[1]

    def _head_rows(self, people: Unencoded) -> HeadRows:
        """Each row's `head_inputs`, with its outcome."""
        z = torch.empty(people.n_rows, len(self._groups()))
        for rows in chunks(people.n_rows, 4096):
            z[rows] = self.head_inputs(people.take(rows).to("cpu"))
        return HeadRows.of(z, people)

    def head_inputs(self, batch: Records) -> Tensor:
        """z_x; the values, each missing one as its expectation; their steps; and the mask."""
        factors = self.factors_
        z_x = factors.posterior(batch).mean
        parts = [z_x]
        if self.values_to_head:
            parts.append(factors.value_vae.fill(batch.x, batch.observed, z_x))
            parts.append(self.columns_.at_steps(batch))
        if self.mask_to_head:
            parts.append(factors.mask_weight * (batch.m - factors.usual_mask))
        return torch.cat(parts, dim=1)

    def _groups(self) -> Tensor:
        """For each of the head's inputs, the group whose penalty it shares."""
        groups = [EMBEDDING] * self.n_factors_
        if self.values_to_head:
            groups += [VALUE] * self.columns_.n_values + [STEP] * len(self.columns_.steps[0])
        return torch.tensor(groups + [MASK] * self.columns_.n_masks * self.mask_to_head)

    def _build(self) -> HeadOnly:
        return HeadOnly(self._head_class()(len(self._groups()), self.n_causes_))

    def _features(self, records: Records) -> Iterable[Tensor]:
        return repeat(self._inputs(records))

    def _hazards(self) -> Hazards:
        head = self.networks_[0].head
        is_one_blend = isinstance(head, Blend) and len(self.networks_) == 1
        return head.hazards if is_one_blend else super()._hazards()  # type: ignore[return-value]

    def _inputs(self, records: Records) -> Tensor:
        return self.head_inputs(self._ready(records))

    def _inputs_along(self, leg: Leg) -> MovingInputs:
        return head_inputs_along(self, leg)

    def _embed(self, batch: Records) -> tuple[Tensor, Tensor]:
        return self.factors_.embed(batch)

    def adapt(self, X: pd.DataFrame, sample_weight: ArrayLike | None = None) -> Self:
        """A copy that has learned what a missing value means at the site of the records `X`.

        It needs no outcomes. The copy's `adaptation_` says whether it changed, and why: it does
        not where testing habits are as in training, or where adapting would be unsafe. It cannot
        correct a change in baseline risk, which needs outcomes and `update`. `sample_weight` gives
        the records' sampling weights, as in `fit`.
        """
        check_is_fitted(self)
        screened, model = self._screen(X), copy.copy(self)
        people, weights = self._pooled(screened), self._site_weights(X, screened, sample_weight)
        patients = model._patients(
            model._follow_site(X, screened, people, weights), people, weights
        )
        with one_thread():
            rows, weight = sampled_rows(patients)
            known = patients.known(rows)
            # Only the mask is completed, since a drawn result is no evidence.
            sample = known.records._replace(m=known.completed(rows.numpy()).m, weight=weight)
            model.factors_, model.adaptation_ = adapting.adapt(
                self.factors_, self.columns_, sample, patients.n_rows, patients.share_unknown
            )
            if model.adaptation_.adapted:
                model._note("adapted", people, weights)
                if model.reads_unknowns:  # an unknown test is now drawn by this site's habits
                    model._learn_record_model(patients)
            else:
                model.blanks_ = self.blanks_
        return model

    def _modules(self) -> nn.Module:
        networks = {str(number): network for number, network in enumerate(self.networks_)}
        return nn.ModuleDict({"factors": self.factors_, **networks})

    def _state(self) -> tuple[dict[str, Any], dict[str, Tensor]]:
        description, weights = super()._state()
        adaptation = self.adaptation_ and asdict(self.adaptation_)
        return description | {"factors": self.n_factors_, "adaptation": adaptation}, weights

    def _restore(self, description: dict[str, Any], weights: dict[str, Tensor]) -> None:
        n_factors, adaptation = description["factors"], description["adaptation"]
        self.adaptation_ = Adaptation(**adaptation) if adaptation else None
        sizes = self.columns_.n_masks, self.columns_.n_values, self.mask_dim, n_factors
        self.factors_ = initialise(lambda: StagedFactors(*sizes), seed=0)
        super()._restore(description, weights)
