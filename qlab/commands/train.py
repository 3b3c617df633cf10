"""`-m Train` and `qlearn.train`: set up the folder and the learner, train, and say what came of it."""

import dataclasses
import gc
import os
import time
from argparse import Namespace
from contextlib import ExitStack, closing, nullcontext, suppress
from dataclasses import dataclass, field
from functools import cached_property, partial
from pathlib import Path
from threading import Event
from typing import TYPE_CHECKING, Any

from qlab.backend import load_tensorflow, unfused_layers
from qlab.commands import planning
from qlab.commands.birds import load_agent
from qlab.commands.shell import command_line
from qlab.errors import UserError, require_extra
from qlab.evaluation import Tally
from qlab.options import field_names
from qlab.protocols import Agent, Learner, Script
from qlab.storage import run_folder
from qlab.storage.files import write_atomically
from qlab.storage.models import StoredModel, capture, make_network, read_model, same_network
from qlab.storage.run_folder import LATEST_NAME, MODEL_NAME, PLAN_NAME, SCRIPT_NAME, Plan
from qlab.training.archive import Archive
from qlab.training.contest import Best
from qlab.training.metrics import Row, latest_test
from qlab.training.stopping import say, stop_on_signals
from qlab.training.supervisor import SLOW_RECIPES, Supervisor

if TYPE_CHECKING:
    from qlab.view.training_window import TrainingWindow


@dataclass
class Run:
    """What a call of `train` came to."""

    folder: Path
    finished: bool  # and not stopped
    tally: Tally | None  # of the best network on fresh games; None if nothing was learned
    metrics: list[Row] = field(repr=False)
    script: Script = field(repr=False)

    @property
    def skill(self) -> float:
        return self.tally.skill if self.tally else 0.0

    @cached_property
    def agent(self) -> Agent:
        return load_agent(self.script, self.folder)


def train_command(args: Namespace, script: Script) -> None:
    switches = {name: getattr(args, name) for name in ("dir", "resume", "headless", "verbose", "tensorboard", "seed")}
    train(script, **switches, **args.train, prints_commands=True)


def train(
    script: Script,
    *,
    recipe: str | None = None,
    dir: str | Path | None = None,
    resume: bool = False,
    minutes: float | None = None,
    seed: int | None = None,
    model: str | Path | None = None,
    assets: str | Path | None = None,
    headless: bool = True,
    verbose: bool = False,
    tensorboard: bool = False,
    copy_here: bool = True,
    prints_commands: bool = False,
    **settings: Any,
) -> Run:
    began = time.monotonic()
    request = planning.Request(settings, recipe, minutes, seed, model, assets)
    request.check(script)
    folder = Path(dir) if dir else run_folder.newest_run() if resume else None
    if folder and resume:
        plan = planning.resumed_plan(run_folder.read_plan(folder), request)
    else:
        plan = planning.with_budget(planning.new_plan(script, request), request)
        planning.check_memory(plan.settings)
    if tensorboard or plan.tensorboard:
        require_extra("tensorboard", "tensorboard")
        plan = dataclasses.replace(plan, tensorboard=True)
    folder = run_folder.make_folder(folder)

    with ExitStack() as until_the_end:
        until_the_end.callback(gc.collect)  # the learner is in a cycle, and its replay memory is large
        with run_folder.claim(folder, resume), stop_on_signals() as stop:
            job = _Job(script, plan, request, folder, stop)
            if job.has_ended:
                say(stop, f"The run in {folder} has reached its end. To go on, add a new --frames or --minutes.")
                job.archive.mend_metrics()
                return Run(folder, True, latest_test(job.archive.metrics.rows), job.archive.metrics.rows, script)
            if window := None if headless else _open_window():
                until_the_end.callback(window.close)
            work = partial(job.carry_out, began, verbose, window)
            tally = window.show_while(work, stop) if window else work()
            job.say_outcome(tally)

            run = Run(folder, bool(job.archive.history.reached_budget), tally, job.archive.metrics.rows, script)
            if prints_commands and tally:
                say(stop, f"Watch it: {command_line('Run', '--model', folder)}")
            if prints_commands and not run.finished:
                say(stop, f"Go on: {command_line('Train', '--resume', '--dir', folder)}")
            if run.finished and tally and copy_here and _copy_to_working_directory(folder / MODEL_NAME):
                say(stop, f"It is also {MODEL_NAME} in the working directory, which had none.")
        if window and tally and not stop.is_set():
            window.linger()
    return run


def _open_window() -> TrainingWindow | None:
    from qlab.view.training_window import open_training_window  # imported here since pygame would slow the start

    return open_training_window(headless=False)


class _Job:
    """One command's work on a run. What needs no TensorFlow comes first, so that a mistake is reported at once."""

    def __init__(self, script: Script, plan: Plan, request: planning.Request, folder: Path, stop: Event) -> None:
        self.script, self.folder, self.stop = script, folder, stop
        self.archive = Archive(folder)
        self.state = self.archive.open(plan)
        plan = planning.with_budget(plan, request, self.archive.history.frames, self.archive.history.seconds)
        self.settings = planning.settings_for(script, plan)
        self.plan = dataclasses.replace(plan, settings=plan.settings | dataclasses.asdict(self.settings))
        planning.check_memory(self.plan.settings)
        self.earlier = self._earlier_network()
        self.has_ended = tuple(self.archive.history.reached_budget or ()) == plan.budget

    def carry_out(self, began: float, verbose: bool, window: TrainingWindow | None) -> Tally | None:
        plan, history = self.plan, self.archive.history
        is_new = not (self.folder / PLAN_NAME).exists()
        if is_new:
            run_folder.write_plan(self.folder, plan)
        start = "Training" if is_new else f"Resuming at frame {history.frames:,}"
        say(self.stop, f"{start} in {self.folder}: recipe {plan.recipe}, seed {plan.seed}. Ctrl-C stops and saves.")
        if lost := sorted(plan.settings.keys() - field_names(self.settings)):
            say(
                self.stop,
                f"It keeps its network, and goes on without settings that this script lacks: {', '.join(lost)}.",
            )
        try:
            learner, model = self._make_learner()
        except Exception:
            if is_new:  # so that the same command works once the script is mended
                (self.folder / PLAN_NAME).unlink()
            raise
        history.reached_budget = None
        run_folder.write_plan(self.folder, plan)
        run_folder.keep_script(self.folder, self.script.path)

        with (
            unfused_layers() if plan.recipe in SLOW_RECIPES else nullcontext(),  # they update after every frame
            closing(Supervisor(learner, model, plan, self.archive, began, self.stop, verbose)) as supervisor,
        ):
            if window:
                window.follow(learner.agent, model.advantage, plan.assets, plan.settings["gap"], supervisor.status)
            learner.learn(supervisor)
            return supervisor.conclude()

    def say_outcome(self, tally: Tally | None) -> None:
        history = self.archive.history
        ended = f"after {history.frames:,} frames"
        if tally:
            say(
                self.stop,
                f"{'Finished' if history.reached_budget else 'Stopped'} {ended}. Skill on fresh games: {tally}.",
            )
        else:
            say(
                self.stop,
                f"Learned nothing: the run ended {ended}, before its first update, which follows start-up and "
                f"{self.plan.settings['observe_frames']:,} frames of play. It has no bird.",
            )
        for error in self.archive.in_use:
            say(self.stop, f"{error} --resume then writes it.")

    def _earlier_network(self) -> StoredModel | None:
        """The run's latest network, or the one that it starts from."""
        for path in self.folder / LATEST_NAME, self.folder / MODEL_NAME:
            if path.exists():
                return read_model(path)
        if self.plan.keeps_network and not self.plan.start_model and self.state:
            raise UserError(f"{self.folder} has lost its {MODEL_NAME}, which holds its network. Put it back.")
        return read_model(Path(self.plan.start_model)) if self.plan.start_model else None

    def _make_learner(self) -> tuple[Learner, StoredModel]:
        plan, earlier, archive = self.plan, self.earlier, self.archive
        load_tensorflow()
        network = make_network(earlier) if earlier and plan.keeps_network else None
        learner = self.script.make_learner(self.settings, plan.seed, plan.assets, network)
        model = capture(learner.agent.network, learner.agent.vision, plan.settings.get("advantage", 0.0))
        cure = f"Undo the edit, or go on with the script that trained it: {self.folder / SCRIPT_NAME}."
        if earlier and not plan.keeps_network and not same_network(model, earlier):
            raise UserError(f"The network in {self.script.path.name} no longer fits the run in {self.folder}. {cure}")
        if self.state:
            try:
                learner.set_state(self.state)
            except LookupError, TypeError, ValueError:
                what = f"The learner in {self.script.path.name} (its optimiser, perhaps)"
                raise UserError(f"{what} no longer fits the checkpoint in {self.folder}. {cure}") from None
            self.state = None  # or its frames would never be freed
        elif earlier:  # there is no checkpoint, so all but the network starts afresh
            learner = (
                learner
                if network
                else self.script.make_learner(self.settings, plan.seed, plan.assets, make_network(earlier))
            )
            learner.frames = archive.history.frames
            learner.updates = int(archive.metrics.rows[-1]["updates"]) if archive.metrics.rows else 0
            if plan.start_model and not archive.best:
                archive.best = Best(earlier.weights, was_given=True)
        return learner, model


def _copy_to_working_directory(model: Path) -> bool:
    if not os.path.lexists(MODEL_NAME):
        with suppress(OSError, UserError):  # only a convenience: the run's own folder has the model
            write_atomically(Path(MODEL_NAME), model.read_bytes(), replace=False)
            return True
    return False
