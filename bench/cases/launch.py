"""Launches on one host and over ssh."""

from collections.abc import Callable

from programs import MPI_BUILDS, program

from ..gauges import Gauge, abort_over_launch, idle_cpu_percent, peak_megabytes
from ..launchers import ALL_PEERS, BARE, HYDRA_4, HYDRA_5, HYDRAS, MPIRUN_4, Shape
from ..race import Output, Race

LINES_IN_100_MB = 1_250_000
# Lines that are whole come in four kinds, one for each rank.
WHOLE_LINES = Output("kinds 4 lines 5000000\n", 1, reader="""
    uniq -c | awk '!seen[$2]++ { kinds++ } { lines += $1 } END { print "kinds", kinds, "lines", lines }'
""")


def true() -> list[str]:
    return ["/bin/true"]


def wire_up() -> list[str]:
    return [program("pmi1_client")]


def write_100_mb() -> list[str]:
    return [program("line_writer"), str(LINES_IN_100_MB), "80"]


def hello(build: str) -> Callable[[], list[str]]:
    return lambda: [MPI_BUILDS[build].mpi_probe()]


def one_world(ranks: int) -> Output:
    return Output(f"of {ranks}: sum {sum(range(ranks))},", ranks)


CASES: dict[str, Race | Gauge] = {
    "true-4": Race("/bin/true, 4 ranks", Shape(4), true, [*ALL_PEERS, BARE],
                   goal=0.5, rounds=50, limit_seconds=3),
    "true-256": Race("/bin/true, 256 ranks", Shape(256), true, [*ALL_PEERS, BARE],
                     goal=0.6, rounds=11, limit_seconds=4),
    "hello-openmpi4": Race("Open MPI 4.1 hello, 4 ranks", Shape(4), hello("openmpi4"), [MPIRUN_4],
                           goal=0.75, rounds=11, output=one_world(4)),
    "hello-mpich5": Race("MPICH 5 hello, 2 ranks", Shape(2), hello("mpich5"), [HYDRA_5],
                         goal=1.0, rounds=21, output=one_world(2)),
    "wireup-256": Race("PMI-1 wire-up, 256 ranks each reading all", Shape(256), wire_up, HYDRAS,
                       goal=0.95, rounds=5, limit_seconds=20, output=Output("read 256", 256)),
    "output-null": Race("4 ranks write 100 MB each, to /dev/null", Shape(4), write_100_mb,
                        [HYDRA_4, HYDRA_5, BARE], goal=0.8, rounds=7, limit_seconds=30,
                        output=Output(reader=""), audit=WHOLE_LINES),
    "output-pipe": Race("4 ranks write 100 MB each, to a pipe", Shape(4), write_100_mb,
                        [HYDRA_4, HYDRA_5, BARE], goal=0.8, rounds=7, limit_seconds=30,
                        output=Output("400000000\n", 1, reader="exec wc -c"), audit=WHOLE_LINES),
    "memory-4": Gauge("Peak memory, 4 ranks", Shape(4), peak_megabytes, "MB", goal=8),
    "memory-1024": Gauge("Peak memory, 1,024 ranks", Shape(1024), peak_megabytes, "MB", goal=32),

    "true-16x4": Race("/bin/true, 16 hosts x 4", Shape(4, 16), true, ALL_PEERS, goal=1.0, rounds=9),
    "wireup-16x16": Race("PMI-1 wire-up, 16 hosts x 16", Shape(16, 16), wire_up, HYDRAS,
                         goal=1.0, rounds=5, limit_seconds=20, output=Output("read 256", 256)),
    "abort-16": Gauge("An abort on 16 hosts x 4", Shape(4, 16), abort_over_launch, "of the launch time",
                      goal=0.25, rounds=7),
    "agent-memory": Gauge("An agent's peak memory, 16 hosts x 4", Shape(4, 16), peak_megabytes, "MB", goal=8),
    "agent-cpu": Gauge("An agent's CPU while ranks compute", Shape(4, 16), idle_cpu_percent, "% of a core",
                       goal=0.1),

    # Each host believes that it has the machine's cores to itself, so ranks must be told to yield.
    "hello-64": Race("Open MPI 4.1 hello, 64 hosts x 1", Shape(1, 64), hello("openmpi4"), [MPIRUN_4],
                     goal=None, rounds=1, limit_seconds=120, output=one_world(64),
                     environment={"OMPI_MCA_mpi_yield_when_idle": "1"}),
}
