"""Keras's Adam, with its dozen passes over the weights done as one. They take a fifth of an update of `classic`."""

from qlab.backend import keras, tf


def fused_adam(learning_rate: float, epsilon: float) -> keras.optimizers.Optimizer:
    class FusedAdam(keras.optimizers.Adam):  # in here, so that --help need not load Keras
        def update_step(self, gradient: tf.Tensor, variable: tf.Variable, learning_rate: tf.Tensor) -> None:
            index, steps = self._get_variable_index(variable), tf.cast(self.iterations + 1, variable.dtype)
            tf.raw_ops.ResourceApplyAdam(
                var=variable.handle,
                m=self._momentums[index].value.handle,
                v=self._velocities[index].value.handle,
                beta1_power=self.beta_1**steps,
                beta2_power=self.beta_2**steps,
                lr=learning_rate,
                beta1=self.beta_1,
                beta2=self.beta_2,
                epsilon=self.epsilon,
                grad=gradient,
            )

    return FusedAdam(learning_rate, epsilon=epsilon)
