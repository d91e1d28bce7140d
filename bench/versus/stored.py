"""History that is already stored: its size, and how fast it answers."""

import csv
import json
import math
import os
import subprocess
import time
from collections import Counter, defaultdict
from collections.abc import Iterable
from datetime import datetime
from itertools import cycle, groupby, islice, pairwise
from statistics import mean, median
from typing import Any

from rig import install, load, sensors
from rig.clients import Stdio, stamp
from rig.figures import milliseconds, row, timings
from rig.load import LoadServer
from rig.processes import folder_bytes, require
from rig.site import Site

from . import Options, compare
from .victoria import Victoria

HOUR, DAY = 3_600_000, 86_400_000
# Enough series that neither store's fixed costs count.
DISK_TAGS = 200


def days_ago(days: int) -> int:
    return (int(time.time() * 1000) // DAY - days) * DAY


def one_tag(options: Options, seconds: int) -> list[float]:
    values = cycle(row[0] for row in sensors.recording(options.csv)) if options.csv else sensors.noisy(1)
    return list(islice(values, seconds))


def fill(site: Site, times: list[int], series: list[list[float]]) -> None:
    site.configure(load.model(max(len(series), load.TAGS_PER_ASSET)), link=True, more='[history]\nkeep = "400d"\n')
    stamps = [stamp(at) for at in times]
    names = [",".join(load.name_of(number)) for number in range(len(series))]
    site.import_history(f"{at},{name},{v}\n" for name, values in zip(names, series) for at, v in zip(stamps, values))


def changes(values: Iterable[float]) -> list[float]:
    return [value for value, _ in groupby(values)]


def entropy_bytes(values: list[float]) -> float:
    """Of a value or of its step from the last, whichever is less. No store can know the frequencies beforehand."""

    def of(symbols: list[float]) -> float:
        return sum(n * math.log2(len(symbols) / n) for n in Counter(symbols).values()) / len(symbols) / 8

    return min(of(values), of([round(after - before, 9) for before, after in pairwise(values)]))


def disk(options: Options) -> None:
    columns = [list(c) for c in zip(*sensors.recording(options.csv))] if options.csv else [one_tag(options, 10_000)]
    elapsed = sensors.elapsed_ms(options.csv) if options.csv else range(0, 10_000_000, 1000)
    start = days_ago(2 + elapsed[-1] // DAY)
    times = [start + since for since in elapsed]
    name = options.csv.name if options.csv else "noise"
    row(f"The noise in {name}: bytes of entropy a sample", mean(map(entropy_bytes, columns)), "", "")
    store(name, times, columns)
    # Each copy of a column starts elsewhere in it.
    starts = (n * 37 % len(times) for n in range(DISK_TAGS))
    store(name, times, [column[at:] + column[:at] for at, column in zip(starts, cycle(columns))])


def store(name: str, times: list[int], series: list[list[float]]) -> None:
    with Site() as site:
        fill(site, times, series)
        ours = folder_bytes(site.data / "history")
        window = ["--start", stamp(times[0]), "--end", stamp(times[-1] + 1000)]
        exported = defaultdict(list)
        for line in csv.DictReader(site.cli("history", "export", "--asset", "AREA-0", *window).splitlines()):
            if line["value"]:
                exported[line["asset_id"], line["tag"]].append(float(line["value"]))
        for number, values in enumerate(series):
            require(changes(exported[load.name_of(number)]) == changes(values), f"tag {number} reads back changed")

        victoria = Victoria(site)
        victoria.load((times, values) for values in series)
        rounded = 0
        for text in victoria.ask("export", **{"match[]": "reading"}).splitlines():
            back = json.loads(text)
            sent = dict(zip(times, series[int(back["metric"]["tag"])]))
            rounded += sum(sent[at] != value for at, value in zip(back["timestamps"], back["values"]))
        theirs = victoria.bytes_a_sample()
    compare(f"Disk for {name} as {len(series)} tags: bytes a sample", ours / len(times) / len(series), theirs)
    row("The same: samples that read back changed", 0, rounded, "")


def trend(options: Options) -> None:
    start, end = days_ago(8), days_ago(1)
    # On the half second, since the two count a sample on a bucket's edge to different sides.
    times = list(range(start + 500, end, 1000))
    values = one_tag(options, len(times))
    with Site() as site:
        fill(site, times, [values])
        victoria = Victoria(site)
        victoria.load([(times, values)])
        site.start_relay()
        site.start()
        http, link = site.http(), site.link()
        asked = {"asset_id": "A-0", "tag": "t0", "start": stamp(start), "end": stamp(end)}
        query = {"query": "rollup(reading[1h])", "start": (start + HOUR) // 1000, "end": end // 1000, "step": "1h"}

        series = json.loads(victoria.ask("query_range", **query))["data"]["result"]
        theirs = {one["metric"]["rollup"]: [float(value) for _, value in one["values"]] for one in series}
        rows = http.call("get_tag_trend", **asked)["rows"]
        require(link.call("get_tag_trend", **asked)["rows"] == rows, "the link gives another trend than [http]")
        for hour, (got, *peer) in enumerate(zip(rows, theirs["min"], theirs["avg"], theirs["max"], strict=True)):
            # Ours also counts the value that holds into the hour.
            held = values[max(hour * 3600 - 1, 0)]
            expected = min(peer[0], held), peer[1], max(peer[2], held)
            agree = all(math.isclose(a, b, rel_tol=1e-4) for a, b in zip(got[1:], expected, strict=True))
            require(agree, f"hour {hour}: we say {got}, and the peer {peer}")

        direct = median(timings(lambda: http.raw("get_tag_trend", asked), 300))
        relayed = median(timings(lambda: link.raw("get_tag_trend", asked), 300))
        before = asked | {"start": stamp(start - 7 * DAY), "end": stamp(start), "max_points": 1}
        empty = median(timings(lambda: http.raw("get_tag_trend", before), 300))
        peer_ms = median(timings(lambda: victoria.ask("query_range", **query), 300))
    compare("A 7-day trend of a 1 Hz tag on `[http]`: median ms", direct, peer_ms)
    compare("The same for a week with no data: median ms", empty, peer_ms)
    compare("The full week through relay and broker: median ms", relayed, peer_ms)


def night(options: Options) -> None:
    """The least, mean and greatest value of a tag over a shift of 8 hours, and its course."""
    start = days_ago(2) + 22 * HOUR
    times = list(range(start, start + 8 * HOUR, 1000))
    values = one_tag(options, len(times))
    with Site() as site:
        fill(site, times, [values])
        site.start_relay()
        site.start()
        link = site.link()
        asked = {"asset_id": "A-0", "tag": "t0", "start": stamp(start), "end": stamp(start + 8 * HOUR)}
        answer = link.raw("get_tag_trend", asked)
        our_ms = median(timings(lambda: link.raw("get_tag_trend", asked), 100))
        summary = link.result(answer)["summary"]

        server = LoadServer(site, 1, [[value] for value in values], history_start=start // 1000)
        environment = os.environ | {"OPCUA_SERVER_URL": server.url}
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
        peer = Stdio(site.spawn("mcp", [install.opcua_mcp_server()], env=environment, **pipes))
        pages: list[bytes] = []
        read: dict[float, float] = {}

        def page_through() -> None:
            pages.clear()
            arguments: Any = {"node_id": "ns=2;i=1", "start_time": asked["start"], "end_time": asked["end"]}
            while True:
                pages.append(peer.raw("read_opcua_history", arguments))
                page = peer.result(pages[-1])
                read.update({datetime.fromisoformat(r["timestamp"]).timestamp(): r["value"] for r in page["result"]})
                if not page["completeness"]["continuation"]:
                    return
                arguments |= page["completeness"]["continuation"]

        peer_ms = min(milliseconds(page_through) for _ in range(3))
    require(len(read) == len(values), f"the peer read {len(read)} values of {len(values)}")
    theirs = {"min": min(read.values()), "mean": sum(read.values()) / len(read), "max": max(read.values())}
    require(all(math.isclose(summary[k], v, rel_tol=1e-4) for k, v in theirs.items()), f"{summary} is not {theirs}")
    compare("One tag's night shift, beside opcua-mcp-server: kB", len(answer) / 1000, sum(map(len, pages)) / 1000)
    compare("The same: ms", our_ms, peer_ms)
