"""F1 against training time, as an SVG picture."""

import math
from html import escape

from records import Record

WIDTH, HEIGHT, LEFT, RIGHT, TOP, BOTTOM = 720, 440, 50, 610, 15, 395
MINUTES, SCORES = (1, 2, 5, 10, 20, 50, 120), range(20, 91, 10)


def plot(records: list[Record]) -> str:
    """Time is on a log scale. Runs of `fast` with another seed or module are unnamed rings."""
    parts = [f'<rect width="{WIDTH}" height="{HEIGHT}" fill="white"/>']
    for minutes in MINUTES:
        parts += [_line(f"M{_x(minutes)} {TOP}V{BOTTOM}"), _text(_x(minutes), BOTTOM + 16, minutes, "middle")]
    for score in SCORES:
        parts += [_line(f"M{LEFT} {_y(score)}H{RIGHT}"), _text(LEFT - 6, _y(score) + 4, score, "end")]
    parts.append(_text((LEFT + RIGHT) // 2, HEIGHT - 8, "minutes of training on two cores", "middle"))
    parts.append(_text(4, (TOP + BOTTOM) // 2, "F1"))
    labels: list[tuple[int, int]] = []
    for record in sorted(records, key=lambda record: -record["joint"]["f1"]):
        x, y = _x(record["seconds"] / 60), _y(record["joint"]["f1"])
        named = not record["name"].startswith(("with_", "fast_", "unchanged"))
        parts.append(
            f'<circle cx="{x}" cy="{y}" r="4" stroke="#1f5fa8" fill="{"#1f5fa8" if named else "none"}"/>'
        )
        if named:
            crowded = any(abs(x - left) < 90 and abs(y - top) < 14 for left, top in labels)
            labels.append((x, y + 18 * crowded))
            parts.append(_text(x + 7, labels[-1][1] - 6, record["name"]))
    font = 'font-family="sans-serif" font-size="12"'
    opening = f'<svg xmlns="http://www.w3.org/2000/svg" width="{WIDTH}" height="{HEIGHT}" {font}>'
    return "\n".join([opening, *parts, "</svg>\n"])


def _x(minutes: float) -> int:
    return round(LEFT + (RIGHT - LEFT) * math.log(minutes / MINUTES[0], MINUTES[-1] / MINUTES[0]))


def _y(score: float) -> int:
    return round(BOTTOM - (BOTTOM - TOP) * (score - SCORES[0]) / (SCORES[-1] - SCORES[0]))


def _line(path: str) -> str:
    return f'<path d="{path}" stroke="#ddd"/>'


def _text(x: int, y: int, words: object, anchor: str = "start") -> str:
    return f'<text x="{x}" y="{y}" text-anchor="{anchor}">{escape(str(words))}</text>'
