"""A switched system and the question asked of it."""

from __future__ import annotations

from collections.abc import Mapping
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from lyapswitch import documents
from lyapswitch.arithmetic.tape import Tape, approximate, bounds
from lyapswitch.errors import InputError
from lyapswitch.expressions.conditions import ALWAYS, Condition, at, both, closure
from lyapswitch.expressions.expansion import Expansion, NoExpansionError
from lyapswitch.expressions.graph import ZERO, Expr, variable
from lyapswitch.systems.parts import Mode, Switch, Vector
from lyapswitch.systems.reader import Reader

EXAMPLES = Path(__file__).parents[1] / "examples"
PROBE = 1e-6  # the step of finite differences, as a share of the domain


class Problem:
    """A problem, from the same keys as a problem file: `Problem(states=[...], domain={...}, modes={...})`.

    Its expressions are in the variables that `lyapswitch.systems.parts` describes. `dwell` is None for `minimize`, and
    `source` is the document, every value as its text.
    """

    def __init__(
        self, document: documents.Node | None = None, name: object = "problem", held: bool = False, /, **keys: Any
    ) -> None:
        if document is not None and not isinstance(document, documents.Node):
            raise InputError("give a problem's keys by name, as in Problem(**keys), or read a file with load(path)")
        document = document or documents.wrap(keys, "problem")
        read = Reader(document, held)
        self._held = held
        self.name = documents.printable(name)
        self.source: dict[str, Any] = document.plain()
        self.states, self.discrete, self.goal = read.states, read.discrete, read.goal
        self.equilibrium, self.domain, self.exclude = read.equilibrium, read.domain, read.exclude
        self.modes, self.switches, self.arbitrary, self.dwell = read.modes, read.switches, read.arbitrary, read.dwell
        self.ranges, self.names, self.requirements = read.ranges, read.names, tuple(read.requirements)
        self.n = len(self.states)
        self.y: Vector = tuple(map(variable, range(self.n)))
        self.clock = variable(self.n + len(self.ranges))
        self.radius = variable(self.clock.data + 1)
        self.width: int = self.radius.data + 1
        self._allowed: dict[Switch, Condition] = {}

    def __repr__(self) -> str:
        return f"<Problem {self.name}: states {list(self.states)}, modes {list(self.modes)}>"

    def __reduce__(self) -> tuple[Any, ...]:
        return Problem, (documents.wrap(self.source, self.name), self.name, self._held)

    def replace(self, **keys: Any) -> Problem:
        """The problem with those keys changed (None removes one); `parameters` are changed one by one."""
        if "parameters" in keys:
            keys["parameters"] = (self.source.get("parameters") or {}) | keys["parameters"]
        changed = {key: value for key, value in (self.source | keys).items() if value is not None}
        return Problem(documents.wrap(changed, self.name), self.name)

    def same(self, other: Problem) -> bool:
        """Whether the two were read from one text. The order of the keys is part of a problem's meaning."""
        return self is other or repr(self.source) == repr(other.source)

    def held(self, values: Mapping[str, str]) -> Problem:
        """The problem with those parameters held at those values, at which a guard may be empty."""
        source = self.source | {"parameters": (self.source.get("parameters") or {}) | dict(values)}
        return Problem(documents.wrap(source, self.name), self.name, True)

    def mode(self, name: str) -> Mode:
        if str(name) not in self.modes:
            raise InputError(f"unknown mode '{name}'; {documents.suggestion(str(name), self.modes)}")
        return self.modes[str(name)]

    @cached_property
    def centre(self) -> np.ndarray:
        """x*, in doubles."""
        return np.array([approximate(part) for part in self.equilibrium])

    @cached_property
    def box(self) -> np.ndarray:
        """The low and the high end of every variable, rounded outward. The clock is at 1 and the radius at 0."""
        ranges = [[bounds(low)[0], bounds(high)[1]] for low, high in self.ranges.values()]
        return np.hstack([self.domain.box, np.array([*ranges, [1.0, 1.0], [0.0, 0.0]]).T])

    def points(self, y: np.ndarray) -> np.ndarray:
        """Full rows for the states `y`, with each parameter in the middle of its range."""
        return np.hstack([y, np.broadcast_to(self.box[:, self.n :].mean(axis=0), (len(y), self.width - self.n))])

    def deviations(self, x: Any) -> np.ndarray:
        """y = x − x* for the user's (N, n) array."""
        try:
            rows = np.atleast_2d(np.asarray(x, float))
        except (TypeError, ValueError) as error:
            raise InputError(f"the states must be an array of numbers: {error}") from None
        if rows.ndim != 2 or rows.shape[1] != self.n:
            raise InputError(f"the states must have shape (N, {self.n}), for {list(self.states)}, not {np.shape(x)}")
        return rows - self.centre

    def allowed(self, switch: Switch) -> Condition:
        """Where a switch may be taken, as a closed set: in its guard, and landing where its target may be active."""
        if switch not in self._allowed:
            landing = closure(self.modes[switch.target].where)
            landing = at(landing, switch.reset) if switch.reset else landing
            self._allowed[switch] = both([closure(switch.guard), landing])
        return self._allowed[switch]

    @property
    def motions(self) -> Vector:
        """Every part of every field and reset."""
        images = [*(mode.field for mode in self.modes.values()), *(switch.reset or () for switch in self.switches)]
        return tuple(part for image in images for part in image)

    @property
    def conditions(self) -> list[Condition]:
        """Every `where` and guard."""
        return [mode.where for mode in self.modes.values()] + [switch.guard for switch in self.switches]

    @property
    def limits(self) -> list[tuple[Expr, Expr, Expr]]:
        """Each state, and each parameter with a range, as (its variable, low, high)."""
        ranges = [(self.names[name], low, high) for name, (low, high) in self.ranges.items()]
        return [*zip(self.y, self.domain.low, self.domain.high, strict=True), *ranges]

    def linearised(self, settings: np.ndarray) -> np.ndarray:
        """The Jacobians at x* by central differences, indexed by a row of parameter values and then by mode."""
        n, steps = self.n, PROBE * self.domain.scale
        points = np.zeros((len(settings), 2, n, self.width))
        points[..., :n] = [np.diag(steps), -np.diag(steps)]
        points[..., n : n + settings.shape[1]] = settings[:, None, None]
        values = Tape([part for mode in self.modes.values() for part in mode.field])(points.reshape(-1, self.width))
        values = np.nan_to_num(values, posinf=0, neginf=0).reshape(len(settings), 2, n, -1, n)
        return np.moveaxis(values[:, 0] - values[:, 1], 1, -1) / (2 * steps)

    @cached_property
    def expansion(self) -> Expansion:
        return Expansion(self.n, self.radius)

    def active_at_rest(self, mode: str) -> bool:
        """Whether x* is shown to lie in the mode's `where`."""
        try:
            return at(closure(self.modes[mode].where), [ZERO] * self.n) == ALWAYS
        except InputError:
            return False

    def rests(self, image: Vector) -> bool:
        """Whether a field or a reset is shown, symbolically and for all parameters, to keep x* where it is."""
        try:
            return all(map(self.expansion.vanishes, image))
        except NoExpansionError:
            return False


def satisfied(condition: Condition, points: np.ndarray, tolerance: float | np.ndarray = 0.0) -> np.ndarray:
    """Which points meet the closed condition, in floating point."""
    result = np.full(len(points), () in condition)
    for case in filter(None, condition):
        values = Tape([atom.expr for atom in case])(points)
        values = np.where([atom.relation == "==" for atom in case], np.abs(values), values)
        result |= (values <= np.reshape(tolerance, (-1, 1))).all(axis=1)
    return result


def examples() -> list[str]:
    """The names of the bundled problems."""
    return sorted(path.stem for path in EXAMPLES.glob("*.yaml"))


def load(problem: str | Path) -> Problem:
    """The problem in a YAML file, or the bundled example of that name."""
    path = documents.user_path(problem)
    if not path.is_file() and str(problem) in examples():
        path = EXAMPLES / f"{problem}.yaml"
    elif not path.exists():
        hint = documents.suggestion(path.stem, examples())
        raise InputError(f"{problem}: no such file, and no bundled example of that name; {hint}")
    return Problem(documents.read(path), path.stem)
