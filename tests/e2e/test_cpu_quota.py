"""Rank counts that come from a host's CPUs stay within its cgroup's quota, as in a Kubernetes pod."""

import json
import os
from pathlib import Path

import pytest

from cluster import wait_until
from programs import RANKRUN, Unavailable

MPIRUN = "rankrun --dialect=openmpi4 --use-hwthread-cpus"


@pytest.fixture
def limit():
    """Words that put a shell below a real cgroup that has 0.9 CPUs, as a container is below its pod's."""
    if len(os.sched_getaffinity(0)) < 2:
        raise Unavailable("a quota of one CPU changes nothing on this machine")
    groups = {controller: path for line in Path("/proc/self/cgroup").read_text().splitlines()
              for _, controllers, path in [line.split(":", 2)] for controller in controllers.split(",")}
    place, file, quota = ((f"cpu{groups['cpu']}", "cpu.cfs_quota_us", "90000") if "cpu" in groups
                          else (f".{groups['']}/..", "cpu.max", "90000 100000"))
    pod = Path("/sys/fs/cgroup", place, f"rankrun-test-{os.getpid()}")
    container = pod / "container"
    try:
        container.mkdir(parents=True)
        (pod / file).write_text(quota)
    except OSError as error:
        raise Unavailable(f"no cgroup with a CPU quota can be made here: {error}") from None
    yield f"echo $$ > {container}/cgroup.procs;"
    wait_until(lambda: not (container / "cgroup.procs").read_text(), "the cgroup to empty")
    container.rmdir()
    pod.rmdir()


@pytest.mark.parametrize("launcher, hosts", [
    (MPIRUN, 1),
    (f"{MPIRUN} --hostfile hosts", 2),
    ("I_MPI_PERHOST=all rankrun --dialect=intel", 1),
])
def test_a_default_rank_count_stays_within_the_quota(limit, mock_hosts, launcher, hosts):
    mock_hosts.write("hosts", "n1\nn2\n")
    assert len(mock_hosts.run(f"{launcher} echo ran").lines) > hosts
    assert len(mock_hosts.run(f"{limit} {launcher} echo ran").lines) == hosts


@pytest.mark.parametrize("launcher", ["rankrun -n 4", f"{MPIRUN} --hostfile hosts -n 4",
                                      f"{MPIRUN} -H n1:4", "rankrun --dialect=intel -ppn 4"])
def test_a_count_that_is_given_is_kept(limit, mock_hosts, launcher):
    mock_hosts.write("hosts", "n1\nn2\n")
    assert mock_hosts.run(f"{limit} {launcher} echo ran").lines == ["ran"] * 4


def test_the_universe_and_a_pools_slots_stay_within_the_quota(limit, mock_hosts):
    universe = "rankrun printenv OMPI_UNIVERSE_SIZE"
    assert int(mock_hosts.run(universe).out) > 1
    assert mock_hosts.run(f"{limit} {universe}").out == "1\n"
    pooled = f"{RANKRUN.with_name('rankctl')} pool -- rankrun -n 2 true"
    mock_hosts.run(pooled)
    assert mock_hosts.run(f"{limit} {pooled}", 125).says("slot")


def test_a_dry_run_shows_the_quota(limit, mock_hosts):
    plan = json.loads(mock_hosts.run(f"{limit} rankrun --dry-run --json --hosts n1 true").out)
    assert plan["hosts"][0]["cpu_quota"] == 1
