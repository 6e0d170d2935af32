"""Spawns keep to the hosts that the launch was given, and logins take turns."""

import pytest

from harness.batch import BatchJob
from programs import RANKRUN
from schedulers import StandInJob

POOL = f"{RANKRUN.with_name('rankctl')} pool"
# ./spawn COUNT PROGRAM [HOST]: rank 0 spawns over PMI-1, after it has run $FIRST. A refusal gives status 9.
SPAWN = """
    ask() { printf '%s\\n' "$@" >&"$PMI_FD"; read -r answer <&"$PMI_FD"; [[ $answer == *rc=0* ]] || exit 9; }
    ask 'cmd=init pmi_version=1 pmi_subversion=1'
    if ((rank == 0)); then
        eval "$FIRST"
        [[ -z $3 ]] || info=(info_num=1 info_key_0=host "info_val_0=$3")
        ask mcmd=spawn "nprocs=$1" "execname=$2" totspawns=1 spawnssofar=1 "${info[@]}" endcmd
    fi
    ask cmd=finalize
"""


@pytest.fixture
def shell(mock_hosts):
    mock_hosts.script(SPAWN, "spawn")
    return mock_hosts


def enter_job(head, scheduler):
    job = StandInJob(scheduler, {"n1": 1, "n2": 1, "n3": 1}, head.directory.parent / "job", head.environment)
    head.environment = job.environment
    head.script(SPAWN, "spawn")


# --- Hosts that are ruled out --------------------------------------------------------------------


@pytest.mark.parametrize("launch", [
    "rankrun --dialect mpirun --nolocal -H localhost:4,n1:2,n2:1",
    "rankrun --dialect mpiexec -nolocal -hosts localhost:4,n1:2,n2:1",
    f"{POOL} --hosts localhost:4,n1:2,n2:1 -- rankrun --dialect mpirun --nolocal",
    f"{POOL} --hosts localhost:4,n1:2,n2:1 -- rankrun --hosts n1:2,n2:1"],
    ids=["mpirun", "mpiexec", "pool", "list_in_pool"])
def test_children_keep_off_the_launch_host_if_their_parent_must(shell, launch):
    result = shell.run(f"FIRST='echo $OMPI_UNIVERSE_SIZE' {launch} -n 1 ./spawn 2 hostname")
    assert result.lines == ["3", "n1", "n2"]


@pytest.mark.parametrize("options, host", [
    ("-H n1:1 -n 1 ./spawn 1 hostname : -H n2:1,n3:1 -n 1 true", "n3"),
    ("--hostfile all -H n1:1 -n 1 ./spawn 1 hostname : -H n2:2 -n 1 true", "n2"),
    ("-H n1:1 -n 1 ./spawn 1 hostname : --hostfile all -n 1 true", "n4"),
    ("--hostfile all -H n3 -n 1 ./spawn 1 hostname", "n3"),
    ("--rankfile ranks -n 1 ./spawn 1 hostname", "n2")],
    ids=["own_lists", "unused_file", "used_file", "filtered_file", "rank_file"])
def test_children_keep_to_the_lists_of_the_programs(shell, options, host):
    shell.write("all", "n4 slots=4\nn3 slots=1\n")
    shell.write("ranks", "rank 0=n2 slot=0\n")
    assert shell.run(f"rankrun --dialect mpirun {options}").lines == [host]


@pytest.mark.parametrize("pool", ["", f"{POOL} --hosts localhost:2,n1:2 --"], ids=["alone", "pool"])
def test_a_spawn_cannot_name_a_host_that_is_ruled_out(shell, pool):
    result = shell.run(f"{pool} rankrun --dialect mpirun --nolocal -H localhost:2,n1:2 -n 1"
                       " ./spawn 1 hostname localhost", status=9)
    assert result.says("cannot spawn: localhost is not among the job's hosts, n1") and not result.out


# --- Files are read once -------------------------------------------------------------------------


def test_a_spawn_does_not_need_the_host_file(shell):
    shell.write("hosts", "n1:1\nn2:1\n")
    assert shell.run("FIRST='rm hosts' rankrun --hostfile hosts -n 1 ./spawn 1 hostname").lines == ["n2"]


@pytest.mark.parametrize("scheduler, variable", [("lsf", "LSB_DJOB_RANKFILE"), ("openpbs", "PBS_NODEFILE")])
def test_a_spawn_does_not_need_the_schedulers_file(head, scheduler, variable):
    enter_job(head, scheduler)
    result = head.run(f"cp ${variable} own; export {variable}=$PWD/own FIRST='rm own';"
                      " rankrun -n 1 ./spawn 2 hostname", host="n1")
    assert result.lines == ["n2", "n3"]


# --- The variables of each node ------------------------------------------------------------------


@pytest.mark.parametrize("scheduler", ["lsf", "pbspro"])
def test_children_of_a_job_on_the_launch_host_get_their_own_hosts_gpus(head, scheduler):
    enter_job(head, scheduler)
    head.script("echo $(hostname) $CUDA_VISIBLE_DEVICES")
    assert head.run("rankrun -n 1 ./spawn 2 ./app", host="n1").lines == ["n2 1", "n3 2"]


@pytest.mark.release_only
def test_under_grid_engine_children_get_their_own_hosts_variables_and_cpu_count(grid_engine):
    grid_engine.script(SPAWN, "spawn")
    grid_engine.write("cpus.toml", '[[rule]]\ncompute = { CPUS = "job.node_cpus" }\n')
    grid_engine.script('echo "$CPUS ${SGE_JOB_SPOOL_DIR/*nodes\\/$(hostname)\\/*/its own spool}"')
    job = BatchJob(grid_engine, "qsub -terse -cwd -v PATH,HOME -j y -o job.out -sync y -pe mpi 4",
                   "rankrun --policy cpus.toml -n 2 ./spawn 2 ./app")
    assert job.out.splitlines() == ["2 its own spool"] * 2


# --- Logins --------------------------------------------------------------------------------------


def test_at_most_128_logins_are_under_way(shell):
    shell.script("exec sleep infinity", "stall")
    result = shell.run("rankrun -v --ssh ./stall --fanout 200 --start-timeout 1 --hosts n[1-130] true",
                       status=125)
    assert result.err.count("running ./stall") == 128
    assert result.says("cannot start on n[1-128]: stall started no agent",
                       "cannot start on n[129-130]: stall was not run, because 128 other logins")


@pytest.mark.release_only
def test_logins_that_wait_get_their_turn(shell):
    result = shell.run(f"{POOL} --hosts n[1-130] -- rankrun --hosts n[128-130] hostname")
    assert result.lines == ["n128", "n129", "n130"]
