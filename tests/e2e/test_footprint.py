"""rankrun's own memory and CPU. bench/ reports the figures, and everything about speed."""

import signal
import time

import pytest

pytestmark = pytest.mark.release_only


def start_idle_job(site, ranks):
    job = site.start(f"rankrun -n {ranks} signal_reporter")
    job.wait_for("ready", ranks)
    return job, [process for process in site.processes() if process.is_launcher]


@pytest.mark.parametrize("ranks, megabytes", [(4, 8), (1024, 32)])
def test_peak_memory_on_each_host(site, ranks, megabytes):
    job, own_processes = start_idle_job(site, ranks)
    for host in {process.host for process in own_processes} | set(site.layout(ranks)):
        peaks = [process.peak_megabytes() for process in own_processes if process.host == host]
        assert 0 < sum(peaks) < megabytes
    job.send(signal.SIGTERM)
    job.finish(143)


def test_no_cpu_is_used_while_ranks_compute(site):
    job, own_processes = start_idle_job(site, 4)
    assert own_processes
    before = sum(process.cpu_seconds() for process in own_processes)
    time.sleep(1)
    assert sum(process.cpu_seconds() for process in own_processes) - before < 0.02
    job.send(signal.SIGTERM)
    job.finish(143)
