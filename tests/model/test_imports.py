"""What a package lists before it has loaded anything, and what the shared classes import."""

import ast
import subprocess
import sys
from pathlib import Path

import pytest

from misscvae_lite import model


@pytest.mark.parametrize("package", ["misscvae_lite", "misscvae_lite.data"])
def test_dir_lists_the_public_names_without_loading_pytorch(package):
    code = f"""if True:
        import sys, {package} as package
        print(set(package.__all__) - set(dir(package)), "torch" in sys.modules)"""
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    assert done.stdout.split() == ["set()", "False"], done.stderr


def test_no_shared_class_imports_the_defaults_head_even_through_another_file():
    folder, reached, waiting = Path(model.__file__).parent, set(), {"base", "ensemble", "latent"}
    while waiting:
        reached.add(name := waiting.pop())
        for node in ast.walk(ast.parse((folder / f"{name}.py").read_text(encoding="utf-8"))):
            if isinstance(node, ast.ImportFrom) and node.level == 1:
                names = {node.module} if node.module else {alias.name for alias in node.names}
                waiting |= names - reached
    assert "saving" in reached and not reached & {"blend", "default"}
