"""One round's reduce, and where its output then lies."""

from collections.abc import Mapping, Sequence

from netcdc.control.jobs import Finish, Piece, Reduce, Reduced, Reductions
from netcdc.errors import CheckError
from netcdc.mapreduce.attempt import Attempt
from netcdc.mapreduce.shuffle import Shuffled
from netcdc.mapreduce.waves import Cell, RoundInput
from netcdc.plans.handover import handover


class Parts:
    """What a round reduced: `results` describes each function's part, and `keeper` finds a copy."""

    def __init__(
        self, attempt: Attempt, results: list[Reduced], keepers: list[Sequence[int]], call: Reduce
    ) -> None:
        """`call` is the reduce of all functions, from which that of one can be made again."""
        self.results, self.keepers = results, keepers
        self._attempt, self._call = attempt, call

    async def keeper(self, function: int) -> int:
        """A living worker that has the function's part, reducing it again if need be."""
        pool, reducers = self._attempt.pool, self._attempt.plan.functions[function]
        while not (keepers := pool.alive(self.keepers[function])):
            worker = self._attempt.require(f"Function {function}", reducers)[0]
            again = {worker: _only(self._call, [function], keep=[function])}
            for answer in (await pool.ask_each(again)).values():
                if answer.results[function] != self.results[function]:
                    raise CheckError(f"Function {function} gave another result when reduced again.")
            self.keepers[function] = [worker]
        return keepers[0]

    async def finished(self) -> "Parts":
        """The parts that the round's `finish` makes of these."""
        results = _agree(self._attempt, await self._attempt.pool.ask_workers(Finish()))
        return Parts(self._attempt, results, self.keepers, self._call)


async def reduce(
    attempt: Attempt, input: RoundInput, shuffled: Shuffled, keepers: list[Sequence[int]]
) -> Parts:
    """`keepers` are the workers that store each function's blocks."""
    plan = attempt.plan
    partitions = {
        Cell(number, file): partition
        for number, wave in enumerate(input.waves)
        for file, partition in wave.slices
    }
    pieces, sources = [], []
    for cell in input.order:
        for batch in range(shuffled.batches[cell]):
            pieces.append(Piece(cell.wave, batch, cell.file))
            if (partition := partitions[cell]) is not None:
                sources.append(partition)
    whole = Reduce(dict(enumerate(shuffled.made)), pieces, sources, [], bool(handover(plan)))
    calls = {}
    for worker in range(plan.workers):
        functions = plan.functions_of(worker)
        calls[worker] = _only(whole, functions, [q for q in functions if worker in keepers[q]])
    return Parts(attempt, _agree(attempt, await attempt.pool.ask_each(calls)), keepers, whole)


def one_keeper_each(attempt: Attempt) -> list[Sequence[int]]:
    """A reducer for each function, so that all have about as many."""
    kept = [0] * attempt.plan.workers
    keepers: list[Sequence[int]] = []
    for reducers in attempt.plan.functions:
        keeper = min(attempt.pool.alive(reducers) or reducers, key=kept.__getitem__)
        kept[keeper] += 1
        keepers.append([keeper])
    return keepers


def _only(call: Reduce, functions: Sequence[int], keep: list[int]) -> Reduce:
    made = {function: call.functions[function] for function in functions}
    return Reduce(made, call.pieces, call.sources, keep, call.moves)


def _agree(attempt: Attempt, answers: Mapping[int, Reductions]) -> list[Reduced]:
    """Each function's result, which must be the same on all its replicas."""
    replicas: list[dict[int, Reduced]] = [{} for _ in attempt.plan.functions]
    for worker, answer in answers.items():
        attempt.pool.record(worker, answer.snapshot)
        for function, result in answer.results.items():
            replicas[function][worker] = result
    if not all(replicas):
        attempt.require_reducers()
    agreed = []
    for function, by_worker in enumerate(replicas):
        (first, expected), *others = by_worker.items()
        for worker, result in others:
            if result != expected:
                raise attempt.pool.disagreement(
                    f"The reduce of function {function} gave different results",
                    first,
                    worker,
                    "A reduce must be deterministic (no clock, randomness or set order).",
                )
        agreed.append(expected)
    return agreed
