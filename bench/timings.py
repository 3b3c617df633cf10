"""Time everything else that users wait for. It needs a display: on a server, use `xvfb-run`."""

import os
import subprocess
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path
from statistics import median

import numpy as np
from PIL import ImageGrab

from bench.common import DOCS, QLEARN, ROOT, publish_table
from game.wrapped_flappy_bird import ACTIONS, GameState
from qlab.checkpoint import History, save_checkpoint
from qlab.evaluation import evaluate, fresh_games
from qlab.metrics import read_csv
from qlearn import RECIPES, Learner, load_agent, random_weights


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


def training_speed(folder: str, *flags: str) -> float:
    run = tempfile.mkdtemp(dir=folder)
    command(folder, "-m", "Train", "--seed", 1, "--frames", 30_000, "--dir", run, *flags)
    rows = [row for row in read_csv(Path(run) / "metrics.csv") if "loss" in row][2:-1]
    return (rows[-1]["frames"] - rows[0]["frames"]) / (rows[-1]["seconds"] - rows[0]["seconds"])


def commands(folder: str) -> Iterator[tuple[str, str]]:
    yield "`--help`", f"{median(command(folder, '--help')[0] for _ in range(5)):.2f} s"
    yield "Run, until its window shows a word", f"{median(seconds_to_window() for _ in range(3)):.2f} s"
    long, short = (command(folder, "-m", "Run", "--frames", frames) for frames in (930, 30))
    wall, processor, _ = np.subtract(long, short)
    yield "Run with the panel", f"{900 / wall:.1f} frames a second, on {processor / wall:.0%} of one core"
    headless, watched = training_speed(folder, "--headless"), training_speed(folder)
    yield "Train", f"{headless:,.0f} frames a second; {1 - watched / headless:.1%} fewer with its window"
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
            [*commands(temporary), *checkpoint(temporary), *calls()],
        )
