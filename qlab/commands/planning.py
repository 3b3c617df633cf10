"""Settling a run's plan from Train's flags, and refusing at once what cannot work."""

import dataclasses
import secrets
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import psutil

from game.sprites import load_sprites
from qlab.commands.birds import choose_bird, model_path
from qlab.errors import UserError
from qlab.options import ENDLESS, RANGES, check_number, field_names, flag_name
from qlab.protocols import Script
from qlab.storage.run_folder import Plan

BYTES_AT_START, BYTES_PER_TRANSITION, BYTES_PER_BATCH_ITEM = 8e8, 7_300, 1.5e6


@dataclass(frozen=True)
class Request:
    """What was asked of Train. None, and a setting that is absent, mean that nothing was said."""

    settings: dict[str, Any]
    recipe: str | None = None
    minutes: float | None = None
    seed: int | None = None
    model: str | Path | None = None
    assets: str | Path | None = None

    def check(self, script: Script) -> None:
        if self.recipe not in (None, *script.recipes):
            raise UserError(f"The recipe must be one of {', '.join(script.recipes)}, not {self.recipe!r}.")
        if unknown := self.settings.keys() - field_names(default := script.recipes[script.default_recipe]):
            raise UserError(f"There is no setting {', '.join(sorted(unknown))}. --help lists them.")
        dataclasses.replace(default, **self.settings)
        for name in "minutes", "seed":
            if (value := getattr(self, name)) is not None:
                check_number(name, value, *RANGES[name])


def new_plan(script: Script, request: Request) -> Plan:
    recipe = request.recipe or script.default_recipe
    seed = secrets.randbelow(1_000_000) if request.seed is None else int(request.seed)
    given, assets, start_model = request.settings, request.assets, None
    if request.model is not None:
        bird = choose_bird(request.model, assets, given.get("gap"), given.get("sky"))
        if bird.model.is_foreign:
            raise UserError(f"{bird.model.path} is another project's model, which plays but cannot be trained further.")
        vision, reason = dataclasses.asdict(bird.model.vision), f"Training from {bird.model.path} keeps its network"
        _refuse_differences(given, vision, f"{reason} and its frames")
        if "pooled" in given:
            raise UserError(f"{reason}. Leave out --pooled and --no-pooled.")
        given, assets, start_model = given | vision | {"gap": bird.gap}, bird.assets, str(bird.model.path.resolve())
    settings = dataclasses.asdict(dataclasses.replace(script.recipes[recipe], **given))
    plan = Plan(recipe, settings, seed, start_model=start_model, keeps_network=start_model is not None)
    return _with_art(plan, assets)


def resumed_plan(plan: Plan, request: Request) -> Plan:
    given = request.settings | {"recipe": request.recipe, "seed": request.seed, "frames": None}
    stored = plan.settings | {"recipe": plan.recipe, "seed": plan.seed}
    _refuse_differences(given, stored, "A resumed run keeps its settings")
    if request.model is not None and str(model_path(request.model).resolve()) != plan.start_model:
        raise UserError("A resumed run keeps its weights. Leave out --model, and name the run with --dir.")
    plan = dataclasses.replace(plan, settings=request.settings | plan.settings)  # the script may have new settings

    is_gone = plan.assets is not None and not Path(plan.assets).is_dir()
    if is_gone and request.assets is None:
        raise UserError(f"The run's art is no longer in {plan.assets}. Name its new place with --assets.")
    digest = plan.art_digest or (None if is_gone else load_sprites(plan.assets).digest)
    assets = request.assets or plan.assets
    if digest not in (None, load_sprites(assets).digest):
        raise UserError(
            f"A resumed run keeps its art, and {assets} holds other pictures. "
            "Name the run's own with --assets, or start a new run on these from its bird with --model."
        )
    return _with_art(plan, assets)


def with_budget(plan: Plan, request: Request, played: int = 0, seconds: float = 0) -> Plan:
    """A budget that is asked for replaces the whole of the earlier one."""
    frames, minutes = request.settings.get("frames"), request.minutes
    if frames is None and minutes is None:
        return plan
    if frames is not None and frames != plan.settings["frames"] and frames <= played:
        raise UserError(f"--frames counts from the run's first frame, and it has played {played:,}. Give more.")
    end_seconds = None if minutes is None else seconds + minutes * 60
    return dataclasses.replace(
        plan, settings=plan.settings | {"frames": int(frames or ENDLESS)}, end_seconds=end_seconds
    )


def settings_for(script: Script, plan: Plan) -> Any:
    """The script's settings for a plan, which an earlier script with other settings may have made."""
    recipe = script.recipes.get(plan.recipe, script.recipes[script.default_recipe])
    return dataclasses.replace(
        recipe, **{name: plan.settings[name] for name in field_names(recipe) if name in plan.settings}
    )


def bytes_needed(settings: dict[str, Any]) -> float:
    decisions = settings["frames"] / settings["frames_per_action"] * settings.get("memory_share", 1)
    transitions = min(settings["memory"], decisions)
    return BYTES_AT_START + transitions * BYTES_PER_TRANSITION + settings["batch"] * BYTES_PER_BATCH_ITEM


def check_memory(settings: dict[str, Any]) -> None:
    if (needed := bytes_needed(settings)) > (installed := psutil.virtual_memory().total):
        raise UserError(
            f"These settings need about {needed / 1e9:,.1f} GB of memory, and this machine has {installed / 1e9:,.1f}. "
            "Lower --memory or --batch."
        )


def _with_art(plan: Plan, assets: str | Path | None) -> Plan:
    if assets is None:
        return plan
    return dataclasses.replace(plan, assets=str(Path(assets).resolve()), art_digest=load_sprites(assets).digest)


def _refuse_differences(given: dict[str, Any], fixed: dict[str, Any], reason: str) -> None:
    for name, value in fixed.items():
        if given.get(name) not in (None, value):
            raise UserError(f"{reason}, and {flag_name(name)} is {value} there. Leave out that flag.")
