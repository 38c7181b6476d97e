"""The questions that a run learns from, and those that it is judged on."""

import hashlib
import zlib
from bisect import bisect_left
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cache, cached_property
from itertools import accumulate
from pathlib import Path

from squadlab.config.settings import Sources
from squadlab.data.examples import Example
from squadlab.data.questions import find_split, read_examples
from squadlab.data.tokens import has_tokens
from squadlab.errors import UserError

THRESHOLD_QUESTIONS = 2200  # Enough to choose the no-answer threshold on.
LONG_ARTICLE = 20  # In questions


@dataclass(frozen=True)
class Splits:
    train: list[Example]
    validation: list[Example]
    description: str
    held_out_articles: int = 0  # Zero if `validation` is from a file of its own.
    for_threshold: Sequence[Example] = ()  # Held out of training, where `validation` is not.

    @classmethod
    def read(
        cls,
        sources: Sources,
        abstain: bool | None = None,
        hold_out: bool = False,
        untitled_by_position: bool = False,
    ) -> "Splits":
        """`abstain` keeps the unanswerable questions; None keeps them if the training file has any.

        `hold_out` validates on the training file's articles, even where SQuAD's dev set is at hand.
        A file of one article has its passages held out, and one of a single passage its questions.
        """
        train_path = Path(sources.train_path or _squad_path(sources, "train"))
        dev_path = (
            None
            if hold_out or sources.holdout_articles
            else Path(sources.dev_path or _squad_path(sources, "dev"))
        )
        train = read_examples(train_path)
        if not any(map(_has_answer, train)):
            raise UserError(
                f"{train_path} has no question whose answer is in its passage, so nothing to train on."
            )
        train = _numbered(train) if untitled_by_position else train
        abstain = any(example.unanswerable for example in train) if abstain is None else abstain
        count = 0
        for_threshold: list[Example] = []
        if dev_path:
            validation, origin = read_examples(dev_path), str(dev_path)
            if abstain:
                train, for_threshold = _split(train, _threshold_articles(train))
        else:
            unit = "article(s)"
            if len({example.context for example in train}) == 1:
                train, unit = [replace(example, article=example.question) for example in train], "question(s)"
            elif len({example.article for example in train}) == 1:
                train, unit = [replace(example, article=example.context) for example in train], "passage(s)"
            articles = _held_out(train, sources.holdout_articles, train_path)
            train, validation = _split(train, articles)
            count, origin = len(articles), f"{len(articles)} held-out {unit} of that file"
        limit = sources.max_examples or None
        train = [e for e in train if _has_answer(e) or abstain and _has_none(e)][:limit]
        validation = [example for example in validation if example.labelled][:limit]
        if not validation:
            raise UserError(f"There is no question with an answer to validate on in {dev_path}.")
        description = (
            f"Training on {len(train)} questions from {train_path}; Dev is {len(validation)} from {origin}"
        )
        return cls(train, validation, description, count, [e for e in for_threshold if e.labelled][:limit])

    @cached_property
    def unanswerable_share(self) -> float:
        """What the threshold is chosen for. A few held-out articles may have quite another share."""
        examples = _open_to_both_kinds(self.train)
        return sum(example.unanswerable for example in examples) / max(len(examples), 1)


def default_holdout(articles: int) -> int:
    return max(articles // 10, 1)


def checksum(examples: Iterable[Example], in_order: bool = False) -> str:
    """Of the passages, questions and answers, whatever their ids and their file's name and format."""

    def digest(value: object) -> bytes:
        return hashlib.sha256(repr(value).encode(errors="backslashreplace")).digest()[:8]

    passage = cache(digest)
    each = [digest((passage(e.context), e.question, e.answers, e.span, e.unanswerable)) for e in examples]
    return hashlib.sha256(b"".join(each if in_order else sorted(each))).hexdigest()[:16]


def fixed_sample(examples: Sequence[Example], count: int) -> list[Example]:
    """The same whatever the seed and the order of the rows. A smaller sample is a part of a larger one."""
    return sorted(examples, key=lambda e: (_crc(e.question + e.context[:50]), e.question, e.context))[:count]


def _squad_path(sources: Sources, split: str) -> Path:
    return find_split(Path(sources.data_dir), split, sources.squad_version)


def _held_out(examples: list[Example], count: int, path: Path) -> list[str]:
    articles = _in_fixed_order(filter(_has_answer, examples))
    mend = "Lower --holdout_articles" if count > 1 else "Add passages"
    count = count or default_holdout(len(articles))
    if count >= len(articles):
        raise UserError(
            f"{path} has {len(articles)} article(s), too few to hold out {count} and train on the rest. "
            f"{mend}, or give --dev_path."
        )
    return articles[:count]


def _threshold_articles(examples: list[Example]) -> list[str]:
    if not any(example.unanswerable for example in examples):
        return []
    examples = _open_to_both_kinds(examples)
    articles, sizes = _in_fixed_order(examples), Counter(example.article for example in examples)
    enough = bisect_left(list(accumulate(sizes[article] for article in articles)), THRESHOLD_QUESTIONS) + 1
    return articles[: min(len(articles) // 10, enough)]


def _open_to_both_kinds(examples: list[Example]) -> list[Example]:
    """A long article with no unanswerable question was never given any, like a third of SQuAD 2.0's."""
    sizes = Counter(example.article for example in examples)
    given = {example.article for example in examples if example.unanswerable}
    return [e for e in examples if e.article in given or sizes[e.article] < LONG_ARTICLE]


def _in_fixed_order(examples: Iterable[Example]) -> list[str]:
    """Their articles, in one order whatever the seed and the order of the rows, so that runs compare."""
    return sorted({example.article for example in examples}, key=lambda article: (_crc(article), article))


def _split(examples: list[Example], articles: list[str]) -> tuple[list[Example], list[Example]]:
    aside = set(articles)
    return [e for e in examples if e.article not in aside], [e for e in examples if e.article in aside]


def _numbered(examples: list[Example]) -> list[Example]:
    """Runs of format 1 named each untitled passage by its place in the file, and held it out by that name."""
    numbers = {context: n for n, context in enumerate(dict.fromkeys(e.context for e in examples), 1)}
    return [
        replace(e, article=f"passage-{numbers[e.context]}") if e.article == e.context else e for e in examples
    ]


def _has_answer(example: Example) -> bool:
    answer = example.context[slice(*example.span)] if example.span else ""
    return has_tokens(answer) and has_tokens(example.question)


def _has_none(example: Example) -> bool:
    return example.unanswerable and has_tokens(example.context) and has_tokens(example.question)


def _crc(text: str) -> int:
    return zlib.crc32(text.encode(errors="replace"))
