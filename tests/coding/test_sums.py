import random

import numpy as np
import pytest

from netcdc.coding import encode, solve
from netcdc.coding.sums import STRIDE
from netcdc.fields import INVERSE, TIMES
from netcdc.plans.plan import Term, Transmission
from netcdc.plans.systems import compile_systems
from netcdc.schemes import build_plan
from plans.brute import random_plan, times, undecodable


def reader(ivs, allowed):
    def known(part):
        assert part.file in allowed
        iv = ivs[part.function, part.file]
        return np.frombuffer(iv[slice(*part.span(len(iv)))], np.uint8)

    return known


def shuffle(plan, rng, lengths):
    """Runs the plan on random IVs, checks what is decoded, and returns what is left missing."""
    pairs = [(q, n) for q in range(len(plan.functions)) for n in range(len(plan.files))]
    ivs = {pair: rng.randbytes(rng.choice(lengths)) for pair in pairs}
    holds = [{n for n, held in enumerate(plan.files) if k in held} for k in range(plan.workers)]
    sums = []
    for sent in plan.transmissions:
        known = reader(ivs, holds[sent.sender])
        sums.append(np.full(max(len(known(term.symbol)) for term in sent.terms), 0xAA, np.uint8))
        encode(sent.terms, known, sums[-1])

    missing, truth = set(), reader(ivs, range(len(plan.files)))
    for worker, files in enumerate(holds):
        functions = [q for q, reducers in enumerate(plan.functions) if worker in reducers]
        heard = [at for at, sent in enumerate(plan.transmissions) if worker in sent.receivers]
        systems = compile_systems([plan.transmissions[at] for at in heard], files, functions)
        inputs = [index for system in systems for index in system.inputs]
        assert len(inputs) == len(set(inputs))
        got = {(q, n): [] for q in functions for n in range(len(plan.files)) if n not in files}
        for system in systems:
            received = [sums[heard[index]].copy() for index in system.inputs]
            outputs = solve(system, received, reader(ivs, files))
            for part, output in zip(system.outputs, outputs, strict=True):
                assert bytes(output[: len(truth(part))]) == bytes(truth(part))
                assert part not in got[part[:2]]
                got[part[:2]].append(part)
        missing |= {(worker, *iv) for iv, ps in got.items() if not ps or len(ps) < ps[0].parts}
    return missing


def test_random_plans_decode_exactly_what_brute_force_says_they_can():
    rng = random.Random(4)
    for _ in range(300):
        plan = random_plan(rng)
        assert shuffle(plan, rng, [0, 0, 1, 2, 3, 17, 64]) == undecodable(plan)


@pytest.mark.parametrize("scheme", ["design", "design-tight", "subsets", "subsets-swapped"])
def test_schemes_decode_on_random_placements_and_lengths(tmp_path, scheme):
    rng = random.Random(5)
    for _ in range(40):
        points = rng.randint(3, 8)
        blocks = [rng.sample(range(points), rng.randint(1, 3)) for _ in range(rng.randint(1, 9))]
        (tmp_path / "d.json").write_text(str([[0, 1, 2], *blocks]))
        strength = 3 if scheme.startswith("subsets") else None
        plan = build_plan(design=tmp_path / "d.json", scheme=scheme, strength=strength)
        assert not shuffle(plan, rng, range(20))


@pytest.mark.parametrize(
    "options",
    [
        {"scheme": "li", "workers": 6, "replicas": 3},
        {"scheme": "hypercube", "workers": 6, "replicas": 3},
        {"scheme": "pda", "workers": 9, "replicas": 3, "reducers": 2},
        {"scheme": "symmetric", "design": "pg:3,2"},
        {"scheme": "design-tight", "design": "pg:3,2"},
        {"scheme": "greedy", "workers": 11, "replicas": 4, "reducers": 2},
    ],
    ids=lambda options: options["scheme"],
)
def test_schemes_decode_ivs_of_unequal_lengths(options):
    assert not shuffle(build_plan(**options), random.Random(6), [0, 1, 7, 100, 101])


def test_buffers_longer_than_a_stride_decode():
    plan = build_plan(scheme="hypercube", workers=4, replicas=2)
    assert not shuffle(plan, random.Random(7), [3 * STRIDE, 7 * STRIDE + 5, 10])


def test_a_sum_is_the_field_arithmetic_of_its_zero_extended_terms():
    ivs = {(0, 0): b"\x01\x80", (0, 1): b"\xff\x02\x03"}
    out = np.empty(3, np.uint8)
    encode([Term(0, 0, coefficient=2), Term(0, 1, coefficient=7)], reader(ivs, [0, 1]), out)
    assert list(out) == [2 ^ times(7, 255), 0x1D ^ 14, 9]


def test_one_xor_decodes_in_place():
    [system] = compile_systems([Transmission(0, (1,), (Term(0, 0), Term(1, 1)))], [1], [0])
    received = np.array([3, 5], np.uint8)
    [output] = solve(system, [received], reader({(1, 1): b"\x01"}, [1]))
    assert output is received
    assert list(output) == [2, 5]


def test_tables_match_shift_and_add():
    assert all(TIMES[a][b] == times(a, b) for a in range(256) for b in range(256))
    assert all(times(a, INVERSE[a]) == 1 for a in range(1, 256))
