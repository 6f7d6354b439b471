"""PageRank by power iteration, on a list of edges.

Two rounds set the graph up. `edges` brings each edge to the partition of its source. `links` tells
every partition which of its nodes each other partition points to. After that a step sends only
vectors of float64, in the order that `links` fixed.

Ranks are kept times the number of nodes, which is known only once `links` has ended.
"""

import math
from collections.abc import Iterator, Sequence
from itertools import pairwise
from typing import Any

import numpy as np
from numpy.typing import NDArray

from netcdc.buffers import Buffer, Bytes
from netcdc.errors import InputError
from netcdc.jobs.arrays import order_of_small, run_starts
from netcdc.jobs.builtin.edges import NOTHING, SPACE_IN_NAME, Edges, split_names
from netcdc.jobs.builtin.names import Indices, Names
from netcdc.jobs.job import Context, Job, Round, Rounds, Setting
from netcdc.jobs.noise import random_shares
from netcdc.jobs.params import read_param

DAMPING = 0.85
DEFAULT_STEPS = 20
MAX_STEPS = 1000  # With a tolerance and no --rounds. 0.85 to this power is far below any float64.
_EDGES_PER_NODE = 8


def _indices(context: Context, name: str) -> Indices:
    indices: Indices = context.static[name].view(np.int64)
    return indices


def _total(values: NDArray[np.float64]) -> float:
    """Added from left to right. `sum` groups its terms differently from one numpy to the next."""
    return float(values.cumsum()[-1]) if len(values) else 0.0


def _line_starts(lines: Bytes) -> Indices:
    """Where each line begins, and where the last one ends."""
    return np.append(0, np.flatnonzero(lines == ord("\n")) + 1)


def _by_owner(names: Names, functions: int) -> tuple[Indices, Indices]:
    """The order that groups the names by their owner, and the bounds of each group."""
    owners = names.owners(functions)
    order = order_of_small(owners)
    return order, owners[order].searchsorted(np.arange(functions + 1))


def _cut_lines(lines: Bytes, cuts: Indices) -> list[Bytes]:
    return [lines[a:b] for a, b in pairwise(_line_starts(lines)[cuts].tolist())]


def _pairs(edges: Indices) -> Indices:
    """Where the source and the target of each of these edges are."""
    return np.add.outer(2 * edges, (0, 1)).ravel()


def _map_edges(text: str, context: Context) -> list[Bytes]:
    ends = split_names(text.encode())
    if context.shared:  # --param symmetrize
        ends = ends.both_ways()
        ends = ends[_pairs(np.flatnonzero(ends[::2].initials() != ord(NOTHING)))]
    order, cuts = _by_owner(ends[::2], context.setting.functions)
    return _cut_lines(ends[_pairs(order)].lines(), 2 * cuts)


def _reduce_edges(pieces: Sequence[Bytes], context: Context) -> Iterator[Bytes]:
    ends = Names.from_lines(pieces)
    sources, targets = ends[::2], ends[1::2]
    if (is_lone := targets.initials() == ord(NOTHING)).any():
        # Nodes are numbered as they appear, and those with an edge of their own must come first.
        sources = sources[is_lone.argsort(kind="stable")]
        targets = targets[np.flatnonzero(~is_lone)]
    nodes, from_node = sources.numbered()
    targets, to_target = targets.numbered()
    # A target's slot is its place in the vector that a step sends, which is grouped by owner.
    order, cuts = _by_owner(targets, context.setting.functions)
    slots = np.empty_like(order)
    slots[order] = np.arange(len(order))
    edges = np.sort(from_node[: len(to_target)] << 32 | slots[to_target])
    edges = edges[run_starts(edges)]
    context.static.update(
        names=nodes.lines(), degrees=np.bincount(edges >> 32), slots=edges & 0xFFFFFFFF, cuts=cuts
    )
    yield targets[order].lines()


def _map_links(block: Bytes, context: Context) -> list[Bytes]:
    return _cut_lines(block, _indices(context, "cuts"))


def _reduce_links(pieces: Sequence[Bytes], context: Context) -> Iterator[Buffer]:
    nodes, numbers = Names.from_lines([context.static["names"], *pieces]).numbered()
    own = np.count_nonzero(context.static["names"] == ord("\n"))
    linking = len(_indices(context, "degrees"))  # The nodes after these have no edge of their own.
    context.static.update(
        arrivals=numbers[own:], names=nodes.lines(), count=np.array([len(nodes)], np.int64)
    )
    context.note = len(nodes), len(nodes) - linking
    ranks = np.ones(len(nodes))
    if "tolerance" in context.setting.params:
        context.static["ranks"] = ranks
    yield ranks


def _map_step(block: Bytes, context: Context) -> list[NDArray[Any]]:
    degrees, cuts = _indices(context, "degrees"), _indices(context, "cuts").tolist()
    shares = block.view(np.float64)[: len(degrees)] / degrees
    sums = np.bincount(_indices(context, "slots"), shares.repeat(degrees))
    return [sums[a:b] for a, b in pairwise(cuts)]


def _reduce_step(pieces: Sequence[Bytes], context: Context) -> Iterator[Buffer]:
    total, dangling = context.shared
    sums = np.concatenate(pieces).view(np.float64)
    received = np.bincount(_indices(context, "arrivals"), sums, _indices(context, "count")[0])
    ranks = DAMPING * (received + dangling / total) + (1 - DAMPING)
    change = 0.0
    if "ranks" in context.static:
        change = _total(np.abs(ranks - context.static["ranks"].view(np.float64)))
        context.static["ranks"] = ranks
    context.note = _total(ranks[len(_indices(context, "degrees")) :]), change
    yield ranks


def _finish(blocks: Sequence[Bytes], context: Context) -> Iterator[bytes]:
    total, _ = context.shared
    ranks = (blocks[0].view(np.float64) / total).tolist()
    lines = context.static["names"].tobytes().replace(SPACE_IN_NAME.encode(), b" ")
    names = lines.split(b"\n")[:-1]
    yield b"".join([b"%b\t%r\n" % pair for pair in zip(names, ranks, strict=True)])


def _rounds(sample: str, setting: Setting) -> Rounds:
    tolerance = read_param("tolerance", setting.params.get("tolerance"), "float")
    if tolerance is not None and not tolerance > 0:
        raise InputError(f"Bad --param tolerance={tolerance}: it must be above 0.")
    symmetrize = read_param("symmetrize", setting.params.get("symmetrize", False), "bool")
    yield Round(_map_edges, _reduce_edges, symmetrize, "edges")
    notes = yield Round(_map_links, _reduce_links, name="links")
    total = max(1, sum(nodes for nodes, _ in notes))
    dangling: float = sum(without_edge for _, without_edge in notes)
    steps = setting.rounds or (DEFAULT_STEPS if tolerance is None else MAX_STEPS)
    for step in range(1, steps + 1):
        notes = yield Round(
            _map_step, _reduce_step, (total, dangling), f"step {step}", _finish, step == steps
        )
        dangling, change = map(math.fsum, zip(*notes, strict=True))
        if tolerance is not None and change / total < tolerance:
            return


def _generate(start: int, stop: int, seed: int) -> bytes:
    """A growing graph: each node points back at earlier ones, and favours the oldest."""
    sources = np.arange(start, stop) // _EDGES_PER_NODE + 1
    targets = (sources * random_shares(seed, start, stop, 1)[:, 0] ** 2).astype(np.int64)
    return b"".join(map(b"%d %d\n".__mod__, zip(sources.tolist(), targets.tolist(), strict=True)))


job = Job(
    "pagerank", Edges(), _rounds, _generate, iterates=True, params=("tolerance", "symmetrize")
)
