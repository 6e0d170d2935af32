"""Launches on one host and over ssh."""

from collections.abc import Callable, Mapping
from dataclasses import replace

from programs import MPI_BUILDS, program

from ..gauges import Gauge, abort_over_launch, idle_cpu_percent, peak_megabytes
from ..launchers import ALL_PEERS, HYDRA_5, HYDRAS, MPIRUN_4, MPIRUN_5, Launcher, Shape, bare
from ..race import Output, Race

ON_ITS_OWN = {"OMPI_MCA_ess_singleton_isolated": "1"}
"""Open MPI 4 would otherwise start a launcher for a process that has none."""
OB1 = {"OMPI_MCA_pml": "ob1"}
# Each host believes that it has the machine's cores to itself, so ranks must be told to yield.
YIELDING = {"OMPI_MCA_mpi_yield_when_idle": "1"}


def true() -> list[str]:
    return ["/bin/true"]


def wire_up() -> list[str]:
    return [program("pmi1_client")]


def hello(build: str) -> Callable[[], list[str]]:
    return lambda: [MPI_BUILDS[build].mpi_probe()]


def one_world(ranks: int) -> Output:
    return Output(f"of {ranks}: sum {sum(range(ranks))},", ranks)


def hello_race(title: str, shape: Shape, build: str, peer: Launcher, goal: float | None,
               environment: Mapping[str, str] | None = None) -> Race:
    """The floor is as many processes, each a world of its own."""
    settings = environment or {}
    return Race(title, shape, hello(build), [peer], goal, floor=bare(environment={**ON_ITS_OWN, **settings}),
                output=one_world(shape.ranks), floor_output=Output("of 1: sum 0,", shape.ranks),
                environment=settings, limit_seconds=120)


def wire_up_race(title: str, shape: Shape, goal: float | None) -> Race:
    return Race(title, shape, wire_up, HYDRAS, goal, floor=bare("-p"), seconds=120, limit_seconds=20,
                output=Output(f"read {shape.ranks}", shape.ranks))


CASES: dict[str, Race | Gauge] = {
    "true-4": Race("/bin/true, 4 ranks", Shape(4), true, ALL_PEERS, goal=0.5, fewest_rounds=50,
                   limit_seconds=3),
    "true-256": Race("/bin/true, 256 ranks", Shape(256), true, ALL_PEERS, goal=0.6, floor_goal=1.03,
                     limit_seconds=4),
    "hello-openmpi4": hello_race("Open MPI 4.1 hello, 4 ranks", Shape(4), "openmpi4", MPIRUN_4, 0.6),
    "hello-mpich5": hello_race("MPICH 5 hello, 2 ranks", Shape(2), "mpich5", HYDRA_5, 0.9),
    "hello-openmpi5-32": hello_race("Open MPI 5 hello with pml=ob1, 32 ranks", Shape(32), "openmpi5",
                                    MPIRUN_5, 0.75, OB1),
    "wireup-256": wire_up_race("PMI-1 wire-up, 256 ranks each reading all", Shape(256), 0.8),
    "memory-4": Gauge("Peak memory, 4 ranks", Shape(4), peak_megabytes, "MB", goal=8),
    "memory-1024": Gauge("Peak memory, 1,024 ranks", Shape(1024), peak_megabytes, "MB", goal=32),

    "hello-4x8": hello_race("Open MPI 4.1 hello with pml=ob1, 4 hosts x 8", Shape(8, 4), "openmpi4", MPIRUN_4,
                            0.6, OB1 | YIELDING),

    "true-16x4": Race("/bin/true, 16 hosts x 4", Shape(4, 16), true, ALL_PEERS, goal=1.0, floor_goal=1.03),
    "wireup-16x16": wire_up_race("PMI-1 wire-up, 16 hosts x 16", Shape(16, 16), 0.9),
    "delay-16x4": replace(wire_up_race("PMI-1 wire-up, 16 hosts x 4, each packet 5 ms on its way",
                                       Shape(4, 16), None), delay_ms=5),
    "abort-16": Gauge("An abort on 16 hosts x 4", Shape(4, 16), abort_over_launch, "of the launch time",
                      goal=0.25, rounds=7),
    "agent-memory": Gauge("An agent's peak memory, 16 hosts x 4", Shape(4, 16), peak_megabytes, "MB", goal=8),
    "agent-cpu": Gauge("An agent's CPU while ranks compute", Shape(4, 16), idle_cpu_percent, "% of a core",
                       goal=0.1),

    "hello-64": replace(hello_race("Open MPI 4.1 hello, 64 hosts x 1", Shape(1, 64), "openmpi4", MPIRUN_4,
                                   None, YIELDING), fewest_rounds=3, seconds=0),
}
