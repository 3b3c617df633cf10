"""Stable-Baselines3 on our game. It prints a JSON line for each snapshot, and stops at skill 100 or the limit.

"stock" is its DQN with few changes. "dqn" and "ppo" are tuned for this benchmark through settings, a features
extractor, an optimiser and a wrapper. All three keep the library's own training loop and loss, and none rewinds.
"""

import time

STARTED = time.time()  # before the libraries load

import argparse
import json
import math
import sys
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import gymnasium
import numpy as np

from bench.common import GOAL, measure_skill
from game.env import FlappyBirdEnv
from game.frames import FRAME_SIZE
from game.rules import BIRD_SIZE, GROUND_Y, SCREEN_SIZE
from qlab.protocols import State
from qlab.vision import STACK, Vision

sys.modules["tensorboard"] = None  # type: ignore[assignment]  # or the peer would pay for loading TensorFlow
import torch
from stable_baselines3 import DQN, PPO
from stable_baselines3.common.torch_layers import BaseFeaturesExtractor
from stable_baselines3.common.vec_env import DummyVecEnv, VecTransposeImage
from torch import nn
from torch.nn import functional

STEPS = 5_000_000  # more than any run takes; the library's schedules count in shares of it
SNAPSHOT_GROWTH = 1.08  # a snapshot waits for the end of an update, and must still come within a tenth
FRAMES_PER_ACTION, PIXEL_SCALE = 2, 1.5
CONVOLUTIONS = ((STACK, 32, 8, 4, 2), (32, 64, 4, 2, 1), (64, 64, 3, 1, 1))  # inputs, filters, size, stride, padding
PRECISION = torch.bfloat16 if torch.cpu.get_capabilities().get("avx512_bf16") else torch.float32


def next_state(state: State, frame: np.ndarray) -> State:
    return (frame, *state[:-1]) if state else (frame,) * STACK


def as_image(state: State) -> np.ndarray:
    """Channels last, as a processor's convolutions want them, and without the bright ground."""
    image = np.stack(state, axis=-1)
    image[:, GROUND_Y * FRAME_SIZE // SCREEN_SIZE[1] :] = 0
    return image


class RareFlaps(gymnasium.spaces.Discrete):
    """One random action in ten is a flap. At one in two, the bird hugs the ceiling."""

    def sample(self, *_: Any, **__: Any) -> np.int64:
        return np.int64(self.np_random.random() < 0.1)


class Practice(gymnasium.Wrapper):
    """Stacks frames, and takes up to twice `penalty` from the reward for each frame spent near a pipe's edge."""

    def __init__(self, penalty: float) -> None:
        super().__init__(FlappyBirdEnv(frames_per_action=FRAMES_PER_ACTION))
        self.observation_space = gymnasium.spaces.Box(0, 255, (FRAME_SIZE, FRAME_SIZE, STACK), np.uint8)
        self.action_space = RareFlaps(2)
        self.penalty = penalty * FRAMES_PER_ACTION
        self.state: State = ()

    def reset(self, **options: Any) -> tuple[np.ndarray, dict[str, Any]]:
        self.state = next_state((), self.env.reset(**options)[0])
        return as_image(self.state), {}

    def step(self, action: np.int64) -> tuple[np.ndarray, float, bool, bool, dict[str, Any]]:
        frame, reward, died, truncated, info = self.env.step(action)
        self.state, cost = next_state(self.state, frame), 0.0
        for x, top, bottom in info["pipes"]:
            if 5 <= x <= 91:
                room = min(info["bird_y"] - top, bottom - BIRD_SIZE[1] - info["bird_y"])
                cost += math.exp(-room / 6) if room >= 0 else min(1 - room / 30, 2)
        return as_image(self.state), float(reward) - self.penalty * cost, died, truncated, {}  # infos get deep-copied


class PooledNetwork(BaseFeaturesExtractor):
    """The paper's network. Its kernels are kept as matrices, since torch's Muon takes nothing else."""

    def __init__(self, space: gymnasium.Space) -> None:
        super().__init__(space, features_dim=512)
        shapes = [(filters, inputs * size**2) for inputs, filters, size, *_ in CONVOLUTIONS] + [(512, 5 * 5 * 64)]
        self.weights = nn.ParameterList(nn.init.kaiming_normal_(torch.empty(shape)) for shape in shapes)
        self.biases = nn.ParameterList(torch.zeros(outputs) for outputs, _ in shapes)

    def forward(self, images: torch.Tensor) -> torch.Tensor:
        first, *others = self.weights
        weights = [weight.to(PRECISION) for weight in (first * (PIXEL_SCALE / 255), *others)]  # fewer than the pixels
        biases = [bias.to(PRECISION) for bias in self.biases]
        x = images.to(PRECISION).permute(0, 3, 1, 2)
        for layer, (inputs, filters, size, stride, padding) in enumerate(CONVOLUTIONS):
            kernel = weights[layer].view(filters, size, size, inputs).permute(0, 3, 1, 2)
            x = functional.conv2d(x, kernel, biases[layer], stride, padding)
            x = (x if layer else functional.max_pool2d(x, 2)).relu()
        return functional.linear(x.permute(0, 2, 3, 1).flatten(1), weights[-1], biases[-1]).relu().float()


class AdamAndMuon(torch.optim.Adam):
    """Muon for the kernels, which come first. Adam for the rest, as Muon would take too long over the dense layer."""

    def __init__(self, parameters: Iterable[nn.Parameter], lr: float, muon_rate: float) -> None:
        weights = list(parameters)
        super().__init__(weights[len(CONVOLUTIONS) :], lr, fused=True)
        self.muon = torch.optim.Muon(weights[: len(CONVOLUTIONS)], weight_decay=0, momentum=0.9)
        self.ratio = muon_rate / lr

    def zero_grad(self) -> None:
        super().zero_grad()
        self.muon.zero_grad()

    def step(self) -> None:
        super().step()
        self.muon.param_groups[0]["lr"] = self.param_groups[0]["lr"] * self.ratio
        self.muon.step()


class PeerAgent:
    """Lets the peer be measured by the same code as our agent. `network` scores the actions for a batch of images."""

    def __init__(self, network: Any, frames_per_action: int, image: Callable[[State], np.ndarray] = as_image) -> None:
        self.network, self.image = network, image
        self.vision = Vision(frames_per_action=frames_per_action)

    def see(self, state: State, frame: np.ndarray) -> State:
        return next_state(state, frame)

    def q_values(self, states: Sequence[State]) -> np.ndarray:
        with torch.no_grad():
            return self.network(torch.from_numpy(np.array([self.image(state) for state in states]))).numpy()


def tuned(games: int, penalty: float, adam_rate: float, muon_rate: float, steps: int) -> dict[str, Any]:
    """What the tuned peers share. The rates fall to a tenth over the second half of `steps`, and stay there."""
    return {
        "env": VecTransposeImage(DummyVecEnv([lambda: Practice(penalty)] * games), skip=True),
        "learning_rate": lambda left: adam_rate * float(np.interp((1 - left) * STEPS, (steps / 2, steps), (1, 0.1))),
        "policy_kwargs": {
            "features_extractor_class": PooledNetwork,
            "net_arch": [],
            "normalize_images": False,
            "optimizer_class": AdamAndMuon,
            "optimizer_kwargs": {"muon_rate": muon_rate},
        },
        "device": "cpu",
    }


def stock(seed: int) -> tuple[DQN, PeerAgent]:
    def make_env() -> gymnasium.Env:
        return gymnasium.wrappers.FrameStackObservation(gymnasium.make("FlappyBirdPixels-v0"), STACK)

    model = DQN(
        "CnnPolicy",
        DummyVecEnv([make_env]),
        buffer_size=50_000,
        learning_starts=3_200,
        target_update_interval=1_000,
        exploration_fraction=0.01,
        exploration_initial_eps=0.1,
        exploration_final_eps=0.01,
        seed=seed,
    )
    model.policy.to(memory_format=torch.channels_last)  # about a fifth faster on a processor
    return model, PeerAgent(model.q_net, 1, lambda state: np.array(state[::-1]))  # Gymnasium stacks the oldest first


def dqn(seed: int) -> tuple[DQN, PeerAgent]:
    model = DQN(
        "CnnPolicy",
        **tuned(games=32, penalty=0.7, adam_rate=3e-4, muon_rate=0.02, steps=20_000),
        buffer_size=3_000,
        learning_starts=500,
        gamma=0.9,
        n_steps=3,
        train_freq=1,
        target_update_interval=96,  # three updates
        exploration_fraction=16_000 / STEPS,
        exploration_initial_eps=0.25,
        exploration_final_eps=0.01,
        seed=seed,
    )
    return model, PeerAgent(model.q_net, FRAMES_PER_ACTION)


def ppo(seed: int) -> tuple[PPO, PeerAgent]:
    shared = tuned(games=48, penalty=0.4, adam_rate=4e-4, muon_rate=0.035, steps=24_000)
    shared["policy_kwargs"]["ortho_init"] = False
    model = PPO(
        "CnnPolicy",
        **shared,
        n_steps=8,
        batch_size=128,
        n_epochs=1,
        gamma=0.85,
        gae_lambda=0.85,
        vf_coef=0.3,
        seed=seed,
    )
    head = model.policy.action_net
    with torch.no_grad():  # at first, one action in eight is a flap
        head.weight *= 0.01
        head.bias.copy_(torch.tensor([0.88, 0.12]).log())
    return model, PeerAgent(lambda images: head(model.policy.extract_features(images)), FRAMES_PER_ACTION)


PEERS = {"stock": stock, "dqn": dqn, "ppo": ppo}


def train_peer(name: str, seed: int, limit: float) -> None:
    model, agent = PEERS[name](seed)
    clock_zero, due = STARTED, 0.0

    def go_on(*_: object) -> bool:
        nonlocal clock_zero, due
        if (seconds := time.time() - clock_zero) < due:
            return True
        tally = measure_skill(agent)
        frames = model.num_timesteps * agent.vision.frames_per_action  # a death may cut a step short by a frame
        point = {"seconds": round(seconds, 2), "frames": frames, "pipes": tally.pipes, "deaths": tally.deaths}
        print(json.dumps(point), flush=True)
        clock_zero, due = time.time() - seconds, min(seconds * SNAPSHOT_GROWTH, limit)  # measuring is not counted
        return tally.skill < GOAL and seconds < limit

    model.learn(STEPS, callback=go_on, log_interval=None)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("peer", choices=PEERS)
    parser.add_argument("seed", type=int)
    parser.add_argument("limit", type=float, help="in seconds")
    args = parser.parse_args()
    train_peer(args.peer, args.seed, args.limit)
