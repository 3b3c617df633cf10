import itertools

import numpy as np
import pytest
from helpers import same

import qlearn
from game.rules import Rules
from game.sprites import load_sprites
from game.window import Canvas, blank_canvas, pygame
from game.wrapped_flappy_bird import ACTIONS, GameState
from qlab.view.flight import Flight
from qlab.view.flock import Flock, Pilot
from qlab.view.hindsight import fatal_age
from qlab.view.viewer import FULL_WIDTH, Viewer


@pytest.fixture(scope="module")
def agent():
    return qlearn.load_agent("shipped")


def viewer_of(agent, advantage=0):
    return Viewer(Flock([Pilot(agent, advantage)], 1, None, 100))


def tick(viewer, *keys):
    for _ in range(due := viewer.frames_due(keys)):
        viewer.replay.add(viewer.flock.step())
    return due


@pytest.fixture
def words_of(monkeypatch):
    def words_of(viewer):
        words, canvas = [], blank_canvas(FULL_WIDTH)
        monkeypatch.setattr(Canvas, "text", lambda _, text, *__, **___: words.append(text))
        viewer.draw_game(canvas)
        viewer.draw_panel(canvas)
        return words

    return words_of


def test_a_flight_is_the_documented_loop(agent):
    flight, game = Flight(agent, 1, None, 60), GameState(1, observation="small", gap=60)
    agent.reset()
    action, deaths = agent.act(game.observe()), 0
    for _ in range(200):
        image, _, terminal = game.frame_step(ACTIONS[action])
        if terminal:
            agent.reset()
            deaths += 1
        action = agent.act(image)
        assert (flight.step() is not None, flight.game.scene) == (terminal, game.scene)
    assert deaths


def test_nothing_drawn_for_people_reaches_the_network(agent):
    viewer, unwatched, canvas = viewer_of(agent), Flight(agent, 1, None), blank_canvas(FULL_WIDTH)
    for _ in range(70):
        viewer.draw_game(canvas)
        tick(viewer)
        unwatched.step()
        assert same(viewer.replay.moment.leader.decision.state, unwatched.state)


def test_the_window_draws_what_the_game_does():
    game, canvas = GameState(1), blank_canvas(288)
    for frame in range(45):
        game.blind_step(frame % 15 == 0)
    canvas.scenery(game.sprites, game.scene)
    canvas.bird(game.sprites, game.scene)
    assert np.array_equal(pygame.surfarray.array3d(canvas.surface), game.observe())


def test_every_bird_is_drawn_where_it_is_among_its_own_pipes(agent):
    flock = Flock([Pilot(agent)] * 4, 1, None, 100)
    flock.pipes_per_round, rounds = 2, 0
    for _ in range(300):
        moment = flock.step()
        rounds += moment.ends_round
        for bird in moment.birds:
            own = {(x - 57 + bird.x, top) for x, top, _ in bird.scene.pipes if x - 57 + bird.x < 288}
            assert bird.has_crashed or own <= {(x, top) for x, top, _ in moment.scenery.pipes}
    assert rounds == 2


def test_the_keys(agent):
    viewer = viewer_of(agent)
    keys = [(), ["space"], ["right"], ["space", "up"], ["down", "down"]]
    assert [tick(viewer, *each) + sum(tick(viewer) for _ in range(7)) for each in keys] == [8, 0, 1, 16, 4]
    tick(viewer, "e", "e", "d", "g", "n", "up")
    assert (viewer.flock.epsilon, viewer.glows, viewer.replay.moment.ends_round) == (0.01, False, True)


def test_a_crash_stays_in_view_and_left_finds_the_decision_that_lost_the_bird(agent, words_of):
    viewer = viewer_of(agent)
    tick(viewer, *"eeeee")
    while not viewer.replay.moment.ends_round:
        tick(viewer)
    assert sum(tick(viewer) for _ in range(20)) == 0
    assert "Crashed" in words_of(viewer)

    verdicts = []
    while viewer.replay.place:
        tick(viewer, "left")
        bird, words = viewer.replay.moment.leader, words_of(viewer)
        assert bird.decision.age == bird.scene.age
        assert f"{bird.decision.q_values[1]:.2f}" in words
        verdicts += {"Already lost", "Lost with this decision", "Can still be saved"} & set(words)
    lost = verdicts.index("Lost with this decision")
    assert set(verdicts[:lost]) <= {"Already lost"}
    assert set(verdicts[lost + 1 :]) == {"Can still be saved"}

    tick(viewer, "space")
    while not tick(viewer):
        pass
    assert viewer.replay.moment.leader.scene.age == 0


def test_the_fatal_decision_is_the_last_with_a_way_out():
    game, beat = GameState(1), 3
    scenes, rules = [game.scene], Rules(load_sprites().hits, 0)
    while not game.blind_step(game.scene.age % beat == 0 and game.scene.bird_y > 60)[1]:
        scenes.append(game.scene)
    scenes.append(game.last_scene)

    def has_a_way_out(scene):
        living = {scene}
        for age in range(scene.age, len(scenes) + 20):
            flaps = (False, True) if age % beat == 0 else (False,)
            steps = (rules.advance(*each) for each in itertools.product(living, flaps))
            living = {after._replace(pipes=after.pipes[:2]) for after, _, died in steps if not died}
        return bool(living)

    age = fatal_age(scenes, game.sprites, beat)
    assert age < len(scenes) - 2 * beat
    assert has_a_way_out(scenes[age])
    assert not has_a_way_out(scenes[age + beat])
    assert fatal_age(scenes[age + 1 :], game.sprites, beat) is None


@pytest.mark.parametrize(("advantage", "lower"), [(0, "Q-value"), (0.9, "marked down"), (None, "maybe marked down")])
def test_only_a_q_value_is_called_one(agent, words_of, advantage, lower):
    viewer = viewer_of(agent, advantage)
    words = words_of(viewer)
    q_values = viewer.replay.moment.leader.decision.q_values
    shown = [pair for pair in itertools.pairwise(words) if pair[1] in (lower, "Q-value")]
    assert sorted(shown) == sorted([(f"{q_values.min():.2f}", lower), (f"{q_values.max():.2f}", "Q-value")])
