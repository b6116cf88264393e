"""Reading `dwell`: the least time between switches, an average dwell time, or the limits on each stay in a mode."""

from collections.abc import Callable, Collection
from dataclasses import replace

from lyapswitch.core.documents import Node, suggestion
from lyapswitch.core.expressions.graph import ONE, ZERO, Expr
from lyapswitch.core.expressions.parser import NAME, normal
from lyapswitch.core.model.system import MAX_DWELL_STEPS, Average, Stay, System
from lyapswitch.core.taylor.tape import bounds

MAX_BURST = 100
FOR_EVER = (".inf", "inf", "infinity", "∞")


class TimingReader:
    """Reads times with the problem's own `constant` and `require_size`. `names` are its parameters."""

    def __init__(
        self,
        discrete: bool,
        names: Collection[str],
        constant: Callable[[Node], Expr],
        require_size: Callable[[Expr, Node, str], None],
    ) -> None:
        self.discrete, self.names, self.constant, self.require_size = discrete, names, constant, require_size

    def timed(self, system: System, keys: dict[str, Node]) -> System:
        """The system with the document's dwell times. Raises InputError for a bad one."""
        nodes = {name: own for name, node in keys["modes"].mapping().items() if (own := node.mapping().get("dwell"))}
        stays = {name: self._stay(node) for name, node in nodes.items()}
        dwell, average = self._overall(keys["dwell"]) if "dwell" in keys else (ZERO, None)
        for name, node in nodes.items():
            if average:
                node.fail("cannot go with an average dwell time, which could forbid a forced switch; keep one")
            if stays[name].most is not None and not any(switch.source == name for switch in system.switches):
                again = f"{{from: {name}, to: {name}}}"
                node.fail(f"no switch leaves this mode when its time is up; list one (`{again}` starts a new stay)")
        if average and average.burst is ONE and not self.discrete:  # no two switches are nearer than that time
            dwell, average = average.time, None
        if stays and dwell is not None and dwell is not ZERO:
            stays, dwell = dict.fromkeys(system.modes, Stay(dwell, None)) | stays, ZERO
        modes = {name: replace(mode, stay=stays.get(name)) for name, mode in system.modes.items()}
        return replace(system, modes=modes, dwell=dwell, average=average)

    def _time(self, node: Node) -> Expr:
        time = self.constant(node)
        if time is not ZERO:
            self.require_size(time, node, "the dwell time cannot be negative")
        if self.discrete and (time.rational is None or time.rational % 1 or time.rational > MAX_DWELL_STEPS):
            node.fail(f"in discrete time this is a whole number of steps, and the limit is {MAX_DWELL_STEPS}")
        return time

    def _stay(self, node: Node) -> Stay:
        if not isinstance(node.value, list) or len(node.value) != 2:
            node.fail("expected [least, most], such as [2, .inf] for at least 2, or [2, 2] for exactly 2")
        first, second = node.value
        least, word = self._time(first), normal(second.text())
        if word.lower().lstrip("+") in FOR_EVER and word not in self.names:
            return Stay(least, None)
        if (most := self._time(second)) is ZERO:
            second.fail("the most must be positive; remove a mode that is never active")
        if least is not most and not bounds(most - least)[0] > 0:
            node.fail("the least is above the most; write [least, most]")
        return Stay(least, most)

    def _overall(self, node: Node) -> tuple[Expr | None, Average | None]:
        if isinstance(node.value, dict):
            return ZERO, self._average(node)
        if isinstance(node.value, list):
            node.fail("[least, most] belongs to a mode; move it there, beside the mode's dynamics")
        word = normal(node.text())
        if not NAME.fullmatch(word) or word in (*self.names, "pi", "π"):
            return self._time(node), None
        if word.lower() not in ("minimize", "minimise"):
            node.fail(f"unknown name '{word}'; {suggestion(word, ['minimize', *self.names])}")
        return None, None

    def _average(self, node: Node) -> Average:
        keys = node.mapping(("average", "burst"), required=("average", "burst"))
        time, burst = self.constant(keys["average"]), self.constant(keys["burst"])
        self.require_size(time, keys["average"], "the average dwell time must be positive")
        if burst.rational is None or not 1 <= burst.rational <= MAX_BURST:
            keys["burst"].fail(f"expected a number from 1, with which a switch is first possible, to {MAX_BURST}")
        if self.discrete and (time.rational is None or time.rational.numerator * burst.rational > MAX_DWELL_STEPS):
            node.fail(f"in discrete time, burst × the numerator of the average is limited to {MAX_DWELL_STEPS}")
        return Average(time, burst)
