"""What a job needs from its input, wherever that is."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Sequence
from dataclasses import replace
from functools import partial

from netcdc.buffers import Bytes
from netcdc.config import Config
from netcdc.control.inputs import SetFormat
from netcdc.control.jobs import Slice
from netcdc.exchange.store import BufferSet, Kind
from netcdc.jobs import shipping, slices
from netcdc.jobs.formats import Format
from netcdc.jobs.sources import Contents, Reading
from netcdc.mapreduce.attempt import Attempt
from netcdc.mapreduce.waves import Cell, RoundInput, Wave
from netcdc.report import InputFilesRow


class Input(ABC):
    """It has been checked as far as that takes no workers."""

    def can_start_again(self, survivors: Collection[int]) -> bool:
        return True

    @abstractmethod
    async def open(self, attempt: Attempt) -> "OpenInput":
        """Called again, with another plan, if the job starts again."""

    def close(self) -> None:  # noqa: B027
        """Let go of the files."""


class OpenInput(ABC):
    """Input of a known size, which can be had in a number of waves that `fit` allows."""

    is_at_coordinator = False  # Whether `slices` needs no workers.

    def __init__(
        self, attempt: Attempt, size: int, sample: Bytes, files: list[InputFilesRow]
    ) -> None:
        self.size = size  # In bytes, as the records travel.
        self.sample = sample
        self.files = files  # The summary of its account.
        self.reads: Format = attempt.job.reads  # What turns a slice into what a map gets.
        self._attempt = attempt

    def beginnings(self) -> list[str] | None:
        """How each text file begins, if that is known."""
        return None

    def fit(self, waves: int) -> int:
        """The nearest number of waves that this input can be had in."""
        return waves

    @abstractmethod
    def as_waves(self, waves: int) -> RoundInput: ...

    def size_as_waves(self, waves: int) -> int:
        """The sum of the lengths of all slices, once they have been placed."""
        return self.size + slices.overhead(self.reads) * len(self.as_waves(waves).order)

    async def slices(self, waves: int) -> list[Callable[[], Bytes]]:
        """Functions that give each slice here, in order, for --verify full."""
        raise NotImplementedError


class Unplaced(OpenInput):
    """Input that has yet to reach its holders. It goes there one wave at a time."""

    @abstractmethod
    async def place(self, target: BufferSet, wave: int, waves: int) -> None:
        """Put each file's slice for this wave into `target`, on all its living holders."""

    def cells(self, waves: int) -> list[Cell]:
        """Where the slices are, in the order of the input."""
        files = range(len(self._attempt.plan.files))
        return [Cell(wave, file) for wave in range(waves) for file in files]

    def as_waves(self, waves: int) -> RoundInput:
        order = self.cells(waves)
        by_wave: list[list[Slice]] = [[] for _ in range(waves)]
        for wave, file in sorted(order):
            by_wave[wave].append(Slice(file, None))
        listed = []
        for wave, each in enumerate(by_wave):
            target = self._attempt.buffers(Kind.SLICES, wave)
            listed.append(Wave([target], each, partial(self._fill, target, wave, waves)))
        return RoundInput(listed, order, self.size)

    async def _fill(self, target: BufferSet, wave: int, waves: int) -> None:
        with self._attempt.ledger.placing():
            await self.place(target, wave, waves)


def send_format(attempt: Attempt) -> None:
    """For workers that read input themselves."""
    # The generator of rounds stays here; it may hold anything.
    job = replace(attempt.job, rounds=iter)  # type: ignore[arg-type]
    attempt.pool.tell_workers(SetFormat(shipping.dumps(job)))


def reading_for(config: Config, slices_per_wave: int, *, sampled: bool) -> Reading:
    slices = slices_per_wave * (config.waves or 1)
    return Reading(config.encoding, config.spill, slices, config.memory, sampled)


def first_difference(ones: Sequence[Contents], others: Sequence[Contents]) -> int | None:
    """The position of a file that differs between two readers.

    Sizes come first: they decide how all the files are cut, and so every digest.
    """
    pairs = list(enumerate(zip(ones, others, strict=True)))
    sizes = (position for position, (one, other) in pairs if one.size != other.size)
    digests = (position for position, (one, other) in pairs if one.digest != other.digest)
    return next(sizes, next(digests, None))
