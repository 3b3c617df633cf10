"""What surrounds learning: the command line, files, tests of skill, and everything that is shown to people."""

import time

STARTED = time.monotonic()  # `--minutes` counts from here
