"""Write an export: the model's tables, the scorers, the test patients and the two pages."""

import copy
import os
from collections.abc import Sequence
from dataclasses import replace
from importlib.metadata import version
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from sklearn.utils.validation import check_is_fitted

from misscvae_lite.baselines import NAMES, method_name
from misscvae_lite.data import write_table
from misscvae_lite.export.check_table import check_rows
from misscvae_lite.export.examples import examples
from misscvae_lite.export.model_tables import model_tables
from misscvae_lite.export.pages import FILES, pages
from misscvae_lite.export.placing import SCORER, md5, move_into_place, record_table_digests
from misscvae_lite.export.record_tables import record_tables
from misscvae_lite.export.unknown_tables import unknown_tables
from misscvae_lite.files import scratch_folder, writing
from misscvae_lite.model.base import SurvivalEstimator

FORMAT = 4
SCORER_PARTS = "score columns cleaning blanks checks arithmetic drawing labels command".split()
#: Significant digits. Constants that a record's values are matched against keep the most.
DIGITS = {"columns": 17, "conversions": 12, "formulas": 12, "values": 12, "inputs": 12}
DIGITS |= {"entries": 12, "entry_steps": 12}
#: Only the calculator gives intervals, so it alone holds their tables, which are the largest.
ONLY_IN_THE_CALCULATOR = ("errors", "draws")


def export_model(
    model: SurvivalEstimator,
    times: Sequence[Any],
    folder: str | os.PathLike[str],
    outcome: str | None = None,
    population: str | None = None,
    time_unit: str | None = None,
) -> None:
    """Write a fitted model as plain text, with an R scorer, a calculator and test patients.

    It replaces an earlier export's files, but none that you wrote or edited.

    Args:
        model: `MissCVAE` with its default head, `Cox` or `SplineCox`, changed since its fit or not.
        times: When the scorers give risks, in the model's unit.
        outcome, population: What is predicted, and in whom, in the calculator's words.
        time_unit: Days, weeks, months or years, for a model that was fitted without one.
    """
    check_is_fitted(model)
    model._hazards()  # which stops on a kind of model that has no such tables
    if not model.meaning_.small_cell_threshold:
        raise ValueError(
            "This model was saved before release 0.5. Its small groups were not pooled, so their "
            "sizes could be worked out from its tables. Fit it again, and export that."
        )
    if not model.reads_unknowns:
        raise ValueError(
            "This model was saved before release 0.6. It cannot average over what is unknown, as "
            "a calculator must. Fit it again, and export that."
        )
    if not (len(times) and (model._scaled(np.array(times, dtype=float)) > 0).all()):
        raise ValueError("Give at least one time to export, and none that is 0.")
    unit = model.meaning_.time_unit or time_unit
    if time_unit not in (None, unit):
        raise ValueError(f"The model's times are in {unit}. Give them so, and no other unit.")
    model, times = copy.copy(model), [str(time).strip() for time in times]
    model.meaning_, model.trusted_ = replace(model.meaning_, time_unit=unit), frozenset()
    tables = record_tables(model) | model_tables(model)
    tables |= unknown_tables(model, list(tables["values"]["value"]))
    tables = {name: _rounded(table, DIGITS.get(name, 7)) for name, table in tables.items()}
    about = _about(model, times, outcome, population)
    tables["about"] = pd.DataFrame({"key": about.keys(), "value": about.values()})

    patients = examples(model, times)
    texts = pages(model, about, tables) | {
        "README.md": (FILES / "README.md").read_text("utf-8"),
        SCORER: _scorer().replace("{{ scorer }}", about["scorer"]),
    }

    target = Path(folder)
    # Inside the target, which may be a drive of its own, and the only place open to this user.
    with writing(target), scratch_folder(target) as scratch:
        new = scratch / "new"
        for name, table in tables.items():
            if name not in ONLY_IN_THE_CALCULATOR:
                write_table(table, new / "model" / f"{name}.csv")
        record_table_digests(new / "model")
        write_table(patients, new / "test_patients.csv")
        for name, text in texts.items():
            (new / name).write_text(text, encoding="utf-8", newline="\n")
        move_into_place(new, target, scratch / "earlier")


def _scorer() -> str:
    """The parts of score.R as one text, since a user copies and runs one file."""
    return "\n".join((FILES / f"{part}.R").read_text("utf-8") for part in SCORER_PARTS)


def _about(
    model: SurvivalEstimator, times: list[str], outcome: str | None, population: str | None
) -> dict[str, Any]:
    meaning = model.meaning_
    account = meaning.account(model.n_causes_, outcome)
    intercept, slope = model.recalibration_ or (None, None)
    return {
        "format": FORMAT,
        "software": f"misscvae-lite {version('misscvae-lite')}",
        "scorer": md5(_scorer().encode()),
        "model": NAMES[method_name(model)],
        "changes": ", then ".join(map(str, model.changes_)),
        "outcome": outcome or meaning.cause(1),
        "population": population,
        **{f"account: {part}": text for part, text in account.items()},
        "people": model.profile_.people,
        **({"weight": meaning.weight} if meaning.weight else {}),
        "small_cell_threshold": meaning.small_cell_threshold,
        "time_unit": meaning.time_unit,
        "times": " ".join(times),
        "id": meaning.id,
        "duration": meaning.duration,
        "event": meaning.event,
        "power": int(model._hazards().power),
        "stretch": float(model._require_record_model().stretch),
        "most_unknown": model._require_record_model().most_unknown,
        "intercept": intercept,
        "slope": slope,
    } | check_rows()


def _rounded(table: pd.DataFrame, digits: int) -> pd.DataFrame:
    """So that the CSV files and the calculator hold the very same numbers."""
    table = table.copy()
    for place, (_, column) in enumerate(table.items()):
        if pd.api.types.is_float_dtype(column):
            table.isetitem(place, np.array([float(f"{x:.{digits}g}") + 0.0 for x in column]))
    return table
