"""The 80 x 80 grey frame that the network sees.

`reference_frame` defines it. Turning grey and resizing are both linear, so the rest of this file gets the same
frame much sooner: from a picture with two matrix products, and from a scene by adding up one cached layer for each
thing in it.
"""

from functools import cache, lru_cache
from typing import Any

import numpy as np
import scipy
import skimage

from game.rules import BIRD_X, GROUND_Y, PIPE_SIZE, SCREEN_SIZE, Pipe, Scene
from game.sprites import Sprite, Sprites, overlap

FRAME_SIZE = 80
MARGIN = 64  # in pixels of the screen: more than anything sticks out
BLUR_REACH = 3  # in columns of the frame: more than resizing spreads a pixel
Layer = tuple[slice, np.ndarray]  # some columns of the frame, and the brightness that a thing adds to them


def reference_frame(picture: np.ndarray, smooth: bool = True) -> np.ndarray:
    """The definition, as floats from 0 to 255. Without `smooth` it resizes as scikit-image did before 2019."""
    grey = skimage.color.rgb2gray(picture)
    small = skimage.transform.resize(grey, (FRAME_SIZE, FRAME_SIZE), anti_aliasing=smooth)
    return skimage.exposure.rescale_intensity(small, out_range=(0, 255))


def shrink(picture: np.ndarray, smooth: bool = True) -> np.ndarray:
    """The frame of a (288, 512, 3) picture."""
    along_x, along_y = _resize_matrices(smooth)
    return _stretch_to_bytes(along_x @ skimage.color.rgb2gray(picture) @ along_y)


class FrameMaker:
    """Makes the frame of a scene without drawing its picture."""

    def __init__(self, sprites: Sprites, smooth: bool) -> None:
        self.sprites = sprites
        self.smooth = smooth
        along_x, self.along_y = _resize_matrices(smooth)
        background = _grey_and_alpha(sprites.background)[0]
        self.empty_frame = np.ascontiguousarray(along_x @ background @ self.along_y)

        # A margin that adds nothing to the frame spares us from clipping what sticks out of the screen.
        self.along_x = np.pad(along_x.toarray(), ((0, 0), (MARGIN, MARGIN)))
        self.background = np.pad(background, ((MARGIN, MARGIN), (0, 0)), mode="edge")

        halves = [sprites.upper_pipe, sprites.lower_pipe]
        self.paints = {sprite: _grey_and_alpha(sprite) for sprite in [sprites.ground, *halves, *sprites.birds]}
        self.has_soft_edges = any((sprite.visible != sprite.solid).any() for sprite in halves + sprites.birds)
        self.background_varies = bool((background != background[0]).any())
        self.ground_has_holes = bool((self.paints[sprites.ground][1] < 1).any())
        self.layers: dict[tuple[Sprite, int, int], Layer] = {}
        self.squashed_pipes: dict[Pipe, np.ndarray] = {}

    def __call__(self, scene: Scene) -> np.ndarray:
        """The frame of a scene in which the bird is alive."""
        wing, bird_y = scene.wing, scene.bird_y
        if self.ground_has_holes or (
            self.has_soft_edges and any(self.sprites.hits(wing, bird_y, pipe, "visible") for pipe in scene.pipes)
        ):
            return shrink(self.sprites.draw(scene), self.smooth)  # things that show through each other do not add up

        frame = self.empty_frame.copy()
        for columns, brightness in (
            self._layer(self.sprites.ground, scene.ground_x, GROUND_Y),
            self._layer(self.sprites.birds[wing], BIRD_X, bird_y),
            *(self._pipe_layer(pipe) for pipe in scene.pipes if pipe.x < SCREEN_SIZE[0]),
        ):
            frame[columns] += brightness
        return _stretch_to_bytes(frame)

    def _layer(self, sprite: Sprite, x: int, y: int) -> Layer:
        if (key := (sprite, x, y)) not in self.layers:
            columns, narrowing = self._narrowing(x, len(sprite.pixels))
            # Unlike `@`, `einsum` starts no threads for the wide ground.
            self.layers[key] = columns, np.einsum("cx,xy", narrowing, self._squash(sprite, x, y, SCREEN_SIZE[1]))
        return self.layers[key]

    def _pipe_layer(self, pipe: Pipe) -> Layer:
        key = pipe if self.background_varies else Pipe(0, pipe.top, pipe.bottom)
        if key not in self.squashed_pipes:
            upper, lower = (self._squash(half, key.x, y, GROUND_Y) for half, y in self.sprites.place_pipe(key))
            self.squashed_pipes[key] = upper + lower
        columns, narrowing = self._narrowing(pipe.x, PIPE_SIZE[0])
        return columns, narrowing @ self.squashed_pipes[key]

    def _squash(self, sprite: Sprite, x: int, y: int, floor: int) -> np.ndarray:
        """How much a sprite brightens the background above `floor`, resized along y."""
        grey, alpha = self.paints[sprite]
        on_screen, on_sprite = overlap((len(self.background), floor), grey.shape, x + MARGIN, y)
        brightening = np.zeros((len(grey), SCREEN_SIZE[1]))
        brightening[:, on_screen[1]] = alpha[on_sprite] * (grey[on_sprite] - self.background[on_screen])
        return np.ascontiguousarray(brightening @ self.along_y)

    def _narrowing(self, x: int, width: int) -> tuple[slice, np.ndarray]:
        """The columns of the frame that a thing can reach, and the matrix that resizes it along x into them."""
        first, last = (edge * FRAME_SIZE // SCREEN_SIZE[0] for edge in (x, x + width))
        columns = slice(max(first - BLUR_REACH, 0), max(last + BLUR_REACH + 1, 0))
        return columns, self.along_x[columns, x + MARGIN : x + MARGIN + width]


@lru_cache(maxsize=4)
def shared_frame_maker(sprites: Sprites, smooth: bool) -> FrameMaker:
    """Games with the same art fill one cache of layers."""
    return FrameMaker(sprites, smooth)


@cache
def _resize_matrices(smooth: bool) -> tuple[Any, Any]:
    """Resizing an identity matrix along one axis shows what `resize` does to any picture along that axis."""
    along_x, along_y = (
        skimage.transform.resize(np.eye(length), (FRAME_SIZE, length), anti_aliasing=smooth) for length in SCREEN_SIZE
    )
    # Sparse products also stay on one core, where dense ones start threads that crawl on a busy machine.
    return scipy.sparse.csr_array(along_x), scipy.sparse.csr_array(along_y.T)


def _grey_and_alpha(sprite: Sprite) -> tuple[np.ndarray, np.ndarray]:
    return skimage.color.rgb2gray(sprite.pixels[..., :3]), sprite.pixels[..., 3] / 255


def _stretch_to_bytes(frame: np.ndarray) -> np.ndarray:
    darkest, brightest = frame.min(), frame.max()
    frame -= darkest
    frame *= 255 / max(brightest - darkest, 1e-9)
    frame += 0.5
    return frame.astype(np.uint8, order="C")
