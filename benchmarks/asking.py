"""Measures a loaded `Reader` on dev's text, and prints one figure as JSON.

python benchmarks/asking.py CHECKPOINT DEV_FILE latency|articles|mismatched|WORDS
"""

import json
import random
import statistics
import sys
import time
from collections import defaultdict
from pathlib import Path

import commands  # noqa: F401

from squadlab import Reader, metrics
from squadlab.data.examples import Example
from squadlab.data.questions import read_examples
from squadlab.data.tokens import tokenize


def latency(reader: Reader, examples: list[Example]) -> list[float]:
    """The median and the 99th percentile, in ms, of one question on each passage of up to 300 tokens."""
    times = []
    for context, question in {example.context: example.question for example in examples[::20]}.items():
        if len(tokenize(context)) <= 300:
            began = time.perf_counter()
            reader.answer(question, context)
            times.append(1000 * (time.perf_counter() - began))
    return [statistics.median(times), statistics.quantiles(times, n=100)[-1]]


def long_passage(reader: Reader, examples: list[Example], word_count: int) -> float:
    """Seconds for one question on the first words of dev's passages, joined."""
    words = " ".join(dict.fromkeys(example.context for example in examples)).split()
    began = time.perf_counter()
    reader.answer(examples[0].question, " ".join(words[:word_count]))
    return time.perf_counter() - began


def whole_articles(reader: Reader, examples: list[Example]) -> float:
    """F1 when each question is asked of its whole article."""
    paragraphs: dict[str, dict[str, None]] = defaultdict(dict)
    for example in examples:
        paragraphs[example.article][example.context] = None
    articles = {name: "\n\n".join(each) for name, each in paragraphs.items()}
    answers = reader.answer_many((example.question, articles[example.article]) for example in examples)
    predictions = {example.id: answer.text for example, answer in zip(examples, answers, strict=True)}
    return metrics.evaluate(examples, predictions)["f1"]


def mismatched(reader: Reader, examples: list[Example]) -> float:
    """The percentage of questions on which it abstains, each asked of a passage from another article."""
    rng, articles = random.Random(0), {example.article for example in examples}
    others = {name: list({e.context: None for e in examples if e.article != name}) for name in articles}
    answers = reader.answer_many((e.question, rng.choice(others[e.article])) for e in examples)
    return 100 * statistics.fmean(answer.abstained for answer in answers)


def main(checkpoint: str, dev_path: str, what: str) -> None:
    reader, examples = Reader.load(checkpoint), read_examples(Path(dev_path))
    if what.isdigit():
        print(json.dumps(long_passage(reader, examples, int(what))))
    else:
        measures = {"latency": latency, "articles": whole_articles, "mismatched": mismatched}
        print(json.dumps(measures[what](reader, examples)))


if __name__ == "__main__":
    main(*sys.argv[1:])
