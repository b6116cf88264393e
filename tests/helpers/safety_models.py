"""Small problems of safety whose answers are known."""

from pathlib import Path

import lyapswitch as ls

MODELS = Path(__file__).parents[2] / "benchmarks/certifier/safety_models"


SPRING = {
    "states": ["x", "v"],
    "domain": {"ball": 2},
    "modes": {"only": {"dynamics": ["v", "-x - 0.2*v"]}},
    "initial": "abs(x) <= 0.01 and 0.99 <= v <= 1",
}


HEATER = {
    "states": ["T"],
    "domain": {"box": {"T": [15, 25]}},
    "modes": {"on": {"dynamics": ["30 - T"], "where": "T <= 21"}, "off": {"dynamics": ["10 - T"], "where": "T >= 19"}},
    "switching": [{"from": "on", "to": "off", "when": "T >= 21"}, {"from": "off", "to": "on", "when": "T <= 19"}],
    "initial": {"on": "16 <= T <= 17"},
}


PENDULUM = {
    "states": ["s", "v"],
    "domain": {"box": {"s": [-4, 4], "v": [-4, 4]}},
    "modes": {"only": {"dynamics": ["v", "-sin(s) - 0.5*v"]}},
}


def line(field, initial, **keys):
    modes = field if isinstance(field, dict) else {"only": {"dynamics": [field]}}
    return {"states": ["x"], "domain": {"box": {"x": [-2, 2]}}, "modes": modes, "initial": initial, **keys}


def ball(bounce):
    return {
        "states": ["h", "v"],
        "domain": {"box": {"h": [0, 3], "v": [-10, 10]}},
        "modes": {"fly": {"dynamics": ["v", "-9.81"], "where": "h >= 0"}},
        "switching": [{"from": "fly", "to": "fly", "when": "h <= 0 and v <= 0", "reset": {"v": f"-{bounce}*v"}}],
        "initial": "0.9 <= h <= 1 and v == 0",
    }


TIMED = line(
    {"up": {"dynamics": ["1"], "dwell": [0.2, 0.5]}, "down": {"dynamics": ["-x"], "dwell": [1, 2]}},
    {"up": "x == 0"},
    switching="arbitrary",
)


SLIDING = {
    "states": ["x", "y"],
    "domain": {"ball": 3},
    "modes": {
        "above": {"dynamics": ["1 - x", "-1"], "where": "y >= 0"},
        "below": {"dynamics": ["-x", "1"], "where": "y <= 0"},
    },
    "switching": "arbitrary",
    "initial": "x == 0 and y == 0.1",
}


FRICTION = SPRING | {"modes": {"only": {"dynamics": ["v", "-x - 0.1*sign(v)"]}}, "initial": "x == 1 and v == 0.01"}


LOSSLESS = SPRING | {"modes": {"only": {"dynamics": ["v", "-x"]}}}


BRAKING = {
    "states": ["s", "v"],
    "domain": {"box": {"s": [-1, 4], "v": [-1, 3]}},
    "modes": {"brake": {"dynamics": ["v", "-1"], "where": "v >= 0"}, "stopped": {"dynamics": ["0", "0"]}},
    "switching": [{"from": "brake", "to": "stopped", "when": "v <= 0"}],
    "initial": {"brake": "s == 0 and 1 <= v <= 2"},
}


HALTING = line(
    {"count": {"dynamics": ["x + 0.3"], "where": "x <= 1"}, "halt": {"dynamics": ["x"], "where": "x >= 1"}},
    {"count": "0 <= x <= 0.5"},
    time="discrete",
    switching=[{"from": "count", "to": "halt"}],
)


def answer(keys, **settings):
    return ls.certify(ls.Problem(**keys), workers=0, timeout=120, **settings)


def reopened(result, tmp_path):
    """The certificate or the witness, saved, loaded and proved again."""
    (result.certificate or result.witness).save(tmp_path / "saved.json")
    if result.certificate:
        found = ls.Certificate.load(tmp_path / "saved.json")
        assert found.check(workers=0).verdict == "certified"
    else:
        found = ls.Witness.load(tmp_path / "saved.json")
        assert found.replay() and found.description == result.witness.description
    return found
