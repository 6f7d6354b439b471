"""Turning text and CSV files into UTF-8 lines."""

import codecs
import csv
import io
import json
import re
from collections.abc import Iterable, Iterator
from itertools import chain, islice, zip_longest
from typing import IO

from netcdc.errors import InputError
from netcdc.jobs.files import chunks
from netcdc.jobs.formats import Rows

MAX_FIELD = 64 << 20
_DELIMITERS = ",;\t"
_EXCEL_HINT = re.compile("sep=(.)\n")
_ROWS_AT_ONCE = 1000


def decode(path: str, file: IO[bytes], encoding: str) -> Iterator[str]:
    """The file's text in pieces, without a byte-order mark and with plain line feeds."""
    decoder = io.IncrementalNewlineDecoder(codecs.getincrementaldecoder(encoding)(), translate=True)
    offset = 0
    for number, chunk in enumerate(chain(chunks(file), [b""])):
        offset += len(chunk)
        try:
            text = decoder.decode(chunk, final=not chunk)
        except UnicodeError as error:
            # The decoder's input may begin with bytes held back from the last chunk.
            at = 0
            if isinstance(error, UnicodeDecodeError):
                at = offset - len(error.object) + error.start
            raise InputError(
                f"The input {path} is not {encoding} text at byte offset {at}. "
                "Name its encoding with --encoding, such as cp1252 or utf-16."
            ) from None
        yield text if number else text.removeprefix("\ufeff")


def ended(texts: Iterable[str]) -> Iterator[str]:
    """The same text, with its last line ended."""
    last = "\n"
    for text in filter(None, texts):
        last = text
        yield text
    if not last.endswith("\n"):
        yield "\n"


def _lines(texts: Iterable[str]) -> Iterator[str]:
    begun: list[str] = []
    for text in ended(texts):
        for line in io.StringIO(text):
            begun.append(line)
            if line.endswith("\n"):
                yield "".join(begun)
                begun.clear()


def rows_as_json(path: str, texts: Iterable[str], format: Rows) -> Iterator[str]:
    """A CSV file's rows as lines of JSON."""
    encoder = json.JSONEncoder(ensure_ascii=False, separators=(",", ":"))
    rows = map(encoder.encode, _rows(path, texts, format))
    while batch := list(islice(rows, _ROWS_AT_ONCE)):
        yield "\n".join(batch) + "\n"


def _rows(path: str, texts: Iterable[str], format: Rows) -> Iterator[list[str] | dict[str, str]]:
    lines = _lines(texts)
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
