"""`-m Prove`: find a way in which a bird dies, or show that there is none."""

import dataclasses
import hashlib
import itertools
import json
import math
import sys
import time
from argparse import Namespace
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from tqdm import tqdm

from game.rules import GAP_TOPS
from game.sprites import Sprites, load_sprites
from qlab.backend import in_background
from qlab.commands.birds import Bird, choose_bird, wake
from qlab.proof.search import TOLERANCE, Death, Search, Start, retrace
from qlab.proof.witness import Witness, witness
from qlab.protocols import Agent, Script

STATUSES = {"proof": 0, "death": 3, "unfinished": 4}
# Two beats apart, the wings look the same some pipes later. Such starts share a search, for half the work.
START_PAIRS = [(Start(beats, idle), Start(beats + 2, idle)) for idle in (1, 0) for beats in (0, 1)]
EXTREME_TOPS = (GAP_TOPS[0], GAP_TOPS[-1])
USUAL_STATES = 83_000_000
MOST_REMEMBERED = 22_000_000  # more would not fit into 4 GB


@dataclasses.dataclass
class Finding:
    states: int = 0
    starts_proved: int = 0
    death: Death | None = None
    cut_short_by: str = ""

    @property
    def ending(self) -> str:
        return "death" if self.death else "unfinished" if self.cut_short_by else "proof"


def prove(args: Namespace, script: Script) -> None:
    deadline = time.monotonic() + 60 * (args.minutes or math.inf)
    bird = choose_bird(args.model, args.assets, args.gap, args.sky)
    if args.record:
        from qlab.view.recording import check_destination  # only a recording needs pygame

        check_destination(args.record)
    words = sys.stderr if args.json else sys.stdout
    print(bird.description, file=words, flush=True)
    digest = hashlib.sha256(bird.model.path.read_bytes()).hexdigest()
    agent, sprites = in_background(lambda: wake(bird, script, args.old_frames)), load_sprites(bird.assets)

    finding = examine(agent, sprites, bird.gap, deadline)
    result: dict[str, Any] = {"ending": finding.ending, "states": finding.states, "starts": finding.starts_proved}
    if finding.death:
        seen = witness(finding.death, agent, sprites, bird.gap)
        print(_describe_death(finding.death, seen), file=words)
        result |= {"gap_tops": finding.death.tops, **finding.death.start._asdict()}
        result |= {"score": seen.frames[-1][0].score, "swapped_ties": seen.swapped_ties}
        if args.record:
            _record(seen, agent, bird, args.record)
            print(f"Recorded {args.record}", file=words)
    elif finding.cut_short_by:
        print(f"{finding.cut_short_by} after {finding.states:,} states, none of them fatal.", file=words)
        print(f"That is no proof: {finding.starts_proved} of the 8 starts were searched to their end.", file=words)
    else:
        print(f"Proved: this bird cannot die. None of its {finding.states:,} states is fatal.", file=words)
        print(f"The SHA-256 of {bird.model.path} is {digest}.", file=words)
    if args.record and not finding.death:
        print("There was no death to record.", file=words)
    if args.json:
        world = {"gap": bird.gap, "assets": bird.assets and str(bird.assets), "tolerance": TOLERANCE}
        print(json.dumps({**result, "model": str(bird.model.path), "sha256": digest, **world}))
    sys.exit(STATUSES[finding.ending])


def examine(agent: Agent, sprites: Sprites, gap: int, deadline: float) -> Finding:
    """Most birds die between the highest gap and the lowest, so a small search of only those comes first."""
    glance = _search(agent, sprites, gap, EXTREME_TOPS, deadline)
    if glance.ending != "proof":
        return dataclasses.replace(glance, starts_proved=0)
    return _search(agent, sprites, gap, GAP_TOPS, deadline)


def _search(agent: Agent, sprites: Sprites, gap: int, gap_tops: Sequence[int], deadline: float) -> Finding:
    finding, is_whole = Finding(), len(gap_tops) == len(GAP_TOPS)
    name, total = ("All gaps", USUAL_STATES) if is_whole else ("Highest and lowest gaps", None)
    with tqdm(desc=name, total=total, unit=" states", unit_scale=True, leave=False, mininterval=0.5, delay=1) as bar:
        for pairs_done, starts in enumerate(START_PAIRS, 1):
            search, states_before = Search(agent, sprites, gap, gap_tops), finding.states
            try:
                for moves in itertools.chain.from_iterable(map(search.moves, starts)):
                    finding.states = states_before + search.visited
                    bar.update(finding.states - bar.n)
                    if fatal := [move for move in moves if not move.outcomes]:
                        return dataclasses.replace(finding, death=retrace(fatal[0]))
                    if time.monotonic() >= deadline:
                        return dataclasses.replace(finding, cut_short_by="Out of time")
                    if search.remembered > MOST_REMEMBERED:
                        return dataclasses.replace(finding, cut_short_by="Out of memory")
            except KeyboardInterrupt:
                return dataclasses.replace(finding, cut_short_by="Stopped")
            finding.starts_proved += len(starts)
            bar.total = finding.states * len(START_PAIRS) // pairs_done
    return finding


def _describe_death(death: Death, seen: Witness) -> str:
    crash, start = seen.frames[-1][0], death.start
    lines = [
        f"This bird can die: in frame {crash.age:,}, with a score of {crash.score}. It did so again in the real game.",
        f"The tops of the gaps, where {GAP_TOPS[0]} is the highest: {', '.join(map(str, death.tops))}.",
        f"The game starts in wing phase {start.wing_beats}, with{'out' * (not start.idle_frames)} an idle frame.",
    ]
    if seen.swapped_ties:
        lines.append(f"Near ties that go the other way than on this processor: {seen.swapped_ties}.")
    return "\n".join(lines)


def _record(seen: Witness, agent: Agent, bird: Bird, gif: Path) -> None:
    from qlab.storage.files import atomic_file
    from qlab.view.flock import Pilot, Rerun
    from qlab.view.recording import recording
    from qlab.view.viewer import Viewer

    viewer = Viewer(Rerun(Pilot(agent, bird.model.advantage), seen.frames, bird.assets, bird.gap))
    with atomic_file(gif) as file, recording(file, viewer) as record:
        while not viewer.flock.moment.ends_round:
            viewer.replay.add(viewer.flock.step())
            record()
