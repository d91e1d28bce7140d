"""The largest questions that the tools are meant to answer at once. Needs the `duckdb` package."""

import time
from functools import partial
from statistics import median

import duckdb
from rig.figures import heading, row, timings
from rig.processes import require, usage
from rig.site import Site

from .stored import settle

DAY = 86_400
TAGS = [f"t{number}" for number in range(200)]
MODEL = 'timezone = "UTC"\n[assets.ONE]\nserver = "load"\ntags.t0.node = "i=1"\n[assets.MANY]\nserver = "load"\n'
MODEL += "".join(f'tags.{tag}.node = "ns=2;s={tag}"\n' for tag in TAGS)


def signal(number: int) -> str:
    """Noise on two waves, which every tenth tag shares."""
    waves = f"3 * sin(n / {700 + number % 10 * 130}.0) + sin(n / {9001 + number % 10 * 700}.0)"
    return f"round(50 + {waves} + hash(n * 1000 + {number}) % 100 / 100.0, 2)"


def fill(site: Site, asset: str, tags: list[str], days: int, every: int = 1) -> None:
    file, now = site.dir / "rows.csv", int(time.time())
    times = "strftime(epoch_ms(n * 1000), '%Y-%m-%dT%H:%M:%SZ') AS time"
    columns = ", ".join(f"{signal(number)} AS {tag}" for number, tag in enumerate(tags))
    duckdb.execute(f"COPY (SELECT {times}, {columns} FROM range({now - days * DAY}, {now}, {every}) t(n)) TO '{file}'")
    site.cli("history", "import", file, "--asset", asset)
    file.unlink()


def timed(site: Site, about: str, tool: str, **arguments: object) -> None:
    """On a service that has just started, so that its peak memory is that of this question."""
    edge = site.start()
    ask = partial(site.http().call, tool, **arguments)
    require(ask().get("rows", [{"coverage": 1}])[0]["coverage"] > 0.99, f"{tool} found no data")
    row(f"`{tool}`", about, median(timings(ask, 9, 3)), usage(edge).peak_bytes / 1e6)
    site.stop()


def largest_questions() -> None:
    heading("Tool", "About", "Median ms", "Peak resident MB")
    with Site() as site:
        site.configure(MODEL, more='[history]\nkeep = "400d"\n')
        fill(site, "MANY", TAGS, 8)
        fill(site, "ONE", TAGS[:1], 365)
        settle(site)
        day = {"start": "-25h", "end": "-1h", "baseline_start": "-191h", "baseline_end": "-25h"}
        timed(site, "a day of 200 tags at 1 Hz, against a week", "find_anomalies", asset_id="MANY", **day)
        year = {"asset_id": "ONE", "start": "-364d", "end": "-1h"}
        for minutes in (10, 120):
            pattern = {"pattern_start": f"-{60 + minutes}min", "pattern_end": "-1h", "series": ["t0"]}
            timed(site, f"{minutes} minutes in a year at 1 Hz", "find_similar", **year, **pattern)
        timed(site, "a formula over a year at 1 Hz", "calculate", measures=["mean(t0 ^ 2)"], **year)
    with Site() as site:
        site.configure(MODEL, more='[history]\nkeep = "35d"\nkeep_summaries = "11y"\n')
        fill(site, "ONE", TAGS[:1], 3650, every=300)
        settle(site)
        years = {"asset_id": "ONE", "start": "-3649d", "end": "-1h"}
        timed(site, "ten years of a tag", "calculate", measures=["mean(t0)"], **years)
        timed(site, "ten years of a tag", "get_trends", series=["t0"], **years)
