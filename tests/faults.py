"""One run with a random fault at a random moment, from a seed."""

import random
import signal
import time

from harness import filter_at, read_output, run_in_lab
from netcdc.errors import WorkerLost

MOMENTS = ("connecting", "placing input", "map and shuffle", "map and shuffle", "reduce", "writing")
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
    kind, cue, scheme = chance.choice(FAULTS), chance.choice(MOMENTS), chance.choice(SCHEMES)
    victims = chance.sample(range(4), chance.choice([1, 1, 2, 3]))
    transport, after = chance.choice(["auto", "auto", "fanout"]), chance.random() ** 2 * 0.1
    story = f"seed {seed}: {kind} {victims} at {cue!r} + {after:.3f} s, {scheme}, {transport}"
    try:
        report = run_in_lab(
            job, input=input, output=folder, rate="400mbit", waves=4, lost_after="2s",
            transport=transport, fault=strike(kind, victims), cue=cue, after=after,
            **scheme, **options,
        )  # fmt: skip
    except WorkerLost as error:
        assert not (folder / "_SUCCESS").exists(), story
        return f"{story}: {error}", None, None
    return story, report, read_output(folder)
