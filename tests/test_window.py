import os
import signal
import subprocess
from pathlib import Path

import numpy as np
import pytest
from helpers import TINY, eventually, same, started, weights_in
from PIL import ImageGrab

import qlearn
from game.window import Window, blank_canvas, pygame
from game.wrapped_flappy_bird import GameState
from qlab.flight import Flight
from qlab.panel import AMBER
from qlab.play_command import Round
from qlab.viewer import FULL_WIDTH, Viewer


def xdotool(*words):
    return subprocess.run(["xdotool", *words], capture_output=True, text=True).stdout.split()


def find_window():
    window = eventually(lambda: xdotool("search", "--onlyvisible", "--class", "qlearn"))[0]
    xdotool("windowfocus", "--sync", window, "mousemove", "--window", window, "100", "100")
    return window


def screen():
    return np.array(ImageGrab.grab(xdisplay=os.environ["DISPLAY"]))


def panel_pixels():
    return (screen() == AMBER).all(axis=2).sum()


def assert_ends_cleanly(process):
    output, errors = process.communicate(timeout=120)
    assert (process.returncode, errors) == (0, "")
    return output


def test_run_shows_a_panel_that_can_be_resized_and_hidden(display):
    with started("-m", "Run", "--seed", "1") as process:
        window = find_window()
        small = eventually(panel_pixels)
        xdotool("windowmove", window, "0", "0", "windowsize", window, "1280", "1024")
        eventually(lambda: panel_pixels() > 3 * small)
        xdotool("key", "p")
        eventually(lambda: not panel_pixels())
        xdotool("key", "Escape")
        assert "Best score" in assert_ends_cleanly(process)


@pytest.mark.parametrize("when", ["loading", "flying"])
def test_ctrl_c_ends_run_cleanly(display, when):
    with started("-m", "Run") as process:
        find_window()
        eventually(panel_pixels if when == "flying" else lambda: (screen() > 200).any())
        process.send_signal(signal.SIGINT)
        assert_ends_cleanly(process)


def test_play_starts_on_a_flap_and_loads_no_tensorflow(display):
    with started("-m", "Play") as process:
        find_window()
        eventually(lambda: (screen() > 200).any())
        xdotool("click", "1")
        assert process.stdout.readline() == "Game 1: you 0\n"
        assert "tensorflow" not in Path(f"/proc/{process.pid}/maps").read_text()
        xdotool("key", "Escape")
        assert_ends_cleanly(process)


def test_esc_saves_a_run_and_the_window_does_not_sway_it(display, command):
    flags = ["-m", "Train", *TINY, "--frames", "8000"]
    with started(*flags, "--dir", "watched", "--verbose") as process:
        find_window()
        next(line for line in process.stdout if line.startswith("TIMESTEP") and int(line.split()[1]) > 1500)
        eventually(panel_pixels)
        xdotool("key", "Escape")
        assert "Stopped after" in assert_ends_cleanly(process)
    command("-m", "Train", "--resume", "--dir", "watched", "--headless")
    command(*flags, "--dir", "unwatched", "--headless")
    assert same(weights_in("watched"), weights_in("unwatched"))


def test_the_keys_and_the_close_button(monkeypatch):
    monkeypatch.setenv("SDL_VIDEODRIVER", "dummy")
    window, viewer = Window(FULL_WIDTH), Viewer(Flight(qlearn.load_agent(), 1, None))

    def frames_after(*keys):
        for key in keys:
            pygame.event.post(pygame.event.Event(pygame.KEYDOWN, key=pygame.key.key_code(key)))
        return sum(viewer.frames_to_play(window) for _ in range(8))

    keys = [(), ["space"], ["right"], ["space", "up"], ["down", "down"]]
    assert [frames_after(*each) for each in keys] == [8, 0, 1, 16, 4]
    pygame.event.post(pygame.event.Event(pygame.QUIT))
    with pytest.raises(KeyboardInterrupt):
        frames_after()
    window.close()


def test_nothing_drawn_for_people_reaches_the_network():
    watched, unwatched = (Flight(qlearn.load_agent(), 1, None) for _ in range(2))
    viewer, canvas = Viewer(watched), blank_canvas(FULL_WIDTH)
    for _ in range(90):
        viewer.draw(canvas)
        watched.step()
        unwatched.step()
        assert same(watched.agent.state, unwatched.agent.state)
    assert watched.best_score > 0


def test_a_race_waits_for_the_first_flap_and_has_the_same_pipes():
    race = Round(GameState(9), Flight(qlearn.load_agent(), 9, None))
    race.step(flap=False)
    assert race.person.scene.age == race.rival.game.scene.age == 0
    race.step(flap=True)
    for _ in range(150):
        assert race.frames_since_crash or race.person.scene.pipes == race.rival.game.scene.pipes
        race.step(flap=False)
    assert race.scores() == "you 0, the network 3"
