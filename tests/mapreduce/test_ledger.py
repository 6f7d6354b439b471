"""The ledger, against sums that were worked out on paper."""

from types import SimpleNamespace

import pytest

from netcdc.control.exchanges import Snapshot
from netcdc.exchange import manifest
from netcdc.exchange.meter import Span
from netcdc.mapreduce import ledger as ledger_module
from netcdc.mapreduce.ledger import Discrepancy, Ledger
from netcdc.plans.plan import Plan, Term, Transmission
from netcdc.transport.tally import CODED, HEADERS, PLACEMENT, RECOVERY, SHUFFLE

PLAN = Plan(
    workers=3,
    files=((0, 1), (0, 2)),
    functions=((1,), (2,)),
    transmissions=(
        Transmission(0, (1, 2), (Term(0, 1), Term(1, 0, 0, 3))),
        Transmission(1, (2,), (Term(1, 0, 1, 3),)),
        Transmission(1, (2,), (Term(1, 0, 2, 3),)),
    ),
)


def booked(*exchanges):
    """Each exchange is the lengths of v[0, 1] and v[1, 0]."""
    ledger = Ledger(PLAN)
    ledger.begin_round("first")
    for lengths in exchanges:
        ledger.expect(described(*lengths))
    return ledger


def described(whole, in_thirds):
    entries = manifest.blank(2, 2)
    entries["length"] = [[1000, whole], [in_thirds, 0]]
    return entries


def having_sent(*counts):
    def snapshot(count):
        rows = [("multicast", SHUFFLE, CODED, count - 1), ("fanout", SHUFFLE, CODED, 1)]
        others = [("fanout", SHUFFLE, HEADERS, 50), ("fanout", RECOVERY, CODED, 70)]
        return Snapshot(counts=rows + others if count else others)

    return dict(enumerate(map(snapshot, counts)))


@pytest.mark.parametrize(
    ("lengths", "expected"),
    [((9, 9), [9, 3, 3]), ((2, 10), [4, 4, 2]), ((0, 1), [1, 0, 0]), ((0, 0), [0, 0, 0])],
)
def test_a_sum_is_as_long_as_its_longest_term(lengths, expected):
    ledger = booked(lengths)
    assert ledger.expected.tolist() == expected
    assert ledger.rounds[0].intermediate == 1000 + sum(lengths)


@pytest.mark.parametrize(
    ("sent", "alive", "found"),
    [
        ((13, 12, 0), [0, 1, 2], None),
        ((13, 13, 0), [0, 1, 2], Discrepancy(1, 13, 12)),
        ((12, 12, 0), [0, 1, 2], Discrepancy(0, 12, 13)),
        ((13, 12, 1), [0, 1, 2], Discrepancy(2, 1, 0)),
        ((12, 0, 0), [0, 1], None),
        ((14, 0, 0), [0, 1], Discrepancy(0, 14, 13)),
    ],
)
def test_workers_send_exactly_their_share_or_after_a_loss_no_more(sent, alive, found):
    assert booked((9, 9), (2, 10)).discrepancy(having_sent(*sent), alive) == found


def test_each_round_books_only_what_was_counted_during_it():
    def so_far(coded, padding, placed):
        placing = [("fanout", PLACEMENT, kind, placed) for kind in (CODED, HEADERS)]
        worker = Snapshot(counts=[("multicast", SHUFFLE, CODED, coded)], padding=padding)
        return {0: worker, 1: worker, 3: Snapshot(counts=placing)}

    ledger = booked()
    ledger.end_round(so_far(10, 0.5, 100), [0, 0, 0])
    ledger.begin_round("second")
    ledger.end_round(so_far(25, 2.0, 100), [0, 0, 0])
    rows = [(book.name, book.coded, book.padding, book.placement) for book in ledger.rounds]
    assert rows == [("first", 20, 1.0, 200), ("second", 30, 3.0, 0)]


def test_spans_are_on_the_coordinators_clock_and_of_their_own_round():
    ledger = booked()
    snapshots = {
        0: Snapshot(round=0, spans={"map": Span(1, 2, 1), "reduce": Span(5, 6, 1)}),
        1: Snapshot(round=0, spans={"map": Span(101.5, 103, 0.5)}),
        2: Snapshot(round=-1, spans={"map": Span(-50, 50, 9)}),
    }
    ledger.end_round(snapshots, [0, 100, 0])
    [book] = ledger.rounds
    assert book.span("map") == Span(1, 3, 1.5)
    assert book.span("map", "reduce") == Span(1, 6, 2.5)
    assert book.span("decode") is None


def test_after_a_restart_the_plan_asks_for_no_more_and_rounds_keep_counting():
    ledger = booked((9, 9))
    ledger.abandon({0: Snapshot(round=0, spans={"map": Span(1, 2, 1)})}, [0, 0, 0])
    assert ledger.begin_round("again") == 1
    ledger.expect(described(90, 90))
    assert ledger.expected.tolist() == [9, 3, 3]
    assert [book.intermediate for book in ledger.rounds] == [1180]
    assert [book.span("map") for book in ledger.abandoned] == [Span(1, 2, 1)]


def test_placements_that_overlap_are_timed_once(monkeypatch):
    ledger, clock = Ledger(PLAN), SimpleNamespace(now=0, monotonic=lambda: clock.now)
    monkeypatch.setattr(ledger_module, "time", clock)
    with ledger.placing():
        clock.now = 1
        with ledger.placing():
            clock.now = 3
    clock.now = 10
    with pytest.raises(OSError), ledger.placing():
        clock.now = 14
        raise OSError
    assert ledger.placement_seconds == 7
