"""The clock by which growth is planned."""

import itertools

import numba

from lyapswitch.synthesis import own_time


def test_compiling_is_left_out(monkeypatch):
    """The clock here ticks at each reading."""
    monkeypatch.setattr(own_time.time, "thread_time", itertools.count().__next__)
    monkeypatch.setattr(own_time._COMPILING, "seconds", 0.0)
    assert numba.njit(lambda x: x + 1)(1) == 2
    compiling = own_time._COMPILING.seconds
    assert compiling >= 1
    assert own_time.own_time() == own_time.time.thread_time() - 1 - compiling
