"""The command line. A mode's code is imported only once its flags are known to be right."""

import argparse
import dataclasses
import os
import pkgutil
import sys
from collections.abc import Callable
from pathlib import Path
from typing import NoReturn

from game.sprites import AssetError, load_sprites
from qlab.algorithm import Algorithm
from qlab.errors import UserError, require_extra
from qlab.old_frames import OLD_FRAME_STYLES
from qlab.options import field_names, flag_name

# Each mode's function, and the flags that it takes besides those of every mode. Train also takes each setting.
EVERY_MODE = {"mode", "seed", "headless", "assets"}
MODES = {
    "Run": ("qlab.run_command:run", {"model", "old_frames", "frames", "gap", "record"}),
    "Train": (
        "qlab.train_command:train",
        {"model", "recipe", "dir", "resume", "minutes", "verbose", "tensorboard"},
    ),
    "Eval": ("qlab.eval_command:measure", {"model", "old_frames", "gap", "games", "cap", "json"}),
    "Play": ("qlab.play_command:play", {"model", "old_frames", "frames", "gap", "race"}),
    "Report": ("qlab.report:report", {"dir"}),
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


def build_parser(algorithm: Algorithm) -> Parser:
    parser = Parser(
        usage="%(prog)s -m {Run,Train,Eval,Play,Report} [flags]",
        description="A deep Q-network that plays Flappy Bird from pixels. Run: watch a trained bird. Train: teach a "
        "new one. Eval: measure its skill. Play: fly yourself. Report: chart a training run.",
        allow_abbrev=False,
    )
    add = parser.add_argument
    add("-m", "--mode", required=True, type=str.capitalize, choices=MODES, metavar="MODE", help="in any letter case")
    add("--model", type=Path, metavar="FILE", help="a model or a run's folder (model.h5 here, or else the shipped one)")
    add("--old-frames", choices=OLD_FRAME_STYLES, help="how a model of the original script saw its frames (tried out)")
    add("--seed", type=within(int, 0, 2**32), metavar="N", help="the same seed gives the same games and weights")
    add("--assets", type=Path, metavar="DIR", help="a folder with your own six sprites")
    add("--headless", action="store_true", help="open no window")

    parser.add_argument_group("Run").add_argument("--record", type=Path, metavar="FILE.gif", help="record the flight")

    add = parser.add_argument_group("Eval").add_argument
    add("--games", type=within(int, 1, 100_000), metavar="N", help="fresh games to play (32)")
    add("--cap", type=within(int, 1, 10**9), metavar="N", help="pipes after which a game is stopped (200)")
    add("--json", action="store_true", help="print one JSON object")

    parser.add_argument_group("Play").add_argument("--race", action="store_true", help="race against the network")

    add = parser.add_argument_group("Train and Report").add_argument
    add("--recipe", type=str.lower, choices=algorithm.recipes, help="the set of settings to start from (fast)")
    add("--dir", type=Path, nargs="+", action="extend", help="the run's folder (a new one, or the newest, under runs/)")
    add("--resume", action="store_true", help="go on with a run")
    add("--minutes", type=within(float, 0.001, 10**7), metavar="M", help="a budget of wall time for this command")
    add("--verbose", action="store_true", help="print a line for each decision")
    add("--tensorboard", action="store_true", help="also write the metrics for TensorBoard")

    add = parser.add_argument_group(
        "Settings of the recipe",
        "The values shown are those of `fast`. --frames also ends Run and Play, and --gap holds for Eval too. "
        "The other flags follow the algorithm, and may change with it.",
    ).add_argument
    for field in dataclasses.fields(algorithm.Settings):
        kind, meaning = type(field.default), f"{field.metadata['help']} ({field.default})"
        if kind is bool:
            add(flag_name(field.name), action=argparse.BooleanOptionalAction, help=meaning)
        else:
            add(flag_name(field.name), type=within(kind, *field.metadata["range"]), metavar="N", help=meaning)
    return parser


def parse(algorithm: Algorithm) -> argparse.Namespace:
    args = build_parser(algorithm).parse_args()
    allowed = EVERY_MODE | MODES[args.mode][1] | set(field_names(algorithm.Settings) if args.mode == "Train" else ())
    for name, value in vars(args).items():
        if value is not None and value is not False and name not in allowed:
            raise UserError(f"{flag_name(name)} does not apply to -m {args.mode}. Leave it out, or see --help.")
    if args.mode == "Train" and args.dir:
        if len(args.dir) > 1:
            raise UserError("Train takes one --dir. Put quotes around a name with spaces.")
        args.dir = args.dir[0]
    if args.assets:
        load_sprites(args.assets)
    if args.mode == "Report":
        require_extra("matplotlib", "report")
    return args


def main(algorithm: Algorithm) -> None:
    try:
        args = parse(algorithm)
        pkgutil.resolve_name(MODES[args.mode][0])(args, algorithm)
    except (UserError, AssetError) as error:
        print(f"Error: {error}", file=sys.stderr)
        sys.exit(2)
    except KeyboardInterrupt:
        sys.exit(130)
    except BrokenPipeError:  # as in `--verbose | head`; Python would meet it again when it flushes at exit
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        sys.exit(1)
