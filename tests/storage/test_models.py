import json
import subprocess
import sys
from pathlib import Path

import h5py
import numpy as np
import pytest
from helpers import SHIPPED, STORED, same

import qlearn
from qlab.backend import keras
from qlab.errors import UserError
from qlab.storage.models import capture, make_network, read_model, same_network, write_model
from qlab.vision import Vision

VISION = Vision(3, smooth=False, sky=True, threshold=9, fade=0.5, hide_ground=True, pixel_scale=7.0)
INPUTS = np.random.default_rng(0).random((3, 80, 80, 4), np.float32)


def network_with(head, **convolution):
    frames = keras.Input((80, 80, 4))
    return keras.Model(frames, head(keras.layers.Conv2D(4, 8, 8, **{"name": "conv"} | convolution)(frames)))


def plain(x):
    return keras.layers.Dense(2)(keras.layers.Flatten()(x))


def dueling(x):
    x = keras.activations.relu(keras.layers.Flatten()(x / 255))
    value, advantages = keras.layers.Dense(1)(x), keras.layers.Dense(2)(x)
    return value + advantages - keras.ops.mean(advantages, axis=1, keepdims=True)


def dueling_by_slices(x):
    both = keras.layers.Dense(3)(keras.layers.Flatten()(x))
    return both[:, :1] + (both[..., 1:] - keras.ops.max(both[:, 1:], axis=-1)[:, None])


def dueling_by_merging(x):
    layers = keras.layers
    x = layers.GlobalAveragePooling2D()(x)
    value, advantages = layers.Dense(1)(x), layers.Dense(2)(x)
    mean = layers.Average()([advantages[:, :1], advantages[:, 1:]])
    return layers.Subtract()([layers.Add()([layers.Concatenate()([value, value]), advantages]), mean])


def normalised(x):
    layers = keras.layers
    x = layers.PReLU()(layers.BatchNormalization()(x))
    x = layers.GroupNormalization(2)(layers.SpatialDropout2D(0.1)(x))
    x = layers.SeparableConv2D(4, 3, activation=layers.LeakyReLU(0.1))(x)
    options = {"kernel_regularizer": "l2", "kernel_constraint": "max_norm", "kernel_initializer": "he_normal"}
    x = layers.Conv2D(4, 3, dilation_rate=2, activation=keras.ops.relu, **options)(x)
    return plain(layers.Dropout(0.5)(layers.Activation("gelu")(layers.LayerNormalization()(x))))


def nested(x):
    """A model within the model keeps its weights in another order in the file than in `get_weights`."""
    block = keras.Sequential([keras.layers.BatchNormalization(), keras.layers.Conv2D(4, 1, activation="tanh")])
    return plain(block(block(x)))


def sequential():
    layers = keras.layers
    return keras.Sequential([keras.Input((80, 80, 4)), layers.AveragePooling2D(8), layers.Flatten(), layers.Dense(2)])


@pytest.fixture
def model():
    path = Path("ein Vögelchen 鳥.h5")
    write_model(path, capture(network_with(plain), VISION, 0.25))
    return path


def test_a_model_file_says_how_to_play_it(model):
    assert qlearn.load_agent(model).vision == VISION
    assert read_model(model).advantage == 0.25


def test_edited_networks_play_alike_here_and_in_plain_keras():
    heads = plain, dueling, dueling_by_slices, dueling_by_merging, normalised, nested
    random, expected = np.random.default_rng(1), []
    for number, network in enumerate([*map(network_with, heads), sequential()]):
        network.set_weights([random.uniform(0.01, 0.3, array.shape) for array in network.get_weights()])
        network.compile("adam", "mse")
        write_model(Path(f"{number}.h5"), captured := capture(network, VISION, 0))
        loaded = qlearn.load_agent(f"{number}.h5").network
        expected.append(network(INPUTS).numpy().tolist())
        assert loaded(INPUTS).numpy().tolist() == expected[-1]
        assert same(loaded.get_weights(), network.get_weights())
        assert same_network(capture(loaded, VISION, 0), captured)

    np.save("inputs.npy", INPUTS)
    program = f"""import keras, numpy
print([keras.models.load_model(f"{{n}}.h5")(numpy.load("inputs.npy")).numpy().tolist() for n in range({number + 1})])"""
    output = subprocess.run([sys.executable, "-I", "-c", program], capture_output=True, check=True).stdout
    np.testing.assert_allclose(json.loads(output), expected, rtol=1e-4)


def test_networks_are_the_same_apart_from_names_and_initialisers():
    def captured(head=plain, **convolution):
        return capture(network_with(head, **convolution), VISION, 0)

    assert same_network(captured(), captured(name="other", kernel_initializer="orthogonal"))
    assert not same_network(captured(), captured(activation="elu"))
    assert not same_network(captured(), captured(lambda x: plain(keras.layers.ReLU()(x))))
    assert not same_network(captured(lambda x: plain(x - x * 2)), captured(lambda x: plain(x * 2 - x)))


def own_layer(x):
    class Dense(keras.layers.Dense):
        pass

    return Dense(2)(keras.layers.Flatten()(x))


def own_activation(x):
    def swish(x):
        return x * 2

    return plain(keras.layers.Activation(swish, name="mine")(x))


@pytest.mark.parametrize(
    ("head", "message"),
    [
        (lambda x: plain(keras.layers.Lambda(lambda x: x, name="mine")(x)), "layer 'mine' uses 'Lambda'"),
        (lambda x: plain(keras.layers.Activation(lambda x: x, name="mine")(x)), "layer 'mine' uses '__lambda__'"),
        (own_activation, "layer 'mine' uses the function '.*swish'"),
        (own_layer, "uses 'Dense' from '.*test_models'"),
        (lambda x: keras.layers.Dense(3)(plain(x)), r"output is \(None, 3\)"),
    ],
)
def test_a_network_that_could_not_be_loaded_is_not_saved(head, message):
    with pytest.raises(UserError, match=message):
        capture(network_with(head), VISION, 0)


def change_layers(path, change):
    with h5py.File(path, "r+") as file:
        architecture = json.loads(file.attrs["model_config"])
        change(architecture["config"]["layers"])
        file.attrs["model_config"] = json.dumps(architecture)


def option(layer=1, **options):
    return lambda layers: layers[layer]["config"].update(options)


def call(**parts):
    return lambda layers: layers[1]["inbound_nodes"][0].update(parts)


def part(module, kind, config=None, **more):
    return {"module": module, "class_name": kind, "config": config or {}, **more}


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda layers: layers[1].update(class_name="Lambda"), "layer 'conv' uses 'Lambda'"),
        (lambda layers: layers[1].update(class_name="TFSMLayer"), "'TFSMLayer'"),
        (lambda layers: layers[1].update(module="this"), "from 'this'"),
        (lambda layers: layers[1].update(registered_name="mine>Conv2D"), "'mine>Conv2D'"),
        (lambda layers: layers[1].update(compile_config={}), "'compile_config'"),
        (lambda layers: layers[1].update(part("keras", "Sequential", {"layers": [part("this", "s")]})), "'this'"),
        (option(activation="print"), "'print'"),
        (option(activation=part("builtins", "function", "print")), "function 'print'"),
        (option(kernel_initializer=part("this", "Zeros")), "'this'"),
        (option(kernel_regularizer=part("keras.utils", "get_file")), "'get_file'"),
        (option(bias_constraint=part(None, "__lambda__")), "'__lambda__'"),
        (option(name=part(None, "__lambda__")), "'__lambda__'"),
        (option(dtype=part("keras", "DTypePolicy", {"name": "int8_from_float32"})), "'int8_from_float32'"),
        (call(kwargs={"mask": [part("this", "s")]}), "'this'"),
        (call(kwargs={"mask": part("keras.layers", "Dense", {"units": 10**9})}), "has a layer for its 'mask'"),
        (call(args=[[[1.0]]]), "is called on something other"),
        (lambda layers: layers.extend([layers[0]] * 200), "more than 200 layers"),
        (option(kernel_size=[1] * 200_000), "longer than 500,000"),
        (option(3, units=10**9), "weights, and the limit is 64,000,000"),
        (option(use_bias=False), "not those of the network"),
        (option(0, batch_shape=[None, 84, 84, 4]), "input is (None, 84, 84, 4)"),
        (option(padding="relu"), "Keras cannot build it"),
        (lambda layers: layers.append(None), "damaged"),
    ],
)
def test_descriptions_that_are_refused(refusal, model, change, message):
    change_layers(model, change)
    assert message in refusal("-m", "Eval", "--model", model)
    assert "this" not in sys.modules
    keras.layers.Dense(1)(keras.Input((1,)))  # Keras would now fill any variables that the refusal had left waiting


@pytest.mark.parametrize(
    ("padding", "filters", "kernel", "message"),
    [(10**5, 1, 1, "values in one layer"), (200, 4, 70, "multiplications")],
)
def test_few_weights_do_not_hide_a_huge_network(padding, filters, kernel, message):
    frames = keras.Input((80, 80, 4))
    x = keras.layers.Conv2D(filters, kernel)(keras.layers.ZeroPadding2D(padding)(frames))
    with pytest.raises(UserError, match=message):
        capture(keras.Model(frames, plain(keras.layers.GlobalMaxPooling2D()(x))), VISION, 0)


def test_a_layer_that_leads_nowhere_is_not_built(model):
    huge = {"build_config": {"input_shape": [None, 10**8]}, "name": "huge", "inbound_nodes": []}
    change_layers(model, lambda layers: layers.append(part("keras.layers", "Dense", {"units": 10**8}, **huge)))
    assert len(qlearn.load_agent(model).network.layers) == 4


def replace_bias(file, value=None, **options):
    name = "conv1/bias" if "conv1" in file else "model_weights/conv/1"
    del file[name]
    if options:
        file.create_dataset(name, dtype="f4", **options)
    else:
        file[name] = value


def biases(file):
    return file.get("conv1/bias", file.get("model_weights/conv/1")).shape


@pytest.mark.parametrize("version", [1, 2])
@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda file: file.attrs.update(format_version=3), "format version 3"),
        (lambda file: file.attrs.update(fade=1e9), "--fade must be"),
        (lambda file: file.attrs.pop("format"), ("other network", "saved it again")),
        (lambda file: replace_bias(file, np.full(biases(file), np.nan)), "not finite"),
        (lambda file: replace_bias(file, shape=(10**11,), chunks=(64,)), ("other network", "the limit is")),
        (lambda file: replace_bias(file, h5py.ExternalLink("other.h5", "/bias")), "is a link"),
        (lambda file: replace_bias(file, shape=(4,), external=[("other.bin", 0, 16)]), "external storage"),
    ],
)
def test_damaged_models(refusal, model, version, damage, message):
    if version == 1:
        (STORED / "run-format-1" / "model.h5").copy(model)
    with h5py.File(model, "r+") as file:
        damage(file)
    assert (message if isinstance(message, str) else message[version - 1]) in refusal("-m", "Eval", "--model", model)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"", "is empty"),
        (b"\n<!DOCTYPE html><html>", "web page"),
        (b"version https://git-lfs.github.com/spec/v1\n", "Git LFS"),
        (b"PK\x03\x04", "not an HDF5"),
        (SHIPPED.read_bytes()[:100_000], "cut off"),
    ],
    ids=range(5),
)
def test_files_that_are_no_model(refusal, content, message):
    Path("bad.h5").write_bytes(content)
    assert message in refusal("-m", "Eval", "--model", "bad.h5")


def test_missing_models(refusal):
    assert "no model file" in refusal("-m", "Run", "--model", "nothing.h5")
    assert "no model file" in refusal("-m", "Run", "--model", "long" * 100)
    assert "holds no model.h5" in refusal("-m", "Run", "--model", ".")


def test_reading_and_writing_need_no_tensorflow(model):
    program = f"""import pathlib, sys
sys.path.insert(0, {str(SHIPPED.parent)!a})
from qlab.commands.birds import choose_bird
from qlab.storage.models import write_model
write_model(pathlib.Path("copy.h5"), choose_bird({str(model)!a}).model)
assert not {{"tensorflow", "keras"}} & sys.modules.keys()"""
    subprocess.run([sys.executable, "-c", program], check=True)
    assert same(make_network(read_model("copy.h5")).get_weights(), read_model(model).weights)
