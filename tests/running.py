"""Runs the real command line: in this process, which spares TensorFlow's import, or in one of its own."""

import io
import logging
import subprocess
import sys
from contextlib import redirect_stderr, redirect_stdout
from dataclasses import dataclass
from pathlib import Path
from unittest import mock

from squadlab.cli import main

ROOT = Path(__file__).resolve().parent.parent
COMMAND = [sys.executable, str(ROOT / "code" / "main.py")]
SAMPLE = ROOT / "code" / "squadlab" / "data" / "sample"
ON_SAMPLE = [f"--train_path={SAMPLE / 'train.jsonl'}", f"--dev_path={SAMPLE / 'dev.jsonl'}"]
TINY = [
    *ON_SAMPLE,
    "--glove_path=none",
    "--embedding_size=8",
    "--hidden_size=8",
    "--batch_size=8",
    "--max_examples=40",
    "--max_steps=6",
    "--precision=float32",
]


@dataclass
class Outcome:
    status: int
    out: str
    err: str


def squadlab(*flags, stdin=""):
    out, err = io.StringIO(), io.StringIO()
    logger = logging.getLogger("squadlab")
    with (
        redirect_stdout(out),
        redirect_stderr(err),
        mock.patch("sys.stdin", io.StringIO(stdin)),
        mock.patch.multiple(logger, handlers=[], propagate=True),
    ):
        status = main([str(flag) for flag in flags])
    return Outcome(status, out.getvalue(), err.getvalue())


def squadlab_process(*flags, **options):
    done = subprocess.run([*COMMAND, *map(str, flags)], capture_output=True, text=True, **options)
    return Outcome(done.returncode, done.stdout, done.stderr)
