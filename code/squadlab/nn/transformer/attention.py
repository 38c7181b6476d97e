"""Multi-head self-attention, on queries, keys and values of shape [B, A, L, d]."""

from __future__ import annotations

from collections.abc import Callable

from squadlab.nn.backend import tf
from squadlab.nn.ops import width

# How a family tells attention where pieces are: (queries, keys) -> (queries, keys, a bias for the scores)
Positions = Callable[["tf.Tensor", "tf.Tensor"], tuple["tf.Tensor", "tf.Tensor", "tf.Tensor | float"]]


def no_positions(queries: tf.Tensor, keys: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor, float]:
    return queries, keys, 0.0


def attend(
    queries: tf.Tensor, keys: tf.Tensor, values: tf.Tensor, bias: tf.Tensor, run: Callable
) -> tuple[tf.Tensor, tf.Tensor]:
    """Returns softmax(q k / √d + bias) v, and the softmax [B, A, L, L]. `run` calls a function, or fuses it.

    The sums stay outside XLA, which orders them by the batch's shape, so batch mates would change a result.
    """
    products = tf.matmul(queries, keys, transpose_b=True)
    weights = tf.nn.softmax(run(_scores, products, bias, scale=width(queries) ** -0.5))
    return tf.matmul(weights, values), tf.cast(weights, tf.float32)


def _scores(products: tf.Tensor, bias: tf.Tensor, scale: float) -> tf.Tensor:
    return tf.cast(tf.cast(products, tf.float32) * scale + bias, products.dtype)
