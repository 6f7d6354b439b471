"""Serves the calls by which a worker reads input: generated, from its files, or earlier output."""

import os
import pickle
import stat
import tempfile
from collections import defaultdict
from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from dataclasses import replace

from netcdc.buffers import Bytes
from netcdc.control import inputs as calls
from netcdc.control.message import Handler
from netcdc.control.node import Node
from netcdc.errors import InputError, RunError, as_utf8
from netcdc.exchange import manifest
from netcdc.exchange.store import joined
from netcdc.jobs import mounts, sources
from netcdc.jobs.account import Listed, pack_listing
from netcdc.jobs.files import blaming, match_files
from netcdc.jobs.job import Job
from netcdc.jobs.sources import Contents, FileState, Reading, Source, StoredFiles
from netcdc.jobs.sources.npy import ArrayFiles
from netcdc.jobs.sources.state import digest_beginnings
from netcdc.tasks import Background


class Reader:
    """Everything but the two calls that use the store runs wholly on the thread."""

    def __init__(self, node: Node, thread: Background) -> None:
        self._node, self._thread = node, thread
        self._job: Job | None = None
        self._sources: dict[int, Source] = {}
        self._listed: list[FileState] = []
        self._temporary = ExitStack()

    def handlers(self) -> list[Handler]:
        run = self._thread.call
        return [
            calls.SetFormat.served_by(lambda call: run(self._set_format, call)),
            calls.Generate.served_by(lambda call: run(self._generate, call)),
            calls.OpenShared.served_by(lambda call: run(self._open_shared, call)),
            calls.ListFiles.served_by(lambda call: run(self._list_files, call)),
            calls.DigestFiles.served_by(lambda call: run(self._digest_files, call)),
            calls.OpenLocal.served_by(lambda call: run(self._open_local, call)),
            calls.StackParts.served_by(lambda call: run(self._stack_parts, call)),
            calls.Sample.served_by(lambda call: run(self._sample, call)),
            calls.OpenParts.served_by(self._open_parts),
            calls.Read.served_by(self._read),
        ]

    def close(self) -> None:
        self._temporary.close()

    def _set_format(self, call: calls.SetFormat) -> None:
        self._job = pickle.loads(call.job)

    def _generate(self, call: calls.Generate) -> None:
        assert self._job
        self._sources[0] = sources.generated(self._job, call.records, call.seed)

    def _open_shared(self, call: calls.OpenShared) -> calls.OpenedShared:
        seen = sources.look([os.fsdecode(file.path) for file in call.files], None)
        lengths = [state.length or 0 for state in seen]
        if any(here < file.length for here, file in zip(lengths, call.files, strict=True)):
            return calls.OpenedShared(lengths, [])
        states = [
            replace(state, length=file.length, growing=file.growing)
            for state, file in zip(seen, call.files, strict=True)
        ]
        return calls.OpenedShared(lengths, self._open(0, states, call.reading).contents)

    def _list_files(self, call: calls.ListFiles) -> calls.FileListing:
        assert self._job
        matches, unmatched = match_files(call.patterns)
        paths = [match.path for match in matches]
        call.own.refuse_as_input(paths)
        _refuse_standard_input(paths)
        self._listed, mounted = sources.look(paths, self._job.reads), mounts.read_mounts()
        files = []
        for match, state in zip(matches, self._listed, strict=True):
            names = mounts.identities(*state.inode, mounted.get(state.inode[0], mounts.UNKNOWN))
            place = as_utf8(match.path), match.pattern, as_utf8(match.name)
            files.append(Listed(*place, state.length, state.growing, state.edges[0], names))
        return calls.FileListing(pack_listing(files), unmatched)

    def _digest_files(self, call: calls.DigestFiles) -> dict[int, list[str]]:
        wanted = call.lengths.items()
        return {file: digest_beginnings(self._listed[file], lengths) for file, lengths in wanted}

    def _open_local(self, call: calls.OpenLocal) -> dict[int, list[Contents]]:
        """Open each group of listed files, at the lengths in the account."""
        contents = {}
        for number, source in call.sources.items():
            states = [
                replace(self._listed[position], length=length, growing=growing)
                for position, length, growing in source.files
            ]
            contents[number] = self._open(number, states, source.reading).contents
        return contents

    async def _open_parts(self, call: calls.OpenParts) -> dict[int, calls.OpenedPart]:
        parts = {q: self._node.store.column(call.parts, q) for q in call.functions}
        return await self._thread.call(self._open_as_files, parts, call.reading)

    def _open_as_files(
        self, parts: Mapping[int, Sequence[Bytes]], reading: Reading
    ) -> dict[int, calls.OpenedPart]:
        """Through the same reading as a part's file, so that the job gets the same records."""
        opened = {}
        for function, blocks in parts.items():
            path = self._as_file(blocks)
            try:
                source = self._open(function, sources.look([path], None), reading)
            except InputError as error:
                raise InputError(str(error).replace(path, f"part {function}")) from None
            rows = source.height if isinstance(source, ArrayFiles) else 0
            opened[function] = calls.OpenedPart(source.size, rows)
        return opened

    def _as_file(self, blocks: Sequence[Bytes]) -> str:
        folder = self._node.spool.folder or tempfile.gettempdir()
        try:
            file = self._temporary.enter_context(tempfile.TemporaryFile(buffering=0, dir=folder))  # noqa: SIM115
            with open(file.fileno(), "wb", closefd=False) as writing:
                writing.writelines(block.data for block in blocks)
        except OSError as error:
            raise RunError(
                f"Cannot write to {folder}: {error.strerror}. "
                "Free some space there, or choose another folder with --spill."
            ) from None
        return f"/dev/fd/{file.fileno()}"

    def _stack_parts(self, call: calls.StackParts) -> None:
        for function, source in self._sources.items():
            assert isinstance(source, ArrayFiles)
            source.stack(call.first_rows[function], call.height)

    def _sample(self, call: calls.Sample) -> dict[int, bytes]:
        samples = {}
        for number in call.sources:
            source = self._sources[number]
            assert isinstance(source, StoredFiles)
            samples[number] = source.thinned(call.count).tobytes()
        return samples

    async def _read(self, call: calls.Read) -> dict[int, bytes]:
        slices, entries = await self._thread.call(self._read_slices, call)
        self._node.store[call.target].update({(call.origin, n): s for n, s in slices.items()})
        return entries

    def _read_slices(self, call: calls.Read) -> tuple[dict[int, Bytes], dict[int, bytes]]:
        pieces = defaultdict(list)
        for reads in call.reads:
            read = self._sources[reads.source].read_several(reads.indices, reads.count)
            for file, piece in zip(reads.files, read, strict=True):
                pieces[file].append(piece)
        slices = {file: joined(each) for file, each in pieces.items()}
        describe = manifest.describe if call.digests else manifest.describe_lengths
        return slices, {file: describe([data]) for file, data in slices.items()}

    def _open(self, number: int, states: list[FileState], reading: Reading) -> StoredFiles:
        assert self._job
        here = replace(reading, spill=self._node.spool.folder)
        self._sources[number] = source = sources.open_states(self._job.reads, states, here)
        return source


def _refuse_standard_input(paths: Sequence[str]) -> None:
    """A worker's own is a pipe from its launcher, which stays open and silent."""
    if not stat.S_ISFIFO((own := os.fstat(0)).st_mode):
        return
    for path in paths:
        with blaming(path):
            if os.path.samestat(os.stat(path), own):
                raise InputError(f"{path} is the worker's own standard input. Pipe it to --input.")
