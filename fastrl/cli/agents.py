"""Reading `--agent` and `--sweep`."""

from __future__ import annotations

import inspect
import itertools
from typing import Any

from fastrl.cli.common import number
from fastrl.core.errors import ModelError

AGENTS = {
    "greedy": "Greedy",
    "epsilon-greedy": "EpsilonGreedy",
    "ucb": "UCB",
    "kl-ucb": "KLUCB",
    "discounted-ucb": "DiscountedUCB",
    "sliding-window-ucb": "SlidingWindowUCB",
    "softmax": "Softmax",
    "gradient": "Gradient",
    "thompson": "Thompson",
    "exp3": "EXP3",
}
_SWITCHES = {"true": True, "yes": True, "on": True, "1": True, "false": False, "no": False, "off": False, "0": False}


def read_agents(texts: list[str], sweeps: list[str]) -> list[Any]:
    """Each agent, with each combination of the swept values."""
    swept = _read_sweeps(sweeps)
    return [agent for text in texts for agent in _variations(text, swept)]


def _read_sweeps(sweeps: list[str]) -> dict[str, list[str]]:
    swept = {}
    for text in sweeps:
        key, _, values = text.partition("=")
        if not key.strip() or not values.strip():
            raise ModelError(f"--sweep takes a parameter and its values, such as c=0.5,1,2, not {text!r}")
        if _parameter(key) in swept:
            raise ModelError(f"--sweep names {key} twice; list all its values in one")
        swept[_parameter(key)] = values.split(",")
    return swept


def _variations(text: str, swept: dict[str, list[str]]) -> list[Any]:
    from fastrl import bandits

    name, _, settings = text.partition(":")
    if name not in AGENTS:
        raise ModelError(f"there is no agent {name!r}; the agents are {', '.join(AGENTS)}")
    build = getattr(bandits, AGENTS[name])
    known = inspect.signature(build).parameters
    choices = {key: [value] for key, value in _read_settings(name, settings, list(known)).items()}
    for key, values in swept.items():
        if key in choices:
            raise ModelError(f"--agent {text} sets {key}, and so does --sweep; give it in only one of them")
        choices[key] = values
    grid = {}
    for key, values in choices.items():
        if key not in known:
            raise ModelError(f"{name} has no parameter {key!r}; it has {', '.join(known)}")
        grid[key] = [_read_value(value.strip(), known[key], name) for value in values]
        if len(set(grid[key])) < len(values):
            raise ModelError(f"--sweep repeats a value of {key}; commas separate values, and decimals take a point")
    return [build(**dict(zip(grid, values, strict=True))) for values in itertools.product(*grid.values())]


def _read_settings(name: str, text: str, known: list[str]) -> dict[str, str]:
    """As in a Python call: values in the order of the parameters, and then those given by name."""
    given: dict[str, str] = {}
    option = f"--agent {name}:{text}"
    by_name = False
    for position, part in enumerate(text.split(",") if text else []):
        key, equals, value = part.rpartition("=")
        if equals:
            by_name = True
        elif by_name:
            raise ModelError(f"{option} has {part!r} after a named value; write it as KEY=VALUE, or use --sweep")
        elif position < len(known):
            key = known[position]
        else:
            raise ModelError(f"{option} has too many values for {', '.join(known)}; to try several, use --sweep")
        if _parameter(key) in given:
            raise ModelError(f"{option} sets {key} twice; to try several values, use --sweep")
        given[_parameter(key)] = value
    return given


def _parameter(key: str) -> str:
    return key.strip().replace("-", "_")


def _read_value(text: str, parameter: inspect.Parameter, agent: str) -> Any:
    what = f"the {parameter.name} of {agent}"
    if isinstance(parameter.default, bool):
        if text.lower() not in _SWITCHES:
            raise ModelError(f"{what} must be true or false, not {text!r}")
        return _SWITCHES[text.lower()]
    if parameter.default is None and text.lower() == "none":
        return None
    if str(parameter.annotation).startswith("str"):
        return text
    try:
        return number(text)
    except ValueError:
        raise ModelError(f"{what} must be a number such as 0.5, not {text!r}") from None
