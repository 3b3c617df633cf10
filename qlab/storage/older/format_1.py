"""Models of format 1: the weights of the tutorial's network, with a few attributes for its shape and its frames."""

import dataclasses
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import h5py
import numpy as np

from game.sprites import AssetError, load_sprites
from qlab.errors import UserError
from qlab.options import check_number, field_names
from qlab.storage.older.tutorial import LAYERS, USUAL_WIDTHS, TutorialNetwork
from qlab.storage.run_folder import read_plan, run_of
from qlab.storage.safe_hdf5 import OtherNetwork, plain_array, plain_attribute, read_floats
from qlab.storage.stored_model import StoredModel
from qlab.vision import Vision

DESIGN_FIELDS = ["width", "pooled", "theano_padding", *(name for name in field_names(Vision) if name != "sky")]


def format_1_model(settings: Mapping[str, Any], weights: Sequence[np.ndarray]) -> StoredModel:
    """The model of format 1's `DESIGN_FIELDS`. `sky` and `advantage` are taken too, where the settings have them."""
    vision = Vision.within({"sky": False, **settings})
    return StoredModel(Path(), _network(settings).architecture(), list(weights), vision, settings.get("advantage"))


def read_format_1(path: Path, file: h5py.File) -> StoredModel:
    design = {name: plain_attribute(file, name) for name in DESIGN_FIELDS}
    arrays = [plain_array(file, f"{layer}/{part}") for layer in LAYERS for part in ("kernel", "bias")]
    if [array.shape for array in arrays] != _network(design).weight_shapes():
        raise OtherNetwork
    model = format_1_model(design | _known_to_its_run(path), read_floats(arrays))
    return dataclasses.replace(model, path=path, is_format_1=True)


def _saw_sky(assets: str | None) -> bool:
    """Format 1 showed the network whatever background its art had."""
    try:
        return assets is not None and load_sprites(assets).has_sky
    except AssetError:
        return True  # the art has moved; once it is named again, seeing its background is right even if that is black


def _network(design: Mapping[str, Any]) -> TutorialNetwork:
    width = check_number("width", design["width"], float, 1 / 32, 4)
    pooled, theano_padding = (check_number(name, design[name], bool, 0, 1) for name in ("pooled", "theano_padding"))
    return TutorialNetwork([round(usual * width) for usual in USUAL_WIDTHS], pooled, theano_padding)


def _known_to_its_run(path: Path) -> dict[str, Any]:
    if (folder := run_of(path)) is None:
        return {}
    try:
        plan = read_plan(folder)
        advantage = check_number("advantage", plan.settings.get("advantage"), float, 0, 1)
    except UserError:  # the model is whole without its run
        return {}
    return {"advantage": advantage, "sky": _saw_sky(plan.assets)}
