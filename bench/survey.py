#!/usr/bin/env python3
"""Times every tool and command through each way in, on sites of several sizes and while busy."""

import argparse
from functools import partial

from rig.figures import machine
from survey_parts import largest, live, stored
from survey_parts.plant import SIZES


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.ArgumentDefaultsHelpFormatter)
    names = [*SIZES, "largest", "collecting"]
    parser.add_argument("--parts", nargs="+", choices=names, default=names, help="what to run")
    parser.add_argument("--tags", type=int, default=100_000, help="for collecting, at 1 Hz")
    options = parser.parse_args()
    parts = {name: partial(stored.survey, name) for name in SIZES}
    parts["collecting"] = partial(live.collecting, options.tags)
    parts["largest"] = partial(largest.largest_questions)
    for name in options.parts:
        parts[name]()
        print(f"\n{machine()}")


if __name__ == "__main__":
    main()
