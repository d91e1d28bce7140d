"""Values to play or import: a recording, or noise that resembles one."""

import csv
import random
from collections.abc import Iterator
from pathlib import Path


def recording(path: Path) -> list[list[float]]:
    """The rows of a CSV with a header, a time column and then numbers, without the times."""
    lines = path.read_text().splitlines()
    rows = csv.reader(lines[1:], delimiter=";" if ";" in lines[0] else ",")
    return [[float(cell) for cell in row[1:]] for row in rows]


def noisy(seed: int) -> Iterator[float]:
    """A reading that wanders around 50, by about 2, with noise of 0.2 on it and three decimals."""
    generator, level = random.Random(seed), 0.0
    while True:
        level = 0.999 * level + generator.gauss(0, 0.09)
        yield round(50 + level + generator.gauss(0, 0.2), 3)
