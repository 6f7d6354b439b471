"""Input files for every job, small, large and ten times that. Nothing was tuned to them."""

import gzip
from pathlib import Path

import numpy as np

from common import CONFIGS, SEED

JOBS = ("terasort", "wordcount", "pagerank", "fft2", str(CONFIGS / "inverted_index.py"))
SIZES = {"Small": 0.02, "Large": 1, "Ten times that": 10}
DICTIONARY = "/usr/share/dictd/gcide.dict.dz"  # Debian's dict-gcide.


def label(job):
    return f"`{Path(job).name}`"


def write_input(job, scale, folder):
    chance, path = np.random.default_rng(SEED), folder / f"input{'.npy' * (job == 'fft2')}"
    if job == "terasort":
        path.write_bytes(chance.bytes(100 * int(400_000 * scale)))
    elif job == "fft2":
        np.save(path, chance.normal(size=(int(1003 * scale), 997)))
    elif job == "pagerank":
        edges = int(90_000 * scale)
        ends = (chance.random((edges, 2)) ** (1, 3) * edges / 6).astype(int)
        path.write_text("".join(f"page{a} page{b}\n" for a, b in ends.tolist()))
    elif job == "wordcount":
        path.write_text(_prose(int(3.5e6 * scale)))
    else:
        lines = _prose(int(0.6e6 * scale)).splitlines()
        path.write_text("".join(f"d{n // 8}\t{line}\n" for n, line in enumerate(lines)))
    return path


def _prose(characters):
    with gzip.open(DICTIONARY, "rt", encoding="latin-1") as file:
        return file.read(characters)
