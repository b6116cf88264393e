"""What a panel shows of a stability question: the equilibrium, the hole round it, and the ultimate bound."""

from matplotlib.axes import Axes
from matplotlib.patches import Circle

from lyapswitch.core.questions.stability import Stability, StabilityProof
from lyapswitch.core.taylor.tape import approximate
from lyapswitch.reporting.pictures.canvas import INK, Canvas
from lyapswitch.reporting.pictures.shapes import View


def overlay(canvas: Canvas, axes: Axes, view: View, question: Stability, proof: StabilityProof | None) -> None:
    centre = question.system.centre[view.states]
    hole = Circle(centre.tolist(), proof.hole if proof else approximate(question.exclude))
    canvas.patch(
        axes, hole, "hole", facecolor=(1, 1, 1, 0.7 if proof else 0.0), edgecolor=INK, lw=0.8, ls=":", zorder=4
    )
    if proof and proof.bound:
        bound = Circle(centre.tolist(), proof.bound)
        canvas.patch(axes, bound, "bound", fill=False, edgecolor=INK, lw=0.9, ls="--", zorder=4)
    canvas.line(axes, centre[None], marker="+", color=INK, ms=5, mew=0.8, zorder=5)
