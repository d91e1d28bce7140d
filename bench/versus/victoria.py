"""VictoriaMetrics, with its default settings but for 13 months of retention."""

import json
import signal
from collections.abc import Iterable
from typing import Any
from urllib.parse import urlencode

from rig import install
from rig.clients import Connection
from rig.processes import Workspace, folder_bytes, free_port, wait_for, wait_for_port


class Victoria:
    def __init__(self, space: Workspace) -> None:
        port, self.data = free_port(), space.dir / "victoria"
        program = install.debian_program("victoria-metrics", "victoria-metrics")
        settings = [f"-httpListenAddr=127.0.0.1:{port}", f"-storageDataPath={self.data}", "-retentionPeriod=13"]
        self.process = space.spawn("victoria", [program, *settings])
        wait_for_port(port)
        self.url = f"http://127.0.0.1:{port}"
        self.connection = Connection(self.url)

    def load(self, series: Iterable[tuple[list[int], list[float]]]) -> None:
        """Times in milliseconds and values, as reading{tag="0"} and so on, merged as far as it will."""
        total = 0
        for tag, (times, values) in enumerate(series):
            total += len(values)
            line = {"metric": {"__name__": "reading", "tag": str(tag)}, "timestamps": times, "values": values}
            self.connection.fetch("/api/v1/import", json.dumps(line).encode())

        def stored() -> bool:
            self.connection.fetch("/internal/force_flush")
            return self._samples() == total

        wait_for("VictoriaMetrics to store every value", stored)
        self._merge()

    def _merge(self) -> None:
        self.connection.fetch("/internal/force_flush")
        self.connection.fetch("/internal/force_merge")
        wait_for("its merges", lambda: self._gauge("vm_active_force_merges") == 0)

    def _samples(self) -> float:
        return self._gauge('vm_rows{type="storage/')

    def _gauge(self, prefix: str) -> float:
        lines = self.connection.fetch("/metrics").decode().splitlines()
        return sum(float(line.split()[-1]) for line in lines if line.startswith(prefix))

    def ask(self, api: str, **parameters: object) -> bytes:
        """Never from its cache of results: an agent seldom asks the same thing twice."""
        return self.connection.fetch(f"/api/v1/{api}?{urlencode({**parameters, 'nocache': 1})}")

    def by_tag(self, query: str, at_ms: int) -> dict[int, float]:
        series: Any = json.loads(self.ask("query", query=query, time=f"{at_ms / 1000:.3f}"))["data"]["result"]
        return {int(one["metric"]["tag"]): float(one["value"][1]) for one in series}

    def bytes_a_sample(self) -> float:
        """Of its data and index, merged as far as it will. This stops it."""
        self._merge()
        samples = self._samples()
        self.process.send_signal(signal.SIGINT)
        self.process.wait()
        return (folder_bytes(self.data / "data") + folder_bytes(self.data / "indexdb")) / samples
