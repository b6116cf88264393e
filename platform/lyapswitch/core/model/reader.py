"""Reading a system from a problem's document, and checking it."""

import itertools
import math
from collections.abc import Callable, Sequence
from dataclasses import replace

from lyapswitch.core.documents import Node, suggestion
from lyapswitch.core.expressions.exact import is_zero
from lyapswitch.core.expressions.formulas import ALWAYS, Formula, contradictory
from lyapswitch.core.expressions.graph import ONE, ZERO, Expr, Vector, variable, walk
from lyapswitch.core.expressions.parser import Parser, Requirement, checked_name, normal
from lyapswitch.core.model.domain import Domain
from lyapswitch.core.model.signs import SignReader, refuse_poles
from lyapswitch.core.model.system import Limits, Mode, Switch, System
from lyapswitch.core.taylor.tape import approximate, bounds

KEYS = (
    "states",
    "time",
    "parameters",
    "let",
    "equilibrium",
    "domain",
    "modes",
    "switching",
    "dwell",
    "subsystems",
    "inputs",
    "controller",
)
MAX_STATES = 1000
MAX_PARAMETERS = 2000
MAX_PARAMETER_NODES = 300
MAX_RANGES = 16
MAX_MODES = 200
MAX_SWITCHES = 5000
SIZES = (1e-12, 1e12)
_COMMA = "write a decimal point and not a comma, and put quotes round an expression that holds a comma"


class Reader:
    """Reads the system's keys on construction, into `system`. A question then reads its own, with the same methods.

    Args:
        document: the problem's document.
        other_keys: the keys that questions read.
        held: whether parameters have been held at values for which a guard may rightly be empty.

    Raises:
        InputError: with the line, the key and the cause.
    """

    def __init__(self, document: Node, other_keys: Sequence[str] = (), held: bool = False) -> None:
        self.keys = keys = document.mapping((*KEYS, *other_keys), required=("states", "modes"))
        self._held = held
        self.discrete = "time" in keys and keys["time"].choice(("continuous", "discrete")) == "discrete"
        self.states = self._states(keys["states"])
        self.names: dict[str, Expr] = {}
        self._parser = Parser(self.names)
        self.requirements: list[Requirement] = []  # of the parameters and formulas, which are read everywhere
        self.ranges: dict[str, tuple[Expr, Expr]] = {}
        if "parameters" in keys and keys["parameters"].value is not None:
            self._parameters(keys["parameters"])
        origin = (ZERO,) * len(self.states)
        self.equilibrium = self._vector(keys["equilibrium"], self.constant, origin) if "equilibrium" in keys else origin
        domain = self._domain(keys["domain"]) if "domain" in keys else self._ball(ONE)
        self.position = tuple(map(variable, range(len(self.states))))
        self.names |= dict(zip(self.states, self.position, strict=True))
        self._signs = self._parser.sign = SignReader(document, len(self.states) + len(self.ranges))
        self.names |= self._signs.variables
        self.ranges |= dict.fromkeys(self._signs.variables, (-ONE, ONE))
        inputs = self._inputs(keys["inputs"]) if "inputs" in keys else {}
        definitions = self._definitions(keys["let"]) if "let" in keys and keys["let"].value is not None else {}
        self.modes = self._modes(keys["modes"])
        if "switching" not in keys and len(self.modes) > 1:
            document.fail(
                "'switching' is missing; with several modes, give a list of switches, `arbitrary` or `design`"
            )
        self.arbitrary = "switching" in keys and isinstance(keys["switching"].value, str)
        self.system = System(
            states=self.states,
            ranges=self.ranges,
            names=self.names,
            discrete=self.discrete,
            origin=origin,
            domain=domain,
            modes=self.modes,
            switches=self._switches(keys["switching"]) if "switching" in keys else (),
            arbitrary=self.arbitrary,
            needs_law=self.arbitrary and keys["switching"].text().strip().lower() == "design",
            subsystems=self._subsystems(keys["subsystems"]) if "subsystems" in keys else (),
            requirements=tuple(self.requirements),
            is_global="domain" not in keys,
            inputs=inputs,
            definitions=definitions,
        )
        self.system = replace(self._closed(self.system), signs=self._signs.finished())
        self._parser.sign = None
        refuse_poles(self.system)
        self.system = self._timed(self.system)
        for name in inputs:  # a question cannot read an input
            del self.names[name]
        defined = self._parser.definitions.items()
        self._parser.definitions = {name: own for name, own in defined if not own[0].free >> self.system.width}
        if self.system.is_global:
            self._require_homogeneous(document)

    def _timed(self, system: System) -> System:
        if not any("dwell" in keys for keys in self._all_keys()):
            return system
        from lyapswitch.core.model.timing import TimingReader

        return TimingReader(self.discrete, self.names, self.constant, self.require_size).timed(system, self.keys)

    def _all_keys(self) -> list[dict[str, Node]]:
        """The document's, and each mode's."""
        return [self.keys, *(mode.mapping() for mode in self.keys["modes"].mapping().values())]

    def _require_homogeneous(self, document: Node) -> None:
        from lyapswitch.core.model.homogeneity import inhomogeneity

        if self.system.inputs:
            document.fail("'domain' is missing; a controller is designed only for a bounded domain")
        if cause := inhomogeneity(self.system.about(self.equilibrium)):
            document.fail(f"'domain' is missing; only a homogeneous system needs none, and {cause}")

    def _states(self, node: Node) -> tuple[str, ...]:
        if not 1 <= len(node.items()) <= MAX_STATES:
            node.fail(f"there must be at least one state, and the limit is {MAX_STATES:,}")
        names = tuple(checked_name(item.text(), item) for item in node.items())
        for name in names:
            if names.count(name) > 1:
                node.fail(f"'{name}' is given twice; keep one")
        return names

    def constant(self, node: Node, may_vary: bool = False) -> Expr:
        value = self._parser.expression(node)
        if value.free and not may_vary:
            node.fail("must be a constant, and cannot depend on a state or on a parameter with a range")
        for need in self._parser.requirements():
            if need.expr.free:
                self.requirements.append(need)
                continue
            low, high = bounds(need.expr)
            if not (low > 0 or (high < 0 and need.kind == "nonzero")):
                node.fail(f"`{need.text}` is undefined")
        if not value.free and not all(map(math.isfinite, bounds(value))):
            node.fail("is too large for a double")
        return value

    def quantity(self, node: Node) -> Expr:
        """An expression that a question reads all over the domain. What it needs is added to `requirements`."""
        value = self._parser.expression(node)
        self.requirements += self._parser.requirements()
        return value

    def _interval(self, node: Node) -> tuple[Expr, Expr]:
        if len(node.items()) != 2:
            node.fail(f"expected [low, high], found {len(node.items())} values; {_COMMA}")
        low, high = map(self.constant, node.items())
        if low is not high and not bounds(high - low)[0] > 0:
            node.fail("the low end is above the high end; write [low, high]")
        return low, high

    def _parameters(self, node: Node) -> None:
        if len(node.mapping()) > MAX_PARAMETERS:
            node.fail(f"the limit is {MAX_PARAMETERS:,} parameters")
        for key, child in node.mapping().items():
            if (name := checked_name(key, child)) in self.states or name in self.names:
                child.fail(f"'{name}' is already the name of a state or a parameter; rename one")
            if isinstance(child.value, list):
                low, high = self._interval(child)
                self.names[name] = low if low is high else variable(len(self.states) + len(self.ranges))
                self.ranges |= {} if low is high else {name: (low, high)}
            else:
                self.names[name] = self.constant(child, may_vary=True)
            if len(walk([self.names[name]])) > MAX_PARAMETER_NODES:
                child.fail(
                    f"with the parameters that it uses, it is past the limit of {MAX_PARAMETER_NODES} operations"
                )
            if len(self.ranges) > MAX_RANGES:
                child.fail(f"the limit is {MAX_RANGES} parameters with a range")

    def _definitions(self, node: Node) -> dict[str, str]:
        if len(node.mapping()) > MAX_PARAMETERS:
            node.fail(f"the limit is {MAX_PARAMETERS:,} names")
        for key, child in node.mapping().items():
            if (name := checked_name(key, child)) in self.names or name in self._parser.definitions:
                child.fail(f"'{name}' is already the name of something else; rename one")
            self._parser.define(name, child)
        return {checked_name(key, child): child.text() for key, child in node.mapping().items()}

    def _inputs(self, node: Node) -> dict[str, Limits]:
        from lyapswitch.core.model.feedback import read_inputs

        inputs, first = read_inputs(node, self.names, self._interval), len(self.states) + len(self.ranges) + 2
        self.names |= {name: variable(first + k) for k, name in enumerate(inputs)}
        return inputs

    def _closed(self, system: System) -> System:
        if system.inputs:
            from lyapswitch.core.model.feedback import close_loop

            return close_loop(system, self.keys, self._parser, self._signs.arguments)
        for keys in self._all_keys():
            if node := keys.get("controller"):
                node.fail("there are no `inputs` for a controller to set; list them, as in `inputs: {u: [-1, 1]}`")
        return system

    def _subsystems(self, node: Node) -> tuple[tuple[int, ...], ...]:
        from lyapswitch.core.model.subsystems import read_split

        return read_split(node, self.states)

    def by_state(self, node: Node, complete: bool) -> list[Node | None]:
        """An entry for each state, from a mapping by name or a list in order."""
        if isinstance(node.value, list):
            if len(node.value) != len(self.states):
                node.fail(f"expected {len(self.states)} values, one a state, found {len(node.value)}; {_COMMA}")
            return list(node.value)
        entries: dict[str, Node] = {}
        for key, child in node.mapping().items():
            if normal(key) not in self.states or normal(key) in entries:
                child.fail(f"unknown or repeated state '{key}'; {suggestion(key, self.states)}")
            entries[normal(key)] = child
        for state in self.states:
            if complete and state not in entries:
                node.fail(f"the state '{state}' is missing; add a line `{state}: ...`")
        return [entries.get(state) for state in self.states]

    def _vector(self, node: Node, read: Callable[[Node], Expr], defaults: Vector | None = None) -> Vector:
        entries = self.by_state(node, complete=defaults is None)
        pairs = zip(entries, defaults or [ZERO] * len(entries), strict=True)
        return tuple(read(entry) if entry else default for entry, default in pairs)

    def require_size(self, value: Expr, node: Node, cause: str) -> None:
        if not bounds(value)[0] > 0:
            node.fail(cause)
        if not SIZES[0] <= approximate(value) <= SIZES[1]:
            node.fail(f"is past the limits of {SIZES[0]:g} to {SIZES[1]:g} in size; rescale")

    def _domain(self, node: Node) -> Domain:
        keys = node.mapping(("ball", "box"))
        if len(keys) != 1:
            node.fail("give either `ball: radius` or `box: {state: [low, high]}`")
        if "ball" in keys:
            radius = self.constant(keys["ball"])
            self.require_size(radius, keys["ball"], "the radius must be positive")
            return self._ball(radius)
        sides = []
        for entry in filter(None, self.by_state(keys["box"], True)):
            low, high = self._interval(entry)
            self.require_size((high - low) / 2, entry, "the domain must have some width in each state")
            sides.append((low, high))
        return Domain(*zip(*sides, strict=True))  # type: ignore[arg-type]

    def _ball(self, radius: Expr) -> Domain:
        lows, highs = (tuple(centre + side for centre in self.equilibrium) for side in (-radius, radius))
        return Domain(lows, highs, radius)

    def formula(self, node: Node) -> Formula:
        condition = self._parser.condition(node)
        if any(atom.expr.free & self._signs.mask for case in condition for atom in case):
            node.fail("a condition cannot read sign; compare its argument with 0, or write abs(x) for x*sign(x)")
        if all(map(contradictory, condition)) and not self._held:
            node.fail("the condition is empty: no point satisfies it; are its bounds the wrong way round?")
        self.requirements += self._parser.requirements()
        return condition

    def _modes(self, node: Node) -> dict[str, Mode]:
        if not 1 <= len(node.mapping()) <= MAX_MODES:
            node.fail(f"there must be at least one mode, and the limit is {MAX_MODES}")
        modes = {}
        for name, child in node.mapping().items():
            keys = child.mapping(("dynamics", "A", "controller", "where", "dwell"))
            if not name.isprintable():
                child.fail("a mode's name must be printable text")
            if ("A" in keys) == ("dynamics" in keys):
                child.fail("give either `dynamics` or `A`")
            field = self._linear(keys["A"]) if "A" in keys else self._vector(keys["dynamics"], self._parser.expression)
            needs = self._parser.requirements()
            known = len(self.requirements)
            where = self.formula(keys["where"]) if "where" in keys else ALWAYS
            if any(atom.expr.free >> len(self.states) for case in where for atom in case):
                keys["where"].fail(
                    "cannot depend on an input or a parameter with a range, which may change at any moment"
                )
            modes[name] = Mode(name, field, where, needs, tuple(self.requirements[known:]))
        return modes

    def _linear(self, node: Node) -> Vector:
        n = len(self.states)
        shape = [len(row.items()) for row in node.items()]
        if shape != [n] * n:
            advice = "put commas between numbers, and brackets round each row" if max(shape, default=0) < n else _COMMA
            node.fail(f"expected {n} rows of {n} numbers, found rows of {shape[:40]}; {advice}")
        field = tuple(self._parser.combination(row.items(), self.position) for row in node.items())
        if all(part is ZERO for part in self.equilibrium):
            return field
        for row, centre in zip(node.items(), self.equilibrium, strict=True):
            value = self._parser.combination(row.items(), self.equilibrium)
            if not is_zero(value - centre if self.discrete else value):
                node.fail("with this equilibrium, `A` could mean A·x or A·(x − equilibrium); write `dynamics` instead")
        return field

    def _switches(self, node: Node) -> tuple[Switch, ...]:
        if self.arbitrary:
            node.choice(("arbitrary", "design"))
            return tuple(itertools.starmap(Switch, itertools.permutations(self.modes, 2)))
        if len(node.items()) > MAX_SWITCHES:
            node.fail(f"the limit is {MAX_SWITCHES:,} switches")
        switches, timed = [], [name for name, mode in self.keys["modes"].mapping().items() if "dwell" in mode.mapping()]
        for item in node.items():
            keys = item.mapping(("from", "to", "when", "reset"), required=("from", "to"))
            source, target = keys["from"].text().strip(), keys["to"].text().strip()
            for name, end in ((source, keys["from"]), (target, keys["to"])):
                if name not in self.modes:
                    end.fail(f"unknown mode '{name}'; {suggestion(name, self.modes)}")
            guard = self.formula(keys["when"]) if "when" in keys else ALWAYS
            image = self.position
            if "reset" in keys:
                image = self._vector(keys["reset"], self._parser.expression, self.position)
            reset, needs = None if image == self.position else image, self._parser.requirements()
            if reset or source != target or needs or source in timed:
                switches.append(Switch(source, target, guard, reset, needs))
        return tuple(switches)
