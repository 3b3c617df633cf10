"""The learner, with a test for each bug that would leave it learning, only worse."""

import dataclasses
import itertools
from types import SimpleNamespace

import numpy as np
import pytest
from helpers import same

import qlearn
from game.rules import Pipe
from qlab import training_games
from qlab.backend import tf
from qlearn import CLASSIC, PAPER, Learner, Player, ReplayMemory, Settings, Transition

WAIT, FLAP = np.array([1.0, 0.0]), np.array([0.0, 1.0])


def make_learner(recipe=None, **changes):
    settings = dataclasses.replace(recipe or Settings(width=0.125, memory_share=1.0), **changes)
    return Learner(settings, qlearn.random_weights(settings, 0), seed=0)


def train(learner, rounds):
    progress = iter(np.linspace(0, 1, rounds))
    qlearn.train(learner, SimpleNamespace(next_round=lambda: next(progress, None), record=lambda *_: None))


class CountingGame:
    """Each frame is filled with its number, and earns a hundredth of it. Frame 5 is a death."""

    def __init__(self, *_):
        self.scene = 0

    def observe(self):
        return np.full((80, 80), self.scene, np.uint8)

    def frame_step(self, _):
        self.scene = (self.scene + 1) % 5
        return self.observe(), self.scene / 100 or -1, self.scene == 0


@pytest.fixture
def counting_player(monkeypatch):
    monkeypatch.setattr(training_games, "new_game", CountingGame)

    def make(**changes):
        values = {"frames_per_action": 1, "return_steps": 2, "discount": 0.5, "rewind_chance": 0.0} | changes
        settings = Settings(memory_share=1.0, **values)
        return Player(settings, ReplayMemory(settings), np.random.default_rng(0), None)

    return make


def numbers(state):
    return [int(frame[0, 0]) for frame in state]


def remembered(player):
    return [(numbers(each.s_t), round(each.reward, 6), each.discount) for each in player.memory.transitions]


def test_returns_and_stacks_end_at_a_death_and_nothing_before_it_is_lost(counting_player):
    player = counting_player()
    for _ in range(7):
        player.play(WAIT, epsilon=0)
    assert remembered(player) == [
        ([0, 0, 0, 0], 0.02, 0.25),
        ([1, 0, 0, 0], 0.035, 0.25),
        ([2, 1, 0, 0], 0.05, 0.25),
        ([3, 2, 1, 0], -0.46, 0),
        ([4, 3, 2, 1], -1, 0),
        ([0, 0, 0, 0], 0.02, 0.25),
    ]
    assert numbers(player.memory.transitions[0].s_tn) == [2, 1, 0, 0]


def test_a_game_that_is_cut_short_is_no_death(counting_player):
    player = counting_player(game_length=3)
    for _ in range(3):
        player.play(WAIT, epsilon=0)
    assert remembered(player) == [([0, 0, 0, 0], 0.02, 0.25), ([1, 0, 0, 0], 0.035, 0.25), ([2, 1, 0, 0], 0.03, 0.5)]
    assert (numbers(player.state), player.pending) == ([0, 0, 0, 0], [])


def test_a_random_action_ends_the_returns_before_it(counting_player):
    player = counting_player(return_steps=4, random_flaps=1.0)
    player.play(WAIT, epsilon=0)
    assert player.play(WAIT, epsilon=1)[0] == 1
    assert remembered(player) == [([0, 0, 0, 0], 0.01, 0.5)]
    assert numbers(player.memory.transitions[0].s_tn) == [1, 0, 0, 0]


def test_a_rewind_returns_to_a_moment_the_bird_was_in(counting_player):
    player = counting_player(rewind_chance=0.99, rewind_depth=3)
    for _ in range(5):
        player.play(WAIT, epsilon=0)
    assert (player.game.scene, numbers(player.state), player.pending) == (2, [2, 1, 0, 0], [])


def test_transitions_share_frames_that_never_change():
    learner = make_learner(parallel_games=1, return_steps=1)
    train(learner, 4)
    first, second, *_ = learner.memory.transitions
    assert second.s_t[1] is first.s_t[0]
    copy = np.array(second.s_t)
    train(learner, 20)
    assert np.array_equal(second.s_t, copy)


def test_the_memory_forgets_the_oldest_and_prefers_surprises():
    memory = ReplayMemory(Settings(memory=4, memory_share=1.0, priority=1.0))
    for number in range(4):
        memory.add(number)
    memory.reweigh(np.arange(4), np.array([9, 0, 3, 0]))
    memory.add(4)
    assert list(memory.transitions) == [1, 2, 3, 4]
    shares = np.bincount(memory.sample(1000, np.random.default_rng(0))) / 1000
    np.testing.assert_allclose(shares, [0, 0.75, 0, 0.25], atol=0.02)


def test_the_memory_grows_with_experience():
    memory = ReplayMemory(Settings(memory_share=0.25))
    for number in range(12):
        memory.add(number)
    assert (list(memory.transitions), len(memory.priorities)) == ([9, 10, 11], 3)


def test_the_target_network_changes_only_when_copied():
    learner = make_learner(target_every=3, observe_frames=10**6)
    train(learner, 10)
    first = learner.target.network.get_weights()
    for _ in range(2):
        learner.update(0)
    assert same(learner.target.network.get_weights(), first)
    assert not same(learner.agent.network.get_weights(), first)
    learner.update(0)
    assert same(learner.target.network.get_weights(), learner.agent.network.get_weights())


def test_schedules_are_not_frozen_by_compiling():
    learner = make_learner(observe_frames=0, final_rate=0.0)
    train(learner, 10)
    before = learner.agent.network.get_weights()
    learner.update(progress=1)
    assert same(learner.agent.network.get_weights(), before)
    learner.update(progress=0.5)
    assert not same(learner.agent.network.get_weights(), before)
    assert learner._compiled_descend.experimental_get_tracing_count() == 1
    assert [learner.epsilon(0), learner.epsilon(1)] == [Settings.first_epsilon, Settings.final_epsilon]


def test_acting_and_learning_see_the_same_q_values():
    learner = make_learner(observe_frames=0, advantage=0.0)
    train(learner, 30)
    state = learner.players[0].state
    learner.memory = ReplayMemory(learner.settings)
    learner.memory.add(Transition(state, 1, 5.0, state, 0.0))
    q_value = learner.agent.q_values([state])[0, 1]
    assert learner.update(0) == pytest.approx((5 - q_value) ** 2 / 2, rel=1e-5)


@pytest.mark.parametrize(("action", "error"), [(0, 1 + 0.5 * 3 - 0.25 * 2 - 1), (1, 1 + 0.5 * 3 - 3)])
def test_advantage_learning_marks_down_only_the_worse_action(action, error):
    learner = make_learner(advantage=0.25)
    learner.agent.network.weights[-1].assign([1.0, 3.0])
    state = learner.players[0].state
    learner.memory.add(Transition(state, action, 1.0, state, 0.5))
    assert learner.update(0) == pytest.approx(error**2 / 2)


def test_muon_evens_out_the_directions_of_a_gradient():
    gradient = np.random.default_rng(0).normal(size=(3, 3, 8, 6)) * np.geomspace(1, 0.02, 6)
    step = qlearn.orthogonalise(tf.constant(gradient, tf.float32)).numpy()
    assert np.linalg.svd(step.reshape(-1, 6), compute_uv=False) == pytest.approx(np.ones(6), abs=0.35)
    assert (step * gradient).sum() > 0


class CueGame:
    """A lamp on the left or on the right says which action is safe, and the death comes a frame after a wrong one."""

    def __init__(self, seed, *_):
        self.random, self.scene, self.doomed = np.random.default_rng(seed), 0, False

    def observe(self):
        frame = np.zeros((80, 80), np.uint8)
        frame[40 * self.scene + 10 : 40 * self.scene + 30, 20:40] = 255
        return frame

    def frame_step(self, action):
        died, self.doomed = self.doomed, action[1] != self.scene
        self.scene = int(self.random.integers(2))
        return self.observe(), -1 if died else 0.1, died


def test_the_learner_solves_a_toy_task(monkeypatch):
    monkeypatch.setattr(training_games, "new_game", CueGame)
    learner = make_learner(width=0.25, frames_per_action=1, observe_frames=100, rewind_chance=0.0, random_flaps=0.5)
    train(learner, 300)
    game, agent = CueGame(12345), learner.agent
    action = agent.act(game.observe())
    for _ in range(200):
        frame, _, died = game.frame_step((1 - action, action))
        assert not died
        action = agent.act(frame)


def test_the_agent_decides_every_few_frames_and_checks_its_input():
    settings = Settings(width=0.125, frames_per_action=3)
    weights = qlearn.random_weights(settings, 0)
    weights[-1][:] = FLAP
    agent = qlearn.Agent(settings, weights)
    assert [agent.act(np.zeros((288, 512, 3), np.uint8)) for _ in range(7)] == [1, 0, 0, 1, 0, 0, 1]
    with pytest.raises(ValueError, match="288, 512, 3"):
        agent.act(np.zeros((512, 288, 3), np.uint8))


def test_the_published_constants():
    shared = {"adam_rate": 1e-6, "batch": 32, "discount": 0.99, "observe_frames": 3200, "memory": 50_000}
    shared |= {"first_epsilon": 0.1, "explore_frames": 3_000_000, "initial_deviation": 0.01, "pixel_scale": 255}
    shared |= {"frames_per_action": 1, "parallel_games": 1, "return_steps": 1, "priority": 0, "random_flaps": 0.5}
    shared |= {"rewind_chance": 0, "muon_rate": 0, "final_rate": 1, "train_hidden": True, "game_length": 0}
    shared |= {"advantage": 0, "hide_ground": False, "memory_share": 1}
    assert (shared | {"final_epsilon": 0.0001, "target_every": 0}).items() <= dataclasses.asdict(CLASSIC).items()
    assert (shared | {"final_epsilon": 0.001, "target_every": 1000}).items() <= dataclasses.asdict(PAPER).items()
    convolutions = [(8, 8, 4, 32), (4, 4, 32, 64), (3, 3, 64, 64)]
    for recipe, flat in (CLASSIC, 6400), (PAPER, 1600), (Settings(), 6400):
        network = qlearn.build_network(recipe, qlearn.random_weights(recipe, 0))
        assert [weight.shape for weight in network.get_weights()[::2]] == [*convolutions, (flat, 512), (512, 2)]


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
    weights = target_weights = learner.agent.network.get_weights()
    if is_paper:
        learner.target.network.set_weights(target_weights := qlearn.random_weights(recipe, 1))
    random = np.random.default_rng(1)
    s_t, s_t1 = random.integers(0, 60, (2, 32, 4, 80, 80), np.uint8)
    a_t, r_t = random.integers(2, size=32), random.choice([0.1, 1, -1], 32)
    discount = 0.99 * (r_t != -1)
    for transition in itertools.starmap(Transition, zip(s_t, a_t, r_t, s_t1, discount, strict=True)):
        learner.memory.add(transition)

    hidden, q_values = by_hand(weights, s_t, is_paper)
    errors = r_t + discount * by_hand(target_weights, s_t1, is_paper)[1].max(axis=1) - q_values[np.arange(32), a_t]
    assert learner.update(0) == pytest.approx(np.mean(errors**2) / 2, rel=1e-4)

    gradient = -hidden.T @ (np.eye(2)[a_t] * errors[:, None]) / 32
    np.testing.assert_allclose(learner.optimiser.means[8], 0.1 * gradient, rtol=1e-3, atol=1e-6)
    steps = [after - before for after, before in zip(learner.agent.network.get_weights(), weights, strict=True)]
    clear = np.abs(gradient) > 1e-4  # Adam's first step is the rate, against the sign of the gradient
    np.testing.assert_allclose(steps[8][clear], -1e-6 * np.sign(gradient[clear]), rtol=0.02)
    assert [np.abs(step).max() for step in steps] == pytest.approx([1e-6] * 10, rel=0.02)


@pytest.mark.parametrize(("share", "tops"), [(0.0, set(range(100, 171, 10))), (1.0, {100, 110, 160, 170})])
def test_steep_games_have_only_high_and_low_gaps(share, tops):
    rules = training_games.new_game(1, Settings(steep_games=share), None).rules
    assert {rules.new_pipe(0).top for _ in range(200)} == tops


@pytest.mark.parametrize("box_bird", [False, True])
def test_an_empty_corner_of_the_bird_collides_only_as_a_box(box_bird):
    rules = training_games.new_game(1, Settings(box_bird=box_bird), None).rules
    touching, clear = Pipe(6, 100, 200), Pipe(5, 100, 200)  # the first reaches the bird's last column
    assert [rules.hits(0, 177, pipe) for pipe in (touching, clear)] == [box_bird, False]
