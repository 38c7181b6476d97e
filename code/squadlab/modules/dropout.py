"""Dropout without hidden state, so that a resumed run draws the masks that it would have drawn."""

import tensorflow.compat.v1 as tf

from squadlab.modules.ops import width


class Dropout:
    """`dropout(x)`: each call site's mask is a function of `key`. At rate 0 it adds nothing to the graph."""

    def __init__(self, rate: float, per_sequence: bool, key: tf.Tensor) -> None:
        self._rate = rate
        self._per_sequence = per_sequence
        self._key = key
        self._call_sites = 0

    def __call__(self, x: tf.Tensor) -> tf.Tensor:
        if not self._rate:
            return x
        self._call_sites += 1
        with tf.name_scope("dropout"):
            one_mask = self._per_sequence and x.shape.rank == 3
            shape = [tf.shape(x)[0], 1, width(x)] if one_mask else tf.shape(x)
            seed = tf.stack([self._key, tf.constant(self._call_sites, tf.int64)])
            noise = tf.random.stateless_uniform(shape, seed, alg="philox")
            # floor(noise + keep) is 1 with probability keep, and is much faster than a comparison and a cast.
            keep = 1.0 - self._rate
            return x * tf.stop_gradient(tf.minimum(tf.floor(noise + keep), 1.0) / keep)
