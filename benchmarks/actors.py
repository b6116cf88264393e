"""How much faster one search runs on two actors than on one, and what a chunk costs the driver.

    python benchmarks/actors.py [--seconds 45]

The speed-up is wall time, so it needs as many idle cores as actors. The driver's cost is processor time.
"""

import argparse
import time
from fractions import Fraction

import numpy as np
import psutil

from lyapswitch.core.expressions.graph import Op, affine, apply, variable
from lyapswitch.core.proof.coverage import Query, Search
from lyapswitch.core.proof.prover import UNLIMITED
from lyapswitch.distributed import sharing
from lyapswitch.distributed.dispatch import Dispatcher

STATES, NEURONS = 4, 32


def query(margin: float) -> Query:
    """A tanh network, less the same function written another way, is under `margin`: the thinner, the longer."""
    random, states = np.random.default_rng(0), [variable(i) for i in range(STATES)]
    sums = [affine(random.normal(size=STATES), states, random.normal()) for _ in range(NEURONS)]
    zeros = [apply(Op.TANH, z) ** 2 + apply(Op.SECH2, z) - 1 for z in sums]
    quantity = affine(random.normal(size=NEURONS) / NEURONS, zeros) - Fraction(margin)
    return Query(quantity, (), np.array([[[-1.0] * STATES, [1.0] * STATES]]))


def prove(dispatcher: Dispatcher, margin: float) -> tuple[float, int]:
    search, start = Search(query(margin)), time.perf_counter()
    dispatcher.advance(search, UNLIMITED)
    if not search.proved:
        raise SystemExit("the search failed")
    return time.perf_counter() - start, search.seen


def calibrate(seconds: float) -> float:
    """The margin whose proof takes one core about that long. The number of boxes goes as margin^(−STATES/3)."""
    margin = 0.01
    with Dispatcher(workers=0) as dispatcher:
        prove(dispatcher, 1.0)
        while True:
            start = time.process_time()
            prove(dispatcher, margin)
            if (spent := time.process_time() - start) > 1:
                return margin * (spent / seconds) ** (3 / STATES)
            margin /= 2


def driver_seconds() -> np.ndarray:
    """Processor time of this process, which keeps the boxes, and of its child, which talks to Ray."""
    (broker,) = psutil.Process().children()
    return np.array([time.process_time(), sum(broker.cpu_times()[:2])])


def measure(actors: int, margin: float) -> float:
    with Dispatcher(workers=actors) as dispatcher:
        while len(dispatcher.pool.nodes) < actors:
            dispatcher.pool.collect(0.1)
        seconds, boxes = prove(dispatcher, margin)
        print(f"{actors} actor(s): {seconds:.1f} s, {boxes:,} boxes, {dispatcher.counts.chunks:,} chunks", flush=True)
        if actors > 1:
            chunk_cost(dispatcher, margin)
    return seconds


def chunk_cost(dispatcher: Dispatcher, margin: float, count: int = 2000) -> None:
    """With chunks made short, so that answers come as thick as they would from a few hundred actors."""
    search = Search(query(margin / 100), seconds=1.0)
    sharing.SHORTEST, sharing.LONGEST = 0.0, 0.001
    before, first = driver_seconds(), dispatcher.counts.chunks
    while dispatcher.counts.chunks < first + count:
        dispatcher.sharing.turn(search, UNLIMITED, 0.2)
    own, broker = 1e3 * (driver_seconds() - before) / (dispatcher.counts.chunks - first)
    print(f"a chunk costs the driver {own + broker:.2f} ms: {own:.2f} for the boxes and {broker:.2f} for Ray")


if __name__ == "__main__":
    from loopback import loopback_only

    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--seconds", type=float, default=45.0, help="the search's length on one actor")
    thin = calibrate(parser.parse_args().seconds)
    with loopback_only():
        one, two = measure(1, thin), measure(2, thin)
    print(f"two actors are {one / two:.2f} times as fast as one")
