"""What a model file of any format is read into."""

import dataclasses
from pathlib import Path

import numpy as np

from qlab.storage.architecture import Architecture
from qlab.vision import Vision


@dataclasses.dataclass(frozen=True)
class StoredModel:
    path: Path  # the file that it came from, for messages
    architecture: Architecture
    weights: list[np.ndarray]  # in the order of `network.get_weights()`
    vision: Vision
    advantage: float | None  # the markdown of advantage learning that it was trained with; None where unknown
    is_foreign: bool = False  # its file does not say how to make its frames, so `vision` is only a first guess
    is_format_1: bool = False
