"""Finding the table `P` that describes a Gymnasium environment, through its wrappers and subclasses."""

from __future__ import annotations

import inspect
from typing import Any, NamedTuple

import numpy as np

from fastrl.core.errors import ModelError

_LIBRARIES = {"gymnasium", "gym", "stable_baselines3"}
# Their `step` and `reset` pass on what the environment returns. The time limit is read separately.
_HARMLESS = {
    "Autoreset",
    "AutoResetWrapper",
    "Env",
    "HumanRendering",
    "Monitor",
    "OrderEnforcing",
    "PassiveEnvChecker",
    "RecordEpisodeStatistics",
    "RecordVideo",
    "RenderCollection",
    "TimeLimit",
    "Wrapper",
}
_UNSEEN = "changes the problem in a way that P does not show"


class Described(NamedTuple):
    table: Any
    layers: list[Any]  # from the outermost wrapper to the environment itself
    time_limit: int | None


def describe(env: Any) -> Described:
    """The outermost table. Whatever would make the environment act otherwise is refused."""
    layers = [env]
    while _wraps_another(layers[-1]):
        layers.append(layers[-1].env)
    core = layers[-1]
    _check_core(core)
    table = getattr(core, "P", None)
    for wrapper in reversed(layers[:-1]):
        own = own_attribute(wrapper, "P")
        if own is not None and not same_table(own, table):
            table = own
        elif changed := _changed_methods(wrapper):
            advice = "give it a P of its own that does, or remove it if it only watches"
            raise ModelError(f"the wrapper {type(wrapper).__name__} has its own {changed}, so it {_UNSEEN}; {advice}")
    if table is None:
        raise ModelError(f"{type(core).__name__} does not list its transitions in P, as the toy-text environments do")
    limits = [own_attribute(wrapper, "_max_episode_steps") for wrapper in layers[:-1]]
    return Described(table, layers, min((limit for limit in limits if limit is not None), default=None))


def own_attribute(layer: Any, name: str) -> Any:
    """An attribute or None, but never one that a wrapper forwards from inside."""
    return None if inspect.getattr_static(layer, name, None) is None else getattr(layer, name, None)


def same_table(one: Any, other: Any) -> bool:
    try:
        return one is other or bool(one == other)
    except ValueError:  # they hold arrays
        return np.array_equal(one, other)


def has_users_reset(layer: Any) -> bool:
    return any(not _is_from_library(kind) for kind in _definers(layer, "reset"))


def _wraps_another(layer: Any) -> bool:
    """Whether it is a wrapper, or an environment that is built around one with a table."""
    inner = own_attribute(layer, "env")
    if inner is None or inner is layer:
        return False
    return getattr(layer, "unwrapped", layer) is not layer or hasattr(getattr(inner, "unwrapped", inner), "P")


def _changed_methods(wrapper: Any) -> str:
    def is_harmless(kind: type) -> bool:
        return _is_from_library(kind) and kind.__name__ in _HARMLESS

    changed = [
        name
        for name in ("step", "reset")
        if name in vars(wrapper) or not all(map(is_harmless, _definers(wrapper, name)))
    ]
    return " and ".join(changed)


def _check_core(core: Any) -> None:
    if not hasattr(core, "P"):
        return
    if getattr(core, "fickle_passenger", False):
        raise ModelError(f"fickle_passenger=True {_UNSEEN}")
    name = type(core).__name__
    steps = _definers(core, "step")
    if steps and "step" in getattr(core, "__dict__", ()):
        raise ModelError(f"this {name} has had its step replaced, which {_UNSEEN}; make the change in P")
    if len(steps) > 1:
        lineage = type(core).__mro__
        heirs = lineage[: lineage.index(steps[0]) + 1]
        if not any(map(_writes_table, heirs)):
            cause = f"{steps[0].__name__} overrides the step of {steps[1].__name__} but inherits its P"
            raise ModelError(f"{cause}, so it {_UNSEEN}; make the change in P, or use {steps[1].__name__} itself")


def _definers(layer: Any, method: str) -> list[type]:
    """The classes that implement a method, the last to override it first."""
    return [kind for kind in type(layer).__mro__ if method in vars(kind) and not _is_abstract(vars(kind)[method])]


def _is_abstract(method: Any) -> bool:
    return getattr(method, "__isabstractmethod__", False) or _names_in(method) == ("NotImplementedError",)


def _writes_table(kind: type) -> bool:
    """Whether a class has a hand in `P`, other than to play or draw by it."""
    builders = [member for name, member in vars(kind).items() if name not in ("step", "reset", "render")]
    return "P" in vars(kind) or any("P" in _names_in(member) for member in builders)


def _names_in(method: Any) -> tuple[str, ...]:
    return method.__code__.co_names if inspect.isfunction(method) else ()


def _is_from_library(kind: type) -> bool:
    return kind.__module__.partition(".")[0] in _LIBRARIES
