"""A private copy of `decide`, so that it can be called again with other parameters."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, NoReturn

from fastrl.compilation.user_code.interpreting import Interpreter
from fastrl.compilation.user_code.snapshot import Refused, Snapshot
from fastrl.compilation.user_code.walk import snapshot_of
from fastrl.core.errors import ModelError


class Recipe:
    """It keeps the data that `decide` could see when the model was built."""

    def __init__(self, snapshot: Snapshot) -> None:
        self._snapshot = snapshot
        self._decide = _Copier()(snapshot.root)

    @staticmethod
    def of(decide: Callable[..., Any]) -> Recipe:
        return Recipe(snapshot_of(decide, "decide"))

    def given(self, parameters: Any) -> Callable[[Any, Any], Any]:
        return lambda state, action: self._decide(state, action, parameters)

    def __reduce__(self) -> tuple[Any, ...]:
        return Recipe, (self._snapshot,)


class _Copier(Interpreter):
    def value(self, node: Any) -> Any:
        return _Uncopied(node.reason) if isinstance(node, Refused) else super().value(node)


class _Uncopied:
    """Stands for what could not be copied. Any use of it raises."""

    def __init__(self, reason: str) -> None:
        self._reason = reason

    def _refuse(self, *arguments: Any, **options: Any) -> NoReturn:
        raise ModelError(f"with parameters=, the model keeps a copy of all that decide uses, but {self._reason}")

    __getattr__ = __call__ = __getitem__ = __iter__ = __len__ = __bool__ = __float__ = __array__ = _refuse
    __add__ = __radd__ = __sub__ = __rsub__ = __mul__ = __rmul__ = __truediv__ = __rtruediv__ = __eq__ = _refuse
