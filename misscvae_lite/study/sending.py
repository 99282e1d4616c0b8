"""Make a user's own code do in a worker what it would do in their notebook, as that is now."""

import os
import random
import sys
import sysconfig
from collections.abc import Iterator
from contextlib import ExitStack, chdir, contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import cloudpickle
import numpy as np
import sklearn
import torch


@contextmanager
def own_modules_travel() -> Iterator[None]:
    """Send the user's modules with a job, as a notebook's own classes and variables are sent.

    A worker that imported one would miss what the notebook set in it, or keep an earlier version.
    """
    already = cloudpickle.list_registry_pickle_by_value()
    with ExitStack() as undo:
        for name, module in list(sys.modules.items()):
            if _is_the_users(name, module) and name not in already:
                cloudpickle.register_pickle_by_value(module)
                undo.callback(cloudpickle.unregister_pickle_by_value, module)
        yield


def _is_the_users(name: str, module: Any) -> bool:
    known = getattr(module, "__dict__", {})
    file = Path(str(known.get("__file__")))
    is_installed = {"site-packages", "dist-packages"} & set(file.parts)
    is_pythons = file.is_relative_to(sysconfig.get_path("stdlib"))
    is_ours = name.partition(".")[0] in ("misscvae_lite", "__main__")
    is_source = file.is_absolute() and file.suffix == ".py" and known.get("__name__") == name
    return is_source and not (is_installed or is_pythons or is_ours)


def can_be_sent(model: Any) -> bool:
    """Never load it here as a trial: that would cut its class off from the notebook's variables."""
    try:
        cloudpickle.dumps(model)
    except Exception:
        return False
    return True


@dataclass(frozen=True)
class Surroundings:
    """A seed, and what a notebook may have set for its whole process, when this is made."""

    seed: int
    folder: str = field(default_factory=os.getcwd)
    sklearn_options: dict[str, Any] = field(default_factory=sklearn.get_config)
    torch_dtype: torch.dtype = field(default_factory=torch.get_default_dtype)

    @contextmanager
    def entered(self) -> Iterator[None]:
        """Take them on for a while, so that no fold depends on where or when it runs."""
        with ExitStack() as undo:
            undo.enter_context(chdir(self.folder))
            undo.enter_context(sklearn.config_context(**self.sklearn_options))
            undo.enter_context(torch.random.fork_rng(devices=[]))
            undo.callback(random.setstate, random.getstate())
            undo.callback(np.random.set_state, np.random.get_state())  # noqa: NPY002
            undo.callback(torch.set_default_dtype, torch.get_default_dtype())
            torch.set_default_dtype(self.torch_dtype)
            random.seed(self.seed)
            np.random.seed(self.seed)  # noqa: NPY002
            torch.default_generator.manual_seed(self.seed)
            yield
