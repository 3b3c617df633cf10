"""The game as a learner meets it: an action goes in; a picture, a reward and the end of a game come out."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any, Literal, overload

import numpy as np

from game.frames import image_of, shared_frame_maker
from game.rules import FRAMES_PER_SECOND, GAP, Pipe, Rules, Scene
from game.sprites import Sprites, load_sprites

ACTIONS = ((1, 0), (0, 1))  # do nothing, flap
type Action = Sequence[float] | np.ndarray


class GameState:
    """An endless series of games, with a random generator of its own.

    `scene` is the present moment, and may be set to an earlier one. `last_scene` is the one that the latest step
    led to: the same as `scene`, except after a death, when it shows the crash and the final score.
    Images have black behind the sprites, as in the original, unless `sky` is set. The window always shows the sky.
    """

    def __init__(
        self,
        seed: int | None = None,
        assets: str | Path | Sprites | None = None,
        window: bool = False,
        observation: Literal["full", "small"] = "full",
        gap: int = GAP,
        smooth: bool = True,
        sky: bool = False,
    ) -> None:
        if observation not in ("full", "small"):
            raise ValueError(f'The observation must be "full" or "small", not {observation!r}.')
        self.sprites = assets if isinstance(assets, Sprites) else load_sprites(assets)
        self.rules = Rules(self.sprites.hits, seed, gap)
        self.scene = self.last_scene = self.rules.first_scene()
        self.sky = sky
        self._frame_maker = shared_frame_maker(self.sprites, smooth, sky) if observation == "small" else None
        self._window = None
        if window:
            from game.window import Window  # only a game with a window needs pygame

            self._window = Window()

    @overload
    def frame_step(self, action: Action) -> tuple[np.ndarray, float, bool]: ...
    @overload
    def frame_step(self, action: Action, draw: bool) -> tuple[Any, float, bool]: ...
    def frame_step(self, action: Action, draw: bool = True) -> tuple[np.ndarray | None, float, bool]:
        """Play one frame: (1, 0) does nothing and (0, 1) flaps. Return `(image, reward, terminal)`.

        A death starts a new game at once, so the image that comes with it is the first of the next game.
        With `draw=False` only a death comes with an image, and any other frame with None.
        """
        try:
            flap = ACTIONS.index(tuple(action))
        except TypeError, ValueError:
            raise ValueError(f"An action is (1, 0) to do nothing or (0, 1) to flap, not {action!r}.") from None
        reward, terminal = self.blind_step(flap == 1)
        return self.observe() if draw or terminal else None, reward, terminal

    def blind_step(self, flap: bool) -> tuple[float, bool]:
        """Play a frame that no agent will look at. Return `(reward, terminal)`."""
        self.last_scene, reward, terminal = self.rules.advance(self.scene, flap)
        self.scene = self.rules.first_scene(self.last_scene.wing_beats) if terminal else self.last_scene
        if self._window:
            self._window.show_game(self.sprites, self.scene)
            self._window.wait(FRAMES_PER_SECOND)
        return reward, terminal

    def observe(self, scene: Scene | None = None) -> np.ndarray:
        """The image of a scene, by default the present one, as a new array."""
        return image_of(self.sprites, scene or self.scene, self._frame_maker, self.sky)

    def get_state(self) -> dict[str, Any]:
        """All that the game's future depends on, as plain values."""
        pipes, *rest = self.scene
        return {"scene": [[list(pipe) for pipe in pipes], *rest], "random": self.rules.random.getstate()}

    def set_state(self, state: dict[str, Any]) -> None:
        pipes, *rest = state["scene"]
        self.scene = self.last_scene = Scene(tuple(Pipe(*pipe) for pipe in pipes), *rest)
        version, words, gauss = state["random"]
        self.rules.random.setstate((version, tuple(words), gauss))
