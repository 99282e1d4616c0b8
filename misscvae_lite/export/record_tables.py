"""The tables that say how a patient's record is read: who is eligible, cleaning and formulas."""

import ast
from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd

from misscvae_lite.data import formulas
from misscvae_lite.data.checks import screening
from misscvae_lite.data.checks.alarms import LIMITS, reach
from misscvae_lite.data.derivation import Derivation
from misscvae_lite.data.labels import label_key
from misscvae_lite.data.meaning import Meaning
from misscvae_lite.data.profile import Summary
from misscvae_lite.export.eligibility import eligibility_table
from misscvae_lite.model.base import SurvivalEstimator

#: The scorers' name for each of a formula's operators. Its functions keep their own.
OPERATIONS: dict[type[ast.AST], str] = {
    ast.Add: "add",
    ast.Sub: "subtract",
    ast.Mult: "multiply",
    ast.Div: "divide",
    ast.Pow: "power",
    ast.USub: "negate",
    ast.Lt: "less",
    ast.LtE: "at_most",
    ast.Gt: "more",
    ast.GtE: "at_least",
    ast.Eq: "equal",
    ast.NotEq: "unequal",
    ast.And: "and",
    ast.Or: "or",
    ast.Not: "not",
}
COLUMNS = """column label unit title help kind numeric predictor lowest highest recorded low high
    size zeros trained_from trained_to step far_below far_above extreme_below extreme_above others
    further formula""".split()
Step = tuple[str, Any, Any, Any]  # an operation, and any number, column and label that it takes


def columns_of(model: SurvivalEstimator) -> dict[str, Summary]:
    """Every column that a model reads: its predictors, their inputs, and who is eligible."""
    columns = Derivation(model.meaning_, model.profile_).columns
    for name, rule in model.meaning_.eligible.items():
        columns.setdefault(name, Summary("category" if isinstance(rule[0], str) else "number"))
    return columns


def record_tables(model: SurvivalEstimator) -> dict[str, pd.DataFrame]:
    meaning, derivation = model.meaning_, Derivation(model.meaning_, model.profile_)
    summaries, columns, labels = columns_of(model), [], list[tuple[Any, ...]]()
    for name, summary in summaries.items():
        row = vars(summary) | {
            "column": name,
            **_words(meaning, name),
            "numeric": int(screening.is_numeric(name, summary, meaning)),
            "predictor": int(name in model.profile_.predictors),
            "others": int(summary.others),
            "step": min(np.diff(summary.scale), default=None),
            "formula": " ".join(meaning.formulas.get(name, "").split()),
        }
        row |= zip(["lowest", "highest"], meaning.ranges.get(name, []), strict=False)
        row |= zip(["trained_from", "trained_to"], summary.ends, strict=False)
        if summary.size is not None:
            row["far_below"], row["far_above"] = reach(summary)
            row["extreme_below"], row["extreme_above"] = reach(summary, LIMITS.extreme_spans)
        columns.append(row)
        labels += _labels(name, summary, meaning, derivation)
    for name in dict.fromkeys(meaning.histories):
        if name not in summaries:
            only_a_history = {"kind": "history", "numeric": 0, "predictor": 0, "others": 0}
            columns.append({"column": name, **_words(meaning, name), **only_a_history})
            labels += [
                (name, "missing", str(code), None, None) for code in meaning.missing.get(name, [])
            ]
    conversions = [(name, *way) for name, ways in meaning.conversions.items() for way in ways]
    steps = [
        (name, *step)
        for name, tree in derivation.trees.items()
        for step in _steps(tree, derivation)
    ]
    return {
        "columns": pd.DataFrame(columns).reindex(columns=COLUMNS),
        "labels": pd.DataFrame(labels, columns=["column", "role", "label", "name", "share"]),
        "eligibility": eligibility_table(meaning),
        "conversions": pd.DataFrame(conversions, columns=["column", "scale", "shift"]),
        "formulas": pd.DataFrame(steps, columns=["column", "operation", "number", "of", "label"]),
    }


def _words(meaning: Meaning, name: str) -> dict[str, str | None]:
    return {
        "label": meaning.title(name, unit=False),
        "unit": meaning.units.get(name),
        "title": meaning.title(name),
        "help": meaning.help.get(name),
    }


def _labels(
    name: str, summary: Summary, meaning: Meaning, derivation: Derivation
) -> list[tuple[Any, ...]]:
    """Each value that means something of its own in a column, with its role, name and share."""
    missing = meaning.missing.get(name, [])
    codes = set(map(label_key, missing))
    # A category's other levels may be places or people that were too rare to keep.
    named = meaning.levels.get(name, {}) if summary.kind != "category" else {}
    roles: dict[str, Any] = {
        "level": summary.shares,
        "missing": missing,
        "true": summary.piles,
        "step": [f"{step:.15g}" for step in summary.scale],
        "named": [value for value in named if label_key(value) not in codes],
        "formula": derivation.levels.get(name, []),
        "eligible": [x for x in meaning.eligible.get(name, []) if isinstance(x, str)],
    }
    rows = []
    for role, values in roles.items():
        for label in map(str, values):
            called = meaning.level(name, label)
            share = summary.shares[label] if role == "level" else None
            rows.append((name, role, label, called if called != label else None, share))
    return rows


def _steps(node: ast.expr, derivation: Derivation) -> Iterator[Step]:
    """A formula in postfix order: each operation comes after the values that it takes."""

    def then(operation: str, *parts: ast.expr) -> Iterator[Step]:
        for part in parts:
            yield from _steps(part, derivation)
        yield operation, None, None, None

    match node:
        case ast.Compare(ast.Name(name), [test], [ast.Constant(label)]) if (
            name in derivation.levels
        ):
            yield "is", None, name, str(label)
            if isinstance(test, ast.NotEq):
                yield from then("not")
        case ast.Name(name):
            yield "column", None, name, None
        case ast.Constant(int() | float() as number):
            yield "number", float(number), None, None
        case ast.UnaryOp(ast.UAdd(), part):
            yield from _steps(part, derivation)
        case ast.Compare(first, tests, others):
            for place, (test, left, right) in enumerate(
                zip(tests, [first, *others], others, strict=False)
            ):
                yield from then(OPERATIONS[type(test)], left, right)
                if place:
                    yield from then("and")
        case _:
            parts, name = formulas.parts(node), "ifelse"
            if isinstance(node, ast.BinOp | ast.UnaryOp | ast.BoolOp):
                name = OPERATIONS[type(node.op)]
            elif isinstance(node, ast.Call):
                name = ast.unparse(node.func).lower().replace("ln", "log")
            yield from then(name, *parts[: 3 if name == "ifelse" else 2])
            for further in parts[3 if name == "ifelse" else 2 :]:
                yield from then(name, further)
