"""What the phases of a placement, or of one attempt at a job, all work with."""

from collections.abc import Sequence
from dataclasses import dataclass

from netcdc.cluster.pool import Pool
from netcdc.cluster.transfers import Transfers
from netcdc.config import Config
from netcdc.exchange.repair import Orphaned
from netcdc.exchange.store import BufferSet, Kind
from netcdc.jobs.job import Job
from netcdc.mapreduce.ledger import Ledger
from netcdc.plans.plan import Plan
from netcdc.progress import ShowProgress
from netcdc.schemes import Choice


@dataclass(frozen=True)
class Attempt:
    pool: Pool
    transfers: Transfers
    ledger: Ledger
    choice: Choice
    job: Job
    config: Config
    progress: ShowProgress

    @property
    def plan(self) -> Plan:
        return self.choice.plan

    def buffers(self, kind: Kind, major: int = 0, minor: int = 0) -> BufferSet:
        return BufferSet(self.pool.operation, kind, major, minor)

    def require(self, what: str, workers: Sequence[int]) -> list[int]:
        """The living ones. Raises Orphaned if there is none."""
        if alive := self.pool.alive(workers):
            return alive
        raise Orphaned(f"{what} was only on {name_workers(workers)}, now lost")

    def require_reducers(self) -> None:
        for function, reducers in enumerate(self.plan.functions):
            self.require(f"Function {function}", reducers)


def name_workers(workers: Sequence[int]) -> str:
    noun = "worker" if len(workers) == 1 else "workers"
    return f"{noun} {', '.join(map(str, workers))}"
