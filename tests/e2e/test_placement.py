"""Several programs, mapping, binding, GPUs, the dry run and PyTorch's variables."""

import json
import os

import pytest

from cluster import LocalHosts
from programs import CHECKOUT, MPI_BUILDS, Unavailable
from programs.compiler import compile_program

SAVED = f"HWLOC_XMLFILE={CHECKOUT}/tests/topologies/uneven-nvidia.xml"
SHOW_CPUS = "echo $rank $(awk '/^Cpus_allowed_list/ { print $2 }' /proc/self/status) $OMP_NUM_THREADS"


@pytest.fixture
def cpus():
    """Two CPUs that a test may use."""
    usable = sorted(os.sched_getaffinity(0))
    if len(usable) < 2:
        raise Unavailable("this test needs two CPUs")
    return usable[0], usable[-1]


def test_each_program_has_its_own_arguments_variables_and_directory(head):
    head.script('echo "$rank/$RANKRUN_SIZE $HOSTNAME ${PWD##*/} $A$B $*"')
    result = head.run(r"rankrun --hosts n1:2,n2 --env-all B=b -n 1 --env A=a ./app x '\:' "
                      r": -n 2 --wdir /usr -- $PWD/app : y")
    assert result.lines == ["0/3 n1 work ab x :", "1/3 n1 usr b : y", "2/3 n2 usr b : y"]


@pytest.mark.release_only
@pytest.mark.parametrize("build", MPI_BUILDS.values(), ids=MPI_BUILDS)
def test_several_programs_are_one_mpi_world(head, build):
    head.load(build)
    probe = compile_program("appnum_probe", build.name, build.compiler)
    # Debian's MPICH often hangs in MPI_Finalize across hosts, under any launcher.
    hosts = "" if build.name == "mpich4" else "--hosts n1:2,n2 --map cyclic"
    assert head.run(f"rankrun {hosts} -n 1 {probe} : -n 2 {probe}").lines == [
        "rank 0 program 0 sum 3", "rank 1 program 1 sum 3", "rank 2 program 1 sum 3"]


def test_cyclic_mapping(head):
    head.script("echo $rank $HOSTNAME $RANKRUN_LOCAL_RANK")
    assert head.run("rankrun --hosts n1:3,n2 --map cyclic ./app").lines == [
        "0 n1 0", "1 n2 0", "2 n1 1", "3 n1 2"]


@pytest.mark.parametrize("ranks", [1, 2, 3])
def test_nothing_is_bound_or_loaded_by_default(local, ranks):
    local.script(f"{SHOW_CPUS}; ! grep -q libhwloc /proc/$PPID/maps")
    own = local.run("./app").out.split()
    assert {line.split()[1] for line in local.run(f"rankrun -n {ranks} ./app").lines} == set(own)


def test_ranks_are_bound_within_the_mask_and_say_so(local, cpus):
    local.script(SHOW_CPUS)
    result = local.run(f"taskset -c {cpus[0]},{cpus[1]} rankrun -n 2 --bind thread --report-bindings ./app")
    bound = dict(line.split() for line in result.lines)
    assert sorted(map(int, bound.values())) == list(cpus)
    assert result.says(*(f"rank {rank} on {local.machine.launch_host}: bound to CPUs {cpu}\n"
                         for rank, cpu in bound.items()))


def test_each_host_binds_within_its_own_mask(head, cpus):
    head.script(SHOW_CPUS)
    for host, cpu in zip(["n1", "n2"], reversed(cpus)):
        head.machine.set_login_script(host, f"taskset -pc {cpu} $$ >/dev/null")
    assert head.run("rankrun --hosts n1,n2 --bind socket ./app").lines == [f"0 {cpus[1]}", f"1 {cpus[0]}"]


def test_an_impossible_binding_says_what_is_there_and_runs_nothing(local, cpus):
    local.script(SHOW_CPUS)
    command = f"taskset -c {cpus[1]} rankrun -n 2 --bind core"
    result = local.run(f"{command} ./app", 125)
    assert result.says("2 ranks", "1 core", f"CPUs {cpus[1]}", "--oversubscribe")
    assert result.out == ""
    assert local.run(f"{command} --oversubscribe ./app").lines == [f"0 {cpus[1]}", f"1 {cpus[1]}"]


@pytest.mark.parametrize("command, threads", [
    ("rankrun", "3"), ("OMP_NUM_THREADS=5 rankrun", "5"), ("rankrun --env OMP_NUM_THREADS=7", "7")])
def test_cpus_per_rank_is_the_default_number_of_threads(local, command, threads):
    assert local.run(f"{command} --cpus-per-rank 3 printenv OMP_NUM_THREADS").lines == [threads]


@pytest.mark.parametrize("policy, shown", [("local", "bind:"), ("preferred", "prefer:"),
                                           ("interleave", "interleave:"), ("none", "default")])
def test_memory_is_bound(local, policy, shown):
    if not os.path.exists("/proc/self/numa_maps"):
        raise Unavailable("this kernel has no NUMA support")
    result = local.run(f"rankrun --bind core --membind {policy} head -1 /proc/self/numa_maps")
    assert result.out.split()[1].startswith(shown)


def test_gpus_are_shared_out_within_the_inherited_list(local):
    local.script("echo $rank $CUDA_VISIBLE_DEVICES $RANKRUN_GPUS")
    command = f"{SAVED} CUDA_VISIBLE_DEVICES=2,0,1 rankrun --gpus-per-rank 1 --bind none"
    assert local.run(f"{command} -n 2 ./app").lines == ["0 2 0", "1 0 0"]
    assert local.run(f"{command} -n 2 --gpu-peers ./app").lines == ["0 2,0,1 0", "1 0,2,1 0"]
    assert local.run(f"{command} -n 2 --env CUDA_VISIBLE_DEVICES=1,3 ./app").lines == ["0 1 0", "1 3 0"]
    assert local.run(f"{command} -n 4 ./app", 125).says("4 ranks", "3 GPUs", "CUDA_VISIBLE_DEVICES")


def test_a_dry_run_draws_the_ranks_on_the_cores(local):
    result = local.run(f"{SAVED} rankrun --dry-run -n 4 --gpus-per-rank 1 touch ran")
    assert "[0122] [3333]" in result.out
    assert "local rank 3: CPUs 4-7,12-15; GPUs 3" in result.out
    assert not (local.directory / "ran").exists()


def test_a_dry_run_as_json(site):
    plan = json.loads(site.run("rankrun -n 2 --dry-run --json --bind thread true : -n 1 --env A=1 "
                               "--oversubscribe touch ran").out)
    assert [rank["program"] for rank in plan["ranks"]] == [0, 0, 1]
    assert [len(rank["cpus"]) for rank in plan["ranks"]] == [1, 1, 1]
    assert [host["name"] for host in plan["hosts"]] == list(site.layout(2))
    assert plan["programs"][1]["variables"] == {"A": "1"}
    assert not (site.directory / "ran").exists()


def test_torch_variables_let_ranks_meet(site):
    if isinstance(site.machine, LocalHosts):
        raise Unavailable("ranks look up their host's name, which only the test cluster knows")
    site.write("meet.py", """
        import socket, time
        from os import environ
        master = environ["MASTER_ADDR"], int(environ["MASTER_PORT"])
        if environ["RANK"] == "0":
            server = socket.create_server(master)
            for _ in range(int(environ["WORLD_SIZE"]) - 1):
                server.accept()[0].sendall(b"met")
        else:
            while (link := socket.socket()).connect_ex(master):
                time.sleep(0.01)
            assert link.recv(3) == b"met"
        print(*(environ[name] for name in ["RANK", "LOCAL_RANK", "LOCAL_WORLD_SIZE", "GROUP_RANK"]))
    """)
    expected = ["0 0 2 0", "1 1 2 0", "2 0 1 1"] if site.across_hosts else ["0 0 3 0", "1 1 3 0", "2 2 3 0"]
    assert site.run("rankrun -n 3 --rank-vars torch python3 -S meet.py").lines == expected


@pytest.mark.parametrize("low, high", [(32768, 60999), (15000, 28990), (20010, 60999)])
def test_no_socket_can_get_the_master_port_by_chance(head, cluster, low, high):
    setting = "/proc/sys/net/ipv4/ip_local_port_range"
    usual = head.run(f"cat {setting}", host="n1").out.strip()
    cluster.change("n1", f"echo {low} {high} >{setting}", undo=f"echo {usual} >{setting}")
    assert not low <= int(head.run("rankrun --hosts n1:1 --rank-vars torch printenv MASTER_PORT").out) <= high


def test_a_master_port_is_one_jobs_own_before_it_is_listened_on(local):
    local.script("echo $MASTER_PORT; await test -e end")
    first = local.start("rankrun -n 1 --rank-vars torch ./app")
    first.wait_for("\n")
    second = f"MASTER_PORT={first.out.strip()} rankrun -n 1 --rank-vars torch printenv MASTER_PORT"
    result = local.run(second)
    assert result.out != first.out and result.says("another job's")
    local.touch("end")
    first.finish()
    assert local.run(second).out == first.out


def test_an_exported_master_port_is_kept(head):
    result = head.run("MASTER_PORT=29511 rankrun --hosts n1,n2 --rank-vars torch printenv MASTER_PORT")
    assert (result.lines, result.err) == (["29511"] * 2, "")


@pytest.mark.parametrize("port, reason", [("22", "cannot be listened on"), ("http", "is not a port")])
def test_an_exported_master_port_that_is_unusable_is_replaced_with_a_warning(head, port, reason):
    """The cluster's sshd has port 22."""
    result = head.run(f"MASTER_PORT={port} rankrun -n 2 --hosts n1:2 --rank-vars torch printenv MASTER_PORT")
    (chosen,) = set(result.lines)
    assert chosen != port and result.says(f"MASTER_PORT is {chosen}", reason, "--env MASTER_PORT")
