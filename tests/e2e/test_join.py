"""The same command on every host makes one job. Platforms are played with their variables, pid namespaces and
a name server that is late."""

import json
import re
import shlex
import signal
import subprocess

import pytest

from cluster import wait_until
from harness.frameworks import installed
from harness.looking import RANKCTL
from harness.manual import documented
from programs import CHECKOUT, MPI_BUILDS, require_command

KEY = "0123456789abcdef0123"
AS_INIT = "unshare --pid --fork --mount-proc --kill-child"
HOSTS = ["n1", "n2", "n3"]


@pytest.fixture
def keyed(head):
    head.environment["RANKRUN_KEY"] = KEY
    return head


def join(site, index, rest, nodes=2, host=None, before=""):
    return site.start(f"{before} rankrun --join n1:4000 --nodes {nodes} --node-index {index} {rest}",
                      host=host or HOSTS[index])


def join_all(site, rest, nodes=2, before=""):
    """The last host is started first."""
    return [join(site, index, rest, nodes, before=before) for index in reversed(range(nodes))][::-1]


def finish_all(jobs, status=0):
    """Gives host 0's result."""
    results = [job.finish(status) for job in jobs]
    assert [result.out for result in results[1:]] == [""] * (len(jobs) - 1)
    return results[0]


def test_the_documented_line_gives_every_host_the_jobs_status(keyed):
    keyed.script('echo "$rank $(hostname) $OWN ${RANKRUN_KEY-}"; cat /proc/{$PPID,$$}/environ >"seen-$rank"; '
                 'await test -e seen-31 -a -e seen-0 -a -e seen-8 -a -e seen-16; ((rank != 31)) || exit 7')
    line = documented("--node-index $I").text.splitlines()[-1].replace("HOST:PORT", "n1:4000")
    hosts = [*HOSTS, "head"]
    jobs = [keyed.start(f"env OWN=of-{host} {line.replace('$I', str(index))}", host=host)
            for index, host in enumerate(hosts)]
    result = finish_all(jobs, 7)
    assert {"0 n1 of-n1 ", "8 n2 of-n2 ", "16 n3 of-n3 ", "31 head of-head "} <= set(result.lines)
    assert result.says("rank 31 on head")
    assert all(KEY not in keyed.read(f"seen-{rank}") for rank in (0, 31))


@pytest.mark.parametrize("name", ["openmpi5", "mpich5"])
def test_mpi_programs_form_one_world(keyed, name):
    keyed.load(MPI_BUILDS[name])
    result = finish_all(join_all(keyed, f"--ppn 2 {MPI_BUILDS[name].mpi_probe()}", before=AS_INIT))
    assert result.out.count("of 4: sum 6, 2 share memory") == 4


@pytest.mark.frameworks
def test_pytorch_finds_rank_0_by_the_address_that_was_joined(keyed, cluster):
    cluster.forget_name("n2", "n1")
    keyed.write("sum.py", "import torch, torch.distributed as d\nd.init_process_group('gloo')\n"
                "t = torch.ones(1); d.all_reduce(t); print(t.item()); d.destroy_process_group()\n")
    rest = f"--join {cluster.address('n1')}:4000 --rank-vars torch {installed('pytorch')} sum.py"
    assert finish_all(join_all(keyed, rest)).lines.count("2.0") == 2


def test_hosts_without_ranks_end_with_the_job_too_and_rankctl_works_on_each(keyed):
    keyed.script("echo up; exec sleep infinity")
    jobs = join_all(keyed, "-n 2 --ppn 1 --rank-vars torch ./app", nodes=3)
    jobs[0].wait_for("up", 2)
    assert json.loads(keyed.run(f"{RANKCTL} status --json", host="n2").out)["size"] == 2
    keyed.run(f"{RANKCTL} kill", host="n2")
    finish_all(jobs, 143)
    finish_all(join_all(keyed, "./missing"), 127)
    finish_all(join_all(keyed, "--stdin 9 true"), 125)


def test_those_that_are_missing_are_named_on_every_host(keyed):
    jobs = [join(keyed, 2, "true", nodes=5), join(keyed, 0, "--start-timeout 2 true", nodes=5)]
    for job in jobs:
        assert job.finish(125).says("indexes 1,3-4", "--start-timeout")
    assert join(keyed, 1, "--start-timeout 0.3 true").finish(125).says("n1:4000", "refused")


def test_it_refuses_to_do_without_a_good_key(head):
    assert join(head, 0, "true").finish(125).says("needs a key", "/dev/urandom", "RANKRUN_KEY_FILE")
    assert join(head, 1, "true", before="env RANKRUN_KEY=job-17").finish(125).says("at least 16")
    assert join(head, 1, "true", before="env RANKRUN_KEY_FILE=nowhere").finish(125).says("nowhere")


def test_hosts_that_are_turned_away_do_not_end_the_job(keyed):
    keyed.script("echo up; await test -e end")
    keyed.write("key", f"\ufeff{KEY}\r\n")
    first = join(keyed, 0, "./app")
    assert join(keyed, 1, "./app", before=f"env RANKRUN_KEY=x{KEY}").finish(125).says("different keys")
    assert join(keyed, 1, "./app", nodes=3).finish(125).says("3 hosts", "n1 says 2")
    assert join(keyed, 0, "./app", host="n3").finish(125).says("n3 claims index 0, which n1 has")
    second = join(keyed, 1, "./app", before="env -u RANKRUN_KEY RANKRUN_KEY_FILE=key")
    first.wait_for("up", 2)
    assert join(keyed, 1, "./app", host="n3").finish(125).says("n3 claims index 1, which n2 has")
    keyed.touch("end")
    assert finish_all([first, second]).says("turned away", "n3 claims index 1")


@pytest.mark.parametrize("how", ["killed", "evicted", pytest.param("cut", marks=pytest.mark.release_only)])
def test_a_host_that_replaces_a_lost_one_joins_the_next_attempt(keyed, cluster, how):
    keyed.script('echo "attempt $RANKRUN_ATTEMPT on $(hostname)"; '
                 '((RANKRUN_ATTEMPT > 0)) || exec sleep infinity')
    rest = f"--restarts 1 --lost-timeout {2 if how == 'cut' else 100} --report report.json ./app"
    first, lost = join_all(keyed, rest)
    first.wait_for("attempt 0", 2)
    if how == "cut":
        cluster.cut("n2")
    else:
        lost.send(signal.SIGKILL if how == "killed" else signal.SIGTERM)
        left = lost.finish(-signal.SIGKILL if how == "killed" else 143)
        assert how == "killed" or left.says("this host leaves the job", "SIGTERM")
    result = finish_all([first, join(keyed, 1, rest, host="n3")])
    assert "attempt 1 on n3" in result.lines and result.says("n3 has joined in the place of n2")
    assert json.loads(keyed.read("report.json"))["hosts"] == "n[1,3]"
    if how == "cut":
        lost.wait_for_message("joins again")
        lost.send(signal.SIGTERM)
        lost.finish(143)


def test_a_job_goes_on_smaller_if_no_host_comes(keyed):
    keyed.script('echo "size $RANKRUN_SIZE"; ((RANKRUN_ATTEMPT > 0)) || exec sleep infinity')
    first, lost = join_all(keyed, "--restarts 1 --min-hosts 1 --start-timeout 3 ./app")
    first.wait_for("size 2", 2)
    lost.send(signal.SIGKILL)
    result = first.finish()
    assert "size 1" in result.lines and result.says("no host has joined with index 1", "goes on without n2")


def test_the_others_say_so_when_host_0_is_killed(keyed):
    first, second = join_all(keyed, "sh -c 'echo up; exec sleep infinity'")
    first.wait_for("up", 2)
    first.send(signal.SIGKILL)
    assert second.finish(125).says("link to host 0")


def hears_term(process):
    """The kernel drops a signal to pid 1 unless that catches or blocks it."""
    masks = re.findall(r"Sig(?:Cgt|Blk):\t(\w+)", process.proc_file("status"))
    return any(int(mask, 16) >> (signal.SIGTERM - 1) & 1 for mask in masks)


@pytest.mark.parametrize("index", [0, 1])
def test_as_pid_1_it_reaps_orphans_and_obeys_term(keyed, index):
    def init_of_host():
        (process,) = [each for each in keyed.processes("rankrun") if each.host == HOSTS[index]
                      and re.search(r"NSpid:.*\t1\n", each.proc_file("status"))] or [None]
        return process

    waiting = join(keyed, index, "true", before=AS_INIT)
    wait_until(lambda: (init := init_of_host()) and hears_term(init), "it to start")
    init_of_host().send(signal.SIGTERM)
    waiting.finish(143)

    jobs = join_all(keyed, "sh -c 'echo up; exec sleep infinity'", before=AS_INIT)
    jobs[0].wait_for("up", 2)
    init = init_of_host()
    enter = ["nsenter", "-t", str(init.pid), "--pid", "--mount", "sh", "-c"]
    subprocess.run([*enter, "sleep 0.1 &"], check=True)
    wait_until(lambda: "sleep" not in subprocess.check_output([*enter, "ps -o comm --ppid 1"], text=True),
               "the orphan to be reaped")
    init.send(signal.SIGTERM)
    finish_all(jobs, 143)


PLATFORMS = {
    "trainer": "PET_NODE_RANK={0} PET_NNODES=2 PET_NPROC_PER_NODE=1 PET_MASTER_ADDR=n1 "
               "JOB_COMPLETION_INDEX=0",
    "trainer_jax": "JAX_PROCESS_ID={0} JAX_NUM_PROCESSES=2 JAX_COORDINATOR_ADDRESS=n1:29500",
    "skypilot": "SKYPILOT_NODE_RANK={0} SKYPILOT_NUM_NODES=2 SKYPILOT_NODE_IPS=$'{2}\\nother'",
    "sagemaker": "SM_CURRENT_HOST={1} SM_HOSTS='[\"n10\", \"n1\"]'",
}


@pytest.mark.parametrize("variables", PLATFORMS.values(), ids=PLATFORMS)
def test_the_platform_gives_the_three_values(keyed, cluster, variables):
    jobs = [keyed.start(f"env {variables.format(index, name, cluster.address('n1'))} rankrun --starter join "
                        "sh -c 'echo $RANKRUN_RANK $(hostname)'", host=HOSTS[index])
            for index, name in enumerate(["n1", "n10"])]
    assert finish_all(jobs).lines == ["0 n1", "1 n2"]


@pytest.mark.parametrize("line, words", [
    ("rankrun --starter join true", "--node-index"),
    ("JOB_COMPLETION_INDEX=1 rankrun --starter join true", "--nodes"),
    ("rankrun --nodes 2 true", "needs --join"), ("rankrun --join n1:http true", "HOST:PORT"),
    ("rankrun --join n1 --nodes 2 --node-index 2 true", "count from 0"),
    ("rankrun --join n1 --nodes 2 --node-index 0 --hosts n2 true", "no list of hosts")])
def test_what_is_lacking_or_wrong_is_named(local, line, words):
    assert local.run(line, status=125).says(words)


def test_the_example_jobset_runs_with_names_that_are_published_late(head, cluster):
    require_command("dnsmasq")
    manifest = (CHECKOUT / "examples/kubernetes/jobset.yaml").read_text()
    command = json.loads(re.search(r"command: (\[.*\])", manifest)[1])
    count = int(re.search(r"completions: (\d+)", manifest)[1])
    head.load(MPI_BUILDS["openmpi4"])
    head.run(f"mpicc.openmpi -o hello {CHECKOUT}/examples/hello.c")
    head.write("key", KEY)
    head.write("resolv.conf", f"nameserver {cluster.address('head')}\n")
    domain = "hello.default.svc.cluster.local"
    # What the kubelet sets up. Only a pod's own name is in its hosts file.
    head.script(f"""hostname "hello-workers-0-$1"; echo "$2 $(hostname).{domain} $(hostname)" >"hosts-$1"
        mount --bind "hosts-$1" /etc/hosts; mount --bind resolv.conf /etc/resolv.conf
        JOB_COMPLETION_INDEX=$1 RANKRUN_KEY_FILE=key exec {shlex.join([*command[:-1], "./hello"])}""", "pod")
    hosts = [*HOSTS, "head"][:count]
    pods = [head.start(f"{AS_INIT} --uts ./pod {index} {cluster.address(host)}", host=host)
            for index, host in enumerate(hosts)]
    server = head.start("dnsmasq --no-daemon --conf-file=/dev/null --no-resolv --no-hosts --log-queries "
                        "--local=/cluster.local/ --addn-hosts=$PWD/published")
    server.wait_for_message("NXDOMAIN")
    head.run("until test -s hosts-0; do sleep 0.01; done")
    head.write("published", head.read("hosts-0"))
    server.send(signal.SIGHUP)
    assert finish_all(pods).out.count("Hello from") == count * int(command[command.index("--ppn") + 1])
    server.send(signal.SIGTERM)
    server.finish()
