"""`netcdc run` and `netcdc.run` in a newcomer's hands."""

import ast
import json
import os
import signal
import subprocess
import sys
import tempfile
from contextlib import suppress
from pathlib import Path

import pytest

import netcdc
from harness import NETCDC, cli

CHATTY_JOB = """
print("loading")
def mapper(line):
    print("mapping")
    yield line, 1
def reducer(line, counts):
    yield line, sum(counts)
"""


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("books").mkdir()
    Path("books/a.txt").write_text("to be or not to be\n")
    Path("design.yaml").write_text("blocks: [[1, 2], [2, 3]]")
    Path("job.py").write_text(CHATTY_JOB)


@pytest.mark.parametrize(
    ("line", "remedy"),
    [
        ("rnu wordcount", "Did you mean 'run'?"),
        ("run design.yaml", "--design design.yaml"),
        ("run wordcount a.txt", "'a.txt'. Put --input before each"),
        ("run wordcount --input a.txt b.txt", "'b.txt'. Put --input before each"),
    ],
)
def test_a_slip_gets_its_remedy(line, remedy):
    done = cli(*line.split())
    assert (done.returncode, done.stdout) == (2, "")
    assert remedy in done.stderr


@pytest.mark.parametrize(
    ("flags", "said"),
    [
        ([], "add --output DIR"),
        (["--output", "out"], "/out/part-*"),
        (["--local-output", "kept"], "kept, on the workers"),
    ],
)
def test_the_summary_says_where_the_output_is(flags, said):
    done = cli("run", "wordcount", "--input", "books", "--workers", 1, *flags)
    assert said in done.stdout.splitlines()[-1]


def test_what_a_job_prints_stays_out_of_the_json():
    done = cli("run", "job.py", "--input", "books", "--workers", 2, "--json")
    assert json.loads(done.stdout)["verified"]
    assert {"loading", "mapping"} <= set(done.stderr.split())


def test_a_terminal_gets_a_bar_and_the_json_stays_clean():
    screen, terminal = os.openpty()
    command = [*NETCDC, "run", "job.py", "--input", "books", "--workers", "1", "--json"]
    environment = os.environ | {"TERM": "xterm", "COLUMNS": "80"}
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=terminal, env=environment) as run:
        os.close(terminal)
        shown = b""
        with open(screen, "rb", buffering=0) as file, suppress(OSError):  # Linux ends with EIO.
            while more := file.read(4096):
                shown += more
        assert json.load(run.stdout)["verified"]
    assert b"planning" in shown
    assert b"loading" in shown


@pytest.mark.parametrize("report", ["books/a.txt", "books/../job.py", "run.yaml"])
def test_a_report_never_replaces_what_the_run_reads(report):
    Path("run.yaml").write_text("{job: job.py, input: books}")
    before = Path(report).read_text()
    with pytest.raises(netcdc.InputError, match="is a file that the run reads"):
        netcdc.run("run.yaml", workers=1, report=report)
    assert Path(report).read_text() == before


def test_reading_a_result_the_wrong_way_names_the_right_one():
    with pytest.raises(netcdc.InputError, match=r"not JSON keys and values. Use \.lines"):
        list(netcdc.run("wordcount", input="books", workers=1).pairs())
    with pytest.raises(netcdc.InputError, match=r"not text. Use \.outputs"):
        list(netcdc.run("terasort", records=100, workers=1).lines())
    with pytest.raises(netcdc.InputError, match="not fetched"):
        list(netcdc.run("job.py", input="books", workers=1, fetch=False).pairs())


def test_a_failed_run_leaves_no_temporary_folder(tmp_path, monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    with pytest.raises(netcdc.InputError, match="--spill missing") as held_by_its_traceback:
        netcdc.run("terasort", records=100, workers=1, spill="missing")
    assert list(tmp_path.glob("netcdc-*")) == [], held_by_its_traceback


def test_a_script_runs_without_warnings():
    script = "import netcdc; netcdc.run('terasort', records=100, workers=2)"
    done = subprocess.run([sys.executable, "-Werror", "-c", script], capture_output=True, text=True)
    assert (done.returncode, done.stderr) == (0, "")


def test_type_checkers_see_the_names_that_load_on_first_use():
    nodes = ast.walk(ast.parse(Path(netcdc.__file__).read_text()))
    imports = [n for n in nodes if isinstance(n, ast.ImportFrom) and n.module.startswith("netcdc")]
    assert sorted(alias.name for node in imports for alias in node.names) == netcdc.__all__


@pytest.mark.parametrize("line", ["--version", "designs --json", "compare --workers 2 --csv"])
def test_standard_output_on_a_full_disk(line, monkeypatch):
    monkeypatch.delenv("PYTHONUNBUFFERED", raising=False)
    with open("/dev/full", "w") as full:
        done = subprocess.run([*NETCDC, *line.split()], stdout=full, stderr=subprocess.PIPE)
    assert done.returncode == 1
    assert done.stderr.endswith(b"netcdc: Cannot write the output: No space left on device.\n")


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_an_interrupt_during_the_first_imports(number):
    Path("click.py").write_text(
        "import signal\n"
        "signal.signal(signal.SIGINT, signal.default_int_handler)\n"  # A background job ignores it.
        f"signal.raise_signal({number:d})"
    )
    done = cli("--help", env=os.environ | {"PYTHONPATH": "."})
    assert (done.returncode, done.stderr) == (1, "netcdc: Interrupted.\n")
