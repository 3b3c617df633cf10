"""Worker processes that each load TensorFlow once for many runs, say how far they are, and stop when asked.

They are loky's, since the standard library's run the user's own script again as they start, and die with it unless it
has an `if __name__` guard. This file imports little, so that a new worker is soon ready for a Ctrl-C.
"""

import _thread
import os
import signal
import sys
import threading
import time
import warnings
from collections.abc import Callable, Generator, Iterator, Sequence
from concurrent.futures import FIRST_COMPLETED, wait
from contextlib import contextmanager, redirect_stderr, redirect_stdout
from typing import Any

import loky
import psutil

from qlab import backend
from qlab.errors import UserError
from qlab.training.stopping import SIGNALS

POLL_SECONDS = 0.2
ONE_THREAD = dict.fromkeys(("TF_NUM_INTRAOP_THREADS", "TF_NUM_INTEROP_THREADS", "OMP_NUM_THREADS"), "1")


def affordable_jobs(bytes_each: float) -> int:
    """One for each core, if the free memory allows."""
    return max(min(loky.cpu_count(only_physical_cores=True), int(psutil.virtual_memory().available / bytes_each)), 1)


def run_in_workers[Result](
    tasks: Sequence[Callable[[Worker], Result]],
    jobs: int,
    stop: threading.Event,
    on_progress: Callable[[dict[int, float]], None],
) -> Generator[tuple[int, Result | None]]:
    """Yield the number of each task as it ends, with its result, or with None if it was stopped.

    `on_progress` gets the share done of each task that is running.
    """
    warnings.filterwarnings("ignore", "A worker was restarted")  # loky takes a run's replay memory for a leak
    context = loky.backend.get_context()
    stop_all, news = context.Event(), context.SimpleQueue()
    arguments = stop_all, news, os.getpid()
    with loky.ProcessPoolExecutor(
        jobs, context=context, initializer=_start, initargs=arguments, env=ONE_THREAD
    ) as pool:
        numbers = {}
        shares: dict[int, float] = {}
        try:
            with _ctrl_c_held_back():
                for number, task in enumerate(tasks):
                    numbers[pool.submit(_carry_out, number, task)] = number
            while numbers:
                ended, _ = wait(numbers, POLL_SECONDS, FIRST_COMPLETED)
                while not news.empty():
                    shares.update([news.get()])
                if stop.is_set():
                    stop_all.set()
                for future in ended:
                    yield numbers.pop(future), future.result()
                on_progress({number: shares[number] for number in numbers.values() if number in shares})
        except loky.BrokenProcessPool:
            if not stop.is_set():
                cure = "Name the comparison's folder with --dir to go on, and give fewer --jobs."
                raise UserError(f"A worker was killed, perhaps for lack of memory. {cure}") from None
        finally:
            stop_all.set()


@contextmanager
def _ctrl_c_held_back() -> Iterator[None]:
    """Workers that start now inherit this, so that one which is still starting does not die with a traceback."""
    if sys.platform == "win32":  # which has no such thing
        yield
        return
    earlier = signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGINT])
    try:
        yield
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, earlier)


class Worker:
    """What a task sees of the process that it runs in."""

    def __init__(self, stop_all: Any, news: Any, parent: int) -> None:
        self.stop_all, self.news, self.parent = stop_all, news, psutil.Process(parent)
        self.busy = threading.Lock()
        self.number = 0
        self.share_done: Callable[[], float] | None = None  # a task sets this
        self.is_stopped = self.raises_at_stop = False

    @contextmanager
    def interruptible(self) -> Iterator[None]:
        """Around work that has nothing to save: a stop raises KeyboardInterrupt there."""
        self.raises_at_stop = True
        try:
            yield
        finally:
            self.raises_at_stop = False

    def on_signal(self, *_: object) -> None:
        self.is_stopped = True
        if self.raises_at_stop:
            self.raises_at_stop = False
            raise KeyboardInterrupt

    def is_orphan(self) -> bool:
        try:
            return not self.parent.is_running() or self.parent.status() == psutil.STATUS_ZOMBIE
        except psutil.NoSuchProcess:
            return True

    def keep_in_touch(self) -> None:
        """A stop is passed on as a Ctrl-C, again and again, since Train may only just be starting to listen."""
        while True:
            time.sleep(POLL_SECONDS)
            is_orphan = self.is_orphan()
            if is_orphan or self.is_stopped or self.stop_all.is_set():
                _thread.interrupt_main()
            elif share_done := self.share_done:
                self.news.put((self.number, share_done()))
            if is_orphan and self.busy.acquire(blocking=False):
                os._exit(1)


_worker: Worker


def _start(stop_all: Any, news: Any, parent: int) -> None:
    global _worker
    _worker = Worker(stop_all, news, parent)
    backend.skips_unused = True
    for number in SIGNALS:
        if number == signal.SIGINT or signal.getsignal(number) != signal.SIG_IGN:  # `nohup` holds for workers too
            signal.signal(number, _worker.on_signal)
    threading.Thread(target=_worker.keep_in_touch, daemon=True).start()


def _carry_out[Result](number: int, task: Callable[[Worker], Result]) -> Result | None:
    if _worker.is_stopped or _worker.stop_all.is_set():
        return None
    with _worker.busy, open(os.devnull, "w", errors="replace") as nowhere:
        try:
            _worker.number = number
            with redirect_stdout(nowhere), redirect_stderr(nowhere):
                return task(_worker)
        except KeyboardInterrupt:
            return None
        finally:
            _worker.share_done = None
