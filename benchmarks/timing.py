"""Clocks and table rows."""

import time

from threadpoolctl import threadpool_limits


def timed(call, threads=None):
    with threadpool_limits(threads):
        start = time.perf_counter()
        answer = call()
        return time.perf_counter() - start, answer


def best_time(call, repeats=3):
    call()  # compiles
    return min(timed(call)[0] for _ in range(repeats))


def heading(*names):
    row(*names)
    row(*["---"] * len(names))


def row(*cells):
    print("| " + " | ".join(map(str, cells)) + " |", flush=True)
