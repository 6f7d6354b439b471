"""Reading CSV as spreadsheets save it."""

import csv
import json
import re
from collections.abc import Iterator
from itertools import chain, islice, zip_longest

from netcdc.errors import InputError
from netcdc.jobs.formats import Rows
from netcdc.jobs.jsonlines import encode_each

MAX_FIELD = 64 << 20
_DELIMITERS = ",;\t"
_EXCEL_HINT = re.compile("sep=(.)\n?")
_ROWS_AT_ONCE = 1000


def rows_as_json(path: str, lines: Iterator[str], format: Rows) -> Iterator[str]:
    """A CSV file's rows as lines of JSON."""
    encoder = json.JSONEncoder(ensure_ascii=False, separators=(",", ":"))
    rows = _rows(path, lines, format)
    while batch := list(islice(rows, _ROWS_AT_ONCE)):
        yield "\n".join(encode_each(encoder, batch)) + "\n"


def _rows(path: str, lines: Iterator[str], format: Rows) -> Iterator[list[str] | dict[str, str]]:
    head = []
    for line in lines:
        head.append(line)
        if line.strip():
            break
    delimiter = format.delimiter
    if head and (stated := _EXCEL_HINT.fullmatch(head[-1])):
        delimiter, head[-1] = delimiter or stated[1], "\n"
    delimiter = delimiter or _delimiter(path, "".join(head))
    csv.field_size_limit(max(csv.field_size_limit(), MAX_FIELD))
    reader = csv.reader(chain(head, lines), delimiter=delimiter, strict=True)
    names: list[str] | None = None
    try:
        for row in reader:
            if not any(map(str.strip, row)):
                continue
            if not format.header:
                yield row
            elif names is None:
                names = [name.strip() for name in row]
                if len(set(filter(None, names))) < sum(map(bool, names)):
                    raise csv.Error("the header repeats a name")
            else:
                yield _named(names, row)
    except csv.Error as error:
        raise InputError(
            f"Bad CSV in {path}, line {reader.line_num}: {error}. "
            "Check the quotes and delimiters, and that a header is the first row."
        ) from None


def _named(names: list[str], row: list[str]) -> dict[str, str]:
    if len(row) == len(names) and all(names):
        return dict(zip(names, row, strict=True))
    if len(row) < len(names) and any(names[len(row) :]):
        raise csv.Error(f"the header has {len(names)} fields, and this row has {len(row)}")
    named = {}
    for column, (name, field) in enumerate(zip_longest(names, row, fillvalue="")):
        if name or (field and column == 0):  # A data frame's index has no name.
            named[name] = field
        elif field.strip():
            raise csv.Error(f"field {column + 1} has no name in the header")
    return named


def _delimiter(path: str, first_row: str) -> str:
    unquoted = "".join(first_row.split('"')[::2])
    used = [mark for mark in _DELIMITERS if mark in unquoted]
    if len(used) > 1:
        raise InputError(
            f"The first row of {path} has both {used[0]!r} and {used[1]!r}. "
            "Say which is the delimiter in the job, like Rows(delimiter=';')."
        )
    return used[0] if used else ","
