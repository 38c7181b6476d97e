"""The bidirectional recurrent layer, where nearly all the time goes.

Only what must be sequential is in the loops, which XLA compiles once for each shape. The inputs' projection
and the kernels' gradients are single large products outside them, so the backward pass is written by hand.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cache, partial

import numpy as np
import tensorflow.compat.v1 as tf

from squadlab.machine import compiles_loops
from squadlab.modules.cells import CELLS, Cell, Tensors
from squadlab.modules.ops import on_rows, width


@dataclass(frozen=True)
class BiRNN:
    """`birnn(x, mask, units, name)`: [B, T, D] -> [B, T, 2 units], [forward; backward], zero at padding."""

    precision: tf.DType = tf.float32
    training: bool = True

    def __call__(self, x: tf.Tensor, mask: tf.Tensor, units: int, name: str, cell: str = "lstm") -> tf.Tensor:
        with tf.variable_scope(name):
            keep = tf.cast(tf.transpose(mask), tf.float32)[..., None]
            # Time first. A column of ones lets the projection add the bias, and find its gradient.
            x = tf.cast(tf.transpose(x, [1, 0, 2]), self.precision)
            x = tf.concat([x, tf.ones_like(keep, self.precision)], axis=2)
            halves = [self._direction(CELLS[cell], x, keep, units, reverse) for reverse in (False, True)]
            return tf.transpose(tf.cast(tf.concat(halves, axis=2), tf.float32), [1, 0, 2])

    def _direction(self, cell: Cell, x: tf.Tensor, keep: tf.Tensor, units: int, reverse: bool) -> tf.Tensor:
        projected, kernels = [], []
        inputs = width(x) - 1
        for product, first_biases in cell.products:
            with tf.variable_scope(f"{'bw' if reverse else 'fw'}/{product}"):
                first_bias = np.repeat(first_biases, units).astype(np.float32)
                fan_in = tf.variance_scaling_initializer(distribution="uniform")
                kernel = tf.get_variable("kernel", [inputs + units, len(first_bias)], initializer=fan_in)
                bias = tf.get_variable(
                    "bias", first_bias.shape, initializer=tf.constant_initializer(first_bias)
                )
                of_input, of_state = tf.split(kernel, [inputs, units])
                projection = tf.cast(tf.concat([of_input, bias[None]], axis=0), self.precision)
                projected.append(on_rows(partial(tf.matmul, b=projection), x))
                kernels.append(tf.cast(of_state, self.precision))
        if self.training:
            return _differentiable_loop(cell, projected, kernels, keep, reverse)
        return _compiled(_forward)(cell, projected, kernels, keep, tf.constant(reverse), False)[0]


def _differentiable_loop(
    cell: Cell, projected: Tensors, kernels: Tensors, keep: tf.Tensor, reverse: bool
) -> tf.Tensor:
    count = len(kernels)

    @tf.custom_gradient
    def loop(*inputs: tf.Tensor) -> tuple[tf.Tensor, Callable[[tf.Tensor], Tensors]]:
        projected, kernels = list(inputs[:count]), list(inputs[count:])
        outputs, *saved = _compiled(_forward)(cell, projected, kernels, keep, tf.constant(reverse), True)

        def gradient(d_outputs: tf.Tensor) -> Tensors:
            transposed = [tf.transpose(kernel) for kernel in kernels]
            dzs = _compiled(_backward)(cell, d_outputs, saved, transposed, tf.constant(not reverse))
            rows = [tf.reshape(each, [-1, width(each)]) for each in (*saved[:count], *dzs)]
            return [*dzs, *(tf.matmul(rows[k], rows[count + k], transpose_a=True) for k in range(count))]

        return outputs, gradient

    return loop(*projected, *kernels)


def _forward(
    cell: Cell, projected: Tensors, kernels: Tensors, keep: tf.Tensor, reverse: tf.Tensor, save: bool
) -> Tensors:
    """The outputs and, if `save`, each product's left factor and what else the backward pass reads."""

    def step(state: Tensors, now: Tensors) -> tuple[Tensors, Tensors]:
        state, lefts, saved = cell.forward(state, now[1:], kernels, now[0])
        return state, [state[0], *lefts, *saved] if save else [state[0]]

    zeros = tf.zeros([tf.shape(keep)[1], kernels[0].shape[0]])
    return _scan(step, [zeros] * cell.state_count, [keep, *projected], reverse, kernels[0].dtype)


def _backward(
    cell: Cell, d_outputs: tf.Tensor, saved: Tensors, kernels: Tensors, reverse: tf.Tensor
) -> Tensors:
    """The gradient of each product, at each time step."""

    def step(d_state: Tensors, now: Tensors) -> tuple[Tensors, Tensors]:
        d_output, *rest = now
        d_state = [d_state[0] + d_output, *d_state[1:]]
        return cell.backward(d_state, rest[: len(kernels)], rest[len(kernels) :], kernels)

    zeros = tf.zeros([tf.shape(d_outputs)[1], width(kernels[0])])
    return _scan(step, [zeros] * cell.state_count, [d_outputs, *saved], reverse, kernels[0].dtype)


def _scan(
    step: Callable[[Tensors, Tensors], tuple[Tensors, Tensors]],
    state: Tensors,
    sequences: Tensors,
    reverse: tf.Tensor,
    dtype: tf.DType,
) -> Tensors:
    """Runs a float32 step over time-major sequences, and stacks its outputs as `dtype`."""
    length = tf.shape(sequences[0])[0]

    def step_at(time: tf.Tensor, state: Tensors) -> tuple[Tensors, Tensors]:
        return step(state, [tf.cast(sequence[time], tf.float32) for sequence in sequences])

    def body(done: tf.Tensor, state: Tensors, arrays: list[tf.TensorArray]) -> tuple:
        time = tf.where_v2(reverse, length - 1 - done, done)
        state, outputs = step_at(time, state)
        return (
            done + 1,
            state,
            [a.write(time, tf.cast(y, dtype)) for a, y in zip(arrays, outputs, strict=True)],
        )

    arrays = [tf.TensorArray(dtype, length, element_shape=y.shape) for y in step_at(0, state)[1]]
    *_, arrays = tf.while_loop(lambda done, *_: done < length, body, (0, state, arrays))
    return [array.stack() for array in arrays]


def _compiled(loop: Callable[..., Tensors]) -> Callable[..., Tensors]:
    return _traced(loop, compiles_loops())


@cache
def _traced(loop: Callable[..., Tensors], jit_compile: bool) -> Callable[..., Tensors]:
    """One function for all layers and both directions, so that they share each compilation."""
    return tf.function(loop, jit_compile=jit_compile, autograph=False)
