"""From a file's bytes to whole lines of text."""

import codecs
import re
from collections.abc import Iterable, Iterator

from netcdc.errors import InputError

_COLUMNAR = {b"PAR1": "Parquet", b"ORC": "ORC", b"Obj\x01": "Avro", b"SEQ\x06": "SequenceFile"}
_MARKS = {
    codecs.BOM_UTF8: "UTF-8",
    codecs.BOM_UTF16_LE: "UTF-16-LE",
    codecs.BOM_UTF16_BE: "UTF-16-BE",
}
# Files that were joined, by cat or as members of one compressed file, each bring a mark.
_MARK_BEFORE_LINE = re.compile("(?<![^\r\n])\ufeff+")


def decode(
    path: str, chunks: Iterable[bytes | memoryview], encoding: str, *, final: bool, offset: int = 0
) -> Iterator[str]:
    """The text of the chunks, which begin at `offset`. Unless `final`, its end may be cut short.

    One rule tells text from other content, in any encoding: text has no NUL character.
    """
    decoder, beginning = codecs.getincrementaldecoder(encoding)(), b""
    chunk: bytes | memoryview = b""
    try:
        for chunk in chunks:
            offset, beginning = offset + len(chunk), beginning or bytes(chunk[:4])
            if "\0" in (text := decoder.decode(chunk)):
                raise _not_text(path, beginning, "it has a NUL character")
            if offset == len(chunk):
                _require_fitting_mark(path, beginning, encoding)
            yield text
        yield decoder.decode(b"", final)
    except UnicodeError as error:
        place = ""
        if isinstance(error, UnicodeDecodeError):
            place = f" at byte offset {offset - len(error.object) + error.start}"
        if b"\0" in bytes(chunk):
            raise _not_text(path, beginning, f"it is not {encoding}{place}") from None
        raise InputError(
            f"The input {path} is not {encoding} text{place}. "
            "Name its encoding with --encoding, such as cp1252."
        ) from None


def _require_fitting_mark(path: str, beginning: bytes, encoding: str) -> None:
    for mark, name in _MARKS.items():
        if beginning.startswith(mark):
            first = codecs.getincrementaldecoder(encoding)().decode(mark)
            if first not in ("", "\ufeff"):
                raise InputError(
                    f"The input {path} begins with the byte-order mark of {name}, so it is not "
                    f"{encoding}. Correct --encoding, or convert the files to one encoding."
                )


def _not_text(path: str, beginning: bytes, cause: str) -> InputError:
    """How the file begins only chooses the advice."""
    remedy = "Leave it out or convert it."
    if kind := next((name for mark, name in _COLUMNAR.items() if beginning.startswith(mark)), None):
        remedy = f"It begins as {kind} files do. Leave it out, or export it as CSV."
    elif beginning.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        remedy = "It begins as UTF-16 does: give --encoding utf-16."
    elif b"\0" in beginning:
        remedy += " If it is UTF-16 without a mark, give --encoding utf-16-le or utf-16-be."
    return InputError(f"The input {path} is not text: {cause}. {remedy}")


def without_marks(lines: str) -> str:
    return _MARK_BEFORE_LINE.sub("", lines) if "\ufeff" in lines else lines


def in_whole_lines(pieces: Iterable[str]) -> Iterator[str]:
    """The text without byte-order marks, cut at line ends. Only the last piece may lack one."""
    held: list[str] = []
    for piece in filter(None, pieces):
        # A carriage return at the very end may be half of a line end.
        if end := max(piece.rfind("\n"), piece.rfind("\r", 0, -1)) + 1:
            yield without_marks("".join([*held, piece[:end]]))
            held = []
        held.append(piece[end:])
    rest = without_marks("".join(held))
    end = rest.rfind("\r") + 1
    yield from filter(None, (rest[:end], rest[end:]))
