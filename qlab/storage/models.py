"""Model files: Keras's whole-model HDF5 layout, and our attributes. `docs/files.md` describes the format."""

import dataclasses
import json
import warnings
import zipfile
import zlib
from pathlib import Path
from typing import Any

import h5py
import numpy as np

from qlab.backend import keras
from qlab.errors import UserError
from qlab.options import check_number, field_names
from qlab.storage.architecture import Architecture, Refused, parse_architecture, same_architecture
from qlab.storage.dry_run import check_weight_count, checked_config
from qlab.storage.files import check_version, new_hdf5
from qlab.storage.older.foreign import is_keras_archive, read_foreign, unpack_weights
from qlab.storage.older.format_1 import read_format_1
from qlab.storage.older.resaved import telling_name
from qlab.storage.run_folder import MODEL_NAME, PLAN_NAME
from qlab.storage.safe_hdf5 import OtherNetwork, Unsafe, plain_array, plain_attribute, read_floats
from qlab.storage.stored_model import StoredModel
from qlab.vision import Vision

FORMAT, FORMAT_VERSION = "qlearn-model", 2
# What h5py, zipfile and json raise on a damaged file, and what a description of the wrong form leads to.
DAMAGE = OSError, EOFError, LookupError, RuntimeError, TypeError, ValueError, AttributeError, zipfile.error, zlib.error
ELLIPSIS = {"class_name": "__ellipsis__", "config": {}}
WHOLE_AXIS = {"class_name": "__slice__", "config": {"start": None, "stop": None, "step": None}}


def capture(network: Any, vision: Vision, advantage: float | None) -> StoredModel:
    """A copy of a live network, if it is one that a model file may hold."""
    weights = network.get_weights()
    try:
        architecture = parse_architecture(json.dumps(_describe(network)))
        checked_config(architecture, weights)
    except Refused as error:
        raise UserError(
            f"This network cannot be saved: {error}. Change it; docs/files.md lists what a model may hold."
        ) from None
    return StoredModel(Path(), architecture, weights, vision, advantage)


def _describe(network: Any) -> Architecture:
    if type(network) is keras.Sequential and network.built:  # `load_model` would leave a Sequential unbuilt
        network = keras.Model(network.inputs[0], network.outputs[0])
    try:
        with warnings.catch_warnings(action="ignore"):  # about lambdas, which are about to be refused
            text = json.dumps(keras.saving.serialize_keras_object(network))
    except (NotImplementedError, TypeError) as error:
        raise Refused(f"Keras cannot describe it ({' '.join(str(error).split())!r:.150})") from None
    description = json.loads(text, object_hook=_tidy)
    places = {id(weight): place for place, weight in enumerate(network.weights)}
    description["weights_by_layer"] = {  # in the order in which Keras's loader expects them
        layer.name: [places[id(weight)] for weight in layer.trainable_weights + layer.non_trainable_weights]
        for layer in network.layers
        if layer.weights
    }
    return description


def _tidy(entry: dict[str, Any]) -> dict[str, Any]:
    """Leave out how a model was compiled, and spell out `x[..., 1:]`, since `load_model` cannot read an ellipsis."""
    match entry:
        case {"args": [{"config": {"shape": shape}}, list(index)]} if ELLIPSIS in index:
            place, indexed_axes = index.index(ELLIPSIS), len(index) - index.count(None) - 1
            index[place : place + 1] = [WHOLE_AXIS] * (len(shape) - indexed_axes)
    return {key: value for key, value in entry.items() if key != "compile_config"}


def make_network(model: StoredModel) -> Any:
    """The Keras model, with its weights."""
    try:
        config = checked_config(model.architecture, model.weights)
    except Refused as error:
        raise _refusal(model.path, error) from None
    network = keras.saving.deserialize_keras_object(config, safe_mode=True)
    network.set_weights(model.weights)
    return network


def same_network(one: StoredModel, other: StoredModel) -> bool:
    """Whether two models have the same layers, whatever their names, initialisers and weights."""
    same_shapes = [array.shape for array in one.weights] == [array.shape for array in other.weights]
    return same_shapes and same_architecture(one.architecture, other.architecture)


def write_model(path: Path, model: StoredModel) -> None:
    architecture = model.architecture | {"config": model.architecture["config"] | {"name": telling_name(model)}}
    with new_hdf5(path, FORMAT, FORMAT_VERSION) as file:
        file.attrs.update(dataclasses.asdict(model.vision), model_config=json.dumps(architecture))
        if model.advantage is not None:
            file.attrs["advantage"] = model.advantage
        layers = file.create_group("model_weights")
        layers.attrs.update(layer_names=list(architecture["weights_by_layer"]), backend="tensorflow", keras_version="3")
        for name, places in architecture["weights_by_layer"].items():
            layer = layers.create_group(name)
            layer.attrs["weight_names"] = [str(place) for place in places]
            for place in places:
                layer[str(place)] = model.weights[place]


def find_model(path: Path) -> Path:
    """The file itself, or the model of a run's folder."""
    try:
        if path.is_dir() and (path / MODEL_NAME).is_file():
            return path / MODEL_NAME
        if path.is_file():
            return path
        path.stat()
    except PermissionError:
        raise _unreadable(path) from None
    except OSError, ValueError:
        raise UserError(f"There is no model file {path}. Check the path, or make one with -m Train.") from None
    if (path / PLAN_NAME).is_file():
        raise learned_nothing(path)
    what = f"The folder {path} holds no {MODEL_NAME}" if path.is_dir() else f"{path} is not a file"
    raise UserError(f"{what}. Name a model file, or the folder of one run.")


def learned_nothing(run: Path) -> UserError:
    return UserError(f"The run in {run} has learned nothing yet. Go on with it: -m Train --resume --dir {run}")


def read_model(path: str | Path) -> StoredModel:
    """Read a model of any format that we know, trusting nothing in it."""
    path = find_model(Path(path))
    try:
        with _open(path) as file:
            model = _read_ours(path, file) if plain_attribute(file, "format") == FORMAT else read_foreign(path, file)
    except UserError:
        raise
    except Refused as error:
        raise _refusal(path, error) from None
    except Unsafe as error:
        raise UserError(f"{path} is refused: {error}. A model file must hold plain arrays of its own.") from None
    except OtherNetwork:
        raise UserError(
            f"{path} does not hold this network's weights: it is for some other network. "
            "Name a model.h5 that Train or the original script wrote."
        ) from None
    except PermissionError:
        raise _unreadable(path) from None
    except DAMAGE:
        raise UserError(f"{path} is cut off or damaged. Download or copy it again.") from None
    if not all(np.isfinite(array).all() for array in model.weights):
        raise UserError(f"{path} has weights that are not finite: its training diverged. Use another model.")
    return model


def _open(path: Path) -> h5py.File:
    with open(path, "rb") as file:
        beginning = file.read(256).removeprefix(b"\xef\xbb\xbf")
    if not beginning:
        raise UserError(f"{path} is empty. Download or copy it again.")
    if beginning.startswith(b"version https://git-lfs"):
        raise UserError(f"{path} is a Git LFS pointer, not the model. Run `git lfs pull` where it came from.")
    if beginning.lstrip().startswith(b"<"):
        raise UserError(f"{path} is a web page, not the model. Download the raw file instead of its page.")
    if beginning.startswith(b"PK") and is_keras_archive(path):
        return h5py.File(unpack_weights(path), "r")
    if not h5py.is_hdf5(path):
        raise UserError(f"{path} is not an HDF5 file, nor a whole .keras file. Name a model that Train or Keras wrote.")
    return h5py.File(path, "r", locking=False)


def _read_ours(path: Path, file: h5py.File) -> StoredModel:
    check_version(path, version := plain_attribute(file, "format_version"), FORMAT_VERSION)
    try:
        return read_format_1(path, file) if version == 1 else _read_format_2(path, file)
    except UserError as error:
        raise UserError(f"{path} is damaged, so copy it again. Its stored {error}") from None


def _read_format_2(path: Path, file: h5py.File) -> StoredModel:
    vision = Vision(**{name: plain_attribute(file, name) for name in field_names(Vision)})
    if (advantage := plain_attribute(file, "advantage")) is not None:
        advantage = check_number("advantage", advantage, float, 0, 1)
    architecture = parse_architecture(plain_attribute(file, "model_config"))
    by_place = {
        place: plain_array(file, f"model_weights/{name}/{place}")
        for name, places in architecture["weights_by_layer"].items()
        for place in places
    }
    arrays = [by_place[place] for place in range(len(by_place))]
    check_weight_count(array.shape for array in arrays)
    return StoredModel(path, architecture, read_floats(arrays), vision, advantage)


def _refusal(path: Path, error: Refused) -> UserError:
    return UserError(f"{path} is refused: {error}. Use another model; docs/files.md lists what one may hold.")


def _unreadable(path: Path) -> UserError:
    return UserError(f"{path} may not be read. Change its permissions.")
