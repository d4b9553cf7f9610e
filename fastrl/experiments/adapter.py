"""The one way in for users' classes: agents, arms and simulators.

Each of those is a `Role`, and its module does four things with an `Adapter`:

1. make it, which copies the user's object as it is now;
2. `compile` the methods, so that a fault is reported before any work;
3. `rehearse` a few calls, to compare them with the interpreter's;
4. `bind` the methods into a NamedTuple that kernels use as they would a built-in one.
"""

from __future__ import annotations

import contextlib
import functools
import math
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any, TypeAlias

from fastrl.compilation.jit import compiled, inline
from fastrl.compilation.user_code import explained
from fastrl.compilation.user_code.freezing import freeze_instance
from fastrl.compilation.user_code.hooks import find_hooks
from fastrl.compilation.user_code.rehearsal import Inconclusive
from fastrl.experiments.rehearsal import Rehearsal
from fastrl.experiments.set_up import SetUp

# Compiled methods by name. Each takes a record as its `self`.
Methods: TypeAlias = Mapping[str, Callable[..., Any]]


@dataclass(frozen=True)
class Role:
    """What fastrl calls on a kind of class. Each method is given with its parameters, as typed."""

    required: Mapping[str, str]
    optional: Mapping[str, str] = field(default_factory=dict)
    start: str = ""  # the parameters of `start`, if the class may have a set-up
    added: Methods = field(default_factory=dict)  # our own functions, to compile as methods of the class


class Adapter:
    """A user's object as it was, after any set-up. It pickles with all the data that its code can reach."""

    def __init__(self, source: Any, role: Role, start_arguments: tuple[Any, ...] = ()) -> None:
        self._optional = tuple(role.optional)
        if role.start:
            set_up = SetUp(source, role.start, start_arguments)
            hooks = find_hooks(source, role.required, role.optional, set_up.reserved)
            self.instance = set_up.freeze({**hooks, **role.added})
        else:
            hooks = find_hooks(source, role.required, role.optional)
            self.instance = freeze_instance(source, {**hooks, **role.added})

    @property
    def name(self) -> str:
        return self.instance.name

    def has(self, method: str) -> bool:
        return self.instance.has(method)

    def compile(self, method: str, *arguments: Any) -> Any:
        """Compile for arguments like these. Returns the result's numba type, or None if there is no such method."""
        return self.instance.result_type(method, *arguments) if self.has(method) else None

    @contextlib.contextmanager
    def rehearse(self) -> Iterator[Rehearsal]:
        """The block ends early, with no error, if the comparison can go no further."""
        with contextlib.suppress(Inconclusive):
            yield Rehearsal(self.instance)

    def new_record(self) -> Any:
        """The attributes that a run starts from, as one NumPy record."""
        return self.instance.new_record()[0]

    def call(self, method: str, record: Any, *arguments: Any) -> Any:
        """Call a compiled method from Python."""
        with explained(self.name):
            return self.instance.compiled().methods[method](record, *arguments)

    def bind(self, define: Callable[..., type], *constants: Any) -> Any:
        """The NamedTuple class `define(methods, *constants)`, which kernels can use.

        An optional method that the user left out does nothing, and returns NaN. The same code and
        constants give the same class, so other values of the attributes compile nothing again.
        """
        methods = dict.fromkeys(self._optional, _absent) | self.instance.compiled().methods
        return _bound_class(define, tuple(methods.items()), constants)


@inline
def _absent(*arguments: Any) -> float:
    return math.nan


@functools.cache
def _bound_class(define: Callable[..., type], methods: tuple[tuple[str, Any], ...], constants: tuple[Any, ...]) -> type:
    return compiled(define(dict(methods), *constants), unique=True)
