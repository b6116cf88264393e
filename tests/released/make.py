"""Store what a release writes, for later releases to open: `python tests/released/make.py [PART ...]`.

Run it once, with the release itself on the path. The files go in the folder named after its version, and never change.
"""

import json
import shutil
import signal
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

import lyapswitch as ls
from lyapswitch.cli import main

HERE = Path(__file__).parent / ls.__version__


def system(*fields, size=2, where=(), **keys):
    """A mode for each field, which is its components with `;` between, in the states x, y, z."""
    modes = {name: {"dynamics": field.split(";")} for name, field in zip("ab", fields, strict=False)}
    for mode, condition in zip(modes.values(), where, strict=False):
        mode["where"] = condition
    states = list("xyz"[: fields[0].count(";") + 1])
    return ls.Problem(**({"states": states, "domain": {"ball": size}, "modes": modes, "switching": "arbitrary"} | keys))


def certificates():
    kick = [{"from": "a", "to": "a", "reset": {"x": "2 + 3*(x - 2)"}}]
    lopsided = [{"from": "one", "to": "two", "when": "x1 >= -5*abs(x2)"}, {"from": "two", "to": "one"}]
    problems = {
        "quadratic": (ls.load("linear_pair"), {}),
        "four_states": (ls.load("chain4"), {}),
        "network": (ls.load("pendulum"), {"candidate": "neural"}),
        "polynomial": (ls.load("dayawansa_martin"), {}),
        "where": (ls.load("johansson_rantzer"), {}),
        "hysteresis": (ls.load("hysteresis"), {}),
        "clock": (ls.load("dwell_time").replace(dwell=3), {}),
        "polynomial_clock": (ls.load("dwell_time").replace(dwell=2.72, switching=lopsided), {}),
        "least_dwell": (ls.load("impulsive").replace(dwell="minimize"), {}),
        "network_clock": (system("-x", "-2*x - x^3", dwell=1), {"candidate": "neural"}),
        "discrete": (ls.load("jsr_stable"), {}),
        "discrete_clock": (system("x/2 + 1", time="discrete", equilibrium=[2], switching=kick, dwell=3), {}),
        "region": (ls.load("van_der_pol"), {}),
        "ranges": (ls.load("pendulum_uncertain"), {}),
        "bound_only": (system("-x + 0.01; -y", "-x - 0.01; -2*y", exclude=0.1), {}),
        "shifted": (system("y; sin(x) - y", equilibrium=["pi", 0], domain={"box": {"x": [2, 4], "y": [-1, 1]}}), {}),
    }
    (HERE / "certificates").mkdir(exist_ok=True)
    expected = {}
    for name, (problem, settings) in problems.items():
        result = ls.certify(problem, workers=0, timeout=60, **settings)
        print(name, result.verdict, result.to_dict()["candidate"], f"{result.seconds:.1f} s", flush=True)
        certificate = result.certificate
        certificate.save(HERE / f"certificates/{name}.json")
        points = (problem.domain.sample(8, np.random.default_rng(0)) + problem.centre).round(4)
        expected[name] = {
            "bound": certificate.bound,
            "dwell": certificate.dwell,
            "points": points.tolist(),
            "values": {mode: certificate.value(mode, points).tolist() for mode in problem.modes},
            "contains": {mode: certificate.contains(mode, points).tolist() for mode in problem.modes},
        }
    lines = [f" {json.dumps(name)}: {json.dumps(entry)}" for name, entry in expected.items()]
    (HERE / "certificates.json").write_text("{\n" + ",\n".join(lines) + "\n}\n")


def witnesses():
    thermostat = [{"from": "a", "to": "b", "when": "x >= 0.5"}, {"from": "b", "to": "a", "when": "x <= -0.5"}]
    problems = {
        "linearisation": system("y; -sin(x) - y", equilibrium=["pi", 0]),
        "linearisation-range": system("y; -x - k*y", parameters={"k": [-0.01, 1]}),
        "cycle": ls.load("linear_pair_arbitrary"),
        "cycle-discrete": ls.load("jsr_unstable"),
        "cycle-reset": ls.load("impulsive").replace(dwell=1.1),
        "conic_cycle": ls.load("branicky_unstable"),
        "sliding_ray": ls.load("sliding_unstable"),
        "ray": system("x^3"),
        "weak_instability": system("-y + x^3; x"),
        "repeller": system("x^3 - y^3; x^3 + y^3"),
        "escape": system("-y + 0.3*max(x, 0) + 0.1*min(x, 0); x"),
        "equilibrium": system("y; -sin(x) - y", size=3.2),
        "periodic_point": system("-x/2 - x^3", time="discrete", size=1),
        "sliding_equilibrium": system("-x; -y", "2 - x; -y", where=("x >= 1 or x <= 0.5", "0.5 <= x <= 1"), size=1.5),
        "centre": system("y; -sin(x)"),
        "closed_orbit": ls.load("van_der_pol").replace(goal=None),
        "closed_orbit-switched": system("1 - x", "-1 - x", where=("x <= 0.5", "x >= -0.5"), switching=thermostat),
    }
    (HERE / "witnesses").mkdir(exist_ok=True)
    for name, problem in problems.items():
        result = ls.certify(problem, workers=0, timeout=60, candidate="quadratic")
        print(name, result.verdict, result.witness, f"{result.seconds:.1f} s", flush=True)
        result.witness.save(HERE / f"witnesses/{name}.json")


def checkpoint():
    """That of a run which is killed as soon as it has written one."""
    rate = "(sin(x*y + y*z + z*x)^2 + cos(x*y + y*z + z*x)^2 - 1.00001)"
    folder = HERE / "checkpoint"
    folder.mkdir(exist_ok=True)
    (folder / "slow.yaml").write_text(
        "states: [x, y, z]\ndomain: {ball: 1}\nmodes:\n  only:\n    dynamics:\n"
        + "".join(f"      {state}: {state}*{rate}\n" for state in "xyz")
    )
    eager = "from lyapswitch.certify import checkpoint as c; c.EVERY = c.THRIFT = 0; import lyapswitch.__main__"
    command = [sys.executable, "-c", eager, "certify", folder / "slow.yaml", "--workers", "0", "--out", folder]
    with subprocess.Popen(command) as run:
        while not any(b'"closed"' in file.read_bytes() for file in folder.glob("checkpoint-*.json")):
            assert run.poll() is None
            time.sleep(0.005)
        run.send_signal(signal.SIGKILL)


def tables():
    main(["certify", "pendulum_uncertain", "--workers", "0", "--out", str(HERE / "certification")])
    (HERE / "certification/picture.png").unlink()
    (HERE / "damper.yaml").write_text(
        "states: [x, v]\nparameters: {c: 1}\ndomain: {ball: 1}\nmodes:\n  only: {dynamics: [v, -x - c*v]}\n"
    )
    main(["survey", str(HERE / "damper.yaml"), "--vary", "c=-1,1", "--workers", "0", "--out", str(HERE / "survey")])


def study():
    (HERE / "study.yaml").write_text(
        "dataset: blobs\nhidden: 8\nmethods: [sgd, classic]\nsteps: 215\nrates: [0.03, 100]\nseeds: 1\nrefine: []\n"
    )
    with tempfile.TemporaryDirectory() as scratch:
        main(["sweep", str(HERE / "study.yaml"), "--workers", "1", "--out", scratch])
        shutil.copytree(scratch, HERE / "study", ignore=shutil.ignore_patterns("report.html"))


if __name__ == "__main__":
    HERE.mkdir(exist_ok=True)
    for part in [certificates, witnesses, checkpoint, tables, study]:
        if part.__name__ in sys.argv or len(sys.argv) == 1:
            part()
