"""What the benchmarks share: alternating samples, so that noise falls on both sides, and one form of report."""

import itertools
import statistics
import time


def medians(first, second, rounds, run_length):
    """Return each one's median in milliseconds, after a round to warm up."""
    samples = {first: [], second: []}
    for _, (action, times) in itertools.product(range(rounds + 1), samples.items()):
        for _ in range(run_length):
            start = time.perf_counter()
            action()
            times.append(time.perf_counter() - start)
    return [statistics.median(times[run_length:]) * 1000 for times in samples.values()]


def report(name, figures, is_met):
    print(f"{'met ' if is_met else 'MISS'}  {name}: {figures}", flush=True)
    return is_met
