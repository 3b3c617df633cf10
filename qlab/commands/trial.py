"""One run of a comparison, as a worker carries it out: train, or go on, and then judge the bird."""

import math
import time
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

from qlab.backend import load_tensorflow
from qlab.commands.arms import Order, describe, load_script
from qlab.commands.evaluate import evaluate
from qlab.commands.train import train
from qlab.commands.workers import Worker
from qlab.errors import Diverged, UserError
from qlab.protocols import Learner, Script
from qlab.storage.comparison import DIVERGED, FAILED, LEARNED_NOTHING, Outcome
from qlab.storage.run_folder import MODEL_NAME, PLAN_NAME, SCRIPT_NAME

TRAINING_SHARE = 0.85  # of a trial's time, roughly; the rest is tests


@dataclass(frozen=True)
class Trial:
    order: Order
    seed: int
    folder: Path
    games: int
    cap: int

    @property
    def script_path(self) -> Path:
        """The arm's own copy, so that the user may go on editing while the comparison runs."""
        return self.folder.parent / SCRIPT_NAME

    def __call__(self, worker: Worker) -> Outcome | None:
        """None if it was stopped."""
        load_tensorflow()  # before the clock starts, or the first run of each worker would seem the slowest
        if worker.is_stopped:
            return None
        try:
            script = _load_once(self.script_path, self.order.source)
            if not self._train(script, worker):
                return None
            if not (self.folder / MODEL_NAME).exists():
                return Outcome(None, LEARNED_NOTHING, "Its budget ended before the first update.")
            with worker.interruptible():
                return Outcome(evaluate(script, self.folder, games=self.games, cap=self.cap, seed=self.seed))
        except Diverged:
            return Outcome(None, DIVERGED, "The loss was no longer finite. Try lower learning rates.")
        except UserError as error:
            return Outcome(None, FAILED, str(error))
        except Exception as error:  # an edited script may raise anything
            return Outcome(None, FAILED, describe(error, self.script_path))

    def _train(self, script: Script, worker: Worker) -> bool:
        plan, began = self.order.plan, time.monotonic()

        def make_learner(*arguments: Any) -> Learner:
            def share_done() -> float:
                by_time = (time.monotonic() - began) / (plan.end_seconds or math.inf)
                return min(max(learner.frames / plan.settings["frames"], by_time), 1) * TRAINING_SHARE

            learner = script.make_learner(*arguments)
            worker.share_done = share_done
            return learner

        keywords: dict[str, Any] = self.order.keywords | {"seed": self.seed}
        if (self.folder / PLAN_NAME).exists():
            keywords = {"resume": True, "assets": plan.assets}
        return train(script._replace(make_learner=make_learner), dir=self.folder, copy_here=False, **keywords).finished


_load_once = cache(load_script)
