"""Runs commands as a user would, and measures them."""

import os
import signal
import subprocess
import sys
import time
from dataclasses import dataclass
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
sys.path.insert(0, str(ROOT / "code"))  # So that the benchmarks measure this checkout, installed or not.


@dataclass(frozen=True)
class Measured:
    seconds: float
    gigabytes: float  # Peak resident memory
    lines: list[tuple[float, str]]  # Each line of output, and the second at which it came

    def first(self, text: str) -> tuple[float, str]:
        return next((second, line) for second, line in self.lines if text in line)


def measure(*command: object, until: str = "") -> Measured:
    """Runs a command to its end, or kills it at the first line that holds `until`."""
    began, words, lines = time.perf_counter(), [str(word) for word in command], []
    with subprocess.Popen(words, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True) as process:
        for line in process.stdout or ():
            lines.append((time.perf_counter() - began, line.rstrip()))
            if until and until in line:
                os.kill(process.pid, signal.SIGKILL)
                break
        _, status, usage = os.wait4(process.pid, 0)
    if status and not (until and lines and until in lines[-1][1]):
        sys.exit("\n".join([f"Failed: {' '.join(words)}", *(line for _, line in lines[-10:])]))
    unit = 1 if sys.platform == "darwin" else 1024
    return Measured(time.perf_counter() - began, usage.ru_maxrss * unit / 1e9, lines)


def squadlab(*flags: object, until: str = "") -> Measured:
    return measure(sys.executable, ROOT / "code" / "main.py", *flags, until=until)


def script(name: str, *arguments: object, python: str = sys.executable) -> Measured:
    return measure(python, ROOT / "benchmarks" / name, *arguments)
