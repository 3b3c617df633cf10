"""The tutorial's network. Files of format 1 and of other projects hold its weights without describing it."""

import dataclasses
import itertools
import math
from collections.abc import Sequence
from typing import Any

from qlab.storage.architecture import Architecture
from qlab.storage.dry_run import INPUT_SHAPE, OUTPUT_SHAPE, Shape

CONVOLUTIONS = ((8, 4), (4, 2), (3, 1))  # kernel size, stride
USUAL_WIDTHS = (32, 64, 64, 512)
LAYERS = ("conv1", "conv2", "conv3", "dense", "q_values")


@dataclasses.dataclass(frozen=True)
class TutorialNetwork:
    widths: Sequence[int]  # the filters of each convolution, and the hidden units
    pooled: bool  # after the first convolution
    theano_padding: bool = False

    @staticmethod
    def fitting(shapes: Sequence[Shape]) -> TutorialNetwork | None:
        """The one whose weights have these shapes, if there is one."""
        widths = [math.prod(bias) for bias in shapes[1:-2:2]]
        if len(widths) != len(USUAL_WIDTHS):
            return None
        both = TutorialNetwork(widths, pooled=False), TutorialNetwork(widths, pooled=True)
        return next((network for network in both if network.weight_shapes() == list(shapes)), None)

    def weight_shapes(self) -> list[Shape]:
        shapes: list[Shape] = []
        side, _, channels = INPUT_SHAPE
        side //= 2 if self.pooled else 1
        *all_filters, units = self.widths
        for filters, (size, stride) in zip(all_filters, CONVOLUTIONS, strict=True):
            shapes += [(size, size, channels, filters), (filters,)]
            channels, side = filters, math.ceil(side / stride)
        return [*shapes, (side * side * channels, units), (units,), (units, *OUTPUT_SHAPE), OUTPUT_SHAPE]

    def architecture(self) -> Architecture:
        layers = [_layer("InputLayer", "states", batch_shape=[None, *INPUT_SHAPE])]
        for name, filters, (size, stride) in zip(LAYERS, self.widths, CONVOLUTIONS, strict=False):
            if self.theano_padding:
                layers.append(_layer("ZeroPadding2D", f"pad_{name}", padding=[[size // 2, size // 2 + 1 - stride]] * 2))
            window = {"kernel_size": [size] * 2, "strides": [stride] * 2, "dilation_rate": [1, 1]}
            padding = "valid" if self.theano_padding else "same"
            layers.append(_layer("Conv2D", name, filters=filters, **window, padding=padding, activation="relu"))
            if self.pooled and name == LAYERS[0]:
                layers.append(_layer("MaxPooling2D", "pool", pool_size=[2, 2], strides=[2, 2]))
        layers += [
            _layer("Flatten", "flatten"),
            _layer("Dense", LAYERS[-2], units=self.widths[-1], activation="relu"),
            _layer("Dense", LAYERS[-1], units=OUTPUT_SHAPE[0], activation="linear"),
        ]
        for before, layer in itertools.pairwise(layers):
            tensor = {"shape": [], "dtype": "float32", "keras_history": [before["name"], 0, 0]}  # Keras finds the shape
            layer["inbound_nodes"] = [{"args": [{"class_name": "__keras_tensor__", "config": tensor}], "kwargs": {}}]
        ends = {"input_layers": [layers[0]["name"], 0, 0], "output_layers": [layers[-1]["name"], 0, 0]}
        return {
            "module": "keras.src.models.functional",
            "class_name": "Functional",
            "config": {"name": "tutorial", "trainable": True, "layers": layers, **ends},
            "weights_by_layer": {name: [2 * index, 2 * index + 1] for index, name in enumerate(LAYERS)},
        }


def _layer(kind: str, name: str, **options: Any) -> dict[str, Any]:
    config = {"name": name, **options}
    return {"module": "keras.layers", "class_name": kind, "config": config, "name": name, "inbound_nodes": []}
