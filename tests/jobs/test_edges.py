"""Edge lists as they are published, against SciPy's ranks of the graph that they mean."""

import gzip

import numpy as np
import pytest

import references
from jobs.running import run
from netcdc.errors import InputError
from netcdc.jobs.builtin.edges import Edges
from netcdc.jobs.sources import open_files, stored

EDGES = [("1", "2"), ("2", "3"), ("3", "1"), ("1", "3"), ("3", "4")]
NAMED = [("ann", "bob"), ("bob", "cy"), ("cy", "ann"), ("ann", "cy"), ("cy", "di")]
BANNER = "%%MatrixMarket matrix coordinate"


def lines(form="{} {}", edges=EDGES):
    return "".join(form.format(*edge) + "\n" for edge in edges)


def both_ways(edges):
    return edges + [edge[::-1] for edge in edges]


def assert_graph(path, edges, lone=(), **options):
    ranks = references.read_table(run("pagerank", path, size=3, rounds=5, **options).parts, float)
    assert ranks == pytest.approx(references.pagerank(edges, 5, lone=lone), rel=1e-9)


def saved(tmp_path, text):
    (tmp_path / "graph").write_bytes(text.encode())
    return tmp_path / "graph"


@pytest.mark.parametrize(
    "text",
    [
        "# Directed graph (each unordered pair of nodes is saved once): a.txt\r\n"
        "# FromNodeId\tToNodeId\r\n" + lines("{}\t{}\r"),
        "% asym unweighted\n% 5 4 4\n" + lines("{} {} "),
        "% asym positive\n" + lines("{}\t{} 7 1200000000"),
        "// edges\n" + lines(),
        "source target\n" + lines(),
        "FromNodeId\tToNodeId\n" + lines("{}\t{}"),
        "My graph\n\nsource target\n" + lines(),
        "u v\n" + lines(),
        "node_1,node_2\n" + lines("{},{}"),
        "user;friend;weight\n" + lines("{};{};0,5"),
        "target,source\n" + lines("{1},{0}"),
        ",weight,Source,Target\n" + lines("9,8,{},{}"),
        "# weight source target\n" + lines("9 {} {}"),
        '"from","to"\n' + lines('"{}","{}"') + ",\n",
        lines("{},{},-10,1289241911.7"),
        lines("{},{},2020-01-01 10:00"),
        lines("{}, {}"),
        lines("{},{},"),
        lines("{} {} 0.5"),
        lines("{} {}\t3 # seen"),
        lines("{} {} {{'weight': 3}}"),
        lines("{}\t\t{}"),
        f"{BANNER} real general\n%\n4 4 5\n" + lines("{} {} 2.5"),
        f"{BANNER} pattern general\n" + "% note\n" * 300 + "4 4 5\n" + lines(),
    ],
    ids=lambda text: text[:24],
)
def test_one_graph_in_many_forms(tmp_path, text):
    assert_graph(saved(tmp_path, text), EDGES)


@pytest.mark.parametrize(
    ("header", "form", "names"),
    [
        ("source target\n", "{} {}", "{}"),
        ("", "{} {} 2", "{}"),
        ("", "{},{}", "{}"),
        ("", "{}\t{}", "{} van Dyk"),
        ("Source,Target,Type\n", '"{}","{}",Directed', "Dyk, {} #1"),
        ("SOURCE_SUBREDDIT\tTARGET_SUBREDDIT\tPOST\n", "{}\t{}\ta b,c", "{}"),
        ('"from"\t"to"\n', '"{}"\t"{}"', "{}"),
        ("", "{}\t{}", '"{}"_Lee'),
        ("", "{} {}", "{},0"),
        ("", "{}\t{}", "%C3%81{}"),
    ],
)
def test_names_that_are_words(tmp_path, header, form, names):
    edges = [tuple(map(names.format, edge)) for edge in NAMED]
    assert_graph(saved(tmp_path, header + lines(form, edges)), edges)


@pytest.mark.parametrize(
    "text", ["a b\nc d", "node1 node2\nnode3 node4", "start end\nend a", "hub 1\n1 2\n2 hub"]
)
def test_a_first_edge_is_not_taken_for_a_header(tmp_path, text):
    assert_graph(saved(tmp_path, text), [line.split() for line in text.split("\n")])


@pytest.mark.parametrize(
    "above", ["# Undirected graph: ../a.ungraph.txt\n# Nodes: 4 Edges: 5\n", "% sym unweighted\n"]
)
def test_an_undirected_graph_has_each_edge_both_ways(tmp_path, above):
    assert_graph(saved(tmp_path, above + lines("{}\t{}")), both_ways(EDGES))


@pytest.mark.parametrize(("kind", "edges"), [("Directed", NAMED), ("Undirected", both_ways(NAMED))])
def test_an_edge_table_of_gephi(tmp_path, kind, edges):
    text = "Source,Target,Type,Weight\n" + lines("{},{}," + kind + ",1", NAMED)
    assert_graph(saved(tmp_path, text), edges)


@pytest.mark.parametrize(("above", "first"), [("", "4 6"), ("", "1 5"), ("from to\n", "4 5")])
def test_a_first_edge_that_is_no_size_line(tmp_path, above, first):
    assert_graph(saved(tmp_path, f"{above}{first}\n{lines()}"), [tuple(first.split()), *EDGES])


def test_symmetrize(tmp_path):
    path = saved(tmp_path, f"{BANNER} pattern general\n5 5 5\n" + lines())
    assert_graph(path, both_ways(EDGES), ["5"], params={"symmetrize": "true"})


def test_the_sides_of_a_bipartite_graph_are_different_nodes(tmp_path):
    edges = [(f"left:{a}", f"right:{b}") for a, b in EDGES]
    assert_graph(saved(tmp_path, "% bip posweighted\n" + lines("{} {} 4")), both_ways(edges))


@pytest.mark.parametrize("symmetry", ["general", "symmetric", "skew-symmetric"])
def test_a_matrix_as_scipy_writes_it(tmp_path, symmetry):
    from scipy import io, sparse

    random = np.random.default_rng(0)
    matrix = sparse.coo_array((np.ones(20_000), random.integers(0, 30_000, (2, 20_000))))
    matrix.resize(30_000, 30_000)
    other = {"general": 0, "symmetric": 1, "skew-symmetric": -1}[symmetry] * matrix.T
    matrix = (matrix + other).tocoo()
    io.mmwrite(tmp_path / "graph.mtx", matrix, symmetry=symmetry)
    edges = (np.transpose(matrix.nonzero()) + 1).astype(str).tolist()
    assert_graph(tmp_path / "graph.mtx", edges, list(map(str, range(1, 30_001))))


def test_each_file_of_a_folder_has_its_own_form(tmp_path):
    (tmp_path / "a.csv.gz").write_bytes(gzip.compress(b"source,target\n" + b"1,2\n2,3\n"))
    (tmp_path / "out.b").write_text("% sym unweighted\n3 4\n")
    (tmp_path / "README.b").write_text("About it\n")
    (tmp_path / "ent.b.person.name").write_text("Ann Lee\nBob Ray\n")
    assert_graph(tmp_path, [("1", "2"), ("2", "3"), ("3", "4"), ("4", "3")])


def test_ignored_weights_are_mentioned(tmp_path, caplog):
    assert_graph(saved(tmp_path, lines("{} {} 5")), EDGES)
    assert "graph has weights" in caplog.text


@pytest.mark.parametrize(
    ("text", "line", "cause"),
    [
        ("My graph\n" + lines(), 1, "title or a header"),
        ("# About\nGraph 2024\nSecond title\n" + lines(), 2, "title or a header"),
        ("Links from here to there\n" + lines("{} {} 7 8 9"), 1, "title or a header"),
        ("time,a,b\n" + lines("7,{},{}"), 1, "title or a header"),
        ("My graph\n" + lines(edges=NAMED), 1, "title or a header"),
        ("Old friends\n\n" + lines(edges=NAMED), 1, "title or a header"),
        ("Old friends\n" + lines("{}\t{}", NAMED), 1, "title or a header"),
        ("Old friends\n" + lines("n{} n{}"), 1, "title or a header"),
        ("source target\ntarget sink\n", 1, "title or a header"),
        ("from,to,weight\n-,-,kg\n" + lines("{},{},5"), 2, "more of the header"),
        ("from\tto\n" + lines("{}\t{}", NAMED) + 'di\t"two\nmore lines"\n', 8, "quote"),
        (lines() + "Total 5\n", 6, "word where the other lines have numbers"),
        (2 * ("from,to\n" + lines("{},{}", NAMED)), 7, "repeats the header"),
        (lines() + "% sym\n" + lines(), 6, "another graph"),
        (lines() * 4000 + "7\n", 20_001, "no edge"),
        (lines() + "7 \n", 6, "no edge"),
        ("1 2 3\n2 3\n3 1 2 4\n", 2, "no edge"),
        (lines("{},{}") + "1,\n", 6, "lacks a name"),
        (lines("{},{}") + '1,"2\n', 6, "quote"),
        ("New York Boston\nNew York Paris\n", 1, "third word"),
        ("p sp 4 5\n" + lines("a {} {} 7"), 1, "DIMACS"),
        ("c Made by hand\np edge 4 5\n" + lines("e {} {}"), 2, "DIMACS"),
        (lines("({}, {})"), 1, "punctuation"),
        (lines("[{},{}]"), 1, "punctuation"),
        (lines("('{}', '{}', 7)", NAMED), 1, "punctuation"),
        (lines("{}: {}"), 1, "punctuation"),
        ("4 5\n" + lines(), 1, "numbers of nodes and edges"),
        ("# Sizes\n4 4 5\n" + lines("{} {} 7"), 2, "numbers of nodes and edges"),
        ("from,to,type\n" + lines("{},{},Directed") + "1,4,Undirected\n", 7, "other direction"),
        ("New York,Boston\n", 1, "can be split"),
        ("% sym dynamic\n1 2 +1 5\n1 2 -1 6\n", 1, "come and go"),
        ("%%MatrixMarket matrix array real general\n2 2\n1\n0\n0\n1\n", 1, "no list of entries"),
        (f"{BANNER} pattern general\n" + lines(), 2, "no size line"),
        (f"{BANNER} pattern general\n3 4 5\n" + lines(), 2, "not square"),
        (f"{BANNER} pattern general\n4 4 6\n" + lines(), 2, "5 follow"),
        (f"{BANNER} pattern general\n3 3 5\n" + lines(), 7, "outside the matrix"),
        (f"{BANNER} pattern general\n3 3 1\n0 1\n", 3, "outside the matrix"),
        (f"{BANNER} pattern general\n{10**12} {10**12} 0\n", 2, "limit"),
    ],
    ids=lambda value: str(value)[:20],
)
def test_a_refusal_names_the_file_and_the_line(tmp_path, text, line, cause):
    with pytest.raises(InputError, match=f"Line {line} of .*graph.*{cause}"):
        run("pagerank", saved(tmp_path, text))


@pytest.mark.parametrize("chunk", [1, 7, 100])
@pytest.mark.parametrize("end", ["\n", "\r\n", "\r"])
def test_edges_and_line_numbers_do_not_depend_on_the_pieces(tmp_path, monkeypatch, chunk, end):
    monkeypatch.setattr(stored, "CHUNK", chunk)
    edges = [f"{node} {node + 1}" for node in range(300)]
    text = end.join(["# A chain", "", "source target", *edges])
    source = open_files(Edges(), [str(saved(tmp_path, text))])
    assert source.read(0, 1).tobytes().decode().splitlines() == edges
    with pytest.raises(InputError, match=r"Line 304 of .*, 'alone', is no edge"):
        open_files(Edges(), [str(saved(tmp_path, f"{text}{end}alone{end}1 2"))])
