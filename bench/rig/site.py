"""A throwaway site: configuration, the appliance, and a broker and relay if wanted."""

import base64
import json
import os
import secrets
import subprocess
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

from .clients import Http
from .figures import milliseconds
from .install import REPOSITORY
from .load import LoadServer
from .processes import Process, Workspace, free_port, require, wait_for, wait_for_port

BINARY = Path(os.environ.get("TAGBRIDGE", REPOSITORY / "target/release/tagbridge")).absolute()


class Site(Workspace):
    """`program` is the command that stands for `tagbridge`: it may start with an emulator or a tracer."""

    def __init__(self, program: Sequence[object] = (BINARY,)) -> None:
        super().__init__()
        self.program = [str(word) for word in program]
        self.config, self.data = self.dir / "tagbridge.toml", self.dir / "data"
        self.http_port, self.broker_port, self.relay_port = free_port(), free_port(), free_port()
        self.url = f"http://127.0.0.1:{self.http_port}"
        self.token = secrets.token_urlsafe(33)
        self.write("bench.token", self.token)
        self.write("link.key", base64.b64encode(os.urandom(32)).decode())

    def configure(
        self, model: str, server: LoadServer | None = None, link: bool = False, more: str = "", sampling: str = "1s"
    ) -> None:
        """With `[http]` and a rule that allows everything. `more` is further TOML tables.

        The server `load` is `server`, encrypted and trusted, or else a port on which nothing listens.
        """
        self.write("tag-models/plant.toml", model)
        text = 'site = "bench"\ndata_dir = "data"\nmodels = "tag-models"\n'
        text += f'[servers.load]\nurl = "{server.url if server else f"opc.tcp://127.0.0.1:{free_port()}"}"\n'
        text += f'sampling = "{sampling}"\n'
        text += f'[http]\nlisten = "127.0.0.1:{self.http_port}"\n[auth.tokens]\nbench = "bench.token"\n'
        text += '[[access]]\nagent = "*"\nassets = ["*"]\ntools = ["*", "audit", "metrics"]\n'
        if link:
            text += f'[link]\nbroker = "mqtt://127.0.0.1:{self.broker_port}"\nkey_file = "link.key"\n'
        self.write("tagbridge.toml", text + more)
        if server:
            self.cli("cert", "trust", "load", "--fingerprint", server.fingerprint)

    def command(self, *words: object) -> list[str]:
        return [*self.program, *map(str, words), "--config", str(self.config)]

    def cli(self, *words: object) -> str:
        """The output of a command, which must succeed."""
        done = subprocess.run(self.command(*words), capture_output=True, text=True, check=False, cwd=self.dir)
        require(done.returncode == 0, f"{words[:2]} exited {done.returncode}: {(done.stderr or done.stdout)[-500:]}")
        return done.stdout

    def call(self, tool: str, **arguments: object) -> Any:
        """Through the command line, so the service need not run."""
        words = (
            f"{name}={value if isinstance(value, str) else json.dumps(value)}" for name, value in arguments.items()
        )
        return json.loads(self.cli("call", tool, *words, "--json"))

    def import_history(self, lines: Iterable[str]) -> float:
        """Lines of time,asset_id,tag,value. Returns the milliseconds that the command took."""
        file = self.dir / "import.csv"
        with file.open("w") as out:
            out.write("time,asset_id,tag,value\n")
            out.writelines(lines)
        took = milliseconds(lambda: self.cli("history", "import", file))
        file.unlink()
        return took

    def start(self) -> Process:
        """Returns once the appliance listens."""
        self.edge = self.spawn("edge", self.command("run"))
        wait_for_port(self.http_port)
        return self.edge

    def stop(self) -> None:
        self.edge.terminate()
        require(self.edge.wait(300) == 0, f"the appliance stopped with status {self.edge.returncode}")

    def http(self) -> Http:
        return Http(f"{self.url}/mcp", self.token)

    def start_broker(self) -> None:
        settings = f"listener {self.broker_port} 127.0.0.1\nallow_anonymous true\n"
        path = {"PATH": f"{os.environ['PATH']}:/usr/sbin"}
        self.broker = self.spawn("broker", ["mosquitto", "-c", self.write("mosquitto.conf", settings)], env=path)
        wait_for_port(self.broker_port)

    def start_relay(self) -> Process:
        """And the broker."""
        self.start_broker()
        config = self.write(
            "relay.toml",
            f'[http]\nlisten = "127.0.0.1:{self.relay_port}"\n[link]\nbroker = "mqtt://127.0.0.1:{self.broker_port}"\n'
            '[sites.bench]\nkey_file = "link.key"\n[auth.tokens]\nbench = "bench.token"\n',
        )
        return self.spawn("relay", [*self.program, "relay", "--config", config])

    def link(self) -> Http:
        """Waits until the relay reaches the appliance."""
        client = Http(f"http://127.0.0.1:{self.relay_port}/sites/bench/mcp", self.token)
        wait_for("the site at the relay", lambda: client.request("tools/list"))
        return client
