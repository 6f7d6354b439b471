"""The examples of docs/lab.md and docs/deploy.md, to be run as a reader would."""

import os
import re
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).parents[2]
PATH = f"{Path(sys.executable).parent}:{os.environ['PATH']}"


def example(page, heading, changes=(), language="sh"):
    """The first block under a heading, on few records. Each of `changes` must apply."""
    text = (ROOT / "docs" / page).read_text()
    block = re.search(rf"(?ms)^#+ {re.escape(heading)}$.*?^```{language}\n(.*?)^```", text)[1]
    for old, new in dict(changes).items():
        assert old in block
        block = block.replace(old, str(new))
    return re.sub(r"--records 1e\d", "--records 2000", block)


def shell(script, env=(), **options):
    """What a script printed. It must succeed."""
    environment = os.environ | {"PATH": PATH} | dict(env)
    argv = ["bash", "-ec", script]
    done = subprocess.run(argv, env=environment, capture_output=True, text=True, **options)
    assert done.returncode == 0, script + done.stdout + done.stderr
    return done.stdout
