"""One small table, which the tests of tables and of their files vary."""

import numpy as np

import fastrl

# v(worn) = -15 + 0.9 v(good), and v(good) = 10 + 0.9 (0.75 v(good) + 0.25 v(worn))
CLEAN = """state,action,next_state,probability,reward
good,run,good,0.75,12
good,run,worn,0.25,4
worn,run,worn,1,-2.5
worn,repair,good,1,-15
"""
HEADER = CLEAN.splitlines()[0]
VALUES = np.linalg.solve([[1 - 0.675, -0.225], [-0.9, 1]], [10, -15])


def loaded(tmp_path, text, **options):
    (tmp_path / "model.csv").write_bytes(text.encode())
    return fastrl.load(tmp_path / "model.csv", discount=0.9, **options)


def assert_machine(model, sign=1):
    solution = fastrl.solve(model)
    assert list(model.state_labels) == ["good", "worn"]
    assert solution["worn"].action == "repair"
    np.testing.assert_allclose(solution.values, sign * VALUES, rtol=1e-6)
