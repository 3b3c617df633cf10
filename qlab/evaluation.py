"""Measuring skill: many games side by side, with no random actions."""

import itertools
import math
from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import Executor
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from game.rules import GAP
from game.wrapped_flappy_bird import GameState
from qlab.protocols import Agent, State
from qlab.vision import Vision

SIDE_BY_SIDE = 48  # more games in one call of the network are slower
SMALLEST_HALF = 12  # games that are worth a thread


@dataclass
class Tally:
    pipes: int = 0
    deaths: int = 0
    frames: int = 0
    scores: list[int] = field(default_factory=list, repr=False)  # of each game, so far

    @property
    def skill(self) -> float:
        return self.pipes / max(self.deaths, 1)

    @property
    def range(self) -> tuple[float, float]:
        """Where the true skill lies, 95 times in 100: the exact Poisson range of the count of deaths."""
        from scipy.special import gammaincinv  # imported here since it would slow `--help`

        most_deaths, fewest_deaths = gammaincinv([self.deaths + 1, self.deaths], [0.975, 0.025]).tolist()
        return self.pipes / most_deaths, self.pipes / fewest_deaths if self.deaths else math.inf

    def __add__(self, other: Tally) -> Tally:
        counts = self.pipes + other.pipes, self.deaths + other.deaths, self.frames + other.frames
        return Tally(*counts, self.scores + other.scores)

    def __str__(self) -> str:
        low, high = self.range
        if not self.deaths:
            return f"at least {low:,.1f} ({self.pipes:,} pipes, 0 deaths; 95% range)"
        counts = f"{self.pipes:,} pipes, {self.deaths:,} death{'s' * (self.deaths != 1)}"
        return f"{self.skill:,.1f} ({counts}; 95% range {low:,.1f} to {high:,.1f})"


class InHalves:
    """An agent that decides for two halves of the games at once. TensorFlow alone leaves a second core often idle."""

    def __init__(self, agent: Agent, pool: Executor) -> None:
        self.agent, self.pool = agent, pool
        self.network, self.vision = agent.network, agent.vision

    def see(self, state: State, frame: np.ndarray) -> State:
        return self.agent.see(state, frame)

    def q_values(self, states: Sequence[State]) -> np.ndarray:
        if (half := len(states) // 2) < SMALLEST_HALF:
            return self.agent.q_values(states)
        return np.concatenate(list(self.pool.map(self.agent.q_values, (states[:half], states[half:]))))


def fresh_games(
    count: int, seed: int, vision: Vision, assets: str | Path | None = None, gap: int = GAP
) -> Iterator[GameState]:
    """Eval's games. Every other one has played an idle frame, as in the original: skill can depend on that."""
    for number in range(count):
        game = GameState(
            seed * 1_000_000 + number, assets, observation="small", gap=gap, smooth=vision.smooth, sky=vision.sky
        )
        if number % 2 == 0:
            game.blind_step(flap=False)
        yield game


def play_games(
    agent: Agent, games: Iterable[GameState], cap: float = math.inf, side_by_side: int = SIDE_BY_SIDE
) -> Iterator[Tally]:
    """Play each game until the bird dies or has passed `cap` pipes. Yield the one tally after each decision."""
    tally = Tally()
    waiting = enumerate(games)
    flying: list[tuple[int, GameState, State]] = []
    while flying := flying + [(*new, ()) for new in itertools.islice(waiting, side_by_side - len(flying))]:
        tally.scores += [0] * (flying[-1][0] + 1 - len(tally.scores))
        states = [agent.see(state, game.observe()) for _, game, state in flying]
        actions = agent.q_values(states).argmax(axis=1).tolist()
        still_flying = []
        for (number, game, _), state, action in zip(flying, states, actions, strict=True):
            for frame in range(agent.vision.frames_per_action):
                _, died = game.blind_step(flap=action == 1 and frame == 0)
                tally.frames += 1
                if ended := died or game.scene.score >= cap:
                    break
            tally.pipes += game.last_scene.score - tally.scores[number]
            tally.scores[number] = game.last_scene.score
            tally.deaths += died
            if not ended:
                still_flying.append((number, game, state))
        flying = still_flying
        yield tally


def measure(agent: Agent, games: Iterable[GameState], cap: int) -> Tally:
    *_, tally = play_games(agent, games, cap)
    return tally
