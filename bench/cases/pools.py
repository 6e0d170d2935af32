"""Jobs on the standing agents of "rankctl pool"."""

import contextlib
import statistics
import subprocess
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from pathlib import Path

from cluster import Cluster, Process, wait_until
from programs import MPI_BUILDS, RANKRUN, program

from ..batch_race import BatchRace
from ..gauges import JobFailed
from ..launchers import BASE_ENVIRONMENT, MPIRUN_5, OURS, SRUN, Shape, bare
from ..outcome import Outcome
from ..race import HostStopwatch, Stopwatch
from ..stopwatch import Request, Timing
from .launch import true

RANKCTL = str(RANKRUN.with_name("rankctl"))
SCRIPT_HOST = "n1"
"""Where Slurm runs a batch script, and so where the servers that its commands use must be."""
AT_ONCE = 4
LIMIT_SECONDS = 120
ALL_HERE = replace(bare(), options=lambda shape: [str(shape.ranks)])
"""The floor of a job whose hosts need no login."""


@contextlib.contextmanager
def _server(cluster: Cluster, host: str, command: list[str],
            environment: Mapping[str, str]) -> Iterator[str]:
    """Runs `command` for the length of the block, which gets its first line."""
    with subprocess.Popen(cluster.command(host, command, cluster.folder), text=True,
                          env={**BASE_ENVIRONMENT, **environment}, stdin=subprocess.PIPE,
                          stdout=subprocess.PIPE) as process:
        assert process.stdout
        try:
            if not (line := process.stdout.readline()):
                raise JobFailed(f"did not start: {' '.join(command)}")
            yield line.strip()
        finally:
            process.terminate()


@contextlib.contextmanager
def _pool(cluster: Cluster, host: str, shape: Shape) -> Iterator[dict[str, str]]:
    """The variable that puts a rankrun under a new pool."""
    command = [RANKCTL, "pool", *shape.host_options("--hosts"), "--",
               "sh", "-c", "echo $RANKRUN_POOL; exec cat"]
    with _server(cluster, host, command, {}) as name:
        yield {"RANKRUN_POOL": name}


def _run_many(watch: Stopwatch, count: int, job: list[str], environment: Mapping[str, str],
              limit_seconds: float = LIMIT_SECONDS) -> float:
    """Jobs a second."""
    script = f'seq {count} | xargs -P {AT_ONCE} -I NUMBER "$@"'
    timing = watch.measure(Request(["/bin/sh", "-c", script, "sh", *job],
                                   {**BASE_ENVIRONMENT, **environment}, limit_seconds, reader=""))
    if timing.status != 0:
        raise JobFailed(f"{job[0]}: status {timing.status}: {timing.err[:200]!r}")
    return count / timing.seconds


@dataclass(frozen=True)
class _UnderPool:
    watch: Stopwatch
    variables: dict[str, str]

    def measure(self, request: Request) -> Timing:
        return self.watch.measure(replace(request, environment=request.environment | self.variables))


class PoolRace(BatchRace):
    """The pool's links are ssh's, so that it is not itself a step for srun to compete with."""

    @contextlib.contextmanager
    def stopwatch(self, cluster: Cluster) -> Iterator[Stopwatch]:
        with super().stopwatch(cluster) as watch, _pool(cluster, SCRIPT_HOST, self.shape) as variables:
            yield _UnderPool(watch, variables)


class Throughput(PoolRace):
    """One-rank jobs a second. Each launcher runs enough of them for about a second."""

    def run(self, cluster: Cluster, rounds: int | None) -> Outcome:
        prte, prun = (str(MPI_BUILDS["openmpi5"].launcher.with_name(name)) for name in ("prte", "prun"))
        MPI_BUILDS["openmpi5"].require()
        as_root = {**MPIRUN_5.environment, "PRTE_ALLOW_RUN_AS_ROOT": "1",
                   "PRTE_ALLOW_RUN_AS_ROOT_CONFIRM": "1"}
        address = cluster.folder / "prte-address"
        # prte complains on stderr about each job that ends before its input has been passed on.
        daemons = ["sh", "-c", 'exec "$@" 2>/dev/null', "sh", prte, "--report-uri", str(address),
                   *self.shape.host_options("--host")]
        entrants = {"rankrun": (500, [OURS.path(), "-n", "1"]),
                    "srun": (24, [SRUN.path(), "--exact", "-N1", "-n1"]),
                    "prun": (48, [prun, "--dvm-uri", f"file:{address}", "--bind-to", "none", "-n", "1"])}
        rates: dict[str, list[float]] = {name: [] for name in entrants}
        try:
            with self.stopwatch(cluster) as watch, _server(cluster, SCRIPT_HOST, daemons, as_root):
                for _ in range(rounds or self.fewest_rounds):
                    for name, (count, launcher) in entrants.items():
                        try:
                            rates[name].append(_run_many(watch, count, launcher + self.job(), as_root, 10))
                        except JobFailed:
                            if name != "prun":  # which sometimes hangs, and then only loses the round
                                raise
        except JobFailed as error:
            return Outcome("a launcher failed", passed=False, details=(str(error),))
        ours, srun, prun_rate = (statistics.median(values or [0]) for values in rates.values())
        of_prun = f"{ours / prun_rate:.1f} times prun" if prun_rate else "and prun finished no round"
        return Outcome(f"{ours:.0f} jobs/s, {ours / srun:.1f} times srun, {of_prun}",
                       "10 times srun, and ahead of prun", ours >= 10 * srun and ours > prun_rate,
                       tuple(f"{name:14}{statistics.median(values):9.1f} jobs/s  ({min(values):.1f} to "
                             f"{max(values):.1f})" for name, values in rates.items() if values))


class _SparingStopwatch(HostStopwatch):
    """Leaves the pool running between commands."""

    def _leftovers(self) -> list[Process]:
        return []


@dataclass(frozen=True)
class Endurance:
    """What the pool and its agents hold after many jobs, against what they held after the first tenth."""

    title: str
    shape: Shape
    plain_jobs: int = 9500
    pmix_jobs: int = 500
    most_growth_kilobytes: int = 512

    @property
    def hosts(self) -> int:
        return self.shape.remote_hosts

    def run(self, cluster: Cluster, rounds: int | None) -> Outcome:
        try:
            with contextlib.closing(_SparingStopwatch(cluster)) as watch, \
                    _pool(cluster, cluster.launch_host, self.shape) as pool:
                # A busy link gains one descriptor, once, when it leaves ssh.
                _run_many(watch, 1, [OURS.path(), program("line_writer"), "200000", "80"], pool)
                before, after = (self._hold_after(tenths, cluster, watch, pool) for tenths in (1, 9))
        except (JobFailed, TimeoutError) as error:
            return Outcome("rankrun failed", passed=False, details=(str(error),))
        kilobytes, descriptors = (max(after[name][i] - before[name][i] for name in before) for i in (0, 1))
        return Outcome(f"{kilobytes:+} kB, {descriptors:+} descriptors",
                       f"under {self.most_growth_kilobytes} kB, and none",
                       kilobytes < self.most_growth_kilobytes and descriptors <= 0,
                       tuple(f"{name:14}{before[name][0]} to {after[name][0]} kB, "
                             f"{before[name][1]} to {after[name][1]} descriptors" for name in before))

    def _hold_after(self, tenths: int, cluster: Cluster, watch: Stopwatch,
                    pool: Mapping[str, str]) -> dict[str, tuple[int, int]]:
        """Each process's own resident kilobytes, and its descriptors."""
        _run_many(watch, self.plain_jobs * tenths // 10, [OURS.path(), "-n", "1", *true()], pool)
        _run_many(watch, self.pmix_jobs * tenths // 10, [OURS.path(), program("pmix_client")], pool)
        wait_until(lambda: not cluster.litter(), "the jobs' temporary files to go")
        wait_until(lambda: not any(process.is_pmix_server for process in cluster.ps()), "their servers to go")
        return {process.host: (int(process.proc_file("status").partition("RssAnon:")[2].split()[0]),
                               len(list(Path(f"/proc/{process.pid}/fd").iterdir())))
                for process in cluster.ps() if process.is_agent or process.name == "rankctl"}


CASES = {
    "pool-16x4": PoolRace("/bin/true in a pool, 16 hosts x 4, against an srun step", Shape(4, 16), true,
                          [SRUN], goal=0.1, floor=ALL_HERE, limit_seconds=8),
    "pool-rate": Throughput(f"One-rank jobs, {AT_ONCE} at once on 2 hosts x 4", Shape(4, 2), true, [],
                            goal=None, fewest_rounds=3),
    "pool-flat": Endurance("Growth over 10,000 jobs, 500 of them PMIx", Shape(2, 2)),
}
