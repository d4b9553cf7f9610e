"""Action elimination, against the backup that reads every row."""

import numpy as np
import pytest

from fastrl import problems
from fastrl.bench import families
from fastrl.bench.checks import build
from fastrl.core.threads import Team
from fastrl.models.sparse.block_elimination import block_elimination_pays


@pytest.mark.parametrize("seed", range(4))
def test_skipping_actions_changes_no_backup(seed):
    model, rng = problems.garnet(3000, 6, 8, seed=seed), np.random.default_rng(seed)
    pruned, full, values = model.operator(Team()), model.operator(Team()), np.zeros(3000)
    policies, outs = [pruned.first_policy(), full.first_policy()], np.empty((2, 3000))
    for scale in [0, 1, 1e-3, 1e-2, 1e-9, 50, 1e-4, 0.1]:
        values += scale * (rng.normal(size=3000) + 10 * rng.normal())
        assert pruned.greedy_backup(values, outs[0], policies[0]) == full.full_backup(values, outs[1], policies[1])
        assert (outs[0] == outs[1]).all() and (policies[0] == policies[1]).all()


def test_skipping_blocks_of_actions_changes_no_backup():
    model = build(families.growth(700))
    assert block_elimination_pays(model.structure)
    rng = np.random.default_rng(0)
    pruned, full = model.operator(Team()), model.operator(Team())
    policies = [pruned.first_policy(), full.first_policy()]
    outs = np.empty((2, 700))
    values = np.zeros(700)
    for scale in [0, 1, 1e-3, 1e-2, 1e-9, 50, 1e-4, 0.1]:
        values += scale * (rng.normal(size=700) + 10 * rng.normal())
        assert pruned.greedy_backup(values, outs[0], policies[0]) == full.full_backup(values, outs[1], policies[1])
        assert (outs[0] == outs[1]).all() and (policies[0] == policies[1]).all()
