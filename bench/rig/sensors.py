"""Values to play or import: a recording, or noise that resembles one."""

import csv
import random
from collections.abc import Iterator
from datetime import datetime
from itertools import accumulate, pairwise
from pathlib import Path


def _rows(path: Path) -> Iterator[list[str]]:
    lines = path.read_text().splitlines()
    return csv.reader(lines[1:], delimiter=";" if ";" in lines[0] else ",")


def recording(path: Path) -> list[list[float]]:
    """The rows of a CSV with a header, a time column and then numbers, without the times."""
    return [[float(cell) for cell in row[1:]] for row in _rows(path)]


def elapsed_ms(path: Path) -> list[int]:
    """Each row's time since the first. A clock that stands still or steps back counts as a millisecond."""
    times = pairwise(datetime.fromisoformat(row[0]) for row in _rows(path))
    return list(accumulate((max(round((b - a).total_seconds() * 1000), 1) for a, b in times), initial=0))


def noisy(seed: int) -> Iterator[float]:
    """A reading that wanders around 50, by about 2, with noise of 0.2 on it and three decimals."""
    generator, level = random.Random(seed), 0.0
    while True:
        level = 0.999 * level + generator.gauss(0, 0.09)
        yield round(50 + level + generator.gauss(0, 0.2), 3)
