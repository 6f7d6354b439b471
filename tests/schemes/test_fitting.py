"""Plans for input that is placed already."""

from collections import Counter
from dataclasses import replace
from fractions import Fraction
from functools import cache

import pytest

from netcdc.config import Config
from netcdc.errors import NoSuchScheme
from netcdc.plans import measures
from netcdc.plans.files import write_plan
from netcdc.plans.sizes import LARGEST
from netcdc.plans.verifier import verify
from netcdc.schemes import choose
from netcdc.schemes.drafts import Placement
from netcdc.schemes.fitting import choose_on
from netcdc.schemes.offers import SCHEMES
from netcdc.schemes.pairing import paired
from netcdc.schemes.planner import Goal

PLACEMENTS = {
    "fano": {"design": "pg:2,2"},
    "gdd": {"design": "td:2,3,2"},
    "uneven": {"design": "spread:5,4,3"},
    "subsets": {"design": "complete:5,3", "scheme": "subsets", "strength": 3},
    "swapped": {"design": "complete:5,3", "scheme": "subsets-swapped", "strength": 3},
    "li": {"scheme": "li", "workers": 4, "replicas": 2, "reducers": 1},
    "pda": {"scheme": "pda", "workers": 6, "replicas": 2},
    "hypercube": {"scheme": "hypercube", "workers": 4, "replicas": 2},
    "greedy": {"scheme": "greedy", "workers": 5, "replicas": 2, "reducers": 3},
    "uncoded": {"scheme": "uncoded-unicast", "workers": 6},
    "classic": {"scheme": "classic", "workers": 3},
}


@cache
def placed(name):
    return choose(Config.from_options(PLACEMENTS[name]))


def on(name, **options):
    return choose_on(placed(name), Config.from_options(options), Goal())


def is_held(plan, name):
    pairs = zip(plan.files, placed(name).plan.files, strict=True)
    return all(set(needed) <= set(held) for needed, held in pairs)


@pytest.mark.parametrize("name", PLACEMENTS)
def test_every_scheme_fits_the_holders_or_is_refused_with_a_remedy(name):
    for scheme in SCHEMES:
        for reducers in (None, 1, 2, 3):
            try:
                choice = on(name, scheme=scheme, reducers=reducers)
            except NoSuchScheme as error:
                assert scheme not in ("greedy", "uncoded-multicast", "uncoded-unicast")
                assert "place the input again" in str(error) or "Drop --reducers" in str(error)
                continue
            verify(choice.plan)
            assert choice.scheme == scheme
            assert reducers in (None, measures.reducers(choice.plan))
            assert is_held(choice.plan, name)
            assert scheme == "classic" or choice.plan.files == placed(name).plan.files


@pytest.mark.parametrize("name", PLACEMENTS)
def test_any_number_of_reducers_fits(name):
    for reducers in range(1, placed(name).plan.workers + 1):
        plan = on(name, reducers=reducers).plan
        verify(plan)
        assert plan.files == placed(name).plan.files
        assert set(map(len, plan.functions)) == {reducers}


@pytest.mark.parametrize("name", PLACEMENTS)
def test_the_options_that_placed_it_give_the_same_plan(name):
    options = PLACEMENTS[name]
    scheme_alone = {key: options[key] for key in options.keys() & {"scheme"}}
    without_design = {key: value for key, value in options.items() if key != "design"}
    for given in ({}, options, scheme_alone, without_design):
        assert on(name, **given).plan == placed(name).plan


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"strength": 3}, "--strength is for --scheme subsets"),
        ({"strength": 3, "scheme": "design"}, "--strength is for"),
        ({"strength": 3, "scheme": "greedy"}, "--strength is for"),
        ({"replicas": 2}, "--replicas 2 does not fit the dataset, which has 3. Drop"),
        ({"replicas": 2, "reducers": 1}, "--replicas 2 does not fit the dataset"),
        ({"replicas": 2, "scheme": "uncoded-unicast"}, "--replicas 2 does not fit the dataset"),
        ({"replicas": 3, "scheme": "classic"}, "--replicas 3 does not fit classic"),
        ({"reducers": 1, "scheme": "design"}, "--reducers 1 does not fit design"),
        ({"reducers": 8}, "more than the 7 workers. Use 7 or less"),
        ({"workers": 9}, "--workers 9 does not fit the dataset"),
        ({"design": "pg:2,3"}, "another placement than design on pg:2,3.*place the input again"),
    ],
)
def test_no_option_is_ignored(options, message):
    with pytest.raises(NoSuchScheme, match=message):
        on("fano", **options)


@pytest.mark.parametrize("scheme", [None, "subsets", "uncoded-multicast"])
def test_a_strength_picks_the_functions(scheme):
    # They are the (t − 1)-subsets of five points.
    assert len(on("subsets", scheme=scheme, strength=2).plan.functions) == 5
    assert len(on("subsets", scheme=scheme, strength=3).plan.functions) == 10


def test_a_report_names_no_design_that_was_not_used():
    assert on("li", scheme="design").design is None
    assert on("swapped", scheme="design").design is None
    assert on("subsets", scheme="design").design == "complete:5,3"


def test_a_plan_whose_files_are_in_another_order_is_renumbered(tmp_path):
    plan = placed("fano").plan
    write_plan(plan, tmp_path / "plan.json")
    backwards = replace(placed("fano"), plan=replace(plan, files=plan.files[::-1]))
    config = Config.from_options({"plan": tmp_path / "plan.json"})
    fitted = choose_on(backwards, config, Goal()).plan
    verify(fitted)
    assert fitted.files == plan.files[::-1]


def test_one_reducer_on_the_fano_plane_halves_the_uncoded_load_with_even_senders():
    plan = on("fano", reducers=1).plan
    assert measures.load(plan) == Fraction(2, 7)
    sent = Counter(each.sender for each in plan.transmissions)
    assert sent == dict.fromkeys(range(7), 6)


@pytest.mark.parametrize("name", ["gdd", "subsets", "li", "pda", "classic"])
def test_pairing_decodes_whether_or_not_files_share_a_holder(name):
    workers, files, _ = Placement.of_plan(placed(name).plan)
    plan = paired(workers, files, LARGEST).plan()
    verify(plan)
    assert measures.unicast_load(plan) / 2 <= measures.load(plan) <= measures.unicast_load(plan)
