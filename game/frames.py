"""The 80 x 80 grey frame that the network sees.

`reference_frame` defines it. Turning grey and resizing are both linear, so the rest of this file gets the same
frame much sooner: from a picture with two matrix products, and from a scene by adding up one cached layer for each
thing in it.
"""

from functools import cache, lru_cache

import numpy as np
import skimage

from game.rules import BIRD_X, GROUND_Y, SCREEN_SIZE, Pipe, Scene
from game.sprites import Sprite, Sprites, overlap

FRAME_SIZE = 80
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
        self.along_x, self.along_y = _resize_matrices(smooth)
        self.background = _grey_and_alpha(sprites.background)[0]
        self.empty_frame = self.along_x @ self.background @ self.along_y
        halves = [sprites.upper_pipe, sprites.lower_pipe]
        self.paints = {sprite: _grey_and_alpha(sprite) for sprite in [sprites.ground, *halves, *sprites.birds]}
        self.has_soft_edges = any((sprite.visible != sprite.solid).any() for sprite in halves + sprites.birds)
        self.ground_has_holes = bool((sprites.ground.pixels[..., 3] < 255).any())
        self.layers: dict[tuple[object, ...], Layer] = {}

    def __call__(self, scene: Scene) -> np.ndarray:
        """The frame of a scene in which the bird is alive."""
        wing, bird_y, ground_x = scene.wing, scene.bird_y, scene.ground_x
        if self.has_soft_edges and any(self.sprites.hits(wing, bird_y, pipe, "visible") for pipe in scene.pipes):
            return shrink(self.sprites.draw(scene), self.smooth)  # layers that overlap do not add up

        layers = [self._layer(self.sprites.ground, ground_x, GROUND_Y)]
        layers += [self._layer(self.sprites.birds[wing], BIRD_X, bird_y)]
        layers += [self._pipe_layer(pipe, ground_x if self.ground_has_holes else 0) for pipe in scene.pipes]
        frame = self.empty_frame.copy()
        for columns, brightness in layers:
            frame[columns] += brightness
        return _stretch_to_bytes(frame)

    def _layer(self, sprite: Sprite, x: int, y: int) -> Layer:
        if (key := (sprite, x, y)) not in self.layers:
            self.layers[key] = self._resize(*self._change(sprite, x, y))
        return self.layers[key]

    def _pipe_layer(self, pipe: Pipe, ground_x: int) -> Layer:
        if (key := (pipe, ground_x)) not in self.layers:
            halves = [self._change(half, pipe.x, y) for half, y in self.sprites.place_pipe(pipe)]
            (columns, _), _ = halves[0]
            strip = np.zeros((columns.stop - columns.start, SCREEN_SIZE[1]))
            for (_, rows), change in halves:
                strip[:, rows] = change
            ground_alpha = self.paints[self.sprites.ground][1]
            strip[:, GROUND_Y:] *= 1 - ground_alpha[-ground_x:][columns, : SCREEN_SIZE[1] - GROUND_Y]
            self.layers[key] = self._resize((columns, slice(None)), strip)
        return self.layers[key]

    def _change(self, sprite: Sprite, x: int, y: int) -> tuple[tuple[slice, slice], np.ndarray]:
        """Where a sprite lies on the screen, and how much brighter than the background it makes each pixel."""
        grey, alpha = self.paints[sprite]
        on_screen, on_sprite = overlap(SCREEN_SIZE, grey.shape, min(x, SCREEN_SIZE[0]), y)
        return on_screen, alpha[on_sprite] * (grey[on_sprite] - self.background[on_screen])

    def _resize(self, on_screen: tuple[slice, slice], change: np.ndarray) -> Layer:
        along_x = self.along_x[:, on_screen[0]]
        reached = np.flatnonzero(along_x.any(axis=1))
        columns = slice(reached[0], reached[-1] + 1) if len(reached) else slice(0)
        return columns, along_x[columns] @ change @ self.along_y[on_screen[1]]


@lru_cache(maxsize=4)
def shared_frame_maker(sprites: Sprites, smooth: bool) -> FrameMaker:
    """Games with the same art fill one cache of layers."""
    return FrameMaker(sprites, smooth)


@cache
def _resize_matrices(smooth: bool) -> tuple[np.ndarray, np.ndarray]:
    """Resizing an identity matrix along one axis shows what `resize` does to any picture along that axis."""
    along_x, along_y = (
        skimage.transform.resize(np.eye(length), (FRAME_SIZE, length), anti_aliasing=smooth) for length in SCREEN_SIZE
    )
    return along_x, along_y.T.copy()


def _grey_and_alpha(sprite: Sprite) -> tuple[np.ndarray, np.ndarray]:
    return skimage.color.rgb2gray(sprite.pixels[..., :3]), sprite.pixels[..., 3] / 255


def _stretch_to_bytes(frame: np.ndarray) -> np.ndarray:
    darkest, brightest = frame.min(), frame.max()
    frame -= darkest
    frame *= 255 / max(brightest - darkest, 1e-9)
    frame += 0.5
    return frame.astype(np.uint8)
