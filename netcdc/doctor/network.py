"""What the report of a trial run says about the workers and the network between them."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping

from netcdc import platforms
from netcdc.config import Config
from netcdc.doctor.finding import Finding
from netcdc.doctor.trial import FEWEST_FOR_GROUPS
from netcdc.report import NetworkFacts, Report

_NAMES_SHOWN = 12
_MULTICAST_REMEDY = (
    "Put the hosts on one subnet with one MTU, let UDP to 239.192.0.0/14 and IGMP pass, "
    "and give a snooping switch a querier."
)


def judge(report: Report, config: Config) -> Iterator[Finding]:
    rows = report["per_worker"]
    names = {row["worker"]: f"{row['machine']} ({row['address']})" for row in rows}
    if lost := [row for row in rows if row["lost"]]:
        for row in lost:
            yield Finding(
                "workers",
                "failed",
                f"{names[row['worker']]} was lost: {row['lost']}.",
                "Let TCP and UDP pass between all hosts, or open a range and give it as --ports.",
            )
        return
    joined = f"{len(rows)} joined, from {_listed(names.values())}."
    yield Finding("workers", "ok", joined)
    yield _platforms({f"worker {r['worker']} ({r['machine']})": r["platform"] for r in rows})
    yield from _multicast(report, names | {len(rows): "the coordinator"})
    yield _mtu(report["network"], config.mtu)

    least, asked = min(row["buffer"] for row in rows), config.socket_buffer
    if small := [names[row["worker"]] for row in rows if row["buffer"] < asked]:
        yield Finding(
            "buffers",
            "warning",
            f"Receive buffers of as little as {least:,} bytes limit speed on {_listed(small)}.",
            f"Run there: sysctl -w net.core.rmem_max={asked} net.core.wmem_max={asked}",
        )
    else:
        yield Finding("buffers", "ok", f"Receive buffers hold at least {least:,} bytes.")

    if plain := [names[row["worker"]] for row in rows if not row["gso"]]:
        yield Finding(
            "GSO",
            "warning",
            f"Each datagram takes a system call on {_listed(plain)}.",
            "Use Linux 4.18 or later, with checksum offload on: ethtool -K DEVICE tx on",
        )
    else:
        yield Finding("GSO", "ok", "Datagrams are sent in batches.")


def _platforms(hosts: Mapping[str, platforms.Platform]) -> Finding:
    if differences := platforms.differences(hosts):
        detail = f"Replicas that compute with floats may disagree: {'; '.join(differences)}."
        return Finding("platforms", "warning", detail, platforms.REMEDY)
    return Finding("platforms", "ok", "Workers have the same numpy, CPU features and C library.")


def _multicast(report: Report, names: Mapping[int, str]) -> Iterator[Finding]:
    senders = defaultdict(list)
    for pair in report["network"]["over_tcp"]:
        senders[names[pair["receiver"]], pair["reason"]].append(names[pair["sender"]])
    for (receiver, reason), each in senders.items():
        remedy = _MULTICAST_REMEDY
        if reason.endswith(")"):  # The system's own error, and then what to do about it.
            reason, _, advice = reason.removesuffix(")").rpartition(" (")
            remedy = f"{advice[0].upper()}{advice[1:]}."
        detail = (
            f"{receiver}: {reason}, from {_listed(each)}. Runs serve it over TCP, at more bytes."
        )
        yield Finding("multicast", "warning", detail, remedy)
    if report["workers"] < FEWEST_FOR_GROUPS:
        yield Finding(
            "multicast",
            "warning",
            "Too few workers to try multicast between them.",
            f"Check with {FEWEST_FOR_GROUPS} workers or more.",
        )
    elif not senders:
        yield Finding("multicast", "ok", "It reaches every worker from every other.")


def _mtu(network: NetworkFacts, asked: int) -> Finding:
    used = network["mtu"]
    if reason := network["mtu_reason"]:
        remedy = (
            f"Give the hosts and their switch ports one MTU and let UDP pass, or use --mtu {used}."
        )
        return Finding("MTU", "warning", f"{reason}; all use {used:,} bytes.", remedy)
    if used >= asked:
        return Finding("MTU", "ok", f"Packets have up to {used:,} bytes.")
    return Finding(
        "MTU",
        "warning",
        f"Some host's route allows {used:,} bytes, not {asked:,}; all use that.",
        "Find it with `ip route get` and `ip link` on each host, and raise its MTU if you can.",
    )


def _listed(names: Iterable[str]) -> str:
    distinct = list(dict.fromkeys(names))
    more = len(distinct) - _NAMES_SHOWN
    return ", ".join(distinct[:_NAMES_SHOWN]) + (f" and {more} more" if more > 0 else "")
