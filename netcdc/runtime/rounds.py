"""A job's rounds on one plan, from placing the input to the last reduce."""

import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import closing
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import msgpack

from netcdc.config import Config
from netcdc.errors import CheckError
from netcdc.jobs import shipping
from netcdc.jobs.calls import Driver
from netcdc.jobs.expansion import expansion
from netcdc.jobs.job import Job, Round, Setting
from netcdc.plans.handover import next_file
from netcdc.plans.plan import Plan
from netcdc.runtime import manifest, sizing, tasks
from netcdc.runtime.courier import Courier
from netcdc.runtime.crew import Crew
from netcdc.runtime.handover import Handover, Piece
from netcdc.runtime.inputs import Input
from netcdc.runtime.ledger import Ledger
from netcdc.runtime.progress import Progress
from netcdc.runtime.shuffle import Shuffle, Wave
from netcdc.runtime.work import IV_BUNDLES, iv_bundle


class Reduced(NamedTuple):
    """What the replicas of a function agree on. The last three describe the next round's input."""

    size: int
    digest: int
    note: bytes = b""
    blocks: bytes = b""
    packed_static: bytes = b""
    static: bytes = b""


class Rounds:
    """After `run`, `results` describes each function's part, and `keeper` finds a copy of it."""

    results: list[Reduced]
    waves: sizing.Waves

    def __init__(
        self,
        crew: Crew,
        courier: Courier,
        ledger: Ledger,
        plan: Plan,
        config: Config,
        progress: Callable[[Progress], None],
    ) -> None:
        self._crew, self._courier, self._ledger = crew, courier, ledger
        self._plan, self._config, self._progress = plan, config, progress
        self._functions = [plan.functions_of(worker) for worker in range(plan.workers)]
        self._keepers: list[Sequence[int]] = []
        self._pieces: dict[str, Any] = {}  # The order of the last reduce's pieces.
        self._made: list[int] = []  # And their bytes, by function.
        self._handover = Handover(courier, ledger, plan)

    async def run(self, job: Job, setting: Setting, input: Input, account: str) -> None:
        await self._prepare(job, setting, input, account)
        # Always the same thread: the generator may hold something that is bound to one.
        with closing(tasks.Background()) as thread:
            last = await self._iterate(job, setting, thread, input)
        if last.finish:
            requests = {w: {"functions": self._functions[w]} for w in self._crew.alive()}
            self.results = self._agree(await self._crew.ask_each("finish", requests))

    @property
    def mapped_input(self) -> int:
        """The bytes of input that the workers' maps have got, each slice once."""
        return self._shuffle.mapped_input

    async def keeper(self, function: int) -> int:
        """A living worker that has the function's part, reducing it again if need be."""
        while not (keepers := self._crew.alive(self._keepers[function])):
            self._shuffle.require(f"Function {function}", self._plan.functions[function])
            worker = self._crew.alive(self._plan.functions[function])[0]
            request = self._reduce_request([function], [function])
            for [again], _ in (await self._crew.ask_each("reduce", {worker: request})).values():
                if Reduced(*again) != self.results[function]:
                    raise CheckError(f"Function {function} gave another result when reduced again.")
            self._keepers[function] = [worker]
        return keepers[0]

    def require_reducers(self) -> None:
        self._shuffle.require_reducers()

    async def _prepare(self, job: Job, setting: Setting, input: Input, account: str) -> None:
        crew, plan = self._crew, self._plan
        # The generator of rounds stays here; it may hold anything.
        shipped = replace(job, rounds=iter)  # type: ignore[arg-type]
        common = {"job": shipping.dumps(shipped), "setting": shipping.dumps(setting)}
        await crew.ask_each("start", {
            w: common | {"functions": {q: next_file(plan, q) for q in self._functions[w]}}
            for w in crew.alive()
        })  # fmt: skip
        route = await self._courier.install(plan.transmissions, account, plan)
        self._shuffle = Shuffle(crew, self._courier, self._ledger, plan, route, self._config.staged)
        await input.open(crew, self._courier, plan)
        await crew.ask_everyone("probe")

    async def _iterate(
        self, job: Job, setting: Setting, thread: tasks.Background, input: Input
    ) -> Round:
        """Returns the last round."""
        driver = Driver(job, input.sample, setting)
        round = await thread.call(driver.first)
        measure = partial(expansion, job, round, input.sample, setting)
        self.waves = await thread.call(
            sizing.size_waves, input.size, self._plan, self._config, job, measure
        )
        waves, window = await self._place(input), self.waves.window
        sources: list[Piece] = []  # None in the first round, which maps input.
        number = 0
        while True:
            await self._run_round(number, round, waves, window, sources)
            notes = [msgpack.unpackb(r.note, strict_map_key=False) for r in self.results]
            if not (following := await thread.call(driver.next, notes)):
                return round
            waves, sources = await self._hand_over(number)
            size = sum(result.size for result in self.results)
            window = sizing.window(size, len(waves), self._plan, self._config)
            number, round = number + 1, following

    async def _place(self, input: Input) -> list[Wave]:
        """Place all input now if it fits in memory. Otherwise each wave places its own."""
        count, files = self.waves.count, dict.fromkeys(range(len(self._plan.files)))
        self._ledger.started()

        async def place(wave: int) -> None:
            with self._ledger.placing():
                await input.place(f"input/{wave}/", wave, count)

        if not self.waves.preload:
            return [Wave(f"input/{w}/", files, partial(place, w)) for w in range(count)]
        advance = self._stepper("placing input", count)

        async def step(wave: int) -> None:
            await place(wave)
            advance()

        await tasks.in_window(count, 3, step)
        return [Wave(f"input/{wave}/", files) for wave in range(count)]

    async def _run_round(
        self,
        number: int,
        round: Round,
        waves: Sequence[Wave],
        window: sizing.Window,
        sources: Sequence[Piece],
    ) -> None:
        crew, began = self._crew, time.monotonic()
        label = f"round {number + 1}: " if number or not round.last else ""
        crew.tell_all("begin", number=number, round=shipping.dumps(round))
        self._ledger.begin_round(round.name)
        advance = self._stepper(f"{label}map and shuffle", len(waves))
        shuffled = await self._shuffle.run(waves, window, advance)
        self._made = shuffled.made

        self._stepper(f"{label}reduce", 1)
        files = range(len(self._plan.files))
        first_round = [Piece(0, wave, file) for wave in range(len(waves)) for file in files]
        pieces = [
            (partition, iv_bundle(wave, batch), file)
            for partition, wave, file in sources or first_round
            for batch in range(shuffled.batches[wave, file])
        ]
        self._pieces = {
            "order": [(bundle, file) for _, bundle, file in pieces],
            "sources": [partition for partition, _, _ in pieces] if sources else [],
            "moves": bool(self._handover.moves),
        }
        self._keepers = self._choose_keepers(round)
        requests = {}
        for worker in crew.alive():
            functions = self._functions[worker]
            keep = [function for function in functions if worker in self._keepers[function]]
            requests[worker] = self._reduce_request(functions, keep)
        answers = await crew.ask_each("reduce", requests)
        self.results = self._agree({w: results for w, (results, _) in answers.items()})
        for worker, (_, reading) in answers.items():
            self._ledger.read(worker, reading)
        self._ledger.end_round(time.monotonic() - began)

    def _reduce_request(self, functions: Sequence[int], keep: Sequence[int]) -> dict[str, Any]:
        return self._pieces | {"functions": {q: self._made[q] for q in functions}, "keep": keep}

    def _choose_keepers(self, round: Round) -> list[Sequence[int]]:
        """Storing blocks costs memory, so only one replica does where no other could need them."""
        if not round.last or round.finish or self._config.local_output:
            return list(self._plan.functions)
        if not self._config.output:
            return [()] * len(self._plan.functions)
        kept = [0] * self._plan.workers
        keepers: list[Sequence[int]] = []
        for reducers in self._plan.functions:
            keeper = min(self._crew.alive(reducers) or reducers, key=kept.__getitem__)
            kept[keeper] += 1
            keepers.append([keeper])
        return keepers

    def _agree(self, answers: Mapping[int, Sequence[Any]]) -> list[Reduced]:
        """Each worker answers with a result for each of its functions. Replicas must be equal."""
        replicas: list[dict[int, Reduced]] = [{} for _ in self._plan.functions]
        for worker, results in answers.items():
            for function, result in zip(self._functions[worker], results, strict=True):
                replicas[function][worker] = Reduced(*result)
        if not all(replicas):
            self.require_reducers()
        agreed = []
        for function, by_worker in enumerate(replicas):
            (first, expected), *others = by_worker.items()
            for worker, result in others:
                if result != expected:
                    raise self._crew.disagreement(
                        f"The reduce of function {function} gave different results",
                        first,
                        worker,
                        "A reduce must be deterministic (no clock, randomness or set order).",
                    )
            agreed.append(expected)
        return agreed

    async def _hand_over(self, number: int) -> tuple[list[Wave], list[Piece]]:
        self._crew.tell_all("drop", prefixes=[IV_BUNDLES, f"blocks/{number - 1}/", "input/"])
        blocks = [manifest.entries(result.blocks) for result in self.results]
        static = [manifest.entries(result.packed_static) for result in self.results]
        return await self._handover.carry_out(number, blocks, static)

    def _stepper(self, phase: str, total: int) -> Callable[[], None]:
        steps = iter(range(total + 1))

        def advance() -> None:
            self._progress(Progress(phase, next(steps), total))

        advance()
        return advance
