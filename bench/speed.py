"""The benchmark: time to skill 100 for our Train and for Stable-Baselines3, one after the other.

It needs `pip install ".[bench]"`, and writes its table into the README and its chart into docs/pictures.
"""

import argparse
import json
import subprocess
import sys
import tempfile
from pathlib import Path
from statistics import median

from bench.common import DOCS, ROOT, measure_skill, publish_table, train
from qlab import charts
from qlab.errors import require_extra
from qlab.evaluation import Tally
from qlab.metrics import read_csv
from qlearn import load_agent

GOAL, LIMIT_SECONDS, FIRST_SEED = 100, 600, 2001
OUR_BUDGETS = (15, 18, 21, 24, 27, 30, 36, 45, 60, 90, 150, 300)  # in seconds
NAMES = {"ours": "This project", "tuned": "Stable-Baselines3 DQN, tuned", "stock": "Stable-Baselines3 DQN, stock"}
RESULTS = DOCS / "results" / "speed.json"
Curve = list[dict[str, float]]  # the seconds, pipes and deaths of each measured network


def skill(point: dict[str, float]) -> float:
    return Tally(int(point["pipes"]), int(point["deaths"])).skill


def time_to_goal(curve: Curve) -> float:
    return curve[-1]["seconds"] if skill(curve[-1]) >= GOAL else LIMIT_SECONDS


def our_curve(seed: int) -> Curve:
    """A run from nothing for each budget, until one is enough."""
    curve: Curve = []
    for budget in OUR_BUDGETS:
        with tempfile.TemporaryDirectory() as folder:
            seconds = train(Path(folder), "--seed", seed, "--minutes", budget / 60)
            tally = measure_skill(load_agent(folder))
        curve.append({"seconds": round(max(seconds, budget), 1), "pipes": tally.pipes, "deaths": tally.deaths})
        if tally.skill >= GOAL:
            break
    return curve


def output_of(module: str, *arguments: object) -> str:
    return subprocess.check_output([sys.executable, "-m", module, *map(str, arguments)], cwd=ROOT, text=True)


def peer_curve(peer: str, seed: int) -> Curve:
    return [json.loads(line) for line in output_of("bench.peer", peer, seed, LIMIT_SECONDS).splitlines()]


def classic_steps_per_second() -> float:
    with tempfile.TemporaryDirectory() as folder:
        train(Path(folder), "--recipe", "classic", "--frames", 800, "--observe-frames", 32)
        first, *_, last, _ = read_csv(Path(folder) / "metrics.csv")  # the last row's time includes a test
    return (last["frames"] - first["frames"]) / (last["seconds"] - first["seconds"])


def publish(curves: dict[str, list[Curve]], steps_per_second: dict[str, float]) -> None:
    times = {name: [time_to_goal(curve) for curve in each] for name, each in curves.items() if each}
    rows = [
        [NAMES[name], f"{median(each):.0f} s", ", ".join(f"{seconds:.0f}" for seconds in each)]
        + [f"{median(each) / median(times['ours']):.1f}"]
        for name, each in times.items()
    ]
    publish_table(ROOT / "README.md", "speed", ["Learner", "Time to skill 100", "Each seed", "Times ours"], rows)
    rows = [[name, f"{speed:.1f}"] for name, speed in steps_per_second.items()]
    publish_table(DOCS / "figures.md", "classic", ["Loop", "Steps a second"], rows)

    figure = charts.new_figure(3.8)
    axes = figure.subplots()
    for colour, (name, each) in enumerate(curves.items()):
        for index, curve in enumerate(each):
            points = [point["seconds"] for point in curve], [skill(point) for point in curve]
            axes.plot(*points, ".-", color=f"C{colour}", alpha=0.8, label=None if index else NAMES[name])
    axes.axhline(GOAL, color="grey", linestyle="--", linewidth=1)
    axes.set_xlim(left=0)
    charts.skill_scale(axes)
    charts.tidy(axes, "seconds from the start of the process", "skill (pipes for each death)", legend=True)
    figure.savefig(DOCS / "pictures" / "speed.png")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=5)
    parser.add_argument("--stock-seeds", type=int, default=3, help="the stock peer needs up to ten minutes for each")
    args = parser.parse_args()
    require_extra("stable_baselines3", "bench")

    steps = {"A plain port": float(output_of("bench.plain_port")), "`--recipe classic`": classic_steps_per_second()}
    curves: dict[str, list[Curve]] = {name: [] for name in NAMES}
    for name, count in zip(NAMES, (args.seeds, args.seeds, args.stock_seeds), strict=True):
        for seed in range(FIRST_SEED, FIRST_SEED + count):
            curves[name].append(our_curve(seed) if name == "ours" else peer_curve(name, seed))
            RESULTS.write_text(json.dumps({"curves": curves, "steps_per_second": steps}) + "\n")
            publish(curves, steps)


if __name__ == "__main__":
    main()
