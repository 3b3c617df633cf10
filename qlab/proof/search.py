"""A search of all the states that a bird can reach, pipe by pipe."""

import itertools
from collections import defaultdict
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from game.frames import shared_frame_maker
from game.rules import WING_CYCLE, WING_FRAMES, Rules, Scene
from game.sprites import Sprites
from qlab.evaluation import SIDE_BY_SIDE
from qlab.protocols import Agent, State
from qlab.vision import STACK

TOLERANCE = 1e-3  # Q-values this close may swap places on another processor, so both actions are followed
FOLLOWED_TOGETHER = 40 * SIDE_BY_SIDE  # states; so few that their frames are still there for the next step
FRAMES_REMEMBERED = 2 * STACK * FOLLOWED_TOGETHER
PART_BITS = 24  # for the number of a bird's pose, or of all else in a scene: room for 16 million
KEY_MASK = 2 ** (2 * PART_BITS * STACK) - 1

type View = bytes  # the digests of the four frames that the network sees


class Start(NamedTuple):
    wing_beats: int  # a new game takes the phase of the wings from the one before
    idle_frames: int  # the original script plays one before its first decision


class Death(NamedTuple):
    """All that it takes to see it again."""

    start: Start
    tops: list[int]  # of each gap, in order
    actions: list[int]  # of each decision


type Way = Start | tuple[Way, Sequence[int], int | None]  # the way so far, then the tops of new gaps and an action


class Node(NamedTuple):
    """A state. Only its key outlives the visit, so that millions fit into memory."""

    scenes: tuple[Scene, ...]  # whose frames the network sees, newest first
    key: int  # the same scenes, as one number
    way: Way


class Move(NamedTuple):
    node: Node
    action: int
    is_preferred: bool  # or else it is nearly as good
    outcomes: list[Node]  # one, or one for each new gap; none if the bird dies


def plausible_actions(q_values: np.ndarray, tolerance: float = TOLERANCE) -> tuple[int, ...]:
    """The better one first."""
    wait, flap = q_values.tolist()
    if abs(wait - flap) > tolerance:
        return (1,) if flap > wait else (0,)
    return (1, 0) if flap > wait else (0, 1)


def retrace(fatal: Move) -> Death:
    tops: list[int] = []
    actions, way = [fatal.action], fatal.node.way
    while not isinstance(way, Start):
        way, new_tops, action = way
        tops[:0] = new_tops
        actions += [] if action is None else [action]
    return Death(way, tops, actions[::-1])


class Search:
    """Visits each state once that can follow from a start, when each gap may have any of `gap_tops`."""

    def __init__(self, agent: Agent, sprites: Sprites, gap: int, gap_tops: Sequence[int]) -> None:
        self.agent, self.gap_tops = agent, gap_tops
        self.rules = Rules(sprites.hits, 0, gap)
        self.choices: dict[View, tuple[int, ...]] = {}  # states that look alike share one call of the network
        self.numbers: dict[tuple[object, ...], int] = defaultdict(itertools.count().__next__)
        self.visited = 0
        self.remembered = 0  # views, and states of the present start: these fill the memory
        make_frame = shared_frame_maker(sprites, agent.vision.smooth, agent.vision.sky)

        @lru_cache(FRAMES_REMEMBERED)
        def look(scene: Scene) -> tuple[np.ndarray, bytes]:
            frame = make_frame(scene)
            return frame, agent.vision.digest(frame)

        self.look = look

    def moves(self, start: Start) -> Iterator[list[Move]]:
        """Yield the moves from each batch of states, until no state is left. Those past a new gap wait for the rest."""
        reached, past_new_gap = list(self.openings(start)), list[Node]()
        known = {node.key for node in reached}
        with ThreadPoolExecutor(2) as pool:  # the network works while Python plays
            while reached or past_new_gap:
                if not reached:
                    reached, past_new_gap = past_new_gap, []
                newest, reached[-FOLLOWED_TOGETHER:] = reached[-FOLLOWED_TOGETHER:], []
                questions = map(self._question, itertools.batched(newest, SIDE_BY_SIDE, strict=False))
                for nodes, views, answers in pool.map(lambda each: self._answer(*each), questions, buffersize=4):
                    self.choices |= answers
                    moves = [
                        Move(node, action, rank == 0, self._outcomes(node, action))
                        for node, view in zip(nodes, views, strict=True)
                        for rank, action in enumerate(self.choices[view])
                    ]
                    for move in moves:
                        for node in (node for node in move.outcomes if node.key not in known):
                            known.add(node.key)
                            (past_new_gap if len(move.outcomes) > 1 else reached).append(node)
                    self.visited += len(nodes)
                    self.remembered = len(self.choices) + len(known)
                    yield moves

    def openings(self, start: Start) -> Iterator[Node]:
        for tops in itertools.product(self.gap_tops, repeat=2):
            self.rules.planned_tops = list(tops)
            scene = self.rules.first_scene(start.wing_beats)
            for _ in range(start.idle_frames):
                scene = self.rules.advance(scene, flap=False)[0]
            node = Node((scene,) * STACK, 0, start)
            for _ in range(STACK):
                node = self._following(node, scene, (start, tops, None))
            yield node

    def _question(self, nodes: Sequence[Node]) -> tuple[Sequence[Node], list[View], dict[View, State]]:
        """With the view of each state, and the frames of those that the network has not seen yet."""
        views, unseen = [], {}
        for node in nodes:
            frames, digests = zip(*map(self.look, node.scenes), strict=True)
            views.append(view := b"".join(digests))
            if view not in self.choices:
                unseen[view] = frames
        return nodes, views, unseen

    def _answer(
        self, nodes: Sequence[Node], views: list[View], unseen: dict[View, State]
    ) -> tuple[Sequence[Node], list[View], dict[View, tuple[int, ...]]]:
        q_values = self.agent.q_values(list(unseen.values())) if unseen else ()
        return nodes, views, dict(zip(unseen, map(plausible_actions, q_values), strict=True))

    def _outcomes(self, node: Node, action: int) -> list[Node]:
        outcomes = []
        for top in self.gap_tops:
            self.rules.planned_tops, scene = [top], node.scenes[0]
            for frame in range(self.agent.vision.frames_per_action):
                scene, _, died = self.rules.advance(scene, flap=action == 1 and frame == 0)
                if died:
                    return []
            if self.rules.planned_tops:  # no pipe came
                return [self._following(node, scene, (node.way, (), action))]
            outcomes.append(self._following(node, scene, (node.way, (top,), action)))
        return outcomes

    def _following(self, before: Node, scene: Scene, way: Way) -> Node:
        """Of the counts that grow for ever, only the phase of the wings has any effect, so only that is kept."""
        pipes, bird_y, speed, ground_x, wing, wing_beats, age, _ = scene
        rhythm = ground_x, wing, wing_beats % len(WING_CYCLE), age % WING_FRAMES
        key = (before.key << PART_BITS | self.numbers[bird_y, speed]) << PART_BITS | self.numbers[pipes, rhythm]
        return Node((Scene(pipes, bird_y, speed, *rhythm), *before.scenes[:-1]), key & KEY_MASK, way)
