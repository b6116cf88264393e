"""What a panel shows of a stability question: the equilibrium, the hole round it, and the ultimate bound."""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.patches import Ellipse, Rectangle

from lyapswitch.core.questions.stability import Stability, StabilityProof
from lyapswitch.core.taylor.tape import approximate
from lyapswitch.reporting.pictures.canvas import INK, Canvas
from lyapswitch.reporting.pictures.shapes import View


def overlay(
    canvas: Canvas, axes: Axes, view: View, question: Stability, proof: StabilityProof | None, mode: str
) -> None:
    system = proof.system if proof else question.system
    centre = system.centre[view.states]
    if radius := proof.hole if proof else approximate(question.exclude):
        matrix = np.eye(2) if system.norm.matrix is None else system.norm.matrix[:, view.states]
        squares, axes_of_slice = np.linalg.eigh(matrix.T @ matrix)
        angle = np.degrees(np.arctan2(axes_of_slice[1, 0], axes_of_slice[0, 0]))
        hole = Ellipse(centre.tolist(), *(2 * radius / np.sqrt(squares)), angle=angle)
        fill = (1, 1, 1, 0.7 if proof else 0.0)
        canvas.patch(axes, hole, "hole", facecolor=fill, edgecolor=INK, lw=0.8, ls=":", zorder=4)
    if proof and proof.bound:
        low, high = np.array(proof.boxes[-1])[:, view.states] + centre
        bound = Rectangle(low.tolist(), *(high - low))
        canvas.patch(axes, bound, "ultimate bound", fill=False, edgecolor=INK, lw=0.9, ls="--", zorder=4)
    canvas.line(axes, centre[None], marker="+", color=INK, ms=5, mew=0.8, zorder=5)
