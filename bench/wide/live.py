"""Calls while the appliance is busy."""

import json
import time
from concurrent.futures import ThreadPoolExecutor
from functools import partial

from rig import load
from rig.figures import heading, milliseconds, percentile, row, timings
from rig.load import LoadServer
from rig.processes import folder_bytes, usage
from rig.site import Site

from .doors import Rest
from .plant import LIMITS, PUMP
from .stored import calls, command_ms, reload_ms, tools

CALLERS = 32
QUARTER_HOUR = 900
UNLIMITED = "[limits]\ncalls_per_second = 1000000\n"


def collecting(tags: int) -> None:
    """Asks late in a quarter hour, when the most data is in the journal and not yet sealed."""
    with Site() as site:
        site.configure(load.model(tags, limits=LIMITS) + PUMP, LoadServer(site, tags), more=UNLIMITED)
        site.start()
        started = time.time()
        time.sleep(600)
        while not 600 <= time.time() % QUARTER_HOUR < 800:
            time.sleep(1)
        print(f"\n## {tags:,} tags at 1 Hz, after {(time.time() - started) / 60:.0f} minutes of collecting")
        tools(site, calls(1), {"`[http]`": site.http()})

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
        row("Reload", reload_ms(site))
        for words in ["status", "doctor", "browse load", "model verify"]:
            row(f"`{words}`", command_ms(site, words))
        row("Peak resident MB", usage(site.edge).peak_bytes / 1e6)


def audit(records: int) -> None:
    with Site() as site:
        site.configure(load.model(1000), more=UNLIMITED)
        site.start()

        def caller(_: int) -> None:
            door = Rest(site)
            for number in range(records // CALLERS):
                door.raw("get_current_values", {"asset_id": f"A-{number % 99}", "tags": ["t0"]})

        site.http().call("describe_asset", asset_id="A-99")
        with ThreadPoolExecutor(CALLERS) as pool:
            list(pool.map(caller, range(CALLERS)))
        print(f"\n## {records:,} audit records")
        heading("Work", "ms")
        row("MB stored", folder_bytes(site.data) / 1e6)
        oldest = json.loads(site.cli("audit", "show", "--tool", "describe_asset", "--json"))
        for search in ["", "--tool describe_asset", "--asset A-99", f"--trace-id {oldest['trace_id']}", "--user none"]:
            row(f"`audit show {search.partition(' ')[0]}`", command_ms(site, f"audit show {search}"))
        row("`audit verify`", milliseconds(lambda: site.cli("audit", "verify")))
