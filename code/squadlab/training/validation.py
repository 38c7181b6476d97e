"""Scores a run's weights through the same graph and decoding that `official_eval` will use."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from squadlab import metrics
from squadlab.data.examples import Example
from squadlab.inference.predictor import Predictor


@dataclass(frozen=True)
class Scores:
    exact_match: float  # 0 to 1
    f1: float
    loss: float
    answers: list[str]


def score(predictor: Predictor, examples: Sequence[Example]) -> Scores:
    answers, losses = [], []
    for example, prediction in zip(examples, predictor.predict_examples(examples), strict=True):
        answers.append(prediction.answers()[0].text)
        first, last = prediction.passage.token_span(*example.span or (0, 0))
        if first <= last and prediction.log_probabilities.size:
            losses.append(-prediction.log_probabilities[0, first] - prediction.log_probabilities[1, last])
    pairs = [(answer, example.answers) for answer, example in zip(answers, examples, strict=True)]
    exact_match, f1 = (
        sum(metric(*pair) for pair in pairs) / len(pairs) for metric in (metrics.exact_match, metrics.f1)
    )
    return Scores(exact_match, f1, float(np.mean(losses)) if losses else float("nan"), answers)
