"""How a network's input is made. A model file records this, so that every copy of the script plays it alike."""

import dataclasses
import hashlib
from collections.abc import Mapping
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from game.frames import FRAME_SIZE, as_frame
from game.rules import GROUND_Y, SCREEN_SIZE
from qlab.options import check_options, field_names, option

STACK = 4  # frames in a state: one alone would not show how fast the bird falls
DIGEST_BYTES = 12  # a proof holds millions; the chance that two frames share one is still below 1e-14


@dataclasses.dataclass(frozen=True)
class Vision:
    frames_per_action: int = option(2, "frames from one decision to the next", 1, 8)
    smooth: bool = option(True, "blur the picture before shrinking it")
    sky: bool = option(False, "let the network see the background picture, and not black")
    threshold: int = option(0, "make frames black and white at this grey level; 0 leaves them grey", 0, 255)
    fade: float = option(1.0, "brightness of each older frame against the one after it")
    hide_ground: bool = option(False, "black out the ground, which is bright and tells nothing")
    pixel_scale: float = option(3.0, "the value of a white pixel in the network's input", 0.001, 255)

    def __post_init__(self) -> None:
        check_options(self)

    @staticmethod
    def within(settings: Mapping[str, Any]) -> Vision:
        return Vision(**{name: settings[name] for name in field_names(Vision)})

    def frame(self, image: np.ndarray) -> np.ndarray:
        """The 80 x 80 frame of any image that the game gives."""
        return as_frame(image, self.smooth, self.sky)

    def visible(self, frames: ArrayLike) -> np.ndarray:
        """What is left for the network to see of one frame or of many, as new bytes."""
        pixels = np.array(frames)
        if self.threshold:
            pixels = (pixels >= self.threshold) * np.uint8(255)
        if self.hide_ground:
            pixels[..., GROUND_Y * FRAME_SIZE // SCREEN_SIZE[1] :] = 0
        return pixels

    def digest(self, frame: np.ndarray) -> bytes:
        """Frames with the same digest look the same to the network."""
        return hashlib.sha256(self.visible(frame).data).digest()[:DIGEST_BYTES]

    def inputs(self, states: ArrayLike) -> np.ndarray:
        """From N x 4 x 80 x 80 bytes to N x 80 x 80 x 4 floats. Acting and learning both come through here."""
        frames = self.visible(states)
        pixels = np.stack(np.unstack(frames, axis=1), axis=-1)  # several times faster than any transpose
        inputs = pixels.astype(np.float32)
        inputs *= self._brightness
        return inputs

    @cached_property
    def _brightness(self) -> np.ndarray:
        of_each_frame = self.pixel_scale / 255 * self.fade ** np.arange(STACK)
        return np.tile(of_each_frame.astype(np.float32), (FRAME_SIZE, FRAME_SIZE, 1))  # broadcasting is slower
