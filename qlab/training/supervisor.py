"""Watches over the training loop: keeps its budget, has the network tested and saved, and shows how it goes."""

import dataclasses
import math
import time
from contextlib import suppress
from threading import Event

import numpy as np

from qlab.errors import Diverged, UserError
from qlab.evaluation import Tally
from qlab.protocols import Learner, Tree
from qlab.storage.models import StoredModel
from qlab.storage.run_folder import Plan
from qlab.training.archive import Archive
from qlab.training.budget import Budget
from qlab.training.contest import TEST_SHARE, Contest, Interrupted, frames_between_tests
from qlab.training.metrics import Row, TensorBoardLog, test_columns
from qlab.training.progress import LiveLine, Status, long_wait
from qlab.training.stopping import say, stop_if_unheard

HURRIED_TEST_SECONDS = 1.0
SLOW_RECIPES = ("classic", "paper")
SECONDS_TO_FORECAST = 5  # of learning, after which its speed is known


class Supervisor:
    def __init__(
        self,
        learner: Learner,
        model: StoredModel,
        plan: Plan,
        archive: Archive,
        began: float,
        stop: Event,
        verbose: bool,
    ) -> None:
        """`model` describes the learner's network. `began` is when this command did, by `time.monotonic`."""
        self.learner, self.model, self.plan, self.archive = learner, model, plan, archive
        self.stop, self.verbose = stop, verbose
        self.clock_zero = began - archive.history.seconds
        deadline = math.inf if plan.end_seconds is None else self.clock_zero + plan.end_seconds
        self.budget = Budget(plan.settings["frames"], deadline, archive.history.training_seconds)
        self.contest = Contest(learner, plan, self.goes_on)
        self.tensorboard = TensorBoardLog(archive.folder / "tensorboard") if plan.tensorboard else None
        self.line = LiveLine()
        self.saved_at = time.monotonic()
        self.epsilon = plan.settings["first_epsilon"]
        self.owes_forecast = plan.recipe in SLOW_RECIPES and not plan.start_model
        self.decisions: list[tuple[int, float, int, float]] = []

    # What the training loop calls.

    def next_round(self) -> float | None:
        """How far along the budget the run is, or None if it should stop."""
        frames, tested_at = self.learner.frames, self.archive.history.tested_at
        if frames - tested_at >= frames_between_tests(tested_at) and self.budget.progress(frames) < 0.9:
            self.test((frames - tested_at) * TEST_SHARE)
        progress = self.budget.progress(frames)
        return progress if progress < 1 and self.goes_on() else None

    def record_decision(self, action: int, reward: float, frames: int, q_values: np.ndarray) -> None:
        self.decisions.append((action, reward, frames, max(q_values.tolist())))

    def record_round(self, epsilon: float, loss: float | None) -> None:
        metrics = self.archive.metrics
        if loss is not None:
            self.check_finite(loss)
            metrics.add("loss", loss)
        _, rewards, frames, best_q_values = zip(*self.decisions, strict=True)
        metrics.add("mean_reward", sum(rewards), sum(frames))
        metrics.add("mean_best_q", sum(best_q_values), len(best_q_values))
        metrics.add("epsilon", epsilon)
        if metrics.row_is_due(self.learner.frames):
            self.end_row()
        self.epsilon = epsilon
        self.budget.measure_speed(self.learner.frames, is_learning=loss is not None)
        if self.owes_forecast and len(self.budget.marks) > SECONDS_TO_FORECAST:
            self.owes_forecast = False
            if forecast := long_wait(self.learner.frames, self.budget.frames_per_second(self.learner.frames)):
                say(self.stop, forecast)
        if self.verbose:
            self.print_decisions(self.learner.frames - sum(frames), loss)
        self.decisions.clear()

    def checkpoint_is_due(self) -> bool:
        return time.monotonic() - self.saved_at >= self.plan.settings["checkpoint_seconds"]

    def save_checkpoint(self, state: Tree) -> None:
        history = self.archive.history
        history.frames, history.seconds = self.learner.frames, time.monotonic() - self.clock_zero
        history.training_seconds = self.budget.training_seconds()
        self.archive.save(state, dataclasses.replace(self.model, weights=self.weights()), self.learner.updates > 0)
        if self.tensorboard:
            self.tensorboard.catch_up(self.archive.metrics.rows)
        self.saved_at = time.monotonic()

    # The end.

    def conclude(self) -> Tally | None:
        """Save, leave the best network in the agent, and return its skill; or None if nothing was learned."""
        frames = self.learner.frames * TEST_SHARE
        if not self.stop.is_set():
            self.test(frames)
        if self.stop.is_set():
            frames, deadline = math.inf, self.save_stopped() + HURRIED_TEST_SECONDS
        else:
            self.archive.history.reached_budget = self.plan.budget
            self.save_checkpoint(self.learner.get_state(with_memory=False))
            deadline = self.budget.tests_end
            if self.archive.in_use:  # then there is work left for --resume
                self.archive.history.reached_budget = None
                self.save_checkpoint(self.learner.get_state(with_memory=False))
        if not self.learner.updates:
            return None
        if self.archive.best:
            self.learner.agent.network.set_weights(self.archive.best.weights)
        return self.contest.judge(frames, deadline)

    def save_stopped(self) -> float:
        """Nothing is chosen at a stop, so that a resumed run ends as an unstopped one. Return the time when done."""
        try:
            self.save_checkpoint(self.learner.get_state(with_memory=True))
        except UserError, MemoryError:
            self.save_checkpoint(self.learner.get_state(with_memory=False))
            say(self.stop, "There was no room to save the replay memory, so --resume will fill it anew.")
        return time.monotonic()

    def close(self) -> None:
        with stop_if_unheard(self.stop):
            self.line.close()
        if self.tensorboard:
            self.tensorboard.writer.close()

    # Tests.

    def test(self, frames: float) -> None:
        archive = self.archive
        if not self.learner.updates:
            return
        weights = self.weights()
        with suppress(Interrupted):
            tally, archive.best = self.contest.challenge(archive.best, frames)
            self.end_row().update(test_columns(tally))
            archive.history.tested_at = self.learner.frames
            archive.offer_snapshot(self.learner.frames, weights)

    def weights(self) -> list[np.ndarray]:
        weights: list[np.ndarray] = self.learner.agent.network.get_weights()
        self.check_finite(*weights)
        return weights

    def check_finite(self, *values: float | np.ndarray) -> None:
        if not all(np.isfinite(value).all() for value in values):
            if self.archive.best:
                self.archive.write_best(self.model)
            raise Diverged(
                f"Training diverged at frame {self.learner.frames:,}: the loss is no longer finite. "
                f"What was saved before stays in {self.archive.folder}. Start a new run with lower learning rates."
            )

    def end_row(self) -> Row:
        seconds = time.monotonic() - self.clock_zero
        return self.archive.metrics.end_row(self.learner.frames, seconds, self.learner.updates)

    # Showing. None of it changes what is learned.

    def goes_on(self) -> bool:
        if self.line.is_due() and not self.verbose:
            with stop_if_unheard(self.stop):
                self.line.show(str(self.status()))
        return not self.stop.is_set()

    def status(self) -> Status:
        frames, metrics, settings = self.learner.frames, self.archive.metrics, self.plan.settings
        loss = metrics.rows[-1].get("loss") if metrics.rows else None
        time_left = self.budget.time_left(frames, settings["observe_frames"] + settings["explore_frames"])
        return Status(frames, self.budget.frames_per_second(frames), self.epsilon, loss, time_left, metrics.curve())

    def print_decisions(self, timestep: int, loss: float | None) -> None:
        """The original script's line, for each decision."""
        is_exploring = self.epsilon > self.plan.settings["final_epsilon"]
        phase = "observe" if loss is None else "explore" if is_exploring else "train"
        for action, reward, frames, best_q in self.decisions:
            timestep += frames
            say(
                self.stop,
                f"TIMESTEP {timestep} / STATE {phase} / EPSILON {self.epsilon:.6g} / ACTION {action} "
                f"/ REWARD {reward:.3g} / Q_MAX {best_q:.4g} / Loss {loss or 0:.4g}",
            )
