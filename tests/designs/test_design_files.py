import pytest

from netcdc.designs.analysis import describe
from netcdc.designs.catalogue import build_design
from netcdc.errors import InputError


def read(tmp_path, name, text):
    (tmp_path / name).write_bytes(text.encode())
    return build_design(str(tmp_path / name))


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("d.yaml", "blocks:\n  - [1, 2]\n  - [2, 10]\n  - [1, 10]\n"),
        ("d.yaml", "Blocks:\n\tB1: {1, 2}\n\tB2: 2 10\n\tB3: [01, '10']\n"),
        ("d.json", '{"blocks": [[1, 2], [2, 10], [1, 10.0]]}'),
        ("d.json", "[[1, 2], [2, 10], [1, 10]]"),
        ("d", "blocks: [[1, 2], [2, 10], [1, 10]]"),
        ("d.txt", "\ufeff# a triangle\r\n1 2\r\n\r\n2\t10  # second\r\n10 1"),
        ("d.csv", '1;2;\n"2";"10";\n;;\n1;10;\n'),
        ("d.txt", "B1 = {1,2}\nB2 = {2,10}\nB3: 1, 10\n"),
        ("d.txt", "1.00e+00 2.00e+00\n2 1.00e+01\n1E+00 10\n"),
        ("d.txt", "{1,2} {2,10}, {1,10}"),
        ("d.txt", "B = {{1,2},\n {2,10}, {1,10}}"),
        ("d.txt", "B1:1 2\nB2:2 10\nB3:1 10"),
        ("d.txt", "host:1 host:2\nhost:2 host:3\nhost:1 host:3"),
        ("d.yaml", "blocks: [[no, yes], [yes, null], [no, null]]"),
    ],
)
def test_ways_to_write_a_triangle(tmp_path, name, text):
    assert read(tmp_path, name, text).blocks == ((0, 1), (1, 2), (0, 2))


@pytest.mark.parametrize(
    ("text", "kind"),
    [
        ("a c e\na d f\nb d e\nb c f", "2-(3,2,3,1) GDD (t = 2, λ = 1, 3 groups of 2)"),
        ("1 2 3\n1 2 4\n1 3 4\n2 3 4", "3-(4,3,1) design"),
        ("1 2\n1 2\n2 3\n2 3\n1 3\n1 3", "2-(3,2,2) design"),
        ("1 2 3\n3 4\n4 1", "neither a t-design nor a GDD (4 points, 3 blocks of 2 to 3"),
    ],
)
def test_a_file_is_told_what_it_is(tmp_path, text, kind):
    assert kind in describe(read(tmp_path, "d.txt", text))


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("d.txt", "", "no blocks"),
        ("d.csv", "1,2,3\n1,2,NaN\n", "line 2 has 'NaN' among numbers"),
        ("d.csv", "1,2,3\n#N/A,2,3\n", "line 2 has '#N/A' among numbers"),
        ("d.txt", "1 2\n2 2\n", "line 2 has the point '2' twice"),
        ("d.csv", "first,second\n1,2\n2,3\n", "line 1 .* looks like a heading"),
        ("d.txt", "Triangle (3,2,1)\n1 2\n2 3\n1 3", "Line 1 has 'Triangle' outside its brackets"),
        ("d.txt", "[[1, 2], [2,\n3], [1, 3]]", "Line 1 has '2' outside its brackets"),
        ("d.txt", "v = 3\n1 2\n2 3\n1 3", "Line 1 is named 'v' but line 2 has no name"),
        ("d.txt", "1 2\n" * 2000, "limit is 1,024"),
        ("d.txt", "1 " * 2000, "1,025 or more points"),
        ("d.yaml", "blocks: [[1, 2], []]", "block number 2 is empty"),
        ("d.yaml", "blocks: [[1, [2]]]", "flat list"),
        ("d.yaml", "block: [[1, 2]]", "Did you mean 'blocks'"),
        ("d.yaml", "{blocks: [[1, 2]], groups: [[1, 2]]}", "both '1' and '2'"),
        ("d.yaml", "{blocks: [[1, 2]], groups: [[1]]}", "'2' is in no group"),
        ("d.yaml", "{blocks: [[1, 2]], groups: [[1], [2, 3]]}", "'3' .* is in no block"),
    ],
    ids=lambda text: text[:20],
)
def test_a_file_that_is_no_design(tmp_path, name, text, message):
    with pytest.raises(InputError, match=message):
        read(tmp_path, name, text)
