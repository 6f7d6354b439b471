"""A key/value word count with a combiner, against the same job in Dask bag.

Both run in this one process, on one core, from a text file to lines of JSON, so the ratio is that
of one replica's work. Dask runs `foldby`, its combiner, and `frequencies`, its special case.

    python benchmarks/keyvalue.py [--input FILE --encoding NAME] [--repeats 3]
"""

import argparse
import json
import operator
import tempfile
import time
from functools import partial
from pathlib import Path

import dask.bag

from netcdc.jobs.catalog import find_job
from netcdc.jobs.formats import Lines
from netcdc.jobs.job import Setting
from netcdc.jobs.keyvalue import keyvalue
from netcdc.jobs.reference import run_locally
from netcdc.jobs.sources import generated, open_files

SLICES = 7


def mapper(line):
    for word in line.split():
        yield word, 1


def reducer(word, counts):
    yield word, sum(counts)


def with_netcdc(path):
    source = open_files(Lines(), [str(path)])
    slices = [partial(source.read, index, SLICES) for index in range(SLICES)]
    setting = Setting(SLICES, SLICES, {}, None, 1 << 30)
    parts = run_locally(keyvalue(mapper, reducer, reducer), setting, slices, source.sample())
    return b"".join(block.data for part in parts for block in part)


def with_dask(count, path):
    lines = dask.bag.read_text(str(path), blocksize=path.stat().st_size // SLICES + 1)
    quote = json.encoder.encode_basestring
    pairs = count(lines).compute(scheduler="synchronous")
    return "".join([f"{quote(word)}\t{total}\n" for word, total in pairs]).encode()


def foldby(lines):
    pairs = lines.map(mapper).flatten()
    merge = lambda total, pair: total + pair[1]  # noqa: E731
    return pairs.foldby(operator.itemgetter(0), merge, 0, operator.add, 0)


def frequencies(lines):
    return lines.map(str.split).flatten().frequencies()


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--input", help="a text file; by default 500,000 generated lines")
    parser.add_argument("--encoding", default="utf-8")
    parser.add_argument("--repeats", type=int, default=3)
    options = parser.parse_args()
    if options.input:
        source = open_files(Lines(), [options.input], options.encoding)
    else:
        source = generated(find_job("wordcount"), 500_000, 0)
    runners = {
        "netcdc": with_netcdc,
        "dask foldby": partial(with_dask, foldby),
        "dask frequencies": partial(with_dask, frequencies),
    }
    seconds = {name: [] for name in runners}
    answers = set()
    with tempfile.TemporaryDirectory() as folder:
        source.read(0, 1).tofile(path := Path(folder) / "text")
        print(f"{path.stat().st_size / 1e6:.1f} MB of text, best of {options.repeats}")
        for _ in range(options.repeats):
            for name, runner in runners.items():
                start = time.process_time()
                output = runner(path)
                seconds[name].append(time.process_time() - start)
                answers.add(b"\n".join(sorted(output.split(b"\n"))))
    if len(answers) != 1:
        raise SystemExit("The outputs differ.")
    for name, times in seconds.items():
        ratio = min(times) / min(seconds["netcdc"])
        print(f"{name:17} {min(times):6.2f} s of CPU, {ratio:.2f} times netcdc's")


if __name__ == "__main__":
    main()
