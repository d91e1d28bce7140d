"""`calculate` beside DuckDB and ClickHouse, which give the same time-weighted answers from their own storage."""

import math
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from statistics import median

import duckdb
from chdb import session
from rig.clients import stamp
from rig.figures import row, timings
from rig.processes import require, usage
from rig.site import Site

from . import Options, compare

DAYS = 30
RUNS = 7
MODEL = """
timezone = "UTC"
[assets.M]
server = "load"
tags.power.node = "ns=2;s=power"
tags.flow.node = "ns=2;s=flow"
"""
# Power follows a two-hour cycle, and flow is noise. Both have a new value each second.
SIGNALS = {
    "power": "round(10 + 8 * sin(n / 1146.0) + hash(n) % 200 / 100.0, 2)",
    "flow": "round(5 + hash(n + 1000000000) % 400 / 100.0, 2)",
}
# Each case is a name, the measure and condition for tagbridge, and the same in SQL.
CASES = [
    ("Mean flow while power is high, in long periods", "mean(flow)", "power > 15", "f", "p > 15"),
    ("Mean power while flow is high, which changes every few seconds", "mean(power)", "flow > 7", "p", "f > 7"),
    ("Mean of power times flow", "mean(power * flow)", "", "p * f", "true"),
]
# One table for both tags is a database's quickest layout, but needs tags that always have the same times.
DUCKDB_ROWS = "SELECT p, f, lead(time, 1, {end}) OVER (ORDER BY time) - time AS held FROM wide"
CLICKHOUSE_ROWS = """SELECT p, f,
    leadInFrame(time, 1, {end}) OVER (ORDER BY time ROWS BETWEEN CURRENT ROW AND 1 FOLLOWING) - time AS held FROM wide"""
# With a table for each tag, the tags may have any times. This is quicker than the same with ASOF joins.
DUCKDB_JOINED_ROWS = """SELECT last_value(p IGNORE NULLS) OVER w AS p, last_value(f IGNORE NULLS) OVER w AS f,
    lead(time, 1, {end}) OVER w - time AS held FROM power FULL JOIN flow USING (time) WINDOW w AS (ORDER BY time)"""
WEIGHTED_MEAN = "SELECT sum({value} * held) / sum(held) FROM ({rows}) WHERE {condition}"


def fill(site: Site, duck: duckdb.DuckDBPyConnection, start: int, seconds: int) -> Path:
    """Fills tagbridge and DuckDB, and returns a Parquet file of the same rows."""
    columns = f"{start} + n * 1000 AS time, {SIGNALS['power']} AS p, {SIGNALS['flow']} AS f"
    duck.execute(f"CREATE TABLE wide AS SELECT {columns} FROM range({seconds}) AS t(n)")
    duck.execute("CREATE TABLE power AS SELECT time, p FROM wide; CREATE TABLE flow AS SELECT time, f FROM wide")
    duck.execute("CHECKPOINT")
    text, parquet = site.dir / "wide.csv", site.dir / "wide.parquet"
    columns = "strftime(epoch_ms(time), '%Y-%m-%dT%H:%M:%SZ') AS time, p AS power, f AS flow"
    duck.execute(f"COPY (SELECT {columns} FROM wide) TO '{text}'")
    duck.execute(f"COPY wide TO '{parquet}'")
    site.cli("history", "import", text, "--asset", "M")
    return parquet


def beside_databases(_: Options) -> None:
    seconds = DAYS * 86_400
    start = (int(time.time()) // 86_400 - DAYS - 1) * 86_400_000
    end = start + (seconds - 1) * 1000
    with Site() as site, duckdb.connect(site.dir / "history.duckdb") as duck:
        site.configure(MODEL, more='[history]\nkeep = "400d"\n')
        parquet = fill(site, duck, start, seconds)
        house = session.Session(str(site.dir / "clickhouse"))
        house.query("CREATE TABLE wide (time Int64, p Float64, f Float64) ENGINE = MergeTree ORDER BY time")
        house.query(f"INSERT INTO wide SELECT * FROM file('{parquet}')")
        house.query("OPTIMIZE TABLE wide FINAL")

        def ask_duckdb(query: str) -> float:
            return float(duck.execute(query).fetchall()[0][0])

        peers: list[tuple[str, str, Callable[[str], float]]] = [
            ("DuckDB with a table for each tag", DUCKDB_JOINED_ROWS, ask_duckdb),
            ("DuckDB with one table", DUCKDB_ROWS, ask_duckdb),
            ("ClickHouse with one table", CLICKHOUSE_ROWS, lambda query: float(house.query(query).data())),
        ]
        edge, agent = site.start(), site.http()
        for name, measure, where, value, condition in CASES:
            window = {"start": stamp(start), "end": stamp(end)}
            ours = partial(agent.call, "calculate", asset_id="M", measures=[measure], where=where, **window)
            answer, our_ms = ours()["rows"][0]["values"][measure], median(timings(ours, RUNS))
            for peer, rows, ask in peers:
                theirs = partial(ask, WEIGHTED_MEAN.format(value=value, rows=rows.format(end=end), condition=condition))
                require(math.isclose(theirs(), answer, rel_tol=1e-5), f"{name}: the answer of {peer} differs")
                compare(f"{name}, beside {peer}: median ms", our_ms, median(timings(theirs, RUNS)))
        row("The same: resident MB afterwards", usage(edge).resident_bytes / 1e6, "", "")
        house.close()
