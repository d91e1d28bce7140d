"""Collecting and storing: what it costs, and that every value arrives."""

import math
import time
from collections import Counter
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from itertools import count
from struct import pack

from rig import install, load, sensors
from rig.clients import McpClient, stamp
from rig.figures import milliseconds, percentile, row
from rig.load import LoadServer, Mark
from rig.processes import Process, Workspace, folder_bytes, progress, require, usage, wait_for
from rig.site import Site

from . import Options, compare
from .victoria import Victoria

MB = 1e6


@dataclass(frozen=True)
class Run:
    start: int
    end: Mark
    cpu_seconds: float
    peak_bytes: int
    written_bytes: int

    @property
    def values(self) -> int:
        return sum(tag.changes for tag in self.end.tags)

    @property
    def seconds(self) -> float:
        return (self.end.time - self.start) / 1000


def measure(server: LoadServer, processes: list[Process], minutes: float, meanwhile: Callable[[], object]) -> Run:
    """From the time that every tag is being sampled."""
    changes: Counter[int] = Counter()

    def all_are_sampled() -> bool:
        # Not all at once: a recorded sensor may stand still for a while.
        tags = server.mark().tags
        changes.update({number: tag.changes for number, tag in enumerate(tags)})
        return min(changes.values()) > 1

    wait_for("every tag to be sampled", all_are_sampled, 600, every=5)
    # The first value holds only from the moment that the client has it.
    time.sleep(5)
    start, before = server.mark().time, usage(*processes)
    while time.time() < start / 1000 + minutes * 60:
        time.sleep(1)
        meanwhile()
    end, after = server.mark(), usage(*processes)
    written = after.written_bytes - before.written_bytes
    return Run(start, end, after.cpu_seconds - before.cpu_seconds, after.peak_bytes, written)


def check_ours(client: McpClient, run: Run) -> None:
    """Each tag's count and extremes against the server's. The value in force at the start may widen the extremes."""
    time.sleep(5)
    window = {"start": stamp(run.start), "end": stamp(run.end.time)}
    rows = {(r["asset_id"], r["tag"]): r for r in client.rows("statistics", "get_tag_statistics", **window)}
    widened = 0
    for number, sent in enumerate(run.end.tags):
        got = rows[load.name_of(number)]
        require(got["samples"] == sent.changes and got["coverage"] == 1, f"the server sent {sent}, and we hold {got}")
        same = pack("f", got["min"]) == pack("f", sent.least), pack("f", got["max"]) == pack("f", sent.greatest)
        require(any(same), f"the server sent {sent}, and we hold {got}")
        widened += not all(same)
    require(widened < len(rows) / 2, f"{widened} tags have other extremes than the server sent")


def sealed_bytes_a_sample(site: Site) -> float:
    """Of the whole history folder. Call it on a service that has just started, with its server gone; it stops it."""
    wait_for("sealing", lambda: len(list((site.data / "history").glob("*.journal"))) <= 1, 600)
    site.stop()
    samples = int(site.cli("history", "check").split(" sealed samples")[0].split()[-1])
    return folder_bytes(site.data / "history") / samples


def ours(tags: int, options: Options, asking: bool = False, sampling: str = "1s") -> tuple[Run, float, list[float]]:
    """Also the bytes stored for a sample, and the time of each call made meanwhile."""
    progress(f"tagbridge collects {tags:,} tags")
    with Site() as site:
        server = LoadServer(site, tags, sensors.recording(options.csv) if options.csv else ())
        site.configure(load.model(tags), server, sampling=sampling)
        edge, client = site.start(), site.http()
        calls: list[float] = []
        numbers = count(step=7919)

        def ask() -> None:
            if asking:
                asset, tag = load.name_of(next(numbers) % tags)
                window = {"start": "-1h", "end": "now"}
                calls.append(milliseconds(lambda: client.call("get_tag_trend", asset_id=asset, tag=tag, **window)))

        run = measure(server, [edge], options.minutes, ask)
        check_ours(client, run)
        site.stop()
        server.process.kill()
        site.start()
        return run, sealed_bytes_a_sample(site), calls


def peer(options: Options) -> tuple[Run, float]:
    progress(f"node-opcua and VictoriaMetrics collect {options.tags:,} tags")
    with Workspace() as space:
        server = LoadServer(space, options.tags, sensors.recording(options.csv) if options.csv else ())
        victoria = Victoria(space)
        node = space.spawn("collector", ["node", install.node_collector(), server.url, options.tags, victoria.url])
        run = measure(server, [node, victoria.process], options.minutes, lambda: None)
        # Queries do not see the last 30 s.
        time.sleep(35)
        span = f"(reading[{run.end.time - run.start}ms])"
        counts, greatest = (victoria.by_tag(f"{f}_over_time{span}", run.end.time) for f in ("count", "max"))
        for number, sent in enumerate(run.end.tags):
            got = counts.get(number), greatest.get(number, math.nan)
            arrived = got[0] == sent.changes and math.isclose(got[1], sent.greatest, rel_tol=1e-6)
            require(arrived, f"tag {number}: the server sent {sent}, and the peer holds {got}")
        node.kill()
        return run, victoria.bytes_a_sample()


def receiving_only(options: Options) -> Run:
    progress(f"open62541's client receives {options.tags:,} tags")
    with Workspace() as space:
        server = LoadServer(space, options.tags, sensors.recording(options.csv) if options.csv else ())
        client = space.spawn("receive", [install.c_peer("receive"), server.url, options.tags])
        run = measure(server, [client], options.minutes, lambda: None)
        client.terminate()
        client.wait()
        received = int((space.dir / "receive.log").read_text().split()[-1])
        require(received >= run.values, f"the server sent {run.values}, and the client received {received}")
        return run


def beside_the_peer(options: Options) -> None:
    """The three clients run at the same time, each with a server of its own, so that they meet the same conditions."""
    for program in ("load", "receive"):
        install.c_peer(program)
    with ThreadPoolExecutor(3) as pool:
        jobs = (
            pool.submit(peer, options),
            pool.submit(ours, options.tags, options),
            pool.submit(receiving_only, options),
        )
    (them, their_bytes), (us, our_bytes, _), limit = jobs[0].result(), jobs[1].result(), jobs[2].result()
    work = f"Collect {options.tags:,} tags for {options.minutes:g} min"
    compare(f"{work}: CPU s per million values", *(run.cpu_seconds / run.values * 1e6 for run in (us, them)))
    compare(
        f"{work}: the same, beside a C client that only receives, unencrypted",
        *(run.cpu_seconds / run.values * 1e6 for run in (us, limit)),
    )
    compare(f"{work}: peak resident MB", us.peak_bytes / MB, them.peak_bytes / MB)
    row(f"{work}: values, all stored", us.values, them.values, "")
    compare(f"{work}: bytes stored a sample", our_bytes, their_bytes)
    compare(f"{work}: bytes written a value", *(run.written_bytes / run.values for run in (us, them)))


def alone(tags: int, options: Options, asking: bool = False, sampling: str = "1s") -> None:
    run, stored, calls = ours(tags, options, asking, sampling)
    work = f"Collect {tags:,} tags every {sampling} for {options.minutes:g} min"
    row(f"{work}: values a second, all stored", run.values / run.seconds, "", "")
    row(f"{work}: % of a core", 100 * run.cpu_seconds / run.seconds, "", "")
    row(f"{work}: peak resident MB", run.peak_bytes / MB, "", "")
    row(f"{work}: GB written a day", run.written_bytes / run.seconds * 86400 / 1e9, "", "")
    row(f"{work}: bytes stored a sample", stored, "", "")
    if calls:
        row(f"{work}: a trend to now each second, 95th percentile ms", percentile(calls, 95), "", "")


def small(options: Options) -> None:
    alone(1000, options)


def slow(options: Options) -> None:
    alone(10_000, options, sampling="10s")


def quick(options: Options) -> None:
    alone(1000, options, sampling="100ms")


def capacity(options: Options) -> None:
    alone(options.most_tags, options, asking=True)


def rate(options: Options) -> None:
    alone(options.most_tags, options, asking=True, sampling="200ms")
