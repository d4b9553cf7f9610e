"""Reading `--agent` and `--sweep`."""

from __future__ import annotations

import inspect
import itertools
from collections.abc import Callable
from typing import Any

from fastrl import ModelError, bandits
from fastrl.cli.options import read_number

AGENTS: dict[str, Callable[..., Any]] = {
    "greedy": bandits.Greedy,
    "epsilon-greedy": bandits.EpsilonGreedy,
    "ucb": bandits.UCB,
    "kl-ucb": bandits.KLUCB,
    "discounted-ucb": bandits.DiscountedUCB,
    "sliding-window-ucb": bandits.SlidingWindowUCB,
    "softmax": bandits.Softmax,
    "gradient": bandits.Gradient,
    "thompson": bandits.Thompson,
    "exp3": bandits.EXP3,
}
_TRUE = ("true", "yes", "on", "1")
_FALSE = ("false", "no", "off", "0")


def read_agents(texts: list[str], sweeps: list[str]) -> list[Any]:
    """Each agent, with each combination of the swept values.

    >>> read_agents(["ucb:step-size=0.5"], ["c=1,2"]) == [bandits.UCB(1, 0.5), bandits.UCB(2, 0.5)]
    True
    """
    swept = _read_sweeps(sweeps)
    return [agent for text in texts for agent in _variations(text, swept)]


def _read_sweeps(sweeps: list[str]) -> dict[str, list[str]]:
    """The values to try, still as text, by parameter."""
    swept = {}
    for text in sweeps:
        key, _, values = text.partition("=")
        if not key.strip() or not values.strip():
            raise ModelError(f"--sweep takes a parameter and its values, such as c=0.5,1,2, not {text!r}")
        if _parameter_name(key) in swept:
            raise ModelError(f"--sweep names {key} twice; list all its values in one")
        swept[_parameter_name(key)] = values.split(",")
    return swept


def _variations(text: str, swept: dict[str, list[str]]) -> list[Any]:
    """The agents that one `--agent NAME:SETTINGS` stands for."""
    name, _, settings_text = text.partition(":")
    if name not in AGENTS:
        raise ModelError(f"there is no agent {name!r}; the agents are {', '.join(AGENTS)}")
    parameters = inspect.signature(AGENTS[name]).parameters
    settings = _read_settings(name, settings_text, list(parameters))
    for key in swept:
        if key in settings:
            raise ModelError(f"--agent {text} sets {key}, and so does --sweep; give it in only one of them")

    choices = {key: [value] for key, value in settings.items()} | swept
    grid = {}
    for key, values in choices.items():
        if key not in parameters:
            raise ModelError(f"{name} has no parameter {key!r}; it has {', '.join(parameters)}")
        grid[key] = [_read_value(value.strip(), parameters[key], name) for value in values]
        if len(set(grid[key])) < len(values):
            raise ModelError(f"--sweep repeats a value of {key}; commas separate values, and decimals take a point")
    combinations = itertools.product(*grid.values())
    return [AGENTS[name](**dict(zip(grid, values, strict=True))) for values in combinations]


def _read_settings(agent: str, text: str, parameters: list[str]) -> dict[str, str]:
    """As in a Python call: values in the order of the parameters, and then those given by name."""
    if not text:
        return {}
    option = f"--agent {agent}:{text}"
    settings = {}
    has_named_value = False
    for position, part in enumerate(text.split(",")):
        key, equals, value = part.rpartition("=")
        if equals:
            has_named_value = True
        elif has_named_value:
            raise ModelError(f"{option} has {part!r} after a named value; write it as KEY=VALUE, or use --sweep")
        elif position < len(parameters):
            key = parameters[position]
        else:
            raise ModelError(f"{option} has too many values for {', '.join(parameters)}; to try several, use --sweep")
        if _parameter_name(key) in settings:
            raise ModelError(f"{option} sets {key} twice; to try several values, use --sweep")
        settings[_parameter_name(key)] = value
    return settings


def _parameter_name(key: str) -> str:
    return key.strip().replace("-", "_")


def _read_value(text: str, parameter: inspect.Parameter, agent: str) -> bool | str | float | None:
    """The parameter's default and annotation say what kind of value it takes."""
    what = f"the {parameter.name} of {agent}"
    if isinstance(parameter.default, bool):
        if text.lower() not in _TRUE + _FALSE:
            raise ModelError(f"{what} must be true or false, not {text!r}")
        return text.lower() in _TRUE
    if parameter.default is None and text.lower() == "none":
        return None
    if str(parameter.annotation).startswith("str"):
        return text
    try:
        return read_number(text)
    except ValueError:
        raise ModelError(f"{what} must be a number such as 0.5, not {text!r}") from None
