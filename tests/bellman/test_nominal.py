"""The ordinary step skips actions that cannot catch up, which must never show in its answers."""

import numpy as np
import pytest

from lpmdp import MDP
from lpmdp.bellman.nominal import NominalStep


@pytest.mark.parametrize("size, share", [(12, 1), (12, 0.3), (230, 1)])
@pytest.mark.parametrize("sense", ["max", "min"])
def test_a_backup_does_not_depend_on_the_earlier_ones(size, share, sense):
    rng, sign = np.random.default_rng(size), 1 if sense == "max" else -1
    laws = rng.random((size, 4, size)) * (rng.random((size, 4, size)) < share)
    laws[..., 0] += size * rng.random((size, 4)) ** 4
    laws /= laws.sum(axis=2, keepdims=True)
    rewards = rng.integers(3, size=(size, 4)) / 10
    rewards[::3, 0] = -1e12
    laws[::2, 3], rewards[::2, 3] = laws[::2, 1], rewards[::2, 1]  # The first of a tie must win.
    step, v = NominalStep(MDP(laws, sign * rewards, 0.9, sense=sense)), np.zeros(size)
    for change in [0, 1e-9, *[0.004] * 30, 0, 30, -30, *[-0.01] * 30]:
        v = v + change * (rng.random(size) - 5 * np.eye(size)[0])
        image, error, policy = step.improve(v)
        q = rewards + 0.9 * (laws * v).sum(axis=2)
        assert np.abs(image - q.max(axis=1)).max() <= error < 1e-9
        assert (policy.rows % 4 == q.argmax(axis=1)).all()
