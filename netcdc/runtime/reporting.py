"""From the ledger to the run report."""

import datetime
import platform
import time
from collections import Counter
from collections.abc import Mapping
from typing import Any

import numpy as np

from netcdc import __version__
from netcdc.plans import measures
from netcdc.report import FORMAT, Report
from netcdc.runtime.crew import Crew
from netcdc.runtime.ledger import Ledger, RoundBook, Span, joined
from netcdc.runtime.lobby import Lobby
from netcdc.runtime.request import Request
from netcdc.runtime.rounds import Rounds
from netcdc.transport import sockets
from netcdc.transport import tally as t

_WORKER_PHASES = ("map", "encode", "transfer", "decode", "reduce")


def write_up(
    request: Request,
    crew: Crew,
    lobby: Lobby,
    ledger: Ledger,
    rounds: Rounds,
    input_size: int,
    network: Mapping[str, Any],
) -> Report:
    choice, plan = request.choice, request.choice.plan
    tally = ledger.tally + lobby.tally() + crew.probes
    shuffle = _shuffle_bytes(tally, ledger.padding)
    intermediate = sum(book.intermediate for book in ledger.rounds)
    transport, reason = _transport(request.config.transport, crew, ledger)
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
        "lost_workers": sorted(crew.lost),
        "load": {
            "planned": str(measures.load(plan)),
            "lower_bound": str(measures.lower_bound(plan)),
            "coded": _ratio(shuffle["payload"] + shuffle["padding"], intermediate),
            "wire": _ratio(shuffle["wire"], intermediate),
            "uncoded_multicast": str(measures.multicast_load(plan)),
            "uncoded_unicast": str(measures.unicast_load(plan)),
        },
        "bytes": {
            "input": input_size,
            "intermediate": intermediate,
            "shuffle": shuffle,
            **{name: t.total(tally, name) for name in (t.PLACEMENT, t.OUTPUT, t.CONTROL)},
            "kernel": None,
        },
        "seconds": _seconds(request, ledger),
        "stages": _stages(request, ledger) if request.config.staged else None,
        "scheme_reason": choice.reason,
        "transport_reason": reason,
        "checks": ["iv digests", "replica outputs", "bytes against the plan"]
        + ["recomputed"] * (request.config.verify == "full"),
        "waves": rounds.waves.count,
        "restarted": ledger.restarted,
        "network": {**network, **_network(crew, lobby, ledger)},
        "lab": None,
        "placement": {
            "replicas": str(measures.replicas(plan)),
            "reducers": str(measures.reducers(plan)),
            "files": [list(holders) for holders in plan.files],
            "functions": [list(reducers) for reducers in plan.functions],
        },
        "traffic": _traffic(request, ledger),
        "parts": [{"bytes": r.size, "digest": f"{r.digest:016x}"} for r in rounds.results],
        "per_round": [_round_row(book) for book in ledger.rounds],
        "per_worker": [
            _worker_row(worker, crew, ledger, job.first if job else 0.0)
            for worker in range(plan.workers)
        ],
        "settings": dict(request.config.given),
        "seed": request.config.seed,
        "date": datetime.datetime.now(datetime.UTC).isoformat(timespec="seconds"),
        "versions": {
            "netcdc": __version__,
            "python": platform.python_version(),
            "numpy": np.__version__,
            "system": f"{platform.system()} {platform.release()} {platform.machine()}",
        },
    }


def _ratio(part: float, whole: int) -> float:
    return part / whole if whole else 0.0


def _shuffle_bytes(tally: t.Tally, padding: float) -> dict[str, int]:
    coded = tally[t.SHUFFLE, t.CODED]
    padded = min(round(padding), coded)
    # All that a loss makes the others send is repair, but for its overheads.
    resent = tally[t.RECOVERY, t.CODED] + tally[t.RECOVERY, t.COPIES]
    counts = {"payload": coded - padded, "padding": padded, t.COPIES: tally[t.SHUFFLE, t.COPIES]}
    for kind in (t.FRAMING, t.REPAIR, t.FEEDBACK, t.HEADERS):
        counts[kind] = tally[t.SHUFFLE, kind] + tally[t.RECOVERY, kind]
    counts[t.REPAIR] += resent
    return counts | {"wire": sum(counts.values())}


def _transport(asked: str, crew: Crew, ledger: Ledger) -> tuple[str, str]:
    """What carried the shuffle, and why."""
    if asked == "fanout":
        return "fanout", "Asked for. TCP sends each receiver a copy, so coding saves no wire bytes."
    used = {
        transport
        for account in ledger.accounts
        for transport, name, kind, _ in account.counts
        if (name in (t.SHUFFLE, t.RECOVERY) and kind in (t.CODED, t.COPIES))
        or (transport, name, kind) == ("fanout", t.SHUFFLE, t.REPAIR)
    }
    transport = "mixed" if len(used) > 1 else min(used, default="multicast")
    if reasons := Counter(crew.demotions.values()):
        causes = [f"{why} ({pairs} pairs)" for why, pairs in reasons.items()]
        return transport, f"TCP serves a receiver where {'; '.join(causes)}."
    if transport == "mixed":
        return transport, "Frames that were damaged on the way went again over TCP."
    return transport, "Probes reached every receiver."


def _network(crew: Crew, lobby: Lobby, ledger: Ledger) -> dict[str, Any]:
    def summed(fact: str) -> int:
        return sum(account.facts.get(fact, 0) for account in ledger.accounts)

    return {
        "mtu_reason": crew.mtu_reason,
        "tcp_headers_counted": sockets.LINUX,
        "rejected_datagrams": summed("rejected_datagrams"),
        "rejected_connections": lobby.rejected + summed("rejected_connections"),
        "over_tcp": [
            {"sender": sender, "receiver": receiver, "reason": why}
            for (sender, receiver), why in sorted(crew.demotions.items())
        ],
    }


def _span(books: list[RoundBook], *phases: str) -> Span | None:
    return joined(book.span(*phases) for book in books)


def _length(span: Span | None) -> float:
    return span.last - span.first if span else 0.0


def _summed(books: list[RoundBook], *phases: str) -> float:
    return sum(_length(book.span(*phases)) for book in books)


def _seconds(request: Request, ledger: Ledger) -> dict[str, float]:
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


def _stages(request: Request, ledger: Ledger) -> dict[str, float]:
    stages = {phase: _summed(ledger.rounds, phase) for phase in _WORKER_PHASES}
    renamed = {"shuffle" if phase == "transfer" else phase: s for phase, s in stages.items()}
    return {"plan": request.planning_seconds, **renamed}


def _traffic(request: Request, ledger: Ledger) -> list[dict[str, Any]]:
    """Payload and padding for each sender and set of receivers."""
    sizes = Counter[tuple[int, tuple[int, ...]]]()
    for (sender, receivers, _), size in zip(
        request.choice.plan.transmissions, ledger.expected.tolist(), strict=True
    ):
        sizes[sender, receivers] += size
    return [{"sender": s, "receivers": list(to), "bytes": size} for (s, to), size in sizes.items()]


def _round_row(book: RoundBook) -> dict[str, Any]:
    return {
        "name": book.name,
        "intermediate": book.intermediate,
        "payload": book.coded - round(book.padding),
        "padding": round(book.padding),
        "coded_load": _ratio(book.coded, book.intermediate),
        "placement": book.placement,
        "seconds": book.seconds,
    }


def _worker_row(worker: int, crew: Crew, ledger: Ledger, origin: float) -> dict[str, Any]:
    member, account = crew.members[worker], ledger.accounts[worker]
    phases = {}
    for phase in _WORKER_PHASES:
        if span := joined(book.spans.get(worker, {}).get(phase) for book in ledger.rounds):
            start, end = span.first - origin, span.last - origin
            phases[phase] = {"start": start, "end": end, "busy": span.busy}
    return {
        "worker": worker,
        "machine": member.greeting.machine,
        "address": member.host,
        "pid": member.greeting.pid,
        "platform": dict(member.greeting.platform),
        "lost": crew.lost.get(worker),
        "shuffle": _shuffle_bytes(account.tally, account.padding),
        "phases": phases,
        **account.facts,
    }
