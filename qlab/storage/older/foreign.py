"""The weights that other programs wrote: the original script and its forks, and Keras itself. Only arrays are read."""

import dataclasses
import io
import zipfile
from pathlib import Path

import h5py
import numpy as np

from qlab.storage.architecture import Refused
from qlab.storage.dry_run import MOST_WEIGHTS, check_weight_count
from qlab.storage.older.resaved import vision_in_name
from qlab.storage.older.tutorial import TutorialNetwork
from qlab.storage.safe_hdf5 import OtherNetwork, plain_array, plain_attribute, plain_member, read_floats
from qlab.storage.stored_model import StoredModel
from qlab.vision import Vision

ARCHIVED_WEIGHTS = "model.weights.h5"
LARGEST_UNPACKED = 3 * 4 * MOST_WEIGHTS  # bytes: Adam's two slots are stored beside each weight
KERAS_3_LAYERS = ("conv2d", "conv2d_1", "conv2d_2", "dense", "dense_1")  # by class and order, whatever their names
KERAS_3_WEIGHTLESS = ("input_layer", "max_pooling2d", "flatten", "activation", "re_lu", "dropout")
ORIGINAL_VISION = Vision(frames_per_action=1, smooth=True, sky=False, threshold=0, fade=1.0, hide_ground=False)


def is_keras_archive(path: Path) -> bool:
    if not zipfile.is_zipfile(path):
        return False
    with zipfile.ZipFile(path) as archive:
        return ARCHIVED_WEIGHTS in archive.namelist()


def unpack_weights(path: Path) -> io.BytesIO:
    """The HDF5 file within a `.keras` file."""
    with zipfile.ZipFile(path) as archive:
        member = archive.getinfo(ARCHIVED_WEIGHTS)
        if member.file_size > LARGEST_UNPACKED:
            raise Refused(f"it unpacks to {member.file_size:,} bytes, and the limit is {LARGEST_UNPACKED:,}")
        if member.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):  # zipfile cannot bound the others
            raise Refused("it is packed in a way that Keras does not use")
        with archive.open(member) as content:
            return io.BytesIO(content.read(member.file_size))


def read_foreign(path: Path, file: h5py.File) -> StoredModel:
    arrays, from_theano = (_keras_3_arrays(file), False) if "layers" in list(file) else _older_arrays(file)
    vision = vision_in_name(file)
    shapes = [array.shape for array in arrays]
    channels_last = TutorialNetwork.fitting(shapes)
    network = channels_last or TutorialNetwork.fitting([(*s[2:], s[1], s[0]) if len(s) == 4 else s for s in shapes])
    if network is None:
        raise OtherNetwork
    check_weight_count(shapes)
    weights = _in_our_layout(read_floats(arrays), channels_last is None, from_theano)
    architecture = dataclasses.replace(network, theano_padding=from_theano).architecture()
    return StoredModel(path, architecture, weights, vision or ORIGINAL_VISION, None, is_foreign=vision is None)


def _keras_3_arrays(file: h5py.File) -> list[h5py.Dataset]:
    layers = set(plain_member(file, "layers"))
    if {name for name in layers if not name.startswith(KERAS_3_WEIGHTLESS)} != set(KERAS_3_LAYERS):
        raise OtherNetwork
    return [plain_array(file, f"layers/{layer}/vars/{index}") for layer in KERAS_3_LAYERS for index in (0, 1)]


def _older_arrays(file: h5py.File) -> tuple[list[h5py.Dataset], bool]:
    """The arrays of Keras 1's and 2's layout in the order of its layers, and whether Theano made them."""
    root = plain_member(file, "model_weights") if "model_weights" in list(file) else file
    layers = [plain_member(root, name) for name in plain_attribute(root, "layer_names") or []]
    names = [(layer, name) for layer in layers for name in plain_attribute(layer, "weight_names") or []]
    # Keras 1 names no backend, but only TensorFlow ends the name of a weight with ":0".
    backend = plain_attribute(root, "backend")
    from_theano = backend == "theano" if backend else not any(name.endswith(":0") for _, name in names)
    return [plain_array(layer, name) for layer, name in names], from_theano


def _in_our_layout(weights: list[np.ndarray], channels_first: bool, from_theano: bool) -> list[np.ndarray]:
    for index in (0, 2, 4):
        if channels_first:
            weights[index] = weights[index].transpose(2, 3, 1, 0)
        if from_theano:  # it convolves, where TensorFlow correlates
            weights[index] = weights[index][::-1, ::-1]
    if channels_first:
        channels, (inputs, units) = len(weights[5]), weights[6].shape
        weights[6] = weights[6].reshape(channels, -1, units).swapaxes(0, 1).reshape(inputs, units)
    return weights
