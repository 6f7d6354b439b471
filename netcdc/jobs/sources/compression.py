"""Reading through compression, and refusing the containers that would be misread."""

import io
import re
from collections.abc import Iterator
from contextlib import contextmanager
from typing import IO, Any, cast

from netcdc.errors import InputError, NetcdcError

# By the ending of a name: what the format is called, and how its content begins.
_COMPRESSIONS = {
    "gz": ("gzip", rb"\x1f\x8b\x08"),
    "bz2": ("bzip2", rb"BZh[1-9](1AY&SY|\x17rE8P\x90)"),
    "xz": ("xz", rb"\xfd7zXZ\x00"),
    "zst": ("zstd", rb"\x28\xb5\x2f\xfd|[\x50-\x5f]\x2a\x4d\x18"),  # A frame, or one to skip.
}
_COMPRESSED_CONTENT = re.compile(
    b"|".join(b"(?P<%b>%b)" % (name.encode(), mark) for name, (_, mark) in _COMPRESSIONS.items())
)
_UNREAD_COMPRESSIONS = (".br", ".deflate", ".lz4", ".lzma", ".lzo", ".lzo_deflate", ".snappy")
_ARCHIVE_NAME = re.compile(r"\.(tar(\.(gz|bz2|xz|zst))?|tgz|tbz2?|txz|tzst|zip|7z|rar)$")
_ARCHIVE_CONTENT = re.compile(rb"PK\x03\x04.\x00|.{257}ustar(\x0000|  \x00)", re.DOTALL)


def compression_of(path: str, file: io.BufferedReader, any_bytes: bool) -> str | None:
    """Data that may begin with `any_bytes` is compressed only if its name says so."""
    name, head = path.lower(), file.peek()
    if _ARCHIVE_NAME.search(name):
        raise _archive(path)
    if name.endswith(_UNREAD_COMPRESSIONS):
        raise InputError(
            f"The input {path} is compressed with {name.rpartition('.')[2]}, which netcdc does not "
            "read. Decompress it, or have it written with gzip, bzip2, xz or zstd."
        )
    if any_bytes:
        return next((ending for ending in _COMPRESSIONS if name.endswith(f".{ending}")), None)
    if found := _COMPRESSED_CONTENT.match(head):
        return found.lastgroup
    if _ARCHIVE_CONTENT.match(head):
        raise _archive(path)
    return None


@contextmanager
def decompressed(path: str, file: IO[bytes], compression: str | None) -> Iterator[IO[bytes]]:
    if compression is None:
        yield file
        return
    from xopen import xopen

    try:
        with xopen(file, "rb", threads=0, format=compression) as members:
            _read_every_member(members)
            contents = io.BufferedReader(cast(io.RawIOBase, members))
            if _ARCHIVE_CONTENT.match(contents.peek()):
                raise _archive(path)
            yield contents
    except (NetcdcError, MemoryError):
        raise
    except Exception as error:  # Each library behind xopen has errors of its own.
        if isinstance(error, OSError) and error.errno:
            raise
        raise InputError(
            f"The {_COMPRESSIONS[compression][0]} file {path} is damaged or cut short ({error}). "
            "Copy it again, or wait until it has been written."
        ) from None


def _read_every_member(file: Any) -> None:
    """Python takes a damaged later member for trailing junk, and ends the file there in silence.

    It has no public switch for that.
    """
    inner = getattr(file, "raw", file)
    reader = getattr(getattr(inner, "_buffer", None), "raw", None)
    if reader is not None and hasattr(reader, "_trailing_error"):
        reader._trailing_error = ()


def _archive(path: str) -> InputError:
    return InputError(f"The input {path} is an archive. Unpack it, and name the folder.")
