"""What a picture shows of a controller, and of a switching law."""

from collections.abc import Mapping

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import to_rgba
from matplotlib.patches import PathPatch, Rectangle

from lyapswitch.core.model.system import System
from lyapswitch.core.questions.switching.question import SwitchingDesign
from lyapswitch.exporters.functions import Controller
from lyapswitch.reporting.pictures import safety
from lyapswitch.reporting.pictures.canvas import INK, Canvas, short
from lyapswitch.reporting.pictures.shapes import View
from lyapswitch.reporting.region import Region
from lyapswitch.reporting.switching import ControlledRegion

MOST_SHOWN = 4  # panels for inputs


def shown_inputs(system: System, modes: list[str]) -> list[tuple[str, int]]:
    """A mode for each different controller, with the number of each of its inputs."""
    distinct = {tuple(system.laws[mode].values()): mode for mode in modes[::-1] if mode in system.laws}
    return [(mode, k) for laws, mode in list(distinct.items())[::-1] for k in range(len(laws))][:MOST_SHOWN]


def input_panel(axes: Axes, system: System, certificate: Region | None, view: View, mode: str, index: int) -> None:
    """One input over the plane, under the outline of the region. `system` is in the user's coordinates."""
    controller = Controller(system, mode)
    values, names = controller(view.x)[:, index].reshape(view.grids[0].shape), [system.states[i] for i in view.states]
    own = f" in {short(mode)}" if len({tuple(laws.values()) for laws in system.laws.values()}) > 1 else ""
    axes.set_title(f"input {short(controller.inputs[index])}{own}", loc="left", y=1.0, size=10)
    axes.set_xlabel(short(names[0]))
    if len(names) == 1:
        axes.plot(view.grids[0][0], values[0], color=INK, lw=1.5)
        return
    axes.set_ylabel(short(names[1]))
    filled = axes.contourf(*view.grids, values, levels=14, cmap="RdBu_r", alpha=0.75)
    bar = axes.figure.colorbar(filled, cax=axes.inset_axes((0.5, 1.025, 0.5, 0.025)), location="top")
    levels = list(filled.levels)
    bar.set_ticks([levels[0], levels[len(levels) // 2], levels[-1]])
    bar.ax.tick_params(labelsize=7.5, length=2, pad=1)
    if certificate:
        axes.plot(*view.lines(_excess(certificate, mode, view), [0.0]).T, color=INK, lw=1.2)


def _excess(certificate: Region, mode: str, view: View) -> np.ndarray:
    """Negative just in the region, and smooth across a level set."""
    sign = np.where(certificate.contains(mode, view.x), -1.0, 1.0)
    return sign * np.abs(certificate.value(mode, view.x) - certificate.level)


def law(canvas: Canvas, axes: Axes, view: View, certificate: ControlledRegion, colours: Mapping[str, str]) -> None:
    """The region, in the colour of the mode that the law takes at each state."""
    excess, choices = _excess(certificate, next(iter(colours)), view), certificate.law(view.x)
    for k, (mode, colour) in enumerate(colours.items()):
        if (own := (excess < 0) & (choices == k)).any():
            patch = PathPatch(view.below(np.where(own, -1.0, 1.0)))
            canvas.patch(axes, patch, f"take {short(mode)}", facecolor=to_rgba(colour, 0.3), lw=0)
    canvas.line(axes, view.lines(excess, [0.0]), "certified region", color=INK, lw=1.1)


def overlay(
    canvas: Canvas, axes: Axes, view: View, question: SwitchingDesign, proof: ControlledRegion | None, mode: str
) -> None:
    if question.safety:
        safety.overlay(canvas, axes, view, question.safety, None, mode)
    if question.converges:
        canvas.line(axes, question.system.centre[view.states][None], marker="+", color=INK, ms=5, mew=0.8, zorder=5)
    if proof and proof.bound:
        low, high = np.array(list(proof.ultimate.values()))[view.states].T
        box = Rectangle(tuple(low), high[0] - low[0], high[1] - low[1])
        canvas.patch(axes, box, "bound", fill=False, edgecolor=INK, lw=0.9, ls="--", zorder=4)
