"""The one place that imports TensorFlow: quietly, and at the first use of `tf`, since it takes seconds."""

import ctypes
import logging
import os
import platform
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from importlib import import_module
from typing import TYPE_CHECKING, Any

XLA_FOLDER = "ram://squadlab_xla"  # See xla_cache.py.
_M_ARENA_MAX = -8
_stderr_lock = threading.RLock()


@contextmanager
def quietly() -> Iterator[None]:
    """Silences stderr, where TensorFlow writes before it reads its log level. Level 0 shows everything."""
    with _stderr_lock, open(os.devnull, "w") as nowhere:
        screen = os.dup(2)
        try:
            if os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3") != "0":
                os.dup2(nowhere.fileno(), 2)
            yield
        finally:
            os.dup2(screen, 2)
            os.close(screen)


def _share_one_heap() -> None:
    """By default glibc gives each thread a heap, so saving and validating can't reuse what a step freed."""
    if platform.libc_ver()[0] == "glibc":
        ctypes.CDLL("libc.so.6").mallopt(_M_ARENA_MAX, 1)


@contextmanager
def _postponing_keras() -> Iterator[None]:
    """Makes TensorFlow's optional early import of Keras fail, so Keras loads only when it is used."""
    name = "keras.src.optimizers"
    sys.modules.setdefault(name, None)  # type: ignore[arg-type]
    try:
        yield
    finally:
        if sys.modules[name] is None:
            del sys.modules[name]


@cache
def import_tensorflow() -> Any:
    _share_one_heap()
    with quietly(), _postponing_keras():
        flags, folder_flag = os.environ.get("TF_XLA_FLAGS", ""), "--tf_xla_persistent_cache_directory"
        # TensorFlow reads them when it first looks for devices. They may also be the name of a file.
        if folder_flag not in flags and not os.path.isfile(flags):
            os.environ["TF_XLA_FLAGS"] = f"{flags} {folder_flag}={XLA_FOLDER}".strip()
        # TensorFlow leaves oneDNN off without AVX-512, where large matmuls then take half as long again.
        os.environ.setdefault("TF_ENABLE_ONEDNN_OPTS", "1")
        tensorflow = import_module("tensorflow.compat.v1")
    tensorflow.get_logger().setLevel(logging.ERROR)
    return tensorflow


@cache
def gpu_name() -> str:
    """Returns the name of the GPU that sessions use, or "" if they run on the CPU."""
    with quietly():
        gpus = tf.config.list_physical_devices("GPU")
    return tf.config.experimental.get_device_details(gpus[0]).get("device_name", "unnamed") if gpus else ""


class _OnFirstUse:
    def __getattr__(self, name: str) -> Any:
        return getattr(import_tensorflow(), name)


if TYPE_CHECKING:
    import tensorflow.compat.v1 as tf
else:
    tf = _OnFirstUse()
