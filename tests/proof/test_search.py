import itertools
import json

import numpy as np
import pytest
from helpers import SHIPPED
from PIL import Image

import qlearn
from bench.odds import odds
from game.sprites import load_sprites
from game.wrapped_flappy_bird import GameState
from qlab.commands import prove
from qlab.errors import UserError
from qlab.proof.search import TOLERANCE, Search, Start, retrace
from qlab.proof.witness import witness
from qlab.vision import Vision

WIDE = 200  # every such gap leaves the heights from 170 to 300 open


class Hoverer:
    """A perfect policy for wide gaps: it flaps whenever the brightest pixel of the bird's columns is low."""

    vision, see = Vision(hide_ground=True), staticmethod(qlearn.next_state)

    def __init__(self):
        self.planted = {}

    def q_values(self, states):
        return np.array([self.planted.get(self.key(state)) or self.hover(state[0]) for state in states])

    def hover(self, frame):
        height = frame[16:25, :62].max(axis=0).argmax()
        return (0.0, 1.0) if height > 37 else (1.0, 0.0)

    def key(self, state):
        return self.vision.visible(state).tobytes()


def enumerate_games(agent, start, gap_tops, pipes, decisions):
    """Play every sequence of gaps in the ordinary game. Give the states of each game, and whether it was lost."""
    for tops in itertools.product(gap_tops, repeat=pipes):
        game = GameState(observation="small", gap=WIDE)
        game.rules.planned_tops = list(tops)
        game.scene = game.rules.first_scene(start.wing_beats)
        for _ in range(start.idle_frames):
            game.blind_step(flap=False)
        states, died = [()], False
        while len(states) <= decisions and not died:
            states.append(agent.see(states[-1], game.observe()))
            died = game.blind_step(agent.q_values(states[-1:]).argmax() == 1)[1] or game.blind_step(False)[1]
        yield tops, states[1:], died


def view_of(agent, state):
    return b"".join(map(agent.vision.digest, state))


def run(agent, starts, gap_tops):
    search = Search(agent, load_sprites(None), WIDE, gap_tops)
    return search, [death for start in starts for death in deaths_from(search, start)]


def deaths_from(search, start):
    return (retrace(move) for moves in search.moves(start) for move in moves if not move.outcomes)


@pytest.mark.parametrize("start", [Start(0, 0), Start(3, 1)])
def test_a_game_without_chance_has_exactly_the_states_that_a_long_flight_meets(start):
    search, deaths = run(agent := Hoverer(), [start], [130])
    [(_, states, died)] = enumerate_games(agent, start, [130], pipes=search.visited, decisions=search.visited + 500)
    assert not died and not deaths
    assert set(search.choices) == {view_of(agent, state) for state in states}


def test_two_states_have_one_key_only_if_they_have_the_same_scenes_and_each_is_visited_once(monkeypatch):
    monkeypatch.setattr("qlab.proof.search.FOLLOWED_TOGETHER", 5)
    search = Search(Hoverer(), load_sprites(None), WIDE, [100, 170])
    moves = [move for moves in search.moves(Start(0, 1)) for move in moves]
    nodes = [move.node for move in moves] + [node for move in moves for node in move.outcomes]
    assert len({node.key for node in nodes}) == len({node.scenes for node in nodes}) == search.visited == len(moves)


def test_the_search_meets_every_state_of_every_sequence_of_gaps():
    search, deaths = run(agent := Hoverer(), [start := Start(1, 1)], [100, 170])
    games = list(enumerate_games(agent, start, [100, 170], pipes=5, decisions=90))
    assert not deaths and not any(died for *_, died in games)
    assert {view_of(agent, state) for _, states, _ in games for state in states} <= set(search.choices)


@pytest.fixture(scope="module")
def fatal_flap():
    """A state, after the third gap has come, in which one flap too many is the end of the hoverer."""
    agent, start = Hoverer(), Start(2, 1)
    *_, (_, states, _) = enumerate_games(agent, start, [170], pipes=9, decisions=100)
    for state in states[60:]:
        agent.planted = {agent.key(state): (0.0, 1.0)}
        if next(enumerate_games(agent, start, [170], pipes=9, decisions=110))[2]:
            return agent.key(state), start
    raise AssertionError("no flap is fatal")


@pytest.mark.parametrize(("wait", "ties"), [(0.0, 0), (1 + TOLERANCE / 2, 1)], ids=["preferred", "nearly tied"])
def test_one_planted_fatal_state_is_found_and_happens_in_the_real_game(fatal_flap, wait, ties):
    (key, start), agent = fatal_flap, Hoverer()
    agent.planted = {key: (wait, 1.0)}
    search = Search(agent, load_sprites(None), WIDE, [100, 170])
    death = next(deaths_from(search, start))
    seen = witness(death, agent, load_sprites(None), WIDE)
    assert key in {agent.key(decision.state) for _, decision in seen.frames}
    assert seen.swapped_ties == ties

    agent.planted = {key: (1 + 3 * TOLERANCE, 1.0)}
    with pytest.raises(UserError, match="did not happen again"):
        witness(death, agent, load_sprites(None), WIDE)


@pytest.mark.parametrize(("gap_tops", "chance"), [([130], 0), ([130, 300], 1 / 2), ([130, 300, 310], 2 / 3)])
def test_the_odds_of_a_death_are_those_of_a_gap_that_is_out_of_reach(gap_tops, chance):
    found = odds(Search(Hoverer(), load_sprites(None), WIDE, gap_tops), Start(0, 0))
    assert found.deaths_per_pipe == pytest.approx(chance, abs=0.01)
    assert bool(found.fatal_states) == bool(chance)


def test_a_proof_covers_all_starts_and_names_the_file(command, monkeypatch):
    monkeypatch.setattr(prove, "wake", lambda *_: Hoverer())
    monkeypatch.setattr(prove, "GAP_TOPS", [130])
    monkeypatch.setattr(prove, "EXTREME_TOPS", [130])
    status, output, words = command("-m", "Prove", "--gap", WIDE, "--json")
    result = json.loads(output)
    starts = [Start(beats, idle) for beats in range(4) for idle in range(2)]
    assert (status, result["ending"], result["starts"]) == (0, "proof", 8)
    assert result["states"] == run(Hoverer(), starts, [130])[0].visited
    assert result["sha256"] in words and result["model"] == str(SHIPPED)


def test_a_death_is_told_and_recorded(command):
    status, output, _ = command("-m", "Prove", "--gap", 60, "--record", "death.gif")
    assert status == 3 and "This bird can die" in output
    with Image.open("death.gif") as gif:
        assert gif.n_frames > 20


def test_running_out_of_time_is_no_proof(command):
    status, output, words = command("-m", "Prove", "--minutes", 0.001, "--json")
    assert (status, json.loads(output)["ending"]) == (4, "unfinished")
    assert "Out of time" in words and "no proof" in words


def test_the_limit_of_memory_counts_what_is_kept_and_not_the_starts_that_are_done(monkeypatch):
    monkeypatch.setattr(prove, "START_PAIRS", [[start := Start(0, 0)] * 3])
    once = run(Hoverer(), [start], [130])[0]
    for room, cut_short_by in (0, ""), (-1, "Out of memory"):
        monkeypatch.setattr(prove, "MOST_REMEMBERED", once.visited + len(once.choices) + room)
        assert prove._search(Hoverer(), load_sprites(None), WIDE, [130], np.inf).cut_short_by == cut_short_by
