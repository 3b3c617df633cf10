"""The panel beside the game: what the network sees and thinks, and how training goes."""

from collections import deque

import numpy as np

from game.window import GREY, HEIGHT, WHITE, WIDTH, Box, Canvas, Colour
from qlab.flight import SECONDS_REMEMBERED
from qlab.progress import Status

PANEL_WIDTH = 352
LEFT, SPAN = WIDTH + 16, PANEL_WIDTH - 32
KEYS = ("Space: pause     Right: one frame     P: panel", "Up, Down: faster, slower     Esc: quit")
BLUE, AMBER, PINK, WELL = (96, 190, 255), (255, 196, 84), (255, 70, 200), (34, 38, 52)


def draw_saliency(canvas: Canvas, saliency: np.ndarray) -> None:
    """Light up the game where its pixels sway the decision most."""
    strength = saliency / max(float(saliency.max()), 1e-12)
    canvas.picture((strength[..., None] * PINK).astype(np.uint8), (0, 0, WIDTH, HEIGHT), glow=True)


def draw_panel(
    canvas: Canvas, frames: np.ndarray, q_values: np.ndarray, best_values: deque[float], status: Status | None
) -> None:
    _draw_q_values(canvas, q_values, best_values)
    chart_height = 44 if status else 156
    canvas.text(f"Best Q-value, last {SECONDS_REMEMBERED} seconds", (LEFT, 98), 20)
    steps = np.arange(-len(best_values), 0) / (best_values.maxlen or 1) + 1
    _draw_chart(canvas, (LEFT, 118, SPAN, chart_height), steps, np.array(best_values), BLUE)

    top = 132 + chart_height
    canvas.text("What it sees, newest frame first", (LEFT, top), 20)
    for index, frame in enumerate((frames * 255).astype(np.uint8).transpose(2, 0, 1)):
        canvas.picture(np.dstack([frame] * 3), (LEFT + index * 81, top + 20, 77, 77))
    canvas.box((LEFT, top + 107, 11, 11), PINK)
    canvas.text("Glow: the pixels that the decision depends on", (LEFT + 17, top + 107), 17, GREY)
    if status:
        _draw_training(canvas, status)
    for index, line in enumerate(KEYS):
        canvas.text(line, (LEFT, HEIGHT - 44 + 19 * index), 18, GREY)


def _draw_q_values(canvas: Canvas, q_values: np.ndarray, best_values: deque[float]) -> None:
    canvas.text("Q-values: what each action is worth", (LEFT, 14), 20)
    low, high = min(-1.0, *q_values), max(0.1, *q_values, *best_values)
    for action, name in enumerate(("wait", "flap")):
        y, chosen = 38 + 26 * action, action == q_values.argmax()
        canvas.text(name, (LEFT, y + 10), 22, AMBER if chosen else GREY, "midleft")
        canvas.box((LEFT + 42, y, 160, 20), WELL)
        canvas.box((LEFT + 42, y, 160 * (q_values[action] - low) / (high - low), 20), AMBER if chosen else GREY)
        canvas.text(f"{q_values[action]:.3f}", (LEFT + 262, y + 10), 22, WHITE, "midright")
        if chosen:
            canvas.text("chosen", (LEFT + SPAN, y + 10), 20, AMBER, "midright")


def _draw_training(canvas: Canvas, status: Status) -> None:
    latest = f": now {status.curve[-1][1]:,.1f}" if status.curve else ""
    canvas.text(f"Skill over training (log scale){latest}", (LEFT, 312), 20)
    frames, skills = np.array([(0, 0), *status.curve], float).T
    _draw_chart(canvas, (LEFT, 332, SPAN, 88), frames / max(status.frames, 1), skills, AMBER, logarithmic=True)
    canvas.text(f"{status.frames:,} frames", (LEFT, 426), 18)
    canvas.text(f"epsilon {status.epsilon:.3f}", (LEFT + SPAN, 426), 18, anchor="topright")
    canvas.text(status.time_left, (LEFT, 443), 18)


def _draw_chart(
    canvas: Canvas, box: Box, across: np.ndarray, values: np.ndarray, colour: Colour, logarithmic: bool = False
) -> None:
    """A line of `values` at places `across` the box from 0 to 1, with its extremes written beside it."""
    x, y, width, height = box
    canvas.box((x + 42, y, width - 42, height), WELL)
    if len(values) == 0:
        return
    for value, anchor, label_y in (values.max(), "topright", y), (values.min(), "bottomright", y + height):
        canvas.text(f"{value:,.0f}" if abs(value) >= 10 else f"{value:.2f}", (x + 38, label_y), 16, GREY, anchor)
    heights = np.log1p(values) if logarithmic else values
    heights = (heights - heights.min()) / max(float(np.ptp(heights)), 0.01)
    points = zip(x + 43 + across * (width - 45), y + height - 3 - heights * (height - 6), strict=True)
    canvas.line(list(points), colour)
