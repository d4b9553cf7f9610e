"""A certificate proves bounds from any candidate, however bad, and changes nothing."""

import numpy as np
import pytest

from fastrl.core.threads import Team
from fastrl.planning.certificates.average import GainCertificate
from fastrl.planning.certificates.discounted import DiscountedCertificate
from fastrl.planning.certificates.total import TotalCertificate
from fastrl.planning.engine.budget import Budget
from fastrl.planning.engine.metered import MeteredOperator
from fastrl.planning.engine.options import Settings
from fastrl.planning.engine.reductions import Shift
from fastrl.planning.engine.segments import Segments
from tests import exact
from tests.cases import from_pairs

SIZE = 4


def dense_pairs(rng, ends):
    """Every pair may lead to every state. If the model `ends`, the last state is its sink."""
    pairs = [
        {"s": state, "a": action, "r": rng.normal(), "next": list(enumerate(rng.dirichlet(np.ones(SIZE))))}
        for state in range(SIZE - ends)
        for action in range(2)
    ]
    return pairs + [{"s": SIZE - 1, "a": 0, "r": 0.0, "next": [(SIZE - 1, 1.0)]}] * ends


def discounted(operator, backup):
    return DiscountedCertificate(operator, backup, 1e-6, Shift(operator.base))


def total(operator, backup):
    return TotalCertificate(operator, backup, 1e-6)


def average(operator, backup):
    return GainCertificate(operator, backup, 1e-6, Segments(np.array([0, SIZE])), None)


WORTH = {
    discounted: lambda chosen: exact.discounted(chosen, 0.9),
    total: exact.total,
    average: lambda chosen: exact.laurent(chosen)[0],
}


@pytest.mark.parametrize("certify", WORTH)
@pytest.mark.parametrize("seed", range(10))
def test_any_candidate_gets_true_bounds_and_is_left_alone(certify, seed):
    rng = np.random.default_rng(seed)
    pairs = dense_pairs(rng, ends=certify is total)
    model = from_pairs(pairs, SIZE, 0.9 if certify is discounted else 1.0)
    operator = MeteredOperator(model.operator(Team()), Budget(model, Settings(), "any"))
    backup = operator.greedy_backup(10 * rng.normal(size=SIZE))
    before = [array.copy() for array in backup[:3]]

    certificate = certify(operator, backup)
    sharp = certificate.sharp_bounds()
    optimum = exact.optimum(pairs, SIZE, WORTH[certify], minimize=False)
    earned = WORTH[certify](exact.taken(pairs, operator.base.action_ids(backup.policy)))
    for bounds in certificate.bounds(), sharp, certificate.tightened(sharp):
        assert bounds.width < np.inf
        for truth in optimum, earned:
            exact.assert_between(np.broadcast_to(bounds.lower, SIZE), truth, np.broadcast_to(bounds.upper, SIZE))
    assert not certificate.meets_tolerance()
    for array, copy in zip(backup[:3], before, strict=True):
        np.testing.assert_array_equal(array, copy)
