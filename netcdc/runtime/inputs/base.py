"""What a run needs from its input, wherever that is."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any

from netcdc.buffers import Bytes
from netcdc.config import Config
from netcdc.errors import CheckError
from netcdc.jobs.account import Account
from netcdc.jobs.sources import Reading
from netcdc.plans.plan import Plan
from netcdc.runtime.courier import Courier
from netcdc.runtime.crew import Crew


class Input(ABC):
    """After `open`, the attributes are known, and no longer change."""

    size: int  # In bytes, as the records travel.
    sample: Bytes
    account = Account(())  # Empty for generated input.
    at_hand = True  # Whether it can be placed again after any loss.

    async def open(self, crew: Crew, courier: Courier, plan: Plan) -> None:
        """Called again, with another plan, if the job starts again."""
        self._crew, self._courier, self._plan = crew, courier, plan

    @abstractmethod
    async def place(self, bundle: str, wave: int, waves: int) -> None:
        """Put each file's slice for this wave into `bundle`, on all its living holders."""

    def check_mapped(self, mapped: int, waves: int) -> None:
        """`mapped` is the sum of the slices' lengths, as the maps got them."""
        if mapped != (expected := self._size_as_slices(waves * len(self._plan.files))):
            raise CheckError(f"The maps got {mapped:,} bytes, but the input has {expected:,}.")

    def close(self) -> None:  # noqa: B027
        """Let go of the files."""

    def _size_as_slices(self, count: int) -> int:
        return self.size


def reading_for(config: Config, slices_per_wave: int, *, sampled: bool) -> Reading:
    slices = slices_per_wave * (config.waves or 1)
    return Reading(config.encoding, config.spill, slices, config.memory, sampled)


def first_difference(ones: Sequence[Any], others: Sequence[Any]) -> int | None:
    """The position of a file whose Contents differ between two readers.

    Sizes come first: they decide how all the files are cut, and so every digest.
    """
    pairs = list(enumerate(zip(ones, others, strict=True)))
    sizes = (position for position, (one, other) in pairs if one[0] != other[0])
    digests = (position for position, (one, other) in pairs if one[1] != other[1])
    return next(sizes, next(digests, None))
