"""A deep Q-network that learns Flappy Bird from pixels.

    python qlearn.py -m Run      watch a trained bird
    python qlearn.py -m Train    teach a new one

Part 1 is the DQN of the lecture, which `--recipe textbook` runs. Part 2 holds the tricks that make the default recipe
fast. Lines of part 1 that call one are marked "trick": read past them at first. docs/exercises.md has things to try.
"""

import math
import random
from collections import deque
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from game import practice
from game.rules import DEATH_REWARD, FRAME_REWARD, GAP, GAP_RANGE, PIPE_REWARD, Scene
from game.wrapped_flappy_bird import ACTIONS
from qlab.adam import fused_adam
from qlab.backend import at_least_two, keras, tf
from qlab.calls import Calls
from qlab.options import ENDLESS, option
from qlab.protocols import Script, State, Tree
from qlab.vision import STACK, Vision

if TYPE_CHECKING:
    from qlab.training.supervisor import Supervisor

# ========================================================================================= Part 1: the lecture's DQN


@dataclass(frozen=True)
class Settings(Vision):
    """Each is a flag too, with its lowest and highest value (0 and 1 unless given). These values are `textbook`'s."""

    frames: int = option(100_000, "the budget: frames of all games together", 1, ENDLESS)
    parallel_games: int = option(16, "games played side by side, with one update for each round of decisions", 1, 256)
    discount: float = option(0.9, "the worth of a reward that comes one decision later")
    learning_rate: float = option(5e-4, "the size of the optimiser's steps")
    batch: int = option(32, "transitions in one update", 1, 1024)
    memory: int = option(10_000, "the most transitions in the replay memory, at 7 kB each", 1, 10**8)
    observe_frames: int = option(2_000, "frames played before the first update", 0, 10**9)
    target_every: int = option(25, "updates between copies to the target network; 0 for no such network", 0, 10**9)
    first_epsilon: float = option(0.2, "chance of a random action at the start")
    final_epsilon: float = option(0.005, "chance of a random action at the end")
    explore_frames: int = option(0, "frames over which epsilon falls; 0 for the whole budget", 0, ENDLESS)
    random_flaps: float = option(0.1, "share of random actions that are flaps; at 0.5 the bird hugs the ceiling")
    frame_reward: float = option(FRAME_REWARD, "the reward for living through a frame", -1000, 1000)
    pipe_reward: float = option(PIPE_REWARD, "the reward for passing a pipe", -1000, 1000)
    death_reward: float = option(DEATH_REWARD, "the reward for dying", -1000, 1000)


def build_network(settings: Recipe) -> keras.Model:
    """Four frames go in. Out come the Q-values of doing nothing and of flapping."""
    from keras.layers import Conv2D, Dense, Flatten, Input, MaxPooling2D  # here, so that --help need not load Keras

    frames = Input((80, 80, STACK))
    x = Conv2D(32, 8, strides=4, padding="same", activation="relu")(frames)
    x = MaxPooling2D(2)(x) if settings.pooled else x  # trick
    x = Conv2D(64, 4, strides=2, padding="same", activation="relu")(x)
    x = Conv2D(64, 3, strides=1, padding="same", activation="relu")(x)
    x = Flatten()(x)
    x = Dense(512, activation="relu")(x)
    q_values = Dense(2)(x)
    return keras.Model(frames, q_values)


def draw_first_weights(network: keras.Model, deviation: float, seed: int) -> None:
    generator = np.random.default_rng(seed)
    for kernel in (weight for weight in network.trainable_weights if weight.ndim > 1):
        suited = math.sqrt(2 / math.prod(kernel.shape[:-1]))  # He's: signals keep their size from layer to layer
        if kernel.shape[-1] <= len(ACTIONS):
            suited = 0  # an output layer: every Q-value starts at 0, so there is no noise to unlearn
        kernel.assign(generator.normal(0, deviation or suited, kernel.shape))


def next_state(state: State, frame: np.ndarray) -> State:
    """The last four 80 x 80 grey frames, newest first. A game's first state is its first frame four times."""
    return (frame, *state[:-1]) if state else (frame,) * STACK


class Agent:
    """Plays by a network: in each state it takes the action with the higher Q-value."""

    def __init__(self, network: keras.Model, vision: Vision) -> None:
        self.network, self.vision = network, vision
        self.see, self.inputs = next_state, vision.inputs
        # A compiled call is tens of times faster than `network.predict`.
        self.compiled = tf.function(network, autograph=False).get_concrete_function(tf.TensorSpec(network.input_shape))
        self.reset()

    def q_values(self, states: Sequence[State]) -> np.ndarray:
        return self.compiled(tf.constant(self.inputs(at_least_two(states)))).numpy()[: len(states)]

    def reset(self) -> None:
        self.state: State = ()  # forget the game that has ended
        self.frames_seen = 0

    def act(self, image: np.ndarray) -> int:
        """Take every frame of a game, as the full picture or 80 x 80. Return 1 to flap, or else 0."""
        action = 0
        if self.frames_seen % self.vision.frames_per_action == 0:
            self.state = next_state(self.state, self.vision.frame(image))
            action = int(self.q_values([self.state]).argmax())
        self.frames_seen += 1
        return action


def epsilon_greedy(q_values: np.ndarray, epsilon: float, random_flaps: float, chance: random.Random) -> int:
    """Mostly do what seems best. Now and then act at random, to find out whether something else is better."""
    if chance.random() < epsilon:
        return int(chance.random() < random_flaps)
    return int(q_values.argmax())


def reward_for(game_reward: float, settings: Settings) -> float:
    """`frame_step` gives the original's three rewards. What the bird learns from is up to the settings."""
    ours = {FRAME_REWARD: settings.frame_reward, PIPE_REWARD: settings.pipe_reward, DEATH_REWARD: settings.death_reward}
    return ours[game_reward]


class Transition(NamedTuple):
    """In state `s_t` the bird took action `a_t`, earned `r_t`, and came to `s_t1`."""

    s_t: State
    a_t: int
    r_t: float
    s_t1: State
    discount: float  # the worth of all that follows `s_t1`: 0 after a death


class Learner:
    """Everything that training changes. `network` is given where a run starts from a model file."""

    def __init__(self, settings: Recipe, seed: int, assets: str | None, network: keras.Model | None) -> None:
        if network is None:
            network = build_network(settings)
            draw_first_weights(network, settings.initial_deviation, seed)
        self.settings, self.random = settings, random.Random(seed)
        self.network = self.target_network = network
        if settings.target_every:
            self.target_network = keras.models.clone_model(network)
            self.target_network.set_weights(network.get_weights())
        self.agent = Agent(network, Vision.within(vars(settings)))
        self.muon = Muon(network, settings.muon_rate)  # trick: it takes some weights off the optimiser's hands
        self.optimiser = fused_adam(settings.learning_rate, epsilon=1e-8)  # any of `keras.optimizers` will do
        self.optimiser.build(self.muon.other_weights)
        self.compiled_descend = tf.function(self.descend, autograph=False, reduce_retracing=True)

        self.memory: deque[Transition] = deque(maxlen=settings.memory)
        self.players = [Player(settings, assets, self.random) for _ in range(settings.parallel_games)]
        self.frames = self.updates = self.frames_observed = 0

    def descend(
        self, s_t: tf.Tensor, a_t: tf.Tensor, s_t1: tf.Tensor, r_t: tf.Tensor, discount: tf.Tensor, pace: tf.Tensor
    ) -> tf.Tensor:
        """Q-learning, on a batch: move Q(s_t, a_t) towards the reward plus the worth of the best action in `s_t1`."""
        best_next_q = tf.reduce_max(self.target_network(s_t1), axis=1)
        targets = r_t + discount * best_next_q  # the Bellman target
        with tf.GradientTape() as tape:
            q_values = self.network(s_t, training=True)
            q_taken = tf.gather(q_values, a_t, batch_dims=1)
            targets -= advantage_markdown(q_values, q_taken, self.settings)  # trick
            errors = tf.ensure_shape(targets - q_taken, [None])  # (B,) - (B, 1) would broadcast without a word
            loss = tf.reduce_mean(tf.square(errors) / 2)
        gradients, for_muon = tape.gradient(loss, [self.muon.other_weights, self.muon.kernels])
        self.optimiser.learning_rate = self.settings.learning_rate * pace
        self.optimiser.apply(gradients)
        self.muon.apply(for_muon, pace)  # trick
        return loss

    def update(self, batch: Sequence[Transition], pace: float) -> float:
        """Take one step downhill, at `pace` times the learning rate, and return the loss."""
        s_t, a_t, r_t, s_t1, discount = zip(*batch, strict=True)
        floats = (np.array(each, np.float32) for each in (r_t, discount, pace))  # a Python number would be compiled in
        self.updates += 1
        return float(self.compiled_descend(self.agent.inputs(s_t), np.array(a_t), self.agent.inputs(s_t1), *floats))

    def epsilon(self, progress: float) -> float:
        settings = self.settings
        if settings.explore_frames:
            progress = (self.frames - settings.observe_frames) / settings.explore_frames
        elif settings.youth_frames:  # trick: a grown bird's random deaths would drown its own rare ones
            progress = max(progress, practice.growth(self.frames, settings))
        return float(np.interp(progress, (0, 1), (settings.first_epsilon, settings.final_epsilon)))

    def learn(self, supervisor: Supervisor) -> None:
        """The loop. The supervisor keeps the budget (`progress` goes from 0 to 1), tests the bird and reports."""
        settings, memory = self.settings, self.memory
        while (progress := supervisor.next_round()) is not None:
            epsilon = self.epsilon(progress)
            discount, steps = growing_horizon(self.frames, settings)  # trick: or else `settings.discount`, and 1
            all_q_values = self.agent.q_values([player.state for player in self.players])

            for player, q_values in zip(self.players, all_q_values, strict=True):
                # Choose.
                s_t = player.state
                a_t = epsilon_greedy(q_values, epsilon, settings.random_flaps, self.random)
                practice.steepen(player.game, self.frames, settings)  # trick

                # Play: the action, and then idle frames until the next decision.
                r_t = 0.0
                for frame in range(1, settings.frames_per_action + 1):
                    action, is_last = ACTIONS[a_t if frame == 1 else 0], frame == settings.frames_per_action
                    x_t1, game_reward, terminal = player.game.frame_step(action, draw=is_last)
                    r_t += reward_for(game_reward, settings)
                    r_t -= near_miss_penalty(player.game.last_scene, settings)  # trick
                    if terminal:
                        break
                s_t1 = s_t if terminal else next_state(s_t, x_t1)  # after a death, `x_t1` is the next game's
                player.move_on(s_t1, terminal)

                # Store.
                transition = Transition(s_t, a_t, r_t, s_t1, 0.0 if terminal else discount)
                was_greedy = a_t == q_values.argmax()
                memory.extend(longer_returns(player.pending, transition, was_greedy, steps))  # trick: or `append`
                self.frames += frame
                self.frames_observed += frame
                supervisor.record_decision(a_t, r_t, frame, q_values)
            forget_early_play(memory, self.frames, settings)  # trick

            # Sample, update, and now and then copy the network to the one that gives the targets.
            loss = None
            if memory and self.frames_observed > settings.observe_frames:
                batch = self.random.sample(memory, min(settings.batch, len(memory)))
                loss = self.update(batch, pace=falling_pace(self.frames, progress, settings))  # trick: or else 1
                if settings.target_every and self.updates % settings.target_every == 0:
                    self.target_network.set_weights(self.network.get_weights())
            supervisor.record_round(epsilon, loss)

            if supervisor.checkpoint_is_due():
                supervisor.save_checkpoint(self.get_state(with_memory=False))

    def variables(self) -> dict[str, list[keras.Variable]]:
        return {
            "network": self.network.weights,
            "target": self.target_network.weights if self.settings.target_every else [],
            "optimiser": self.optimiser.variables,
            "muon": self.muon.momenta,
        }

    def get_state(self, with_memory: bool) -> Tree:
        """All that --resume needs. Any arrays and plain values may be added here, and read in `set_state`."""
        return {
            "variables": {name: [each.numpy() for each in group] for name, group in self.variables().items()},
            "counts": (self.frames, self.updates, self.frames_observed if with_memory else 0),
            "memory": self.memory if with_memory else (),
            "players": [player.get_state() for player in self.players],
            "random": self.random.getstate(),
        }

    def set_state(self, state: Tree) -> None:
        for name, group in self.variables().items():
            for variable, value in zip(group, state["variables"][name], strict=True):
                variable.assign(value)
        self.frames, self.updates, self.frames_observed = state["counts"]
        self.memory.extend(map(Transition._make, state["memory"]))
        for player, stored in zip(self.players, state["players"], strict=True):
            player.set_state(stored)
        self.random.setstate(state["random"])


class Player:
    """One of the games that are played side by side, so that one pass of the network decides for all."""

    def __init__(self, settings: Recipe, assets: str | None, chance: random.Random) -> None:
        self.settings, self.assets, self.random = settings, assets, chance
        self.pending: list[Transition] = []  # for `longer_returns`
        self.trail: deque[tuple[Scene, State]] = deque(maxlen=4 * settings.rewind_depth)  # for `rewind`
        self.start_game(chance.getrandbits(63))

    def start_game(self, seed: int) -> None:
        self.seed, self.game = seed, practice.new_game(seed, self.assets, self.settings)
        self.state = next_state((), self.game.observe())
        self.trail.clear()

    def move_on(self, s_t1: State, terminal: bool) -> None:
        if not terminal:
            self.state = s_t1
            self.trail.append((self.game.scene, s_t1))
        elif not rewind(self):  # trick
            self.start_game(self.random.getrandbits(63))

    def get_state(self) -> Tree:
        return self.seed, self.game.get_state(), self.state, self.pending, self.trail

    def set_state(self, state: Tree) -> None:
        self.start_game(state[0])
        _, game, self.state, pending, trail = state
        self.game.set_state(game)
        self.pending = list(map(Transition._make, pending))
        self.trail.extend(trail)


# ======================================================================================== Part 2: what makes it fast


@dataclass(frozen=True)
class Recipe(Settings):
    """The settings of part 1, and those of the tricks. At these values every trick is off."""

    pooled: bool = option(False, "put a 2x2 max-pool after the first convolution, for under half the arithmetic")
    return_steps: int = option(1, "real rewards in a target before an estimate takes over; half in youth", 1, 100)
    rewind_chance: float = option(0.0, "chance that a death is followed by another try from just before it", 0, 0.99)
    rewind_depth: int = option(18, "the most decisions that one rewind goes back", 3, 50)
    advantage: float = option(0.0, "how much the worse action is marked down (advantage learning)", 0, 0.99)
    muon_rate: float = option(0.0, "Muon's learning rate, for the convolutions; 0 leaves them to the optimiser")
    memory_share: float = option(1.0, "the most that the memory keeps of all transitions so far", 0.01, 1)
    final_rate: float = option(1.0, "share of the learning rates left at the end; they fall in the second half")
    youth_frames: int = option(0, "frames of a start with bigger steps and a shorter horizon", 0, ENDLESS)
    near_miss: float = option(0.0, "the penalty for each frame in which the bird grazes a pipe", 0, 1000)
    steep_gaps: float = option(0.0, "once the bird is grown, the share of gaps that make the steepest drops")
    varied_art: float = option(0.0, "share of games drawn in random colours and shapes")
    gap: int = option(GAP, "height of the gap between pipes", *GAP_RANGE)
    initial_deviation: float = option(0.0, "deviation of the first weights; 0 suits it to each layer")
    checkpoint_seconds: float = option(30.0, "time between checkpoints", 0.1, 86_400)


def rewind(player: Player) -> bool:
    """Go back to a moment before a death, and return whether it did. Deaths teach most, and this brings more."""
    depth = player.random.randint(3, player.settings.rewind_depth)
    is_long = player.game.last_scene.score >= 25  # it has to end, or the bird would forget how games begin
    if player.random.random() >= player.settings.rewind_chance or depth > len(player.trail) or is_long:
        return False
    for _ in range(depth - 1):
        player.trail.pop()
    player.game.scene, player.state = player.trail[-1]
    return True


def longer_returns(pending: list[Transition], new: Transition, was_greedy: bool, steps: int) -> list[Transition]:
    """Join successive transitions, so that news of a death travels back sooner. Return those that are complete."""
    complete = []
    if not was_greedy:  # what follows a random action says nothing about the choices before it
        complete, pending[:] = pending[:], []
    for index, (s_t, a_t, r_t, _, discount) in enumerate(pending):
        pending[index] = Transition(s_t, a_t, r_t + discount * new.r_t, new.s_t1, discount * new.discount)
    pending.append(new)
    while pending and (len(pending) >= steps or new.discount == 0):
        complete.append(pending.pop(0))
    return complete


def advantage_markdown(q_values: tf.Tensor, q_taken: tf.Tensor, settings: Recipe) -> tf.Tensor:
    """Widen the gap between the two actions. The better one stays the same, but small errors no longer swap them."""
    return settings.advantage * tf.stop_gradient(tf.reduce_max(q_values, axis=1) - q_taken)


class Muon:
    """An optimiser for the convolutions. It makes all directions of a gradient equally strong, so none is drowned."""

    def __init__(self, network: keras.Model, rate: float) -> None:
        self.rate = rate
        self.kernels = [weight for weight in network.trainable_weights if rate and weight.ndim == 4]
        self.other_weights = [weight for weight in network.trainable_weights if not rate or weight.ndim != 4]
        self.momenta = [keras.Variable(np.zeros(kernel.shape), dtype="float32") for kernel in self.kernels]

    def apply(self, gradients: Sequence[tf.Tensor], pace: tf.Tensor) -> None:
        for kernel, gradient, momentum in zip(self.kernels, gradients, self.momenta, strict=True):
            momentum.assign(0.9 * momentum + gradient)
            step = tf.reshape(gradient + 0.9 * momentum, (-1, kernel.shape[-1]))
            step /= tf.norm(step) + 1e-12
            for _ in range(5):  # each pass pushes the singular values towards 1 (Newton-Schulz, with Muon's constants)
                gram = tf.matmul(step, step, transpose_a=True)
                step = 3.4445 * step + step @ (2.0315 * gram @ gram - 4.775 * gram)
            kernel.assign_sub(pace * self.rate * tf.reshape(step, kernel.shape))


def forget_early_play(memory: deque[Transition], frames: int, settings: Recipe) -> None:
    """A beginner's crashes soon have nothing more to teach, so keep only the newest share of all play."""
    while settings.memory_share < 1 and len(memory) > frames / settings.frames_per_action * settings.memory_share:
        memory.popleft()


def falling_pace(frames: int, progress: float, settings: Recipe) -> float:
    """Big steps learn soon but never settle. So the rates fall after the bird's youth, and again near the end."""
    aged = max(math.sqrt(settings.youth_frames / frames), 0.3) if frames > settings.youth_frames > 0 else 1
    return aged * float(np.interp(progress, (0.5, 1), (1, settings.final_rate)))


def growing_horizon(frames: int, settings: Recipe) -> tuple[float, int]:
    """The discount and the steps of a return. Short sight is learned soonest, but the last deaths need foresight."""
    growth = practice.growth(frames, settings)
    discount = settings.discount ** float(np.interp(growth, (0, 1 / 8, 1), (5, 2, 1)))
    return discount, math.ceil(settings.return_steps / (1 if growth > 1 else 2))


def near_miss_penalty(scene: Scene, settings: Recipe) -> float:
    """A good bird rarely dies. With a cost for coming close, every pipe teaches it something."""
    room = practice.room(scene)
    return settings.near_miss * (math.exp(-room / 6) if room > 0 else min(1 - room / 6, 2))


# ======================================================================================================= The recipes

TEXTBOOK = Recipe(hide_ground=True)
FAST = Recipe(
    frames=400_000, parallel_games=24, discount=0.95, memory=50_000, observe_frames=1_200, target_every=0,
    learning_rate=3e-4, first_epsilon=0.7, final_epsilon=0.05, hide_ground=True, pooled=True, return_steps=6,
    rewind_chance=0.95, advantage=0.5, muon_rate=0.028, memory_share=0.35, final_rate=0.01, youth_frames=25_000,
    near_miss=0.3, steep_gaps=0.5,
)  # fmt: skip
CLASSIC = Recipe(  # the original script's constants
    frames=ENDLESS, parallel_games=1, frames_per_action=1, pixel_scale=255.0, initial_deviation=0.01, discount=0.99,
    learning_rate=1e-6, batch=32, memory=50_000, observe_frames=3_200, target_every=0, first_epsilon=0.1,
    final_epsilon=0.0001, explore_frames=3_000_000, random_flaps=0.5,
)  # fmt: skip
PAPER = replace(CLASSIC, frames=4_003_200, pooled=True, threshold=16, fade=0.75, final_epsilon=1e-3, target_every=1000)
RECIPES = {"fast": FAST, "textbook": TEXTBOOK, "classic": CLASSIC, "paper": PAPER}

calls = Calls(Script(Path(__file__), RECIPES, Agent, Learner))  # the command line, and the same for Python
train, evaluate, watch, compare = calls.train, calls.evaluate, calls.watch, calls.compare
load_agent, main = calls.load_agent, calls.main

if __name__ == "__main__":
    main()
