"""Encoding and decoding speed on one core, in GB/s of terms, beside a plain copy of the same bytes.

python benchmarks/coding.py
"""

import time
from functools import partial

import numpy as np

from netcdc.coding import encode, solve
from netcdc.plans.systems import compile_systems
from netcdc.schemes import build_plan

SIZE = 100_000_000
CASES = {
    "design, pg:2,2 (XOR)": {"design": "pg:2,2"},
    "li, K=7, r=s=3": {"scheme": "li", "workers": 7, "replicas": 3},
    "design-tight, pg:3,2": {"scheme": "design-tight", "design": "pg:3,2"},
    "hypercube, K=6, r=3 (dense)": {"scheme": "hypercube", "workers": 6, "replicas": 3},
}


def cpu_seconds(calls):
    start = time.process_time()
    results = [call() for call in calls]
    return time.process_time() - start, results


def measure(plan):
    """All of the plan's encoding, and the decoding of worker 0."""
    shape = (len(plan.functions), len(plan.files))
    ivs = np.random.default_rng(0).integers(0, 256, (*shape, SIZE // np.prod(shape)), np.uint8)

    def known(part):
        return ivs[part.function, part.file, slice(*part.span(ivs.shape[2]))]

    def term_bytes(transmissions):
        return sum(len(known(term.symbol)) for sent in transmissions for term in sent.terms)

    sums = [
        np.ones(max(len(known(term.symbol)) for term in sent.terms), np.uint8)
        for sent in plan.transmissions
    ]
    pairs = list(zip(plan.transmissions, sums, strict=True))
    copies = [
        partial(np.copyto, out[: len(known(term.symbol))], known(term.symbol))
        for sent, out in pairs
        for term in sent.terms
    ]
    copying, _ = cpu_seconds(copies)
    encoding, _ = cpu_seconds([partial(encode, sent.terms, known, out) for sent, out in pairs])

    heard, received = zip(*(pair for pair in pairs if 0 in pair[0].receivers), strict=True)
    systems = compile_systems(heard, plan.files_of(0), plan.functions_of(0))
    decoding, solved = cpu_seconds(
        [partial(solve, system, [received[i] for i in system.inputs], known) for system in systems]
    )
    for system, outputs in zip(systems, solved, strict=True):
        for part, output in zip(system.outputs, outputs, strict=True):
            assert np.array_equal(output[: len(known(part))], known(part))
    sent_bytes = term_bytes(plan.transmissions)
    return sent_bytes / encoding, term_bytes(heard) / decoding, sent_bytes / copying


if __name__ == "__main__":
    print(f"{'GB/s of terms':28} {'encode':>7} {'decode':>7} {'copy':>7}  encode/copy  decode/copy")
    for name, options in CASES.items():
        encoded, decoded, copied = (rate / 1e9 for rate in measure(build_plan(**options)))
        ratios = f"{encoded / copied:11.2f}  {decoded / copied:11.2f}"
        print(f"{name:28} {encoded:7.2f} {decoded:7.2f} {copied:7.2f}  {ratios}")
