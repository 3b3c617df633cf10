import dataclasses
import gzip
import json
import shutil
import zipfile
from pathlib import Path

import h5py
import numpy as np
import pytest
from helpers import ROOT, STORED
from PIL import Image

import qlearn
from qlab.backend import keras
from qlab.storage.models import capture, make_network, read_model, same_network, write_model
from qlab.storage.older import foreign
from qlab.storage.older.tutorial import LAYERS
from qlab.vision import Vision

pytestmark = pytest.mark.filterwarnings("ignore:__array__ implementation")  # Keras's own, as it saves
STATES = np.random.default_rng(0).integers(0, 256, (3, 4, 80, 80), dtype=np.uint8)
INPUTS = STATES.transpose(0, 2, 3, 1).astype(np.float32) / 255
POOLED = STORED / "pooled-theano-format-1.h5"


@pytest.mark.parametrize(
    ("path", "released_q_values"),
    [
        (POOLED, [[2.319578, 1.383612], [2.901783, 1.142606], [2.460675, 1.645499]]),
        (STORED / "every-frame.h5", [[0.056222, 0.167830], [0.145778, -0.099198], [0.398594, 0.334117]]),
        (STORED / "run-format-1", [[0.617001, 0.495831], [0.575424, 0.744982], [0.541814, 0.541393]]),
    ],
)
def test_format_1_plays_as_it_did_and_can_be_written_as_format_2(path, released_q_values):
    write_model(Path("new.h5"), read_model(path))
    agent = qlearn.load_agent(path)
    for q_values in agent.q_values(STATES), keras.models.load_model("new.h5")(agent.inputs(STATES)):
        np.testing.assert_allclose(q_values, released_q_values, atol=1e-4)
    assert same_network(read_model(path), capture(agent.network, agent.vision, None))


def test_format_1_learns_from_its_run_what_it_did_not_record():
    def known(path):
        model = read_model(path)
        return model.advantage, model.vision.sky

    run, art = Path(shutil.copytree(STORED / "run-format-1", "run")), Path(shutil.copytree(ROOT / "assets", "art"))
    plan = json.loads((run / "settings.json").read_text())
    (run / "settings.json").write_text(json.dumps(plan | {"assets": str(art.resolve())}))
    assert known(run) == (0.5, False)
    (art / "background-black.png").unlink()
    Image.new("RGB", (288, 512), "skyblue").save(art / "background-black.png")
    assert known((run / "model.h5").copy(run / "model-when-stopped.h5")) == (0.5, True)
    assert known((run / "model.h5").copy("alone.h5")) == (None, False)


@pytest.mark.parametrize("whole_model", [False, True])
@pytest.mark.parametrize("name", ["keras1-theano", "keras1-tensorflow", "keras2-tensorflow"])
def test_old_models_give_their_old_q_values(original, name, whole_model):
    path = Path("old.h5")
    path.write_bytes(gzip.decompress((original / "weights" / f"{name}.h5.gz").read_bytes()))
    if whole_model:
        with h5py.File(path) as weights, h5py.File(path := Path("whole.h5"), "w") as whole:
            weights.copy(weights["/"], whole, "model_weights")
    states = np.load(original / "weights" / "states.npz")["states"].astype(np.float32) / 255
    expected = json.loads((original / "weights" / f"{name}.q.json").read_text())
    np.testing.assert_allclose(qlearn.load_agent(path, "1-sharp").network(states), expected, atol=1e-4)


@pytest.mark.parametrize("scale", [1, 255])
def test_the_scale_of_an_old_model_is_found_by_playing(command, scale):
    model = read_model(STORED / "every-frame.h5")  # trained with --frames-per-action 1, as the original's were
    model.weights[0] *= model.vision.pixel_scale / scale
    with h5py.File("old.h5", "w") as file:
        file.attrs.update(layer_names=np.array(LAYERS, "S"), backend="tensorflow")
        for layer, kernel, bias in zip(LAYERS, model.weights[::2], model.weights[1::2], strict=True):
            file[f"{layer}/kernel:0"], file[f"{layer}/bias:0"] = kernel, bias
            file[layer].attrs["weight_names"] = np.array(["kernel:0", "bias:0"], "S")

    _, output, errors = command("-m", "Eval", "--model", "old.h5", "--games", 8, "--cap", 10, "--json")
    assert f"Chose --old-frames {scale}-" in errors
    assert json.loads(output)["pipes"] > 30


def test_a_pooled_fork_flies_on_black_and_white_frames(command, forks, original):
    flags = "--model", forks / "deepgege.h5", "--assets", original / "sprites", "--games", 4, "--cap", 10, "--json"
    _, output, errors = command("-m", "Eval", *flags)
    assert "Chose --old-frames 255-binary" in errors
    assert json.loads(output)["pipes"] == 40


def tutorial(pooled=False, activation="relu"):
    layers = keras.layers
    stack = [keras.Input((80, 80, 4))]
    for size, stride in (8, 4), (4, 2), (3, 1):
        stack += [layers.Conv2D(4, size, stride, "same", activation=activation, name=f"size{size}")]
        stack += [layers.MaxPooling2D()] if pooled and size == 8 else []
    return keras.Sequential([*stack, layers.Flatten(), layers.Dense(8, activation="relu"), layers.Dense(2)])


def save(network, name):
    (network.save_weights if name.endswith(".weights.h5") else network.save)(name)


@pytest.mark.parametrize("pooled", [False, True])
@pytest.mark.parametrize("name", ["a.keras", "a.weights.h5", "a.h5"])
def test_files_of_keras_3_open(name, pooled):
    save(network := tutorial(pooled), name)
    assert np.array_equal(qlearn.load_agent(name, "1-sharp").network(INPUTS), network(INPUTS))


@pytest.mark.parametrize("name", ["a.keras", "a.weights.h5", "a.h5"])
def test_our_model_saved_again_by_keras_plays_as_before_or_not_at_all(refusal, name):
    vision = Vision(3, smooth=False, sky=True, threshold=9, fade=1e-5, hide_ground=True, pixel_scale=7.5)
    write_model(Path("ours.h5"), capture(network := tutorial(pooled=True), vision, 0.5))
    save(keras.models.load_model("ours.h5"), name)
    agent = qlearn.load_agent(name)
    assert agent.vision == vision
    assert np.array_equal(agent.network(INPUTS), network(INPUTS))

    write_model(Path("ours.h5"), capture(tutorial(activation="elu"), vision, 0.5))
    save(keras.models.load_model("ours.h5"), name)
    assert "Keras saved it again" in refusal("-m", "Eval", "--model", name)


def test_only_the_arrays_of_an_archive_are_read_and_only_if_they_are_few(refusal, monkeypatch):
    save(tutorial(), "a.weights.h5")
    with zipfile.ZipFile("a.keras", "w", zipfile.ZIP_DEFLATED) as archive:
        archive.write("a.weights.h5", "model.weights.h5")
        archive.writestr("config.json", json.dumps({"module": "this", "class_name": "Lambda", "config": {}}))
    make_network(read_model("a.keras"))

    content = Path("a.keras").read_bytes()
    Path("spoilt.keras").write_bytes(content[:500] + bytes(100) + content[600:])
    assert "damaged" in refusal("-m", "Eval", "--model", "spoilt.keras")
    monkeypatch.setattr(foreign, "LARGEST_UNPACKED", len(content))
    assert "unpacks to" in refusal("-m", "Eval", "--model", "a.keras")


def test_keras_3_weights_of_another_network_are_refused(refusal):
    network = tutorial()
    network.add(keras.layers.LeakyReLU())
    save(network, "a.weights.h5")
    assert "other network" in refusal("-m", "Eval", "--model", "a.weights.h5")


def test_a_style_of_frames_is_only_for_foreign_models(refusal):
    write_model(Path("ours.h5"), dataclasses.replace(read_model(POOLED), advantage=0))
    assert "Leave out --old-frames" in refusal("-m", "Eval", "--model", "ours.h5", "--old-frames", "1-sharp")
