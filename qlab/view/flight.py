"""An agent playing one game after another, a frame at a time, for people to watch."""

import random
from collections import deque
from collections.abc import Iterable
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import scipy

from game.frames import FRAME_SIZE
from game.rules import FRAMES_PER_SECOND, GAP
from game.sprites import Sprites
from game.wrapped_flappy_bird import GameState
from qlab.backend import at_least_two, tf
from qlab.protocols import Agent, State
from qlab.vision import STACK

SECONDS_REMEMBERED = 5
type Art = str | Path | Sprites | None


class Decision(NamedTuple):
    age: int  # of the scene that it was made in
    state: State
    q_values: np.ndarray
    action: int
    is_random: bool


class Flight:
    """It keeps the bird's state itself, so that one agent can fly many birds."""

    decision: Decision  # the latest

    def __init__(self, agent: Agent, seed: int | None, assets: Art, gap: int = GAP) -> None:
        self.agent = agent
        self.game = GameState(seed, assets, False, "small", gap, agent.vision.smooth, agent.vision.sky)
        self.frames = self.best_score = 0
        self.best_q_values: deque[float] = deque(maxlen=SECONDS_REMEMBERED * FRAMES_PER_SECOND)
        decide([self])

    @property
    def state(self) -> State:
        return self.decision.state

    def step(self) -> int | None:
        """Play one frame. If the bird died in it, return the score of that game."""
        died = self.move()
        decide([self])
        self.best_q_values.append(float(self.decision.q_values.max()))
        return self.game.last_scene.score if died else None

    def move(self) -> bool:
        """Play a frame by the latest decision, and say whether the bird died. `decide` has to follow."""
        _, died = self.game.blind_step(flap=self.is_deciding() and self.decision.action == 1)
        self.frames += 1
        self.best_score = max(self.best_score, self.game.last_scene.score)
        return died

    def is_deciding(self) -> bool:
        return self.game.scene.age % self.agent.vision.frames_per_action == 0

    def look(self) -> State:
        return self.agent.see(self.state if self.game.scene.age else (), self.game.observe())

    def picture(self) -> np.ndarray:
        return self.game.sprites.draw(self.game.scene)


def decide(flights: Iterable[Flight], epsilon: float = 0, chance: random.Random | None = None) -> None:
    """Make the decisions that are due, with one call of each network for all of its birds."""
    by_agent: dict[int, list[Flight]] = {}
    for flight in filter(Flight.is_deciding, flights):
        by_agent.setdefault(id(flight.agent), []).append(flight)
    for group in by_agent.values():
        states = [flight.look() for flight in group]
        for flight, state, q_values in zip(group, states, group[0].agent.q_values(states), strict=True):
            action, is_random = int(q_values.argmax()), False
            if chance and chance.random() < epsilon:
                action, is_random = chance.randrange(len(q_values)), True
            flight.decision = Decision(flight.game.scene.age, state, q_values, action, is_random)


class Sight(NamedTuple):
    frames: np.ndarray  # the network's input, 80 x 80 x 4, from 0 to 1
    saliency: np.ndarray  # 80 x 80


class Saliency:
    """How much each pixel sways the choice: its brightness times the gradient of Q(flap) - Q(wait)."""

    def __init__(self, agent: Agent) -> None:
        def sway(inputs: Any) -> Any:
            with tf.GradientTape() as tape:
                tape.watch(inputs)
                q_values = agent.network(inputs)
                preference = q_values[:, 1] - q_values[:, 0]
            return tf.reduce_sum(tf.abs(inputs * tape.gradient(preference, inputs))[0], axis=-1)

        inputs = tf.TensorSpec((None, FRAME_SIZE, FRAME_SIZE, STACK))
        self.sway = tf.function(sway, autograph=False).get_concrete_function(inputs)
        self.vision = agent.vision
        self.state: State = ()

    def __call__(self, state: State) -> Sight:
        if state is not self.state:
            inputs = self.vision.inputs(at_least_two([state]))
            saliency = scipy.ndimage.gaussian_filter(self.sway(tf.constant(inputs)).numpy(), 1.2)
            self.state, self.sight = state, Sight(inputs[0] / self.vision.pixel_scale, saliency)
        return self.sight
