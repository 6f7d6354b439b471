"""From the ledger to the run report."""

import datetime
import platform
import time
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from netcdc import __version__
from netcdc.cluster.pool import Pool
from netcdc.cluster.running import RunningCluster
from netcdc.control.exchanges import Snapshot
from netcdc.control.jobs import Reduced
from netcdc.exchange.meter import Span
from netcdc.mapreduce.attempt import Attempt
from netcdc.mapreduce.dataset import HeldDataset
from netcdc.mapreduce.ledger import Ledger, RoundBook, joined, tally_of
from netcdc.mapreduce.request import Request
from netcdc.plans import measures
from netcdc.plans.plan import Plan
from netcdc.report import (
    FORMAT,
    DatasetFacts,
    InputFilesRow,
    NetworkFacts,
    PhaseSeconds,
    PhaseSpan,
    Report,
    RoundRow,
    ShuffleBytes,
    StageSeconds,
    TrafficRow,
    WorkerRow,
)
from netcdc.transport import sockets
from netcdc.transport import tally as t

_WORKER_PHASES = ("map", "encode", "transfer", "decode", "reduce")


@dataclass(frozen=True)
class Baseline:
    """What the control connections had seen before an operation began."""

    control: t.Tally
    rejected: int

    @classmethod
    def of(cls, cluster: RunningCluster | None) -> Self:
        if cluster is None:
            return cls(t.Tally(), 0)
        return cls(cluster.control_tally(), cluster.joining.rejected)


@dataclass(frozen=True)
class Findings:
    attempt: Attempt  # The last one, with the plan of the first.
    input_size: int
    input_files: list[InputFilesRow]
    waves: int
    dataset: HeldDataset | None
    results: Sequence[Reduced] = ()  # None for a placement.


def write_up(
    request: Request, cluster: RunningCluster, baseline: Baseline, findings: Findings
) -> Report:
    attempt, pool = findings.attempt, cluster.pool
    choice, plan, ledger = attempt.choice, attempt.plan, attempt.ledger
    snapshots = pool.snapshots.values()
    tally = tally_of(snapshots) + (cluster.control_tally() - baseline.control)
    shuffle = _shuffle_bytes(tally, sum(snapshot.padding for snapshot in snapshots))
    intermediate = sum(book.intermediate for book in ledger.rounds)
    transport, reason = _transport(request.config.transport, pool)
    job = _span(ledger.abandoned + ledger.rounds, "map", "reduce")
    return {
        "format": FORMAT,
        "job": request.job.name,
        "scheme": choice.scheme,
        "design": choice.design,
        "transport": transport,
        "workers": plan.workers,
        "rounds": request.config.rounds or len(ledger.rounds),
        "verified": True,  # A run that fails a check raises, and leaves no report.
        "lost_workers": sorted(pool.lost),
        "load": {
            "planned": str(measures.load(plan)),
            "lower_bound": str(measures.lower_bound(plan)),
            "coded": _ratio(shuffle["payload"] + shuffle["padding"], intermediate),
            "wire": _ratio(shuffle["wire"], intermediate),
            "uncoded_multicast": str(measures.multicast_load(plan)),
            "uncoded_unicast": str(measures.unicast_load(plan)),
        },
        "bytes": {
            "input": findings.input_size,
            "intermediate": intermediate,
            "shuffle": shuffle,
            "placement": t.total(tally, t.PLACEMENT),
            "output": t.total(tally, t.OUTPUT),
            "control": t.total(tally, t.CONTROL),
            "kernel": None,
        },
        "seconds": _seconds(request, ledger),
        "stages": _stages(request, ledger) if request.config.staged else None,
        "scheme_reason": choice.reason,
        "transport_reason": reason,
        "checks": _checks(request, findings),
        "waves": findings.waves,
        "input_files": findings.input_files,
        "dataset": _dataset(findings),
        "restarted": ledger.restarted,
        "network": _network(attempt, cluster.joining.rejected - baseline.rejected),
        "lab": None,
        "placement": {
            "replicas": str(measures.replicas(plan)),
            "reducers": str(measures.reducers(plan)),
            "files": [list(holders) for holders in plan.files],
            "functions": [list(reducers) for reducers in plan.functions],
        },
        "traffic": _traffic(plan, ledger),
        "parts": [{"bytes": r.size, "digest": f"{r.digest:016x}"} for r in findings.results],
        "per_round": [_round_row(book) for book in ledger.rounds],
        "per_worker": [
            _worker_row(worker, pool, ledger, job.first if job else 0.0)
            for worker in range(plan.workers)
        ],
        "settings": dict(request.config.given),
        "seed": findings.dataset.description.seed if findings.dataset else request.config.seed,
        "date": datetime.datetime.now(datetime.UTC).isoformat(timespec="seconds"),
        "versions": {
            "netcdc": __version__,
            "python": platform.python_version(),
            "numpy": np.__version__,
            "system": f"{platform.system()} {platform.release()} {platform.machine()}",
        },
    }


def _checks(request: Request, findings: Findings) -> list[str]:
    if not findings.results:
        return ["replica inputs"]
    checks = ["iv digests", "replica outputs", "bytes against the plan"]
    return [*checks, "recomputed"] if request.config.verify == "full" else checks


def _dataset(findings: Findings) -> DatasetFacts | None:
    if not (dataset := findings.dataset):
        return None
    restored = findings.attempt.ledger.restored_slices
    return {"id": dataset.description.id, "folder": dataset.folder, "restored_slices": restored}


def _ratio(part: float, whole: int) -> float:
    return part / whole if whole else 0.0


def _shuffle_bytes(tally: t.Tally, padding: float) -> ShuffleBytes:
    def overhead(kind: str) -> int:
        return tally[t.SHUFFLE, kind] + tally[t.RECOVERY, kind]

    coded = tally[t.SHUFFLE, t.CODED]
    padded = min(round(padding), coded)
    # All that a loss makes the others send is repair, but for its overheads.
    resent = tally[t.RECOVERY, t.CODED] + tally[t.RECOVERY, t.COPIES]
    return {
        "payload": coded - padded,
        "padding": padded,
        "copies": tally[t.SHUFFLE, t.COPIES],
        "framing": overhead(t.FRAMING),
        "repair": overhead(t.REPAIR) + resent,
        "feedback": overhead(t.FEEDBACK),
        "headers": overhead(t.HEADERS),
        "wire": t.total(tally, t.SHUFFLE) + t.total(tally, t.RECOVERY),
    }


def _transport(asked: str, pool: Pool) -> tuple[str, str]:
    """What carried the shuffle, and why."""
    if asked == "fanout":
        return "fanout", "Asked for. TCP sends each receiver a copy, so coding saves no wire bytes."
    used = {
        transport
        for snapshot in pool.snapshots.values()
        for transport, name, kind, _ in snapshot.counts
        if (name in (t.SHUFFLE, t.RECOVERY) and kind in (t.CODED, t.COPIES))
        or (transport, name, kind) == ("fanout", t.SHUFFLE, t.REPAIR)
    }
    transport = "mixed" if len(used) > 1 else min(used, default="multicast")
    if reasons := Counter(pool.demotions.values()):
        causes = [f"{why} ({pairs} pairs)" for why, pairs in reasons.items()]
        return transport, f"TCP serves a receiver where {'; '.join(causes)}."
    if transport == "mixed":
        return transport, "Frames that were damaged on the way went again over TCP."
    return transport, "Probes reached every receiver."


def _network(attempt: Attempt, rejected_joins: int) -> NetworkFacts:
    pool, transfers = attempt.pool, attempt.transfers
    facts = [snapshot.facts for snapshot in pool.snapshots.values()]
    rejected_peers = sum(each.get("rejected_connections", 0) for each in facts)
    return {
        "mtu": transfers.packet_size.mtu,
        "groups": transfers.groups,
        "mtu_reason": transfers.packet_size.reason,
        "tcp_headers_counted": sockets.LINUX,
        "rejected_datagrams": sum(each.get("rejected_datagrams", 0) for each in facts),
        "rejected_connections": rejected_joins + rejected_peers,
        "over_tcp": [
            {"sender": sender, "receiver": receiver, "reason": why}
            for (sender, receiver), why in sorted(pool.demotions.items())
        ],
    }


def _span(books: list[RoundBook], *phases: str) -> Span | None:
    return joined(book.span(*phases) for book in books)


def _length(span: Span | None) -> float:
    return span.last - span.first if span else 0.0


def _summed(books: list[RoundBook], *phases: str) -> float:
    return sum(_length(book.span(*phases)) for book in books)


def _seconds(request: Request, ledger: Ledger) -> PhaseSeconds:
    books = ledger.abandoned + ledger.rounds
    return {
        "start": (ledger.ready_at or request.began) - request.began,
        "placement": ledger.placement_seconds,
        "map": _summed(books, "map"),
        "shuffle": _summed(books, "transfer", "decode"),
        "reduce": _summed(books, "reduce"),
        "output": ledger.output_seconds,
        "job": _length(_span(books, "map", "reduce")),
        "total": time.monotonic() - request.began,
    }


def _stages(request: Request, ledger: Ledger) -> StageSeconds:
    books = ledger.rounds
    return {
        "plan": request.planning_seconds,
        "map": _summed(books, "map"),
        "encode": _summed(books, "encode"),
        "shuffle": _summed(books, "transfer"),
        "decode": _summed(books, "decode"),
        "reduce": _summed(books, "reduce"),
    }


def _traffic(plan: Plan, ledger: Ledger) -> list[TrafficRow]:
    """Payload and padding for each sender and set of receivers."""
    sizes = Counter[tuple[int, tuple[int, ...]]]()
    for (sender, receivers, _), size in zip(
        plan.transmissions, ledger.expected.tolist(), strict=True
    ):
        sizes[sender, receivers] += size
    return [{"sender": s, "receivers": list(to), "bytes": size} for (s, to), size in sizes.items()]


def _round_row(book: RoundBook) -> RoundRow:
    return {
        "name": book.name,
        "intermediate": book.intermediate,
        "payload": book.coded - round(book.padding),
        "padding": round(book.padding),
        "coded_load": _ratio(book.coded, book.intermediate),
        "placement": book.placement,
        "seconds": book.seconds,
    }


def _worker_row(worker: int, pool: Pool, ledger: Ledger, origin: float) -> WorkerRow:
    member, snapshot = pool.members[worker], pool.snapshots.get(worker, Snapshot())
    phases: dict[str, PhaseSpan] = {}
    for phase in _WORKER_PHASES:
        if span := joined(book.spans.get(worker, {}).get(phase) for book in ledger.rounds):
            start, end = span.first - origin, span.last - origin
            phases[phase] = {"start": start, "end": end, "busy": span.busy}
    return {
        "worker": worker,
        "machine": member.hello.machine,
        "address": member.host,
        "pid": member.hello.pid,
        "platform": dict(member.hello.platform),
        "lost": member.lost,
        "shuffle": _shuffle_bytes(tally_of([snapshot]), snapshot.padding),
        "phases": phases,
        **snapshot.facts,
    }
