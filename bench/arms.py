"""Running the arms of a study. An arm is a string of Train flags, and nothing else."""

import json
import os
import shlex
import tempfile
from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from itertools import repeat
from pathlib import Path
from statistics import median

from bench.common import DOCS, ROOT, measure_skill, publish_table, train
from qlab import charts
from qlab.files import write_atomically
from qlab.run_folder import read_plan
from qlearn import Settings, load_agent

FINISHED = ROOT / "runs" / "studies.json"
PAGE = DOCS / "studies.md"
FIRST_SEED = 1101
PIPES = 600  # how long a network is measured
Result = dict[str, float]


@dataclass
class Laboratory:
    """Remembers each finished run, so that a study can be stopped and go on later."""

    seeds: int
    jobs: int

    def __post_init__(self) -> None:
        FINISHED.parent.mkdir(exist_ok=True)
        self.finished: dict[str, Result] = json.loads(FINISHED.read_text()) if FINISHED.exists() else {}
        if self.jobs > 1:
            os.environ.update(TF_NUM_INTRAOP_THREADS="1", TF_NUM_INTEROP_THREADS="1", OMP_NUM_THREADS="1")

    def run(self, arms: Mapping[str, str], pipes: int = PIPES) -> dict[str, list[Result]]:
        """The result of each seed of each arm."""
        seeds = range(FIRST_SEED, FIRST_SEED + self.seeds)
        commands = {name: [f"{flags} --seed {seed}".strip() for seed in seeds] for name, flags in arms.items()}
        to_do = [flags for each in commands.values() for flags in each if flags not in self.finished]
        pool = ThreadPoolExecutor(self.jobs)
        try:
            results = pool.map(_train_and_measure, to_do, repeat(pipes))
            for flags, result in zip(to_do, results, strict=True):
                print(f"{flags}: skill {result['skill']:,.1f}", flush=True)
                self.finished[flags] = result
                write_atomically(FINISHED, json.dumps(self.finished, indent=1).encode())
        finally:
            pool.shutdown(cancel_futures=True)
        return {name: [self.finished[flags] for flags in each] for name, each in commands.items()}


def _train_and_measure(flags: str, pipes: int) -> Result:
    with tempfile.TemporaryDirectory() as temporary:
        folder = Path(temporary)
        seconds = train(folder, *shlex.split(flags))
        plan = read_plan(folder, Settings)
        art = Path(plan.assets) if plan.assets else None
        tally = measure_skill(load_agent(folder), pipes, art, plan.settings.gap)
        megabytes = (folder / "model.h5").stat().st_size / 1e6
    return {"skill": tally.skill, "pipes": tally.pipes, "deaths": tally.deaths, "seconds": seconds, "MB": megabytes}


def skills(results: Sequence[Result]) -> list[float]:
    return [result["skill"] for result in results]


def publish_arms_table(page: Path, name: str, arms: Mapping[str, str], results: Mapping[str, Sequence[Result]]) -> None:
    rows = [
        [
            f"{arm} (`{arms[arm]}`)" if arms.get(arm) else arm,
            f"{median(skills(each)):,.1f}",
            ", ".join(f"{result['pipes']:,.0f}/{result['deaths']:,.0f}" for result in each),
            f"{median(result['seconds'] for result in each):.0f} s",
        ]
        for arm, each in results.items()
    ]
    publish_table(page, name, ["Arm", "Median skill", "Pipes/deaths of each seed", "Training"], rows)


def publish_arms(name: str, arms: Mapping[str, str], results: Mapping[str, Sequence[Result]]) -> None:
    """A table, and a chart with a dot for each seed and a bar for their median."""
    publish_arms_table(PAGE, name, arms, results)
    figure = charts.new_figure(0.9 + 0.32 * len(results))
    axes = figure.subplots()
    for place, each in enumerate(results.values()):
        axes.barh(place, median(skills(each)), color="C0", alpha=0.35)
        axes.plot(skills(each), [place] * len(each), "o", color="C0", clip_on=False)
    axes.set_yticks(range(len(results)), [arm.replace("`", "") for arm in results])
    axes.invert_yaxis()
    charts.skill_scale(axes, "x")
    charts.tidy(axes, "skill (pipes for each death)", "")
    figure.savefig(DOCS / "pictures" / f"{name}.png")
