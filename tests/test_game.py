import gzip
import json
import random
import shutil
import subprocess
import sys
import zlib

import gymnasium
import numpy as np
import pytest
from gymnasium.utils.env_checker import check_env
from helpers import ROOT
from PIL import Image, ImageFilter

from assets.draw import Style, draw_art, random_style
from game.frames import reference_frame, shrink
from game.sprites import BACKGROUND, BIRDS, GROUND, OUR_ASSETS, PIPE, SIZES, Sprites, load_sprites
from game.wrapped_flappy_bird import ACTIONS, GameState

ENV = "game.env:FlappyBirdPixels-v0"


def clumsy_action(game):
    """Passes some pipes and crashes into others."""
    pipe = next(pipe for pipe in game.scene.pipes if pipe.x > 10)
    return ACTIONS[game.scene.bird_y > pipe.bottom - 38]


def assert_small_frames_are_right(assets, smooth=True, frames=260):
    full, small = GameState(3, assets), GameState(3, assets, observation="small", smooth=smooth)
    for index in range(frames):
        action = clumsy_action(full)
        picture, frame = full.frame_step(action)[0], small.frame_step(action)[0]
        if index % 3 == 0:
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
    assert_small_frames_are_right(tmp_path, frames=130)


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


@pytest.mark.parametrize("observation", ["full", "small"])
def test_the_environment_passes_check_env(observation, monkeypatch):
    monkeypatch.setenv("SDL_VIDEODRIVER", "dummy")
    check_env(gymnasium.make(ENV, observation=observation).unwrapped)


def test_the_environment_ends_on_the_crash_and_repeats_by_seed():
    env = gymnasium.make(ENV, render_mode="rgb_array")

    def episode():
        frames, terminated = [env.reset(seed=4)[0]], False
        while not terminated:
            frame, reward, terminated, truncated, _ = env.step(1)
            frames.append(frame)
        assert (reward, truncated) == (-1, False)
        return frames

    frames = episode()
    assert np.abs(frames[-1] - reference_frame(env.render().swapaxes(0, 1))).max() <= 1
    assert not np.array_equal(frames[-1], env.reset()[0])
    assert np.array_equal(frames, episode())


def test_a_time_limit_truncates():
    env = gymnasium.make(ENV, max_episode_steps=1)
    env.reset(seed=0)
    assert env.step(0)[2:4] == (False, True)
