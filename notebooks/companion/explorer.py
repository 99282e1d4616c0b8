"""A few simulated patients, whose tests the reader can switch on and off without a kernel."""

import json
from collections.abc import Callable, Sequence
from pathlib import Path

import numpy as np
import pandas as pd
from IPython.display import HTML

from misscvae_lite.report import style
from misscvae_lite.simulation import Sample, to_clinical_units

SWITCHES = {
    "Body size": ["bmi", "waist", "weight"],
    "Blood pressure": ["sbp", "dbp"],
    "HbA1c": ["hba1c"],
    "Glucose": ["glucose"],
    "Lipids": ["chol", "hdl", "trig"],
    "Kidney function": ["egfr", "creat"],
    "Haemoglobin": ["hb"],
    "Albumin": ["alb"],
    "C-reactive protein": ["crp"],
}
BITS = 2 ** np.arange(len(SWITCHES))  # a setting of the switches is a number, with a bit for each
TIMES = np.arange(21)
DASHES = ("none", "7 4", "10 3 2 3", "none")

#: From records and times to each method's risks, of shape (rows, times).
Risks = Callable[[pd.DataFrame, np.ndarray], dict[str, np.ndarray]]


def _every_record(complete: pd.DataFrame) -> pd.DataFrame:
    """One patient's record under every setting of the switches."""
    settings = np.arange(2 ** len(SWITCHES))
    X = complete.iloc[[0] * len(settings)].reset_index(drop=True)
    for bit, tests in zip(BITS, SWITCHES.values(), strict=True):
        X.loc[settings & bit == 0, tests] = np.nan
    return X


def _written(results: pd.Series, about: pd.DataFrame) -> str:
    """A switch's results with their units, and with their names if there are several."""
    labels = about["label"] + " " if len(results) > 1 else dict.fromkeys(results.index, "")
    return ", ".join(f"{labels[test]}{x:.3g} {about['unit'][test]}" for test, x in results.items())


def explorer(sample: Sample, risks: Risks, percentiles: Sequence[int]) -> HTML:
    """The explorer for the patients at these percentiles of true ten-year risk."""
    truth, clinical = 1 - sample.true_survival(TIMES), to_clinical_units(sample.complete)
    # The switches can show a real record only if each one's tests were all done, or none.
    done = np.column_stack([sample.X[tests].notna().mean(axis=1) for tests in SWITCHES.values()])
    eligible = np.flatnonzero(np.isin(done, (0, 1)).all(axis=1))
    targets = np.percentile(truth[:, 10], percentiles)
    rows = [eligible[np.abs(truth[eligible, 10] - target).argmin()] for target in targets]
    records = pd.concat([_every_record(sample.complete.iloc[[row]]) for row in rows])
    predicted = {key: np.split(risk, len(rows)) for key, risk in risks(records, TIMES).items()}
    patients = []
    for number, (percentile, row) in enumerate(zip(percentiles, rows, strict=True)):
        curves = {"truth": truth[row]} | {key: each[number] for key, each in predicted.items()}
        values = clinical.iloc[row]
        patient = {
            "name": f"Age {values['age']:.0f}, {percentile}th percentile of risk",
            "recorded": int(done[row] @ BITS),
            "results": [_written(values[t], sample.simulator.columns) for t in SWITCHES.values()],
        }
        per_mille = {
            key: np.round(1000 * risk).astype(int).tolist() for key, risk in curves.items()
        }
        patients.append(patient | per_mille)
    looks = [
        {"key": key, "name": style.NAMES[key], "colour": style.COLOURS[key], "dashes": dashes}
        for key, dashes in zip(curves, DASHES, strict=True)
    ]
    content = {"times": TIMES.tolist(), "switches": [*SWITCHES], "looks": looks}
    text = json.dumps(content | {"patients": patients}, separators=(",", ":"))
    page = Path(__file__).with_suffix(".html").read_text(encoding="utf-8")
    return HTML(page.replace("CURVES", text))
