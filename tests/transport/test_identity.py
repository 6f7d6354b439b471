import weakref

from netcdc.transport.identity import new_token, tls_context


def test_the_keys_of_earlier_runs_are_let_go():
    contexts = [
        weakref.ref(tls_context(new_token(), "worker", "worker", server=True)) for _ in range(10)
    ]
    assert contexts[0]() is None
