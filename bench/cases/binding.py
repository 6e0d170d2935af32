"""What binding adds to a launch."""

import contextlib
import statistics

from cluster import Cluster

from ..gauges import Gauge, JobFailed
from ..launchers import BASE_ENVIRONMENT, OURS, Shape
from ..race import HostStopwatch, Output
from ..stopwatch import Request

PAIRS = 50
LIMIT_SECONDS = 3


def added_milliseconds(cluster: Cluster, shape: Shape) -> float:
    """The median difference over pairs of launches, so that the machine's drift cancels out."""
    with contextlib.closing(HostStopwatch(cluster)) as watch:
        def seconds(*options: str) -> float:
            command = OURS.command(shape, ["--oversubscribe", *options, "/bin/true"])
            timing = watch.measure(Request(command, BASE_ENVIRONMENT, LIMIT_SECONDS, None))
            if problem := Output().problem(timing):
                raise JobFailed(problem)
            return timing.seconds

        return 1e3 * statistics.median(seconds("--bind", "core") - seconds() for _ in range(PAIRS))


CASES = {
    "binding-cost": Gauge("What --bind core adds to /bin/true, 4 ranks", Shape(4), added_milliseconds, "ms",
                          goal=3),
}
