"""An example and its answer, for the terminal: in colour, or with plain marks."""

import re
from collections.abc import Callable
from typing import TYPE_CHECKING

from colorama import Back, Fore, Style

from squadlab import metrics
from squadlab.data.examples import Example
from squadlab.data.tokens import Text, tokenize

if TYPE_CHECKING:
    from squadlab.inference.predictor import Prediction

LEGENDS = {
    True: f"{Fore.GREEN}green{Fore.RESET} is the true answer, "
    f"{Back.MAGENTA}magenta{Back.RESET} the predicted start, {Back.RED}red{Back.RESET} the predicted end",
    False: "[[this]] is the true answer, >>this the predicted start, this<< the predicted end",
}


def render(example: Example, prediction: "Prediction", is_known: Callable[[str], bool], colour: bool) -> str:
    answer = prediction.answers()[0].text
    question = tokenize(example.question)
    rows = {
        "QUESTION": _spaced_like(question, _words(question, is_known)),
        "TRUE ANSWER": " | ".join(dict.fromkeys(example.answers)),
        "PREDICTED ANSWER": answer,
        "F1 SCORE ANSWER": f"{metrics.f1(answer, example.answers):.3f}",
        "EM SCORE": str(bool(metrics.exact_match(answer, example.answers))),
    }
    lines = [f"{name:>20}: {printable(value)}" for name, value in rows.items()]
    lines = [f"{Fore.YELLOW}{line}{Fore.RESET}" for line in lines] if colour else lines
    passage = _marked_passage(example, prediction, is_known, colour)
    return "\n".join([f"CONTEXT: ({LEGENDS[colour]}, _this_ an unknown word)", passage, *lines, ""])


def _marked_passage(
    example: Example, prediction: "Prediction", is_known: Callable[[str], bool], colour: bool
) -> str:
    passage = prediction.passage
    first, last = passage.token_span(*example.span) if example.span else (-1, -1)
    start, end = next(iter(prediction.spans()), (-1, -1))
    pieces = []
    for i, word in enumerate(_words(passage, is_known)):
        if colour:
            style = Fore.GREEN * (first <= i <= last) + Back.MAGENTA * (i == start) + Back.RED * (i == end)
            word = f"{style}{word}{Style.RESET_ALL}" if style else word
        else:
            word = "[[" * (i == first) + ">>" * (i == start) + word + "<<" * (i == end) + "]]" * (i == last)
        pieces.append(word)
    return _spaced_like(passage, pieces)


def _words(text: Text, is_known: Callable[[str], bool]) -> list[str]:
    """No token holds a control character, so these are safe to print."""
    return [word if is_known(word) else f"_{word}_" for word in text.words]


def _spaced_like(text: Text, words: list[str]) -> str:
    return "".join(" " * bool(i and text.starts[i] > text.ends[i - 1]) + word for i, word in enumerate(words))


def printable(text: str) -> str:
    """On one line, and with nothing that a terminal would obey."""
    return re.sub(r"[\x00-\x1f\x7f-\x9f\u2028\u2029]+", " ", text)
