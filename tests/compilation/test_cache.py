"""The compile cache. Each call prints a kernel's result, and 1 if its code came from the disk."""

import ast

import pytest

from fastrl.compilation import sources
from tests.cases import run_python

REPORT = "print(f(1), sum(f.stats.cache_hits.values()))"
CALL = f"from fastrl.outer import f; {REPORT}"
EDIT = """
import pathlib
def edit(old, new):
    inner = pathlib.Path("fastrl/inner.py")
    inner.write_text(inner.read_text().replace(old, new))
"""


def run(code, package, **environment):
    return run_python(code, package.parent, **{"NUMBA_CACHE_DIR": "", **environment})


def test_the_cache_is_used_until_a_callee_changes_or_it_is_damaged(package):
    assert run(CALL, package) == "2 0"
    (package / "unrelated.py").write_text("x = 1")
    (package / "inner.py").touch()
    assert run(CALL, package) == "2 1"
    inner = package / "inner.py"
    inner.write_text(inner.read_text().replace("+ 1", "+ 10"))
    assert run(CALL, package) == "11 0"
    (stored,) = package.rglob("*.nbc")
    stored.write_bytes(stored.read_bytes()[:-9])
    assert run(CALL, package) == "11 0"


def test_a_kernel_may_be_compiled_around_one_from_the_disk(package):
    caller = (
        "from fastrl.compilation.jit import kernel\nfrom fastrl.outer import f\n@kernel\ndef h(x): return 10 * f(x)"
    )
    (package / "caller.py").write_text(caller)
    assert run(CALL, package) == "2 0"
    for _ in range(2):  # and is then on the disk itself
        assert run(f"from fastrl.caller import f, h; print(h(1)); {REPORT}", package).splitlines() == ["20", "2 1"]


def test_code_compiled_after_an_edit_is_not_saved_as_the_edited_files(package):
    assert run(f"{EDIT}import fastrl.inner; edit('+ 1', '+ 10'); {CALL}", package) == "2 0"
    assert not list(package.rglob("*.nbc"))


def test_a_reloaded_module_does_not_run_old_code(package):
    reload = "importlib.reload(fastrl.inner); importlib.reload(fastrl.outer)"
    code = f"{EDIT}import importlib, fastrl; {CALL}; edit('+ 1', '+ 10'); {reload}; {CALL}; edit('+ 10', '+ 1')"
    assert run(code, package).splitlines() == ["2 0", "11 0"]
    assert run(CALL, package) == "2 1"


def test_it_runs_with_no_writable_cache_folder(package):
    for folder in [package, *(path for path in package.rglob("*") if path.is_dir())]:
        (folder / "__pycache__").touch()  # a file in its place stops root too
    blocked = str(package / "__pycache__/below")
    assert run(CALL, package, HOME=blocked, XDG_CACHE_HOME=blocked, NUMBA_CACHE_DIR=blocked) == "2 0"


@pytest.mark.parametrize(
    ("source", "expected"),
    [
        ("import a.b.c", {"a", "a.b", "a.b.c"}),
        ("import a.b as c, d", {"a.b", "d"}),
        ("from a import b, c as d", {"a", "a.b", "a.c"}),
        ("from a.b import (\n    c,\n)", {"a.b", "a.b.c"}),
        ("from . import b", {"top.here", "top.here.b"}),
        ("from ..there.b import c", {"top.there.b", "top.there.b.c"}),
        ("class C:\n    def f(self):\n        from a import b", {"a", "a.b"}),
        ("try:\n    import a\nexcept ImportError:\n    import b", {"a", "b"}),
        ("if TYPE_CHECKING:\n    import a\nelse:\n    import b", {"b"}),
        ('"""\nfrom a import b\n"""', set()),
    ],
)
def test_every_form_of_import_is_found(source, expected):
    assert set(sources.imported_names(ast.parse(source), "top.here")) == expected


def test_dependencies_are_followed_through_other_modules():
    found = sources.dependencies(["fastrl.compilation.jit"])
    assert {"fastrl.compilation.numba_internals", "fastrl.compilation.sources", "fastrl.core.files"} < set(found)
    assert not any("user_code" in module for module in found)
    with pytest.raises(sources.UnknownSource):
        sources.dependencies([__name__])


def test_import_compiles_nothing_and_loads_nothing_optional():
    code = """
import gc, sys, fastrl, numba
print([name for name in ("pandas", "matplotlib", "gymnasium", "cupy", "mpi4py", "scipy.sparse") if name in sys.modules])
print(sum(len(item.signatures) for item in gc.get_objects() if isinstance(item, numba.core.registry.CPUDispatcher)))
"""
    assert run_python(code).split() == ["[]", "0"]
