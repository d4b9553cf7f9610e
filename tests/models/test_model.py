"""What every kind of model shares, and what a new kind must define."""

import inspect

import numpy as np
import pytest

import fastrl
from fastrl import ModelError, PostDecisionMDP, SparseMDP, learning
from tests.cases import run_python


@pytest.mark.parametrize("name", ["minimize", "discount", "start", "gamma"])
def test_a_model_cannot_be_assigned_to(name, tmp_path):
    rental = fastrl.problems.car_rental(3, 1)
    fastrl.save(rental, tmp_path / "rental.npz")
    for model in rental, rental.to_sparse(), rental.with_discount(0.5), fastrl.load(tmp_path / "rental.npz"):
        with pytest.raises(AttributeError, match="never changes"):
            setattr(model, name, 1)
    with pytest.raises(ValueError, match="read-only"):
        SparseMDP([[1]], [1], [0], [0], 0.5, start=0).start[0] = 0.5


class Machine(fastrl.Model):
    """A kind of model that defines only what it must."""

    def __init__(self, discount=0.9, bonus=0.0):
        super().__init__(["working", "broken"], ["run", "repair"], discount, start="working")
        self.bonus = bonus

    def to_sparse(self):
        return SparseMDP(
            P=[[0.9, 0.1], [0, 1], [1, 0]],
            R=np.array([1, 0, -2]) + self.bonus,
            states=[0, 1, 1],
            actions=[0, 0, 1],
            discount=self.discount,
            state_labels=self.state_labels,
            action_labels=self.action_labels,
            start=self.start,
        )


@pytest.mark.parametrize(
    "answer",
    [
        lambda model: fastrl.solve(model).q_values(),
        lambda model: fastrl.solve(model.with_discount(0.5)).values,
        lambda model: fastrl.gauss_seidel(model).values,
        lambda model: fastrl.evaluate_policy(model, {"working": "run", "broken": "repair"}).values,
        lambda model: fastrl.solve_finite(model, 3).values,
        lambda model: fastrl.solve_average(model).gain,
        lambda model: learning.q_learning(model, steps=200, max_episode_steps=20).q,
    ],
)
@pytest.mark.parametrize("bonus", [0.0, 1e9])
def test_a_new_kind_of_model_needs_only_its_listed_form(answer, bonus):
    model = Machine(bonus=bonus)
    np.testing.assert_allclose(answer(model), answer(model.to_sparse()), rtol=1e-5)


def test_a_new_kind_of_model_is_frozen_and_saved_only_if_it_says_how(tmp_path):
    class SavedMachine(Machine):
        def saved_state(self):
            return self.to_sparse().saved_state()

    with pytest.raises(AttributeError, match="never changes"):
        Machine().bonus = 1
    with pytest.raises(ModelError, match="a Machine is code"):
        fastrl.save(Machine(), tmp_path / "machine.npz")
    fastrl.save(SavedMachine(), tmp_path / "machine.npz")
    assert fastrl.solve(fastrl.load(tmp_path / "machine.npz"))["broken"].action == "repair"


@pytest.mark.parametrize("kind", [SparseMDP, PostDecisionMDP, fastrl.FunctionMDP])
def test_help_shows_a_constructors_arguments(kind):
    parameters = inspect.signature(kind).parameters
    assert {"discount", "minimize", "start"} <= set(parameters)
    assert "self" not in parameters


def test_solving_loads_nothing_that_only_users_code_or_sampling_needs():
    code = """
import sys, fastrl
fastrl.FunctionMDP, fastrl.problems.car_rental(2, 1)
print([name for name in sys.modules if name.startswith(("fastrl.experiments", "fastrl.compilation.user_code"))])
"""
    assert run_python(code) == "[]"


@pytest.mark.parametrize("change", [{"minimize": True}, {"discount": 0.5}, {"state_labels": ["down", "up"]}])
def test_a_listing_must_be_of_the_same_model(change):
    class Switch(fastrl.Model):
        def to_sparse(self):
            return fastrl.SparseMDP([[0, 1], [0, 1]], [1, 0], [0, 1], [0, 0], **({"discount": 0.9} | change))

    with pytest.raises(fastrl.ModelError, match=f"must pass {next(iter(change))}="):
        fastrl.solve(Switch(["up", "down"], 1, 0.9))
