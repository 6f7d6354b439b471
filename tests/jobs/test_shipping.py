"""A job's code, from the user's files to a process that has none of them."""

import decimal
import json
import os
import py_compile
import shutil
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from textwrap import dedent
from types import ModuleType

import pytest

import netcdc
from jobs.running import run
from netcdc.errors import InputError, JobError, RunError
from netcdc.jobs.catalog import find_job
from netcdc.schemes.custom import build_custom
from netcdc.sweeps.points import check_points
from references import read_pairs

REDUCER = "\ndef reducer(key, values):\n    yield key, values[0]\n"
JOB = "import helpers\ndef mapper(line):\n    yield line, helpers.tag()" + REDUCER


def write(folder, files):
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(dedent(text))
    return folder / "job.py"


def tagged(folder, tag, first=""):
    helper = f"{first}\nTAG = {tag!r}\ndef tag():\n    return TAG\n"
    return write(folder, {"job.py": JOB, "helpers.py": helper, "in": "x\n"})


def answer(job):
    [(_, value)] = read_pairs(run(job, job.with_name("in"), size=1).parts)
    return value


def test_two_jobs_in_one_process_each_get_their_own_helper(tmp_path):
    for tag in "ab":
        job = tagged(tmp_path / tag, tag)
        result = netcdc.run(job, input=job.with_name("in"), workers=2, verify="full")
        assert list(result.pairs()) == [("x", tag)]


def test_an_edit_that_cached_bytecode_would_hide(tmp_path):
    job, helper = tagged(tmp_path, "a"), tmp_path / "helpers.py"
    py_compile.compile(helper)
    before, key = helper.stat(), sorted(find_job(job).listing.values())
    assert answer(job) == "a"
    assert sorted(find_job(job).listing.values()) == key
    tagged(tmp_path, "b")
    os.utime(helper, ns=(before.st_atime_ns, before.st_mtime_ns))
    assert answer(job) == "b"
    assert sorted(find_job(job).listing.values()) != key


def test_the_calling_program_keeps_its_modules_and_its_path(tmp_path, monkeypatch):
    mine = ModuleType("helpers")
    monkeypatch.setitem(sys.modules, "helpers", mine)
    first = "import sys, json\nsys.path.append(sys.prefix + '/x')\nassert json.MINE"
    write(tmp_path, {"json.py": "MINE = True"})
    path, finders = sys.path.copy(), sys.meta_path.copy()
    assert answer(tagged(tmp_path, "a", first)) == "a"
    assert sys.modules["helpers"] is mine and sys.modules["json"] is json
    assert (sys.path, sys.meta_path) == (path, finders)
    assert str(tmp_path) not in str([getattr(m, "__file__", "") for m in [*sys.modules.values()]])


def test_jobs_that_load_at_once_in_threads(tmp_path):
    jobs = [tagged(tmp_path / tag, tag, "import time; time.sleep(0.02)") for tag in "abcd"]
    start = threading.Barrier(len(jobs))
    with ThreadPoolExecutor(len(jobs)) as pool:
        found = list(pool.map(lambda job: (start.wait(), find_job(job))[1], jobs))
    parts = [run(job, tmp_path / "a/in", size=1).parts for job in found]
    assert list(map(read_pairs, parts)) == [[("x", tag)] for tag in "abcd"]


ORDINARY = {
    "stop.txt": "the",
    "helpers.py": """
        from __future__ import annotations
        import collections, contextlib, dataclasses, enum, functools, logging, pathlib, re
        import sqlite3, threading, typing, xml.dom.minidom

        STOP = pathlib.Path(__file__).with_name("stop.txt").read_text()
        UNSENDABLE = sqlite3.connect(":memory:")
        LIMIT, TABLE, WORD = 1, None, re.compile("[a-z]+")
        log, lock, local = logging.getLogger(__name__), threading.Lock(), threading.local()
        Point = collections.namedtuple("Point", "x y")
        Id = typing.NewType("Id", int)

        @functools.cache
        def fib(n):
            return n if n < 2 else fib(n - 1) + fib(n - 2)

        @functools.singledispatch
        def kind(value):
            return "other"

        @kind.register
        def _(value: int):
            return "int"

        @dataclasses.dataclass(frozen=True)
        class Box:
            made: typing.ClassVar[int] = 0
            size: int
            more: tuple = dataclasses.field(default_factory=tuple)

            @functools.cached_property
            def area(self):
                return self.size**2

            @functools.lru_cache(maxsize=2)
            def times(self, n):
                return self.size * n

        class Planet(enum.Enum):
            EARTH = 6, 1
            HOME = 6, 1

            def __init__(self, mass, moons):
                self.mass = mass

        class Mode(enum.IntFlag):
            R = 1
            W = 2

        @contextlib.contextmanager
        def locked():
            with lock:
                log.debug("locked")
                yield

        def load():
            global TABLE
            TABLE = LIMIT

        def counter():
            n = 0
            def add():
                nonlocal n
                n += 1
            return add, lambda: n

        add, count = counter()
        binary = functools.partial(int, base=2)

        def tag_of(text):
            return xml.dom.minidom.parseString(text).firstChild.tagName
    """,
    "pack/__init__.py": "from . import first",
    "pack/first.py": """
        import pack
        M = 1
        def f():
            from .second import N
            return N + pack.first.M
    """,
    "pack/second.py": "from space.deep import N",
    "pack/third.py": "N = 3",
    "space/deep.py": "N = 41",
    "late.py": "import helpers\nN = helpers.LIMIT",
    "broken.py": "1 / 0",
    "code.py": """
        import dataclasses
        import helpers, pack
        from helpers import Box, fib
        helpers.LIMIT = 5

        def results(never=False):
            import late, pack.third
            if never:
                import broken
            try:
                helpers.UNSENDABLE
            except Exception as error:
                refusal = str(error).split(":")[0]
            helpers.load()
            helpers.add()
            with helpers.locked():
                return [
                    helpers.STOP, helpers.TABLE, helpers.count(), fib(80), fib is helpers.fib,
                    helpers.kind(1), helpers.kind(""), helpers.WORD.findall("a b"),
                    dataclasses.asdict(Box(2)), Box(3).area, Box(3).times(2),
                    helpers.Planet["HOME"].mass, helpers.Mode.R | helpers.Mode.W,
                    helpers.Point(1, 2).y, helpers.Id(7), helpers.binary("11"),
                    helpers.tag_of("<a/>"), pack.first.f(), pack.third.N, late.N, refusal,
                ]
    """,
}
RIGHT = [
    *("the", 5, 1, 23416728348467685, True, "int", "other", ["a", "b"]),
    *({"size": 2, "more": []}, 9, 6, 6, 3, 2, 7, 3, "a", 42, 3, 5),
    "helpers.UNSENDABLE cannot be sent to the workers",
]
SEND = """
import cloudpickle, sys
from netcdc.jobs import shipping
sys.stdout.buffer.write(shipping.dumps(results))
assert not cloudpickle.list_registry_pickle_by_value()
"""
FROM_FILE = """
import pathlib
from netcdc.usercode.script import Script
path = pathlib.Path("code.py")
results = Script(path).run(path.read_text(), "job")["results"]
"""
# Pickled again on the way, as by a coordinator in a lab.
WORKER = """
import json, pickle, sys
from netcdc.jobs import shipping
results = pickle.loads(sys.stdin.buffer.read())
print(json.dumps(pickle.loads(shipping.dumps(results))()))
assert not {"helpers", "pack", "space", "late", "job"} & set(sys.modules)
"""


def python(*arguments, **options):
    return subprocess.check_output([sys.executable, *arguments], **options)


@pytest.mark.parametrize("defined_in", ["a job file", "a script", "a notebook", "a module"])
def test_ordinary_code_runs_where_its_files_are_not(tmp_path, defined_in):
    folder, code = tmp_path / "user", dedent(ORDINARY["code.py"])
    write(folder, ORDINARY | {"script.py": code + SEND, "mine.py": code})
    arguments = {
        "a job file": ["-P", "-c", FROM_FILE + SEND],
        "a script": ["script.py"],
        "a notebook": ["-c", code + SEND],
        "a module": ["-c", "from mine import results" + SEND],
    }
    sent = python(*arguments[defined_in], cwd=folder)
    shutil.rmtree(folder)
    assert json.loads(python("-P", "-c", WORKER, input=sent)) == RIGHT


def test_a_cached_helper_and_one_imported_by_the_mapper(tmp_path):
    files = {
        "job.py": "def mapper(line):\n    import cached\n    yield line, cached.f(2)" + REDUCER,
        "cached.py": "import functools\n@functools.cache\ndef f(n):\n    return n * n",
        "in": "x\n",
    }
    assert answer(write(tmp_path, files)) == 4


@pytest.mark.parametrize("call", ["globals().get('tag', str)()", "eval('tag()')"])
def test_a_global_that_is_looked_up_by_name(tmp_path, call):
    names = "unsendable = (n for n in [1])\ndef tag():\n    return 'a'\n"
    job = f"{names}def mapper(line):\n    yield line, {call}{REDUCER}"
    assert answer(write(tmp_path, {"job.py": job, "in": "x\n"})) == "a"


def test_a_decimal_context_that_the_workers_would_lack(tmp_path):
    job = tagged(tmp_path, "a", "import decimal\ndecimal.getcontext().prec = 3")
    with pytest.raises(InputError, match=r"decimal context.*localcontext"):
        find_job(job)
    assert decimal.getcontext().prec == decimal.DefaultContext.prec
    assert answer(tagged(tmp_path, "a", "import decimal\nTHIRD = decimal.Decimal(1) / 3")) == "a"


def test_an_object_that_the_job_needs_and_that_cannot_travel(tmp_path):
    job = tagged(tmp_path, "a")
    write(tmp_path, {"helpers.py": "rows = (n for n in [1])\ndef tag():\n    return next(rows)"})
    with pytest.raises(JobError, match=r"helpers\.tag cannot be sent.*generator"):
        answer(job)


LIBRARY = {"lib/__init__.py": "import os\nPID = os.getpid()\ndef pid():\n    return PID"}
RECORD = {"lib-1.dist-info/RECORD": "lib/__init__.py,,\n"}
USES_LIBRARY = "import lib\ndef mapper(line):\n    yield line, lib.pid()" + REDUCER


@pytest.mark.parametrize("how", ["target", "beside", "PYTHONPATH", "dist-packages", "pth", "hook"])
def test_an_installed_library_is_not_sent(tmp_path, how):
    folder = tmp_path / {"beside": "user"}.get(how, how)
    write(folder, LIBRARY | (RECORD if how in ("target", "beside") else {}))
    first = f"import sys; sys.path.insert(0, {str(folder)!r})\n" * (how != "beside")
    job = write(tmp_path / "user", {"job.py": first + USES_LIBRARY})
    origin = json.dumps({"url": folder.as_uri(), "dir_info": {"editable": True}})
    installed = {
        "pth": {"lib.pth": str(folder)},
        "hook": {"lib-1.dist-info/direct_url.json": origin, "lib-1.dist-info/top_level.txt": "lib"},
    }
    write(tmp_path / "site", installed.get(how, {}))
    script = f"""
import site, sys
site.USER_SITE = {str(tmp_path / "site")!r}
from netcdc.jobs.catalog import find_job
print(*sorted({{file for file, _ in find_job(sys.argv[1]).listing.values()}}))
"""
    variables = os.environ | ({how: str(folder)} if how == "PYTHONPATH" else {})
    assert python("-P", "-c", script, job, env=variables).decode().split() == [str(job)]


def test_numpy_installed_with_target(tmp_path):
    import numpy

    installed = Path(numpy.__file__).parent.parent
    (tmp_path / "target").mkdir()
    for part in installed.glob("numpy*"):
        (tmp_path / "target" / part.name).symlink_to(part)
    mapper = "def mapper(line):\n    yield line, [np.__file__, int(np.median([1, 2, 3]))]"
    write(tmp_path, {"job.py": "import numpy as np\n" + mapper + REDUCER, "in": "x\n"})
    script = """
import sys
sys.path.insert(0, "target")
import netcdc
print(*dict(netcdc.run("job.py", input="in", workers=2).pairs())["x"])
"""
    file, median = python("-c", script, cwd=tmp_path).decode().split()
    assert (Path(file).parts[-3], median) == ("target", "2")


def test_a_scheme_file_gets_its_own_helper(tmp_path):
    scheme = "from netcdc.schemes import build_plan\nimport helpers\ndef build(workers, r, s):\n"
    scheme += "    return build_plan(workers=helpers.WORKERS)"
    for workers in (2, 3):
        write(tmp_path, {"scheme.py": scheme, "helpers.py": f"WORKERS = {workers}"})
        assert build_custom(f"{tmp_path}/scheme.py:build", workers, 1, 1).workers == workers


def test_a_sweep_notices_a_helper_that_is_edited_meanwhile(tmp_path):
    options = {"job": str(tagged(tmp_path, "a")), "input": str(tmp_path / "in"), "workers": 2}
    [point] = check_points([options], lambda progress: None)
    point.check_files()
    tagged(tmp_path, "longer")
    with pytest.raises(RunError, match=r"helpers\.py changed"):
        point.check_files()
