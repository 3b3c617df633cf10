import json
import math

import pytest

import qlearn
from qlab.evaluation import Tally, fresh_games, measure, play_games
from qlab.vision import Vision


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


def test_many_games_on_two_threads_end_as_they_do_on_one():
    agent = qlearn.load_agent("shipped")
    alone = measure(agent, fresh_games(31, 2, agent.vision, gap=80), cap=4)
    assert qlearn.evaluate(games=31, cap=4, gap=80, seed=2) == alone
    assert len(set(alone.scores)) > 1


def test_games_take_both_starts_in_turn():
    assert [game.scene.age for game in fresh_games(4, 0, Vision())] == [1, 0, 1, 0]


def test_many_games_at_once_end_as_they_do_a_few_at_a_time():
    agent = qlearn.load_agent("shipped")
    few, many = (
        list(play_games(agent, fresh_games(30, 3, agent.vision, gap=70), 3, at_once))[-1] for at_once in (4, 30)
    )
    assert few == many
    assert len(set(few.scores)) > 1
