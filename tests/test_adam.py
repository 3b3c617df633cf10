import numpy as np

from qlab.adam import fused_adam
from qlab.backend import keras, tf


def test_the_fused_adam_takes_the_steps_of_keras_and_keeps_the_same_variables():
    chance = np.random.default_rng(1)
    gradients = (chance.normal(size=(30, 50)) * np.logspace(-9, 2, 50)).astype("float32")
    ends = []
    for optimiser in keras.optimizers.Adam(0.01, epsilon=1e-8), fused_adam(0.01, epsilon=1e-8):
        weights = keras.Variable(np.zeros(50), dtype="float32")
        optimiser.build([weights])
        step = tf.function(optimiser.apply, autograph=False)
        for gradient in gradients:
            step([tf.constant(gradient)])
        ends.append([each.numpy() for each in (weights, *optimiser.variables)])
    for theirs, ours in zip(*ends, strict=True):
        np.testing.assert_allclose(ours, theirs, rtol=1e-3)
