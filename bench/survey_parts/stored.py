"""Every tool, page and command, on imported history."""

import os
import signal
import subprocess
import time
from functools import partial
from pathlib import Path
from typing import Any

from rig.clients import Connection, Stdio, json_headers
from rig.figures import heading, milliseconds, percentile, row, timings
from rig.processes import folder_bytes, free_port, usage, wait_for, wait_for_port
from rig.site import Site

from .clients import Command, Rest, console
from .plant import SIZES

Call = tuple[str, str, dict[str, Any]]

EVERY_TOOL = """[events]
[limits]
calls_per_second = 1000000
[[access]]
agent = "*"
assets = ["*"]
tools = ["create_work_request_draft"]
"""
# These tools refuse a window that has no data.
NEED_HISTORY = {"find_similar"}
PAGES = ["", "/search?q=pump", "/asset?id=PUMP", "/asset?id=AREA-0", "/now", "/now/excursions", "/health", "/audit"]
COMMANDS = [
    "check",
    "status",
    "doctor",
    "cert show",
    "model diff tag-models tag-models",
    "history export --asset A-0 --start=-24h --end now",
    "history check",
    "audit show",
    "audit verify",
    "drafts list",
    "model export --out model.csv",
    "cert renew",
]


def hourly(days: int) -> dict[str, Any]:
    return {"asset_id": "A-0", "by": "hour", "start": f"-{max(days * 24 - 1, 1)}h", "end": "now"}


def calls(days: int, minutes_ago: int = 60) -> list[Call]:
    """Windows end now. The shape to search for ends `minutes_ago`, because imported history ends some time before now."""
    shift, week = {"start": "-8h", "end": "now"}, {"start": "-167h", "end": "now"}
    day = {"start": "-24h", "end": "now"}
    pattern = {"pattern_start": f"-{minutes_ago + 6}min", "pattern_end": f"-{minutes_ago}min"}
    pump, area = {"asset_id": "PUMP"}, {"asset_id": "AREA-0"}
    return [
        ("a search", "find_assets", {"query": "cooling fan 42"}),
        ("an asset", "describe_asset", pump),
        ("an asset", "get_current_values", pump),
        ("an area, 4 h ago, first page", "get_current_values", area | {"at": "-4h"}),
        ("a tag, 7 d", "get_tag_trend", pump | week | {"tag": "flow"}),
        ("a tag, 7 d, 2,000 points", "get_tag_trend", pump | week | {"tag": "flow", "max_points": 2000}),
        ("a tag, 8 h", "get_tag_trend", pump | shift | {"tag": "flow"}),
        ("an asset, 7 d", "get_tag_statistics", pump | week),
        ("an asset by hour, first page", "get_tag_statistics", hourly(days)),
        ("an area, 7 d, first page", "get_tag_statistics", area | week),
        ("a chattering tag, 8 h", "get_limit_excursions", pump | shift),
        ("a chattering tag, 7 d", "get_limit_excursions", pump | week),
        ("an area, 7 d", "get_limit_excursions", area | week),
        ("an asset, 7 d", "get_state_timeline", pump | week),
        ("an area, 8 h", "find_changes", area | shift),
        ("an area, 2 h", "find_changes", area | {"start": "-2h", "end": "now"}),
        ("an asset, 7 d", "calculate", pump | week | {"measures": ["mean(flow * chatter)"], "by": "day"}),
        ("an area, 7 d", "calculate", area | week | {"type": "machine", "measures": ["mean(t0)", "max(t1)"]}),
        ("an asset, 7 d", "find_periods", pump | week | {"where": "flow > 52", "measures": ["mean(chatter)"]}),
        ("two tags, 7 d", "get_trends", pump | week | {"series": ["flow", "chatter"]}),
        ("an asset, 8 h", "find_anomalies", {"asset_id": "A-0"} | shift),
        ("an area, 24 h", "find_related", pump | day | {"tag": "flow", "under": "AREA-0"}),
        ("a tag, 7 d", "find_similar", pump | week | pattern | {"series": ["flow"]}),
        ("an area, 24 h", "check_signals", area | day),
        ("the site, 7 d", "get_alarm_summary", week),
        ("an area, 8 h", "build_shift_report", area | shift),
        ("an asset, 7 d", "build_condition_report", {"asset_id": "A-0"} | week),
        ("the site, 7 d", "get_alarm_events", week),
        ("the site", "get_data_health", {}),
        ("the site", "get_events", {}),
        ("an asset, 8 h", "create_work_request_draft", pump | shift | {"summary": "The flow wanders."}),
    ]


def tools(site: Site, asked: list[Call], clients: dict[str, Any]) -> None:
    """Each call's first time since the start, the appliance's CPU for one, and each client's 95th percentile."""
    first = [milliseconds(partial(site.http().call, tool, **arguments)) for _, tool, arguments in asked]
    heading("Tool, in ms", "About", "First", "CPU", *clients)
    for (about, tool, arguments), cold in zip(asked, first):
        before = usage(site.edge).cpu_seconds
        warm = [timings(partial(client.raw, tool, arguments), 40, 0.6) for client in clients.values()]
        cpu = (usage(site.edge).cpu_seconds - before) * 1000 / sum(map(len, warm))
        row(f"`{tool}`", about, cold, cpu, *(percentile(times, 95) for times in warm))


def command_ms(site: Site, words: str) -> float:
    """`status` and `doctor` rightly exit with 1, since no server answers."""
    if words in ("status", "doctor"):
        return milliseconds(lambda: subprocess.run(site.command(words), capture_output=True, check=False))
    return milliseconds(lambda: site.cli(*words.split()))


def reload_ms(site: Site) -> float:
    log = site.dir / "edge.log"
    before = log.stat().st_size

    def reload() -> None:
        site.edge.send_signal(signal.SIGHUP)
        wait_for("the reload", lambda: b"reloaded" in log.read_bytes()[before:], every=0.005)

    return milliseconds(reload)


def settle(site: Site) -> None:
    """Lets the service merge what the imports left, then puts the data out of the kernel's cache."""
    edge = site.start()

    def is_idle() -> bool:
        before = usage(edge).cpu_seconds
        time.sleep(3)
        return usage(edge).cpu_seconds - before < 0.3

    wait_for("merging to end", is_idle, 900)
    site.stop()
    for path in filter(Path.is_file, site.data.rglob("*")):
        with path.open() as file:
            os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)


def without_a_site(site: Site) -> list[tuple[str, float]]:
    """The commands that need no data folder. It reads the list that `model export` wrote."""
    port = free_port()

    def run(words: str) -> None:
        subprocess.run([*site.program, *words.split()], cwd=site.dir, check=True, capture_output=True)

    def simulate() -> None:
        words = f"simulate --models tag-models --pki simulator --listen 127.0.0.1:{port}"
        site.spawn("simulator", [*site.program, *words.split()])
        wait_for_port(port)

    commands = ["model import model.csv --out imported", "model schema", "init first", "demo --once"]
    figures = [(f"`{words}`", milliseconds(partial(run, words))) for words in commands]
    return [*figures, ("`simulate`, until it listens", milliseconds(simulate))]


def survey(name: str) -> None:
    size = SIZES[name]
    print(f"\n## {size.tags:,} tags with {size.days} days of history, a sample every {size.seconds} s")
    with Site() as site:
        site.configure(size.model(), link=True, more='[history]\nkeep = "400d"\n' + EVERY_TOOL)
        other: list[tuple[str, float]] = []
        if size.days:
            imported = size.fill(site)
            other += [("`history import`", imported), ("MB stored", folder_bytes(site.data) / 1e6)]
        other.append(("`call`, with no service", command_ms(site, "call describe_asset asset_id=PUMP")))
        site.start_relay()
        settle(site)
        other.append(("`run`, until it listens", milliseconds(site.start)))
        stdio = site.spawn("stdio", site.command("stdio"), stdin=subprocess.PIPE, stdout=subprocess.PIPE)
        clients = {"`[http]`": site.http(), "REST": Rest(site), "Link": site.link(), "stdio": Stdio(stdio)}
        time.sleep(1)
        asked = [call for call in calls(size.days) if size.days or call[1] not in NEED_HISTORY]
        tools(site, asked, clients | {"`call`": Command(site)})
        rows = site.http().rows("statistics", "get_tag_statistics", tags=["t0"], **hourly(size.days))
        other.append(("A tag's statistics by hour, every page", milliseconds(lambda: list(rows))))
        rows = site.http().rows("statistics", "get_tag_statistics", asset_id="AREA-0", start="-167h", end="now")
        other.append(("An area's statistics for 7 days, every page", milliseconds(lambda: list(rows))))
        other.append(("Peak resident MB, after the tools", usage(site.edge).peak_bytes / 1e6))

        fetches = {"`tools/list`": partial(site.http().request, "tools/list")}
        fetches["`resources/read` of the plant"] = partial(
            site.http().request, "resources/read", uri="tagbridge://plant"
        )
        fetches["`prompts/get`"] = partial(site.http().request, "prompts/get", name="shift_handover")
        fetches["`/metrics`"] = partial(Connection(site.url, json_headers(site.token)).fetch, "/metrics")
        pages = console(site)
        fetches |= {f"`/console{page}`": partial(pages.fetch, page) for page in PAGES}
        other += [(what, percentile(timings(fetch, 40, 0.6), 95)) for what, fetch in fetches.items()]
        other += [(f"`{words.partition(' --')[0]}`", command_ms(site, words)) for words in COMMANDS]
        other += [("Reload", reload_ms(site)), ("`backup`", command_ms(site, "backup backup.tar"))]
        other.append(("Peak resident MB, after all this", usage(site.edge).peak_bytes / 1e6))
        other.append(("Stop", milliseconds(site.stop)))
        other.append(("`restore`", command_ms(site, "restore backup.tar --replace")))
        other += without_a_site(site)
        heading("Work", "ms")
        for what, figure in other:
            row(what, figure)
