"""Tests of skill during a run, and the choice of its best network."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass

import numpy as np

from qlab.evaluation import SIDE_BY_SIDE, Tally, fresh_games, play_games
from qlab.protocols import Learner
from qlab.storage.run_folder import Plan

CHALLENGING, DEFENDING, JUDGING = range(3)  # streams of seeds, apart from each other and from Eval's
TEST_SHARE = 0.15  # frames of a test for each frame of training; they cost about a fifth as much
SHORTEST_TEST, SHORTEST_AGAINST_GIVEN = 1_000, 10_000
ENOUGH_DEATHS = 12  # to place a point on the curve


class Interrupted(Exception):
    """A stop came during a test, which then counts for nothing."""


@dataclass(frozen=True)
class Best:
    weights: list[np.ndarray]
    frames: int = 0  # of all the tests that it has flown
    deaths: int = 0
    was_given: bool = False  # the run started from it


def frames_between_tests(frames: int) -> float:
    """Tests come further apart and last longer as the bird gets better, since its deaths grow rare."""
    return min(max(3_000, frames * 0.3), max(50_000, frames / 10))


class Contest:
    """The latest network and the best one fly equally long, and the one with fewer deaths is the best.

    A tie goes to the latest, unless the best is the model that the run started from.
    """

    def __init__(self, learner: Learner, plan: Plan, goes_on: Callable[[], bool]) -> None:
        self.learner, self.plan, self.goes_on = learner, plan, goes_on

    def challenge(self, best: Best | None, frames: float) -> tuple[Tally, Best]:
        """Test the latest network for about so many frames. Return how it did, and which is the best now."""
        frames = max(frames, SHORTEST_AGAINST_GIVEN if best and best.was_given else SHORTEST_TEST)
        to_match = best or Best([])
        frames, most_deaths = max(frames, to_match.frames), max(ENOUGH_DEATHS, to_match.deaths + 1)
        tally = self.fly(CHALLENGING, frames, lambda so_far: so_far.deaths >= most_deaths)
        latest = Best(self.learner.agent.network.get_weights(), tally.frames, tally.deaths)
        if best is None:
            return tally, latest
        if latest.frames < best.frames:
            return tally, best

        deaths_to_lose = latest.deaths + best.was_given - best.deaths
        if deaths_to_lose > 0 and best.frames < latest.frames:
            with self.standing_in(best):
                more = self.fly(DEFENDING, latest.frames - best.frames, lambda so_far: so_far.deaths >= deaths_to_lose)
            best = Best(
                best.weights, min(best.frames + more.frames, latest.frames), best.deaths + more.deaths, best.was_given
            )
        return tally, latest if latest.deaths + best.was_given <= best.deaths else best

    def judge(self, frames: float, deadline: float) -> Tally:
        """Measure the network on games that played no part in choosing it. Even a late test is long enough to tell."""

        def is_over(so_far: Tally) -> bool:
            is_late = time.monotonic() >= deadline or not self.goes_on()
            has_told = so_far.frames >= SHORTEST_TEST and so_far.pipes + so_far.deaths > 0
            return has_told and (is_late or so_far.deaths >= 3 * ENOUGH_DEATHS)

        affordable = min(frames, (deadline - time.monotonic()) * 10_000)
        return self.fly(JUDGING, max(affordable, SHORTEST_TEST), is_over)

    def fly(self, purpose: int, frames: float, is_over: Callable[[Tally], bool]) -> Tally:
        agent, plan = self.learner.agent, self.plan
        seed = int(np.random.default_rng([plan.seed, purpose, self.learner.frames]).integers(2**33, 2**62))
        games = fresh_games(10**6, seed, agent.vision, plan.assets, plan.settings["gap"])
        # Each game needs a few hundred frames to meet any pipes, so a short test plays only a few at once.
        for tally in play_games(agent, games, side_by_side=int(np.clip(frames / 250, 4, SIDE_BY_SIDE))):
            if tally.frames >= frames or is_over(tally):
                break
            if purpose != JUDGING and not self.goes_on():
                raise Interrupted
        return tally

    @contextmanager
    def standing_in(self, best: Best) -> Iterator[None]:
        network = self.learner.agent.network
        latest = network.get_weights()
        network.set_weights(best.weights)
        try:
            yield
        finally:
            network.set_weights(latest)
