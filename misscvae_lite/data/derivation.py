"""A fitted model's formulas: what they read, and working them out for new patients."""

import ast
from collections.abc import Collection, Mapping
from functools import lru_cache, partial

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from misscvae_lite.data import formulas
from misscvae_lite.data.labels import Cells, match_labels
from misscvae_lite.data.meaning import Meaning
from misscvae_lite.data.names import plain
from misscvae_lite.data.profile import Profile, Summary

AGREEMENT = 0.05  # a given value within this share of its formula's differs only by rounding


@lru_cache(maxsize=1024)
def _parsed(formula: str, known: tuple[str, ...]) -> ast.expr:
    """A formula's tree, with its names spelled as in `known`. It is shared: do not change it."""
    tree, spelling = formulas.parse(formula), {plain(name): name for name in known}
    for node in ast.walk(tree):
        if isinstance(node, ast.Name):
            node.id = spelling.get(plain(node.id), node.id)
    return tree


class Derivation:
    """The formulas of one model.

    Attributes:
        trees: Each formula, parsed, with the model's own spelling of every name.
        reads: The columns that each formula reads.
        columns: Every column that the model can take, with each formula after what it reads. One
            that is no predictor has a bare summary.
        levels: Those of each category that a formula reads.
    """

    def __init__(self, meaning: Meaning, profile: Profile) -> None:
        known = (*meaning.ranges, *meaning.labels, *meaning.formulas, *profile.predictors)
        self.trees = {name: _parsed(text, known) for name, text in meaning.formulas.items()}
        self.levels: dict[str, list[str]] = {}
        self.reads = {name: formulas.inputs(tree) for name, tree in self.trees.items()}
        read = [name for names in self.reads.values() for name in names]
        self.columns = {}
        for name in [
            *(n for n in [*profile.predictors, *read] if n not in self.trees),
            *self.trees,
        ]:
            summary = profile.predictors.get(name)
            is_category = name in meaning.labels or (summary and summary.kind == "category")
            self.columns[name] = summary or Summary("category" if is_category else "number")
            if is_category and name in read:
                self.levels[name] = list(meaning.labels.get(name) or self.columns[name].shares)
        for node in (node for tree in self.trees.values() for node in ast.walk(tree)):
            match node:
                case ast.Compare(ast.Name(name), _, [ast.Constant(label)]) if name in self.levels:
                    if match_labels(np.array([str(label)]), self.levels[name])[0] < 0:
                        self.levels[name].append(str(label))

    def can_give(self, name: str, present: Collection[str]) -> bool:
        """Whether a table with these columns has a column, or all that is needed to work it out."""
        reads = self.reads.get(name)
        return name in present or bool(reads and all(self.can_give(n, present) for n in reads))

    def with_readers(self, names: Collection[str]) -> set[str]:
        """These columns, and each that is worked out from one of them, at any remove."""
        found = set(names)
        for name, inputs in self.reads.items():
            if found & set(inputs):
                found.add(name)
        return found

    def reconcile(
        self,
        name: str,
        given: NDArray[np.float64],
        cleaned: Mapping[str, Cells],
        in_doubt: NDArray[np.bool_] | bool = False,
    ) -> tuple[NDArray[np.float64], NDArray[np.bool_]]:
        """Return a formula's values, and the rows whose given value contradicts it.

        A given value stands only where the formula lacks an input or has no answer, as when a
        laboratory reports an eGFR and not the creatinine. In the rows `in_doubt` an input is
        unknown, so a coalesce cannot tell that it is absent, and does not fall back.
        """
        inputs = pd.DataFrame({n: self._typed(n, cleaned[n]) for n in self.reads[name]})
        inputs = inputs.reindex(range(len(given)))
        work_out = partial(formulas.evaluate, self.trees[name], inputs, f"The formula of {name!r}")
        worked = work_out().to_numpy()
        if np.any(in_doubt):
            worked = np.where(in_doubt, work_out(falls_back=False), worked)
        stands = np.isnan(worked) | (inputs.isna().any(axis=1).to_numpy() & ~np.isnan(given))
        contradicts = ~stands & (np.abs(given - worked) > AGREEMENT * np.abs(worked))
        return np.where(stands, given, worked), contradicts

    def _typed(self, name: str, values: Cells) -> "pd.Categorical[str] | NDArray":
        if name not in self.levels:
            return pd.to_numeric(np.asarray(values), errors="coerce")
        levels = self.levels[name]
        return pd.Categorical.from_codes(match_labels(values, levels), pd.Index(levels))
