"""Minibatch training with early stopping."""

import copy
import math
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from threading import Lock
from typing import TypeVar

import torch
from threadpoolctl import threadpool_limits
from torch import Tensor
from tqdm import tqdm

from .network import SurvivalNetwork
from .records import Records, chunks

Network = TypeVar("Network", bound=SurvivalNetwork)
_INITIALISING = Lock()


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


def initialise(build: Callable[[], Network], seed: int) -> Network:
    """Build a network from a seed. PyTorch's layers draw from its global state, so restore it."""
    with _INITIALISING, torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(seed)
        return build()


def train(
    network: SurvivalNetwork,
    records: Records,
    training_rows: Tensor,
    validation_rows: Tensor,
    recipe: Recipe,
    seed: int,
    device: str,
    progress: tqdm,
) -> list[dict[str, float]]:
    """Train in place, keep the weights with the best validation likelihood, return the history."""
    generator = torch.Generator().manual_seed(seed)
    network.head.prepare(records.t[training_rows], records.event[training_rows])
    n_events = int((records.event[training_rows] > 0).sum())
    average = network.to(device).eval()
    live = copy.deepcopy(network).train()
    pairs = list(zip(average.parameters(), live.parameters(), strict=True))
    optimiser = torch.optim.Adam(live.parameters(), recipe.learning_rate, fused=True)
    batches = _batches(training_rows, recipe.batch_size, generator)
    history, best, best_weights, waited, step = [], math.inf, None, 0, 0
    for number in range(1, recipe.max_rounds + 1):
        total = torch.zeros((), device=device)
        for _ in range(recipe.steps_per_round):
            loss = live.loss(records.take(next(batches)).to(device), generator).mean()
            loss = loss + live.head.penalty(n_events) / len(training_rows)
            optimiser.zero_grad()
            loss.backward()
            optimiser.step()
            step += 1
            with torch.no_grad():
                total += loss
                for kept, latest in pairs:
                    kept.lerp_(latest, max(1 - recipe.averaging, 4 / (step + 3)))
        for stale, buffer in zip(average.buffers(), live.buffers(), strict=True):
            stale.copy_(buffer)
        nll = validation_nll(average, records, validation_rows, device)
        mean_loss = float(total) / recipe.steps_per_round
        history.append({"round": number, "loss": mean_loss, "validation_nll": nll})
        progress.set_postfix(validation_nll=f"{nll:.4f}", refresh=False)
        progress.update()
        waited = 0 if nll < best - recipe.min_gain else waited + 1
        if nll < best:
            best, best_weights = nll, copy.deepcopy(average.state_dict())
        if waited >= recipe.patience:
            break
    if best_weights is None:
        raise ValueError("Training gave no finite likelihood. Check the durations, and the head.")
    average.load_state_dict(best_weights)
    return history


@torch.no_grad()
def validation_nll(network: SurvivalNetwork, records: Records, rows: Tensor, device: str) -> float:
    """The survival term alone, as it will be used in prediction: the mean of -log p(t, event)."""
    total = 0.0
    for chunk in chunks(len(rows), 2048):
        total -= float(network.held_out(records.take(rows[chunk]).to(device)).sum())
    return total / len(rows)


def _batches(rows: Tensor, size: int, generator: torch.Generator) -> Iterator[Tensor]:
    while True:
        shuffled = rows[torch.randperm(len(rows), generator=generator)]
        yield from shuffled.tensor_split(math.ceil(len(rows) / size))


@contextmanager
def one_thread() -> Iterator[None]:
    """Models this small gain little from threads, and their sums would depend on the count.

    On a busy server, threads that wait for each other are also far slower than one.
    """
    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    try:
        with threadpool_limits(1):
            yield
    finally:
        torch.set_num_threads(threads)
