"""`-m Run`: watch a trained bird, in a window, in the terminal or in a GIF."""

import math
import time
from argparse import Namespace
from collections.abc import Iterator
from contextlib import closing, nullcontext, suppress

from game.rules import FRAMES_PER_SECOND, GAP
from game.window import Window
from qlab.algorithm import Algorithm
from qlab.backend import load_in_background
from qlab.flight import Flight
from qlab.model_file import read_model
from qlab.old_frames import make_agent
from qlab.progress import LiveLine
from qlab.recording import check_destination, recording
from qlab.viewer import Viewer, open_window, show_loading

HEADLESS_SECONDS = 20
HEADLESS_RECORDING_FRAMES = 300


def run(args: Namespace, algorithm: Algorithm) -> None:
    model = read_model(args.model, algorithm.Design)
    if args.record:
        check_destination(args.record)
    print(f"Playing {model.path}", flush=True)
    window = open_window(args.headless)

    def make_viewer() -> Viewer:
        agent = make_agent(model, algorithm.Agent, args.old_frames, args.assets)
        return Viewer(Flight(agent, args.seed, args.assets, args.gap or GAP))

    viewer = load_in_background(make_viewer, lambda: show_loading(window))
    flight, games = viewer.flight, 0
    frames = args.frames or (HEADLESS_RECORDING_FRAMES if args.record and not window else math.inf)
    deadline = math.inf if window or frames < math.inf else time.monotonic() + HEADLESS_SECONDS
    recorder = recording(args.record) if args.record else nullcontext()
    with recorder as record, closing(LiveLine(1)) as line, suppress(KeyboardInterrupt):
        for _ in _paced(viewer, window):
            if record:
                record(viewer)
            if (score := flight.step()) is not None:
                games += 1
                print(f"Game {games}: score {score}", flush=True)
            if not window and line.is_due():
                line.show(f"score {flight.game.scene.score}  best {flight.best_score}")
            if flight.frames >= frames or time.monotonic() >= deadline:
                break
    print(f"Game {games + 1}: score {flight.game.scene.score}, and still flying.")
    print(f"Best score in {flight.frames:,} frames: {flight.best_score}")
    if record:
        print(f"Recorded {args.record}")


def _paced(viewer: Viewer, window: Window | None) -> Iterator[None]:
    """Yield whenever a frame is due: by the clock and the keys in a window, and at once without one."""
    while True:
        yield from [None] * (viewer.frames_to_play(window) if window else 1)
        if window:
            viewer.show(window)
            window.wait(FRAMES_PER_SECOND)
