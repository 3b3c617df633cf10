"""`-m Eval`: measure a model's skill."""

import json
import statistics
from argparse import Namespace

from tqdm import tqdm

from game.rules import GAP
from qlab.algorithm import Algorithm
from qlab.backend import load_in_background
from qlab.evaluation import fresh_games, play_games
from qlab.model_file import read_model
from qlab.old_frames import make_agent

GAMES, CAP = 32, 200


def measure(args: Namespace, algorithm: Algorithm) -> None:
    model = read_model(args.model, algorithm.Design)
    agent = load_in_background(lambda: make_agent(model, algorithm.Agent, args.old_frames, args.assets))
    count, cap, seed = args.games or GAMES, args.cap or CAP, args.seed or 0
    games = fresh_games(count, seed, args.assets, args.gap or GAP, agent.design.smooth)

    with tqdm(total=count * cap, unit="pipe", leave=False, mininterval=0.5) as bar:
        for tally in play_games(agent, games, cap):
            bar.total = (count - len(tally.scores)) * cap + sum(tally.scores.values())  # a death shortens the job
            bar.update(tally.pipes - bar.n)

    scores = [tally.scores[number] for number in range(count)]
    if args.json:
        result = {"games": count, "pipes": tally.pipes, "deaths": tally.deaths, "skill": tally.skill, "scores": scores}
        print(json.dumps(result | {"cap": cap, "seed": seed, "model": str(model.path)}))
    else:
        print(f"{model.path}: skill {tally}")
        print(f"Scores of {count:,} games, each stopped at {cap:,}: ", end="")
        print(f"lowest {min(scores)}, median {statistics.median(scores):g}, highest {max(scores)}")
