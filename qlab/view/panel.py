"""The panel beside the game: what the network sees and thinks, who is ahead, or how training goes."""

from collections.abc import Sequence

import numpy as np

from game.rules import DEATH_REWARD
from game.window import BLACK, GREY, HEIGHT, WHITE, Box, Canvas, Colour, Point
from qlab.training.progress import Status
from qlab.view.flight import SECONDS_REMEMBERED
from qlab.view.flock import Moment, Pose

PANEL_WIDTH = 512
LEFT, RIGHT = 20, PANEL_WIDTH - 20
SPAN = RIGHT - LEFT
LARGE, MEDIUM, SMALL = 40, 32, 25
KEYS = (
    "Space pause   Left, Right step   Up, Down speed   N new",
    "E, D epsilon   G glow   P panel   F full screen   Esc quit",
)
BLUE, AMBER, PINK, RED, WELL = (96, 190, 255), (255, 196, 84), (255, 70, 200), (255, 96, 88), (34, 38, 52)
BADGES = (AMBER, BLUE, (130, 226, 140), (255, 150, 210), (190, 160, 255), (110, 230, 220), (255, 150, 100), WHITE)
LONGEST_LABEL = 24


def draw_keys(canvas: Canvas) -> None:
    for index, line in enumerate(KEYS):
        canvas.text(line, (LEFT, HEIGHT - 48 + 23 * index), SMALL, GREY)


def draw_decision(canvas: Canvas, bird: Pose, top: float, ceiling: float, is_fatal: bool = False) -> None:
    """Both outputs of the network, as bars from the worth of a death to `ceiling`."""
    decision = bird.decision
    for action, (name, value) in enumerate(zip(("wait", "flap"), decision.q_values, strict=True)):
        y, is_chosen = top + 34 * action, action == decision.action
        colour = GREY if not is_chosen else RED if is_fatal else AMBER
        share = np.nan_to_num((value - DEATH_REWARD) / (max(ceiling, value, 0.1) - DEATH_REWARD))
        canvas.text(name, (LEFT, y + 14), MEDIUM, colour, "midleft")
        canvas.box((LEFT + 56, y, 136, 28), WELL)
        canvas.box((LEFT + 56, y, 136 * max(share, 0.01), 28), colour)
        if is_chosen:
            canvas.text(
                "random" if decision.is_random else "chosen", (LEFT + 62, y + 14), SMALL, WHITE, "midleft", True
            )
        canvas.text(f"{value:.2f}", (LEFT + 286, y + 14), LARGE, WHITE, "midright")
        canvas.text(output_name(bird, action), (LEFT + 296, y + 14), SMALL, GREY, "midleft")


def output_name(bird: Pose, action: int) -> str:
    """Advantage learning stretches the gap below the higher output, so only that one is a Q-value."""
    advantage = bird.pilot.advantage
    if advantage == 0 or action == bird.decision.q_values.argmax():
        return "Q-value"
    return "maybe marked down" if advantage is None else "marked down"


def draw_mind(canvas: Canvas, bird: Pose, ceiling: float, is_fatal: bool, glows: bool) -> None:
    canvas.text("What each action is worth", (LEFT, 12), MEDIUM)
    draw_decision(canvas, bird, 42, ceiling, is_fatal)
    if advantage := bird.pilot.advantage:
        stretch = f" {1 / (1 - advantage):.3g} times" if advantage < 1 else ""
        canvas.text(f"Advantage learning stretches their gap{stretch}", (LEFT, 110), SMALL, GREY)
    canvas.text("What it sees, newest frame first", (LEFT, 282), MEDIUM)
    vision = bird.pilot.agent.vision
    frames = vision.inputs([bird.decision.state])[0] / vision.pixel_scale
    for index, frame in enumerate((frames * 255).astype(np.uint8).transpose(2, 0, 1)):
        canvas.picture(np.dstack([frame] * 3), (LEFT + index * 120, 310, 112, 112))
    if glows:
        canvas.box((LEFT, 431, 16, 16), PINK)
        canvas.text("Glow: the pixels that the decision depends on", (LEFT + 24, 431), SMALL, GREY)


def draw_best_values(canvas: Canvas, values: Sequence[float], length: int, marks: Sequence[tuple[int, Colour]]) -> None:
    """The latest of `length` values, with an upright line at each marked one."""
    canvas.text(f"Best Q-value, last {SECONDS_REMEMBERED} seconds", (LEFT, 144), MEDIUM)
    across = np.arange(1 - len(values), 1) / length + 1
    uprights = [(across[index], colour) for index, colour in marks]
    _draw_chart(canvas, (LEFT, 172, SPAN, 96), across, np.array(values), BLUE, uprights)


def draw_rivals(canvas: Canvas, moment: Moment) -> None:
    canvas.text("On the same pipes", (LEFT, 12), LARGE)
    canvas.text("score", (RIGHT, 18), MEDIUM, GREY, "topright")
    height = min(400 / len(moment.birds), 56)
    size = min(round(height), LARGE - 4)
    for index, bird in enumerate(moment.birds):
        y, colour, label = 54 + height * (index + 0.5), GREY if bird.has_crashed else WHITE, bird.pilot.label
        draw_badge(canvas, index, (LEFT + 16, y), 0.45 * size)
        label = label if len(label) <= LONGEST_LABEL else "..." + label[3 - LONGEST_LABEL :]
        canvas.text(label, (LEFT + 42, y), size if len(label) < 20 else min(size, 28), colour, "midleft")
        if bird.has_crashed:
            canvas.text("crashed", (RIGHT - 64, y), min(size, SMALL), RED, "midright")
        canvas.text(str(bird.scene.score), (RIGHT, y), size, colour, "midright")


def draw_badge(canvas: Canvas, index: int, centre: Point, radius: float) -> None:
    canvas.circle(centre, radius, BADGES[index % len(BADGES)])
    canvas.text(str(index + 1), (centre[0], centre[1] + 1), round(2.1 * radius), BLACK, "center")


def draw_training(canvas: Canvas, moment: Moment, status: Status, ceiling: float) -> None:
    flying = sum(not bird.has_crashed for bird in moment.birds)
    canvas.text(f"{flying} of {len(moment.birds)} birds flying", (LEFT, 12), LARGE)
    canvas.text("The network as it is now, from different heights", (LEFT, 46), SMALL, GREY)

    canvas.text("Skill: pipes for each death", (LEFT, 86), MEDIUM)
    if status.curve:
        canvas.text(f"{status.curve[-1][1]:,.1f}", (RIGHT, 80), LARGE, AMBER, "topright")
    frames, skills = np.array([(0, 0), *status.curve], float).T
    _draw_chart(
        canvas, (LEFT, 116, SPAN, 156), frames / max(status.frames, *frames, 1), skills, AMBER, logarithmic=True
    )
    canvas.text(f"{status.frames:,} frames", (LEFT, 282), MEDIUM)
    canvas.text(f"training's epsilon {status.epsilon:.3f}", (RIGHT, 286), SMALL, GREY, "topright")
    canvas.text(status.time_left, (LEFT, 310), MEDIUM)

    canvas.text("What each action is worth to the leader", (LEFT, 354), MEDIUM)
    draw_decision(canvas, moment.leader, 384, ceiling)


def _draw_chart(
    canvas: Canvas,
    box: Box,
    across: np.ndarray,
    values: np.ndarray,
    colour: Colour,
    uprights: Sequence[tuple[float, Colour]] = (),
    logarithmic: bool = False,
) -> None:
    """A line of `values` at places `across` the box from 0 to 1, with its extremes written beside it."""
    x, y, width, height = box
    x, width, values = x + 56, width - 56, np.nan_to_num(values, posinf=0, neginf=0)
    canvas.box((x, y, width, height), WELL)
    for value, anchor, label_y in (values.max(), "topright", y), (values.min(), "bottomright", y + height):
        digits = 0 if abs(value) >= 10 or value == 0 else 2
        canvas.text(f"{value:,.{digits}f}", (x - 6, label_y), SMALL, GREY, anchor)
    if logarithmic:
        canvas.text("log scale", (x + width - 6, y + height - 4), SMALL, GREY, "bottomright")
    for place, upright_colour in uprights:
        canvas.box((x + place * (width - 4), y, 4, height), upright_colour)
    heights = np.log1p(values) if logarithmic else values
    heights = (heights - heights.min()) / max(float(np.ptp(heights)), 0.01)
    canvas.line(np.column_stack([x + 2 + across * (width - 4), y + height - 4 - heights * (height - 8)]), colour)
