"""One run with a random fault at a random moment, from a seed."""

import random
import signal
import time

from harness import filter_at, read_output, run_in_lab
from netcdc.errors import WorkerLost

WAVES = 4
MOMENTS = [  # A phase, and how many of its steps are through.
    ("connecting", 0),
    *((phase, done) for phase in ("placing input", "map and shuffle") for done in range(WAVES)),
    ("reduce", 0),
    ("writing", 0),
    ("writing", 1),
]
FAULTS = ("kill", "kill", "stop", "pause", "partition", "loss")
SCHEMES = (
    {"design": "pg:2,2"},
    {"design": "pg:2,2"},
    {"design": "ag:2,2", "scheme": "design-tight"},
    {"scheme": "li", "workers": 5, "replicas": 2, "reducers": 3},
    {"scheme": "classic", "workers": 4},
)


def strike(kind, victims):
    def fault(lab, workers):
        if kind == "partition":
            lab.partition(victims)
        for victim in victims:
            if kind == "loss":
                filter_at(lab, victim, "numgen random mod 100 < 20")
            elif kind != "partition":
                workers[victim].send_signal(signal.SIGKILL if kind == "kill" else signal.SIGSTOP)
        if kind == "pause":
            time.sleep(0.4)
            for victim in victims:
                workers[victim].send_signal(signal.SIGCONT)

    return fault


def run_with_fault(seed, job, input, folder, **options):
    """Returns what happened, the report and the output. The last two are None after an error."""
    chance = random.Random(seed)
    kind, (cue, done), scheme = map(chance.choice, (FAULTS, MOMENTS, SCHEMES))
    victims = chance.sample(range(4), chance.choice([1, 1, 2, 3]))
    transport = chance.choice(["auto", "auto", "fanout"])
    story = f"seed {seed}: {kind} {victims} at step {done} of {cue!r}, {scheme}, {transport}"
    options |= scheme | {"transport": transport, "rate": "400mbit", "lost_after": "2s"}
    fault = {"fault": strike(kind, victims), "cue": cue, "done": done}
    try:
        report = run_in_lab(job, input=input, output=folder, waves=WAVES, **fault, **options)
    except WorkerLost as error:
        assert not (folder / "_SUCCESS").exists(), story
        return f"{story}: {error}", None, None
    return story, report, read_output(folder)
