"""Reading CSV as spreadsheets save it."""

import csv
import json
import re
from collections.abc import Iterator
from itertools import chain, zip_longest
from typing import Any

from netcdc.errors import InputError
from netcdc.jobs.jsonlines import encode_each

MAX_FIELD = 64 << 20
_DELIMITERS = ",;\t"
_EXCEL_HINT = re.compile("sep=(.)\r?\n?")
_ROWS_AT_ONCE = 1000

CsvRow = list[str] | dict[str, str]


class UnfinishedRow(InputError):
    """The text ends inside quotes. Every row before that has been given."""


def rows_as_json(
    path: str, lines: Iterator[str], header: bool, delimiter: str | None, quoting: bool | None
) -> Iterator[str]:
    """A CSV file's rows as lines of JSON."""
    encoder = json.JSONEncoder(ensure_ascii=False, separators=(",", ":"))
    batch: list[CsvRow] = []

    def take_batch() -> Iterator[str]:
        if batch:
            yield "\n".join(encode_each(encoder, batch)) + "\n"
            batch.clear()

    lines, delimiter = _find_delimiter(path, lines, delimiter, quoting)
    try:
        for row in _rows(path, lines, header, delimiter, quoting):
            batch.append(row)
            if len(batch) == _ROWS_AT_ONCE:
                yield from take_batch()
    except UnfinishedRow:
        yield from take_batch()
        raise
    yield from take_batch()


def _rows(
    path: str, lines: Iterator[str], header: bool, delimiter: str, quoting: bool | None
) -> Iterator[CsvRow]:
    csv.field_size_limit(max(csv.field_size_limit(), MAX_FIELD))
    quotes: Any = csv.QUOTE_NONE if quoting is False else csv.QUOTE_MINIMAL
    reader = csv.reader(lines, delimiter=delimiter, quoting=quotes, strict=True)
    # Much TSV is written without quoting, and there two stray quotes would swallow whole rows.
    may_span_lines = quoting or delimiter != "\t"
    names: list[str] | None = None
    heading = None  # The header as it is written, unless a row of data could be like it.
    line = 1  # Where the row begins.
    try:
        for row in reader:
            if reader.line_num > line and not may_span_lines:
                raise csv.Error(
                    f"a quote opens here and closes on line {reader.line_num}. If one field "
                    "really spans those lines, use Rows(quoting=True)"
                )
            if not any(map(str.strip, row)) and not _is_empty_value(row, names, header):
                pass
            elif not header:
                yield row
            elif names is None:
                names = _names(row)
                if len(row) > 1 and not all(map(str.isdigit, filter(None, names))):
                    heading = row
            elif row == heading:
                raise InputError(
                    f"Bad CSV: line {line} of {path} repeats the header, as when files are joined. "
                    "Remove that line, or give the files separately."
                )
            else:
                yield _named(names, row)
            line = reader.line_num + 1
    except csv.Error as error:
        kind = UnfinishedRow if str(error) == "unexpected end of data" else InputError
        remedy = "Check the delimiters, and that a header is the first row."
        if quoting is not False:
            remedy += " If quotes are plain text, set `reads = netcdc.Rows(quoting=False)`."
        cause = str(error).replace("\t", "\\t")
        raise kind(f"Bad CSV in {path}, line {line}: {cause}. {remedy}") from None


def _is_empty_value(row: list[str], names: list[str] | None, header: bool) -> bool:
    """A table of one column has `""` for it, so that it differs from a blank line."""
    return row == [""] and (not header or len(names or ()) == 1)


def _names(header: list[str]) -> list[str]:
    names = [name.strip() for name in header]
    if len(set(filter(None, names))) < sum(map(bool, names)):
        raise csv.Error("the header repeats a name")
    return names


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


def _find_delimiter(
    path: str, lines: Iterator[str], given: str | None, quoting: bool | None
) -> tuple[Iterator[str], str]:
    """The same lines, without Excel's hint at their delimiter, and that delimiter."""
    head = []
    for line in lines:
        head.append(line)
        if line.strip():
            break
    if head and (stated := _EXCEL_HINT.fullmatch(head[-1])):
        given, head[-1] = given or stated[1], "\n"
    first_row = "".join(head)
    if quoting is not False:
        first_row = "".join(first_row.split('"')[::2])
    used = [given] if given else [mark for mark in _DELIMITERS if mark in first_row]
    if len(used) > 1:
        raise InputError(
            f"The first row of {path} has both {used[0]!r} and {used[1]!r}. "
            "Say which is the delimiter in the job, like Rows(delimiter=';')."
        )
    return chain(head, lines), used[0] if used else ","
