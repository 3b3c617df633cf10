"""What Run and Train show: a flock, the panel beside it, and the keys."""

from collections.abc import Callable, Iterable, Sequence

import numpy as np

from game.rules import BIRD_SIZE, BIRD_X, FRAMES_PER_SECOND
from game.window import DARK, HEIGHT, WHITE, WIDTH, Canvas, Window, has_display
from qlab.training.progress import Status
from qlab.view import panel
from qlab.view.flight import Saliency
from qlab.view.flock import Flock, Pose
from qlab.view.replay import LENGTH, Replay

FULL_WIDTH = WIDTH + panel.PANEL_WIDTH
SPEEDS = (0.125, 0.25, 0.5, 1, 2, 4, 8)
EPSILONS = (0, 0.01, 0.03, 0.1, 0.3, 1)
SPEED_KEYS = dict.fromkeys(("up", "+", "=", "[+]"), 1) | dict.fromkeys(("down", "-", "[-]"), -1)
EPSILON_KEYS = {"e": 1, "d": -1}
CRASH_TICKS = FRAMES_PER_SECOND  # how long the end of a round stays in view


def open_window(headless: bool, width: int = FULL_WIDTH) -> Window | None:
    if headless:
        return None
    if not has_display():
        print("There is no display, so this runs without a window.", flush=True)
        return None
    return Window(width)


def show_loading(window: Window | None) -> None:
    if window:
        window.key_presses()
        canvas = window.canvas()
        canvas.fill(DARK)
        canvas.text("Loading the network...", (window.width / 2, HEIGHT / 2), panel.LARGE, WHITE, "center")
        window.flip()


class Viewer:
    """Whoever plays the flock asks `frames_due`, and adds each new moment to `replay`."""

    def __init__(self, flock: Flock, status: Callable[[], Status] | None = None) -> None:
        self.flock, self.status = flock, status
        self.replay = Replay(flock.moment, flock.sprites)
        self.paused, self.shows_panel, self.glows = False, True, len(flock.pilots) == 1
        self.speed = 1.0
        self.frames_owed = 0.0
        self.ticks_at_the_end = 0
        self.saliencies: dict[int, Saliency] = {}

    def frames_due(self, keys: Iterable[str]) -> int:
        """Obey the keys, and return how many new moments are wanted for this thirtieth of a second."""
        for key in keys:
            self._obey(key)
        if not self.paused:
            self.ticks_at_the_end = self.ticks_at_the_end + 1 if self.replay.moment.ends_round else 0
            if not 0 < self.ticks_at_the_end <= CRASH_TICKS / max(self.speed, 1):
                self.frames_owed += self.speed
        frames, self.frames_owed = divmod(self.frames_owed, 1)
        replayed = min(int(frames), self.replay.frames_back)
        self.replay.frames_back -= replayed
        return int(frames) - replayed

    def _obey(self, key: str) -> None:
        if key == "space":
            self.paused = not self.paused
        elif key in ("left", ","):
            self.paused = True
            self.replay.step(-1)
        elif key in ("right", "."):
            self.paused = True
            self.frames_owed += not self.replay.frames_back
            self.replay.step(1)
        elif key in SPEED_KEYS:
            self.speed = _neighbour(SPEEDS, self.speed, SPEED_KEYS[key])
        elif key in EPSILON_KEYS:
            self.flock.epsilon = _neighbour(EPSILONS, self.flock.epsilon, EPSILON_KEYS[key])
        elif key == "n":
            self.flock.is_called_off = True
        elif key == "g":
            self.glows = not self.glows
        elif key == "p":
            self.shows_panel = not self.shows_panel

    def show(self, window: Window, renews_panel: bool = True) -> None:
        window.width = FULL_WIDTH if self.shows_panel else WIDTH
        canvas = window.canvas()
        self.draw_game(canvas.part(0, WIDTH))
        if self.shows_panel and (renews_panel or window.is_blank):
            self.draw_panel(side := canvas.part(WIDTH, panel.PANEL_WIDTH))
            panel.draw_keys(side)
        window.flip()

    def draw_game(self, canvas: Canvas) -> None:
        moment, sprites = self.replay.moment, self.flock.sprites
        canvas.scenery(sprites, moment.scenery)
        in_view = [(index, bird) for index, bird in enumerate(moment.birds) if bird.has_left and bird.x > -WIDTH / 4]
        for _, bird in in_view:
            canvas.bird(sprites, bird.scene, bird.x)
            if bird.has_crashed:
                canvas.circle(_middle(bird), 25, panel.RED, 3)
        if self.glows:
            sway = self._saliency(moment.leader)
            strength = np.nan_to_num(0.85 * sway / max(float(sway.max()), 1e-12))
            canvas.glow(strength, (moment.leader.x - BIRD_X, 0, WIDTH, HEIGHT), panel.PINK)
        for index, bird in in_view if self.flock.are_rivals else ():
            panel.draw_badge(canvas, index, (_middle(bird)[0], max(bird.scene.bird_y - 14, 12)), 12)
        canvas.score(moment.score, f"best {moment.best_score}")
        self._draw_captions(canvas)

    def draw_panel(self, canvas: Canvas) -> None:
        replay, moment = self.replay, self.replay.moment
        ceiling = max(replay.best_q_values)
        canvas.fill(DARK)
        if self.status:
            panel.draw_training(canvas, moment, self.status(), ceiling)
        elif self.flock.are_rivals:
            panel.draw_rivals(canvas, moment)
        else:
            fatal = crash[1] if (crash := self._crash_in_hindsight()) else None
            panel.draw_mind(canvas, moment.leader, ceiling, fatal == replay.place, self.glows)
            marks = [(replay.place, WHITE)] if replay.frames_back else []
            marks += [] if fatal is None else [(fatal, panel.RED)]
            panel.draw_best_values(canvas, replay.best_q_values, LENGTH, marks)

    def _draw_captions(self, canvas: Canvas) -> None:
        replay, lines = self.replay, []
        if replay.moment.leader.has_crashed:
            lines.append(("Crashed" if len(replay.moment.birds) == 1 else "All crashed", panel.RED))
        elif replay.moment.ends_round:
            lines.append(("Starting again", WHITE))
        elif crash := self._crash_in_hindsight():
            fatal = -1 if crash[1] is None else crash[1]
            verdict = "Lost with this decision" if replay.place == fatal else "Already lost"
            lines.append(("Can still be saved", WHITE) if replay.place < fatal else (verdict, panel.RED))
            if replay.place == fatal:
                canvas.circle(_middle(replay.moment.leader), 25, panel.RED, 3)
        if replay.frames_back:
            lines.append((f"{replay.frames_back / FRAMES_PER_SECOND:.2f} s back", WHITE))
        elif self.paused or self.speed != 1:
            lines.append(("paused" if self.paused else f"speed x{self.speed:g}", WHITE))
        if self.flock.epsilon:
            lines.append((f"epsilon {self.flock.epsilon:g}", panel.AMBER))
        if not self.shows_panel and len(lines) < 3:
            lines.append(("P: panel and keys", WHITE))
        for index, (words, colour) in enumerate(lines):
            canvas.caption(words, HEIGHT - 78 + 29 * index, panel.MEDIUM, colour)

    def _crash_in_hindsight(self) -> tuple[int, int | None] | None:
        return self.replay.coming_crash() if self.replay.frames_back else None

    def _saliency(self, bird: Pose) -> np.ndarray:
        agent = bird.pilot.agent
        if id(agent) not in self.saliencies:
            self.saliencies[id(agent)] = Saliency(agent)
        return self.saliencies[id(agent)](bird.decision.state).saliency


def _middle(bird: Pose) -> tuple[float, float]:
    return bird.x + BIRD_SIZE[0] / 2, bird.scene.bird_y + BIRD_SIZE[1] / 2


def _neighbour(values: Sequence[float], value: float, direction: int) -> float:
    return values[min(max(values.index(value) + direction, 0), len(values) - 1)]
