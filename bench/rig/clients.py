"""Clients that call a tool. Each does as little as it can, so that a timing is the server's."""

import http.client
import json
from collections.abc import Iterator
from datetime import UTC, datetime
from typing import Any
from urllib.parse import urlsplit

from .processes import Failed, Process, require

PROTOCOL = "2025-06-18"


def stamp(unix_ms: float) -> str:
    """As a tool's time argument."""
    return datetime.fromtimestamp(unix_ms / 1000, UTC).isoformat(timespec="milliseconds")


class Connection:
    """One kept-alive HTTP connection."""

    def __init__(self, url: str, headers: dict[str, str] | None = None) -> None:
        parts = urlsplit(url)
        self.path, self.headers = parts.path, headers or {}
        self._connection = http.client.HTTPConnection(parts.netloc, timeout=120)

    def fetch(self, path: str = "", body: bytes | None = None) -> bytes:
        """GET, or POST if there is a body, at `path` below the URL."""
        try:
            return self._exchange(path, body)
        except ConnectionError:
            # The server may close a connection that has been idle.
            return self._exchange(path, body)

    def _exchange(self, path: str, body: bytes | None) -> bytes:
        try:
            self._connection.request("GET" if body is None else "POST", self.path + path, body, self.headers)
            response = self._connection.getresponse()
        except OSError:
            self._connection.close()
            raise
        answer = response.read()
        require(response.status < 300, f"{self.path}{path[:80]}: {response.status} {answer[:300]!r}")
        return answer


class McpClient:
    """MCP, over a transport that a subclass supplies."""

    def exchange(self, message: bytes) -> bytes:
        raise NotImplementedError

    def request(self, method: str, **params: Any) -> bytes:
        return self.exchange(json.dumps({"jsonrpc": "2.0", "id": 1, "method": method, "params": params}).encode())

    def raw(self, tool: str, arguments: dict[str, Any]) -> bytes:
        """The answer as it crossed the wire."""
        return self.request("tools/call", name=tool, arguments=arguments)

    def result(self, answer: bytes) -> Any:
        """The structured result in what `raw` gave."""
        result = json.loads(answer).get("result")
        if not result or result.get("isError"):
            raise Failed(answer[:500].decode(errors="replace"))
        return result["structuredContent"]

    def call(self, tool: str, **arguments: Any) -> Any:
        return self.result(self.raw(tool, arguments))

    def rows(self, field: str, tool: str, **arguments: Any) -> Iterator[Any]:
        """Every page of a list."""
        while True:
            page = self.call(tool, **arguments)
            yield from page[field]
            if page["complete"]:
                return
            require(page.get("cursor"), f"{tool} is incomplete and gives no cursor")
            arguments["cursor"] = page["cursor"]


def json_headers(token: str) -> dict[str, str]:
    return {"Authorization": f"Bearer {token}", "Content-Type": "application/json"}


class Http(McpClient):
    def __init__(self, url: str, token: str) -> None:
        mcp = {"Accept": "application/json, text/event-stream", "MCP-Protocol-Version": PROTOCOL}
        self.connection = Connection(url, json_headers(token) | mcp)

    def exchange(self, message: bytes) -> bytes:
        return self.connection.fetch(body=message)


class Stdio(McpClient):
    """To a process with pipes for stdin and stdout."""

    def __init__(self, process: Process) -> None:
        self.process = process
        self.request(
            "initialize", protocolVersion=PROTOCOL, capabilities={}, clientInfo={"name": "bench", "version": "1"}
        )
        print(json.dumps({"jsonrpc": "2.0", "method": "notifications/initialized"}), file=process.stdin, flush=True)

    def exchange(self, message: bytes) -> bytes:
        assert self.process.stdout
        print(message.decode(), file=self.process.stdin, flush=True)
        return str(self.process.stdout.readline()).encode()
