"""Train's window: a flock that flies by the network as it is right now, and takes no part in the learning."""

import dataclasses
import os
import sys
from collections import deque
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from threading import Event

from game.rules import FRAMES_PER_SECOND
from game.window import Window
from qlab.protocols import Agent
from qlab.training.progress import Status
from qlab.view.flight import Art
from qlab.view.flock import Flock, Moment, Pilot
from qlab.view.viewer import Viewer, open_window, show_loading

BIRDS, BIRDS_IF_COSTLY = 10, 4
COSTLY = 1_000_000  # weights used for each frame of a bird
PIPES_PER_ROUND = 20  # while it learns, so that the birds that crashed come back
MOMENTS_AHEAD = 8  # a network that is learning answers late at times, and these bridge the wait
PICTURES_PER_PANEL = 6
IDE_MODULES = ("idlelib.run", "spyder_kernels", "thonny")


def open_training_window(headless: bool) -> TrainingWindow | None:
    window = open_window(headless)
    return TrainingWindow(window) if window else None


class TrainingWindow:
    def __init__(self, window: Window) -> None:
        self.window = window
        self.is_dismissed = False
        self.pictures = 0
        self.followed: Viewer | None = None  # set by the thread that trains
        self.viewer: Viewer | None = None
        self.player = ThreadPoolExecutor(1)
        self.coming: deque[Moment] = deque()
        self.playing: Future[list[Moment]] | None = None

    def follow(
        self, agent: Agent, advantage: float | None, assets: Art, gap: int, status: Callable[[], Status]
    ) -> None:
        """Let this agent fly the flock from now on. Any thread may call it."""
        is_costly = agent.network.count_params() / agent.vision.frames_per_action > COSTLY
        flock = Flock([Pilot(agent, advantage)] * (BIRDS_IF_COSTLY if is_costly else BIRDS), None, assets, gap)
        flock.pipes_per_round = PIPES_PER_ROUND
        self.followed = Viewer(flock, status)

    def show_while[Result](self, work: Callable[[], Result], stop: Event) -> Result:
        """Run `work` in another thread, since macOS lets only the main one draw. Esc and Ctrl-C set `stop`."""
        with ThreadPoolExecutor(1) as pool:
            working = pool.submit(work)
            try:
                while not working.done():
                    try:
                        self._show_picture()
                    except KeyboardInterrupt:
                        self.is_dismissed = True
                        stop.set()
            except BaseException:
                stop.set()  # a window that has failed must not leave training to run on unseen
                raise
        return working.result()

    def linger(self) -> None:
        """Let the birds fly until the window is closed, if somebody is there to close it."""
        if self.followed and not self.is_dismissed and self.window.is_seen and is_attended():
            print("The window stays open with the finished bird. Close it, or press Esc.", flush=True)
            self.followed.flock.pipes_per_round = float("inf")
            if status := self.followed.status:
                self.followed.status = lambda: dataclasses.replace(status(), time_left="finished")
            with suppress(KeyboardInterrupt):
                while True:
                    self._show_picture()

    def close(self) -> None:
        self.player.shutdown(cancel_futures=True)
        self.window.close()

    def _show_picture(self) -> None:
        self.window.wait(FRAMES_PER_SECOND)
        if self.viewer is not self.followed:
            self.viewer, self.playing = self.followed, None
            self.coming.clear()
        if not (viewer := self.viewer):
            return show_loading(self.window)
        keys = self.window.key_presses()
        self._play_ahead(viewer.flock)
        for _ in range(min(viewer.frames_due(keys), len(self.coming))):
            viewer.replay.add(self.coming.popleft())
            if viewer.replay.moment.ends_round:
                break
        viewer.show(self.window, renews_panel=bool(keys) or self.pictures % PICTURES_PER_PANEL == 0)
        self.pictures += 1

    def _play_ahead(self, flock: Flock) -> None:
        if self.playing and self.playing.done():
            self.coming += self.playing.result()
            self.playing = None
        if not self.playing and len(self.coming) <= MOMENTS_AHEAD:
            self.playing = self.player.submit(lambda: [flock.step() for _ in range(MOMENTS_AHEAD)])


def is_attended() -> bool:
    """Whether a person started this process, in a terminal or in an IDE's console, and not a script."""
    if os.getenv("CI") or os.getenv("PYTEST_CURRENT_TEST"):
        return False
    in_ide = "PYCHARM_HOSTED" in os.environ or any(name in sys.modules for name in IDE_MODULES)
    return in_ide or (sys.stdin is not None and sys.stdin.isatty())
