import math
from types import SimpleNamespace

import pytest

from qlab.options import ENDLESS
from qlab.training.budget import Budget


@pytest.mark.parametrize(
    ("budget", "expected"),
    [(10**6, "5.0 hours left"), (10**8, "23.1 days left"), (ENDLESS, "16.1 hours of exploring left")],
)
def test_the_time_left_goes_by_the_speed_of_learning(monkeypatch, budget, expected):
    now = 0
    monkeypatch.setattr("qlab.training.budget.time", SimpleNamespace(monotonic=lambda: now))
    clock = Budget(budget, math.inf, 0)
    clock.measure_speed(0, is_learning=False)
    for now in 1, 2, 3:
        clock.measure_speed(frames := 100_000 + 50 * now, is_learning=True)
    assert clock.time_left(frames, exploring_ends=3_000_000) == expected
    assert clock.time_left(budget, exploring_ends=3_000_000) == "last tests"
