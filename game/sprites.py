"""The six pictures of the game: reading them, finding where they touch, and drawing a scene with them."""

import hashlib
import os
from collections.abc import Iterator, Mapping
from functools import cached_property, lru_cache
from pathlib import Path

import numpy as np
from PIL import Image

from game.rules import BIRD_SIZE, BIRD_X, GROUND_SIZE, GROUND_Y, PIPE_SIZE, SCREEN_SIZE, Pipe, Scene, box_hits

_PACKAGE = Path(__file__).resolve().parent
OUR_ASSETS = _PACKAGE / "assets" if (_PACKAGE / "assets").is_dir() else _PACKAGE.parent / "assets"  # wheel, checkout
BACKGROUND, GROUND, PIPE = "background-black.png", "base.png", "pipe-green.png"
DAY_BACKGROUND = "background-day.png"  # what most sprite folders have in its place
BIRDS = ("redbird-upflap.png", "redbird-midflap.png", "redbird-downflap.png")
SIZES = {BACKGROUND: SCREEN_SIZE, GROUND: GROUND_SIZE, PIPE: PIPE_SIZE} | dict.fromkeys(BIRDS, BIRD_SIZE)
_FILE_NAMES = {*SIZES, DAY_BACKGROUND}
_BLACK = Image.new("RGB", SCREEN_SIZE[::-1])


class AssetError(ValueError):
    """A folder of sprites cannot be used."""


class Sprite:
    """A picture with x as its first axis, like every array in this game."""

    def __init__(self, picture: Image.Image) -> None:
        self.image = picture.convert("RGBA").transpose(Image.Transpose.TRANSPOSE)
        self.pixels = np.asarray(self.image)
        self.solid = self.pixels[..., 3] > 127  # the faint half of a soft edge does not kill
        self.visible = self.pixels[..., 3] > 0


class Sprites:
    """One set of art. Its background, the sky, may be left out, and is then black."""

    def __init__(self, pictures: Mapping[str, Image.Image]) -> None:
        self.ground = Sprite(pictures[GROUND])
        self.lower_pipe = Sprite(pictures[PIPE])
        self.upper_pipe = Sprite(pictures[PIPE].rotate(180))
        self.birds = [Sprite(pictures[name]) for name in BIRDS]
        self.sky = _BLACK.copy()
        if BACKGROUND in pictures:
            background = Sprite(pictures[BACKGROUND]).image
            self.sky.paste(background, mask=background)
        self.has_sky = self.sky.getbbox() is not None

    @cached_property
    def digest(self) -> str:
        """A hash of the pixels, which is the same wherever and however the pictures are stored."""
        images = [self.sky, *(sprite.image for sprite in (self.ground, self.lower_pipe, *self.birds))]
        return hashlib.sha256(b"".join(image.tobytes() for image in images)).hexdigest()

    def place_pipe(self, pipe: Pipe) -> Iterator[tuple[Sprite, int]]:
        """The two halves of a pipe, each with its y."""
        yield self.upper_pipe, pipe.top - PIPE_SIZE[1]
        yield self.lower_pipe, pipe.bottom

    def hits(self, wing: int, bird_y: int, pipe: Pipe, mask: str = "solid") -> bool:
        """Whether a pixel of the bird lies on one of the pipe, counting those that are "solid" or "visible"."""
        if not box_hits(wing, bird_y, pipe):
            return False
        bird = getattr(self.birds[wing], mask)
        for half, y in self.place_pipe(pipe):
            on_bird, on_pipe = overlap(BIRD_SIZE, PIPE_SIZE, pipe.x - BIRD_X, y - bird_y)
            if (bird[on_bird] & getattr(half, mask)[on_pipe]).any():
                return True
        return False

    def draw(self, scene: Scene, sky: bool = True) -> np.ndarray:
        """The scene as a new `uint8` array of shape (288, 512, 3), on the sky or on black."""
        placed = [(half, pipe.x, y) for pipe in scene.pipes for half, y in self.place_pipe(pipe)]
        placed += [(self.ground, scene.ground_x, GROUND_Y), (self.birds[scene.wing], BIRD_X, scene.bird_y)]
        screen = (self.sky if sky else _BLACK).copy()
        for sprite, x, y in placed:
            screen.paste(sprite.image, (y, x), mask=sprite.image)
        return np.array(screen)


def overlap(
    below: tuple[int, ...], above: tuple[int, ...], x: int, y: int
) -> tuple[tuple[slice, slice], tuple[slice, slice]]:
    """Lay a box of size `above` at (x, y) on one of size `below`, and index what they share in each."""
    left, top = max(x, 0), max(y, 0)
    right, bottom = max(min(x + above[0], below[0]), left), max(min(y + above[1], below[1]), top)
    return np.s_[left:right, top:bottom], np.s_[left - x : right - x, top - y : bottom - y]


def load_sprites(folder: str | Path | None = None) -> Sprites:
    """The art in a folder, by default our own. Games that use the same files share one copy."""
    folder = os.path.abspath(folder or OUR_ASSETS)
    try:
        with os.scandir(folder) as entries:
            files = frozenset((each.name, each.stat().st_mtime_ns) for each in entries if each.name in _FILE_NAMES)
    except FileNotFoundError, NotADirectoryError:
        raise AssetError(f"{folder} is not a folder of sprites. Name one like {OUR_ASSETS}.") from None
    except OSError as error:
        raise AssetError(f"{folder} cannot be read ({error.strerror}). Name another folder of sprites.") from None
    return _read_folder(folder, files)


@lru_cache(maxsize=4)
def _read_folder(folder: str, _files_and_times: frozenset[tuple[str, int]]) -> Sprites:
    paths = {name: Path(folder, name) for name in SIZES}
    if not paths[BACKGROUND].exists():
        paths[BACKGROUND] = Path(folder, DAY_BACKGROUND)
    if missing := [name for name, path in paths.items() if name != BACKGROUND and not path.exists()]:
        raise AssetError(f"{folder} lacks {', '.join(missing)}. Copy what you do not replace from {OUR_ASSETS}.")
    return Sprites({name: _read_picture(path, SIZES[name]) for name, path in paths.items() if path.exists()})


def _read_picture(path: Path, size: tuple[int, int]) -> Image.Image:
    try:
        with Image.open(path) as picture:
            if picture.size != size:
                raise AssetError(f"{path} is {picture.width} x {picture.height}. Make it {size[0]} x {size[1]}.")
            if picture.mode == "I;16":  # Pillow's `convert` clips 16-bit grey to white instead of scaling it
                grey = np.asarray(picture)
                alpha = np.where(grey == picture.info.get("transparency", -1), 0, 255)
                return Image.fromarray(np.dstack([grey >> 8, alpha]).astype(np.uint8)).convert("RGBA")
            return picture.convert("RGBA")
    except (OSError, SyntaxError, Image.DecompressionBombError) as error:
        raise AssetError(f"{path} cannot be read as a picture ({error}). Save it again as a PNG.") from None
