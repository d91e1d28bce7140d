#!/usr/bin/env python3
"""Runs each released binary, under qemu-user where it is foreign, and opens each one's store with the others.

Needs dist/ from cross/build, and Debian's qemu-user-static, libc6-arm64-cross and libc6-armhf-cross.
"""

import os
import shutil
import subprocess
import time
from pathlib import Path
from typing import Any

from rig import load, sensors
from rig.clients import stamp
from rig.figures import heading, row
from rig.install import REPOSITORY
from rig.load import LoadServer
from rig.processes import Workspace, require
from rig.site import Site
from versus.collect import check_ours, measure

EMULATORS = {
    "x86_64": ["qemu-x86_64-static", "-L", "/usr/x86_64-linux-gnu"],
    "aarch64": ["qemu-aarch64-static", "-L", "/usr/aarch64-linux-gnu"],
    "armv7": ["qemu-arm-static", "-L", "/usr/arm-linux-gnueabihf"],
}
TAGS = 100


def unpacked(architecture: str, folder: Path) -> list[str]:
    (tarball,) = (REPOSITORY / "dist").glob(f"tagbridge-*-{architecture}.tar.gz")
    folder.mkdir()
    subprocess.run(["tar", "-xf", tarball, "-C", folder], check=True)
    emulator = [] if architecture == os.uname().machine else EMULATORS[architecture]
    return [*emulator, str(folder / "usr/bin/tagbridge")]


def write_store(site: Site) -> tuple[int, list[tuple[dict[str, str], Any]]]:
    """How many values were collected, and trends from the link with their arguments."""
    server = LoadServer(site, TAGS)
    site.configure(load.model(TAGS), server, link=True)
    # An import is sealed at once, so the store has both kinds of file.
    start = (int(time.time()) - 86_400) * 1000
    times = range(start, start + 7_200_000, 1000)
    site.import_history(f"{stamp(at)},A-0,t0,{value}\n" for at, value in zip(times, sensors.noisy(1)))
    site.start_relay()
    edge = site.start()
    run, link = measure(server, [edge], 0.3, lambda: None), site.link()
    check_ours(link, run)
    windows = [(run.start, run.end.time), (start, times[-1]), (start + 5500, start + 95_500)]
    asked = [{"asset_id": "A-0", "tag": "t0", "start": stamp(a), "end": stamp(b)} for a, b in windows]
    trends = [(arguments, link.call("get_tag_trend", **arguments)) for arguments in asked]
    require(all(trend["summary"]["coverage"] == 1 for _, trend in trends), "a trend has a gap")
    # Killed, so that the reader has a journal to recover.
    edge.kill()
    edge.wait()
    return run.values, trends


def main() -> None:
    with Workspace() as space:
        programs = {name: unpacked(name, space.dir / name) for name in EMULATORS}
        heading("Binary", "MB", "Values collected, all stored", "Its store gives the same trends on")
        for name, program in programs.items():
            with Site(program) as site:
                values, trends = write_store(site)
                written = site.data.rename(site.dir / "written")
                others = [other for other in programs if other != name]
                for other in others:
                    shutil.copytree(written, site.data, ignore=shutil.ignore_patterns("*.sock"))
                    site.program = programs[other]
                    for arguments, trend in trends:
                        again = site.call("get_tag_trend", **arguments)
                        require(all(again[key] == trend[key] for key in ("rows", "summary")), f"{other} differs")
                    site.cli("history", "check")
                    site.cli("audit", "verify")
                    shutil.rmtree(site.data)
            row(name, Path(program[-1]).stat().st_size / 1e6, values, ", ".join(others))


if __name__ == "__main__":
    main()
