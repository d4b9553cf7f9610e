"""An extension for the API reference, which shows each docstring as `help()` does."""

import inspect
import re
from typing import Any

import griffe

_EXAMPLE = re.compile(r"^>>> .*(\n.+)*", re.MULTILINE)  # up to a blank line
_SHARED_ENTRY = re.compile(r"^    (\w+(?:, \w+)+):", re.MULTILINE)  # as in "states, actions: ..."


class AsInHelp(griffe.Extension):
    def on_instance(self, *, obj: griffe.Object, **_: Any) -> None:
        if obj.docstring is None:
            return
        text = obj.docstring.value
        if obj.is_function and any("_options" in str(decorator.value) for decorator in obj.decorators):
            text = inspect.getdoc(griffe.dynamic_import(obj.path))  # the decorator has added the options
        text = text.replace("\nOptions:\n", "\nKeyword Args: Options:\n")
        text = _SHARED_ENTRY.sub(lambda entry: f"    {entry[1].replace(' ', '')}:", text)
        obj.docstring.value = _EXAMPLE.sub(r"```pycon\n\g<0>\n```", text)
