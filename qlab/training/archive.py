"""What a run has done besides changing its learner, and the writing of all that into its folder."""

import dataclasses
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

import numpy as np

from qlab.errors import UserError
from qlab.protocols import Tree
from qlab.storage import run_folder
from qlab.storage.checkpoint import damaged, read_checkpoint, write_checkpoint
from qlab.storage.files import FileInUse
from qlab.storage.models import StoredModel, read_model, write_model
from qlab.storage.run_folder import CHECKPOINT_NAME, LATEST_NAME, METRICS_NAME, MODEL_NAME, SNAPSHOTS_NAME, Plan
from qlab.training.contest import Best
from qlab.training.metrics import Metrics, read_csv, write_csv

MOST_SNAPSHOTS, MOST_SNAPSHOT_BYTES = 5, 58e6


@dataclass
class History:
    frames: int = 0
    tested_at: int = 0
    seconds: float = 0.0  # of all commands
    training_seconds: float = 0.0  # the same without their start-up
    reached_budget: tuple[int, float | None] | None = None  # frames and seconds, if the run has come to that end


@dataclass
class Archive:
    folder: Path
    history: History = field(default_factory=History)
    metrics: Metrics = field(default_factory=Metrics)
    best: Best | None = None
    unwritten_snapshots: dict[int, list[np.ndarray]] = field(default_factory=dict)  # by their frames
    in_use: list[FileInUse] = field(default_factory=list)  # what the latest save had to leave for the next

    def open(self, plan: Plan) -> Tree | None:
        """Take up all that the folder records. Return the learner's state, if there is a checkpoint."""
        folder, state, tree = self.folder, None, {}
        if (folder / CHECKPOINT_NAME).exists():
            tree = read_checkpoint(folder, plan)
            try:
                self.history, state = History(**tree["history"]), tree["learner"]
                self.best = Best(**tree["best"]) if tree.get("best") else None
                vars(self.metrics).update(tree["metrics"], rows=list(tree["metrics"]["rows"]))
            except LookupError, TypeError:
                raise damaged(folder) from None
        elif (folder / METRICS_NAME).exists() and (rows := read_csv(folder / METRICS_NAME)):
            self.metrics.rows, frames, seconds = rows, int(rows[-1]["frames"]), rows[-1]["seconds"]
            self.history = History(frames, frames, seconds, seconds)
        if "best" not in tree and (folder / MODEL_NAME).exists():
            self.best = Best(read_model(folder / MODEL_NAME).weights, was_given=True)
        return state

    def mend_metrics(self) -> None:
        try:
            read_csv(self.folder / METRICS_NAME)
        except UserError:
            write_csv(self.folder / METRICS_NAME, self.metrics.rows)

    def offer_snapshot(self, frames: int, weights: list[np.ndarray]) -> None:
        """Keep a few networks, spread evenly on a logarithmic scale, since a bird changes most at first."""
        written = run_folder.snapshots(self.folder)
        self.unwritten_snapshots[frames] = weights
        room = min(MOST_SNAPSHOTS, MOST_SNAPSHOT_BYTES // sum(weight.nbytes for weight in weights))
        while len(kept := sorted({*written, *self.unwritten_snapshots})) > room:
            spans = {middle: after / before for before, middle, after in zip(kept, kept[1:], kept[2:], strict=False)}
            least_missed = min(spans, key=spans.__getitem__, default=kept[-1])
            self.unwritten_snapshots.pop(least_missed, None)
            if path := written.pop(least_missed, None):
                self.attempt(path.unlink)

    def save(self, state: Tree, latest: StoredModel, has_learned: bool) -> None:
        """The checkpoint goes first: all else can be written again from it."""
        self.in_use.clear()
        tree = {"history": vars(self.history), "metrics": vars(self.metrics), "best": self.best and vars(self.best)}
        self.attempt(partial(write_checkpoint, self.folder, tree | {"learner": state}))
        self.attempt(partial(write_model, self.folder / LATEST_NAME, latest))
        if has_learned:
            self.write_best(latest)
        self.attempt(partial(write_csv, self.folder / METRICS_NAME, self.metrics.rows))
        while self.unwritten_snapshots:
            frames, weights = self.unwritten_snapshots.popitem()
            path = run_folder.make_folder(self.folder / SNAPSHOTS_NAME) / f"{frames}.h5"
            self.attempt(partial(write_model, path, dataclasses.replace(latest, weights=weights)))

    def write_best(self, latest: StoredModel) -> None:
        best = dataclasses.replace(latest, weights=list(self.best.weights)) if self.best else latest
        self.attempt(partial(write_model, self.folder / MODEL_NAME, best))

    def attempt(self, write: Callable[[], None]) -> None:
        try:
            write()
        except FileInUse as error:
            self.in_use.append(error)
        except PermissionError as error:
            self.in_use.append(FileInUse(f"{error.filename} is open in another program."))
