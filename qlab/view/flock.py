"""One or more birds on the same pipes, round after round.

Each bird has a game of its own, and sees itself alone. They set off one after another, so that they do not hide each
other, and the picture follows the last to leave.
"""

import math
import random
from collections.abc import Sequence
from typing import NamedTuple

from game.rules import BIRD_X, FRAMES_PER_SECOND, SCROLL_SPEED, Scene
from game.wrapped_flappy_bird import GameState
from qlab.protocols import Agent
from qlab.view.flight import Art, Decision, Flight, decide

LONGEST_LEAD, LONGEST_INTERVAL = 32, 12  # frames between the first bird and the last, and between two
START_HEIGHTS = range(120, 281)
VICTORY_LAP = 5 * FRAMES_PER_SECOND  # how long the last few birds fly on before all start again


class Pilot(NamedTuple):
    agent: Agent
    advantage: float | None = 0  # the markdown that its network was trained with, if that is known
    label: str = ""


class Pose(NamedTuple):
    """One bird at one moment."""

    pilot: Pilot
    scene: Scene
    x: int  # where it is in the picture
    decision: Decision
    has_left: bool
    has_crashed: bool


class Moment(NamedTuple):
    scenery: Scene
    birds: tuple[Pose, ...]
    best_score: int
    ends_round: bool

    @property
    def score(self) -> int:
        return max(bird.scene.score for bird in self.birds)

    @property
    def leader(self) -> Pose:
        """The bird that has got furthest."""
        return max(self.birds, key=lambda bird: (not bird.has_crashed, bird.scene.age))


class Flock:
    """Different pilots are rivals, and start alike. Birds that share one pilot start at different heights."""

    def __init__(self, pilots: Sequence[Pilot], seed: int | None, assets: Art, gap: int) -> None:
        self.pilots = pilots
        self.are_rivals = any(pilot is not pilots[0] for pilot in pilots)
        self.course = GameState(seed, assets, gap=gap)
        self.sprites = self.course.sprites
        self.flights = [Flight(pilot.agent, seed, self.sprites, gap) for pilot in pilots]
        self.chance = random.Random(f"flock {seed}")
        self.epsilon = 0.0
        self.pipes_per_round = math.inf
        self.frames = 0

        # Birds of one network that decide in the same frames share a call of it.
        interval = min(LONGEST_LEAD / max(len(pilots) - 1, 1), LONGEST_INTERVAL)
        beat = 1 if self.are_rivals else pilots[0].agent.vision.frames_per_action
        self.departures = [round(place * interval / beat) * beat for place in reversed(range(len(pilots)))]
        self._start_round()

    def step(self) -> Moment:
        """Play a frame, or after the end of a round begin the next."""
        if self.moment.ends_round:
            self.course.scene = self.course.rules.first_scene(self.course.scene.wing_beats)
            return self._start_round()
        gone = (each for each, departure in zip(self.flights, self.departures, strict=True) if departure <= self.clock)
        moving = [flight for flight in gone if flight not in self.crashed]
        self.crashed |= {flight for flight in moving if flight.move()}
        decide([flight for flight in moving if flight not in self.crashed], self.epsilon, self.chance)
        if self.clock >= self.departures[0]:
            self.course.scene = self.course.rules.advance(self.course.scene, flap=False)[0]  # only its pipes matter
        self.clock += 1
        self.frames += 1
        few = 1 if self.are_rivals else len(self.flights) // 4
        self.frames_alone += len(self.flights) - len(self.crashed) <= few
        return self._capture()

    def _start_round(self) -> Moment:
        self.clock = self.frames_alone = 0
        self.is_called_off = False
        self.crashed: set[Flight] = set()
        start = self.course.get_state()
        for flight in self.flights:
            game = flight.game
            game.set_state(start)
            if len(self.flights) > 1 and not self.are_rivals:
                game.scene = game.last_scene = game.scene._replace(bird_y=self.chance.choice(START_HEIGHTS))
        decide(self.flights, self.epsilon, self.chance)
        return self._capture()

    def _capture(self) -> Moment:
        birds = []
        for pilot, flight, departure in zip(self.pilots, self.flights, self.departures, strict=True):
            scene = flight.game.last_scene
            x = BIRD_X + SCROLL_SPEED * (scene.age - self.course.scene.age)
            birds.append(Pose(pilot, scene, x, flight.decision, departure <= self.clock, flight in self.crashed))
        ends_round = (
            len(self.crashed) == len(birds)
            or self.is_called_off
            or self.frames_alone >= VICTORY_LAP
            or self.course.scene.score >= self.pipes_per_round
        )
        best_score = max(flight.best_score for flight in self.flights)
        self.moment: Moment = Moment(self.course.scene, tuple(birds), best_score, ends_round)
        return self.moment


class Rerun(Flock):
    """One bird's finished game, shown again from its scenes and decisions. The last scene is the crash."""

    def __init__(self, pilot: Pilot, frames: Sequence[tuple[Scene, Decision]], assets: Art, gap: int) -> None:
        super().__init__([pilot], 0, assets, gap)
        self.past, self.frames = frames, -1
        self.step()

    def step(self) -> Moment:
        self.frames += 1
        (scene, decision), has_crashed = self.past[self.frames], self.frames == len(self.past) - 1
        bird = Pose(self.pilots[0], scene, BIRD_X, decision, has_left=True, has_crashed=has_crashed)
        self.moment = Moment(scene, (bird,), scene.score, ends_round=has_crashed)
        return self.moment
