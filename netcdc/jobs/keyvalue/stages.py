"""Key/value jobs: chains of plain Python mappers and reducers, as the rounds of a block job."""

import inspect
from collections.abc import Callable, Sequence
from dataclasses import KW_ONLY, dataclass, replace
from functools import partial
from typing import Any

from netcdc.errors import InputError, JobError
from netcdc.jobs import params, shipping
from netcdc.jobs.formats import Format, Lines, Rows
from netcdc.jobs.job import Job, Round, Rounds, Setting
from netcdc.jobs.keyvalue import classes, codec, output, pages, sampling
from netcdc.jobs.keyvalue.context import StageContext, fold
from netcdc.jobs.keyvalue.mappers import map_block
from netcdc.jobs.keyvalue.pairs import Pairs, UserFunction
from netcdc.jobs.keyvalue.reducers import ReducePairs, write_lines

MAX_ROUNDS = 10_000  # For a stage that waits on `until`, when --rounds sets no limit.


@dataclass(frozen=True)
class Stage:
    """One round of a chain. After the first stage, a mapper takes a reducer's key and value.

    The first stage maps the input each time that it runs, and so does one that is `from_input`.
    """

    mapper: Pairs
    reducer: Pairs
    combiner: Pairs | None = None
    _: KW_ONLY
    repeat: bool = False  # Run the stage --rounds times.
    until: Callable[..., object] | None = None  # Repeat until this holds for the gathered value.
    gather: Callable[[list[Any]], Any] = sum  # Folds notes, and its own results, into one.
    from_input: bool = False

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
    stages = (replace(stages[0], from_input=True), *stages[1:])
    names = {name for stage in stages for wanted in _wanted(stage).values() for name in wanted}
    return Job(
        name,
        reads,
        partial(_rounds, stages),
        combines=stages[0].combiner is not None,
        iterates=any(stage.repeats for stage in stages),
        params=names - {"context"},
        rereads=stages[0].repeats or any(stage.from_input for stage in stages[1:]),
    )


def _wanted(stage: Stage) -> dict[str, dict[str, inspect.Parameter]]:
    """The extra parameters of each function that the stage has."""
    leading = {
        "mapper": ("line",) if stage.from_input else ("key", "value"),
        "reducer": ("key", "values"),
        "combiner": ("key", "values"),
        "until": ("gathered",),
    }
    return {
        role: params.extras(getattr(stage, role), *names)
        for role, names in leading.items()
        if role in ("mapper", "reducer") or getattr(stage, role) is not None
    }


def _own_classes(stages: Sequence[Stage], setting: Setting) -> classes.OwnClasses:
    sent = [(stage.mapper, stage.combiner, stage.reducer, stage.gather) for stage in stages]
    try:
        kinds = shipping.classes_of((sent, setting.params))
    except Exception:  # The round that cannot be sent will say why.
        kinds = []
    return classes.tag_apart(kinds)


def _calls(stage: Stage, own: classes.OwnClasses, setting: Setting) -> dict[str, UserFunction]:
    calls = {}
    for role, wanted in _wanted(stage).items():
        takes_context = wanted.pop("context", None) is not None
        arguments = params.arguments(wanted, setting.params)
        calls[role] = UserFunction(getattr(stage, role), arguments, takes_context, own)
    return calls


def _rounds(stages: Sequence[Stage], sample: str | list[Any], setting: Setting) -> Rounds:
    own = _own_classes(stages, setting)
    calls = [_calls(stage, own, setting) for stage in stages]
    if setting.rounds is None and any(stage.repeat and not stage.until for stage in stages):
        raise InputError("This job repeats a stage. Say how many times with --rounds.")
    table = balanced = even = pages.even_table(setting, str(sample))
    if not stages[0].combiner:
        balanced = sampling.balanced_table(even, calls[0]["mapper"], sample, setting)
    gathered = codec.encode(None)
    has_static: Sequence[bool] = ()
    for number, (stage, call) in enumerate(zip(stages, calls, strict=True), 1):
        final = number == len(stages)
        times = (setting.rounds or MAX_ROUNDS) if stage.repeats else 1
        for time in range(1, times + 1):
            last = final and time == times
            # Keys must return to their static values. Only the first stage has the sample's skew.
            if not any(has_static):
                table = balanced if number == 1 else even
            notes = yield Round(
                partial(map_block, call["mapper"], call.get("combiner")),
                ReducePairs(call["reducer"], stage.gather, final, last),
                shared=(table, gathered),
                name=getattr(stage.reducer, "__name__", ""),
                finish=write_lines if final and not last else None,
                last=last,
                from_input=stage.from_input and (number, time) != (1, 1),
            )
            noted, has_static, shapes = zip(*notes, strict=True)
            gathered = fold(stage.gather, list(filter(None, noted))) or codec.encode(None)
            if stage.until and _has_converged(call["until"], gathered):
                break
        else:
            if stage.until and setting.rounds is None:
                raise JobError(
                    f"Stage {number} did not converge in {MAX_ROUNDS} rounds. "
                    "Check its `until`, or set another limit with --rounds."
                )
    output.check_shapes(shape for each in shapes for shape in each)


def _has_converged(until: UserFunction, gathered: bytes) -> bool:
    with until.bound(StageContext(codec.decode(gathered))) as test:
        return bool(test(codec.decode(gathered)))
