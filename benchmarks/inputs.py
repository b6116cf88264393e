"""Problems of any size, one family for each feature, as the keys of a problem file. None is a bundled example."""

from pathlib import Path
from typing import Any

import numpy as np

type Keys = dict[str, Any]


def ring(modes: int, guards: int = 0, terms: int = 0) -> Keys:
    """Pendulums of several dampings, with thin guards between them and a long sum of small forces."""
    forces = "".join(f" + sin({1 + k / terms:.4f}*s)/{(-1) ** k * 20 * terms}" for k in range(terms))
    switches = [
        {
            "from": f"m{k % modes}",
            "to": f"m{(k + 1 + k // modes) % modes}",
            "when": f"{low:.3f} <= s <= {low + 0.02:.3f}",
        }
        for k in range(guards)
        for low in [(-1) ** k * (1 + 1.5 * k / guards)]
    ]
    return {
        "states": ["s", "v"],
        "domain": {"ball": 3},
        "modes": {f"m{k}": {"dynamics": ["v", f"-sin(s) - {0.2 + k / 50:.2f}*v{forces}"]} for k in range(modes)},
        "switching": switches,
    }


def maps(modes: int) -> Keys:
    """Linear maps under arbitrary switching, which have no quadratic in common: every pair of modes is a switch."""
    pair = np.array([[[-1, -1], [-4, 0]], [[3, 3], [-2, 1]]]) / 3.95
    matrices = {f"m{k}": {"A": (pair[k % 2] * (1 - k / 500)).round(4).tolist()} for k in range(modes)}
    return {
        "time": "discrete",
        "states": ["x", "y"],
        "domain": {"ball": 1},
        "modes": matrices,
        "switching": "arbitrary",
    }


def buffeted(modes: int) -> Keys:
    """A hardening spring under a bounded force, whose damper switches freely. It has only an ultimate bound."""
    dampings = np.linspace(1.1, 2.3, modes)
    return {
        "states": ["x", "v"],
        "parameters": {"force": [-0.07, 0.07]},
        "domain": {"box": {"x": [-1.2, 1.2], "v": [-2, 2]}},
        "modes": {f"m{k}": {"dynamics": ["v", f"force - 2*x - x^3/3 - {c:.3f}*v"]} for k, c in enumerate(dampings)},
        "switching": "arbitrary",
    }


def rota(modes: int) -> Keys:
    """Modes that take turns. Every second one is unstable, and a timer ends it."""
    stays = {}
    for k in range(modes):
        served = {"A": [[0, 1], [-3 - k / modes, -2.4]], "dwell": [1.5, 4]}
        stays[f"m{k}"] = {"A": [[0, 1], [1 + k / modes, -0.1]], "dwell": [0.1, 0.3]} if k % 2 else served
    switches = [{"from": f"m{k}", "to": f"m{(k + 1) % modes}"} for k in range(modes)]
    return {"states": ["x", "v"], "modes": stays, "switching": switches}


def obstacles(count: int) -> Keys:
    """A damped swing that must reach a target and miss some discs."""
    angles = 0.4 + 2 * np.pi * np.arange(count) / count
    return {
        "states": ["x", "y"],
        "domain": {"box": {"x": [-3, 3], "y": [-3, 3]}},
        "modes": {"swing": {"dynamics": ["y - 0.3*x", "-1.3*sin(x) - 0.6*y"]}},
        "initial": "(x - 1)^2 + (y - 0.4)^2 <= 0.09",
        "unsafe": " or ".join(f"(x - {2.2 * np.cos(a):.2f})^2 + (y - {2.2 * np.sin(a):.2f})^2 <= 0.1" for a in angles),
        "target": "x^2 + y^2 <= 0.04",
    }


def arms(modes: int) -> Keys:
    """An inverted arm whose load changes at any time. It has an input, and no controller."""
    loads = np.linspace(1, 1.4, modes)
    return {
        "states": ["q", "w"],
        "inputs": {"u": [-9, 9]},
        "domain": {"box": {"q": [-0.6, 0.6], "w": [-1.5, 1.5]}},
        "modes": {f"m{k}": {"dynamics": ["w", f"4*sin(q) + (u - 0.2*w)/{load:.3f}"]} for k, load in enumerate(loads)},
        "switching": "arbitrary",
    }


def basin(modes: int) -> Keys:
    """A soft spring whose damping changes at any time, and turns negative at large swings."""
    fields = [["v", f"-s + s^3/6 - {damping:.3f}*(1 - s^2/3)*v"] for damping in np.linspace(0.7, 1, modes)]
    return {
        "states": ["s", "v"],
        "domain": {"box": {"s": [-3, 3], "v": [-4, 4]}},
        "goal": "region",
        "modes": {f"m{k}": {"dynamics": field} for k, field in enumerate(fields)},
        "switching": "arbitrary",
    }


def policy(neurons: int, folder: Path) -> Keys:
    """The arm under a tanh network of random weights, fitted to a linear law and saved in the folder as ONNX."""
    import onnx
    from onnx import helper, numpy_helper

    random = np.random.default_rng(neurons)
    hidden, states = random.normal(0, 0.5, (2, neurons)), random.uniform(-1.5, 1.5, (500, 2))
    features = np.tanh(states @ hidden)
    output = np.linalg.solve(features.T @ features + 0.1 * np.eye(neurons), features.T @ states @ [[-9], [-3]])
    graph = helper.make_graph(
        [
            helper.make_node("MatMul", ["states", "hidden"], ["sums"]),
            helper.make_node("Tanh", ["sums"], ["features"]),
            helper.make_node("MatMul", ["features", "output"], ["u"]),
        ],
        "policy",
        [helper.make_tensor_value_info("states", onnx.TensorProto.DOUBLE, [None, 2])],
        [helper.make_tensor_value_info("u", onnx.TensorProto.DOUBLE, [None, 1])],
        [numpy_helper.from_array(hidden, "hidden"), numpy_helper.from_array(output, "output")],
    )
    onnx.save(helper.make_model(graph), folder / "policy.onnx")
    return arms(2) | {"controller": {"onnx": "policy.onnx"}}


def converter(levels: int) -> Keys:
    """A converter that can apply any of several voltages. A law must choose them, to bring the output into a band."""
    voltages = np.linspace(0, 2, levels)
    return {
        "states": ["i", "v"],
        "domain": {"box": {"i": [-0.5, 2], "v": [0, 2]}},
        "modes": {f"m{k}": {"dynamics": [f"{e:.3f} - v - 0.3*i", "i - 0.8*v"]} for k, e in enumerate(voltages)},
        "switching": "design",
        "dwell": 0.1,
        "target": "0.8 <= v <= 1.1 and 0.5 <= i <= 1",
    }


def dense(states: int, folder: Path) -> Keys:
    """Two dense linear modes that switch freely. Their matrices are saved in the folder, as a MATLAB file."""
    from scipy.io import savemat

    shared, *own = np.random.default_rng(states).normal(0, states**-0.5, (3, states, states))
    savemat(folder / "plant.mat", {f"A{k}": shared + part / 5 - 1.6 * np.eye(states) for k, part in enumerate(own)})
    return {
        "states": [f"x{k}" for k in range(states)],
        "modes": {f"m{k}": {"A": {"file": "plant.mat", "name": f"A{k}"}} for k in range(2)},
        "switching": "arbitrary",
    }


def lattice(states: int) -> Keys:
    """A ring of softening springs, each weakly pushed by the next."""
    count, dynamics = states // 2, {}
    for k in range(count):
        dynamics[f"x{k}"] = f"v{k}"
        dynamics[f"v{k}"] = f"-x{k} + x{k}^3/4 - {1 + k / count:.3f}*v{k} + 0.08*x{k}*x{(k + 1) % count}"
    box = {state: [-2, 2] for state in dynamics}
    return {"states": list(dynamics), "domain": {"box": box}, "goal": "region", "modes": {"m": {"dynamics": dynamics}}}


def gaussian(modes: int) -> Keys:
    """Random maps of four states that switch freely, for their joint spectral radius."""
    matrices = np.random.default_rng(modes).normal(0, 0.5, (modes, 4, 4)).round(3)
    return {
        "time": "discrete",
        "states": ["a", "b", "c", "d"],
        "modes": {f"m{k}": {"A": matrix.tolist()} for k, matrix in enumerate(matrices)},
        "switching": "arbitrary",
    }
