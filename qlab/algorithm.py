"""What `qlearn.py` hands to this package, which names its types but never imports it."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, NamedTuple

if TYPE_CHECKING:
    import numpy as np

    import qlearn
    from qlab.supervisor import Supervisor


class Algorithm(NamedTuple):
    Design: type[qlearn.Design]
    Settings: type[qlearn.Settings]
    Agent: type[qlearn.Agent]
    Transition: type[qlearn.Transition]
    Step: type[qlearn.Step]
    Learner: type[qlearn.Learner]
    recipes: Mapping[str, qlearn.Settings]
    random_weights: Callable[[qlearn.Settings, int], list[np.ndarray]]
    train: Callable[[qlearn.Learner, Supervisor], None]
