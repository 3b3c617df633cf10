"""The ways in which a person ends training. Each only sets a flag, so that the work is saved before it ends."""

import os
import signal
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager

# Ctrl-C, `kill`, a closed terminal, and Windows's Ctrl-Break.
SIGNALS = [getattr(signal, name) for name in ("SIGINT", "SIGTERM", "SIGHUP", "SIGBREAK") if hasattr(signal, name)]


@contextmanager
def stop_on_signals() -> Iterator[threading.Event]:
    stop, earlier = threading.Event(), {}
    for number in SIGNALS if threading.current_thread() is threading.main_thread() else ():
        if number.name != "SIGHUP" or signal.getsignal(number) != signal.SIG_IGN:  # `nohup` means what it says
            earlier[number] = signal.signal(number, lambda *_: stop.set())
    try:
        yield stop
    finally:
        for number, handler in earlier.items():
            signal.signal(number, handler)


@contextmanager
def stop_if_unheard(stop: threading.Event) -> Iterator[None]:
    """Goes around printing: a pipe or a terminal that has closed is one more way to say stop."""
    try:
        yield
    except OSError:
        discard_output()
        stop.set()


def say(stop: threading.Event, words: str) -> None:
    with stop_if_unheard(stop):
        print(words, flush=True)


def discard_output() -> None:
    """Or Python would meet the same error at each later print, and once more as it ends."""
    with open(os.devnull, "w") as nowhere:
        os.dup2(nowhere.fileno(), sys.stdout.fileno())
