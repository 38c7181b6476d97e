"""The command line: `squadlab`, or `python code/main.py` in a checkout."""

import os
import signal
import sys
from collections.abc import Sequence
from importlib import import_module
from pathlib import Path

from squadlab.cli.options import MODES, parse
from squadlab.errors import RunFailed, UserError


def main(arguments: Sequence[str] | None = None, root: Path | None = None) -> int:
    """Runs one mode and gives its exit status. `data/` and `experiments/` are in `root`, by default here."""
    try:
        options = parse(arguments, root or Path())
        from squadlab.cli.console import set_up_console

        set_up_console(options.typed.get("gpu"))
        file, function = MODES[options.mode].split(".")
        return getattr(import_module(f"squadlab.cli.{file}"), function)(options) or 0
    except UserError as error:
        return _fail(str(error), 2)
    except RunFailed as error:
        return _fail(str(error), 1)
    except MemoryError:
        return _fail("Out of memory. Lower --batch_size or --context_len.", 1)
    except BrokenPipeError:  # As in `| head`. Python would complain again when it flushes at exit.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 1
    except OSError as error:
        return _fail(f"{error.filename}: {error.strerror}." if error.filename else str(error), 2)
    except KeyboardInterrupt:
        return 128 + signal.SIGINT


def _fail(message: str, status: int) -> int:
    print(f"error: {message}", file=sys.stderr)
    return status
