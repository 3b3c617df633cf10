"""Model files: plain HDF5 arrays and attributes. `docs/files.md` describes the format."""

from __future__ import annotations

import dataclasses
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

import h5py
import numpy as np

from qlab.errors import UserError
from qlab.files import check_version, new_hdf5
from qlab.old_models import convert_old_weights, find_old_weights
from qlab.options import field_names
from qlab.safe_hdf5 import Unsafe, plain_array, plain_attribute

if TYPE_CHECKING:
    from qlearn import Design

FORMAT, FORMAT_VERSION = "qlearn-model", 1
MODEL_NAME = "model.h5"
SHIPPED_MODEL = Path(__file__).resolve().parent.parent / MODEL_NAME
LAYERS = ("conv1", "conv2", "conv3", "dense", "q_values")
WEIGHT_NAMES = [f"{layer}/{part}" for layer in LAYERS for part in ("kernel", "bias")]


@dataclasses.dataclass(frozen=True)
class StoredModel:
    """What a model file holds. A file of the original script `is_old`, and does not say how to make its frames."""

    path: Path
    design: Design
    weights: list[np.ndarray]
    is_old: bool = False


def find_model(path: str | Path | None) -> Path:
    """The file that `--model` means: the given one, a run's, the working directory's or the shipped one."""
    if path is None:
        return Path(MODEL_NAME) if Path(MODEL_NAME).exists() else SHIPPED_MODEL
    path = Path(path)
    if path.is_dir():
        if not (path / MODEL_NAME).is_file():
            raise UserError(f"The folder {path} holds no {MODEL_NAME}. Name a model file, or the folder of one run.")
        return path / MODEL_NAME
    if not path.is_file():
        raise UserError(f"There is no model file {path}. Check the path, or make one with -m Train.")
    return path


def write_model(path: Path, design: Design, weights: Sequence[np.ndarray]) -> None:
    with new_hdf5(path, FORMAT, FORMAT_VERSION) as file:
        file.attrs.update(dataclasses.asdict(design))
        for name, array in zip(WEIGHT_NAMES, weights, strict=True):
            file[name] = array


def read_model(path: str | Path | None, design_type: type[Design]) -> StoredModel:
    """Read one of our models or one of the original script's, trusting nothing in it."""
    path = find_model(path)
    try:
        _check_beginning(path)
        with h5py.File(path, "r", locking=False) as file:
            model = _read_ours(path, file, design_type) or _read_old(path, file, design_type)
    except UserError:
        raise
    except Unsafe as error:
        raise UserError(f"{path} is refused: {error}. A model file must hold plain arrays of its own.") from None
    except PermissionError:
        raise UserError(f"{path} may not be read. Change its permissions.") from None
    except (OSError, KeyError, RuntimeError, TypeError, ValueError):  # h5py reports damage as any of these
        raise UserError(f"{path} is cut off or damaged. Download or copy it again.") from None
    if not all(np.isfinite(array).all() for array in model.weights):
        raise UserError(f"{path} has weights that are not finite: its training diverged. Use another model.")
    return model


def _check_beginning(path: Path) -> None:
    with open(path, "rb") as file:
        beginning = file.read(256).removeprefix(b"\xef\xbb\xbf")
    if not beginning:
        raise UserError(f"{path} is empty. Download or copy it again.")
    if beginning.startswith(b"version https://git-lfs"):
        raise UserError(f"{path} is a Git LFS pointer, not the model. Run `git lfs pull` where it came from.")
    if beginning.lstrip().startswith(b"<"):
        raise UserError(f"{path} is a web page, not the model. Download the raw file instead of its page.")
    if not h5py.is_hdf5(path):
        raise UserError(f"{path} is not an HDF5 file. Name a model.h5 that Train or the original script wrote.")


def _read_ours(path: Path, file: h5py.File, design_type: type[Design]) -> StoredModel | None:
    if plain_attribute(file, "format") != FORMAT:
        return None
    check_version(path, plain_attribute(file, "format_version"), FORMAT_VERSION)
    try:
        design = design_type(**{name: plain_attribute(file, name) for name in field_names(design_type)})
    except UserError as error:
        raise UserError(f"{path} is damaged, so copy it again. Its stored {error}") from None
    arrays = [plain_array(file, name) for name in WEIGHT_NAMES]
    if [array.shape for array in arrays] != design.weight_shapes():
        raise _other_network(path)
    return StoredModel(path, design, [array.astype(np.float32)[()] for array in arrays])


def _read_old(path: Path, file: h5py.File, design_type: type[Design]) -> StoredModel:
    arrays, from_theano = find_old_weights(file)
    design = dataclasses.replace(design_type(), frames_per_action=1, hide_ground=False, theano_padding=from_theano)
    weights = convert_old_weights(arrays, design.weight_shapes(), from_theano)
    if weights is None:
        raise _other_network(path)
    return StoredModel(path, design, weights, is_old=True)


def _other_network(path: Path) -> UserError:
    return UserError(
        f"{path} does not hold this network's weights: it is for some other network. "
        "Name a model.h5 that Train or the original script wrote."
    )
