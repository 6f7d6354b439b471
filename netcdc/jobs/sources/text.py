"""Files of text or CSV, as lines of UTF-8."""

import codecs
import io
import re
from collections import deque
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from itertools import chain, islice
from typing import IO, Any

from netcdc.buffers import Bytes, as_bytes
from netcdc.errors import InputError
from netcdc.jobs.files import CHUNK, open_input
from netcdc.jobs.formats import Format
from netcdc.jobs.job import SAMPLE_BYTES
from netcdc.jobs.sources.extents import Extents, is_worth_mapping
from netcdc.jobs.sources.source import BLOCKS_PER_SLICE, DealtFiles, Source

# Finding a block's lines costs microseconds, so a small slice has fewer blocks.
_SMALL_BLOCK = 1024
_FEWEST_BLOCKS = 16
_START = 256  # The characters of a file in which to look for misread UTF-16.
_LINE_END = re.compile(rb"[\r\n]")


def open_text(paths: list[str], format: Format, encoding: str, extents: Extents) -> Source:
    is_utf8 = codecs.lookup(encoding).name in ("utf-8", "utf-8-sig")
    for path in paths:
        with open_input(path) as file, _decoding(path, file, encoding) as text:
            if type(format).convert is not Format.convert:
                text.reconfigure(newline="")
                converted = format.convert(path, _unmarked(_checked(path, encoding, text)))
                extents.add_copy(map(str.encode, converted or ()))
                continue
            pieces = _checked(path, encoding, iter(partial(text.read, CHUNK), ""))
            if is_utf8 and is_worth_mapping(file):
                deque(pieces, maxlen=0)  # Bad bytes stop the run before it starts.
                file.seek(0)
                mark = codecs.BOM_UTF8
                extents.add_in_place(path, file, len(mark) if file.read(len(mark)) == mark else 0)
            else:
                extents.add_copy(map(str.encode, _ended(_unmarked(pieces))))
    return _TextFiles(extents.all())


@contextmanager
def _decoding(path: str, file: IO[bytes], encoding: str) -> Iterator[io.TextIOWrapper]:
    with io.TextIOWrapper(file, encoding) as text:
        try:
            yield text
        except UnicodeError as error:
            place = ""
            if isinstance(error, UnicodeDecodeError) and file.seekable():
                place = f" at byte offset {file.tell() - len(error.object) + error.start}"
            raise InputError(
                f"The input {path} is not {encoding} text{place}. "
                "Name its encoding with --encoding, such as cp1252 or utf-16."
            ) from None


def _checked(path: str, encoding: str, pieces: Iterator[str]) -> Iterator[str]:
    """The same text, unless it is ASCII in unmarked UTF-16, which decodes as UTF-8 unnoticed."""
    first = list(islice(pieces, 2))  # One might be a lone line end.
    start = "".join(first)[:_START]
    if (set(start[::2]) == {"\0"}) != (set(start[1::2]) == {"\0"}) and len(start) > 1:
        raise InputError(
            f"The input {path} is not {encoding} text: every other character is NUL. "
            "Name its encoding with --encoding, such as utf-16-le or utf-16-be."
        )
    return chain(first, pieces)


def _unmarked(pieces: Iterator[str]) -> Iterator[str]:
    """The same text, without a byte-order mark."""
    return chain([next(pieces, "").removeprefix("\ufeff")], pieces)


def _ended(pieces: Iterator[str]) -> Iterator[str]:
    """The same text, with its last line ended."""
    last = "\n"
    for last in filter(None, pieces):
        yield last
    if not last.endswith("\n"):
        yield "\n"


class _TextFiles(DealtFiles):
    """A line belongs to the block in which it begins."""

    def read(self, index: int, count: int) -> Bytes:
        parts = []
        blocks = min(BLOCKS_PER_SLICE, max(_FEWEST_BLOCKS, self.size // count // _SMALL_BLOCK))
        block = max(1, self.size // (count * blocks))
        for extent, offsets in self._deal(index, count, block):
            memory = extent.mapped()
            for offset in offsets:
                limit = min(offset + block, extent.stop)
                start = offset
                if offset > extent.start:
                    # Searching no further than the block keeps a very long line linear in cost.
                    start = _next_line(memory, offset - 1, limit)
                if start < limit:
                    lines = memory[start : _next_line(memory, limit - 1, extent.stop)]
                    if b"\r" in lines:
                        lines = lines.replace(b"\r\n", b"\n").replace(b"\r", b"\n")
                    parts.append(lines if lines.endswith(b"\n") else lines + b"\n")
        return as_bytes(b"".join(parts))

    def sample(self) -> Bytes:
        count = max(1, self.size // SAMPLE_BYTES)
        return self.read(count // 2, count)


def _next_line(memory: Any, offset: int, limit: int) -> int:
    """Where the first line after the byte at `offset` begins, or `limit` or more if none does."""
    end = _LINE_END.search(memory, offset, limit)
    if end is None:
        return limit
    return end.end() + int(memory[end.start() : end.end() + 1] == b"\r\n")
