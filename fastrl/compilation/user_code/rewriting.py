"""Everyday Python that numba lacks, rewritten from the function's source into what means the same.

    super().update(x)        a method of `self` with a name that `parent_member` reads
    sum(x for x in xs)       sum([x for x in xs]), and likewise for max and min
    max(xs, key=f)           the first of xs with the greatest of [f(x) for x in xs]
    any(x > 0 for x in xs)   likewise, and all, if nothing is called that stopping early would leave out
    reversed(xs)             list(xs)[::-1]
    table.max(axis=1)        the same for each row, and likewise for min, mean, std and var
    np.divide(a, b, out=np.zeros(n), where=c)     np.where(c, a / b, np.zeros(n))
    with np.errstate(...)    its body, if it only ignores
    self.items = []          self.items = self.items[:0], which has a type

A function whose source cannot be found, or has changed since it was read, stays as it is.
"""

from __future__ import annotations

import ast
import dis
import functools
import linecache
import re
from collections.abc import Iterator
from types import CodeType, FunctionType
from typing import Any

import numpy as np

from fastrl.compilation.user_code import bytecode

_SUPER = "super"
_REDUCTIONS = ("sum", "max", "min")
_TESTS = ("any", "all")
_ALONG_AN_AXIS = ("max", "min", "mean", "std", "var")
_WORDS = {_SUPER, *_REDUCTIONS, *_TESTS, *_ALONG_AN_AXIS, "reversed", "divide", "errstate"}


def rewritten(function: FunctionType) -> FunctionType:
    code = function.__code__
    may_apply = _WORDS.intersection(bytecode.names_read(code)) or bytecode.makes_empty_list(code)
    source = "".join(linecache.getlines(code.co_filename, function.__globals__)) if may_apply else ""
    plain, changed = (_find(code, module) for module in _compiled_both_ways(source, code.co_filename))
    if plain is None or changed is None or _meaning(plain) != _meaning(code):
        return function
    cells = dict(zip(code.co_freevars, function.__closure__ or (), strict=True))
    names = function.__globals__ | _HELPERS
    closure = tuple(cells[name] for name in changed.co_freevars)
    other = FunctionType(changed, names, function.__name__, function.__defaults__, closure)
    other.__kwdefaults__ = function.__kwdefaults__
    return other


def parent_member(kind: type, name: str) -> Any:
    """What a rewritten `super().member` finds in an instance of `kind`. None for any other name."""
    word, *parts = name.split(" ")
    if word != _SUPER or not parts:
        return None
    child, member = parts
    lineage = [base.__name__ for base in kind.__mro__]
    parents = kind.__mro__[lineage.index(child) + 1 :] if lineage.count(child) == 1 else ()
    return next((vars(parent)[member] for parent in parents if member in vars(parent)), None)


def _first_max(items: list[Any], keys: list[Any]) -> Any:
    return items[keys.index(max(keys))]


def _first_min(items: list[Any], keys: list[Any]) -> Any:
    return items[keys.index(min(keys))]


def _along_an_axis(reduce: Any) -> Any:
    def call(table: Any, axis: int) -> Any:
        _, _ = table.shape  # it has just two axes
        return np.array([reduce(line) for line in (table if axis % 2 else table.T)])

    return call


_HELPERS = {"_first_max": _first_max, "_first_min": _first_min, "_where": np.where}
_HELPERS |= {f"_along_{name}": _along_an_axis(getattr(np, name)) for name in _ALONG_AN_AXIS}


@functools.lru_cache(maxsize=8)
def _compiled_both_ways(source: str, file: str) -> tuple[CodeType | None, CodeType | None]:
    try:
        changed = ast.fix_missing_locations(_Rewriter().visit(ast.parse(source)))
        return compile(source, file, "exec", dont_inherit=True), compile(changed, file, "exec", dont_inherit=True)
    except SyntaxError:  # it is being edited, or is a notebook's cell with magics
        return None, None


def _inner_codes(code: CodeType) -> Iterator[CodeType]:
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield constant
            yield from _inner_codes(constant)


def _find(code: CodeType, module: CodeType | None) -> CodeType | None:
    place = code.co_qualname, code.co_firstlineno
    found = (
        [inner for inner in _inner_codes(module) if (inner.co_qualname, inner.co_firstlineno) == place]
        if module
        else []
    )
    return found[0] if len(found) == 1 else None


def _meaning(code: CodeType) -> list[str]:
    """Its operands in order. The instructions themselves depend on what was compiled with it."""
    return [
        repr(instruction.argval)
        for part in (code, *_inner_codes(code))
        for instruction in dis.get_instructions(part)
        if instruction.arg is not None
        and instruction.opcode not in dis.hasjrel
        and instruction.opname != "EXTENDED_ARG"
        and not isinstance(instruction.argval, CodeType)
    ]


def _is_call_of(node: ast.AST, *names: str) -> bool:
    return isinstance(node, ast.Call) and isinstance(node.func, ast.Name) and node.func.id in names


class _Rewriter(ast.NodeTransformer):
    def __init__(self) -> None:
        self._class = ""
        self._self = ""  # what the present method calls it

    def visit_ClassDef(self, node: ast.ClassDef) -> ast.AST:
        outer = self._class, self._self
        self._class, self._self = node.name, ""
        self.generic_visit(node)
        self._class, self._self = outer
        return node

    def visit_FunctionDef(self, node: ast.FunctionDef) -> ast.AST:
        outer = self._self
        if self._class and not outer and node.args.args:
            self._self = node.args.args[0].arg
        self.generic_visit(node)
        self._self = outer
        return node

    def visit_Attribute(self, node: ast.Attribute) -> ast.AST:
        owner = node.value
        if self._self and ast.unparse(owner) in ("super()", f"super({self._class}, {self._self})"):
            node.value = ast.Name(self._self, ast.Load())
            node.attr = f"{_SUPER} {self._class} {node.attr}"
        return self.generic_visit(node)

    def visit_Assign(self, node: ast.Assign) -> ast.AST:
        (target, *others) = node.targets
        is_own = isinstance(target, ast.Attribute) and ast.unparse(target.value) == self._self
        if is_own and not others and ast.unparse(node.value) == "[]":
            node.value = _parsed(f"{ast.unparse(target)}[:0]", node)
        return self.generic_visit(node)

    def visit_With(self, node: ast.With) -> Any:
        self.generic_visit(node)
        only_ignores = re.fullmatch(r"(np|numpy)\.errstate\((\w+='ignore'(, )?)+\)", ast.unparse(node.items[0]))
        return node.body if only_ignores and len(node.items) == 1 else node

    def visit_Call(self, node: ast.Call) -> ast.AST:
        self.generic_visit(node)
        if isinstance(node.func, ast.Attribute):
            return _numpy_call(node, node.func)
        if not _is_call_of(node, *_REDUCTIONS, *_TESTS, "reversed") or len(node.args) != 1:
            return node
        (items,) = node.args
        if _is_call_of(node, "reversed"):
            return _parsed(f"list({ast.unparse(items)})[::-1]", node)
        calls = [part for part in ast.walk(items) if isinstance(part, ast.Call)]
        may_have_effects = not all(_is_call_of(call, "abs", "len", "range", "zip") for call in calls)
        if isinstance(items, ast.GeneratorExp) and not (_is_call_of(node, *_TESTS) and may_have_effects):
            node.args = [ast.copy_location(ast.ListComp(items.elt, items.generators), items)]
        can_be_read_twice = isinstance(items, ast.Name | ast.Attribute) or _is_call_of(items, "range")
        if [keyword.arg for keyword in node.keywords] != ["key"] or not can_be_read_twice:
            return node
        key = node.keywords[0].value
        if isinstance(key, ast.Lambda) and len(key.args.args) == 1:
            item, score = key.args.args[0].arg, key.body
        else:
            item, score = "_item", ast.Call(key, [ast.Name("_item", ast.Load())], [])
        scores = ast.ListComp(score, [ast.comprehension(ast.Name(item, ast.Store()), items, [], 0)])
        listed = ast.Call(ast.Name("list", ast.Load()), [items], [])
        helper = ast.Name(f"_first_{ast.unparse(node.func)}", ast.Load())
        return ast.copy_location(ast.Call(helper, [listed, scores], []), node)


def _numpy_call(node: ast.Call, function: ast.Attribute) -> ast.AST:
    keywords = {keyword.arg: keyword.value for keyword in node.keywords}
    is_numpys = ast.unparse(function.value) in ("np", "numpy")
    operands = node.args if is_numpys else [function.value, *node.args]
    if function.attr in _ALONG_AN_AXIS and keywords.keys() == {"axis"} and len(operands) == 1:
        helper, arguments = f"_along_{function.attr}", [*operands, keywords["axis"]]
    elif function.attr == "divide" and is_numpys and len(operands) == 2 and keywords.keys() == {"out", "where"}:
        if not re.match(r"(np|numpy)\.(zeros|ones|full)", ast.unparse(keywords["out"])):  # or it is written to
            return node
        helper, arguments = (
            "_where",
            [keywords["where"], ast.BinOp(operands[0], ast.Div(), operands[1]), keywords["out"]],
        )
    else:
        return node
    return ast.copy_location(ast.Call(ast.Name(helper, ast.Load()), arguments, []), node)


def _parsed(source: str, place: ast.AST) -> ast.expr:
    expression = ast.parse(source, mode="eval").body
    for node in ast.walk(expression):
        ast.copy_location(node, place)
    return expression
