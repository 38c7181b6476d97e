"""From each token's chances of starting and ending the answer to ranked spans."""

from dataclasses import dataclass

import numpy as np


@dataclass(frozen=True)
class Answer:
    """`text == context[start:end]`. The score is P(start) P(end), from 0 to 1."""

    text: str
    start: int
    end: int
    score: float


def joint_spans(starts: np.ndarray, ends: np.ndarray, max_len: int, count: int) -> list[tuple[int, int]]:
    """The `count` spans (first, last), of up to `max_len` tokens, with the top starts[first] + ends[last]."""
    max_len = min(max_len or len(starts), len(starts))
    # Each of the best spans begins at one of the `count` starts whose own best span is highest.
    firsts = _top(starts + _max_ahead(ends, max_len), count)
    spans = [
        (first, first + ahead) for first in firsts for ahead in _top(ends[first : first + max_len], count)
    ]
    return sorted(spans, key=lambda span: -(starts[span[0]] + ends[span[1]]))[:count]


def independent_span(starts: np.ndarray, ends: np.ndarray) -> tuple[int, int]:
    """The starter's and both papers' way. The end may come before the start, which gives an empty answer."""
    return int(starts.argmax()), int(ends.argmax())


def _top(values: np.ndarray, count: int) -> list[int]:
    return [int(values.argmax())] if count == 1 else np.argsort(-values, kind="stable")[:count].tolist()


def _max_ahead(values: np.ndarray, length: int) -> np.ndarray:
    """result[i] = max(values[i : i + length]), by doubling the reach."""
    result, reach = values.copy(), 1
    while reach < length:
        shift = min(reach, length - reach)
        result[:-shift] = np.maximum(result[:-shift], result[shift:])
        reach += shift
    return result
