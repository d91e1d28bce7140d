"""A site with history up to now, of one of the sizes that the survey covers."""

import csv
import random
import time
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import chain, islice

from rig import load, sensors
from rig.clients import stamp
from rig.site import Site

DAY = 86_400_000
# The first area, which calls ask about, has a sample every second for this long: the longest window, and a day.
DENSE_DAYS = 8
# Its assets share this many sets of readings.
WIDE_FILES = 3
LIMITS = "{ high = 56 }"
# The asset that single-asset calls ask about. Its analog tags change every second, and one chatters.
PUMP = f"""
[assets.PUMP]
name = "Booster pump"
server = "load"
tags.flow = {{ node = "nsu={load.NAMESPACE};i=1", unit = "l/min", limits = {LIMITS} }}
tags.chatter = {{ node = "nsu={load.NAMESPACE};i=2", unit = "bar", limits = {{ high = 50 }} }}
tags.state = {{ node = "i=2259", kind = "state", states = {{ 0 = "stopped", 1 = "running" }} }}
"""


@dataclass(frozen=True)
class Size:
    tags: int
    days: int
    # Between the samples of tags that the calls do not ask about. At 1 s those would be billions of rows to import.
    seconds: int

    def model(self) -> str:
        return load.model(self.tags, limits=LIMITS) + PUMP

    def fill(self, site: Site) -> float:
        """Imports one file for the site, whose milliseconds it returns, then one for each asset of the first area."""
        now = int(time.time()) * 1000
        dense_from = now - min(self.days, DENSE_DAYS) * DAY
        took = site.import_history(self._long_form(now, dense_from))
        times = [stamp(at) for at in range(dense_from, now, 1000)]
        files = [site.dir / f"wide-{n}.csv" for n in range(WIDE_FILES)]
        for n, file in enumerate(files):
            rows = zip(times, *(sensors.noisy(n * 100 + tag) for tag in range(load.TAGS_PER_ASSET)))
            with file.open("w") as out:
                csv.writer(out).writerows(chain([["time", *(f"t{n}" for n in range(load.TAGS_PER_ASSET))]], rows))
        for asset in range(min(self.tags, load.TAGS_PER_AREA) // load.TAGS_PER_ASSET):
            site.cli("history", "import", files[asset % WIDE_FILES], "--asset", f"A-{asset}")
        return took

    def _long_form(self, now: int, dense_from: int) -> Iterator[str]:
        start = now - self.days * DAY
        flow, generator = sensors.noisy(1), random.Random(2)
        for at in range(max(start, now - 35 * DAY), now, 1000):
            when = stamp(at)
            yield f"{when},PUMP,flow,{next(flow)}\n{when},PUMP,chatter,{generator.gauss(50, 1):.3f}\n"
            if at % 600_000 == 0:
                yield f"{when},PUMP,state,{generator.randrange(2)}\n"
        # Drawing whole areas' readings from a pool is what makes tens of millions of rows quick to write.
        for first in range(0, self.tags, load.TAGS_PER_AREA):
            numbers = range(first, min(first + load.TAGS_PER_AREA, self.tags))
            columns = [
                [f",{','.join(load.name_of(n))},{value}\n" for value in islice(sensors.noisy(n), 50)] for n in numbers
            ]
            pool = [["", *readings] for readings in zip(*columns)]
            for at in range(start, now if first else dense_from, self.seconds * 1000):
                yield stamp(at).join(generator.choice(pool))


SIZES = {
    "small": Size(tags=50, days=1, seconds=1),
    "long": Size(tags=5000, days=35, seconds=300),
    "broad": Size(tags=50_000, days=1, seconds=120),
    "year": Size(tags=10, days=366, seconds=60),
    "assets": Size(tags=100_000, days=0, seconds=1),
}
