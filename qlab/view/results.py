"""Runs as a page shows them: read from their folders, and gathered in arms that differ only in their seeds."""

import functools
import operator
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from qlab.evaluation import Tally
from qlab.storage.comparison import Outcome, Question, read_outcome, scripts_of
from qlab.storage.run_folder import METRICS_NAME, PLAN_NAME, Plan, read_plan
from qlab.training.metrics import Row, latest_test, read_csv
from qlab.verdict import Verdict, judge

LONGEST_NAME = 3  # differences that an arm's name lists in full
UNFINISHED = Outcome(problem="not finished")


@dataclass(frozen=True)
class Run:
    folder: Path
    plan: Plan
    rows: list[Row]
    outcome: Outcome

    @property
    def seed(self) -> int:
        return self.plan.seed

    @property
    def tally(self) -> Tally | None:
        return self.outcome.tally

    @property
    def frames(self) -> int:
        return int(self.rows[-1]["frames"]) if self.rows else 0

    @property
    def seconds(self) -> float:
        """Of training, with the tests along the way."""
        return self.rows[-1]["seconds"] if self.rows else 0.0


@dataclass(frozen=True)
class Arm:
    name: str
    runs: list[Run]
    traits: dict[str, Any]  # all that was decided about its runs, apart from their seeds
    verdict: str = ""

    @property
    def tallies(self) -> list[Tally]:
        return [run.tally for run in self.runs if run.tally]

    @property
    def pooled(self) -> Tally | None:
        return functools.reduce(operator.add, self.tallies) if self.tallies else None


def read_runs(folders: Sequence[Path]) -> list[Arm]:
    """Each run's skill is that of its latest test, and each arm is named by what sets it apart."""
    runs = [_read_run(folder) for folder in folders]
    groups: dict[str, tuple[dict[str, Any], list[Run]]] = {}
    for run, traits in zip(runs, _traits(runs), strict=True):
        groups.setdefault(repr(sorted(traits.items())), (traits, []))[1].append(run)
    if len(groups) == 1:
        ((traits, _),) = groups.values()
        return [Arm(str(folders[0]) if len(runs) == 1 else f"{len(runs)} runs", runs, traits)]
    telling = _telling_traits([traits for traits, _ in groups.values()])
    return [
        Arm(", ".join(f"{name}={traits.get(name, 'none')}" for name in telling), members, traits)
        for traits, members in groups.values()
    ]


def read_comparison(folder: Path, question: Question) -> tuple[list[Arm], Verdict]:
    """Each run's skill is the one that Compare measured. Runs that have not begun are left out."""
    runs, problems, left_out = {}, {}, []
    for name in question.arms:
        folders = question.run_folders(folder, name).values()
        outcomes = {run: read_outcome(run, question.games, question.cap) or UNFINISHED for run in folders}
        runs[name] = [_read_run(run, outcome) for run, outcome in outcomes.items() if (run / PLAN_NAME).exists()]
        counts = Counter(outcome.problem for outcome in outcomes.values() if outcome.problem)
        problems[name] = ", ".join(f"{count} of {len(folders)} {problem}" for problem, count in counts.items())
        if counts:  # its other seeds alone would flatter it
            details = next((outcome.details for outcome in outcomes.values() if outcome.details), "")
            left_out.append(f"{name} is left out: {problems[name]}. {details}".strip())
    sound = {name: [run.tally for run in runs[name] if run.tally] for name in runs if not problems[name]}
    verdict = judge(sound, question.baseline)

    traits = iter(_traits([members[0] for members in runs.values() if members]))
    arms = [
        Arm(name, members, next(traits) if members else {}, problems[name] or verdict.words.get(name, ""))
        for name, members in runs.items()
    ]
    return arms, verdict._replace(text="\n".join([verdict.text, *left_out]))


def _read_run(folder: Path, outcome: Outcome | None = None) -> Run:
    plan = read_plan(folder)
    rows = read_csv(folder / METRICS_NAME) if (folder / METRICS_NAME).exists() else []
    tally = latest_test(rows)
    return Run(folder, plan, rows, outcome or (Outcome(tally) if tally else Outcome(problem="no test yet")))


def _traits(runs: Sequence[Run]) -> list[dict[str, Any]]:
    """Copies of one script, and of one folder of art, all go by the first path at which it was met."""
    first_paths: dict[object, str | None] = {}
    all_traits = []
    for run in runs:
        plan, scripts = run.plan, scripts_of(run.folder)
        traits = {
            "recipe": plan.recipe,
            "script": first_paths.setdefault(tuple(scripts.values()), ", ".join(map(str, scripts)) or None),
            "model": plan.start_model,
            "assets": plan.assets and first_paths.setdefault(plan.art_digest or plan.assets, plan.assets),
            "minutes": plan.end_seconds and round(plan.end_seconds / 60, 3),
        }
        all_traits.append({name: value for name, value in (traits | plan.settings).items() if value is not None})
    return all_traits


def _telling_traits(groups: Sequence[dict[str, Any]]) -> list[str]:
    """Those that differ. Where they are many, as between recipes, only those that it takes to tell groups apart."""

    def kinds(names: Sequence[str]) -> int:
        return len({repr([traits.get(name) for name in names]) for traits in groups})

    differing = [name for name in dict.fromkeys(name for traits in groups for name in traits) if kinds([name]) > 1]
    if len(differing) <= LONGEST_NAME:
        return differing
    return [name for count, name in enumerate(differing) if kinds(differing[: count + 1]) > kinds(differing[:count])]
