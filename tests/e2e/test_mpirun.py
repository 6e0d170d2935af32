"""What Open MPI's mpirun does on real hosts. tests/unit/cli/open_mpi_test.cc has its options one by one."""

import json

import pytest

from programs import MPI_BUILDS, RANKRUN

MPIRUN = "rankrun --dialect=openmpi4"
WHERE = 'echo "$OMPI_COMM_WORLD_RANK $(</proc/sys/kernel/hostname)"'
# ./spawn KEY VALUE: spawns two of `hostname` over PMI-1, with one key. A refusal gives status 9.
SPAWN = """
    ask() { printf '%s\\n' "$@" >&"$PMI_FD"; read -r answer <&"$PMI_FD"; [[ $answer == *rc=0* ]] || exit 9; }
    ask 'cmd=init pmi_version=1 pmi_subversion=1'
    ask mcmd=spawn nprocs=2 execname=hostname totspawns=1 spawnssofar=1 info_num=1 "info_key_0=$1" \\
        "info_val_0=$2" endcmd
    ask cmd=finalize
"""


@pytest.fixture
def shell(head):
    head.script(WHERE)
    head.script(SPAWN, "spawn")
    head.environment["HOME"] = str(head.directory)
    return head


def test_the_default_host_file_comes_from_a_variable_or_the_users_parameters(shell):
    shell.write("hosts", "n1 slots=0\nn2 slots=1\n")
    result = shell.run("PRTE_MCA_prte_default_hostfile=hosts rankrun --dialect=openmpi5 ./app")
    assert result.lines == ["0 n2"]
    shell.run("mkdir .openmpi; echo 'orte_default_hostfile = hosts' >.openmpi/mca-params.conf")
    assert shell.run(f"{MPIRUN} ./app").lines == ["0 n2"]


def test_a_variable_that_cannot_be_obeyed_gets_a_warning(local):
    result = local.run(f"OMPI_MCA_orte_xterm=1 {MPIRUN} -n 1 echo ran")
    assert result.lines == ["ran"] and result.says("warning", "OMPI_MCA_orte_xterm")


def test_each_host_has_slots_for_its_own_cores(shell):
    for host, cores in (("n1", 3), ("n2", 1)):
        shell.machine.set_login_script(host, f"export HWLOC_SYNTHETIC='core:{cores} pu:2'")
    shell.write("hosts", "n1\nn2\n")
    result = shell.run(f"{MPIRUN} --hostfile hosts --bind-to none ./app")
    assert result.lines == ["0 n1", "1 n1", "2 n1", "3 n2"]


def test_ranks_can_be_bound_to_a_small_cache(local):
    machine = "HWLOC_SYNTHETIC='package:1 l2:2 core:2 pu:1'"
    options = "--dry-run --json --map-by ppr:1:l2cache --bind-to l2cache"
    plan = json.loads(local.run(f"{machine} {MPIRUN} {options} true").out)
    assert [rank["cpus"] for rank in plan["ranks"]] == [[0, 1], [2, 3]]


@pytest.mark.release_only
def test_a_mention_is_one_slot_in_a_slurm_job(shared_slurm):
    shared_slurm.script(WHERE)
    result = shared_slurm.run(f"salloc -Q -N2 --ntasks-per-node=2 {MPIRUN} -H n1,n2 -np 2 ./app")
    assert result.lines == ["0 n1", "1 n2"]


def test_in_version_5_a_later_program_starts_at_the_launch_host(shell):
    result = shell.run("rankrun --dialect=openmpi5 -H n2,n1,head -np 1 ./app : -np 1 ./app")
    assert result.lines == ["0 n2", "1 head"]


def test_output_goes_to_files_and_to_the_terminal(local):
    assert local.run(f"{MPIRUN} -n 10 --output-filename out echo hello").lines == ["hello"] * 10
    assert local.read("out/1/rank.07/stdout") == "hello\n"


@pytest.mark.parametrize("command", ['exec ssh -n "$@"', 'sleep 0.5 </dev/null | ssh "$@"'])
def test_a_remote_shell_may_pass_no_stdin(shell, command):
    shell.script(command, "exec")
    line = f"echo deck | {MPIRUN} --mca plm_rsh_agent $PWD/exec -H n1,n2 sh -c 'hostname; cat'"
    assert shell.run(line).lines == ["deck", "n1", "n2"]


def test_a_hosts_port_reaches_ssh(shell):
    shell.write("hosts", "n1 slots=1 port=22\n")
    assert shell.run(f"{MPIRUN} --hostfile hosts ./app").lines == ["0 n1"]
    shell.write("hosts", "n1 slots=1 port=23\n")
    assert shell.run(f"{MPIRUN} --hostfile hosts ./app", 125).says("port 23")


@pytest.mark.parametrize("launch, key", [
    ("rankrun", "add-hostfile more"),
    ("rankrun --hosts n1:4", "add-host n2:1,n3:1"),
    ("rankrun --hosts n1:4,n2,n3", "hostfile more")])
def test_a_spawn_names_or_adds_hosts(shell, launch, key):
    shell.write("more", "n2 slots=1\nn3 slots=1\n")
    assert shell.run(f"{launch} -n 1 ./spawn {key}").lines == ["n2", "n3"]


def test_a_spawn_is_refused_if_its_file_is_missing_or_its_pool_lacks_the_host(shell):
    assert shell.run("rankrun -n 1 ./spawn add-hostfile missing", 9).says("cannot spawn", "missing")
    pool = f"{RANKRUN.with_name('rankctl')} pool --hosts n1:3 --"
    assert shell.run(f"{pool} rankrun -n 1 ./spawn add-host n2", 9).says("cannot spawn", "n2")


@pytest.mark.release_only
@pytest.mark.parametrize("name", ["openmpi4", "openmpi5"])
def test_open_mpi_spawns_onto_an_added_host(shell, name):
    shell.load(MPI_BUILDS[name])
    shell.write("more", "n3 slots=1\n")
    probe = MPI_BUILDS[name].dynamic_probe()
    result = shell.run(f"{MPIRUN} -H n1:2 -n 1 {probe} spawn 1 add-hostfile=more {probe} child")
    assert "child 0 of program 0 on n3" in result.out
