"""Hooks for MkDocs, which add the pages at the top of the repository and fill in the API reference."""

import importlib
import inspect
import re
from pathlib import Path
from typing import Any

from mkdocs.config.defaults import MkDocsConfig
from mkdocs.structure.files import File, Files

_PACKAGE = re.compile(r"<!-- public names of (\S+) -->")
_RESULTS = ("Solution", "Result", "Fit", "Comparison", "Progress", "Share")  # whose constructors users do not call


def on_files(files: Files, config: MkDocsConfig) -> Files:
    root = Path(config.config_file_path).parent
    for name in "CONTRIBUTING.md", "CHANGELOG.md":
        files.append(File.generated(config, name, abs_src_path=str(root / name)))
    return files


def on_page_markdown(markdown: str, **_: Any) -> str:
    return _PACKAGE.sub(lambda marker: _reference(marker[1]), markdown)


def _reference(package_name: str) -> str:
    """Functions first. Each is named where it is defined, as a package's module may have the same name."""
    package = importlib.import_module(package_name)
    members = sorted((getattr(package, name) for name in package.__all__), key=inspect.isclass)
    return "\n".join([inspect.getdoc(package).partition(">>>")[0], "", *map(_entry, members)])


def _entry(member: Any) -> str:
    is_result = member.__name__.endswith(_RESULTS)
    options = f"show_root_heading: true, heading_level: 2, merge_init_into_class: {not is_result}"
    return f"::: {member.__module__}.{member.__name__}\n    options: {{{options}}}\n"
