"""Looking inside the shipped network: where it looks, and what its last hidden layer knows."""

from collections.abc import Sequence

import numpy as np
from matplotlib.figure import Figure

import qlearn
from bench.common import DOCS, publish_table
from game.rules import BIRD_X, PIPE_SIZE, SCREEN_SIZE, Scene
from qlab.backend import keras
from qlab.protocols import State
from qlab.view import charts
from qlab.view.flight import Flight, Saliency
from qlearn import Agent

FACTS = ("the bird's height", "the bird's speed", "the gap's height", "the gap's distance")
Moment = tuple[Scene, State]


def watch(agent: Agent, seed: int, decisions: int) -> list[Moment]:
    flight = Flight(agent, seed, None)
    moments: list[Moment] = []
    while len(moments) < decisions:
        state = flight.state
        flight.step()
        if flight.state is not state and flight.game.scene.age > 40:
            moments.append((flight.game.scene, flight.state))
    return moments


def facts(scene: Scene) -> tuple[int, ...]:
    pipe = next(pipe for pipe in scene.pipes if pipe.x + PIPE_SIZE[0] > BIRD_X)
    return scene.bird_y, scene.speed, pipe.top, pipe.x


def linear_fit(agent: Agent, fitting: Sequence[Moment], held_out: Sequence[Moment]) -> np.ndarray:
    """The share of each fact's variance (R squared) that a least-squares fit explains in another game."""
    last_hidden = keras.Model(agent.network.input, agent.network.layers[-2].output)

    def table(moments: Sequence[Moment]) -> tuple[np.ndarray, np.ndarray]:
        batches = np.array_split(np.array([state for _, state in moments]), 20)
        units = np.concatenate([last_hidden(agent.inputs(batch)) for batch in batches])
        return np.c_[units, np.ones(len(units))], np.array([facts(scene) for scene, _ in moments])

    coefficients = np.linalg.lstsq(*table(fitting), rcond=1e-4)[0]
    units, truth = table(held_out)
    return 1 - np.mean((units @ coefficients - truth) ** 2, axis=0) / truth.var(axis=0)


def where_it_looks(agents: dict[str, Agent], moments: Sequence[Moment]) -> Figure:
    """The saliency in a few moments, and its mean over all of them."""
    figure = charts.new_figure(2.7 * len(agents))
    for (name, agent), row in zip(agents.items(), figure.subplots(len(agents), 6), strict=True):
        saliency = Saliency(agent)
        maps = [saliency(state).saliency for _, state in moments]
        shown = [(moments[index][1][0], maps[index]) for index in range(0, 15, 3)]
        shown.append((np.mean([state[0] for _, state in moments], axis=0), np.mean(maps, axis=0)))
        for axes, (frame, heat) in zip(row, shown, strict=True):
            glow = (heat / heat.max())[..., None] * (1, 0.3, 0.8)
            picture = np.clip(frame[..., None] / 600 + glow, 0, 1)
            axes.imshow(picture.swapaxes(0, 1), aspect=SCREEN_SIZE[1] / SCREEN_SIZE[0])
            axes.set(xticks=[], yticks=[])
        row[0].set_ylabel(name)
        row[-1].set_title("mean", fontsize="small")
    return figure


def untrained(like: Agent, seed: int) -> Agent:
    network = keras.models.clone_model(like.network)
    qlearn.draw_first_weights(network, 0.05, seed)
    return Agent(network, like.vision)


if __name__ == "__main__":
    agents = [shipped := qlearn.load_agent("shipped"), *(untrained(shipped, seed) for seed in range(3))]
    fitting, held_out = watch(shipped, 1, 4_000), watch(shipped, 2, 2_000)
    fits = np.array([linear_fit(agent, fitting, held_out) for agent in agents]).T
    rows = [
        [fact, f"{own:.2f}", f"{min(rest):.2f} to {max(rest):.2f}"]
        for fact, (own, *rest) in zip(FACTS, fits, strict=True)
    ]
    publish_table(DOCS / "studies.md", "probes", ["R² of a linear fit", "Shipped network", "Untrained networks"], rows)
    figure = where_it_looks({"shipped": shipped, "untrained": agents[1]}, held_out[:400])
    figure.savefig(DOCS / "pictures" / "saliency.png")
