"""A whole job in one process, with no plan and no network: what a run must equal."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np

from netcdc.buffers import Bytes
from netcdc.jobs.calls import Driver, call_finish, call_reduce, map_batches, new_context
from netcdc.jobs.job import Context, Job, Setting


def run_locally(
    job: Job,
    setting: Setting,
    slices: Sequence[Callable[[], Bytes]],
    sample: Bytes,
    hold: Callable[[Bytes], Bytes] = np.copy,
) -> list[list[Bytes]]:
    """Each function's finished blocks. `hold` makes a copy of every buffer that is kept."""
    functions = range(setting.functions)
    statics: list[dict[str, Any]] = [{} for _ in functions]
    driver = Driver(job, sample, setting)
    round = driver.first()

    def context(partition: int | None, sources: Sequence[int] = ()) -> Context:
        static = {} if partition is None else statics[partition]
        return new_context(setting, round, partition, sources, static, hold)

    def mapped(data: Any, partition: int | None) -> Iterator[list[Bytes]]:
        return map_batches(round, data, context(partition), lambda _, buffer: hold(buffer))

    def mapped_input() -> list[list[Bytes]]:
        return [batch for read in slices for batch in mapped(job.reads.parse(read()), None)]

    values = mapped_input()
    sources: list[int] = []
    while True:
        blocks, notes = [], []
        for function in functions:
            reducing = context(function, sources)
            static = dict(reducing.static)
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
        values, sources = [], []
        if round.from_input:
            values = mapped_input()
            continue
        for partition in functions:
            batches = [batch for block in blocks[partition] for batch in mapped(block, partition)]
            values += batches
            sources += [partition] * len(batches)
    if round.finish is None:
        return blocks
    return [[hold(part) for part in call_finish(round, blocks[p], context(p))] for p in functions]
