"""Watches over the training loop: keeps its budget, tests and saves the network, and shows how it goes."""

from __future__ import annotations

import itertools
import math
import time
from collections.abc import Sequence
from pathlib import Path
from threading import Event
from typing import TYPE_CHECKING

import numpy as np

from qlab import STARTED
from qlab.budget import Budget
from qlab.checkpoint import History, save_checkpoint
from qlab.errors import UserError
from qlab.evaluation import Tally, clearly_worse, dethrones, play_games
from qlab.metrics import Row, TensorBoardLog, test_columns, write_csv
from qlab.model_file import MODEL_NAME, write_model
from qlab.progress import LiveLine, Status
from qlab.run_folder import CHECKPOINT_NAME, METRICS_NAME, STOPPED_NAME, Plan
from qlab.training_games import new_game

if TYPE_CHECKING:
    from qlab.viewer import TrainingView
    from qlearn import Design, Learner

CHOOSING, JUDGING = 2, 3  # streams of seeds, apart from each other and from the learner's
TEST_SHARE = 0.25  # frames of a test for each frame of training; they cost about a fifth as much
SHORTEST_TEST, STARTING_TEST = 1_000, 20_000
HURRIED_TEST_SECONDS = 1.0


def frames_between_tests(frames: int) -> float:
    """Tests come further apart and last longer as the bird gets better, since its deaths grow rare."""
    return min(max(6_000, frames * 0.6), max(50_000, frames / 10))


class Supervisor:
    def __init__(
        self,
        learner: Learner,
        design: Design,
        folder: Path,
        plan: Plan,
        history: History,
        stop: Event,
        view: TrainingView | None,
        verbose: bool,
    ) -> None:
        self.learner, self.design, self.folder, self.plan, self.history = learner, design, folder, plan, history
        self.stop, self.view, self.verbose = stop, view, verbose
        self.clock_zero = STARTED - history.seconds
        deadline = math.inf if plan.end_seconds is None else self.clock_zero + plan.end_seconds
        self.budget = Budget(plan.settings.frames, deadline, history.training_seconds)
        self.tensorboard = TensorBoardLog(folder / "tensorboard") if plan.tensorboard else None
        self.line = LiveLine()
        self.saved_at = time.monotonic()
        self.epsilon = plan.settings.first_epsilon
        self.write_metrics()

    # The training loop calls these two.

    def next_round(self) -> float | None:
        """How far along the budget the run is, or None if it should stop."""
        frames, history = self.learner.frames, self.history
        if self.plan.start_model and history.best_test is None:  # or the first test would replace a good network
            self.test_and_choose(STARTING_TEST)
        untested = frames - history.tested_at
        if untested >= frames_between_tests(history.tested_at) and self.budget.progress(frames) < 0.9:
            self.test_and_choose(untested * TEST_SHARE)
        self.attend()
        progress = self.budget.progress(frames)
        return None if progress >= 1 or self.stop.is_set() else progress

    def record(
        self, moves: Sequence[tuple[int, float, int]], best_q_values: np.ndarray, epsilon: float, loss: float | None
    ) -> None:
        metrics = self.history.metrics
        if loss is not None:
            self.check_finite([loss])
            metrics.add("loss", loss)
        _, rewards, frames = zip(*moves, strict=True)
        metrics.add("mean_reward", sum(rewards), sum(frames))
        metrics.add("mean_best_q", float(best_q_values.mean()))
        metrics.add("epsilon", epsilon)
        if metrics.row_is_due(self.learner.frames):
            self.end_row()
        self.epsilon = epsilon
        self.budget.measure_speed(self.learner.frames, is_learning=loss is not None)
        if self.verbose:
            self.print_steps(moves, best_q_values, loss)

    # Tests.

    def test(self, purpose: int, frames: float, deadline: float, interruptible: bool = True) -> Tally | None:
        """Play fresh games for about so many frames. Return None if a stop cut it short."""
        learner, frames = self.learner, max(frames, SHORTEST_TEST)
        seeds = np.random.default_rng([self.plan.seed, purpose, learner.frames])
        games = (new_game(int(seeds.integers(2**63)), learner.settings, self.plan.assets) for _ in itertools.count())
        # Each game needs a few hundred frames to meet any pipes, so a short test plays only a few at once.
        affordable = min(frames, (deadline - time.monotonic()) * 5_000)
        for tally in play_games(learner.agent, games, side_by_side=int(np.clip(affordable / 300, 4, 64))):
            is_settled = tally.frames >= frames and (purpose == JUDGING or self.has_been_compared(tally))
            if is_settled or time.monotonic() >= deadline:
                break
            if interruptible:
                self.attend()
                if self.stop.is_set():
                    return None
        return tally

    def test_and_choose(self, frames: float, deadline: float = math.inf) -> None:
        if tally := self.test(CHOOSING, frames, min(deadline, self.budget.tests_end)):
            self.end_row().update(test_columns(tally))
            self.history.tested_at = self.learner.frames
            if dethrones(tally, self.history.best_test):
                self.history.best_weights, self.history.best_test = self.finite_weights(), tally
                write_model(self.folder / MODEL_NAME, self.design, self.history.best_weights)
            self.write_metrics()

    def has_been_compared(self, tally: Tally) -> bool:
        """A challenger plays as long as the best network did, unless it has lost already."""
        best = self.history.best_test
        return best is None or tally.frames >= best.frames or clearly_worse(tally, best)

    # The two ways to end. Each leaves the best network in `model.h5`.

    def finish(self) -> Tally | None:
        """At the end of the budget: return the skill of the best network, or None if a stop came first."""
        frames = self.learner.frames * TEST_SHARE
        if not self.stop.is_set():
            self.test_and_choose(frames, deadline=(time.monotonic() + self.budget.tests_end) / 2)
        if self.stop.is_set():
            return None
        latest_weights = self.learner.agent.network.get_weights()
        self.saved_at = math.inf  # no checkpoint while the best network stands in for the latest
        tally = self.judge(self.history.best_weights, frames, self.budget.tests_end, interruptible=True)
        self.learner.agent.network.set_weights(latest_weights)
        return tally

    def pause(self) -> Tally:
        """After a stop: save everything first. What follows changes models only, so a resumed run is not swayed."""
        self.save(with_memory=True)
        tally = self.test(CHOOSING, math.inf, time.monotonic() + HURRIED_TEST_SECONDS, interruptible=False)
        assert tally
        weights = self.history.best_weights
        if dethrones(tally, self.history.best_test):
            weights = self.finite_weights()
            write_model(self.folder / STOPPED_NAME, self.design, weights)  # a resumed run does not know of this win
        tally = self.judge(weights, math.inf, time.monotonic() + HURRIED_TEST_SECONDS, interruptible=False)
        assert tally
        return tally

    def judge(self, weights: list[np.ndarray], frames: float, deadline: float, interruptible: bool) -> Tally | None:
        """Save a network, and measure it on games that played no part in choosing it."""
        write_model(self.folder / MODEL_NAME, self.design, weights)
        self.learner.agent.network.set_weights(weights)
        return self.test(JUDGING, frames, deadline, interruptible)

    # Saving.

    def save(self, with_memory: bool) -> None:
        self.finite_weights()
        history = self.history
        history.frames = self.learner.frames
        history.seconds, history.training_seconds = time.monotonic() - self.clock_zero, self.budget.training_seconds()
        save_checkpoint(self.folder / CHECKPOINT_NAME, self.learner, history, with_memory)
        self.write_metrics()
        self.saved_at = time.monotonic()

    def finite_weights(self) -> list[np.ndarray]:
        weights: list[np.ndarray] = self.learner.agent.network.get_weights()
        self.check_finite(weights)
        return weights

    def check_finite(self, values: Sequence[float | np.ndarray]) -> None:
        if not all(np.isfinite(value).all() for value in values):
            raise UserError(
                f"Training diverged at frame {self.learner.frames:,}: the loss is no longer finite. "
                f"What was saved before stays in {self.folder}. Start a new run with lower learning rates."
            )

    def end_row(self) -> Row:
        return self.history.metrics.end_row(
            self.learner.frames, time.monotonic() - self.clock_zero, self.learner.updates
        )

    def write_metrics(self) -> None:
        write_csv(self.folder / METRICS_NAME, self.history.metrics.rows)
        if self.tensorboard:
            self.tensorboard.catch_up(self.history.metrics.rows)

    # Showing.

    def attend(self) -> None:
        """Do what the clock asks for. None of it changes what is learned."""
        if time.monotonic() - self.saved_at >= self.plan.settings.checkpoint_seconds:
            self.save(with_memory=False)
        if self.line.is_due() and not self.verbose:
            self.line.show(str(self.status()))
        if self.view:
            try:
                self.view.refresh(self.status)
            except KeyboardInterrupt:
                self.stop.set()

    def status(self) -> Status:
        frames, metrics = self.learner.frames, self.history.metrics
        loss = metrics.rows[-1].get("loss") if metrics.rows else None
        exploring_ends = self.plan.settings.observe_frames + self.plan.settings.explore_frames
        speed, time_left = self.budget.frames_per_second(frames), self.budget.time_left(frames, exploring_ends)
        return Status(frames, speed, self.epsilon, loss, time_left, metrics.curve())

    def print_steps(
        self, moves: Sequence[tuple[int, float, int]], best_q_values: np.ndarray, loss: float | None
    ) -> None:
        """The original script's line, for each decision."""
        is_exploring = self.epsilon > self.plan.settings.final_epsilon
        phase = "observe" if loss is None else "explore" if is_exploring else "train"
        timestep = self.learner.frames - sum(frames for _, _, frames in moves)
        for (action, reward, frames), best_q in zip(moves, best_q_values, strict=True):
            timestep += frames
            print(
                f"TIMESTEP {timestep} / STATE {phase} / EPSILON {self.epsilon:.6g} / ACTION {action} "
                f"/ REWARD {reward:.3g} / Q_MAX {best_q:.4g} / Loss {loss or 0:.4g}"
            )
