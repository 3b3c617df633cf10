"""A model of ours that Keras has loaded and saved again. That drops our attributes, but keeps the network's name."""

import dataclasses
import re

import h5py

from qlab.storage.architecture import Refused, same_architecture
from qlab.storage.older.tutorial import TutorialNetwork
from qlab.storage.safe_hdf5 import plain_attribute, plain_member
from qlab.storage.stored_model import StoredModel
from qlab.vision import Vision

NAME = re.compile(r"\bqlearn_vision_([-.\w]+)")
EDITED = "edited"


def telling_name(model: StoredModel) -> str:
    """A name from which `vision_in_name` knows how to play the bare weights, or that they are not enough."""
    tutorial = TutorialNetwork.fitting([array.shape for array in model.weights])
    if tutorial is None or not same_architecture(tutorial.architecture(), model.architecture):
        return f"qlearn_vision_{EDITED}"
    return "qlearn_vision_" + "_".join(str(float(value)) for value in dataclasses.astuple(model.vision))


def vision_in_name(file: h5py.File) -> Vision | None:
    owner, attribute = (plain_member(file, "vars"), "name") if "vars" in list(file) else (file, "model_config")
    if not (found := NAME.search(str(plain_attribute(owner, attribute)))):
        return None
    if found[1] == EDITED:
        raise Refused("Keras saved it again, and of such a file only the tutorial's network can be played")
    values = zip(dataclasses.fields(Vision), found[1].split("_"), strict=True)
    return Vision(*(type(field.default)(float(value)) for field, value in values))  # type: ignore[misc]
