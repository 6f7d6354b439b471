"""A worker's own view of the input: what it generates, or reads from its files."""

import os
from collections import defaultdict
from dataclasses import replace
from typing import Any

import numpy as np

from netcdc.buffers import Bytes
from netcdc.jobs import mounts, sources
from netcdc.jobs.account import Listed, pack_listing
from netcdc.jobs.files import match_files
from netcdc.jobs.job import Job
from netcdc.jobs.sources import Contents, FileState, Reading
from netcdc.jobs.sources.state import digest_beginnings
from netcdc.runtime import manifest
from netcdc.runtime.exchange import EMPTY, Bundle
from netcdc.runtime.node import Requests, by_name
from netcdc.runtime.own_output import OwnOutput
from netcdc.transport.control import printable


class Reader:
    job: Job
    _source: sources.Source  # Generated, or on a shared file system.

    def __init__(self, bundles: defaultdict[str, Bundle], spill: str | None) -> None:
        self._bundles, self._spill = bundles, spill
        # With --local-input: the files as they were listed, and a source for each group of them.
        self._listed: list[FileState] = []
        self._groups: dict[int, sources.StoredFiles] = {}

    def requests(self) -> Requests:
        central = by_name(self.generate, self.open_shared, self.read)
        local = by_name(self.list_files, self.digest_files, self.open_local, self.read_local)
        return central | local | by_name(self.sample)

    def generate(self, records: int, seed: int) -> None:
        self._source = sources.generated(self.job, records, seed)

    def open_shared(
        self, files: list[tuple[bytes, int, bool]], reading: dict[str, Any]
    ) -> tuple[list[int], list[Contents]]:
        """Open the files at the coordinator's lengths. Answers with their lengths here too."""
        seen = sources.look([os.fsdecode(path) for path, _, _ in files], None)
        lengths = [state.length or 0 for state in seen]
        states = [
            replace(state, length=length, growing=growing)
            for state, (_, length, growing) in zip(seen, files, strict=True)
        ]
        if any(here < length for here, (_, length, _) in zip(lengths, files, strict=True)):
            return lengths, []
        self._source = source = self._open(states, reading)
        return lengths, source.contents

    def read(self, bundle: str, files: list[int], indices: list[int], count: int) -> list[int]:
        """Read a slice for each file, and answer with their lengths."""
        slices = self._source.read_several(indices, count)
        self._bundles[bundle].update(zip([(0, file) for file in files], slices, strict=True))
        return list(map(len, slices))

    def list_files(self, patterns: list[str], own: dict[str, Any]) -> tuple[bytes, list[int]]:
        """The files here, and the patterns that match nothing."""
        matches, unmatched = match_files(patterns)
        paths = [match.path for match in matches]
        OwnOutput(**own).refuse_as_input(paths)
        self._listed, mounted = sources.look(paths, self.job.reads), mounts.read_mounts()
        listing = []
        for match, state in zip(matches, self._listed, strict=True):
            names = mounts.identities(*state.inode, mounted.get(state.inode[0], mounts.UNKNOWN))
            place = printable(match.path), match.pattern, printable(match.name)
            listing.append(Listed(*place, state.length, state.growing, state.edges[0], names))
        return pack_listing(listing), unmatched

    def digest_files(self, wanted: dict[int, list[int]]) -> dict[int, list[str]]:
        return {n: digest_beginnings(self._listed[n], lengths) for n, lengths in wanted.items()}

    def open_local(self, groups: dict[int, Any]) -> dict[int, list[Contents]]:
        """Open each group of listed files, at the lengths in the account."""
        for number, (files, reading) in groups.items():
            states = [
                replace(self._listed[position], length=length, growing=growing)
                for position, length, growing in files
            ]
            self._groups[number] = self._open(states, reading)
        return {number: source.contents for number, source in self._groups.items()}

    def sample(self, groups: list[int], count: int) -> bytes:
        return b"".join(self._groups[number].thinned(count).data for number in groups)

    def read_local(
        self, bundle: str, origin: int, files: list[int], reads: list[tuple[int, list[int], int]]
    ) -> bytes:
        """Each read takes a slice for each file from one group. Describes them, to be sent."""
        by_group = [self._groups[n].read_several(indices, count) for n, indices, count in reads]
        slices = [_joined([group[n] for group in by_group]) for n in range(len(files))]
        self._bundles[bundle].update(zip([(origin, file) for file in files], slices, strict=True))
        return manifest.describe(slices)

    def _open(self, states: list[FileState], reading: dict[str, Any]) -> sources.StoredFiles:
        here = replace(Reading(**reading), spill=self._spill)
        return sources.open_states(self.job.reads, states, here)


def _joined(parts: list[Bytes]) -> Bytes:
    return parts[0] if len(parts) == 1 else np.concatenate([EMPTY, *parts])
