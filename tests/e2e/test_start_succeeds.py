"""A start that can succeed does, on the right hosts, and harms no connection of the user's."""

import shutil
import sys

import pytest

from harness.batch import SlurmJob
from programs import MPI_BUILDS, RANKRUN
from schedulers import StandInJob

slow = pytest.mark.release_only
POOL = f"{RANKRUN.with_name('rankctl')} pool"
HOLD = 'echo holding; await test -e "$1"; echo "done on $(hostname)"'
WHERE = 'echo "$rank on $(hostname): $RANKRUN_LOCAL_RANK of $RANKRUN_LOCAL_SIZE"'
# ./spawn COUNT PROGRAM: rank 0 spawns over PMI-1, once there is a file called go.
SPAWN = """
    ask() { printf '%s\\n' "$@" >&"$PMI_FD"; read -r answer <&"$PMI_FD"; [[ $answer == *rc=0* ]] || exit 9; }
    ask 'cmd=init pmi_version=1 pmi_subversion=1'
    if ((rank == 0)); then
        echo ready >&2
        await test -e go
        ask mcmd=spawn "nprocs=$1" "execname=$2" totspawns=1 spawnssofar=1 endcmd
    fi
    ask cmd=finalize
"""
ROUTES = {"direct": "",
          "jump": "Host n1\nProxyJump n3\n",
          "two_jumps": "Host n1\nProxyJump n4,n3\n",
          "proxy_command": "Host n1\nProxyCommand ssh -W %h:%p n3\n"}


def set_ssh(cluster, text):
    path = cluster.folder / "ssh/ssh_config"
    cluster.replace_file(path, f"{text}\nHost *\n{path.read_text()}")


def together(host, count):
    return [f"{rank} on {host}: {rank} of {count}" for rank in range(count)]


# --- Shared ssh connections ----------------------------------------------------------------------


def share_connections(head, cluster, more=""):
    set_ssh(cluster, f"ControlMaster auto\nControlPath {head.directory}/master-%h\n{more}")
    head.script(HOLD)


@pytest.mark.parametrize("route", ROUTES)
def test_a_job_that_ends_leaves_other_jobs_and_logins_their_connections(head, cluster, route):
    share_connections(head, cluster, ROUTES[route])
    first = head.start("rankrun --hosts n1 ./app first")
    first.wait_for("holding")
    assert not list(head.directory.glob("master-*"))
    # The login comes last. A job that used its master would lose that when the login ends.
    others = []
    for command in ("rankrun --hosts n1 ./app rest", f"ssh n1 {head.directory}/app {head.directory}/rest"):
        others.append(head.start(command))
        others[-1].wait_for("holding")
    head.touch("first")
    first.finish()
    head.touch("rest")
    for other in others:
        assert "done on n1" in other.finish().out


def test_a_pool_starts_no_master_that_persists(head, cluster):
    share_connections(head, cluster, "ControlPersist 600\n" + ROUTES["jump"])
    assert head.run(f"{POOL} --hosts n1 -- rankrun hostname").out == "n1\n"
    assert not list(head.directory.glob("master-*"))


def test_a_master_that_exists_is_used_until_it_has_no_session_left_and_survives(head, cluster):
    share_connections(head, cluster)
    head.run("ssh -MNf n1 >/dev/null 2>&1")
    connection = "printenv SSH_CONNECTION"
    shared = head.run(f"ssh n1 {connection}").out
    assert head.run(f"rankrun --hosts n1 {connection}").out == shared

    logins = head.start(f"sh -c 'seq 10 | xargs -P10 -n1 ssh n1 {head.directory}/app {head.directory}/go'")
    logins.wait_for("holding", 10)  # sshd's default MaxSessions
    assert head.run(f"rankrun --hosts n1 {connection}").out not in (shared, "")
    head.touch("go")
    logins.finish()
    head.run("ssh -O exit n1")


def test_a_proxy_that_is_not_ssh_runs_in_the_users_shell(head, cluster):
    head.script('echo "$SHELL" >shell; exec ssh -W "$1:22" n3', "proxy")
    set_ssh(cluster, f"Host n1\nProxyCommand {head.directory}/proxy %h")
    assert head.run("SHELL=/bin/dash rankrun --hosts n1 hostname").out == "n1\n"
    assert head.read("shell") == "/bin/dash\n"


# --- MaxStartups ---------------------------------------------------------------------------------


def crowd(head, host):
    """Holds connections that never log in, until sshd's default MaxStartups sheds all others."""
    head.write("crowd.py", """
        import socket, sys
        held = []
        while len(held) < 100:
            connection = socket.create_connection((sys.argv[1], 22))
            if connection.recv(4) == b"SSH-":
                held.append(connection)
        print("full", flush=True)
        sys.stdin.read()
    """)
    job = head.start(f"{sys.executable} crowd.py {host}")
    job.wait_for("full")
    return job


@pytest.mark.parametrize("settings, crowded", [
    ("LogLevel QUIET", "n1"), pytest.param(ROUTES["jump"], "n3", marks=slow),
    pytest.param(ROUTES["jump"], "n1", marks=slow)], ids=["direct", "at_the_jump", "behind_the_jump"])
def test_a_connection_that_sshd_sheds_is_tried_again(head, cluster, settings, crowded):
    set_ssh(cluster, settings)
    others = crowd(head, crowded)
    job = head.start("rankrun -v --hosts n1,n2 hostname")
    job.wait_for_message("n1 was turned away; attempt 3")
    others.close_input()
    others.finish()
    assert job.finish().lines == ["n1", "n2"]


def test_a_host_that_always_hangs_up_is_explained_at_the_start_timeout(head):
    head.script("echo 'kex_exchange_identification: read: Connection reset by peer' >&2; exit 255")
    result = head.run("rankrun --ssh ./app --hosts n1 --start-timeout 0.5 true", 125)
    assert result.says("cannot start on n1", "MaxStartups", "Connection reset by peer")


@pytest.mark.parametrize("settings, words", [
    ("User user1", "Permission denied"), ("ProxyJump n99", "Could not resolve"),
    ("ProxyJump user1@n3", "Permission denied"), ("ProxyJump n3\nPort 23", "Connection refused")])
def test_other_failures_of_ssh_are_not_tried_again(head, cluster, settings, words):
    set_ssh(cluster, f"Host n1\n{settings}")
    result = head.run("rankrun -v --hosts n1 --start-timeout 1000 true", 125)
    assert result.says("cannot start on n1", words)
    assert result.err.count("running ssh") == 1


# --- Slurm's prologs -----------------------------------------------------------------------------


@slow
@pytest.mark.slurm
def test_a_prolog_may_outlast_the_start_timeout(head, cluster):
    head.script(f'[[ $SLURMD_NODENAME != n2 ]] || await test -e {head.directory}/go', "prolog")
    cluster.start_slurm({"extra.conf": f"Prolog={head.directory}/prolog\nBatchStartTimeout=600\n"})
    job = head.start("salloc -Q -N3 rankrun --fanout 1 --start-timeout 2 hostname")
    job.wait_for_message("waiting for Slurm to start the step on n2; a node's Prolog")
    head.touch("go")
    assert job.finish().lines == ["n1", "n2", "n3"]


@slow
def test_a_task_that_slurm_has_started_gets_no_more_time(shared_slurm):
    shared_slurm.script(f"await test -e {shared_slurm.directory}/go", "agent")
    job = shared_slurm.start("salloc -Q -N1 rankrun --start-timeout 2 --agent-path $PWD/agent true")
    job.wait_for_message("srun started no agent within 2 s")
    shared_slurm.touch("go")
    assert "srun: " not in job.finish(125).err  # What --verbose makes it say explains nothing.


def test_what_a_task_prolog_prints_arrives(shared_slurm):
    site = shared_slurm
    site.script('echo "print notice of $SLURMD_NODENAME"', "prolog")
    site.environment["TASK_PROLOG"] = str(site.directory / "prolog")
    SlurmJob(site, "-N2", f"""
        srun echo rank >theirs; rankrun echo rank >ours; {POOL} -- rankrun echo rank >pooled
        rankrun --dry-run true >plan
    """).finish()
    for name in ("theirs", "ours", "pooled"):
        assert sorted(site.read(name).splitlines()) == ["notice of n1", "notice of n2", "rank", "rank"]
    assert "notice" not in site.read("plan")


# --- Two names for one machine -------------------------------------------------------------------


def test_two_names_of_a_machine_are_one_host_even_if_one_leads_to_others(head):
    head.script(WHERE)
    result = head.run("rankrun --fanout 1 --hosts n1:2,10.77.0.1:1,n2:1,10.77.0.2:1 ./app")
    assert result.lines == [*together("n1", 3), "3 on n2: 0 of 2", "4 on n2: 1 of 2"]


def test_an_alias_of_the_launch_host_runs_under_the_front_end(head, cluster):
    set_ssh(cluster, "Host gateway\nHostName 10.77.0.254")
    head.script(f'{WHERE} $SSH_CONNECTION')
    assert head.run("rankrun --hosts gateway:2,head:1 ./app").lines == together("head", 3)


def test_two_names_of_a_machine_share_out_its_cores(head):
    command = "--bind core --oversubscribe --label grep Cpus_allowed_list /proc/self/status"
    expected = head.run(f"rankrun --hosts n1:2 {command}").lines
    assert head.run(f"rankrun --hosts n1:1,10.77.0.1:1 {command}").lines == expected


def test_open_mpi_4_runs_on_two_names_of_a_machine(head):
    build = MPI_BUILDS["openmpi4"]
    head.load(build)
    result = head.run(f"rankrun --hosts n1:2,10.77.0.1:2 {build.mpi_probe()}")
    assert result.lines == [f"rank {rank} of 4: sum 6, 4 share memory" for rank in range(4)]


def test_a_pool_adds_up_the_slots_of_both_names_and_takes_either(head):
    head.script(WHERE)
    head.script("""
        rankrun ./app >all; rankrun --hosts 10.77.0.1:3 ./app >alias
        rankrun --hosts 10.77.0.1:1,n1:2 ./app >both
    """, "jobs")
    head.run(f"{POOL} --hosts n1:2,10.77.0.1:1 -- ./jobs")
    for name in ("all", "alias", "both"):
        assert sorted(head.read(name).splitlines()) == together("n1", 3)


@pytest.mark.parametrize("hosts, host", [
    ("n1:2,10.77.0.1:1 -n 1", "n1"), ("n1:1,10.77.0.1:2 -n 2", "n1"), ("head:2,gateway:1 -n 1", "head"),
    ("gateway:2,head:1 -n 1", "head")])
def test_a_spawn_finds_that_a_further_host_is_an_alias(head, cluster, hosts, host):
    set_ssh(cluster, "Host gateway\nHostName 10.77.0.254")
    head.script(SPAWN, "spawn")
    head.script(WHERE)
    assert head.run(f"touch go; rankrun --hosts {hosts} ./spawn 2 ./app").lines == together(host, 2)


def enter_pbs_job(head, scheduler):
    job = StandInJob(scheduler, {"n1": 2, "n2": 2, "n3": 2}, head.directory.parent / "job", head.environment)
    head.environment = job.environment
    head.script("echo $rank $(hostname)")


@pytest.mark.parametrize("scheduler", ["pbspro", "openpbs"])
def test_a_node_file_of_the_scripts_own_still_gives_the_right_hosts(head, scheduler):
    enter_pbs_job(head, scheduler)
    result = head.run("sort -u $PBS_NODEFILE >nodes; PBS_NODEFILE=$PWD/nodes rankrun ./app", host="n1")
    assert result.lines == ["0 n1", "1 n2", "2 n3"]


@pytest.mark.parametrize("scheduler, edit, words", [
    ("pbspro", "sort -u $PBS_NODEFILE", "for n2 on n1, for n3 on n2"),
    ("openpbs", "echo n3", "for n3 on n1")])
def test_without_the_original_node_file_wrong_hosts_are_refused(head, scheduler, edit, words):
    enter_pbs_job(head, scheduler)
    result = head.run(f"{edit} >nodes; cp nodes $PBS_NODEFILE; rankrun ./app", 125, host="n1")
    assert result.says("wrong hosts", words, "PBS_NODEFILE")
    assert result.out == ""


# --- A new installation --------------------------------------------------------------------------


@pytest.mark.parametrize("removal", ["rm rankrun", "mv rankrun old; rm old"])
def test_a_spawn_starts_agents_after_rankrun_has_been_installed_again(head, removal):
    shutil.copy(RANKRUN, head.directory)
    head.script(SPAWN, "spawn")
    job = head.start("./rankrun --hosts head:1,n1:1 -n 1 ./spawn 1 hostname")
    job.wait_for_message("ready")
    head.run(f"{removal}; cp {RANKRUN} .; touch go")
    assert job.finish().out == "n1\n"


@pytest.mark.release_only
def test_a_slow_login_behind_an_agent_is_not_begun_again_by_the_front_end(head, cluster):
    cluster.set_login_script("n2", f"echo ${{SSH_CONNECTION%% *}} >>{head.directory}/callers; sleep 4.5")
    head.run("rankrun --fanout 1 --hosts n1,n2 true")
    assert head.read("callers") == cluster.address("n1") + "\n"


def test_the_libraries_of_a_binary_are_checked_once_for_all_its_programs(head):
    """The loader writes a file for each process that it runs for, and so for each check."""
    def processes(sections):
        return int(head.run(f"""
            mkdir log; rankrun --hosts n1:8 --env-all LD_DEBUG=files --env-all LD_DEBUG_OUTPUT=log/ld \\
                {sections} >/dev/null
            ls log | wc -l; rm -r log
        """).out)

    assert processes("-n 4 ls") == processes(" : ".join(["-n 1 ls"] * 4)) == 4 + 1
    assert processes("-n 2 ls : -n 2 --env LD_LIBRARY_PATH=/opt ls") == 4 + 2
