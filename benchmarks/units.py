"""Every example in other units and in sheared states: python -m benchmarks.units [NAME...]

A ball is first replaced by the box inside it, since a scaled ball cannot be written. Nor can a sheared box: the new
domain is a box inside it or, under `goal: region`, round it; only then is the region's volume comparable.
"""

import math
import sys
import time

import numpy as np

import lyapswitch as ls

SCALES = (1e-3, 1e4)  # of the first two states
SHEAR = 3.0  # times the second state, added to the first


def _combinations(matrix: np.ndarray, terms: list[str]) -> list[str]:
    return [" + ".join(f"({w:.12g})*({term})" for w, term in zip(row, terms, strict=True) if w) for row in matrix]


def half_widths(problem: ls.Problem) -> np.ndarray:
    sides = problem.system.domain.box[1]
    return sides / math.sqrt(len(sides)) if "ball" in problem.source["domain"] else sides


def in_states(problem: ls.Problem, matrix: np.ndarray, widths: np.ndarray) -> ls.Problem:
    """The same system in z = matrix · x, on the box of those half-widths. Its equilibrium must be the origin."""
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
    source["domain"] = {"box": {z: [-float(f"{w:.6g}"), float(f"{w:.6g}")] for z, w in zip(new, widths, strict=True)}}
    if isinstance(source.get("switching"), list):
        source["switching"] = [s | {"reset": image(s["reset"])} if "reset" in s else s for s in source["switching"]]
    return ls.Problem(**source)


def versions(problem: ls.Problem) -> dict[str, ls.Problem]:
    widths = half_widths(problem)
    same, shear = np.eye(len(widths)), np.eye(len(widths))
    scales, shear[0, 1] = np.array([*SCALES, *np.ones(len(widths) - 2)]), SHEAR
    around = np.abs(shear) @ widths
    inside = around / (np.abs(np.linalg.inv(shear)) @ around / widths).max()
    return {
        "as written": in_states(problem, same, widths),
        "scaled": in_states(problem, np.diag(scales), scales * widths),
        "sheared": in_states(problem, shear, around if problem.source.get("goal") == "region" else inside),
    }


def main() -> None:
    ls.certify(ls.load("pendulum"), workers=0)  # loads the libraries
    print("| Example | As written | Scaled | Sheared |\n|---|---|---|---|")
    for name in sys.argv[1:] or ls.examples():
        cells = []
        for problem in versions(ls.load(name)).values():
            start = time.process_time()
            result = ls.certify(problem, workers=0)
            cell = result.verdict
            if proof := result.certificate:
                cell = f"{'a bound' if proof.bound else 'converges'}, {proof.share:.1%}, volume {proof.volume:.3g}"
                cell += f", dwell {proof.dwell:.4g}" if proof.dwell else ""
            cells.append(f"{cell}; {time.process_time() - start:.1f} s")
        print(f"| `{name}` | {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
