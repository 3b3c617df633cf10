import gzip
import json
from pathlib import Path

import h5py
import numpy as np
import pytest
from helpers import SHIPPED, same, weights_in

import qlearn
from bench.common import measure_skill
from game.wrapped_flappy_bird import GameState
from qlab.evaluation import Tally, dethrones
from qlab.model_file import LAYERS, write_model

DESIGN = qlearn.Design(width=0.125, frames_per_action=3, pixel_scale=7.0, smooth=False, pooled=True, fade=0.5)


@pytest.fixture
def model():
    path = Path("ein Vögelchen 鳥.h5")
    write_model(path, DESIGN, [np.full(shape, 0.01, np.float32) for shape in DESIGN.weight_shapes()])
    return path


def test_a_model_file_says_how_to_play_it(model):
    agent = qlearn.load_agent(model)
    assert agent.design == DESIGN
    assert same(agent.network.get_weights(), weights_in(model))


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
    assert "holds no model.h5" in refusal("-m", "Run", "--model", ".")


def replace_bias(file, value=None, **options):
    del file["conv1/bias"]
    if options:
        file.create_dataset("conv1/bias", dtype="f4", **options)
    else:
        file["conv1/bias"] = value


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda file: file.attrs.update(format_version=2), "format version 2"),
        (lambda file: file.attrs.update(width=1e9), "--width must be"),
        (lambda file: file.attrs.pop("format"), "other network"),
        (lambda file: replace_bias(file, np.full(4, np.nan)), "not finite"),
        (lambda file: replace_bias(file, shape=(10**11,), chunks=(64,)), "other network"),
        (lambda file: replace_bias(file, h5py.ExternalLink("other.h5", "/bias")), "is a link"),
        (lambda file: replace_bias(file, shape=(4,), external=[("other.bin", 0, 16)]), "external storage"),
    ],
)
def test_damaged_models(refusal, model, damage, message):
    with h5py.File(model, "r+") as file:
        damage(file)
    assert message in refusal("-m", "Eval", "--model", model)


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
    """The stored network was trained with --frames-per-action 1, as the original's were."""
    source = Path(__file__).parent / "stored" / "every-frame.h5"
    weights = weights_in(source)
    weights[0] *= qlearn.load_agent(source).design.pixel_scale / scale
    full_size = [np.zeros(shape, np.float32) for shape in qlearn.Design().weight_shapes()]
    for index, (small, big) in enumerate(zip(weights, full_size, strict=True)):
        if index == 6:  # the dense kernel's rows are places times channels
            small, big = small.reshape(100, -1, small.shape[1]), big.reshape(100, -1, big.shape[1])
        big[tuple(map(slice, small.shape))] = small
    with h5py.File("old.h5", "w") as file:
        file.attrs.update(layer_names=np.array(LAYERS, "S"), backend="tensorflow")
        for layer, kernel, bias in zip(LAYERS, full_size[::2], full_size[1::2], strict=True):
            file[f"{layer}/kernel:0"], file[f"{layer}/bias:0"] = kernel, bias
            file[layer].attrs["weight_names"] = np.array(["kernel:0", "bias:0"], "S")

    _, output, errors = command("-m", "Eval", "--model", "old.h5", "--games", 8, "--cap", 10, "--json")
    assert f"Chose --old-frames {scale}-" in errors
    assert json.loads(output)["pipes"] > 30


def test_the_shipped_bird_flies_well():
    assert measure_skill(qlearn.load_agent(), pipes=700).skill >= 300


def test_eval_agrees_with_the_agent_on_full_pictures(command):
    _, output, _ = command("-m", "eval", "--games", 4, "--cap", 12, "--gap", 84, "--json")
    agent, scores = qlearn.load_agent(), []
    for seed in range(4):
        game, action, terminal = GameState(seed, gap=84), 0, False
        agent.reset()
        while not terminal and game.scene.score < 12:
            image, _, terminal = game.frame_step((1 - action, action))
            action = agent.act(image)
        scores.append(game.last_scene.score)
    result, deaths = json.loads(output), sum(score < 12 for score in scores)
    assert deaths > 0  # the narrow gap makes the scores tell games apart
    assert [result[key] for key in ("games", "scores", "pipes", "deaths")] == [4, scores, sum(scores), deaths]
    assert result["skill"] == sum(scores) / deaths


@pytest.mark.parametrize(
    ("deaths", "frames", "expected"),
    [(12, 10_000, False), (3, 10_000, True), (12, 80_000, True), (0, 500, False), (0, 10_000, True)],
)
def test_a_newer_network_needs_a_fair_test_and_no_clear_loss(deaths, frames, expected):
    assert dethrones(Tally(deaths=deaths, frames=frames), Tally(deaths=2, frames=10_000)) == expected


def test_a_short_test_is_enough_against_a_far_worse_network():
    assert dethrones(Tally(deaths=0, frames=1_000), Tally(deaths=100, frames=10_000))
