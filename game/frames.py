"""The 80 x 80 grey frame that the network sees.

`reference_frame` defines it. Turning grey and resizing are both linear, so the rest of this file gets the same
frame much sooner: from a picture with two matrix products, and from a scene by adding up one cached layer for each
thing in it.
"""

import weakref
from collections import OrderedDict
from functools import cache, lru_cache
from typing import Any

import numpy as np
import scipy
import skimage

from game.rules import BIRD_SIZE, BIRD_X, GROUND_Y, PIPE_SIZE, SCREEN_SIZE, Pipe, Scene
from game.sprites import Sprite, Sprites, overlap

FRAME_SIZE = 80
FRAME_SHAPE, PICTURE_SHAPE = (FRAME_SIZE, FRAME_SIZE), (*SCREEN_SIZE, 3)
MARGIN = 64  # in pixels of the screen: more than anything sticks out
BLUR_REACH = 3  # in columns of the frame: more than resizing spreads a pixel
IMAGES_REMEMBERED = 4096
type Layer = tuple[slice, np.ndarray]  # some columns of the frame, and the brightness that a thing adds to them


def reference_frame(picture: np.ndarray, smooth: bool = True) -> np.ndarray:
    """The definition, as floats from 0 to 255. Without `smooth` it resizes as scikit-image did before 2019."""
    grey = skimage.color.rgb2gray(picture)
    small = skimage.transform.resize(grey, FRAME_SHAPE, anti_aliasing=smooth)
    return skimage.exposure.rescale_intensity(small, out_range=(0, 255))


def shrink(picture: np.ndarray, smooth: bool = True) -> np.ndarray:
    """The frame of a (288, 512, 3) picture."""
    along_x, along_y = _resize_matrices(smooth)
    return _stretch_to_bytes(along_x @ skimage.color.rgb2gray(picture) @ along_y)


# Which scene each of the latest images shows, by the image's id. The images themselves stay plain arrays.
_origins: OrderedDict[int, tuple[weakref.ref[np.ndarray], Sprites, Scene, bool, bool]] = OrderedDict()


def image_of(sprites: Sprites, scene: Scene, maker: FrameMaker | None, sky: bool) -> np.ndarray:
    """A scene's frame, or without a maker its picture, which `as_frame` will know again."""
    image = maker(scene) if maker else sprites.draw(scene, sky)
    _origins.pop(id(image), None)
    _origins[id(image)] = weakref.ref(image), sprites, scene, maker is not None and maker.smooth, sky
    if len(_origins) > IMAGES_REMEMBERED:
        _origins.popitem(last=False)
    return image


def as_frame(image: Any, smooth: bool = True, sky: bool = False) -> np.ndarray:
    """The frame of a picture or of a frame, given as numbers from 0 to 255, or as floats from 0 to 1.

    An image that a game has just given is made again if the game's `smooth` or `sky` is not the one asked for.
    """
    pixels = np.asarray(image)
    if (origin := _origins.get(id(image))) and origin[0]() is image:
        _, sprites, scene, is_smooth, shows_sky = origin
        if (pixels.shape == FRAME_SHAPE and is_smooth != smooth) or (sprites.has_sky and shows_sky != sky):
            return shared_frame_maker(sprites, smooth, sky)(scene)
    if pixels.shape not in (PICTURE_SHAPE, FRAME_SHAPE):
        raise ValueError(f"An image has the shape {PICTURE_SHAPE} or {FRAME_SHAPE}, x first, not {pixels.shape}.")
    if pixels.dtype != np.uint8:
        pixels = _as_bytes(pixels)
    return pixels.copy() if pixels.shape == FRAME_SHAPE else shrink(pixels, smooth)


def _as_bytes(pixels: np.ndarray) -> np.ndarray:
    if pixels.dtype.kind not in "biuf":
        raise ValueError(f"An image holds numbers, not values of type {pixels.dtype}.")
    darkest, brightest = pixels.min(), pixels.max()
    levels = np.rint(pixels * (255.0 if brightest < 1.001 else 1.0))
    if not 0 <= levels.min() <= levels.max() <= 255:
        raise ValueError(f"An image's values are from 0 to 1 or from 0 to 255, not from {darkest:g} to {brightest:g}.")
    return levels.astype(np.uint8)


class FrameMaker:
    """Makes the frame of a scene without drawing its picture."""

    def __init__(self, sprites: Sprites, smooth: bool, sky: bool) -> None:
        self.sprites, self.smooth, self.sky = sprites, smooth, sky and sprites.has_sky
        along_x, self.along_y = _resize_matrices(smooth)
        background = skimage.color.rgb2gray(np.asarray(sprites.sky)) if self.sky else np.zeros(SCREEN_SIZE)
        self.empty_frame = np.ascontiguousarray(along_x @ background @ self.along_y, np.float32)

        # A margin that adds nothing to the frame spares us from clipping what sticks out of the screen.
        self.along_x = np.pad(along_x.toarray(), ((0, 0), (MARGIN, MARGIN))).astype(np.float32)
        self.background = np.pad(background, ((MARGIN, MARGIN), (0, 0)), mode="edge")

        things = [sprites.ground, sprites.upper_pipe, sprites.lower_pipe, *sprites.birds]
        self.paints = {sprite: _grey_and_alpha(sprite) for sprite in things}
        self.ground_has_holes = bool((self.paints[sprites.ground][1] < 1).any())
        self.grounds: dict[int, np.ndarray] = {}
        self.birds: dict[tuple[int, int], Layer] = {}
        self.squashed_pipes: dict[Pipe, np.ndarray] = {}

    def __call__(self, scene: Scene) -> np.ndarray:
        pipes, bird_y, wing, ground_x = scene.pipes, scene.bird_y, scene.wing, scene.ground_x
        on_ground = bird_y + BIRD_SIZE[1] > GROUND_Y
        if self.ground_has_holes or on_ground or self.sprites.hits(wing, bird_y, pipes[0], "visible"):
            return shrink(self.sprites.draw(scene, self.sky), self.smooth)  # things on one another do not add up

        if ground_x not in self.grounds:
            columns, brightness = self._layer(self.sprites.ground, ground_x, GROUND_Y)
            self.grounds[ground_x] = self.empty_frame[columns] + brightness
        if (wing, bird_y) not in self.birds:
            self.birds[wing, bird_y] = self._layer(self.sprites.birds[wing], BIRD_X, bird_y)
        layers = [self._pipe_layer(pipe) for pipe in pipes if pipe.x < SCREEN_SIZE[0]]

        frame = self.grounds[ground_x].copy()
        for columns, brightness in (self.birds[wing, bird_y], *layers):
            part = frame[columns]
            part += brightness
        return _stretch_to_bytes(frame)

    def _layer(self, sprite: Sprite, x: int, y: int) -> Layer:
        columns, narrowing = self._narrowing(x, len(sprite.pixels))
        # Unlike `@`, `einsum` starts no threads for the wide ground.
        return columns, np.einsum("cx,xy", narrowing, self._squash(sprite, x, y, SCREEN_SIZE[1]))

    @lru_cache(maxsize=4096)  # noqa: B019  # one limit for all makers, since each would fill 9 MB
    def _pipe_layer(self, pipe: Pipe) -> Layer:
        key = pipe if self.sky else Pipe(0, pipe.top, pipe.bottom)  # on black, a pipe adds the same wherever it is
        if (squashed := self.squashed_pipes.get(key)) is None:
            upper, lower = (self._squash(half, key.x, y, GROUND_Y) for half, y in self.sprites.place_pipe(key))
            squashed = self.squashed_pipes[key] = upper + lower
        columns, narrowing = self._narrowing(pipe.x, PIPE_SIZE[0])
        return columns, narrowing @ squashed

    def _squash(self, sprite: Sprite, x: int, y: int, floor: int) -> np.ndarray:
        """How much a sprite brightens the background above `floor`, resized along y."""
        grey, alpha = self.paints[sprite]
        on_screen, on_sprite = overlap((len(self.background), floor), grey.shape, x + MARGIN, y)
        brightening = np.zeros((len(grey), SCREEN_SIZE[1]))
        brightening[:, on_screen[1]] = alpha[on_sprite] * (grey[on_sprite] - self.background[on_screen])
        return np.ascontiguousarray(brightening @ self.along_y, np.float32)

    def _narrowing(self, x: int, width: int) -> tuple[slice, np.ndarray]:
        """The columns of the frame that a thing can reach, and the matrix that resizes it along x into them."""
        first, last = (edge * FRAME_SIZE // SCREEN_SIZE[0] for edge in (x, x + width))
        columns = slice(max(first - BLUR_REACH, 0), max(last + BLUR_REACH + 1, 0))
        return columns, self.along_x[columns, x + MARGIN : x + MARGIN + width]


@lru_cache(maxsize=4)
def shared_frame_maker(sprites: Sprites, smooth: bool, sky: bool) -> FrameMaker:
    """Games with the same art fill one cache of layers."""
    return FrameMaker(sprites, smooth, sky)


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
    darkest, brightest = frame.item(frame.argmin()), frame.item(frame.argmax())  # far quicker than `min` and `max`
    contrast = 255 / max(brightest - darkest, 1e-4)
    frame *= contrast
    frame += 0.5 - darkest * contrast  # the half rounds
    return frame.astype(np.uint8, order="C")
