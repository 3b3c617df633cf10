import json
import math

import pytest

import qlearn
from qlab.evaluation import Tally


def test_skill_has_the_exact_poisson_range():
    """Tables give 8.395 to 24.740 for a count of 15, and up to 3.689 for none."""
    assert Tally(94_062, 15).range == pytest.approx((94_062 / 24.740, 94_062 / 8.395), rel=1e-3)
    assert Tally(1_000, 0).range == (pytest.approx(1_000 / 3.689, rel=1e-3), math.inf)
    assert str(Tally(1_000, 0)).startswith("at least 271.1")
    assert (Tally(10, 1) + Tally(20, 2)).skill == 10


def test_the_call_and_the_command_agree(command):
    result = json.loads(command("-m", "Eval", "--games", 3, "--cap", 5, "--gap", 80, "--seed", 2, "--json")[1])
    tally = qlearn.evaluate(games=3, cap=5, gap=80, seed=2)
    assert [result[name] for name in ("pipes", "deaths", "scores")] == [tally.pipes, tally.deaths, tally.scores]
    assert result["skill_low"] == tally.range[0]
    assert {"games", "skill", "cap", "seed", "model"} <= result.keys()
