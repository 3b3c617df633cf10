"""What a comparison asks for: its arms, each checked and spelled out in full before anything trains."""

import dataclasses
import difflib
import hashlib
import itertools
import json
import math
import re
import sys
import traceback
import types
from collections.abc import Iterable, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

from game.sprites import AssetError
from qlab.commands import planning
from qlab.errors import UserError, require_extra
from qlab.options import ENDLESS, flag_name
from qlab.protocols import Script
from qlab.storage.comparison import digest
from qlab.storage.run_folder import Plan

MOST_RUNS = 500
NAMES = ("recipe", "script", "model", "assets")
BESIDES_SETTINGS = (*NAMES, "minutes", "tensorboard")
TRUTH_VALUES = {"true": True, "false": False}

type Keywords = dict[str, Any]


@dataclasses.dataclass(frozen=True)
class Order:
    """How to train the runs of one arm."""

    name: str
    source: bytes  # of its script
    keywords: Keywords  # for `train`
    plan: Plan  # what those come to, apart from the seed
    fingerprint: str  # of all that decides what is learned

    def folder_name(self) -> str:
        """The same on every system, and never the same for two arms."""
        return (re.sub(r"[^A-Za-z0-9_=.]+", "-", self.name).strip("-.")[:40] or "arm") + "-" + self.fingerprint


def parse_vary(flags: Iterable[str]) -> dict[str, list[str]]:
    vary: dict[str, list[str]] = {}
    for flag in flags:
        name, _, values = (part.strip() for part in flag.partition("="))
        vary.setdefault(name, []).extend(value.strip() for value in values.split(","))
        if not name or "" in vary[name]:
            raise UserError(f"--vary takes a name and its values, as in --vary discount=0.8,0.97, not {flag!r:.60}.")
    return vary


def _check_size(arms: int, seeds: int) -> None:
    if arms * seeds > MOST_RUNS:
        raise UserError(
            f"{arms:,} arms on {seeds:,} seeds are {arms * seeds:,} runs, and {MOST_RUNS} is the most. "
            "Vary fewer values at once, or give fewer --seeds."
        )


def multiply(
    vary: Mapping[str, Any], named: Mapping[str, Mapping[str, Any]], shared: Keywords, seeds: int
) -> dict[str, Keywords]:
    """Each named arm with each combination of the varied values, by its name."""
    if not isinstance(vary, Mapping) or not all(isinstance(arm, Mapping) for arm in named.values()):
        raise UserError('Give {"discount": [0.8, 0.97]} to vary a setting, or arms={"a name": {"discount": 0.8}, ...}.')
    choices: dict[str, list[Any]] = {}
    for name, values in vary.items():
        if isinstance(values, str) or not isinstance(values, Iterable) or not (values := list(values)):
            raise UserError(f"{name} needs a list of values to try, as in {{'discount': [0.8, 0.97]}}.")
        choices.setdefault(_keyword(name), []).extend(values)
    if not choices and not named:
        raise UserError("Compare needs something to vary, as in --vary discount=0.8,0.97.")
    named = {name: {_keyword(key): value for key, value in arm.items()} for name, arm in named.items()}
    if twice := choices.keys() & set(shared).union(*named.values()):
        raise UserError(f"{flag_name(min(twice))} is both given and varied. Leave out one of the two.")
    _check_size(math.prod(map(len, choices.values())) * max(len(named), 1), seeds)

    in_names = [name for name, values in choices.items() if len(values) > 1] or ([] if named else list(choices))
    arms = {}
    for (title, own), *values in itertools.product(named.items() or [("", {})], *choices.values()):
        chosen = dict(zip(choices, values, strict=True))
        name = ", ".join(filter(None, [str(title), *(f"{key}={chosen[key]}" for key in in_names)]))
        if name in arms:
            raise UserError(f"The arm {name} is asked for twice. Leave out one.")
        arms[name] = {**shared, **own, **chosen}
    return arms


def make_orders(arms: Mapping[str, Keywords], own_script: Path) -> list[Order]:
    scripts: dict[Path, tuple[bytes, Script]] = {}
    orders: dict[str, Order] = {}
    for name, keywords in arms.items():
        path = Path(str(keywords.get("script") or own_script))
        if path not in scripts:
            scripts[path] = (source := _read_script(path)), load_script(path, source)
        try:
            order = _order(name, *scripts[path], keywords)
        except (UserError, AssetError) as error:
            raise UserError(f"In the arm {name}: {error}") from None
        if twin := orders.get(order.fingerprint):
            raise UserError(f"The arms {twin.name} and {name} are the same in script and settings. Change or drop one.")
        orders[order.fingerprint] = order
    return list(orders.values())


def load_script(path: Path, source: bytes) -> Script:
    """Run a copy of `qlearn.py` as a module. An import could give an earlier edit of it, from a cache."""
    module = types.ModuleType("script_" + hashlib.sha256(source).hexdigest())
    module.__file__ = str(path)
    sys.modules[module.__name__] = module  # dataclasses look for their module there
    try:
        exec(compile(source, path, "exec"), vars(module))
    except (Exception, SystemExit) as error:
        raise UserError(f"{path} cannot be loaded: {describe(error, path)}. Mend it, or name another script.") from None
    with suppress(AttributeError):
        return module.main.__self__.script
    raise UserError(f"{path} is not a copy of qlearn.py: it lacks the `main` at the end of that file.")


def describe(error: BaseException, script: Path) -> str:
    """An error in one line, with the line of the script that it came from."""
    lines = [frame.lineno for frame in traceback.extract_tb(error.__traceback__) if frame.filename == str(script)]
    return f"{type(error).__name__}: {' '.join(str(error).split()):.300}" + (f" (line {lines[-1]})" if lines else "")


def _read_script(path: Path) -> bytes:
    try:
        return path.read_bytes()
    except OSError as error:
        raise UserError(f"Cannot read the script {path}: {error.strerror}. Name a copy of qlearn.py.") from None


def _keyword(name: str) -> str:
    return str(name).lstrip("-").replace("-", "_")


def _from_text(value: Any) -> Any:
    """What was typed, as the number or truth value that it spells."""
    if not isinstance(value, str):
        return value
    for kind in int, float:
        with suppress(ValueError):
            return kind(value)
    return TRUTH_VALUES.get(value.lower(), value)


def _means_none(key: str, value: Any) -> bool:
    """As in `--vary model=none,shipped`."""
    return key in ("model", "assets") and value == "none"


def _order(name: str, source: bytes, script: Script, asked: Keywords) -> Order:
    defaults = vars(script.recipes[script.default_recipe])
    texts = [*NAMES, *(key for key, default in defaults.items() if isinstance(default, str))]
    keywords = {key: value if key in texts else _from_text(value) for key, value in asked.items() if key != "script"}
    keywords = {key: value for key, value in keywords.items() if not (value is None or _means_none(key, value))}
    known = [*defaults, *BESIDES_SETTINGS]
    for key in keywords.keys() - known:
        likely = "".join(f" Did you mean {each}?" for each in difflib.get_close_matches(key, known, 1))
        cure = " Give --seeds for how many, and --seed for the first." if key == "seed" else likely
        raise UserError(f"{script.path.name} has no setting {key}.{cure or ' --help lists them.'}")
    settings = {key: value for key, value in keywords.items() if key not in BESIDES_SETTINGS}
    recipe, minutes, model, assets = map(keywords.get, ("recipe", "minutes", "model", "assets"))
    request = planning.Request(settings, recipe, minutes, 0, model, assets)
    request.check(script)
    plan = planning.with_budget(planning.new_plan(script, request), request)
    if plan.settings["frames"] >= ENDLESS and plan.end_seconds is None:
        raise UserError(f"The recipe {plan.recipe} has no end. Give it one with --frames or --minutes.")
    planning.check_memory(plan.settings)
    if keywords.get("tensorboard"):
        require_extra("tensorboard", "tensorboard")

    start = plan.start_model and digest(Path(plan.start_model))
    decided = json.dumps([plan.recipe, plan.settings, plan.end_seconds, plan.art_digest, start], sort_keys=True)
    return Order(name, source, keywords, plan, hashlib.sha256(source + decided.encode()).hexdigest()[:8])
