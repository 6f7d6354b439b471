"""Key/value jobs: chains of plain Python mappers and reducers, as the rounds of a block job."""

import inspect
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import KW_ONLY, dataclass
from functools import partial
from typing import Any

from netcdc.errors import InputError, JobError
from netcdc.jobs import params
from netcdc.jobs.formats import Format, Lines, Rows
from netcdc.jobs.job import Job, Round, Rounds, Setting
from netcdc.jobs.keyvalue import codec, pages
from netcdc.jobs.keyvalue.mappers import (
    Groups,
    collecting_seldom,
    map_block,
    map_records,
    records_of,
)
from netcdc.jobs.keyvalue.pairs import Call, Pairs, StageContext
from netcdc.jobs.keyvalue.reducers import reduce_pieces, write_lines

MAX_ROUNDS = 10_000  # For a stage that waits on `until`, when --rounds sets no limit.
# The mapper runs on the sample before any worker starts. These many pairs balance to about 1%.
_PAIRS_PER_FUNCTION = 10_000


@dataclass(frozen=True)
class Stage:
    """One round of a chain. After the first stage, a mapper takes a reducer's key and value."""

    mapper: Pairs
    reducer: Pairs
    combiner: Pairs | None = None
    _: KW_ONLY
    repeat: bool = False  # Run the stage --rounds times.
    until: Callable[..., object] | None = None  # Repeat until this holds for the gathered value.
    gather: Callable[[list[Any]], Any] = sum  # Folds notes, and its own results, into one.

    @property
    def repeats(self) -> bool:
        return self.repeat or self.until is not None


def keyvalue(
    mapper: Pairs,
    reducer: Pairs,
    combiner: Pairs | None = None,
    *,
    reads: Format | None = None,
    name: str = "keyvalue",
) -> Job:
    """A job of one round. It reads lines, unless `reads` is `Rows()`."""
    return chain(Stage(mapper, reducer, combiner), reads=reads, name=name)


def chain(*stages: Stage, reads: Format | None = None, name: str = "chain") -> Job:
    """A job in which each stage maps the pairs that the one before it reduced."""
    reads = reads or Lines()
    if not isinstance(reads, Lines | Rows):
        raise InputError(f"A key/value job reads Lines() or Rows(), not {reads!r}.")
    if not stages or not all(isinstance(stage, Stage) for stage in stages):
        raise InputError("A chain needs one or more Stage objects.")
    if stages[0].repeats:
        raise InputError("The first stage reads the input, so it cannot repeat. Add a second.")
    names = {
        name
        for number, stage in enumerate(stages)
        for wanted in _wanted(stage, number == 0).values()
        for name in wanted
    }
    return Job(
        name,
        reads,
        partial(_rounds, stages),
        combines=stages[0].combiner is not None,
        iterates=any(stage.repeats for stage in stages),
        params=names - {"context"},
    )


def _wanted(stage: Stage, first: bool) -> dict[str, dict[str, inspect.Parameter]]:
    """The extra parameters of each function that the stage has."""
    leading = {
        "mapper": ("line",) if first else ("key", "value"),
        "reducer": ("key", "values"),
        "combiner": ("key", "values"),
        "until": ("gathered",),
    }
    return {
        role: params.extras(getattr(stage, role), *names)
        for role, names in leading.items()
        if role in ("mapper", "reducer") or getattr(stage, role) is not None
    }


def _calls(stage: Stage, first: bool, setting: Setting) -> dict[str, Call]:
    calls = {}
    for role, wanted in _wanted(stage, first).items():
        takes_context = wanted.pop("context", None) is not None
        arguments = params.arguments(wanted, setting.params)
        calls[role] = Call(getattr(stage, role), arguments, takes_context)
    return calls


def _rounds(stages: Sequence[Stage], sample: str | list[Any], setting: Setting) -> Rounds:
    calls = [_calls(stage, number == 0, setting) for number, stage in enumerate(stages)]
    if setting.rounds is None and any(stage.repeat and not stage.until for stage in stages):
        raise InputError("This job repeats a stage. Say how many times with --rounds.")
    even = pages.even_table(setting.functions, str(sample))
    table = even
    if not stages[0].combiner:
        with collecting_seldom(setting.memory):
            table = _balance(even, calls[0]["mapper"], sample, setting.functions)
    gathered = codec.encode(None)
    for number, (stage, call) in enumerate(zip(stages, calls, strict=True), 1):
        final = number == len(stages)
        times = (setting.rounds or MAX_ROUNDS) if stage.repeats else 1
        for time in range(1, times + 1):
            last = final and time == times
            notes = yield Round(
                partial(map_block, call["mapper"], call.get("combiner")),
                partial(reduce_pieces, call["reducer"], stage.gather, last),
                shared=(table, gathered),
                name=getattr(stage.reducer, "__name__", ""),
                finish=write_lines if final and not last else None,
                last=last,
            )
            values = [codec.decode(value) for value, _ in notes if value is not None]
            value = stage.gather(values) if values else None
            gathered = codec.encode(value)
            # Keys must return to their static values. Without any, the input's skew is past.
            if not any(has_static for _, has_static in notes):
                table = even
            if stage.until and call["until"].bind(StageContext(value))(value):
                break
        else:
            if stage.until and setting.rounds is None:
                raise JobError(
                    f"Stage {number} did not converge in {MAX_ROUNDS} rounds. "
                    "Check its `until`, or set another limit with --rounds."
                )


def _balance(
    table: pages.Table, mapper: Call, sample: str | list[Any], functions: int
) -> pages.Table:
    """A table that evens out the bytes which the mapper makes of the sample."""
    records = records_of(sample)
    function = mapper.bind(StageContext(None))
    groups: Groups = defaultdict(list)
    try:
        # In strides, so that stopping early still covers the whole sample.
        for start in range(16):
            map_records(function, records[start::16], groups)
            if sum(map(len, groups.values())) > _PAIRS_PER_FUNCTION * functions:
                break
        pack = codec.packer()
        weights = [len(pack(codec.plain([key, *values]))) for key, values in groups.items()]
        return pages.balanced_table(table, list(groups), weights)
    except (Exception, SystemExit):
        return table  # A worker will meet the same fault, and report it with its name.
