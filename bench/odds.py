"""A bird's exact odds: go on where Prove stops, count the fatal states, and work out the chance of meeting one."""

import argparse
from array import array
from collections import defaultdict
from itertools import count
from typing import NamedTuple

import numpy as np
import scipy
from tqdm import tqdm

import qlearn
from game.rules import GAP, GAP_TOPS
from game.sprites import load_sprites
from qlab.commands.prove import START_PAIRS
from qlab.proof.search import Search, Start

LAP_FRAMES, LAP_PIPES = 444, 12  # after which pipes, wings and ground are all where they were
SETTLING_LAPS = 2


class Odds(NamedTuple):
    states: int
    fatal_states: int  # with those that are fatal only if a near tie goes the other way
    deaths_per_pipe: float


def odds(search: Search, start: Start) -> Odds:
    """The states are a Markov chain, whose only chance is the next gap."""
    numbers: dict[int, int] = defaultdict(count().__next__)
    openings = [numbers[node.key] for node in search.openings(start)]
    sources, targets, chances, deaths, fatal = array("i"), array("i"), array("f"), [], set()
    for moves in tqdm(search.moves(start), str(start), unit=" batches", leave=False, mininterval=10):
        for node, _, is_preferred, outcomes in moves:
            source = numbers[node.key]
            if not outcomes:
                fatal.add(source)
                deaths += [source] * is_preferred
            for outcome in outcomes if is_preferred else ():
                sources.append(source)
                targets.append(numbers[outcome.key])
                chances.append(1 / len(outcomes))
    step = scipy.sparse.csr_array((chances, (targets, sources)), (len(numbers), len(numbers)), float)

    share = np.bincount(openings, minlength=len(numbers)) / len(openings)  # of the living birds, in each state
    lost = []
    lap = LAP_FRAMES // search.agent.vision.frames_per_action
    for _ in range((SETTLING_LAPS + 1) * lap):
        lost.append(share[deaths].sum() / share.sum())
        share = step @ share
    return Odds(len(numbers), len(fatal), float(sum(lost[-lap:])) / LAP_PIPES)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", default="shipped")
    agent, found = qlearn.load_agent(parser.parse_args().model), []
    for starts in START_PAIRS:
        search = Search(agent, load_sprites(None), GAP, GAP_TOPS)
        for start in starts:
            found.append(odds(search, start))
            print(start, found[-1], flush=True)
    states, fatal_states, deaths_per_pipe = zip(*found, strict=True)
    print(f"Fatal states: {sum(fatal_states):,} of {sum(states):,}.")
    print(f"Deaths for each pipe: {np.mean(deaths_per_pipe):.2e}")


if __name__ == "__main__":
    main()
