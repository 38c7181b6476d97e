"""Writing files so that a reader finds the old contents or the new, never a part."""

import json
import os
from pathlib import Path
from typing import Any

from squadlab.errors import UserError


def write_text(path: Path, text: str) -> None:
    if path.exists() and not path.is_file():  # Such as /dev/stdout, which must not be replaced.
        path.write_text(text, encoding="utf-8", errors="backslashreplace")
        return
    path = path.resolve()
    partial = path.with_name(f".{path.name}.partial")
    try:
        # A lone surrogate has no UTF-8 form, and its backslash form is also its JSON escape.
        partial.write_text(text, encoding="utf-8", errors="backslashreplace")
        flush_to_disk(partial)
        os.replace(partial, path)
    finally:
        partial.unlink(missing_ok=True)


def write_json(path: Path, value: Any, indent: int | None = None) -> None:
    write_text(path, json.dumps(value, ensure_ascii=False, indent=indent) + "\n")


def flush_to_disk(path: Path) -> None:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


def require_writable(path: Path, flag: str, *inputs: Path) -> None:
    """Refuses an output path before the work that would fill it."""
    if path.is_dir():
        raise UserError(f"{flag}={path} is a folder. Name a file.")
    if not path.parent.is_dir():
        raise UserError(f"{flag}={path}: there is no folder {path.parent}.")
    if not os.access(path if path.exists() and not path.is_file() else path.parent, os.W_OK):
        raise UserError(f"{flag}={path}: the folder {path.parent} can't be written.")
    if path.resolve() in (each.resolve() for each in inputs):
        raise UserError(f"{flag}={path} would overwrite a file that this command also uses. Choose another name.")
