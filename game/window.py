"""The pygame window. Everything is drawn in the game's own units and scaled, so that it stays sharp at any size."""

import os
import sys
import weakref
from collections import deque
from collections.abc import Iterator, Sequence
from functools import lru_cache

import numpy as np
from PIL import Image

from game.rules import BIRD_X, GROUND_Y, SCREEN_SIZE, Scene
from game.sprites import Sprite, Sprites

os.environ.setdefault("PYGAME_HIDE_SUPPORT_PROMPT", "1")
os.environ.setdefault("SDL_NO_SIGNAL_HANDLERS", "1")  # SDL would swallow SIGTERM
import pygame

type Colour = tuple[int, int, int]
type Point = tuple[float, float]
type Box = tuple[float, float, float, float]
WHITE, GREY, DARK, BLACK = (240, 242, 248), (170, 178, 196), (18, 20, 28), (0, 0, 0)
WIDTH, HEIGHT = SCREEN_SIZE
FIRST_ZOOM = 1.5  # where the desktop has room for it
UNSEEN_DRIVERS = ("offscreen", "dummy")
REPEATING_KEYS = {"left": pygame.K_LEFT, "right": pygame.K_RIGHT}
TICKS_BEFORE_REPEAT = 10


class Canvas:
    """A surface to draw on, `zoom` pixels to each unit."""

    def __init__(self, surface: pygame.Surface, zoom: float = 1) -> None:
        self.surface = surface
        self.zoom = zoom

    def part(self, x: float, width: float) -> Canvas:
        """A strip from top to bottom, whose own x begins at 0."""
        strip = self.surface.get_rect().clip(self._scale((x, 0, width, 2 * HEIGHT)))
        return Canvas(self.surface.subsurface(strip if strip else (0, 0, 0, 0)), self.zoom)

    def text(
        self, words: str, at: Point, size: int, colour: Colour = WHITE, anchor: str = "topleft", rim: bool = False
    ) -> None:
        """A dark `rim` keeps the words readable on any art."""
        image = _lettering(words, round(size * self.zoom), colour, rim)
        self.surface.blit(image, image.get_rect(**{anchor: self._scale(at)}))

    def caption(self, words: str, y: float, size: int = 28, colour: Colour = WHITE) -> None:
        """Words across the game."""
        self.text(words, (WIDTH / 2, y), size, colour, "center", rim=True)

    def score(self, score: int, below: str = "") -> None:
        self.caption(str(score), 36, 64)
        if below:
            self.caption(below, 72)

    def fill(self, colour: Colour) -> None:
        self.surface.fill(colour)

    def box(self, box: Box, colour: Colour) -> None:
        self.surface.fill(colour, self._scale(box))

    def circle(self, centre: Point, radius: float, colour: Colour, thickness: float = 0) -> None:
        pygame.draw.circle(self.surface, colour, self._scale(centre), radius * self.zoom, round(thickness * self.zoom))

    def line(self, points: Sequence[Point] | np.ndarray, colour: Colour) -> None:
        if len(points) > 1:
            pygame.draw.lines(self.surface, colour, False, np.multiply(points, self.zoom).tolist(), *self._scale([3]))

    def picture(self, pixels: np.ndarray, box: Box) -> None:
        """Fill a box with an array of RGB pixels, x first."""
        x, y, *size = self._scale(box)
        self.surface.blit(pygame.transform.scale(pygame.surfarray.make_surface(pixels), size), (x, y))

    def glow(self, strength: np.ndarray, box: Box, colour: Colour) -> None:
        """Tint a box by an array of numbers from 0 to 1, x first."""
        x, y, *size = self._scale(box)
        tint = pygame.Surface(strength.shape, pygame.SRCALPHA)
        tint.fill(colour)
        pygame.surfarray.pixels_alpha(tint)[:] = 255 * strength
        self.surface.blit(pygame.transform.smoothscale(tint, size), (x, y))

    def scenery(self, sprites: Sprites, scene: Scene) -> None:
        """All of a scene but its bird, with the sky."""
        self._sprite(sprites, None, 0, 0)
        for pipe in scene.pipes:
            for half, y in sprites.place_pipe(pipe):
                self._sprite(sprites, half, pipe.x, y)
        self._sprite(sprites, sprites.ground, scene.ground_x, GROUND_Y)

    def bird(self, sprites: Sprites, scene: Scene, x: float = BIRD_X) -> None:
        self._sprite(sprites, sprites.birds[scene.wing], x, scene.bird_y)

    def _sprite(self, sprites: Sprites, sprite: Sprite | None, x: float, y: float) -> None:
        self.surface.blit(_scaled(sprites, sprite, self.zoom), (round(x * self.zoom), round(y * self.zoom)))

    def _scale(self, lengths: Sequence[float]) -> list[int]:
        return [round(length * self.zoom) for length in lengths]


def blank_canvas(width: int) -> Canvas:
    """A canvas that needs no display."""
    _start_fonts()
    return Canvas(pygame.Surface((width, HEIGHT), depth=32))


@lru_cache(maxsize=16)
def _scaled(sprites: Sprites, sprite: Sprite | None, zoom: float) -> pygame.Surface:
    """A sprite, or else the sky, at the size that it is shown in."""
    image = (sprite.image if sprite else sprites.sky).transpose(Image.Transpose.TRANSPOSE).convert("RGBA")
    image = image.resize([max(round(side * zoom), 1) for side in image.size], Image.Resampling.HAMMING)
    surface = pygame.image.frombytes(image.tobytes("raw", "BGRA"), image.size, "BGRA")
    surface.set_alpha(255, pygame.RLEACCEL)  # SDL then copies the opaque runs, and blends only the edges
    return surface


@lru_cache(maxsize=256)
def _lettering(words: str, size: int, colour: Colour, rim: bool) -> pygame.Surface:
    letters = _font(size).render(words, True, colour)
    if not rim:
        return letters
    reach, shadow = max(size // 20, 1), _font(size).render(words, True, BLACK)
    rimmed = pygame.Surface(letters.get_rect().inflate(2 * reach, 2 * reach).size, pygame.SRCALPHA)
    rimmed.blits([(shadow, (x * reach, y * reach)) for x in range(3) for y in range(3)] + [(letters, (reach, reach))])
    return rimmed


@lru_cache(maxsize=32)
def _font(size: int) -> pygame.font.Font:
    return pygame.font.Font(None, max(size, 4))


def _start_fonts() -> None:
    _font.cache_clear()  # a font from before somebody's `pygame.quit()` would crash the process
    pygame.font.init()


def has_display() -> bool:
    """Whether a window can be opened. SDL falls back on an unseen one, which counts only if it was asked for."""
    if sys.platform == "linux" and not any(map(os.getenv, ("DISPLAY", "WAYLAND_DISPLAY", "SDL_VIDEODRIVER"))):
        return False  # asking SDL would only make Wayland's library complain
    try:
        pygame.display.init()
    except pygame.error:
        return False
    return "SDL_VIDEODRIVER" in os.environ or pygame.display.get_driver() not in UNSEEN_DRIVERS


class WindowClosed(KeyboardInterrupt):
    """Esc or the close button, which end things as Ctrl-C does."""


_open_windows: weakref.WeakValueDictionary[pygame.Window, Window] = weakref.WeakValueDictionary()


class Window:
    """A resizable window whose content is `width` units wide and as high as the game. Several may be open."""

    def __init__(self, width: int = WIDTH, title: str = "Flappy Bird") -> None:
        pygame.display.init()
        _start_fonts()
        if pygame.display.get_driver() == "x11":
            # OpenGL without a GPU costs more than it saves. On Wayland and macOS, SDL has no other way to draw.
            os.environ.setdefault("SDL_FRAMEBUFFER_ACCELERATION", "0")
        room = pygame.display.get_desktop_sizes()[0]
        zoom = min(FIRST_ZOOM, 0.9 * room[0] / width, 0.85 * room[1] / HEIGHT)
        self._window = pygame.Window(title, (round(width * zoom), round(HEIGHT * zoom)), resizable=True)
        _open_windows[self._window] = self
        self.width = width
        self.is_seen = pygame.display.get_driver() not in UNSEEN_DRIVERS
        self.is_blank = True
        self._layout: object = None
        self._is_full_screen = False
        self._events: deque[pygame.Event] = deque()
        self._ticks_held = 0
        self._clock = pygame.time.Clock()

    def canvas(self) -> Canvas:
        """The largest centred area of the content's shape. It still shows the last picture, unless `is_blank`."""
        screen = self._window.get_surface()
        if (screen.size, self.width) != self._layout:
            self._layout, self.is_blank = (screen.size, self.width), True
            screen.fill(DARK)
        zoom = min(screen.width / self.width, screen.height / HEIGHT)
        area = pygame.Rect(0, 0, round(self.width * zoom), round(HEIGHT * zoom))
        area.center = screen.get_rect().center
        return Canvas(screen.subsurface(area.clip(screen.get_rect())), zoom)

    def key_presses(self) -> list[str]:
        """The names of the keys pressed since the last call, and "click". Esc and closing raise `WindowClosed`."""
        for event in pygame.event.get():  # all windows share one queue
            _open_windows.get(getattr(event, "window", self._window), self)._events.append(event)
        keys = [*self._new_keys(), *self._held_keys()]
        if "f" in keys or "f11" in keys:
            self._toggle_full_screen()
        return keys

    def flip(self) -> None:
        self._window.flip()
        self.is_blank = False

    def wait(self, frames_per_second: float) -> None:
        self._clock.tick(frames_per_second)

    def show_game(self, sprites: Sprites, scene: Scene) -> None:
        """Show the game alone, for a program that has no use for keys. Closing the window ends that program."""
        try:
            self.key_presses()
        except WindowClosed:
            self.close()
            raise SystemExit from None
        canvas = self.canvas()
        canvas.scenery(sprites, scene)
        canvas.bird(sprites, scene)
        canvas.score(scene.score)
        self.flip()

    def close(self) -> None:
        if _open_windows.pop(self._window, None) and pygame.display.get_init():
            self._window.destroy()
            if not _open_windows:
                pygame.display.quit()

    def _new_keys(self) -> Iterator[str]:
        while self._events:
            event = self._events.popleft()
            key = pygame.key.name(event.key) if event.type == pygame.KEYDOWN else None
            if event.type in (pygame.QUIT, pygame.WINDOWCLOSE) or key == "escape":
                raise WindowClosed
            if key:
                yield key
            elif event.type == pygame.MOUSEBUTTONDOWN and event.button == pygame.BUTTON_LEFT:
                yield "click"
            elif event.type == pygame.WINDOWSIZECHANGED:
                self._layout = None

    def _held_keys(self) -> list[str]:
        pressed = pygame.key.get_pressed()
        held = [name for name, code in REPEATING_KEYS.items() if pressed[code]]
        self._ticks_held = self._ticks_held + 1 if held else 0
        return held if self._ticks_held > TICKS_BEFORE_REPEAT and self._ticks_held % 3 == 0 else []

    def _toggle_full_screen(self) -> None:
        self._is_full_screen = not self._is_full_screen
        if self._is_full_screen:
            self._window.set_fullscreen(desktop=True)
        else:
            self._window.set_windowed()
