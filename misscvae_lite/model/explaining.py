"""Divide a patient's risk among their predictors."""

from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from .averaging import Known, mean_of_draws
from .intervals import log_log
from .legs import Leg, MovingInputs, incidence_along
from .recalibration import recalibrate
from .records import Records

if TYPE_CHECKING:
    from .base import SurvivalEstimator

TESTED = " (tested or not)"
AVERAGE = "(average patient)"
FACTS_IN_A_LEG, STEPS_AT_ONCE = 64, 2048


def explain(model: "SurvivalEstimator", known: Known, time: Tensor, index: int) -> pd.DataFrame:
    """Start from an average patient, and learn this one's facts one at a time.

    The average patient has every result at its mean, and is tested as often as is usual. A fact is
    a result, or whether a test was done. Its part is the change that it makes, averaged over the
    facts in one order and in the reverse order. That is its Shapley value, as long as no three
    facts interact. Changes are taken on the log-log scale, where they nearly add up already, and
    then all scaled by one factor, so that they add up to the change in risk. Where something is
    unknown, each risk on the way is the mean over the same draws of it.
    """
    facts = Facts(model)
    table = np.empty((known.records.n_rows, 1 + len(facts.names)))
    for rows, records, n_draws in known.batches(STEPS_AT_ONCE // (1 + len(facts.by_leg[0]))):
        learning, forgetting = (
            [_risks(model, leg, n_draws, time)[..., index] for leg in facts.legs(records, learn)]
            for learn in (True, False)
        )
        forwards, backwards = (
            torch.cat([log_log(risks).diff() for risks in way], dim=1)
            for way in (learning, forgetting)
        )
        parts, average, own = (forwards - backwards) / 2, learning[0][:, 0], learning[-1][:, -1]
        total = parts.sum(1)
        slope_there = -(1 - own) * torch.log1p(-own.clamp(max=1 - 1e-12))
        factor = torch.where(total.abs() > 1e-6, (own - average) / total, slope_there)
        table[rows] = torch.column_stack([average, factor[:, None] * parts])
    return pd.DataFrame(table, columns=[AVERAGE, *facts.names])


class Facts:
    """A model's facts in the order of the path: each result, then whether each test was done."""

    def __init__(self, model: "SurvivalEstimator") -> None:
        columns = model.columns_.columns
        tests = [column for column in columns if column.has_gaps]
        self.names = [column.name for column in columns] + [test.name + TESTED for test in tests]
        number = {name: k for k, name in enumerate(self.names)}
        # For each entry of a record, the fact that sets its value and the one that can blank it.
        self.result = torch.tensor([j for j, column in enumerate(columns) for _ in column.centre])
        self.blank = torch.tensor([number[c.name + TESTED * c.has_gaps] for c in columns])[
            self.result
        ]
        self.in_use = torch.tensor([column.kind != "constant" for column in columns])[self.result]
        # For each entry of the mask, its fact and its usual share. With no tests, it is always 1.
        self.tested = torch.tensor([number[test.name + TESTED] for test in tests] or [0])
        shares = [model.profile_.predictors[test.name].usual_share for test in tests]
        self.usual = torch.tensor(shares or [1.0])
        # Results and tests have legs of their own, so that no column changes twice on one.
        kinds = torch.arange(len(self.names)).split([len(columns), len(tests)])
        self.by_leg = [leg for kind in kinds if len(kind) for leg in kind.split(FACTS_IN_A_LEG)]

    def given(self, records: Records, is_known: Tensor) -> Records:
        """The records with only these facts, and otherwise as the average patient's."""
        return records._replace(
            x=records.x * is_known[self.result],
            observed=torch.where(is_known[self.blank], records.observed, self.in_use),
            m=torch.where(is_known[self.tested], records.m, self.usual),
        )

    def legs(self, records: Records, learn: bool) -> Iterator[Leg]:
        """From no facts to all or, in the same order, from all to none."""
        is_known = torch.full([len(self.names)], not learn)
        first = self.given(records, is_known)
        for facts in self.by_leg:
            is_known[facts], n_steps = learn, 1 + len(facts)
            last, turn = self.given(records, is_known), torch.full(is_known.shape, n_steps)
            turn[facts] = torch.arange(1, n_steps)
            value_turns = torch.minimum(turn[self.result], turn[self.blank])
            yield Leg(first, last, n_steps, value_turns, turn[self.tested])
            first = last


def _risks(model: "SurvivalEstimator", leg: Leg, n_draws: int, time: Tensor) -> Tensor:
    """Each row's risks as the model would predict them, shape (rows, steps, causes)."""
    to_the_end = torch.cat([time, time.new_ones(1)])  # as a recalibration needs
    if inputs_along := _inputs_along(model):
        each = incidence_along(model._hazards(), inputs_along(leg), to_the_end)
    else:
        each = model._incidence(leg.whole_records(), to_the_end)
    risks = mean_of_draws(each.unflatten(0, (-1, leg.n_steps)), n_draws).flatten(0, 1)
    risks = recalibrate(risks, *model.recalibration_) if model.recalibration_ else risks
    return risks[..., 0].unflatten(0, (-1, leg.n_steps)).cpu()


def _inputs_along(model: "SurvivalEstimator") -> Callable[[Leg], MovingInputs] | None:
    """A model with a table of hazards can say what moves. Any other must read whole records."""
    try:
        model._hazards()
    except ValueError:
        return None
    return getattr(model, "_inputs_along", None)
