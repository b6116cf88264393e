import numpy as np
import pytest

from lyapswitch.sweeps.config import Config
from lyapswitch.sweeps.events import labelled, onset_step
from lyapswitch.sweeps.search import bracket, next_rates


def trial(lr, accuracy=0.9, stage="grid", **others):
    calm = {"stopped": None, "spike_step": None, "onset_step": None}
    return calm | {"lr": lr, "accuracy": accuracy, "stage": stage, **others}


def search(config, onset, spike, collapse, at_once):
    trials = []
    while wanted := next_rates(config, trials, 0.1):
        for lr, stage in wanted[::-1][:at_once]:
            steps = {"onset_step": 20 if lr > onset else None, "spike_step": 3 if lr > spike else None}
            trials.append(trial(lr, 0.2 if lr > collapse else 0.9, stage, **steps))
    return labelled(trials, 0.1)


def test_each_threshold_is_bracketed_to_the_tolerance_whatever_the_order():
    truth = {"onset": 0.0123, "spike": 0.4, "collapse": 0.77}
    rows = search(Config(), **truth, at_once=100)
    for event, threshold in truth.items():
        below, above = bracket(rows, event)
        assert below <= threshold < above <= 1.05 * below
    assert rows == search(Config(), **truth, at_once=1)
    assert len({row["lr"] for row in rows}) == len(rows)


def test_a_threshold_outside_the_grid_is_left_open():
    rows = search(Config(rates=(0.1, 1.0)), onset=0.01, spike=5, collapse=5, at_once=1)
    assert [bracket(rows, "onset"), bracket(rows, "collapse"), len(rows)] == [(None, 0.1), (1.0, None), 2]


@pytest.mark.parametrize(
    ("trials", "collapsed"),
    [
        ([trial(0.001, 0.09), trial(0.01, 0.3), trial(0.1, 0.9)], [False, False, False]),
        ([trial(0.1, 0.9), trial(1, 0.6, spike_step=1), trial(10, 0.4)], [False, False, True]),
        ([trial(1, 0.1, spike_step=1), trial(10, 0.9, stopped="blew_up")], [True, True]),
    ],
    ids=["too slow is not collapse", "finite but far worse is", "so is failure at the lowest rate"],
)
def test_collapse(trials, collapsed):
    assert [row["diverged"] for row in labelled(trials, 0.1)] == collapsed


@pytest.mark.parametrize(("factor", "step"), [(-1.01, 10), (-0.99, None), (1.01, None)])
def test_onset_needs_both_reversal_and_growth(factor, step):
    assert onset_step(np.arange(50) * np.log(abs(factor)), np.full(50, np.sign(factor))) == step
