"""Calls while the appliance is busy."""

import time
from concurrent.futures import ThreadPoolExecutor
from datetime import datetime
from functools import partial

from rig import load
from rig.figures import heading, percentile, row, timings
from rig.load import LoadServer
from rig.processes import usage
from rig.site import Site

from .plant import PUMP
from .stored import EVERY_TOOL, calls, command_ms, reload_ms, tools

# One tag in 97 wanders about this limit, and the rest stay below it.
LIMITS = "{ high = 248 }"
CALLERS = 32
RELOADS = 8
QUARTER_HOUR = 900


def event_delays(site: Site, seconds: float) -> list[float]:
    """For each excursion that starts, the milliseconds from its first sample until a caller has its event."""
    client, delays, until = site.http(), [], time.time() + seconds
    cursor = client.call("get_events", after_cursor="now")["cursor"]
    while time.time() < until:
        page = client.call("get_events", after_cursor=cursor)
        started = (event["time"] for event in page["events"] if event["type"] == "excursion_started")
        delays += [(time.time() - datetime.fromisoformat(at).timestamp()) * 1000 for at in started]
        cursor = page["cursor"]
        time.sleep(0.05 if page["complete"] else 0)
    return delays


def collecting(tags: int) -> None:
    """Asks late in a quarter hour, when the most data is in the journal and not yet sealed."""
    with Site() as site:
        site.configure(load.model(tags, limits=LIMITS) + PUMP, LoadServer(site, tags), more=EVERY_TOOL)
        site.start()
        started = time.time()
        time.sleep(480)
        while not 600 <= time.time() % QUARTER_HOUR < 760:
            time.sleep(1)
        print(f"\n## {tags:,} tags at 1 Hz, after {(time.time() - started) / 60:.0f} minutes of collecting")
        before = usage(site.edge).cpu_seconds
        delays = event_delays(site, 20)
        busy = (usage(site.edge).cpu_seconds - before) / 20
        tools(site, calls(1, minutes_ago=2), {"`[http]`": site.http()})

        def caller(number: int) -> list[float]:
            asset, tag = load.name_of(number * 7919 % tags)
            ask = partial(site.http().call, "get_tag_trend", asset_id=asset, tag=tag, start="-8h", end="now")
            return timings(ask, 50)

        start = time.perf_counter()
        with ThreadPoolExecutor(CALLERS) as pool:
            times = [one for many in pool.map(caller, range(CALLERS)) for one in many]
        heading("Work", "ms")
        row(f"{CALLERS} callers of trends at once: 95th percentile", percentile(times, 95))
        row("The same: calls a second", len(times) / (time.perf_counter() - start))
        row("An event after its cause: median", percentile(delays, 50))
        row("The same: 95th percentile", percentile(delays, 95))
        row("The same: % of a core meanwhile", 100 * busy)
        row("Reload", max(reload_ms(site) for _ in range(RELOADS)))
        row(f"Resident MB after {RELOADS} reloads", usage(site.edge).resident_bytes / 1e6)
        for words in ["status", "doctor", "browse load", "model verify"]:
            row(f"`{words}`", command_ms(site, words))
        row("Peak resident MB", usage(site.edge).peak_bytes / 1e6)
