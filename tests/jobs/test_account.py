"""Settling the workers' listings into one account, with made-up hosts and no files."""

import zlib
from collections import Counter

import pytest
from hypothesis import given
from hypothesis import strategies as st

from netcdc.errors import InputError
from netcdc.jobs import mounts
from netcdc.jobs.account import (
    HEAD_BYTES,
    Listed,
    digests_needed,
    pack_listing,
    settle,
    unpack_listing,
)


def account(hosts, duplicates=None, hashed=None):
    """Each host maps a name to its content, or to that and the file's identities."""
    listings, contents = [], []
    for worker, files in enumerate(hosts):
        listings.append([])
        contents.append([])
        for name, file in files.items():
            content, *identities = file if isinstance(file, tuple) else (file, f"{worker} {name}")
            head = zlib.crc32(content[:HEAD_BYTES].encode())
            listed = Listed(f"/{worker}/{name}", 0, name, len(content), False, head, identities)
            listings[-1].append(listed)
            contents[-1].append(content)
    listings = [unpack_listing(pack_listing(listing)) for listing in listings]
    digests = {
        (copy, length): contents[copy.worker][copy.position][:length]
        for copy, lengths in digests_needed(listings, duplicates).items()
        for length in lengths
    }
    if hashed is not None:
        hashed.extend(digests)
    return settle(listings, digests, duplicates)


def who_has_what(*arguments):
    return [(file.path, file.length, file.workers) for file in account(*arguments).files]


def test_heads_that_agree_by_chance_join_no_files(monkeypatch):
    monkeypatch.setattr("netcdc.jobs.account._HEAD_BITS_SENT", 0)
    hosts = [{"part": letter * 2 * HEAD_BYTES} for letter in "ab"]
    assert [len(account(hosts, duplicates).files) for duplicates in (None, "replicas")] == [2, 2]


def test_sameness_is_settled_for_each_file():
    hosts = [
        {"closed": ("abc", "i1"), "log": ("12", "i2")},
        {"closed": ("abc", "i1"), "link": ("123", "i2"), "new": "x"},
        {},
    ]
    assert who_has_what(hosts) == [
        ("/0/closed", 3, (0, 1)),
        ("/0/log", 2, (0, 1)),
        ("/1/new", 1, (1,)),
    ]
    assert [file.growing for file in account(hosts).files] == [False, True, False]


def test_identities_link_up():
    hosts = [{"a": ("x", "here")}, {"a": ("x", "there", "nfs")}, {"a": ("x", "here", "nfs")}]
    assert who_has_what(hosts) == [("/0/a", 1, (0, 1, 2))]


def test_copies_need_the_user_to_say_what_they_are():
    hosts = [{"a": "x"}, {"a": "y"}, {"a": "x"}]
    with pytest.raises(InputError, match=r"/2/a on worker 2 .* /0/a on worker 0.*--duplicates"):
        account(hosts)
    assert who_has_what(hosts, "replicas") == [("/0/a", 1, (0, 2)), ("/1/a", 1, (1,))]
    assert len(account(hosts, "distinct").files) == 3


@pytest.mark.parametrize(
    "hosts",
    [
        [{"a": ""}, {"a": ""}],
        [{"a": "x"}, {"b": "x"}],
        [{"1/a": ("x", "i1"), "2/a": ("x", "i2")}] * 2,
        [{"a": "x" * HEAD_BYTES + "1"}, {"a": "x" * HEAD_BYTES + "2"}],
    ],
)
def test_what_is_not_a_copy(hosts):
    assert len(account(hosts).files) == len(account(hosts, "replicas").files) == 2


def test_a_copy_that_lags_behind_adds_nothing():
    hosts = [{"log": "1\n"}, {"log": "1\n2\n"}, {"log": "1\n3\n"}, {"log": "1\n2\n"}]
    with pytest.raises(InputError, match="is the beginning of"):
        account(hosts[:2])
    assert who_has_what(hosts, "replicas") == [("/1/log", 4, (1, 3)), ("/2/log", 4, (2,))]


def test_subfolders_tell_equal_files_of_one_name_apart():
    hosts = [{"1/part": "x", "2/part": "x"}, {"2/part": "x", "3/part": "x"}]
    assert [file.workers for file in account([hosts[0]] * 2, "replicas").files] == [(0, 1), (0, 1)]
    with pytest.raises(InputError, match="cannot pair"):
        account(hosts, "replicas")


def test_copies_under_other_mount_points_are_noticed():
    with pytest.raises(InputError, match="--duplicates"):
        account([{f"{disk}/1/part": "x", f"{disk}/2/part": "y"} for disk in "ab"])


def test_only_candidates_are_read():
    hashed, long = [], "x" * HEAD_BYTES
    shared = {"shared": (long, "i1")}
    account([shared | {"log": f"{w}{long}", f"own{w}": "x"} for w in range(5)], None, hashed)
    assert not hashed


@given(st.lists(st.sets(st.integers(0, 5)), min_size=1, max_size=5))
def test_replicas_on_any_hosts_count_once(held):
    hosts = [{f"shard{n}": f"data {n}" for n in sorted(shards)} for shards in held]
    found = Counter((f.path[-1], f.workers) for f in account(hosts, "replicas").files)
    assert found == Counter(
        (str(n), tuple(w for w, shards in enumerate(held) if n in shards))
        for n in set().union(*held)
    )


@pytest.mark.parametrize(
    ("file_system", "is_shared"),
    [
        ("tmpfs tmpfs rw", False),
        ("fuse.sshfs store:/data rw,user_id=0", False),
        ("nfs4 store:/data rw,vers=4.2,addr=192.0.2.1", True),
        ("nfs4 localhost:/data rw,vers=4.2,addr=127.0.0.1", False),
    ],
)
def test_what_equal_inode_numbers_on_two_machines_prove(monkeypatch, file_system, is_shared):
    [(device, mount)] = mounts.parse_mounts(
        f"36 35 0:42 / /mnt rw shared:1 - {file_system}\n"
    ).items()
    names = []
    for boot in "ab":
        monkeypatch.setattr(mounts, "boot_id", lambda boot=boot: boot)
        names.append(set(mounts.identities(device, 2, mount)))
    assert bool(names[0] & names[1]) == is_shared
