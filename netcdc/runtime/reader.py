"""A worker's own view of the input: what it generates, or reads from its files."""

import os
from collections import defaultdict

import xxhash

from netcdc.jobs import sources
from netcdc.jobs.files import find_files
from netcdc.jobs.job import Job
from netcdc.runtime import manifest
from netcdc.runtime.exchange import Bundle
from netcdc.runtime.node import Requests, by_name


class Reader:
    job: Job
    _source: sources.Source

    def __init__(self, bundles: defaultdict[str, Bundle], spill: str | None) -> None:
        self._bundles, self._spill = bundles, spill

    def requests(self) -> Requests:
        return by_name(self.generate, self.open_input, self.sample, self.read)

    def generate(self, records: int, seed: int) -> None:
        self._source = sources.generated(self.job, records, seed)

    def open_input(self, patterns: list[str], encoding: str) -> tuple[int, str]:
        """The input's size, and a mark that is equal on workers that see the very same files."""
        self._source = sources.open_files(self.job.reads, patterns, encoding, self._spill)
        stats = map(os.stat, find_files(patterns))
        identity = sorted((stat.st_ino, stat.st_mtime_ns, stat.st_size) for stat in stats)
        return self._source.size, xxhash.xxh3_128_hexdigest(repr(identity).encode())

    def sample(self, index: int, count: int) -> bytes:
        return self._source.read(index, count).tobytes()

    def read(self, bundle: str, slices: list[list[int]], count: int, origin: int | None) -> bytes:
        """Read slices by file and index. Those with an origin are to be sent, and are described."""
        data = {(origin or 0, file): self._source.read(index, count) for file, index in slices}
        self._bundles[bundle].update(data)
        return b"" if origin is None else manifest.describe(data.values())
