"""`qlearn.watch`: what Run shows, as an animation for a notebook."""

import base64
import dataclasses
import html
import io
from collections.abc import Sequence
from pathlib import Path

from qlab.backend import in_background
from qlab.commands.run import choose_lineup, make_viewer
from qlab.errors import UserError
from qlab.options import check_number
from qlab.protocols import Script
from qlab.storage.files import write_atomically
from qlab.view.recording import check_destination, recording

MOST_FRAMES = 9_000  # five minutes, which is about as much as a notebook's page can hold


@dataclasses.dataclass(frozen=True)
class Animation:
    """A notebook plays it when it is the last value of a cell."""

    description: str
    best_score: int
    gif: bytes = dataclasses.field(repr=False)

    def save(self, path: str | Path) -> None:
        check_destination(Path(path))
        write_atomically(Path(path), self.gif)

    def _repr_html_(self) -> str:
        source = f"data:image/gif;base64,{base64.b64encode(self.gif).decode()}"
        return f'<img src="{source}" alt="A flight" style="max-width: 100%"><p>{html.escape(self.description)}</p>'


def watch(
    script: Script,
    model: str | Path | Sequence[str | Path] | None = None,
    *,
    frames: int = 300,
    snapshots: bool = False,
    seed: int | None = None,
    assets: str | Path | None = None,
    gap: int | None = None,
    sky: bool | None = None,
    old_frames: str | None = None,
) -> Animation:
    """The flight of a bird, of a list of birds on the same pipes, or of a run's snapshots."""
    frames = check_number("frames", frames, int, 1, MOST_FRAMES)
    seed = None if seed is None else check_number("seed", seed, int, 0, 2**63 - 1)
    models = model if isinstance(model, Sequence) and not isinstance(model, str) else [model]
    if not models:
        raise UserError("The list of birds to watch is empty. Name at least one.")
    host, lineup = choose_lineup(models, snapshots, assets, gap, sky)
    viewer = in_background(lambda: make_viewer(host, lineup, script, old_frames, seed))
    file = io.BytesIO()
    with recording(file, viewer) as record:
        while viewer.flock.frames < frames:
            viewer.replay.add(viewer.flock.step())
            record()
    return Animation(host.description, viewer.flock.moment.best_score, file.getvalue())
