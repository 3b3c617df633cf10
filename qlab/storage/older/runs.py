"""Run folders and checkpoints of format 1, read as those of today."""

import json
import random
from typing import Any

import h5py
import numpy as np

from game.frames import FRAME_SIZE
from game.rules import DEATH_REWARD, FRAME_REWARD, PIPE_REWARD, Pipe, Scene
from qlab.protocols import State, Tree
from qlab.storage.safe_hdf5 import plain_array

WEIGHTS = 10  # a kernel and a bias for each of five layers
CONVOLUTION_KERNELS = (0, 2, 4)
# The settings that came later, at the values that change nothing.
LATER_SETTINGS = {"frame_reward": FRAME_REWARD, "pipe_reward": PIPE_REWARD, "death_reward": DEATH_REWARD}
LATER_SETTINGS |= {"near_miss": 0.0, "youth_frames": 0, "steep_gaps": 0.0}


def upgrade_plan(stored: dict[str, Any]) -> dict[str, Any]:
    settings = LATER_SETTINGS | stored["settings"]
    settings["learning_rate"] = settings.pop("adam_rate")
    settings["sky"] = stored["assets"] is not None  # the network saw whatever background the run's own art had
    return stored | {"settings": settings, "keeps_network": True}


def read_format_1_checkpoint(file: h5py.File, settings: dict[str, Any]) -> Tree:
    old = json.loads(plain_array(file, "state", "u")[()].tobytes())
    pixels = plain_array(file, "frames", "u")
    if pixels.shape[1:] != (FRAME_SIZE, FRAME_SIZE):
        raise ValueError("wrong shape")
    frames = [frame.copy() for frame in pixels[()]]

    def state(numbers: list[int]) -> State:
        return tuple(frames[number] for number in numbers)

    def player(stored: dict[str, Any]) -> Tree:
        trail = [
            (Scene(tuple(Pipe(*pipe) for pipe in pipes), *rest), state(numbers))
            for (pipes, *rest), numbers in stored["moments"]
        ]
        scene, now = trail[-1]
        pending: list[Tree] = []
        reward, discount = 0.0, 1.0
        for s_t, a_t, r_t in reversed(stored["pending"]):
            reward, discount = r_t + settings["discount"] * reward, discount * settings["discount"]
            pending.insert(0, (state(s_t), a_t, reward, now, discount))
        return stored["seed"], {"scene": scene, "random": stored["random"]}, now, pending, trail

    played = old["history"]["frames"]
    learner = {
        "variables": _variables(file, settings, old["updates"]),
        "counts": (played, old["updates"], played - old["learns_after"] + settings["observe_frames"]),
        "memory": [(state(s_t), a_t, r_t, state(s_t1), discount) for s_t, a_t, r_t, s_t1, discount in old["memory"]],
        "players": [player(stored) for stored in old["players"]],
        "random": random.Random(old["random"]["state"]["state"]).getstate(),
    }
    # No best network is named, so it is the one in model.h5, which may have won after this checkpoint was written.
    return {"history": old["history"], "metrics": old["metrics"], "learner": learner}


def _variables(file: h5py.File, settings: dict[str, Any], updates: int) -> Tree:
    def arrays(group: str) -> list[np.ndarray]:
        return [plain_array(file, f"{group}/{index}")[()] for index in range(len(file.get(group, ())))]

    network, means, squares = arrays("online"), arrays("means"), arrays("squares")
    if len(means) < WEIGHTS:  # the big dense kernel was frozen
        means.insert(6, np.zeros_like(network[6]))
        squares.insert(6, np.zeros_like(network[6]))
    by_muon = CONVOLUTION_KERNELS if settings["muon_rate"] else ()
    slots = [slot[index] for index in range(WEIGHTS) if index not in by_muon for slot in (means, squares)]
    adam = [np.array(updates), np.float32(settings["learning_rate"]), *slots]  # in the order of Keras's Adam
    return {"network": network, "target": arrays("target"), "optimiser": adam, "muon": [means[i] for i in by_muon]}
