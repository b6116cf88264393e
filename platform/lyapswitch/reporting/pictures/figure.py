"""The picture of a result: a panel for each mode, with what was proved or what refutes it."""

import io
import itertools
import math
import textwrap
import warnings
from collections.abc import Callable, Hashable, Sequence
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np
from matplotlib import rc_context
from matplotlib.axes import Axes
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure
from matplotlib.patches import Patch

from lyapswitch.core.errors import InputError, say
from lyapswitch.core.expressions.formulas import ALWAYS
from lyapswitch.core.questions.problem import Problem
from lyapswitch.reporting.pictures import control
from lyapswitch.reporting.pictures.canvas import INK
from lyapswitch.reporting.pictures.panels import Scene
from lyapswitch.reporting.pictures.planes import chosen_planes, default_planes
from lyapswitch.reporting.pictures.shapes import View, slice_point
from lyapswitch.reporting.region import Region

if TYPE_CHECKING:
    from lyapswitch.falsification import Evidence

MAX_PANELS = 20
MOST_ALIKE = 6  # modes; past that, those whose panels would look alike share one
MOST_PLANES = 12  # panels for pairs of states; past that, a few pairs are shown, and every state against time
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

type Panel = Callable[[Axes], None]


class Picture(Figure):
    """A figure that a notebook shows even if pyplot was never loaded."""

    def _repr_png_(self) -> bytes:
        return png(self)


def draw(
    problem: Problem,
    certificate: Region | None = None,
    witness: Evidence | None = None,
    points: np.ndarray | None = None,
    *,
    states: Any = None,
    ax: Any = None,
    mode: str | None = None,
    project: bool = False,
) -> Figure:
    """`points` are (N, n) states at which the proof failed. The keywords are those of `Result.plot`."""
    scene = Scene(problem.question, certificate, witness, points, project)
    system = scene.system
    modes = _modes(scene) if mode is None else [system.mode(mode).name]
    views = _views(scene, len(modes), states)
    if ax is not None:
        return _on_axes(scene, ax, modes, views[:1] if states is None else views)
    extras: list[Panel] = []
    if witness and not witness.kind.endswith("equilibrium"):
        extras.append(scene.history)
    if states is None and len({state for view in views for state in view.states}) < system.n:
        extras.append(scene.overview)
    if not system.projection:
        input_panel = partial(control.input_panel, system=problem.system, certificate=certificate, view=views[0])
        extras += [partial(input_panel, mode=name, index=k) for name, k in control.shown_inputs(problem.system, modes)]
    panels: list[Panel] = [partial(scene.panel, mode=name, view=view) for view in views for name in modes]
    panels += extras
    columns = len(panels) if len(panels) <= 3 else math.ceil(math.sqrt(len(panels)))
    if len(views) > 1 and len(modes) > 1 and not witness:
        columns = len(modes) * max(1, columns // len(modes))
    verdict = "certified" if certificate else "refuted" if witness else "undecided" if points is not None else ""
    if witness and not witness.proved:
        verdict = "undecided, probably unstable"
    title = textwrap.shorten(problem.name, 50, placeholder="…") + (f": {verdict}" if verdict else "")
    same_axes = len(views) == 1 and system.n > 1 and not extras
    return _laid_out(scene, panels, columns, title, _caption(scene, len(modes)), same_axes)


def _laid_out(scene: Scene, panels: Sequence[Panel], columns: int, title: str, caption: str, same_axes: bool) -> Figure:
    """The panels in a grid, under the title and the caption, and over the scene's legend."""
    count = len(panels)
    rows, side = math.ceil(count / columns), 3.7 if count <= 4 else 2.9 if count <= 9 else 2.2
    width = max(columns * (LEFT + side + GAP), 6.4)
    lines = textwrap.wrap(caption, int((width - 1) * 13.5), max_lines=7, placeholder=" …")
    head, foot = 0.55 + LINE * len(lines), 0.35 + LINE * (width < 14)
    height = head + rows * (TOP + side + BOTTOM) + foot
    margin = (width - columns * (LEFT + side + GAP)) / 2
    with rc_context(STYLE), np.errstate(all="ignore"):
        figure = Picture((width, height), DPI, facecolor="white")
        FigureCanvasAgg(figure)
        for k in range(count):
            x = margin + k % columns * (LEFT + side + GAP) + LEFT
            y = height - head - (k // columns + 1) * (TOP + side + BOTTOM) + BOTTOM
            axes = figure.add_axes((x / width, y / height, side / width, side / height))
            axes.locator_params(nbins=4)
            for axis in (axes.xaxis, axes.yaxis):
                axis.set_major_formatter(lambda value, _: f"{value:.8g}".replace("-", "−"))
            panels[k](axes)
            if count > 9 and same_axes:  # ticks are slow to draw
                for axis, outer in ((axes.xaxis, k + columns >= count), (axes.yaxis, k % columns == 0)):
                    axis.set_visible(outer)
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


def try_png(plot: Callable[[], Figure]) -> bytes | None:
    """None, and a notice, if the picture cannot be drawn: a proof is not given up for its picture."""
    try:
        return png(plot())
    except Exception as error:
        say(f"no picture could be drawn: {type(error).__name__}: {error}")
        return None


def _on_axes(scene: Scene, ax: Any, modes: list[str], views: list[View]) -> Figure:
    """Draw on the user's axes: one for each view and mode, or one for each view, which the modes then share."""
    given = np.ravel(np.array(ax, object)).tolist()
    if not all(isinstance(axes, Axes) for axes in given) or len(given) not in (len(views), len(views) * len(modes)):
        counts = " or ".join(map(str, sorted({len(views), len(views) * len(modes)})))
        raise InputError(f"ax must be {counts} Matplotlib Axes, for {len(views)} plane(s) and {len(modes)} mode(s)")
    shared = len(given) < len(views) * len(modes)
    with np.errstate(all="ignore"):
        for k, (view, mode) in enumerate(itertools.product(views, modes)):
            scene.panel(given[k // len(modes) if shared else k], mode, view, shared)
    scene.label(given[0])
    return given[0].figure


def _modes(scene: Scene) -> list[str]:
    """As many as there is room for, with those of a witness first."""
    modes, most = list(scene.system.modes), 1 if scene.law else MAX_PANELS
    if scene.certificate and not scene.law and len(modes) > MOST_ALIKE:
        modes = _distinct(scene.certificate)
    involved = list(dict.fromkeys(scene.witness.trajectory.modes.tolist())) if scene.witness else []
    if scene.witness:
        most = min(max(len(involved), 3), MAX_PANELS - 1)
    shown = set(list(dict.fromkeys([*involved, *modes]))[:most])
    return [name for name in modes if name in shown]


def _distinct(certificate: Region) -> list[str]:
    """The first of each set of modes that have one region and the same guards."""
    system, first = certificate.system, dict[Hashable, str]()
    probes = system.domain.sample(16, np.random.default_rng(0)) + system.centre
    for name, mode in system.modes.items():
        guards = frozenset(s.guard for s in system.switches if s.source == name) - {ALWAYS}
        first.setdefault((certificate.value(name, probes).tobytes(), mode.where, guards), name)
    return list(first.values())


def _views(scene: Scene, modes: int, states: Any) -> list[View]:
    """The user's planes, or as many as there is room for, first those where a witness or the failures show most."""
    system, box = scene.system, scene.system.domain.box
    planes = default_planes(system) if states is None else chosen_planes(system, states)
    marks = scene.witness.trajectory.states - system.centre if scene.witness else scene.points
    if len(marks):
        reach = np.abs(marks / system.domain.scale).max(axis=0)
        if states is None:
            planes.sort(key=lambda plane: -reach[plane].sum())
        if scene.witness and 0 < reach.max() < 0.3:
            box = np.outer([-1.3, 1.3], reach.max() * system.domain.scale)
    room = max(1, MOST_PLANES // modes)
    if states is None and (scene.witness or len(planes) > room):
        planes = planes[: 1 if scene.witness or system.n > 200 else max(1, 3 // modes)]
    return [View(system, plane, box) for plane in planes]


def _caption(scene: Scene, modes: int) -> str:
    system, certificate, parts = scene.system, scene.certificate, []
    if certificate:
        parts += [certificate.claim(), *certificate.assumptions()]
    elif scene.witness:
        parts.append(scene.witness.description)
    elif len(scene.points):
        parts.append("Nothing is proved. The crosses mark where the conditions resisted.")
    if system.n > 2:
        point = "the domain's middle" if slice_point(system).any() else "the origin"
        if system.centre.any() and not slice_point(system).any():
            point = "the equilibrium" if "equilibrium" in scene.question.statement.source else "the domain's middle"
        point = "the equilibrium" if "stability" in scene.question.title else point
        shadows = "The region and the trajectories are" if scene.project else "Trajectories and points are"
        parts.append(f"{shadows} projected onto each plane; all else is a slice through {point}.")
        if scene.question.name == "safety":
            parts.append("The question's sets are drawn without their bounds on other states, so they may overlap it.")
    if modes < len(system.modes) and not scene.law:
        parts.append(f"{modes} of the {len(system.modes)} modes {'is' if modes == 1 else 'are'} shown.")
        if certificate and len(system.modes) > MOST_ALIKE and modes == len(_distinct(certificate)):
            parts.append("Each of the others has the region of one that is.")
    return " ".join(parts)
