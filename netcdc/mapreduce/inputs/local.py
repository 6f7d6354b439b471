"""Input that lies on the workers: --local-input."""

import logging
from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from typing import TypeVar

from netcdc.buffers import Bytes, as_bytes
from netcdc.cluster.transfers import RouteHandle
from netcdc.control import inputs as calls
from netcdc.control.message import Call
from netcdc.errors import InputError
from netcdc.exchange import manifest
from netcdc.exchange.repair import Orphaned
from netcdc.exchange.store import BufferSet
from netcdc.jobs.account import (
    Account,
    Copy,
    File,
    Listings,
    digests_needed,
    settle,
    unpack_listing,
)
from netcdc.mapreduce import sizing
from netcdc.mapreduce.attempt import Attempt
from netcdc.mapreduce.inputs import base
from netcdc.mapreduce.inputs.base import Input, OpenInput, Unplaced
from netcdc.plans.plan import Term, Transmission
from netcdc.storage.own_output import OwnOutput
from netcdc.transport.tally import PLACEMENT

log = logging.getLogger(__name__)

R = TypeVar("R")


@dataclass(frozen=True)
class _Group:
    """Files that the same workers have. They divide them, a slice for each file that one holds."""

    files: list[File]
    readers: list[int]  # The worker for each slice of a wave.

    def indices(self, worker: int, wave: int) -> list[int]:
        numbered = enumerate(self.readers, wave * len(self.readers))
        return [index for index, reader in numbered if reader == worker]


class Local(Input):
    """Each worker deals its data among the files that it holds, and sends it to their holders."""

    def __init__(self, own: OwnOutput) -> None:
        self._own = own

    def can_start_again(self, survivors: Collection[int]) -> bool:
        return False

    async def open(self, attempt: Attempt) -> OpenInput:
        plan, duplicates = attempt.plan, attempt.config.duplicates
        if idle := [worker for worker in range(plan.workers) if not plan.files_of(worker)]:
            raise InputError(f"Worker {idle[0]} holds no file in this plan, so it can bring none.")
        base.send_format(attempt)
        listings = await _list(attempt, self._own)
        account = settle(listings, await _digest(attempt, listings), duplicates)
        groups = [
            _Group(files, [worker for worker in workers for _ in plan.files_of(worker)])
            for workers, files in account.by_workers().items()
        ]
        size = await _open_groups(attempt, groups)
        sample = await _take_sample(attempt, groups, size)
        sends = [
            Transmission(origin, tuple(w for w in holders if w != origin), (Term(origin, file),))
            for file, holders in enumerate(plan.files)
            for origin in holders
            if len(holders) > 1
        ]
        route = await attempt.transfers.install(sends, PLACEMENT)
        return _Dealt(attempt, size, sample, account, groups, route)


class _Dealt(Unplaced):
    def __init__(
        self,
        attempt: Attempt,
        size: int,
        sample: Bytes,
        account: Account,
        groups: Sequence[_Group],
        route: RouteHandle,
    ) -> None:
        super().__init__(attempt, size, sample, account.summary())
        self._groups, self._route = groups, route

    async def place(self, target: BufferSet, wave: int, waves: int) -> None:
        plan, asked = self._attempt.plan, {}
        for worker in range(plan.workers):
            reads = [
                calls.Reads(number, waves * len(group.readers), indices, plan.files_of(worker))
                for number, group in enumerate(self._groups)
                if (indices := group.indices(worker, wave))
            ]
            asked[worker] = calls.Read(target, worker, reads, digests=True)
        described = manifest.blank(plan.workers, len(plan.files))
        for worker, entries in (await _ask(self._attempt, asked)).items():
            described[worker, list(entries)] = manifest.entries(b"".join(entries.values()))
        transfers = self._attempt.transfers
        await transfers.deliver(self._route, target, described, lambda part: [part.function])


async def _list(attempt: Attempt, own: OwnOutput) -> Listings:
    patterns, workers = attempt.config.local_input, range(attempt.plan.workers)
    asked = {
        worker: calls.ListFiles([each.replace("{worker}", str(worker)) for each in patterns], own)
        for worker in workers
    }
    answers = await _ask(attempt, asked)
    for index, pattern in enumerate(patterns):
        without = [worker for worker in workers if index in answers[worker].unmatched]
        if len(without) == len(workers):
            raise InputError(f"No input file matches {pattern} on any worker. Check the path.")
        if without:
            names = ", ".join(map(attempt.pool.name, without))
            log.warning("No input file matches %s on %s.", pattern, names)
    return [unpack_listing(answers[worker].files) for worker in workers]


async def _digest(attempt: Attempt, listings: Listings) -> dict[tuple[Copy, int], str]:
    wanted = defaultdict[int, dict[int, list[int]]](dict)
    for copy, lengths in digests_needed(listings, attempt.config.duplicates).items():
        wanted[copy.worker][copy.position] = lengths
    answers = await _ask(attempt, {w: calls.DigestFiles(each) for w, each in wanted.items()})
    return {
        (Copy(worker, position), length): digest
        for worker, by_position in answers.items()
        for position, digests in by_position.items()
        for length, digest in zip(wanted[worker][position], digests, strict=True)
    }


async def _open_groups(attempt: Attempt, groups: Sequence[_Group]) -> int:
    """Have each worker open its groups, and see that they agree. Returns the whole size."""
    asked = defaultdict[int, calls.OpenLocal](lambda: calls.OpenLocal({}))
    for number, group in enumerate(groups):
        reading = base.reading_for(attempt.config, len(group.readers), sampled=False)
        for index, worker in enumerate(group.files[0].workers):
            files = [
                calls.ListedFile(file.copies[index].position, file.length, file.growing)
                for file in group.files
            ]
            asked[worker].sources[number] = calls.LocalSource(files, reading)
    answers, size = await _ask(attempt, asked), 0
    for number, group in enumerate(groups):
        first, *others = group.files[0].workers
        contents = answers[first][number]
        size += sum(each.size for each in contents)
        for other in others:
            if (position := base.first_difference(contents, answers[other][number])) is not None:
                raise InputError(
                    f"The input {group.files[position].path} reads differently on "
                    f"{attempt.pool.name(first)} and {attempt.pool.name(other)}. "
                    "Run again when nothing writes to it but to append."
                )
    return size


async def _take_sample(attempt: Attempt, groups: Sequence[_Group], size: int) -> Bytes:
    count = max(1, size // sizing.sample_bytes(size))
    asked = defaultdict[int, calls.Sample](lambda: calls.Sample([], count))
    for number, group in enumerate(groups):
        asked[group.files[0].workers[0]].sources.append(number)
    answers = await _ask(attempt, asked)
    return as_bytes(b"".join(each for w in sorted(answers) for each in answers[w].values()))


async def _ask(attempt: Attempt, asked: Mapping[int, Call[R]]) -> dict[int, R]:
    answers = await attempt.pool.ask_each(asked)
    if silent := [worker for worker in asked if worker not in answers]:
        raise Orphaned(f"The input of {attempt.pool.name(silent[0])} had no other copy yet")
    return answers
