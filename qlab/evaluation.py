"""Measuring skill: many games side by side, with no random actions."""

from __future__ import annotations

import itertools
import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING

from game.rules import GAP
from game.wrapped_flappy_bird import GameState

if TYPE_CHECKING:
    from qlearn import Agent, State

SIDE_BY_SIDE = 128  # more games at once are no faster


@dataclass
class Tally:
    pipes: int = 0
    deaths: int = 0
    frames: int = 0
    scores: dict[int, int] = field(default_factory=dict)  # of the games that have ended, by their number

    @property
    def skill(self) -> float:
        return self.pipes / max(self.deaths, 1)

    def __str__(self) -> str:
        return f"{self.skill:,.1f} ({self.pipes:,} pipes, {self.deaths:,} death{'s' * (self.deaths != 1)})"


def fresh_games(
    count: int, seed: int, assets: Path | None = None, gap: int = GAP, smooth: bool = True
) -> Iterator[GameState]:
    """Eval's games. Each has played one idle frame, as in the documented loop around `agent.act`."""
    for number in range(count):
        game = GameState(seed * 1_000_000 + number, assets, observation="small", gap=gap, smooth=smooth)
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
        states = [agent.see(state, game.observe()) for _, game, state in flying]
        actions = agent.q_values(states).argmax(axis=1)
        still_flying = []
        for (number, game, _), state, action in zip(flying, states, actions, strict=True):
            score = game.scene.score
            for frame in range(agent.design.frames_per_action):
                _, died = game.blind_step(flap=action == 1 and frame == 0)
                tally.frames += 1
                if ended := died or game.scene.score >= cap:
                    break
            tally.pipes += game.last_scene.score - score
            tally.deaths += died
            if ended:
                tally.scores[number] = game.last_scene.score
            else:
                still_flying.append((number, game, state))
        flying = still_flying
        yield tally


def evaluate(agent: Agent, games: Iterable[GameState], cap: int) -> Tally:
    *_, tally = play_games(agent, games, cap)
    return tally


def clearly_worse(one: Tally, other: Tally) -> bool:
    """Whether, were both birds equally good, `one` would get so many of the deaths less than one time in ten."""
    from scipy.special import bdtrc  # the binomial tail; imported here since it would slow `--help`

    share_of_play = one.frames / max(one.frames + other.frames, 1)
    return bool(bdtrc(one.deaths - 1, one.deaths + other.deaths, share_of_play) < 0.1)


def dethrones(newer: Tally, best: Tally | None) -> bool:
    """A newer network is usually the better one, and a record may be luck, so doubt favours it after a fair test."""
    if best is None or clearly_worse(best, newer):
        return True
    return newer.frames >= best.frames / 2 and not clearly_worse(newer, best)
