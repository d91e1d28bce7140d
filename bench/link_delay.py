"""What the relay and the broker add to a call, on the files that `init` writes: MQTT over TLS, on loopback.

The same calls go in turn to the appliance's own listener and through the link.
"""

import random
import subprocess
import time
from functools import partial
from typing import Any

from rig.clients import Http, stamp
from rig.figures import heading, milliseconds, percentile, row
from rig.processes import free_port, wait_for, wait_for_port
from rig.site import Site

CALLS = 500


def main() -> None:
    with Site() as site:
        ports = ["--broker-port", str(site.broker_port), "--relay-port", str(site.relay_port)]
        subprocess.run([*site.program, "init", site.dir, *ports], check=True, stdout=subprocess.DEVNULL)
        token_file = "relay-secrets/gateway.token"
        site.config.write_text(
            site.config.read_text().replace(":4840", f":{free_port()}")
            + f'[http]\nlisten = "127.0.0.1:{site.http_port}"\n[auth.tokens]\ngateway = "{token_file}"\n'
        )
        now = time.time() * 1000
        noise = random.Random(1)
        site.import_history(
            f"{stamp(now - 10_000 * n)},P-2301,flow,{noise.gauss(60, 2):.3f}\n" for n in range(1, 60_000)
        )
        site.spawn("broker", ["/usr/sbin/mosquitto", "-c", "mosquitto.conf"])
        wait_for_port(site.broker_port)
        site.spawn("relay", [*site.program, "relay", "--config", "relay.toml"])
        site.start()
        token = (site.dir / token_file).read_text().strip()
        clients = [Http(f"{site.url}/mcp", token), Http(f"http://127.0.0.1:{site.relay_port}/sites/plant-a/mcp", token)]
        wait_for("the site at the relay", lambda: clients[1].request("tools/list"))

        week = {"asset_id": "P-2301", "tag": "flow", "start": stamp(now - 6 * 86_400_000), "end": stamp(now - 60_000)}
        calls: list[tuple[str, str, dict[str, Any]]] = [
            ("A search", "find_assets", {"query": "pump"}),
            ("A trend", "get_tag_trend", week),
            ("A trend of 2,000 points", "get_tag_trend", {**week, "max_points": 2000}),
        ]
        heading(
            "Call", "Bytes", "`[http]`, median ms", "The link, median ms", "Added, median", "Added, 95th percentile"
        )
        for title, tool, arguments in calls:
            answer = clients[1].raw(tool, arguments)
            clients[1].result(answer)
            pairs = [[milliseconds(partial(client.raw, tool, arguments)) for client in clients] for _ in range(CALLS)]
            direct, linked = ([pair[way] for pair in pairs] for way in range(2))
            added = [percentile(linked, percent) - percentile(direct, percent) for percent in (50, 95)]
            row(title, len(answer), percentile(direct, 50), percentile(linked, 50), *added)


if __name__ == "__main__":
    main()
