import subprocess
import sys
from types import SimpleNamespace

import numpy as np
import pytest

from jobs.running import run
from netcdc.buffers import as_bytes
from netcdc.errors import InputError, JobError
from netcdc.jobs import shipping
from netcdc.jobs.calls import Driver
from netcdc.jobs.catalog import find_job
from netcdc.jobs.formats import Lines
from netcdc.jobs.job import Job, Round, Setting
from netcdc.jobs.reference import run_locally
from references import read_pairs

SETTING = Setting(1, 1, {}, None, 1 << 28)
NOTHING = as_bytes(b"")


def run_rounds(*rounds, hold=lambda buffer: buffer):
    job = Job("test", Lines(), lambda sample, setting: (round for round in rounds))
    return run_locally(job, SETTING, [lambda: NOTHING], NOTHING, hold)


def one_buffer(data, context):
    return [np.zeros(1, np.uint8)]


def same(pieces, context):
    return pieces


def test_a_job_file_and_its_helper_travel_with_their_source_lines(tmp_path):
    (tmp_path / "travelling_helper.py").write_text("def parse(text):\n    return int(text) + 1\n")
    (tmp_path / "job.py").write_text(
        "from __future__ import annotations\n"
        "import dataclasses, travelling_helper\n"
        "@dataclasses.dataclass\n"
        "class Box:\n"
        "    number: int\n"
        "def mapper(line):\n"
        "    yield Box(travelling_helper.parse(line)).number, 1\n"
        "def reducer(key, values):\n"
        "    yield key, 0\n"
    )
    sent = shipping.dumps(
        (Driver(find_job(tmp_path / "job.py"), NOTHING, SETTING).first(), SETTING)
    )
    for file in tmp_path.glob("*.py"):
        file.unlink()
    worker = """
import pickle, sys
from netcdc.jobs.calls import call_map
from netcdc.jobs.job import Context
round, setting = pickle.load(sys.stdin.buffer)
try:
    call_map(round, "1\\nseven\\n", Context(setting, round.shared))
except Exception as error:
    print(error)
"""
    message = subprocess.check_output([sys.executable, "-c", worker], input=sent).decode()
    assert message.count("Traceback") == 1
    assert message.count('  File "') == 2
    assert "yield Box(travelling_helper.parse(line)).number, 1" in message
    assert "return int(text) + 1" in message
    assert "Record: 'seven'" in message


@pytest.mark.parametrize("wrap", [dict, SimpleNamespace])
def test_functions_in_a_mapping_or_namespace(tmp_path, wrap):
    (tmp_path / "in").write_text("a\na")
    job = wrap(mapper=lambda line: [(line, 1)], reducer=lambda key, values: [(key, len(values))])
    assert read_pairs(run(job, tmp_path / "in").parts) == [("a", 2)]


@pytest.mark.parametrize(
    ("source", "message"),
    [
        (None, "Cannot read the job file"),
        ("def mapper(line) pass", r"(?s)job.py\", line 1.*SyntaxError"),
        ("import absent_module", r"(?s)import absent_module.*ModuleNotFoundError"),
        ("def mapper(line): pass", "has no reducer"),
    ],
)
def test_bad_job_files(tmp_path, source, message):
    if source:
        (tmp_path / "job.py").write_text(source)
    with pytest.raises(InputError, match=message):
        find_job(str(tmp_path / "job.py"))


def test_preloading_leaves_a_worker_nothing_to_import(tmp_path):
    np.save(tmp_path / "array.npy", np.ones((2, 2)))
    script = """
import sys
from netcdc.jobs import catalog, sources
from netcdc.jobs.job import Setting
from netcdc.jobs.reference import run_locally
catalog.preload()
before = set(sys.modules)
for job in map(catalog.find_job, catalog.BUILT_IN):
    source = sources.generated(job, 50, 0) if job.generate else sources.open_files(job.reads, ["."])
    run_locally(job, Setting(1, 2, {}, None, 8000), [source.sample], source.sample())
print([name for name in sys.modules.keys() - before if not name.startswith("_sysconfig")])
"""
    assert subprocess.check_output([sys.executable, "-c", script], cwd=tmp_path) == b"[]\n"


def test_a_misspelt_name():
    with pytest.raises(InputError, match="Did you mean 'terasort'"):
        find_job("terrasort")


@pytest.mark.parametrize("option", [{"rounds": 2}, {"params": {"a": "1"}}])
def test_an_option_that_the_job_would_ignore(tmp_path, option):
    (tmp_path / "in").touch()
    with pytest.raises(InputError, match="Leave out"):
        run("wordcount", tmp_path, **option)


@pytest.mark.parametrize(
    ("rounds", "message"),
    [
        ([], "no round"),
        (["map"], "must yield Round"),
        ([Round(lambda *_: [], same)], "one buffer for each of the 1 functions"),
        ([Round(lambda *_: ["text"], same)], "not str"),
        ([Round(lambda *_: [np.zeros(1, object)], same)], "dtype object"),
        ([Round(lambda *_: sys.exit(3), same)], "SystemExit"),
        ([Round(one_buffer, lambda *_: b"block")], "must yield its blocks"),
        ([Round(one_buffer, lambda pieces, _: pieces[0].fill(1))], "read-only"),
        ([Round(one_buffer, lambda _, c: setattr(c, "note", {1}) or [])], "note of type set"),
        ([Round(one_buffer, same, last=True)] * 2, "after one with last=True"),
        ([Round(one_buffer, same, (n for n in ()))], "cannot be sent.*generator"),
    ],
)
def test_faults_in_a_block_job(rounds, message):
    with pytest.raises(JobError, match=message):
        run_rounds(*rounds)


def test_all_that_the_reference_keeps_is_held():
    def store(pieces, context):
        context.static["kept"] = np.array([7], "<u2")
        yield from (b"", b"b")

    def again(block, context):
        return [block.tobytes() + context.static["kept"].tobytes()]

    def finish(blocks, context):
        yield b"|".join(block.data for block in blocks)

    held = []
    rounds = Round(one_buffer, store), Round(again, same, finish=finish)
    [[part]] = run_rounds(*rounds, hold=lambda buffer: held.append(buffer.tobytes()) or buffer)
    assert part.tobytes() == b"\7\0|b\7\0"
    assert held == [b"\0", b"", b"b", b"\7\0", *[b"\7\0", b"b\7\0"] * 2, part.tobytes()]
