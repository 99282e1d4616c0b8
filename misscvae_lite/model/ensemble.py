"""An estimator made of one or more networks, whose curves are averaged."""

from abc import abstractmethod
from collections.abc import Iterable, Iterator
from typing import ClassVar

import pandas as pd
import torch
from torch import Tensor
from tqdm import tqdm

from .base import SurvivalEstimator
from .heads import Head
from .network_heads import HEADS
from .records import Folds, Records
from .training import RECIPES, SurvivalNetwork, Trainer, initialise


class NetworkEstimator(SurvivalEstimator):
    """Subclasses write `_build`, and train each network that `_new_networks` yields."""

    _heads: ClassVar[dict[str, type[Head]]] = HEADS  # those that `head` may name
    head: str | type[Head]
    recipe: str
    n_networks: int | None
    device: str = "cpu"
    verbose: bool = False

    @abstractmethod
    def _build(self) -> SurvivalNetwork:
        """A new, untrained network."""

    def _features(self, records: Records) -> Iterable[Tensor]:
        """What each network's head reads, to predict these rows."""
        batch = self._ready(records)
        return (network.features(batch) for network in self.networks_)

    def _head_class(self) -> type[Head]:
        head = self._heads.get(self.head) if isinstance(self.head, str) else self.head
        if not (isinstance(head, type) and issubclass(head, Head)):
            raise ValueError(
                f"head must be one of {list(self._heads)} or a subclass of Head: {self.head!r}."
            )
        return head

    def _check_settings(self) -> None:
        if self.recipe not in RECIPES:
            raise ValueError(f"recipe must be one of {list(RECIPES)}: {self.recipe!r}.")
        if self.n_networks is not None and self.n_networks < 1:
            raise ValueError("n_networks must be at least 1, or None to suit the cohort's size.")
        check_device(self.device)

    def _new_networks(
        self, folds: Folds, seed: int, by_default: int | None = None
    ) -> Iterator[tuple[SurvivalNetwork, Folds, Trainer]]:
        """Build `networks_`, and yield each to be trained in place, with its folds and its trainer.

        Each network's folds start at a different one. Once the last is trained, this sets
        `history_`. `by_default` is how many to build if `n_networks` is None.
        """
        # Averaging removes more noise from a small cohort's networks, and costs less there.
        n_networks = self.n_networks or by_default or (5 if folds.n_learning < 20_000 else 2)
        self.networks_ = [initialise(self._build, seed + number) for number in range(n_networks)]
        rounds = []
        for number, network in enumerate(self.networks_):
            label = f"Network {number + 1} of {n_networks}"
            with tqdm(desc=label, unit=" rounds", disable=not self.verbose) as progress:
                trainer = Trainer(RECIPES[self.recipe], seed + number, self.device, progress)
                yield network, folds.starting_at(number), trainer
            network.to(self.device).double().eval()
            rounds += [{"network": number + 1, **entry} for entry in trainer.history]
        self.history_ = pd.DataFrame(rounds, columns=["network", "round", "loss", "validation_nll"])

    def _ready(self, records: Records) -> Records:
        """Prediction is in double precision, on the device where the networks are."""
        return records.to(self.device, torch.float64)

    def _incidence(self, records: Records, times: Tensor) -> Tensor:
        pairs = zip(self.networks_, self._features(records), strict=False)
        each = [network.head.incidence(z, times.to(z)) for network, z in pairs]
        return sum(each[1:], each[0]) / len(each)


def check_device(device: str) -> None:
    try:
        torch.zeros(1, device=device, dtype=torch.float64).item()
    except (RuntimeError, AssertionError, TypeError, ImportError) as error:
        raise ValueError(f"PyTorch cannot use the device {device!r} here. Try 'cpu'.") from error
