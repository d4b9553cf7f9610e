"""The manual's examples, and the package as users install it."""

import doctest
import re
import shutil
import subprocess
import sys

import pytest

from tests.cases import ROOT, run_python


@pytest.mark.parametrize("page", [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))], ids=lambda p: p.name)
def test_the_manual(page, tmp_path, monkeypatch):
    """Blocks run in order. Those with prompts must also print what they show, and links must lead somewhere."""
    monkeypatch.chdir(tmp_path)
    text, names = page.read_text(), {"__name__": "manual"}
    for kind, block in re.findall(r"```(python|pycon)\n(.*?)```", text, re.DOTALL):
        if kind == "python":
            exec(block, names)
        else:
            examples = doctest.DocTestParser().get_doctest(block, names, page.name, None, 0)
            runner = doctest.DocTestRunner(optionflags=doctest.ELLIPSIS | doctest.NORMALIZE_WHITESPACE)
            assert runner.run(examples, clear_globs=False).failed == 0
            names = examples.globs
    for target in re.findall(r"\]\((?!https?:)([^)#]+)", text):
        assert (page.parent / target).exists(), target


def test_a_wheel_built_from_a_git_url_runs_outside_the_checkout(tmp_path):
    source, site = tmp_path / "source", tmp_path / "site"
    shutil.copytree(ROOT / "fastrl", source / "fastrl", ignore=shutil.ignore_patterns("__pycache__"))
    for name in "pyproject.toml", "README.md":
        shutil.copy(ROOT / name, source)
    git, pip = ["git", "-c", "user.name=test", "-c", "user.email=test@example.org"], [sys.executable, "-m", "pip", "-q"]
    for step in ["init", "-q"], ["add", "."], ["commit", "-qm", "Copy"]:
        subprocess.run(git + step, cwd=source, check=True)
    subprocess.run(
        [*pip, "wheel", "--no-deps", "--no-build-isolation", "-w", tmp_path, f"git+{source.as_uri()}"], check=True
    )
    subprocess.run([*pip, "install", "--no-deps", "--target", site, *tmp_path.glob("*.whl")], check=True)
    code = f"""
import runpy, sys, fastrl
print(fastrl.__file__)
sys.argv[1:] = ["solve", "car-rental"]
runpy.run_path({str(site / "bin/fastrl")!r}, run_name="__main__")
"""
    out = run_python(code, tmp_path, PYTHONPATH=str(site))
    assert out.startswith(str(site)) and "421.41" in out
