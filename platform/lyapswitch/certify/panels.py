"""What is drawn in each panel of the picture."""

from __future__ import annotations

import itertools
from typing import TYPE_CHECKING, Any

import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.colors import to_rgba
from matplotlib.lines import Line2D
from matplotlib.patches import Circle, Patch, PathPatch, Rectangle
from matplotlib.ticker import FuncFormatter, MaxNLocator

from lyapswitch.arithmetic.tape import Tape, approximate
from lyapswitch.certify.shapes import View
from lyapswitch.errors import InputError
from lyapswitch.expressions.conditions import ALWAYS, either
from lyapswitch.systems.problem import Problem, satisfied
from lyapswitch.systems.simulation import simulate
from lyapswitch.systems.trajectory import Trajectory

if TYPE_CHECKING:
    from lyapswitch.certify.certificate import Certificate
    from lyapswitch.refutation import Evidence

INK, GREY, ALARM = "#1f2937", "#9aa3b2", "#d11f3f"
COLOURS = ("#1f6fb5", "#e07b1a", "#1d9470", "#8e5bb5", "#b3532f", "#1799b0", "#c2559a", "#7c8a1e")


def _short(name: str) -> str:
    return name if len(name) <= 24 else name[:23] + "…"


class Scene:
    """Each mode has a colour, which its region, the guards into it and its stretches of a trajectory share."""

    def __init__(
        self, problem: Problem, certificate: Certificate | None, witness: Evidence | None, points: np.ndarray | None
    ) -> None:
        self.problem, self.certificate, self.witness = problem, certificate, witness
        self.points = problem.deviations(np.zeros((0, problem.n)) if points is None or not len(points) else points)
        self.colours = dict(zip(problem.modes, itertools.cycle(COLOURS)))
        self.legend: dict[str, Artist] = {}

    def _patch(self, axes: Axes, patch: Patch, label: str, **style: Any) -> Patch:
        patch.set(**style)
        self.legend.setdefault(label, Patch(**style))
        axes.add_artist(patch)
        return patch

    def _line(self, axes: Axes, rows: np.ndarray, label: str = "", **style: Any) -> None:
        if np.isfinite(rows).any():
            axes.add_artist(Line2D(rows[:, 0], rows[:, 1], **style))
            if label:
                self.legend.setdefault(label, Line2D([], [], **style))

    def panel(self, axes: Axes, mode: str, view: View) -> None:
        problem, certificate, flat = self.problem, self.certificate, len(view.states) == 1
        axes.set(xlim=view.grids[0][0, [0, -1]], ylim=view.grids[1][[0, -1], 0])
        axes.set_xlabel(_short(problem.states[view.states[0]]))
        axes.set_title(_short(mode), loc="left", y=1.0, color=self.colours[mode], weight="bold", size=11)
        if certificate and mode in certificate.shares:
            share = f"covers {certificate.shares[mode]:.0%}"
            axes.set_title(share, loc="right", y=1.0, size=9)
        self._sets(axes, mode, view)
        if flat:
            self._graph(axes, mode, view)
            return
        axes.set_ylabel(_short(problem.states[view.states[1]]))
        if self.witness:
            self._path(
                axes, self.witness.trajectory, view, "witness" if self.witness.proved else "observed run", 1.5, mode
            )
        if not self.witness or self.witness.kind.endswith("equilibrium"):
            for trajectory in self._trajectories(mode, view):
                self._path(axes, trajectory, view, "trajectory", 0.9)
        centre = problem.centre[view.states]
        hole = Circle(centre.tolist(), certificate.hole if certificate else approximate(problem.exclude))
        self._patch(
            axes,
            hole,
            "hole",
            facecolor=(1, 1, 1, 0.0 if self.witness else 0.7),
            edgecolor=INK,
            lw=0.8,
            ls=":",
            zorder=4,
        )
        if certificate and certificate.bound:
            bound = Circle(centre.tolist(), certificate.bound)
            self._patch(axes, bound, "bound", fill=False, edgecolor=INK, lw=0.9, ls="--", zorder=4)
        self._line(axes, centre[None], marker="+", color=INK, ms=5, mew=0.8, zorder=5)
        self._crosses(axes, (self.points + problem.centre)[:, view.states])

    def _crosses(self, axes: Axes, rows: np.ndarray) -> None:
        self._line(axes, rows[:500], "resisted", marker="x", ls="", color=ALARM, ms=5, mew=1.2, zorder=6)

    def _sets(self, axes: Axes, mode: str, view: View) -> None:
        """The region, the guards, what lies outside the mode's `where`, and the domain, to which all are clipped."""
        problem, colour, flat = self.problem, self.colours[mode], len(view.states) == 1
        low, high = (problem.domain.box + problem.centre)[:, view.states].tolist()
        low, high = ([*low, 0.0], [*high, 1.0]) if flat else (low, high)
        domain: Patch = Rectangle((low[0], low[1]), high[0] - low[0], high[1] - low[1])
        if problem.domain.radius is not None and not flat:
            domain = Circle(problem.centre[view.states].tolist(), problem.domain.scale[0])
        before = set(axes.get_children())
        if certificate := self.certificate:
            values = certificate.value(mode, view.x)
            region = PathPatch(view.below(values, certificate.level))
            self._patch(axes, region, "certified region", facecolor=to_rgba(colour, 0.17), edgecolor=colour, lw=1.5)
            if not flat:
                levels = certificate.level * np.square([0.2, 0.4, 0.6, 0.8, 1.25, 1.5, 1.8])
                self._line(axes, view.lines(values, levels.tolist()), "level sets of V", color=GREY, lw=0.5, zorder=1)
        if (where := problem.modes[mode].where) != ALWAYS:
            outside = PathPatch(view.below(-view.margin(where)))
            self._patch(axes, outside, "mode not active", facecolor="#e6e8ec", edgecolor=GREY, lw=0.6, zorder=1.5)
            self._line(axes, view.outline(where), color=GREY, lw=0.8, zorder=1.6)
        switches = [switch for switch in problem.switches if switch.source == mode and switch.guard != ALWAYS]
        for target in list(dict.fromkeys(switch.target for switch in switches))[:8]:
            guard, tint = either(s.guard for s in switches if s.target == target), self.colours[target]
            label = f"guard into {_short(target)}" if len(problem.modes) <= 3 else "guard (its target's colour)"
            self.legend.setdefault(label, Patch(facecolor=to_rgba(tint, 0.25), edgecolor=tint, ls="--"))
            axes.add_artist(PathPatch(view.below(view.margin(guard)), facecolor=to_rgba(tint, 0.25), lw=0, zorder=1.7))
            self._line(axes, view.outline(guard), color=tint, lw=1.3, ls="--", zorder=1.8)
        drawn = set(axes.get_children()) - before
        self._patch(axes, domain, "domain", fill=False, edgecolor=INK, lw=0.9, zorder=2)
        for artist in drawn:
            artist.set_clip_path(domain.get_path(), domain.get_transform())

    def _trajectories(self, mode: str, view: View) -> list[Trajectory]:
        """Runs with random switching, from far apart and near the edge of the region."""
        problem, certificate = self.problem, self.certificate
        if certificate:
            usable = certificate.contains(mode, view.x) & problem.domain.contains(view.y * 1.08)
        else:
            usable = problem.domain.contains(view.y * 1.3) & satisfied(problem.modes[mode].where, view.y)
        y, scale, found = view.y[usable], problem.domain.scale, []
        if not len(y):
            return []
        count, turn = 3 if len(problem.modes) <= 6 else 1, list(problem.modes).index(mode)
        angles = 0.6 + turn + 2 * np.pi * np.arange(count) / count
        starts = y[((y / scale)[:, view.states] @ [np.cos(angles), np.sin(angles)]).argmax(axis=0)]
        probes = np.stack([starts, starts / 10])  # the pace at the edge of the region, and well inside it
        speeds = Tape(problem.modes[mode].field)(problem.points(np.vstack([*probes]))).reshape(probes.shape)
        paces = np.median(np.abs(probes / scale).max(axis=2) / np.abs(speeds / scale).max(axis=2), axis=1)
        duration = 40.0 if problem.discrete else float(12 * np.fmax.reduce(np.minimum(paces, 100 * paces[0])))
        dwell = certificate.dwell if certificate else None if problem.dwell else duration
        for seed, start in enumerate(starts + problem.centre):
            try:
                interval = None if problem.discrete else duration / 12
                found.append(
                    simulate(problem, start, mode, duration=duration, dwell=dwell, seed=seed, interval=interval)
                )
            except InputError:  # the field is zero or undefined there
                continue
        return found

    def _stretches(
        self, axes: Axes, trajectory: Trajectory, rows: np.ndarray, label: str, width: float, focus: str = ""
    ) -> None:
        """The rows, in the colour of the mode that led to each, and faint if that is not the one in focus."""
        discrete, segments = self.problem.discrete, np.stack([rows[:-1], rows[1:], rows[1:] * np.nan], axis=1)
        jumps, sliding = np.diff(trajectory.times) == 0, trajectory.sliding[1:] != ""
        moved = (np.diff(trajectory.states, axis=0) != 0).any(axis=1)
        dots: dict[str, Any] = {"marker": "o", "ms": 1.9 * width, "mew": 0} if discrete else {}
        for mode in dict.fromkeys(trajectory.modes[1:].tolist()):
            own = (trajectory.modes[1:] == mode) & ~jumps & ~sliding
            opens, closes = np.diff(own, prepend=False), np.diff(own, append=False)
            path = segments[own[:, None] & np.column_stack([opens, own, closes])]
            colour = to_rgba(self.colours[mode], 0.3 if (faint := focus not in ("", mode)) else 1.0)
            self._line(
                axes, path, "" if faint else label, color=colour, lw=width / (1 + 1.5 * discrete), zorder=3, **dots
            )
        self._line(axes, segments[sliding].reshape(-1, 2), "sliding", color=INK, lw=1.6 * width, zorder=3)
        self._line(axes, segments[jumps & moved].reshape(-1, 2), "reset", color=INK, lw=0.8, ls=":", zorder=3)

    def _path(self, axes: Axes, trajectory: Trajectory, view: View, label: str, width: float, focus: str = "") -> None:
        rows = trajectory.states[:, view.states]
        self._stretches(axes, trajectory, rows, label, width, focus)
        if focus:
            self._origin(axes, rows[:1])
        else:
            colour = self.colours[trajectory.modes[0]]
            self._line(axes, rows[:1], "start", marker="o", ls="", ms=4.5, mfc="white", mec=colour, mew=1.2, zorder=5)

    def _origin(self, axes: Axes, rows: np.ndarray) -> None:
        label = "the witness's point" if self.witness and self.witness.proved else "start"
        self._line(axes, rows, label, marker="o", ls="", ms=6, color=ALARM, mec="white", zorder=6)

    def _graph(self, axes: Axes, mode: str, view: View) -> None:
        """With one state: V, or else the mode's motion, drawn over the sets, which become bands."""
        problem, x, y = self.problem, view.grids[0][0], view.y[: view.grids[0].shape[1]]
        if self.certificate:
            label, values = "V", self.certificate.value(mode, x[:, None])
        else:
            label = "change in a step" if problem.discrete else "rate of change"
            values = (Tape(problem.modes[mode].field)(problem.points(y)) - problem.discrete * y)[:, 0]
        finite = np.append(values[np.isfinite(values)], 0.0)
        span = 1.2 * (np.ptp(finite) or 1.0)
        low = finite.min() - span / 12
        ticks = [tick for tick in MaxNLocator(4).tick_values(low, low + span) if low <= tick <= low + span]
        axes.set_yticks((np.array(ticks) - low) / span, [f"{tick:.3g}" for tick in ticks])
        axes.set_ylabel(label)
        self._line(axes, np.column_stack([x, 0 * x - low / span]), color=GREY, lw=0.6)
        self._line(axes, np.column_stack([x, (values - low) / span]), label, color=self.colours[mode], lw=1.8)
        marks = self.witness.trajectory.states[:1] if self.witness else self.points + problem.centre
        rows = np.column_stack([marks, np.full(len(marks), -low / span)])
        if self.witness:
            self._origin(axes, rows)
        else:
            self._crosses(axes, rows)

    def history(self, axes: Axes) -> None:
        """The witness's distance from x* against time, on a logarithmic scale if it grows much."""
        assert self.witness is not None
        trajectory = self.witness.trajectory
        distance = np.linalg.norm(trajectory.states - self.problem.centre, axis=1)
        steep = distance.max() > 300 * distance.min() > 0
        heights = np.log10(distance) if steep else distance
        low = heights.min() - 0.1 if steep else 0.0
        axes.set(xlim=(0, trajectory.times[-1] or 1), ylim=(low, low + 1.08 * (heights.max() - low or 1)))
        if steep:
            axes.yaxis.set_major_locator(MaxNLocator(5, integer=True))
            axes.yaxis.set_major_formatter(FuncFormatter(lambda power, _: f"{10.0**power:g}"))
        axes.set_xlabel("step" if self.problem.discrete else "time")
        axes.set_title("distance from the equilibrium", loc="left", y=1.0, size=10)
        self._stretches(axes, trajectory, np.column_stack([trajectory.times, heights]), "", 1.5)
