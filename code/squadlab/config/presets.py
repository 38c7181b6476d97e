"""Named configurations, one for each reported result. Each lists the flags that differ from the defaults."""

from pathlib import Path
from typing import Any

SAMPLE = Path(__file__).resolve().parent.parent / "data" / "sample"

# What a preset sets for its own transformer. Its rate could wreck another, which may have fewer layers too.
OF_THE_ENCODER = ("pretrained", "pretrained_learning_rate", "transformer.layers", "transformer.frozen")

_BIFOCAL_BASE: dict[str, Any] = {
    "encoder": "lstm",
    "share_encoder": False,
    "attention": "bifocal",
    "modeling": (),
    "set": {"bifocal.matching": "none", "bifocal.p2q": False},
    "hidden_size": 100,
    "train_vectors": "all",
    "batch_size": 32,
    "decay_rate": 0.96,
    "dropout": 0.0,
    "num_epochs": 1,
}
_BIFOCAL_MACRO = _BIFOCAL_BASE | {"set": {"bifocal.matching": "none"}}
_BIFOCAL_FILTER = _BIFOCAL_MACRO | {"input_layers": ("filter",)}
_BIFOCAL_MICRO = _BIFOCAL_FILTER | {"set": {}, "modeling": ("aggregation",), "output_layer": "feed_forward"}

_FAST: dict[str, Any] = {
    "input_layers": ("affixes", "match_features"),
    "encoder": "lstm",
    "attention": "multi_level",
    "modeling": ("question_blend", "residual"),
    "set": {"residual.layers": 2},
    "output_layer": "bilinear",
    "hidden_size": 64,
    "embedding_size": 50,
    "train_vectors": "question",
    "unknown_vectors": "random",
    "context_len": 320,
    "predict_precision": "bfloat16",
    "batch_size": 128,
    "optimizer": "muon",
    "learning_rate": 0.005,
    "weight_decay": 0.1,
    "adam_beta2": 0.98,
    "warmup_steps": 50,
    "cooldown_share": 0.6,
    "dropout": 0.07,
    "dropout_mask": "sequence",
    "crop_lens": (56,),
    "crop_share": 0.8,
    "num_epochs": 6,
    "print_every": 100,
    "eval_every": 5000,
}

_TRANSFORMER_SMALL: dict[str, Any] = {
    "pretrained": "cross-encoder/ms-marco-MiniLM-L12-v2",
    "embedding_size": 0,
    "encoder": "none",
    "attention": "none",
    "modeling": (),
    "output_layer": "subword",
    "context_len": 320,
    "length_penalty": 0.03,
    "predict_precision": "bfloat16",
    "batch_size": 16,
    "learning_rate": 0.001,
    "pretrained_learning_rate": 0.00015,
    "adam_beta2": 0.98,
    "warmup_steps": 25,
    "cooldown_share": 0.7,
    "max_gradient_norm": 1.0,
    "dropout": 0.0,
    "crop_lens": (56,),
    "crop_share": 0.75,
    "shared_norm": 0.1,
    "max_steps": 1270,
    "print_every": 25,
    "save_every": 200,
    "eval_every": 5000,
    "eval_examples": 500,
}

PRESETS: dict[str, dict[str, Any]] = {
    "baseline": {},
    "baseline_lstm": {"encoder": "lstm"},
    "coattention": {
        "encoder": "lstm",
        "attention": "coattention",
        "modeling": ("fusion",),
        "embedding_size": 200,
        "context_len": 450,
        "dropout": 0.2,
    },
    "bifocal_base": _BIFOCAL_BASE,
    "bifocal_macro": _BIFOCAL_MACRO,
    "bifocal_filter": _BIFOCAL_FILTER,
    "bifocal_micro": _BIFOCAL_MICRO,
    "bifocal": _BIFOCAL_MICRO
    | {
        "set": {"lstm.drop_states": False},  # Dropout shrinks the cosines of matching, in training only.
        "embedding_size": 300,
        "unknown_vectors": "random",
        "dropout": 0.2,
        "question_len": 28,
        "context_len": 300,
        "num_epochs": 5,
    },
    "fast": _FAST | {"shared_norm": 0.25},
    "best": _FAST
    | {
        "modeling": ("question_blend", "residual", "self_attention", "residual"),
        "set": {},
        "hidden_size": 96,
        "learning_rate": 0.004,
        "dropout": 0.15,
        "word_dropout": 0.15,
        "num_epochs": 16,
        "eval_every": 20000,
    },
    "transformer_small": _TRANSFORMER_SMALL,
    "transformer": _TRANSFORMER_SMALL
    | {
        "pretrained": "answerdotai/ModernBERT-base",
        "set": {"transformer.layers": 19, "transformer.frozen": 6},
        "warmup_steps": 40,
        "crop_lens": (32, 56),
        "crop_share": 0.9,
        "max_steps": 1600,
        "print_every": 10,
    },
    "transformer_long": _TRANSFORMER_SMALL
    | {
        "pretrained": "answerdotai/ModernBERT-base",
        "set": {"transformer.frozen": 4},
        "batch_size": 32,
        "pretrained_learning_rate": 0.0001,
        "layer_decay": 0.95,
        "warmup_steps": 80,
        "crop_lens": (40, 56, 72),
        "crop_share": 0.92,
        "shared_norm": 0.05,
        "max_steps": 2500,
        "print_every": 5,
        "save_every": 100,
    },
    # `fast` in small, on the packaged questions. It needs no download.
    "sample": _FAST
    | {
        "train_path": str(SAMPLE / "train.jsonl"),
        "dev_path": str(SAMPLE / "dev.jsonl"),
        "glove_path": "none",
        "train_vectors": "all",
        "hidden_size": 32,
        "batch_size": 32,
        "num_epochs": 5,
        "warmup_steps": 10,
        "crop_lens": (),
        "crop_share": 0.0,
        "print_every": 30,
    },
    # The default with --init_from. It names no architecture, so it suits any checkpoint.
    "finetune": {
        "batch_size": 16,
        "learning_rate": 0.001,
        "warmup_steps": 10,
        "cooldown_share": 0.6,
        "dropout": 0.1,
        "dropout_mask": "sequence",
        "num_epochs": 5,
        "print_every": 10,
        "eval_every": 100,
    },
}
