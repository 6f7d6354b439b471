"""The one place that calls a job's code, for workers and for the reference runner alike."""

import threading
import traceback
from collections.abc import Callable, Generator, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from copy import deepcopy
from dataclasses import replace
from itertools import chain, islice
from pathlib import Path
from typing import Any

import msgpack
import numpy as np

from netcdc import residency
from netcdc.buffers import Buffer, Bytes, as_bytes, read_only
from netcdc.errors import InputError, JobError, NetcdcError, unknown
from netcdc.jobs import shipping
from netcdc.jobs.arrays import refuse_mask
from netcdc.jobs.formats import Band
from netcdc.jobs.job import Context, Job, Listing, Round, Setting

_MAX_FRAMES = 30
_BUFFERS = (np.ndarray, bytes, bytearray, memoryview)


@contextmanager
def running(what: str, listing: Listing) -> Iterator[None]:
    """Turns whatever the job's code raises into one JobError."""
    try:
        yield
    except (NetcdcError, GeneratorExit):
        raise
    except BaseException as error:
        is_main = threading.current_thread() is threading.main_thread()
        if isinstance(error, KeyboardInterrupt) and is_main:  # Ctrl-C reaches no other thread.
            raise
        raise JobError(f"The job's {what} failed:\n{describe(error, listing)}") from None


def describe(error: BaseException, listing: Listing) -> str:
    """The error and its notes, under a traceback with none of netcdc's own frames."""
    if type(error) is RuntimeError and isinstance(error.__cause__, StopIteration):
        # Python makes this of a StopIteration that leaves a generator, without its traceback.
        return "\n".join([describe(error.__cause__, listing), *getattr(error, "__notes__", ())])
    frames = [
        shipping.locate(frame.f_code, number, listing)
        for frame, number in traceback.walk_tb(error.__traceback__)
        if not Path(frame.f_code.co_filename).is_relative_to(shipping.PACKAGE)
        and not frame.f_code.co_filename.startswith("<frozen importlib")
    ]
    stack = traceback.StackSummary.from_list(frames[-_MAX_FRAMES:])
    heading = ["Traceback (most recent call last):\n"] if frames else []
    lines = heading + stack.format() + traceback.format_exception_only(error)
    if isinstance(error, ModuleNotFoundError) and frames and frames[-1].name == "import_module":
        lines.append(
            "A module of your own is sent to the workers only for an import statement. "
            f"Write `import {error.name}`, or call import_module outside any function."
        )
    return "".join(lines).rstrip()


def _flat(buffer: Buffer) -> Bytes:
    """A view of a job's buffer. It is read-only, which tells whoever keeps it to make a copy."""
    if not isinstance(buffer, _BUFFERS):
        raise TypeError(f"Expected bytes or a numpy array, not {type(buffer).__name__}.")
    if isinstance(buffer, np.ndarray):
        refuse_mask(buffer)
        if buffer.dtype.hasobject:
            raise TypeError(f"An array of dtype {buffer.dtype} cannot be encoded.")
    return read_only(as_bytes(buffer))


def new_context(
    setting: Setting,
    round: Round,
    partition: int | None = None,
    sources: Sequence[int] = (),
    static: Mapping[str, Bytes] = {},
    hold: Callable[[Bytes], Bytes] = np.copy,
) -> Context:
    """A context through which a call can change nothing that the worker's other calls see."""
    return Context(
        replace(setting, params=deepcopy(setting.params) if setting.params else {}),
        deepcopy(round.shared),
        partition,
        list(sources),
        {name: read_only(buffer) for name, buffer in static.items()},
        hold=lambda buffer: read_only(hold(_flat(buffer))),
    )


def map_batches(
    round: Round,
    data: Any,
    context: Context,
    keep: Callable[[int, Bytes], Bytes] = lambda function, buffer: buffer.copy(),
) -> Iterator[list[Bytes]]:
    """The map's batches. `keep` must copy each function's buffer, which the job may use again."""
    with running("map", round.listing):
        made: Iterator[Any] = iter(round.map(_writable(data), context))
        first = list(islice(made, 1))
        is_several = bool(first) and isinstance(first[0], list | tuple)
        made = chain([first.pop()] if first else [], made)
        for batch in made if is_several else [made]:
            buffers = [keep(function, _flat(buffer)) for function, buffer in enumerate(batch)]
            if len(buffers) != (functions := context.setting.functions):
                raise ValueError(
                    f"A map must return one buffer for each of the {functions} functions "
                    f"(context.setting.functions), not {len(buffers)}."
                )
            yield buffers


def call_map(round: Round, data: Any, context: Context) -> list[Bytes]:
    """The buffers of a map that makes one batch."""
    [batch] = map_batches(round, data, context)
    return batch


def _writable(data: Any) -> Any:
    """A map may change its data, whether that came from memory or from a file."""
    if isinstance(data, Band):
        return replace(data, rows=_writable(data.rows))
    return data.copy() if isinstance(data, np.ndarray) and not data.flags.writeable else data


def _blocks(
    what: str,
    function: Callable[[Sequence[Bytes], Context], Iterable[Buffer]],
    round: Round,
    buffers: Sequence[Bytes],
    context: Context,
) -> Iterator[Bytes]:
    with running(what, round.listing):
        # A buffer may be in a sum that is still to be sent, so a job must not write to it.
        blocks = function(residency.Trimming(map(read_only, buffers)), context)
        if blocks is None or isinstance(blocks, _BUFFERS):
            raise TypeError(f"A {what} must yield its blocks, or return a list of them.")
        yield from map(_flat, blocks)


def call_reduce(round: Round, pieces: Sequence[Bytes], context: Context) -> Iterator[Bytes]:
    """The function's blocks, each of which the job may overwrite once the next is asked for.

    When they are exhausted, `context` has its static and its note.
    """
    before = dict(context.static)
    yield from _blocks("reduce", round.reduce, round, pieces, context)
    with running("reduce", round.listing):
        for name, buffer in context.static.items():
            if buffer is not before.get(name):
                context.static[name] = _flat(buffer)
        # The note takes the form it has after crossing the network, wherever it is read.
        note = msgpack.packb(context.note, default=_plain_number, buf_size=1024)
        context.note = msgpack.unpackb(note, strict_map_key=False)


def _plain_number(value: object) -> Any:
    if isinstance(value, np.generic | np.ndarray) and value.dtype.kind in "biuf":
        return value.tolist()
    raise TypeError(f"A note of type {type(value).__name__} cannot be encoded.")


def call_finish(round: Round, blocks: Sequence[Bytes], context: Context) -> Iterator[Bytes]:
    if round.finish is None:
        return iter(blocks)
    return _blocks("finish", round.finish, round, blocks, context)


def check_options(job: Job, params: Iterable[str], rounds: int | None) -> None:
    """Refuse a --param or --rounds that the job would ignore."""
    if rounds is not None and not job.iterates:
        raise InputError(f"The job {job.name} does not iterate. Leave out --rounds.")
    for name in params:
        if job.params is not None and name not in job.params:
            if job.params:
                raise unknown("--param", name, sorted(job.params))
            raise InputError(f"The job {job.name} takes no --param. Leave out {name}.")


class Driver:
    """Steps through a job's rounds."""

    def __init__(self, job: Job, sample: Bytes, setting: Setting) -> None:
        check_options(job, setting.params, setting.rounds)
        self._job = job
        self._ended = False
        with running("rounds", job.listing):
            # Copies, since a restart or a check begins with the same sample and parameters.
            own = replace(setting, params=deepcopy(setting.params))
            self._rounds = job.rounds(job.reads.parse(sample.copy()), own)
            if not isinstance(self._rounds, Generator):
                raise TypeError("It must be a generator that yields Round objects.")

    def first(self) -> Round:
        round = self._advance(None)
        if round is None:
            raise JobError(f"The job {self._job.name} yielded no round. It needs at least one.")
        return round

    def next(self, notes: Sequence[Any]) -> Round | None:
        """The round after the one whose reduces left these notes, if there is one."""
        return self._advance(list(notes))

    def _advance(self, notes: Any) -> Round | None:
        with running("rounds", self._job.listing):
            try:
                round = self._rounds.send(notes)
            except StopIteration:
                return None
            if not isinstance(round, Round):
                raise TypeError(f"It must yield Round objects, not {type(round).__name__}.")
            if self._ended:
                raise ValueError("It yielded a round after one with last=True.")
            if round.from_input and not self._job.rereads:
                raise ValueError("A round has from_input=True. Give its Job rereads=True too.")
        self._ended = round.last
        try:
            listing = shipping.prepare(round)
        except Exception as error:
            raise JobError(
                f"The job {self._job.name} cannot be sent to the workers: {error}. "
                "Make such objects inside the function that uses them."
            ) from None
        return replace(round, listing={**listing, **self._job.listing})
