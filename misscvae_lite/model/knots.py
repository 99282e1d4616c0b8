"""Arithmetic for hazards that are constant between knots, on times in [0, 1]."""

import math
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from scipy.special import xlogy
from torch import Tensor
from torch.nn import functional

from misscvae_lite.data.kinds import FEWEST

N_INTERVALS = 24
#: The gain in log-likelihood for which a knot leaves its quantile. Chance seldom gives the first
#: part, and a hazard that changes smoothly never gives the second.
CLEAR_JUMP, JUMP_PER_EVENT = 7.0, 0.03


def event_knots(t: Tensor, event: Tensor, weight: Tensor | None = None) -> Tensor:
    """Knots at quantiles of the event times. With few events, some intervals get no width.

    The quantiles count people, so that no interval has only a few. A `weight` shows the jumps.
    """
    event_times = torch.from_numpy(np.sort(t[event > 0].numpy()))
    n_used = min(N_INTERVALS, max(3, 1 + len(event_times) // 15))
    level = (torch.arange(1, N_INTERVALS) * n_used // N_INTERVALS) / n_used
    distinct = event_times.unique_consecutive()
    last_gap = distinct.diff(prepend=-distinct[:1])[-1:].clamp(min=1e-4)
    following = torch.cat([distinct[1:], distinct[-1:] + last_gap])
    midpoints = (distinct + following) / 2  # so that a knot never splits a tie
    knots = midpoints[torch.searchsorted(distinct, event_times[(level * len(event_times)).long()])]
    knots = knots * (level > 0)
    if midpoints[-1] < 0.9:  # a long stretch without events gets an interval of its own
        knots[-1] = midpoints[-1]
    knots = torch.cat([t.new_zeros(1), knots.clamp(max=1), t.new_ones(1)])
    return _moved_to_jumps(knots, t, event > 0, weight, midpoints)


def _moved_to_jumps(
    knots: Tensor, t: Tensor, died: Tensor, weight: Tensor | None, places: Tensor
) -> Tensor:
    """Move a knot to the place between its neighbours where the hazard jumps, if it clearly does.

    Deaths after surgery may all but stop within a month. An interval that ran on past that point
    would smear its early deaths over the years that follow.
    """
    points = np.unique(np.concatenate([knots, places.clamp(max=1)]))
    people = np.searchsorted(np.sort(t[died].numpy()), points, side="right")
    events, exposure = (
        people,
        _exposure(t.numpy(), None if weight is None else weight.numpy(), points),
    )
    if weight is not None:
        own = weight[died][t[died].argsort()].double().numpy()
        events = np.append(0, own.cumsum())[people] * own.sum() / (own @ own)  # effective events

    def fit(start: Any, end: Any) -> NDArray[np.float64]:
        """The log-likelihood of one constant hazard between two points, less a constant."""
        n = events[end] - events[start]
        value = xlogy(n, n / (exposure[end] - exposure[start] + 1e-9))
        return np.where(people[end] - people[start] >= FEWEST, value, -1e9)

    index, inverse = np.unique(np.searchsorted(points, knots.numpy()), return_inverse=True)
    for k in range(1, len(index) - 1):
        choices = np.arange(index[k - 1] + 1, index[k + 1])
        fits = fit(index[k - 1], choices) + fit(choices, index[k + 1])
        now = fits[choices == index[k]][0]
        n_events = events[index[k + 1]] - events[index[k - 1]]
        if now > -1e8 and fits.max() - now > CLEAR_JUMP + JUMP_PER_EVENT * n_events:
            index[k] = choices[fits.argmax()]
    return torch.tensor(points[index[inverse]])


def _exposure(t: NDArray, weight: NDArray | None, points: NDArray) -> NDArray[np.float64]:
    """Everyone's time at risk up to each point."""
    ends = np.sort(t)
    n_ended, ended = np.searchsorted(ends, points), np.zeros(len(ends) + 1)
    remaining = len(ends) - n_ended
    if weight is not None:
        own = weight[t.argsort()].astype(float)
        ends, remaining = ends * own, np.append(own[::-1].cumsum()[::-1], 0)[n_ended]
    ends.cumsum(dtype=float, out=ended[1:])  # the time at risk of the first so many to end
    return np.asarray(ended[n_ended] + points * remaining)


def time_shapes() -> Tensor:
    """A level, a trend and a U shape over the intervals, shape (3, intervals)."""
    position = (torch.arange(N_INTERVALS) + 0.5) / N_INTERVALS
    return (torch.arange(3)[:, None] * math.pi * position).cos()


def early_shapes() -> Tensor:
    """Ways in which an early effect may fade, all at once or by degrees: (shapes, intervals)."""
    number, lengths = torch.arange(N_INTERVALS), torch.arange(1, N_INTERVALS // 2)[:, None]
    return torch.cat([1.0 * (number < lengths), (-number / lengths[:4]).exp()])


def interval(t: Tensor, knots: Tensor) -> Tensor:
    """The index of the interval (start, end] that holds each time; time 0 is in the first."""
    return torch.bucketize(t.clamp(min=1e-12), knots[1:-1])


def crude_rates(
    t: Tensor, died: Tensor, knots: Tensor, risk: Tensor | float = 1.0, weight: Tensor | None = None
) -> Tensor:
    """Events over time at risk in each interval, nudged towards the overall rate.

    A row's relative `risk` multiplies its time at risk, and its sampling `weight` its event too.
    """
    when = interval(t[died], knots)
    events = people = torch.bincount(when, minlength=N_INTERVALS)
    if weight is not None:
        weight = weight.to(t) / (weight[died].mean() if died.any() else 1)  # as the nudge counts
        events, risk = t.new_zeros(N_INTERVALS).index_add(0, when, weight[died]), risk * weight
    at_risk = t.new_empty(N_INTERVALS)  # a list of results would pin each step's memory
    for number, pair in enumerate(knots.unfold(0, 2, 1)):
        at_risk[number] = (risk * time_spent(t, pair)[:, 0]).sum()
    overall = (events.sum() + 0.01) / (at_risk.sum() + 1e-6)
    nudged = (events + 0.5) / (at_risk + 0.5 / overall)
    # A spike of events in a moment has so little time at risk that the nudge would erase it.
    is_spike = (people >= FEWEST) & (at_risk > 0) & (at_risk < 0.5 / overall)
    return torch.where(is_spike, events / at_risk, nudged)


def time_spent(t: Tensor, knots: Tensor) -> Tensor:
    """How much of [0, t] lies between each pair of knots, shape (times, intervals)."""
    return torch.minimum((t[:, None] - knots[:-1]).clamp(min=0), knots.diff())


def incidence_from_hazards(h: Tensor, knots: Tensor, times: Tensor) -> Tensor:
    """Exact incidences (rows, causes, times) for hazards (rows, causes, intervals)."""
    total = h.sum(1, keepdim=True)
    step = total * knots.diff()
    share = h / total * functional.pad(step.cumsum(2), (1, 0))[..., :-1].neg().exp()
    by_knot = functional.pad((share * -torch.expm1(-step)).cumsum(2), (1, 0))
    i = torch.bucketize(times, knots[1:-1])
    return by_knot[..., i] + share[..., i] * -torch.expm1(-total[..., i] * (times - knots[i]))
