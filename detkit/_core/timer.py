"""Time rival functions fairly."""

import statistics
import time
import timeit
from collections.abc import Callable, Mapping

ROUNDS = 7


def race(rivals: Mapping[str, Callable[[], object]], seconds: float = 0.3) -> dict[str, float]:
    """Median seconds per call of each rival, spending about `seconds` on each.

    Rivals take turns, so that a machine whose speed drifts treats them alike. The caller has
    already run each once, which pays for imports and compilation.
    """
    timers = {name: timeit.Timer(rival, "import gc; gc.enable()") for name, rival in rivals.items()}
    samples = {name: [timer.timeit(1)] for name, timer in timers.items()}
    resolution = time.get_clock_info("perf_counter").resolution
    for _ in range(ROUNDS):
        for name, timer in timers.items():
            latest = max(samples[name][-1], resolution)
            if latest < 10 * seconds:  # one call says enough about a very slow rival
                calls = max(1, int(seconds / ROUNDS / latest))
                samples[name].append(timer.timeit(calls) / calls)
    return {name: statistics.median(times) for name, times in samples.items()}
