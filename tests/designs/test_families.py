from collections import Counter
from itertools import combinations, product
from math import comb

import pytest

from netcdc.designs.analysis import classify, find_groups
from netcdc.designs.catalogue import build_design, catalogue, designs_for
from netcdc.designs.cyclic import best_base
from netcdc.errors import InputError
from netcdc.fields import Field
from netcdc.schemes import NoSuchScheme


@pytest.mark.parametrize("order", [2, 3, 4, 8, 9, 16, 25, 27])
def test_fields_are_fields(order):
    field, elements = Field(order), range(order)
    add, times = field.add, field.multiply
    for a, b, c in product(elements, repeat=3):
        assert times(a, add(b, c)) == add(times(a, b), times(a, c))
    assert all(times(field.divide(a, b), b) == a for a in elements for b in elements[1:])


def is_small(entry):
    workers, _, block_size, strength, *_ = entry.shape
    return workers <= 140 and workers * comb(block_size, strength) <= 30_000


@pytest.mark.parametrize("family", sorted({entry.family for entry in catalogue()}))
def test_every_small_member_meets_its_definition(family):
    entries = [e for e in catalogue() if e.family == family and (is_small(e) or family == "witt")]
    assert entries
    for entry in entries:
        workers, points, block_size, t, multiplicity, group_size = entry.shape
        design = build_design(entry.name)
        assert (len(design.blocks), design.points) == (workers, points), entry.name
        assert {len(set(block)) for block in design.blocks} == {block_size}, entry.name
        groups = find_groups(design)
        group_of = {point: at for at, group in enumerate(groups) for point in group}
        assert {len(group) for group in groups} == {group_size}, entry.name
        assert all(len({group_of[x] for x in block}) == block_size for block in design.blocks)
        counts = Counter(subset for block in design.blocks for subset in combinations(block, t))
        assert len(counts) == comb(len(groups), t) * group_size**t, entry.name
        assert set(counts.values()) == {multiplicity}, entry.name
        assert classify(design) == entry.shape, entry.name


@pytest.mark.parametrize(
    ("name", "kind", "workers"),
    [
        ("pg:2,4", "symmetric 2-(21,5,1) design", 21),
        ("pg:2,9", "symmetric 2-(91,10,1) design", 91),
        ("ag:4,2", "3-(16,8,3) design", 30),
        ("paley:27", "symmetric 2-(27,13,6) design", 27),
        ("sqs:20", "3-(20,4,1) design", 285),
        ("inversive:4", "3-(17,5,1) design", 68),
        ("witt:12", "5-(12,6,1) design", 132),
        ("witt:23", "4-(23,7,1) design", 253),
        ("td:3,6,4", "3-(6,4,6,1) GDD", 64),
        ("td:2,3,6", "2-(3,6,3,1) GDD", 36),
        ("punctured:pg:2,3", "2-(4,3,4,1) GDD", 9),
        ("cyclic:13:0,1,3,9", "symmetric 2-(13,4,1) design", 13),
        (" PG: 2, 2 ", "symmetric 2-(7,3,1) design", 7),
    ],
)
def test_well_known_designs(name, kind, workers):
    shape = classify(build_design(name))
    assert (str(shape), shape.workers) == (kind, workers)


def test_designs_for_a_worker_count():
    assert {"ag:3,2", "sqs:8"} <= {entry.name for entry in designs_for(14)}


@pytest.mark.parametrize(
    ("name", "error", "message"),
    [
        ("pg:2,6", NoSuchScheme, r"prime power\. Nearest: pg:2,7 \(57 workers\), pg:2,5"),
        ("sts:11", NoSuchScheme, "1 or 3 mod 6.*sts:13.*sts:9"),
        ("td:2,5,3", NoSuchScheme, "Nearest: td:2,4,3"),
        ("pg:1000,1009", NoSuchScheme, "over 10.18 workers; the limit is 1,024"),
        ("complete:40,20", NoSuchScheme, "limit is 1,024"),
        ("witt:0", NoSuchScheme, "11, 12, 22"),
        ("punctured:pg:3,2", NoSuchScheme, "λ = 1"),
        ("pg:2", InputError, "pg:D,Q"),
        ("pg(2,2)", InputError, "pg:D,Q"),
        ("cyclic:7:0,7", InputError, "distinct"),
        ("pailey:7", InputError, "Did you mean 'paley'"),
        ("nowhere.yaml", InputError, "Cannot read the design"),
    ],
)
def test_no_such_design(name, error, message):
    with pytest.raises(error, match=message):
        build_design(name)


@pytest.mark.parametrize(("modulus", "size"), [(7, 3), (16, 4), (20, 5), (22, 5), (14, 6)])
def test_the_base_block_search_finds_the_most_differences(modulus, size):
    def count(block):
        return len({(a - b) % modulus for a in block for b in block})

    every = ((0, *rest) for rest in combinations(range(1, modulus), size - 1))
    assert count(best_base(modulus, size)) == max(map(count, every))
