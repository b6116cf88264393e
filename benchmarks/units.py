"""Every example in other units and in sheared states: python -m benchmarks.units [NAME or FOLDER...]

A ball is first replaced by the box inside it, since a scaled ball cannot be written. Nor can a sheared box: the new
domain is a box inside it or, under `goal: region`, round it; only then is the region's volume comparable.
"""

import math
import sys
import time

import numpy as np
import sympy

import lyapswitch as ls
from lyapswitch.core.questions.problem import EXAMPLES

SCALES = (1e-3, 1e4)  # of the first two states
SHEAR = 3.0  # times the second state, added to the first; each in powers of ten of its width


def _combinations(matrix: np.ndarray, terms: list[str]) -> list[str]:
    return [" + ".join(f"({w:.12g})*({term})" for w, term in zip(row, terms, strict=True) if w) for row in matrix]


def box_of(problem: ls.Problem) -> np.ndarray:
    """Its low and high corners, for a system with no domain too."""
    box = problem.system.domain.box
    return box if "box" in problem.source.get("domain", ()) else box / math.sqrt(box.shape[1])


def in_states(problem: ls.Problem, matrix: np.ndarray, box: np.ndarray) -> ls.Problem:
    """The same system in z = matrix · x, on that box if it has a domain."""
    source = {key: value for key, value in problem.source.items() if key != "exclude"}
    old = list(source["states"])
    new = [f"new_{state}" for state in old]

    def image(parts: dict[str, str] | list[str]) -> dict[str, str]:
        terms = parts if isinstance(parts, list) else [parts.get(state, state) for state in old]
        return dict(zip(new, _combinations(matrix, terms), strict=True))

    def mode(keys: dict) -> dict:
        rows = [" + ".join(f"({a})*{x}" for a, x in zip(row, old, strict=True)) for row in keys.get("A", [])]
        return {key: value for key, value in keys.items() if key != "A"} | {"dynamics": image(rows or keys["dynamics"])}

    source["states"] = new
    source["let"] = dict(zip(old, _combinations(np.linalg.inv(matrix), new), strict=True)) | source.get("let", {})
    source["modes"] = {name: mode(keys) for name, keys in source["modes"].items()}
    if "domain" in source:
        source["domain"] = {"box": {z: [f"{end:.6g}" for end in ends] for z, ends in zip(new, box.T, strict=True)}}
    if "equilibrium" in source:
        source["equilibrium"] = image(source["equilibrium"])
    if isinstance(source.get("switching"), list):
        source["switching"] = [s | {"reset": image(s["reset"])} if "reset" in s else s for s in source["switching"]]
    return ls.Problem(**source)


def versions(problem: ls.Problem) -> dict[str, ls.Problem]:
    """There is no shear of one state, nor of a box whose sides the equilibrium is on or next to."""
    box = box_of(problem)
    n, middle, widths = box.shape[1], box.mean(axis=0), (box[1] - box[0]) / 2
    scales, shear = np.array([*SCALES, *np.ones(n)])[:n], np.eye(n)
    found = {
        "as written": in_states(problem, np.eye(n), box),
        "scaled": in_states(problem, np.diag(scales), box * scales),
    }
    if n > 1 and ("equilibrium" in problem.source or (np.abs(box) > widths / 10).all()):
        shear[0, 1] = SHEAR * 10.0 ** math.trunc(math.log10(widths[0] / widths[1]))
        around = np.abs(shear) @ widths
        inside = around / (np.abs(np.linalg.inv(shear)) @ around / widths).max()
        reach = around if problem.source.get("goal") == "region" else inside
        found["sheared"] = in_states(problem, shear, shear @ middle + np.array([-reach, reach]))
    return found


def carried(proof: ls.Certificate, sheared: ls.Problem) -> ls.Certificate | None:
    """What the functions of the version as written prove in the sheared one: a share to compare its own with."""
    states = [state.removeprefix("new_") for state in sheared.source["states"]]
    old = {f"new_{state}": sympy.sympify(sheared.source["let"][state]) for state in states}
    functions = {}
    for mode in proof.shares:
        function = proof.function(mode).to_sympy()
        functions[mode] = function.xreplace({symbol: old[symbol.name] for symbol in function.free_symbols})
    return ls.certify(sheared, candidate=functions, workers=0).certificate


def main() -> None:
    ls.certify(ls.load("pendulum"), workers=0)  # loads the libraries
    print("| Example | As written | Scaled | Sheared |\n|---|---|---|---|")
    files = [*sorted(EXAMPLES.glob("*.yaml")), *sorted(EXAMPLES.glob("engineering/*.yaml"))]
    for file in (file for file in files if {file.stem, file.parent.name} & {*sys.argv[1:]} or len(sys.argv) == 1):
        cells = []
        for problem in versions(ls.load(file)).values():
            start = time.process_time()
            result = ls.certify(problem, workers=0)
            cell = result.verdict
            if proof := result.certificate:
                cell = f"{'a bound' if proof.bound else 'converges'}, {proof.share:.1%}, volume {proof.volume:.3g}"
                cell += f", dwell {proof.dwell:.4g}" if proof.dwell else ""
            cells.append(f"{cell}; {time.process_time() - start:.1f} s")
        print(f"| `{file.stem}` | {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
