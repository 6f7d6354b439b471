"""Host files, and the share of workers that each host gets."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from netcdc.config import Config
from netcdc.errors import InputError
from netcdc.launch.hostfile import Host, read_hosts, spread, with_default_workers


def read(tmp_path, text):
    (tmp_path / "hosts").write_bytes(text.encode())
    return read_hosts(str(tmp_path / "hosts"))


@pytest.mark.parametrize(
    "text",
    [
        "a slots=2\nme@b\n",
        "a:2\nme@b:1",
        "a\nme@b\na\n",
        "\ufeff# Ann's rack\r\n\r\n  a\tSlots = 2  # two\r\nme@b\u00a0\r\n",
        "a slots=2 max-slots=8\nme@b max_slots=1\ndown slots=0\n",
    ],
)
def test_the_ways_to_write_one_file(tmp_path, text):
    assert read(tmp_path, text) == [Host("a", 2), Host("me@b")]


def test_a_python_and_a_port(tmp_path):
    hosts = read(tmp_path, "a python='/my  env = 1/python'\na\na port=2222\n")
    assert hosts == [Host("a", 2, python="/my  env = 1/python"), Host("a", port=2222)]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("# none\n", "offers no slot"),
        ("a\n-oProxyCommand=true", "line 2: .* is not a host"),
        ("-l@a", "is not a host"),
        ("a;b", "is not a host"),
        ("node[1-4]", "is not a host"),
        ("a b", "one host a line"),
        ("a slot=2", "Did you mean 'slots'"),
        ("a slots=two", "Bad slots 'two'"),
        ("a:2 slots=3", "slots twice"),
        ("a slots=3 max_slots=2", "more than max_slots"),
        ("a python=x\na python=y", "already has python=x"),
        ("a python='x", "quotes"),
        ("a" * 9000, "over the limit"),
    ],
    ids=lambda value: value[:20],
)
def test_bad_lines(tmp_path, text, message):
    with pytest.raises(InputError, match=message):
        read(tmp_path, text)


def test_slots_stand_in_for_workers_only_where_nothing_else_does(tmp_path):
    read(tmp_path, "a:3\nb:2")

    def workers(**options):
        return with_default_workers(Config(hosts=str(tmp_path / "hosts"), **options)).workers

    assert [workers(replicas=2), workers(workers=4), workers(design="pg:2,2")] == [5, 4, None]


@given(st.lists(st.integers(1, 9), min_size=1, max_size=9), st.data())
def test_only_a_full_host_has_two_fewer_than_another(slots, data):
    workers = data.draw(st.integers(1, sum(slots)))
    shares = spread(workers, slots)
    assert sum(shares) == workers
    for share, room in zip(shares, slots, strict=True):
        assert share == room or max(shares) - 1 <= share < room
