"""A witness file is data, and an edited one does not replay."""

import json
import math

import pytest

from lyapswitch.errors import InputError
from lyapswitch.refutation import Depth, Witness, find_witness
from lyapswitch.refutation.witness import CONFIRMATIONS
from lyapswitch.systems.problem import load

PROBLEMS = {
    "cycle": load("dwell_time").replace(dwell=2.7),
    "cone": load("branicky_unstable"),
    "slide": load("sliding_unstable"),
    "range": load("pendulum_uncertain").replace(parameters={"G": [-1, 1]}),
    "point": load("pendulum").replace(domain={"ball": 4}),
    "orbit": load("van_der_pol").replace(goal=None),
}


@pytest.fixture(scope="module")
def texts():
    return {name: find_witness(p, Depth.THOROUGH, seed=0, deadline=math.inf).to_json() for name, p in PROBLEMS.items()}


def edited(text, keys, value, folder):
    content = place = json.loads(text)
    for key in keys[:-1]:
        place = place[key]
    place[keys[-1]] = value
    (folder / "witness.json").write_text(json.dumps(content))
    return Witness.load(folder / "witness.json")


@pytest.mark.parametrize(
    ("name", "keys", "value"),
    [
        ("cycle", ("problem", "dwell"), "2.71"),
        ("cycle", ("problem", "dwell"), "minimize"),
        ("cycle", ("problem", "modes", "one", "where"), "x1 >= 0"),
        ("cycle", ("legs", 0, "duration"), 9.0),
        ("cycle", ("legs", 0, "switch"), None),
        ("cone", ("problem", "modes", "one", "A"), [[-50, 10], [-100, -50]]),
        ("cone", ("problem", "modes", "one", "where"), "x1*x2 <= 0 and (x1 + x2)^2 >= 1e-8*x1^2"),
        ("cone", ("problem", "dwell"), "0.05"),
        ("slide", ("problem", "dwell"), "0.001"),
        ("slide", ("point",), ["-1", "0"]),
        ("range", ("problem", "parameters", "G"), ["0.5", "1"]),
        ("range", ("parameters", "G"), "1"),
        ("range", ("parameters",), {}),
        ("point", ("point",), ["0", "0"]),
        ("point", ("problem", "domain", "ball"), "3"),
        ("point", ("problem", "goal"), "region"),
        ("orbit", ("point",), ["1", "0"]),
        ("orbit", ("legs", 0, "duration"), 1e-12),
        ("orbit", ("problem", "domain"), {"ball": "2.8"}),
    ],
)
def test_an_edited_witness_does_not_replay(texts, tmp_path, name, keys, value):
    assert edited(texts[name], ("name",), "renamed", tmp_path).replay()
    assert not edited(texts[name], keys, value, tmp_path).replay()


@pytest.mark.parametrize("kind", CONFIRMATIONS)
@pytest.mark.parametrize("name", ["cycle", "cone", "slide"])
def test_no_kind_of_claim_holds_for_a_stable_problem(texts, tmp_path, name, kind):
    content = json.loads(texts[name]) | {"kind": kind}
    for mode in content["problem"]["modes"].values():
        mode["A"] = [[-1, 2], [-2, -1]]
    assert not edited(json.dumps(content), ("kind",), kind, tmp_path).replay()


@pytest.mark.parametrize(
    ("keys", "value", "cause"),
    [
        (("format",), "other", "not a witness"),
        (("format_version",), 99, "version 99"),
        (("kind",), "hunch", "unknown value"),
        (("legs",), [], "at least one leg"),
        (("legs", 0, "mode"), "three", "unknown mode"),
        (("legs", 0, "switch"), 7, "index"),
        (("legs", 0, "duration"), math.nan, "expected a time"),
        (("point",), ["1"], "expected 2 numbers"),
        (("point",), ["1", "print(1)"], "expected a number"),
        (("problem", "states"), [], "at least one state"),
    ],
)
def test_a_damaged_file_names_its_fault(texts, tmp_path, keys, value, cause):
    with pytest.raises(InputError, match=cause):
        edited(texts["cone"], keys, value, tmp_path)


def test_a_missing_or_garbled_file_is_bad_input(tmp_path):
    with pytest.raises(InputError, match="cannot be read"):
        Witness.load(tmp_path / "none.json")
    (tmp_path / "half.json").write_text('{"format": ')
    with pytest.raises(InputError, match="not JSON"):
        Witness.load(tmp_path / "half.json")
