"""Questions about a nonlinear transient from a small initial set, for `large.py`."""

import lyapswitch as ls


def _asked(dynamics, box, start, **keys):
    initial = " and ".join(f"{low:.6g} <= {state} <= {high:.6g}" for state, (low, high) in start.items())
    modes = {"only": {"dynamics": dynamics}}
    return ls.Problem(states=list(dynamics), domain={"box": box}, modes=modes, initial=initial, **keys)


def laub_loomis(radius, limit):
    """The enzyme network of Laub and Loomis (1998), from the start that ARCH-COMP uses, but for all time."""
    rates = ["1.4*x3 - 0.9*x1", "2.5*x5 - 1.5*x2", "0.6*x7 - 0.8*x2*x3", "2 - 1.3*x3*x4"]
    rates += ["0.7*x1 - x4*x5", "0.3*x1 - 3.1*x6", "1.8*x6 - 1.5*x2*x7"]
    dynamics = {f"x{i + 1}": rate for i, rate in enumerate(rates)}
    middle = zip(dynamics, (1.2, 1.05, 1.5, 2.4, 1, 0.1, 0.45), strict=True)
    start = {state: (value - radius, value + radius) for state, value in middle}
    return _asked(dynamics, dict.fromkeys(dynamics, (-0.5, 6)), start, unsafe=f"x4 >= {limit}")


def coupled_oscillators():
    """Two Van der Pol oscillators, for about one period. Their speeds reach 2.7."""
    dynamics, box, start = {"t": "1"}, {"t": (-0.1, 7)}, {"t": (0, 0)}
    for own, other in ((1, 2), (2, 1)):
        dynamics |= {f"x{own}": f"y{own}", f"y{own}": f"(1 - x{own}^2)*y{own} + x{other} - 2*x{own}"}
        box |= {f"x{own}": (-4, 4), f"y{own}": (-5, 5)}
        start |= {f"x{own}": (1.25, 1.55), f"y{own}": (2.35, 2.45)}
    return _asked(dynamics, box, start, unsafe="y1 >= 2.85 or y2 >= 2.85", outside="ignore")


def after_a_fault(count):
    """A ring of machines falls back into step, after a fault has driven the first far ahead. Invented constants."""
    dynamics, start = {}, {}
    for i in range(count):
        ties = "".join(f" - 0.4*sin(d{i} - d{j % count})" for j in (i - 1, i + 1))
        dynamics |= {f"d{i}": f"w{i}", f"w{i}": f"0.5 - 0.4*w{i} - sin(d{i}){ties}"}
        start |= {f"d{i}": (0.5, 0.55), f"w{i}": (0, 0.02)}
    start |= {"d0": (2.2, 2.25), "w0": (1, 1.05)}
    return _asked(dynamics, dict.fromkeys(dynamics, (-4, 4)), start, equilibrium=["pi/6", 0] * count)
