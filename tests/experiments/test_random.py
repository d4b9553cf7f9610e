"""The generator against NumPy's, and each sampler against its law."""

import numba
import numpy as np
import pytest
from scipy import stats

from fastrl.experiments.random import Runs, Stream, new_generators

NORMAL, GAMMA, BETA = range(3)


@numba.njit
def fill(out, generators, kind, a, b):
    rng = Stream(generators, 0)
    rng.seed(np.uint64(1), 2, 3)
    for index in range(len(out)):
        if kind == NORMAL:
            out[index] = rng.normal()
        elif kind == GAMMA:
            out[index] = rng.gamma(a)
        else:
            out[index] = rng.beta(a, b)


def draw(kind, count, a=0.0, b=0.0):
    out = np.empty(count)
    fill(out, new_generators(1), kind, a, b)
    return out


def test_the_generator_is_sfc64():
    """NumPy's implementation is itself tested against the reference outputs."""
    reference = np.random.SFC64(2027)
    generators = new_generators(3)
    generators.words[:, 1] = reference.state["state"]["state"]
    found = numba.njit(lambda g: [Stream(g, 1).bits() for _ in range(1000)])(generators)
    assert found == reference.random_raw(1000).tolist()


def assert_distributed(sample, law):
    """Bins of equal chance in the middle, and ever rarer ones in each tail."""
    tail = 10.0 ** np.arange(np.log10(30 / len(sample)), -2.2, 0.5)
    chances = np.concatenate([[0], tail, np.linspace(0.01, 0.99, 197), 1 - tail[::-1], [1]])
    counts = np.bincount(np.searchsorted(law.ppf(chances[1:-1]), sample), minlength=len(chances) - 1)
    expected = len(sample) * np.diff(chances)
    assert stats.chisquare(counts, expected).pvalue > 1e-3
    assert (np.abs(counts - expected) < 4.5 * np.sqrt(expected)).all()
    assert abs(np.corrcoef(sample[1:], sample[:-1])[0, 1]) < 4.5 / np.sqrt(len(sample))


def test_normals():
    assert_distributed(draw(NORMAL, 20_000_000), stats.norm())


@pytest.mark.parametrize("shape", [0.2, 1.0, 2.0, 30.0, 1e7])
def test_gammas(shape):
    assert_distributed(draw(GAMMA, 2_000_000, shape), stats.gamma(shape))


@pytest.mark.parametrize(("a", "b"), [(1.0, 1.0), (0.5, 0.5), (0.05, 3.0), (2.0, 9.0), (1.0, 400.0), (9e5, 1e5)])
def test_betas(a, b):
    assert_distributed(draw(BETA, 2_000_000, a, b), stats.beta(a, b))


@numba.njit
def gammas_both_ways(together, alone, runs, shapes, scales, out):
    for run in range(len(shapes)):
        Stream(together, run).seed(np.uint64(1), run, 0)
        Stream(alone, run).seed(np.uint64(1), run, 0)
    for turn in range(out.shape[1]):
        runs.gammas(shapes, scales, out[0, turn])
        for run in range(len(shapes)):
            out[1, turn, run] = Stream(alone, run).gamma_from_one(shapes[run], scales[run])


def test_gammas_for_many_runs_are_those_of_each_alone():
    shapes = np.geomspace(1, 1000, 37)
    together, alone = new_generators(37), new_generators(37)
    runs = Runs(np.uint64(0), np.uint64(37), together, np.empty(37, np.uint64), np.empty((2, 37)))
    out = np.empty((2, 5000, 37))
    gammas_both_ways(together, alone, runs, shapes, 1 / np.sqrt(9 * shapes - 3), out)
    np.testing.assert_array_equal(out[0], out[1])
