"""Turns one file's text into lines of two names, a piece of many lines at a time."""

import csv
import logging
import re
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from itertools import chain, islice
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from netcdc.buffers import Bytes, as_bytes
from netcdc.errors import InputError
from netcdc.jobs.builtin.edges import headers
from netcdc.jobs.builtin.edges.layout import (
    COMMENT_LINE,
    END_COMMENT,
    Layout,
    Line,
    declared_layout,
    declares,
    is_undirected,
    refusal,
    split,
)
from netcdc.jobs.builtin.names import Indices, Names
from netcdc.jobs.formats import BEGINNING_LENGTH, Format, Lines, lines_of

Marks = NDArray[np.bool_]

# In a file these count as white space, so no name has them.
SPACE_IN_NAME = "\x1f"
NOTHING = "\x1e"  # An empty field, or the target of a node that has no edge.

_FIRST_LINES = 200  # Of data, from which the layout is worked out.
_NODES_AT_ONCE = 1 << 14
_RARE_SPACES = "\v\f\x1c\x1d\x1e\x1f"
_RARE_SPACE = re.compile(r"[^\S \t\n]")
_ATTRIBUTES = re.compile(r"[ \t]\{(?:'.*)?\}[ \t]*$", re.M)  # As networkx writes them.
_KONECT_NOTES = re.compile(r"(?:README|meta|ent|rel)\.([^.]+).*")
_TO_LINE_FEED = bytes.maketrans(b" \t", b"\n\n")
_TAB_TO_SPACE = bytes.maketrans(b"\t", b" ")
_DIGITS = b"0123456789"
_ALL_BUT_SPACES = bytes(set(range(256)) - set(b" \t\n" + NOTHING.encode()))

log = logging.getLogger("netcdc")


@dataclass(frozen=True)
class Edges(Lines):
    """An edge list. A slice is text with a source and a target on each line that is not blank."""

    def convert(self, path: str, pieces: Iterator[str]) -> Iterator[str]:
        if _describes_another(Path(path)):
            return
        layout, pieces = _layout(path, pieces)
        reader = _Reader(path, layout)
        yield from map(reader.edges, filter(None, pieces))
        yield from reader.finish()

    def for_placed(self, placed: Mapping[str, Any], beginnings: list[str] | None) -> Format:
        """Lines serve too, where every file is plain pairs under nothing but comments."""
        if placed == Lines().describe() and beginnings is not None:
            with suppress(InputError):
                found = {_plain_edges(beginning) for beginning in beginnings} or {_EdgesAsLines()}
                if len(found) == 1 and (format := found.pop()):
                    return format
        return super().for_placed(placed, beginnings)


@dataclass(frozen=True)
class _EdgesAsLines(Lines):
    """An edge list that was placed as it is, and so is converted a slice at a time."""

    separator: str | None = None
    numbered: bool = False

    def parse(self, data: Bytes) -> str:
        layout = Layout(separator=self.separator, numbered=self.numbered)
        text = super().parse(data)
        return text and _Reader("a slice of the dataset", layout).edges(text)


def _plain_edges(beginning: str) -> _EdgesAsLines | None:
    is_cut = len(beginning) == BEGINNING_LENGTH
    text = beginning[: beginning.rfind("\n") + 1] if is_cut else beginning
    layout, edges = _layout("", iter([text]))
    plain = Layout(layout.above, separator=layout.separator, numbered=layout.numbered)
    if layout != plain or (is_cut and not any(edges)):
        return None
    return _EdgesAsLines(layout.separator, layout.numbered)


def split_names(data: bytes) -> Names:
    return Names.from_lines([as_bytes(data.translate(_TO_LINE_FEED))])


def _describes_another(path: Path) -> bool:
    """KONECT puts files about a graph beside its edges, which are in out.NAME."""
    notes = _KONECT_NOTES.fullmatch(path.name)
    return notes is not None and path.with_name(f"out.{notes[1]}").exists()


def _layout(path: str, pieces: Iterator[str]) -> tuple[Layout, Iterator[str]]:
    """The file's layout, and its text from the first edge on."""
    taken: list[str] = []

    def take() -> Iterator[str]:
        for piece in pieces:
            taken.append(piece)
            yield piece

    lengths, comments, data = [], [], []
    for number, text in enumerate(lines_of(take()), 1):
        lengths.append(len(text))
        if COMMENT_LINE.match(text):
            comments.append(Line(number, text.strip()))
        elif re.search(r"[^\s,;]", text):
            data.append(Line(number, _ATTRIBUTES.sub("", text.strip(" \r\n"))))
            if len(data) == _FIRST_LINES:
                break
    on_top = [line for line in comments if not data or line.number < data[0].number]
    layout = declared_layout(path, on_top, data) or headers.found_layout(path, on_top, data)
    layout.both_ways |= is_undirected([line for line in comments if line.number <= layout.above])
    if not data:
        layout.above = len(lengths)
    return layout, _after(sum(lengths[: layout.above]), chain(taken, pieces))


def _after(characters: int, pieces: Iterator[str]) -> Iterator[str]:
    for piece in pieces:
        yield piece[characters:]
        characters = max(0, characters - len(piece))


class _Reader:
    """Each step keeps the number of lines, so that a refusal can name the line."""

    def __init__(self, path: str, layout: Layout) -> None:
        self._path, self._layout = path, layout
        self._piece = ""
        self._before = layout.above  # Lines before the piece.
        self._lines = 0  # In the piece.
        self._entries = 0
        self._has_edge = np.zeros((layout.nodes or 0) + 1, bool)
        self._has_more_columns = False

    def edges(self, piece: str) -> str:
        self._before += self._lines
        self._piece = piece
        layout = self._layout
        text = self._spaced(self._bare(piece))
        data = text.encode()
        self._lines = int(np.count_nonzero(as_bytes(data) == ord("\n")))
        if self._are_plain_pairs(data):
            self._entries += self._lines
            return text
        ends = self._ends(data)
        self._entries += len(ends) // 2
        pairs = _with_sides(ends) if layout.bipartite else ends
        if layout.both_ways:
            pairs = pairs.both_ways()
        return _two_a_line(pairs.lines())

    def finish(self) -> Iterator[str]:
        """The nodes that the file declares, and that have no edge."""
        if self._has_more_columns:
            log.warning("%s has weights or other further columns, which are ignored.", self._path)
        sizes = self._layout.sizes
        if sizes and re.findall("[0-9]+", sizes.text)[-1] == str(self._entries - 1):
            raise refusal(
                self._path,
                sizes,
                "may give the numbers of nodes and edges. If so, begin it with #. If it is an "
                "edge, put a header above it, like 'FromNodeId ToNodeId'.",
            )
        if self._layout.entries not in (None, self._entries):
            raise InputError(
                f"Line {self._layout.above} of {self._path} declares {self._layout.entries:,} "
                f"entries, but {self._entries:,} follow. Check that the file is whole."
            )
        for start in range(1, len(self._has_edge), _NODES_AT_ONCE):
            lone = start + np.flatnonzero(~self._has_edge[start : start + _NODES_AT_ONCE])
            yield "".join(map(f"{{}} {NOTHING}\n".format, lone.tolist()))

    def _refusal(self, index: int, reason: str) -> InputError:
        text = next(islice(lines_of([self._piece]), index, None))
        return refusal(self._path, Line(self._before + index + 1, text), reason)

    def _bare(self, text: str) -> str:
        """The text with plain spaces and line ends, and without its comments."""
        layout = self._layout
        if "\r" in text:
            text = text.replace("\r\n", "\n").replace("\r", "\n")
        if not text.endswith("\n"):
            text += "\n"
        if layout.header and (at := f"\n{text}".find(f"\n{layout.header}\n")) >= 0:
            raise self._refusal(text.count("\n", 0, at), "repeats the header. Begin it with #.")
        if not text.isascii() or any(space in text for space in _RARE_SPACES):
            text = _RARE_SPACE.sub(" ", text)
        if "#" in text or "%" in text or ("/" in text and "// " in text):
            text = COMMENT_LINE.sub(self._without_comment, text)
        if "#" in text and (layout.numbered or layout.separator in (None, "\t")):
            text = END_COMMENT.sub("", text)
        return _ATTRIBUTES.sub("", text) if "}" in text else text

    def _without_comment(self, comment: re.Match[str]) -> str:
        if declares(comment[0]):
            index = comment.string.count("\n", 0, comment.start())
            raise self._refusal(index, "begins another graph. Give each graph its own file.")
        return ""

    def _spaced(self, text: str) -> str:
        """The text with a space or a tab between its fields, and nowhere else."""
        separator = self._layout.separator
        if separator is None:
            return text
        spaced = text.replace(separator, " ") if separator != "\t" else text
        has_inner_space = " " in text or (separator != "\t" and "\t" in text)
        if not ('"' in text or has_inner_space or _has_empty_field(spaced.encode())):
            return spaced
        lines = []
        for index, line in enumerate(text.split("\n")[:-1]):
            try:
                fields = split(line, separator) if line.strip() else []
            except csv.Error:
                raise self._refusal(index, "has a stray quote. Close it, or double it.") from None
            if separator not in line and len(fields) > 1 and line.count('"') % 2:
                raise self._refusal(index, "has a stray quote. Keep each edge on one line.")
            if separator == "\t" and len(fields) != self._layout.columns:
                fields = list(filter(None, fields))  # Tabs that only line the columns up.
            names = [re.sub("[ \t]", SPACE_IN_NAME, field) or NOTHING for field in fields]
            lines.append(" ".join(names) + "\n" if any(fields) else "\n")
        return "".join(lines)

    def _are_plain_pairs(self, data: bytes) -> bool:
        """Whether the lines can travel as they are. Most can, and this is far the fastest check."""
        layout = self._layout
        if layout.columns != 2 or layout.source or layout.both_ways:
            return False
        gaps = data.translate(_TAB_TO_SPACE, _DIGITS if layout.numbered else _ALL_BUT_SPACES)
        return gaps == b" \n" * self._lines and not _has_empty_field(data)

    def _ends(self, data: bytes) -> Names:
        """The source and the target of each edge, in turn."""
        layout, fields = self._layout, split_names(data)
        # Names puts one byte in front, so a field that starts up to a line feed is before it.
        stops = fields.starts.searchsorted(np.flatnonzero(as_bytes(data) == ord("\n")), "right")
        counts = np.diff(stops, prepend=0)
        lines = np.flatnonzero(counts)
        firsts, counts = (stops - counts)[lines], counts[lines]

        def refuse(is_bad: Marks, reason: str) -> None:
            if is_bad.any():
                raise self._refusal(int(lines[is_bad.argmax()]), reason)

        refuse(
            counts < 2 if layout.columns is None else counts != layout.columns,
            f"is no edge: it needs {layout.columns or 2} fields, separated as on the other lines. "
            "Begin any other line with #. For names with spaces, separate the fields by tabs.",
        )
        ends = fields[np.add.outer(firsts, (layout.source, layout.target)).ravel()]
        refuse(_either(ends.initials() == ord(NOTHING)), "lacks a name. Add it, or drop the line.")
        if layout.numbered and layout.nodes is None:
            refuse(
                _either(~_have_digit(ends)),
                "has a word where the other lines have numbers. If it is no edge, begin it with #. "
                "If it is one, move it to the top, under the header FromNodeId and ToNodeId.",
            )
        if layout.nodes is not None:
            numbers = _numbers(ends)
            refuse(
                _either((numbers < 1) | (numbers > layout.nodes)),
                f"is outside the matrix. Number its rows and columns from 1 to {layout.nodes}.",
            )
            self._has_edge[numbers] = True
        if layout.direction is not None and layout.direction < (layout.columns or 0):
            goes_both_ways = np.isin(fields[firsts + layout.direction].initials(), list(b"Uu"))
            refuse(
                goes_both_ways != layout.both_ways,
                "has the other direction than the first edge. Put the directed and the undirected "
                "edges in two files.",
            )
        is_named = layout.header or (layout.source, layout.target) != (0, 1)
        if layout.columns != 2 and not (layout.numbered or is_named):
            refuse(
                ~np.isin(fields[firsts + 2].initials(), list(b"+-." + _DIGITS + NOTHING.encode())),
                "has a third word, which is no weight. Begin a title with #. Name the columns in "
                "a header like 'source target label', or separate names with spaces by tabs.",
            )
        further = fields[firsts[counts > 2] + 2]
        self._has_more_columns |= bool((further.initials() != ord(NOTHING)).any())
        return ends


def _either(of_ends: Marks) -> Marks:
    """For each edge, whether its source or its target is marked."""
    return of_ends[::2] | of_ends[1::2]


def _has_empty_field(data: bytes) -> bool:
    is_gap = as_bytes(data) <= ord(" ")
    return bool(is_gap[0] or (is_gap[1:] & is_gap[:-1]).any())


def _have_digit(names: Names) -> Marks:
    found = names.initials() - np.uint8(ord("0")) < 10
    others = np.flatnonzero(~found)
    found[others] = [name.translate(None, _DIGITS) != name for name in names[others]]
    return found


def _numbers(names: Names) -> Indices:
    """Each name as a number, or 0 if it is not written as one: 07 would be another node than 7."""
    data, lengths = as_bytes(names.data), names.stops - names.starts
    numbers = np.zeros(len(names), np.int64)
    is_bad = (lengths > 18) | (names.initials() == ord("0"))
    for place in range(min(lengths.max(initial=0), 18)):
        is_inside = place < lengths
        digits = data.take(names.starts + place, mode="clip") - np.uint8(ord("0"))
        is_bad |= is_inside & (digits > 9)
        numbers = np.where(is_inside, 10 * numbers + digits, numbers)
    return np.where(is_bad, 0, numbers)


def _with_sides(ends: Names) -> Names:
    """In a bipartite graph, node 1 on the left is not node 1 on the right."""
    text = _two_a_line(ends.lines()).replace(" ", " right:").replace("\n", "\nleft:")
    return split_names(f"left:{text}".removesuffix("left:").encode())


def _two_a_line(lines: Bytes) -> str:
    lines[np.flatnonzero(lines == ord("\n"))[::2]] = ord(" ")
    return str(lines.data, "utf-8")
