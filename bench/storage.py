#!/usr/bin/env python3
"""What history costs: bytes on the disk and written to it, import speed and memory, and the time to start."""

import argparse
import os
import subprocess
import time
from itertools import islice
from pathlib import Path

from rig import load, sensors
from rig.clients import stamp
from rig.figures import heading, machine, milliseconds, row
from rig.load import LoadServer
from rig.processes import require, usage
from rig.site import Site
from versus.collect import MB, check_ours, measure, sealed_bytes_a_sample

COLUMNS = load.TAGS_PER_ASSET


def collect(tags: int, minutes: float, recording: Path | None) -> None:
    """Live, as 32-bit floats with a server's own uneven timestamps. It ends with a kill and a start."""
    work = f"{tags:,} tags at 1 Hz for {minutes:g} min"
    with Site() as site:
        server = LoadServer(site, tags, sensors.recording(recording) if recording else ())
        site.configure(load.model(tags), server)
        edge = site.start()
        run = measure(server, [edge], minutes, lambda: None)
        row(f"{work}: bytes written a sample", run.written_bytes / run.values)
        row(f"{work}: GB written a day", run.written_bytes / run.seconds * 86_400 / 1e9)
        row(f"{work}: peak resident MB", run.peak_bytes / MB)
        check_ours(site.http(), run)
        edge.kill()
        edge.wait()
        server.process.kill()
        row(f"{work}: ms to start after a kill", milliseconds(site.start))
        row(f"{work}: bytes stored a sample", sealed_bytes_a_sample(site))


def import_days(site: Site, asset: str, days: int) -> tuple[float, float, int]:
    """Ten tags at 1 Hz until an hour ago, as a wide file. Returns values a second, the same by CPU time, and memory."""
    start = int(time.time()) - 3600 - days * 86_400
    columns = [[str(value) for value in islice(sensors.noisy(seed), 100_003)] for seed in range(COLUMNS)]
    cells = [",".join(values) for values in zip(*columns, strict=True)]
    file = site.dir / "wide.csv"
    with file.open("w") as out:
        print("time", *(f"t{n}" for n in range(COLUMNS)), sep=",", file=out)
        out.writelines(f"{stamp((start + n) * 1000)},{cells[n % len(cells)]}\n" for n in range(days * 86_400))
    began = time.perf_counter()
    command = subprocess.Popen(site.command("history", "import", file, "--asset", asset), stdout=subprocess.DEVNULL)
    # The kernel's own peak would include this interpreter's, from before the exec.
    peak = 0
    while not (ended := os.wait4(command.pid, os.WNOHANG))[0]:
        status = Path(f"/proc/{command.pid}/status").read_text().partition("VmHWM:")[2].split()
        peak = int(status[0]) * 1024 if status else peak
        time.sleep(0.01)
    require(ended[1] == 0, "the import failed")
    values = days * 86_400 * COLUMNS
    return values / (time.perf_counter() - began), values / (ended[2].ru_utime + ended[2].ru_stime), peak


def stored() -> None:
    with Site() as site:
        site.configure(load.model(1000))
        for asset, days in enumerate([2, 34]):
            rate, by_cpu, peak = import_days(site, f"A-{asset}", days)
            work = f"Import {days} days of {COLUMNS} tags"
            row(f"{work}: million values a second", rate / 1e6)
            row(f"{work}: million values a second of CPU", by_cpu / 1e6)
            row(f"{work}: peak resident MB", peak / MB)
            row(f"The service on {days} days: ms to start", milliseconds(site.start))
            site.http().call("get_tag_statistics", asset_id=f"A-{asset}", start="-34d", end="now", by="day")
            row(f"The service on {days} days: resident MB after reading them all", usage(site.edge).resident_bytes / MB)
            site.stop()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.ArgumentDefaultsHelpFormatter)
    parser.add_argument("--tags", type=int, nargs="*", default=[200, 10_000], help="a collection for each number")
    parser.add_argument("--minutes", type=float, default=32, help="of each collection")
    parser.add_argument("--csv", type=Path, help="a recording to play instead of noise: a time column, then numbers")
    parser.add_argument("--no-import", action="store_true", help="only collect")
    options = parser.parse_args()
    print(machine())
    heading("Work", "Figure")
    if not options.no_import:
        stored()
    for tags in options.tags:
        collect(tags, options.minutes, options.csv)


if __name__ == "__main__":
    main()
