"""The game as a learner meets it: an action goes in; a picture, a reward and the end of a game come out."""

from collections.abc import Sequence
from pathlib import Path
from typing import Literal

import numpy as np

from game.frames import shared_frame_maker
from game.rules import FRAMES_PER_SECOND, GAP, Rules
from game.sprites import Sprites, load_sprites

ACTIONS = ((1, 0), (0, 1))  # do nothing, flap


class GameState:
    """An endless series of games, with a random generator of its own.

    `scene` is the present moment, and may be set to an earlier one. `last_scene` is the one that the latest step
    led to: the same as `scene`, except after a death, when it shows the crash and the final score.
    """

    def __init__(
        self,
        seed: int | None = None,
        assets: str | Path | Sprites | None = None,
        window: bool = False,
        observation: Literal["full", "small"] = "full",
        gap: int = GAP,
        smooth: bool = True,
    ) -> None:
        if observation not in ("full", "small"):
            raise ValueError(f'The observation must be "full" or "small", not {observation!r}.')
        self.sprites = assets if isinstance(assets, Sprites) else load_sprites(assets)
        self.rules = Rules(self.sprites.hits, seed, gap)
        self.scene = self.last_scene = self.rules.first_scene()
        self._draw = shared_frame_maker(self.sprites, smooth) if observation == "small" else self.sprites.draw
        self._window = None
        if window:
            from game.window import Window  # only a game with a window needs pygame

            self._window = Window()

    def frame_step(self, action: Sequence[float] | np.ndarray) -> tuple[np.ndarray, float, bool]:
        """Play one frame: (1, 0) does nothing and (0, 1) flaps. Return `(image, reward, terminal)`.

        A death starts a new game at once, so the image that comes with it is the first of the next game.
        """
        try:
            flap = ACTIONS.index(tuple(action))
        except (TypeError, ValueError):
            raise ValueError(f"An action is (1, 0) to do nothing or (0, 1) to flap, not {action!r}.") from None
        reward, terminal = self.blind_step(bool(flap))
        return self.observe(), reward, terminal

    def blind_step(self, flap: bool) -> tuple[float, bool]:
        """Play a frame that no agent will look at. Return `(reward, terminal)`."""
        self.last_scene, reward, terminal = self.rules.advance(self.scene, flap)
        self.scene = self.rules.first_scene(self.last_scene.wing_beats) if terminal else self.last_scene
        if self._window:
            self._window.show_game(self.sprites.draw(self.scene), self.scene.score)
            self._window.wait(FRAMES_PER_SECOND)
        return reward, terminal

    def observe(self) -> np.ndarray:
        """The image of the present scene, as a new array."""
        return self._draw(self.scene)
