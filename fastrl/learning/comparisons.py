"""Several learners on one task."""

from __future__ import annotations

import functools
import inspect
from collections.abc import Callable, Iterable, Mapping
from typing import Any

from fastrl.core.errors import ModelError
from fastrl.experiments.studies import Study, contestants, named, settings_of, with_keywords
from fastrl.learning.methods.custom import run
from fastrl.learning.options import OPTION_NAMES, takes_options
from fastrl.learning.results import Fit


class Comparison(Study[Fit]):
    """Fits by the learner's name.

    Attributes:
        settings: By name, the parameters that a sweep gave each.

    >>> from fastrl import learning, problems
    >>> both = learning.compare(problems.cliff_walking(), [learning.sarsa, learning.q_learning], episodes=10)
    >>> both.summary()["learner"].tolist()
    ['sarsa', 'q_learning']
    """

    subject = "learner"


@takes_options()
def compare(env: Any, learners: Iterable[Any] | Mapping[str, Any], **options: Any) -> Comparison:
    """Run several learners on one task, with the same options and seed.

    Args:
        env: A model, a Gymnasium environment or a simulator.
        learners: A list, or a mapping from names. Each is a learner's function, a `functools.partial` of one,
            or an object of your own, as for `run`.
        options: Besides those below, any that all the functions take, such as `step_size`.

    >>> from fastrl import learning, problems
    >>> learners = [learning.sarsa, learning.q_learning]
    >>> both = learning.compare(problems.cliff_walking(), learners, episodes=500, runs=50, step_size=0.5)
    >>> print(both["sarsa"].summary()["late_return"] > both["q_learning"].summary()["late_return"])
    True
    """
    given = contestants(learners, "learners")
    by_name = named(learners if isinstance(learners, Mapping) else map(_name, given), given)
    return Comparison({name: _fit(env, learner, options) for name, learner in by_name.items()})


@takes_options()
def sweep(env: Any, learner: Callable[..., Any], parameters: Mapping[str, Iterable[Any]], **options: Any) -> Comparison:
    """`compare` a learner with itself, for every combination of the values in `parameters`.

    Args:
        env: A model, a Gymnasium environment or a simulator.
        learner: A learner's function, or a class of your own, which is then made with each setting.
        parameters: A list of values for each, by name.

    >>> from fastrl import learning, problems
    >>> grid = {"step_size": [0.1, 0.5], "epsilon": [0.01, 0.1]}
    >>> learning.sweep(problems.cliff_walking(), learning.sarsa, grid, episodes=10).summary().shape[0]
    4
    """
    if not callable(learner):
        raise ModelError(f"sweep needs the class {type(learner).__name__}, to make a learner for each setting")
    settings = settings_of(parameters)
    for name in parameters.keys() & options.keys():
        raise ModelError(f"{name} is given both as a parameter to sweep and as an option")
    takes_env = not inspect.isclass(learner) and "env" in inspect.signature(learner).parameters
    made = [functools.partial(learner, **setting) if takes_env else learner(**setting) for setting in settings]
    fits = compare(env, named([with_keywords(_name(learner), setting) for setting in settings], made), **options)
    return Comparison(fits, dict(zip(fits, settings, strict=True)))


def _is_function(learner: Any) -> bool:
    return callable(learner) and not hasattr(learner, "act")


def _fit(env: Any, learner: Any, options: dict[str, Any]) -> Fit:
    if not _is_function(learner):
        for name in sorted(options.keys() - OPTION_NAMES):
            advice = "give it to the other learners alone, with functools.partial"
            raise ModelError(f"{_name(learner)} is your own, so it takes no option {name}; {advice}")
        return run(env, learner, **options)
    own = getattr(learner, "keywords", {})  # those of a partial come first
    fit: Fit = learner(env, **options | own)
    return fit


def _name(learner: Any) -> str:
    if isinstance(learner, functools.partial):
        return with_keywords(_name(learner.func), learner.keywords)
    return str(getattr(learner, "__name__", type(learner).__name__))
