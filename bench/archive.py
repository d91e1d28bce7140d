"""The archive: its speed and size, and a soak that kills both sides and then compares every sample.

usage: bench/archive.py speed [CSV]      CSV is a recording, whose columns are played as 240 tags at 1 Hz
       bench/archive.py soak [MINUTES [SEED]]

Run it with the Python that tests/setup installs, which has DuckDB.
"""

import json
import random
import sys
import time
from pathlib import Path

import duckdb
from rig import sensors
from rig.clients import stamp
from rig.figures import machine, percentile, timings
from rig.load import LoadServer, model, name_of
from rig.processes import Process, folder_bytes, free_port, progress, require, usage, wait_for
from rig.site import Site

RULE = '[[access]]\nagent = "relay:archive"\nassets = ["*"]\ntools = ["export_history"]\n'
DAY_MS = 86_400_000


def start_relay(site: Site, every: str, port: int) -> Process:
    (site.dir / "archive").mkdir(exist_ok=True)
    config = site.write(
        f"relay-{port}.toml",
        f'[http]\nlisten = "127.0.0.1:{port}"\n[link]\nbroker = "mqtt://127.0.0.1:{site.broker_port}"\n'
        '[sites.bench]\nkey_file = "link.key"\n[auth.tokens]\nbench = "bench.token"\n'
        f'[archive]\nurl = "file://{site.dir}/archive"\nevery = "{every}"\n',
    )
    return site.spawn("relay", [*site.program, "relay", "--config", config])


def samples_of(site: Site) -> str:
    return f"read_parquet('{site.dir}/archive/samples/*/*/*.parquet')"


def speed(csv: Path | None) -> None:
    tags, seconds = 240, 40_000
    start = (int(time.time() * 1000) // DAY_MS - 2) * DAY_MS
    times = [stamp(start + 1000 * second) for second in range(seconds)]
    recording = sensors.recording(csv) if csv else []

    def values(tag: int) -> list[float]:
        if not recording:
            return [value for value, _ in zip(sensors.noisy(tag), times, strict=False)]
        column, offset = tag % len(recording[0]), 977 * tag
        return [recording[(offset + second) % len(recording)][column] for second in range(seconds)]

    with Site() as site:
        site.configure(model(tags), link=True, more=RULE)
        site.import_history(
            f"{at},{','.join(name_of(tag))},{value}\n"
            for tag in range(tags)
            for at, value in zip(times, values(tag), strict=True)
        )
        site.start_broker()
        site.start()
        before, began = usage(site.edge), time.monotonic()
        relay = start_relay(site, "15min", site.relay_port)
        link, calls = site.link(), list[float]()
        today = site.dir / f"archive/gaps/site=bench/date={stamp(time.time() * 1000 - 4000)[:10]}"
        while not today.exists():
            calls += timings(lambda: link.raw("describe_asset", {"asset_id": "A-0"}), 3)
            time.sleep(0.1)
        took, relay_used, edge_used = time.monotonic() - began, usage(relay), usage(site.edge)
        [(rows,)] = duckdb.execute(f"SELECT count(*) FROM {samples_of(site)}").fetchall()
        require(rows == tags * seconds, f"the archive has {rows} samples")
        files = list((site.dir / "archive/samples").rglob("*.parquet"))
        size, millions = folder_bytes(site.dir / "archive/samples"), rows / 1e6
        print(machine())
        print(f"{rows:,} samples in {took:.1f} s: {rows / took:,.0f} a second")
        print(f"{size / rows:.2f} bytes a sample, in {len(files)} files of {size / len(files) / 1e6:.1f} MB")
        print(f"relay: {relay_used.cpu_seconds / millions:.2f} CPU s a million, {relay_used.peak_bytes / 1e6:.0f} MB")
        edge_cpu = edge_used.cpu_seconds - before.cpu_seconds
        print(f"site: {edge_cpu / millions:.2f} CPU s a million, {edge_used.peak_bytes / 1e6:.0f} MB")
        print(f"calls meanwhile: median {percentile(calls, 50):.1f} ms, 95th percentile {percentile(calls, 95):.1f} ms")


def differences(site: Site, start: str, end: str) -> tuple[int, int]:
    """How many samples the site has, and how many rows only one side has."""
    exported = site.dir / "site.csv"
    site.cli("history", "export", "--start", start, "--end", end, "--out", exported)
    window = f"WHERE time::TIMESTAMPTZ >= '{start}' AND time::TIMESTAMPTZ < '{end}'"
    # The export writes a 32-bit float with its shortest digits, so both sides are compared as such.
    columns = "SELECT epoch_ms(time::TIMESTAMPTZ), asset_id, tag, value::FLOAT, quality"
    own = f"{columns} FROM read_csv('{exported}', all_varchar = true) {window}"
    archived = f"{columns} FROM {samples_of(site)} {window}"
    differing = f"({own} EXCEPT ALL {archived}) UNION ALL ({archived} EXCEPT ALL {own})"
    [(count, different)] = duckdb.execute(
        f"SELECT (SELECT count(*) FROM ({own})), count(*) FROM ({differing})"
    ).fetchall()
    return count, different


def soak(minutes: float, seed: int) -> None:
    chance, tags = random.Random(seed), 600
    with Site() as site:
        server = LoadServer(site, tags)
        site.configure(model(tags), server, link=True, more=RULE, sampling="250ms")
        site.start_broker()
        site.start()
        ports = [site.relay_port, free_port()]
        relays = [start_relay(site, "1s", port) for port in ports]
        began, imports, done = time.time(), list[int](), dict[str, int]()
        while time.time() < began + 60 * minutes:
            time.sleep(chance.uniform(0.5, 4))
            fault = chance.choice(["kill the site", "kill a relay", "kill the broker", "import", "undo"])
            done[fault] = done.get(fault, 0) + 1
            if fault == "kill the site":
                site.edge.kill()
                site.edge.wait()
                site.start()
            elif fault == "kill a relay":
                which = chance.randrange(2)
                relays[which].kill()
                relays[which].wait()
                relays[which] = start_relay(site, "1s", ports[which])
            elif fault == "kill the broker":
                site.broker.kill()
                site.broker.wait()
                site.start_broker()
            elif fault == "import":
                at, name = began * 1000 - chance.uniform(0.1, 2) * DAY_MS, ",".join(name_of(chance.randrange(tags)))
                site.import_history(f"{stamp(at + 1000 * n)},{name},{chance.randrange(99)}\n" for n in range(5000))
                listed = json.loads(site.cli("history", "imports", "--json"))["imports"]
                imports.append(max(each["id"] for each in listed))
            elif imports:
                site.cli("history", "undo", imports.pop(chance.randrange(len(imports))))
        start, end = stamp(began * 1000 - 3 * DAY_MS), stamp(time.time() * 1000)
        progress(f"{done}; waiting for the archive to catch up")
        wait_for("the archive to agree", lambda: differences(site, start, end)[1] == 0, every=5)
        print(f"{done}: all {differences(site, start, end)[0]:,} samples are in the archive, each once")


if __name__ == "__main__":
    match sys.argv[1:]:
        case ["speed", *rest]:
            speed(Path(rest[0]) if rest else None)
        case ["soak", *rest]:
            soak(float(rest[0]) if rest else 10, int(rest[1]) if rest[1:] else 1)
        case _:
            sys.exit(__doc__)
