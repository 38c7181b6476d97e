"""From a checkpoint to a model that is ready to answer, and the settings that it reads with."""

import logging
from collections.abc import Mapping, Sequence
from contextlib import closing
from dataclasses import asdict, replace
from typing import Any

from squadlab.checkpoints.loading import Checkpoint
from squadlab.checkpoints.model_spec import ModelSpec
from squadlab.config.settings import Reading, pick
from squadlab.errors import UserError
from squadlab.nn.transformer.lora import LORA_SCOPE
from squadlab.qa_model import QAModel, Weights

logger = logging.getLogger(__name__)
DEFAULT_THRESHOLD = 0.5


def prediction_model(spec: ModelSpec) -> QAModel:
    encoder, precision = spec.pretrained, spec.reading.predict_precision
    if encoder and precision == "int8":  # In float32, the vectors could outweigh all of the layers.
        encoder = encoder.with_bfloat16_vectors()
    return QAModel(spec.architecture, spec.vectors, spec.trained_words, encoder, precision)


def loaded_model(checkpoint: Checkpoint, reading: Reading) -> QAModel:
    model = prediction_model(replace(checkpoint.spec, reading=reading))
    model.set_weights(checkpoint.weights)
    return model


def readings_of(checkpoints: Sequence[Checkpoint], changes: Mapping[str, Any]) -> list[Reading]:
    """Refuses a change that would have no effect on any of an ensemble's members."""
    asked = pick(Reading, changes)
    if asked.no_answer_threshold >= 0 and not any(each.spec.architecture.abstain for each in checkpoints):
        raise UserError(
            "This model was not trained to abstain, so it has no --no_answer_threshold. Leave the flag out, "
            "or train on questions of which some are unanswerable."
        )
    return [reading_of(checkpoint, changes) for checkpoint in checkpoints]


def reading_of(checkpoint: Checkpoint, changes: Mapping[str, Any]) -> Reading:
    """Applies the user's changes to the saved settings. The threshold is -1 only if it can't abstain."""
    reading = pick(Reading, {**asdict(checkpoint.spec.reading), **changes})
    if reading.predict_precision == "int8" and not checkpoint.spec.pretrained:
        logger.warning("int8 is only for a pretrained transformer, so this model predicts in float32.")
        reading = replace(reading, predict_precision="float32")
    chosen_in_training = float(checkpoint.weights.get("no_answer_threshold", -1))
    threshold = next(
        each for each in (reading.no_answer_threshold, chosen_in_training, DEFAULT_THRESHOLD) if each >= 0
    )
    return replace(reading, no_answer_threshold=threshold if checkpoint.spec.architecture.abstain else -1.0)


def without_lora(checkpoint: Checkpoint) -> Weights:
    """The checkpoint's parameters, with any LoRA merged into the matrices that it adapts."""
    if not checkpoint.spec.architecture.set.get("transformer.lora_rank"):
        return checkpoint.weights
    reading = replace(checkpoint.spec.reading, predict_precision="float32")
    with closing(loaded_model(checkpoint, reading)) as model:
        merged = model.merged_matrices()
    return {
        name: merged.get(name, array) for name, array in checkpoint.weights.items() if LORA_SCOPE not in name
    }
