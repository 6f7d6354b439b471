"""An output folder that other runs use too, or have used."""

import os
import subprocess
import sys
from contextlib import closing

import pytest

from filesystems import sshfs
from netcdc.buffers import as_bytes
from netcdc.errors import InputError
from netcdc.storage.outputs import OutputFolder, write_part
from netcdc.sweeps.folder import claimed


def fill(folder):
    write_part(folder.staging, 0, [as_bytes(b"new")])
    folder.commit({0: 3})


@pytest.mark.parametrize("overwrite", [False, True])
def test_a_second_run_is_refused_until_the_first_has_ended(tmp_path, overwrite):
    with closing(OutputFolder(str(tmp_path / "out"), False)) as first:
        with pytest.raises(InputError, match="Another run is writing"):
            OutputFolder(str(tmp_path / "out"), overwrite)
        fill(first)
    OutputFolder(str(tmp_path / "out"), True).close()
    assert (tmp_path / "out/part-00000").read_bytes() == b"new"


def test_a_run_that_is_interrupted_before_it_can_close_the_folder_leaves_nothing(tmp_path):
    OutputFolder(str(tmp_path / "out"), False)
    assert not os.listdir(tmp_path)


def test_what_a_killed_run_left_is_cleared_away(tmp_path):
    (tmp_path / ".netcdc-partial-0").mkdir()
    with closing(OutputFolder(str(tmp_path), False)) as folder:
        fill(folder)
    assert sorted(os.listdir(tmp_path)) == ["_SUCCESS", "part-00000"]


def test_the_mark_of_success_is_never_on_disk_beside_other_parts(tmp_path, monkeypatch):
    def sync(descriptor):
        if os.path.samestat(os.fstat(descriptor), tmp_path.stat()):
            synced.append(sorted(path.name for path in tmp_path.glob("[!.]*")))

    synced = []
    monkeypatch.setattr(os, "fsync", sync)
    for name in ("_SUCCESS", "part-00007"):
        (tmp_path / name).touch()
    with closing(OutputFolder(str(tmp_path), True)) as folder:
        fill(folder)
    assert synced == [["part-00007"], ["part-00000"], ["_SUCCESS", "part-00000"]]


@pytest.mark.parametrize("writer", ["run", "sweep"])
def test_two_hosts_cannot_write_to_one_folder_on_a_network_mount(tmp_path, writer):
    def claim(mount):
        if writer == "sweep":
            return claimed(mount / "out")
        return closing(OutputFolder(str(mount / "out"), True))

    (store := tmp_path / "store").mkdir()
    with sshfs(store, tmp_path / "a") as one, sshfs(store, tmp_path / "b") as other:
        with claim(one):
            for rival in (other, store):
                with pytest.raises(InputError, match=f"Another {writer} is writing"), claim(rival):
                    pass
        with claim(store):
            pass


def test_the_lock_of_a_killed_run_is_taken_over(tmp_path):
    script = "from netcdc.storage.outputs import *; held = OutputFolder('.', False); os._exit(0)"
    subprocess.run([sys.executable, "-c", script], cwd=tmp_path, check=True)
    assert len(os.listdir(tmp_path)) == 2
    with closing(OutputFolder(str(tmp_path), False)) as folder:
        fill(folder)
    assert sorted(os.listdir(tmp_path)) == ["_SUCCESS", "part-00000"]
