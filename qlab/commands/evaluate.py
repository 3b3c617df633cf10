"""`-m Eval` and `qlearn.evaluate`: measure a bird's skill."""

import json
import math
import statistics
import sys
from argparse import Namespace
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from tqdm import tqdm

from qlab.backend import in_background
from qlab.commands.birds import Bird, choose_bird, wake
from qlab.evaluation import SIDE_BY_SIDE, InHalves, Tally, fresh_games, play_games
from qlab.options import RANGES, check_number
from qlab.protocols import Script

GAMES, CAP = 32, 200


def evaluate_command(args: Namespace, script: Script) -> None:
    bird = choose_bird(args.model, args.assets, args.gap, args.sky)
    print(bird.description, file=sys.stderr if args.json else sys.stdout, flush=True)
    games, cap, seed = args.games or GAMES, args.cap or CAP, args.seed or 0
    tally = _measure(script, bird, games, cap, seed, args.old_frames)
    if args.json:
        low, high = tally.range
        result = {name: getattr(tally, name) for name in ("pipes", "deaths", "skill", "scores")}
        result |= {"skill_low": low, "skill_high": None if math.isinf(high) else high, "cap": cap, "seed": seed}
        world = {"gap": bird.gap, "assets": bird.assets and str(bird.assets)}
        print(json.dumps({"games": games, **result, "model": str(bird.model.path), **world}))
    else:
        print(f"{bird.model.path}: skill {tally}")
        print(f"Scores of {games:,} games, each stopped at {cap:,}: ", end="")
        print(f"lowest {min(tally.scores)}, median {statistics.median(tally.scores):g}, highest {max(tally.scores)}")


def evaluate(
    script: Script,
    model: str | Path | None = None,
    *,
    games: int = GAMES,
    cap: int = CAP,
    seed: int = 0,
    assets: str | Path | None = None,
    gap: int | None = None,
    sky: bool | None = None,
    old_frames: str | None = None,
) -> Tally:
    games, cap, seed = (
        check_number(name, value, *RANGES[name]) for name, value in {"games": games, "cap": cap, "seed": seed}.items()
    )
    bird = choose_bird(model, assets, gap, sky)
    if model is None:
        print(bird.description)
    return _measure(script, bird, games, cap, seed, old_frames)


def _measure(script: Script, bird: Bird, games: int, cap: int, seed: int, old_frames: str | None) -> Tally:
    agent = in_background(lambda: wake(bird, script, old_frames))
    fresh = fresh_games(games, seed, agent.vision, bird.assets, bird.gap)
    with (
        ThreadPoolExecutor(2) as pool,
        tqdm(total=games * cap, unit="pipe", leave=False, mininterval=0.5, delay=1) as bar,
    ):
        for tally in play_games(InHalves(agent, pool), fresh, cap, 2 * SIDE_BY_SIDE):
            bar.update(tally.pipes - bar.n)
    return tally
