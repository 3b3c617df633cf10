"""Recording a flight as a GIF."""

import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

import numpy as np
from PIL import GifImagePlugin, Image

from game.window import WIDTH, blank_canvas, pygame
from qlab.errors import UserError
from qlab.view.panel import PANEL_WIDTH
from qlab.view.viewer import FULL_WIDTH, Viewer

FRAMES_PER_PICTURE = 2
PICTURE_MILLISECONDS, CRASH_MILLISECONDS = 70, 1000  # a GIF counts in hundredths of a second
UNCHANGED = 127  # the last colour is transparent, and lets the picture before show through


def check_destination(path: Path) -> None:
    if path.suffix.lower() != ".gif" or path.is_dir():
        raise UserError(f"--record writes a GIF, so name a file that ends in .gif, not {path}.")
    if not path.parent.is_dir():
        raise UserError(f"There is no folder {path.parent} to record into. Make it, or name another file.")
    if not os.access(path.parent, os.W_OK):
        raise UserError(f"Cannot write in {path.parent}. Allow that, or record into another folder.")


@contextmanager
def recording(file: BinaryIO, viewer: Viewer) -> Iterator[Callable[[], None]]:
    """Yield a function to call at each new moment. Each picture goes straight to the file."""
    canvas, shown = blank_canvas(FULL_WIDTH), np.array(-1)

    def record() -> None:
        nonlocal shown
        ends_round = viewer.replay.moment.ends_round
        if viewer.flock.frames % FRAMES_PER_PICTURE and not ends_round:
            return
        viewer.draw_game(canvas.part(0, WIDTH))
        viewer.draw_panel(canvas.part(WIDTH, PANEL_WIDTH))
        picture = Image.frombytes("RGB", canvas.surface.size, pygame.image.tobytes(canvas.surface, "RGB"))
        picture = picture.quantize(UNCHANGED, Image.Quantize.FASTOCTREE)
        pixels = pygame.surfarray.array2d(canvas.surface).T
        picture.paste(UNCHANGED, mask=Image.fromarray(pixels == shown))
        shown = pixels
        duration = CRASH_MILLISECONDS if ends_round else PICTURE_MILLISECONDS
        parts = GifImagePlugin.getdata(
            picture, duration=duration, transparency=UNCHANGED, disposal=1, include_color_table=True
        )
        file.write(b"".join(parts))

    # Pillow's `save` would hold every picture in memory until the last.
    file.writelines(GifImagePlugin.getheader(Image.new("P", canvas.surface.size), info={"loop": 0})[0])
    record()
    yield record
    file.write(b";")
