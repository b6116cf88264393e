"""What a panel shows of a safety question: its sets, and any bounds on the reachable states."""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import to_rgba
from matplotlib.patches import PathPatch
from matplotlib.path import Path

from lyapswitch.core.expressions.formulas import Formula, either
from lyapswitch.core.model.sets import inside
from lyapswitch.core.questions.safety import Safety, SafetyProof
from lyapswitch.reporting.pictures.canvas import ALARM, INK, Canvas, short
from lyapswitch.reporting.pictures.shapes import View
from lyapswitch.simulation.trajectory import Trajectory

STYLES = {
    "initial": ("#1d9470", 0.45, "-"),
    "unsafe": (ALARM, 0.3, "-"),
    "target": ("#8e5bb5", 0.5, "-"),
    "remain": ("#8e5bb5", 0.1, "--"),
}


def _shadow(formula: Formula, view: View) -> Formula:
    """The set without its bounds on states that are not shown, so that a box is seen whatever the slice."""
    shown = sum(1 << state for state in view.states)
    return tuple(tuple(atom for atom in case if atom.expr.free & shown) for case in formula)


def overlay(canvas: Canvas, axes: Axes, view: View, question: Safety, proof: SafetyProof | None, mode: str) -> None:
    system = question.system
    domain, note = inside(system, system.y), " (projected)" if system.n > 2 else ""
    sets = {
        "remain": question.remain,
        "unsafe": question.unsafe,
        "initial": (question.initial or {}).get(mode),
        "target": question.target,
    }
    for name, formula in sets.items():
        shown = sum(1 << state for state in view.states)
        if name == "unsafe" and formula:  # a case that reads no state of this plane would cover it all
            formula = tuple(case for case in formula if any(atom.expr.free & shown for atom in case))
        if formula:
            (colour, alpha, dashes), drawn = STYLES[name], _shadow(either((case + domain,) for case in formula), view)
            patch = PathPatch(view.below(view.margin(drawn)))
            canvas.patch(axes, patch, name + note, facecolor=to_rgba(colour, alpha), lw=0, zorder=2.2)
            canvas.line(axes, view.outline(drawn), color=colour, lw=1.3, ls=dashes, zorder=2.3)
    if tube := getattr(proof, "tube", None):
        low, high = tube.bounds[..., view.states] + system.centre[view.states]
        corners = np.where([[[0, 0]], [[1, 0]], [[1, 1]], [[0, 1]]], high, low).swapaxes(0, 1)
        swept = PathPatch(Path.make_compound_path_from_polys(corners))
        canvas.patch(axes, swept, f"reachable bounds{note}", facecolor=to_rgba(INK, 0.3), lw=0, zorder=2.1)
    if question.stability and system.n > 1:
        canvas.line(axes, system.centre[view.states][None], marker="+", color=INK, ms=5, mew=0.8, zorder=5)


def history(axes: Axes, question: Safety, trajectory: Trajectory) -> np.ndarray:
    """Set the axes up for one state of a witness against time, and return its rows.

    The state is the one that moves most, of those that the question's sets read.
    """
    system, sets = question.system, (question.unsafe, question.target, question.remain)
    read = [any(atom.expr.free & y.free for one in sets for case in one or () for atom in case) for y in system.y]
    state = int((np.ptp(trajectory.states, axis=0) / system.domain.scale + 10 * np.array(read)).argmax())
    values = trajectory.states[:, state]
    room = 0.08 * (np.ptp(values) or system.domain.scale[state])
    axes.set(xlim=(0, trajectory.times[-1] or 1), ylim=(values.min() - room, values.max() + room))
    axes.set_xlabel("step" if system.discrete else "time")
    axes.set_title(short(system.states[state]), loc="left", y=1.0, size=10)
    return np.column_stack([trajectory.times, values])
