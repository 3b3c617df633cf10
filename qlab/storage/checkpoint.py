"""Checkpoints: any tree of arrays and plain values, as HDF5. `docs/files.md` describes the format."""

import itertools
import json
from collections import deque
from pathlib import Path
from typing import Any

import h5py
import numpy as np

from game.rules import Pipe, Scene
from qlab.errors import UserError
from qlab.protocols import Tree
from qlab.storage.files import check_version, new_hdf5
from qlab.storage.older.runs import read_format_1_checkpoint
from qlab.storage.run_folder import CHECKPOINT_NAME, Plan
from qlab.storage.safe_hdf5 import Unsafe, plain_array, plain_attribute

FORMAT, FORMAT_VERSION = "qlearn-checkpoint", 2
PER_CHUNK = 64  # arrays of one shape; so many are frames, which are mostly black and worth compressing


def write_checkpoint(folder: Path, tree: Tree) -> None:
    piles: dict[tuple[Any, ...], tuple[int, list[np.ndarray]]] = {}  # by shape and type
    places: dict[int, dict[str, tuple[int, int]]] = {}  # states share their frames in the file as they do in memory

    def encode(node: Tree) -> Any:
        match node:
            case np.ndarray():
                if id(node) not in places:
                    number, pile = piles.setdefault((node.shape, node.dtype), (len(piles), []))
                    places[id(node)] = {"array": (number, len(pile))}
                    pile.append(node)
                return places[id(node)]
            case Scene():
                return {"scene": node}
            case list() | tuple() | deque():
                return [encode(each) for each in node]
            case dict():
                return {"dict": {name: encode(each) for name, each in node.items()}}
            case np.generic():
                return node.item()
        return node

    text = json.dumps(encode(tree), separators=(",", ":"))
    with new_hdf5(folder / CHECKPOINT_NAME, FORMAT, FORMAT_VERSION) as file:
        file.attrs["kinds"] = "".join(dtype.kind for _, dtype in piles)
        file.create_dataset("tree", data=np.frombuffer(text.encode(), np.uint8), compression="lzf")
        for (shape, dtype), (number, pile) in piles.items():
            packing = {"chunks": (PER_CHUNK, *shape), "compression": "lzf"} if len(pile) >= PER_CHUNK else {}
            stored = file.create_dataset(f"arrays/{number}", (len(pile), *shape), dtype, **packing)
            for index, chunk in enumerate(itertools.batched(pile, PER_CHUNK, strict=False)):
                stored[index * PER_CHUNK : (index + 1) * PER_CHUNK] = np.array(chunk)


def read_checkpoint(folder: Path, plan: Plan) -> Tree:
    """The tree, with each sequence in it as a tuple."""
    try:
        with h5py.File(path := folder / CHECKPOINT_NAME, "r", locking=False) as file:
            check_version(path, version := plain_attribute(file, "format_version"), FORMAT_VERSION)
            return read_format_1_checkpoint(file, plan.settings) if version == 1 else _read_tree(file)
    except UserError:
        raise
    except Unsafe, OSError, LookupError, RuntimeError, TypeError, ValueError, MemoryError:
        raise damaged(folder) from None


def damaged(folder: Path) -> UserError:
    return UserError(
        f"{folder / CHECKPOINT_NAME} is damaged or cannot be read. Move it away, and --resume goes on from the run's "
        "latest network."
    )


def _read_tree(file: h5py.File) -> Tree:
    kinds = plain_attribute(file, "kinds")
    if not set(kinds) <= set("fiub"):
        raise ValueError("not numbers")
    piles = [_read_pile(plain_array(file, f"arrays/{number}", kind)) for number, kind in enumerate(kinds)]

    def decode(node: Any) -> Tree:
        match node:
            case list():
                return tuple(map(decode, node))
            case {"array": [number, index]}:
                return piles[number][index]
            case {"scene": [pipes, *rest]}:
                return Scene(tuple(Pipe(*pipe) for pipe in pipes), *rest)
            case {"dict": dict(members)}:
                return {name: decode(each) for name, each in members.items()}
        return node

    return decode(json.loads(plain_array(file, "tree", "u")[()].tobytes()))


def _read_pile(stored: h5py.Dataset) -> list[np.ndarray]:
    """Copies, since one view would keep its whole chunk alive."""
    return [np.array(each) for start in range(0, len(stored), PER_CHUNK) for each in stored[start : start + PER_CHUNK]]
