"""Input that a job generates itself, for --records."""

import numpy as np

from netcdc.buffers import Buffer, Bytes, as_bytes
from netcdc.errors import InputError
from netcdc.jobs.calls import running
from netcdc.jobs.formats import Array, Band, Lines, Records
from netcdc.jobs.job import SAMPLE_BYTES, Job
from netcdc.jobs.sources.records import sampled_records
from netcdc.jobs.sources.source import Source, share


def generated(job: Job, records: int, seed: int) -> Source:
    """`records` records from the job's own generator."""
    if job.generate is None:
        raise InputError(f"The job {job.name} cannot generate --records. Give it --input.")
    return _Generated(job, records, seed)


class _Generated(Source):
    _SAMPLE_RUNS = 128

    def __init__(self, job: Job, records: int, seed: int) -> None:
        self._job, self._records, self._seed = job, records, seed
        if isinstance(job.reads, Records):
            self.size = records * job.reads.size
            self._sampled = sampled_records(job.reads.size)
        else:
            probes = self._spread(32, 2)
            self.size = len(self._slice(probes)) * records // max(1, sum(map(len, probes)))
            self._sampled = max(1, SAMPLE_BYTES * records // max(1, self.size))

    def read(self, index: int, count: int) -> Bytes:
        return self._slice([share(self._records, index, count)])

    def sample(self) -> Bytes:
        runs = min(self._SAMPLE_RUNS, self._sampled)
        return self._slice(self._spread(runs, -(-self._sampled // runs)))

    def _spread(self, runs: int, length: int) -> list[range]:
        return [share(self._records, run, runs)[:length] for run in range(runs)]

    def _slice(self, runs: list[range]) -> Bytes:
        job = self._job
        assert job.generate is not None
        with running("generate", job.listing):
            made: list[Buffer] = [job.generate(run.start, run.stop, self._seed) for run in runs]
            if isinstance(job.reads, Array):
                return Band(np.concatenate(made), runs[0].start, self._records).pack()
            parts = [as_bytes(part) for part in made]
            if isinstance(job.reads, Lines) and any(len(p) and p[-1] != ord("\n") for p in parts):
                raise ValueError("Generated text must end each line.")
            return parts[0] if len(parts) == 1 else np.concatenate(parts)
