"""The learner, with a test for each bug that would leave it learning, only worse."""

import dataclasses
import random
from collections import deque
from types import SimpleNamespace

import numpy as np
import pytest
from helpers import ROOT, same

import qlearn
from game import practice
from game.rules import Pipe, Scene
from game.wrapped_flappy_bird import GameState
from qlab.backend import load_tensorflow, tf
from qlearn import CLASSIC, FAST, PAPER, TEXTBOOK, Learner, Transition

WAIT, FLAP = [1.0, 0.0], [0.0, 1.0]
PLAIN = dataclasses.replace(TEXTBOOK, pooled=True, parallel_games=1, batch=4, target_every=0)


def make_learner(recipe=PLAIN, **changes):
    load_tensorflow()
    return Learner(dataclasses.replace(recipe, **changes), 0, None, None)


def learn(learner, rounds):
    progress = iter(np.linspace(0, 1, rounds))
    nothing = dict.fromkeys(("record_decision", "record_round", "checkpoint_is_due"), lambda *_: None)
    learner.learn(SimpleNamespace(next_round=lambda: next(progress, None), **nothing))


class CountingGame:
    """Each frame is filled with its number. Frame 2 passes a pipe, and frame 5 is a death."""

    def __init__(self, *_):
        self.scene, self.last_scene = 0, Scene(())

    def observe(self):
        return np.full((80, 80), self.scene, np.uint8)

    def frame_step(self, _, draw):
        self.scene = (self.scene + 1) % 5
        return self.observe(), {0: -1, 2: 1}.get(self.scene, 0.1), self.scene == 0


@pytest.fixture
def counting(monkeypatch):
    monkeypatch.setattr(practice, "new_game", CountingGame)
    greedy = {"frames_per_action": 1, "discount": 0.5, "first_epsilon": 0.0, "final_epsilon": 0.0}
    return lambda **changes: make_learner(**greedy | changes)


def numbers(state):
    return [int(frame[0, 0]) for frame in state]


def remembered(learner):
    return [(numbers(each.s_t), round(each.r_t, 6), each.discount) for each in learner.memory]


def test_returns_and_stacks_end_at_a_death_and_nothing_before_it_is_lost(counting):
    learn(learner := counting(return_steps=2), 7)
    assert remembered(learner) == [
        ([0, 0, 0, 0], 0.6, 0.25),
        ([1, 0, 0, 0], 1.05, 0.25),
        ([2, 1, 0, 0], 0.15, 0.25),
        ([3, 2, 1, 0], -0.4, 0),
        ([4, 3, 2, 1], -1, 0),
        ([0, 0, 0, 0], 0.6, 0.25),
    ]
    assert [numbers(learner.memory[index].s_t1) for index in (0, 4)] == [[2, 1, 0, 0], [4, 3, 2, 1]]


def test_rewards_are_settings_and_skipped_frames_add_up(counting):
    learn(learner := counting(frames_per_action=2, frame_reward=0.25, pipe_reward=3, death_reward=-7), 3)
    assert remembered(learner) == [([0, 0, 0, 0], 3.25, 0.5), ([2, 0, 0, 0], 0.5, 0.5), ([4, 2, 0, 0], -7, 0)]
    assert learner.frames == 5


def test_a_random_action_ends_the_returns_before_it(counting):
    learn(learner := counting(return_steps=4, random_flaps=1.0, final_epsilon=1.0), 2)
    assert remembered(learner) == [([0, 0, 0, 0], 0.1, 0.5)]
    assert numbers(learner.memory[0].s_t1) == [1, 0, 0, 0]
    assert [each.a_t for each in learner.players[0].pending] == [1]


def test_a_rewind_returns_to_a_moment_the_bird_was_in(counting):
    learn(learner := counting(rewind_chance=0.99, rewind_depth=3), 5)
    (player,) = learner.players
    assert (player.game.scene, numbers(player.state), player.pending) == (2, [2, 1, 0, 0], [])


def test_a_long_game_is_not_rewound(counting):
    learner = counting(rewind_chance=0.99, rewind_depth=3)
    (player,) = learner.players
    player.game.last_scene = Scene((), score=25)
    learn(learner, 5)
    assert (player.game.scene, numbers(player.state)) == (0, [0, 0, 0, 0])


@pytest.mark.parametrize(
    ("youth", "frames", "progress", "epsilon"),
    [(100, 200, 0.1, 0.3), (100, 400, 0.2, 0.1), (100, 100, 0.5, 0.3), (0, 400, 0.25, 0.4)],
)
def test_epsilon_has_fallen_by_the_end_or_once_the_bird_is_grown(youth, frames, progress, epsilon):
    learner = make_learner(first_epsilon=0.5, final_epsilon=0.1, youth_frames=youth)
    learner.frames = frames
    assert learner.epsilon(progress) == pytest.approx(epsilon)


def test_epsilon_greedy():
    chance = random.Random(0)
    actions = [qlearn.epsilon_greedy(np.array(FLAP), 0.4, 0.25, chance) for _ in range(4000)]
    assert np.mean(actions) == pytest.approx(0.6 + 0.4 * 0.25, abs=0.02)


def test_transitions_share_frames_that_never_change():
    learn(learner := make_learner(), 4)
    first, second, *_ = learner.memory
    assert second.s_t[1] is first.s_t[0]
    copy = np.array(second.s_t)
    learn(learner, 20)
    assert np.array_equal(second.s_t, copy)


def test_the_memory_forgets_the_oldest():
    learn(learner := make_learner(memory=5), 8)
    assert len(learner.memory) == 5
    memory = deque(range(12))
    qlearn.forget_early_play(memory, 24, dataclasses.replace(PLAIN, memory_share=0.25))
    assert list(memory) == [9, 10, 11]


def test_the_target_network_changes_only_when_copied():
    learner = make_learner(target_every=3, observe_frames=0)
    first = learner.target_network.get_weights()
    learn(learner, 2)
    assert same(learner.target_network.get_weights(), first)
    assert not same(learner.network.get_weights(), first)
    learn(learner, 1)
    assert same(learner.target_network.get_weights(), learner.network.get_weights())


def test_every_weight_of_the_default_learns_and_no_schedule_is_frozen_by_compiling():
    learner = make_learner(FAST, observe_frames=200, batch=4, memory_share=1.0)
    first = learner.network.get_weights()
    learn(learner, 10)
    before = learner.network.get_weights()
    assert not any(np.array_equal(*pair) for pair in zip(first, before, strict=True))
    batch = list(learner.memory)[:4]
    learner.update(batch, pace=0)
    assert same(learner.network.get_weights(), before)
    learner.update(batch, pace=0.5)
    assert not same(learner.network.get_weights(), before)
    assert learner.compiled_descend.experimental_get_tracing_count() == 1


def test_acting_and_learning_see_the_same_q_values():
    learn(learner := make_learner(observe_frames=0, pixel_scale=3.0, hide_ground=True), 30)
    state = learner.players[0].state
    q_value = learner.agent.q_values([state])[0, 1]
    assert learner.update([Transition(state, 1, 5.0, state, 0.0)], 1) == pytest.approx((5 - q_value) ** 2 / 2, rel=1e-5)


@pytest.mark.parametrize(("action", "error"), [(0, 1 + 0.5 * 3 - 0.25 * 2 - 1), (1, 1 + 0.5 * 3 - 3)])
def test_advantage_learning_marks_down_only_the_worse_action(action, error):
    learner = make_learner(advantage=0.25)
    learner.network.weights[-1].assign([1.0, 3.0])
    state = learner.players[0].state
    assert learner.update([Transition(state, action, 1.0, state, 0.5)], 1) == pytest.approx(error**2 / 2)


def test_muon_evens_out_the_directions_of_a_gradient():
    muon = qlearn.Muon(make_learner().network, rate=1.0)
    gradients = [
        np.random.default_rng(0).normal(size=each.shape) * np.geomspace(1, 0.1, each.shape[-1]) for each in muon.kernels
    ]
    before = muon.kernels[0].numpy()
    muon.apply([tf.constant(each, tf.float32) for each in gradients], tf.constant(1.0))
    step = before - muon.kernels[0].numpy()
    assert np.linalg.svd(step.reshape(-1, 32), compute_uv=False) == pytest.approx(np.ones(32), abs=0.35)
    assert (step * gradients[0]).sum() > 0


def test_a_near_miss_costs_more_the_nearer_it_is():
    settings = dataclasses.replace(PLAIN, near_miss=0.5)
    costs = [qlearn.near_miss_penalty(Scene((Pipe(50, 100, 200),), y), settings) for y in (138, 170, 176, 180, 100)]
    assert 0 < costs[0] < costs[1] < costs[2] == costs[4] == 0.5 < costs[3]
    assert qlearn.near_miss_penalty(Scene((Pipe(91, 100, 200),), 180), settings) == 0


def test_the_near_miss_penalty_is_taken_from_the_reward(counting, monkeypatch):
    monkeypatch.setattr(practice, "room", lambda _: 0)
    learn(learner := counting(near_miss=0.5), 1)
    assert remembered(learner) == [([0, 0, 0, 0], -0.4, 0.5)]


def test_a_young_bird_takes_big_steps_and_looks_less_far(counting):
    learn(learner := counting(youth_frames=2), 9)
    assert [learner.memory[index].discount for index in (0, 1, 8)] == [0.5**5, 0.5**2, 0.5]
    settings = dataclasses.replace(PLAIN, youth_frames=100, final_rate=0.1)
    assert [qlearn.falling_pace(*at, settings) for at in ((100, 0.5), (400, 0.5), (400, 1))] == [1, 0.5, 0.05]


@pytest.mark.parametrize(("steps", "in_youth"), [(1, 1), (5, 3), (6, 3)])
def test_a_young_bird_has_returns_of_half_the_length(steps, in_youth):
    settings = dataclasses.replace(PLAIN, youth_frames=100, return_steps=steps)
    assert [qlearn.growing_horizon(frames, settings)[1] for frames in (400, 401)] == [in_youth, steps]


def test_the_default_recipe_learns_flappy_bird():
    """A seed ends differently on each processor, so the bar is far below the usual skill of over 100."""
    run = qlearn.train(frames=30_000, seed=1)
    assert qlearn.evaluate(run.folder, games=16, cap=20).skill >= 15


def test_the_agent_decides_every_few_frames_and_checks_its_input():
    agent = make_learner(frames_per_action=3).agent
    agent.network.weights[-1].assign(FLAP)
    assert [agent.act(np.zeros((288, 512, 3), np.uint8)) for _ in range(7)] == [1, 0, 0, 1, 0, 0, 1]
    agent.reset()
    with pytest.raises(ValueError, match="288, 512, 3"):
        agent.act(np.zeros((512, 288, 3), np.uint8))
    assert agent.act(GameState(1).observe()) == 1


def test_the_published_constants():
    tricks_off = {"return_steps": 1, "rewind_chance": 0, "muon_rate": 0, "final_rate": 1, "advantage": 0}
    tricks_off |= {"memory_share": 1, "near_miss": 0, "hide_ground": False, "steep_gaps": 0, "varied_art": 0}
    shared = {"learning_rate": 1e-6, "batch": 32, "discount": 0.99, "observe_frames": 3200, "memory": 50_000}
    shared |= {"first_epsilon": 0.1, "explore_frames": 3_000_000, "initial_deviation": 0.01, "pixel_scale": 255}
    shared |= {"frames_per_action": 1, "parallel_games": 1, "random_flaps": 0.5} | tricks_off
    assert (shared | {"final_epsilon": 0.0001, "target_every": 0}).items() <= dataclasses.asdict(CLASSIC).items()
    assert (shared | {"final_epsilon": 0.001, "target_every": 1000}).items() <= dataclasses.asdict(PAPER).items()
    assert (tricks_off | {"hide_ground": True}).items() <= dataclasses.asdict(TEXTBOOK).items()
    assert TEXTBOOK.target_every > 0
    convolutions = [(8, 8, 4, 32), (4, 4, 32, 64), (3, 3, 64, 64)]
    load_tensorflow()
    for recipe, flat in (CLASSIC, 6400), (TEXTBOOK, 6400), (PAPER, 1600), (FAST, 1600):
        kernels = qlearn.build_network(recipe).get_weights()[::2]
        assert [kernel.shape for kernel in kernels] == [*convolutions, (flat, 512), (512, 2)]


def test_the_script_stays_short_with_the_target_early():
    lines = (ROOT / "qlearn.py").read_text("utf-8").splitlines()
    assert len(lines) <= 420
    assert any("# the Bellman target" in line for line in lines[:200])


def by_hand(weights, states, is_paper):
    """The network in NumPy. Gives the last hidden layer and the Q-values."""
    x = states.transpose(0, 2, 3, 1).astype(float)
    if is_paper:
        x = (x >= 16) * 255 * 0.75 ** np.arange(4)
    for layer, (stride, padding) in enumerate([(4, 2), (2, 1), (1, 1)]):
        kernel, bias = weights[2 * layer : 2 * layer + 2]
        x = np.pad(x, [(0, 0), (padding, padding), (padding, padding), (0, 0)])
        windows = np.lib.stride_tricks.sliding_window_view(x, kernel.shape[:2], (1, 2))[:, ::stride, ::stride]
        x = np.maximum(np.einsum("nxycij,ijcf->nxyf", windows, kernel, optimize=True) + bias, 0)
        if is_paper and layer == 0:
            x = x.reshape(len(x), 10, 2, 10, 2, -1).max(axis=(2, 4))
    hidden = np.maximum(x.reshape(len(x), -1) @ weights[6] + weights[7], 0)
    return hidden, hidden @ weights[8] + weights[9]


@pytest.mark.parametrize("recipe", [CLASSIC, PAPER], ids=["classic", "paper"])
def test_one_update_of_a_published_recipe(recipe):
    learner, is_paper = make_learner(recipe), recipe is PAPER
    weights = learner.network.get_weights()
    if is_paper:
        qlearn.draw_first_weights(learner.target_network, recipe.initial_deviation, seed=1)
    chance = np.random.default_rng(1)
    s_t, s_t1 = chance.integers(0, 60, (2, 32, 4, 80, 80), np.uint8)
    a_t, r_t = chance.integers(2, size=32), chance.choice([0.1, 1, -1], 32)
    discount = 0.99 * (r_t != -1)

    hidden, q_values = by_hand(weights, s_t, is_paper)
    best_next_q = by_hand(learner.target_network.get_weights(), s_t1, is_paper)[1].max(axis=1)
    errors = r_t + discount * best_next_q - q_values[np.arange(32), a_t]
    batch = list(map(Transition, s_t, a_t, r_t, s_t1, discount, strict=True))
    assert learner.update(batch, 1) == pytest.approx(np.mean(errors**2) / 2, rel=1e-4)

    gradient = -hidden.T @ (np.eye(2)[a_t] * errors[:, None]) / 32
    np.testing.assert_allclose(learner.optimiser.variables[2 + 2 * 8], 0.1 * gradient, rtol=1e-3, atol=1e-6)
    steps = [after - before for after, before in zip(learner.network.get_weights(), weights, strict=True)]
    clear = np.abs(gradient) > 1e-4  # Adam's first step is the rate, against the sign of the gradient
    np.testing.assert_allclose(steps[8][clear], -1e-6 * np.sign(gradient[clear]), rtol=0.02)
    assert [np.abs(step).max() for step in steps] == pytest.approx([1e-6] * 10, rel=0.02)


@pytest.mark.parametrize(("last", "steep"), [(100, 170), (110, 100), (140, 100), (170, 100)])
@pytest.mark.parametrize(("frames", "chance", "share"), [(400, 0.5, 1 / 8), (401, 0, 1 / 8), (401, 0.5, 9 / 16)])
def test_a_grown_bird_meets_more_steep_gaps_and_still_all_others(last, steep, frames, chance, share):
    game = GameState(1)
    game.scene = Scene((Pipe(100, 150, 250), Pipe(244, last, last + 100)))
    practice.steepen(game, frames, dataclasses.replace(PLAIN, steep_gaps=chance, youth_frames=100))
    tops = [game.rules.new_pipe(0).top for _ in range(2000)]
    assert tops.count(steep) / len(tops) == pytest.approx(share, abs=0.03)
    assert set(tops) == set(range(100, 171, 10))
