"""A run from start to finish: gather the workers, run the job, check it, and report."""

import logging
import socket
import time
from collections.abc import Awaitable, Callable
from contextlib import ExitStack, closing
from functools import partial

from netcdc.buffers import digest
from netcdc.errors import CheckError, InputError, NetcdcError, WorkerLost
from netcdc.jobs.calls import check_options
from netcdc.jobs.job import Setting
from netcdc.jobs.reference import run_locally
from netcdc.report import Report
from netcdc.runtime import muster, sizing, tasks
from netcdc.runtime.collect import Collector
from netcdc.runtime.courier import Courier, Orphaned
from netcdc.runtime.crew import Crew
from netcdc.runtime.inputs import AtCoordinator, find_input
from netcdc.runtime.ledger import Ledger
from netcdc.runtime.lobby import Lobby
from netcdc.runtime.outputs import OutputFolder
from netcdc.runtime.own_output import OwnOutput
from netcdc.runtime.progress import JOINED, Progress
from netcdc.runtime.rehome import rehome
from netcdc.runtime.reporting import write_up
from netcdc.runtime.request import Request
from netcdc.runtime.rounds import Rounds
from netcdc.transport import sockets
from netcdc.transport.tally import RECOVERY, SHUFFLE

log = logging.getLogger(__name__)


class Coordinator:
    """Making one checks the input and the output folder, so do that before starting workers."""

    _has_local_output = False  # Whether the workers have been asked to open theirs.

    def __init__(self, request: Request, progress: Callable[[Progress], None]) -> None:
        self._request, self._config, self._progress = request, request.config, progress
        config, plan = request.config, request.choice.plan
        check_options(request.job, config.param, config.rounds)
        if config.verify == "full" and config.local_input:
            raise InputError("--verify full needs the input here. Use --input, not --local-input.")
        memory = sizing.call_budget(config)
        self._setting = Setting(
            len(plan.files), len(plan.functions), config.param, config.rounds, memory
        )
        sockets.allow_many_descriptors()
        self._own = own = OwnOutput.of(config)
        with ExitStack() as stack:
            self._folder = None
            if config.output:
                folder = OutputFolder(config.output, config.overwrite, own.run)
                self._folder = stack.enter_context(closing(folder))
            self._input = stack.enter_context(closing(find_input(request.job, config, plan, own)))
            self.close = stack.pop_all().close

    async def run(
        self, listener: socket.socket, token: str, launch: Callable[[], Awaitable[None]]
    ) -> Report:
        """`launch` raises if some worker cannot be started, and matters until all have joined."""
        config, plan = self._config, self._request.choice.plan
        lobby = Lobby(listener, token, plan.workers, config.lost_after)
        verdict: str | None = "The coordinator was interrupted."
        try:
            self._progress(Progress("waiting for workers"))
            members = await tasks.unless(launch(), lobby.fill(config.join_timeout))
            with closing(Crew(muster.seated(members, plan.files + plan.functions), config)) as crew:
                try:
                    report = await tasks.unless(crew.failure, self._lead(crew, lobby, token))
                except BaseException:
                    if self._has_local_output:
                        crew.tell_all("keep_old_output")
                    raise
            verdict = None
            return report
        except NetcdcError as error:
            verdict = f"The run failed: {str(error).splitlines()[0]}"
            raise
        finally:
            await lobby.close(verdict)

    async def _lead(self, crew: Crew, lobby: Lobby, token: str) -> Report:
        config = self._config
        self._progress(Progress(JOINED))
        await crew.set_clocks()
        settings = await muster.form_mesh(crew, config, token, sizing.spool_budget(config))
        ledger = Ledger(crew, self._request.choice.plan)
        courier = Courier(crew, ledger, 0 if config.transport == "fanout" else config.groups)
        if parent := config.local_output:
            self._has_local_output = True
            common = {"parent": parent, "overwrite": config.overwrite, "run": self._own.run}
            await crew.ask_each("open_output", {w: common | {"worker": w} for w in crew.alive()})
        rounds = await self._persevere(crew, courier, ledger)
        for node, reading in (await crew.ask_everyone("account")).items():
            ledger.read(node, reading)
        ledger.check()
        if config.verify == "full":
            self._progress(Progress("recomputing in one process"))
            await tasks.in_background(partial(self._recompute, crew, rounds))
        if config.local_output:
            await crew.ask_all("stage_output")
            rounds.require_reducers()
            await crew.ask_all("clear_output", living=crew.alive())
            await crew.ask_all("commit_output")
            rounds.require_reducers()
        if self._folder:
            self._folder.commit({q: result.size for q, result in enumerate(rounds.results)})
        network = {"mtu": settings.mtu, "groups": courier.groups}
        report = write_up(self._request, crew, lobby, ledger, rounds, self._input.size, network)
        return report | {"input_files": self._input.account.summary()}

    async def _persevere(self, crew: Crew, courier: Courier, ledger: Ledger) -> Rounds:
        """Replicas absorb most losses. Only when a last copy goes does the job start again."""
        plan, account = self._request.choice.plan, SHUFFLE
        while True:
            rounds = Rounds(crew, courier, ledger, plan, self._config, self._progress)
            try:
                await rounds.run(self._request.job, self._setting, self._input, account)
                self._input.check_mapped(rounds.mapped_input, rounds.waves.count)
                if self._folder:
                    collector = Collector(crew, courier, rounds, self._folder.staging)
                    began = time.monotonic()
                    await collector.collect(self._config.shared_fs, self._progress)
                    ledger.output_seconds = time.monotonic() - began
                return rounds
            except Orphaned as error:
                if not (crew.alive() and self._input.at_hand):
                    lost = "; ".join(f"{crew.name(w)}: {why}" for w, why in crew.lost.items())
                    raise WorkerLost(
                        f"{error}, and it cannot be placed again. Lost {lost}. "
                        "Look at those hosts' logs, or raise --replicas and --reducers."
                    ) from None
                log.warning("%s. Placing the input again on the other workers.", error)
            ledger.abandon()
            first_tag = next(courier.tags)
            crew.own.discard_all(first_tag)
            await crew.ask_all("abandon", first_tag=first_tag)
            if crew.alive():
                plan, account = rehome(plan, crew.alive()), RECOVERY

    def _recompute(self, crew: Crew, rounds: Rounds) -> None:
        assert isinstance(self._input, AtCoordinator)
        source, count = self._input.source, rounds.waves.count * self._setting.files
        slices = [partial(source.read, index, count) for index in range(count)]
        job, hold = self._request.job, crew.own.spool.hold
        parts = run_locally(job, self._setting, slices, self._input.sample, hold)
        for function, (blocks, result) in enumerate(zip(parts, rounds.results, strict=True)):
            if digest(blocks) != result.digest:
                reducers = ", ".join(map(crew.name, self._request.choice.plan.functions[function]))
                raise CheckError(
                    f"The output of function {function} on {reducers} differs from the one "
                    "computed in one process. The job must not depend on where it runs."
                )
