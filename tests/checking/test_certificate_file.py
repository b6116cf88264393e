"""certificate.json: it reads back exactly, and an edited or damaged one is refused or fails its check."""

import copy
import functools
import json
import operator
import random

import numpy as np
import pytest

import lyapswitch as ls
from lyapswitch.core.functions import storage

NETWORK = {"kind": "network", "weights": [[[1, 0], [0.5, 1]], [[1, 1]]], "biases": [[0.1, 0.2], [0]]}
POLYNOMIAL = {
    "kind": "polynomial",
    "flow_terms": 14,
    "basis": [[1, 0], [0, 1]],
    "flow": [[0, 1], [-1, 0]],
    "weights": [1, 1],
}
POLYNOMIAL["powers"] = [[2, 0, 0, 0], [0, 2, 0, 0]]


@pytest.fixture(scope="module")
def saved():
    """A certificate of convergence, under the least dwell time, for a stable flow that is kicked."""
    certificate = ls.certify(ls.load("impulsive"), workers=0, candidate="quadratic").certificate
    assert certificate.bound == 0
    return json.loads(certificate.to_json())


@pytest.fixture
def load(tmp_path):
    def load(data):
        path = tmp_path / "my certificate.json"
        path.write_bytes(data if isinstance(data, bytes) else json.dumps(data).encode())
        return ls.Certificate.load(path)

    return load


def edited(data, path, change):
    data = copy.deepcopy(data)
    parent = functools.reduce(operator.getitem, path[:-1], data)
    parent[path[-1]] = change(parent[path[-1]]) if callable(change) else change
    return data


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_it_reads_back_exactly(saved, load, encoding):
    certificate = load(json.dumps(saved, indent=2).replace("\n", "\r\n").encode(encoding))
    assert json.loads(certificate.to_json()) == saved
    assert encoding != "utf-8" or certificate.check(workers=0).verdict == "certified"


def negated(weights):
    return (-np.array(weights)).tolist()


EDITS = {
    "weights": (["functions", 0, "weights"], negated),
    "local weights": (["local", "functions", 0, "weights"], negated),
    "level": (["level"], lambda level: 1.1 * level),
    "inner level": (["inner_level"], lambda level: 0.9 * level),
    "radius": (["local", "radius"], lambda radius: 0.5 * radius),
    "larger hole": (["hole"], 0.06),
    "no hole": (["hole"], 0),
    "dwell": (["dwell"], 1.14),
    "dynamics": (["problem", "modes", "flow", "A", 0, 0], "-0.5"),
    "reset": (["problem", "switching", 0, "reset", "x1"], "4*x1 + x2"),
    "domain": (["problem", "domain", "ball"], "0.9"),
    "where": (["problem", "modes", "flow"], lambda mode: mode | {"where": "x2 >= 0"}),
}


@pytest.mark.parametrize("name", EDITS)
def test_an_edited_certificate_fails_its_check(saved, load, name):
    result = load(edited(saved, *EDITS[name])).check(workers=0, timeout=60)
    assert result.verdict == "refuted" and result.certificate is None


@pytest.mark.parametrize(
    ("path", "value", "message"),
    [
        (["format"], "other", "is not a certificate"),
        (["format_version"], 3, "reads version 2"),
        (["question"], "safety", "must be 'stability'"),
        (["bound"], 0.1, "'bound' is 0 exactly when"),
        (["local"], None, "'bound' is 0 exactly when"),
        (["level"], float("nan"), "finite number"),
        (["level"], float("inf"), "finite number"),
        (["level"], "1", "finite number"),
        (["dwell"], -1, "cannot be negative"),
        (["dwell"], 0, "has a clock"),
        (["problem", "dwell"], "2", "not the dwell time"),
        (["modes"], {}, "no function to the mode 'flow'"),
        (["modes", "flow"], [-1], "no function to the mode 'flow'"),
        (["functions", 0, "weights", 0], float("nan"), "finite numbers"),
        (["functions", 0, "kind"], "pickle", "must be a quadratic"),
        (["local", "functions", 0], POLYNOMIAL | {"powers": [[2, 0, 0, 0], [0, 0, 1, 0]]}, "vanish"),
        (["functions", 0], POLYNOMIAL | {"powers": [[2, 0, 0, 0], [3, -1, 0, 0]]}, "whole numbers"),
        (["functions", 0], POLYNOMIAL | {"powers": [[2, 0, 0, 0], [0, 10**9, 0, 0]]}, "limit"),
        (["functions", 0], NETWORK | {"weights": [[[1, 0]], [[1, 1]]]}, "do not fit"),
        (["functions", 0], NETWORK | {"weights": [[[1, 0], [0, 1]]] * 40, "biases": [[0, 0]] * 40}, "limit"),
    ],
)
def test_what_is_not_a_certificate_is_refused(saved, load, path, value, message):
    with pytest.raises(ls.InputError, match=r"my certificate\.json") as caught:
        load(edited(saved, path, value))
    assert message in str(caught.value)


@pytest.mark.parametrize("content", [b"", b"[" * 100_000, b"\xff\xfe\xfd", b'{"level": 1, "level": 2}', b"9" * 5000])
def test_damaged_files_are_refused(load, content):
    with pytest.raises(ls.InputError, match="is not a certificate"):
        load(content)


def test_a_name_cannot_forge_a_line_of_the_summary(saved, load):
    assert load(edited(saved, ["name"], "a\nb\x1b[8m")).problem.name == "ab[8m"


@pytest.mark.parametrize(
    "data", [NETWORK, POLYNOMIAL, {"kind": "quadratic", "weights": [[0.1, 5e-324], [1 / 3, 1e308]]}]
)
def test_functions_are_stored_to_the_last_bit(data):
    assert json.loads(json.dumps(storage.encode(storage.decode(data, 2)))) == data


def test_fuzz(saved, load):
    rng, read = random.Random(0), 0
    junk = [None, True, [], {}, [[]], [[1], [1, 2]], "x", "\ud800", 0, -1, 1, 0.5, 1e299, 1e-320, 10**400, NETWORK]
    for _ in range(300):
        data = edited(saved, ["functions", 0], rng.choice([NETWORK, POLYNOMIAL]))
        data, path = edited(data, ["local", "functions", 0], POLYNOMIAL), []
        part = data
        while isinstance(part, dict | list) and part and (not path or rng.random() < 0.8):
            path.append(rng.choice(list(part) if isinstance(part, dict) else range(len(part))))
            part = part[path[-1]]
        try:
            assert load(edited(data, path, rng.choice(junk))).obligations()
            read += 1
        except ls.InputError as error:
            assert "my certificate.json" in str(error)
    assert 20 < read < 200
