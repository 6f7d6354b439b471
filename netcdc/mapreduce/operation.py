"""One placement or one job on a running cluster, from seating the workers to the report."""

import logging
import time
from collections.abc import Mapping
from contextlib import ExitStack
from dataclasses import dataclass, replace
from functools import partial

from netcdc import tasks
from netcdc.buffers import digest
from netcdc.cluster.running import RunningCluster
from netcdc.config import SCHEME_OPTIONS, Config
from netcdc.control import jobs as calls
from netcdc.control.exchanges import FinalSnapshot
from netcdc.errors import CheckError, WorkerLost
from netcdc.exchange.repair import Orphaned, survivor_plan
from netcdc.jobs.calls import check_options
from netcdc.jobs.reference import run_locally
from netcdc.mapreduce import kept, placing, sizing
from netcdc.mapreduce.attempt import Attempt
from netcdc.mapreduce.collect import collect
from netcdc.mapreduce.dataset import HeldDataset, HeldOutput
from netcdc.mapreduce.inputs import Input, find_input, names_input
from netcdc.mapreduce.inputs.earlier import Earlier
from netcdc.mapreduce.inputs.placed import Placed
from netcdc.mapreduce.ledger import Ledger
from netcdc.mapreduce.reporting import Findings
from netcdc.mapreduce.request import Request
from netcdc.mapreduce.rounds import RoundsDone, run_rounds
from netcdc.plans.handover import handover
from netcdc.plans.plan import Plan
from netcdc.progress import Progress, ShowProgress
from netcdc.schemes import Choice
from netcdc.schemes.fitting import choose_on
from netcdc.schemes.planner import Goal
from netcdc.storage.outputs import OutputFolder
from netcdc.storage.own_output import OwnOutput

log = logging.getLogger(__name__)

Held = HeldDataset | HeldOutput


class Prepared:
    """A request's locked output folder, and after `open_input` its input. It takes no workers."""

    def __init__(self, request: Request, held: Mapping[int, Held]) -> None:
        config = request.config
        self.request, self.own = request, OwnOutput.of(config)
        self.held = None if request.held is None else held[request.held]
        check_options(request.job, config.param, config.rounds)
        self.input: Input | None = None  # Stays None for a kept dataset, which the workers find.
        self.folder = None
        self._cleanup = ExitStack()
        if config.output:
            self.folder = OutputFolder(
                config.output, config.overwrite, self.own.run, request.durable
            )
            self._cleanup.callback(self.folder.close)

    async def open_input(self) -> None:
        """This reads all of it, so a cancelled call stops the thread too."""
        thread = tasks.Background()
        try:
            self.input = await thread.call(self._find_input)
        finally:
            thread.interrupt()
        if self.input:
            self._cleanup.callback(self.input.close)

    def close(self) -> None:
        self._cleanup.close()

    def _find_input(self) -> Input | None:
        config, job = self.request.config, self.request.job
        if isinstance(self.held, HeldDataset):
            return Placed(self.held, job.reads)
        if self.held:
            return Earlier(self.held)
        if config.dataset and not names_input(config):
            return None
        assert self.request.choice
        return find_input(job, config, self.request.choice.plan, self.own)


@dataclass(frozen=True)
class Operation:
    cluster: RunningCluster
    prepared: Prepared
    progress: ShowProgress

    async def place(self) -> tuple[Findings, HeldDataset]:
        input, attempt = await self._begin()
        try:
            dataset = await self._as_dataset(attempt, input)
        except Orphaned as error:
            raise self._cannot_go_on(error) from None
        await self._account(attempt)
        described = dataset.description
        findings = Findings(
            attempt, described.size, described.input_files, described.waves, dataset
        )
        return findings, dataset

    async def run(self) -> tuple[Findings, HeldOutput]:
        request, pool = self.prepared.request, self.cluster.pool
        input, first = await self._begin()
        if parent := request.config.local_output:
            overwrite, run = request.config.overwrite, self.prepared.own.run
            await pool.ask_each(
                {w: calls.OpenOutput(parent, w, overwrite, run) for w in pool.alive()}
            )
        try:
            if request.config.dataset and not isinstance(input, Placed):
                input = Placed(await self._as_dataset(first, input), request.job.reads)
            attempt, done = await self._run_with_restarts(first, input)
            await self._account(attempt)
            await self._commit(attempt, done)
        except Orphaned as error:
            raise self._cannot_go_on(error) from None
        dataset = input.dataset if isinstance(input, Placed) else None
        findings = Findings(
            replace(attempt, choice=first.choice),
            done.input.size,
            done.input.files,
            done.waves,
            dataset,
            done.parts.results,
        )
        return findings, HeldOutput(pool.operation, done.parts.keepers, first.choice, pool.seats)

    async def _begin(self) -> tuple[Input, Attempt]:
        """Seat the workers, settle the plan, and connect the workers for it."""
        cluster, request, held = self.cluster, self.prepared.request, self.prepared.held
        self.progress(Progress("connecting workers"))
        if request.job.environment:
            cluster.pool.tell_workers(calls.SetEnvironment(dict(request.job.environment)))
        if request.cold:
            cluster.connector.disconnect()
        if (input := self.prepared.input) is None:
            held = await kept.find(cluster, str(request.config.dataset))
            input = Placed(held, request.job.reads)
        choice = request.choice
        if isinstance(held, HeldDataset) and not choice:
            goal = Goal(request.job.combines, request.job.iterates)
            choice = await tasks.in_background(
                partial(choose_on, held.choice, request.config, goal)
            )
        elif isinstance(held, HeldOutput) and _stays_put(held, request.config):
            reason = f"{held.choice.label}, on which the earlier result lies."
            choice = replace(held.choice, reason=reason)
        assert choice
        replica_sets = choice.plan.files + choice.plan.functions
        cluster.pool.seat(held.seats if held else cluster.seats_apart(replica_sets))
        return input, await self._attempt(choice, Ledger(choice.plan))

    async def _attempt(self, choice: Choice, ledger: Ledger) -> Attempt:
        request = self.prepared.request
        transfers = await self.cluster.connector.connect(choice.plan)
        return Attempt(
            self.cluster.pool, transfers, ledger, choice, request.job, request.config, self.progress
        )

    async def _as_dataset(self, attempt: Attempt, input: Input) -> HeldDataset:
        if isinstance(input, Placed):
            attempt.ledger.ready()
            return input.dataset
        opened = await input.open(attempt)
        await attempt.transfers.probe()
        wanted = sizing.count_waves(opened.size, attempt.plan, attempt.config, attempt.job)
        attempt.ledger.ready()
        if folder := attempt.config.dataset:
            return await kept.keep(attempt, opened, opened.fit(wanted), folder)
        return await placing.place_in_memory(attempt, opened, opened.fit(wanted))

    async def _run_with_restarts(
        self, attempt: Attempt, input: Input
    ) -> tuple[Attempt, RoundsDone]:
        """Replicas absorb most losses. Only when a last copy goes does the job start again."""
        pool = self.cluster.pool
        while True:
            try:
                return attempt, await self._run_once(attempt, input)
            except Orphaned as error:
                if not (pool.alive() and input.can_start_again(pool.alive())):
                    raise
                log.warning("%s. Starting the job again on the other workers.", error)
            attempt.ledger.abandon(pool.snapshots, pool.clock_offsets)
            self.cluster.connector.disconnect()
            pool.tell_workers(calls.AbandonAttempt())
            plan = _on_survivors(attempt.plan, input, pool.alive())
            attempt = await self._attempt(replace(attempt.choice, plan=plan), attempt.ledger)

    async def _run_once(self, attempt: Attempt, input: Input) -> RoundsDone:
        request, folder = self.prepared.request, self.prepared.folder
        all_keep_output = request.holds_output or bool(request.config.local_output)
        done = await run_rounds(attempt, input, all_keep_output)
        if folder:
            began = time.monotonic()
            await collect(attempt, done.parts, folder)
            attempt.ledger.output_seconds = time.monotonic() - began
        if request.config.verify == "full":
            self.progress(Progress("recomputing in one process"))
            await _recompute(attempt, done)
        return done

    async def _account(self, attempt: Attempt) -> None:
        pool = attempt.pool
        for node, snapshot in (await pool.ask_nodes(FinalSnapshot())).items():
            pool.record(node, snapshot)
        if found := attempt.ledger.discrepancy(pool.snapshots, pool.alive()):
            raise CheckError(
                f"The sockets of {pool.name(found.worker)} sent {found.sent:,} bytes of payload "
                f"and padding, but its share of the plan is {found.planned:,}."
            )

    async def _commit(self, attempt: Attempt, done: RoundsDone) -> None:
        pool, plan = attempt.pool, attempt.plan
        if attempt.config.local_output:
            await pool.ask_each({w: calls.StageOutput(plan.functions_of(w)) for w in pool.alive()})
            attempt.require_reducers()
            await pool.ask_workers(calls.ClearOutput(pool.alive()))
            await pool.ask_workers(calls.CommitOutput())
            attempt.require_reducers()
        if folder := self.prepared.folder:
            folder.commit({q: result.size for q, result in enumerate(done.parts.results)})

    def _cannot_go_on(self, error: Orphaned) -> WorkerLost:
        pool = self.cluster.pool
        lost = "; ".join(f"{pool.name(worker)}: {why}" for worker, why in pool.lost.items())
        return WorkerLost(
            f"{error}, and it cannot be placed again. Lost {lost}. "
            "Look at those hosts' logs, and start the workers anew, "
            "or raise --replicas and --reducers."
        )


def _stays_put(output: HeldOutput, config: Config) -> bool:
    """Whether the earlier job's plan moves none of its output, and no option asks for another."""
    return not (handover(output.choice.plan) or config.given.keys() & set(SCHEME_OPTIONS))


def _on_survivors(plan: Plan, input: Input, survivors: list[int]) -> Plan:
    if isinstance(input, Placed):  # The job's plan may have used only some of each file's holders.
        plan = replace(plan, files=input.dataset.choice.plan.files)
    return survivor_plan(plan, survivors)


async def _recompute(attempt: Attempt, done: RoundsDone) -> None:
    job, spool = replace(attempt.job, reads=done.input.reads), attempt.pool.own.spool
    slices = await done.input.slices(done.waves)

    def digests() -> list[int]:
        return list(
            map(digest, run_locally(job, done.setting, slices, done.input.sample, spool.hold))
        )

    for function, computed in enumerate(await tasks.in_background(digests)):
        if computed != done.parts.results[function].digest:
            reducers = ", ".join(map(attempt.pool.name, attempt.plan.functions[function]))
            raise CheckError(
                f"The output of function {function} on {reducers} differs from the one "
                "computed in one process. The job must not depend on where it runs."
            )
