"""Reading the manual's examples, and running them as a reader would."""

import os
import re
import subprocess
import sys
import textwrap
from pathlib import Path
from typing import NamedTuple

ROOT = Path(__file__).parents[1]
PATH = f"{Path(sys.executable).parent}:{os.environ['PATH']}"
BLOCK = re.compile(r"^ *```(\w*)\n(.*?)^ *```", re.MULTILINE | re.DOTALL)


class Block(NamedTuple):
    language: str
    code: str
    file: str | None = None  # What the reader is told to save it as.
    heading: str | None = None  # The last one above it.


def page_blocks(page):
    *parts, _ = BLOCK.split(page.read_text())
    heading = None
    for prose, language, code in zip(parts[::3], parts[1::3], parts[2::3], strict=True):
        *_, heading = heading, *re.findall(r"(?m)^#+ (.*)", prose)
        named = re.search(r"\bas\s`([\w/]+\.\w+)`", prose.strip().split("\n\n")[-1])
        code = textwrap.dedent(code).replace("\\\n", "")
        yield Block(language, code, named and named[1], heading)


def example(page, heading, changes=(), language="sh"):
    """The first block under a heading, on few records. Each of `changes` must apply."""
    blocks = page_blocks(ROOT / "docs" / page)
    block = next(b.code for b in blocks if (b.heading, b.language) == (heading, language))
    for old, new in dict(changes).items():
        assert old in block
        block = block.replace(old, str(new))
    return re.sub(r"--records 1e\d", "--records 2000", block)


def shell(script, env=(), **options):
    """What a script printed. It must succeed."""
    environment = os.environ | {"PATH": PATH} | dict(env)
    argv = ["bash", "-exo", "pipefail", "-c", script]
    done = subprocess.run(argv, env=environment, capture_output=True, text=True, **options)
    assert done.returncode == 0 and "Traceback" not in done.stderr, done.stdout + done.stderr
    return done.stdout
