"""What the first lines of an edge list say about the rest of it."""

import csv
import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from netcdc.errors import InputError

MAX_NODES = 2**31
MAX_LONE_NODES = 10**8  # Each becomes a line, however short the file that declares them.
NUMBER = re.compile(r'"?[-+]?\d+(\.\d*)?(e[-+]?\d+)?"?', re.I)
# A name may begin with an escape like %C3, as in the address of a web page.
COMMENT_LINE = re.compile(r"^[^\S\n]*(?:#|%(?![0-9A-F]{2})|//(?!\S)).*", re.M)
END_COMMENT = re.compile(r"#(?<!\S#).*")  # It begins a word, so that a name like C# stays whole.

_QUOTED_PAIR = re.compile(r'"[^"]*"\t"[^"]*"(\t|$)')
_MATRIX_MARKET = re.compile(r"%+\s*MatrixMarket\b(.*)", re.I)
_KONECT = re.compile(r"%\s*(sym|asym|bip)\b\s*(\w*)")
_UNDIRECTED = re.compile(r"[#%]+\s*undirected\b", re.I)


class Line(NamedTuple):
    number: int
    text: str


@dataclass
class Layout:
    above: int = 0  # Lines before the first edge.
    header: str | None = None
    separator: str | None = None  # None for any white space.
    columns: int | None = 2  # None if their number may vary.
    source: int = 0
    target: int = 1
    numbered: bool = False  # The names are numbers.
    both_ways: bool = False
    bipartite: bool = False
    direction: int | None = None  # The column that says Directed or Undirected.
    sizes: Line | None = None  # The first edge, if it could instead count the nodes and edges.
    # What a Matrix Market file declares.
    nodes: int | None = None
    entries: int | None = None


def refusal(path: str, line: Line, reason: str) -> InputError:
    return InputError(f"Line {line.number} of {path}, {line.text.strip()[:80]!r}, {reason}")


def split(text: str, separator: str | None) -> list[str]:
    """A line's fields. Raises csv.Error."""
    if separator is None or (separator == "\t" and "\t" not in text.strip()):
        return text.split()
    if separator == "\t" and not _QUOTED_PAIR.match(text):  # Otherwise a quote is part of a name.
        return [field.strip() for field in text.strip(" ").split("\t")]
    [row] = csv.reader([text.strip(" ")], delimiter=separator, skipinitialspace=True, strict=True)
    return [field.strip() for field in row]


def declares(comment: str) -> bool:
    """Whether this comment changes how the edges are read."""
    return any(form.match(comment.strip()) for form in (_MATRIX_MARKET, _KONECT, _UNDIRECTED))


def declared_layout(path: str, comments: Sequence[Line], data: Sequence[Line]) -> Layout | None:
    """The layout of a Matrix Market or KONECT file, given the comments above its data."""
    for line in comments:
        if banner := _MATRIX_MARKET.match(line.text):
            return _matrix_market(path, line, banner[1].lower().split(), data)
        if konect := _KONECT.match(line.text):
            form, weights = konect.groups()
            if weights == "dynamic":
                raise refusal(path, line, "says that edges come and go. List those of one moment.")
            return Layout(
                above=comments[-1].number,
                columns=None,
                numbered=True,
                both_ways=form != "asym",
                bipartite=form == "bip",
            )
    return None


def is_undirected(comments: Sequence[Line]) -> bool:
    """SNAP lists each edge of such a graph once."""
    return any(_UNDIRECTED.match(line.text) for line in comments)


def _matrix_market(path: str, banner: Line, words: list[str], data: Sequence[Line]) -> Layout:
    symmetries = ("general", "symmetric", "skew-symmetric", "hermitian")
    if len(words) != 4 or words[:2] != ["matrix", "coordinate"] or words[3] not in symmetries:
        raise refusal(
            path,
            banner,
            "announces no list of entries. Save it as a sparse matrix, whose banner is like "
            "'%%MatrixMarket matrix coordinate real general'.",
        )
    size = data[0] if data else banner
    if not re.fullmatch(r"(\d{1,18}\s+){2}\d{1,18}", size.text):
        raise refusal(path, size, "is no size line. Give the numbers of rows, columns and entries.")
    rows, columns, entries = map(int, size.text.split())
    if rows != columns:
        raise refusal(
            path,
            size,
            "declares a matrix that is not square. If its rows and columns are two kinds of node, "
            "replace the banner and this line with '% bip'.",
        )
    if rows > min(MAX_NODES, 2 * entries + MAX_LONE_NODES):
        raise refusal(
            path,
            size,
            f"is over the limit of {MAX_NODES:,} nodes, or {MAX_LONE_NODES:,} with no edge. "
            "Remove the banner and this line to rank only the nodes that have edges.",
        )
    return Layout(
        above=size.number,
        columns=None,
        numbered=True,
        both_ways=words[3] != "general",
        nodes=rows,
        entries=entries,
    )
