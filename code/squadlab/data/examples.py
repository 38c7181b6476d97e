"""A question about a passage, whichever kind of file it came from."""

from dataclasses import dataclass


@dataclass(frozen=True, slots=True)
class Example:
    id: str
    context: str
    question: str
    answers: tuple[str, ...] = ()  # The references to score against; none means "predict, don't score".
    span: tuple[int, int] | None = None  # context[start:end] is the answer to train on.
    article: str = ""  # Examples of one article are held out together.
