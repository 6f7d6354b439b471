import codecs
import csv
import gzip
import os
import resource
import threading
from collections import Counter

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from netcdc.errors import InputError, RunError
from netcdc.jobs.catalog import find_job
from netcdc.jobs.formats import Array, Lines, Records, Rows
from netcdc.jobs.keyvalue.pages import even_table
from netcdc.jobs.sources import extents, generated, open_files
from references import split_records


@pytest.fixture(params=["copied", "in place"])
def either_way(request, monkeypatch):
    if request.param == "in place":
        monkeypatch.setattr(extents, "SMALL_FILE", 1)


def slices(format, *paths, count=5, encoding="utf-8"):
    source = open_files(format, list(map(str, paths)), encoding, None)
    return [format.parse(source.read(index, count)) for index in range(count)]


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
    blocks=st.integers(1, 9),
    mark=st.sampled_from(["", "\ufeff"]),
)
def test_every_line_is_in_one_slice(tmp_path_factory, small_file, texts, count, blocks, mark):
    folder = tmp_path_factory.mktemp("text")
    expected = Counter()
    for number, text in enumerate(texts):
        (folder / str(number)).write_bytes((mark + text).encode())
        with open(folder / str(number), encoding="utf-8-sig") as file:
            expected.update(line.removesuffix("\n") for line in file)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(extents, "SMALL_FILE", small_file)
        patch.setattr("netcdc.jobs.sources.text.BLOCKS_PER_SLICE", blocks)
        assert lines(folder, count=count) == expected


def test_a_line_longer_than_a_slice(tmp_path):
    (tmp_path / "t").write_text("a\n" + "x" * 3_000_000 + "\nb")
    assert lines(tmp_path / "t", count=20) == Counter(["a", "x" * 3_000_000, "b"])


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16", "utf-16-be", "utf-32", "cp1252"])
@pytest.mark.parametrize("pack", [bytes, gzip.compress])
def test_encodings_and_gzip(tmp_path, monkeypatch, encoding, pack):
    monkeypatch.setattr("netcdc.jobs.sources.text.CHUNK", 7)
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


@pytest.mark.parametrize("line", ["one\0two", "\0" * 999 + "a truncated log"])
def test_other_nuls_are_text(tmp_path, line):
    (tmp_path / "t").write_text(line)
    assert lines(tmp_path / "t") == {line: 1}


@pytest.mark.parametrize(
    ("line", "count", "buckets"),
    [("a" * 99, 3000, range(4, 32)), ("a" * 99, 40_000, [256]), ("語" * 33, 40_000, [256])],
)
def test_only_a_large_input_pays_for_many_buckets(tmp_path, line, count, buckets):
    (tmp_path / "t").write_text(f"{line}\n" * count, "utf-8")
    sample = Lines().parse(open_files(Lines(), [str(tmp_path / "t")]).sample())
    assert len(even_table(1, sample)) in buckets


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
    with pytest.raises(InputError, match=r"not utf-8 text\. .*--encoding"):
        lines(pipe)


def test_damaged_gzip(tmp_path):
    (tmp_path / "t.gz").write_bytes(gzip.compress(b"line\n" * 100)[:-9])
    with pytest.raises(InputError, match=r"t\.gz is damaged"):
        lines(tmp_path / "t.gz")


def test_a_spill_folder_that_cannot_be_written(tmp_path):
    (tmp_path / "t").write_text("a")
    with pytest.raises(RunError, match=r"absent.*--spill"):
        open_files(Lines(), [str(tmp_path / "t")], "utf-8", str(tmp_path / "absent"))


def test_a_file_that_shrinks(tmp_path):
    (tmp_path / "t").write_bytes(bytes(1_000_000))
    source = open_files(Records(100), [str(tmp_path / "t")])
    os.truncate(tmp_path / "t", 100)
    with pytest.raises(InputError, match="shrank"):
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
