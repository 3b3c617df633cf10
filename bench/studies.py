"""The studies in the docs. Each is a call of `qlearn.compare`, and rewrites its table and its chart.

The runs stay under runs/studies, so a study can be stopped and go on later, and studies share the arms that they have
in common.
"""

import argparse
from collections.abc import Mapping
from pathlib import Path
from statistics import median
from typing import Any

from PIL import Image, ImageOps

import qlearn
from bench import exercises
from bench.common import DOCS, ROOT, publish_table
from game.art import Style, draw_art
from game.rules import SCREEN_SIZE
from game.sprites import BACKGROUND
from qlab.options import flag_name
from qlab.view import charts

FOLDER = ROOT / "runs" / "studies"
FIRST_SEED = 1101
SHORT: dict[str, Any] = {"frames": 24_000, "games": 12, "cap": 40}  # about what `fast` needs for skill 100
TRICKS = {
    "rewinds": "rewind_chance",
    "longer returns": "return_steps",
    "advantage learning": "advantage",
    "Muon": "muon_rate",
    "forgetting early play": "memory_share",
    "the fall of the rates at the end": "final_rate",
    "a youth": "youth_frames",
    "the near-miss penalty": "near_miss",
    "hiding the ground": "hide_ground",
}


def study(name: str, arms: Mapping[str, Mapping[str, Any]], page: str = "studies", **options: Any) -> None:
    """The first arm is the one that the others are held against."""
    result = qlearn.compare(arms=arms, baseline=next(iter(arms)), seed=FIRST_SEED, dir=FOLDER / "runs", **options)
    if not result.finished:
        raise SystemExit(1)
    rows = [
        [
            title + "".join(f" `{_flag(*each)}`" for each in arms[title].items() if not isinstance(each[1], Path)),
            arm.pooled,
            ", ".join(f"{tally.pipes:,}/{tally.deaths}" for tally in arm.tallies),
            f"{median(run.seconds for run in arm.runs):.0f} s",
            arm.verdict,
        ]
        for title, arm in result.arms.items()
    ]
    header = ["Arm", "Pooled skill", "Pipes/deaths of each seed", "Training", "Verdict"]
    publish_table(DOCS / f"{page}.md", name, header, rows)
    if page == "studies":
        charts.final_skill(list(result.arms.values())).savefig(DOCS / "pictures" / f"{name}.png")


def _flag(name: str, value: Any) -> str:
    return flag_name(name if value else f"no_{name}") if isinstance(value, bool) else f"{flag_name(name)} {value}"


def default(**options: Any) -> None:
    options.setdefault("seeds", 5)
    study("default", {"the default Train": {}}, "figures", games=192, cap=275, **options)


def tricks(**options: Any) -> None:
    without = {f"without {trick}": {name: getattr(qlearn.Recipe(), name)} for trick, name in TRICKS.items()}
    without["without Muon"] |= {"learning_rate": 0.001}  # Adam needs more for the convolutions
    options.setdefault("seeds", 5)
    study("tricks", {"fast": {}, **without}, **SHORT | options)


def memory(**options: Any) -> None:
    """Without a memory, the deque holds only the last round, and a batch is those transitions."""
    none = {"memory": qlearn.FAST.parallel_games}
    arms = {"fast": {}, "no memory": none, "no memory, but a target network": none | {"target_every": 25}}
    study("memory", arms, **SHORT | options)


def network(**options: Any) -> None:
    study("network", {"pooled": {}, "the tutorial's": {"pooled": False}}, **SHORT | options)


def transfer(**options: Any) -> None:
    worlds: dict[str, dict[str, Any]] = {"gap 85": {"gap": 85}, "daylight": {"assets": draw_daylight(), "sky": True}}
    arms: dict[str, dict[str, Any]] = {}
    for title, world in worlds.items():
        arms |= {f"{title}, from nothing": world, f"{title}, from the shipped bird": world | {"model": "shipped"}}
    study("transfer", arms, **SHORT | options)


def solved_exercises(**options: Any) -> None:
    arms = {title: {"script": exercises.solve(title, FOLDER / "scripts")} for title in exercises.solutions()}
    study("exercises", {"The script as it is": {}, **arms}, "exercises", target_every=25, **SHORT | options)


def draw_daylight() -> Path:
    """Dark pipes under a bright sky: unlike anything that `--varied-art` draws."""
    art = draw_art(Style(pipe_shades=((20, 70, 30), (50, 120, 60), (20, 60, 30)), lip=(30, 80, 40), body=(150, 40, 40)))
    art[BACKGROUND] = ImageOps.colorize(Image.linear_gradient("L").resize(SCREEN_SIZE), "skyblue", "white")
    (folder := FOLDER / "daylight").mkdir(parents=True, exist_ok=True)
    for name, picture in art.items():
        picture.save(folder / name)
    return folder


if __name__ == "__main__":
    studies = {each.__name__: each for each in (default, tricks, memory, network, transfer)}
    studies["exercises"] = solved_exercises
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("studies", nargs="+", choices=studies)
    parser.add_argument("--seeds", type=int)
    parser.add_argument("--jobs", type=int, help="runs at once, each on one core")
    given = {name: value for name, value in vars(parser.parse_args()).items() if value}
    for chosen in given.pop("studies"):
        studies[chosen](**given)
