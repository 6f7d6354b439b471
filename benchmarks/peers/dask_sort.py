"""The sort as Dask's peer-to-peer shuffle, in memory, with its divisions known beforehand.

dask_sort.py SCHEDULER RECORDS SEED. A record is twelve 64-bit columns and one of 32 bits.
"""

import json
import sys
import time

import dask
import dask.dataframe as dd
import numpy as np
import pandas as pd
from distributed import Client, wait

from netcdc.buffers import as_bytes, digest
from netcdc.jobs.builtin.terasort import job

WORKERS = 7
RECORD = np.dtype([("key", ">u8"), *((f"c{n}", "<u8") for n in range(11)), ("last", "<u4")])


def load(start, stop, seed):
    records = as_bytes(job.generate(start, stop, seed)).view(RECORD)
    return pd.DataFrame(records.astype(RECORD.newbyteorder("<")))


def describe(frame):
    data = as_bytes(frame.to_records().astype(RECORD))
    return {"bytes": len(data), "digest": f"{digest([data]):016x}"}


def main(scheduler, count, seed):
    dask.config.set({"distributed.p2p.storage.disk": False})
    divisions = [(2**64 - 1) * n // WORKERS for n in range(WORKERS + 1)]
    with Client(scheduler) as client:
        client.wait_for_workers(WORKERS)
        hosts = sorted(client.nthreads())
        for size in (7000, count):  # The first pass loads the libraries.
            bounds = [size * n // WORKERS for n in range(WORKERS + 1)]
            loaded = [
                client.submit(load, bounds[n], bounds[n + 1], seed, workers=hosts[n])
                for n in range(WORKERS)
            ]
            wait(loaded)
            table = dd.from_delayed(loaded, meta=load(0, 0, seed), verify_meta=False)
            began = time.monotonic()
            cuts = list(np.array(divisions, np.uint64))
            result = table.set_index("key", divisions=cuts, shuffle_method="p2p").persist()
            wait(result)
            seconds = time.monotonic() - began
        parts = dask.compute(*map(dask.delayed(describe), result.to_delayed()))
    print(json.dumps({"seconds": seconds, "parts": parts}))


if __name__ == "__main__":
    main(sys.argv[1], int(sys.argv[2]), int(sys.argv[3]))
