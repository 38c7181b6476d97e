"""What reaches the screen: our log lines, above any progress bar, and none of TensorFlow's noise."""

import logging
import os
import sys

from tqdm import tqdm

from squadlab.machine import keep_compiled_loops


class _ConsoleHandler(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        if not getattr(record, "log_only", False):
            prefix = "warning: " if record.levelno >= logging.WARNING else ""
            tqdm.write(prefix + record.getMessage(), file=sys.stderr)


def set_up_console(gpu: int | None) -> None:
    if gpu is not None:
        os.environ["CUDA_VISIBLE_DEVICES"] = str(gpu)
    os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")
    logger = logging.getLogger("squadlab")
    logger.setLevel(logging.INFO)
    logger.handlers = [_ConsoleHandler()]
    logger.propagate = False
    if hasattr(sys.stdout, "reconfigure"):
        sys.stdout.reconfigure(errors="backslashreplace")


def import_tensorflow() -> None:
    """With stderr closed off, since it writes there before it reads its log level. It takes seconds."""
    if "tensorflow" in sys.modules:
        return
    keep_compiled_loops()
    screen = os.dup(2)
    with open(os.devnull, "w") as nowhere:
        os.dup2(nowhere.fileno(), 2)
    try:
        import tensorflow
    finally:
        os.dup2(screen, 2)
        os.close(screen)
    tensorflow.get_logger().setLevel(logging.ERROR)


def wants_colour() -> bool:
    return sys.stdout.isatty() and not os.environ.get("NO_COLOR")
