"""What a dataset is, and its file: format netcdc-dataset/1."""

import json
from typing import Any, NamedTuple

import msgspec
import xxhash

from netcdc.errors import InputError
from netcdc.report import InputFilesRow

FORMAT = "netcdc-dataset/1"


class PlacedSlice(NamedTuple):
    wave: int
    file: int
    length: int
    digest: int


class Description(msgspec.Struct, frozen=True):
    id: str
    replaces: list[str]  # The ids of the datasets that were in its folder before it.
    reads: dict[str, Any]  # Its format's name and fields.
    beginnings: list[str] | None  # Of its files, if it is a few files of plain lines.
    size: int  # Of its records.
    input_files: list[InputFilesRow]
    seed: int  # Of its records, if they were generated.
    scheme: str
    design: str | None
    reason: str
    plan: dict[str, Any]  # As in a plan file.
    waves: int
    slices: list[PlacedSlice]  # In the order of the input.
    sample_digest: int

    def encode(self) -> bytes:
        body = msgspec.json.encode(self)
        document = _Document(FORMAT, xxhash.xxh3_64_hexdigest(body), msgspec.Raw(body))
        return msgspec.json.encode(document) + b"\n"


class _Document(msgspec.Struct):
    format: str
    digest: str  # Of the text of `dataset`.
    dataset: msgspec.Raw


def decode(text: bytes, where: str) -> Description | None:
    """None if the text is damaged. One of a later format is refused."""
    try:
        written = json.loads(text)["format"]
        if written != FORMAT and written.startswith("netcdc-dataset/"):
            raise InputError(
                f"The dataset in {where} has the format {written!r:.40}, where this netcdc reads "
                f"{FORMAT}. Use the netcdc that placed it, or choose another folder."
            )
        document = msgspec.json.decode(text, type=_Document)
        if written == FORMAT and xxhash.xxh3_64_hexdigest(document.dataset) == document.digest:
            return msgspec.json.decode(document.dataset, type=Description)
    except (ValueError, LookupError, TypeError, AttributeError, msgspec.MsgspecError):
        pass
    return None
