"""The game as a Gymnasium environment: `gymnasium.make("game.env:FlappyBirdPixels-v0")`."""

from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

import numpy as np

from game.frames import FRAME_SIZE, shrink
from game.rules import FRAMES_PER_SECOND, GAP, SCREEN_SIZE
from game.wrapped_flappy_bird import GameState

try:
    import gymnasium
except ModuleNotFoundError as error:
    error.msg = 'The environment needs Gymnasium. In the project\'s folder, run: pip install ".[gym]"'
    raise

if TYPE_CHECKING:
    from game.window import Window


class FlappyBirdEnv(gymnasium.Env[np.ndarray, np.int64]):
    """Action 0 does nothing and 1 flaps. A death terminates; only `max_episode_steps` of `make` truncates.

    With `frames_per_action` above 1, a step is the action and then idle frames, and its reward is their sum.
    """

    metadata = {"render_modes": ["human", "rgb_array"], "render_fps": FRAMES_PER_SECOND}  # noqa: RUF012

    def __init__(
        self,
        observation: Literal["small", "full"] = "small",
        render_mode: str | None = None,
        assets: str | Path | None = None,
        gap: int = GAP,
        frames_per_action: int = 1,
    ) -> None:
        if render_mode not in (None, *self.metadata["render_modes"]):
            raise ValueError(f'The render mode must be "human" or "rgb_array", not {render_mode!r}.')
        if frames_per_action < 1:
            raise ValueError(f"frames_per_action must be at least 1, not {frames_per_action}.")
        self.game = GameState(assets=assets, observation=observation, gap=gap)
        self.is_small = observation == "small"
        self.frames_per_action = frames_per_action
        self.render_mode = render_mode
        self.window: Window | None = None
        shape = (FRAME_SIZE, FRAME_SIZE) if self.is_small else (*SCREEN_SIZE, 3)
        self.observation_space = gymnasium.spaces.Box(0, 255, shape, np.uint8)
        self.action_space = gymnasium.spaces.Discrete(2)

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[np.ndarray, dict[str, Any]]:
        super().reset(seed=seed)
        self.game.rules.random.seed(int(self.np_random.integers(2**63)) if seed is None else seed)
        self.game.scene = self.game.last_scene = self.game.rules.first_scene()
        self._show()
        return self.game.observe(), {"score": 0}

    def step(self, action: np.int64 | int) -> tuple[np.ndarray, float, bool, bool, dict[str, Any]]:
        if action not in (0, 1):
            raise ValueError(f"An action is 0 to do nothing or 1 to flap, not {action!r}.")
        total_reward = 0.0
        for frame in range(self.frames_per_action):
            reward, died = self.game.blind_step(action == 1 and frame == 0)
            total_reward += reward
            self._show()
            if died:
                break
        image = self._crash_image() if died else self.game.observe()
        return image, total_reward, died, False, {"score": self.game.last_scene.score}

    def render(self) -> Any:
        """In "rgb_array" mode, the picture with rows first: (512, 288, 3)."""
        return self._picture().swapaxes(0, 1).copy() if self.render_mode == "rgb_array" else None

    def close(self) -> None:
        if self.window:
            self.window.close()
            self.window = None

    def _picture(self) -> np.ndarray:
        return self.game.sprites.draw(self.game.last_scene)

    def _crash_image(self) -> np.ndarray:
        """Drawn the full way, since cached layers do not add up where the bird lies on a pipe."""
        return shrink(self._picture()) if self.is_small else self._picture()

    def _show(self) -> None:
        if self.render_mode == "human":
            from game.window import Window

            self.window = self.window or Window()
            self.window.show_game(self._picture(), self.game.last_scene.score)
            self.window.wait(FRAMES_PER_SECOND)


gymnasium.register("FlappyBirdPixels-v0", entry_point="game.env:FlappyBirdEnv")
