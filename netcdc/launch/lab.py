"""A run in a test network: the coordinator and each worker on a host of its own."""

import asyncio
import json
import logging
import math
import os
import time
from collections.abc import Callable
from contextlib import ExitStack, suppress
from dataclasses import replace
from functools import partial
from pathlib import Path
from subprocess import PIPE, Popen

import cloudpickle

from netcdc import errors
from netcdc.config import Config
from netcdc.errors import CheckError, RunError
from netcdc.lab import Counts, Lab, Network, open_lab
from netcdc.launch.invitation import (
    WORKER_ENVIRONMENT,
    holding,
    import_path,
    watch_start,
    worker_arguments,
)
from netcdc.plans.limits import link_limit
from netcdc.report import Report, wire_total
from netcdc.runtime import tasks
from netcdc.runtime.progress import JOINED, Progress
from netcdc.runtime.request import Request
from netcdc.transport.identity import new_token

log = logging.getLogger(__name__)

PORT = 7000
TOLERANCE = 0.02
# Bytes that no socket counts: ARP, IGMP, and connections closing.
_SLACK_PER_HOST, _SLACK_PER_JOIN = 20_000, 200
_STANDARD_ERROR = 2


async def conduct_in_lab(request: Request, progress: Callable[[Progress], None]) -> Report:
    config = request.config
    network = Network.from_config(config, request.choice.plan.workers)
    progress(Progress("starting the lab"))
    with ExitStack() as stack:
        opening = open_lab(str(config.lab), network, paths=_folders(config), image=config.image)
        lab = await asyncio.to_thread(stack.enter_context, opening)
        if config.pcap:
            stack.enter_context(lab.capture(config.pcap))
        before = await asyncio.to_thread(lab.count)
        report = await run_on(lab, request, progress)
        counts = await asyncio.to_thread(lab.count) - before
    add_kernel_counts(report, config, network, counts)
    report["seconds"]["total"] = time.monotonic() - request.began
    return report


async def run_on(
    lab: Lab,
    request: Request,
    progress: Callable[[Progress], None],
    started: Callable[[list[Popen[bytes]]], None] = lambda _: None,
) -> Report:
    """Run in a lab that is up. `started` is shown the workers' processes."""
    workers = request.choice.plan.workers
    address = lab.address(lab.network.workers), PORT
    environment = WORKER_ENVIRONMENT | (import_path() if request.config.lab == "netns" else {})
    spawn = partial(lab.spawn, env=environment, stdin=PIPE, start_new_session=True)
    async with holding(new_token()) as hold:
        hosted = [*lab.python, "-P", "-m", "netcdc.launch.hosted"]
        coordinator = hold(spawn(lab.network.workers, hosted, stdout=PIPE))
        assert coordinator.stdin
        sent = replace(request, config=replace(request.config, listen=address))
        # A job in a file is read again there, where Python may be of another version.
        job = None if request.config.job else request.job
        order = cloudpickle.dumps(
            (sent.config, job, sent.choice, sent.planning_seconds, sent.began)
        )
        await asyncio.to_thread(_send, coordinator, order)
        processes = [
            hold(spawn(w, [*lab.python, *worker_arguments(address, 1, w)], stdout=_STANDARD_ERROR))
            for w in range(workers)
        ]
        started(processes)
        joined, loop = asyncio.Event(), asyncio.get_running_loop()

        def advance(step: Progress) -> None:
            if step.phase == JOINED:
                joined.set()
            progress(step)

        def tell(step: Progress) -> None:
            loop.call_soon_threadsafe(advance, step)

        return await tasks.unless(
            tasks.unless(watch_start(processes), joined.wait()),
            tasks.in_background(partial(_listen, coordinator, tell)),
        )


def _send(coordinator: Popen[bytes], order: bytes) -> None:
    assert coordinator.stdin
    with suppress(BrokenPipeError):  # Its silence then says that it has ended.
        coordinator.stdin.write(order)
        coordinator.stdin.flush()


def _listen(coordinator: Popen[bytes], progress: Callable[[Progress], object]) -> Report:
    assert coordinator.stdout
    with coordinator.stdout as lines:
        for kind, value in map(json.loads, lines):
            if kind == "report":
                return dict(value)
            if kind == "error":
                raise errors.rebuild(*value)
            if kind == "log":
                log.warning("%s", value)
            else:
                progress(Progress(*value))
    raise RunError("The lab's coordinator ended without a report. See its message above.")


def _folders(config: Config) -> list[Path]:
    """The folders that hosts with file systems of their own must share with this one."""
    named = [*config.input, config.local_input, config.output, config.local_output, config.spill]
    if config.job and config.job.lower().endswith(".py"):
        named.append(config.job)
    paths = (Path(os.path.abspath(name)) for name in named if name)
    return sorted({next(p for p in (path, *path.parents) if p.is_dir()) for path in paths})


def add_kernel_counts(report: Report, config: Config, network: Network, counts: Counts) -> None:
    """Hold the ledger against the kernel, and the time against the links."""
    counted = wire_total(report)
    allowed = TOLERANCE * counted + _SLACK_PER_HOST * len(network.hosts)
    allowed += _SLACK_PER_JOIN * sum(row.get("groups", 0) for row in report["per_worker"])
    # A lost worker takes its last counts with it.
    if abs(counts.bytes - counted) > allowed and not report["lost_workers"]:
        raise CheckError(
            f"The kernel counted {counts.bytes:,} bytes and the ledger {counted:,}, over "
            f"{TOLERANCE:.0%} apart. Does the job use the network? --pcap shows what was sent."
        )
    rates = {host: link.rate for host, link in enumerate(network.links) if link.rate != config.rate}
    limit = None
    if config.rate or any(rates.values()):
        messages = [(row["sender"], row["receivers"], row["bytes"]) for row in report["traffic"]]
        if report["transport"] == "fanout":
            messages = [(sender, [to], size) for sender, each, size in messages for to in each]
        own = {host: rate for host, rate in rates.items() if rate}
        limit = link_limit(messages, network.topology, config.rate or math.inf, own)
    report["bytes"]["kernel"] = counts.bytes
    report["checks"].append("kernel count")
    report["lab"] = {
        "kind": config.lab,
        "topology": network.topology,
        "rate": config.rate,
        "loss": config.loss,
        "delay": config.delay,
        "kernel_packets": counts.packets,
        "kernel_over_ledger": counts.bytes / counted,
        "queue_drops": counts.drops,
        "queue_dropped_bytes": counts.dropped_bytes,
        "link_limit": limit,
        "over_limit": report["seconds"]["shuffle"] / limit if limit else None,
    }
