"""--dataset: placed input on the workers' disks, across commands."""

import json
import os
import shutil
import subprocess
from collections import Counter
from contextlib import ExitStack

import pytest

import netcdc
import references
from harness import NETCDC, TOKEN, cli, free_address, read_output, started

OLD = "".join(f"w{n % 97} w{n % 13} the\n" for n in range(3000))
NEW = OLD.replace("w", "new")


def counts(result):
    return references.read_table(result.outputs, int)


def snapshot(folder):
    return {
        path.relative_to(folder): path.read_bytes() for path in folder.rglob("*") if path.is_file()
    }


@pytest.fixture(scope="module")
def cluster():
    with netcdc.Cluster(workers=3, replicas=2) as cluster:
        yield cluster


@pytest.fixture
def kept(cluster, tmp_path):
    (tmp_path / "old.txt").write_text(OLD)
    (tmp_path / "new.txt").write_text(NEW)
    cluster.place(tmp_path / "old.txt", dataset=tmp_path / "kept", waves=2)
    return tmp_path / "kept"


def flip_a_bit(path):
    data = bytearray(path.read_bytes())
    data[len(data) * 3 // 4] ^= 1
    path.write_bytes(data)


def test_a_later_command_reads_what_an_earlier_one_placed(tmp_path):
    (tmp_path / "in.txt").write_text(OLD)
    common = ("run", "wordcount", "--dataset", "kept", "--json")
    first = cli(*common, "--input", "in.txt", "--design", "ag:2,2", cwd=tmp_path)
    (tmp_path / "in.txt").unlink()
    second = cli(*common, "--output", "out", cwd=tmp_path)
    assert (second.returncode, second.stderr) == (0, "")
    assert references.read_table([read_output(tmp_path / "out")], int) == Counter(OLD.split())
    before, after = json.loads(first.stdout), json.loads(second.stdout)
    assert before["bytes"]["placement"] > len(OLD) > after["bytes"]["placement"] == 0
    assert (after["placement"], after["parts"]) == (before["placement"], before["parts"])


@pytest.mark.parametrize(
    ("pattern", "damage", "restored"),
    [
        ("*/wave-00001", flip_a_bit, 1),
        ("*/wave-00000", lambda path: os.truncate(path, 10), 2),
        ("*/wave-00000", os.remove, 2),
        ("*/dataset.json", flip_a_bit, 0),
        ("*/sample", flip_a_bit, 0),
        ("_*", shutil.rmtree, 4),
    ],
)
def test_a_damaged_replica_is_restored(cluster, kept, pattern, damage, restored):
    whole = snapshot(kept)
    damage(next(kept.glob(f"*/{pattern}")))
    result = cluster.run("wordcount", dataset=kept)
    assert counts(result) == Counter(OLD.split())
    assert result.report["dataset"]["restored_slices"] == restored
    assert snapshot(kept) == whole


@pytest.mark.parametrize(
    ("pattern", "damage", "message"),
    [
        ("*/*/wave-00001", flip_a_bit, "Every copy of slice 1 of file"),
        ("*/*/dataset.json", flip_a_bit, "Every copy of the description"),
        ("*/*/sample", os.remove, "Every copy of the sample"),
        ("worker-00[01]", shutil.rmtree, "Too few of the workers"),
        ("*", shutil.rmtree, "No worker has a whole dataset"),
    ],
)
def test_what_cannot_be_restored_is_named_and_left_alone(cluster, kept, pattern, damage, message):
    for path in kept.glob(pattern):
        damage(path)
    left = snapshot(kept)
    with pytest.raises(netcdc.InputError, match=f"{message}.*--input"):
        cluster.run("wordcount", dataset=kept)
    assert snapshot(kept) == left


def test_another_format_placement_or_version_is_refused(cluster, kept):
    whole = snapshot(kept)
    with pytest.raises(netcdc.InputError, match=r"read as Lines\(\)"):
        cluster.run("terasort", dataset=kept)
    with pytest.raises(netcdc.InputError, match="another placement"):
        cluster.run("wordcount", dataset=kept, scheme="li", replicas=3)
    with pytest.raises(netcdc.InputError, match=r"placed on 3 workers.*--workers 3"):
        netcdc.run("wordcount", dataset=kept, workers=2)
    assert snapshot(kept) == whole
    description = next(kept.glob("*/*/dataset.json"))
    description.write_text(description.read_text().replace("dataset/1", "dataset/2"))
    with pytest.raises(netcdc.InputError, match="format 'netcdc-dataset/2'"):
        cluster.run("wordcount", input=kept.parent / "new.txt", dataset=kept, overwrite=True)


def test_new_input_replaces_a_dataset_only_when_asked(cluster, kept):
    whole, new = snapshot(kept), kept.parent / "new.txt"
    with pytest.raises(netcdc.InputError, match="--overwrite"):
        cluster.run("wordcount", input=new, dataset=kept)
    assert snapshot(kept) == whole
    away = shutil.move(kept / "worker-001", kept.parent / "away")
    cluster.place(new, dataset=kept, overwrite=True)
    # A host that was down meanwhile comes back with its part of the old one.
    shutil.rmtree(kept / "worker-001")
    shutil.move(away, kept / "worker-001")
    assert counts(cluster.run("wordcount", input=cluster.place(dataset=kept))) == Counter(
        NEW.split()
    )
    assert len({path.name for path in kept.glob("*/_*")}) == 1


def test_two_unrelated_datasets_in_one_folder_are_never_mixed(cluster, kept):
    cluster.place(kept.parent / "new.txt", dataset=kept.parent / "other")
    shutil.rmtree(kept / "worker-001")
    shutil.move(kept.parent / "other/worker-001", kept)
    with pytest.raises(netcdc.InputError, match="different datasets"):
        cluster.run("wordcount", dataset=kept)


def test_an_interrupted_placement_leaves_the_old_dataset(cluster, kept):
    def interrupt(step):
        if step.phase == "placing input" and step.done == 2:
            raise ZeroDivisionError

    with pytest.raises(ZeroDivisionError):
        cluster.place(
            kept.parent / "new.txt", dataset=kept, overwrite=True, waves=9, progress=interrupt
        )
    assert counts(cluster.run("wordcount", dataset=kept)) == Counter(OLD.split())
    assert not list(kept.glob("*/*.new"))


@pytest.mark.parametrize("committed", [0, 1])
def test_a_crash_as_seats_are_committed(cluster, kept, committed):
    """One committed seat proves that all are whole, and none leaves no dataset."""
    for folder in sorted(kept.glob("*/_*"))[committed:]:
        folder.rename(f"{folder}.new")
    if not committed:
        with pytest.raises(netcdc.InputError, match="No worker has a whole dataset"):
            cluster.run("wordcount", dataset=kept)
        cluster.place(kept.parent / "old.txt", dataset=kept)
    result = cluster.run("wordcount", dataset=kept)
    assert counts(result) == Counter(OLD.split())
    assert (result.report["dataset"]["restored_slices"], list(kept.glob("*/*.new"))) == (0, [])


def test_workers_are_seated_by_what_they_hold(kept, monkeypatch):
    """Each worker has a folder of its own, and asks for another worker's seat."""
    monkeypatch.setenv("NETCDC_TOKEN", TOKEN)
    address = free_address()
    with ExitStack() as stack:
        workers = []
        for seat in range(3):
            (home := kept.parent / f"host{seat}" / "data").mkdir(parents=True)
            shutil.move(kept / f"worker-00{seat}", home)
            wish = ("--index", (seat + 1) % 3)
            workers.append(stack.enter_context(started("worker", address, *wish, cwd=home.parent)))
        result = netcdc.run("wordcount", dataset="data", workers=3, listen=address)
    assert counts(result) == Counter(OLD.split())
    assert [row["pid"] for row in result.report["per_worker"]] == [each.pid for each in workers]
    assert result.report["bytes"]["placement"] == 0


def test_a_dataset_inside_the_input_is_not_read_as_input(cluster, tmp_path):
    (tmp_path / "in.txt").write_text(OLD)
    for _ in range(2):
        result = cluster.run("wordcount", input=tmp_path, dataset=tmp_path / "kept", overwrite=True)
        assert counts(result) == Counter(OLD.split())


def test_a_full_disk_leaves_the_old_dataset(tmp_path):
    unshare = ["unshare", "--map-root-user", "--mount"]
    if not shutil.which("unshare") or subprocess.run([*unshare, "true"]).returncode:
        pytest.skip("needs user namespaces, to mount a small disk")
    script = """
        mkdir disk && mount -t tmpfs -o size=1m none disk
        run="run terasort --dataset disk/kept --workers 2 --json"
        "$@" $run --records 1000 > first.json
        "$@" $run --records 1e5 --overwrite
        "$@" $run > last.json
    """
    command = [*unshare, "sh", "-c", script, "sh", *NETCDC]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert "No space left on device. Make room there" in done.stderr
    first, last = (
        json.loads((tmp_path / f"{name}.json").read_text()) for name in ("first", "last")
    )
    assert first["parts"] == last["parts"]


def test_a_dataset_that_was_replaced_since_it_was_opened(cluster, kept):
    old = cluster.place(dataset=kept)
    cluster.place(kept.parent / "new.txt", dataset=kept, overwrite=True)
    with pytest.raises(netcdc.InputError, match="has been replaced or deleted"):
        cluster.run("wordcount", input=old)
    assert counts(cluster.run("wordcount", dataset=kept)) == Counter(NEW.split())


def test_only_a_full_disk_is_told_to_make_room(cluster, kept):
    with pytest.raises(netcdc.RunError, match=r"Not a directory\. Make it a folder"):
        cluster.place(kept.parent / "new.txt", dataset=kept.parent / "old.txt")
