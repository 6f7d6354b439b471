"""One attempt at a job's rounds, from placing the input to the last reduce."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import partial

import msgpack

from netcdc import tasks
from netcdc.cluster.transfers import RouteHandle
from netcdc.control.exchanges import Drop
from netcdc.control.jobs import BeginRound, StartJob
from netcdc.control.repeats import Repeats
from netcdc.errors import CheckError, InputError
from netcdc.exchange.store import Kind
from netcdc.jobs import shipping
from netcdc.jobs.calls import Driver
from netcdc.jobs.expansion import expansion
from netcdc.jobs.job import Round, Setting
from netcdc.mapreduce import handover, sizing
from netcdc.mapreduce.attempt import Attempt
from netcdc.mapreduce.inputs import Input, OpenInput
from netcdc.mapreduce.inputs.placed import OpenDataset
from netcdc.mapreduce.placing import place_in_memory, preload
from netcdc.mapreduce.reduce import Parts, one_keeper_each, reduce
from netcdc.mapreduce.shuffle import Shuffle, Shuffled
from netcdc.mapreduce.waves import RoundInput
from netcdc.plans.handover import next_file
from netcdc.progress import Steps
from netcdc.transport.tally import RECOVERY, SHUFFLE


@dataclass(frozen=True)
class RoundsDone:
    parts: Parts
    input: OpenInput
    waves: int  # That the input was read in.
    setting: Setting


async def run_rounds(attempt: Attempt, input: Input, all_keep_output: bool) -> RoundsDone:
    """Raises Orphaned if a file or function loses all its workers."""
    plan, config = attempt.plan, attempt.config
    account = RECOVERY if attempt.ledger.restarted else SHUFFLE
    route = await attempt.transfers.install(plan.transmissions, account, plan)
    opened = await input.open(attempt)
    await attempt.transfers.probe()

    files, functions, memory = len(plan.files), len(plan.functions), sizing.call_budget(config)
    setting = Setting(files, functions, config.param, config.rounds, memory, opened.size)
    job = shipping.dumps((opened.reads, setting))
    for worker in range(plan.workers):
        next_files = {function: next_file(plan, function) for function in plan.functions_of(worker)}
        attempt.pool.tell(worker, StartJob(job, next_files))
    # Always the same thread: the job's generator may hold something that is bound to one.
    thread = tasks.Background()
    try:
        return await _Rounds(attempt, route, all_keep_output, thread).run(opened, setting)
    finally:
        thread.interrupt()


@dataclass(frozen=True)
class _Rounds:
    attempt: Attempt
    route: RouteHandle
    all_keep_output: bool
    thread: tasks.Background
    repeats: Repeats = field(default_factory=Repeats)

    async def run(self, opened: OpenInput, setting: Setting) -> RoundsDone:
        attempt, job = self.attempt, replace(self.attempt.job, reads=opened.reads)
        driver = await self.thread.call(Driver, job, opened.sample, setting)
        round = await self.thread.call(driver.first)
        measure = partial(expansion, job, round, opened.sample, setting)
        wanted = await self.thread.call(
            sizing.count_waves, opened.size, attempt.plan, attempt.config, job, measure
        )
        attempt.ledger.ready()
        waves = opened.fit(wanted)
        if attempt.config.waves not in (None, waves):
            raise InputError(f"This input cannot be read in {wanted} waves. Give --waves {waves}.")
        opened = await self._lasting_if_need_be(opened, waves)
        input = await preload(attempt, opened.as_waves(waves))
        number, reads_input = 1, True
        while True:
            parts, shuffled = await self._run_round(number, round, input)
            if reads_input:
                _check_mapped(shuffled, opened.size_as_waves(waves))
            notes = [msgpack.unpackb(r.note, strict_map_key=False) for r in parts.results]
            if not (following := await self.thread.call(driver.next, notes)):
                return RoundsDone(
                    await parts.finished() if round.finish else parts, opened, waves, setting
                )
            number, round, reads_input = number + 1, following, following.from_input
            input = await self._hand_over(parts, reads_input) or opened.as_waves(waves)

    async def _lasting_if_need_be(self, opened: OpenInput, waves: int) -> OpenInput:
        """Input that is needed more than once must become a dataset, if it is none yet."""
        attempt = self.attempt
        is_fetched_again = attempt.config.verify == "full" and not opened.is_at_coordinator
        if isinstance(opened, OpenDataset) or not (attempt.job.rereads or is_fetched_again):
            return opened
        dataset = await place_in_memory(attempt, opened, waves)
        return OpenDataset(attempt, dataset, opened.reads)

    async def _run_round(
        self, number: int, round: Round, input: RoundInput
    ) -> tuple[Parts, Shuffled]:
        attempt, pool = self.attempt, self.attempt.pool
        label = f"round {number}: " if number > 1 or not round.last else ""
        window = sizing.window(input.size, len(input.waves), attempt.plan, attempt.config)
        pickled = self.repeats.shrink(shipping.dumps(round))
        pool.tell_workers(BeginRound(attempt.ledger.begin_round(round.name), *pickled))
        steps = Steps(attempt.progress, f"{label}map and shuffle", len(input.waves))
        shuffled = await Shuffle(attempt, self.route, input.waves, window).run(steps)

        Steps(attempt.progress, f"{label}reduce", 1)
        parts = await reduce(attempt, input, shuffled, self._keepers(round))
        pool.record(pool.coordinator, pool.own.snapshot())
        attempt.ledger.end_round(pool.snapshots, pool.clock_offsets)
        return parts, shuffled

    def _keepers(self, round: Round) -> list[Sequence[int]]:
        """Storing blocks costs memory, so only one replica does where no other could need them."""
        plan = self.attempt.plan
        if not round.last or round.finish or self.all_keep_output:
            return list(plan.functions)
        if self.attempt.config.output:
            return one_keeper_each(self.attempt)
        return [()] * len(plan.functions)

    async def _hand_over(self, parts: Parts, reads_input: bool) -> RoundInput | None:
        """Ready the workers for the next round. Returns its input, unless that is the job's."""
        attempt, pool = self.attempt, self.attempt.pool
        round = attempt.ledger.rounds[-1].number
        pool.tell_workers(Drop(pool.operation, [Kind.VALUES]))
        pool.tell_workers(Drop(pool.operation, [Kind.BLOCKS], None if reads_input else round - 1))
        await handover.move_static(attempt, parts.results)
        return None if reads_input else await handover.move_blocks(attempt, round, parts.results)


def _check_mapped(shuffled: Shuffled, expected: int) -> None:
    if shuffled.input_bytes != expected:
        raise CheckError(
            f"The maps got {shuffled.input_bytes:,} bytes, but the input has {expected:,}."
        )
