"""Spawn, names, connect and MPI Sessions, with real MPI libraries. docs/dynamic.md has the table."""

import json
import os
import signal

import pytest

from cluster import wait_until
from programs import DEPS, MPI_BUILDS, RANKRUN, SOURCES, Unavailable

slow = pytest.mark.release_only
NEWER_PMIX = DEPS / "openmpi5/lib/libpmix.so.2"
SPAWNERS = [name for name in MPI_BUILDS if name != "mpich4"]  # Debian's MPICH cannot open a port.
both_families = pytest.mark.parametrize("name", ["openmpi4", "mpich5"])
# ./spawn COUNT PROGRAM: rank 0 spawns over PMI-1, and every rank then runs PROGRAM itself.
SPAWN = """
    ask() { printf '%s\\n' "$@" >&"$PMI_FD"; read -r answer <&"$PMI_FD"; [[ $answer == *rc=0* ]] || exit 9; }
    ask 'cmd=init pmi_version=1 pmi_subversion=1'
    ((rank == 0)) && ask mcmd=spawn "nprocs=$1" "execname=$2" totspawns=1 spawnssofar=1 endcmd
    ask cmd=finalize
    exec "$2"
"""


def load(site, name):
    """Puts the build's dynamic_probe in the directory, as ./probe."""
    site.load(MPI_BUILDS[name])
    (site.directory / "probe").symlink_to(MPI_BUILDS[name].dynamic_probe())


def reports(result):
    """Without what the libraries print."""
    starts = ("child ", "spawned ", "refused", "found ", "accepted ", "connected ", "member ", "universe ")
    return [line for line in result.lines if line.startswith(starts)]


def three_slots(name):
    """Across hosts, MPICH 4.0 often hangs in MPI_Finalize, under Hydra too."""
    return "head:3" if name == "mpich4" else "n1:2,n2:1"


def children(*hosts):
    return [f"child {rank} of program 0 on {host} in work:" for rank, host in enumerate(hosts)]


# --- Spawn ---------------------------------------------------------------------------------------


@pytest.mark.parametrize("name", [name if name == "openmpi4" else pytest.param(name, marks=slow)
                                  for name in SPAWNERS])
def test_children_on_one_host_reach_their_parent_and_keep_their_arguments(local, name):
    load(local, name)
    result = local.run("rankrun -n 1 ./probe spawn 2 ./probe child 'a  b' '$c;'")
    assert reports(result) == [f"{child} [a  b] [$c;]" for child in children("head", "head")] + ["spawned 2"]


@slow
@pytest.mark.parametrize("name", SPAWNERS)
def test_spawn_multiple_follows_its_keys_onto_a_host_that_the_parents_do_not_use(head, name):
    load(head, name)
    (head.directory / "sub").mkdir()
    # Open MPI keeps the path key from every launcher.
    program = "$PWD/probe" if name.startswith("openmpi") else "path=$PWD probe"
    result = head.run(f"rankrun --hosts n1:1,n2:2,n3:1 -n 2 -- ./probe spawn 1 host=n3 wdir=sub"
                      f" {program} child x : 1 ./probe child y")
    assert reports(result) == ["child 0 of program 0 on n3 in sub: [x]",
                               "child 1 of program 1 on n2 in work: [y]", "spawned 2", "spawned 2"]


@slow
@both_families
def test_under_slurm_children_take_the_free_slots_and_no_more(shared_slurm, name):
    load(shared_slurm, name)
    result = shared_slurm.run("salloc -Q -N3 rankrun -n 1 ./probe spawn 3 ./probe child then 2 ./probe child")
    assert reports(result) == [*children("n2", "n3"), "refused", "spawned 2"]
    assert result.says("cannot spawn", "too few slots free (2)", "--oversubscribe")


@pytest.mark.parametrize("pooled", [False, True], ids=["alone", "in_a_pool"])
def test_children_are_bound_like_their_parent_to_other_cpus(local, pooled):
    cpus = os.sched_getaffinity(0)
    if len(cpus) < 2:
        raise Unavailable("separate CPUs need two")
    local.script(SPAWN, "spawn")
    local.script("awk '/Cpus_allowed_list/ { print $2 }' /proc/self/status")
    pool = f"{RANKRUN.with_name('rankctl')} pool --" if pooled else ""
    result = local.run(f"{pool} rankrun -n 1 --bind thread --report-bindings ./spawn 1 ./app")
    assert len({int(line) for line in result.lines} & cpus) == 2
    assert result.err.count(": bound to CPUs") == 2


@pytest.mark.parametrize("option, hosts", [("", ["n1", "n1", "n1"]), ("--map cyclic", ["n1", "n2", "n3"])])
def test_children_are_dealt_over_the_hosts_if_their_parent_was(head, option, hosts):
    head.script(SPAWN, "spawn")
    assert head.run(f"rankrun --hosts n[1-3]:3 -n 1 {option} ./spawn 2 hostname").lines == hosts


def test_slurms_pmi2_client_spawns(site):
    assert site.run("rankrun -n 1 pmi2_client spawn").lines == [
        "child 0 of program 0 in /work: [a b] port p", "child 1 of program 0 in /work: [a b] port p",
        "child 2 of program 1 in /: [c] port p", "spawned job 1"]


@slow
def test_mvapich_spawns_and_publishes_over_pmi2(head):
    load(head, "mvapich")
    head.environment["MPIR_CVAR_PMI_VERSION"] = "2"
    result = head.run("rankrun --hosts n1:1,n2:2 -n 1 --report report -- ./probe spawn 1 ./missing"
                      " then 1 ./probe names : 1 ./probe names")
    assert reports(result) == ["found a-port, which is gone"] * 2 + ["refused", "spawned 2"]
    assert json.loads(head.read("report"))["protocol"] == "PMI-2"


@slow
def test_a_child_may_spawn(head):
    load(head, "openmpi4")
    result = head.run("rankrun --hosts n1:1,n2:1,n3:1 -n 1 ./probe spawn 1 ./probe spawn 1 ./probe child")
    assert reports(result) == [*children("n3"), "spawned 1", "spawned 1"]


@slow
@both_families
def test_a_spawn_that_cannot_be_met_is_an_error_to_its_caller_who_may_try_again(head, name):
    load(head, name)
    attempts = ["./missing", "host=n4 ./probe", "wdir=/nowhere $PWD/probe", "host=unknown ./probe",
                "./probe child"]
    result = head.run("rankrun --hosts n1:2,unknown:1 -n 1 ./probe spawn 1 " + " then 1 ".join(attempts))
    assert reports(result) == [*children("n1"), *["refused"] * 4, "spawned 1"]
    assert result.says("missing", "n4 is not among the job's hosts", "/nowhere", "unknown")


@slow
def test_a_library_without_ports_refuses_to_spawn(local):
    load(local, "mpich4")
    assert reports(local.run("rankrun -n 1 ./probe spawn 1 ./probe child")) == ["refused"]


@slow
@both_families
@pytest.mark.parametrize("child, status, fact", [
    ("./probe abort 0 7", 7, "abort"),
    ("./probe crash 0", 128 + signal.SIGSEGV, "SIGSEGV"),
    ("./probe exit 0 0", 1, "without finalizing"),
    ("/bin/true", 1, "without calling MPI_Init"),
])
def test_a_childs_end_decides_the_status(head, name, child, status, fact):
    load(head, name)
    result = head.run(f"rankrun --hosts n1:1,n2:1 -n 1 ./probe spawn 1 {child}", status)
    assert result.says("spawned job", fact)
    assert ("last words" in result.out) == child.startswith("./probe")


@slow
def test_keep_going_does_not_wait_for_a_child_that_failed_before_init(local):
    load(local, "openmpi4")
    local.script("exit 5")
    result = local.run("rankrun --keep-going -n 1 ./probe spawn 1 ./app", 5)
    assert result.says("exited with status 5", "without calling MPI_Init")


@slow
def test_a_signal_gives_up_a_spawn_whose_host_is_still_starting(head):
    load(head, "openmpi4")
    head.script("touch dialled; exec sleep infinity", name="ssh")
    job = head.start('env PATH="$PWD:$PATH" rankrun --hosts head:1,n1:1 -n 1 ./probe spawn 1 ./probe child')
    wait_until((head.directory / "dialled").exists, "the spawn's ssh")
    job.send(signal.SIGTERM)
    result = job.finish(128 + signal.SIGTERM)
    assert result.says("a spawn was given up", "still starting on n1")
    assert result.err.count("ended by signal") == 1


@slow
@pytest.mark.parametrize("ending, status", [(signal.SIGTERM, 128 + signal.SIGTERM),
                                            (signal.SIGKILL, -signal.SIGKILL)])
def test_children_are_listed_and_end_with_rankrun(head, ending, status):
    load(head, "openmpi4")
    job = head.start("rankrun --hosts n1:1,n2:2 -n 1 ./probe spawn 2 ./probe hang")
    job.wait_for("ready", 2)
    listed = json.loads(head.run(f"{RANKRUN.with_name('rankctl')} ps --json").out)["jobs"]
    parent, child = sorted(listed, key=lambda entry: entry["job"])
    assert (child["job"], child["parent"], child["size"]) == (parent["job"] + "-1", parent["job"], 2)
    job.send(ending)
    job.finish(status)


@slow
def test_the_universe_is_the_slots_of_the_hosts(head):
    load(head, "openmpi4")
    assert reports(head.run("rankrun --hosts n1:2,n2:3 -n 1 ./probe universe")) == ["universe 5"]
    assert reports(head.run("rankrun -n 1 ./probe universe")) == [f"universe {len(os.sched_getaffinity(0))}"]


@slow
def test_the_universe_is_never_smaller_than_the_job(head):
    load(head, "mpich4")
    assert reports(head.run("rankrun --hosts head:3 -n 1 ./probe universe")) == ["universe 3"]
    result = head.run("rankrun --hosts head:1 --oversubscribe -n 2 ./probe universe")
    assert reports(result) == ["universe 2"] * 2


@slow
@pytest.mark.parametrize("hosts", ["", "--hosts n1:2,n2:1"])
def test_mpi4pys_pool_executor_runs(head, hosts):
    pytest.importorskip("mpi4py")
    head.load(MPI_BUILDS["openmpi4"])
    assert head.run(f"rankrun {hosts} -n 1 /usr/bin/python3 {SOURCES}/mpi4py_pool.py").out == "1 2 4 8 16\n"


# --- Names, connect and accept -------------------------------------------------------------------


@slow
@pytest.mark.parametrize("name", MPI_BUILDS)
def test_a_name_is_found_on_every_host_while_it_is_published(head, name):
    load(head, name)
    result = head.run(f"rankrun --hosts {three_slots(name)} ./probe names")
    assert reports(result) == ["found a-port, which is gone"] * 3


@slow
@pytest.mark.parametrize("name", SPAWNERS)
def test_two_jobs_connect_by_name(head, name):
    load(head, name)
    head.environment["MPIR_CVAR_CH4_NETMOD"] = "ofi"  # A port of UCX is too long for MPI_Open_port.
    result = head.run("rankrun --hosts n1:1,n2:1,n3:1 -n 1 ./probe spawn 1 ./probe serve then 1 ./probe join")
    assert reports(result) == ["accepted 1", "connected to 1", "spawned 1", "spawned 1"]


@slow
@pytest.mark.parametrize("name", SPAWNERS)
def test_two_jobs_of_a_pool_connect_by_name(head, name):
    load(head, name)
    head.environment["MPIR_CVAR_CH4_NETMOD"] = "ofi"
    head.script("rankrun --hosts n2:1,n3:1 ./probe join & rankrun --hosts n1:1,n2:1 ./probe serve && wait $!")
    result = head.run(f"{RANKRUN.with_name('rankctl')} pool --hosts n1:1,n2:2,n3:1 -- ./app")
    assert reports(result) == ["accepted 2"] * 2 + ["connected to 2"] * 2


def test_slurms_pmi2_client_finds_a_name_while_it_is_published(site):
    assert site.run("rankrun -n 2 pmi2_client names").lines == ["found the harbour"] * 2


@slow
def test_a_lookup_that_ran_out_of_time_does_not_use_up_a_later_name(head):
    assert head.run("rankrun --hosts n1 pmix_client late").out == "found harbour\n"


def test_two_parts_of_a_job_connect(site):
    load(site, "openmpi4")
    assert reports(site.run("rankrun -n 3 ./probe meet")) == ["accepted 1", "accepted 1", "connected to 2"]


# --- Sessions ------------------------------------------------------------------------------------


@slow
@pytest.mark.parametrize("name, group, size", [("mpich4", "", 3), ("mpich5", "", 3), ("mvapich", "", 3),
                                               ("impi", "", 3), ("impi", "0 2", 2)])
def test_a_session_of_the_mpich_family_makes_a_communicator(head, name, group, size):
    load(head, name)
    result = head.run(f"rankrun --hosts {three_slots(name)} ./probe session {group}")
    assert reports(result) == [f"member {rank} of {size}" for rank in range(size)]


@slow
@pytest.mark.parametrize("name", ["mpich4", "mvapich"])
def test_an_older_mpich_stops_by_itself_at_a_communicator_of_some_ranks(local, name):
    load(local, name)
    assert "is_self_group" in local.run("rankrun -n 3 ./probe session 0 2", 1).err


@slow
def test_mpich5_makes_a_communicator_of_some_ranks_if_the_others_make_one_too(head):
    load(head, "mpich5")
    result = head.run("rankrun --hosts n1:1,n2:2 -n 2 ./probe session 0 1 : -n 1 ./probe session 2")
    assert reports(result) == ["member 0 of 1", "member 0 of 2", "member 1 of 2"]


@slow
@pytest.mark.parametrize("hosts", ["n1:2", "n1:1,n2:1"])
def test_mpich5_fails_with_the_reason_if_a_rank_makes_no_communicator(head, hosts):
    load(head, "mpich5")
    result = head.run(f"rankrun --hosts {hosts} ./probe session 0", 125)
    assert result.says("rank 0 on n1", "rank 1 has made none", "HAVE_PMI_BARRIER_GROUP")


@slow
@pytest.mark.parametrize("hosts, group", [("head:2", ""), ("n1:2,n2:1", "0 2")])
def test_a_session_of_open_mpi_works_with_a_newer_libpmix(head, hosts, group):
    load(head, "openmpi5")
    result = head.run(f"RANKRUN_PMIX_LIBRARY={NEWER_PMIX} rankrun --hosts {hosts} ./probe session {group}")
    assert reports(result) == ["member 0 of 2", "member 1 of 2"]


@slow
def test_a_session_of_open_mpi_fails_with_the_reason_under_debians_libpmix(local):
    load(local, "openmpi5")
    result = local.run("rankrun -n 2 ./probe session", 125)
    assert result.says("MPI Sessions", "OpenPMIx 4.2.2", "RANKRUN_PMIX_LIBRARY")


def test_a_group_barrier_carries_values_between_its_members_alone(site):
    site.script("""
        ask() { echo "cmd=$*" >&$PMI_FD; read -r answer <&$PMI_FD; }
        ask init pmi_version=1 pmi_subversion=1
        [[ $answer == *pmi_subversion=2* ]] || exit 9
        if ((rank != 1)); then
            ask put key=k$rank value=v$rank
            ask barrier_in group=2,0:77
            echo "$answer"
            ask get key=k$((2 - rank))
            echo "$rank got ${answer##*=}"
        fi
        ask finalize
    """)
    result = site.run("MPIR_CVAR_PMI_DISABLE_GROUP=0 rankrun -n 3 ./app")
    assert result.lines == ["0 got v2", "2 got v0", *["cmd=barrier_out rc=0 tag=77"] * 2]


@pytest.mark.parametrize("where", ["pool", pytest.param("allocation", marks=pytest.mark.slurm)])
def test_a_spawn_waits_for_the_slots_of_children_that_are_leaving(request, where):
    site = request.getfixturevalue("local" if where == "pool" else "shared_slurm")
    site.script("sleep 0.5; echo child", "child")
    site.script("""
        ask() { printf '%s\\n' "$@" >&"$PMI_FD"; read -r answer <&"$PMI_FD"; [[ $answer == *rc=0* ]]; }
        ask 'cmd=init pmi_version=1 pmi_subversion=1'
        for _ in 1 2; do
            ask mcmd=spawn nprocs=1 execname=./child totspawns=1 spawnssofar=1 endcmd || exit 9
        done
        ask cmd=finalize
    """)
    before = f"{RANKRUN.with_name('rankctl')} pool --ppn 2 --" if where == "pool" else "salloc -Q -N2 -n2"
    assert site.run(f"{before} rankrun -n 1 ./app").out == "child\nchild\n"
