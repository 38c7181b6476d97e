"""Sizes past which input is refused rather than left to exhaust memory. docs/files.md lists them."""

from squadlab.errors import UserError

MAX_FILE_BYTES = 500_000_000  # Files read whole, after unpacking.
MAX_TEXT_LINES = 10_000_000  # Tables, token files and passages.
MAX_JSON_DEPTH = 100
MAX_PASSAGE_CHARS = 10_000_000
MAX_QUESTION_CHARS = 100_000
MAX_N_BEST = 1000

MAX_VECTOR_FILE_CHARS = 20_000_000_000  # After unpacking. These files are streamed.
MAX_VECTOR_LINES = 10_000_000
MAX_VECTOR_LINE_CHARS = 200_000

MAX_DOWNLOAD_BYTES = 4_000_000_000


def check_lengths(context: str, question: str, where: str) -> None:
    """Refuse an overlong passage or question. `where` opens the message."""
    if len(context) > MAX_PASSAGE_CHARS:
        raise UserError(
            f"{where}: the passage has {len(context):,} characters; the limit is {MAX_PASSAGE_CHARS:,}. "
            "Split it into shorter passages."
        )
    if len(question) > MAX_QUESTION_CHARS:
        raise UserError(
            f"{where}: the question has {len(question):,} characters; the limit is {MAX_QUESTION_CHARS:,}. "
            "Shorten it, or check that passage and question are not swapped."
        )
