"""TensorFlow and Keras, loaded quietly and only when first used, so that `--help` and Play never wait for them."""

import gc
import importlib
import os
import sys
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import contextmanager
from functools import cache
from typing import TYPE_CHECKING, Any

# Keras loads these if they are installed, for features that a DQN has no use for. They are a third of the wait.
UNUSED_BY_US = ("matplotlib", "pandas", "IPython", "scipy.signal")
skips_unused = False  # only the command line may: a user's own program might want those features


@cache
def load_tensorflow() -> None:
    os.environ["KERAS_BACKEND"] = "tensorflow"
    os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")
    os.environ.setdefault("TF_ENABLE_ONEDNN_OPTS", "1")  # an update takes a third less time, even without AVX-512
    os.environ.setdefault("TF_FORCE_GPU_ALLOW_GROWTH", "true")  # or it would take all of a GPU's memory at once
    with _silence(), _haste():
        import keras  # noqa: F401
        import tensorflow

        if tensorflow.config.list_physical_devices("GPU"):
            tensorflow.config.experimental.enable_op_determinism()  # on a CPU a seed repeats without this


@contextmanager
def _silence() -> Iterator[None]:
    """TensorFlow's C++ side writes some notices straight to the file descriptor, whatever the log level."""
    real_stderr = os.dup(2)
    try:
        with open(os.devnull, "w") as nowhere:
            os.dup2(nowhere.fileno(), 2)
        yield
    finally:
        os.dup2(real_stderr, 2)
        os.close(real_stderr)


@contextmanager
def _haste() -> Iterator[None]:
    if not skips_unused:
        yield
        return
    hidden = [name for name in UNUSED_BY_US if name not in sys.modules]
    sys.modules.update(dict.fromkeys(hidden))  # type: ignore[arg-type]  # None makes an import fail at once
    gc.disable()
    try:
        yield
    finally:
        gc.freeze()  # millions of objects that live for ever, and need not be searched for garbage
        gc.enable()
        for name in hidden:
            del sys.modules[name]


def in_background[Result](work: Callable[[], Result], while_waiting: Callable[[], None] = lambda: None) -> Result:
    """Call something that loads TensorFlow. The window keeps answering, and Ctrl-C cannot tear the import apart."""
    pool = ThreadPoolExecutor(1)
    working = pool.submit(work)
    pool.shutdown(wait=False)
    while wait([working], timeout=0.03).not_done:
        while_waiting()
    return working.result()


def at_least_two[Item](batch: Sequence[Item]) -> Sequence[Item]:
    """TensorFlow's oneDNN, on a processor without AVX-512, takes 70 times as long for a batch of one as for two."""
    return [*batch, *batch] if len(batch) == 1 else batch


@contextmanager
def unfused_layers() -> Iterator[None]:
    """With AVX-512, a dense layer that TensorFlow has fused with its ReLU copies all its weights at every call."""
    before = tf.config.optimizer.get_experimental_options().get("remapping")
    tf.config.optimizer.set_experimental_options({"remapping": False})
    try:
        yield
    finally:
        tf.config.optimizer.set_experimental_options({"remapping": before})


class _LoadedOnUse:
    def __init__(self, name: str) -> None:
        self._name = name

    def __getattr__(self, name: str) -> Any:
        load_tensorflow()
        setattr(self, name, value := getattr(importlib.import_module(self._name), name))
        return value


if TYPE_CHECKING:  # what an editor sees
    import keras as keras
    import tensorflow as tf
else:
    keras, tf = _LoadedOnUse("keras"), _LoadedOnUse("tensorflow")
