"""Execute notebooks in a kernel of the Python that is running now."""

import logging
import os
import sys
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Self

import papermill
import psutil
import zmq
from jupyter_client.kernelspec import KernelSpecManager
from jupyter_client.manager import KernelManager
from nbclient import NotebookClient
from nbclient.exceptions import DeadKernelError
from nbformat import NotebookNode
from nbformat.v4 import new_code_cell, new_notebook

_FORGET = "import os; os.chdir({cwd!r}); get_ipython().reset(new_session=True)"
_WARM_UP = "__import__('misscvae_lite.importing').importing.import_for_good({module!r})"


class Kernel:
    """This Python, whatever kernels Jupyter has been told about, for the length of a `with` block.

    Its notebooks share the libraries that it has loaded, which saves seconds each, but no
    variables. Nothing in this process changes, so several threads may each have one.

    Args:
        cwd: Its working folder.
        environment: Variables to add to its environment.
        warm_up: A module for it to import while this process does other work.
    """

    def __init__(self, cwd: Path, environment: Mapping[str, str], warm_up: str = "sys") -> None:
        self.cwd, self.environment, self.warm_up, self.used = cwd, environment, warm_up, False
        self.place = ""  # which cell of which notebook is running

    def __enter__(self) -> Self:
        self.manager = manager = KernelManager(
            kernel_spec_manager=KernelSpecManager(kernel_dirs=[]),
            client_class="jupyter_client.asynchronous.AsyncKernelClient",
        )
        if manager.has_trait("transport_encryption") and zmq.has("curve"):
            manager.transport_encryption = "auto"  # others may be logged in to the same server
        options = [
            "--IPKernelApp.log_level=CRITICAL",
            "--HistoryManager.hist_file=:memory:",  # or the cells would be kept in the home folder
            f"--IPKernelApp.exec_lines={_WARM_UP.format(module=self.warm_up)}",
        ]
        environment = {**os.environ, **self.environment}
        manager.start_kernel(cwd=str(self.cwd), env=environment, extra_arguments=options)
        return self

    def __exit__(self, *_: object) -> None:
        self.manager.shutdown_kernel(now=True)

    def kill(self) -> None:
        """End it from another thread than the one that is waiting for a notebook."""
        with suppress(psutil.Error):
            psutil.Process(getattr(self.manager.provisioner, "pid", -1)).kill()

    def execute(
        self,
        notebook: NotebookNode,
        executed: Path,
        parameters: Mapping[str, object] | None = None,
        show_progress: bool = True,
    ) -> None:
        """Run a notebook, and write it with its outputs to `executed`, even if a cell fails.

        Args:
            parameters: Values that replace those in the cell tagged `parameters`.
            show_progress: Whether to pass on what the cells write to standard error.
        """

        def on_cell_start(cell_index: int, **_: object) -> None:
            cells = len(notebook.cells) + bool(parameters)
            self.place = f"{executed.stem}, cell {cell_index + 1} of {cells}"

        self.place = executed.stem
        logging.getLogger("papermill").setLevel(logging.CRITICAL)  # our errors say what it would
        executed.parent.mkdir(parents=True, exist_ok=True)
        if self.used:
            forget = new_notebook(cells=[new_code_cell(_FORGET.format(cwd=str(self.cwd)))])
            NotebookClient(forget, km=self.manager).execute()
        self.used = True
        try:
            done = papermill.execute_notebook(
                notebook,
                str(executed).replace("{", "{{").replace("}", "}}"),  # papermill formats it
                parameters=dict(parameters or {}),
                kernel_name="python3",
                language="python",
                progress_bar=False,
                request_save_on_cell_execute=False,
                stderr_file=sys.stderr if show_progress else None,
                start_timeout=600,
                km=self.manager,
                on_cell_start=on_cell_start,
            )
        except papermill.PapermillExecutionError as error:
            raise ValueError(
                f"{executed.name} stopped with {error.ename}: {error.evalue}\n"
                f"The cell and its traceback are in {executed}."
            ) from None
        except DeadKernelError:
            raise OSError(
                f"Python was killed while running {executed.name}, most likely for want of memory. "
                "Run the command again to resume."
            ) from None
        # papermill takes sys.exit() for a clean end, and skips the cells after it.
        outputs = [output for cell in done.cells for output in cell.get("outputs", [])]
        if any(output.get("ename") == "SystemExit" for output in outputs):
            raise ValueError(
                f"{executed.name} called sys.exit(), so its later cells did not run. Remove it."
            )
