"""`-m Train`: settle the plan, set up the folder and the learner, train, and say what came of it."""

from __future__ import annotations

import dataclasses
import os
import secrets
import shlex
import signal
import subprocess
import sys
from argparse import Namespace
from contextlib import closing
from pathlib import Path
from threading import Event
from typing import TYPE_CHECKING, Any

import numpy as np

from game.sprites import load_sprites
from qlab import run_folder
from qlab.algorithm import Algorithm
from qlab.backend import load_in_background
from qlab.budget import ENDLESS
from qlab.checkpoint import History, read_history, restore_learner
from qlab.errors import UserError, require_extra
from qlab.files import write_atomically
from qlab.model_file import MODEL_NAME, read_model, write_model
from qlab.options import field_names, flag_name
from qlab.run_folder import CHECKPOINT_NAME, Plan
from qlab.supervisor import Supervisor
from qlab.viewer import TrainingView, open_window, show_loading

if TYPE_CHECKING:
    from qlearn import Design, Learner, Settings


def train(args: Namespace, algorithm: Algorithm) -> None:
    if args.resume:
        folder = args.dir or run_folder.newest_run()
        plan, weights = run_folder.read_plan(folder, algorithm.Settings), None
        _check_unchanged(args, plan)
    else:
        plan, weights = _new_plan(args, algorithm)
    assets = str(args.assets.resolve()) if args.assets else plan.assets
    plan = dataclasses.replace(plan, assets=assets, tensorboard=plan.tensorboard or args.tensorboard)
    load_sprites(plan.assets)
    if plan.tensorboard:
        require_extra("tensorboard", "tensorboard")
    if not args.resume:
        folder = run_folder.make_folder(args.dir)

    with run_folder.claim(folder, args.resume):
        history = _stored_history(folder, plan, algorithm) if weights is None else History(weights)
        plan = _with_budget(plan, args, history)
        if history.reached_budget == [plan.settings.frames, plan.end_seconds]:
            print(f"The run in {folder} has reached its end. To go on, add a new budget with --frames or --minutes.")
            return
        run_folder.write_plan(folder, plan)
        if not (folder / MODEL_NAME).exists():
            write_model(folder / MODEL_NAME, _design(plan.settings, algorithm), history.best_weights)
        _carry_out(args, algorithm, folder, plan, history)


def _carry_out(args: Namespace, algorithm: Algorithm, folder: Path, plan: Plan, history: History) -> None:
    stop = Event()
    for signal_number in signal.SIGINT, signal.SIGTERM:
        signal.signal(signal_number, lambda *_: stop.set())
    start = f"Resuming at frame {history.frames:,}" if args.resume else "Training"
    print(f"{start} in {folder}: recipe {plan.recipe}, seed {plan.seed}. Ctrl-C stops and saves.", flush=True)

    def make_learner() -> Learner:
        learner = algorithm.Learner(plan.settings, history.best_weights, plan.seed, plan.assets)
        if (folder / CHECKPOINT_NAME).exists():
            restore_learner(folder / CHECKPOINT_NAME, learner, algorithm)
        return learner

    window = open_window(args.headless)
    learner = load_in_background(make_learner, lambda: show_loading(window))
    view = TrainingView(window, learner.agent, plan.assets, plan.settings.gap) if window else None
    design = _design(plan.settings, algorithm)
    supervisor = Supervisor(learner, design, folder, plan, history, stop, view, args.verbose)
    with closing(supervisor.line):
        algorithm.train(learner, supervisor)
        skill = supervisor.finish()
        if is_finished := skill is not None:
            has_copy = _copy_to_working_directory(folder / MODEL_NAME)
            history.reached_budget = [plan.settings.frames, plan.end_seconds]
            supervisor.save(with_memory=False)
        else:
            skill = supervisor.pause()

    print(f"{'Finished' if is_finished else 'Stopped'} after {learner.frames:,} frames. Skill on fresh games: {skill}.")
    game_flags = ["--assets", plan.assets] if plan.assets else []
    if plan.settings.gap != algorithm.Settings.gap:
        game_flags += ["--gap", str(plan.settings.gap)]
    print("Watch it:", _command("Run", "--model", str(folder / MODEL_NAME), *game_flags))
    if not is_finished:
        print("Go on:", _command("Train", "--resume", "--dir", str(folder)))
    elif has_copy:
        print(f"It is also {MODEL_NAME} in the working directory, which had none.")


def _given_settings(args: Namespace, settings: Settings) -> dict[str, Any]:
    return {name: value for name in field_names(settings) if (value := getattr(args, name)) is not None}


def _design(settings: Settings, algorithm: Algorithm) -> Design:
    return algorithm.Design(**{name: getattr(settings, name) for name in field_names(algorithm.Design)})


def _new_plan(args: Namespace, algorithm: Algorithm) -> tuple[Plan, list[np.ndarray]]:
    recipe = args.recipe or "fast"
    seed = secrets.randbelow(1_000_000) if args.seed is None else args.seed
    given = _given_settings(args, algorithm.recipes[recipe])
    settings = dataclasses.replace(algorithm.recipes[recipe], **given)
    if args.model is None:
        return Plan(recipe, settings, seed), algorithm.random_weights(settings, seed)

    model = read_model(args.model, algorithm.Design)
    if model.is_old:
        raise UserError(f"{model.path} is a model of the original script, which plays but cannot be trained further.")
    design = dataclasses.asdict(model.design)
    _refuse_differences(given, design, f"Training from {model.path} keeps its network and its frames")
    return Plan(
        recipe, dataclasses.replace(settings, **design), seed, start_model=str(model.path.resolve())
    ), model.weights


def _check_unchanged(args: Namespace, plan: Plan) -> None:
    given = _given_settings(args, plan.settings) | {"recipe": args.recipe, "seed": args.seed, "frames": None}
    stored = dataclasses.asdict(plan.settings) | {"recipe": plan.recipe, "seed": plan.seed}
    _refuse_differences(given, stored, "A resumed run keeps its settings")
    if args.model and str(args.model.resolve()) not in (plan.start_model, os.path.dirname(plan.start_model or "")):
        raise UserError("A resumed run keeps its weights. Leave out --model, and name the run with --dir.")


def _refuse_differences(given: dict[str, Any], fixed: dict[str, Any], reason: str) -> None:
    for name, value in fixed.items():
        if given.get(name) not in (None, value):
            raise UserError(f"{reason}, and {flag_name(name)} is {value} there. Leave out that flag.")


def _stored_history(folder: Path, plan: Plan, algorithm: Algorithm) -> History:
    """A run that was killed before its first checkpoint goes on from its model, or from where it began."""
    if (folder / CHECKPOINT_NAME).exists():
        return read_history(folder / CHECKPOINT_NAME, plan.settings.weight_shapes())
    source = folder if (folder / MODEL_NAME).exists() else plan.start_model
    if source is None:
        return History(algorithm.random_weights(plan.settings, plan.seed))
    return History(read_model(source, algorithm.Design).weights)


def _with_budget(plan: Plan, args: Namespace, history: History) -> Plan:
    """A budget on the command line replaces the whole of the earlier one."""
    if args.frames is None and args.minutes is None:
        return plan
    if args.frames is not None and args.frames != plan.settings.frames and args.frames <= history.frames:
        raise UserError(f"--frames counts from the run's first frame, and it has played {history.frames:,}. Give more.")
    settings = dataclasses.replace(plan.settings, frames=args.frames or ENDLESS)
    end_seconds = None if args.minutes is None else history.seconds + args.minutes * 60
    return dataclasses.replace(plan, settings=settings, end_seconds=end_seconds)


def _copy_to_working_directory(model: Path) -> bool:
    if os.path.lexists(MODEL_NAME):
        return False
    try:
        write_atomically(Path(MODEL_NAME), model.read_bytes(), replace=False)
    except (FileExistsError, UserError):  # only a convenience: the run's own folder has the model
        return False
    return True


def _command(mode: str, *flags: str) -> str:
    program = ["python", sys.argv[0]] if sys.argv[0].endswith(".py") else ["qlearn"]
    join = subprocess.list2cmdline if os.name == "nt" else shlex.join
    return join([*program, "-m", mode, *flags])
