"""A comparison's folder: `comparison.json`, a folder for each arm, and in that an ordinary run for each seed."""

import dataclasses
import hashlib
import json
from collections.abc import Callable
from pathlib import Path
from typing import Any

from qlab.errors import UserError
from qlab.evaluation import Tally
from qlab.storage.files import check_version, write_atomically
from qlab.storage.run_folder import MODEL_NAME, SCRIPT_NAME

QUESTION_NAME, OUTCOME_NAME = "comparison.json", "outcome.json"
FORMAT_VERSION = 1
DIVERGED, LEARNED_NOTHING, FAILED = "diverged", "learned nothing", "failed"


@dataclasses.dataclass(frozen=True)
class Question:
    """What was last asked in a comparison's folder."""

    arms: dict[str, str]  # the name of each one's folder
    seeds: list[int]
    baseline: str | None
    games: int
    cap: int

    def run_folders(self, folder: Path, arm: str) -> dict[int, Path]:
        return {seed: folder / self.arms[arm] / f"seed-{seed}" for seed in self.seeds}


@dataclasses.dataclass(frozen=True)
class Outcome:
    """How a run ended: with a bird that was judged, or with a problem."""

    tally: Tally | None = None
    problem: str = ""
    details: str = ""


def write_question(folder: Path, question: Question) -> None:
    _write(folder / QUESTION_NAME, dataclasses.asdict(question))


def read_question(folder: Path) -> Question | None:
    def question(arms: Any, seeds: Any, baseline: Any, games: Any, cap: Any) -> Question:
        return Question({name: Path(arms[name]).name for name in arms}, [*map(int, seeds)], baseline, games, cap)

    return _read(folder / QUESTION_NAME, question)


def write_outcome(run: Path, outcome: Outcome, games: int, cap: int) -> None:
    _write(run / OUTCOME_NAME, dataclasses.asdict(outcome) | {"test": [games, cap, digest(run / MODEL_NAME)]})


def read_outcome(run: Path, games: int, cap: int) -> Outcome | None:
    """None if the run has not ended, or if it was another bird or another test that was judged."""

    def outcome(tally: Any, problem: Any, details: Any, test: Any) -> Outcome | None:
        if test != [games, cap, digest(run / MODEL_NAME)]:
            return None
        if tally:
            tally = Tally(int(tally["pipes"]), int(tally["deaths"]), int(tally["frames"]), list(tally["scores"]))
        return Outcome(tally, str(problem), str(details))

    return _read(run / OUTCOME_NAME, outcome)


def scripts_of(run: Path) -> dict[Path, str | None]:
    """The digest of the script that began a run, and of each edit that went on with it."""
    return {path: digest(path) for path in sorted(run.glob(SCRIPT_NAME.replace(".", "*.")))}


def digest(path: Path) -> str | None:
    """By which a file's content is known again. None where there is no file."""
    try:
        return hashlib.sha256(path.read_bytes()).hexdigest() if path.exists() else None
    except OSError as error:
        raise UserError(f"Cannot read {path}: {error.strerror}. Allow reading it.") from None


def _write(path: Path, stored: dict[str, Any]) -> None:
    write_atomically(path, (json.dumps({"format_version": FORMAT_VERSION} | stored, indent=1) + "\n").encode())


def _read[Value](path: Path, build: Callable[..., Value]) -> Value | None:
    try:
        stored = json.loads(path.read_bytes())
        check_version(path, stored.pop("format_version"), FORMAT_VERSION)
        return build(**stored)
    except FileNotFoundError, NotADirectoryError:
        return None
    except UserError:
        raise
    except OSError, ValueError, KeyError, TypeError, AttributeError:
        raise UserError(f"{path} is damaged or unreadable. Delete it, and Compare writes it again.") from None
