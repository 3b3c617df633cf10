"""Finding out how large a network is, by letting Keras build and trace it without making a single array."""

import json
import math
from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor
from functools import lru_cache
from typing import Any

import numpy as np

from game.frames import FRAME_SIZE
from qlab.backend import keras, tf
from qlab.storage.architecture import Architecture, Refused, keras_config
from qlab.vision import STACK

type Shape = tuple[int, ...]

INPUT_SHAPE, OUTPUT_SHAPE = (FRAME_SIZE, FRAME_SIZE, STACK), (2,)
MOST_WEIGHTS = 64_000_000
# For one state:
MOST_VALUES_IN_A_LAYER, MOST_VALUES, MOST_MULTIPLICATIONS = 1_000_000, 20_000_000, 2_000_000_000
STATES = 128  # traced at once: with just one, a network could hide what it does across a batch


def check_weight_count(shapes: Iterable[Shape]) -> None:
    _check_limit(sum(map(math.prod, shapes)), MOST_WEIGHTS, "weights")


def checked_config(architecture: Architecture, weights: Iterable[np.ndarray]) -> dict[str, Any]:
    """What Keras may build for real: a network that has these weights, plays this game and is within the limits."""
    config, shapes = _dry_run(json.dumps(keras_config(architecture)))
    if shapes != [array.shape for array in weights]:
        raise Refused("its weights are not those of the network that it describes")
    return json.loads(config)


@lru_cache(maxsize=8)
def _dry_run(config: str) -> tuple[str, list[Shape]]:
    scope = keras.StatelessScope(initialize_variables=False)

    def build_and_measure() -> tuple[str, list[Shape]]:
        with scope:
            network = keras.saving.deserialize_keras_object(json.loads(config), safe_mode=True)
            # Describing it anew drops any layer that leads to no output, and so was not measured.
            return json.dumps(keras.saving.serialize_keras_object(network)), _measure(network)

    # Keras would fill the empty variables at its next chance, but it lists them by thread, and this one ends.
    with ThreadPoolExecutor(1) as thread:
        try:
            return thread.submit(build_and_measure).result()
        except Refused:
            raise
        except Exception as error:  # a description that makes no sense can fail in any way
            raise Refused(f"Keras cannot build it ({' '.join(str(error).split())!r:.150})") from None


def _measure(network: Any) -> list[Shape]:
    if network.input_shape != (None, *INPUT_SHAPE):
        raise Refused(f"its input is {network.input_shape!s:.60}, and must be {(None, *INPUT_SHAPE)}")
    shapes = [tuple(weight.shape) for weight in network.weights]
    check_weight_count(shapes)

    call = tf.function(lambda states: network(states), autograph=False)
    traced = call.get_concrete_function(tf.TensorSpec((STATES, *INPUT_SHAPE)))
    if getattr(traced.structured_outputs, "shape", None) != (STATES, *OUTPUT_SHAPE):
        raise Refused(f"its output is {network.output_shape!s:.60}, and must be two Q-values for each state")
    steps = traced.graph.get_operations()
    sizes = [output.shape.num_elements() for step in steps for output in step.outputs if output.dtype.is_floating]
    if None in sizes:
        raise Refused("the size of one of its layers cannot be known before it runs")
    values = [size // STATES for size in sizes]
    _check_limit(max(values), MOST_VALUES_IN_A_LAYER, "values in one layer")
    _check_limit(sum(values), MOST_VALUES, "values in its layers")
    _check_limit(sum(map(_multiplications, steps)) // STATES, MOST_MULTIPLICATIONS, "multiplications for a state")
    return shapes


def _multiplications(step: Any) -> int:
    if "Conv2" not in step.type:  # the limits on weights and values already bound the other layers
        return 0
    return step.outputs[0].shape.num_elements() * step.inputs[1].shape[:-1].num_elements()


def _check_limit(count: int, limit: int, what: str) -> None:
    if count > limit:
        raise Refused(f"it has {count:,} {what}, and the limit is {limit:,}")
