"""`-m Compare` and `qlearn.compare`: train each arm on each seed, and say which is better."""

import hashlib
import json
from argparse import Namespace
from collections.abc import Mapping, Sequence
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path
from threading import Event
from typing import Any

from qlab.commands import planning
from qlab.commands.arms import Order, make_orders, multiply, parse_vary
from qlab.commands.evaluate import CAP, GAMES
from qlab.commands.shell import command_line
from qlab.commands.trial import Trial
from qlab.commands.workers import affordable_jobs, run_in_workers
from qlab.errors import UserError
from qlab.options import RANGES, check_number, flag_name
from qlab.protocols import Script
from qlab.storage import run_folder
from qlab.storage.comparison import (
    FAILED,
    Question,
    read_outcome,
    read_question,
    scripts_of,
    write_outcome,
    write_question,
)
from qlab.storage.files import write_atomically
from qlab.storage.run_folder import PLAN_NAME, SCRIPT_NAME
from qlab.training.stopping import stop_on_signals
from qlab.verdict import Ratio
from qlab.view.compare_progress import Progress
from qlab.view.page import Chart, how_judged, summary_html, summary_text, training_charts, write_page
from qlab.view.results import Arm, read_comparison


@dataclass(repr=False)
class Comparison:
    """What a call of `compare` came to. It prints as a table, and a notebook shows it and its charts."""

    folder: Path
    finished: bool  # and not stopped
    arms: dict[str, Arm]  # each has .pooled and .verdict, and .runs with .seed, .folder, .tally and .seconds
    verdict: str
    ratios: dict[str, Ratio]  # of each arm's typical skill to that of the baseline, or of the highest
    charts: dict[str, Chart]  # each has a matplotlib .figure
    page: Path

    def __repr__(self) -> str:
        return summary_text(list(self.arms.values()), self.verdict)

    def _repr_html_(self) -> str:
        return summary_html(list(self.arms.values()), self.verdict)


def compare_command(args: Namespace, script: Script) -> None:
    comparison = compare(script, parse_vary(args.vary or ()), **_given(args), **args.train)
    print(f"\n{comparison}")
    if not comparison.finished:
        print("\nGo on:", _command_to_go_on(args, comparison.folder))
    if any(FAILED in arm.verdict for arm in comparison.arms.values()):
        raise UserError(f"Some runs failed, as told above. Mend the cause, and go on with --dir {comparison.folder}.")


def _given(args: Namespace) -> dict[str, Any]:
    names = "seeds", "seed", "games", "cap", "jobs", "dir"
    return {name: value for name in names if (value := getattr(args, name)) is not None}


def compare(
    script: Script,
    vary: Mapping[str, Sequence[Any]] | None = None,
    *,
    arms: Mapping[str, Mapping[str, Any]] | None = None,
    baseline: str | None = None,
    seeds: int = 3,
    seed: int = 1,
    dir: str | Path | None = None,
    games: int = GAMES,
    cap: int = CAP,
    jobs: int | None = None,
    **shared: Any,
) -> Comparison:
    """The arms are the named `arms`, times each combination of `vary`. `shared` has keywords of `train` for all.

    Each is held against the arm named `baseline`, or else against the highest. `seed` is the first of the `seeds`.
    """
    numbers = {"seeds": seeds, "seed": seed, "games": games, "cap": cap, "jobs": 1 if jobs is None else jobs}
    seeds, seed, games, cap, _ = (check_number(name, value, *RANGES[name]) for name, value in numbers.items())
    check_number("seed", seed + seeds - 1, *RANGES["seed"])
    orders = make_orders(multiply(vary or {}, arms or {}, shared, seeds), script.path)
    if baseline not in (None, *(order.name for order in orders)):
        raise UserError(f"The baseline must be one of the arms ({'; '.join(order.name for order in orders)}).")
    if dir and (Path(dir) / PLAN_NAME).is_file():
        raise UserError(f"{dir} holds a single run, and not a comparison. Name another --dir.")
    folder = run_folder.make_folder(Path(dir) if dir else None)

    with run_folder.claim(folder, resume=True), stop_on_signals() as stop:
        progress = Progress(stop)
        places = {order.name: _place(folder, order) for order in orders}
        question = Question(places, list(range(seed, seed + seeds)), baseline, games, cap)
        trials = _trials_to_do(folder, question, orders)
        earlier = read_question(folder)
        for order in orders:
            if earlier and (place := earlier.arms.get(order.name)) not in (None, places[order.name]):
                progress.say(
                    f"{order.name} has other settings or another script than last time, so its runs in "
                    f"{folder / str(place)} are set aside, with a copy of their script."
                )
            write_atomically(run_folder.make_folder(folder / places[order.name]) / SCRIPT_NAME, order.source)
        write_question(folder, question)

        jobs = min(
            jobs or affordable_jobs(max(planning.bytes_needed(order.plan.settings) for order in orders)), len(trials)
        )
        kept = len(orders) * seeds - len(trials)
        progress.say(
            f"Comparing {len(orders)} arm{'s' * (len(orders) > 1)} on {seeds} seed{'s' * (seeds > 1)} in {folder}: "
            + f"{kept} done before, " * bool(kept)
            + (f"{len(trials)} to train, {jobs} at a time. Ctrl-C stops and saves." if trials else "none to train.")
        )
        finished = not trials or _carry_out(trials, jobs, stop, progress)
        comparison = _conclude(folder, question, finished)
        progress.say(f"Wrote {comparison.page}")
        if not finished:
            progress.say(f"Stopped and saved. To go on, ask for the same again with its folder, {folder}, as dir.")
    return comparison


def _place(folder: Path, order: Order) -> str:
    """The arm's folder. It may be there already under another name, as when a second --vary has been added."""
    return next((path.name for path in folder.glob(f"*-{order.fingerprint}/")), order.folder_name())


def _trials_to_do(folder: Path, question: Question, orders: Sequence[Order]) -> list[Trial]:
    """Seed by seed, so that every arm is soon under way, and all meet the same load on the machine."""
    trials = []
    for seed in question.seeds:
        for order in orders:
            run = question.run_folders(folder, order.name)[seed]
            _check_untouched(run, order, seed)
            outcome = read_outcome(run, question.games, question.cap)
            if outcome is None or outcome.problem == FAILED:
                trials.append(Trial(order, seed, run, question.games, question.cap))
    return trials


def _check_untouched(run: Path, order: Order, seed: int) -> None:
    """It is an ordinary run, so someone may have resumed it with another budget or another script."""
    if not (run / PLAN_NAME).exists():
        return
    plan, asked = run_folder.read_plan(run), json.loads(json.dumps(order.plan.settings))
    differs = {name: plan.settings.get(name) != value for name, value in asked.items()}
    differs |= {"seed": plan.seed != seed, "minutes": plan.end_seconds != order.plan.end_seconds}
    differs["script"] = not set(scripts_of(run).values()) <= {hashlib.sha256(order.source).hexdigest()}
    if names := [name for name in differs if differs[name]]:
        raise UserError(
            f"{run} differs in {', '.join(names)} from what is asked. Move it away to have it trained anew."
        )


def _carry_out(trials: Sequence[Trial], jobs: int, stop: Event, progress: Progress) -> bool:
    """Whether all of them came to their end."""
    with closing(progress):
        progress.begin([trial.order.name for trial in trials], jobs)
        with closing(run_in_workers(trials, jobs, stop, progress.show)) as results:
            for number, outcome in results:
                if outcome is None:
                    stop.set()
                    continue
                trial = trials[number]
                write_outcome(run_folder.make_folder(trial.folder), outcome, trial.games, trial.cap)
                words = f"skill {outcome.tally}" if outcome.tally else f"{outcome.problem}. {outcome.details}"
                progress.end(number, f"{trial.order.name}, seed {trial.seed}: {words}")
    return len(progress.ended) == len(trials)


def _conclude(folder: Path, question: Question, finished: bool) -> Comparison:
    arms, verdict = read_comparison(folder, question)
    charts = training_charts(arms)
    page = write_page(folder, f"Comparison: {folder}", arms, charts, how_judged(question), verdict.text)
    return Comparison(folder, finished, {arm.name: arm for arm in arms}, verdict.text, verdict.ratios, charts, page)


def _command_to_go_on(args: Namespace, folder: Path) -> str:
    flags = [word for each in args.vary for word in ("--vary", each)]
    for name, value in (_given(args) | args.train | {"dir": folder}).items():
        flags += [flag_name(name if value else f"no_{name}")] if isinstance(value, bool) else [flag_name(name), value]
    return command_line("Compare", *flags)
