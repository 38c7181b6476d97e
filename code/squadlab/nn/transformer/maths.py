"""The operations on the rows of [P, D]. Their hand-written gradients keep fewer tensors in memory."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from functools import reduce

from squadlab.nn.backend import tf
from squadlab.nn.custom_gradient import with_gradient
from squadlab.nn.ops import width

Activation = Callable[["tf.Tensor"], "tf.Tensor"]


def gelu(x: tf.Tensor) -> tf.Tensor:
    """x Φ(x), with the normal distribution's own Φ and not the tanh approximation."""
    cdf = tf.erf(x * math.sqrt(0.5)) * 0.5 + 0.5

    def backward(gradient: tf.Tensor) -> tf.Tensor:
        density = tf.exp(tf.square(x) * -0.5 - 0.5 * math.log(2 * math.pi))
        return (density * x + cdf) * gradient

    return with_gradient(x * cdf, x, backward)


def to_bfloat16(x: tf.Tensor) -> tf.Tensor:
    return tf.cast(x, tf.bfloat16)


def layer_norm(terms: Sequence[tf.Tensor], gamma: tf.Tensor, *beta: tf.Tensor, epsilon: float) -> tf.Tensor:
    """γ (x - mean) / √(variance + ε) + β over each row, where x is the sum of the terms."""
    x = sum(terms[1:], terms[0])
    centred = x - _row_means(x)
    scale = tf.rsqrt(_row_means(tf.square(centred)) + epsilon)
    y = centred * scale

    def backward(gradient: tf.Tensor) -> tf.Tensor:
        return (gradient - _row_means(gradient) - y * _row_means(gradient * y)) * scale

    return reduce(tf.nn.bias_add, beta, with_gradient(y, x, backward) * gamma)


def affine(
    x: tf.Tensor, *parameters: tf.Tensor, precision: str, activation: Activation | None = None
) -> tf.Tensor:
    """activation(x W + b). The parameters are W, or in int8 its `quantized` form, and then any b."""
    if precision == "int8":
        y, biases = _int8_matmul(x, *parameters[:4]), parameters[4:]
    else:
        product = tf.matmul(tf.cast(x, precision), tf.cast(parameters[0], precision))
        y, biases = tf.cast(product, tf.float32), parameters[1:]
    y = reduce(tf.nn.bias_add, biases, y)
    return activation(y) if activation else y


def quantized(weights: tf.Tensor) -> list[tf.Tensor]:
    """Returns each column as a row of whole numbers from -127 to 127, its scale, its sum, and W's row norms.

    A layer norm's output has a few huge features, which would make the steps of x coarse. The matrices that
    read it, which are those that widen, give these features small weights. So x W = (x norms) (W / norms)
    shrinks them without looking at any data.
    """
    norms = tf.maximum(tf.norm(weights, axis=1), 1e-12)
    if _is_smoothed(*weights.shape):
        weights /= norms[:, None]
    scales = tf.maximum(tf.reduce_max(tf.abs(weights), axis=0), 1e-12) / 127
    whole = tf.round(weights / scales)
    return [tf.cast(tf.transpose(whole), tf.int8), scales, scales * tf.reduce_sum(whole, axis=0), norms]


def _int8_matmul(
    x: tf.Tensor, weights: tf.Tensor, scales: tf.Tensor, sums: tf.Tensor, norms: tf.Tensor
) -> tf.Tensor:
    """x ≈ step q + middle. Each row has its own range, so it needs no calibration and no other row.

    x W ≈ step (q W) + middle ΣW
    """
    if _is_smoothed(width(x), width(scales)):
        x *= norms
    low, high = tf.reduce_min(x, axis=1, keepdims=True), tf.reduce_max(x, axis=1, keepdims=True)
    step, middle = tf.maximum(high - low, 1e-12) / 254, (high + low) / 2
    whole = tf.cast(tf.round((x - middle) * (1 / step)), tf.int8)
    return (
        tf.cast(tf.matmul(whole, weights, transpose_b=True, output_type=tf.int32), tf.float32) * step * scales
        + middle * sums
    )


def _is_smoothed(inputs: int, outputs: int) -> bool:
    """Whether a matrix's row norms move into x. The weights and x must follow the same rule."""
    return inputs < outputs


def _row_means(x: tf.Tensor) -> tf.Tensor:
    return tf.reduce_mean(x, axis=1, keepdims=True)
