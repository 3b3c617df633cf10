"""The command line. A mode's code is imported only once its flags are known to be right."""

import argparse
import dataclasses
import io
import pkgutil
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any, NoReturn

from game.sprites import AssetError, load_sprites
from qlab import backend
from qlab.commands.frame_trial import OLD_FRAME_STYLES
from qlab.errors import UserError
from qlab.options import RANGES, field_names, flag_name
from qlab.protocols import Script
from qlab.training.stopping import discard_output

# Each mode's function, and the flags that it takes besides those of every mode.
EVERY_MODE = {"mode", "seed", "headless", "assets"}
BIRD = {"model", "old_frames", "gap", "sky"}
TRAINING = {"model", "recipe", "minutes", "assets"}  # and each setting
MODES = {
    "Run": ("run:run", BIRD | {"frames", "record", "snapshots"}),
    "Train": ("train:train_command", TRAINING | {"dir", "resume", "verbose", "tensorboard"}),
    "Eval": ("evaluate:evaluate_command", BIRD | {"games", "cap", "json"}),
    "Prove": ("prove:prove", BIRD | {"minutes", "record", "json"}),
    "Play": ("play:play", BIRD | {"frames", "race"}),
    "Report": ("report:report", {"dir"}),
    "Compare": ("compare:compare_command", TRAINING | {"dir", "vary", "seeds", "jobs", "games", "cap"}),
}


class Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise UserError(f"{message}. See --help.")


def within(kind: type, low: float, high: float) -> Callable[[str], float]:
    def number(text: str) -> float:
        value: float = kind(text)
        if not low <= value <= high:
            raise argparse.ArgumentTypeError(f"must be from {low:,} to {high:,}, not {text}")
        return value

    return number


def path(text: str) -> Path:
    if not text:  # which `Path` would take for the working directory
        raise argparse.ArgumentTypeError("is empty, and must name a file or a folder")
    return Path(text).expanduser()  # Windows's shells leave "~" as it is


def build_parser(script: Script) -> Parser:
    parser = Parser(
        usage=f"%(prog)s -m {{{','.join(MODES)}}} [flags]",
        description="A deep Q-network that plays Flappy Bird from pixels. Run: watch a trained bird. Train: teach a "
        "new one. Eval: measure its skill. Prove: find how it dies, or that it cannot. Play: fly yourself. "
        "Report: chart a run. Compare: try an idea.",
        allow_abbrev=False,
    )

    def number(group: Any, name: str, meaning: str) -> None:
        group.add_argument(flag_name(name), type=within(*RANGES[name]), metavar="N", help=meaning)

    add = parser.add_argument
    add("-m", "--mode", required=True, type=str.capitalize, choices=MODES, metavar="MODE", help="in any letter case")
    meaning = "a model, a run's folder, or `shipped` (your newest bird, else the shipped one); Run takes several"
    add("--model", type=path, action="append", metavar="FILE", help=meaning)
    add("--old-frames", choices=OLD_FRAME_STYLES, metavar="STYLE", help="how another project's model saw (tried out)")
    number(parser, "seed", "the same seed gives the same games and weights")
    add("--assets", type=path, metavar="DIR", help="a folder with your own sprites")
    add("--headless", action="store_true", help="open no window")

    add = parser.add_argument_group("Run").add_argument
    add("--snapshots", action="store_true", help="fly a run's snapshots together, from its first flaps to its end")
    add("--record", type=path, metavar="FILE.gif", help="record the flight, or the death that Prove finds")

    group = parser.add_argument_group("Eval and Compare")
    number(group, "games", "fresh games to play (32 in Eval)")
    number(group, "cap", "pipes after which a game is stopped (200 in Eval)")
    group.add_argument("--json", action="store_true", help="print one JSON object (Eval and Prove)")

    parser.add_argument_group("Play").add_argument("--race", action="store_true", help="race against the network")

    group = parser.add_argument_group("Compare")
    meaning = "the arms: values of a setting, or of recipe, script, assets or model; may be given again"
    group.add_argument("--vary", action="append", metavar="NAME=A,B", help=meaning)
    number(group, "seeds", "runs of each arm (3)")
    number(group, "jobs", "runs at once (one for each core)")

    add = (group := parser.add_argument_group("Train, Compare and Report")).add_argument
    add(
        "--recipe", type=str.lower, choices=script.recipes, help=f"the settings to start from ({script.default_recipe})"
    )
    add("--dir", type=path, nargs="+", action="extend", help="the run's folder (a new one, or the newest, under runs/)")
    add("--resume", action="store_true", help="go on with a run")
    number(group, "minutes", "a budget of wall time for this command (Prove too)")
    add("--verbose", action="store_true", help="print a line for each decision")
    add("--tensorboard", action="store_true", help="also write the metrics for TensorBoard")

    add = parser.add_argument_group(
        "Settings of the recipe",
        f"The values shown are those of `{script.default_recipe}`. --frames also ends Run and Play, and --gap and "
        "--sky hold wherever a bird flies. The other flags follow the algorithm, and may change with it.",
    ).add_argument
    for field in dataclasses.fields(recipe := script.recipes[script.default_recipe]):
        kind = type(field.default)
        meaning = f"{field.metadata.get('help', '')} ({getattr(recipe, field.name)})".replace("%", "%%")
        if kind is bool:
            add(flag_name(field.name), action=argparse.BooleanOptionalAction, help=meaning)
        else:
            parse = within(kind, *field.metadata["range"]) if "range" in field.metadata else kind
            add(flag_name(field.name), type=parse, metavar="N", help=meaning)
    return parser


def parse(script: Script) -> argparse.Namespace:
    parser = build_parser(script)
    args = parser.parse_args()
    allowed = EVERY_MODE | MODES[args.mode][1]
    if allowed >= TRAINING:
        allowed |= (settings := set(field_names(script.recipes[script.default_recipe])))
    for name, value in vars(args).items():
        if value != parser.get_default(name) and name not in allowed:
            flag = flag_name(f"no_{name}" if value is False else name)
            raise UserError(f"{flag} does not apply to -m {args.mode}. Leave it out, or see --help.")
    for name, takes_several in ("model", "Run"), ("dir", "Report"):
        if (values := getattr(args, name)) and args.mode != takes_several:
            if len(values) > 1:
                raise UserError(f"{args.mode} takes one --{name}. Put quotes around a name with spaces.")
            setattr(args, name, values[0])
    if allowed >= TRAINING:
        args.train = {name: value for name in TRAINING | settings if (value := getattr(args, name)) is not None}
    if args.assets:
        load_sprites(args.assets)
    return args


def main(script: Script) -> None:
    for stream in sys.stdout, sys.stderr:
        if isinstance(stream, io.TextIOWrapper):  # on Windows a pipe would take only the local code page
            stream.reconfigure(encoding="utf-8", errors="backslashreplace")
    try:
        args = parse(script)
        backend.skips_unused = args.mode not in ("Report", "Compare")
        pkgutil.resolve_name(f"qlab.commands.{MODES[args.mode][0]}")(args, script)
    except KeyboardInterrupt:
        sys.exit(130)
    except BrokenPipeError:
        discard_output()
        sys.exit(1)
    except (UserError, AssetError, OSError) as error:
        print(f"Error: {error}", file=sys.stderr)
        sys.exit(2)
