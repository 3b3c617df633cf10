"""An agent playing one game after another, a frame at a time, for people to watch."""

from __future__ import annotations

from collections import deque
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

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


class Saliency:
    """How much each pixel sways the choice: the gradient of Q(flap) - Q(wait), summed over the four frames."""

    def __init__(self, agent: Agent) -> None:
        def gradient(states: Any) -> Any:
            inputs = agent.inputs(states)
            with tf.GradientTape() as tape:
                tape.watch(inputs)
                q_values = agent.network(inputs)
                preference = q_values[:, 1] - q_values[:, 0]
            return tf.reduce_sum(tf.abs(tape.gradient(preference, inputs)), axis=-1)

        states = tf.TensorSpec((1, None, FRAME_SIZE, FRAME_SIZE), tf.uint8)
        self.gradient = tf.function(gradient, autograph=False).get_concrete_function(states)
        self.state: State = ()
        self.map = np.zeros((FRAME_SIZE, FRAME_SIZE))

    def __call__(self, state: State) -> np.ndarray:
        if state is not self.state:
            self.state, self.map = state, self.gradient(tf.constant(np.array([state]))).numpy()[0]
        return self.map
