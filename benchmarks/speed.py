"""Prints the figures of docs/speed.md. Run it while the machine does nothing else.

python benchmarks/speed.py [PART ...]
"""

import argparse
import json
import re
import sys
from collections.abc import Iterator
from functools import cached_property
from itertools import count
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from commands import ROOT, Measured, measure, script, squadlab
from plans import SETS
from records import describe_machine, read_records

from squadlab.data.questions import find_split, read_examples
from squadlab.data.stream import POOL_BATCHES
from squadlab.nn.sessions import usable_precision

Rows = Iterator[tuple[str, str]]
PARTS = ("training", "prediction", "asking", "articles", "startup", "scaling")


class Benchmark:
    """Each part is a method that yields (what, figure). Commands run once unmeasured, to fill the caches."""

    def __init__(self, options: argparse.Namespace, scratch: Path) -> None:
        self.options = options
        self.data_dir = Path(options.data_dir)
        self.scratch = (scratch / str(number) for number in count())

    @cached_property
    def dev(self) -> Path:
        return find_split(self.data_dir, "dev")

    def training(self) -> Rows:
        """Ours and the twin train on the same batches: one pool, which holds every length."""
        twins = {}
        for preset, cell in (("baseline", "gru"), ("baseline_lstm", "lstm")):
            twins[cell] = _printed(script("twin.py", self.data_dir, cell, python=self.options.twin_python))
            yield f"training, the twin with {cell}", f"{twins[cell]:.0f} examples/s"
            for precision in dict.fromkeys([usable_precision("bfloat16"), "float32"]):
                run = script("steps.py", self.data_dir, preset, precision, POOL_BATCHES)
                rate, share = _printed(run)
                figure = f"{rate:.0f} examples/s, {rate / twins[cell]:.1f} twins, {run.gigabytes:.1f} GB"
                yield f"training {preset}, --precision={precision}", f"{figure}, {share:.0%} of matmul rate"
        twin_epoch = len(read_examples(find_split(self.data_dir, "train"))) / twins["gru"]
        yield "one twin epoch", f"{twin_epoch:.0f} s"
        for record in read_records():
            if record["name"] in SETS["headline"] and record["machine"] == describe_machine():
                figure = f"{record['joint']['f1']:.1f} F1 in {record['seconds'] / twin_epoch:.2f} twin epochs"
                yield f"{record['name']}, from its record", figure

    def prediction(self) -> Rows:
        flags = f"--ckpt_load_dir={self.options.ckpt_load_dir}", f"--json_in_path={self.dev}"
        for _ in range(2):
            run = squadlab("--mode=official_eval", *flags, f"--json_out_path={next(self.scratch)}")
        questions, seconds = map(float, re.findall(r"[\d.]+", run.first("Answered")[1])[:2])
        yield "official_eval on dev", f"{questions / seconds:.0f} questions/s, {run.gigabytes:.1f} GB"

    def asking(self) -> Rows:
        def ask(what: object) -> Measured:
            return script("asking.py", self.options.ckpt_load_dir, self.dev, what)

        yield "one question", "{:.1f} ms, 99% within {:.1f} ms".format(*_printed(ask("latency")))
        for words in (10_000, 100_000):
            run = ask(words)
            yield f"a passage of {words:,} words", f"{_printed(run):.1f} s, {run.gigabytes:.1f} GB"

    def articles(self) -> Rows:
        run = script("asking.py", self.options.ckpt_load_dir, self.dev, "articles")
        yield "dev, with whole articles as passages", f"{_printed(run):.2f} F1"

    def startup(self) -> Rows:
        yield "--help", f"{min(squadlab('--help').seconds for _ in range(3)):.2f} s"
        code = "import tensorflow; print('imported', flush=True)"
        imported = min(measure(sys.executable, "-c", code).first("imported")[0] for _ in range(2))
        for preset in ("baseline", "fast"):
            first_step = min(self._first_step(f"--preset={preset}").seconds for _ in range(2))
            figure = f"{first_step - imported:.1f} s more than TensorFlow's import, {imported:.1f} s"
            yield f"the first step of {preset}", figure

    def scaling(self) -> Rows:
        """Distinct copies of the training set, so that nothing is shared between them."""
        examples = [e for e in read_examples(find_split(self.data_dir, "train")) if e.span]
        for copies in (1, 10):
            path = next(self.scratch).with_suffix(".jsonl")
            with open(path, "w", encoding="utf-8") as file:
                for copy, e in ((copy, e) for copy in range(copies) for e in examples[::4]):
                    answer = {"answer": e.answers[0], "answer_start": e.span and e.span[0]}
                    row = {"context": f"{e.context} {copy}", "question": f"{e.question} {copy}", **answer}
                    print(json.dumps(row), file=file)
            run = self._first_step("--preset=fast", f"--train_path={path}")
            megabytes = path.stat().st_size / 1e6
            yield f"to the first step on {megabytes:.0f} MB", f"{run.seconds:.1f} s, {run.gigabytes:.1f} GB"

    def _first_step(self, *flags: str) -> Measured:
        place = f"--data_dir={self.data_dir}", f"--train_dir={next(self.scratch)}"
        return squadlab(*place, "--embedding_size=50", "--print_every=1", *flags, until=", iter 1,")


def _printed(run: Measured) -> Any:
    return json.loads(run.lines[-1][1])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", metavar="PART", help=f"{', '.join(PARTS)}; default: all")
    parser.add_argument("--data_dir", default=ROOT / "data", help="holds SQuAD and the 50d vectors")
    parser.add_argument("--ckpt_load_dir", default=ROOT / "experiments" / "fast", help="a trained `fast`")
    parser.add_argument("--twin_python", default=sys.executable, help="a Python that has PyTorch")
    options = parser.parse_args()
    if unknown := set(options.parts) - set(PARTS):
        parser.error(f"there is no part {min(unknown)!r}")
    print(describe_machine())
    with TemporaryDirectory() as scratch:
        benchmark = Benchmark(options, Path(scratch))
        for part in options.parts or PARTS:
            for what, figure in getattr(benchmark, part)():
                print(f"{what:50}{figure}", flush=True)


if __name__ == "__main__":
    main()
