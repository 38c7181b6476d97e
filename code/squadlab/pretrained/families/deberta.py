"""DeBERTa-v2 and -v3 (He et al. 2021): BERT, with attention that is told the distance between two pieces.

With r(δ) the embedding of a distance, projected as a piece is to a query r_q or to a key r_k:

    score_ij = (q_i k_j + q_i r_k(i - j) + k_j r_q(i - j)) / √(3d)
"""

from __future__ import annotations

import math
from collections.abc import Mapping
from typing import Any

from squadlab.errors import UserError
from squadlab.nn.backend import tf
from squadlab.nn.ops import width
from squadlab.nn.transformer.attention import Positions
from squadlab.nn.transformer.layer import Layer
from squadlab.nn.transformer.maths import gelu
from squadlab.nn.transformer.packing import Packing, take
from squadlab.pretrained.families.bert import Bert
from squadlab.pretrained.families.family import Stored, Table, norm


class Deberta(Bert):
    prefix, reader_class, tokenizer_class = "deberta.", "DebertaV2ForQuestionAnswering", "DebertaV2Tokenizer"
    names = {
        **Bert.names,
        "attention/qkv": (
            "attention.self.query_proj",
            "attention.self.key_proj",
            "attention.self.value_proj",
        ),
    }
    default_segments, default_epsilon = 0, 1e-7

    def __init__(self, config: Mapping[str, Any]) -> None:
        super().__init__(config)
        terms = config.get("pos_att_type") or []
        terms = {term.strip() for term in terms.lower().split("|")} if isinstance(terms, str) else set(terms)
        if not (config.get("relative_attention") and config.get("share_att_key") and terms == {"c2p", "p2c"}):
            raise UserError(
                "Choose a DeBERTa with relative_attention, share_att_key and pos_att_type p2c|c2p."
            )
        self.require(embedding_size=self.hidden_size, attention_head_size=self.hidden_size // self.heads)
        self.adds_positions = bool(config.get("position_biased_input", True))
        self.norms_distances = "layer_norm" in config.get("norm_rel_ebd", "none").lower()
        farthest = int(config.get("max_relative_positions", -1))
        self.farthest = farthest if farthest > 0 else self.positions
        self.buckets = int(config.get("position_buckets", -1))
        if self.buckets < 2:
            raise UserError("Choose a DeBERTa with position_buckets.")
        self.kernel = int(config.get("conv_kernel_size", 0))  # Only v2 has the convolution.
        self.conv_activation = config.get("conv_act", "tanh")
        if self.kernel:
            self.require(conv_groups=1)
            if self.conv_activation not in ("gelu", "tanh"):
                raise UserError(
                    f"It has conv_act {self.conv_activation!r}. Choose a model with gelu or tanh."
                )

    def table(self) -> Table:
        size, table = self.hidden_size, super().table()
        table["embeddings/distances"] = Stored(["encoder.rel_embeddings.weight"], (2 * self.buckets, size))
        if self.norms_distances:
            table |= norm("embeddings/distance_norm", "encoder.LayerNorm", size)
        if self.kernel:
            table["layer_0/convolution/weights"] = Stored(
                ["encoder.conv.conv.weight"], (size, size, self.kernel), transposed=True
            )
            table["layer_0/convolution/biases"] = Stored(["encoder.conv.conv.bias"], (size,))
            table |= norm("layer_0/convolution/norm", "encoder.conv.LayerNorm", size)
        return table

    def encode(self, x: tf.Tensor, layer: Layer, embeddings: Layer) -> tf.Tensor:
        y = super().encode(x, layer, embeddings)
        if layer.number or not self.kernel:
            return y
        size, packing = self.hidden_size, layer.packing
        weights = layer.variable("convolution/weights", [self.kernel, size, size])
        padded = packing.padded(x) * tf.cast(packing.mask, tf.float32)[..., None]
        convolved = packing.packed(tf.nn.conv1d(padded, weights, 1, "SAME"))
        convolved = layer.dropout(convolved + layer.variable("convolution/biases", [size]))
        activation = gelu if self.conv_activation == "gelu" else tf.tanh
        return layer.norm("convolution/norm", y, activation(convolved), epsilon=self.epsilon)

    def relative_positions(self, layer: Layer, embeddings: Layer) -> Positions:
        count, length = 2 * self.buckets, layer.packing.length

        def disentangled(queries: tf.Tensor, keys: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor, tf.Tensor]:
            distances = tf.convert_to_tensor(embeddings.variable("distances", [count, self.hidden_size]))
            if self.norms_distances:
                distances = embeddings.norm("distance_norm", distances, epsilon=self.epsilon)
            as_sequence = Packing(tf.constant([count]), count)
            projected = layer.dense("attention/qkv", distances, 3 * self.hidden_size, packing=as_sequence)
            distance_queries, distance_keys, _ = as_sequence.split_heads(projected, self.heads)
            # Only the embeddings of distances that can occur in so many pieces are multiplied.
            buckets = self._buckets(tf.range(length)[:, None] - tf.range(length))  # [L, L]
            low, high = tf.reduce_min(buckets), tf.reduce_max(buckets) + 1
            to_distances = _picked(queries, distance_keys[:, :, low:high], buckets - low)
            from_distances = _picked(keys, distance_queries[:, :, low:high], tf.transpose(buckets) - low)
            bias = to_distances + tf.linalg.matrix_transpose(from_distances)
            return queries * 3**-0.5, keys, bias * (3 * width(queries)) ** -0.5

        return disentangled

    def _buckets(self, distances: tf.Tensor) -> tf.Tensor:
        """Each distance's row of the embeddings. Short distances have one each, and long ones share."""
        half, sizes = self.buckets // 2, tf.cast(tf.abs(distances), tf.float32)
        fraction = tf.log(tf.maximum(sizes / half, 1.0)) / math.log((self.farthest - 1) / half)
        shared = tf.cast(tf.minimum(sizes, half) + tf.ceil(fraction * (half - 1)), tf.int32)
        return tf.clip_by_value(tf.sign(distances) * shared + self.buckets, 0, 2 * self.buckets - 1)


def _picked(vectors: tf.Tensor, embeddings: tf.Tensor, rows: tf.Tensor) -> tf.Tensor:
    """result[b, a, i, j] = vectors[b, a, i] · embeddings[0, a, rows[i, j]]"""
    products = tf.matmul(tf.cast(vectors, tf.float32), embeddings, transpose_b=True)
    batch, heads, length, count = tf.unstack(tf.shape(products))
    by_place = tf.transpose(tf.reshape(products, [batch * heads, length * count]))
    picked = take(by_place, tf.reshape(tf.range(length)[:, None] * count + rows, [-1]))
    return tf.reshape(tf.transpose(picked), [batch, heads, length, length])
