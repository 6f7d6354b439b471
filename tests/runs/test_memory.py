"""Memory follows --memory, whatever a job makes of its input. benchmarks/memory.py goes further."""

import functools
import sys

import pytest

import expanding

MEMORY = 64 << 20
OPTIONS = {"workers": 2, "scheme": "classic", "memory": MEMORY}


@functools.cache
def idle():
    return expanding.peaks("wide", 0, OPTIONS)


@pytest.mark.skipif(sys.platform != "linux", reason="It reads /proc.")
@pytest.mark.parametrize(
    ("case", "count", "options"),
    [
        ("wide", 400, {"verify": "full"}),
        ("word pairs", 200, {}),
        ("hot key", 300, {}),
        ("one line", 400, {}),
        ("wide reducer", 300, {"scheme": "li", "workers": 3, "replicas": 2, "reducers": 1}),
        ("block", 25_000, {}),
    ],
)
def test_the_peak_is_near_the_budget(case, count, options):
    peak = expanding.peaks(case, count, OPTIONS | options)
    assert peak.worker - idle().worker < 1.25 * MEMORY
    assert peak.coordinator - idle().coordinator < 1.25 * MEMORY
