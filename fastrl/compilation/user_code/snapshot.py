"""A private copy of a user's code and of the data that it can reach.

A snapshot is made of numbers, text, arrays, tuples, lists, sets and dicts, and of the nodes below.
It holds none of the user's objects, so no later edit reaches it, and it means the same in any process.
"""

from __future__ import annotations

import collections
import enum
import functools
import hashlib
import marshal
import pickle
from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, field
from types import CellType, CodeType, FunctionType, SimpleNamespace
from typing import Any

import cloudpickle


@dataclass(eq=False)
class Function:
    """Its defaults, globals and closure hold nodes too."""

    code: CodeType
    elementwise: bool = False  # it was vectorized, and so takes arrays too
    divides_by_zero: bool = False  # it asked numba for NumPy's rule, which gives inf or NaN
    defaults: tuple[Any, ...] = ()
    keyword_defaults: dict[str, Any] = field(default_factory=dict)
    globals: dict[str, Any] = field(default_factory=dict)
    closure: list[Any] = field(default_factory=list)


@dataclass(eq=False)
class TupleClass:
    """A named tuple's class."""

    name: str
    fields: tuple[str, ...]
    defaults: tuple[Any, ...]


@dataclass(eq=False)
class EnumClass:
    name: str
    is_whole: bool  # it is an IntEnum
    values: dict[str, Any]


@dataclass(eq=False)
class Object:
    """A module, a class or an instance, with those of its attributes that the code names."""

    name: str
    is_plain: bool = False  # it is nothing but its attributes: it has no length, items or operators
    kind: TupleClass | EnumClass | None = None
    member: str = ""  # of an enumeration
    attributes: dict[str, Any] = field(default_factory=dict)


@dataclass(eq=False)
class Library:
    """A function or type of Python, NumPy or numba. It holds none of the user's data."""

    value: Any


@dataclass(eq=False)
class Refused:
    """Something that the walk does not understand. It is an error only if compiled code comes to use it."""

    reason: str


@dataclass(eq=False)
class Snapshot:
    """Equal to another if their fingerprints are, so that it can key a cache."""

    root: Any
    runs_in_python: bool = True  # false if it calls something that exists only in compiled code

    @functools.cached_property
    def fingerprint(self) -> str:
        """Within one process, snapshots with the same fingerprint behave the same."""
        digest = hashlib.sha256()
        _Fingerprinter(SimpleNamespace(write=digest.update), protocol=5).dump(self.root)
        return digest.hexdigest()

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Snapshot) and other.fingerprint == self.fingerprint

    def __hash__(self) -> int:
        return hash(self.fingerprint)

    def __reduce__(self) -> tuple[Any, ...]:
        return _unpickled, (cloudpickle.dumps(self.root), self.runs_in_python)  # plain pickle takes no code


def _unpickled(root: bytes, runs_in_python: bool) -> Snapshot:
    return Snapshot(pickle.loads(root), runs_in_python)


class _Fingerprinter(pickle.Pickler):
    """Spells out a snapshot as bytes, for hashing only."""

    def persistent_id(self, node: Any) -> Any:
        if isinstance(node, CodeType):
            return marshal.dumps(node, 2)  # later versions of the format depend on reference counts
        if isinstance(node, Library):
            return id(node.value)
        return None


class Rebuilder(ABC):
    """Turns the nodes of a snapshot into objects that run. A node that is reached twice gives one object."""

    def __init__(self) -> None:
        self.built: dict[int, Any] = {}

    def __call__(self, node: Any) -> Any:
        if id(node) not in self.built:
            self.built[id(node)] = self.build(node)
        return self.built[id(node)]

    def build(self, node: Any) -> Any:
        match node:
            case Function():
                return self._function(node)
            case TupleClass():
                return collections.namedtuple(node.name, node.fields, defaults=self(node.defaults))
            case EnumClass():
                base: Any = enum.IntEnum if node.is_whole else enum.Enum
                return base(node.name, {name: self(value) for name, value in node.values.items()})
            # A member or a named tuple is itself again, unless the code reads its properties too.
            case Object(kind=EnumClass()) if node.attributes.keys() == {"value"}:
                return self(node.kind)[node.member]
            case Object(kind=TupleClass(fields=fields)) if tuple(node.attributes) == fields:
                if not any(isinstance(item, Refused) for item in node.attributes.values()):
                    return self(node.kind)(*map(self, node.attributes.values()))
            case tuple():
                return tuple(map(self, node))
        return self.value(node)

    def _function(self, node: Function) -> Any:
        # numba links a recursive call only in a module that can be imported.
        names: dict[str, Any] = {"__builtins__": __builtins__, "__name__": __name__}
        cells = tuple(CellType() for _ in node.closure)
        function = FunctionType(node.code, names, argdefs=self(node.defaults) or None, closure=cells)
        function.__kwdefaults__ = {name: self(item) for name, item in node.keyword_defaults.items()}
        self.built[id(node)] = self.function(function, node)  # before its globals, which may lead back to it
        names.update({name: self(item) for name, item in node.globals.items()})
        for cell, item in zip(cells, node.closure, strict=True):
            cell.cell_contents = self(item)
        return self.built[id(node)]

    def filled(self, holder: Any, node: Object) -> Any:
        """`holder`, with the node's attributes."""
        self.built[id(node)] = holder  # before its attributes, which may lead back to it
        vars(holder).update({name: self(item) for name, item in node.attributes.items()})
        return holder

    @abstractmethod
    def function(self, function: FunctionType, node: Function) -> Callable[..., Any]:
        """What other code calls in place of this copy of a user's function."""

    @abstractmethod
    def value(self, node: Any) -> Any:
        """What stands for any other node."""
