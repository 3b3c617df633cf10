import gc
import shutil
import weakref
from pathlib import Path

import numpy as np
import pytest
from helpers import SHIPPED, TINY
from PIL import Image, ImageSequence

import qlearn
from game.sprites import BACKGROUND, OUR_ASSETS, SIZES
from game.window import pygame
from game.wrapped_flappy_bird import GameState
from qlab.commands.play import Round
from qlab.errors import UserError
from qlab.view.flight import Flight


def pictures_in(path):
    with Image.open(path) as gif:
        return [(np.array(each.convert("RGB")), each.info["duration"]) for each in ImageSequence.Iterator(gif)]


def test_run_names_its_bird_and_each_game(command):
    status, output, _ = command("-m", "Run", "--headless", "--gap", 60, "--frames", 300, "--seed", 1)
    flight = Flight(qlearn.load_agent(), 1, None, 60)
    scores = [score for _ in range(300) if (score := flight.step()) is not None]
    lines = [line for line in output.splitlines() if not line.startswith("score")]
    assert status == 0
    assert lines[0].startswith("The shipped bird")
    assert lines[1:] == [
        *(f"Game {number}: score {score}" for number, score in enumerate(scores, 1)),
        f"Game {len(scores) + 1}: score {flight.game.scene.score}, and still flying.",
        f"Best score in 300 frames: {flight.best_score}",
    ]


def test_a_recording_shows_the_sky_and_holds_the_crash(command):
    art = shutil.copytree(OUR_ASSETS, "art")
    Image.new("RGB", SIZES[BACKGROUND], (0, 160, 0)).save(Path(art, BACKGROUND))
    command("-m", "Run", "--assets", art, "--gap", 60, "--frames", 110, "--seed", 1, "--record", "it.gif")
    pictures = pictures_in("it.gif")
    assert {duration for _, duration in pictures} == {70, 1000}
    assert all(np.median(picture[:400, :288, 1]) > 140 for picture, _ in pictures)
    assert not np.array_equal(pictures[0][0], pictures[1][0])


def test_several_birds_fly_on_the_same_pipes(command):
    shutil.copy(SHIPPED, "mine.h5")
    output = command("-m", "Run", "--model", "shipped", "--model", "mine.h5", "--frames", 100, "--seed", 1)[1]
    assert "Game 1: shipped: 1, still flying; mine.h5: 2, still flying" in output


def test_the_snapshots_of_a_run_fly_with_its_best(command):
    command("-m", "Train", *TINY, "--frames", 600, "--dir", "run", "--headless")
    shutil.copy(SHIPPED, "run/snapshots/1000000.h5")
    output = command("-m", "Run", "--model", "run", "--snapshots", "--frames", 20, "--record", "it.gif")[1]
    assert output.splitlines()[1].endswith(" frames; 1,000,000 frames; the run's best")
    assert len(pictures_in("it.gif")) == 11
    assert qlearn.watch("run", snapshots=True, frames=2).gif.startswith(b"GIF89a")


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        (["-m", "Run", "--snapshots"], "no snapshots"),
        (["-m", "Run", "--snapshots", "--model", "shipped", "--model", "shipped"], "one run"),
        (["-m", "Run", "--record", "."], ".gif"),
        (["-m", "Run", "--record", "nowhere/it.gif"], "no folder"),
        (["-m", "Play", "--model", "shipped"], "--race"),
        (["-m", "Play"], "needs a window"),
    ],
)
def test_mistakes(refusal, flags, cause):
    assert cause in refusal(*flags)


@pytest.mark.parametrize("flags", [["-m", "Run"], ["-m", "Play", "--race"]])
def test_a_command_names_its_bird_first_and_closes_its_window(command, monkeypatch, flags):
    monkeypatch.setenv("SDL_VIDEODRIVER", "dummy")
    assert command(*flags, "--frames", 3)[1].startswith("The shipped bird")
    assert not pygame.display.get_init()


def test_a_race_waits_for_the_first_flap_and_has_the_same_pipes():
    race = Round(GameState(9), Flight(qlearn.load_agent(), 9, None))
    race.step(flap=False)
    assert race.person.scene.age == race.rival.game.scene.age == 0
    race.step(flap=True)
    for _ in range(150):
        assert race.frames_since_crash or race.person.scene.pipes == race.rival.game.scene.pipes
        race.step(flap=False)
    assert race.scores() == "you 0, the network 3"


def test_watch_gives_an_animation_and_keeps_nothing(monkeypatch):
    networks, make_agent = [], qlearn.Agent.__init__

    def remember(agent, network, vision):
        networks.append(weakref.ref(network))
        make_agent(agent, network, vision)

    monkeypatch.setattr(qlearn.Agent, "__init__", remember)
    shutil.copy(SHIPPED, "a&b.h5")
    animation = qlearn.watch("a&b.h5", frames=10)
    assert 'src="data:image/gif;base64,R0lGODlh' in animation._repr_html_()
    assert "a&amp;b.h5" in animation._repr_html_()
    animation.save("it.gif")
    assert len(pictures_in("it.gif")) == 6
    gc.collect()
    assert networks
    assert not any(network() for network in networks)


@pytest.mark.parametrize("options", [{"frames": 0}, {"frames": 10**6}, {"model": []}, {"gap": 5}, {"seed": []}])
def test_watch_refuses_mistakes(options):
    with pytest.raises(UserError):
        qlearn.watch(**options)
