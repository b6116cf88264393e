"""Solving the game on a grid: the cells from which some choice of modes meets every demand. Nothing here is trusted."""

from collections.abc import Callable
from typing import Any

import numpy as np
from scipy import ndimage

from lyapswitch.core.arithmetic.kernels import allocating_kernel, inlined
from lyapswitch.core.deadline import check_time
from lyapswitch.core.questions.switching.table import CHUNK, Game, Grid, greatest

MAX_RANK = 65_535


@inlined
def _missing(table: np.ndarray, first: np.ndarray, last: np.ndarray, counts: np.ndarray, start: int) -> tuple[int, int]:
    """The first cell of the block, from its place `start` on, whose entry is 0, and its place. −1 if there is none."""
    size = 1
    for i in range(len(counts)):
        size *= last[i] - first[i] + 1
    for place in range(start, size):
        cell, rest = 0, place
        for i in range(len(counts)):
            span = last[i] - first[i] + 1
            cell, rest = cell * counts[i] + first[i] + rest % span, rest // span
        if not table[cell]:
            return cell, place
    return -1, size


@allocating_kernel
def _keep_invariant(digest: int) -> Callable[..., Any]:
    def keep_invariant(
        usable: np.ndarray, done: np.ndarray, first: np.ndarray, last: np.ndarray, counts: np.ndarray, alive: np.ndarray
    ) -> int:
        """One sweep each way, which loses the cells whose moves all meet lost cells. Returns how many it lost."""
        lost, cells = 0 * digest, len(alive)
        for k in range(2 * cells):
            cell = k if k < cells else 2 * cells - 1 - k
            if not alive[cell]:
                continue
            for mode in range(usable.shape[1]):
                if usable[cell, mode] and not done[cell, mode]:
                    usable[cell, mode] = _missing(alive, first[cell, mode], last[cell, mode], counts, 0)[0] < 0
                if usable[cell, mode]:
                    break
            else:
                alive[cell], lost = False, lost + 1
        return lost

    return keep_invariant


@allocating_kernel
def _attract(digest: int) -> Callable[..., Any]:
    def attract(
        usable: np.ndarray, first: np.ndarray, last: np.ndarray, counts: np.ndarray, ranks: np.ndarray, best: np.ndarray
    ) -> None:
        """Rank the cells breadth first, from those of rank 1. Each move waits on one of its cells that has no rank."""
        cells, modes = usable.shape
        queue, waiting = np.empty(cells, np.int32), np.full(cells, -1, np.int32)
        behind, reached = np.empty(cells * modes, np.int32), np.zeros(cells * modes, np.int32)
        settled, end = np.zeros(cells, np.bool_), 0 * digest
        for cell in range(cells):
            if ranks[cell]:
                queue[end], end = cell, end + 1
            for mode in range(modes):
                if usable[cell, mode] and not ranks[cell]:
                    move, on = cell * modes + mode, _missing(settled, first[cell, mode], last[cell, mode], counts, 0)[0]
                    behind[move], waiting[on] = waiting[on], move
        for head in range(cells):
            if head == end or ranks[queue[head]] == MAX_RANK:
                return
            settled[queue[head]], move = True, waiting[queue[head]]
            while move >= 0:
                cell, mode, following = move // modes, move % modes, behind[move]
                if not ranks[cell]:
                    on, reached[move] = _missing(settled, first[cell, mode], last[cell, mode], counts, reached[move])
                    if on >= 0:
                        behind[move], waiting[on] = waiting[on], move
                    else:
                        ranks[cell], best[cell] = ranks[queue[head]] + 1, mode
                        queue[end], end = cell, end + 1
                move = following

    return attract


def _invariant(
    usable: np.ndarray, done: np.ndarray, first: np.ndarray, last: np.ndarray, grid: Grid
) -> tuple[np.ndarray, np.ndarray]:
    """The most cells that some moves keep to, and how deep in them each move lands. `usable` is cut to those moves."""
    alive = np.asarray(usable.any(axis=1))
    while _keep_invariant(usable, done, first, last, np.array(grid.counts), alive):
        check_time()
    usable &= alive[:, None]
    depth = ndimage.distance_transform_edt(np.pad(alive.reshape(grid.counts), 1))[(slice(1, -1),) * len(grid.counts)]
    merit = np.full(usable.shape, -1.0, np.float32)
    for mode in range(usable.shape[1]):
        rows = np.flatnonzero(usable[:, mode])
        ends = first[rows, mode].astype(int), last[rows, mode].astype(int)
        usable[rows, mode] = done[rows, mode] | ~greatest(~alive.reshape(grid.counts), *ends)
        merit[rows, mode] = np.where(usable[rows, mode], depth[tuple((ends[0] + ends[1]).T // 2)], -1)
    return alive, merit


def solve(game: Game, grid: Grid) -> tuple[np.ndarray, np.ndarray]:
    """The `choices` and the `ranks` of the table with the largest region.

    Where several modes will do, it takes the one that lands farthest from the lost cells.
    """
    counts, cells, modes = np.array(grid.counts), int(np.prod(grid.counts)), len(game.system.modes)
    usable, arrive, done = np.empty((3, cells, modes), bool)
    first, last = np.empty((2, cells, modes, len(counts)), np.int16)
    for start in range(0, cells, CHUNK):
        for mode in range(modes):
            moves = game.moves(grid, mode, np.arange(start, min(start + CHUNK, cells)))
            for table, part in zip((usable, arrive, done, first, last), moves, strict=True):
                table[start : start + CHUNK, mode] = part
    usable |= done
    alive, merit = _invariant(usable, done, first, last, grid)
    best, ranks = (merit + (usable & arrive) * float(counts.sum())).argmax(axis=1), alive.astype(np.int32)
    if game.has_goal:
        arrive &= usable
        if game.settles:
            core, merit = _invariant(arrive, done, first, last, grid)
            best[core] = merit[core].argmax(axis=1)
        ranks = np.asarray(arrive.any(axis=1), np.int32)
        _attract(usable, first, last, counts, ranks, best)
    choices = np.where(alive, best + 1, 0)
    return choices.astype(np.uint16).reshape(grid.counts), ranks.astype(np.uint16).reshape(grid.counts)
