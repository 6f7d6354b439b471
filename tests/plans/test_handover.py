from netcdc.plans.handover import handover, next_file
from netcdc.plans.plan import Plan, Term, Transmission
from netcdc.schemes import build_plan


def test_nothing_moves_where_reducers_hold_the_next_file():
    assert handover(build_plan(design="pg:2,2")) == []


def test_a_reducer_sends_each_output_to_the_holders_that_lack_it():
    plan = Plan(4, ((0, 1), (2, 3)), ((0, 1), (0, 2), (2,)), ())
    assert [next_file(plan, function) for function in range(3)] == [0, 1, 0]
    assert handover(plan) == [
        Transmission(2, (3,), (Term(1, 1),)),
        Transmission(2, (0, 1), (Term(2, 0),)),
    ]
