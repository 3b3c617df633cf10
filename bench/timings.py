"""Time everything else that users wait for. It needs a display: on a server, use `xvfb-run`."""

import os
import subprocess
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path
from statistics import median
from types import SimpleNamespace
from typing import Any, cast

import numpy as np
from PIL import ImageGrab

from bench.common import DOCS, QLEARN, ROOT, publish_table
from game.rules import GAP
from game.window import Window
from game.wrapped_flappy_bird import ACTIONS, GameState
from qlab.checkpoint import History, save_checkpoint
from qlab.evaluation import evaluate, fresh_games
from qlab.progress import Status
from qlab.viewer import FULL_WIDTH, TrainingView
from qlearn import RECIPES, Learner, load_agent, random_weights, train


def command(folder: str, *flags: object) -> tuple[float, float, float]:
    """The wall seconds, processor seconds and peak megabytes of a command."""
    began = time.perf_counter()
    process = subprocess.Popen([*QLEARN, *map(str, flags)], cwd=folder, stdout=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    assert status == 0
    return time.perf_counter() - began, usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1024


def seconds_to_window() -> float:
    """Until the first white letter shows on an otherwise empty screen."""
    began = time.perf_counter()
    with subprocess.Popen([*QLEARN, "-m", "Run"], stdout=subprocess.DEVNULL) as process:
        while np.asarray(ImageGrab.grab()).max() < 200:
            time.sleep(0.02)
        elapsed = time.perf_counter() - began
        process.kill()
    return elapsed


def training() -> tuple[str, str]:
    """Stretches with and without the window take turns, so that the machine's moods hit both alike."""
    learner = Learner(RECIPES["fast"], random_weights(RECIPES["fast"], 1), 1)
    view = TrainingView(Window(FULL_WIDTH), learner.agent, None, GAP)
    status = Status(1, 1, 1, 1, "1:00 left", [(1, 1)])
    seconds = []
    for stretch in range(34):
        rounds = iter(range(40))

        def next_round(watched: int = stretch % 2, rounds: Iterator[int] = rounds) -> float | None:
            if watched:
                view.refresh(lambda: status)
            return None if next(rounds, None) is None else 0.5

        began = time.perf_counter()
        train(learner, cast(Any, SimpleNamespace(next_round=next_round, record=lambda *_: None)))
        seconds.append(time.perf_counter() - began)
    view.window.close()
    return "Train's window", f"{1 - sum(seconds[2::2]) / sum(seconds[3::2]):.1%} of the speed"


def commands(folder: str) -> Iterator[tuple[str, str]]:
    yield "`--help`", f"{median(command(folder, '--help')[0] for _ in range(5)):.2f} s"
    yield "Run, until its window shows a word", f"{median(seconds_to_window() for _ in range(3)):.2f} s"
    long, short = (command(folder, "-m", "Run", "--frames", frames) for frames in (930, 30))
    wall, processor, _ = np.subtract(long, short)
    yield "Run with the panel", f"{900 / wall:.1f} frames a second, on {processor / wall:.0%} of one core"
    wall, _, megabytes = command(folder, "-m", "Train", "--headless", "--seed", 1)
    yield "The default Train", f"{wall:.0f} s, with a peak of {megabytes:,.0f} MB"
    yield "Report on that run", f"{command(folder, '-m', 'Report')[0]:.1f} s"


def checkpoint(folder: str) -> Iterator[tuple[str, str]]:
    for name in "fast", "classic":
        weights = random_weights(RECIPES[name], 0)
        learner = Learner(RECIPES[name], weights, 0)
        for player in learner.players * 100:
            player.play(np.zeros(2), epsilon=1)
        began = time.perf_counter()
        save_checkpoint(Path(folder) / "checkpoint.h5", learner, History(weights), with_memory=False)
        yield f"A periodic checkpoint of `{name}`", f"{time.perf_counter() - began:.2f} s, once in 30 s"


def calls() -> Iterator[tuple[str, str]]:
    agent = load_agent(ROOT)
    for games, cap in (1, 100), (32, 30), (1_000, 3):
        began = time.perf_counter()
        pipes = evaluate(agent, fresh_games(games, 0), cap).pipes
        yield f"Eval, `--games {games} --cap {cap}`", f"{pipes / (time.perf_counter() - began):,.0f} pipes a second"
    for game, name in (GameState(1), "the full picture"), (GameState(1, observation="small"), "80 x 80"):
        acting, action, actions, frames = 0.0, 0, [], 5_000
        agent.reset()
        for _ in range(frames):
            actions.append(action)
            image = game.frame_step(ACTIONS[action])[0]
            began = time.perf_counter()
            action = agent.act(image)
            acting += time.perf_counter() - began
        game = GameState(1, observation="small" if image.ndim == 2 else "full")
        began = time.perf_counter()
        for action in actions:
            game.frame_step(ACTIONS[action])
        stepping = time.perf_counter() - began
        yield f"`frame_step`, {name}", f"{frames / stepping:,.0f} frames a second"
        yield f"`agent.act`, {name}", f"{acting / frames * 1000:.2f} ms a frame"


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as temporary:
        publish_table(
            DOCS / "figures.md",
            "timings",
            ["What", "Measured"],
            [*commands(temporary), training(), *checkpoint(temporary), *calls()],
        )
