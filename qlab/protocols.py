"""What this package needs of the script that uses it. It never imports that script, nor reaches inside a learner."""

from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple, Protocol

import numpy as np

from qlab.vision import Vision

type State = tuple[np.ndarray, ...]  # the last four 80 x 80 frames, newest first; empty before a game's first
type Tree = Any  # dicts, lists and tuples of arrays and plain values


class Agent(Protocol):
    network: Any  # a Keras model
    vision: Vision

    def see(self, state: State, frame: np.ndarray) -> State: ...

    def q_values(self, states: Sequence[State]) -> np.ndarray: ...


class Learner(Protocol):
    frames: int
    updates: int

    @property
    def agent(self) -> Agent: ...

    def learn(self, supervisor: Any) -> None: ...

    def get_state(self, with_memory: bool) -> Tree: ...

    def set_state(self, state: Tree) -> None: ...


class Script(NamedTuple):
    """`qlearn.py`, or an edited copy of it."""

    path: Path
    recipes: Mapping[str, Any]  # frozen dataclasses of options; the first is the default
    make_agent: Callable[[Any, Vision], Agent]  # from a network
    make_learner: Callable[[Any, int, str | None, Any], Learner]  # from settings, a seed, art, and a network or None

    @property
    def default_recipe(self) -> str:
        return next(iter(self.recipes))
