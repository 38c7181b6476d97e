"""`Layer`: the dense layers, norms, attention and feed-forward block that a family arranges into its own.

Whether they are frozen, adapted with LoRA, quantized or wrapped by a researcher's class is decided here, so
a family states only its maths.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any

from squadlab.nn.backend import tf
from squadlab.nn.compiling import compiled
from squadlab.nn.ops import width
from squadlab.nn.sessions import usable_precision
from squadlab.nn.transformer import maths
from squadlab.nn.transformer.attention import Positions, attend, no_positions
from squadlab.nn.transformer.lora import MATRICES, Lora
from squadlab.nn.transformer.maths import Activation
from squadlab.nn.transformer.packing import Packing
from squadlab.nn.transformer.parts import PretrainedAttention, PretrainedPart, Wrapper
from squadlab.nn.variables import converted, mark_pretrained

MERGED = "squadlab_merged"  # A prediction graph's collection: each matrix's name, with LoRA added to it.


@dataclass
class Layer:
    """Every tensor in and out is [P, D]. Variables are shared between calls."""

    number: int  # Counted from 0. The embeddings are -1.
    scope: tf.VariableScope
    packing: Packing
    precision: str
    training: bool
    trainable: bool
    dropout: Callable[[tf.Tensor], tf.Tensor]
    is_pretrained: bool = True
    lora: Lora | None = None
    wrappers: Mapping[str, Wrapper] = field(default_factory=dict)  # For attention, feed_forward and dense
    head_attention: tf.Tensor | None = None  # [B, A, L, L], once the pretrained attention has run
    attention_maps: dict[str, tf.Tensor] = field(default_factory=dict)  # Those that wrappers added

    def variable(self, name: str, shape: Sequence[int], initializer: Any = None) -> tf.Variable:
        """The variable's name does not depend on the scopes of the class that requests it."""
        with self._own_scope():
            variable = tf.get_variable(name, shape, initializer=initializer, trainable=self.trainable)
        if self.is_pretrained:
            mark_pretrained(variable, self.number)
        return variable

    def norm(self, name: str, *terms: tf.Tensor, epsilon: float, use_bias: bool = True) -> tf.Tensor:
        """The layer norm of the terms' sum."""
        shape = [width(terms[0])]
        gamma = self.variable(f"{name}/gamma", shape, tf.ones_initializer())
        beta = [self.variable(f"{name}/beta", shape, tf.zeros_initializer())] if use_bias else []
        return self.fused(maths.layer_norm, terms, gamma, *beta, epsilon=epsilon)

    def dense(
        self,
        name: str,
        x: tf.Tensor,
        units: int,
        use_bias: bool = True,
        activation: Activation | None = None,
        packing: Packing | None = None,
    ) -> tf.Tensor:
        """activation(x W + b). `packing` is for rows that are not the batch's pieces."""
        linear = partial(self._linear, name, units, use_bias)
        if "dense" not in self.wrappers:
            return linear(x, activation)
        y = self._stand_in("dense", PretrainedPart(**self._part(name, units, linear, packing)), x)
        return self.fused(activation, y) if activation else y

    def attention(
        self, x: tf.Tensor, heads: int, positions: Positions = no_positions, use_bias: bool = True
    ) -> tf.Tensor:
        size, packing = width(x), self.packing
        in_bfloat16 = self.precision == "int8" and usable_precision("bfloat16") == "bfloat16"
        rounding = maths.to_bfloat16 if in_bfloat16 else None  # As an activation, it is fused.

        def attended(x: tf.Tensor, own_bias: tf.Tensor | None = None) -> tf.Tensor:
            qkv = self.dense("attention/qkv", x, 3 * size, use_bias, rounding)
            queries, keys, values = packing.split_heads(qkv, heads)
            queries, keys, bias = positions(queries, keys)
            bias = packing.score_mask + (bias if own_bias is None else bias + own_bias)
            averaged, self.head_attention = attend(queries, keys, values, bias, self.fused)
            return tf.cast(packing.merge_heads(averaged, heads), tf.float32)

        def output(merged: tf.Tensor) -> tf.Tensor:
            return self.dense("attention/output", merged, size, use_bias)

        shared = self._part("attention", size, lambda x: output(attended(x)))
        part = PretrainedAttention(**shared, head_count=heads, _attend=attended, _project=output)
        return self.dropout(self._stand_in("attention", part, x))

    def feed_forward(
        self, x: tf.Tensor, units: int, activation: Activation, use_bias: bool = True
    ) -> tf.Tensor:
        """activation(x W + b) W' + b', where W has `units` columns."""
        size = width(x)

        def compute(x: tf.Tensor) -> tf.Tensor:
            inner = self.dense("feed_forward/inner", x, units, use_bias, activation)
            return self.dense("feed_forward/output", inner, size, use_bias)

        part = PretrainedPart(**self._part("feed_forward", size, compute))
        return self.dropout(self._stand_in("feed_forward", part, x))

    def fused(self, function: Callable[..., tf.Tensor], *inputs: Any, **options: Any) -> tf.Tensor:
        """XLA fuses each function for prediction. In training, its matmuls are slower than oneDNN's."""
        tensors = tf.nest.map_structure(tf.convert_to_tensor, inputs)
        return (function if self.training else compiled(function))(*tensors, **options)

    def _part(
        self, name: str, units: int, compute: Callable, packing: Packing | None = None
    ) -> dict[str, Any]:
        public = {"name": name, "layer": self.number, "units": units}
        return public | {
            "_packing": packing or self.packing,
            "_compute": compute,
            "_attention_maps": self.attention_maps,
        }

    def _stand_in(self, kind: str, part: PretrainedPart, x: tf.Tensor) -> tf.Tensor:
        with self._own_scope():
            return part.through(self.wrappers.get(kind), x)

    def _linear(
        self, name: str, units: int, use_bias: bool, x: tf.Tensor, activation: Activation | None = None
    ) -> tf.Tensor:
        weights = self.variable(f"{name}/weights", [width(x), units])
        biases = [self.variable(f"{name}/biases", [units], tf.zeros_initializer())] if use_bias else []
        with self._own_scope(), tf.variable_scope(name):
            low_rank = self.lora.variables(name, width(x), units) if self.lora and name in MATRICES else []
        affine = partial(self.fused, maths.affine, precision=self.precision)
        if not self.training and (low_rank or self.precision != "float32"):
            matrix = converted(partial(self._for_prediction, name), weights, *low_rank)
            tf.add_to_collection(MERGED, (weights.op.name, matrix[0]))
            return affine(x, *matrix, *biases, activation=activation)
        if not (self.lora and low_rank):
            return affine(x, weights, *biases, activation=activation)
        down, up = self.lora.factors(name, low_rank)
        y = affine(x, weights, *biases) + affine(affine(x, down), up)
        return activation(y) if activation else y

    def _for_prediction(self, name: str, matrix: tf.Tensor, *low_rank: tf.Tensor) -> list[tf.Tensor]:
        if self.lora and low_rank:
            matrix += tf.matmul(*self.lora.factors(name, low_rank))
        return maths.quantized(matrix) if self.precision == "int8" else [tf.cast(matrix, self.precision)]

    def _own_scope(self) -> Any:
        return tf.variable_scope(self.scope, reuse=tf.AUTO_REUSE, auxiliary_name_scope=False)
