"""The weights that the original script and its forks wrote, with Keras 1 or 2, on Theano or TensorFlow."""

from collections.abc import Sequence

import h5py
import numpy as np

from qlab.safe_hdf5 import plain_array, plain_attribute, plain_member


def find_old_weights(file: h5py.File) -> tuple[list[h5py.Dataset], bool]:
    """The file's arrays in the order of its layers, still unread, and whether Theano made them."""
    root = plain_member(file, "model_weights") if "model_weights" in list(file) else file
    layers = [plain_member(root, name) for name in plain_attribute(root, "layer_names") or []]
    names = [(layer, name) for layer in layers for name in plain_attribute(layer, "weight_names") or []]
    # Keras 1 names no backend, but only TensorFlow ends the name of a weight with ":0".
    backend = plain_attribute(root, "backend")
    from_theano = backend == "theano" if backend else not any(name.endswith(":0") for _, name in names)
    return [plain_array(layer, name) for layer, name in names], from_theano


def convert_old_weights(
    arrays: Sequence[h5py.Dataset], shapes: Sequence[tuple[int, ...]], from_theano: bool
) -> list[np.ndarray] | None:
    """The weights in our layout, or None if they are not those of a network with these shapes."""
    found = [array.shape for array in arrays]
    channels_first = found == [(shape[3], shape[2], *shape[:2]) if len(shape) == 4 else shape for shape in shapes]
    if found != list(shapes) and not channels_first:
        return None

    weights = [array.astype(np.float32)[()] for array in arrays]
    for index in (0, 2, 4):
        if channels_first:
            weights[index] = weights[index].transpose(2, 3, 1, 0)
        if from_theano:  # it convolves, where TensorFlow correlates
            weights[index] = weights[index][::-1, ::-1]
    if channels_first:
        channels, (inputs, units) = shapes[4][-1], shapes[6]
        weights[6] = weights[6].reshape(channels, -1, units).swapaxes(0, 1).reshape(inputs, units)
    return weights
