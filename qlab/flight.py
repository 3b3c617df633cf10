"""An agent playing one game after another, a frame at a time, for people to watch."""

from __future__ import annotations

from collections import deque
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
import scipy

from game.frames import FRAME_SIZE
from game.rules import FRAMES_PER_SECOND, GAP
from game.wrapped_flappy_bird import ACTIONS, GameState
from qlab.backend import tf

if TYPE_CHECKING:
    from qlearn import Agent, State

SECONDS_REMEMBERED = 5


class Flight:
    def __init__(self, agent: Agent, seed: int | None, assets: str | Path | None, gap: int = GAP) -> None:
        self.agent = agent
        self.game = GameState(seed, assets, observation="small", gap=gap, smooth=agent.design.smooth)
        self.frames = self.best_score = 0
        self.best_q_values: deque[float] = deque(maxlen=SECONDS_REMEMBERED * FRAMES_PER_SECOND)
        agent.reset()
        self.action = agent.act(self.game.observe())

    def step(self) -> int | None:
        """Play one frame. If the bird died in it, return the score of that game."""
        frame, _, died = self.game.frame_step(ACTIONS[self.action])
        if died:
            self.agent.reset()
        self.action = self.agent.act(frame)
        self.frames += 1
        self.best_score = max(self.best_score, self.game.last_scene.score)
        self.best_q_values.append(float(self.agent.latest_q_values.max()))
        return self.game.last_scene.score if died else None

    def picture(self) -> np.ndarray:
        return self.game.sprites.draw(self.game.scene)


class Sight(NamedTuple):
    frames: np.ndarray  # the network's input, 80 x 80 x 4, from 0 to 1
    saliency: np.ndarray  # 80 x 80


class Saliency:
    """How much each pixel sways the choice: its brightness times the gradient of Q(flap) - Q(wait)."""

    def __init__(self, agent: Agent) -> None:
        def look(states: Any) -> Any:
            inputs = agent.inputs(states)
            with tf.GradientTape() as tape:
                tape.watch(inputs)
                q_values = agent.network(inputs)
                preference = q_values[:, 1] - q_values[:, 0]
            sway = tf.abs(inputs * tape.gradient(preference, inputs))
            return inputs[0] / agent.design.pixel_scale, tf.reduce_sum(sway[0], axis=-1)

        states = tf.TensorSpec((1, None, FRAME_SIZE, FRAME_SIZE), tf.uint8)
        self.look = tf.function(look, autograph=False).get_concrete_function(states)
        self.state: State = ()

    def __call__(self, state: State) -> Sight:
        if state is not self.state:
            frames, sway = self.look(tf.constant(np.array([state])))
            self.state, self.sight = state, Sight(frames.numpy(), scipy.ndimage.gaussian_filter(sway.numpy(), 1.2))
        return self.sight
