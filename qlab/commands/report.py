"""`-m Report`: one page of charts about a run, about several side by side, or about a comparison."""

from argparse import Namespace
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from game.sprites import AssetError
from qlab.commands.birds import Bird, choose_bird, wake
from qlab.errors import UserError
from qlab.protocols import Script
from qlab.storage.comparison import read_question
from qlab.storage.models import StoredModel
from qlab.storage.run_folder import MODEL_NAME, PLAN_NAME, newest_run
from qlab.view import charts
from qlab.view.flight import Flight
from qlab.view.page import LATEST_TEST, Chart, how_judged, training_charts, write_page
from qlab.view.results import Arm, read_comparison, read_runs

CLIP_FRAMES, FRAMES_BEFORE_CLIP = 100, 40  # nothing happens in a game's first frames
MOST_NETWORKS = 8


def report(args: Namespace, script: Script) -> None:
    folders = args.dir or [newest_run()]
    if len(folders) == 1 and (question := read_question(folders[0])):
        arms, verdict = read_comparison(folders[0], question)
        method, verdict_text = how_judged(question), verdict.text
    else:
        runs = {run.resolve(): run for folder in folders for run in _runs_in(folder)}
        arms, method, verdict_text = read_runs(list(runs.values())), LATEST_TEST, ""
    all_charts = training_charts(arms) | _network_charts(_birds(arms, args.assets), script, args.seed or 0)
    title = "Training report: " + ", ".join(map(str, folders))
    print("Wrote", write_page(folders[0], title, arms, all_charts, method, verdict_text))


def _runs_in(folder: Path) -> list[Path]:
    """A folder is a run, or holds runs as a comparison, one of its arms, and `runs/` do."""
    for depth in "", "*/", "*/*/":
        if plans := sorted(folder.glob(depth + PLAN_NAME)):
            return [plan.parent for plan in plans]
    return [folder]


def _birds(arms: Sequence[Arm], assets: Path | None) -> dict[str, Bird]:
    """The first bird of each arm that has one."""
    birds = {}
    for arm in arms[:MOST_NETWORKS]:
        if run := next((run for run in arm.runs if (run.folder / MODEL_NAME).exists()), None):
            try:
                birds[f"{arm.name} (seed {run.seed})"] = choose_bird(run.folder, assets)
            except (UserError, AssetError) as error:
                print(f"The page leaves out the network of {run.folder}. {error}")
    return birds


def _network_charts(birds: dict[str, Bird], script: Script, seed: int) -> dict[str, Chart]:
    layers = {name: layer for name, bird in birds.items() if (layer := _first_layer(bird.model))}
    kernels = {name: kernel for name, (kernel, *_) in layers.items() if kernel.ndim == 4}
    all_charts = {}
    if birds:
        all_charts["play"] = Chart(
            f"The best Q-value over {CLIP_FRAMES} frames of play",
            charts.play({name: _play_clip(bird, script, seed) for name, bird in birds.items()}),
            "The saved network flies a fresh game. The marks are its lowest value, its highest, and the frame "
            "furthest from both, in order of time. Look for a rise as a reward comes near, and a drop once it is "
            "won or when the bird is in danger.",
        )
    if layers:
        all_charts["weights"] = Chart(
            "Weights and biases of the first layer",
            charts.histograms(layers),
            "A new network's weights are small and random, so what has spread out is what was learned.",
        )
    if kernels:
        all_charts["filters"] = Chart(
            "Filters of the first layer",
            charts.filters(kernels),
            "Each column is one filter, with the newest frame at the top; red is positive and blue negative. "
            "A pattern that shifts down a column detects motion.",
        )
    return all_charts


def _first_layer(model: StoredModel) -> list[np.ndarray]:
    """The kernel of the first layer that has one, and its biases if it has any."""
    configs = [layer["config"] for layer in model.architecture["config"]["layers"]]
    has_bias = next((config["use_bias"] for config in configs if "use_bias" in config), False)
    kernel = next((index for index, array in enumerate(model.weights) if array.ndim > 1), len(model.weights))
    return list(model.weights[kernel : kernel + 1 + has_bias])


def _play_clip(bird: Bird, script: Script, seed: int) -> charts.Clip:
    flight = Flight(wake(bird, script), seed, bird.assets, bird.gap)
    scenes = []
    for _ in range(FRAMES_BEFORE_CLIP + CLIP_FRAMES):
        flight.step()
        scenes.append(flight.game.scene)
    values = list(flight.best_q_values)[-CLIP_FRAMES:]
    lowest, *_, highest = np.argsort(values).tolist()
    furthest = max(range(CLIP_FRAMES), key=lambda frame: min(abs(frame - lowest), abs(frame - highest)))
    marked = sorted([lowest, highest, furthest])
    return charts.Clip(
        values, {frame: flight.game.sprites.draw(scenes[FRAMES_BEFORE_CLIP + frame]) for frame in marked}
    )
