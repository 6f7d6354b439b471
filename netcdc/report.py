"""The run report and a sweep's index: their schema, and their file.

Both are plain dicts. mypy holds their writers and readers to the types below, and
`sweeps.reading` holds stored files to them. docs/reference.md says what each key means.

Stored reports must stay readable, so a key that is added to a format is `NotRequired`.
"""

import json
import os
from contextlib import suppress
from pathlib import Path
from typing import Annotated, Any, NotRequired, TypedDict

from msgspec import Meta

from netcdc.errors import InputError

FORMAT = "netcdc-report/1"
INDEX_FORMAT = "netcdc-sweep/1"

# The bounds keep out NaN, and whatever is too large to compute with or to draw.
Count = Annotated[int, Meta(ge=0, le=2**63 - 1)]
Amount = Annotated[float, Meta(ge=0, lt=1e30)]
Seconds = Annotated[float, Meta(gt=-1e30, lt=1e30)]  # Between two clocks, it can be negative.
FractionText = Annotated[str, Meta(pattern=r"^\d{1,200}(/[1-9]\d{0,200})?$")]


class Loads(TypedDict):
    planned: FractionText
    lower_bound: FractionText
    coded: Amount
    wire: Amount
    uncoded_multicast: FractionText
    uncoded_unicast: FractionText


class ShuffleBytes(TypedDict):
    payload: Count
    padding: Count
    copies: Count
    framing: Count
    repair: Count
    feedback: Count
    headers: Count
    wire: Count  # The sum of the others.


class ByteCounts(TypedDict):
    input: Count
    intermediate: Count
    shuffle: ShuffleBytes
    placement: Count
    output: Count
    control: Count
    kernel: Count | None  # Only a lab has it.


class PhaseSeconds(TypedDict):
    start: Seconds
    placement: Seconds
    map: Seconds
    shuffle: Seconds
    reduce: Seconds
    output: Seconds
    job: Seconds
    total: Seconds


class StageSeconds(TypedDict):
    plan: Seconds
    map: Seconds
    encode: Seconds
    shuffle: Seconds
    decode: Seconds
    reduce: Seconds


class InputFilesRow(TypedDict):
    workers: list[Count]
    files: Count
    bytes: Count


class DatasetFacts(TypedDict):
    id: str
    folder: str | None  # None if it lasts only as long as its cluster.
    restored_slices: Count


class TcpPair(TypedDict):
    sender: Count
    receiver: Count
    reason: str


class NetworkFacts(TypedDict):
    mtu: Count
    groups: Count
    mtu_reason: NotRequired[str | None]
    tcp_headers_counted: bool
    rejected_datagrams: Count
    rejected_connections: Count
    over_tcp: list[TcpPair]


class LabFacts(TypedDict):
    kind: str
    topology: str
    rate: Count | None
    loss: Amount
    delay: Amount
    kernel_packets: Count
    kernel_over_ledger: Amount
    queue_drops: Count
    queue_dropped_bytes: Count
    link_limit: Amount | None
    over_limit: Amount | None


class PlacementFacts(TypedDict):
    replicas: FractionText
    reducers: FractionText
    files: list[list[Count]]
    functions: list[list[Count]]


class TrafficRow(TypedDict):
    sender: Count
    receivers: list[Count]
    bytes: Count


class PartRow(TypedDict):
    bytes: Count
    digest: str


class RoundRow(TypedDict):
    name: str
    intermediate: int
    payload: int
    padding: int
    coded_load: Amount
    placement: int
    seconds: Seconds


class PhaseSpan(TypedDict):
    start: Seconds
    end: Seconds
    busy: Seconds


class WorkerFacts(TypedDict, total=False):
    """What a worker tells of itself when a job ends. One that was lost tells nothing."""

    groups: int
    buffer: int
    gso: bool
    rejected_datagrams: int
    rejected_connections: int
    spilled: int
    peak_resident: int


class WorkerRow(WorkerFacts):
    worker: Count
    machine: str
    address: str
    pid: int
    platform: NotRequired[dict[str, str]]
    lost: str | None  # Why.
    shuffle: ShuffleBytes
    phases: dict[str, PhaseSpan]


class SharedCost(TypedDict):
    """Measured once, and part of the figures of every run that shared it."""

    seconds: Seconds
    placement: Count
    control: Count
    kernel: Count | None


class SharedFacts(TypedDict):
    workers: SharedCost
    input: SharedCost | None


class Report(TypedDict):
    format: str
    job: str
    scheme: str
    design: str | None
    transport: str
    workers: Annotated[int, Meta(ge=1)]
    rounds: Count
    verified: bool
    lost_workers: list[Count]
    load: Loads
    bytes: ByteCounts
    seconds: PhaseSeconds
    stages: StageSeconds | None
    scheme_reason: str
    transport_reason: str
    checks: list[str]
    waves: Count
    input_files: NotRequired[list[InputFilesRow]]
    dataset: NotRequired[DatasetFacts | None]
    shared: NotRequired[SharedFacts]  # Only in a sweep.
    restarted: bool
    network: NetworkFacts
    lab: LabFacts | None
    placement: PlacementFacts
    traffic: list[TrafficRow]
    parts: list[PartRow]
    per_round: list[RoundRow]
    per_worker: list[WorkerRow]
    settings: dict[str, Any]  # The options as they were given.
    seed: int
    date: str
    versions: dict[str, str]


class IndexEntry(TypedDict):
    point: str
    repeat: Count
    status: str
    label: str
    message: str | None
    report: str | None  # Its file, from the sweep's folder.


class SweepIndex(TypedDict):
    format: str
    runs: list[IndexEntry]


def write_report(report: Report | SweepIndex, path: str | os.PathLike[str]) -> None:
    """Write it whole or not at all."""
    path = Path(path)
    partial = path.with_name(f".{path.name}.{os.getpid()}")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        text = json.dumps(report, indent=1) + "\n"
        if (path.exists() and not path.is_file()) or path.is_symlink():  # Such as /dev/stdout.
            path.write_text(text)
        else:
            partial.write_text(text)
            partial.replace(path)
    except OSError as error:
        with suppress(OSError):
            partial.unlink()
        raise InputError(f"Cannot write the report {path}: {error.strerror}.") from None


def check_writable(path: str) -> None:
    """Find out before a run, and not after it, that its report has nowhere to go."""
    nearest = next(p for p in (Path(path).absolute(), *Path(path).absolute().parents) if p.exists())
    if Path(path).is_dir():
        raise InputError(f"The report {path} is a folder. Name a file.")
    if not os.access(nearest, os.W_OK) or not (Path(path).exists() or nearest.is_dir()):
        raise InputError(f"Cannot write the report {path}. Choose a folder that you can write to.")


def wire_total(report: Report) -> int:
    """Every byte that the ledger counted: the figure to hold against the kernel's."""
    counts = report["bytes"]
    return counts["shuffle"]["wire"] + counts["placement"] + counts["output"] + counts["control"]
