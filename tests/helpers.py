import subprocess
import sys
import time
from contextlib import contextmanager
from pathlib import Path

import numpy as np

from qlab.storage.models import read_model

ROOT = Path(__file__).resolve().parent.parent
QLEARN = [sys.executable, str(ROOT / "qlearn.py")]
SHARED = ROOT.parent / "shared"
ORIGINAL = SHARED / "original"
SHIPPED = ROOT / "model.h5"
STORED = ROOT / "tests" / "stored"
TINY = ["--batch", "4", "--observe-frames", "200", "--seed", "1"]


def weights_in(path):
    return read_model(Path(path)).weights


def same(some, others):
    return all(np.array_equal(one, other) for one, other in zip(some, others, strict=True))


@contextmanager
def started(*flags, program=QLEARN, **options):
    pipes = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    with subprocess.Popen([*program, *map(str, flags)], encoding="utf-8", **pipes | options) as process:
        try:
            yield process
        finally:
            process.kill()


def eventually(condition):
    for _ in range(900):
        if result := condition():
            return result
        time.sleep(0.1)
    raise AssertionError("it never happened")
