"""`numpy.random.Generator` for compiled code, as a record.

Its methods call NumPy's own C functions, so they give the very numbers that the interpreter gets.
Arguments that NumPy would refuse, or that need a method which is not here, raise. The interpreter then takes over.
"""

from __future__ import annotations

import ctypes
import functools
from collections.abc import Callable
from typing import Any

import numba
import numpy as np
from numba import types
from numba.extending import overload, register_jitable

from fastrl.compilation import numba_internals
from fastrl.compilation.user_code import callables
from fastrl.compilation.user_code.explanations import NotCompilable

MARKER = "_is_generator"
SEED_WORDS = 4  # of SFC64's state. The next word holds any unused half of a draw.
DTYPE = np.dtype(
    [
        ("state", np.uint64, SEED_WORDS + 1),
        ("bit_generator", np.uintp, 5),  # NumPy's `bitgen_t`
        ("binomial", np.uint64, 17),  # its `binomial_t`
        ("address", np.intp),  # of `bit_generator`
        ("binomial_address", np.intp),
        (MARKER, np.int64),
    ],
    align=True,
)
TYPE = numba.from_dtype(DTYPE)

_ALLOCATING = numba_internals.allocating_options()
_SUM_TOLERANCE = 2.0**-26  # NumPy's, for probabilities
_MOST_WITHOUT_REPLACEMENT = 200  # NumPy has another method for more, from a large population
_INVALID = "an argument of rng is out of range, or has a shape that compiled code does not broadcast"

# For each method: its parameters, what they must meet, and its draw in NumPy's C functions.
_LAWS = {
    "random": ("", "True", "standard_uniform(at)"),
    "standard_normal": ("", "True", "standard_normal(at)"),
    "standard_exponential": ("", "True", "standard_exponential(at)"),
    "standard_cauchy": ("", "True", "standard_cauchy(at)"),
    "standard_gamma": ("shape", "shape >= 0", "standard_gamma(at, shape)"),
    "standard_t": ("df", "df > 0", "standard_t(at, df)"),
    "chisquare": ("df", "df > 0", "chisquare(at, df)"),
    "exponential": ("scale=1.0", "scale >= 0", "exponential(at, scale)"),
    "pareto": ("a", "a > 0", "pareto(at, a)"),
    "weibull": ("a", "a >= 0", "weibull(at, a)"),
    "uniform": ("low=0.0, high=1.0", "0 <= high - low < inf", "uniform(at, low, high - low)"),
    "normal": ("loc=0.0, scale=1.0", "scale >= 0", "normal(at, loc, scale)"),
    "lognormal": ("mean=0.0, sigma=1.0", "sigma >= 0", "lognormal(at, mean, sigma)"),
    "gumbel": ("loc=0.0, scale=1.0", "scale >= 0", "gumbel(at, loc, scale)"),
    "laplace": ("loc=0.0, scale=1.0", "scale >= 0", "laplace(at, loc, scale)"),
    "logistic": ("loc=0.0, scale=1.0", "scale >= 0", "logistic(at, loc, scale)"),
    "gamma": ("shape, scale=1.0", "shape >= 0 and scale >= 0", "gamma(at, shape, scale)"),
    "beta": ("a, b", "a > 0 and b > 0", "beta(at, a, b)"),
    "poisson": ("lam=1.0", "0 <= lam < 9e18", "poisson(at, lam)"),
    "geometric": ("p", "0 < p <= 1", "geometric(at, p)"),
    "binomial": ("n, p", "n >= 0 and n == int(n) and 0 <= p <= 1", "binomial(at, p, int(n), rng.binomial_address)"),
}
_COUNTS = ("poisson", "geometric", "binomial")
_DRAW = """
def call(rng, {names}):
    if not ({condition}):
        raise NotCompilable(INVALID)
    at = rng.address
    return {draw}
"""
_METHOD = "def call(rng, {parameters}size=None): return _sample(_draw, _dtype, rng, {arguments}, size)"


def prepare(generators: Any) -> None:
    """Point each record of an array at its own state, and at SFC64's functions."""
    addresses = generators.ctypes.data + generators.strides[0] * np.arange(len(generators))
    generators["bit_generator"] = _sfc64_interface()
    generators["bit_generator"][:, 0] = addresses
    generators["address"] = addresses + DTYPE.fields["bit_generator"][1]  # type: ignore[index]
    generators["binomial_address"] = addresses + DTYPE.fields["binomial"][1]  # type: ignore[index]


def in_python(state: Any) -> np.random.Generator:
    """The generator that a record with these `SEED_WORDS` stands for."""
    bits = np.random.SFC64(0)
    bits.state = {"bit_generator": "SFC64", "state": {"state": state}, "has_uint32": 0, "uinteger": 0}
    return np.random.Generator(bits)


@functools.cache
def _sfc64_interface() -> list[int]:
    interface = np.random.SFC64(0).ctypes
    functions = interface.next_uint64, interface.next_uint32, interface.next_double, interface.next_uint64
    return [0, *(ctypes.cast(function, ctypes.c_void_p).value or 0 for function in functions)]


def _c_function(name: str, result: Any, *parameters: Any) -> Any:
    """NumPy documents these for extensions. Each takes the address of a bit generator first."""
    function = ctypes.CDLL(vars(np.random)["_generator"].__file__)[f"random_{name}"]
    function.restype = result
    function.argtypes = ctypes.c_ssize_t, *parameters
    return function


_FLOAT, _WHOLE = ctypes.c_double, ctypes.c_int64


def _compiled(function: Callable[..., Any]) -> Any:
    return numba.njit(function, forceinline=True, error_model="numpy", **_ALLOCATING)


def _law(name: str) -> Any:
    parameters, condition, draw = _LAWS[name]
    names = [parameter.partition("=")[0] for parameter in parameters.split(", ") if parameter]
    c_name = draw.partition("(")[0]
    c_parameters = [_FLOAT, _WHOLE, ctypes.c_ssize_t] if name == "binomial" else [_FLOAT] * len(names)
    known = {c_name: _c_function(c_name, _WHOLE if name in _COUNTS else _FLOAT, *c_parameters)}
    known |= {"NotCompilable": NotCompilable, "INVALID": _INVALID, "inf": np.inf}
    source = _DRAW.format(names=", ".join([*names, "_a", "_b"][:2]), condition=condition, draw=draw)
    method = _METHOD.format(parameters=parameters and f"{parameters}, ", arguments=", ".join([*names, "0", "0"][:2]))
    dtype = np.int64 if name in _COUNTS else np.float64
    return callables.written(method, _sample=_sample, _draw=_compiled(callables.written(source, **known)), _dtype=dtype)


@functools.cache
def methods() -> dict[str, Any]:
    """Dispatchers, by name."""
    uniform = _c_function("standard_uniform", _FLOAT)
    bounded = _c_function("bounded_uint64", _WHOLE, _WHOLE, _WHOLE, _WHOLE, ctypes.c_uint8)
    up_to = _c_function("interval", _WHOLE, _WHOLE)
    fill_counts = _c_function("multinomial", None, _WHOLE, *[ctypes.c_ssize_t] * 4)

    @_compiled
    def between(rng: Any, low: int, high: int) -> int:
        if not low < high or low != int(low) or high != int(high):
            raise NotCompilable(_INVALID)
        return bounded(rng.address, int(low), int(high - low) - 1, 0, 0)

    def integers(rng: Any, low: Any, high: Any = None, size: Any = None, endpoint: bool = False) -> Any:
        if high is None:
            return _sample(between, np.int64, rng, 0, low + endpoint, size)
        return _sample(between, np.int64, rng, low, high + endpoint, size)

    @_compiled
    def by_chance(rng: Any, chances: Any, total: float) -> int:
        drawn = uniform(rng.address)
        so_far = 0.0
        for place in range(len(chances)):
            so_far += chances[place]
            if so_far / total > drawn:
                return place
        return len(chances) - 1

    @_compiled
    def distinct(rng: Any, count: int, size: int) -> Any:
        """Floyd's method, and then a shuffle."""
        if size > min(count, _MOST_WITHOUT_REPLACEMENT):
            raise NotCompilable(_INVALID)
        places = np.full(size, -1)
        for turn in range(size):
            newest = count - size + turn
            drawn = between(rng, 0, newest + 1)
            places[turn] = newest if drawn in places else drawn
        for last in range(size - 1, 0, -1):
            other = between(rng, 0, last + 1)
            places[last], places[other] = places[other], places[last]
        return places

    @_compiled
    def total_of(chances: Any, count: int) -> float:
        total = 0.0
        for chance in chances:
            total += chance if chance >= 0 else np.nan
        if len(chances) != count or not abs(total - 1) <= _SUM_TOLERANCE:
            raise NotCompilable(_INVALID)
        return total

    @_by_types
    def places(rng: Any, count: Any, size: Any, replace: Any, p: Any) -> Any:
        def several_by_chance(rng: Any, count: int, size: int, replace: bool, p: Any) -> Any:
            total = total_of(p, count if replace else -1)
            return np.array([by_chance(rng, p, total) for _ in range(size)])

        def several(rng: Any, count: int, size: int, replace: bool, p: None) -> Any:
            return _sample(between, np.int64, rng, 0, count, size) if replace else distinct(rng, count, size)

        if not _is_none(size):
            return several if _is_none(p) else several_by_chance
        if _is_none(p):
            return lambda rng, count, size, replace, p: between(rng, 0, count)
        return lambda rng, count, size, replace, p: by_chance(rng, p, total_of(p, count if replace else -1))

    def choice(rng: Any, a: Any, size: Any = None, replace: bool = True, p: Any = None) -> Any:
        return _members(a, places(rng, _population(a), size, replace, p))

    def shuffle(rng: Any, x: Any) -> None:
        for last in range(len(x) - 1, 0, -1):
            other = up_to(rng.address, last)
            x[last], x[other] = _number(x[other]), _number(x[last])

    def permutation(rng: Any, x: Any) -> Any:
        order = np.arange(_population(x))
        rng.shuffle(order)
        return _members(x, order)

    def dirichlet(rng: Any, alpha: Any) -> Any:
        if max(alpha) < 0.1:  # NumPy then has another method
            raise NotCompilable(_INVALID)
        gammas = rng.standard_gamma(alpha)
        return gammas * (1 / gammas.sum())

    def multinomial(rng: Any, n: int, pvals: Any) -> Any:
        chances = np.array([1.0 * chance for chance in pvals])
        if not (n >= 0 and chances.min() >= 0 and chances.max() <= 1 and chances[:-1].sum() <= 1 + 1e-12):
            raise NotCompilable(_INVALID)
        counts = np.zeros(len(chances), np.int64)
        fill_counts(rng.address, n, counts.ctypes.data, chances.ctypes.data, len(chances), rng.binomial_address)
        return counts[: len(chances)]  # which keeps `chances` alive through the call

    def multivariate_normal(rng: Any, mean: Any, cov: Any) -> Any:
        axes, variances, _ = np.linalg.svd(cov)
        if len(mean) != len(axes):
            raise NotCompilable(_INVALID)
        return np.asarray(mean) + (axes * (np.sqrt(variances) * rng.standard_normal(len(axes)))).sum(axis=1)

    others = integers, choice, shuffle, permutation, dirichlet, multinomial, multivariate_normal
    functions = {name: _law(name) for name in _LAWS} | {function.__name__: function for function in others}
    return {name: _compiled(function) for name, function in functions.items()}


def _by_types(select: Callable[..., Any]) -> Any:
    """A compiled function, whose code `select` chooses from the types of the arguments."""
    overload(select, strict=False, jit_options={"forceinline": True} | _ALLOCATING)(select)
    return select


def _is_number(kind: Any) -> bool:
    return isinstance(kind, types.Number | types.Boolean | types.Omitted)


def _is_none(kind: Any) -> bool:
    return isinstance(kind, types.NoneType | types.Omitted)


@_by_types
def _sample(draw: Any, dtype: Any, rng: Any, a: Any, b: Any, size: Any) -> Any:
    """`draw(rng, a, b)`: once, or for each entry of the arguments or of `size`."""
    if _is_number(a) and _is_number(b) and _is_none(size):
        return lambda draw, dtype, rng, a, b, size: draw(rng, a, b)
    if not _is_none(size):
        return lambda draw, dtype, rng, a, b, size: _filled(np.empty(size, dtype), draw, rng, a, b)
    if _is_number(a):
        return lambda draw, dtype, rng, a, b, size: _filled(np.empty(np.shape(_array(b)), dtype), draw, rng, a, b)
    return lambda draw, dtype, rng, a, b, size: _filled(np.empty(np.shape(_array(a)), dtype), draw, rng, a, b)


@register_jitable(forceinline=True, **_ALLOCATING)  # type: ignore[untyped-decorator]
def _filled(out: Any, draw: Any, rng: Any, a: Any, b: Any) -> Any:
    firsts = _flat(a, out.shape)
    seconds = _flat(b, out.shape)
    for place in range(out.size):
        out.flat[place] = draw(rng, _entry(firsts, place), _entry(seconds, place))
    return out


@_by_types
def _array(given: Any) -> Any:
    return (lambda given: given) if isinstance(given, types.Array) else (lambda given: np.array(list(given)))


@_by_types
def _flat(given: Any, shape: Any) -> Any:
    def flatten(given: Any, shape: Any) -> Any:
        array = _array(given)
        if array.shape != shape:
            raise NotCompilable(_INVALID)
        return array.ravel()

    if _is_number(given):
        return lambda given, shape: given
    if getattr(given, "ndim", 1) < len(shape):
        return lambda given, shape: np.broadcast_to(_array(given), shape).copy().ravel()
    return flatten


@_by_types
def _entry(given: Any, place: Any) -> Any:
    return (lambda given, place: given) if _is_number(given) else (lambda given, place: given[place])


@_by_types
def _number(given: Any) -> Any:
    """It compiles only for numbers. Rows of an array are views, which a swap would spoil."""
    return (lambda given: given) if _is_number(given) else None


@_by_types
def _population(given: Any) -> Any:
    return (lambda given: given) if isinstance(given, types.Integer) else (lambda given: len(given))


@_by_types
def _members(given: Any, places: Any) -> Any:
    if isinstance(given, types.Integer):
        return lambda given, places: places
    return lambda given, places: _array(given)[places]
