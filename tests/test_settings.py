import pytest

import netcdc
from netcdc import quantities
from netcdc.cluster.seats import seat
from netcdc.config import Config, override, read_config
from netcdc.errors import InputError


@pytest.mark.parametrize(
    ("read", "texts", "value"),
    [
        (quantities.count, ["1000000", "1e6", "1_000_000", "1,000,000", " 1.0E6 ", 1e6], 10**6),
        (quantities.rate, ["100mbit", "100 Mbps", "100M", "0.1G", "100Mbit/s", "12.5MB/s"], 10**8),
        (quantities.size, ["256MiB", "256 mib", "256M", "0.25GiB", 2**28], 2**28),
        (quantities.size, ["2GB", "2000 mb"], 2 * 10**9),
        (quantities.share, ["1%", "1 %", "0.01"], 0.01),
        (quantities.seconds, ["5ms", "0.005 s", "5000us"], 0.005),
        (quantities.seconds, ["1.5h", "90 min"], 5400),
    ],
)
def test_quantities_as_people_write_them(read, texts, value):
    assert [read(text) for text in texts] == [value] * len(texts)


@pytest.mark.parametrize(
    ("option", "text", "cause"),
    [
        ("rate", "100mbps", "bits or bytes"),
        ("rate", "100", "needs a unit"),
        ("loss", "1", "percentage"),
        ("delay", "5", "needs a unit"),
        ("records", "1,000", "write it like"),
        ("records", "1.5", "whole number"),
        ("workers", "0", "at least 1"),
        ("encoding", "rot13", "text encoding"),
        ("listen", "7000x", "HOST:PORT"),
        ("ports", "1-1e99", "range of two or more"),
        ("input", ["a.txt", ""], "empty value"),
        ("tranport", "auto", "Did you mean 'transport'"),
    ],
)
def test_ambiguous_and_bad_values_name_their_cause(option, text, cause):
    with pytest.raises(InputError, match=cause):
        Config.from_options({option: text})


def test_a_config_saved_on_windows_reads_like_a_clean_one(tmp_path):
    clean, windows = tmp_path / "clean.yaml", tmp_path / "windows.yaml"
    clean.write_text("job: terasort\nrecords: 1000000\nshared-fs: true\nseed: 10\noutput: out\n")
    text = "\ufeffJob: terasort\r\n\r\nRECORDS: 1e6\r\nshared_fs: Yes\r\nseed: 010\r\noutput: out"
    windows.write_bytes(text.encode())
    config = Config.from_options(read_config(windows))
    assert config == Config.from_options(read_config(clean))
    assert config.output == str(tmp_path / "out")


def test_tabs_and_no_break_spaces_are_blanks_except_within_quotes(tmp_path):
    text = 'param:\n\tsep:\t"a\tb"\n\xa0\xa0at:\xa01:30\n  to: &to no\n  again: *to\nplan: NULL'
    (tmp_path / "pasted.yaml").write_text(text, encoding="utf-8")
    param = {"sep": "a\tb", "at": "1:30", "to": "no", "again": "no"}
    assert read_config(tmp_path / "pasted.yaml") == {"param": param}


def aliases(levels, width):
    lines = (f"  a{n + 1}: &a{n + 1} [{f'*a{n},' * width}]\n" for n in range(levels))
    return "param:\n  a0: &a0 x\n" + "".join(lines)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("seed: 1\nseed: 2\n", "line 2 repeats 'seed'"),
        ("shared-fs: no\nshared_fs: yes\n", "given twice"),
        ("param: [k=1, k=2]\n", "k is given twice"),
        ("links: {3: {nonsense: 1}}\n", "'nonsense'. Choose from: rate, loss, delay, queue.$"),
        ("- terasort\n", "option: value"),
        ("seed: " + "[" * 5000, "nests deeper"),
        (aliases(levels=12, width=9), "aliases add over"),
        (aliases(levels=40, width=1), "nests deeper"),
        ("output: “out”\n", "line 1 has curly quotes"),
        ("input: *.txt\n", "single quotes"),
        ('plan: "a\\0b"\n', "NUL"),
        ("timeout: 1h\n", "'timeout', so it describes a sweep"),
    ],
    ids=range(12),
)
def test_a_bad_config_is_refused(tmp_path, text, cause):
    (tmp_path / "bad.yaml").write_text(text)
    with pytest.raises(InputError, match=cause):
        read_config(tmp_path / "bad.yaml")


def test_flags_override_a_config_and_its_alternatives():
    base = {"records": "5", "seed": "1", "param": {"a": "1", "b": "1"}}
    merged = override(base, {"input": ["book.txt"], "param": ["b=2"]})
    assert merged == {"input": ["book.txt"], "seed": "1", "param": {"a": "1", "b": "2"}}


def test_every_public_name_loads():
    assert all(getattr(netcdc, name).__name__ == name for name in netcdc.__all__)


def test_replicas_are_seated_on_different_machines():
    plan = netcdc.build_plan(scheme="hypercube", workers=9, replicas=3)
    machines = [f"host{process % 3}" for process in range(9)]
    order = seat([None] * 9, machines, [[w * 4 % 9 for w in holders] for holders in plan.files])
    assert sorted(order) == list(range(9))
    assert all(len({machines[order[w * 4 % 9]] for w in holders}) == 3 for holders in plan.files)


def test_a_worker_gets_the_seat_that_it_asks_for():
    assert seat([2, None, 0], ["a", "b", "c"], []) == [2, 1, 0]
