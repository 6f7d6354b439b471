"""The kinds of input that a job can read, and what its first map gets from each."""

import io
import json
import struct
from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import asdict, dataclass
from itertools import chain
from typing import Any

import numpy as np
from numpy.typing import NDArray

from netcdc.buffers import Bytes, as_bytes
from netcdc.errors import InputError
from netcdc.jobs.rows import rows_as_json

# The first row, the height of the array, the shape of the band and its dtype.
BAND_HEADER = struct.Struct("<4q16s")
BEGINNING_LENGTH = 4096  # Characters of each text file that a dataset remembers.


def lines_of(pieces: Iterable[str]) -> Iterator[str]:
    """Each line with its own end. `str.splitlines` would cut at other characters too."""
    return chain.from_iterable(io.StringIO(piece, newline="") for piece in pieces)


@dataclass(frozen=True)
class Format(ABC):
    @abstractmethod
    def parse(self, data: Bytes) -> Any:
        """What the first map gets for a slice."""

    def convert(self, path: str, pieces: Iterator[str]) -> Iterator[str] | None:
        """The text that travels for one text file, or None if its lines travel as they are.

        Each of the `pieces` is whole lines with their own ends: LF, CRLF, CR, or none on the file's
        last. Those of the result all end in LF. Bad content is an InputError that names `path`.
        """
        return None

    def describe(self) -> dict[str, Any]:
        return {"format": type(self).__name__, **asdict(self)}

    def for_placed(self, placed: Mapping[str, Any], beginnings: list[str] | None) -> "Format":
        """What parses the slices of a dataset that was read as `placed` describes.

        `beginnings` are those of its text files, whose lines have since been dealt out.
        """
        stated = {name: value for name, value in self.describe().items() if value is not None}
        if any(placed.get(name) != value for name, value in stated.items()):
            raise InputError(
                f"The dataset was read as {_written(placed)}, but the job reads "
                f"{_written(stated)}. "
                "Place the input again for this job, with reads=JOB or --input."
            )
        return self


def _written(described: Mapping[str, Any]) -> str:
    fields = {name: value for name, value in described.items() if value is not None}
    name = fields.pop("format")
    return f"{name}({', '.join(f'{key}={value!r}' for key, value in fields.items())})"


@dataclass(frozen=True)
class Lines(Format):
    """Text. A slice is one `str` of whole lines, each ending in a line feed."""

    def parse(self, data: Bytes) -> str:
        return str(data.data, "utf-8")


@dataclass(frozen=True)
class Rows(Format):
    """CSV. A slice is a list of rows: dicts by column name, or lists if there is no header.

    Rows travel as lines of JSON, so a quoted line end never meets a block's edge.
    """

    header: bool = True
    delimiter: str | None = None  # By default a comma, semicolon or tab, as the first row has it.
    # Whether a field may be in quotes. By default it may, but between tabs not across lines.
    quoting: bool | None = None

    def convert(self, path: str, pieces: Iterator[str]) -> Iterator[str]:
        return rows_as_json(path, lines_of(pieces), self.header, self.delimiter, self.quoting)

    def parse(self, data: Bytes) -> list[Any]:
        rows: list[Any] = json.loads(b"[%b]" % data[:-1].tobytes().replace(b"\n", b","))
        return rows


@dataclass(frozen=True)
class Records(Format):
    """Binary records of `size` bytes. A slice is a uint8 array with a row for each."""

    size: int

    def __post_init__(self) -> None:
        if self.size < 1:
            raise ValueError(f"A record needs at least 1 byte, not {self.size}.")

    def parse(self, data: Bytes) -> Bytes:
        return data.reshape(-1, self.size)


@dataclass(frozen=True)
class Band:
    """Rows of an array, the first of them being row `start` of `height`."""

    rows: NDArray[Any]
    start: int
    height: int

    def pack(self) -> Bytes:
        rows = self.rows
        header = BAND_HEADER.pack(self.start, self.height, *rows.shape, rows.dtype.str.encode())
        return np.concatenate([as_bytes(header), as_bytes(rows)])


@dataclass(frozen=True)
class Array(Format):
    """A 2-D .npy array. A slice is a Band of consecutive rows."""

    def parse(self, data: Bytes) -> Band:
        start, height, *shape, dtype = BAND_HEADER.unpack_from(data.data)
        rows = data[BAND_HEADER.size :].view(dtype.rstrip(b"\0").decode())
        return Band(rows.reshape(shape), start, height)
