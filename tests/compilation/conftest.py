import shutil

import pytest

from tests.cases import ROOT

INNER = """
from fastrl.compilation.jit import inline
@inline
def g(x): return x + 1
"""
OUTER = """
from fastrl.compilation.jit import kernel
from fastrl.inner import g
@kernel
def f(x): return g(x)
"""


@pytest.fixture
def package(tmp_path):
    """The folder of a small `fastrl`: the compiler's part, and a kernel whose callee is in another file."""
    folder = tmp_path / "fastrl"
    for part in "core", "compilation":
        shutil.copytree(ROOT / "fastrl" / part, folder / part, ignore=shutil.ignore_patterns("__pycache__"))
    (folder / "__init__.py").touch()
    (folder / "inner.py").write_text(INNER)
    (folder / "outer.py").write_text(OUTER)
    return folder
