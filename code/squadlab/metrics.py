"""Exact match and F1 as SQuAD v1.1 defines them. Standard library only."""

import re
import string
from collections import Counter
from collections.abc import Iterable, Mapping

from squadlab.data.examples import Example
from squadlab.errors import UserError

_DROP_PUNCTUATION = str.maketrans("", "", string.punctuation)
_ARTICLE = re.compile(r"\b(?:a|an|the)\b")


def scored_words(text: str) -> list[str]:
    """What is left of an answer once case, ASCII punctuation and articles are gone."""
    return _ARTICLE.sub(" ", text.lower().translate(_DROP_PUNCTUATION)).split()


def exact_match(prediction: str, references: Iterable[str]) -> float:
    """1 if the prediction has the same words as any reference, else 0."""
    predicted = scored_words(prediction)
    return float(any(predicted == scored_words(reference) for reference in references))


def f1(prediction: str, references: Iterable[str]) -> float:
    """The best word overlap with any reference, from 0 to 1."""
    predicted = Counter(scored_words(prediction))
    return max((_overlap(predicted, Counter(scored_words(text))) for text in references), default=0.0)


def evaluate(examples: Iterable[Example], predictions: Mapping[str, str]) -> dict[str, float]:
    """Mean scores, from 0 to 100, over the examples that have answers. An unanswered one scores 0."""
    scored = [example for example in examples if example.answers]
    if not scored:
        raise UserError("No question has an answer to score against. Give a labelled file.")
    pairs = [(predictions[example.id], example.answers) for example in scored if example.id in predictions]
    return {
        "exact_match": 100 * sum(exact_match(*pair) for pair in pairs) / len(scored),
        "f1": 100 * sum(f1(*pair) for pair in pairs) / len(scored),
    }


def _overlap(predicted: Counter[str], reference: Counter[str]) -> float:
    shared = (predicted & reference).total()
    # v1.1 gives 0 even when both answers are empty.
    return 2 * shared / (predicted.total() + reference.total()) if shared else 0.0
