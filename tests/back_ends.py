"""Each feature on another device: it must give the CPU's answer, or be refused by name."""

import dataclasses

import numpy as np
import pytest

import fastrl
from fastrl import problems

PRICES = np.linspace(1, 2, 20_000)  # too large for a GPU's constant memory
TABLES = (np.linspace(0, 1, 20_000), np.linspace(0, 2, 20_000))
LISTED = [0.25 * number for number in range(10_000)]


@dataclasses.dataclass
class Shop:
    costs: np.ndarray


SHOP = Shop(np.linspace(0, 1, 20_000))


def price(stock):
    return PRICES[997 * stock] + TABLES[stock % 2][500 * stock] - SHOP.costs[stock] + 1e-3 * LISTED[400 * stock]


def sell(stock, order, demand):
    held = min(stock + order, 11)
    sold = min(held, demand)
    return held - sold, 0.25, price(held) * sold - 0.7 * order


def sell_at(stock, order, demand, shop):
    held = min(stock + order, 11)
    sold = min(held, demand)
    return held - sold, 0.25, sold - shop.costs[order]


def sell_for(stock, order, demand, prices):
    held = min(stock + order, 11)
    return held - min(held, demand), 0.25, prices["each"] * min(held, demand) - prices["fee"][order]


def garnet(**options):
    P, R, states, actions = problems.garnet(30, 3, 3).to_arrays()
    return fastrl.SparseMDP(P, R, states, actions, **({"discount": 0.9} | options))


def with_constant():
    return garnet().with_rewards(1e9 + garnet().to_arrays()[1])


def by_rates():
    P, R, states, actions = garnet().to_arrays()
    rates = P.toarray()
    rates[np.arange(len(R)), states] = 0
    return fastrl.SparseMDP.from_rates(rates, R, states, actions, 0.1)


def rental():
    return problems.car_rental(6, 2)


def function(step, **options):
    return fastrl.FunctionMDP(12, 3, 4, step, 0.9, store=True, **options)


BY_PAIR = np.linspace(0.5, 0.95, 90)
MIXED = np.full((30, 3), 1 / 3)
FORBIDDEN = np.where(np.arange(30) == 3, -np.inf, 0.0)
DENSE = np.random.default_rng(0).dirichlet(np.ones(20), size=(20, 3))

# Each takes the device's keyword.
FEATURES = {
    "new rewards with a large constant": lambda **on: fastrl.solve(with_constant(), **on),
    "discounts by pair": lambda **on: fastrl.solve(garnet(discount=BY_PAIR), **on),
    "a discount of 1 for some pairs": lambda **on: fastrl.solve(
        garnet(discount=np.minimum(2 * BY_PAIR - 0.5, 1)), **on
    ),
    "rates": lambda **on: fastrl.solve(by_rates(), **on),
    "costs": lambda **on: fastrl.solve(garnet(minimize=True), **on),
    "dense": lambda **on: fastrl.solve(fastrl.SparseMDP.from_arrays(DENSE, DENSE[..., 0], 0.9), **on),
    "slow mixing": lambda **on: fastrl.solve(problems.maze(["G" + "." * 30], slip=0.4, discount=0.999), **on),
    "policy iteration": lambda **on: fastrl.policy_iteration(rental(), **on),
    "initial policy": lambda **on: fastrl.solve(garnet(), initial_policy=[1] * 30, **on),
    "initial values": lambda **on: fastrl.solve(rental(), initial=fastrl.solve(rental(), tol=1e-2), **on),
    "tables in a step": lambda **on: fastrl.solve(function(sell), **on),
    "parameters": lambda **on: fastrl.solve(function(sell_at, parameters=SHOP), **on),
    "parameters in a dict": lambda **on: fastrl.solve(
        function(sell_for, parameters={"each": 2.0, "fee": np.arange(3.0)}), **on
    ),
    "lost sales": lambda **on: fastrl.solve(problems.lost_sales(lead_time=2).with_discount(0.9), **on),
    "a utility term": lambda **on: fastrl.solve(problems.household(50), **on),
    "a policy": lambda **on: fastrl.evaluate_policy(garnet(), [2] * 30, **on),
    "a policy of a factored model": lambda **on: fastrl.evaluate_policy(rental(), fastrl.solve(rental()).policy, **on),
    "a mixed policy": lambda **on: fastrl.evaluate_policy(garnet(), MIXED, **on),
    "a direct evaluation": lambda **on: fastrl.evaluate_policy(garnet(), [2] * 30, method="direct", **on),
    "periods": lambda **on: fastrl.solve_finite([garnet(), garnet().with_rewards(MIXED), with_constant()], **on),
    "periods with a constant": lambda **on: fastrl.solve_finite(with_constant(), 5, tol=1e-9, **on),
    "periods of a factored model": lambda **on: fastrl.solve_finite(lambda time: rental(), 3, keep="first", **on),
    "periods that grow": lambda **on: fastrl.solve_finite(garnet(), 3, discount=[1.1, 0.5, 1], **on),
    "periods under a policy": lambda **on: fastrl.solve_finite(garnet(), 3, policy=[1] * 30, **on),
    "periods under a mixed policy": lambda **on: fastrl.solve_finite(garnet(), 3, policy=MIXED, **on),
    "periods with discounts by pair": lambda **on: fastrl.solve_finite(garnet(discount=BY_PAIR), 3, **on),
    "a forbidden ending": lambda **on: fastrl.solve_finite(garnet(), 3, FORBIDDEN, **on),
    "total reward": lambda **on: fastrl.solve(problems.gambler(20), **on),
    "must_end": lambda **on: fastrl.solve(problems.gambler(20), must_end=True, **on),
    "average reward": lambda **on: fastrl.solve_average(garnet(), **on),
    "durations": lambda **on: fastrl.solve_average(garnet(durations=BY_PAIR), **on),
    "logit": lambda **on: fastrl.solve_logit(garnet(), **on),
    "logit periods": lambda **on: fastrl.solve_logit(garnet(), horizon=2, **on),
    "robust": lambda **on: fastrl.solve_robust(garnet(), 0.1, **on),
    "constrained": lambda **on: fastrl.solve_constrained(garnet(), [MIXED], [100], start=0, **on),
}

_ON_NEITHER = {
    "a discount of 1 for some pairs",
    "a utility term",
    "a direct evaluation",
    "periods with discounts by pair",
    "a forbidden ending",
    *("total reward", "must_end", "average reward", "durations", "logit", "logit periods", "robust", "constrained"),
}
REFUSED = {
    "cuda": _ON_NEITHER,
    "mpi": _ON_NEITHER | {name for name in FEATURES if name.startswith("periods")},
}


def check_feature(name, device):
    solve = FEATURES[name]
    if name in REFUSED[device]:
        with pytest.raises(fastrl.ModelError, match="device="):
            solve(device=device)
        return
    found = solve(device=device)
    found = found.gather() if device == "mpi" else found
    if found is not None:
        expected = solve()
        assert (found.lower <= expected.upper).all() and (expected.lower <= found.upper).all(), name
        np.testing.assert_allclose(found.values, expected.values, rtol=1e-5, atol=1e-9, err_msg=name)
