"""What the measurements share: running the real command, measuring skill, and putting results into the docs."""

import re
import subprocess
import sys
import time
from collections.abc import Iterable, Sequence
from pathlib import Path

from qlab.evaluation import Tally, fresh_games, play_games
from qlab.protocols import Agent

ROOT = Path(__file__).resolve().parent.parent
DOCS = ROOT / "docs"
QLEARN = [sys.executable, str(ROOT / "qlearn.py")]
GOAL, FRAMES_PER_PIPE = 100, 37
JUDGING_SEED = 77  # these games play no part in any training, or in choosing any network


def train(folder: Path, *flags: object, checkout: Path = ROOT) -> float:
    """Run Train as a user would, and return the seconds from the start of its process to its end."""
    folder.mkdir(parents=True, exist_ok=True)
    command = [sys.executable, str(checkout / "qlearn.py"), "-m", "Train", "--headless", "--dir", ".", *map(str, flags)]
    began = time.monotonic()
    subprocess.run(command, cwd=folder, check=True, stdout=subprocess.DEVNULL)
    return time.monotonic() - began


def measure_skill(agent: Agent, pipes: int = 1_600) -> Tally:
    """Play fresh games for as long as a flawless bird needs for so many pipes, or until the goal is out of reach."""
    tallies = play_games(agent, fresh_games(10**6, JUDGING_SEED, agent.vision), side_by_side=32)
    return next(tally for tally in tallies if tally.frames >= pipes * FRAMES_PER_PIPE or tally.deaths > pipes / GOAL)


def publish_table(page: Path, name: str, header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """Print a table, and put it between its two marker comments in a page."""
    table = "\n".join("| " + " | ".join(map(str, row)) + " |" for row in [header, ["---"] * len(header), *rows])
    print(table, flush=True)
    start, end = f"<!-- {name} -->", f"<!-- /{name} -->"
    text = re.sub(f"{start}.*?{end}", lambda _: f"{start}\n{table}\n{end}", page.read_text("utf-8"), flags=re.DOTALL)
    page.write_text(text, "utf-8")
