"""IBM ContextForge, unmodified, registers a site by its relay, and a call through it shows in the audit log.

usage: bench/contextforge.py      installs the gateway from PyPI on first use
"""

import json
import os
import secrets
import sys
from pathlib import Path

from rig.clients import Connection, json_headers
from rig.install import TOOLS, run
from rig.processes import free_port, progress, require, wait_for
from rig.site import Site

VERSION = "1.0.7.post20260921"
ADMIN = "admin@example.com"
MODEL = 'timezone = "UTC"\nassets.P-2301.name = "Feed pump"\n'


def install() -> Path:
    folder = TOOLS / "contextforge"
    if not (folder / "bin/mcpgateway").exists():
        progress(f"installing ContextForge into {folder}")
        run(sys.executable, "-m", "venv", folder)
        run(folder / "bin/pip", "install", f"mcp-contextforge-gateway=={VERSION}")
    return folder / "bin"


def start_gateway(site: Site, programs: Path) -> Connection:
    """Signed in as its administrator."""
    names = ["JWT_SECRET_KEY", "AUTH_ENCRYPTION_SECRET", "BASIC_AUTH_PASSWORD"]
    names += ["PLATFORM_ADMIN_PASSWORD", "DEFAULT_USER_PASSWORD"]
    settings = {name: f"Aa1!{secrets.token_urlsafe(36)}" for name in names} | {
        "PLATFORM_ADMIN_EMAIL": ADMIN,
        "ADMIN_REQUIRE_PASSWORD_CHANGE_ON_BOOTSTRAP": "false",
        "DATABASE_URL": f"sqlite:///{site.dir}/contextforge.db",
        # Only because the relay is on this machine.
        "SSRF_ALLOW_LOCALHOST": "true",
    }
    port = free_port()
    command = [programs / "mcpgateway", "--host", "127.0.0.1", "--port", port]
    site.spawn("contextforge", command, env={"PATH": os.environ["PATH"], **settings})
    url = f"http://127.0.0.1:{port}"
    wait_for("ContextForge", lambda: Connection(url).fetch("/health"), seconds=300, every=1)
    login = json.dumps({"email": ADMIN, "password": settings["PLATFORM_ADMIN_PASSWORD"]}).encode()
    answer = Connection(url, {"Content-Type": "application/json"}).fetch("/auth/login", login)
    return Connection(url, json_headers(json.loads(answer)["access_token"]))


def main() -> None:
    programs = install()
    with Site() as site:
        site.configure(MODEL, link=True)
        site.start_relay()
        site.start()
        offered = json.loads(site.link().request("tools/list"))["result"]["tools"]
        gateway = start_gateway(site, programs)

        registration = {
            "name": "plant",
            "url": f"http://127.0.0.1:{site.relay_port}/sites/bench/mcp",
            "transport": "STREAMABLEHTTP",
            "auth_type": "bearer",
            "auth_token": site.token,
        }
        gateway.fetch("/gateways", json.dumps(registration).encode())
        registered = {tool["originalName"]: tool["name"] for tool in json.loads(gateway.fetch("/tools"))}
        require(set(registered) == {tool["name"] for tool in offered}, f"it registered only {sorted(registered)}")

        query = f"pump {secrets.token_hex(4)}"
        for arguments in ({"query": query}, {"query": "feed pump"}):
            call = {"name": registered["find_assets"], "arguments": arguments}
            message = {"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": call}
            answer = gateway.fetch("/rpc", json.dumps(message).encode())
        require(b"P-2301" in answer, f"the call came back as {answer[:500]!r}")

        records = [json.loads(line) for line in site.cli("audit", "show", "--json").splitlines()]
        ours = [record for record in records if record["arguments"] == {"query": query}]
        require([record["agent"] for record in ours] == ["token:bench"], f"the audit log has {ours}")
        print(f"ContextForge {VERSION} registered {len(registered)} tools. A call through it is on record:")
        print(json.dumps(ours[0]))


if __name__ == "__main__":
    main()
