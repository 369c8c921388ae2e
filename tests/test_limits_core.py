"""The limits of models and solves, each tried under a cap on memory and time."""

import pytest


def test_the_caps_catch_a_job_that_is_not_refused(refusal):
    with pytest.raises(AssertionError, match="MemoryError"):
        refusal("np.ones(10**9)")
    with pytest.raises(AssertionError, match="ended with"):
        refusal("while True: pass", seconds=1)


def test_too_many_stages(refusal):
    assert "1,000,000" in refusal("lpmdp.solve(lpmdp.load('forest'), horizon=10**7)")
