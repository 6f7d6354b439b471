"""Input that lies on the workers: --local-input."""

import logging
from collections.abc import Mapping
from dataclasses import asdict, dataclass
from typing import Any

from netcdc.buffers import as_bytes
from netcdc.config import Config
from netcdc.errors import InputError
from netcdc.jobs.account import Copy, File, Listings, digests_needed, settle, unpack_listing
from netcdc.plans.plan import Plan, Term, Transmission
from netcdc.runtime import manifest
from netcdc.runtime.courier import Courier, Orphaned
from netcdc.runtime.crew import Crew
from netcdc.runtime.inputs.base import Input, first_difference, reading_for
from netcdc.runtime.own_output import OwnOutput
from netcdc.transport.tally import PLACEMENT

log = logging.getLogger(__name__)

_LEAST_SAMPLE = 64 << 10
_MOST_SAMPLE = 4 << 20


def sample_bytes(size: int) -> int:
    """Padding grows as size / √sample, so the two together are least near size^(2/3)."""
    return min(max(_LEAST_SAMPLE, int(2 * size ** (2 / 3))), _MOST_SAMPLE)


@dataclass(frozen=True)
class _Group:
    """Files that the same workers have. They divide them, a slice for each file that one holds."""

    workers: tuple[int, ...]
    files: list[File]
    readers: list[int]  # The worker for each slice of a wave.

    def indices(self, worker: int, wave: int) -> list[int]:
        numbered = enumerate(self.readers, wave * len(self.readers))
        return [index for index, reader in numbered if reader == worker]


class Local(Input):
    """Each worker deals its data among the files that it holds, and sends it to their holders."""

    at_hand = False

    def __init__(self, config: Config, own: OwnOutput) -> None:
        self._config, self._own = config, own

    async def open(self, crew: Crew, courier: Courier, plan: Plan) -> None:
        await super().open(crew, courier, plan)
        if idle := [worker for worker in range(plan.workers) if not plan.files_of(worker)]:
            raise InputError(f"Worker {idle[0]} holds no file in this plan, so it can bring none.")
        listings = await self._list()
        self.account = settle(listings, await self._digest(listings), self._config.duplicates)
        self._groups = [
            _Group(workers, files, [worker for worker in workers for _ in plan.files_of(worker)])
            for workers, files in self.account.by_workers().items()
        ]
        self.size = await self._open_groups()
        await self._take_sample()
        self._route = await courier.install(
            (
                Transmission(origin, tuple(w for w in holders if w != origin), (Term(origin, n),))
                for n, holders in enumerate(plan.files)
                for origin in holders
                if len(holders) > 1
            ),
            PLACEMENT,
        )

    async def place(self, bundle: str, wave: int, waves: int) -> None:
        plan = self._plan
        reads: list[list[Any]] = [[] for _ in range(plan.workers)]
        for number, group in enumerate(self._groups):
            for worker in group.workers:
                count = waves * len(group.readers)
                reads[worker].append((number, group.indices(worker, wave), count))
        requests = {
            w: {"bundle": bundle, "origin": w, "files": plan.files_of(w), "reads": reads[w]}
            for w in range(plan.workers)
        }
        described = manifest.blank(plan.workers, len(plan.files))
        for worker, answer in (await self._ask("read_local", requests)).items():
            described[worker, plan.files_of(worker)] = manifest.entries(answer)
        await self._courier.deliver(self._route, bundle, described, lambda part: [part.function])

    async def _list(self) -> Listings:
        patterns, workers = self._config.local_input, range(self._plan.workers)
        own = asdict(self._own)
        requests = {
            w: {"patterns": [each.replace("{worker}", str(w)) for each in patterns], "own": own}
            for w in workers
        }
        answers = await self._ask("list_files", requests)
        for index, pattern in enumerate(patterns):
            without = [worker for worker in workers if index in answers[worker][1]]
            if len(without) == len(workers):
                raise InputError(f"No input file matches {pattern} on any worker. Check the path.")
            if without:
                names = ", ".join(map(self._crew.name, without))
                log.warning("No input file matches %s on %s.", pattern, names)
        return [unpack_listing(answers[worker][0]) for worker in workers]

    async def _digest(self, listings: Listings) -> dict[tuple[Copy, int], str]:
        wanted: dict[int, dict[int, list[int]]] = {}
        for copy, lengths in digests_needed(listings, self._config.duplicates).items():
            wanted.setdefault(copy.worker, {})[copy.position] = lengths
        answers = await self._ask("digest_files", {w: {"wanted": wanted[w]} for w in wanted})
        return {
            (Copy(worker, position), length): digest
            for worker, by_position in answers.items()
            for position, digests in by_position.items()
            for length, digest in zip(wanted[worker][position], digests, strict=True)
        }

    async def _open_groups(self) -> int:
        """Have each worker open its groups, and see that they agree. Returns the whole size."""
        requests: dict[int, dict[str, Any]] = {}
        for number, group in enumerate(self._groups):
            reading = asdict(reading_for(self._config, len(group.readers), sampled=False))
            for index, worker in enumerate(group.workers):
                files = [(f.copies[index].position, f.length, f.growing) for f in group.files]
                requests.setdefault(worker, {"groups": {}})["groups"][number] = files, reading
        answers, size = await self._ask("open_local", requests), 0
        for number, group in enumerate(self._groups):
            first, *others = group.workers
            contents = answers[first][number]
            size += sum(length for length, _ in contents)
            for other in others:
                if (position := first_difference(contents, answers[other][number])) is not None:
                    raise InputError(
                        f"The input {group.files[position].path} reads differently on "
                        f"{self._crew.name(first)} and {self._crew.name(other)}. "
                        "Run again when nothing writes to it but to append."
                    )
        return size

    async def _take_sample(self) -> None:
        count = max(1, self.size // sample_bytes(self.size))
        requests: dict[int, dict[str, Any]] = {}
        for number, group in enumerate(self._groups):
            worker = group.workers[0]
            requests.setdefault(worker, {"groups": [], "count": count})["groups"].append(number)
        answers = await self._ask("sample", requests)
        self.sample = as_bytes(b"".join(answers[worker] for worker in sorted(answers)))

    async def _ask(self, request: str, arguments: Mapping[int, Any]) -> dict[int, Any]:
        answers = await self._crew.ask_each(request, arguments)
        if silent := [worker for worker in arguments if worker not in answers]:
            raise Orphaned(f"The input of {self._crew.name(silent[0])} had no other copy yet")
        return answers
