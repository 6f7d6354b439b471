from fractions import Fraction as F
from pathlib import Path

import pytest

from netcdc.config import Config
from netcdc.errors import CheckError, InputError
from netcdc.plans.files import write_plan
from netcdc.plans.measures import load, unicast_load
from netcdc.schemes import NoSuchScheme, build_plan, choose

MINE = f"{Path(__file__).parents[2]}/configs/my_scheme.py:build"


@pytest.mark.parametrize(
    ("options", "scheme", "design", "workers"),
    [
        ({}, "design", "pg:2,2", 7),
        ({"scheme": "Uncoded_Unicast"}, "uncoded-unicast", "pg:2,2", 7),
        ({"scheme": "classic", "design": "pg:2,3"}, "classic", None, 13),
        ({"scheme": "design", "workers": 13}, "design", "pg:2,3", 13),
        ({"scheme": "symmetric", "workers": 15}, "symmetric", "pg:3,2", 15),
        ({"scheme": "subsets", "workers": 14}, "subsets", "ag:3,2", 14),
        ({"scheme": "pda", "workers": 10}, "pda", None, 10),
        ({"scheme": "li"}, "li", None, 7),
        ({"scheme": MINE, "workers": 5}, "my_scheme.py:build", None, 5),
    ],
)
def test_defaults(options, scheme, design, workers):
    choice = choose(Config(**options))
    assert (choice.scheme, choice.design, choice.plan.workers) == (scheme, design, workers)


def test_baselines_run_on_any_placement(tmp_path):
    write_plan(build_plan(scheme="pda", workers=6), tmp_path / "plan.json")
    for options in (
        {"plan": tmp_path / "plan.json"},
        {"plan": MINE, "workers": 5},
        {"workers": 10},
    ):
        coded, uncoded = build_plan(**options), build_plan(**options, scheme="uncoded-unicast")
        assert (uncoded.files, uncoded.functions) == (coded.files, coded.functions)
        assert load(uncoded) == unicast_load(coded)
    subsets = build_plan(design="ag:3,2", strength=3, scheme="uncoded-multicast")
    assert (len(subsets.functions), load(subsets)) == (28, F(6, 8))


@pytest.mark.parametrize(
    ("options", "error", "message"),
    [
        ({"scheme": "hypercub"}, InputError, "Did you mean 'hypercube'"),
        ({"plan": "p.json", "design": "pg:2,2"}, InputError, "Keep one"),
        ({"plan": "p.json", "scheme": "li"}, InputError, "Keep one"),
        ({"workers": 1000}, NoSuchScheme, "up to 160 workers. Give --replicas"),
        ({"replicas": 3}, InputError, "needs --workers"),
        ({"design": "pg:2,2", "workers": 8}, NoSuchScheme, "pg:2,2, which has 7"),
        ({"design": "pg:2,2", "scheme": "li"}, NoSuchScheme, "its own placement"),
        ({"design": "ag:3,2", "strength": 3}, NoSuchScheme, "--scheme subsets"),
        ({"scheme": "subsets", "strength": 4}, NoSuchScheme, "--strength 3 or less"),
        ({"scheme": "classic", "workers": 7, "replicas": 3}, NoSuchScheme, "which has 1"),
        ({"workers": 4, "replicas": 5}, NoSuchScheme, "more than the 4 workers"),
        ({"scheme": "hypercube", "workers": 7, "replicas": 3}, NoSuchScheme, "--workers 6 --rep"),
        ({"scheme": "symmetric", "design": "ag:2,3"}, NoSuchScheme, "Nearest: paley:11, pg:2,3"),
        ({"scheme": "subsets", "workers": 13, "replicas": 4}, NoSuchScheme, "Nearest: --design"),
        ({"scheme": "li", "workers": 40, "replicas": 20}, NoSuchScheme, "limit is 1,100,000"),
        ({"scheme": MINE, "workers": 5, "reducers": 1}, NoSuchScheme, "needs s = r"),
    ],
)
def test_refusals(options, error, message):
    with pytest.raises(error, match=message):
        build_plan(**options)


@pytest.mark.parametrize(
    ("body", "error", "message"),
    [
        ("return 1 / 0", InputError, r"(?s)mine\.py\", line 3.*ZeroDivisionError"),
        ("return None", InputError, "must return a Plan"),
        ("return (", InputError, "SyntaxError"),
        ("return Plan(k, [[0]], [[9]], [])", InputError, "Function 0 names worker 9"),
        ("return Plan(k, [[0]], [[1]], [])", CheckError, r"worker 1 needs the IV v\[0,0\]"),
        ("return Plan(2, [[0]], [[0]], [])", NoSuchScheme, "--workers 3 does not fit"),
    ],
)
def test_a_faulty_scheme_of_ones_own(tmp_path, body, error, message):
    source = f"from netcdc.plans.plan import Plan\ndef build(k, r, s):\n    {body}\n"
    (tmp_path / "mine.py").write_text(source)
    with pytest.raises(error, match=message):
        build_plan(scheme=f"{tmp_path}/mine.py:build", workers=3)
