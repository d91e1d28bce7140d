#!/usr/bin/env python3
"""Kills a collecting appliance with SIGKILL again and again, and checks what each start finds.

The store is so small that a journal is sealed every few seconds and the oldest files are removed all the while. A
value counts as received when a trend first shows it.
"""

import argparse
import os
import random
import time
from collections import Counter
from datetime import datetime
from itertools import pairwise

from rig import load
from rig.clients import McpClient, stamp
from rig.figures import heading, machine, row
from rig.load import LoadServer
from rig.processes import folder_bytes, progress, require, wait_for
from rig.site import Site

TAGS, MAX_SIZE = 2000, 2 << 20
WATCHED = [load.name_of(number) for number in (0, 777, TAGS - 1)]
PROMISE = 2.0

# A tag, a time and a value.
Sample = tuple[tuple[str, str], float, float]


def seconds(text: str) -> float:
    return datetime.fromisoformat(text).timestamp()


def stored(client: McpClient, since: float) -> tuple[set[Sample], Counter[str]]:
    """The watched tags' samples from then on, and their gaps by reason."""
    samples: set[Sample] = set()
    gaps: Counter[str] = Counter()
    for asset, tag in WATCHED:
        trend = client.call(
            "get_tag_trend", asset_id=asset, tag=tag, start=stamp(since * 1000), end="now", max_points=2000
        )
        rows = [(seconds(at), value) for at, value, quality in trend["rows"] if quality == "good"]
        require(all(a[0] < b[0] for a, b in pairwise(rows)), f"samples are doubled or out of order: {rows}")
        samples |= {((asset, tag), at, value) for at, value in rows if at >= since}
        gaps.update(gap["reason"] for gap in trend["gaps"])
    return samples, gaps


def await_new_file(site: Site) -> bool:
    """Returns as a journal, segment or manifest is being made, if that is within 12 s."""
    folder, deadline = site.data / "history", time.monotonic() + 12
    before = set(os.listdir(folder))
    while time.monotonic() < deadline:
        if set(os.listdir(folder)) - before:
            return True
        time.sleep(0.0005)
    return False


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--kills", type=int, default=200)
    parser.add_argument("--seed", type=int, default=1)
    options = parser.parse_args()
    chance, kills, amid_files = random.Random(options.seed), 0, 0
    kept: set[Sample] = set()
    oldest_loss = largest = 0.0
    with Site() as site:
        server = LoadServer(site, TAGS)
        limits = f'[history]\nmax_size = "{MAX_SIZE}B"\n'
        site.configure(load.model(TAGS), server, more=limits)
        received: dict[Sample, float] = {}
        killed_at = began = time.time()
        while True:
            edge, client, started = site.start(), site.http(), time.time()
            wait_for("collection", lambda: len({s[0] for s in stored(client, started)[0]}) == len(WATCHED), every=0.1)  # noqa: B023
            found, gaps = stored(client, began - 0.5)
            oldest_loss = max([oldest_loss] + [killed_at - at for s, at in received.items() if s not in found])
            require(oldest_loss <= PROMISE, f"kill {kills} lost a value that was {oldest_loss:.2f} s old")
            require(not kills or gaps["appliance_down"] >= len(WATCHED), f"kill {kills} left the gaps {gaps}")
            require(set(gaps) <= {"appliance_down", "not_collected"}, f"kill {kills} left the gaps {gaps}")
            # What has outlived one start is durable, until it expires.
            recent = {sample for sample in kept if sample[1] > started - 20}
            require(recent <= stored(client, started - 21)[0], f"kill {kills} lost what an earlier start had found")
            kept |= found & received.keys()
            if kills >= options.kills:
                break

            received, began, end = {}, started, time.time() + chance.uniform(0.5, 5)
            while time.time() < end:
                received = dict.fromkeys(stored(client, started)[0], time.time()) | received
                time.sleep(0.05)
            if chance.random() < 0.15 and await_new_file(site):
                amid_files += 1
                time.sleep(chance.uniform(0, 0.02))
            edge.kill()
            killed_at, kills = time.time(), kills + 1
            edge.wait()
            # A start seals what the last run left, and removes what no longer fits.
            if chance.random() < 0.4:
                edge = site.spawn("edge", site.command("run"))
                amid_files += await_new_file(site)
                time.sleep(chance.uniform(0, 0.15))
                edge.kill()
                edge.wait()
                kills += 1
            largest = max(largest, folder_bytes(site.data / "history"))
            progress(f"{kills} kills")
        expired = stored(client, time.time() - 86_400)[1]["expired"]
        site.stop()
        site.cli("history", "check")
    require(largest <= MAX_SIZE, f"history grew to {largest} bytes")
    print(machine())
    heading("Crashes", "Figure")
    row("Kills", kills)
    row("Of them, just after a file was begun", amid_files)
    row("Watched values that came through", len(kept))
    row("Age of the oldest value that was lost, s", oldest_loss)
    row("Largest size, as a share of max_size", largest / MAX_SIZE)
    row("Files were removed for room", "yes" if expired else "no")


if __name__ == "__main__":
    main()
