"""The games that training plays."""

from __future__ import annotations

import random
from typing import TYPE_CHECKING

from assets.draw import draw_art, random_style
from game.rules import box_hits
from game.sprites import Sprites
from game.wrapped_flappy_bird import GameState

if TYPE_CHECKING:
    from qlearn import Settings

STEEP_GAP_TOPS = (100, 100, 110, 160, 170, 170)  # a good bird dies almost only at a low gap after a high one


def new_game(seed: int, settings: Settings, assets: str | None) -> GameState:
    """A game whose pipes, art and first moment all follow from the seed."""
    chance = random.Random(f"art {seed}")
    art = Sprites(draw_art(random_style(chance))) if chance.random() < settings.varied_art else assets
    game = GameState(seed, art, observation="small", gap=settings.gap, smooth=settings.smooth)
    # An agent may be switched on at any frame, so it has to know the pipes in every phase of its decisions.
    for _ in range(chance.randrange(settings.frames_per_action)):
        game.blind_step(flap=False)
    if chance.random() < settings.steep_games:
        game.rules.gap_tops = STEEP_GAP_TOPS
    if settings.box_bird:
        game.rules.hits = box_hits
    return game
