"""The compiled `rng` gives the very numbers that NumPy's does."""

import numpy as np
import pytest

from fastrl import InterpreterNotice, ModelError, learning, problems
from fastrl.compilation.user_code import generator

A = np.array([0.5, 2.0, 7.0])
P = np.array([0.2, 0.0, 0.8])


class Drawing:
    """Each run records what it drew."""

    def act(self, state, rng):
        self.drawn = np.array(self.draw(rng))
        return 0

    def update(self, state, action, reward, next_state, ended):
        pass


def numbers(self, rng):
    return [
        *(rng.random(), rng.uniform(-1, 3), rng.uniform(high=2), rng.normal(), rng.normal(scale=2, loc=1)),
        *(rng.standard_normal(), rng.standard_exponential(), rng.standard_cauchy(), rng.standard_gamma(0.3)),
        *(rng.standard_t(3), rng.chisquare(2), rng.exponential(2), rng.pareto(2), rng.weibull(2), rng.lognormal()),
        *(rng.gumbel(), rng.laplace(), rng.logistic(), rng.gamma(2, 3), rng.beta(0.5, 2)),
        *(1.0 * rng.poisson(30), 1.0 * rng.geometric(0.1), 1.0 * rng.binomial(100, 0.7), 1.0 * rng.integers(7)),
        *(1.0 * rng.integers(-3, 2**40), 1.0 * rng.integers(1, 2, endpoint=True), rng.choice(A), rng.choice(A, p=P)),
    ]


def arrays(self, rng):
    shuffled = A.copy()
    rng.shuffle(shuffled)
    wholes = rng.integers(5, size=3) + rng.poisson(A) + rng.binomial(9, P) + rng.multinomial(9, P) + rng.permutation(3)
    picked = rng.choice(9, 3, replace=False) + rng.choice([4, 5, 6], size=3, p=P) + rng.choice(range(5), size=3)
    floats = rng.normal(A, 2 * A) + rng.beta(1, A) + rng.random((2, 3))[1] + rng.dirichlet(A) + rng.permutation(A)
    return list(shuffled + 10 * wholes + 100 * picked + floats + rng.multivariate_normal(A, np.diag(A) + 0.1))


def drawn(draw, **members):
    fit = learning.run(problems.forest(), type("Mine", (Drawing,), {"draw": draw} | members)(), steps=3, runs=200)
    return fit.attributes["drawn"], fit.compiled


@pytest.mark.parametrize("draw", [numbers, arrays])
def test_against_numpy(draw):
    ours, is_compiled = drawn(draw)
    with pytest.warns(InterpreterNotice):
        numpys, _ = drawn(draw, update=lambda self, *step: dict(enumerate(map(str, step)), key=None))
    assert is_compiled
    np.testing.assert_allclose(ours, numpys, rtol=1e-13)


def test_every_law_is_tested():
    assert set(generator.methods()) <= set(numbers.__code__.co_names + arrays.__code__.co_names)


def test_an_argument_that_numpy_refuses():
    def draw(self, rng):
        return [rng.normal(0, 1.0 if rng.random() < 0.99 else -1.0)]

    with pytest.warns(InterpreterNotice), pytest.raises(ModelError, match="scale < 0"):
        drawn(draw)
