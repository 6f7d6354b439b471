"""CSV in which text stays text when a spreadsheet opens it."""

import csv
from collections.abc import Iterable, Mapping
from typing import TextIO


def write_csv(rows: Iterable[Mapping[str, object]], file: TextIO) -> None:
    """One column for each key of any row. Open `file` with newline=""."""
    rows = list(rows)
    keys = list(dict.fromkeys(key for row in rows for key in row))
    writer = csv.writer(file)
    writer.writerow(map(_inert, keys))
    writer.writerows([_inert(row.get(key)) for key in keys] for row in rows)


def _inert(value: object) -> object:
    """A leading apostrophe stops a spreadsheet from running a cell as a formula."""
    if value is None or isinstance(value, int | float):
        return value
    text = str(value)
    runs = text.lstrip().startswith(("=", "+", "-", "@")) or text.startswith(("\t", "\r"))
    return f"'{text}" if runs else text
