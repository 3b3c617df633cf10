"""Stable-Baselines3's DQN on our game. It prints a JSON line for each snapshot, and stops at skill 100."""

import argparse
import json
import sys
import time
from collections.abc import Sequence
from types import SimpleNamespace
from typing import Any

import gymnasium
import numpy as np

from bench.common import measure_skill
from qlab import STARTED
from qlearn import STACK, State, next_state

sys.modules["tensorboard"] = None  # type: ignore[assignment]  # or the peer would pay for loading TensorFlow
import torch
from stable_baselines3 import DQN
from stable_baselines3.common.vec_env import DummyVecEnv

STEPS, SNAPSHOT_SECONDS, GOAL = 5_000_000, 15, 100
HOPELESS_DEATHS = 100  # the goal allows 16, so measuring on would only make the benchmark longer
SHARED = {"buffer_size": 50_000, "exploration_fraction": 0.01, "exploration_final_eps": 0.01}
PEERS: dict[str, dict[str, Any]] = {
    "stock": {
        "games": 1,
        "frames_per_action": 1,
        "learning_starts": 3_200,
        "target_update_interval": 1_000,
        "exploration_initial_eps": 0.1,
    },
    "tuned": {
        "games": 8,
        "frames_per_action": 3,
        "learning_rate": lambda left: float(np.interp((1 - left) * STEPS, (0, 40_000), (5e-4, 5e-5))),
        "gamma": 0.9,
        "n_steps": 3,
        "learning_starts": 2_000,
        "train_freq": 1,
        "target_update_interval": 400,
        "exploration_initial_eps": 0.15,
        "policy_kwargs": {"optimizer_kwargs": {"fused": True}},
    },
}


class PeerAgent:
    """Lets the peer be measured by the same code as our agent."""

    def __init__(self, model: DQN, frames_per_action: int) -> None:
        self.model = model
        self.design = SimpleNamespace(frames_per_action=frames_per_action, smooth=True)
        self.see = next_state

    def q_values(self, states: Sequence[State]) -> np.ndarray:
        with torch.no_grad():  # Gymnasium stacks the oldest frame first
            return self.model.q_net(torch.from_numpy(np.array([state[::-1] for state in states]))).numpy()


def train_peer(settings: dict[str, Any], seed: int, limit: float) -> None:
    games, frames_per_action = settings.pop("games"), settings.pop("frames_per_action")

    def make_env() -> gymnasium.Env:
        env = gymnasium.make("game.env:FlappyBirdPixels-v0", frames_per_action=frames_per_action)
        return gymnasium.wrappers.FrameStackObservation(env, STACK)

    model = DQN("CnnPolicy", DummyVecEnv([make_env] * games), seed=seed, **SHARED, **settings)
    model.policy.to(memory_format=torch.channels_last)  # about a fifth faster on a processor
    clock_zero, due = STARTED, SNAPSHOT_SECONDS

    def go_on(*_: object) -> bool:
        nonlocal clock_zero, due
        if (seconds := time.monotonic() - clock_zero) < due:
            return True
        tally = measure_skill(PeerAgent(model, frames_per_action), enough_deaths=HOPELESS_DEATHS)
        print(json.dumps({"seconds": round(seconds, 1), "pipes": tally.pipes, "deaths": tally.deaths}), flush=True)
        clock_zero, due = time.monotonic() - seconds, due + SNAPSHOT_SECONDS  # measuring is not counted
        return tally.skill < GOAL and seconds < limit

    model.learn(STEPS, callback=go_on)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("peer", choices=PEERS)
    parser.add_argument("seed", type=int)
    parser.add_argument("limit", type=float, help="in seconds")
    args = parser.parse_args()
    train_peer(PEERS[args.peer], args.seed, args.limit)
