"""JSON and JSON Lines files, which are told apart by content: either may be named `.json`."""

import json
import re
from pathlib import Path
from typing import Any

from squadlab import limits
from squadlab.data.files import read_bytes
from squadlab.errors import UserError

_WHITESPACE = re.compile(r"\s*")
_TABLE_HINT = 'A spreadsheet must be saved as "CSV UTF-8" and named .csv.'


def read_documents(path: Path) -> list[tuple[int, Any]]:
    """Each top-level value of the file, with the line that it starts on."""
    text = _decode(path)
    decoder = json.JSONDecoder(strict=False)  # A raw tab or line break in a string is unambiguous.
    documents = []
    line, previous, start = 1, 0, _skip_whitespace(text, 0)
    too_deep = UserError(
        f"{path}: JSON nested more than the limit of {limits.MAX_JSON_DEPTH} levels. Flatten it."
    )
    while start < len(text):
        line += text.count("\n", previous, start)
        try:
            value, end = decoder.raw_decode(text, start)
        except json.JSONDecodeError as error:
            if error.pos == 0:
                raise UserError(
                    f"{path}: expected JSON, but it starts {text[:30]!r}. {_TABLE_HINT}"
                ) from error
            raise UserError(
                f"{path}, line {error.lineno}, column {error.colno}: broken JSON ({error.msg}). "
                "Mend it there, or export the file again."
            ) from error
        except ValueError as error:
            raise UserError(f"{path}, from line {line}: a number is too long. Put it in quotes.") from error
        except RecursionError:
            raise too_deep from None
        documents.append((line, value))
        previous, start = start, _skip_whitespace(text, end)
    if _is_too_deep([value for _, value in documents]):
        raise too_deep
    return documents


def describe(value: object) -> str:
    """What a JSON value is, for "expected ..., found ..." messages."""
    names = {dict: "an object", list: "a list", str: "text", int: "a number", float: "a number"}
    return names.get(type(value)) or json.dumps(value)


def _decode(path: Path) -> str:
    content = read_bytes(path)
    try:
        return content.decode(json.detect_encoding(content), "surrogatepass")  # As json.loads does.
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        raise UserError(f"{path}, line {line}: not UTF-8 text. Save JSON as UTF-8. {_TABLE_HINT}") from error


def _skip_whitespace(text: str, position: int) -> int:
    match = _WHITESPACE.match(text, position)
    return match.end() if match else position


def _is_too_deep(values: list[Any]) -> bool:
    level: list[Any] = [values]
    for _ in range(limits.MAX_JSON_DEPTH + 1):
        level = [
            child
            for parent in level
            for child in (parent.values() if type(parent) is dict else parent)
            if type(child) in (dict, list)
        ]
    return bool(level)
