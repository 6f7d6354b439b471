import bz2
import codecs
import csv
import gzip
import lzma
import os
import resource
import shutil
import sys
import threading
import time
from collections import Counter

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from harness import wait_for
from netcdc.errors import InputError, RunError
from netcdc.jobs.catalog import find_job
from netcdc.jobs.formats import BAND_HEADER, Array, Lines, Records, Rows
from netcdc.jobs.job import Setting
from netcdc.jobs.keyvalue.pages import even_table
from netcdc.jobs.sources import (
    Reading,
    blocks,
    generated,
    look,
    open_files,
    open_states,
    state,
    stored,
)
from references import split_records

if sys.version_info >= (3, 14):
    from compression import zstd
else:
    from backports import zstd

PACKERS = {"gz": gzip.compress, "bz2": bz2.compress, "xz": lzma.compress, "zst": zstd.compress}


@pytest.fixture(params=["copied", "in place"])
def either_way(request, monkeypatch):
    if request.param == "in place":
        monkeypatch.setattr(stored, "SMALL_FILE", 1)


def slices(format, *paths, count=5, encoding="utf-8"):
    source = open_files(format, list(map(str, paths)), encoding, None)
    read = source.read_several(range(count), count)
    headers = count * BAND_HEADER.size if isinstance(format, Array) else 0
    assert sum(map(len, read)) == source.size + headers
    return list(map(format.parse, read))


def lines(*paths, **options):
    texts = slices(Lines(), *paths, **options)
    assert all(text.endswith("\n") for text in texts if text)
    return Counter("".join(texts).split("\n")[:-1])


def rows(tmp_path, data, format=None):
    (tmp_path / "t.csv").write_bytes(data)
    return sorted(
        (r for part in slices(format or Rows(), tmp_path / "t.csv") for r in part), key=str
    )


@pytest.mark.parametrize("small_file", [1, 1 << 20])
@given(
    texts=st.lists(st.text("ab é\r\n\u2028", max_size=40), min_size=1, max_size=3),
    count=st.integers(1, 9),
    block=st.integers(1, 9),
    chunk=st.integers(1, 50),
    mark=st.sampled_from(["", "\ufeff"]),
)
def test_every_line_is_in_one_slice(tmp_path_factory, small_file, texts, count, block, chunk, mark):
    folder = tmp_path_factory.mktemp("text")
    expected = Counter()
    for number, text in enumerate(texts):
        (folder / str(number)).write_bytes((mark + text).encode())
        with open(folder / str(number), encoding="utf-8-sig") as file:
            expected.update(line.removesuffix("\n") for line in file)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(stored, "SMALL_FILE", small_file)
        patch.setattr(stored.Reading, "block_size", lambda *_: block)
        patch.setattr(stored, "CHUNK", chunk)
        assert lines(folder, count=count) == expected


@pytest.mark.parametrize("end", ["\n", "\r\n", "\r"])
@pytest.mark.parametrize("last", ["", "\ufeff"])
def test_joined_files_each_lose_their_mark(tmp_path, either_way, end, last):
    (tmp_path / "a").write_bytes((f"\ufeffa{end}" * 9000 + f"b\ufeff{end}{last}").encode())
    (tmp_path / "b").write_bytes(f"c{end}\ufeffc".encode())
    assert lines(tmp_path) == {"a": 9000, "b\ufeff": 1, "c": 2}


@pytest.mark.parametrize(
    ("written", "given"),
    [("utf-8", "cp1252"), ("utf-8", "utf-16-le"), ("utf-16-be", "utf-16-le")],
)
def test_a_mark_that_contradicts_the_encoding(tmp_path, written, given):
    (tmp_path / "a").write_bytes("\ufeffé\n".encode(written))
    with pytest.raises(InputError, match=f"mark of {written[:5].upper()}.*not {given}"):
        lines(tmp_path, encoding=given)


def test_a_line_longer_than_a_slice(tmp_path):
    (tmp_path / "t").write_text("a\n" + "x" * 3_000_000 + "\nb")
    assert lines(tmp_path / "t", count=20) == Counter(["a", "x" * 3_000_000, "b"])


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16", "utf-16-be", "utf-32", "cp1252"])
@pytest.mark.parametrize("pack", [bytes, *PACKERS.values()])
def test_encodings_and_compression(tmp_path, monkeypatch, encoding, pack):
    monkeypatch.setattr(stored, "CHUNK", 7)
    (tmp_path / "t").write_bytes(pack(("café €\r\n" * 9 + "end").encode(encoding)))
    assert lines(tmp_path / "t", encoding=encoding) == {"café €": 9, "end": 1}


@pytest.mark.parametrize("tail", [b"\xe9 and on", b"\xc3"])
def test_bad_bytes_are_located(tmp_path, either_way, tail):
    good = codecs.BOM_UTF8 + "é".encode() * 600_000
    (tmp_path / "book.txt").write_bytes(good + tail)
    with pytest.raises(InputError, match=rf"book.txt .* offset {len(good)}\..*--encoding"):
        lines(tmp_path / "book.txt")


@pytest.mark.parametrize("format", [Lines(), Rows()])
@pytest.mark.parametrize("encoding", ["utf-16-le", "utf-16-be", "utf-32-le"])
@pytest.mark.parametrize("text", ["a", "a,b\r\n1,2\r\n", "\na,b\n"])
def test_unmarked_wide_text_is_not_misread(tmp_path, either_way, format, encoding, text):
    (tmp_path / "t").write_bytes(text.encode(encoding))
    (tmp_path / "plain").write_bytes(text.encode())
    with pytest.raises(InputError, match=r"NUL.* --encoding"):
        slices(format, tmp_path / "t")
    assert slices(format, tmp_path / "t", encoding=encoding, count=1) == slices(
        format, tmp_path / "plain", count=1
    )


@pytest.mark.parametrize("encoding", ["utf-8", "latin-1", "cp1252", "utf-16", "utf-16-le"])
@pytest.mark.parametrize("format", [Lines(), Rows()])
def test_parquet_is_not_text_in_any_encoding(tmp_path, either_way, format, encoding):
    # The frame of every Parquet file: a mark, pages, a footer, its length and the mark again.
    (tmp_path / "t").write_bytes(b"PAR1\x15\x04\x15\xe0\x01L" + bytes([6, 0, 0, 0]) + b"PAR1")
    with pytest.raises(InputError, match=r"/t is not text: .*Parquet") as raised:
        slices(format, tmp_path / "t", encoding=encoding)
    assert "--encoding" not in str(raised.value)


def test_a_nul_far_into_a_file_is_not_text(tmp_path):
    (tmp_path / "t").write_text("line\n" * 500_000 + "one\0two\n")
    with pytest.raises(InputError, match="not text: it has a NUL"):
        lines(tmp_path / "t")


@pytest.mark.parametrize(
    ("line", "count", "buckets"),
    [("a" * 99, 3000, range(4, 32)), ("a" * 99, 40_000, [256]), ("語" * 33, 40_000, [256])],
)
def test_only_a_large_input_pays_for_many_buckets(tmp_path, line, count, buckets):
    (tmp_path / "t").write_text(f"{line}\n" * count, "utf-8")
    sample = Lines().parse(open_files(Lines(), [str(tmp_path / "t")]).sample())
    assert len(even_table(Setting(1, 1, {}, None, 1 << 20), sample)) in buckets


def test_folders_and_globs_give_each_file_once(tmp_path):
    (tmp_path / "deep").mkdir()
    for name in ("a.txt", "b[1].txt", "deep/c.txt", ".hidden", "_SUCCESS"):
        (tmp_path / name).write_text(name)
    (tmp_path / "deep/loop").symlink_to(tmp_path)
    assert lines(tmp_path, tmp_path / "*.txt") == Counter(["a.txt", "b[1].txt", "deep/c.txt"])
    assert lines(tmp_path / "b[1].txt") == Counter(["b[1].txt"])
    with pytest.raises(InputError, match=r"No input file matches .*\*\.csv"):
        lines(tmp_path / "*.csv")


def test_more_files_than_descriptors(tmp_path, either_way):
    for number in range(600):
        (tmp_path / str(number)).write_text(f"{number}\n")
    limits = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (len(os.listdir("/dev/fd")) + 100, limits[1]))
    try:
        assert lines(tmp_path) == Counter(map(str, range(600)))
    finally:
        resource.setrlimit(resource.RLIMIT_NOFILE, limits)


def test_a_pipe(tmp_path):
    os.mkfifo(pipe := tmp_path / "pipe")
    threading.Thread(target=pipe.write_text, args=["a\nb\n"], daemon=True).start()
    assert lines(pipe) == Counter("ab")


def test_bad_bytes_in_a_pipe_or_gzip_file(tmp_path):
    (tmp_path / "t.gz").write_bytes(gzip.compress(b"caf\xe9 au lait"))
    with pytest.raises(InputError, match="not utf-8 text at byte offset 3"):
        lines(tmp_path / "t.gz")
    os.mkfifo(pipe := tmp_path / "pipe")
    threading.Thread(target=pipe.write_bytes, args=[b"\xff"], daemon=True).start()
    with pytest.raises(InputError, match=r"not utf-8 text at byte offset 0\. .*--encoding"):
        lines(pipe)


@pytest.mark.parametrize(("ending", "pack"), PACKERS.items())
def test_every_member_of_a_compressed_file_is_read(tmp_path, ending, pack):
    (path := tmp_path / f"t.{ending}").write_bytes(pack(b"a,b\n1,") + pack(b"") + pack(b"2\n"))
    assert lines(path) == Counter(["a,b", "1,2"])
    assert rows(tmp_path, path.read_bytes()) == [{"a": "1", "b": "2"}]
    assert slices(Records(8), path, count=1)[0].tobytes() == b"a,b\n1,2\n"


@pytest.mark.parametrize(("ending", "pack"), PACKERS.items())
@pytest.mark.parametrize("damage", ["cut", "cut in the next mark", "a later member", "junk"])
def test_a_damaged_compressed_file_is_named(tmp_path, ending, pack, damage):
    member = pack(b"line\n" * 100)
    rest = {
        "cut": member[:-3],
        "cut in the next mark": member[:1],
        "a later member": b"?" + member[1:],
        "junk": b"a line that was appended\n",
    }
    (path := tmp_path / f"t.{ending}").write_bytes(member + rest[damage])
    with pytest.raises(InputError, match=rf"t\.{ending} is damaged or cut short"):
        lines(path)


def test_text_that_only_looks_compressed(tmp_path):
    (tmp_path / "t.gz").write_text("BZh9 is how bzip2 begins\n")
    assert lines(tmp_path / "t.gz") == {"BZh9 is how bzip2 begins": 1}


@pytest.mark.parametrize("kind", ["tar", "gztar", "bztar", "xztar", "zip"])
def test_an_archive_is_refused_as_one(tmp_path, kind):
    (tmp_path / "books").mkdir()
    (tmp_path / "books/a.txt").write_text("to be\n")
    archive = shutil.make_archive(tmp_path / "books", kind, tmp_path / "books")
    nameless = shutil.copy(archive, tmp_path / "download")
    for format, path in [(Lines(), archive), (Records(1), archive), (Rows(), nameless)]:
        with pytest.raises(InputError, match="is an archive"):
            slices(format, path, encoding="latin-1")


@pytest.mark.parametrize("codec", ["snappy", "deflate", "lz4"])
def test_other_codecs_of_hadoop_are_refused(tmp_path, codec):
    (tmp_path / f"part-00000.{codec}").write_bytes(b"x\x9cKL")
    with pytest.raises(InputError, match=f"compressed with {codec}"):
        slices(Records(4), tmp_path)


def test_a_folder_that_spark_wrote(tmp_path):
    data = ["day=1/part-0", "_day=2/part-0", "part-1"]
    rest = ["_temporary/0/part-1", "_committed_1", "_metadata", ".part-1.crc", "part-2._COPYING_"]
    for name in data + rest:
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(name)
    for pattern in ("", "*", "**", "**/*", "**/part-?"):
        assert lines(tmp_path / pattern) == Counter(data)
    assert lines(tmp_path / "_temporary", tmp_path / "_comm*") == Counter(rest[:2])


def test_a_file_with_two_names_is_read_once(tmp_path):
    (tmp_path / "a").write_text("one\n")
    (tmp_path / "b").hardlink_to(tmp_path / "a")
    (tmp_path / "c").symlink_to("a")
    (tmp_path / "d").write_text("one\n")
    assert lines(tmp_path) == {"one": 2}


def test_a_spill_folder_that_cannot_be_written(tmp_path):
    (tmp_path / "t").write_text("a")
    with pytest.raises(RunError, match=r"absent.*--spill"):
        open_files(Lines(), [str(tmp_path / "t")], "utf-8", str(tmp_path / "absent"))


def rewrite(path):
    """In place, at the same length and time, and clear of both ends."""
    before = path.stat()
    with path.open("r+b") as file:
        file.seek(before.st_size // 2)
        file.write(b"new")
    os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))


def replace(path):
    path.with_name(".new").write_bytes(path.read_bytes().replace(b"old", b"new"))
    path.with_name(".new").replace(path)


def append(path):
    with path.open("ab") as file:
        file.write(b"new 0000\n")


CHANGES = [rewrite, replace, append, os.unlink, lambda path: os.truncate(path, 90)]


@pytest.mark.parametrize("change", CHANGES)
@pytest.mark.parametrize("format", [Lines(), Records(9)])
@pytest.mark.parametrize("is_kept_open", [True, False])
def test_a_change_after_opening_gives_the_old_content_or_an_error(
    tmp_path, monkeypatch, change, format, is_kept_open
):
    monkeypatch.setattr(blocks, "MAX_OPEN", int(is_kept_open))
    (path := tmp_path / "t").write_bytes(old := b"old 0000\n" * 30_000)
    source = open_files(format, [str(path)])
    change(path)
    if change is append or (is_kept_open and change in (replace, os.unlink)):
        assert b"".join(source.read(index, 3).data for index in range(3)) == old
    else:
        with pytest.raises(InputError, match=str(path)):
            source.read_several(range(3), 3)


@pytest.mark.parametrize("change", CHANGES)
@pytest.mark.parametrize("count", [30, 3000])  # Within the file's head, and beyond.
def test_a_change_between_the_look_and_the_opening(tmp_path, either_way, change, count):
    (path := tmp_path / "t").write_bytes(old := b"old 0000\n" * count)
    states, changed = look([str(path)], Lines()), path.stat().st_ctime_ns
    wait_for(lambda: time.time_ns() > changed + 20_000_000)  # File times have coarse ticks.
    change(path)
    if change is append:
        assert open_states(Lines(), states, Reading()).read(0, 1).tobytes() == old
    else:
        with pytest.raises(InputError, match=str(path)):
            open_states(Lines(), states, Reading())


@pytest.mark.parametrize(
    ("format", "written", "whole"),
    [
        (Lines(), b"one\r\ntw", b"one\n"),
        (Lines(), b"one\ncaf\xc3", b"one\n"),
        (Records(3), b"abcde", b"abc"),
        (Rows(header=False), b'a\n"two\nli', b'["a"]\n'),
    ],
)
def test_a_growing_file_is_read_to_its_last_whole_record(
    tmp_path, monkeypatch, either_way, format, written, whole
):
    (path := tmp_path / "t").write_bytes(written)
    monkeypatch.setattr(state, "QUIET_SECONDS", 60)
    monkeypatch.setattr(state.time, "sleep", lambda _: append(path))
    source = open_files(format, [str(path)])
    assert (source.read(0, 1).tobytes(), source.size) == (whole, len(whole))


def test_a_last_line_that_proves_unfinished_stops_the_run(tmp_path, either_way):
    (path := tmp_path / "t").write_text("one\ntw")
    source = open_files(Lines(), [str(path)])
    append(path)
    with pytest.raises(InputError, match=r"last line of the input .*/t .* has grown"):
        source.read(0, 1)


@pytest.mark.parametrize("delimiter", ",;\t")
def test_csv_with_quoted_newlines(tmp_path, delimiter):
    table = [{"id": str(n), "text": f'a,"b";\n\n{n}é'} for n in range(100)]
    with open(tmp_path / "w", "w", newline="", encoding="utf-8-sig") as file:
        writer = csv.DictWriter(file, ["id", "text"], delimiter=delimiter)
        writer.writeheader()
        writer.writerows(table)
    format = Rows(quoting=True if delimiter == "\t" else None)
    assert rows(tmp_path, (tmp_path / "w").read_bytes(), format) == sorted(table, key=str)


@pytest.mark.parametrize("end", ["\r\n", "\r", "\n"])
def test_a_line_end_inside_a_field_is_kept(tmp_path, end):
    data = f'id,note\r\n1,"two{end}lines"\r\n'.encode()
    assert rows(tmp_path, data) == [{"id": "1", "note": f"two{end}lines"}]


@pytest.mark.parametrize("notes", [['"open', "b", 'close"', "d"], ['"Go" again'], ['"open', "b"]])
def test_stray_quotes_in_tsv_never_merge_rows(tmp_path, notes):
    table = [{"id": str(number), "note": note} for number, note in enumerate(notes)]
    data = ("id\tnote\n" + "".join(f"{row['id']}\t{row['note']}\n" for row in table)).encode()
    with pytest.raises(InputError, match=r"t\.csv, line 2: .*quoting=False"):
        rows(tmp_path, data)
    assert rows(tmp_path, data, Rows(quoting=False)) == table


def test_rows_that_only_look_empty_or_like_the_header(tmp_path):
    assert rows(tmp_path, b'a\n""\n\na\n') == [{"a": ""}, {"a": "a"}]
    assert rows(tmp_path, b'""\n\n', Rows(header=False)) == [[""]]
    assert rows(tmp_path, b"0,1\n0,1\n") == [{"0": "0", "1": "1"}]


def test_csv_as_spreadsheets_save_it(tmp_path):
    assert rows(tmp_path, b"\n a ,b,,\n1,2,,\n,,,\n\n") == [{"a": "1", "b": "2"}]
    assert rows(tmp_path, b"a|b\n1", Rows(header=False, delimiter="|")) == [["1"], ["a", "b"]]
    assert rows(tmp_path, b"sep=;\n;a,b\n0;1,5;\n") == [{"": "0", "a,b": "1,5"}]
    assert rows(tmp_path, b"") == []


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (b'a,b\n1,"2\n3,4\n', "line 2: unexpected end"),
        (b"a,b\n1,2\n3\n", "line 3: the header has 2 fields"),
        (b"Title,,\na,b,c\n", "line 2: field 2 has no name"),
        (b"a,a\n1,2\n", "repeats a name"),
        (b"a,b;c\n", "delimiter"),
        (b"a,b\n1,2\na,b\n3,4\n", "line 3 .*repeats the header"),
        (b"a, b\n1,2\n\xef\xbb\xbfa, b\n3,4\n", "line 3 .*repeats the header"),
        (b'"a","b"\n1,2\n\xef\xbb\xbf"a","b"\n', "line 3 .*repeats the header"),
    ],
)
def test_bad_csv(tmp_path, data, message):
    with pytest.raises(InputError, match=message):
        rows(tmp_path, data)


@pytest.mark.parametrize("count", [1, 3, 40])
def test_every_record_is_in_one_slice(tmp_path, either_way, count):
    data = np.arange(50_011, dtype=">u4").tobytes()
    (tmp_path / "a").write_bytes(data[:40_004])
    (tmp_path / "b.gz").write_bytes(gzip.compress(data[40_004:40_012]))
    (tmp_path / "c").write_bytes(data[40_012:])
    (tmp_path / "empty").touch()
    parts = slices(Records(4), tmp_path, count=count)
    assert sorted(split_records(np.concatenate(parts).tobytes(), 4)) == split_records(data, 4)
    for part in parts:
        assert part.view(">u4").mean() == pytest.approx(25_005, rel=0.01)


def test_the_sample_covers_the_input(tmp_path):
    for name, half in zip("ab", np.split(np.arange(600_000, dtype="<u4"), 2), strict=True):
        half.tofile(tmp_path / name)
    sample = open_files(Records(4), [str(tmp_path)]).sample().view("<u4")
    assert 100_000 <= len(sample) < 200_000
    assert np.quantile(sample, [0.1, 0.9]) == pytest.approx([60_000, 540_000], rel=0.001)


def test_a_record_cut_short(tmp_path, either_way):
    (tmp_path / "r.bin").write_bytes(bytes(250))
    with pytest.raises(InputError, match=r"r\.bin .* 50 bytes at offset 200"):
        slices(Records(100), tmp_path / "r.bin")


@pytest.mark.parametrize("count", [1, 4, 30])
def test_arrays_stack_by_rows(tmp_path, either_way, count):
    whole = np.arange(51.0).reshape(17, 3)
    np.save(tmp_path / "a.npy", whole[:5].astype(">i2"))
    np.save(tmp_path / "b.npy", np.asfortranarray(whole[5:11]))
    with gzip.open(tmp_path / "c.npy.gz", "wb") as file:
        np.save(file, whole[11:])
    bands = slices(Array(), tmp_path, count=count)
    assert np.array_equal(np.concatenate([band.rows for band in bands]), whole)
    for band in bands:
        assert band.height == 17
        assert np.array_equal(band.rows, whole[band.start :][: len(band.rows)])


@pytest.mark.parametrize("order", "CF")
@pytest.mark.parametrize("shape", [(300_000, 2), (3, 200_000), (700, 900)])
def test_large_arrays_and_their_samples(tmp_path, order, shape):
    whole = np.random.default_rng(0).random(shape)
    np.save(tmp_path / "a.npy", np.asarray(whole[:2], order=order))
    np.save(tmp_path / "b.npy", np.asarray(whole[2:], order=order))
    assert np.array_equal(np.concatenate([band.rows for band in slices(Array(), tmp_path)]), whole)
    sample = Array().parse(open_files(Array(), [str(tmp_path)]).sample())
    assert np.array_equal(sample.rows, whole[::5])


def test_numbered_arrays_are_not_stacked_out_of_order(tmp_path):
    paths = [tmp_path / f"band{n}.npy" for n in (8, 9, 10)]
    for number, path in enumerate(paths):
        np.save(path, [[number]])
    with pytest.raises(InputError, match=r"band10\.npy before .*band8\.npy.*zeros"):
        slices(Array(), tmp_path)
    [band] = slices(Array(), *paths, count=1)
    assert band.rows.tolist() == [[0], [1], [2]]


def test_bad_arrays(tmp_path):
    np.save(tmp_path / "flat.npy", np.zeros(3))
    np.save(tmp_path / "objects.npy", np.zeros((2, 2), object))
    np.save(tmp_path / "wide.npy", np.zeros((2, 3)))
    np.save(tmp_path / "wider.npy", np.zeros((2, 4)))
    (tmp_path / "cut.npy").write_bytes((tmp_path / "wide.npy").read_bytes()[:-1])
    (tmp_path / "text.npy").write_text("1,2,3,4,5,6")
    messages = {"flat": "2-D", "objects": "numbers", "cut": "whole", "text": "no .npy"}
    for name, message in (messages | {"wide*": "widths must agree"}).items():
        with pytest.raises(InputError, match=message):
            slices(Array(), tmp_path / f"{name}.npy")


@pytest.mark.parametrize("name", ["terasort", "wordcount", "pagerank"])
def test_generated_records_do_not_depend_on_the_slicing(name):
    source = generated(find_job(name), 5001, seed=4)
    whole = source.read(0, 1).tobytes()
    assert b"".join(source.read(index, 13).data for index in range(13)) == whole
    assert generated(find_job(name), 5001, seed=5).read(0, 1).tobytes() != whole
    assert source.size == pytest.approx(len(whole), rel=0.2)


def test_a_job_that_cannot_generate():
    with pytest.raises(InputError, match="--input"):
        generated(find_job("fft2"), 10, 0)
