"""Families of large problems, as their users would write them. The constants are invented, of the usual sizes."""

import numpy as np
from scipy import optimize

import lyapswitch as ls


def problem(modes, box, **keys):
    modes = {name: {"dynamics": dynamics} for name, dynamics in modes.items()}
    return ls.Problem(states=list(box), domain={"box": box}, modes=modes, switching="arbitrary", **keys)


def grid(count):
    """Machines on a ring of lines, each also tied to an infinite bus."""
    random = np.random.default_rng(0)
    line, bus, power = (random.uniform(*ends, count).round(2) for ends in ((0.8, 1.5), (0.8, 1.6), (0.2, 0.6)))
    inertia = random.uniform(0.025, 0.04, count).round(3)

    def surplus(d):
        flows = line * np.sin(d - np.roll(d, -1))
        return power - bus * np.sin(d) - flows + np.roll(flows, 1)

    dynamics, box, rest = {}, {}, {}
    for i, angle in enumerate(optimize.fsolve(surplus, np.zeros(count))):
        flows = f"{line[i]}*sin(d{i} - d{(i + 1) % count}) + {line[i - 1]}*sin(d{i} - d{(i - 1) % count})"
        torque = f"{power[i]} - 0.05*w{i} - {bus[i]}*sin(d{i}) - ({flows})"
        dynamics |= {f"d{i}": f"w{i}", f"w{i}": f"({torque})/{inertia[i]}"}
        box |= {f"d{i}": [round(angle - 0.8, 2), round(angle + 0.8, 2)], f"w{i}": [-6, 6]}
        rest |= {f"d{i}": angle, f"w{i}": 0}
    return problem({"m": dynamics}, box, equilibrium=rest, goal="region")


def platoon(count):
    """Cars with drag, a lag and limited acceleration, each keeping a time gap to the one ahead."""
    dynamics, box = {}, {}
    for i in range(count):
        closing = f"({f'v{i - 1}' if i else 0} - v{i})"
        dynamics |= {f"e{i}": f"{closing} - 1.2*a{i}", f"v{i}": f"a{i} - 0.0004*((v{i} + 25)^2 - 625)"}
        dynamics[f"a{i}"] = f"(sat(0.4*e{i} + 0.9*{closing}, -4, 2) - a{i})/0.4"
        box |= {f"e{i}": [-5, 5], f"v{i}": [-4, 4], f"a{i}": [-3, 3]}
    return problem({"m": dynamics}, box, goal="region")


def building(count):
    """Rooms in rows of five, with radiation and a limited heater each. Some doors open and shut."""

    def mode(door):
        dynamics = {}
        for i in range(count):
            others = [j for j in (i - 1, i + 1, i - 5, i + 5) if 0 <= j < count]
            flows = "".join(f" + {0.3 if (i + j) % 3 else door}*(T{j} - T{i})" for j in others)
            dynamics[f"T{i}"] = f"(0.1*(21 - T{i}){flows} + q{i} - 1e-9*((T{i} + 273)^4 - 294^4))/20"
            dynamics[f"q{i}"] = f"(sat(0.8*(21 - T{i}), -1, 1) - q{i})/5"
        return dynamics

    box = {state: [16, 26] if state[0] == "T" else [-1.5, 1.5] for state in mode(0)}
    rest = {state: sum(ends) / 2 for state, ends in box.items()}
    return problem({"shut": mode(0.3), "open": mode(1.5)}, box, equilibrium=rest, goal="region")


def rod(count):
    """Diffusion with a cubic loss, by finite differences."""
    u = [0, *(f"u{i}" for i in range(count)), 0]
    rows = {
        x: f"50*({left} - 2*{x} + {right}) - 0.5*{x} - {x}^3" for left, x, right in zip(u, u[1:], u[2:], strict=False)
    }
    return problem({"m": rows}, dict.fromkeys(rows, (-1, 1)), goal="region")


def linear(matrices, **keys):
    states, modes = [f"x{i}" for i in range(len(matrices[0]))], {f"m{k}": {"A": A} for k, A in enumerate(matrices)}
    return ls.Problem(states=states, domain={"ball": 1}, modes=modes, switching="arbitrary", **keys)


def masses(count, dwell):
    """A row of masses whose springs all switch between two stiffnesses."""
    one = np.eye(count)
    L = 2 * one - np.eye(count, k=1) - np.eye(count, k=-1)
    return linear([np.block([[0 * L, one], [-k * L, -0.3 * one - 0.05 * L]]) for k in (1, 3)], dwell=dwell)


def pipe(count):
    """Diffusion with a drift that comes and goes."""
    up = np.eye(count, k=1)
    return linear([up + up.T - 2.1 * np.eye(count) + drift * (up - up.T) for drift in (0, 0.5)])
