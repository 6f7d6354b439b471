"""PageRank by power iteration, on a list of edges.

Two rounds set the graph up. `edges` brings each edge to the partition of its source. `links` tells
every partition which of its nodes each other partition points to. After that a step sends only
vectors of float64, in the order that `links` fixed.

Ranks are kept times the number of nodes, which is known only once `links` has ended.
"""

from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, count, pairwise
from typing import Any

import numpy as np
from numpy.typing import NDArray
from xxhash import xxh32_intdigest

from netcdc.buffers import Buffer, Bytes
from netcdc.errors import InputError
from netcdc.jobs.formats import Lines
from netcdc.jobs.job import Context, Job, Round, Rounds, Setting
from netcdc.jobs.noise import random_shares
from netcdc.jobs.params import read_param

DAMPING = 0.85
DEFAULT_STEPS = 20
MAX_STEPS = 1000  # With a tolerance and no --rounds. 0.85 to this power is far below any float64.
_EDGES_PER_NODE = 8

Indices = NDArray[np.int64]


def _owners(names: Sequence[bytes], functions: int) -> Indices:
    return np.fromiter(map(xxh32_intdigest, names), np.int64, len(names)) % functions


def _number(names: Sequence[bytes], numbers: dict[bytes, int]) -> Indices:
    """The number of each name. New names join `numbers` in order of appearance."""
    new = [name for name in dict.fromkeys(names) if name not in numbers]
    numbers.update(zip(new, count(len(numbers))))
    return np.fromiter(map(numbers.__getitem__, names), np.int64, len(names))


def _lines(names: Iterable[bytes]) -> bytes:
    return b"\n".join(chain(names, [b""]))


def _names(lines: Bytes) -> list[bytes]:
    return lines.tobytes().split(b"\n")[:-1]


def _indices(context: Context, name: str) -> Indices:
    indices: Indices = context.static[name].view(np.int64)
    return indices


def _map_edges(text: str, context: Context) -> list[bytes]:
    names: list[str] = []
    for line in text.split("\n"):
        words = line.split()
        if "#" in line:  # A comment begins a word, so that a name like C# stays whole.
            words = words[: next((i for i, w in enumerate(words) if w[0] == "#"), None)]
        if len(words) not in (0, 2):
            raise InputError(
                f"Bad edge {line[:200]!r}: a line needs two names with a space or tab between "
                "them. Begin any other line with #."
            )
        names += words
    ends = np.array("\n".join(names).encode().split(b"\n") if names else [], object).reshape(-1, 2)
    owners = _owners(ends[:, 0].tolist(), context.setting.functions)
    return [_lines(ends[owners == q].flat) for q in range(context.setting.functions)]


def _reduce_edges(pieces: Sequence[Bytes], context: Context) -> Iterator[bytes]:
    nodes: dict[bytes, int] = {}
    targets: dict[bytes, int] = {}
    found = []
    for piece in pieces:
        ends = _names(piece)
        found.append(_number(ends[::2], nodes) << 32 | _number(ends[1::2], targets))
    sources, ends_at = np.divmod(np.unique(np.concatenate(found)), 1 << 32)
    # A target's slot is its place in the vector that a step sends, which is grouped by owner.
    names = list(targets)
    owners = _owners(names, context.setting.functions)
    order = np.argsort(owners, kind="stable")
    context.static.update(
        names=_lines(nodes),
        sources=sources,
        slots=np.argsort(order)[ends_at],
        degrees=np.bincount(sources),
        cuts=np.searchsorted(owners[order], np.arange(context.setting.functions + 1)),
    )
    yield _lines(map(names.__getitem__, order.tolist()))


def _map_links(block: Bytes, context: Context) -> list[Bytes]:
    starts = np.append(0, np.flatnonzero(block == ord("\n")) + 1)
    return [block[a:b] for a, b in pairwise(starts[_indices(context, "cuts")].tolist())]


def _reduce_links(pieces: Sequence[Bytes], context: Context) -> Iterator[Buffer]:
    nodes = dict(zip(_names(context.static["names"]), count()))
    linking = len(nodes)  # The nodes that join now have no edge of their own.
    context.static["arrivals"] = np.concatenate([_number(_names(p), nodes) for p in pieces])
    context.static["all names"] = _lines(nodes)
    context.note = len(nodes), len(nodes) - linking
    ranks = np.ones(len(nodes))
    if "tolerance" in context.setting.params:
        context.static["ranks"] = ranks
    context.static["count"] = np.array([len(nodes)], np.int64)
    yield ranks


def _map_step(block: Bytes, context: Context) -> list[NDArray[Any]]:
    degrees, cuts = _indices(context, "degrees"), _indices(context, "cuts").tolist()
    shares = block.view(np.float64)[: len(degrees)] / degrees
    sums = np.bincount(_indices(context, "slots"), shares[_indices(context, "sources")])
    return [sums[a:b] for a, b in pairwise(cuts)]


def _reduce_step(pieces: Sequence[Bytes], context: Context) -> Iterator[Buffer]:
    total, dangling = context.shared
    sums = np.concatenate(pieces).view(np.float64)
    received = np.bincount(_indices(context, "arrivals"), sums, _indices(context, "count")[0])
    ranks = DAMPING * (received + dangling / total) + (1 - DAMPING)
    change = 0.0
    if "ranks" in context.static:
        change = np.abs(ranks - context.static["ranks"].view(np.float64)).sum()
        context.static["ranks"] = ranks
    context.note = ranks[len(_indices(context, "degrees")) :].sum(), change
    yield ranks


def _finish(blocks: Sequence[Bytes], context: Context) -> Iterator[bytes]:
    total, _ = context.shared
    ranks = (blocks[0].view(np.float64) / total).tolist()
    names = _names(context.static["all names"])
    yield b"".join([b"%b\t%r\n" % pair for pair in zip(names, ranks, strict=True)])


def _rounds(sample: str, setting: Setting) -> Rounds:
    tolerance = read_param("tolerance", setting.params.get("tolerance"), "float")
    if tolerance is not None and not tolerance > 0:
        raise InputError(f"Bad --param tolerance={tolerance}: it must be above 0.")
    yield Round(_map_edges, _reduce_edges, name="edges")
    notes = yield Round(_map_links, _reduce_links, name="links")
    total, dangling = map(sum, zip(*notes, strict=True))
    total = max(total, 1)
    steps = setting.rounds or (DEFAULT_STEPS if tolerance is None else MAX_STEPS)
    for step in range(1, steps + 1):
        notes = yield Round(
            _map_step, _reduce_step, (total, dangling), f"step {step}", _finish, step == steps
        )
        dangling, change = map(sum, zip(*notes, strict=True))
        if tolerance is not None and change / total < tolerance:
            return


def _generate(start: int, stop: int, seed: int) -> bytes:
    """A growing graph: each node points back at earlier ones, and favours the oldest."""
    sources = np.arange(start, stop) // _EDGES_PER_NODE + 1
    targets = (sources * random_shares(seed, start, stop, 1)[:, 0] ** 2).astype(np.int64)
    return b"".join(map(b"%d %d\n".__mod__, zip(sources.tolist(), targets.tolist(), strict=True)))


job = Job("pagerank", Lines(), _rounds, _generate, iterates=True, params=("tolerance",))
