"""Which files a path, a folder or a glob names."""

import os

import numpy as np
import pytest

import netcdc
from netcdc.errors import InputError
from netcdc.jobs.files import find_files


def write(folder, files):
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)


@pytest.mark.parametrize("pattern", ["", "*", "**"])
def test_a_pipe_is_input_only_if_named(tmp_path, pattern):
    write(tmp_path, {"a": "a\n"})
    os.mkfifo(pipe := tmp_path / "pipe")
    with pytest.raises(InputError, match="pipe is a pipe, socket or device"):
        find_files([str(tmp_path / pattern)])
    assert find_files([str(pipe)]) == [str(pipe)]


@pytest.mark.parametrize("files", [{}, {"_temporary/0/part-0": "a\n", "_a.txt": "a\n"}])
def test_a_folder_with_nothing_to_read_matches_nothing(tmp_path, files):
    write(tmp_path, files)
    with pytest.raises(InputError, match="No input file matches"):
        find_files([str(tmp_path)])


def test_a_finished_output_may_be_empty(tmp_path):
    write(tmp_path, {"_SUCCESS": ""})
    assert find_files([str(tmp_path)]) == []


@pytest.mark.parametrize("pattern", ["", "worker-*", "*/part-*"])
def test_a_local_output_is_read_once_and_in_order(tmp_path, pattern):
    for worker, parts in enumerate(["02", "12", "01"]):
        write(tmp_path, {f"worker-00{worker}/part-0000{n}": n for n in parts})
    found = find_files([str(tmp_path / pattern)])
    assert [(tmp_path / path).read_text() for path in found] == ["0", "1", "2"]


def test_parts_that_differ_or_belong_to_other_outputs_each_count(tmp_path):
    parts = {"a/worker-000": "x", "a/worker-001": "y", "b/worker-000": "x", "b/day=1": "x"}
    write(tmp_path, {f"{folder}/part-00000": text for folder, text in parts.items()})
    assert len(find_files([str(tmp_path)])) == 4


def test_one_run_reads_the_local_output_of_another(tmp_path):
    array = np.random.default_rng(0).normal(size=(9, 4))
    np.save(tmp_path / "a.npy", array)
    netcdc.run("fft2", input=tmp_path / "a.npy", local_output=tmp_path / "once", workers=3)
    result = netcdc.run("fft2", input=tmp_path / "once", workers=3)
    twice = np.vstack([np.load(part) for part in result.parts])
    np.testing.assert_allclose(twice, np.fft.fft2(np.fft.fft2(array)), atol=1e-9)
