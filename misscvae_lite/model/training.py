"""Minibatch training with early stopping."""

import copy
import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from functools import cache
from threading import Lock
from typing import Any, TypeVar

import torch
from threadpoolctl import ThreadpoolController
from torch import Tensor, nn
from torch.optim.adam import adam
from tqdm import tqdm

from .heads import Head
from .records import Folds, HeadRows, Records, chunks
from .weighting import weighted

Module = TypeVar("Module", bound=nn.Module)
_INITIALISING = Lock()


class SurvivalNetwork(nn.Module, ABC):
    """Anything that turns a batch into the input of a survival head, and is trained with it."""

    def __init__(self, head: Head) -> None:
        super().__init__()
        self.head = head

    @abstractmethod
    def features(self, batch: Any) -> Tensor:
        """The head's input at prediction time, with nothing drawn at random."""

    def loss(self, batch: Any, generator: torch.Generator) -> Tensor:
        """What training minimises, shape (rows,)."""
        return -self.log_likelihood(batch)

    def log_likelihood(self, batch: Any) -> Tensor:
        """log p(t, event), by which validation rows are scored, shape (rows,)."""
        return self.head.log_likelihood(self.features(batch), batch.t, batch.event)


class HeadOnly(SurvivalNetwork):
    """A head whose inputs were worked out beforehand."""

    def features(self, batch: HeadRows) -> Tensor:
        return batch.z


@dataclass(frozen=True)
class Recipe:
    """How to train. A round is the steps between two looks at the validation rows."""

    batch_size: int
    learning_rate: float
    steps_per_round: int
    patience: int  # rounds without a gain before stopping
    max_rounds: int = 200
    averaging: float = 0.0  # decay of the moving average of the weights; 0 keeps the latest
    min_gain: float = 0.0  # in validation log-likelihood per row

    @classmethod
    def plain(cls, n_rows: int) -> "Recipe":
        """Adam, and a look after each epoch: shared by the paper's model and its benchmarks."""
        batch_size = min(512, max(32, n_rows // 16))
        return cls(batch_size, 0.001, math.ceil(n_rows / batch_size), patience=5)

    @classmethod
    def improved(cls, n_rows: int) -> "Recipe":
        """Larger steps, whose noise a moving average of the weights removes."""
        batch_size = min(4096, max(128, n_rows // 32))
        return cls(batch_size, 0.02, 32, patience=4, averaging=0.98, min_gain=1e-4)

    def side_by_side(self) -> "Recipe":
        """For a committee, whose mean is steadier than one network in steps and in validation."""
        size = min(self.batch_size, max(256, self.batch_size // 4))
        return replace(
            self, batch_size=size, learning_rate=min(self.learning_rate, 0.01), patience=2
        )


RECIPES = {"plain": Recipe.plain, "improved": Recipe.improved}


def initialise(build: Callable[[], Module], seed: int) -> Module:
    """Build a network from a seed. PyTorch's layers draw from its global state, so restore it."""
    with _INITIALISING, torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(seed)
        return build()


class Adam:
    """The steps of `torch.optim.Adam`, a class that spends over a second importing a compiler."""

    def __init__(self, network: nn.Module, learning_rate: float) -> None:
        self.learning_rate = learning_rate
        self.weights: list[Tensor] = [each for each in network.parameters() if each.requires_grad]
        self.means = [torch.zeros_like(each) for each in self.weights]  # of recent gradients
        self.squares = [torch.zeros_like(each) for each in self.weights]
        self.n_steps = [each.new_zeros((), dtype=torch.float32) for each in self.weights]

    def step(self, loss: Tensor) -> None:
        """Move the weights on which the loss depends."""
        gradients = torch.autograd.grad(loss, self.weights, allow_unused=True)
        used = [k for k, gradient in enumerate(gradients) if gradient is not None]
        with torch.no_grad():
            adam(
                [self.weights[k] for k in used],
                # The fused step reads a gradient in the order in which its weight lies in memory.
                [torch.empty_like(self.weights[k]).copy_(gradients[k]) for k in used],
                [self.means[k] for k in used],
                [self.squares[k] for k in used],
                [],
                [self.n_steps[k] for k in used],
                fused=True,
                amsgrad=False,
                beta1=0.9,
                beta2=0.999,
                lr=self.learning_rate,
                weight_decay=0.0,
                eps=1e-8,
                maximize=False,
            )


@dataclass
class Trainer:
    """Trains one network. `history` gains the loss and the validation likelihood of each round."""

    recipe: Callable[[int], Recipe]  # given the number of training rows
    seed: int
    device: str
    progress: tqdm
    history: list[dict[str, float]] = field(default_factory=list)

    def train(
        self,
        network: SurvivalNetwork,
        rows: Records | HeadRows,
        training: Tensor,
        validation: Tensor,
        side_by_side: bool = False,
    ) -> None:
        """Train in place, and keep the weights with the best likelihood in `validation`."""
        recipe, generator = self.recipe(len(training)), torch.Generator().manual_seed(self.seed)
        recipe = recipe.side_by_side() if side_by_side else recipe
        network.head.prepare(rows.t[training], rows.event[training])
        if rows.weight is not None:
            network.head.reweight(rows.t[training], rows.event[training], rows.weight[training])
        n_events = round(float(weighted(rows.event > 0, rows.weight)[training].sum()))
        average = network.to(self.device).eval()
        live = copy.deepcopy(network).train()
        pairs = list(zip(average.parameters(), live.parameters(), strict=True))
        optimiser = Adam(live, recipe.learning_rate)
        batches = _batches(training, recipe.batch_size, generator)
        best, best_weights, waited, step = math.inf, None, 0, 0
        for number in range(1, recipe.max_rounds + 1):
            total = torch.zeros((), device=self.device)
            for _ in range(recipe.steps_per_round):
                batch = rows.take(next(batches)).to(self.device)
                loss = weighted(live.loss(batch, generator), batch.weight).mean()
                loss = loss + live.head.penalty(n_events) / len(training)
                optimiser.step(loss)
                step += 1
                with torch.no_grad():
                    total += loss
                    for kept, latest in pairs:  # the average forgets its start more quickly
                        kept.lerp_(latest, max(1 - recipe.averaging, 4 / (step + 3)))
            for stale, buffer in zip(average.buffers(), live.buffers(), strict=True):
                stale.copy_(buffer)
            nll = self._negative_log_likelihood(average, rows, validation)
            self._note(number, float(total) / recipe.steps_per_round, nll)
            waited = 0 if nll < best - recipe.min_gain else waited + 1
            if nll < best:
                best, best_weights = nll, copy.deepcopy(average.state_dict())
            if waited >= recipe.patience:
                break
        if best_weights is None:
            raise ValueError(
                "Training gave no finite likelihood. Check the durations and the head."
            )
        average.load_state_dict(best_weights)

    @torch.no_grad()
    def _negative_log_likelihood(
        self, network: SurvivalNetwork, rows: Records | HeadRows, chosen: Tensor
    ) -> float:
        """The survival term alone, as prediction will use it: the mean of -log p(t, event)."""
        total = 0.0
        for part in chunks(len(chosen), 2048):
            batch = rows.take(chosen[part]).to(self.device)
            total -= float(weighted(network.log_likelihood(batch), batch.weight).sum())
        return total / (len(chosen) if rows.weight is None else float(rows.weight[chosen].sum()))

    def _note(self, number: int, loss: float, nll: float) -> None:
        self.history.append({"round": number, "loss": loss, "validation_nll": nll})
        self.progress.set_postfix(validation_nll=f"{nll:.4f}", refresh=False)
        self.progress.update()


def fit_network(
    network: SurvivalNetwork, rows: Records | HeadRows, folds: Folds, trainer: Trainer
) -> None:
    """Train a whole network by gradient steps, with the first fold as its validation rows."""
    validation = folds.held_out[0]
    trainer.train(network, rows, folds.training(validation), validation)


def _batches(rows: Tensor, size: int, generator: torch.Generator) -> Iterator[Tensor]:
    while True:
        shuffled = torch.randperm(len(rows), generator=generator)
        for places in shuffled.tensor_split(math.ceil(len(rows) / size)):
            yield rows.index_select(0, places)


@cache
def _thread_pools() -> ThreadpoolController:
    return ThreadpoolController()  # finding the pools takes longer than predicting for one patient


@contextmanager
def one_thread() -> Iterator[None]:
    """Models this small gain little from threads, and their sums would depend on the count.

    On a busy server, threads that wait for each other are also far slower than one.
    """
    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    try:
        with _thread_pools().limit(limits=1):
            yield
    finally:
        torch.set_num_threads(threads)
