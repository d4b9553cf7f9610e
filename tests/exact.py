"""Small random models, and their answers in exact fractions by trying every policy."""

import itertools
from fractions import Fraction

import numpy as np


def random_pairs(seed, rewards=None):
    """Zero rewards, ties, self-loops, dead ends and mixed scales are all likely."""
    rng = np.random.default_rng(seed)
    size, scale, pairs = int(rng.integers(1, 6)), 10.0 ** rng.choice([0, 0, 0, -9, 7]), []
    for state in range(size):
        stuck = rng.random() < 0.2
        for action in sorted(rng.choice(4, 1 if stuck else rng.integers(1, 4), replace=False)):
            targets = [state] if stuck else rng.integers(size, size=rng.integers(1, 4)).tolist()
            weights = (
                rng.dirichlet(np.ones(len(targets))) if rng.random() < 0.7 else np.ones(len(targets)) / len(targets)
            )
            reward = rng.choice([0.0, 0.0, 1.0, -1.0, rng.normal(), rng.normal()] if rewards is None else rewards)
            outcomes = list(zip(targets, weights.tolist(), strict=True))
            pairs.append({"s": state, "a": int(action), "r": float(reward * scale), "next": outcomes})
    return pairs, size


def row(pair, size):
    total, result = sum(Fraction(p) for _, p in pair["next"]), [Fraction(0)] * size
    for target, p in pair["next"]:
        result[target] += Fraction(p) / total
    return result


def solve_linear(matrix, right):
    rows = [[*coefficients, value] for coefficients, value in zip(matrix, right, strict=True)]
    for k in range(len(rows)):
        pivot = next(i for i in range(k, len(rows)) if rows[i][k])
        rows[k], rows[pivot] = rows[pivot], rows[k]
        rows[k] = [x / rows[k][k] for x in rows[k]]
        rows = [r if i == k else [x - r[k] * y for x, y in zip(r, rows[k], strict=True)] for i, r in enumerate(rows)]
    return [r[-1] for r in rows]


def chain_values(P, rewards, discount):
    matrix = [[(i == j) - Fraction(discount) * p for j, p in enumerate(r)] for i, r in enumerate(P)]
    return solve_linear(matrix, rewards)


def discounted(chosen, discount):
    return chain_values([row(pair, len(chosen)) for pair in chosen], [Fraction(pair["r"]) for pair in chosen], discount)


def policies(pairs, size):
    return itertools.product(*([pair for pair in pairs if pair["s"] == state] for state in range(size)))


def taken(pairs, policy):
    return [pair for pair in pairs if pair["a"] == policy[pair["s"]]]


def optimum(pairs, size, worth, minimize):
    return [(min if minimize else max)(column) for column in zip(*map(worth, policies(pairs, size)), strict=True)]


def assert_between(lower, truth, upper):
    """Python compares a float with a fraction exactly."""
    for low, value, high in zip(lower.tolist(), truth, upper.tolist(), strict=True):
        assert low <= value <= high, (low, float(value), high)


def laurent(chosen):
    """A policy's gain and bias, as the leading terms of its discounted values near 1, exact to about 1e-60."""
    near, nearer = (discounted(chosen, 1 - Fraction(1, 10**k)) for k in (60, 130))
    gain = [value / 10**130 for value in nearer]
    return gain, [value - g * 10**60 for value, g in zip(near, gain, strict=True)]


def recurrent_classes(chosen):
    size = len(chosen)
    step = np.array([[p > 0 for p in row(pair, size)] for pair in chosen]) | np.eye(size, dtype=bool)
    reach = np.linalg.matrix_power(step, size)
    return reach, [state for state in range(size) if (reach[state] <= reach[:, state]).all()]


def total(chosen):
    """A policy's total reward: a fraction, ±inf, or NaN where it has no limit."""
    size, (reach, recurrent), gain = len(chosen), recurrent_classes(chosen), laurent(chosen)[0]
    P = [[0] * size if state in recurrent else row(pair, size) for state, pair in enumerate(chosen)]
    finite = chain_values(P, [Fraction(pair["r"]) * (pair["s"] not in recurrent) for pair in chosen], 1)
    drifts = {
        s: np.nan if abs(gain[s]) < 1e-100 else np.inf if gain[s] > 0 else -np.inf for s in recurrent if chosen[s]["r"]
    }
    return [
        finite[state] + sum(float(drift) for s, drift in drifts.items() if reach[state, s]) for state in range(size)
    ]
