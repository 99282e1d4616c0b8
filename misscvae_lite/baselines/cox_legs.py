"""A Cox model's inputs along a leg of an explanation, from only the entries that move on it."""

import torch
from torch import Tensor

from misscvae_lite.baselines.chain import Chain, impute
from misscvae_lite.baselines.imputation import RegressionImputation
from misscvae_lite.baselines.missing import MID_MASK, Way
from misscvae_lite.model.legs import Leg, MovingInputs, places_of


def table_along(way: Way, leg: Leg) -> MovingInputs:
    """What `way.tables` gives at each step."""
    moves = leg.value_turns < leg.n_steps
    if isinstance(way, RegressionImputation):  # then every gap moves with the other values
        entries, start = places_of(moves | ~leg.first.observed.all(0)), leg.first.x.double()
        values = _imputed(way.learned, leg, entries)
    else:
        [start], [last] = (way.fill(each, training=False) for each in (leg.first, leg.last))
        entries = places_of(moves)
        values = leg.between(start, last, leg.value_turns, entries)
    if way.indicators:
        tests = places_of(leg.mask_turns < leg.n_steps)
        entries = torch.cat([entries, len(moves) + tests])
        values = torch.cat([values, leg.mask(tests).to(values) - MID_MASK], dim=2)
        start = torch.cat([start, leg.first.m.to(start) - MID_MASK], dim=1)
    return MovingInputs(start.double(), entries, values.double())


def _imputed(chain: Chain, leg: Leg, entries: Tensor) -> Tensor:
    """Run the chain on these entries alone. The others hold still, and so join its intercepts."""
    x, observed = (each.flatten(0, 1) for each in leg.values(entries))
    is_needed = torch.isin(chain["targets"], entries[~observed.all(0)])
    slopes, others = chain["slopes"][is_needed], leg.first.x.double().index_fill(1, entries, 0)
    intercepts = chain["intercepts"][is_needed, None] + slopes @ others.T
    shorter = {
        "start": chain["start"][entries],
        "targets": torch.searchsorted(entries, chain["targets"][is_needed]),
        "intercepts": intercepts.repeat_interleave(leg.n_steps, dim=1),
        "slopes": slopes[:, entries],
    }
    return impute(shorter, x.double(), observed).unflatten(0, (-1, leg.n_steps))
