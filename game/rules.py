"""The rules of Flappy Bird, one frame at a time. Lengths are in pixels, and y grows downward."""

import random
from collections.abc import Callable, Sequence
from functools import cache
from typing import NamedTuple

SCREEN_SIZE = (288, 512)
BIRD_SIZE = (34, 24)
PIPE_SIZE = (52, 320)
GROUND_SIZE = (336, 112)
FRAMES_PER_SECOND = 30

BIRD_X = 57
GROUND_Y = 404
GAP = 100
GAP_RANGE = (60, 200)
GAP_TOPS = range(100, 171, 10)

FLAP_SPEED = -9
TOP_SPEED = 10
SCROLL_SPEED = 4
WING_CYCLE = (0, 1, 2, 1)
WING_FRAMES = 3  # for each place in that cycle

FRAME_REWARD = 0.1
PIPE_REWARD = 1.0
DEATH_REWARD = -1.0


class Pipe(NamedTuple):
    """An upper and a lower pipe, with the gap between `top` and `bottom`."""

    x: int
    top: int
    bottom: int


class Scene(NamedTuple):
    """One moment of a game. It never changes, so keeping it is all it takes to come back to it."""

    pipes: tuple[Pipe, ...]
    bird_y: int = 244
    speed: int = 0
    ground_x: int = 0
    wing: int = 0
    wing_beats: int = 0
    age: int = 0
    score: int = 0


def box_hits(_wing: int, bird_y: int, pipe: Pipe) -> bool:
    """Whether the box around the bird touches a pipe. A bird that clears this clears it in any shape."""
    x, top, bottom = pipe
    return -PIPE_SIZE[0] < x - BIRD_X < BIRD_SIZE[0] and not top <= bird_y <= bottom - BIRD_SIZE[1]


@cache  # finding a pipe again is quicker than making it
def _scrolled(pipe: Pipe) -> Pipe:
    return Pipe(pipe.x - SCROLL_SPEED, pipe.top, pipe.bottom)


class Rules:
    """Leads from each scene to the next. The only chance in it is the height of a new gap."""

    def __init__(self, hits: Callable[[int, int, Pipe], bool], seed: int | None, gap: int = GAP) -> None:
        if not GAP_RANGE[0] <= gap <= GAP_RANGE[1]:
            raise ValueError(f"The gap must be from {GAP_RANGE[0]} to {GAP_RANGE[1]} pixels high, not {gap}.")
        self.hits = hits
        self.random = random.Random(seed)
        self.gap = gap
        self.gap_tops: Sequence[int] = GAP_TOPS
        self.planned_tops: list[int] = []  # of the gaps that come next, before chance takes over again

    def new_pipe(self, x: int) -> Pipe:
        top = self.planned_tops.pop(0) if self.planned_tops else self.random.choice(self.gap_tops)
        return Pipe(x, top, top + self.gap)

    def first_scene(self, wing_beats: int = 0) -> Scene:
        return Scene((self.new_pipe(288), self.new_pipe(432)), wing_beats=wing_beats)

    def advance(self, scene: Scene, flap: bool) -> tuple[Scene, float, bool]:
        """Return the next scene, the reward, and whether the bird died in it."""
        pipes, bird_y, speed, ground_x, wing, wing_beats, age, score = scene

        reward = FRAME_REWARD
        if 26 <= 74 - pipes[0].x < 30:  # the middle of the bird passes the middle of the pipe
            score += 1
            reward = PIPE_REWARD

        age += 1
        if age % WING_FRAMES == 0:
            wing = WING_CYCLE[wing_beats % len(WING_CYCLE)]
            wing_beats += 1
        ground_x = -((100 - ground_x) % 48)

        speed = FLAP_SPEED if flap else min(speed + 1, TOP_SPEED)
        bird_y = max(bird_y + speed, 0)

        pipes = tuple(map(_scrolled, pipes))
        if 0 < pipes[0].x < 5:
            pipes += (self.new_pipe(298),)
        elif pipes[0].x < -PIPE_SIZE[0]:
            pipes = pipes[1:]

        # Pipes are so far apart that the second cannot reach the bird before the first is gone.
        died = bird_y + BIRD_SIZE[1] >= GROUND_Y or self.hits(wing, bird_y, pipes[0])
        scene = Scene._make((pipes, bird_y, speed, ground_x, wing, wing_beats, age, score))
        return scene, DEATH_REWARD if died else reward, died
