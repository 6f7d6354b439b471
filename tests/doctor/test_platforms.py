"""Hosts that round floats differently are named, by the doctor and when replicas disagree."""

import json
import os
from contextlib import contextmanager

import numpy as np
import pytest

import netcdc
from harness import TOKEN, WITH_TOKEN, cli, free_address, started


@contextmanager
def unlike_workers(folder):
    """Gives an address at which two workers wait, and the words that tell them apart."""
    (folder / "sitecustomize.py").write_text("import numpy\nnumpy.__version__ = '2.2.99'\n")
    features = np.show_config(mode="dicts")["SIMD Extensions"].get("found", [])
    other = {"PYTHONPATH": str(folder), "NPY_DISABLE_CPU_FEATURES": " ".join(features)}
    address = free_address()
    with started("worker", address), started("worker", address, env=WITH_TOKEN | other):
        yield address, ["2.2.99 on worker", f"{np.__version__} on worker", *features]


def test_replicas_that_disagree(tmp_path, monkeypatch):
    monkeypatch.setenv("NETCDC_TOKEN", TOKEN)
    job = {"mapper": lambda line: [(line, os.getpid())], "reducer": lambda key, values: []}
    with (
        unlike_workers(tmp_path) as (address, words),
        pytest.raises(netcdc.CheckError) as failure,
    ):
        netcdc.run(job, input=__file__, workers=2, replicas=2, listen=address)
    assert all(word in str(failure.value) for word in words)


def test_the_doctor(tmp_path):
    with unlike_workers(tmp_path) as (address, words):
        done = cli("doctor", "--json", "--listen", address, "--workers", 2, env=WITH_TOKEN)
    (finding,) = [f for f in json.loads(done.stdout)["findings"] if f["check"] == "platforms"]
    assert finding["status"] == "warning"
    assert all(word in finding["detail"] for word in words)
