"""A lab run's report, held against what the kernel counted and what the links allow."""

from netcdc.config import Config
from netcdc.errors import CheckError
from netcdc.lab import Counts, Network
from netcdc.plans.link_time import Flow, busiest_link
from netcdc.report import Report, wire_total

TOLERANCE = 0.02
# Bytes that no socket counts: ARP, IGMP, and connections closing.
_SLACK_PER_HOST, _SLACK_PER_JOIN = 20_000, 200


def add_kernel_counts(report: Report, config: Config, network: Network, counts: Counts) -> None:
    assert config.lab
    _check_ledger(report, network, counts)
    limit = _limit(report, network)
    report["bytes"]["kernel"] = counts.bytes
    report["checks"].append("kernel count")
    report["lab"] = {
        "kind": config.lab,
        "topology": network.topology,
        "rate": config.rate,
        "loss": config.loss,
        "delay": config.delay,
        "kernel_packets": counts.packets,
        "kernel_over_ledger": counts.bytes / wire_total(report),
        "queue_drops": counts.drops,
        "queue_dropped_bytes": counts.dropped_bytes,
        "link_limit": limit,
        "over_limit": report["seconds"]["shuffle"] / limit if limit else None,
    }


def _check_ledger(report: Report, network: Network, counts: Counts) -> None:
    counted = wire_total(report)
    allowed = TOLERANCE * counted + _SLACK_PER_HOST * len(network.hosts)
    allowed += _SLACK_PER_JOIN * sum(row.get("groups", 0) for row in report["per_worker"])
    # A lost worker takes its last counts with it.
    if abs(counts.bytes - counted) > allowed and not report["lost_workers"]:
        raise CheckError(
            f"The kernel counted {counts.bytes:,} bytes and the ledger {counted:,}, over "
            f"{TOLERANCE:.0%} apart. Does the job use the network? --pcap shows what was sent."
        )


def _limit(report: Report, network: Network) -> float | None:
    """The seconds that the shuffle must take, if a link that it uses has a rate."""
    if report["lost_workers"]:
        return None  # The report's traffic is the plan's, and some of that was never sent.
    messages: list[Flow] = [
        (row["sender"], row["receivers"], row["bytes"]) for row in report["traffic"]
    ]
    # Copies for receivers on TCP load the sender and the medium again. A receiver gets no more.
    messages += [(row["worker"], (), row["shuffle"]["copies"]) for row in report["per_worker"]]
    return busiest_link(messages, network.rates()) or None
