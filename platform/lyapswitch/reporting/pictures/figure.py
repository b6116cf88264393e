"""The picture of a result: a panel for each mode, with what was proved or what refutes it."""

from __future__ import annotations

import io
import math
import textwrap
import warnings
from typing import TYPE_CHECKING, Any

import numpy as np
from matplotlib import rc_context
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure
from matplotlib.patches import Patch

from lyapswitch.core.questions.problem import Problem
from lyapswitch.reporting.pictures.canvas import INK
from lyapswitch.reporting.pictures.panels import Scene
from lyapswitch.reporting.pictures.shapes import View
from lyapswitch.reporting.region import Region

if TYPE_CHECKING:
    from lyapswitch.falsification import Evidence

MAX_PANELS = 20
DPI = 120
LEFT, GAP, TOP, BOTTOM, LINE = 0.95, 0.2, 0.4, 0.6, 0.2  # inches round a panel, and the height of a line of text
STYLE: Any = {
    "text.parse_math": False,
    "text.usetex": False,
    "font.size": 9.5,
    "text.color": INK,
    "axes.labelcolor": INK,
    "axes.edgecolor": "#c5cad3",
    "axes.spines.top": False,
    "axes.spines.right": False,
    "xtick.color": "#6b7280",
    "ytick.color": "#6b7280",
    "lines.solid_capstyle": "round",
}


def draw(
    problem: Problem,
    certificate: Region | None = None,
    witness: Evidence | None = None,
    points: np.ndarray | None = None,
) -> Figure:
    """`points` are (N, n) states at which the proof failed. Above two states, each panel is a slice through x*."""
    system = problem.question.system
    scene = Scene(problem.question, certificate, witness, points)
    involved = list(dict.fromkeys(leg.mode for leg in witness.claim.legs)) if witness else []
    shown = set(
        list(dict.fromkeys([*involved, *system.modes]))[
            : min(max(len(involved), 3), MAX_PANELS - 1) if witness else MAX_PANELS
        ]
    )
    modes = [name for name in system.modes if name in shown]
    views = _views(scene, len(modes))
    count = len(modes) * len(views) + (witness is not None and not witness.kind.endswith("equilibrium"))
    columns = count if count <= 3 else len(modes) if len(views) > 1 and not witness else math.ceil(math.sqrt(count))
    rows, side = math.ceil(count / columns), 3.7 if count <= 4 else 2.9 if count <= 9 else 2.2
    width = max(columns * (LEFT + side + GAP), 6.4)
    lines = textwrap.wrap(_caption(scene, len(modes)), int((width - 1) * 13.5), max_lines=5, placeholder=" …")
    head, foot = 0.55 + LINE * len(lines), 0.35 + LINE * (width < 14)
    height = head + rows * (TOP + side + BOTTOM) + foot
    margin = (width - columns * (LEFT + side + GAP)) / 2
    with rc_context(STYLE), np.errstate(all="ignore"):
        figure = Figure((width, height), DPI, facecolor="white")
        FigureCanvasAgg(figure)
        for k in range(count):
            x = margin + k % columns * (LEFT + side + GAP) + LEFT
            y = height - head - (k // columns + 1) * (TOP + side + BOTTOM) + BOTTOM
            axes = figure.add_axes((x / width, y / height, side / width, side / height))
            axes.locator_params(nbins=4)
            for axis in (axes.xaxis, axes.yaxis):
                axis.set_major_formatter(lambda value, _: f"{value:.8g}".replace("-", "−"))
            if k == len(modes) * len(views):
                scene.history(axes)
            else:
                scene.panel(axes, modes[k % len(modes)], views[k // len(modes)])
            if count > 9 and system.n > 1 and not witness:  # the panels share their axes, and ticks are slow to draw
                for axis, outer in ((axes.xaxis, k + columns >= count), (axes.yaxis, k % columns == 0)):
                    axis.set_visible(outer)
        verdict = "certified" if certificate else "refuted" if witness else "undecided" if points is not None else ""
        if witness and not witness.proved:
            verdict = "undecided, probably unstable"
        title = textwrap.shorten(problem.name, 50, placeholder="…") + (f": {verdict}" if verdict else "")
        figure.text(0.4 / width, 1 - 0.2 / height, title, size=14, weight="bold", va="top")
        figure.text(0.4 / width, 1 - 0.52 / height, "\n".join(lines), va="top", linespacing=1.4)
        key = {"ncols": int(width / 1.55), "frameon": False, "fontsize": 8.5, "columnspacing": 1.4}
        labels = sorted(scene.legend, key=lambda label: not isinstance(scene.legend[label], Patch))
        figure.legend([scene.legend[label] for label in labels], labels, loc="lower center", **key)
    return figure


def png(figure: Figure) -> bytes:
    """The figure as a PNG file. A letter that the font lacks is drawn as a box, with no warning."""
    buffer = io.BytesIO()
    with rc_context(STYLE), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing from")
        FigureCanvasAgg(figure).print_png(buffer, pil_kwargs={"compress_level": 2})
    return buffer.getvalue()


def _views(scene: Scene, modes: int) -> list[View]:
    """Pairs of states, as many as there is room for; first those in which a witness or the failures show most."""
    system, n = scene.system, scene.system.n
    box, order = system.domain.box, list(range(n))
    marks = scene.witness.trajectory.states - system.centre if scene.witness else scene.points
    if len(marks):
        reach = np.abs(marks / system.domain.scale).max(axis=0)
        order = np.argsort(-reach, kind="stable").tolist()
        if scene.witness and 0 < reach.max() < 0.3:
            box = np.outer([-1.3, 1.3], reach.max() * system.domain.scale)
    pairs = [sorted({order[k], order[k + 1 if k + 1 < n else 0]}) for k in range(0, n, 2)]
    return [View(system, pair, box) for pair in pairs[: 1 if scene.witness else max(1, min(3, 6 // modes))]]


def _caption(scene: Scene, modes: int) -> str:
    system, certificate, parts = scene.system, scene.certificate, []
    if certificate:
        parts += [certificate.claim(), *certificate.assumptions()]
    elif scene.witness:
        parts.append(scene.witness.description)
    elif len(scene.points):
        parts.append("Nothing is proved. The crosses mark where the conditions resisted.")
    if system.n > 2:
        parts.append("Each panel is a slice through the equilibrium; trajectories and points are projected onto it.")
    if modes < len(system.modes):
        parts.append(f"{modes} of the {len(system.modes)} modes are shown.")
    return " ".join(parts)
