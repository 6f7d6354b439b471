"""Real data sets, and answers worked out without netcdc."""

import gzip
import json
from collections import Counter
from pathlib import Path

import numpy as np
import pytest

GCIDE = Path("/usr/share/dictd/gcide.dict.dz")
GCIDE_ENCODING = "cp1252"
WORDNET = Path("/usr/share/wordnet")

needs_gcide = pytest.mark.skipif(not GCIDE.exists(), reason="needs Debian's dict-gcide")
needs_wordnet = pytest.mark.skipif(
    not (WORDNET / "data.noun").exists(), reason="needs Debian's wordnet-base"
)


def gcide_counts():
    return Counter(gzip.decompress(GCIDE.read_bytes()).decode(GCIDE_ENCODING).split())


def wordnet_edges():
    """Every pointer between synsets, repeats included. The format is in wndb(5)."""
    edges = []
    for part, letter in {"noun": "n", "verb": "v", "adj": "a", "adv": "r"}.items():
        for line in (WORDNET / f"data.{part}").read_text().splitlines():
            if not line.startswith(" "):  # The licence is indented.
                fields = line.partition("|")[0].split()
                count = 4 + 2 * int(fields[3], 16)
                for at in range(count + 1, count + 1 + 4 * int(fields[count]), 4):
                    edges.append((letter + fields[0], fields[at + 2] + fields[at + 1]))
    return edges


def write_edges(path, edges):
    path.write_text("".join(f"{source} {target}\n" for source, target in edges))
    return path


def adjacency(edges, lone=()):
    """The node names, and a SciPy matrix with a 1 from each source to each of its targets."""
    from scipy.sparse import csr_array

    names, ends = np.unique(np.append(edges, np.array(lone, str)), return_inverse=True)
    ends = ends[: 2 * len(edges)]
    matrix = csr_array((np.ones(len(edges)), tuple(ends.reshape(-1, 2).T)), (len(names),) * 2)
    matrix.data[:] = 1
    return names.tolist(), matrix


def pagerank(edges, steps, damping=0.85, lone=()):
    """`lone` names the nodes that have no edge."""
    names, matrix = adjacency(edges, lone)
    degrees = matrix.sum(axis=1)
    ranks = np.full(len(names), 1 / len(names))
    for _ in range(steps):
        spread = matrix.T @ (ranks / np.maximum(degrees, 1))
        ranks = damping * (spread + ranks[degrees == 0].sum() / len(names))
        ranks += (1 - damping) / len(names)
    return dict(zip(names, ranks.tolist(), strict=True))


def split_records(data, size=100):
    return [data[start : start + size] for start in range(0, len(data), size)]


def _fields(parts):
    return [line.split("\t") for line in b"".join(parts).decode().split("\n")[:-1]]


def read_table(parts, convert):
    """The lines of `name<TAB>value` in the parts' bytes, with no name twice."""
    rows = _fields(parts)
    table = {name: convert(value) for name, value in rows}
    assert len(table) == len(rows)
    return table


def read_pairs(parts):
    """The pairs in a key/value job's parts."""
    return [(json.loads(key), json.loads(value)) for key, value in _fields(parts)]
