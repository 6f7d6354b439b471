"""How close runs come to their links' limits, and what bad conditions cost.

python benchmarks/at_the_limit.py [--repeats 3]
    [limits] [baselines] [conditions] [fairness] [losses]

Each figure is a median. Unless a row says otherwise, `pg:2,2` sorts 100 MB at 100 Mbit/s.
"""

import argparse
import subprocess
import time
from functools import partial

from common import SEED, check_parts, coded_bytes, heading, median_run, row, sort
from faults import strike
from harness import run_in_lab
from netcdc.config import TOPOLOGIES

# The highest rate on each topology is where the coded traffic in all nears 1.5 Gbit/s.
RATES = {
    "pg:2,2": {"shared": 1000, "uplink": 200, "switched": 800},
    "pg:2,3": {"shared": 1000, "uplink": None, "switched": 650},
}
CONDITIONS = {
    "30 kB queue": {"queue": "30kB"},
    "25 ms each way": {"delay": "25ms"},
    "208 KiB socket buffers, 1 Gbit/s": {"socket_buffer": 212_992, "rate": "1G"},
    "1% loss": {"loss": "1%"},
    "5% loss": {"loss": "5%"},
    "30% loss, 10 MB": {"loss": "30%", "count": 100_000},
}


def timed(repeats, **options):
    run = partial(sort, **{"rate": "100mbit"} | options)
    return median_run(run, repeats, lambda report: report["lab"]["over_limit"])


def over_limit(repeats, **options):
    return f"{timed(repeats, **options)['lab']['over_limit']:.2f}"


def limits(repeats):
    heading(
        "Workers",
        "Topology",
        "10 Mbit/s, 30 MB",
        "100 Mbit/s",
        "Highest rate",
        "Highest, `--staged`",
    )
    for design, highest in RATES.items():
        for topology, top in highest.items():
            run = partial(over_limit, design=design, topology=topology)
            row(
                {"pg:2,2": 7, "pg:2,3": 13}[design], f"`{topology}`",
                run(1, rate="10mbit", count=300_000), run(repeats),
                f"{run(repeats, rate=f'{top}mbit')} at {top} Mbit/s" if top else "",
                run(repeats, rate=f"{top or 100}mbit", staged=True),
            )  # fmt: skip


def baselines(repeats):
    heading("Scheme", *(f"`{topology}`" for topology in TOPOLOGIES))
    for scheme in ("uncoded-multicast", "uncoded-unicast", "classic", "li"):
        sizes = {"workers": 7, "replicas": 3} if scheme == "li" else {}
        run = partial(over_limit, scheme=scheme, **sizes)
        row(f"`{scheme}`", *(run(1 if t == "shared" else repeats, topology=t) for t in TOPOLOGIES))


def conditions(repeats):
    heading("`shared`, with", "Time / lossless limit", "Repair")
    for name, options in CONDITIONS.items():
        report = timed(repeats, **options)
        repair = report["bytes"]["shuffle"]["repair"] / coded_bytes(report)
        row(name, f"{report['lab']['over_limit']:.2f}", f"{repair:.1%}")


def fairness(_repeats):
    """A TCP flow from worker 0 to worker 1, which starts first and runs through the shuffle."""
    heading("TCP's share over its fair one", "`shared`", "`uplink`", "`switched`")
    flows = {"shared": 8, "uplink": 2, "switched": 7}  # On the link that they contend for.
    for algorithm in ("cubic", "bbr"):
        shares = []
        for topology, count in {"shared": 15, "uplink": 50, "switched": 25}.items():
            started = {}

            def compete(lab, algorithm=algorithm):
                lab.spawn(1, ["iperf3", "-s", "-1"], stdout=subprocess.DEVNULL)
                time.sleep(0.3)
                client = ["iperf3", "-c", lab.address(1), "-C", algorithm, "-t", "60"]
                lab.spawn(0, client, stdout=subprocess.DEVNULL)

            def measure(lab, _workers, started=started):
                def acknowledged():
                    listing = lab.run(0, ["ss", "-tin", "dport", "5201"]).split()
                    return sum(int(w.partition(":")[2]) for w in listing if "bytes_acked:" in w)

                first, began = acknowledged(), time.monotonic()
                time.sleep(2)
                started["rate"] = (acknowledged() - first) * 8 / (time.monotonic() - began)

            options = {"topology": topology, "rate": "100mbit", "records": count * 10**5}
            run_in_lab("terasort", before=compete, fault=measure, after=0.5, **options)
            shares.append(f"{started['rate'] * 1514 / 1448 / (1e8 / flows[topology]):.2f}")
        row(algorithm, *shares)


def losses(repeats):
    heading("SIGKILL in mid-shuffle", "Kernel's bytes / undisturbed", "Time / undisturbed")
    undisturbed = timed(repeats)
    for victims in ([3], [0, 1]):

        def run(victims=victims):
            report = run_in_lab(
                "terasort", records=10**6, seed=SEED, rate="100mbit",
                fault=strike("kill", victims), after=1.8,
            )  # fmt: skip
            check_parts(10**6, report["parts"])
            assert report["lost_workers"] == victims
            return report

        report = median_run(run, repeats, lambda report: report["seconds"]["job"])
        row(
            f"{len(victims)} of 7 workers",
            f"{report['bytes']['kernel'] / undisturbed['bytes']['kernel']:.2f}",
            f"{report['seconds']['job'] / undisturbed['seconds']['job']:.2f}",
        )


if __name__ == "__main__":
    parts = {part.__name__: part for part in (limits, baselines, conditions, fairness, losses)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("parts", nargs="*", default=list(parts))
    arguments = parser.parse_args()
    for name in arguments.parts:
        parts[name](arguments.repeats)
