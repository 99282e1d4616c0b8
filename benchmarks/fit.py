"""Time, error and memory of a fit: beside pycox on scenario A and PhysioNet, then at scale.

Run `python -m benchmarks.fit`. Each measurement has a process of its own, with one thread. Its
peak memory includes the table being fitted. Imports and a first tiny fit are not timed.
"""

import multiprocessing
import os
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from functools import partial

import numpy as np
import pandas as pd
import torch

from benchmarks.record import peak_gb, store
from book.experiments.cohorts import derived_table, physionet2012
from book.experiments.grid_cell import TIMES
from misscvae_lite import JointMissCVAE, MissCVAE, metrics
from misscvae_lite.simulation import Simulator, scenario

SEEDS = range(5)


def fit_peer(X, y, n_training, seed):
    """pycox's LogisticHazard with missing indicators. Returns a function from X to curves."""
    import torchtuples as tt
    from pycox.models import LogisticHazard

    np.random.seed(seed)  # noqa: NPY002  (pycox draws from the global generators)
    torch.manual_seed(seed)
    mean, spread, incomplete = X[:n_training].mean(), X[:n_training].std(), X.isna().any()

    def encode(table):
        parts = ((table - mean) / spread).fillna(0), table.loc[:, incomplete].notna()
        return np.hstack(parts).astype("float32")

    x, labels = encode(X), LogisticHazard.label_transform(21)
    target = labels.fit_transform(y["duration"].to_numpy(), y["event"].to_numpy())
    net = tt.practical.MLPVanilla(x.shape[1], [32, 32], 21, batch_norm=True, dropout=0.1)
    model = LogisticHazard(net, tt.optim.Adam(0.01), duration_index=labels.cuts)
    training, validation = (
        (x[rows], tuple(part[rows] for part in target))
        for rows in (slice(n_training), slice(n_training, None))
    )
    with tempfile.TemporaryDirectory() as folder:
        stop = tt.callbacks.EarlyStopping(patience=10, file_path=os.path.join(folder, "best.pt"))
        model.fit(*training, 256, 512, [stop], verbose=False, val_data=validation)
    return lambda table: np.array(
        [np.interp(TIMES, labels.cuts, curve) for curve in model.predict_surv(encode(table))]
    )


def fit_ours(X, y, n_training, seed, model_class=MissCVAE):
    model = model_class(random_state=seed, verbose=False).fit(X, y)
    return partial(model.predict_survival_function, times=TIMES)


def timed(fit, X, y, seed):
    fit(X[:500], y[:500], 400, seed)
    started = time.process_time()
    predict = fit(X, y, len(X) * 4 // 5, seed)
    return predict, {"rows": len(X), "columns": X.shape[1], "seed": seed} | {
        "cpu_seconds": round(time.process_time() - started, 2),
        "peak_gb": peak_gb(),
    }


def beside_peer(seed):
    data = scenario("A", seed=seed)
    X = pd.concat([data.train.X, data.validation.X], ignore_index=True)
    y = pd.concat([data.train.y, data.validation.y], ignore_index=True)
    ise = partial(
        metrics.integrated_squared_error, truth=data.test.true_survival(TIMES), times=TIMES
    )
    floor, rows = ise(data.floor(TIMES)), []
    for name, fit in {"misscvae": fit_ours, "logistic_hazard": fit_peer}.items():
        predict, cost = timed(fit, X, y, seed)
        scores = {"ise": ise(predict(data.test.X)), "floor": floor, "peak_gb": np.nan}
        rows.append({"part": "peer", "method": name} | cost | scores)
    for row in rows:
        row["excess_error_over_peer"] = (row["ise"] - floor) / (rows[-1]["ise"] - floor)
    return rows


def on_physionet(seed):
    """Sets A and B, less the unit, which the peer cannot read."""
    X, y, _ = physionet2012().for_tuning()
    fits = {
        "misscvae": fit_ours,
        "joint_training": partial(fit_ours, model_class=partial(JointMissCVAE, unskew=False)),
        "logistic_hazard": fit_peer,
    }
    return [
        {"part": "physionet", "method": name}
        | timed(fit, X.drop(columns="unit"), y, seed)[1]
        | {"peak_gb": np.nan}
        for name, fit in fits.items()
    ]


def for_one_patient(seed):
    """The median of 100 calls, checks on the data included."""
    X, y, _ = physionet2012().for_tuning()
    model, patient, times = MissCVAE(random_state=seed, verbose=False).fit(X, y), X[:1], []
    for _ in range(100):
        started = time.process_time()
        model.predict_cumulative_incidence(patient, [30])
        times.append(time.process_time() - started)
    size = {"rows": 1, "columns": X.shape[1], "seed": seed}
    return [{"part": "one", "method": "misscvae", "milliseconds": 1000 * np.median(times)} | size]


def alone(rows, columns):
    """Fit the default to the simulator's 20 columns, beside those of unrelated patients."""
    values = np.empty((rows, columns), order="F")
    for start in range(0, columns, 20):
        sample = Simulator().sample(rows, seed=start)
        values[:, start : start + 20] = sample.X
        if start == 0:
            y = sample.y
        del sample
    _, cost = timed(fit_ours, pd.DataFrame(values, copy=False), y, 0)
    return [{"part": "scale", "method": "misscvae"} | cost]


def main() -> None:
    os.environ.update(OMP_NUM_THREADS="1", PYCOX_DATA_DIR=tempfile.gettempdir())
    derived_table("physionet2012")  # so that its absence stops the run at once
    started = time.perf_counter()
    context = multiprocessing.get_context("spawn")
    with ProcessPoolExecutor(1, context, max_tasks_per_child=1) as pool:
        results = [
            *pool.map(beside_peer, SEEDS),
            *pool.map(on_physionet, SEEDS),
            *pool.map(for_one_patient, [0]),
            *pool.map(alone, [50_000, 150_000, 500_000, 1_000_000], [20, 20, 20, 100]),
        ]
    store("fit", pd.concat(map(pd.DataFrame, results)), list(SEEDS), started)


if __name__ == "__main__":
    main()
