"""`-m Run`: watch a trained bird, or several on the same pipes, in a window, in the terminal or in a GIF."""

import math
import time
from argparse import Namespace
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, closing, suppress
from pathlib import Path

from game.rules import FRAMES_PER_SECOND
from game.window import Window, WindowClosed
from qlab.backend import in_background
from qlab.commands.birds import Bird, choose_bird, wake
from qlab.errors import UserError
from qlab.protocols import Script
from qlab.storage import run_folder
from qlab.storage.files import atomic_file
from qlab.training.progress import LiveLine
from qlab.view.flock import Flock, Moment, Pilot
from qlab.view.recording import check_destination, recording
from qlab.view.viewer import Viewer, open_window, show_loading

HEADLESS_SECONDS = 20
HEADLESS_RECORDING_FRAMES = 300
type Lineup = list[tuple[str, Bird]]  # with their labels


def run(args: Namespace, script: Script) -> None:
    host, lineup = choose_lineup(args.model or [None], args.snapshots, args.assets, args.gap, args.sky)
    if args.record:
        check_destination(args.record)
    print(host.description, flush=True)
    if len(lineup) > 1:
        print("On the same pipes:", "; ".join(label for label, _ in lineup), flush=True)
    with ExitStack() as stack, suppress(WindowClosed):
        if window := open_window(args.headless):
            stack.callback(window.close)
        viewer = in_background(
            lambda: make_viewer(host, lineup, script, args.old_frames, args.seed), lambda: show_loading(window)
        )
        _fly(viewer, window, args.frames, args.record)


def choose_lineup(
    models: Sequence[str | Path | None], snapshots: bool, assets: str | Path | None, gap: int | None, sky: bool | None
) -> tuple[Bird, Lineup]:
    """The first bird that is named, whose world they all fly in, and all that fly."""
    host = choose_bird(models[0], assets, gap, sky)

    def guest(model: str | Path | None) -> Bird:
        return choose_bird(model, host.assets, host.gap, sky)

    if not snapshots:
        return host, [(bird.label, bird) for bird in (host, *map(guest, models[1:]))]
    if len(models) > 1:
        raise UserError("--snapshots flies the birds of one run. Name only that run with --model.")
    folder = run_folder.run_of(host.model.path)
    if not (paths := run_folder.snapshots(folder) if folder else {}):
        raise UserError(f"{host.model.path} has no snapshots. Train keeps them, so name a run that it made.")
    lineup = [(f"{frames:,} frames", guest(path)) for frames, path in paths.items()]
    if folder and (best := folder / run_folder.MODEL_NAME).is_file():
        lineup.append(("the run's best", guest(best)))
    return host, lineup


def make_viewer(host: Bird, lineup: Lineup, script: Script, old_frames: str | None, seed: int | None) -> Viewer:
    pilots = [Pilot(wake(bird, script, old_frames), bird.model.advantage, label) for label, bird in lineup]
    return Viewer(Flock(pilots, seed, host.assets, host.gap))


def _fly(viewer: Viewer, window: Window | None, frames: float | None, gif: Path | None) -> None:
    flock, games = viewer.flock, 0
    frames = frames or (HEADLESS_RECORDING_FRAMES if gif and not window else math.inf)
    deadline = math.inf if window or frames < math.inf else time.monotonic() + HEADLESS_SECONDS
    with ExitStack() as stack, suppress(KeyboardInterrupt):
        record = stack.enter_context(recording(stack.enter_context(atomic_file(gif)), viewer)) if gif else None
        line = stack.enter_context(closing(LiveLine(1)))
        for _ in _paced(viewer, window):
            viewer.replay.add(moment := flock.step())
            if record:
                record()
            if moment.ends_round:
                games += 1
                print(f"Game {games}: {_scores(moment)}", flush=True)
            if not window and line.is_due():
                line.show(f"score {moment.score}  best {moment.best_score}")
            if flock.frames >= frames or time.monotonic() >= deadline:
                break
    moment = flock.step() if flock.moment.ends_round else flock.moment
    print(f"Game {games + 1}: {_scores(moment)}{'' if flock.are_rivals else ', and still flying.'}")
    print(f"Best score in {flock.frames:,} frames: {moment.best_score}")
    if gif:
        print(f"Recorded {gif}")


def _scores(moment: Moment) -> str:
    if len(moment.birds) == 1:
        return f"score {moment.score}"
    return "; ".join(
        f"{bird.pilot.label}: {bird.scene.score}{'' if bird.has_crashed else ', still flying'}" for bird in moment.birds
    )


def _paced(viewer: Viewer, window: Window | None) -> Iterator[None]:
    """Yield whenever a moment is due: by the clock and the keys in a window, and at once without one."""
    while not window:
        yield
    while True:
        for _ in range(viewer.frames_due(window.key_presses())):
            yield
            if viewer.replay.moment.ends_round:
                break
        viewer.show(window)
        window.wait(FRAMES_PER_SECOND)
