"""The peak memory of jobs whose maps expand, above that of a run with no input, over --memory.

Each case runs as a program of its own, so that its coordinator's peak can be told. A case needs
disk for its whole shuffle, once for each reducer: 10 GB for `wide` at --scale 10.

    python benchmarks/memory.py [CASE ...] [--scale 1 10] [--options '{"workers": 7}']
"""

import argparse
import json
import sys
from pathlib import Path

sys.path.append(str(Path(__file__).resolve().parent.parent / "tests"))

import expanding

# Each case's records, and its --memory in MiB.
SIZES = {
    "wide": (2000, 64),
    "word pairs": (1500, 1024),
    "hot key": (2000, 64),
    "one line": (2000, 64),
    "wide reducer": (1000, 64),
    "block": (50_000, 64),
}


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("cases", nargs="*", default=list(SIZES))
    parser.add_argument("--scale", type=int, nargs="+", default=[1, 10])
    parser.add_argument("--options", type=json.loads, default={"workers": 2, "scheme": "classic"})
    arguments = parser.parse_args()
    print("| Case | Records | `--memory` | Worker | Coordinator | Seconds |\n" + "|---" * 6 + "|")
    for case in arguments.cases:
        records, memory = SIZES[case]
        options = arguments.options | {"memory": memory << 20}
        idle = expanding.peaks(case, 0, options)
        for scale in arguments.scale:
            peak = expanding.peaks(case, records * scale, options)
            worker, coordinator = ((peak[n] - idle[n]) / (memory << 20) for n in (0, 1))
            print(
                f"| {case} | {records * scale:,} | {memory} MiB | {worker:.2f} | "
                f"{coordinator:.2f} | {peak.seconds:.0f} |",
                flush=True,
            )


if __name__ == "__main__":
    main()
