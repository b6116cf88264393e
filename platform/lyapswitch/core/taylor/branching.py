"""The compiled branch and bound: depth first, a batch of boxes at a time, so that memory stays bounded."""

from collections.abc import Callable
from typing import Any

import numpy as np

from lyapswitch.core.arithmetic.kernels import inlined, kernel
from lyapswitch.core.arithmetic.simd import WIDTH, Lanes, advance, bits, doubles, spread, vectors
from lyapswitch.core.taylor import models
from lyapswitch.core.taylor.adjoints import refine
from lyapswitch.core.taylor.closing import ALL, NOTES, WORKSPACE, holds_throughout, judge, scratch, trim
from lyapswitch.core.taylor.cutting import CUT, WORTH_A_LOOK, lean, side_to_cut, weigh_sides
from lyapswitch.core.taylor.models import BLAME, ROOT, TARGET, magnitude, rows, slack, terms

CELL_DEPTH = 6  # boxes with the same first splits form a cell, and each cell reports one finding
CELLS = 256


@inlined
def _refine_roots(
    code: np.ndarray, sources: np.ndarray, weights: np.ndarray, equalities: np.ndarray, memory: Lanes, n: int
) -> None:
    """Those that it may help. The last comes first, since its pass may read the models of the others."""
    m = terms(n)
    for step in range(len(code) - 1, -1, -1):
        output = code[step, ROOT] - 1
        if output >= 0:
            model = advance(memory, code[step, TARGET])
            for row in range(m + BLAME, m + BLAME + n):
                model[row] = spread(0.0)
            idle = model[m] < 1000 * slack(n) * magnitude(model, m)
            if output and not equalities[output]:
                idle = idle | holds_throughout(model, n)
            if bits(idle) != ALL:
                refine(code, sources, weights, step, memory, n)


@kernel
def explore(digest: int) -> Callable[..., Any]:
    def explore(
        code: np.ndarray,
        sources: np.ndarray,
        weights: np.ndarray,
        constants: np.ndarray,
        fixed: int,
        kept: bool,
        outputs: np.ndarray,
        equalities: np.ndarray,
        buffer: np.ndarray,
        span: np.ndarray,
        stack: np.ndarray,
        top: int,
        budget: int,
        closed: np.ndarray,
        findings: np.ndarray,
    ) -> tuple[int, int]:
        """Work on `stack[:top]` for about `budget` boxes; return the new top and the boxes seen.

        `closed` counts proved boxes by depth. Row `cell` of `findings` gets a point, then 2 if it surely violates the
        query or 1 if its box could not be decided; the rest of that cell is then dropped.
        """
        memory, n = vectors(buffer), len(span) + 0 * digest
        size, depth, cell = rows(n), 2 * n, 2 * n + 1
        notes, pulls = doubles(scratch(memory, n, NOTES)), doubles(scratch(memory, n, WORKSPACE))
        batch = stack[len(stack) - WIDTH :]
        seen = 0
        while top and seen < budget and top + 2 * WIDTH < len(stack):
            count = 0
            while top and count < WIDTH:
                top -= 1
                if not findings[int(stack[top, cell]), n]:
                    for column in range(2 * n + 2):
                        batch[count, column] = stack[top, column]
                    count += 1
            if not count:
                break
            for i in range(n):
                register = advance(memory, i * size)
                ends = doubles(register)
                for lane in range(WIDTH):
                    ends[lane] = batch[min(lane, count - 1), i]
                    ends[WIDTH + lane] = batch[min(lane, count - 1), n + i]
                low, high = register[0], register[1]
                centre = 0.5 * (low + high)
                # The model's error term holds the rounding of this radius, so that its corners stay in the box.
                radius = 0.5 * (high - low)
                models.load(register, n, i, centre, radius)
            models.run(code, sources, weights, constants, fixed if seen else 0, memory, n, kept)
            _refine_roots(code, sources, weights, equalities, memory, n)
            seen += count
            proved, violated, bound = judge(memory, outputs, equalities, n)
            if proved != ALL:
                weigh_sides(memory, outputs, equalities, n, bound)
                lean(memory, outputs, equalities, n)
            for lane in range(count - 1, -1, -1):
                box = batch[lane]
                if proved >> lane & 1:
                    closed[int(box[depth])] += 1
                    continue
                side = side_to_cut(box, span, notes, lane, n)
                sure = violated >> lane & 1
                if side < 0 or (sure and box[depth] >= CELL_DEPTH):
                    finding = findings[int(box[cell])]
                    if finding[n] < 1 + sure:
                        finding[n] = 1 + sure
                        for i in range(n):
                            offset = notes[(n + i) * WIDTH + lane] if sure else 0.0
                            finding[i] = 0.5 * (box[i] + box[n + i]) + 0.5 * offset * (box[n + i] - box[i])
                    continue
                if trim(box, memory, lane, n) < WORTH_A_LOOK:
                    for column in range(2 * n + 2):
                        stack[top, column] = box[column]
                    top += 1
                    continue
                cut = box[side] + CUT * (box[n + side] - box[side])
                for half in (1, 0) if pulls[side * WIDTH + lane] > 0.0 else (0, 1):
                    for column in range(2 * n):
                        stack[top, column] = box[column]
                    stack[top, side + n * half] = cut
                    stack[top, depth] = box[depth] + 1
                    stack[top, cell] = (2 * int(box[cell]) + half) % CELLS if box[depth] < CELL_DEPTH else box[cell]
                    top += 1
        return top, seen

    return explore
