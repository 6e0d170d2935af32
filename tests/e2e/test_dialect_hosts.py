"""How mpirun and mpiexec may name hosts: by address, apart from the allocation, and with bindings."""

import os

import pytest

from harness.srun import COMPAT

WHERE = 'echo "$RANKRUN_RANK $(</proc/sys/kernel/hostname)"'


def test_an_allocations_nodes_may_be_given_by_address(shared_slurm):
    site = shared_slurm
    site.script(WHERE)
    site.script(f"""
        set -e
        read -r n1 _ < <(getent ahostsv4 n1); read -r n2 _ < <(getent ahostsv4 n2)
        printf '%s\\n' $n2 $n1 >hosts
        {COMPAT}/mpirun -H $n2 ./app >open_mpi
        {COMPAT}/mpiexec -f hosts ./app >hydra
        rankrun --hosts $n2:1,$n1:1 ./app >native
        ! rankrun --hosts 192.0.2.1 ./app
    """, "job")
    assert site.run("salloc -Q -w n1,n2 ./job").says("192.0.2.1 is not in this job's allocation")
    assert site.read("open_mpi") == "0 n2\n"
    for name in ("hydra", "native"):
        assert sorted(site.read(name).splitlines()) == ["0 n2", "1 n1"]


def test_open_mpi_may_be_told_to_ignore_the_allocation(shared_slurm):
    site = shared_slurm
    site.script(WHERE)
    site.script(f"""
        set -e
        mpirun="{COMPAT}/mpirun --mca ras ^slurm --bind-to none"
        $mpirun -np 1 ./app >unlisted
        $mpirun -H n1:2 ./app >listed
        $mpirun --mca plm ^slurm -H n2 ./app >by_ssh
    """, "job")
    site.run("salloc -Q -w n1 -n1 ./job")
    assert site.read("unlisted") == "0 head\n"
    assert sorted(site.read("listed").splitlines()) == ["0 n1", "1 n1"]
    assert site.read("by_ssh") == "0 n2\n"


@pytest.mark.skipif(len(os.sched_getaffinity(0)) < 2, reason="needs two CPUs")
def test_a_host_of_hydras_file_has_its_own_binding(head):
    first, second = sorted(os.sched_getaffinity(0))[:2]
    head.script('echo "$RANKRUN_RANK $(grep Cpus_allowed_list /proc/self/status | cut -f2)"')
    head.write("hosts", f"n1:2 binding=user:{second},{first}\nn2\n")
    line = f"{COMPAT}/mpiexec -f hosts -bind-to user:{first} ./app"
    assert head.run(line).lines == [f"0 {second}", f"1 {first}", f"2 {first}"]
    head.write("hosts", "n1 binding=cores\n")
    assert head.run(line, 125).says("binding= of n1", "'cores'")
