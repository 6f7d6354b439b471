"""The static values of one bucket's keys, encoded.

They lie in static buffers of the block job, each of two pages: some keys with the lengths of their
values, and those values in a row. Only the keys are decoded, and the values may stay on disk.
"""

from collections.abc import Iterable, Iterator
from itertools import accumulate, count, pairwise, takewhile
from typing import Any

from netcdc import residency
from netcdc.buffers import Bytes
from netcdc.jobs.job import Context
from netcdc.jobs.keyvalue import codec, pages

_BUFFER_BYTES = 256 << 10
_VIEW_BYTES = 200  # A smaller value takes less room than a view of it.


class Statics:
    def __init__(self, context: Context, bucket: int) -> None:
        self._context, self._bucket = context, bucket
        self._values: dict[Any, bytes | memoryview] = {}
        self._changed = False
        self._new: dict[Any, None] = {}  # The keys whose values are not yet in the spool.
        self._new_bytes = 0
        for name in self._names():
            self._read(context.static[name])

    def get(self, key: Any) -> bytes | None:
        residency.trim()
        value = self._values.get(key)
        return None if value is None else bytes(value)

    def set(self, key: Any, encoded: bytes) -> None:
        self._values[key], self._changed = encoded, True
        if len(encoded) >= _VIEW_BYTES:
            self._new[key] = None
            self._new_bytes += len(encoded)
            if self._new_bytes > _BUFFER_BYTES:
                self._read(self._write(self._new))
                self._new, self._new_bytes = {}, 0

    def save(self) -> None:
        if self._changed:
            for name in self._names():
                del self._context.static[name]
            for index, keys in enumerate(self._in_lots()):
                self._context.static[f"{self._bucket}/{index}"] = self._write(keys)

    def _names(self) -> list[str]:
        names = (f"{self._bucket}/{index}" for index in count())
        return list(takewhile(self._context.static.__contains__, names))

    def _in_lots(self) -> Iterator[list[Any]]:
        keys, size = [], 0
        for key, value in self._values.items():
            keys.append(key)
            if (size := size + len(value)) > _BUFFER_BYTES:
                yield keys
                keys, size = [], 0
        if keys:
            yield keys

    def _write(self, keys: Iterable[Any]) -> Bytes:
        residency.trim()
        values = [self._values[key] for key in keys]
        index = codec.encode((tuple(keys), tuple(map(len, values))))
        return self._context.hold(pages.page(0, index) + pages.page(1, b"".join(values)))

    def _read(self, buffer: Bytes) -> None:
        (_, index), (_, data) = pages.pages(buffer)
        keys, lengths = codec.decode(index)
        for key, (start, stop) in zip(keys, pairwise(accumulate(lengths, initial=0)), strict=True):
            view = data[start:stop]
            self._values[key] = view if len(view) >= _VIEW_BYTES else bytes(view)
