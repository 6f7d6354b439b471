from pathlib import Path

import numpy as np
import pytest
from scipy.sparse.csgraph import connected_components

import references
from jobs.running import run
from netcdc.errors import JobError
from references import read_pairs, read_table

CONFIGS = Path(__file__).parents[2] / "configs"


def test_inverted_index(tmp_path):
    (tmp_path / "in").write_text("one\tThe cat, the hat\ntwo\tA cat\n")
    result = run(CONFIGS / "inverted_index.py", tmp_path / "in", params={"shortest": "2"})
    assert dict(read_pairs(result.parts)) == {"the": ["one"], "cat": ["one", "two"], "hat": ["one"]}


def test_inverted_index_refuses_a_line_that_it_would_drop(tmp_path):
    (tmp_path / "in").write_text("\none,The cat\n")
    with pytest.raises(JobError, match=r"(?s)needs a tab.*'one,The cat'"):
        run(CONFIGS / "inverted_index.py", tmp_path / "in")


def test_join(tmp_path):
    (tmp_path / "customers.csv").write_text('customer,address\n1,"Mill Lane\nLeeds"\n2,York\n')
    (tmp_path / "orders.csv").write_text("order,customer\na,1\nb,1\nc,3\n")
    assert sorted(read_pairs(run(CONFIGS / "join.py", tmp_path).parts), key=str) == [
        ("1", {"address": "Mill Lane\nLeeds", "customer": "1", "order": order}) for order in "ab"
    ]


def test_components(tmp_path):
    edges = np.random.default_rng(0).integers(0, 400, (250, 2)).astype(str).tolist()
    names, matrix = references.adjacency(edges)
    count, labels = connected_components(matrix, directed=False)
    least = [names[np.argmax(labels == label)] for label in range(count)]
    result = run(CONFIGS / "components.py", references.write_edges(tmp_path / "in", edges))
    assert count > 10
    assert sorted(read_pairs(result.parts)) == [
        (name, least[label]) for name, label in zip(names, labels, strict=True)
    ]


def test_histogram(tmp_path):
    np.array([5, 60_000, 5], "<u2").tofile(tmp_path / "in")
    result = run(CONFIGS / "histogram.py", tmp_path / "in")
    assert read_table(result.parts, int) == {"5": 2, "60000": 1}
