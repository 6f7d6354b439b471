"""Plain aligned text. Nothing here is markup, so users' names print as they are."""

import json
from collections.abc import Iterable, Sequence
from fractions import Fraction
from typing import Any


def printable(text: object) -> str:
    """`text` with control characters spelled out, so that it cannot steer a terminal."""
    return "".join(c if c.isprintable() else ascii(c)[1:-1] for c in str(text))


def columns(rows: Iterable[Sequence[object]]) -> list[str]:
    cells = [[printable(cell) for cell in row] for row in rows]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    return ["  ".join(map(str.ljust, row, widths)).rstrip() for row in cells]


def panels(rows: Sequence[Sequence[object]], keys: int, width: int) -> list[str]:
    """A table, cut into as many as it takes to fit `width`. Each has the first `keys` columns."""

    def panel(start: int, stop: int) -> list[str]:
        return columns([*row[:keys], *row[start:stop]] for row in rows)

    lines, start = [], keys
    for column in range(keys + 1, len(rows[0])):
        if max(map(len, panel(start, column + 1))) > width:
            lines += [*panel(start, column), ""]
            start = column
    return lines + panel(start, len(rows[0]))


def exact(value: Fraction | None) -> str:
    """A fraction with its decimal value; only the decimal if the fraction is too long to read."""
    if value is None:
        return "-"
    if value.denominator == 1:
        return str(value)
    return f"{value} = {float(value):.3f}" if value.denominator < 1000 else f"{float(value):.3f}"


def as_json(value: Any) -> str:
    """Fractions become exact strings, like "3/7"."""
    return json.dumps(value, indent=2, default=str)


def counted_noun(number: int, noun: str) -> str:
    return f"1 {noun}" if number == 1 else f"{number:,} {noun}s"
