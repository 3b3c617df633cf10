"""The benchmark: time to skill 100 for our recipes and for Stable-Baselines3, one after the other.

It needs the extra `bench`, and writes its table and its chart into docs/.
"""

import argparse
import json
import math
import subprocess
import sys
import tempfile
from pathlib import Path
from statistics import median

from matplotlib.ticker import LogLocator

from bench.common import DOCS, GOAL, ROOT, measure_skill, publish_table, train
from qlab.errors import require_extra
from qlab.evaluation import Tally
from qlab.view import charts
from qlearn import load_agent

FIRST_SEED, MOST_BUDGETS, STEP = 4001, 12, 1.1
NO_REWINDS = "--rewind-chance 0 --first-epsilon 0.2 --final-epsilon 0.005"  # it must reach the pipes by itself
OURS = {  # the flags, and the first budget of frames that is tried
    "fast": ("", 18_000),
    "unwound": (NO_REWINDS, 55_000),
    "earlier": ("", 27_000),
    "textbook": ("--recipe textbook", 90_000),
}
NAMES = {
    "fast": "This project",
    "ppo": "Stable-Baselines3 PPO, tuned",
    "dqn": "Stable-Baselines3 DQN, tuned",
    "unwound": "This project, without rewinds",
    "earlier": "This project's release 1.0",
    "textbook": "This project's `textbook`",
    "stock": "Stable-Baselines3 DQN, stock",
}
HEADLINE = ("fast", "ppo", "dqn")  # the others are slow, and get three seeds
PEER_SECONDS = 150
RESULTS = DOCS / "results" / "speed.json"
type Curve = list[dict[str, float]]  # the seconds, frames, pipes and deaths of each measured network


def skill(point: dict[str, float]) -> float:
    return Tally(int(point["pipes"]), int(point["deaths"])).skill


def our_curve(name: str, seed: int, checkout: Path) -> Curve:
    """A run from nothing for each budget, until one is enough."""
    flags, first = OURS[name]
    curve: Curve = []
    for frames in (round(first * STEP**step) for step in range(MOST_BUDGETS)):
        with tempfile.TemporaryDirectory() as folder:
            seconds = train(Path(folder), "--seed", seed, "--frames", frames, *flags.split(), checkout=checkout)
            tally = measure_skill(load_agent(folder))
        curve.append({"seconds": round(seconds, 1), "frames": frames, "pipes": tally.pipes, "deaths": tally.deaths})
        if tally.skill >= GOAL:
            break
    return curve


def peer_curve(name: str, seed: int, limit: float) -> Curve:
    output = subprocess.check_output([sys.executable, "-m", "bench.peer", name, str(seed), str(limit)], cwd=ROOT)
    return [json.loads(line) for line in output.splitlines()]


def at_goal(curves: list[Curve], what: str) -> tuple[float, str]:
    """The median, and "over " if it is only a lower bound, since a seed that it rests on never got there."""
    ends = [(curve[-1][what], skill(curve[-1]) >= GOAL) for curve in curves]
    bound = median(value for value, _ in ends)
    return bound, "over " * (median(value if reached else math.inf for value, reached in ends) > bound)


def publish(curves: dict[str, list[Curve]]) -> None:
    rows = []
    for name, each in curves.items():
        (seconds, over), (frames, more) = at_goal(each, "seconds"), at_goal(each, "frames")
        seeds = ", ".join("{1}{0:.1f}".format(*at_goal([curve], "seconds")) for curve in each)
        ratio = seconds / at_goal(curves["fast"], "seconds")[0]
        rows.append([NAMES[name], f"{over}{seconds:.1f} s", seeds, f"{more}{frames:,.0f}", f"{over}{ratio:.1f}"])
    header = ["Learner", "Time to skill 100", "Each seed", "Frames", "Times ours"]
    publish_table(ROOT / "README.md", "speed", header, rows[: len(HEADLINE)])
    publish_table(DOCS / "figures.md", "speed", header, rows)

    figure = charts.new_figure(4.2)
    axes = figure.subplots()
    for colour, (name, each) in enumerate(curves.items()):
        for index, curve in enumerate(each):
            points = [point["seconds"] for point in curve], [skill(point) for point in curve]
            axes.plot(
                *points, ".-", color=f"C{colour}", alpha=0.8, label=None if index else NAMES[name].replace("`", "")
            )
    axes.axhline(GOAL, color="grey", linestyle="--", linewidth=1)
    axes.set_xscale("log")
    axes.xaxis.set_major_locator(LogLocator(subs=(1, 2, 5)))
    axes.xaxis.set_major_formatter("{x:g}")
    axes.xaxis.set_minor_formatter("")
    charts.skill_scale(axes)
    charts.tidy(axes, "seconds from the start of the process", "skill (pipes for each death)")
    figure.legend(loc="outside lower center", ncols=3, fontsize="small", frameon=False)
    figure.savefig(DOCS / "pictures" / "speed.png")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=5)
    parser.add_argument("--beside", type=Path, metavar="FOLDER", help="a checkout of release 1.0, to race as well")
    args = parser.parse_args()
    require_extra("stable_baselines3", "bench")

    curves: dict[str, list[Curve]] = {}
    for name in (name for name in NAMES if name != "earlier" or args.beside):
        checkout = args.beside.resolve() if name == "earlier" else ROOT
        # The stock peer would need many minutes. It is enough to know whether `textbook` is twice as quick.
        limit = 2 * at_goal(curves["textbook"], "seconds")[0] if name == "stock" else PEER_SECONDS
        for seed in range(FIRST_SEED, FIRST_SEED + (args.seeds if name in HEADLINE else min(args.seeds, 3))):
            curve = our_curve(name, seed, checkout) if name in OURS else peer_curve(name, seed, limit)
            curves.setdefault(name, []).append(curve)
            RESULTS.write_text(json.dumps(curves) + "\n")
            publish(curves)


if __name__ == "__main__":
    main()
