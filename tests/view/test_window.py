import os
import shutil
import signal
import subprocess
import sys
from pathlib import Path
from threading import Event

import numpy as np
import pytest
from helpers import ROOT, TINY, eventually, same, started, weights_in
from PIL import ImageGrab

import qlearn
from game.window import pygame
from qlab.training.progress import Status
from qlab.view.panel import AMBER
from qlab.view.training_window import is_attended, open_training_window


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


def test_run_shows_a_panel_that_can_be_resized_and_hidden_until_ctrl_c(display):
    with started("-m", "Run", "--seed", "1") as process:
        window = find_window()
        small = eventually(panel_pixels)
        xdotool("windowmove", window, "0", "0", "windowsize", window, "400", "300")
        eventually(lambda: 0 < panel_pixels() < small / 4)
        xdotool("key", "p")
        eventually(lambda: not panel_pixels())
        process.send_signal(signal.SIGINT)
        assert "Best score" in assert_ends_cleanly(process)


def test_ctrl_c_while_the_network_loads_is_no_success(display):
    with started("-m", "Run") as process:
        find_window()
        eventually(lambda: (screen() > 200).any())
        process.send_signal(signal.SIGINT)
        assert "Traceback" not in process.communicate(timeout=120)[1]
        assert process.returncode == 130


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
    flags = ["-m", "Train", *TINY, "--frames", "4000"]
    with started(*flags, "--dir", "watched", "--verbose") as process:
        find_window()
        next(line for line in process.stdout if line.startswith("TIMESTEP") and int(line.split()[1]) > 1500)
        eventually(panel_pixels)
        xdotool("key", "Escape")
        assert "Stopped after" in assert_ends_cleanly(process)
    command("-m", "Train", "--resume", "--dir", "watched", "--headless")
    command(*flags, "--dir", "unwatched", "--headless")
    assert same(weights_in("watched"), weights_in("unwatched"))


def python(code, **environment):
    finished = subprocess.run([sys.executable, "-c", code], cwd=ROOT, env=os.environ | environment, capture_output=True)
    assert finished.returncode == 0, finished.stderr


def test_the_window_opens_on_wayland(tmp_path_factory):
    if not shutil.which("weston"):
        pytest.skip("a Wayland display needs weston")
    folder = tmp_path_factory.mktemp("w")
    place = {"XDG_RUNTIME_DIR": str(folder)}
    command = ["weston", "--backend=headless-backend.so", "--use-pixman", "--socket=w"]
    with subprocess.Popen(command, env=os.environ | place, stderr=subprocess.DEVNULL) as weston:
        try:
            eventually((folder / "w").exists)
            code = "from game.wrapped_flappy_bird import *; GameState(window=True).frame_step((1, 0))"
            python(code, WAYLAND_DISPLAY="w", SDL_VIDEODRIVER="wayland", **place)
        finally:
            weston.terminate()


def test_windows_come_and_go_side_by_side_and_after_pygame_has_quit():
    code = """if True:
        import gymnasium, pygame
        for score in range(3):
            one, other = (gymnasium.make("game.env:FlappyBirdPixels-v0", render_mode="human") for _ in range(2))
            one.reset(), other.reset(), one.close()
            game = other.unwrapped.game
            game.scene = game.scene._replace(score=score + 1)  # new words need the font
            other.step(0), other.close()
            pygame.quit()
    """
    python(code, SDL_VIDEODRIVER="dummy")


@pytest.fixture
def window(monkeypatch):
    monkeypatch.setenv("SDL_VIDEODRIVER", "dummy")
    window = open_training_window(headless=False)
    yield window
    window.close()


def follow(window):
    window.follow(qlearn.load_agent("shipped"), 0.5, None, 100, lambda: Status(9, 1, 0.1, None, "", [(5, 1.0)]))


def test_a_flock_flies_while_the_work_goes_on_and_closing_asks_it_to_stop(window):
    stop = Event()

    def work():
        follow(window)
        eventually(lambda: window.viewer and len(window.viewer.replay.moments) > 20)
        pygame.event.post(pygame.event.Event(pygame.QUIT))
        return stop.wait(60)

    assert window.show_while(work, stop) is True
    assert len({bird.scene.bird_y for bird in window.viewer.replay.moments[0].birds}) > 2


def test_an_error_of_the_work_comes_out_of_the_window(window):
    with pytest.raises(ZeroDivisionError):
        window.show_while(lambda: 1 / 0, Event())


@pytest.mark.parametrize("is_seen", [False, True])
def test_the_window_lingers_only_for_a_person(window, monkeypatch, is_seen):
    follow(window)
    monkeypatch.setattr("qlab.view.training_window.is_attended", lambda: True)
    window.window.is_seen = is_seen
    pygame.event.post(pygame.event.Event(pygame.QUIT))
    window.linger()
    assert pygame.event.peek(pygame.QUIT) != is_seen


@pytest.mark.parametrize(
    ("is_terminal", "variable", "attended"),
    [(True, "OTHER", True), (False, "OTHER", False), (True, "CI", False), (False, "PYCHARM_HOSTED", True)],
)
def test_who_counts_as_a_person(monkeypatch, is_terminal, variable, attended):
    for name in "CI", "PYTEST_CURRENT_TEST", "PYCHARM_HOSTED":
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setenv(variable, "1")
    monkeypatch.setattr(sys.stdin, "isatty", lambda: is_terminal)
    assert is_attended() == attended
