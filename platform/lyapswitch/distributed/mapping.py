"""One function applied to many items, on the actors that are free. What it returns is only ever a proposal."""

import math
import time
from collections import deque
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

from lyapswitch.core.deadline import check_time
from lyapswitch.core.proof.searcher import TURN
from lyapswitch.distributed.pool import Pool

BATCHES_PER_ACTOR = 2
BATCH_SECONDS = 30.0  # after which a batch is overdue


@dataclass(eq=False)
class Batch:
    indices: list[int]


def _for_batches(function: Callable[[Any], Any]) -> Callable[[list[Any]], list[Any]]:
    return lambda items: list(map(function, items))


class Mapper:
    """`seconds` is the time that it has spent on items in this process, by which actors may be worth starting."""

    def __init__(self, pool: Pool) -> None:
        self.pool, self.seconds = pool, 0.0

    def map[Item, Value](self, function: Callable[[Item], Value], items: Sequence[Item]) -> list[Value]:
        """Until there is an actor, this process takes the items one by one. A batch that is lost is done again."""
        pool, waiting, values = self.pool, deque(range(len(items))), dict[int, Value]()
        outstanding: set[Batch] = set()
        informed = False
        while len(values) < len(items):
            patience = min(TURN, check_time())
            pool.start(self.seconds)
            if pool.idle and not informed:
                pool.set_function(partial(_for_batches, function))
                informed = True
            while pool.idle and waiting:
                size = math.ceil(len(items) / (BATCHES_PER_ACTOR * len(pool.nodes)))
                batch = Batch([waiting.popleft() for _ in range(min(size, len(waiting)))])
                outstanding.add(batch)
                pool.submit(batch, ([items[k] for k in batch.indices],), BATCH_SECONDS)
            if waiting and not pool.has_actors:
                start, index = time.monotonic(), waiting.popleft()
                values[index] = function(items[index])
                self.seconds += time.monotonic() - start
                patience = 0.0
            for batch, _, found in pool.collect(patience):
                if batch in outstanding and found is None:
                    waiting.extend(batch.indices)
                elif batch in outstanding:
                    values.update(zip(batch.indices, found, strict=True))
        return [values[index] for index in range(len(items))]
