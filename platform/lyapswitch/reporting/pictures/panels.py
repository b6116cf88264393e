"""What is drawn in each panel of the picture."""

import itertools
from collections.abc import Callable
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.colors import to_rgba
from matplotlib.patches import Circle, Patch, PathPatch, Rectangle
from matplotlib.ticker import FuncFormatter, MaxNLocator

from lyapswitch.core.errors import InputError
from lyapswitch.core.expressions.formulas import ALWAYS, either
from lyapswitch.core.model.sets import satisfied
from lyapswitch.core.questions.problem import Problem
from lyapswitch.core.questions.question import Question
from lyapswitch.core.questions.safety import Safety
from lyapswitch.core.questions.stability import Stability
from lyapswitch.core.questions.switching.question import SwitchingDesign
from lyapswitch.core.taylor.tape import Tape
from lyapswitch.reporting.pictures import control, safety, stability
from lyapswitch.reporting.pictures.canvas import ALARM, COLOURS, GREY, INK, Canvas, short
from lyapswitch.reporting.pictures.projection import projected
from lyapswitch.reporting.pictures.shapes import View
from lyapswitch.reporting.region import Region
from lyapswitch.reporting.switching import ControlledRegion
from lyapswitch.reporting.wording import percent
from lyapswitch.simulation.simulate import simulate
from lyapswitch.simulation.trajectory import Trajectory

if TYPE_CHECKING:
    from lyapswitch.falsification import Evidence


LAW_HOLDS = (60, 400)  # the least and the most in a run under a switching law
MOST_NAMED = 8  # states in a legend
OVERLAYS: dict[type[Question], Callable[..., None]] = {
    SwitchingDesign: control.overlay,
    Safety: safety.overlay,
    Stability: stability.overlay,
}  # what each question adds to a panel


class Scene(Canvas):
    """Each mode has a colour, which its region, the guards into it and its stretches of a trajectory share.

    With `project`, a region is projected onto each plane and not sliced by it.
    """

    def __init__(
        self,
        question: Question,
        certificate: Region | None,
        witness: Evidence | None,
        points: np.ndarray | None,
        project: bool = False,
    ) -> None:
        super().__init__()
        self.law = certificate if isinstance(certificate, ControlledRegion) else None
        self.project = project and certificate is not None and not self.law and question.system.n > 2
        self._runs: list[Trajectory] = []
        self.question, system = question, question.system
        self.system, self.certificate, self.witness = system, certificate, witness
        self.points = system.deviations(np.zeros((0, system.n)) if points is None or not len(points) else points)
        self.colours = dict(zip(system.modes, itertools.cycle(COLOURS)))

    def panel(self, axes: Axes, mode: str, view: View, shared: bool = False) -> None:
        """Draw one mode. If the axes are `shared` with other modes, it sets no title and greys nothing out."""
        system, certificate, flat = self.system, self.certificate, len(view.states) == 1
        axes.set(xlim=view.grids[0][0, [0, -1]], ylim=view.grids[1][[0, -1], 0])
        axes.set_xlabel(short(system.states[view.states[0]]))
        if not shared:
            title: dict[str, Any] = {"color": self.colours[mode], "weight": "bold", "size": 11, "parse_math": False}
            title |= {"color": INK} if self.law else {}
            axes.set_title("switching law" if self.law else short(mode), loc="left", y=1.0, **title)
        if certificate and not shared and mode in certificate.shares:
            share = f"covers {percent(certificate.shares[mode])}"
            axes.set_title(share, loc="right", y=1.0, size=9)
        self._sets(axes, mode, view, shared)
        if flat:
            self._graph(axes, mode, view)
            if isinstance(self.question, Safety):
                safety.overlay(self, axes, view, self.question, None, mode)
            return
        axes.set_ylabel(short(system.states[view.states[1]]))
        if self.witness:
            self._path(
                axes, self.witness.trajectory, view, "witness" if self.witness.proved else "observed run", 1.5, mode
            )
        if not self.witness or self.witness.kind.endswith("equilibrium"):
            for trajectory in self._trajectories(mode, view):
                self._path(axes, trajectory, view, "trajectory", 0.9)
                self._runs.append(trajectory)
        OVERLAYS[type(self.question)](self, axes, view, self.question, certificate, mode)
        self._crosses(axes, (self.points + system.centre)[:, view.states])

    def _crosses(self, axes: Axes, rows: np.ndarray) -> None:
        self.line(axes, rows[:500], "resisted", marker="x", ls="", color=ALARM, ms=5, mew=1.2, zorder=6)

    def _sets(self, axes: Axes, mode: str, view: View, shared: bool) -> None:
        """The region, the guards, what lies outside the mode's `where`, and the domain, to which all are clipped."""
        system, colour, flat = self.system, self.colours[mode], len(view.states) == 1
        low, high = (system.domain.box + system.centre)[:, view.states].tolist()
        low, high = ([*low, 0.0], [*high, 1.0]) if flat else (low, high)
        domain: Patch = Rectangle((low[0], low[1]), high[0] - low[0], high[1] - low[1])
        if system.domain.radius is not None and not flat:
            domain = Circle(system.centre[view.states].tolist(), system.domain.scale[0])
        before = set(axes.get_children())
        where = system.modes[mode].where
        if self.law:
            control.law(self, axes, view, self.law, self.colours)
        elif certificate := self.certificate:
            values = projected(certificate, mode, view) if self.project else certificate.value(mode, view.x)
            excess = -np.ones_like(values) if system.is_global else values - certificate.level
            if shared and not self.project:
                excess = np.where(satisfied(where, view.y), excess, np.nan)
            region, label = PathPatch(view.below(excess)), "certified region"
            label = f"region in {short(mode)}" if shared else label
            self.patch(axes, region, label, facecolor=to_rgba(colour, 0.17), edgecolor=colour, lw=1.5)
            if not flat and not shared and certificate.level > 0:
                levels = certificate.level * np.square(
                    [0.2, 0.4, 0.6, 0.8, *([] if self.project else [1.25, 1.5, 1.8])]
                )
                self.line(axes, view.lines(values, levels.tolist()), "level sets of V", color=GREY, lw=0.5, zorder=1)
        if where != ALWAYS:
            if not shared and not self.project:
                outside = PathPatch(view.below(-view.margin(where)))
                self.patch(axes, outside, "mode not active", facecolor="#e6e8ec", edgecolor=GREY, lw=0.6, zorder=1.5)
            self.line(axes, view.outline(where), color=GREY, lw=0.8, zorder=1.6)
        switches = [switch for switch in system.switches if switch.source == mode and switch.guard != ALWAYS]
        for target in list(dict.fromkeys(switch.target for switch in switches))[:8]:
            guard, tint = either(s.guard for s in switches if s.target == target), self.colours[target]
            label = f"guard into {short(target)}" if len(system.modes) <= 3 else "guard (its target's colour)"
            self.legend.setdefault(label, Patch(facecolor=to_rgba(tint, 0.25), edgecolor=tint, ls="--"))
            axes.add_artist(PathPatch(view.below(view.margin(guard)), facecolor=to_rgba(tint, 0.25), lw=0, zorder=1.7))
            self.line(axes, view.outline(guard), color=tint, lw=1.3, ls="--", zorder=1.8)
        if system.is_global:  # it has no domain
            return
        drawn = set(axes.get_children()) - before
        self.patch(axes, domain, "domain", fill=False, edgecolor=INK, lw=0.9, zorder=2)
        for artist in drawn:
            artist.set_clip_path(domain.get_path(), domain.get_transform())

    def _trajectories(self, mode: str, view: View) -> list[Trajectory]:
        """Runs with random switching or under the certificate's law, from far apart and near the edge of the region."""
        system, certificate = self.system, self.certificate
        if certificate:
            usable = certificate.contains(mode, view.x) & system.domain.contains(view.y * 1.08)
        else:
            usable = system.domain.contains(view.y * 1.3) & satisfied(system.modes[mode].where, view.y)
        y, scale, found = view.y[usable], system.domain.scale, []
        if not len(y):
            return []
        count, turn = 3 if len(system.modes) <= 6 and system.n <= 100 else 1, list(system.modes).index(mode)
        angles = 0.6 + turn + 2 * np.pi * np.arange(count) / count
        starts = y[((y / scale)[:, view.states] @ [np.cos(angles), np.sin(angles)]).argmax(axis=0)]
        probes = np.stack([starts, starts / 10])  # the pace at the edge of the region, and well inside it
        speeds = Tape(system.modes[mode].field)(system.points(np.vstack([*probes]))).reshape(probes.shape)
        paces = np.median(np.abs(probes / scale).max(axis=2) / np.abs(speeds / scale).max(axis=2), axis=1)
        duration = 40.0 if system.discrete else float(12 * np.fmax.reduce(np.minimum(paces, 100 * paces[0])))
        if self.law:
            least, most = (self.law.hold * holds for holds in LAW_HOLDS)
            duration = min(max(4 * duration, least), most or np.inf) if not system.discrete else least
        dwell = duration if system.dwell is None else None  # a time that is still to be found
        if certificate:
            dwell = certificate.dwell
        for seed, start in enumerate(starts + system.centre):
            try:
                interval = None if system.discrete else duration / (1000 if self.law else 12)
                found.append(
                    simulate(
                        Problem(replace(self.question, system=replace(system, projection=None))),
                        start,
                        mode,
                        duration=duration,
                        switching=self.law or "random",
                        dwell=dwell,
                        seed=seed,
                        interval=interval,
                    )
                )
            except InputError:  # the field is zero or undefined there
                continue
        return found

    def _stretches(
        self, axes: Axes, trajectory: Trajectory, rows: np.ndarray, label: str, width: float, focus: str = ""
    ) -> None:
        """The rows, in the colour of the mode that led to each, and faint if that is not the one in focus."""
        discrete, segments = self.system.discrete, np.stack([rows[:-1], rows[1:], rows[1:] * np.nan], axis=1)
        jumps, sliding = np.diff(trajectory.times) == 0, trajectory.sliding[1:] != ""
        moved = (np.diff(trajectory.states, axis=0) != 0).any(axis=1)
        dots: dict[str, Any] = {"marker": "o", "ms": 1.9 * width, "mew": 0} if discrete else {}
        for mode in dict.fromkeys(trajectory.modes[1:].tolist()):
            own = (trajectory.modes[1:] == mode) & ~jumps & ~sliding
            opens, closes = np.diff(own, prepend=False), np.diff(own, append=False)
            path = segments[own[:, None] & np.column_stack([opens, own, closes])]
            colour = to_rgba(self.colours[mode], 0.3 if (faint := focus not in ("", mode)) else 1.0)
            self.line(
                axes, path, "" if faint else label, color=colour, lw=width / (1 + 1.5 * discrete), zorder=3, **dots
            )
        self.line(axes, segments[sliding].reshape(-1, 2), "sliding", color=INK, lw=1.6 * width, zorder=3)
        self.line(axes, segments[jumps & moved].reshape(-1, 2), "reset", color=INK, lw=0.8, ls=":", zorder=3)

    def _path(self, axes: Axes, trajectory: Trajectory, view: View, label: str, width: float, focus: str = "") -> None:
        rows = trajectory.states[:, view.states]
        self._stretches(axes, trajectory, rows, label, width, focus)
        if focus:
            self._origin(axes, rows[:1])
        else:
            colour = self.colours[trajectory.modes[0]]
            self.line(axes, rows[:1], "start", marker="o", ls="", ms=4.5, mfc="white", mec=colour, mew=1.2, zorder=5)

    def _origin(self, axes: Axes, rows: np.ndarray) -> None:
        label = "the witness's point" if self.witness and self.witness.proved else "start"
        self.line(axes, rows, label, marker="o", ls="", ms=6, color=ALARM, mec="white", zorder=6)

    def _graph(self, axes: Axes, mode: str, view: View) -> None:
        """With one state: V, or else the mode's motion, drawn over the sets, which become bands."""
        system, x, y = self.system, view.grids[0][0], view.y[: view.grids[0].shape[1]]
        if self.certificate:
            label, curves = "V", {name: self.certificate.value(name, x[:, None]) for name in system.modes}
        else:
            label = "change in a step" if system.discrete else "rate of change"
            fields = {name: Tape(each.field)(system.points(y)) for name, each in system.modes.items()}
            curves = {name: (field - system.discrete * y)[:, 0] for name, field in fields.items()}
        values, every = curves[mode], np.concatenate(list(curves.values()))  # the modes share one scale
        finite = np.append(every[np.isfinite(every)], 0.0)
        span = 1.2 * (np.ptp(finite) or 1.0)
        low = finite.min() - span / 12
        ticks = [tick for tick in MaxNLocator(4).tick_values(low, low + span) if low <= tick <= low + span]
        axes.set_yticks((np.array(ticks) - low) / span, [f"{tick:.3g}" for tick in ticks])
        axes.set_ylabel(label)
        self.line(axes, np.column_stack([x, 0 * x - low / span]), color=GREY, lw=0.6)
        self.line(axes, np.column_stack([x, (values - low) / span]), label, color=self.colours[mode], lw=1.8)
        marks = self.witness.trajectory.states[:1] if self.witness else self.points + system.centre
        rows = np.column_stack([marks, np.full(len(marks), -low / span)])
        if self.witness:
            self._origin(axes, rows)
        else:
            self._crosses(axes, rows)

    def history(self, axes: Axes) -> None:
        """The witness's distance from x* against time, on a logarithmic scale if it grows much."""
        assert self.witness is not None
        trajectory = self.witness.trajectory
        if isinstance(self.question, Safety):
            rows = safety.history(axes, self.question, trajectory)
            self._stretches(axes, trajectory, rows, "", 1.5)
            return
        distance = np.linalg.norm(trajectory.states - self.system.centre, axis=1)
        steep = distance.max() > 300 * distance.min() > 0
        heights = np.log10(distance) if steep else distance
        low = heights.min() - 0.1 if steep else 0.0
        axes.set(xlim=(0, trajectory.times[-1] or 1), ylim=(low, low + 1.08 * (heights.max() - low or 1)))
        if steep:
            axes.yaxis.set_major_locator(MaxNLocator(5, integer=True))
            axes.yaxis.set_major_formatter(FuncFormatter(lambda power, _: f"{10.0**power:g}"))
        axes.set_xlabel("step" if self.system.discrete else "time")
        axes.set_title("distance from the equilibrium", loc="left", y=1.0, size=10)
        self._stretches(axes, trajectory, np.column_stack([trajectory.times, heights]), "", 1.5)

    def overview(self, axes: Axes) -> None:
        """Every state against time, along the witness or else the first trajectory drawn."""
        system, run = self.system, self.witness.trajectory if self.witness else next(iter(self._runs), None)
        axes.set_title(f"all {system.n} states along a run", loc="left", y=1.0, size=10)
        axes.set(xlabel="step" if system.discrete else "time", ylabel="offset / the domain's half-width")
        if run is None:
            return
        every = max(1, len(run.times) // 500)
        times, offsets = run.times[::every], ((run.states - system.centre) / system.domain.scale)[::every]
        axes.add_collection(LineCollection([np.column_stack([times, y]) for y in offsets.T], colors=GREY, lw=0.7))
        largest = np.argsort(-np.abs(offsets).max(axis=0), kind="stable")[:MOST_NAMED]
        for i in sorted(largest):
            axes.plot(times, offsets[:, i], lw=1.1, label=short(system.states[i]).lstrip("_"))
        axes.autoscale_view()
        axes.legend(fontsize=7, frameon=False, ncols=2, handlelength=1.0, columnspacing=0.8, loc="upper right")
