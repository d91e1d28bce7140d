"""Times `audit show` and `audit verify` on a log of a million records, written here from the manual's description.

usage: audit_search.py [RECORDS]
"""

import hashlib
import json
import random
import sys
from datetime import UTC, datetime, timedelta
from functools import partial
from pathlib import Path

from rig.figures import heading, machine, percentile, row, timings
from rig.processes import require
from rig.site import Site

RECORDS_A_FILE = 45_000
ASSETS = 500


def write_log(folder: Path, count: int) -> str:
    """Returns the trace id of a record in the middle."""
    folder.mkdir(parents=True)
    chance, start = random.Random(6), datetime.now(UTC) - timedelta(seconds=count * 10)
    previous, wanted = "0" * 64, ""
    for first in range(1, count + 1, RECORDS_A_FILE):
        lines = [json.dumps({"tagbridge_audit": 1, "opened": 0, "after": {"seq": first - 1, "hash": previous}})]
        for seq in range(first, min(first + RECORDS_A_FILE, count + 1)):
            asset, trace_id = f"P-{chance.randrange(ASSETS)}", f"{chance.getrandbits(128):032x}"
            record = {
                "time": (start + timedelta(seconds=seq * 10)).strftime("%Y-%m-%dT%H:%M:%S.000Z"),
                "seq": seq,
                "agent": "oauth:maintenance",
                "user": f"user-{chance.randrange(200)}@example.com",
                "tool": "get_tag_trend",
                "assets": [asset],
                "outcome": "ok",
                "bytes": chance.randrange(10_000),
                "trace_id": trace_id,
                "arguments": {"asset_id": asset, "tag": "vibration", "start": "-8h", "end": "now"},
            }
            covered = json.dumps(record, separators=(",", ":"))[:-1]
            previous = hashlib.sha256((previous + covered).encode()).hexdigest()
            lines.append(f'{covered},"hash":"{previous}"}}')
            wanted = trace_id if seq == count // 2 else wanted
        (folder / f"{first:016}.jsonl").write_text("\n".join(lines) + "\n")
    return wanted


def main(count: int) -> None:
    with Site() as site:
        site.configure('timezone = "UTC"\n' + "".join(f"[assets.P-{number}]\n" for number in range(ASSETS)))
        trace_id = write_log(site.data / "audit", count)
        site.start()
        require(f"{count} records is whole" in site.cli("audit", "verify"), "the log does not verify")
        print(f"{count:,} records; {machine()}")
        heading("Command", "Lines printed", "Median ms", "Slowest ms")
        for words in (
            ["show"],
            ["show", "--json", "--trace-id", trace_id],
            ["show", "--json", "--user", "user-7@example.com"],
            ["show", "--json", "--asset", "P-7"],
            ["show", "--json", "--start", "-8h"],
            ["verify"],
        ):
            command = partial(site.cli, "audit", *words)
            times = timings(command, 10)
            row(f"`audit {' '.join(words)}`", str(command().count("\n")), percentile(times, 50), max(times))


main(int(sys.argv[1]) if len(sys.argv) > 1 else 1_000_000)
