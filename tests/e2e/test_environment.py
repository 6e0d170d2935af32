"""Ranks get the caller's arguments, environment, directory, umask and limits, and learn their place."""

import os
import shlex
import shutil

import pytest

from programs import RANKRUN

AWKWARD = ["", "two words", "line\nbreak", "'\"", "$HOME `id` \\ * ;", "-n", "--help", "é",
           os.fsdecode(b"\xff\x01")]


def nul_separated(text):
    return text.split("\0")[:-1]


def test_arguments_arrive_byte_for_byte(site):
    result = site.run(f"rankrun -n 1 printf '%s\\0' {shlex.join(AWKWARD)}")
    assert nul_separated(result.out) == AWKWARD


def test_the_environment_arrives_byte_for_byte(site):
    variables = {f"VALUE{number}": value for number, value in enumerate(AWKWARD)}
    variables |= {"odd.name-1": "x", "LARGE": "x" * 100_000, "EQUALS": "a=b=c"}
    site.environment |= variables
    arrived = dict(entry.split("=", 1) for entry in nul_separated(site.run("rankrun -n 1 env -0").out))
    assert {name: arrived.get(name) for name in variables} == variables


def test_exported_shell_functions_arrive(site):
    result = site.run("""
        greet() { echo "it's \\"$1\\""; }; export -f greet
        rankrun -n 2 bash -c 'greet me'
    """)
    assert result.lines == ["it's \"me\""] * 2


def test_the_program_is_found_on_the_callers_path(site):
    site.script("echo found")
    assert site.run("mkdir mine; mv app mine; PATH=$PWD/mine:$PATH rankrun -n 2 app").lines == ["found"] * 2


def test_ranks_start_in_the_callers_directory(site):
    result = site.run("mkdir 'a b'; cd 'a b'; rankrun -n 2 pwd")
    assert result.lines == [f"{site.directory}/a b"] * 2


def test_wdir_sets_the_directory_and_pwd(site):
    site.run("mkdir inner")
    assert site.run("rankrun -n 2 --wdir inner pwd").lines == [f"{site.directory}/inner"] * 2
    assert site.run("rankrun -n 2 --wdir /usr printenv PWD").lines == ["/usr"] * 2


def test_the_umask_arrives(site):
    assert site.run("umask 027; rankrun -n 2 sh -c umask").lines == ["0027"] * 2


def test_soft_limits_arrive(site):
    site.script("echo $(ulimit -Sn) $(ulimit -Ss) $(ulimit -Sl) $(ulimit -St)")
    result = site.run("ulimit -S -n 200 -s 4096 -l 32 -t 999; rankrun -n 2 ./app")
    guards = site.run("ssh n1 'echo $(ulimit -Sl) $(ulimit -St)'").out if site.across_hosts else "32 999"
    assert result.lines == [f"200 4096 {guards.strip()}"] * 2
    assert guards.split()[1] == ("unlimited" if site.across_hosts else "999")


@pytest.mark.release_only
@pytest.mark.parametrize("propagated", ["NONE", "STACK,NOFILE"])
@pytest.mark.slurm
def test_under_slurm_ranks_have_the_limits_that_srun_gives(head, cluster, propagated):
    cluster.start_slurm({"extra.conf": f"PropagateResourceLimits={propagated}\n"})
    head.script("ulimit -Sa")
    lowered = "ulimit -S -l 32 -t 999 -s 4096 -n 900; salloc -Q -N1"
    assert head.run(f"{lowered} rankrun -n 1 ./app").out == head.run(f"{lowered} srun -n1 ./app").out


def test_a_low_limit_on_open_files_does_not_limit_the_number_of_ranks(site):
    assert site.run("ulimit -Sn 64; rankrun -n 100 sh -c 'ulimit -Sn'").lines == ["64"] * 100


def test_ranks_start_with_no_signal_blocked_or_ignored(site):
    result = site.run("rankrun -n 1 grep -E '^Sig(Blk|Ign)' /proc/self/status")
    standard_signals = (1 << 31) - 1  # glibc uses the next two itself.
    assert [int(line.split()[1], 16) & standard_signals for line in result.lines] == [0, 0]


def test_ranks_inherit_none_of_rankruns_descriptors_but_the_pmi_socket(site):
    site.write("app", "#!/bin/sh\necho $PMI_FD; exec ls /proc/self/fd\n", mode=0o755)
    pmi_socket, *descriptors = site.run("rankrun -n 1 ./app").out.split()
    assert len(set(descriptors) - {"0", "1", "2", pmi_socket}) == 1  # The one that ls opens.


def test_env_sets_and_unset_removes(site):
    site.script('echo "$NEW|$CHANGED|$KEPT|${EMPTY-unset}|${GONE-unset}"')
    result = site.run("CHANGED=old KEPT=kept GONE=x rankrun -n 2 "
                      "--env NEW=a=b --env CHANGED=new --env KEPT --env EMPTY= --unset GONE ./app")
    assert result.lines == ["a=b|new|kept||unset"] * 2


@pytest.mark.parametrize("names", [
    "RANKRUN_RANK RANKRUN_SIZE RANKRUN_LOCAL_RANK RANKRUN_LOCAL_SIZE",
    "PMI_RANK PMI_SIZE MPI_LOCALRANKID MPI_LOCALNRANKS",
    "OMPI_COMM_WORLD_RANK OMPI_COMM_WORLD_SIZE OMPI_COMM_WORLD_LOCAL_RANK OMPI_COMM_WORLD_LOCAL_SIZE",
], ids=["rankrun", "hydra", "open_mpi"])
def test_ranks_learn_their_place(site, names):
    site.script(f"echo $(printenv {names})")
    hosts = site.rank_hosts(5)
    assert site.run("rankrun -n 5 ./app").lines == [
        f"{rank} 5 {rank - hosts.index(host)} {hosts.count(host)}" for rank, host in enumerate(hosts)]


def test_ranks_learn_the_number_of_their_host(site):
    expected = ["0 2", "0 2", "1 2"] if site.across_hosts else ["0 1"] * 3
    assert site.run("rankrun -n 3 sh -c 'echo $RANKRUN_NODE $RANKRUN_NODES'").lines == expected


@pytest.mark.parametrize("name", ["RANKRUN_JOB", "OMPI_MCA_orte_precondition_transports"],
                         ids=["job_id", "fabric_key"])
def test_ranks_share_a_value_that_differs_between_jobs(site, name):
    first, second = (set(site.run(f"rankrun -n 4 printenv {name}").lines) for _ in range(2))
    assert len(first) == len(second) == 1
    assert first != second


def test_open_mpi_is_told_when_ranks_outnumber_cpus(local):
    cpu = min(os.sched_getaffinity(0))
    show = "sh -c 'echo ${OMPI_MCA_mpi_oversubscribe:-0}'"
    assert local.run(f"taskset -c {cpu} rankrun -n 2 {show}").lines == ["1", "1"]
    assert local.run(f"taskset -c {cpu} rankrun -n 1 {show}").lines == ["0"]


def test_no_default_picks_a_transport(site):
    names = {line.split("=")[0] for line in site.run("rankrun -n 1 env").lines}
    assert "RANKRUN_RANK" in names
    assert not names & {"OMPI_MCA_btl", "OMPI_MCA_mtl", "OMPI_MCA_pml", "UCX_TLS", "UCX_NET_DEVICES",
                        "FI_PROVIDER", "I_MPI_FABRICS", "MPIR_CVAR_NOLOCAL"}


def test_a_rank_may_launch_a_job_of_its_own(site):
    result = site.run(f"rankrun -n 2 '{RANKRUN}' -n 3 pmix_client")
    assert result.lines == sorted([f"rank {rank} of 3: read 3" for rank in range(3)] * 2)


def test_names_that_describe_a_host_keep_that_hosts_value(head, cluster):
    cluster.set_login_script("n1", "export HOSTNAME=n1")
    head.script('echo "$HOSTNAME|${DISPLAY-unset}|${SSH_AUTH_SOCK-unset}|${SSH_CONNECTION%% *}"')
    result = head.run("HOSTNAME=head DISPLAY=:9 SSH_AUTH_SOCK=/mine SSH_CONNECTION=outside "
                      "rankrun --hosts head,n1 -n 2 ./app")
    assert result.lines == ["head|:9|/mine|outside", f"n1|unset|unset|{cluster.address('head')}"]


def test_the_callers_values_beat_those_of_a_remote_login_script(head, cluster):
    cluster.set_login_script("n1", "export SHARED=remote; umask 077; cd /")
    result = head.run("SHARED=caller rankrun --hosts n1 sh -c 'echo $SHARED $(umask) $(pwd)'")
    assert result.out == f"caller 0022 {head.directory}\n"


def test_a_limit_that_hosts_cannot_grant_gives_one_warning(head):
    shutil.copy(RANKRUN, head.directory)  # The guest may not be able to read the checkout.
    head.write("ssh-low-memlock", '#!/bin/sh\nhost=$1; shift; exec ssh "$host" "ulimit -l 16; $*"\n', 0o755)
    result = head.run("ulimit -Sl 64; ./rankrun --ssh ./ssh-low-memlock --hosts guest@n1:2,guest@n2:2 "
                      "sh -c 'ulimit -Sl'")
    assert result.lines == ["16"] * 4
    assert result.says("lock", "n[1-2]")
    assert result.err.count("rankrun: ") == 1
