"""Holds a researcher's own module to its stage's contract.

The graph's lengths are dynamic, so a passage axis that is really a question axis shows only when it runs.
"""

from dataclasses import replace
from typing import Any

import tensorflow.compat.v1 as tf

from squadlab.modules.contracts import PROTOCOLS, Attended, Embedded, Encoded
from squadlab.modules.ops import width

BROKEN_CONTRACT = "broke its contract"


def held_to_contract(stage: str, label: str, inputs: tuple, result: Any) -> Any:
    """The module's result, with checks attached. Raises at once what is already known to be wrong."""

    def checked(tensor: Any, mask: tf.Tensor, rank: int) -> tf.Tensor:
        expected = "[B, T, D] with a static D" if rank == 3 else "[B, N]"
        if not isinstance(tensor, tf.Tensor) or tensor.dtype != tf.float32 or tensor.shape.rank != rank:
            raise TypeError(f"expected a float32 tensor {expected}, got {tensor!r}")
        if rank == 3 and tf.dimension_value(tensor.shape[2]) is None:
            raise TypeError(f"expected {expected}, got {tensor.shape}")
        message = (
            f"{label} {BROKEN_CONTRACT}, {PROTOCOLS[stage].__doc__}: it did not give one row for each token."
        )
        with tf.control_dependencies(
            [tf.assert_equal(tf.shape(tensor)[:2], tf.shape(mask), [f"<{message}>"])]
        ):
            return tf.identity(tensor)

    def of_type(value: Any, kind: type) -> Any:
        if not isinstance(value, kind):
            raise TypeError(f"expected {kind.__name__}, got {type(value).__name__}")
        return value

    mask = inputs[0].mask
    if stage == "input_layers":
        texts = [of_type(text, Embedded) for text in of_type(result, tuple)]
        texts = [
            replace(t, vectors=checked(t.vectors, i.mask, 3)) for t, i in zip(texts, inputs, strict=True)
        ]
        if width(texts[0].vectors) != width(texts[1].vectors):
            raise ValueError("the passage's vectors and the question's differ in width")
        return tuple(texts)
    if stage == "output_layer":
        if not of_type(result, list):
            raise ValueError("the list of logits is empty")
        return [(checked(start, mask, 2), checked(end, mask, 2)) for start, end in result]
    result = of_type(result, Encoded if stage == "encoder" else Attended)
    return replace(result, states=checked(result.states, mask, 3))
