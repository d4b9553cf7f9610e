"""Finding the `P` that describes a Gymnasium environment, through its wrappers and subclasses.

`P` lists the transitions, but `step` and `reset` are what the environment does. Where code that is
not known to be harmless stands between the two, the environment is refused.
"""

from __future__ import annotations

import inspect
from typing import Any, NamedTuple

import numpy as np

from fastrl.core.errors import ModelError

_LIBRARIES = {"gymnasium", "gym", "stable_baselines3"}
# Their `step` and `reset` pass on what the environment returns. The time limit is read separately.
_HARMLESS_CLASSES = {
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
_NOT_IN_P = "changes the problem in a way that P does not show"


class Unwrapped(NamedTuple):
    P: Any
    layers: list[Any]  # from the outermost wrapper to the environment itself
    time_limit: int | None


def unwrap(env: Any) -> Unwrapped:
    """Find the outermost `P`, and refuse whatever would make the environment act otherwise."""
    layers = layers_of(env)
    *wrappers, core = layers
    if hasattr(core, "P"):
        _require_step_follows_p(core)

    P = getattr(core, "P", None)
    for wrapper in reversed(wrappers):
        restated = own_attribute(wrapper, "P")
        if restated is None or are_same_transitions(restated, P):
            _require_harmless(wrapper)
        else:
            P = restated
    if P is None:
        fault = f"{type(core).__name__} does not list its transitions in P"
        raise ModelError(f"{fault}, as the toy-text environments do")

    return Unwrapped(P, layers, time_limit_of(layers))


def is_described_by_p(env: Any) -> bool:
    try:
        unwrap(env)
    except ModelError:
        return False
    return True


def layers_of(env: Any) -> list[Any]:
    layers = [env]
    while _wraps_another(layers[-1]):
        layers.append(layers[-1].env)
    return layers


def time_limit_of(layers: list[Any]) -> int | None:
    limits = [own_attribute(wrapper, "_max_episode_steps") for wrapper in layers[:-1]]
    return min((limit for limit in limits if limit is not None), default=None)


def own_attribute(layer: object, name: str) -> Any:
    """An attribute or None, but never one that a wrapper forwards from inside."""
    if inspect.getattr_static(layer, name, None) is None:
        return None
    return getattr(layer, name, None)


def are_same_transitions(one: Any, other: Any) -> bool:
    try:
        return one is other or bool(one == other)
    except ValueError:  # they hold arrays
        return np.array_equal(one, other)


def has_users_reset(layer: object) -> bool:
    return not all(map(_is_from_library, _implementers(layer, "reset")))


def _wraps_another(layer: object) -> bool:
    """Whether it is a wrapper, or an environment that is built around one with a `P`."""
    inner = own_attribute(layer, "env")
    if inner is None or inner is layer:
        return False
    is_wrapper = getattr(layer, "unwrapped", layer) is not layer
    return is_wrapper or hasattr(getattr(inner, "unwrapped", inner), "P")


def _require_harmless(wrapper: object) -> None:
    changed = [
        method
        for method in ("step", "reset")
        if method in vars(wrapper) or not all(map(_is_harmless, _implementers(wrapper, method)))
    ]
    if changed:
        cause = f"the wrapper {type(wrapper).__name__} has its own {' and '.join(changed)}"
        advice = "give it a P of its own that does, or remove it if it only watches"
        raise ModelError(f"{cause}, so it {_NOT_IN_P}; {advice}")


def _require_step_follows_p(core: object) -> None:
    if getattr(core, "fickle_passenger", False):  # an option of Taxi
        raise ModelError(f"fickle_passenger=True {_NOT_IN_P}")
    implementers = _implementers(core, "step")
    if implementers and "step" in getattr(core, "__dict__", ()):
        cause = f"this {type(core).__name__} has had its step replaced"
        raise ModelError(f"{cause}, which {_NOT_IN_P}; make the change in P")
    if len(implementers) < 2:
        return
    # A class that overrides `step` must restate `P`, unless one of its subclasses does.
    child, parent = implementers[:2]
    lineage = type(core).__mro__
    if not any(map(_writes_p, lineage[: lineage.index(child) + 1])):
        cause = f"{child.__name__} overrides the step of {parent.__name__} but inherits its P"
        advice = f"make the change in P, or use {parent.__name__} itself"
        raise ModelError(f"{cause}, so it {_NOT_IN_P}; {advice}")


def _implementers(layer: object, method: str) -> list[type]:
    """The classes that implement a method, the last to override it first."""
    definers = (cls for cls in type(layer).__mro__ if method in vars(cls))
    return [cls for cls in definers if not _is_abstract(vars(cls)[method])]


def _is_abstract(method: object) -> bool:
    only_raises = _names_in(method) == ("NotImplementedError",)
    return only_raises or getattr(method, "__isabstractmethod__", False)


def _writes_p(cls: type) -> bool:
    """Whether a class mentions `P`, other than to play or draw by it."""
    members = vars(cls)
    builders = [members[name] for name in members if name not in ("step", "reset", "render")]
    return "P" in members or any("P" in _names_in(builder) for builder in builders)


def _names_in(method: object) -> tuple[str, ...]:
    """The globals and attributes that a function uses."""
    return method.__code__.co_names if inspect.isfunction(method) else ()


def _is_harmless(cls: type) -> bool:
    return _is_from_library(cls) and cls.__name__ in _HARMLESS_CLASSES


def _is_from_library(cls: type) -> bool:
    package, _, _ = cls.__module__.partition(".")
    return package in _LIBRARIES
