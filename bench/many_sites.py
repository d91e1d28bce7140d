"""Two relays on one broker serve many sites. It times questions to all sites, and kills one relay while calls go on.

usage: bench/many_sites.py [SITES]      100 by default

Each site is a real appliance with its own key. The run fails if an answer comes from the wrong site, or if any
call is lost but those that the killed relay had in progress.
"""

import base64
import os
import random
import signal
import statistics
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from functools import partial
from http.client import HTTPException

from rig.clients import Connection, Http, stamp
from rig.figures import machine, percentile, timings
from rig.processes import Process, free_port, progress, require, usage, wait_for
from rig.sensors import noisy
from rig.site import Site

CALLERS = 8
SECONDS = 10
PUMP = """timezone = "UTC"
types.pump.tags.flow = { node = "ns=2;s=flow", unit = "m3/h", limits = { high = 56 } }
assets.P-1.type = "pump"
assets.P-1.server = "none"
"""


def start_site(folder: Site, name: str) -> Process:
    folder.write(f"{name}/link.key", base64.b64encode(os.urandom(32)).decode())
    folder.write(f"{name}/tag-models/plant.toml", f'{PUMP}assets.P-1.name = "Pump of {name}"\n')
    config = folder.write(
        f"{name}/tagbridge.toml",
        f'site = "{name}"\ndata_dir = "data"\nmodels = "tag-models"\n'
        f'[link]\nbroker = "mqtt://127.0.0.1:{folder.broker_port}"\nkey_file = "link.key"\n'
        f'[servers.none]\nurl = "opc.tcp://127.0.0.1:{folder.http_port}"\nsecurity = "none"\n'
        '[[access]]\nagent = "token:bench"\nassets = ["*"]\ntools = ["*"]\n',
    )
    now = time.time() * 1000
    rows = (
        f"{stamp(now - 60_000 * n)},P-1,flow,{value}\n"
        for n, value in zip(range(1, 10_080), noisy(hash(name)), strict=False)
    )
    history = folder.write("import.csv", "time,asset_id,tag,value\n" + "".join(rows))
    subprocess.run([*folder.program, "history", "import", history, "--config", config], check=True, capture_output=True)
    return folder.spawn(name, [*folder.program, "run", "--config", config])


@dataclass
class Relay:
    process: Process
    url: str


def start_relay(folder: Site, names: list[str]) -> Relay:
    port = free_port()
    config = folder.write(
        f"relay-{port}.toml",
        f'[http]\nlisten = "127.0.0.1:{port}"\n[link]\nbroker = "mqtt://127.0.0.1:{folder.broker_port}"\n'
        '[auth.tokens]\nbench = "bench.token"\n'
        + "".join(f'[sites.{name}]\nkey_file = "{name}/link.key"\n' for name in names),
    )
    process = folder.spawn(f"relay-{port}", [*folder.program, "relay", "--config", config])
    return Relay(process, f"http://127.0.0.1:{port}")


@dataclass
class Tally:
    seconds: list[float] = field(default_factory=list)
    sites: set[str] = field(default_factory=set)
    lost: list[Relay] = field(default_factory=list)


def keep_calling(token: str, relays: list[Relay], names: list[str], stop: threading.Event, seed: int) -> Tally:
    """As a load balancer would: any relay for any site, and never again one that has failed."""
    tally, choose = Tally(), random.Random(seed)
    clients = [(relay, Http(relay.url, token)) for relay in relays]
    while not stop.is_set():
        name, (relay, client) = choose.choice(names), choose.choice(clients)
        client.connection.path = f"/sites/{name}/mcp"
        began = time.perf_counter()
        try:
            answer = client.raw("find_assets", {"query": "pump"})
        except (OSError, HTTPException):
            tally.lost.append(relay)
            clients.remove((relay, client))
            continue
        tally.seconds.append(time.perf_counter() - began)
        require(client.result(answer)["assets"][0]["name"] == f"Pump of {name}", f"another site answered for {name}")
        tally.sites.add(name)
    return tally


def is_online(relay: Relay, token: str, name: str) -> bool:
    return b'"online":true' in Connection(relay.url, {"Authorization": f"Bearer {token}"}).fetch(f"/sites/{name}/link")


def time_fleet_questions(relay: Relay, token: str, one_site: Process, count: int) -> None:
    fleet, week = Http(f"{relay.url}/mcp", token), {"site": "*", "start": "-7d", "end": "now"}
    ranking: dict[str, object] = week | {"type": "pump", "measures": ["f = mean(flow)"], "sort_by": "f"}
    questions: dict[str, dict[str, object]] = {
        "find_assets": {"site": "*", "query": "pump"},
        "get_limit_excursions": {**week},
        "calculate": ranking,
    }
    print(machine())
    for tool, arguments in questions.items():
        require(fleet.result(fleet.raw(tool, arguments))["sites_answered"] == count, f"{tool} missed a site")
        times = timings(partial(fleet.raw, tool, arguments), 30)
        print(f"{tool} at every site: median {percentile(times, 50):.0f} ms, at most {max(times):.0f} ms")
    one_site.send_signal(signal.SIGSTOP)
    times = timings(partial(fleet.raw, "calculate", questions["calculate"]), 3)
    one_site.send_signal(signal.SIGCONT)
    print(f"the same with one site hung: at most {max(times):.0f} ms")


def main(count: int) -> None:
    names = [f"site-{number:03}" for number in range(count)]
    with Site() as folder:
        folder.start_broker()
        sites = [start_site(folder, name) for name in names]
        doomed, survivor = relays = [start_relay(folder, names) for _ in range(2)]
        for relay in relays:
            for name in names:
                wait_for(f"{name} at {relay.url}", partial(is_online, relay, folder.token, name))
        progress(f"{count} sites are online at both relays")
        time_fleet_questions(survivor, folder.token, sites[0], count)

        stop = threading.Event()
        with ThreadPoolExecutor(CALLERS) as pool:
            callers = [pool.submit(keep_calling, folder.token, relays, names, stop, seed) for seed in range(CALLERS)]
            time.sleep(SECONDS)
            doomed.process.kill()
            time.sleep(SECONDS)
            stop.set()
        tallies = [caller.result() for caller in callers]

        seconds = [each for tally in tallies for each in tally.seconds]
        lost = [relay for tally in tallies for relay in tally.lost]
        require(survivor not in lost, "the surviving relay lost a call")
        require(set(names) == {name for tally in tallies for name in tally.sites}, "some site was never called")
        percentiles = statistics.quantiles(seconds, n=100)
        relay_used, broker_used = usage(survivor.process), usage(folder.broker)
        print(f"{count} sites, {CALLERS} callers: {len(seconds)} calls answered in {2 * SECONDS} s")
        print(f"lost: {len(lost)}, all sent to the killed relay")
        print(f"a call: median {1000 * percentiles[49]:.1f} ms, 95th percentile {1000 * percentiles[94]:.1f} ms")
        print(f"surviving relay: {relay_used.peak_bytes / 1e6:.0f} MB at most, {relay_used.cpu_seconds:.1f} s of CPU")
        print(f"broker: {broker_used.peak_bytes / 1e6:.0f} MB at most, {broker_used.cpu_seconds:.1f} s of CPU")
        print(f"each site: {usage(*sites).peak_bytes / count / 1e6:.0f} MB at most")


if __name__ == "__main__":
    main(int(sys.argv[1]) if len(sys.argv) > 1 else 100)
