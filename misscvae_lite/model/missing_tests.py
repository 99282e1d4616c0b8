"""Where a patient's predicted risk could move if their missing tests were done."""

from collections.abc import Iterator

import numpy as np
import pandas as pd
import torch
from numpy.typing import NDArray
from scipy.optimize import brentq
from sklearn.utils.validation import check_is_fitted
from torch import Tensor

from .constants import MAX_DEVIATIONS
from .default import MissCVAE
from .encoding import Columns
from .factor import FactorModel, StagedFactors
from .intervals import from_log_log, log_log
from .joint import JointMissCVAE
from .records import Records
from .training import one_thread

N_DRAWS = 600


@torch.no_grad()
def risk_after_tests(
    model: MissCVAE | JointMissCVAE,
    X: pd.DataFrame,
    time: float,
    cause: int = 1,
    level: float = 0.9,
    results: pd.DataFrame | None = None,
) -> pd.DataFrame:
    """Where the predicted risk by `time` might move to, if the missing tests were now done.

    The range is that of the results that the tests might give. It is no confidence interval:
    `predict_interval` gives that. A test that is done only because the model asked for it is no
    sign of illness, so the record keeps its present pattern of tests, and gains only results.

    Args:
        results: The same rows as `X`, once some such tests have been done and their results added.

    Returns:
        The columns `risk` (given all results so far), `lower` and `upper`, with the index of `X`.
    """
    if not 0 < level < 1:
        raise ValueError(f"level must be between 0 and 1, such as 0.9: {level!r}.")
    tails = [(1 - level) / 2, (1 + level) / 2]
    screened = model._screen_and_warn(X)
    records = model.columns_.encode(screened.columns)
    if results is not None:
        if not results.index.equals(X.index):
            raise ValueError("results must hold the rows of X, in order and with the same index.")
        records = model._encode(results)._replace(m=records.m)
    draws = _draws(model, records, time, cause)
    rows = [[risks.mean(), *np.quantile(risks, tails)] for _, _, risks in draws]
    result = pd.DataFrame(rows, index=X.index, columns=["risk", "lower", "upper"], dtype=float)
    result[~screened.eligible] = np.nan
    return result


def rank_missing_tests(
    model: MissCVAE | JointMissCVAE, X: pd.DataFrame, time: float, cause: int = 1
) -> pd.DataFrame:
    """How much each missing test, done alone, would narrow the range of `risk_after_tests`.

    Returns:
        For each row and each column of the model, the expected share of the range's width that
        the result would remove, or NaN if it is not missing. `.idxmax(axis=1)` names the best test.
    """
    check_is_fitted(model)
    screened, rows = model._screen(X), []
    records = model.columns_.encode(screened.columns)
    for observed, values, risks in _draws(model, records, time, cause):
        row = {}
        for column, span in zip(model.columns_.columns, model.columns_.spans, strict=True):
            if column.kind != "constant" and not observed[span].any():
                result = values[:, span]
                if column.kind == "number":  # its effect may be curved
                    result = result ** np.arange(1, 4)
                row[column.name] = _narrowing(result, risks)
        rows.append(row)
    table = pd.DataFrame(rows, index=X.index, columns=model.feature_names_in_, dtype=float)
    table[~screened.eligible] = np.nan
    return table


def _narrowing(result: NDArray[np.float64], risks: NDArray[np.float64]) -> float:
    """One minus the ratio of the risk's spread given the result to its spread without it."""
    design = np.column_stack([np.ones(len(risks)), result])
    fitted, _, rank, _ = np.linalg.lstsq(design, risks)
    remaining = (risks - design @ fitted).std(ddof=rank)
    return max(0.0, 1 - remaining / risks.std(ddof=1)) if np.ptp(risks) > 1e-12 else 0.0


@torch.no_grad()
def _draws(
    model: MissCVAE | JointMissCVAE, records: Records, time: float, cause: int
) -> Iterator[tuple[NDArray[np.float64], ...]]:
    """For each row: what is observed, draws of the full record, and each draw's predicted risk."""
    index, times = model._cause_index(cause), model._scaled([time])
    if isinstance(model, MissCVAE):
        networks: list[FactorModel] = [model.factors_]
    elif isinstance(model, JointMissCVAE):
        networks = [network.factors for network in model.networks_]
    else:
        raise ValueError("This needs the exact encoder. Fit MissCVAE().")
    columns = model.columns_
    in_use = [column.kind != "constant" for column in columns.columns for _ in column.centre]
    for row in range(records.n_rows):
        record = model._ready(records.take(slice(row, row + 1)))
        generator = torch.Generator().manual_seed(0)  # every row gets the same noise
        n_draws, used = N_DRAWS // len(networks) + 1, record.x.new_tensor(in_use)
        with one_thread():
            x = torch.cat([_fill(n, columns, record, n_draws, generator) for n in networks])
            full = record.take(torch.zeros(len(x), dtype=torch.long, device=x.device))
            full = full._replace(x=x * used, observed=used.expand_as(x))
            risks = model._calibrated(full, times)[:, index, 0]
            risks = _averaging(risks, float(model._calibrated(record, times)[0, index, 0]))
        yield tuple(part.cpu().numpy() for part in (record.observed[0], x, risks))


def _averaging(risks: Tensor, now: float) -> Tensor:
    """Shift the risks so that their mean is today's, as that of a sound prediction must be.

    The hazard was fitted to expected values where tests were missing, and already allows for the
    spread of the results. Drawing them would count that spread twice.
    """
    scores = log_log(risks)
    shift = brentq(
        lambda by: float(from_log_log(scores + by).mean()) - min(max(now, 1e-12), 1 - 1e-12),
        -40,
        40,
    )
    return from_log_log(scores + shift)


def _fill(
    factors: FactorModel, columns: Columns, record: Records, n: int, generator: torch.Generator
) -> Tensor:
    """Draw z_x from its posterior, then the missing values from the decoder."""
    posterior, vae = factors.posterior(record), factors.value_vae
    noise = torch.randn(n, posterior.mean.shape[1], generator=generator).to(record.x)
    z_x = posterior.mean + noise @ torch.linalg.cholesky(posterior.covariance[0]).T
    expected = vae.decode(z_x)
    if isinstance(factors, StagedFactors):
        expected = expected + factors.prompts(record.m)
    noise = torch.randn(expected.shape, generator=generator).to(expected)
    x = (expected + (vae.log_noise() / 2).exp() * noise).clamp(-MAX_DEVIATIONS, MAX_DEVIATIONS)
    for column, span in zip(columns.columns, columns.spans, strict=True):
        if column.kind in ("flag", "category"):  # the decoded mean of a yes or no is its chance
            centre, scale = x.new_tensor(column.centre), x.new_tensor(column.scale)
            if column.kind == "flag":  # count its two values as 0 and 1
                low, high = map(float, column.levels)
                centre, scale = (centre - low) / (high - low), scale / (high - low)
            chance = (expected[:, span] * scale + centre).clamp(1e-6, 1)
            if chance.shape[1] > 1:
                chance = chance / chance.sum(1, keepdim=True)
            u, upto = torch.rand(n, 1, generator=generator).to(x), chance.cumsum(1)
            x[:, span] = (((upto - chance <= u) & (u < upto)).to(x) - centre) / scale
    return torch.where(record.observed > 0, record.x, x)
