"""A whole job in one process, with no plan and no network: what a run must equal."""

from collections.abc import Callable, Sequence
from typing import Any

from netcdc.buffers import Bytes
from netcdc.jobs.calls import Driver, call_finish, call_map, call_reduce
from netcdc.jobs.job import Context, Job, Setting


def run_locally(
    job: Job,
    setting: Setting,
    slices: Sequence[Callable[[], Bytes]],
    sample: Bytes,
    hold: Callable[[Bytes], Bytes] = lambda buffer: buffer,
) -> list[list[Bytes]]:
    """Each function's finished blocks. Every buffer that is kept passes through `hold`."""
    functions = range(setting.functions)
    statics: list[dict[str, Any]] = [{} for _ in functions]
    driver = Driver(job, sample, setting)
    round = driver.first()

    def context(partition: int, sources: Sequence[int] = ()) -> Context:
        return Context(setting, round.shared, partition, sources, dict(statics[partition]))

    def mapped(data: Any, context: Context) -> list[Bytes]:
        return [hold(value) for value in call_map(round, data, context)]

    values = [mapped(job.reads.parse(read()), Context(setting, round.shared)) for read in slices]
    sources: list[int] = []
    while True:
        blocks, notes = [], []
        for function, static in enumerate(statics):
            reducing = context(function, sources)
            pieces = [row[function] for row in values]
            blocks.append([hold(block) for block in call_reduce(round, pieces, reducing)])
            notes.append(reducing.note)
            statics[function] = {
                name: buffer if buffer is static.get(name) else hold(buffer)
                for name, buffer in reducing.static.items()
            }
        following = driver.next(notes)
        if following is None:
            break
        round = following
        sources = [partition for partition in functions for _ in blocks[partition]]
        values = [mapped(block, context(p)) for p in functions for block in blocks[p]]
    if round.finish is None:
        return blocks
    return [[hold(part) for part in call_finish(round, blocks[p], context(p))] for p in functions]
