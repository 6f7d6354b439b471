"""What a block job does to its buffers and its context must not change its answer."""

import os
import time

import numpy as np
import pytest

import netcdc
from jobs.running import run
from netcdc.errors import JobError
from netcdc.jobs import trial


def counting(start, stop, seed):
    return np.arange(start, stop, dtype=np.int64)


def job_of(*rounds):
    def generator(sample, setting):
        for round in rounds:  # noqa: UP028  A tuple's iterator cannot be sent the notes.
            yield round

    return netcdc.Job("test", netcdc.Records(8), generator, counting)


def numbers(result):
    return np.frombuffer(b"".join(result.outputs), np.int64).tolist()


def test_scratch_buffers_may_be_used_again():
    scratch = np.zeros(100, np.int64)

    def deal(records, context):
        for function in range(context.setting.functions):
            scratch[:] = records.view(np.int64).ravel() + 10_000 * function
            yield scratch

    def copy(pieces, context):
        for piece in pieces:
            scratch[:] = piece.view(np.int64)
            yield scratch

    job = job_of(netcdc.Round(deal, copy, last=True))
    result = netcdc.run(job, records=600, workers=3, scheme="classic", waves=2, verify="full")
    assert numbers(result) == [n + 10_000 * function for function in range(3) for n in range(600)]


def test_each_call_has_its_own_shared_value_and_parameters():
    def grow(records, context):
        context.shared.append(0)
        context.setting.params["list"].append(0)
        return [np.array([len(context.shared), len(context.setting.params["list"])])]

    job = job_of(netcdc.Round(grow, lambda pieces, context: pieces, shared=[]))
    result = netcdc.run(job, records=9, workers=1, waves=3, param={"list": []})
    assert numbers(result) == [1, 1] * 3


@pytest.mark.parametrize("options", [{}, {"staged": True}], ids=["overlapped", "staged"])
def test_a_map_may_yield_batches(options):
    def repeat(data, context):
        for number in data.view(np.int64).ravel():
            for _ in range(number % 3):
                yield [np.array([number])] * context.setting.functions
        yield [b""] * context.setting.functions

    def first_only(pieces, context):
        assert len(context.sources) in (0, len(pieces))
        return pieces if context.partition == 0 else []

    job = job_of(*[netcdc.Round(repeat, first_only)] * 2)
    result = netcdc.run(job, records=8, workers=3, replicas=2, waves=2, verify="full", **options)
    assert numbers(result) == [1, 2, 2, 2, 2, 4, 5, 5, 5, 5, 7]


def test_static_buffers_cannot_be_changed_in_place(tmp_path):
    def keep(pieces, context):
        context.static["kept"] = np.zeros(1000)
        yield b"x"

    def change(data, context):
        context.static["kept"][0] += 1
        return [data]

    (tmp_path / "in").write_bytes(bytes(8))
    job = job_of(netcdc.Round(lambda data, context: [data], keep), netcdc.Round(change, keep))
    with pytest.raises(JobError, match="read-only"):
        run(job, tmp_path / "in", size=1)


def test_a_mask_is_not_dropped_in_silence(tmp_path):
    masked = np.ma.array([1, 2], mask=[0, 1])
    with pytest.raises(TypeError, match="lose its mask"):
        netcdc.pack_arrays(masked)
    (tmp_path / "in").write_bytes(bytes(8))
    with pytest.raises(JobError, match="lose its mask"):
        run(job_of(netcdc.Round(lambda *_: [masked], list)), tmp_path / "in", size=1)


@pytest.mark.parametrize(
    ("make", "waves"),
    [(lambda data: data, 1), (lambda data: bytes(1 << 20), 1), (lambda data: data.repeat(100), 12)],
    ids=["as large", "a table", "100 times"],
)
def test_slices_shrink_only_for_a_map_that_expands(make, waves):
    job = job_of(netcdc.Round(lambda data, context: [make(data)], lambda *_: []))
    assert netcdc.run(job, records=10_000, workers=1, memory="16MiB").report["waves"] == waves


def test_a_trial_is_stopped_and_leaves_nothing_behind():
    seen = []

    def estimates():
        seen.append(1)
        yield os.getpid()
        time.sleep(1000)

    child = trial.last_estimate(estimates)
    assert not seen
    with pytest.raises(ProcessLookupError):
        os.kill(child, 0)
    assert trial.last_estimate(lambda: 1 / 0) is None
