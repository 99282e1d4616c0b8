"""Draw the people who stand in for a large cohort, where a figure has no need of them all."""

import math

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from misscvae_lite.study.plan import Horizon, events_by

#: The least that `Design.sample` has.
PEOPLE, EVENTS = 100_000, 5000
#: Enough for a refit that is only judged, and never saved: for stability, or as a remedy.
REFIT_PEOPLE, REFIT_EVENTS = 500_000, 20_000


def sample_size(y: pd.DataFrame, time: float, people: float, events: int) -> int:
    """Enough for so many people, and events by `time`. It is everyone, unless it saves a fifth."""
    enough = max(people, events * len(y) / max(1, events_by(y, time)))
    size = 1000 * math.ceil(enough / 1000)
    return size if size <= 0.8 * len(y) else len(y)


def draw_sample(y: pd.DataFrame, size: int, rng: np.random.Generator) -> pd.Index:
    """Draw people evenly over the outcomes, so that their observed risk is close to everyone's."""
    shuffled = rng.permutation(len(y))
    duration, event = (y[name].to_numpy()[shuffled] for name in ("duration", "event"))
    in_order = shuffled[np.lexsort([duration, event])]
    places = (np.arange(size) * len(y) + rng.integers(len(y))) // size
    return y.index[np.sort(in_order[places])]


def lesser_sample(y: pd.DataFrame, horizon: Horizon, seed: int) -> NDArray[np.bool_]:
    """Mark the people on whom the tables that need no more are worked out."""
    size = sample_size(y, horizon.time, PEOPLE, EVENTS)
    return y.index.isin(draw_sample(y, size, np.random.default_rng([seed, 1])))


def enough_to_refit(y: pd.DataFrame, horizon: Horizon) -> int:
    """The most people that a refit takes, if it is only to be judged."""
    return sample_size(y, horizon.time, REFIT_PEOPLE, REFIT_EVENTS)


def refit_size(y: pd.DataFrame, horizon: Horizon) -> int:
    """How many people a refit for stability takes: half of them, up to a limit."""
    return min(math.ceil(len(y) / 2), enough_to_refit(y, horizon))
