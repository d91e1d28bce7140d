"""Every tool, page and command, on imported history."""

import signal
import subprocess
import time
from functools import partial
from typing import Any

from rig.doors import Connection, Stdio, json_headers
from rig.figures import heading, milliseconds, percentile, row, timings
from rig.processes import folder_bytes, usage, wait_for
from rig.site import Site

from .doors import Command, Rest, console
from .plant import SIZES

Call = tuple[str, str, dict[str, Any]]

PAGES = ["", "/search?query=pump", "/asset?id=PUMP", "/asset?id=AREA-0", "/now", "/health", "/audit"]
COMMANDS = [
    "check",
    "status",
    "doctor",
    "cert show",
    "model export",
    "model diff tag-models tag-models",
    "history export --asset A-0 --start=-24h --end now",
    "history check",
    "audit show",
    "audit verify",
]


def hourly(days: int) -> dict[str, Any]:
    return {"asset_id": "A-0", "by": "hour", "start": f"-{max(days * 24 - 1, 1)}h", "end": "now"}


def calls(days: int) -> list[Call]:
    """Windows end now."""
    shift, week = {"start": "-8h", "end": "now"}, {"start": "-167h", "end": "now"}
    pump, area = {"asset_id": "PUMP"}, {"asset_id": "AREA-0"}
    return [
        ("a search", "find_assets", {"query": "cooling fan 42"}),
        ("an asset", "describe_asset", pump),
        ("an asset", "get_current_values", pump),
        ("an area, 4 h ago", "get_current_values", area | {"at": "-4h"}),
        ("a tag, 7 d", "get_tag_trend", pump | week | {"tag": "flow"}),
        ("a tag, 8 h", "get_tag_trend", pump | shift | {"tag": "flow"}),
        ("an asset, 7 d", "get_tag_statistics", pump | week),
        ("an asset by hour, first page", "get_tag_statistics", hourly(days)),
        ("an area, 7 d", "get_tag_statistics", area | week),
        ("a chattering tag, 8 h", "get_limit_excursions", pump | shift),
        ("a chattering tag, 7 d", "get_limit_excursions", pump | week),
        ("an area, 7 d", "get_limit_excursions", area | week),
        ("an asset, 7 d", "get_state_timeline", pump | week),
        ("an area, 8 h", "find_changes", area | shift),
        ("an area, 8 h", "build_shift_report", area | shift),
        ("an asset, 7 d", "build_condition_report", {"asset_id": "A-0"} | week),
        ("the site, 7 d", "get_alarm_events", week),
        ("the site", "get_data_health", {}),
    ]


def tools(site: Site, asked: list[Call], doors: dict[str, Any]) -> None:
    """Each call's first time since the start, the appliance's CPU for one, and each door's 95th percentile."""
    first = [milliseconds(partial(site.http().call, tool, **arguments)) for _, tool, arguments in asked]
    heading("Tool, in ms", "About", "First", "CPU", *doors)
    for (about, tool, arguments), cold in zip(asked, first):
        before = usage(site.edge).cpu_seconds
        warm = [timings(partial(door.raw, tool, arguments), 40, 0.6) for door in doors.values()]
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


def survey(name: str) -> None:
    size = SIZES[name]
    print(f"\n## {size.tags:,} tags with {size.days} days of history, a sample every {size.seconds} s")
    with Site() as site:
        site.configure(size.model(), link=True, more='[history]\nkeep = "400d"\n')
        other: list[tuple[str, float]] = []
        if size.days:
            imported = site.import_history(size.history())
            other += [("`history import`", imported), ("MB stored", folder_bytes(site.data) / 1e6)]
        other.append(("`call`, with no service", command_ms(site, "call describe_asset asset_id=PUMP")))
        site.start_relay()
        other.append(("`run`, until it listens", milliseconds(site.start)))
        stdio = site.spawn("stdio", site.command("stdio"), stdin=subprocess.PIPE, stdout=subprocess.PIPE)
        doors = {"`[http]`": site.http(), "REST": Rest(site), "Link": site.link(), "stdio": Stdio(stdio)}
        time.sleep(1)
        tools(site, calls(size.days), doors | {"`call`": Command(site)})
        rows = site.http().rows("statistics", "get_tag_statistics", tags=["t0"], **hourly(size.days))
        other.append(("A tag's statistics by hour, every page", milliseconds(lambda: list(rows))))
        other.append(("Peak resident MB, after the tools", usage(site.edge).peak_bytes / 1e6))

        fetches = {"`tools/list`": partial(site.http().request, "tools/list")}
        fetches["`/metrics`"] = partial(Connection(site.url, json_headers(site.token)).fetch, "/metrics")
        pages = console(site)
        fetches |= {f"`/console{page}`": partial(pages.fetch, page) for page in PAGES}
        other += [(what, percentile(timings(fetch, 40, 0.6), 95)) for what, fetch in fetches.items()]
        other += [(f"`{words.partition(' --')[0]}`", command_ms(site, words)) for words in COMMANDS]
        other += [("Reload", reload_ms(site)), ("`backup`", command_ms(site, "backup backup.tar"))]
        other.append(("Peak resident MB, after all this", usage(site.edge).peak_bytes / 1e6))
        other.append(("Stop", milliseconds(site.stop)))
        other.append(("`restore`", command_ms(site, "restore backup.tar --replace")))
        heading("Work", "ms")
        for what, figure in other:
            row(what, figure)
