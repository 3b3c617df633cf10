"""Which bird the user means, and in which world it flies."""

import dataclasses
import filecmp
import hashlib
import os
from pathlib import Path

from game.rules import GAP, GAP_RANGE
from game.sprites import AssetError, load_sprites
from qlab.commands.frame_trial import choose_vision
from qlab.errors import UserError
from qlab.options import check_number
from qlab.protocols import Agent, Script
from qlab.storage.models import StoredModel, find_model, learned_nothing, make_network, read_model
from qlab.storage.run_folder import METRICS_NAME, MODEL_NAME, PLAN_NAME, RUNS, SNAPSHOTS_NAME, Plan, read_plan, run_of
from qlab.training.metrics import read_csv

PACKAGE = Path(__file__).resolve().parent.parent
SHIPPED_MODEL = PACKAGE / MODEL_NAME if (PACKAGE / MODEL_NAME).is_file() else PACKAGE.parent / MODEL_NAME
SHIPPED = "shipped"
# The size and SHA-256 of what an earlier release shipped, which may still lie in a clone of it.
ONCE_SHIPPED = {13_439_272: "a81392f9270505730730872a51285796484402451cb666fe59bb6f1400a54ebb"}


@dataclasses.dataclass(frozen=True)
class Bird:
    model: StoredModel
    assets: Path | None
    gap: int
    label: str  # short, to stand beside other birds
    description: str  # the first line that a mode prints: which bird, why, and in which world


def choose_bird(
    model: str | Path | None, assets: str | Path | None = None, gap: int | None = None, sky: bool | None = None
) -> Bird:
    """The bird of `--model`. What the other flags leave open is as in the run that trained it."""
    path = model_path(model)
    stored = read_model(path)
    run = None if path == SHIPPED_MODEL else run_of(path)

    if path == SHIPPED_MODEL:
        words = ["The shipped bird" + (", since there is none of yours here" if model is None else "")]
    else:
        words = [f"Your newest bird, {path}" if model is None else f"The bird in {path}"]
    try:
        plan = read_plan(run) if run else None
    except UserError:  # the model is whole without it
        plan = None
        words.append(f"not in its run's world, since {PLAN_NAME} cannot be read")
    if gap is not None:
        words.append(f"with a gap of {gap}")
    elif plan:
        words.append(f"with its run's gap of {(gap := plan.settings['gap'])}")
    if assets is not None:
        words.append(f"on the art in {assets}")
    elif plan and plan.assets:
        assets = plan.assets
        words.append(_describe_art_of_run(plan))
    if sky is not None:
        stored = dataclasses.replace(stored, vision=dataclasses.replace(stored.vision, sky=sky))
        words.append("seeing the sky" if sky else "seeing black for the sky")

    gap = check_number("gap", GAP if gap is None else gap, int, *GAP_RANGE)
    return Bird(stored, None if assets is None else Path(assets), gap, _label(path, run), ", ".join(words) + ".")


def wake(bird: Bird, script: Script, old_frames: str | None = None) -> Agent:
    """The agent that plays a bird. This loads TensorFlow."""
    network = make_network(bird.model)
    vision = choose_vision(bird.model, lambda vision: script.make_agent(network, vision), old_frames, bird.assets)
    return script.make_agent(network, vision)


def load_agent(script: Script, path: str | Path | None = None, old_frame_style: str | None = None) -> Agent:
    """The agent in a model file, a run's folder or "shipped". Without a path: your newest bird, or the shipped one."""
    model = read_model(model_path(path))  # an agent has no world, so it does not matter if its run's art has gone
    return wake(Bird(model, None, GAP, "", ""), script, old_frame_style)


def model_path(model: str | Path | None) -> Path:
    """The file that `--model` means."""
    if model is None:
        return _newest_own_model() or find_model(SHIPPED_MODEL)
    if str(model) == SHIPPED:
        return find_model(SHIPPED_MODEL)
    path = find_model(Path(model))
    if Path(model).is_dir() and _is_untrained(path):
        raise learned_nothing(Path(model))
    return _original_of(path) if os.path.abspath(path) == os.path.abspath(MODEL_NAME) else path


def _newest_own_model() -> Path | None:
    models = _files(f"{RUNS}/*/{MODEL_NAME}")
    models += [_original_of(here) for here in _files(MODEL_NAME) if not _is_shipped(here)]
    return max(
        (path for path in sorted(models, reverse=True) if not _is_untrained(path)), key=_last_trained, default=None
    )


def _files(pattern: str) -> list[Path]:
    return [path for path in Path().glob(pattern) if path.is_file()]


def _last_trained(model: Path) -> int:
    """A resumed run writes its plan again, even if it then finds no better bird."""
    return max(path.stat().st_mtime_ns for path in (model, model.with_name(PLAN_NAME)) if path.is_file())


def _original_of(model: Path) -> Path:
    """Train leaves a copy of a finished model in the working directory. That is still its run's bird."""
    nearby = _files(f"{RUNS}/*/{MODEL_NAME}") + _files(f"*/{MODEL_NAME}")
    return next((path for path in nearby if run_of(path) and _same_content(path, model)), model)


def _is_shipped(model: Path) -> bool:
    if _same_content(model, SHIPPED_MODEL):
        return True
    digest = ONCE_SHIPPED.get(model.stat().st_size)
    return digest is not None and os.access(model, os.R_OK) and hashlib.sha256(model.read_bytes()).hexdigest() == digest


def _same_content(one: Path, other: Path) -> bool:
    try:
        return one.samefile(other) or filecmp.cmp(one, other, shallow=False)
    except OSError:
        return False


def _is_untrained(model: Path) -> bool:
    """Format 1 wrote a model even for a run that made no update."""
    if (run := run_of(model)) is None:
        return False
    try:
        return not any(row["updates"] for row in read_csv(run / METRICS_NAME)) and read_model(model).is_format_1
    except UserError:  # spoilt metrics say nothing against the bird
        return False


def _describe_art_of_run(plan: Plan) -> str:
    try:
        digest = load_sprites(plan.assets).digest
    except AssetError:
        raise UserError(
            f"This bird learned on the art in {plan.assets}, which is gone or damaged. Name its folder with --assets."
        ) from None
    return f"on its run's art in {plan.assets}" + ("" if plan.art_digest in (None, digest) else " (changed since)")


def _label(path: Path, run: Path | None) -> str:
    if path == SHIPPED_MODEL:
        return SHIPPED
    if run is None:
        return path.name
    if path.parent.name == SNAPSHOTS_NAME and path.stem.isdecimal():
        return f"{int(path.stem):,} frames"
    return run.resolve().name + ("" if path.name == MODEL_NAME else f" {path.stem}")
