"""The last seconds of a flight, and a place among them that can be moved back and forth."""

from collections import deque

from game.rules import FRAMES_PER_SECOND
from game.sprites import Sprites
from qlab.view.flight import SECONDS_REMEMBERED
from qlab.view.flock import Moment
from qlab.view.hindsight import fatal_age

LENGTH = SECONDS_REMEMBERED * FRAMES_PER_SECOND


class Replay:
    def __init__(self, first: Moment, sprites: Sprites) -> None:
        self.moments = deque([first], maxlen=LENGTH)
        self.best_q_values = deque([_best_q_value(first)], maxlen=LENGTH)
        self.sprites = sprites
        self.frames_back = 0
        # For each crash of a lone bird: where it is among the moments, and where the decision is that led to it.
        self.fatal_places: dict[int, int | None] = {}

    @property
    def place(self) -> int:
        return len(self.moments) - 1 - self.frames_back

    @property
    def moment(self) -> Moment:
        return self.moments[self.place]

    def add(self, moment: Moment) -> None:
        self.moments.append(moment)
        self.best_q_values.append(_best_q_value(moment))
        self.fatal_places.clear()

    def step(self, direction: int) -> None:
        """Go to the decision or crash before this moment (-1), or to the one after it (1)."""
        while 0 <= self.place + direction < len(self.moments):
            self.frames_back -= direction
            leader = self.moment.leader
            if self.moment.ends_round or leader.decision.age == leader.scene.age:
                break

    def coming_crash(self) -> tuple[int, int | None] | None:
        """If a lone bird's game ends among the moments to come: the places of the crash and of the fatal decision."""
        crash = next((place for place in range(self.place, len(self.moments)) if self.moments[place].ends_round), None)
        if crash is None or len(self.moment.birds) > 1 or not self.moments[crash].leader.has_crashed:
            return None
        if crash not in self.fatal_places:
            bird = self.moments[crash].leader
            start = crash - bird.scene.age
            scenes = [self.moments[place].leader.scene for place in range(max(start, 0), crash + 1)]
            age = fatal_age(scenes, self.sprites, bird.pilot.agent.vision.frames_per_action)
            self.fatal_places[crash] = None if age is None else start + age
        return crash, self.fatal_places[crash]


def _best_q_value(moment: Moment) -> float:
    return max(moment.leader.decision.q_values.tolist())
