"""The game as a Gymnasium environment: `gymnasium.make("game.env:FlappyBirdPixels-v0")`.

`FlappyBirdStacked-v0` is the same game, made ready for a library's convolutional network.
"""

from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

import numpy as np
from PIL import Image

from game.frames import FRAME_SHAPE, FRAME_SIZE, PICTURE_SHAPE
from game.rules import BIRD_X, FRAMES_PER_SECOND, GAP
from game.wrapped_flappy_bird import GameState

try:
    import gymnasium
except ModuleNotFoundError as error:
    error.msg = 'The environment needs Gymnasium. In the project\'s folder, run: pip install ".[gym]"'
    raise

if TYPE_CHECKING:
    from game.window import Window

STACK = 4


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
        smooth: bool = True,
        sky: bool = False,
    ) -> None:
        if render_mode not in (None, *self.metadata["render_modes"]):
            raise ValueError(f'The render mode must be "human" or "rgb_array", not {render_mode!r}.')
        if frames_per_action < 1:
            raise ValueError(f"frames_per_action must be at least 1, not {frames_per_action}.")
        self.game = GameState(assets=assets, observation=observation, gap=gap, smooth=smooth, sky=sky)
        self.metadata = self.metadata | {"render_fps": FRAMES_PER_SECOND / frames_per_action}  # a picture for each step
        self.frames_per_action = frames_per_action
        self.render_mode = render_mode
        self.window: Window | None = None
        shape = FRAME_SHAPE if observation == "small" else PICTURE_SHAPE
        self.observation_space = gymnasium.spaces.Box(0, 255, shape, np.uint8)
        self.action_space = gymnasium.spaces.Discrete(2)

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[np.ndarray, dict[str, Any]]:
        super().reset(seed=seed)
        self.game.rules.random.seed(int(self.np_random.integers(2**63)) if seed is None else seed)
        self.game.scene = self.game.last_scene = self.game.rules.first_scene()
        self._show()
        return self._observe(), self._info()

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
        return self._observe(), total_reward, died, False, self._info()

    def render(self) -> Any:
        """In "rgb_array" mode, the picture with rows first: (512, 288, 3)."""
        if self.render_mode == "rgb_array":
            return self.game.sprites.draw(self.game.last_scene).swapaxes(0, 1).copy()
        return None

    def close(self) -> None:
        if self.window:
            self.window.close()
            self.window = None

    def _observe(self) -> np.ndarray:
        return self.game.observe(self.game.last_scene)

    def _info(self) -> dict[str, Any]:
        """Positions are in pixels, of top left corners. Each of `pipes` is its x, and its gap's top and bottom."""
        scene = self.game.last_scene
        bird = {"bird_x": BIRD_X, "bird_y": scene.bird_y, "bird_speed": scene.speed}
        return {"score": scene.score, **bird, "pipes": scene.pipes}

    def _show(self) -> None:
        if self.render_mode == "human":
            from game.window import Window

            self.window = self.window or Window()
            self.window.show_game(self.game.sprites, self.game.last_scene)
            self.window.wait(FRAMES_PER_SECOND)


class StackedFlappyBirdEnv(FlappyBirdEnv):
    """The last four frames as the channels of one image, newest first: (4, size, size).

    Stable-Baselines3's DQN reserves room for two million observations: 13 GB at size 40, but 51 GB at size 80.
    """

    def __init__(self, size: Literal[40, 80] = 40, frames_per_action: int = 2, **options: Any) -> None:
        if size not in (40, 80):
            raise ValueError(f"The size must be 40 or 80, not {size!r}.")
        super().__init__("small", frames_per_action=frames_per_action, **options)
        self.observation_space = gymnasium.spaces.Box(0, 255, (STACK, size, size), np.uint8)
        self.reduction = FRAME_SIZE // size
        self.frames: list[np.ndarray] = []

    def _observe(self) -> np.ndarray:
        frame = np.asarray(Image.fromarray(super()._observe()).reduce(self.reduction))
        self.frames = [frame, *self.frames[:-1]] if self.game.last_scene.age else [frame] * STACK
        return np.array(self.frames)


gymnasium.register("FlappyBirdPixels-v0", entry_point="game.env:FlappyBirdEnv")
gymnasium.register("FlappyBirdStacked-v0", entry_point="game.env:StackedFlappyBirdEnv")
