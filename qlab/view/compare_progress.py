"""How a comparison goes: a bar with the time left, and a line for each run that ends."""

import time
from collections.abc import Sequence
from statistics import mean
from threading import Event

from qlab.training.progress import LiveLine, clock
from qlab.training.stopping import say, stop_if_unheard

BAR_WIDTH = 24
PACE_SECONDS = 4  # a run is watched for this long before its pace is believed


class Progress:
    def __init__(self, stop: Event) -> None:
        self.stop, self.line = stop, LiveLine(plain_seconds=15)
        self.ended: set[int] = set()
        self.first_seen: dict[int, tuple[float, float]] = {}  # when each run was, and its share done by then
        self.paces: dict[int, float] = {}  # the seconds that a whole run takes
        self.has_foretold = False

    def begin(self, arm_of_each_run: Sequence[str], jobs: int) -> None:
        self.arms, self.jobs = arm_of_each_run, jobs

    def show(self, running: dict[int, float]) -> None:
        """`running` has the share done of each run that is under way."""
        for number, share in running.items():
            self._measure_pace(number, share)
        seconds = self._seconds_left(running)
        if seconds and not self.has_foretold:
            self.has_foretold = True
            hint = " Fewer --frames or --seeds would be quicker." * (seconds > 300)
            span = f"{seconds:.0f} seconds" if seconds < 100 else f"{seconds / 60:.0f} minutes"
            self.say(f"At this pace it takes about {span if seconds < 3600 else clock(seconds)} more.{hint}")
        if self.line.is_due():
            done = (len(self.ended) + sum(running.values())) / len(self.arms)
            left = "saving" if self.stop.is_set() else "starting" if seconds is None else f"{clock(seconds)} left"
            bar = ("#" * round(done * BAR_WIDTH)).ljust(BAR_WIDTH, ".")
            with stop_if_unheard(self.stop):
                self.line.show(f"[{bar}] {done:.0%}  {len(self.ended)} of {len(self.arms)} runs  {left}")

    def end(self, number: int, words: str) -> None:
        self._measure_pace(number, 1)
        self.ended.add(number)
        self.say(words)

    def say(self, words: str) -> None:
        self.close()
        say(self.stop, words)

    def close(self) -> None:
        with stop_if_unheard(self.stop):
            self.line.close()

    def _measure_pace(self, number: int, share: float) -> None:
        now = time.monotonic()
        if share:
            then, share_then = self.first_seen.setdefault(number, (now, share))
            if share > share_then and (now - then >= PACE_SECONDS or share == 1):
                self.paces[number] = (now - then) / (share - share_then)

    def _seconds_left(self, running: dict[int, float]) -> float | None:
        """Arms may differ widely in pace. One that has not begun is taken to be like the others."""
        if not self.paces:
            return None
        by_arm: dict[str, list[float]] = {}
        for number, pace in self.paces.items():
            by_arm.setdefault(self.arms[number], []).append(pace)
        usual, arm_paces = mean(self.paces.values()), {arm: mean(paces) for arm, paces in by_arm.items()}
        workers = [0.0] * self.jobs
        for number in sorted(set(range(len(self.arms))) - self.ended):
            pace = self.paces.get(number, arm_paces.get(self.arms[number], usual))
            workers[workers.index(min(workers))] += pace * (1 - running.get(number, 0))
        return max(workers)
