"""A run's folder: which one is meant, who may write to it, and the plan that it holds."""

from __future__ import annotations

import dataclasses
import itertools
import json
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING

from qlab.errors import UserError
from qlab.files import cannot_write, check_version, write_atomically
from qlab.model_file import MODEL_NAME

if TYPE_CHECKING:
    from qlearn import Settings

RUNS = Path("runs")
FORMAT, FORMAT_VERSION = "qlearn-run", 1
PLAN_NAME, METRICS_NAME, CHECKPOINT_NAME = "settings.json", "metrics.csv", "checkpoint.h5"
STOPPED_NAME = "model-when-stopped.h5"
RUN_FILES = (PLAN_NAME, METRICS_NAME, CHECKPOINT_NAME, MODEL_NAME, STOPPED_NAME)


@dataclasses.dataclass(frozen=True)
class Plan:
    """All that was decided about a run."""

    recipe: str
    settings: Settings
    seed: int
    end_seconds: float | None = None  # the budget of time, over all commands that have trained this run
    assets: str | None = None
    start_model: str | None = None
    tensorboard: bool = False


def write_plan(folder: Path, plan: Plan) -> None:
    stored = {"format": FORMAT, "format_version": FORMAT_VERSION, **dataclasses.asdict(plan)}
    write_atomically(folder / PLAN_NAME, (json.dumps(stored, indent=2) + "\n").encode())


def read_plan(folder: Path, settings_type: type[Settings]) -> Plan:
    path = folder / PLAN_NAME
    if not path.is_file():
        raise UserError(f"{folder} holds no run, since it has no {PLAN_NAME}. Name a folder that Train made.")
    try:
        stored = json.loads(path.read_bytes())
        check_version(path, stored.pop("format_version"), FORMAT_VERSION)
        del stored["format"]
        return Plan(**stored | {"settings": settings_type(**stored["settings"])})
    except UserError:
        raise
    except (OSError, ValueError, KeyError, TypeError, AttributeError):
        raise UserError(f"{path} is damaged, or is not a run's. Restore it, or name another folder.") from None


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
        for name in RUN_FILES:
            for left_by_a_crash in folder.glob(f".{name}.*.partial"):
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
