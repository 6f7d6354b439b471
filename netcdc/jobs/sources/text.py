"""Files of text, as lines of UTF-8."""

import codecs
import io
import re
from collections.abc import Iterator, Sequence
from itertools import accumulate, pairwise
from typing import IO

from netcdc.buffers import Bytes, as_bytes
from netcdc.errors import InputError
from netcdc.jobs.formats import BEGINNING_LENGTH, Format
from netcdc.jobs.job import SAMPLE_BYTES
from netcdc.jobs.rows import UnfinishedRow
from netcdc.jobs.sources.decoding import decode, in_whole_lines, without_marks
from netcdc.jobs.sources.state import FileState
from netcdc.jobs.sources.stored import Reading, StoredFiles, chunks_of

_LINE_END = re.compile(rb"\r\n?|\n")
_MOST_BEGINNINGS = 16


class TextFiles(StoredFiles):
    """A block is whole lines. In a file that is read in place, they still have their own ends."""

    def __init__(self, states: Sequence[FileState], format: Format, reading: Reading) -> None:
        self._format = format
        self._has_returns = self._has_marks = False
        self._unended: list[FileState] = []  # Taken for finished, though the last line has no end.
        self._beginnings: dict[str, str] = {}  # By path, for up to one file too many.
        super().__init__(states, reading)

    def beginnings(self) -> list[str] | None:
        found = list(self._beginnings.values())
        return found if len(found) <= _MOST_BEGINNINGS else None

    def read_several(self, indices: Sequence[int], count: int) -> list[Bytes]:
        groups = self._deal(indices, count)
        slices = self._blocks.read(groups)
        if count - 1 in indices:
            self._require_finished()
        if self._has_returns:
            for index, numbers in enumerate(groups):
                slices[index] = _with_line_feeds(slices[index], self._blocks.lengths(numbers))
        if self._has_marks:
            slices = [as_bytes(without_marks(str(data.data, "utf-8")).encode()) for data in slices]
        return slices

    def sample(self) -> Bytes:
        return self.thinned(max(1, self.size // SAMPLE_BYTES))

    def _start_in_place(self, state: FileState, file: io.BufferedReader) -> int | None:
        is_utf8 = codecs.lookup(self._reading.encoding).name in ("utf-8", "utf-8-sig")
        if not is_utf8 or type(self._format).convert is not Format.convert:
            return None
        return len(codecs.BOM_UTF8) if file.peek().startswith(codecs.BOM_UTF8) else 0

    def _to_copy(self, state: FileState, file: IO[bytes]) -> Iterator[bytes]:
        text = decode(state.path, chunks_of(file), self._reading.encoding, final=not state.growing)
        pieces = self._finished(state, self._noting_beginning(state, in_whole_lines(text)))
        converted = self._format.convert(state.path, pieces)
        try:
            yield from map(str.encode, map(_ended, pieces) if converted is None else converted)
        except UnfinishedRow:
            if not (state.growing or state.watch()):
                raise

    def _noting_beginning(self, state: FileState, pieces: Iterator[str]) -> Iterator[str]:
        for piece in pieces:
            if piece and len(self._beginnings) <= _MOST_BEGINNINGS:
                self._beginnings.setdefault(state.path, piece[:BEGINNING_LENGTH])
            yield piece

    def _finished(self, state: FileState, pieces: Iterator[str]) -> Iterator[str]:
        """The pieces, without a last line that is still being written."""
        for piece in pieces:
            if piece.endswith(("\n", "\r")):
                yield piece
            elif not state.growing:
                self._unended.append(state)
                yield piece

    def _check_in_place(self, state: FileState, offset: int, chunks: Iterator[memoryview]) -> int:
        before, shortened = self._blocks.size, 0
        pieces = decode(state.path, chunks, "utf-8", final=True, offset=offset)
        for text in self._noting_beginning(state, pieces):
            if "\r" in text:
                self._has_returns = True
                shortened += text.count("\r\n")
            if marks := len(text) - len(without_marks(text)):
                self._has_marks = True
                shortened += marks * len(codecs.BOM_UTF8)
        in_blocks = self._blocks.size - before
        return in_blocks - shortened + self._copy_last_line(state, offset + in_blocks)

    def _copy_last_line(self, state: FileState, offset: int) -> int:
        """A last line without an end gets one in the copy. Returns its size."""
        if state.growing or not (length := (state.length or 0) - offset):
            return 0
        self._unended.append(state)
        text = decode(state.path, [state.read(offset, length)], "utf-8", final=True, offset=offset)
        return self._copy.add(map(str.encode, map(_ended, in_whole_lines(text)))).size

    def _cut(self, data: bytes, is_last: bool) -> list[int]:
        # A carriage return at the very end may be half of a line end.
        stop = max(data.rfind(b"\n"), data.rfind(b"\r", 0, None if is_last else -1)) + 1
        ends, end = [], 0
        while found := _LINE_END.search(data, end + self._block - 1, stop):
            ends.append(end := found.end())
        if is_last and end < stop:
            ends.append(stop)
        return ends

    def _require_finished(self) -> None:
        """A writer that paused for long in mid-line shows itself only later."""
        for state in self._unended:
            following = state.appended()[:1]
            if following and following not in b"\r\n\0":  # A wide line end may begin with NUL.
                raise InputError(
                    f"The last line of the input {state.path} was read as whole, but has grown "
                    "since. Run again, or leave out a file that is written in parts of lines."
                )


def _ended(text: str) -> str:
    if "\r" in text:
        text = text.replace("\r\n", "\n").replace("\r", "\n")
    return text if text.endswith("\n") else text + "\n"


def _with_line_feeds(data: Bytes, lengths: Sequence[int]) -> Bytes:
    """Block by block, as one block's last CR and the next one's first LF end two lines."""
    blocks = (data[start:stop].tobytes() for start, stop in pairwise([0, *accumulate(lengths)]))
    return as_bytes(b"".join(b.replace(b"\r\n", b"\n").replace(b"\r", b"\n") for b in blocks))
