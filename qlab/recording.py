"""Recording a flight as a GIF."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

from game.window import DARK, HEIGHT, blank_canvas
from qlab.errors import UserError
from qlab.files import atomic_file
from qlab.viewer import FULL_WIDTH, Viewer

FRAMES_PER_PICTURE = 2
SECONDS_PER_PICTURE = 0.07  # a GIF counts in hundredths of a second


def check_destination(path: Path) -> None:
    if path.suffix.lower() != ".gif" or path.is_dir():
        raise UserError(f"--record writes a GIF, so name a file that ends in .gif, not {path}.")
    if not path.parent.is_dir():
        raise UserError(f"There is no folder {path.parent} to record into. Make it, or name another file.")


@contextmanager
def recording(path: Path) -> Iterator[Callable[[Viewer], None]]:
    """Yield a function to call on every frame. Each picture goes straight to the disk."""
    import imageio.v2 as imageio  # imported here since it would delay the window

    canvas = blank_canvas(FULL_WIDTH)
    # Of imageio's GIF writers only this one streams. Quantizer 2 is the fast one, and does not dither.
    options = {"format": "GIF-PIL", "duration": SECONDS_PER_PICTURE, "quantizer": 2}
    with atomic_file(path) as file, imageio.get_writer(file, **options) as writer:  # type: ignore[arg-type]

        def record(viewer: Viewer) -> None:
            if viewer.flight.frames % FRAMES_PER_PICTURE == 0:
                canvas.box((0, 0, FULL_WIDTH, HEIGHT), DARK)
                viewer.draw(canvas)
                writer.append_data(canvas.pixels())

        yield record
