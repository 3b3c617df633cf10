"""A deep Q-network that learns Flappy Bird from pixels.

    python qlearn.py -m Run      watch the trained bird
    python qlearn.py -m Train    teach a new one

The whole algorithm is in this file, in the order in which you need it: the settings, the network, the agent, the
replay memory, the games, the update, and the loop. `docs/how-it-works.md` walks through it.
"""

from __future__ import annotations

import dataclasses
import math
from collections import deque
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from game.frames import FRAME_SIZE, shrink
from game.rules import GAP, GAP_RANGE, GROUND_Y, SCREEN_SIZE, Scene
from game.wrapped_flappy_bird import ACTIONS
from qlab import cli, model_file, old_frames, training_games
from qlab.algorithm import Algorithm
from qlab.backend import tf
from qlab.budget import ENDLESS
from qlab.options import check_options, option

if TYPE_CHECKING:
    from qlab.supervisor import Supervisor

STACK = 4  # frames in a state: one alone would not show how fast the bird falls
CONVOLUTIONS = ((32, 8, 4), (64, 4, 2), (64, 3, 1))  # filters, kernel size, stride
HIDDEN_UNITS = 512

State = tuple[np.ndarray, ...]  # the last four 80 x 80 frames, newest first


# ---------------------------------------------------------------------------------------------------- The settings


@dataclasses.dataclass(frozen=True)
class Design:
    """The network's shape and how its input is made. A model file records all of this."""

    width: float = option(1.0, "filters and hidden units, as a multiple of the usual number", 1 / 32, 4)
    pooled: bool = option(False, "put a 2x2 max-pool after the first convolution")
    theano_padding: bool = option(False, "pad the convolutions as Theano did")
    frames_per_action: int = option(2, "frames from one decision to the next", 1, 8)
    smooth: bool = option(True, "blur the picture before shrinking it")
    threshold: int = option(0, "make frames black and white at this grey level; 0 leaves them grey", 0, 255)
    fade: float = option(1.0, "brightness of each older frame against the one after it")
    hide_ground: bool = option(True, "black out the ground, which is bright and tells nothing")
    pixel_scale: float = option(3.0, "the value of a white pixel in the network's input", 0.001, 255)

    def __post_init__(self) -> None:
        check_options(self)

    def weight_shapes(self) -> list[tuple[int, ...]]:
        """The kernel and the bias of each layer."""
        shapes: list[tuple[int, ...]] = []
        channels, side = STACK, FRAME_SIZE // 2 if self.pooled else FRAME_SIZE
        for usual_filters, size, stride in CONVOLUTIONS:
            filters = round(usual_filters * self.width)
            shapes += [(size, size, channels, filters), (filters,)]
            channels, side = filters, math.ceil(side / stride)
        units = round(HIDDEN_UNITS * self.width)
        return [*shapes, (side * side * channels, units), (units,), (units, len(ACTIONS)), (len(ACTIONS),)]


@dataclasses.dataclass(frozen=True)
class Settings(Design):
    """A recipe for training. The defaults are the recipe `fast`."""

    frames: int = option(300_000, "the budget: frames of all games together", 1, ENDLESS)

    parallel_games: int = option(24, "games played side by side, with one update for each round of decisions", 1, 256)
    gap: int = option(GAP, "height of the gap between pipes", *GAP_RANGE)
    varied_art: float = option(0.0, "share of games drawn in random colours and shapes")
    steep_games: float = option(0.0, "share of games with only high and low gaps, where deaths are found sooner")
    box_bird: bool = option(False, "let the whole box around the bird collide, so that it learns to cut no corners")
    game_length: int = option(500, "decisions after which a game gives way to a new one; 0 for never", 0, 10**9)
    rewind_chance: float = option(0.95, "chance that a death is followed by another try from just before it", 0, 0.99)
    rewind_depth: int = option(18, "the most decisions that one rewind goes back", 3, 50)

    first_epsilon: float = option(0.8, "chance of a random action at the start")
    final_epsilon: float = option(0.1, "chance of a random action at the end")
    random_flaps: float = option(0.1, "share of random actions that are flaps; at 0.5 the bird hugs the ceiling")
    observe_frames: int = option(2_000, "frames played before the first update", 0, 10**9)
    explore_frames: int = option(0, "frames over which epsilon falls; 0 for the whole budget", 0, ENDLESS)

    memory: int = option(50_000, "the most transitions in the replay memory, at 7 kB each", 1, 1_000_000)
    memory_share: float = option(0.35, "the most that it keeps of all transitions so far", 0.01, 1)
    priority: float = option(0.8, "how strongly surprising transitions are preferred; 0 samples evenly")
    batch: int = option(32, "transitions in one update", 1, 1024)

    discount: float = option(0.97, "the worth of a reward that comes one decision later")
    return_steps: int = option(2, "real rewards in a target before the network's estimate takes over", 1, 100)
    advantage: float = option(0.5, "how much the worse action is marked down (advantage learning)", 0, 0.99)
    target_every: int = option(0, "updates between copies to a target network; 0 for no such network", 0, 10**9)

    initial_deviation: float = option(0.0, "deviation of the first weights; 0 suits it to each layer (He)")
    adam_rate: float = option(1e-4, "Adam's learning rate")
    muon_rate: float = option(0.028, "Muon's learning rate, for the convolution kernels; 0 leaves them to Adam")
    train_hidden: bool = option(False, "also train the big dense kernel, which otherwise stays random")
    final_rate: float = option(0.01, "share of the learning rates left at the end; they fall in the second half")

    checkpoint_seconds: float = option(30.0, "time between checkpoints", 0.1, 86_400)


CLASSIC = Settings(
    frames=ENDLESS,
    frames_per_action=1,
    pixel_scale=255.0,
    hide_ground=False,
    parallel_games=1,
    game_length=0,
    rewind_chance=0.0,
    first_epsilon=0.1,
    final_epsilon=0.0001,
    random_flaps=0.5,
    observe_frames=3_200,
    explore_frames=3_000_000,
    memory=50_000,
    memory_share=1.0,
    priority=0.0,
    discount=0.99,
    return_steps=1,
    advantage=0.0,
    initial_deviation=0.01,
    adam_rate=1e-6,
    muon_rate=0.0,
    train_hidden=True,
    final_rate=1.0,
)
PAPER = dataclasses.replace(
    CLASSIC, frames=4_003_200, pooled=True, threshold=16, fade=0.75, final_epsilon=0.001, target_every=1_000
)
RECIPES = {"fast": Settings(), "classic": CLASSIC, "paper": PAPER}


# ----------------------------------------------------------------------------------------------------- The network


def random_weights(settings: Settings, seed: int) -> list[np.ndarray]:
    random = np.random.default_rng(seed)
    weights = [np.zeros(shape, np.float32) for shape in settings.weight_shapes()]
    for kernel in weights[::2]:
        inputs = math.prod(kernel.shape[:-1])
        kernel[...] = random.normal(0, settings.initial_deviation or math.sqrt(2 / inputs), kernel.shape)
    if not settings.initial_deviation:
        weights[-2][...] = 0  # every Q-value starts at 0, so there is no noise to unlearn
    return weights


def build_network(design: Design, weights: Sequence[np.ndarray]) -> Any:
    """The Keras model: N x 80 x 80 x 4 in; the Q-values of doing nothing and of flapping out."""
    layers = tf.keras.layers
    *filters, units, actions = (len(bias) for bias in weights[1::2])
    stack = [layers.Input((FRAME_SIZE, FRAME_SIZE, STACK))]
    for index, (_, size, stride) in enumerate(CONVOLUTIONS):
        if design.theano_padding:
            stack.append(layers.ZeroPadding2D([(size // 2, size // 2 + 1 - stride)] * 2))
        padding = "valid" if design.theano_padding else "same"
        stack.append(layers.Conv2D(filters[index], size, stride, padding, activation="relu"))
        if design.pooled and index == 0:
            stack.append(layers.MaxPooling2D(2))
    stack += [layers.Flatten(), layers.Dense(units, activation="relu"), layers.Dense(actions)]
    network = tf.keras.Sequential(stack)
    network.set_weights(weights)
    return network


def next_state(state: State, frame: np.ndarray) -> State:
    """States share their frames instead of copying them. A game's first state is its first frame four times."""
    return (frame, *state[:-1]) if state else (frame,) * STACK


# ------------------------------------------------------------------------------------------------------- The agent


class Agent:
    """Plays by a network: in each state it takes the action with the higher Q-value."""

    def __init__(self, design: Design, weights: Sequence[np.ndarray]) -> None:
        self.design = design
        self.network = build_network(design, weights)
        # A compiled call is tens of times faster than `network.predict`.
        states = tf.TensorSpec((None, STACK, FRAME_SIZE, FRAME_SIZE), tf.uint8)
        self._compiled = tf.function(self.forward, autograph=False).get_concrete_function(states)
        self.reset()

    def inputs(self, states: Any) -> Any:
        """From N x 4 x 80 x 80 bytes to the network's input. Acting and learning both come through here."""
        design = self.design
        pixels = tf.cast(tf.transpose(states, (0, 2, 3, 1)), tf.float32)
        if design.threshold:
            pixels = tf.where(pixels >= design.threshold, 255.0, 0.0)
        brightness = design.pixel_scale / 255 * np.tile(design.fade ** np.arange(STACK), (FRAME_SIZE, 1))
        if design.hide_ground:
            brightness[GROUND_Y * FRAME_SIZE // SCREEN_SIZE[1] :] = 0
        return pixels * brightness

    def forward(self, states: Any) -> Any:
        return self.network(self.inputs(states))

    def q_values(self, states: Sequence[State]) -> np.ndarray:
        return self._compiled(tf.constant(np.array(states))).numpy()

    def reset(self) -> None:
        """Forget the game that has ended."""
        self.state: State = ()
        self.frames_seen = 0

    def act(self, image: np.ndarray) -> int:
        """Take every frame of a game, as the full picture or 80 x 80. Return 1 to flap, or else 0."""
        if np.shape(image) not in ((*SCREEN_SIZE, 3), (FRAME_SIZE, FRAME_SIZE)):
            raise ValueError(f"An image has the shape (288, 512, 3) or (80, 80), not {np.shape(image)}.")
        self.frames_seen += 1
        if (self.frames_seen - 1) % self.design.frames_per_action:
            return 0
        self.state = self.see(self.state, image)
        self.latest_q_values = self.q_values([self.state])[0]
        return int(self.latest_q_values.argmax())

    def see(self, state: State, image: np.ndarray) -> State:
        is_small = image.shape == (FRAME_SIZE, FRAME_SIZE)
        return next_state(state, image.astype(np.uint8) if is_small else shrink(image, self.design.smooth))


def load_agent(path: str | Path | None = None, old_frame_style: str | None = None) -> Agent:
    """The agent in a model file or a run's folder. Without a path: `model.h5` here, or else the shipped one."""
    return old_frames.make_agent(model_file.read_model(path, Design), Agent, old_frame_style)


# ----------------------------------------------------------------------------------------------- The replay memory


class Transition(NamedTuple):
    """In `s_t` the bird did `a_t`. By `s_tn`, some decisions later, that had earned it `reward`."""

    s_t: State
    a_t: int
    reward: float
    s_tn: State
    discount: float  # the worth of all that follows `s_tn`: 0 after a death


class ReplayMemory:
    """The latest transitions. The more the network was wrong about one, the more often it is replayed."""

    def __init__(self, settings: Settings) -> None:
        self.transitions: deque[Transition] = deque(maxlen=settings.memory)
        self.priorities = np.zeros(0)
        self.settings = settings
        self.added = 0

    def add(self, transition: Transition) -> None:
        self.transitions.append(transition)
        self.added += 1
        if len(self.transitions) > math.ceil(self.added * self.settings.memory_share):
            self.transitions.popleft()  # a beginner's experience goes stale quickly, an expert's slowly
        self.priorities = np.append(self.priorities, 1.0)[-len(self.transitions) :]  # high, until it has been tried

    def reweigh(self, indices: np.ndarray, errors: np.ndarray) -> None:
        self.priorities[indices] = (np.abs(errors) + 0.01) ** self.settings.priority  # never quite zero

    def sample(self, count: int, random: np.random.Generator) -> np.ndarray:
        """Lay the priorities end to end, cut that line in `count` equal parts, and pick a point in each."""
        ends = self.priorities.cumsum()
        return ends.searchsorted((np.arange(count) + random.random(count)) / count * ends[-1])


# ------------------------------------------------------------------------------------------------------- The games


class Step(NamedTuple):
    """One decision, and the reward that the game gave until the next."""

    s_t: State
    a_t: int
    r_t: float


class Player:
    """Plays one of the training games, and turns what happens into transitions."""

    def __init__(
        self, settings: Settings, memory: ReplayMemory, random: np.random.Generator, assets: str | None
    ) -> None:
        self.settings, self.memory, self.random, self.assets = settings, memory, random, assets
        self.pending: list[Step] = []  # steps that wait for the rewards that follow them
        self.trail: deque[tuple[Scene, State]] = deque(maxlen=4 * settings.rewind_depth)  # moments to go back to
        self.start_game(int(random.integers(2**63)))

    def start_game(self, seed: int) -> None:
        self.seed, self.decisions = seed, 0
        self.game = training_games.new_game(seed, self.settings, self.assets)
        self.state = next_state((), self.game.observe())
        self.trail.clear()

    def play(self, q_values: np.ndarray, epsilon: float) -> tuple[int, float, int]:
        """Make one epsilon-greedy decision. Return the action, the reward, and the frames that it took."""
        settings = self.settings
        greedy_action = int(q_values.argmax())
        action = int(self.random.random() < settings.random_flaps) if self.random.random() < epsilon else greedy_action
        if action != greedy_action:  # what follows says nothing about the steps before, so their returns end here
            self.remember(keep=0)

        self.trail.append((self.game.scene, self.state))
        rewards = []
        for chosen in [action] + [0] * (settings.frames_per_action - 1):
            frame, reward, died = self.game.frame_step(ACTIONS[chosen])
            rewards.append(reward)
            if died:
                break
        self.pending.append(Step(self.state, action, sum(rewards)))
        if not died:  # after a death `frame` is the next game's, and must not join this game's states
            self.state = next_state(self.state, frame)

        self.decisions += 1
        is_cut_short = self.decisions == settings.game_length
        self.remember(keep=0 if died or is_cut_short else settings.return_steps - 1, died=died)
        if is_cut_short or (died and not self.rewind()):
            self.start_game(int(self.random.integers(2**63)))
        return action, sum(rewards), len(rewards)

    def remember(self, keep: int, died: bool = False) -> None:
        """Turn all pending steps but the last `keep` into transitions that lead to the present state."""
        while len(self.pending) > keep:
            reward = sum(step.r_t * self.settings.discount**delay for delay, step in enumerate(self.pending))
            discount = 0.0 if died else self.settings.discount ** len(self.pending)
            s_t, a_t, _ = self.pending.pop(0)
            self.memory.add(Transition(s_t, a_t, reward, self.state, discount))

    def rewind(self) -> bool:
        """Go back to a moment before the death, where there is most to learn. Return whether it did."""
        depth = self.random.integers(3, self.settings.rewind_depth + 1)
        if self.random.random() >= self.settings.rewind_chance or depth > len(self.trail):
            return False
        for _ in range(depth):
            self.game.scene, self.state = self.trail.pop()
        return True


# ------------------------------------------------------------------------------------------------------ The update


class Optimiser:
    """Muon for the convolution kernels if the recipe says so, and Adam for the other weights."""

    def __init__(self, settings: Settings, network: Any) -> None:
        self.settings = settings
        hidden_kernel = network.layers[-2].kernel
        self.weights = [
            weight.value for weight in network.weights if settings.train_hidden or weight is not hidden_kernel
        ]
        self.means = [tf.Variable(np.zeros(weight.shape, np.float32)) for weight in self.weights]
        self.squares = [tf.Variable(np.zeros(weight.shape, np.float32)) for weight in self.weights]

    def apply(self, gradients: Sequence[Any], rate_share: Any, count: Any) -> None:
        for weight, gradient, mean, square in zip(self.weights, gradients, self.means, self.squares, strict=True):
            if self.settings.muon_rate and weight.shape.rank == 4:
                mean.assign(0.9 * mean + gradient)
                weight.assign_sub(rate_share * self.settings.muon_rate * orthogonalise(gradient + 0.9 * mean))
            else:  # TensorFlow's fused Adam passes over the weights once, where Keras's passes several times
                tf.raw_ops.ResourceApplyAdam(
                    var=weight.handle, m=mean.handle, v=square.handle, grad=gradient,
                    lr=rate_share * self.settings.adam_rate, epsilon=1e-8,
                    beta1=0.9, beta2=0.999, beta1_power=0.9**count, beta2_power=0.999**count,
                )  # fmt: skip


def orthogonalise(kernel: Any) -> Any:
    """Muon's step: make all directions of a gradient about equally strong, so that faint ones are learned too."""
    matrix = tf.reshape(kernel, (-1, kernel.shape[-1]))
    matrix /= tf.norm(matrix) + 1e-12
    for _ in range(5):  # each pass pushes the singular values towards 1 (Newton-Schulz, with Muon's constants)
        gram = tf.matmul(matrix, matrix, transpose_a=True)
        matrix = 3.4445 * matrix + matrix @ (2.0315 * gram @ gram - 4.775 * gram)
    return tf.reshape(matrix, kernel.shape)


class Learner:
    """Everything that training changes."""

    def __init__(self, settings: Settings, weights: Sequence[np.ndarray], seed: int, assets: str | None = None) -> None:
        self.settings = settings
        self.random = np.random.default_rng([seed, 1])
        self.agent = Agent(settings, weights)
        self.target = Agent(settings, weights) if settings.target_every else self.agent
        self.optimiser = Optimiser(settings, self.agent.network)
        self.memory = ReplayMemory(settings)
        self.players = [Player(settings, self.memory, self.random, assets) for _ in range(settings.parallel_games)]
        self.frames = self.updates = 0
        self.learns_after = settings.observe_frames
        self._compiled_descend = tf.function(self.descend, autograph=False)

    def epsilon(self, progress: float) -> float:
        settings = self.settings
        if settings.explore_frames:
            progress = (self.frames - settings.observe_frames) / settings.explore_frames
        return float(np.interp(progress, (0, 1), (settings.first_epsilon, settings.final_epsilon)))

    def rate_share(self, progress: float) -> float:
        return float(np.interp(progress, (0.5, 1), (1, self.settings.final_rate)))

    def update(self, progress: float) -> float:
        """Learn from one batch of the memory, and return the loss."""
        memory = self.memory
        chosen = memory.sample(self.settings.batch, self.random)
        s_t, a_t, reward, s_tn, discount = zip(*(memory.transitions[index] for index in chosen), strict=True)
        self.updates += 1
        # Numbers go in as arrays: `tf.function` would take a Python number for a constant.
        numbers = [np.array(each, np.float32) for each in (reward, discount, self.rate_share(progress), self.updates)]
        loss, errors = self._compiled_descend(np.array(s_t), np.array(a_t), np.array(s_tn), *numbers)
        memory.reweigh(chosen, errors.numpy())
        if self.settings.target_every and self.updates % self.settings.target_every == 0:
            self.target.network.set_weights(self.agent.network.get_weights())
        return float(loss)

    def descend(self, s_t: Any, a_t: Any, s_tn: Any, reward: Any, discount: Any, rate_share: Any, count: Any) -> Any:
        """Q-learning: move Q(s_t, a_t) towards the reward plus the worth of the best action in `s_tn`."""
        targets = reward + discount * tf.reduce_max(self.target.forward(s_tn), axis=1)
        with tf.GradientTape() as tape:
            q_values = self.agent.forward(s_t)
            q_taken = tf.gather(q_values, a_t, batch_dims=1)
            # Widening the gap between the two actions makes the choice proof against small errors.
            targets -= self.settings.advantage * tf.stop_gradient(tf.reduce_max(q_values, axis=1) - q_taken)
            errors = tf.ensure_shape(targets - q_taken, [self.settings.batch])  # (B,) - (B, 1) would broadcast
            loss = tf.reduce_mean(tf.square(errors)) / 2
        self.optimiser.apply(tape.gradient(loss, self.optimiser.weights), rate_share, count)
        return loss, errors


# -------------------------------------------------------------------------------------------------------- The loop


def train(learner: Learner, supervisor: Supervisor) -> None:
    """Play and learn in turn. The supervisor keeps the budget, tests and saves the network, and shows how it goes."""
    while (progress := supervisor.next_round()) is not None:
        epsilon = learner.epsilon(progress)
        all_q_values = learner.agent.q_values([player.state for player in learner.players])
        moves = [player.play(q_values, epsilon) for player, q_values in zip(learner.players, all_q_values, strict=True)]
        learner.frames += sum(frames for _, _, frames in moves)

        is_learning = learner.frames > learner.learns_after and len(learner.memory.transitions) > 0
        loss = learner.update(progress) if is_learning else None
        supervisor.record(moves, all_q_values.max(axis=1), epsilon, loss)


def main() -> None:
    cli.main(Algorithm(Design, Settings, Agent, Transition, Step, Learner, RECIPES, random_weights, train))


if __name__ == "__main__":
    main()
