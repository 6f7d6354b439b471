"""The layout of an edge list that does not declare one: its separator, and its header if any.

Two words above the edges look just like an edge. So a line is dropped only where it surely names
the columns, and refused where it merely looks unlike the edges below it.
"""

import csv
import re
from collections.abc import Sequence
from contextlib import suppress

from netcdc.errors import InputError
from netcdc.jobs.builtin.edges.layout import END_COMMENT, NUMBER, Layout, Line, refusal, split

_MOST_TITLE_LINES = 10
_SEPARATORS = (None, "\t", ";", ",")

_NODE = r"([ _.-]?(node|vertex|page|user|id|name|url|subreddit))*"
_SOURCE = re.compile(rf"(source|src|from){_NODE}", re.I)
_TARGET = re.compile(rf"(target|tgt|dst|dest|destination|to){_NODE}", re.I)
_ATTRIBUTE = re.compile(r"weights?|value|rating|sign|count|time(stamp)?|date|label|type|", re.I)
_UNIT = re.compile(r"-+|\[.*\]")  # Under the name of a column.
_DIMACS_PROBLEM = re.compile(r"p\s+[a-z]+\s+\d+\s+\d+\s*")
_PUNCTUATED = re.compile(r"\s*(\([^()]*\),?|\[[^\[\]]*\],?|[^\s:]+:\s+[^\s:]+)\s*")
_DIRECTIONS = ("directed", "undirected")
# Words that name a column or a file more often than a node.
_HEADING = re.compile(
    r"(numeric_)?(node|vertex|id|user|page|[uv])([ _]?(id)?[ _]?[0-2ab])?|start|end|head|tail"
    r"|parent|child|follow(er|ee|ed)|cit(ing|ed)|sender|receiver|recipient|origin|sink"
    r"|(graph|edge|edgelist|link|list|network|node|data|dataset)s?:?|\W+",
    re.I,
)


def found_layout(path: str, comments: Sequence[Line], data: Sequence[Line]) -> Layout:
    """`data` is the file's first lines that are no comments, and `comments` are above them."""
    if not data:
        return Layout()
    _refuse_other_forms(path, data)
    layout = _under_header(path, data) or _without_known_header(path, data)
    if comments and not layout.header:
        _follow_comment(comments[-1], layout)
    edges = [_fields(line, layout.separator) for line in data if line.number > layout.above]
    numbered = [_are_numbers(row, layout) for row in edges]
    layout.numbered = len(edges) > 1 and all(_without_total(numbered))
    if layout.header:
        _follow_directions(edges, layout)
    elif layout.numbered and _could_be_sizes(edges):
        layout.sizes = data[0]
    return layout


def _refuse_other_forms(path: str, data: Sequence[Line]) -> None:
    """Their keywords and brackets would pass for names."""
    first = next((line for line in data if line.text.split()[:1] != ["c"]), data[0])
    if _DIMACS_PROBLEM.fullmatch(first.text):
        raise refusal(path, first, "begins a DIMACS file. Keep only the two nodes of each edge.")
    if all(_PUNCTUATED.fullmatch(line.text) for line in data):
        raise refusal(
            path,
            data[0],
            "has punctuation that would become part of the names. Remove it. If it belongs to "
            "them, put the header 'source target' on the first line.",
        )


def _follow_directions(edges: list[list[str]], layout: Layout) -> None:
    """Gephi says of each edge whether it is directed."""
    for column, field in enumerate(edges[0] if edges else ()):
        if field.lower() in _DIRECTIONS and column not in (layout.source, layout.target):
            layout.direction, layout.both_ways = column, field.lower() == "undirected"


def _could_be_sizes(rows: list[list[str]]) -> bool:
    """Whether no node is numbered above what the first row would give as the number of nodes."""
    first, nodes = rows[0], [name for row in rows[1:] for name in row[:2]]
    if not all(re.fullmatch("[0-9]{1,18}", number) for number in (*first, *nodes)):
        return False
    return max(map(int, nodes), default=0) <= max(map(int, first[:-1]), default=-1)


def _without_total(numbered: list[bool]) -> list[bool]:
    """The last of several lines may be a total, which is refused like any word among numbers."""
    return numbered[:-1] if len(numbered) > 3 else numbered


def _fields(line: Line, separator: str | None) -> list[str]:
    with suppress(csv.Error):  # The line is refused when it is read.
        return [field.strip('"') for field in split(END_COMMENT.sub("", line.text), separator)]
    return []


def _are_numbers(row: list[str], layout: Layout) -> bool:
    columns = layout.source, layout.target
    return len(row) > max(columns) and all(NUMBER.fullmatch(row[column]) for column in columns)


def _is_numbered(line: Line, separator: str | None) -> bool:
    return _are_numbers(_fields(line, separator), Layout())


def _doubtful(path: str, line: Line) -> InputError:
    return refusal(
        path,
        line,
        "may be a title or a header. If so, begin it with #, or name the columns of the nodes "
        "source and target. If it is an edge, put a header above it, like 'FromNodeId ToNodeId'.",
    )


def _named_columns(names: list[str], separator: str | None) -> tuple[int, int] | None:
    """Where these names have the source and the target."""
    sources = [at for at, name in enumerate(names) if _SOURCE.fullmatch(name)]
    targets = [at for at, name in enumerate(names) if _TARGET.fullmatch(name)]
    if not (sources and targets):
        return None
    columns = sources[0], targets[0]
    others = [name for at, name in enumerate(names) if at not in columns]
    # Words between spaces may be a sentence, like "links from here to there".
    is_sentence = max(columns) > 1 and not all(map(_ATTRIBUTE.fullmatch, others))
    return None if separator is None and is_sentence else columns


def _follow_comment(comment: Line, layout: Layout) -> None:
    """A header in a comment, as SNAP and numpy write it, may put the columns in another order."""
    names = re.split(r"[\s,;]+", comment.text.lstrip("#%/ \t"))
    if len(names) == layout.columns and (columns := _named_columns(names, None)):
        layout.source, layout.target = columns


def _under_header(path: str, data: Sequence[Line]) -> Layout | None:
    """The layout under a line that names the source and the target column, in any order."""
    for index, line in enumerate(data[:_MOST_TITLE_LINES]):
        for separator in (",", ";", "\t", None):
            names = _fields(line, separator) if separator is None or separator in line.text else []
            if not (columns := _named_columns(names, separator)):
                continue
            below = data[index + 1 :]
            if separator is None and below and all("\t" in each.text for each in below):
                separator = "\t"
            layout = Layout(line.number, line.text, separator, len(names), *columns)
            rows = [_fields(each, separator) for each in below]
            if index and not all(_are_numbers(row, layout) for row in rows):
                raise _doubtful(path, data[0])
            if any(_is_numbered(each, separator) for each in data[:index]):
                raise _doubtful(path, line)
            if rows and all(map(_UNIT.fullmatch, rows[0][:2])) and len(rows[0]) > 1:
                raise refusal(path, below[0], "is more of the header. Begin it with #.")
            ends = {names[layout.source], names[layout.target]}
            if separator in (None, "\t") and any(ends & set(row) for row in rows):
                raise _doubtful(path, line)
            return layout
    return None


def _without_known_header(path: str, data: Sequence[Line]) -> Layout:
    first, separator = data[0], _separator(path, data[1:] or data)
    names, *rows = [_fields(line, separator) for line in data]
    layout = Layout(first.number - 1, None, separator, max(2, len(names)))
    if not rows or _are_numbers(names, layout):
        return layout
    numbered = [_are_numbers(row, layout) for row in rows]
    if _names_columns(names, rows, separator, all(numbered)):
        return Layout(first.number, first.text, separator, len(names))
    title_lines = 1 + (numbered.index(True) if any(numbered) else len(rows))
    below = numbered[title_lines - 1 :]
    if title_lines <= min(len(below), _MOST_TITLE_LINES) and all(_without_total(below)):
        raise _doubtful(path, first)
    if _stands_apart(data, names, rows):
        raise _doubtful(path, first)
    return layout


def _names_columns(
    names: list[str], rows: list[list[str]], separator: str | None, over_numbers: bool
) -> bool:
    """Whether a first line is a header, though it does not say `source` and `target`."""
    if len(names) < 2 or len(names) != len(rows[0]):
        return False
    if any(NUMBER.fullmatch(name) or _ATTRIBUTE.fullmatch(name) for name in names[:2]):
        return False
    if not all(map(_ATTRIBUTE.fullmatch, names[2:])):
        return False
    if any(names[2:]):
        return all(NUMBER.match(row[2]) for row in rows if len(row) > 2)
    return over_numbers and (separator in (",", ";") or all(map(_HEADING.fullmatch, names)))


def _stands_apart(data: Sequence[Line], names: list[str], rows: list[list[str]]) -> bool:
    """Whether the first of some lines of words is unlike the others, and shares no node."""
    nodes = {name for row in rows for name in row[:2]}
    if nodes & set(names[:2]):
        return False
    if any(map(_is_heading, names[:2])) and not any(map(_is_heading, nodes)):
        return True
    if len(rows) < 3:
        return False
    first, second, last = data[0].number, data[1].number, data[-1].number
    is_set_off = second > first + 1 and last - second < len(rows)  # By the only blank line.
    lacks_tab = "\t" not in data[0].text and all("\t" in line.text for line in data[1:])
    lacks_mark = all(map(_has_mark, nodes)) and not all(map(_has_mark, names[:2]))
    return is_set_off or lacks_tab or lacks_mark


def _is_heading(name: str) -> bool:
    return any(form.fullmatch(name.rstrip("0123456789")) for form in (_HEADING, _SOURCE, _TARGET))


def _has_mark(name: str) -> bool:
    """As in n17, a web address or an e-mail address."""
    return bool(re.search(r"[\d/@]", name))


def _separator(path: str, lines: Sequence[Line]) -> str | None:
    """The one that gives pairs of numbers, or else the one that every line has."""
    for separator in _SEPARATORS:
        if 2 * sum(_is_numbered(line, separator) for line in lines) > len(lines):
            return separator
    words = [_fields(line, None) for line in lines]
    if all("\t" in line.text for line in lines):
        has_weights = all(len(row) > 2 and NUMBER.fullmatch(row[2]) for row in words)
        return None if has_weights else "\t"
    for mark in ";,":
        if not all(len(_fields(line, mark)) > 1 for line in lines):
            continue
        if any(len(row) < 2 or row[0].endswith(mark) for row in words):
            return mark
        if all(row[0].count(mark) == row[1].count(mark) for row in words):
            return None  # The mark is part of each name, as in the grid points 0,0 and 0,1.
        if len({len(row) for row in words}) > 1:
            return mark
        raise refusal(
            path,
            lines[0],
            f"can be split at a space or at {mark!r}. Put the header 'source target' or "
            f"'source{mark}target' on the first line.",
        )
    return None
