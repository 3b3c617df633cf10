"""TensorFlow, loaded quietly and only when it is first used, so that `--help` and Play never wait for it."""

import os
import sys
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor, wait
from functools import cache
from typing import Any, TypeVar

Loaded = TypeVar("Loaded")


@cache
def load_tensorflow() -> Any:
    os.environ["KERAS_BACKEND"] = "tensorflow"
    os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")
    os.environ.setdefault("TF_ENABLE_ONEDNN_OPTS", "1")  # faster convolutions, but not the default on every processor

    # Its C++ side writes some notices straight to the file descriptor, whatever the log level.
    real_stderr = os.dup(2)
    try:
        with open(os.devnull, "w") as nowhere:
            os.dup2(nowhere.fileno(), 2)
        import tensorflow

        if tensorflow.config.list_physical_devices("GPU"):
            tensorflow.config.experimental.enable_op_determinism()  # on a CPU a seed repeats without this
    finally:
        os.dup2(real_stderr, 2)
        os.close(real_stderr)
    return tensorflow


def load_in_background(load: Callable[[], Loaded], while_waiting: Callable[[], None] = lambda: None) -> Loaded:
    """Call something that loads TensorFlow, and keep the window and Ctrl-C answering meanwhile."""
    loading = ThreadPoolExecutor(1).submit(load)
    try:
        while wait([loading], timeout=0.03).not_done:
            while_waiting()
    except KeyboardInterrupt:
        sys.stdout.flush()
        os._exit(0)  # nothing has been done yet, and an import cannot be stopped any other way
    return loading.result()


class _LazyTensorFlow:
    def __getattr__(self, name: str) -> Any:
        return getattr(load_tensorflow(), name)


tf: Any = _LazyTensorFlow()
