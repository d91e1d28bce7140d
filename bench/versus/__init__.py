"""The parts of compare.py. Each runs tagbridge and a peer on the same input, checks both, and prints rows."""

from argparse import Namespace
from pathlib import Path

from rig.figures import row


class Options(Namespace):
    parts: list[str]
    tags: int
    most_tags: int
    minutes: float
    csv: Path | None


def compare(work: str, ours: float, peer: float) -> None:
    row(work, ours, peer, f"{ours / peer:.3g}")
