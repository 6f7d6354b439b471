import json
import random

import pytest

from netcdc import documents
from netcdc.errors import CheckError, InputError
from netcdc.plans.files import from_document, read_plan, to_document, write_plan
from netcdc.plans.verifier import verify
from netcdc.schemes import build_plan

TRIANGLE = json.dumps(to_document(build_plan(design="complete:3,2")))


@pytest.mark.parametrize("options", [{"scheme": "hypercube", "workers": 4}, {"workers": 1}])
def test_a_written_plan_reads_back_equal(tmp_path, options):
    plan = build_plan(**options)
    write_plan(plan, tmp_path / "plan.json")
    assert read_plan(tmp_path / "plan.json") == plan


def test_byte_order_mark_and_whole_floats_read_the_same(tmp_path):
    (tmp_path / "p").write_text(TRIANGLE.replace('"workers": 3', '"workers": 3.0'), "utf-8-sig")
    assert read_plan(tmp_path / "p") == build_plan(design="complete:3,2")


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("netcdc-plan/1", "netcdc-plan/2", "netcdc-plan/1"),
        ('"workers": 3', '"workers": 2', "names worker 2, but workers run from 0 to 1"),
        ('"workers": 3', '"workers": true', "whole number"),
        ('"workers": 3', '"workers": 3, "workers": 4', "twice"),
        ('"workers": 3', '"workers": 99999999', "limit is 1,024"),
        ('"files": [', '"files": [' + "0," * 400_000, "IVs .* limit is 1,100,000"),
        ('"files": [[0, 1]', '"files": [[]', "File 0 lists no worker"),
        ('"sender": 0', '"sender": 1', "Transmission 0 lists its sender"),
        ('"sender": 0, ', "", 'Transmission 0 lacks the key "sender"'),
        ('"part": 0', '"part": 1', "Transmission 0 names part 1"),
        ('"parts": 1', '"parts": 2', "Transmission 0 mixes parts"),
        ('"parts": 1', '"parts": 1, "coefficient": 256', "Transmission 0 has coefficient 256"),
        ('"parts": 1', '"parts": 1, "coeficient": 2', "term 0: .* mean 'coefficient'"),
        ("]}]}", "]}]", "not valid JSON"),
        ('"workers": 3', '"workers": ' + "[" * 100_000, "nests too deeply"),
    ],
    ids=lambda text: text[:24],
)
def test_a_malformed_plan_names_the_place(tmp_path, old, new, message):
    (tmp_path / "plan.json").write_text(TRIANGLE.replace(old, new, 1))
    with pytest.raises(InputError, match=message):
        read_plan(tmp_path / "plan.json")


def test_every_use_of_an_iv_is_cut_alike():
    document = json.loads(TRIANGLE)
    again = json.loads(json.dumps(document["transmissions"][0]).replace('"parts": 1', '"parts": 2'))
    document["transmissions"].append(again)
    with pytest.raises(InputError, match=r"Transmission 3 cuts v\[0,1\] into 2"):
        from_document(document)


def slots(node):
    for key in range(len(node)) if isinstance(node, list) else list(node):
        yield node, key
        if isinstance(node[key], list | dict):
            yield from slots(node[key])


def test_fuzzed_plans_raise_only_our_errors(tmp_path):
    rng, outcomes = random.Random(3), set()
    junk = [None, -1, 0, 1, 2, 3, 10**30, 0.5, float("nan"), float("inf"), "1", [], {}, [[]], True]
    for trial in range(2000):
        document = json.loads(TRIANGLE)
        node, key = rng.choice(list(slots(document)))
        if trial % 4:
            node[key] = rng.choice(junk)
        else:
            del node[key]
        data = bytearray(json.dumps(document).encode())
        if trial % 5 == 0:
            data[rng.randrange(len(data))] = rng.randrange(256)
        (tmp_path / "plan.json").write_bytes(data)
        try:
            outcomes.add(verify(read_plan(tmp_path / "plan.json")))
        except (InputError, CheckError) as error:
            outcomes.add(error.exit_status)
    assert outcomes == {None, 1, 2}


def test_a_plan_may_be_larger_than_other_documents(tmp_path):
    (tmp_path / "p").write_text(TRIANGLE + " " * documents.MAX_BYTES)
    assert read_plan(tmp_path / "p") == build_plan(design="complete:3,2")
    (tmp_path / "p").unlink()


def test_a_plan_is_written_only_if_it_can_be_read(tmp_path, monkeypatch):
    plan, path = build_plan(design="pg:2,2"), tmp_path / "p"
    write_plan(plan, path)
    monkeypatch.setattr("netcdc.plans.files.MAX_BYTES", len(path.read_text()))
    write_plan(plan, path)
    with pytest.raises(InputError, match="would be over the limit"):
        write_plan(build_plan(design="pg:2,3"), path)
    assert read_plan(path) == plan
