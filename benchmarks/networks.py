"""Families of large problems, as their users would write them. The constants are invented, of the usual sizes."""

import itertools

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


def microgrid(count):
    """Inverters with droop on a ring with chords, a few of them tied to the grid. The chords may trip."""

    def mode(chord):
        dynamics = {}
        for i in range(count):
            lines = {(i + 1) % count: 1.0, (i - 1) % count: 1.0, (i + count // 2) % count: chord}
            flows = "".join(f" - {b}*sin(d{i} - d{j})" for j, b in lines.items())
            dynamics[f"d{i}"] = f"(-{0.0 if i % 3 else 1.5}*sin(d{i}){flows})/0.2"
        return dynamics

    return problem({"whole": mode(0.5), "tripped": mode(0)}, dict.fromkeys(mode(0), (-0.7, 0.7)), goal="region")


def convoy(count):
    """Trucks that watch both neighbours, with limited force. The leader's speed is broadcast, but not always heard."""

    def mode(heard):
        dynamics = {}
        for i in range(count):
            others = [j for j in (i - 1, i + 1) if j < count]
            pulls = [f"tanh(p{j} - p{i}) + 1.5*(v{j} - v{i})" if j >= 0 else "tanh(-p0) - 1.5*v0" for j in others]
            dynamics |= {f"p{i}": f"v{i}", f"v{i}": f"{' + '.join(pulls)} - {heard}*v{i} - 0.01*v{i}*abs(v{i})"}
        return dynamics

    return problem({"heard": mode(1.0), "lost": mode(0.3)}, dict.fromkeys(mode(0), (-2, 2)), goal="region")


def plate(side):
    """A square plate whose conductivity rises with its temperature, under a fan that starts and stops."""

    def mode(fan):
        dynamics = {}
        for i, j in itertools.product(range(side), repeat=2):
            cells = [
                (a, b)
                for a, b in ((i - 1, j), (i + 1, j), (i, j - 1), (i, j + 1))
                if 0 <= min(a, b) <= max(a, b) < side
            ]
            own = f"T{i}_{j}"
            flows = "".join(f" + (1 + 0.002*({own} + T{a}_{b}))*(T{a}_{b} - {own})" for a, b in cells)
            dynamics[own] = f"-{fan}*{own}{flows}"
        return dynamics

    return problem({"still": mode(0.05), "fan": mode(0.5)}, dict.fromkeys(mode(0), (-30, 30)), goal="region")


def freeway(count):
    """Daganzo's cell transmission model, in vehicles a cell, in free flow."""
    flows = ["12", *(f"min(0.6*n{i}, min(20, 0.2*(120 - n{i + 1})))" for i in range(count - 1)), f"0.6*n{count - 1}"]
    rows = {f"n{i}": f"n{i} + {flows[i]} - {flows[i + 1]}" for i in range(count)}
    keys = {"time": "discrete", "equilibrium": dict.fromkeys(rows, 20), "goal": "region"}
    return problem({"m": rows}, dict.fromkeys(rows, (0, 60)), **keys)


def genes(count):
    """Each gene has a message and a protein, and is repressed by one other and activated by another."""
    random, dynamics = np.random.default_rng(0), {}
    for i in range(count):
        a, b = (i + 1 + random.choice(count - 1, 2, replace=False)) % count
        dynamics |= {f"m{i}": f"0.4 + 0.8/(1 + p{a}^2) + 0.4*p{b}^2/(1 + p{b}^2) - m{i}", f"p{i}": f"0.2*(m{i} - p{i})"}
    return problem(
        {"m": dynamics}, dict.fromkeys(dynamics, (0, 3)), equilibrium=dict.fromkeys(dynamics, 1), goal="region"
    )


def epidemic(count, reproduction):
    """The infected share of each town, with or without travel. It dies out if `reproduction` is under 1."""

    def mode(travel):
        near = [f"(x{(i + 1) % count} + x{(i - 1) % count} + x{(i + 7) % count})/3" for i in range(count)]
        force = [f"{reproduction}*((1 - {travel})*x{i} + {travel}*{near[i]})" for i in range(count)]
        return {f"x{i}": f"(1 - x{i})*{force[i]} - x{i}" for i in range(count)}

    return problem({"open": mode(0.5), "closed": mode(0.1)}, dict.fromkeys(mode(0), (0, 1)))


def fishery(count):
    """Ricker's map on patches along a coast, between which the fish migrate in some years."""

    def mode(share):
        young = [f"x{i}*exp({0.8 + 0.1 * (i % 5):.1f}*(1 - x{i}))" for i in range(count)]
        arriving = [f"{young[max(i - 1, 0)]} + {young[min(i + 1, count - 1)]}" for i in range(count)]
        return {f"x{i}": f"(1 - 2*{share})*{young[i]} + {share}*({arriving[i]})" for i in range(count)}

    keys = {"time": "discrete", "equilibrium": dict.fromkeys(mode(0), 1), "goal": "region"}
    return problem({"stay": mode(0), "move": mode(0.2)}, dict.fromkeys(mode(0), (0.2, 2)), **keys)


def reservoir(count, radius):
    """An echo-state network, whose dense matrix has that spectral radius."""
    W = np.random.default_rng(0).standard_normal((count, count))
    W *= radius / np.abs(np.linalg.eigvals(W)).max()
    rows = {f"x{i}": f"tanh({' + '.join(f'({w:.5f})*x{j}' for j, w in enumerate(W[i]))})" for i in range(count)}
    return problem({"m": rows}, dict.fromkeys(rows, (-1, 1)), time="discrete", goal="region")


def canal(count):
    """Pools that each drain into the next through an orifice."""
    flows = ["1", *(f"sqrt(h{i})" for i in range(count))]
    rows = {f"h{i}": f"({flows[i]} - {flows[i + 1]})/{1 + i % 3}" for i in range(count)}
    return problem({"m": rows}, dict.fromkeys(rows, (0.2, 2)), equilibrium=dict.fromkeys(rows, 1), goal="region")


def metabolism(count):
    """Two-step pathways in a ring, with saturating enzymes. Nothing feeds them, so all concentrations go to zero."""
    dynamics = {}
    for i in range(count):
        dynamics |= {f"s{i}": f"0.5*p{(i - 1) % count} - 2*s{i}/(1 + s{i})", f"p{i}": f"2*s{i}/(1 + s{i}) - p{i}"}
    return problem({"m": dynamics}, dict.fromkeys(dynamics, (0, 2)), goal="region")
