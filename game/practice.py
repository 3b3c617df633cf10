"""The games that training plays, which may differ from the real one in their art and in which gaps come."""

import math
import random
from functools import cache
from typing import Protocol

from game.rules import BIRD_SIZE, BIRD_X, GAP_TOPS, PIPE_SIZE, Scene
from game.sprites import Sprites
from game.wrapped_flappy_bird import GameState


class Practice(Protocol):
    """The settings that shape a training game."""

    @property
    def gap(self) -> int: ...
    @property
    def smooth(self) -> bool: ...
    @property
    def sky(self) -> bool: ...
    @property
    def frames_per_action(self) -> int: ...
    @property
    def youth_frames(self) -> int: ...
    @property
    def steep_gaps(self) -> float: ...
    @property
    def varied_art(self) -> float: ...


def new_game(seed: int, assets: str | None, settings: Practice) -> GameState:
    """A game whose pipes, art and first moment all follow from the seed."""
    chance = random.Random(f"art {seed}")
    art = _random_art(chance) if chance.random() < settings.varied_art else assets
    game = GameState(seed, art, observation="small", gap=settings.gap, smooth=settings.smooth, sky=settings.sky)
    # An agent may be switched on at any frame, so it has to know the pipes in every phase of its decisions.
    for _ in range(chance.randrange(settings.frames_per_action)):
        game.blind_step(flap=False)
    return game


def _random_art(chance: random.Random) -> Sprites:
    from game.art import draw_art, random_style  # imported here since it would slow `--help`

    return Sprites(draw_art(random_style(chance)))


def growth(frames: int, settings: Practice) -> float:
    """From 0 at the start. Past 1 the bird is grown: it flies so well that only rare mistakes are left to work on."""
    return frames / (4 * settings.youth_frames) if settings.youth_frames else math.inf


def steepen(game: GameState, frames: int, settings: Practice) -> None:
    """Often put the highest gap after any other, and the lowest after that. A grown bird dies mostly at that drop."""
    if settings.steep_gaps and growth(frames, settings) > 1:
        game.rules.gap_tops = _tops_after(game.scene.pipes[-1].top, round(100 * settings.steep_gaps))


@cache
def _tops_after(last: int, percent_steep: int) -> list[int]:
    steep = max(GAP_TOPS) if last == min(GAP_TOPS) else min(GAP_TOPS)
    return [steep] * len(GAP_TOPS) * percent_steep + [*GAP_TOPS] * (100 - percent_steep)


def room(scene: Scene) -> float:
    """Pixels between the box around the bird and the nearer edge of the gap that it is in. Below 0 it is past that."""
    for x, top, bottom in scene.pipes:
        if -PIPE_SIZE[0] < x - BIRD_X < BIRD_SIZE[0]:
            return min(scene.bird_y - top, bottom - BIRD_SIZE[1] - scene.bird_y)
    return float("inf")
