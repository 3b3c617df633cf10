"""A breadth-first search of all the states that a bird can reach."""

import itertools
from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from game.frames import shared_frame_maker
from game.rules import WING_CYCLE, WING_FRAMES, Rules, Scene
from game.sprites import Sprites
from qlab.protocols import Agent, State
from qlab.vision import STACK

TOLERANCE = 1e-3  # Q-values this close may swap places on another processor, so both actions are followed
BATCH = 64
FRAMES_REMEMBERED = 100_000  # enough for the last four steps of the search, in 700 MB

type History = tuple[Scene, ...]  # a state: the scenes whose frames the network sees, newest first
type View = bytes  # a digest of those frames


class Start(NamedTuple):
    wing_beats: int  # a new game takes the phase of the wings from the one before
    idle_frames: int  # the original script plays one before its first decision


class Death(NamedTuple):
    """All that it takes to see it again."""

    start: Start
    tops: list[int]  # of each gap, in order
    actions: list[int]  # of each decision


def plausible_actions(q_values: np.ndarray, tolerance: float = TOLERANCE) -> tuple[int, ...]:
    wait, flap = q_values.tolist()
    return (0,) if wait - flap > tolerance else (1,) if flap - wait > tolerance else (0, 1)


class Search:
    """Visits each state once that can follow from some starts, when each gap may have any of `gap_tops`."""

    def __init__(self, agent: Agent, sprites: Sprites, gap: int, gap_tops: Sequence[int]) -> None:
        self.agent, self.gap_tops = agent, gap_tops
        self.rules = Rules(sprites.hits, 0, gap)
        self.came_from: dict[History, tuple[History, int] | Start] = {}
        self.choices: dict[View, tuple[int, ...]] = {}  # states that look alike share one call of the network
        self.scenes: dict[Scene, Scene] = {}  # equal scenes share their memory
        self.visited = 0
        make_frame = shared_frame_maker(sprites, agent.vision.smooth, agent.vision.sky)

        @lru_cache(FRAMES_REMEMBERED)
        def look(scene: Scene) -> tuple[np.ndarray, bytes]:
            frame = make_frame(scene)
            return frame, agent.vision.digest(frame)

        self.look = look

    def deaths(self, starts: Iterable[Start]) -> Iterator[list[Death]]:
        """Yield the deaths among each batch of states, the earliest first, until no state is left."""
        reached = [history for start in starts for history in self._openings(start)]
        with ThreadPoolExecutor(2) as pool:  # the network works while Python plays
            while reached:
                questions = map(self._question, itertools.batched(reached, BATCH, strict=False))
                reached = []
                for histories, views, answers in pool.map(lambda each: self._answer(*each), questions, buffersize=3):
                    self.choices |= answers
                    deaths = []
                    for history, view in zip(histories, views, strict=True):
                        for action in self.choices[view]:
                            scenes, died = self._outcomes(history[0], action)
                            if died:
                                deaths.append(self._way_to(history, action))
                            reached += self._unvisited(scenes, history, action)
                    self.visited += len(histories)
                    yield deaths

    def _openings(self, start: Start) -> Iterator[History]:
        for tops in itertools.product(self.gap_tops, repeat=2):
            self.rules.planned_tops = list(tops)
            scene = self.rules.first_scene(start.wing_beats)
            for _ in range(start.idle_frames):
                scene = self.rules.advance(scene, flap=False)[0]
            history = (self._timeless(scene),) * STACK
            self.came_from[history] = start
            yield history

    def _question(self, histories: Sequence[History]) -> tuple[Sequence[History], list[View], dict[View, State]]:
        """With the view of each state, and the frames of those that the network has not seen yet."""
        views, unseen = [], {}
        for history in histories:
            frames, digests = zip(*map(self.look, history), strict=True)
            views.append(view := b"".join(digests))
            if view not in self.choices:
                unseen[view] = frames
        return histories, views, unseen

    def _answer(
        self, histories: Sequence[History], views: list[View], unseen: dict[View, State]
    ) -> tuple[Sequence[History], list[View], dict[View, tuple[int, ...]]]:
        q_values = self.agent.q_values(list(unseen.values())) if unseen else ()
        return histories, views, dict(zip(unseen, map(plausible_actions, q_values), strict=True))

    def _outcomes(self, scene: Scene, action: int) -> tuple[list[Scene], bool]:
        """The scenes at the next decision: one, or one for each new gap. Or else none, and that the bird died."""
        scenes = []
        for top in self.gap_tops:
            self.rules.planned_tops, later = [top], scene
            for frame in range(self.agent.vision.frames_per_action):
                later, _, died = self.rules.advance(later, flap=action == 1 and frame == 0)
                if died:
                    return [], True
            scenes.append(later)
            if self.rules.planned_tops:  # no pipe came
                break
        return scenes, False

    def _unvisited(self, scenes: list[Scene], before: History, action: int) -> Iterator[History]:
        for scene in scenes:
            history = (self._timeless(scene), *before[:-1])
            if history not in self.came_from:
                self.came_from[history] = before, action
                yield history

    def _timeless(self, scene: Scene) -> Scene:
        """Without the counts that grow for ever, of which only the phase of the wings has any effect."""
        *seen, wing_beats, age, _ = scene
        scene = Scene._make((*seen, wing_beats % len(WING_CYCLE), age % WING_FRAMES, 0))
        return self.scenes.setdefault(scene, scene)

    def _way_to(self, history: History, action: int) -> Death:
        tops, actions = [], [action]
        while not isinstance(step := self.came_from[history], Start):
            before, action = step
            if (newest := history[0].pipes[-1]).x > before[0].pipes[-1].x:
                tops.append(newest.top)
            actions.append(action)
            history = before
        return Death(step, [pipe.top for pipe in history[0].pipes] + tops[::-1], actions[::-1])
