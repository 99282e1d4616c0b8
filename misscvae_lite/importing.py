"""Import the large libraries quickly. In a small study they would take a quarter of the time."""

import gc
import sys
from importlib import import_module


def import_for_good(module: str) -> None:
    """Rest the garbage collector meanwhile, and spare it looking through the modules later."""
    if module in sys.modules:
        return
    gc.disable()
    try:
        import_module(module)
        gc.freeze()
    finally:
        gc.enable()
