"""`--mode=ask`."""

import json
import sys
from collections.abc import Iterator
from dataclasses import asdict

from squadlab.cli.models import load_predictor, named_checkpoints
from squadlab.cli.options import Options
from squadlab.data.questions import read_passage
from squadlab.errors import UserError


def ask(options: Options) -> None:
    named_checkpoints(options)
    context = read_passage(options.path("context_path"))
    if not context.strip():
        raise UserError(f"{options.context_path} is empty. It should hold the passage, as plain text.")
    predictor = load_predictor(options)
    from squadlab.analysis.terminal import printable
    from squadlab.inference.reader import Reader

    reader = Reader(predictor)
    for question in [options.question] if options.question else _typed_questions():
        answers = reader.rank(question, context, options.n_best)
        if options.json:
            print(json.dumps({"question": question, "answers": list(map(asdict, answers))}), flush=True)
            continue
        for answer in answers:
            print(
                f"{printable(answer.text)}  ({answer.score:.1%}, characters {answer.start}-{answer.end})",
                flush=True,
            )


def _typed_questions() -> Iterator[str]:
    """One a line, until the end of the input. The prompt goes to stderr, so that the answers can be piped."""
    while True:
        if sys.stdin.isatty():
            print("Question (Ctrl-D to leave): ", end="", file=sys.stderr, flush=True)
        if not (line := sys.stdin.readline()):
            return
        if line.strip():
            yield line.strip()
