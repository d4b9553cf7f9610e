"""What `help()` shows of the public functions."""

import inspect
import pydoc

import pytest

import fastrl

PUBLIC = [
    getattr(package, name)
    for package in (fastrl, fastrl.bandits, fastrl.learning, fastrl.plot, fastrl.problems)
    for name in package.__all__
    if inspect.isfunction(getattr(package, name))
]
PUBLIC += [getattr(fastrl.SparseMDP, f"from_{form}") for form in ("arrays", "outcomes", "table", "function")]


@pytest.mark.parametrize("function", PUBLIC, ids=lambda function: f"{function.__module__}.{function.__name__}")
def test_every_public_function_shows_its_options_and_an_example(function):
    kinds = [parameter.kind for parameter in inspect.signature(function).parameters.values()]
    assert inspect.Parameter.VAR_KEYWORD not in kinds
    assert ">>>" in function.__doc__


def test_options_come_with_their_defaults_and_meanings_unless_they_are_refused():
    page = pydoc.render_doc(fastrl.solve_finite, renderer=pydoc.plaintext)
    assert "tol: 'float' = 1e-06" in page
    assert "time_limit: Likewise, in seconds." in page
    assert "checkpoint" not in page
