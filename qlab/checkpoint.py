"""Checkpoints: all that a run needs to go on, as plain HDF5 arrays. `docs/files.md` describes the format."""

from __future__ import annotations

import json
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any

import h5py
import numpy as np

from game.frames import FRAME_SIZE
from game.rules import Pipe, Scene
from qlab.algorithm import Algorithm
from qlab.errors import UserError
from qlab.evaluation import Tally
from qlab.files import check_version, new_hdf5
from qlab.metrics import Metrics
from qlab.safe_hdf5 import Unsafe, plain_array, plain_attribute

if TYPE_CHECKING:
    from qlearn import Learner, Player, State

FORMAT, FORMAT_VERSION = "qlearn-checkpoint", 1
FRAMES_PER_CHUNK = 64


@dataclass
class History:
    """What a run has done, besides changing the learner."""

    best_weights: list[np.ndarray]
    best_test: Tally | None = None
    metrics: Metrics = field(default_factory=Metrics)
    frames: int = 0
    tested_at: int = 0
    seconds: float = 0.0  # of all commands
    training_seconds: float = 0.0  # the same without their start-up
    reached_budget: list[float | None] | None = None  # frames and seconds, if the run has come to that end


PLAIN_HISTORY = ("frames", "tested_at", "seconds", "training_seconds", "reached_budget")


def save_checkpoint(path: Path, learner: Learner, history: History, with_memory: bool) -> None:
    frames: dict[int, tuple[int, np.ndarray]] = {}

    def number(state: State) -> list[int]:
        """States share their frames in the file as they do in memory."""
        return [frames.setdefault(id(frame), (len(frames), frame))[0] for frame in state]

    memory = learner.memory.transitions if with_memory else ()
    state = {
        "history": {name: getattr(history, name) for name in PLAIN_HISTORY},
        "best_test": history.best_test and asdict(history.best_test) | {"scores": {}},
        "metrics": vars(history.metrics),
        "updates": learner.updates,
        "learns_after": learner.learns_after if with_memory else learner.frames + learner.settings.observe_frames,
        "random": learner.random.bit_generator.state,
        "memory": [(number(s_t), a_t, reward, number(s_tn), discount) for s_t, a_t, reward, s_tn, discount in memory],
        "transitions_added": learner.memory.added,
        "priorities": learner.memory.priorities[: len(memory)].tolist(),
        "players": [
            {
                "seed": player.seed,
                "decisions": player.decisions,
                "random": player.game.rules.random.getstate(),
                "moments": [
                    (scene, number(state)) for scene, state in [*player.trail, (player.game.scene, player.state)]
                ],
                "pending": [(number(state), *rest) for state, *rest in player.pending],
            }
            for player in learner.players
        ],
    }
    with new_hdf5(path, FORMAT, FORMAT_VERSION) as file:
        file.create_dataset("state", data=np.frombuffer(json.dumps(state).encode(), np.uint8), compression="gzip")
        chunks = (min(FRAMES_PER_CHUNK, len(frames)), FRAME_SIZE, FRAME_SIZE)
        pixels = np.array([frame for _, frame in frames.values()])
        file.create_dataset("frames", data=pixels, chunks=chunks, compression="gzip", compression_opts=1)
        for group, arrays in {"best": history.best_weights, **_variables(learner)}.items():
            for index, array in enumerate(arrays):
                file[f"{group}/{index}"] = np.asarray(array)


def read_history(path: Path, shapes: Sequence[tuple[int, ...]]) -> History:
    """This part needs no TensorFlow, so a mistake is reported at once."""
    with _open(path) as (file, state):
        history = History(_read_arrays(file, "best", shapes), **state["history"])
        history.best_test = state["best_test"] and Tally(**state["best_test"])
        vars(history.metrics).update(state["metrics"])
        return history


def restore_learner(path: Path, learner: Learner, algorithm: Algorithm) -> None:
    with _open(path) as (file, state):
        for group, variables in _variables(learner).items():
            arrays = _read_arrays(file, group, [tuple(variable.shape) for variable in variables])
            for variable, array in zip(variables, arrays, strict=True):
                variable.assign(array)

        pixels = plain_array(file, "frames", kind="u")
        if pixels.shape[1:] != (FRAME_SIZE, FRAME_SIZE):
            raise ValueError("wrong shape")
        frames = [frame.copy() for frame in pixels[()]]  # a view would keep all the others alive

        def stack(numbers: list[int]) -> State:
            return tuple(frames[number] for number in numbers)

        learner.frames, learner.updates = state["history"]["frames"], state["updates"]
        learner.learns_after = state["learns_after"]
        learner.random.bit_generator.state = state["random"]
        learner.memory.added = state["transitions_added"]
        learner.memory.priorities = np.array(state["priorities"], float)
        for s_t, a_t, reward, s_tn, discount in state["memory"]:
            learner.memory.transitions.append(algorithm.Transition(stack(s_t), a_t, reward, stack(s_tn), discount))
        for player, stored in zip(learner.players, state["players"], strict=True):
            moments = [(_scene(*scene), stack(numbers)) for scene, numbers in stored["moments"]]
            _restore_game(player, stored, moments)
            player.pending = [algorithm.Step(stack(numbers), *rest) for numbers, *rest in stored["pending"]]


def _restore_game(player: Player, stored: dict[str, Any], moments: list[tuple[Scene, State]]) -> None:
    player.start_game(stored["seed"])
    player.decisions = stored["decisions"]
    version, words, spare = stored["random"]
    player.game.rules.random.setstate((version, tuple(words), spare))
    player.game.scene, player.state = moments.pop()
    player.trail.extend(moments)


def _scene(pipes: list[list[int]], *rest: int) -> Scene:
    return Scene(tuple(Pipe(*pipe) for pipe in pipes), *rest)


def _variables(learner: Learner) -> dict[str, list[Any]]:
    return {
        "online": learner.agent.network.weights,
        "target": learner.target.network.weights if learner.target is not learner.agent else [],
        "means": learner.optimiser.means,
        "squares": learner.optimiser.squares,
    }


def _read_arrays(file: h5py.File, group: str, shapes: Sequence[tuple[int, ...]]) -> list[np.ndarray]:
    arrays = [plain_array(file, f"{group}/{index}") for index in range(len(shapes))]
    if [array.shape for array in arrays] != list(shapes):
        raise ValueError("wrong shapes")
    return [array[()] for array in arrays]


@contextmanager
def _open(path: Path) -> Iterator[tuple[h5py.File, dict[str, Any]]]:
    try:
        with h5py.File(path, "r", locking=False) as file:
            check_version(path, plain_attribute(file, "format_version"), FORMAT_VERSION)
            yield file, json.loads(plain_array(file, "state", kind="u")[()].tobytes())
    except UserError:
        raise
    except (Unsafe, OSError, LookupError, RuntimeError, TypeError, ValueError, MemoryError):
        raise UserError(
            f"{path} is damaged, or does not fit the settings beside it. "
            f"Start a new run from the best network with --model {path.parent}."
        ) from None
