"""A command for each problem of the catalogue, which `fastrl solve` and `fastrl learn` both offer."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any, TypeAlias

import typer

from fastrl import ModelError
from fastrl.cli.catalogue import PROBLEMS
from fastrl.cli.options import commands_to_build
from fastrl.models.model import Model

# Builds the chosen problem. It is given a discount, for a problem that has none of its own.
BuildModel: TypeAlias = Callable[[float | None], Model]


def problem_commands(action: Callable[..., None], description: str, arguments: list[str]) -> typer.Typer:
    """A group of commands. `action` takes a `BuildModel`, and then options that all of them share."""
    group = typer.Typer(help=description, rich_markup_mode=None, subcommand_metavar="PROBLEM")
    for name in commands_to_build(PROBLEMS, arguments):
        problem = PROBLEMS[name]
        group.command(name, help=problem.__doc__)(_join(problem, action))
    return group


def _join(problem: Callable[..., Model], action: Callable[..., None]) -> Callable[..., None]:
    """A function with the options of `problem` and then those of `action`."""
    problem_parameters = dict(inspect.signature(problem, eval_str=True).parameters)
    needs_discount = problem_parameters.pop("discount", None) is not None
    _, *action_parameters = inspect.signature(action, eval_str=True).parameters.values()

    def command(**options: Any) -> None:
        problem_options = {name: options.pop(name) for name in problem_parameters}
        _refuse_overwriting(problem_options.values(), options.values())

        def build(discount: float | None) -> Model:
            if needs_discount:
                return problem(**problem_options, discount=discount)
            return problem(**problem_options)

        action(build, **options)

    # typer reads a command's options from its signature and annotations.
    parameters = [
        parameter.replace(kind=parameter.KEYWORD_ONLY)
        for parameter in (*problem_parameters.values(), *action_parameters)
    ]
    vars(command)["__signature__"] = inspect.Signature(parameters)
    command.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
    return command


def _refuse_overwriting(problem_options: Iterable[object], action_options: Iterable[object]) -> None:
    """A problem's files are inputs, and an action's are outputs."""
    outputs = _paths_among(action_options)
    for source in _paths_among(problem_options):
        if source in outputs:
            raise ModelError(f"{source.name} is an input, so it will not be overwritten; choose another name")


def _paths_among(options: Iterable[object]) -> list[Path]:
    return [option.resolve() for option in options if isinstance(option, Path)]
