"""The people whom a model is given: their outcomes and weights, with any copies of a row merged."""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import pandas as pd
import torch
from numpy.typing import ArrayLike, NDArray

from misscvae_lite.data.checks.before_fit import MIN_ROWS
from misscvae_lite.data.copies import merge_copies
from misscvae_lite.data.kinds import FEWEST, as_table
from misscvae_lite.data.meaning import Meaning
from misscvae_lite.data.weights import Weights, read_weights

from .encoding import Columns, Unencoded
from .records import Folds
from .targets import check_index, undo_rounding
from .weighting import effective_weights

UNNAMED = "sample_weight"  # what a model calls weights that came in no column


def given_weights(X: Any, sample_weight: ArrayLike | None, meaning: Meaning) -> Weights | None:
    """The weights of the rows of `X`: `sample_weight`, or else the column that `meaning` names."""
    table = as_table(X)
    if isinstance(X, pd.DataFrame) and isinstance(sample_weight, pd.Series):
        check_index(X, sample_weight, UNNAMED, "weights")
    weights = read_weights(sample_weight, len(table))
    column = meaning.column(meaning.weight, table) if meaning.weight else None
    if column is None:
        return weights
    own = read_weights(column, len(table), f"Column {meaning.weight!r}")
    passed, in_column = (1.0 if each is None else each for each in (weights, own))
    if sample_weight is not None and not np.allclose(passed, in_column):
        raise ValueError(
            f"sample_weight differs from the weights in column {meaning.weight!r}. Leave out "
            "whichever is wrong."
        )
    return own


def are_given(X: Any, sample_weight: ArrayLike | None, meaning: Meaning) -> bool:
    """Whether the user has said what each row weighs, even if it is that all weigh the same."""
    if sample_weight is not None:
        return True
    return bool(meaning.weight) and meaning.column(str(meaning.weight), as_table(X)) is not None


def require_named_weights(X: Any, sample_weight: ArrayLike | None, meaning: Meaning) -> None:
    if meaning.weight and not are_given(X, sample_weight, meaning):
        raise ValueError(
            f"The meaning says that the weights are in column {meaning.weight!r}, which X lacks. "
            "Add it, pass sample_weight= or, if the rows have no weights, set weight=None."
        )


def refuse_dominant(weights: Weights | None) -> None:
    """A model that one person could decide would be no estimate, and would tell of that person."""
    if weights is not None and len(weights) >= MIN_ROWS and weights.max() > len(weights) / FEWEST:
        raise ValueError(
            f"One row has over {1 / FEWEST:.0%} of all the sampling weight. Check that the weights "
            "are how many people each row stands for and, if they are, trim the largest."
        )


def split_validation(
    validation: Any, meaning: Meaning, is_weighted: bool
) -> tuple[Any, Any, ArrayLike | None]:
    """The validation's X, y and weights, which it must state if the training rows have any."""
    if not isinstance(validation, tuple | list) or len(validation) not in (2, 3):
        raise ValueError("validation must be (X, y) or (X, y, weights).")
    X, y, weights = (*validation, None)[:3]
    if is_weighted and not are_given(X, weights, meaning):
        raise ValueError(
            "The training rows have sampling weights, and the validation rows have none. Pass "
            "validation=(X, y, weights), with weights of 1 if they are a simple random sample."
        )
    return X, y, weights


def ids_of(X: Any, meaning: Meaning) -> NDArray | None:
    column = meaning.column(meaning.id, as_table(X)) if meaning.id else None
    return None if column is None else column.to_numpy()


@dataclass(frozen=True)
class People:
    """Predictors, with each row's outcome, and its weight and id where those are known."""

    table: pd.DataFrame
    duration: NDArray[np.float64]
    event: NDArray[np.int64]
    weights: Weights | None
    ids: NDArray | None

    def __len__(self) -> int:
        return len(self.event)

    def take(self, rows: NDArray[np.intp]) -> Self:
        return replace(
            self,
            table=self.table.iloc[rows],
            duration=self.duration[rows],
            event=self.event[rows],
            weights=None if self.weights is None else read_weights(self.weights[rows], len(rows)),
            ids=None if self.ids is None else self.ids[rows],
        )

    def distinct(self) -> tuple[NDArray[np.intp], Self]:
        """The rows that copy no earlier one, and those people, with their copies' weight."""
        merged = merge_copies(self.table, self.duration, self.event, self.weights, self.ids)
        if merged is None:
            return np.arange(len(self)), self
        return merged.rows, replace(self.take(merged.rows), weights=merged.weights)

    def apart_from(self, training: Self, columns: Columns) -> Self:
        """These validation rows, merged, and without any that are copies of a training row."""
        own = self.distinct()[1]
        pairs = zip(*(columns.read(each.table).values for each in (training, own)), strict=True)
        has_ids = training.ids is not None and own.ids is not None
        merged = merge_copies(
            pd.DataFrame(dict(enumerate(map(np.concatenate, pairs))), copy=False),
            np.r_[training.duration, own.duration],
            np.r_[training.event, own.event],
            ids=np.r_[training.ids, own.ids] if has_ids else None,
        )
        if merged is None:
            return own
        own = own.take(merged.rows[merged.rows >= len(training)] - len(training))
        if len(own) < MIN_ROWS:
            raise ValueError(
                "The validation rows are copies of training rows, so they are not held out. Give "
                "other people, or leave out validation."
            )
        return own

    def timed(self, max_time: float) -> torch.Tensor:
        """Each duration as a model reads it: no longer rounded, and as a share of `max_time`."""
        return torch.tensor(
            undo_rounding(self.duration, self.event, self.weights) / max_time
        ).float()

    def read_by(self, columns: Columns, max_time: float) -> Unencoded:
        t, event = self.timed(max_time), torch.tensor(self.event)
        weight = None if self.weights is None else effective_weights(self.weights, t, event)
        return replace(columns.read(self.table), t=t, event=event, weight=weight)


def refuse_too_few(people: People) -> None:
    """The checks of a fit counted rows, and merging the copies may have left far fewer people."""
    if len(people) < MIN_ROWS or (people.event > 0).sum() < 2:
        raise ValueError(
            f"Fitting needs at least {MIN_ROWS} different people and 2 events, and most of these "
            "rows are copies of a few."
        )


def as_repeats(people: Unencoded, folds: Folds, counts: NDArray) -> tuple[Unencoded, Folds]:
    """For a method that reads no weights: each learning row `counts` times, all in one fold."""
    times = torch.ones(people.n_rows, dtype=torch.long)
    times[folds.learning] = torch.tensor(counts).round().long()
    source = torch.arange(people.n_rows).repeat_interleave(times)
    held_out = [torch.isin(source, fold).nonzero()[:, 0] for fold in folds.held_out]
    n_learning = int(times[folds.learning].sum())
    return replace(people.part(source), weight=None), Folds(n_learning, held_out)
