import subprocess
import time
from contextlib import contextmanager

import numpy as np

import qlearn
from bench.common import QLEARN, ROOT
from qlab.model_file import read_model

ORIGINAL = ROOT.parent / "shared" / "original"
SHIPPED = ROOT / "model.h5"
TINY = ["--width", "0.125", "--observe-frames", "200", "--seed", "1"]


def weights_in(path):
    return read_model(path, qlearn.Design).weights


def same(some, others):
    return all(np.array_equal(one, other) for one, other in zip(some, others, strict=True))


@contextmanager
def started(*flags, **options):
    with subprocess.Popen(
        [*QLEARN, *flags], stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True, **options
    ) as it:
        try:
            yield it
        finally:
            it.kill()


def eventually(condition):
    for _ in range(500):
        if result := condition():
            return result
        time.sleep(0.1)
    raise AssertionError("it never happened")
