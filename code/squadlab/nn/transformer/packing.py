"""The sequences of a batch lie end to end in one matrix, so that no dense layer works on padding."""

from __future__ import annotations

from squadlab.nn.backend import tf
from squadlab.nn.custom_gradient import with_gradient
from squadlab.nn.ops import VERY_NEGATIVE, width

LENGTH_STEP = 16


def rounded_length(pieces: int) -> int:
    """Rounds L up to a multiple of 16, so a sequence's sums run in the same order in any batch."""
    return -(-pieces // LENGTH_STEP) * LENGTH_STEP


def rounded_rows(pieces: int) -> int:
    """Rounds P up to one of 16 sizes between powers of two, since code is compiled for each size."""
    step = max(LENGTH_STEP, 2 ** (pieces - 1).bit_length() // 32)
    return -(-pieces // step) * step


class Packing:
    """Moves between [P, D] and the padded [B, L, D]. Nothing reads the spare rows after the last piece."""

    def __init__(self, lengths: tf.Tensor, rows: tf.Tensor | int) -> None:
        self.length = rounded_length(tf.reduce_max(lengths))
        self.mask = tf.sequence_mask(lengths, self.length)  # [B, L]
        self.score_mask = (
            VERY_NEGATIVE * (1.0 - tf.cast(self.mask, tf.float32))[:, None, None]
        )  # [B, 1, 1, L]
        self.first_rows = tf.cumsum(lengths, exclusive=True)  # [B]
        # [B, L]: padding repeats a sequence's last piece.
        places = tf.minimum(tf.range(self.length), lengths[:, None] - 1)
        self._rows = self.first_rows[:, None] + places
        real = tf.cast(tf.where(self.mask), tf.int32)
        self._sequences, self.positions = tf.unstack(  # [P]
            tf.pad(real, [(0, rows - tf.shape(real)[0]), (0, 0)]), 2, axis=1
        )
        self._head_indices: dict[int, tuple[tf.Tensor, tf.Tensor]] = {}

    def padded(self, x: tf.Tensor) -> tf.Tensor:
        """[P, D] -> [B, L, D]"""
        return take(x, self._rows)

    def packed(self, x: tf.Tensor) -> tf.Tensor:
        """[B, L, D] -> [P, D]"""
        return take(tf.reshape(x, [-1, width(x)]), self._sequences * self.length + self.positions)

    def split_heads(self, qkv: tf.Tensor, heads: int) -> list[tf.Tensor]:
        """[P, 3D] -> the queries, keys and values, each [B, A, L, d]"""
        vectors = tf.reshape(qkv, [-1, width(qkv) // 3 // heads])
        return tf.split(take(vectors, self._indices(heads)[0]), 3)  # Unlike unstack, it copies nothing.

    def merge_heads(self, x: tf.Tensor, heads: int) -> tf.Tensor:
        """[B, A, L, d] -> [P, D]"""
        vectors = take(tf.reshape(x, [-1, width(x)]), self._indices(heads)[1])
        return tf.reshape(vectors, [-1, heads * width(x)])

    def _indices(self, heads: int) -> tuple[tf.Tensor, tf.Tensor]:
        """With one head's vector in each row, a single gather both pads and transposes."""
        if heads not in self._head_indices:
            thirds = tf.reshape(tf.range(3 * heads), [3, 1, heads, 1])
            blocks = heads * self._sequences[:, None] + tf.range(heads)
            self._head_indices[heads] = (
                tf.reshape(3 * heads * self._rows[None, :, None] + thirds, [-1, heads, self.length]),
                blocks * self.length + self.positions[:, None],
            )
        return self._head_indices[heads]


def take(matrix: tf.Tensor, rows: tf.Tensor) -> tf.Tensor:
    """tf.gather, with a dense gradient."""
    x = tf.convert_to_tensor(matrix)
    count = tf.shape(x)[0]
    return with_gradient(
        tf.gather(x, rows), x, lambda gradient: tf.unsorted_segment_sum(gradient, rows, count)
    )
