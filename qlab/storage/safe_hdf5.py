"""Reading a stranger's HDF5 file without being led to any other file, or to a plug-in."""

from collections.abc import Iterable
from typing import Any

import h5py
import numpy as np

BUILT_IN_FILTERS = {h5py.h5z.FILTER_DEFLATE, h5py.h5z.FILTER_SHUFFLE, h5py.h5z.FILTER_FLETCHER32, h5py.h5z.FILTER_LZF}
LONGEST_ATTRIBUTE = 1000


class Unsafe(Exception):
    """The file asks for something that a model has no need of."""


class OtherNetwork(Exception):
    """The file's arrays are not the weights of the network that it is taken for."""


def plain_member(group: h5py.Group, path: str) -> Any:
    """The group or array at `path`, reached without following a link."""
    member = group
    for name in path.split("/"):
        link = member.get(name, getlink=True)
        if isinstance(link, h5py.SoftLink | h5py.ExternalLink):
            raise Unsafe(f"{path!r:.80} is a link")
        member = member[name]
    return member


def plain_array(group: h5py.Group, path: str, kind: str = "f") -> h5py.Dataset:
    """An array of floats, or of another NumPy `kind`, that is stored in this very file. Its data is not read yet."""
    array = plain_member(group, path) if isinstance(group, h5py.Group) else None
    if not isinstance(array, h5py.Dataset) or array.dtype.kind != kind:
        raise Unsafe(f"{path!r:.80} is not an array of the right kind of number")
    if array.is_virtual or array.external:
        raise Unsafe(f"{path!r:.80} keeps its data in external storage")
    storage = array.id.get_create_plist()
    if any(storage.get_filter(index)[0] not in BUILT_IN_FILTERS for index in range(storage.get_nfilters())):
        raise Unsafe(f"{path!r:.80} needs a plug-in")
    if array.chunks and np.prod(array.chunks, dtype=float) > max(array.size, 2**20):
        raise Unsafe(f"{path!r:.80} is stored in chunks larger than itself")
    return array


def plain_attribute(owner: h5py.Group, name: str) -> Any:
    """An attribute as a Python number, string or list of those; None if it is absent."""
    if name not in owner.attrs:
        return None
    if np.prod(owner.attrs.get_id(name).shape or (), dtype=float) > LONGEST_ATTRIBUTE:
        raise Unsafe(f"its attribute {name} is too long")
    value = np.asarray(owner.attrs[name])
    return (value.astype(str) if value.dtype.kind in "SO" else value).tolist()


def read_floats(arrays: Iterable[h5py.Dataset]) -> list[np.ndarray]:
    """Read arrays whose sizes have been checked."""
    return [np.asarray(array.astype(np.float32)[()]) for array in arrays]
