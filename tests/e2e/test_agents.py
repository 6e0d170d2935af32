"""Agents start over ssh, whatever the remote login and the network look like."""

import re
import shutil
import signal

import pytest

from cluster import wait_until
from programs import RANKRUN, require_command

NODES = ["n1", "n2", "n3", "n4"]
PORTS = "--port-range 41000-41009"
both_kinds_of_link = pytest.mark.parametrize("link", ["", PORTS], ids=["ssh", "tcp"])


def hosts_reached(head, options):
    return head.run(f"rankrun --hosts n[1-4]:1 {options} hostname").lines


def starters(head, cluster, options):
    """For each node, the host whose ssh started its agent."""
    lines = head.run(f"rankrun --hosts n[1-4]:1 {options} sh -c 'echo $(hostname) $SSH_CLIENT'").lines
    host_at = {cluster.address(host): host for host in cluster.hosts}
    return {line.split()[0]: host_at[line.split()[1]] for line in lines}


def listening_ports(cluster, host):
    listing = cluster.run(host, "ss -Hltn 'not sport = 22 and not src 127.0.0.1'")
    ports = [int(line.split()[3].rpartition(":")[2]) for line in listing.splitlines()]
    return [port for port in ports if port not in (6817, 6818)]  # Slurm's, if another test started it.


@pytest.mark.parametrize("fanout", [1, 2])
def test_agents_start_each_other_as_a_tree(head, cluster, fanout):
    parents = list(starters(head, cluster, f"--fanout {fanout}").values())
    assert len(parents) == 4
    assert max(map(parents.count, parents)) == fanout


@pytest.mark.parametrize("verdict", ["reject with tcp reset",
                                     pytest.param("drop", marks=pytest.mark.release_only)])
def test_agents_start_flat_where_hosts_cannot_ssh_to_each_other(head, cluster, verdict):
    for host in NODES:
        cluster.filter_input(host, f"ip saddr != {cluster.address('head')} tcp dport 22 {verdict}")
    assert starters(head, cluster, "--fanout 2") == dict.fromkeys(NODES, "head")


def test_the_remote_path_does_not_matter(head, cluster):
    for host in NODES:
        cluster.set_login_script(host, "PATH=/nowhere")
    assert hosts_reached(head, "") == NODES


def test_rankrun_may_live_under_a_path_with_spaces_and_quotes(head):
    folder = head.directory / "it's $here"
    folder.mkdir()
    shutil.copy(RANKRUN, folder)
    assert head.run("./it*/rankrun --fanout 1 --hosts n1:1,n2:1 hostname").lines == ["n1", "n2"]


def test_agent_path_names_the_remote_program(head):
    head.script(f'hostname >>{head.directory}/started; exec "{RANKRUN}" "$@"')
    assert hosts_reached(head, f"--fanout 2 --agent-path {head.directory}/app") == NODES
    assert sorted(head.read("started").split()) == NODES


def test_ssh_names_the_command_that_reaches_a_host(head):
    head.script('echo "$1 $2" >>calls; exec ssh "${@:2}"')
    assert head.run("rankrun --ssh './app --mine' --hosts root@n1:1,n2:1 hostname").lines == ["n1", "n2"]
    assert sorted(head.read("calls").splitlines()) == ["--mine n2", "--mine root@n1"]


@both_kinds_of_link
def test_a_login_script_that_prints_does_no_harm(head, cluster, link):
    for host in NODES:
        cluster.set_login_script(host, r"seq 5000; echo Welcome >&2; printf '\0\377no newline'")
    assert hosts_reached(head, f"--fanout 2 {link}") == NODES


@pytest.mark.parametrize("user", ["guest", "tcshguest"], ids=["sh", "tcsh"])
def test_a_login_shell_other_than_bash_does_no_harm(head, user):
    require_command("tcsh")
    shutil.copy(RANKRUN, head.directory)  # The guests may not be able to read the checkout.
    head.environment["AWKWARD"] = "a!b\n'c'"
    result = head.run(f"./rankrun --hosts {user}@n1 sh -c 'id -un; echo \"$AWKWARD\"'")
    assert result.out == f"{user}\na!b\n'c'\n"


@both_kinds_of_link
def test_every_host_may_have_the_same_docker_address(head, cluster, link):
    for host in cluster.hosts:
        cluster.change(host, "ip link add docker0 up type bridge; ip address add 172.17.0.1/16 dev docker0",
                       undo="ip link del docker0")
    assert hosts_reached(head, f"--fanout 2 {link}") == NODES


@both_kinds_of_link
def test_the_launch_host_may_have_an_interface_that_others_cannot_reach(head, cluster, link):
    cluster.change("head", "ip link add campus up type bridge; ip address add 10.1.0.1/24 dev campus",
                   undo="ip link del campus")
    assert hosts_reached(head, link) == NODES


@both_kinds_of_link
def test_the_launch_hosts_name_need_not_resolve_remotely(head, cluster, link):
    for host in NODES:
        cluster.forget_name(host, "head")
    assert hosts_reached(head, link) == NODES


def test_a_firewall_may_pass_nothing_but_ssh(head, cluster):
    for host in cluster.hosts:
        cluster.filter_input(host, "tcp dport 22 accept", "drop")
    assert len(head.run("rankrun --fanout 2 --hosts n[1-4]:2 pmix_client direct").lines) == 8


def test_by_default_no_port_is_open_to_the_network(head, cluster):
    job = head.start("rankrun --fanout 1 --hosts head:1,n1:1,n2:1 pmix_client hang")
    job.wait_for("ready", 3)
    assert [listening_ports(cluster, host) for host in ("head", "n1", "n2")] == [[], [], []]
    job.send(signal.SIGTERM)
    job.finish(143)


@pytest.mark.parametrize("option, ports", [(PORTS, range(41000, 41010)), ("--iface eth0", range(65536))],
                         ids=["port_range", "iface"])
def test_agents_dial_back_when_asked_to_and_the_port_then_closes(head, cluster, option, ports):
    job = head.start(f"rankrun --hosts n1:1,n2:1 {option} pmi1_client hang")
    job.wait_for("ready", 2)
    links = cluster.run("head", "ss -Htn state established 'not dport = 22 and not src 127.0.0.1'")
    used = [int(port) for port in re.findall(rf"{cluster.address('head')}\]?:(\d+)", links)]
    assert len([port for port in used if port in ports]) >= 2
    wait_until(lambda: not listening_ports(cluster, "head"), "the port to close")
    job.send(signal.SIGTERM)
    job.finish(143)


def test_an_interface_that_does_not_exist_gives_125(head):
    assert head.run("rankrun --hosts n1 --iface ib7 true", 125).says("ib7")


def test_stray_connections_and_garbage_do_not_disturb_the_job(head, cluster):
    cluster.set_login_script("n1", f"until test -e {head.directory}/go; do sleep 0.01; done")
    job = head.start(f"rankrun --hosts n1:2 {PORTS} pmi1_client")
    port = wait_until(lambda: listening_ports(cluster, "head"), "rankrun's port")[0]
    target = f"/dev/tcp/{cluster.address('head')}/{port}"
    head.run(f"""
        : >{target} || exit
        (echo 'GET / HTTP/1.0' >{target}; head -c 100000 /dev/urandom >{target}) 2>/dev/null; true
    """, host="n3")
    silent = head.start(f"bash -c 'exec 9<>{target}; echo connected; cat <&9 >/dev/null; true'")
    silent.wait_for("connected")
    head.touch("go")
    assert len(job.finish().lines) == 2
    silent.finish()


def test_an_agent_of_another_job_is_turned_away(head, cluster):
    """Two jobs' ports are crossed, so that one job's agent brings its key to the other job."""
    cluster.set_login_script("n1", f"until test -e {head.directory}/go; do sleep 0.01; done")
    waiting = head.start("rankrun --hosts n1 --port-range 41000-41000 hostname")
    wait_until(lambda: listening_ports(cluster, "head"), "rankrun's port")
    cluster.change("n2", "nft -f - <<<'table ip crossed { chain output { type nat hook output priority 0; "
                   f"tcp dport 41001 dnat to {cluster.address('head')}:41000; }}; }}'",
                   undo="nft flush ruleset")
    crossed = head.run("rankrun --hosts n2 --port-range 41001-41001 --start-timeout 1.5 hostname", 125)
    assert crossed.out == ""
    head.touch("go")
    assert waiting.finish().out == "n1\n"


def test_the_job_travels_encrypted_and_in_no_command_line(head):
    head.script('echo "$@" >words; tee sent | ssh "$@" | tee received')
    head.environment["SECRET"] = "secret-variable"
    result = head.run("rankrun --ssh ./app --hosts n1 sh -c 'echo $SECRET $0; cat' secret-argument "
                      "<<<secret-input")
    assert result.out == "secret-variable secret-argument\nsecret-input\n"
    for name in ("words", "sent", "received"):
        wait_until((head.directory / name).read_bytes, f"the copy of what was {name}")
        assert b"secret" not in (head.directory / name).read_bytes()


def test_an_agent_of_another_version_gets_a_plain_message(head):
    head.script("echo rankrun-agent 99.0.0; exec cat >/dev/null")
    own_version = head.run("rankrun --version").out.split()[1]
    result = head.run(f"rankrun --hosts n1 --agent-path {head.directory}/app true", 125)
    assert result.says("n1", "99.0.0", own_version)
