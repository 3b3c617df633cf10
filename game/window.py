"""The pygame window. Everything is drawn in the game's own units and scaled, so that it stays sharp at any size."""

import os
import sys
from collections.abc import Iterator, Sequence
from functools import lru_cache

import numpy as np

from game.rules import SCREEN_SIZE

os.environ.setdefault("PYGAME_HIDE_SUPPORT_PROMPT", "1")
os.environ.setdefault("SDL_NO_SIGNAL_HANDLERS", "1")  # SDL would swallow SIGTERM
os.environ.setdefault("SDL_FRAMEBUFFER_ACCELERATION", "0")  # OpenGL without a GPU costs more than it saves
import pygame

Colour = tuple[int, int, int]
Point = tuple[float, float]
Box = tuple[float, float, float, float]
WHITE, GREY, DARK, BLACK = (240, 242, 248), (156, 164, 182), (18, 20, 28), (0, 0, 0)
WIDTH, HEIGHT = SCREEN_SIZE


class Canvas:
    """A surface to draw on, `zoom` pixels to each unit."""

    def __init__(self, surface: pygame.Surface, zoom: float = 1) -> None:
        self.surface = surface
        self.zoom = zoom

    def text(self, words: str, at: Point, size: int = 16, colour: Colour = WHITE, anchor: str = "topleft") -> None:
        image = _lettering(words, round(size * self.zoom), colour)
        self.surface.blit(image, image.get_rect(**{anchor: self._scale(at)}))

    def box(self, box: Box, colour: Colour) -> None:
        self.surface.fill(colour, self._scale(box))

    def line(self, points: Sequence[Point], colour: Colour) -> None:
        if len(points) > 1:
            pygame.draw.lines(self.surface, colour, False, np.multiply(points, self.zoom).tolist(), *self._scale([2]))

    def picture(self, pixels: np.ndarray, box: Box, glow: bool = False) -> None:
        """Fill a box with an array of RGB or RGBA pixels, x first. A `glow` is blurred and added as light."""
        x, y, width, height = self._scale(box)
        # Reading x as the row turns the picture on its side, which pygame undoes faster than NumPy.
        image = pygame.image.frombuffer(
            np.ascontiguousarray(pixels).data, pixels.shape[1::-1], "RGB" if pixels.shape[2] == 3 else "RGBA"
        )
        image = pygame.transform.flip(pygame.transform.rotate(image, 90), False, True)
        if glow:
            alike = pygame.Surface(image.get_size(), 0, self.surface)  # adding is fast only within one pixel format
            alike.blit(image, (0, 0))
            image = pygame.transform.smoothscale(alike, (width, height))
        elif image.get_size() != (width, height):
            image = pygame.transform.scale(image, (width, height))
        self.surface.blit(image, (x, y), special_flags=pygame.BLEND_RGB_ADD if glow else 0)

    def score(self, score: int | str, below: str = "") -> None:
        self.caption(str(score), 36, 48)
        if below:
            self.caption(below, 66, 20)

    def caption(self, words: str, y: float, size: int = 22) -> None:
        """Words across the game, with a dark rim that keeps them readable on any art."""
        for dx, dy, colour in (-1, -1, BLACK), (1, -1, BLACK), (-1, 1, BLACK), (1, 1, BLACK), (0, 0, WHITE):
            self.text(words, (WIDTH / 2 + dx, y + dy), size, colour, "center")

    def right_of(self, x: float) -> "Canvas":
        left = round(x * self.zoom)
        return Canvas(self.surface.subsurface(self.surface.get_rect().clip(left, 0, 2**16, 2**16)), self.zoom)

    def pixels(self) -> np.ndarray:
        """What has been drawn, rows first."""
        return pygame.surfarray.array3d(self.surface).swapaxes(0, 1)

    def _scale(self, lengths: Sequence[float]) -> list[int]:
        return [round(length * self.zoom) for length in lengths]


def blank_canvas(width: int) -> Canvas:
    """A canvas that needs no display."""
    pygame.font.init()
    return Canvas(pygame.Surface((width, HEIGHT), depth=32))


@lru_cache(maxsize=256)
def _lettering(words: str, size: int, colour: Colour) -> pygame.Surface:
    return _font(size).render(words, True, colour)


@lru_cache(maxsize=32)
def _font(size: int) -> pygame.font.Font:
    return pygame.font.Font(None, max(size, 4))


def has_display() -> bool:
    """Whether a person could see a window. SDL falls back on an unseen one, which counts only if it was asked for."""
    if sys.platform == "linux" and not any(map(os.getenv, ("DISPLAY", "WAYLAND_DISPLAY", "SDL_VIDEODRIVER"))):
        return False  # asking SDL would only make Wayland's library complain
    try:
        pygame.display.init()
    except pygame.error:
        return False
    return "SDL_VIDEODRIVER" in os.environ or pygame.display.get_driver() not in ("offscreen", "dummy")


class Window:
    """A resizable window whose content is `width` units wide and as high as the game."""

    def __init__(self, width: int = WIDTH, title: str = "Flappy Bird") -> None:
        pygame.display.init()
        pygame.font.init()
        pygame.display.set_caption(title)
        pygame.display.set_mode((width, HEIGHT), pygame.RESIZABLE)
        self.width = width
        self.clock = pygame.time.Clock()

    def canvas(self) -> Canvas:
        """Clear the window, and return the largest centred area of the content's shape."""
        screen = pygame.display.get_surface()
        assert screen is not None
        screen.fill(DARK)
        zoom = min(screen.get_width() / self.width, screen.get_height() / HEIGHT)
        area = pygame.Rect(0, 0, int(self.width * zoom), int(HEIGHT * zoom))
        area.center = screen.get_rect().center
        return Canvas(screen.subsurface(area.clip(screen.get_rect())), zoom)

    def key_presses(self) -> Iterator[str]:
        """The names of the keys pressed since the last call, and "click". Esc and closing act as Ctrl-C does."""
        for event in pygame.event.get():
            if event.type == pygame.QUIT or (event.type == pygame.KEYDOWN and event.key == pygame.K_ESCAPE):
                raise KeyboardInterrupt
            if event.type == pygame.KEYDOWN:
                yield pygame.key.name(event.key)
            elif event.type == pygame.MOUSEBUTTONDOWN and event.button == pygame.BUTTON_LEFT:
                yield "click"

    def flip(self) -> None:
        pygame.display.flip()

    def wait(self, frames_per_second: float) -> None:
        self.clock.tick(frames_per_second)

    def show_game(self, picture: np.ndarray, score: int) -> None:
        """Show the game alone, for a program that has no use for keys. Closing the window ends that program."""
        try:
            list(self.key_presses())
        except KeyboardInterrupt:
            raise SystemExit from None
        canvas = self.canvas()
        canvas.picture(picture, (0, 0, *SCREEN_SIZE))
        canvas.score(score)
        self.flip()

    def close(self) -> None:
        pygame.display.quit()
