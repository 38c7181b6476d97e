"""Opening a user's file, plain or gzipped, with every failure put in the user's terms."""

import gzip
import io
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from squadlab import limits
from squadlab.errors import UserError


def is_gzipped(path: Path) -> bool:
    return path.suffix.lower() == ".gz"


def format_suffix(path: Path) -> str:
    """`.csv` for both `a.csv` and `A.CSV.GZ`."""
    return (Path(path.stem) if is_gzipped(path) else path).suffix.lower()


def plain_or_gzipped(path: Path) -> Path | None:
    """Whichever of `path` and `path.gz` exists."""
    return next((found for found in (path, Path(f"{path}.gz")) if found.is_file()), None)


@contextmanager
def open_unpacked(path: Path) -> Iterator[gzip.GzipFile | io.BufferedReader]:
    try:
        with gzip.open(path) if is_gzipped(path) else path.open("rb") as file:
            yield file
    except (gzip.BadGzipFile, EOFError, zlib.error) as error:
        raise UserError(
            f"{path}: not a whole gzip file ({error}). "
            "Copy it again or, if it is already unpacked, take .gz off its name."
        ) from error
    except OSError as error:
        raise UserError(f"{path}: can't be read ({error.strerror}). Check the path.") from error


def read_bytes(path: Path) -> bytearray:
    content = bytearray()
    with open_unpacked(path) as file:
        while block := file.read(1 << 20):
            content += block
            if len(content) > limits.MAX_FILE_BYTES:
                raise UserError(
                    f"{path}: holds more than the limit of {limits.MAX_FILE_BYTES:,} bytes. "
                    "Split it into smaller files."
                )
    return content


def read_text(path: Path, mend: str = "Save it with UTF-8 encoding.") -> str:
    """The file's UTF-8 text, with its line endings untouched so that offsets hold."""
    try:
        text = read_bytes(path).decode("utf-8-sig")
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        raise UserError(f"{path}, line {line}: not UTF-8 text. {mend}") from error
    if "\0" in text:  # UTF-16 without a byte-order mark is valid UTF-8, and gibberish.
        raise UserError(f"{path}: not UTF-8 text (it holds NUL bytes). {mend}")
    if max(text.count("\n"), text.count("\r")) > limits.MAX_TEXT_LINES:
        raise UserError(f"{path}: longer than the limit of {limits.MAX_TEXT_LINES:,} lines. Split it.")
    return text
