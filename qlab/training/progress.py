"""How training goes, in the terminal."""

import sys
import time
from dataclasses import dataclass

from rich.console import Console
from rich.live import Live
from rich.text import Text

LIVE_SECONDS = 0.25
FRAMES_TO_FLY = 1_000_000  # what the original script is said to need


@dataclass(frozen=True)
class Status:
    frames: int
    frames_per_second: float
    epsilon: float
    loss: float | None
    time_left: str
    curve: list[tuple[int, float]]  # frames and skill of each test

    def __str__(self) -> str:
        loss = "-" if self.loss is None else f"{self.loss:.5f}"
        skill = f"{self.curve[-1][1]:,.1f}" if self.curve else "-"
        speed = f"{self.frames:,} frames  {self.frames_per_second:,.0f}/s"
        return f"{speed}  epsilon {self.epsilon:.3f}  loss {loss}  skill {skill}  {self.time_left}"


def clock(seconds: float) -> str:
    if seconds >= 2 * 86_400:
        return f"{seconds / 86_400:,.1f} days"
    if seconds >= 3_600:
        return f"{seconds / 3_600:.1f} hours"
    return "{}:{:02}".format(*divmod(round(seconds), 60))


def long_wait(frames: int, frames_per_second: float) -> str | None:
    """What someone who starts a published recipe should know before they wait for it."""
    if frames >= FRAMES_TO_FLY:
        return None
    wait = clock((FRAMES_TO_FLY - frames) / frames_per_second)
    return (
        f"Do not expect pipes soon. The original is said to need {FRAMES_TO_FLY:,} frames, and on this machine the "
        f"rest of those take {wait}. The recipes textbook and fast fly within minutes."
    )


class LiveLine:
    """One line that is rewritten in a terminal or a notebook, and is a plain line at intervals anywhere else."""

    def __init__(self, plain_seconds: float = 5) -> None:
        console = Console()
        self.live = Live(console=console, auto_refresh=False, transient=True) if sys.stdout.isatty() else None
        self.in_notebook, self.width = console.is_jupyter, 0
        self.interval = LIVE_SECONDS if self.live or self.in_notebook else plain_seconds
        self.due = time.monotonic() + self.interval

    def is_due(self) -> bool:
        return time.monotonic() >= self.due

    def show(self, line: str) -> None:
        self.due = time.monotonic() + self.interval
        if self.live:
            self.live.start()
            self.live.update(Text(line, no_wrap=True), refresh=True)
        elif self.in_notebook:  # where `Live` would need widgets
            print(f"\r{line:{self.width}}", end="\r" * (not line), flush=True)
            self.width = len(line)
        else:
            print(line, flush=True)

    def close(self) -> None:
        if self.live:
            self.live.stop()
        elif self.width:
            self.show("")
