import os
import socket
import stat

from netcdc.jobs import trial


def test_a_trial_has_none_of_the_coordinators_sockets(monkeypatch):
    def is_a_socket():
        yield stat.S_ISSOCK(os.fstat(listener.fileno()).st_mode)

    monkeypatch.setattr(trial, "SECONDS", 30)
    with socket.create_server(("127.0.0.1", 0)) as listener:
        assert trial.last_estimate(is_a_socket) is False
        assert next(is_a_socket())
