"""Timing, and printing figures as Markdown."""

import math
import os
import time
from collections.abc import Callable, Sequence
from pathlib import Path


def milliseconds(work: Callable[[], object]) -> float:
    start = time.perf_counter()
    work()
    return (time.perf_counter() - start) * 1000


def timings(work: Callable[[], object], most: int, seconds: float = 10) -> list[float]:
    """In milliseconds. Slow work is repeated fewer times, and at least three."""
    times: list[float] = []
    while len(times) < most and (len(times) < 3 or sum(times) < seconds * 1000):
        times.append(milliseconds(work))
    return times


def percentile(values: Sequence[float], percent: float) -> float:
    return sorted(values)[math.ceil(len(values) * percent / 100) - 1]


def shown(number: float) -> str:
    return f"{number:,.0f}" if number >= 100 else f"{number:.3g}"


def row(*cells: str | float) -> None:
    print("|", " | ".join(cell if isinstance(cell, str) else shown(cell) for cell in cells), "|", flush=True)


def heading(*titles: str) -> None:
    print()
    row(*titles)
    row(*["---"] * len(titles))


def machine() -> str:
    processor = Path("/proc/cpuinfo").read_text().partition("model name")[2].partition("\n")[0].strip("\t: ")
    return f"{os.cpu_count()} cores of {processor or os.uname().machine}, load average {os.getloadavg()[0]:.1f}"
