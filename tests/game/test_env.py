import gymnasium
import numpy as np
import pytest
from gymnasium.utils.env_checker import check_env
from PIL import Image

from game.art import Style, draw_art
from game.frames import reference_frame
from game.sprites import BACKGROUND, SIZES, Sprites

ENV, STACKED = "game.env:FlappyBirdPixels-v0", "game.env:FlappyBirdStacked-v0"


@pytest.mark.parametrize(("name", "options"), [(ENV, {}), (ENV, {"observation": "full"}), (STACKED, {})])
def test_the_environment_passes_check_env(name, options, monkeypatch):
    monkeypatch.setenv("SDL_VIDEODRIVER", "dummy")
    check_env(gymnasium.make(name, **options).unwrapped)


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


@pytest.mark.parametrize(("smooth", "sky"), [(False, False), (True, True)])
def test_the_frame_of_the_crash_follows_the_options(smooth, sky):
    art = Sprites(draw_art(Style()) | {BACKGROUND: Image.new("RGB", SIZES[BACKGROUND], "teal")})
    env = gymnasium.make(ENV, assets=art, smooth=smooth, sky=sky)
    env.reset(seed=1)
    while not (step := env.step(1))[2]:
        pass
    assert np.abs(step[0] - reference_frame(art.draw(env.unwrapped.game.last_scene, sky), smooth)).max() <= 1


def test_a_video_of_longer_steps_has_fewer_pictures_a_second():
    assert [gymnasium.make(ENV, frames_per_action=n).metadata["render_fps"] for n in (3, 1)] == [10, 30]


def test_info_is_enough_to_write_a_baseline():
    env = gymnasium.make(ENV)
    _, info = env.reset(seed=0)
    for _ in range(150):
        _, _, bottom = next(pipe for pipe in info["pipes"] if pipe[0] + 52 > info["bird_x"])
        *_, info = env.step(int(info["bird_y"] + info["bird_speed"] > bottom - 28))
    assert info["score"] == 3


def test_the_stack_holds_the_last_four_frames_newest_first():
    stacked, single = gymnasium.make(STACKED, size=80), gymnasium.make(ENV, frames_per_action=2)
    first = single.reset(seed=1)[0]
    assert np.array_equal(stacked.reset(seed=1)[0], [first] * 4)
    frames = [single.step(1)[0] for _ in range(4)]
    assert np.array_equal([stacked.step(1)[0] for _ in range(4)][-1], frames[::-1])
    assert np.array_equal(stacked.reset(seed=1)[0], [first] * 4)


def test_the_stack_suits_the_defaults_of_stable_baselines():
    space = gymnasium.make(STACKED).observation_space
    assert space.shape[0] == 4
    assert min(space.shape[1:]) >= 36  # the least that its convolutions take
    assert space.sample().nbytes * 1_000_000 < 7e9  # each of its two buffers can be reserved on a laptop
