"""`Reader`: trained models, asked from Python."""

from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

from squadlab.checkpoints.loading import PathLike, checkpoint_paths, load_checkpoint
from squadlab.errors import UserError
from squadlab.inference.decoding import Answer
from squadlab.inference.predictor import Predictor
from squadlab.limits import check_lengths


class Reader:
    """Answers questions about passages of any length. An empty question or passage gets an empty answer."""

    def __init__(self, predictor: Predictor) -> None:
        self._predictor = predictor
        self.answer("?", ".")  # Compiles the loops now, and not at the first real question.

    @classmethod
    def load(
        cls,
        path: PathLike | Sequence[PathLike],
        *,
        trust_code: bool = False,
        glove_path: PathLike | None = None,
        decode: str | None = None,
        max_answer_len: int | None = None,
    ) -> "Reader":
        """Opens a run folder or checkpoint; several, in a list or joined by commas, make an ensemble.

        `trust_code` lets a checkpoint run the modules that it carries. Only the starter's need `glove_path`.
        """
        vectors = Path(glove_path) if glove_path else None
        checkpoints = [load_checkpoint(each, trust_code, vectors) for each in checkpoint_paths(path)]
        changes = {"decode": decode, "max_answer_len": max_answer_len}
        return cls(
            Predictor.of(checkpoints, {name: value for name, value in changes.items() if value is not None})
        )

    def answer(self, question: str, context: str) -> Answer:
        return self.rank(question, context, n_best=1)[0]

    def rank(self, question: str, context: str, n_best: int = 5) -> list[Answer]:
        """Up to `n_best` answers, the most probable first."""
        return self.rank_many([(question, context)], n_best)[0]

    def answer_many(self, pairs: Iterable[tuple[str, str]]) -> list[Answer]:
        """For each (question, context). Much faster than one at a time."""
        return [answers[0] for answers in self.rank_many(pairs, n_best=1)]

    def rank_many(self, pairs: Iterable[tuple[str, str]], n_best: int = 5) -> list[list[Answer]]:
        if n_best < 1:
            raise UserError(f"n_best must be at least 1, not {n_best}.")
        return [prediction.answers(n_best) for prediction in self._predictor.predict(_checked(pairs))]


def _checked(pairs: Iterable[tuple[str, str]]) -> Iterator[tuple[str, str]]:
    for number, pair in enumerate(pairs, 1):
        if (
            not isinstance(pair, tuple | list)
            or len(pair) != 2
            or not all(isinstance(text, str) for text in pair)
        ):
            raise UserError(f"Question {number}: expected two strings, the question and the context.")
        check_lengths(pair[1], pair[0], f"Question {number}")
        yield pair[0], pair[1]
