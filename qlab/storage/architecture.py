"""A network's description, and what it may contain.

Keras imports and calls whatever a description names. So everything in one must be on a list here before Keras sees it.
"""

import json
import re
from typing import Any

# Keras's `class_name` and `config` as plain values, and `weights_by_layer`: for each layer that has weights, their
# places in `network.get_weights()`.
type Architecture = dict[str, Any]

LONGEST_DESCRIPTION = 500_000  # characters of JSON
MOST_LAYERS = 200  # a layer that is called twice counts twice
DEEPEST_NESTING = 4  # models within models

LAYERS = """
    InputLayer Dense Conv2D DepthwiseConv2D SeparableConv2D
    MaxPooling2D AveragePooling2D GlobalMaxPooling2D GlobalAveragePooling2D
    Flatten Reshape Permute ZeroPadding2D Cropping2D Rescaling Identity
    Activation ReLU LeakyReLU PReLU ELU Softmax
    BatchNormalization LayerNormalization GroupNormalization RMSNormalization UnitNormalization
    Dropout SpatialDropout2D AlphaDropout GaussianDropout GaussianNoise
    Add Subtract Multiply Average Maximum Minimum Concatenate Dot
"""
CLASSES = {
    "keras.src.models.functional": "Functional",
    "keras.layers": LAYERS,
    "keras.src.ops.numpy": """
        Add Subtract Multiply Divide TrueDivide Negative Abs Absolute Square Sqrt Power Exp Log Tanh Clip
        Maximum Minimum Mean Sum Max Min Amax Amin Std Var Concatenate Stack Split Reshape ExpandDims Squeeze GetItem
    """,
    "keras.src.ops.nn": "Relu Relu6 LeakyRelu Elu Selu Gelu Silu Sigmoid Softplus Softsign Softmax LogSoftmax",
    "keras.src.activations.activations": "ReLU Mish",
    "keras.ops": "function",  # as an activation; its name must be a listed word
    "keras.initializers": """
        Zeros Ones Constant Identity Orthogonal RandomNormal RandomUniform TruncatedNormal VarianceScaling
        GlorotNormal GlorotUniform HeNormal HeUniform LecunNormal LecunUniform
    """,
    "keras.regularizers": "L1 L2 L1L2 OrthogonalRegularizer",
    "keras.constraints": "MaxNorm MinMaxNorm NonNeg UnitNorm",
    "keras": "Sequential DTypePolicy",
    None: "__keras_tensor__ __slice__",  # the arguments of calls
}
ACTIVATIONS = """
    linear relu relu6 leaky_relu elu celu selu gelu silu swish mish tanh sigmoid exponential softmax softplus
    softsign squareplus hard_sigmoid hard_silu hard_swish hard_tanh hard_shrink soft_shrink tanh_shrink log_sigmoid
    log_softmax sparse_plus sparse_sigmoid sparsemax
"""
OTHER_WORDS = """
    float32 same valid channels_last fan_in fan_out fan_avg normal uniform truncated_normal untruncated_normal
    rows columns
"""
PLAIN_CLASSES = {(module, name) for module, names in CLASSES.items() for name in names.split()}
PLAIN_WORDS = {*ACTIVATIONS.split(), *OTHER_WORDS.split()}
NAME = re.compile(r"[^/\x00-\x1f]{1,200}")
# Anywhere else a layer would be built, but not counted.
PLACES = {"keras.layers": ["layers", "activation"], "keras.src.models.functional": ["layers"], "keras": ["layers"]}
NAMING_KEYS = {"name", "keras_history", "input_layers", "output_layers"}
OBJECT_KEYS = {"module", "class_name", "registered_name", "config", "build_config", "name", "inbound_nodes"}


class Refused(Exception):
    """A network that no model file may hold. The message continues a sentence: "... is refused: "."""


def parse_architecture(text: str) -> Architecture:
    """The architecture in some JSON, if it is made of plain Keras layers and no more than the limits allow."""
    if len(text) > LONGEST_DESCRIPTION:
        raise Refused(f"its description is longer than {LONGEST_DESCRIPTION:,} characters")
    architecture = json.loads(text)
    _check_object(keras_config(architecture), "the network")
    if architecture["class_name"] != "Functional":
        raise Refused("it is not a model of inputs and outputs")
    if _count_calls(architecture) > MOST_LAYERS:
        raise Refused(f"it has more than {MOST_LAYERS} layers")
    return architecture


def keras_config(architecture: Architecture) -> dict[str, Any]:
    return {key: value for key, value in architecture.items() if key != "weights_by_layer"}


def _check_object(entry: dict[str, Any], owner: str) -> None:
    module, kind, config = entry.get("module"), entry["class_name"], entry.get("config", {})
    if "inbound_nodes" in entry or module == "keras.layers":
        owner = f"its layer {entry.get('name') or config.get('name')!r:.60}"
    if (module, kind) not in PLAIN_CLASSES:
        what = f"the function {config!r:.60}" if kind == "function" else f"{kind!r:.60}"
        origin = f" from {module!r:.60}" if module not in (None, "builtins", "keras.layers") else ""
        raise Refused(f"{owner} uses {what}{origin}, which is not among the plain parts of Keras")
    if entry.get("registered_name") not in (None, config if kind == "function" else kind):
        raise Refused(f"{owner} uses the registered object {entry['registered_name']!r:.60}")
    if extra := entry.keys() - OBJECT_KEYS:
        raise Refused(f"{owner} has the entry {min(extra)!r:.60}")
    for call in entry.get("inbound_nodes", []):
        if not _has_tensor(call):  # Keras would compute such a call at once, whatever its size
            raise Refused(f"{owner} is called on something other than the output of a layer")
    for key in entry.keys() - {"module", "class_name", "registered_name"}:
        # A policy's "name" is a type of number, and so must be a listed word.
        _check_value(list(entry[key].values()) if (kind, key) == ("DTypePolicy", "config") else entry[key], key, owner)


def _check_value(value: Any, key: str, owner: str) -> None:
    match value:
        case {"class_name": _}:
            _check_object(value, owner)
            if key not in PLACES.get(value.get("module"), [key]) and value["class_name"] != "DTypePolicy":
                raise Refused(f"{owner} has a layer for its {key!r:.60}")
        case dict():
            for inner_key, inner in value.items():
                _check_value(inner, key if key in NAMING_KEYS else inner_key, owner)
        case list():
            for inner in value:
                _check_value(inner, key, owner)
        case str() if not (NAME.fullmatch(value) if key in NAMING_KEYS else value in PLAIN_WORDS):
            raise Refused(f"{owner} uses {value!r:.60}, which is not among the plain parts of Keras")


def _has_tensor(value: Any) -> bool:
    match value:
        case {"class_name": "__keras_tensor__"}:
            return True
        case {"args": args, "kwargs": kwargs}:
            return _has_tensor([args, *kwargs.values()])
    return isinstance(value, list) and any(map(_has_tensor, value))


def _count_calls(layer: dict[str, Any], depth: int = 0) -> int:
    if depth > DEEPEST_NESTING:
        raise Refused(f"its models lie more than {DEEPEST_NESTING} deep within each other")
    inside = sum(_count_calls(inner, depth + 1) for inner in layer["config"].get("layers", []))
    return max(len(layer.get("inbound_nodes", [])), 1) * max(inside, 1)


def same_architecture(one: Architecture, other: Architecture) -> bool:
    """Whether the same weights would compute the same in both."""
    return _agree(_essence(one, {}), _essence(other, {}))


def _essence(value: Any, places: dict[str, int]) -> Any:
    """A description without initialisers, and with the places of layers for their names."""
    match value:
        case {"layers": layers}:
            places = {layer["config"]["name"]: place for place, layer in enumerate(layers)}
        case {"keras_history": [name, call, output]}:
            return [places[name], call, output]
    if isinstance(value, dict):
        ignored = {*NAMING_KEYS, "build_config", "weights_by_layer", "seed"}
        kept = (key for key in value if key not in ignored and not key.endswith("_initializer"))
        return {key: _essence(value[key], places) for key in kept}
    return [_essence(inner, places) for inner in value] if isinstance(value, list) else value


def _agree(one: Any, other: Any) -> bool:
    """Options that only one side names are passed over, since each release of Keras adds some."""
    if isinstance(one, dict) and isinstance(other, dict):
        return all(_agree(one[key], other[key]) for key in one.keys() & other.keys())
    if isinstance(one, list) and isinstance(other, list):
        return len(one) == len(other) and all(map(_agree, one, other, strict=True))
    return bool(one == other)
