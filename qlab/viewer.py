"""The window of Run and Train: a flight, the panel beside it, and the keys."""

from __future__ import annotations

import time
from collections.abc import Callable
from typing import TYPE_CHECKING

from game.rules import FRAMES_PER_SECOND
from game.window import HEIGHT, WHITE, WIDTH, Canvas, Window, has_display
from qlab import panel
from qlab.flight import Flight, Saliency
from qlab.progress import Status

if TYPE_CHECKING:
    from qlearn import Agent

FULL_WIDTH = WIDTH + panel.PANEL_WIDTH
SPEEDS = (0.125, 0.25, 0.5, 1, 2, 4, 8)
FASTER, SLOWER = ("up", "+", "=", "[+]"), ("down", "-", "[-]")
TRAINING_TIME_SHARE = 0.025


def open_window(headless: bool, width: int = FULL_WIDTH) -> Window | None:
    if headless:
        return None
    if not has_display():
        print("There is no display, so this runs without a window.", flush=True)
        return None
    return Window(width)


def show_loading(window: Window | None) -> None:
    if window:
        list(window.key_presses())
        window.canvas().text("Loading the network...", (window.width / 2, HEIGHT / 2), 28, WHITE, "center")
        window.flip()


class Viewer:
    def __init__(self, flight: Flight) -> None:
        self.flight = flight
        self.saliency = Saliency(flight.agent)
        self.paused, self.shows_panel = False, True
        self.speed = 1.0
        self.frames_owed = 0.0

    def frames_to_play(self, window: Window, ticks: float = 1) -> int:
        """Obey the keys, and return how many frames are due after so many thirtieths of a second."""
        for key in window.key_presses():
            if key == "space":
                self.paused = not self.paused
            elif key in ("right", "."):
                self.paused = True
                self.frames_owed += 1
            elif key in FASTER + SLOWER:
                index = SPEEDS.index(self.speed) + (1 if key in FASTER else -1)
                self.speed = SPEEDS[min(max(index, 0), len(SPEEDS) - 1)]
            elif key == "p":
                self.shows_panel = not self.shows_panel
                window.width = FULL_WIDTH if self.shows_panel else WIDTH
        if not self.paused:
            self.frames_owed += self.speed * ticks
        frames, self.frames_owed = divmod(self.frames_owed, 1)
        return int(frames)

    def show(self, window: Window, status: Status | None = None) -> None:
        self.draw(window.canvas(), status)
        window.flip()

    def draw(self, canvas: Canvas, status: Status | None = None) -> None:
        flight, agent = self.flight, self.flight.agent
        canvas.picture(flight.picture(), (0, 0, WIDTH, HEIGHT))
        if self.shows_panel:
            sight = self.saliency(agent.state)
            panel.draw_saliency(canvas, sight.saliency)
            panel.draw_panel(canvas, sight.frames, agent.latest_q_values, flight.best_q_values, status)
        else:
            canvas.caption("P: panel and keys", HEIGHT - 16, 18)
        canvas.score(flight.game.scene.score, f"best {flight.best_score}")
        if self.paused or self.speed != 1:
            canvas.caption("paused" if self.paused else f"speed x{self.speed:g}", HEIGHT - 48, 26)


class TrainingView:
    """A bird that flies by the network as it is right now. It takes no part in the learning."""

    def __init__(self, window: Window, agent: Agent, assets: str | None, gap: int) -> None:
        self.window = window
        self.viewer = Viewer(Flight(agent, None, assets, gap))
        self.shown_at = self.due = time.monotonic()

    def refresh(self, status: Callable[[], Status]) -> None:
        """Show a new picture as often as a small share of the time allows."""
        began = time.monotonic()
        if began < self.due:
            return
        ticks = min((began - self.shown_at) * FRAMES_PER_SECOND, 4)
        for _ in range(self.viewer.frames_to_play(self.window, ticks)):
            self.viewer.flight.step()
        self.viewer.show(self.window, status())
        pause = (time.monotonic() - began) / TRAINING_TIME_SHARE
        self.shown_at, self.due = began, began + min(max(pause, 1 / FRAMES_PER_SECOND), 0.5)
