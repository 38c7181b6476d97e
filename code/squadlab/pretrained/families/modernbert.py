"""ModernBERT (Warner et al. 2024).

    x = norm(piece)
    in each layer:    x = x + attention(norm(x))    x = x + (gelu(a) b) W',  where [a; b] = norm(x) W
    at the end:       x = norm(x)

Queries and keys are rotated by their position. Most layers attend only to nearby pieces.
"""

from __future__ import annotations

from collections.abc import Mapping
from functools import partial
from typing import Any

import numpy as np

from squadlab.errors import UserError
from squadlab.nn.backend import tf
from squadlab.nn.ops import VERY_NEGATIVE, width
from squadlab.nn.transformer.layer import Layer
from squadlab.nn.transformer.maths import gelu
from squadlab.pretrained.families.family import Family, Table, dense, norm

GLOBAL, LOCAL = "full_attention", "sliding_attention"


class ModernBert(Family):
    prefix, reader_class = "model.", "ModernBertForQuestionAnswering"
    tokenizer_class = "PreTrainedTokenizerFast"
    piece_vectors, span_head = "embeddings.tok_embeddings.weight", "classifier"

    def __init__(self, config: Mapping[str, Any]) -> None:
        super().__init__(config)
        self.require(hidden_activation="gelu", classifier_activation="gelu", rope_scaling=None)
        self.hidden_size, self.heads = self.count("hidden_size"), self.count("num_attention_heads")
        self.inner_size = self.count("intermediate_size")
        self.positions = self.count("max_position_embeddings")
        self.reach = self.count("local_attention", 128) // 2
        self.epsilon = float(config.get("norm_eps", 1e-5))
        self.has_bias = {
            part: bool(config.get(f"{part}_bias")) for part in ("norm", "attention", "mlp", "classifier")
        }
        every = self.count("global_attn_every_n_layers", 3)
        self.kinds = config.get("layer_types") or [LOCAL if i % every else GLOBAL for i in range(self.layers)]
        if len(self.kinds) < self.layers or not set(self.kinds) <= {GLOBAL, LOCAL}:
            raise UserError(f"Choose a model whose layer_types has {GLOBAL} or {LOCAL} for each layer.")
        self.rope_bases = {
            GLOBAL: self._rope_base(GLOBAL, config.get("global_rope_theta", 160_000)),
            LOCAL: self._rope_base(LOCAL, config.get("local_rope_theta", 10_000)),
        }

    def table(self) -> Table:
        hidden, inner, bias = self.hidden_size, self.inner_size, self.has_bias
        norms = {"embeddings/norm": "embeddings.norm", "top/norm": "final_norm"}
        table: Table = {}
        for i in range(self.layers):
            ours, theirs = f"layer_{i}", f"layers.{i}"
            norms |= {f"{ours}/attention/norm": f"{theirs}.attn_norm"} if i else {}
            norms |= {f"{ours}/feed_forward/norm": f"{theirs}.mlp_norm"}
            table |= dense(
                f"{ours}/attention/qkv", [f"{theirs}.attn.Wqkv"], hidden, 3 * hidden, bias["attention"]
            )
            table |= dense(
                f"{ours}/attention/output", [f"{theirs}.attn.Wo"], hidden, hidden, bias["attention"]
            )
            table |= dense(f"{ours}/feed_forward/inner", [f"{theirs}.mlp.Wi"], hidden, 2 * inner, bias["mlp"])
            table |= dense(f"{ours}/feed_forward/output", [f"{theirs}.mlp.Wo"], inner, hidden, bias["mlp"])
        for ours, theirs in norms.items():
            table |= norm(ours, theirs, hidden, bias["norm"])
        return table

    def is_reader(self) -> bool:
        """Its classifiers of every kind have the same names."""
        return self.reader_class in self.config.get("architectures", [])

    def head_table(self) -> Table:
        size = self.hidden_size
        table = dense("top/head/dense", ["head.dense"], size, size, self.has_bias["classifier"])
        return table | norm("top/head/norm", "head.norm", size, self.has_bias["norm"])

    def embed(self, vectors: tf.Tensor, segments: tf.Tensor, layer: Layer) -> tf.Tensor:
        return layer.dropout(self._norm(layer, "norm", vectors))

    def encode(self, x: tf.Tensor, layer: Layer, embeddings: Layer) -> tf.Tensor:
        normed = self._norm(layer, "attention/norm", x) if layer.number else x
        positions = partial(self._positions, layer)
        x += layer.attention(normed, self.heads, positions, self.has_bias["attention"])
        normed = self._norm(layer, "feed_forward/norm", x)
        return x + layer.feed_forward(normed, 2 * self.inner_size, _gated_gelu, self.has_bias["mlp"])

    def finish(self, x: tf.Tensor, layer: Layer) -> tf.Tensor:
        return self._norm(layer, "norm", x)

    def before_span_head(self, x: tf.Tensor, layer: Layer) -> tf.Tensor:
        x = layer.dense("head/dense", x, self.hidden_size, self.has_bias["classifier"], gelu)
        return self._norm(layer, "head/norm", x)

    def config_with(self, layers: int) -> dict[str, Any]:
        return super().config_with(layers) | {"layer_types": self.kinds[:layers]}

    def _norm(self, layer: Layer, name: str, x: tf.Tensor) -> tf.Tensor:
        return layer.norm(name, x, epsilon=self.epsilon, use_bias=self.has_bias["norm"])

    def _positions(
        self, layer: Layer, queries: tf.Tensor, keys: tf.Tensor
    ) -> tuple[tf.Tensor, tf.Tensor, tf.Tensor | float]:
        kind, size = self.kinds[layer.number], width(queries)
        positions = tf.cast(tf.range(layer.packing.length), tf.float32)[:, None]
        # Rounded as PyTorch rounds them. NumPy's float32 power is less exact, and positions magnify that.
        frequencies = 1 / (self.rope_bases[kind] ** (np.arange(0, size, 2) / size)).astype(np.float32)
        angles = positions * np.tile(frequencies, 2)  # [L, d]
        cos, sin = tf.cos(angles), tf.sin(angles) * np.repeat([-1.0, 1.0], size // 2)
        queries, keys = (layer.fused(_rotated, x, cos, sin) for x in (queries, keys))
        if kind == GLOBAL:
            return queries, keys, 0.0
        too_far = tf.abs(positions - tf.transpose(positions)) > self.reach
        return queries, keys, VERY_NEGATIVE * tf.cast(too_far, tf.float32)

    def _rope_base(self, kind: str, older_setting: float | None) -> float:
        rope = (self.config.get("rope_parameters") or {}).get(kind) or {}
        if rope.get("rope_type", "default") != "default":
            raise UserError(f"It has rope_parameters {rope!r}. Choose a model with rope_type 'default'.")
        return float(rope.get("rope_theta") or older_setting or self.config["global_rope_theta"])


def _rotated(x: tf.Tensor, cos: tf.Tensor, sin: tf.Tensor) -> tf.Tensor:
    exact = tf.cast(x, tf.float32)
    halves_swapped = tf.concat(tf.split(exact, 2, axis=-1)[::-1], -1)
    return tf.cast(exact * cos + halves_swapped * sin, x.dtype)


def _gated_gelu(x: tf.Tensor) -> tf.Tensor:
    inputs, gates = tf.split(x, 2, axis=1)
    return gelu(inputs) * gates
