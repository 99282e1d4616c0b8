"""Settings that every test shares. They must be made before the libraries are imported."""

import os
import tempfile
from pathlib import Path

import pytest

os.environ.setdefault("OMP_NUM_THREADS", "1")
os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
os.environ.setdefault("LOKY_MAX_CPU_COUNT", "1")  # the tests already run side by side
os.environ.setdefault("MPLBACKEND", "Agg")
# Without this, importing pycox writes into site-packages.
os.environ.setdefault("PYCOX_DATA_DIR", os.path.join(tempfile.gettempdir(), "pycox"))

pytest_plugins = ["tests.studies"]


@pytest.fixture(scope="session")
def root():
    """The top of the checkout."""
    return Path(__file__).resolve().parents[1]
