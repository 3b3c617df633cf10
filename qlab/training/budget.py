"""How much of a run's frames and time is used up."""

import math
import time
from collections import deque

from qlab.options import ENDLESS
from qlab.training.progress import clock

TESTING_SHARE = 0.08  # of the time, kept back for the last tests
EXIT_SECONDS = 0.5  # kept back for the last saves and for Python to end


class Budget:
    def __init__(self, frames: int, deadline: float, earlier_training_seconds: float) -> None:
        self.frames = frames
        self.began = time.monotonic()
        self.earlier_seconds = earlier_training_seconds
        self.tests_end = deadline - EXIT_SECONDS
        self.available_seconds = max(self.tests_end - self.began, 0) * (1 - TESTING_SHARE)
        self.marks: deque[tuple[float, int]] = deque(maxlen=240)  # the time and the frames, once a second

    def training_seconds(self) -> float:
        return self.earlier_seconds + time.monotonic() - self.began

    def progress(self, frames: int) -> float:
        """From 0 to 1, by whichever of frames and time is further along."""
        by_time = self.training_seconds() / max(self.earlier_seconds + self.available_seconds, 1e-9)
        return max(frames / self.frames, by_time)

    def measure_speed(self, frames: int, is_learning: bool) -> None:
        """Playing alone is far faster than learning, so it must not flatter the time left."""
        now = time.monotonic()
        if not is_learning:
            self.marks.clear()
        elif not self.marks or now - self.marks[-1][0] >= 1:
            self.marks.append((now, frames))

    def frames_per_second(self, frames: int) -> float:
        then, frames_then = self.marks[0] if self.marks else (self.began, frames)
        return (frames - frames_then) / max(time.monotonic() - then, 1e-9)

    def time_left(self, frames: int, exploring_ends: int) -> str:
        """A run with no end is told how long epsilon will go on falling."""
        if self.progress(frames) >= 1:
            return "last tests"
        by_time = max(self.tests_end - time.monotonic(), 0)
        is_endless = self.frames >= ENDLESS and math.isinf(by_time)
        frames_left = max((exploring_ends if is_endless else self.frames) - frames, 0)
        if is_endless and not frames_left:
            return "until stopped"
        seconds = min(frames_left / self.frames_per_second(frames) if len(self.marks) > 1 else math.inf, by_time)
        return f"{'?' if math.isinf(seconds) else clock(seconds)} {'of exploring ' * is_endless}left"
