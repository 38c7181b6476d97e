"""What this computer can do."""

import os
from functools import cache
from pathlib import Path


def core_count() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


@cache
def usable_precision(wanted: str) -> str:
    """Without instructions for it, bfloat16 is slower than float32."""
    cpu_info = Path("/proc/cpuinfo")
    flags = cpu_info.read_text().split() if cpu_info.exists() else []
    return wanted if "avx512_bf16" in flags else "float32"


def compiles_loops() -> bool:
    """`SQUADLAB_XLA=0` turns XLA off: steps are slower, but a run of seconds starts sooner."""
    return os.environ.get("SQUADLAB_XLA") != "0"


def cache_dir() -> Path:
    return Path(os.environ.get("SQUADLAB_CACHE") or Path.home() / ".cache" / "squadlab")
