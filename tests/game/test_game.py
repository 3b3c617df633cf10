import dataclasses
import gzip
import json
import random
import shutil
import subprocess
import sys
import zlib

import numpy as np
import pytest
from helpers import ROOT
from PIL import Image, ImageFilter

import qlearn
from game.art import Style, draw_art, random_style
from game.frames import as_frame, reference_frame, shrink
from game.sprites import BACKGROUND, BIRDS, GROUND, OUR_ASSETS, PIPE, SIZES, Sprites, load_sprites
from game.wrapped_flappy_bird import ACTIONS, GameState

ENV = "game.env:FlappyBirdPixels-v0"


def clumsy_action(game):
    """Passes some pipes and crashes into others."""
    pipe = next(pipe for pipe in game.scene.pipes if pipe.x > 10)
    return ACTIONS[game.scene.bird_y > pipe.bottom - 38]


def assert_small_frames_are_right(assets, smooth=True, frames=160, sky=False):
    full, small = GameState(3, assets, sky=sky), GameState(3, assets, observation="small", smooth=smooth, sky=sky)
    for index in range(frames):
        action = clumsy_action(full)
        picture, frame = full.frame_step(action)[0], small.frame_step(action)[0]
        if index % 7 == 0:
            assert np.abs(frame - reference_frame(picture, smooth)).max() <= 1
            assert np.abs(shrink(picture, smooth) - reference_frame(picture, smooth)).max() <= 1


def test_every_frame_of_the_original_is_reproduced(original):
    for run in json.loads(gzip.decompress((original / "traces.json.gz").read_bytes())):
        game = GameState(run["seed"], original / "sprites")
        for action, *expected in zip(run["action"], run["reward"], run["terminal"], run["frame_crc32"], strict=True):
            image, reward, terminal = game.frame_step(ACTIONS[action])
            assert [reward, terminal, zlib.crc32(image.tobytes())] == expected


@pytest.mark.parametrize("smooth", [True, False])
def test_small_frames_with_our_art(smooth):
    assert_small_frames_are_right(None, smooth)


def test_small_frames_with_the_original_art(original):
    assert_small_frames_are_right(original / "sprites")


def test_small_frames_with_random_art():
    assert_small_frames_are_right(Sprites(draw_art(random_style(random.Random(1)))))


@pytest.mark.parametrize("oddity", ["background", "soft edges", "ground with holes", "P", "L", "LA", "RGB"])
def test_small_frames_with_art_as_editors_save_it(tmp_path, oddity):
    art = draw_art(Style())
    if oddity == "background":
        art[BACKGROUND] = Image.fromarray(np.random.default_rng(0).integers(0, 256, (512, 288, 3), np.uint8))
    elif oddity == "soft edges":
        art |= {name: art[name].filter(ImageFilter.GaussianBlur(2)) for name in (*BIRDS, PIPE)}
    elif oddity == "ground with holes":
        art[GROUND].putalpha(128)
    else:
        art = {name: picture.convert(oddity) for name, picture in art.items()}
    for name, picture in art.items():
        picture.save(tmp_path / name)
    assert_small_frames_are_right(tmp_path, frames=130, sky=True)


def test_games_side_by_side_do_not_share_a_generator():
    alone, first, second = (GameState(seed) for seed in (5, 5, 6))
    for _ in range(400):
        alone.blind_step(False)
    for _ in range(400):
        first.blind_step(False)
        second.blind_step(False)
        random.random()
    assert first.scene == alone.scene != second.scene


@pytest.mark.parametrize("action", [(1, 1), (0, 0), 1, (1, 0, 0), None, (0.5, 0.5)])
def test_a_wrong_action_is_refused(action):
    with pytest.raises(ValueError, match="to flap"):
        GameState().frame_step(action)


@pytest.mark.parametrize("observation", ["full", "small"])
def test_an_image_is_not_drawn_on_again(observation):
    game = GameState(1, observation=observation)
    image = game.frame_step(ACTIONS[0])[0]
    copy = image.copy()
    assert not np.array_equal(game.frame_step(ACTIONS[1])[0], copy)
    assert np.array_equal(image, copy)


def test_our_art_is_what_the_script_draws_and_no_easier():
    for name, picture in draw_art(Style()).items():
        # Releases of Pillow differ in a few pixels of an outline.
        assert np.mean(np.asarray(picture) != np.asarray(Image.open(OUR_ASSETS / name))) < 0.02
    sprites = load_sprites()
    for bird in sprites.birds:
        assert 584 <= bird.solid.sum() <= 610
        assert all(side.any() for side in (bird.solid[0], bird.solid[-1], bird.solid[:, 0], bird.solid[:, -1]))


def test_our_pipe_has_the_original_outline(original):
    assert np.array_equal(load_sprites().lower_pipe.solid, load_sprites(original / "sprites").lower_pipe.solid)


def test_bad_assets_are_named(tmp_path, refusal):
    for name in SIZES:
        shutil.copy(OUR_ASSETS / name, tmp_path)
    Image.new("RGB", (10, 10)).save(PIPE)
    assert "10 x 10" in refusal("-m", "Run", "--assets", tmp_path)
    (tmp_path / PIPE).write_text("no picture")
    assert "cannot be read" in refusal("-m", "Run", "--assets", tmp_path)
    (tmp_path / PIPE).unlink()
    assert f"lacks {PIPE}" in refusal("-m", "Train", "--assets", tmp_path)


def test_the_game_loads_neither_tensorflow_nor_pygame():
    code = (
        f"import gymnasium, sys; gymnasium.make('{ENV}').reset(); print({{'tensorflow', 'pygame'}} & {{*sys.modules}})"
    )
    assert subprocess.check_output([sys.executable, "-c", code], cwd=ROOT, text=True).strip() == "set()"


def test_an_undrawn_frame_has_an_image_only_at_a_death():
    game = GameState(1, observation="small")
    steps = [game.frame_step(ACTIONS[0], draw=False) for _ in range(40)]
    assert [image is not None for image, _, _ in steps] == [terminal for _, _, terminal in steps]
    assert any(terminal for _, _, terminal in steps)


def test_a_state_goes_through_json_and_gives_the_same_future():
    game, other = GameState(1), GameState(2)
    for _ in range(100):
        game.frame_step(clumsy_action(game), draw=False)
    other.set_state(json.loads(json.dumps(game.get_state())))
    for _ in range(300):
        action = clumsy_action(game)
        assert game.frame_step(action, draw=False)[1:] == other.frame_step(action, draw=False)[1:]
        assert game.scene == other.scene


@pytest.fixture
def sky_art(tmp_path):
    folder = shutil.copytree(OUR_ASSETS, tmp_path / "art")
    (folder / BACKGROUND).unlink()
    Image.new("RGB", SIZES[BACKGROUND], (80, 190, 200)).save(folder / "background-day.png")
    return folder


def test_the_sky_is_for_people_unless_it_is_asked_for(sky_art):
    game = GameState(1, sky_art)
    assert np.array_equal(game.observe(), GameState(1).observe())
    assert tuple(game.sprites.draw(game.scene)[0, 0]) == (80, 190, 200)
    assert np.array_equal(GameState(1, sky_art, sky=True).observe(), game.sprites.draw(game.scene))


def test_which_background_a_folder_has(sky_art):
    day = load_sprites(sky_art)
    shutil.copy(OUR_ASSETS / BACKGROUND, sky_art)
    black = load_sprites(sky_art)
    for path in sky_art.glob("background-*"):
        path.unlink()
    none = load_sprites(sky_art)
    assert [each.has_sky for each in (day, black, none)] == [True, False, False]
    assert day.digest != black.digest == none.digest == load_sprites().digest


def test_the_best_known_sprite_folder_shows_the_network_what_the_original_does(forks, original):
    theirs, originals = GameState(1, forks / "sourabhv-sprites"), GameState(1, original / "sprites")
    for _ in range(40):
        action = clumsy_action(theirs)
        picture, expected = theirs.frame_step(action)[0], originals.frame_step(action)[0]
    assert theirs.sprites.has_sky
    assert np.array_equal(picture.any(axis=2), expected.any(axis=2))


@pytest.mark.parametrize("observation", ["full", "small"])
@pytest.mark.parametrize(("smooth", "sky"), [(True, False), (False, False), (True, True), (False, True)])
def test_an_agent_sees_by_its_model_whatever_the_game_gives(sky_art, observation, smooth, sky):
    agent = qlearn.load_agent("shipped")
    agent.vision = dataclasses.replace(agent.vision, smooth=smooth, sky=sky, frames_per_action=1)
    games = [GameState(1, sky_art, observation=observation, sky=game_sky) for game_sky in (False, True)]
    for _ in range(30):
        images = [game.frame_step(clumsy_action(game))[0] for game in games]
    expected = reference_frame(games[0].sprites.draw(games[0].scene, sky), smooth)
    for image in images:
        agent.act(image)
        assert np.abs(agent.state[0] - expected).max() <= 1


@pytest.mark.parametrize("observation", ["full", "small"])
@pytest.mark.parametrize("white", [1, 255])
def test_an_agent_takes_floats(observation, white):
    image, agent = GameState(1, observation=observation).observe(), qlearn.load_agent("shipped")
    agent.act(image.astype(np.float32) / 255 * white)
    assert np.array_equal(agent.state[0], as_frame(image))


@pytest.mark.parametrize(
    ("image", "named"),
    [
        (np.zeros((512, 288, 3), np.uint8), "shape"),
        (None, "shape"),
        (np.full((80, 80), -0.5), "-0.5"),
        (np.full((80, 80), 300), "300"),
        (np.full((80, 80), np.nan), "nan"),
        (np.full((80, 80), "a"), "numbers"),
    ],
)
def test_what_is_no_image_is_refused_by_name(image, named):
    with pytest.raises(ValueError, match=named):
        as_frame(image)
