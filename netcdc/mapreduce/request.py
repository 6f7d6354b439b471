"""What a coordinator is asked to do. It can be pickled, so a coordinator can run inside a lab."""

from dataclasses import dataclass
from typing import NamedTuple, Protocol

from netcdc.config import Config
from netcdc.jobs.job import Job
from netcdc.progress import ShowProgress
from netcdc.report import Report
from netcdc.schemes import Choice


@dataclass(frozen=True)
class Request:
    config: Config
    job: Job  # For a placement, only its input's format and generator matter.
    choice: Choice | None  # None if it follows from a dataset's placement.
    planning_seconds: float
    began: float  # When the user asked, by the monotonic clock.
    held: int | None = None  # The input, if it is a dataset or an output that the workers hold.
    holds_output: bool = False  # Whether the workers keep the output until it is released.
    durable: bool = True  # Whether the output folder must outlast a crash of this machine.
    cold: bool = False  # Whether it needs a new mesh, which earlier operations have taught nothing.

    @property
    def workers(self) -> int:
        return self.choice.plan.workers if self.choice else self.config.workers or 0


class Outcome(NamedTuple):
    report: Report
    held: int | None  # Names what the workers now hold, for `Request.held` and for `release`.


class Coordinates(Protocol):
    """A coordinator, in this process or in another. Its operations must not overlap.

    The workers start when they are first needed. They stay after an operation that fails or is
    cancelled, and end with the coordinator's `async with` block.
    """

    async def start(self, progress: ShowProgress) -> None: ...

    async def place(self, request: Request, progress: ShowProgress) -> Outcome: ...

    async def run(self, request: Request, progress: ShowProgress) -> Outcome: ...

    def release(self, held: int) -> None: ...
