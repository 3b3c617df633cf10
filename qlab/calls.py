"""A script's Python calls. Each imports its code on first use, so that importing the script is quick."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from qlab.protocols import Script

if TYPE_CHECKING:
    from qlab.commands.train import Run
    from qlab.evaluation import Tally


class Calls:
    def __init__(self, script: Script) -> None:
        self.script = script

    def train(self, **options: Any) -> Run:
        """Train a bird. Any flag of Train is a keyword: `train(frames=30_000, seed=1, discount=0.9)`.

        An interrupt stops and saves. The result has `.folder`, `.agent`, `.skill`, `.metrics` and `.finished`.
        """
        from qlab.commands.train import train

        return train(self.script, **options)

    def evaluate(self, model: str | Path | None = None, **options: Any) -> Tally:
        """Measure a bird on fresh games. The keywords are `games`, `cap`, `seed`, `assets`, `gap` and `sky`.

        The result has `.skill`, `.range`, `.pipes`, `.deaths` and `.scores`.
        """
        from qlab.commands.evaluate import evaluate

        return evaluate(self.script, model, **options)

    def watch(self, model: Any = None, **options: Any) -> Any:
        """An animation of a bird, or of a list of birds, that a notebook shows inline: `watch(folder, frames=300)`."""
        from qlab.commands.watch import watch

        return watch(self.script, model, **options)

    def compare(self, vary: Mapping[str, Sequence[Any]] | None = None, **options: Any) -> Any:
        """Train each arm on each seed, and say which is better: `compare({"discount": [0.8, 0.97]}, seeds=3)`."""
        from qlab.commands.compare import compare

        return compare(self.script, vary, **options)

    def load_agent(self, path: str | Path | None = None, old_frame_style: str | None = None) -> Any:
        """The agent in a model file or a run's folder. Without a path: your newest bird, or else the shipped one."""
        from qlab.commands.birds import load_agent

        return load_agent(self.script, path, old_frame_style)

    def main(self) -> None:
        """The command line."""
        from qlab.cli import main

        main(self.script)
