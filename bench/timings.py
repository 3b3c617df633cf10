"""Time everything else that users wait for. It needs a display.

On a server, use `xvfb-run -s -noreset`: without that, each screenshot makes Xvfb start anew and turn Run away.
With `--beside FOLDER`, the commands that an earlier release has are also timed in its checkout, in turn with ours.
"""

import argparse
import os
import re
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager
from functools import partial
from pathlib import Path
from statistics import median
from unittest.mock import patch

import numpy as np
from PIL import ImageGrab

import qlearn
from bench.common import DOCS, ROOT, publish_table
from game.wrapped_flappy_bird import ACTIONS, GameState
from qlab.training.metrics import read_csv


def command(checkout: Path, *flags: object) -> tuple[float, float, str]:
    """The wall seconds, peak megabytes and output of a command."""
    began = time.perf_counter()
    words = [sys.executable, str(checkout / "qlearn.py"), *map(str, flags)]
    process = subprocess.Popen(words, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL, text=True)
    output = process.stdout.read() if process.stdout else ""
    _, status, usage = os.wait4(process.pid, 0)
    assert status == 0, words
    return time.perf_counter() - began, usage.ru_maxrss / 1024, output


def at_its_best(checkout: Path, games: int) -> AbstractContextManager[object]:
    """Without AVX-512, release 1.0 crawls through a single game unless oneDNN is off."""
    return patch.dict(os.environ, {"TF_ENABLE_ONEDNN_OPTS": "0"} if checkout != ROOT and games == 1 else {})


def help_time(checkout: Path) -> str:
    return f"{median(command(checkout, '--help')[0] for _ in range(7)):.2f} s"


def first_window(checkout: Path) -> str:
    """Until the first white letter shows on an otherwise empty screen."""
    seconds = []
    for _ in range(3):
        while np.asarray(ImageGrab.grab()).max() >= 200:
            time.sleep(0.1)
        began = time.perf_counter()
        with subprocess.Popen([sys.executable, checkout / "qlearn.py", "-m", "Run"], stdout=subprocess.DEVNULL) as run:
            while np.asarray(ImageGrab.grab()).max() < 200:
                assert run.poll() is None, "Run found no display."
                time.sleep(0.02)
            seconds.append(time.perf_counter() - began)
            run.kill()
    return f"{median(seconds):.2f} s"


def evaluation(games: int, cap: int, checkout: Path) -> str:
    flags = "-m", "Eval", "--model", checkout / "model.h5", "--json"
    with at_its_best(checkout, 1):
        start_up = command(checkout, *flags, "--games", 1, "--cap", 1)[0]
    with at_its_best(checkout, games):
        seconds, _, output = command(checkout, *flags, "--games", games, "--cap", cap)
    pipes = int(re.findall(r'"pipes": (\d+)', output)[0])
    return f"{start_up:.1f} s, then {pipes / (seconds - start_up):,.0f} pipes a second"


def training_speed(checkout: Path, *flags: object) -> float:
    """Frames a second, from the first update on."""
    with tempfile.TemporaryDirectory() as folder:
        command(checkout, "-m", "Train", "--seed", 1, "--dir", folder, *flags)
        first, *_, last = (
            row for row in read_csv(Path(folder) / "metrics.csv") if "loss" in row and "skill" not in row
        )
    Path("model.h5").unlink(missing_ok=True)
    return (last["frames"] - first["frames"]) / (last["seconds"] - first["seconds"])


def classic(checkout: Path) -> str:
    flags = "--recipe", "classic", "--frames", 510, "--observe-frames", 32, "--headless"
    with at_its_best(checkout, 1):
        return f"{training_speed(checkout, *flags):.1f} steps a second"


def ours_alone() -> Iterator[tuple[str, str]]:
    steps = float(subprocess.check_output([sys.executable, "-m", "bench.plain_port"], cwd=ROOT))
    yield "A plain port of `classic`", f"{steps:.1f} steps a second"
    speeds = [[training_speed(ROOT, "--frames", 10_000, *flag) for flag in ([], ["--headless"])] for _ in range(3)]
    yield "Train's window", f"{1 - median(watched / alone for watched, alone in speeds):.0%} of the speed"
    for flags in "Train --headless", "Train --headless --frames 10000":
        seconds, megabytes, _ = command(ROOT, "-m", *flags.split(), "--seed", 1)
        yield f"`-m {flags}`", f"{seconds:.0f} s, with a peak of {megabytes:,.0f} MB"
    for flags in (
        "Report",
        "Run --snapshots --headless --record flight.gif",
        "Compare --vary discount=0.8,0.97 --seeds 2 --frames 5000 --games 4 --cap 10",
    ):
        yield f"`-m {flags}`", f"{command(ROOT, '-m', *flags.split())[0]:.1f} s"

    agent = qlearn.load_agent("shipped")
    calls: dict[str, Callable[[], object]] = {
        "train(frames=3000)": lambda: qlearn.train(frames=3000, seed=1),
        "evaluate(games=4, cap=10)": lambda: qlearn.evaluate("shipped", games=4, cap=10),
        "watch(frames=100)": lambda: qlearn.watch("shipped", frames=100),
        "watch(frames=600)": lambda: qlearn.watch("shipped", frames=600),
    }
    for name, call in calls.items():
        yield f"`qlearn.{name}`, with TensorFlow loaded", f"{seconds_for(call, 1):.1f} s"
    for game, name in (GameState(1), "the full picture"), (GameState(1, observation="small"), "80 x 80"):
        seconds = seconds_for(partial(game.frame_step, ACTIONS[0]), 3_000)
        yield f"`frame_step`, {name}", f"{1 / seconds:,.0f} frames a second"
        yield f"`agent.act`, {name}", f"{seconds_for(partial(agent.act, game.observe()), 1_000) * 1000:.2f} ms a frame"


def seconds_for(call: Callable[[], object], times: int) -> float:
    began = time.perf_counter()
    for _ in range(times):
        call()
    return (time.perf_counter() - began) / times


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--beside", type=Path, metavar="FOLDER")
    earlier = (beside := parser.parse_args().beside) and beside.resolve()
    shared: dict[str, Callable[[Path], str]] = {
        "`--help`": help_time,
        "Run, until its window shows a word": first_window,
        "Eval, `--games 1 --cap 200`": partial(evaluation, 1, 200),
        "Eval, `--games 240 --cap 20`": partial(evaluation, 240, 20),
        "`--recipe classic`": classic,
    }
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        rows = [[name, measure(ROOT), measure(earlier) if earlier else ""] for name, measure in shared.items()]
        publish_table(DOCS / "figures.md", "timings", header := ["What", "Measured", "Release 1.0"], rows)
        publish_table(DOCS / "figures.md", "timings", header, rows + [[*row, ""] for row in ours_alone()])


if __name__ == "__main__":
    main()
