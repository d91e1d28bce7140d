"""Processes in a throwaway folder, and what they cost."""

import shutil
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self, TypeVar

T = TypeVar("T")
Process = subprocess.Popen[str]


class Failed(Exception):
    """A run whose figures would mean nothing."""


def require(holds: object, otherwise: str) -> None:
    if not holds:
        raise Failed(otherwise)


def progress(text: str) -> None:
    print(f"{time.strftime('%H:%M:%S')} {text}", file=sys.stderr, flush=True)


def wait_for(what: str, probe: Callable[[], T | None], seconds: float = 120, every: float = 0.2) -> T:
    """The first true result of `probe`, which may fail until then."""
    deadline = time.monotonic() + seconds
    last: Exception | None = None
    while time.monotonic() < deadline:
        try:
            if found := probe():
                return found
        except (Failed, OSError) as error:
            last = error
        time.sleep(every)
    raise Failed(f"waited {seconds:g} s for {what}") from last


def free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return int(listener.getsockname()[1])


def wait_for_port(port: int, seconds: float = 120) -> None:
    def accepts() -> bool:
        socket.create_connection(("127.0.0.1", port)).close()
        return True

    wait_for(f"port {port}", accepts, seconds, every=0.02)


def folder_bytes(folder: Path) -> int:
    return sum(file.stat().st_size for file in folder.rglob("*") if file.is_file())


@dataclass(frozen=True)
class Usage:
    """Since the process started. Resident memory includes its share of mapped files, the binary among them."""

    cpu_seconds: float
    resident_bytes: int
    peak_bytes: int
    written_bytes: int


def usage(*processes: Process) -> Usage:
    """Of these running processes together."""

    def field(process: Process, file: str, name: str) -> int:
        return int(Path(f"/proc/{process.pid}/{file}").read_text().split(f"\n{name}:")[1].split()[0])

    def cpu_seconds(process: Process) -> float:
        # The clock that clock_getcpuclockid gives, which Python lacks. /proc counts only in hundredths of a second.
        return time.clock_gettime(~process.pid << 3 | 2)

    for process in processes:
        require(process.poll() is None, f"{process.args!r} ended with status {process.returncode}")
    return Usage(
        cpu_seconds=sum(map(cpu_seconds, processes)),
        resident_bytes=1024 * sum(field(process, "status", "VmRSS") for process in processes),
        peak_bytes=1024 * sum(field(process, "status", "VmHWM") for process in processes),
        written_bytes=sum(field(process, "io", "write_bytes") for process in processes),
    )


class Workspace:
    """Leaving its `with` block ends its processes and, unless something failed, deletes its folder."""

    def __init__(self) -> None:
        self.dir = Path(tempfile.mkdtemp(prefix="tagbridge-bench-"))
        self._processes: list[Process] = []

    def __enter__(self) -> Self:
        return self

    def __exit__(self, failure: object, *_: object) -> None:
        for process in self._processes:
            process.kill()
            process.wait()
        if failure:
            progress(f"logs are in {self.dir}")
        else:
            shutil.rmtree(self.dir)

    def write(self, name: str, text: str) -> Path:
        path = self.dir / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text)
        path.chmod(0o600)
        return path

    def spawn(self, name: str, command: Sequence[object], **options: Any) -> Process:
        """Output goes to NAME.log, unless `options` for Popen say otherwise."""
        with (self.dir / f"{name}.log").open("a") as log:
            options = {"stdout": log, "stderr": log, "cwd": self.dir, **options}
            process = subprocess.Popen([str(word) for word in command], text=True, **options)
        self._processes.append(process)
        return process
