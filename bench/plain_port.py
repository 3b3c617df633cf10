"""The classic recipe written the plain way: full pictures, `predict` and `train_on_batch`. Prints steps a second."""

import random
import time
from collections import deque

import numpy as np

from game.frames import reference_frame
from game.wrapped_flappy_bird import ACTIONS, GameState
from qlab.backend import keras, load_tensorflow
from qlearn import CLASSIC, STACK, build_network, draw_first_weights

OBSERVED_STEPS, WARM_UP_STEPS, TIMED_STEPS = 32, 3, 40


def steps_per_second() -> float:
    load_tensorflow()
    model = build_network(CLASSIC)
    draw_first_weights(model, CLASSIC.initial_deviation, 0)
    model.compile(keras.optimizers.Adam(CLASSIC.learning_rate), "mse")
    game = GameState(0)
    memory: deque[tuple] = deque(maxlen=CLASSIC.memory)
    state = np.dstack([reference_frame(game.observe())] * STACK)
    finished_at = []
    for _ in range(OBSERVED_STEPS + WARM_UP_STEPS + TIMED_STEPS):
        action = model.predict(state[None], verbose=0).argmax()
        picture, reward, terminal = game.frame_step(ACTIONS[action])
        following = np.dstack([reference_frame(picture), state[..., :-1]])
        memory.append((state, action, reward, following, terminal))
        state = following
        if len(memory) > OBSERVED_STEPS:
            s_t, a_t, r_t, s_t1, ended = map(np.array, zip(*random.sample(memory, CLASSIC.batch), strict=True))
            targets = model.predict(s_t, verbose=0)
            future = model.predict(s_t1, verbose=0).max(axis=1)
            targets[np.arange(CLASSIC.batch), a_t] = r_t + CLASSIC.discount * future * ~ended
            model.train_on_batch(s_t, targets)
        finished_at.append(time.monotonic())
    return TIMED_STEPS / (finished_at[-1] - finished_at[-1 - TIMED_STEPS])


if __name__ == "__main__":
    print(steps_per_second())
