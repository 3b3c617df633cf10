"""A run's folder: which one is meant, who may write to it, and the plan that it holds."""

import dataclasses
import itertools
import json
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from qlab.errors import UserError
from qlab.storage.files import cannot_write, check_version, write_atomically
from qlab.storage.older.runs import upgrade_plan

RUNS = Path("runs")
FORMAT, FORMAT_VERSION = "qlearn-run", 2
PLAN_NAME, METRICS_NAME, CHECKPOINT_NAME = "settings.json", "metrics.csv", "checkpoint.h5"
MODEL_NAME, LATEST_NAME, SCRIPT_NAME, SNAPSHOTS_NAME = "model.h5", "latest.h5", "script.py", "snapshots"
RUN_FILES = (PLAN_NAME, METRICS_NAME, CHECKPOINT_NAME, MODEL_NAME, LATEST_NAME, SCRIPT_NAME, SNAPSHOTS_NAME)


@dataclasses.dataclass(frozen=True)
class Plan:
    """All that was decided about a run."""

    recipe: str
    settings: dict[str, Any]  # plain values, since the script that reads them need not be the one that wrote them
    seed: int
    end_seconds: float | None = None  # the budget of time, over all commands that have trained this run
    assets: str | None = None
    art_digest: str | None = None  # by which the art is known again after its folder has moved
    start_model: str | None = None
    keeps_network: bool = False  # its network came from a file, and not from the script
    tensorboard: bool = False

    @property
    def budget(self) -> tuple[int, float | None]:
        return self.settings["frames"], self.end_seconds


def write_plan(folder: Path, plan: Plan) -> None:
    stored = {"format": FORMAT, "format_version": FORMAT_VERSION, **dataclasses.asdict(plan)}
    write_atomically(folder / PLAN_NAME, (json.dumps(stored, indent=2) + "\n").encode())


def read_plan(folder: Path) -> Plan:
    path = folder / PLAN_NAME
    if not path.is_file():
        raise UserError(f"{folder} holds no run, since it has no {PLAN_NAME}. Name a folder that Train made.")
    try:
        stored = json.loads(path.read_bytes())
        check_version(path, version := stored.pop("format_version"), FORMAT_VERSION)
        del stored["format"]
        plan = Plan(**upgrade_plan(stored) if version == 1 else stored)
        kinds = (plan.seed, int), (plan.settings["gap"], int), (plan.end_seconds or 0, int | float)
        if all(isinstance(*each) for each in [*kinds, (plan.assets or "", str), (plan.start_model or "", str)]):
            return plan
    except UserError:
        raise
    except OSError, ValueError, KeyError, TypeError, AttributeError:
        pass
    raise UserError(f"{path} is damaged, or is not a run's. Restore it, or name another folder.")


def run_of(model: Path) -> Path | None:
    """The folder of the run that a model file lies in, if it does."""
    folder = model.parent.parent if model.parent.name == SNAPSHOTS_NAME else model.parent
    return folder if (folder / PLAN_NAME).is_file() and (folder / METRICS_NAME).is_file() else None


def snapshots(folder: Path) -> dict[int, Path]:
    """A run's snapshots by their frames, from the first to the last."""
    paths = (folder / SNAPSHOTS_NAME).glob("*.h5")
    return dict(sorted((int(path.stem), path) for path in paths if path.stem.isdecimal()))


def newest_run() -> Path:
    if plans := list(RUNS.glob(f"*/{PLAN_NAME}")):
        return max(plans, key=lambda plan: plan.stat().st_mtime_ns).parent
    raise UserError(f"There is no run under {RUNS.resolve()}. Name its folder with --dir, or start one with -m Train.")


def make_folder(folder: Path | None) -> Path:
    """Make the given folder if it is not there, or a new one under `runs/`."""
    name = time.strftime("%Y%m%d-%H%M%S")
    for attempt in itertools.count(1):
        path = folder or RUNS / (name if attempt == 1 else f"{name}-{attempt}")
        try:
            path.mkdir(parents=True, exist_ok=folder is not None)
            break
        except OSError as error:
            if folder or not path.is_dir():
                raise cannot_write(path, error) from None
    return path


def keep_script(folder: Path, script: Path) -> None:
    """Keep a copy of the script that trains the run, and a numbered one of each edit that goes on with it."""
    source = script.read_bytes()
    for number in itertools.count(1):
        path = folder / (SCRIPT_NAME if number == 1 else f"script-{number}.py")
        if not path.exists():
            write_atomically(path, source)
        if path.read_bytes() == source:
            return


@contextmanager
def claim(folder: Path, resume: bool) -> Iterator[None]:
    """Be the only Train in a folder. The system lets go of the lock however the process ends."""
    import filelock  # imported here since it would slow `--help`

    lock = filelock.FileLock(folder / ".lock")
    try:
        lock.acquire(blocking=False)
    except filelock.Timeout:
        raise UserError(f"Another Train is using {folder}. Stop it, or name another folder with --dir.") from None
    except OSError as error:
        raise cannot_write(folder, error) from None
    try:
        if not resume:
            _check_unused(folder)
        for name in [f".{name}" for name in RUN_FILES] + [f"{SNAPSHOTS_NAME}/"]:
            for left_by_a_crash in list(folder.glob(f"{name}.*.partial")):
                left_by_a_crash.unlink()
        yield
    finally:
        lock.release()


def _check_unused(folder: Path) -> None:
    if (folder / PLAN_NAME).exists():
        raise UserError(f"{folder} already holds a run. Add --resume to go on with it, or name another --dir.")
    for name in RUN_FILES:
        if (folder / name).exists():
            raise UserError(f"{folder} holds a {name} that Train would replace. Name another --dir.")
