"""Time several contenders against each other."""

import functools
import statistics
import time
from collections.abc import Callable, Mapping


def seconds(call: Callable[[], object]) -> float:
    """Return the wall time of one call."""
    start = time.perf_counter()
    call()
    return time.perf_counter() - start


def medians(
    contenders: Mapping[str, Callable[[], object]],
    *,
    budget: float = 1.0,
    min_runs: int = 3,
    warm_up: bool = True,
) -> dict[str, float]:
    """Return each contender's median time in seconds.

    The contenders take turns, so that a change in the machine's speed reaches them all alike.
    A contender must not return before its result is ready: JAX dispatches asynchronously.

    Args:
        contenders: The calls to compare, by name.
        budget: Seconds after which no further round starts.
        min_runs: Rounds to run whatever the budget.
        warm_up: Whether to make one untimed call of each first.
    """
    timed = {name: functools.partial(seconds, call) for name, call in contenders.items()}
    return alternate(timed, budget=budget, min_runs=min_runs, warm_up=warm_up)


def alternate(
    contenders: Mapping[str, Callable[[], float]],
    *,
    budget: float = 1.0,
    min_runs: int = 3,
    warm_up: bool = True,
) -> dict[str, float]:
    """Like `medians`, for contenders that time themselves and return their seconds."""
    if warm_up:
        for call in contenders.values():
            call()
    samples: dict[str, list[float]] = {name: [] for name in contenders}
    deadline = time.perf_counter() + budget
    runs = 0
    while runs < min_runs or time.perf_counter() < deadline:
        for name, call in contenders.items():
            samples[name].append(call())
        runs += 1
    return {name: statistics.median(times) for name, times in samples.items()}
