"""A job that cannot start on some hosts starts on none, and says where and why."""

import signal

import pytest

from cluster import wait_until
from harness import mentions
from programs import RANKRUN

flat_and_deep = pytest.mark.parametrize("tree", ["", "--fanout 1"], ids=["flat", "deep"])


def only_on_n2(head, cluster, script, command, status):
    """Runs a job on n1 to n4, of which only n2 has what `script` makes in its own /tmp."""
    cluster.run("n2", script)
    result = head.run(f"rankrun --hosts n[1-4]:2 {command}", status)
    cluster.run("n2", "rm -r /tmp/only")
    return result


def assert_one_message_and_no_rank(head, result, *facts):
    assert result.says("n[1,3-4]", *facts)
    assert result.err.count("rankrun: ") == 1
    assert not (head.directory / "started").exists()


@flat_and_deep
def test_the_program_is_missing_on_some_hosts(head, cluster, tree):
    result = only_on_n2(head, cluster, "cp /bin/touch /tmp/only", f"{tree} /tmp/only started", 127)
    assert_one_message_and_no_rank(head, result, "/tmp/only")


def test_the_interpreter_is_missing_on_some_hosts(head, cluster):
    head.write("app", "#!/tmp/only\ntouch started\n", mode=0o755)
    result = only_on_n2(head, cluster, "cp /bin/sh /tmp/only", "./app", 127)
    assert_one_message_and_no_rank(head, result, "/tmp/only", "interpreter")


def test_the_directory_is_missing_on_some_hosts(head, cluster):
    command = f"--wdir /tmp/only touch {head.directory}/started"
    result = only_on_n2(head, cluster, "mkdir /tmp/only", command, 125)
    assert_one_message_and_no_rank(head, result, "/tmp/only")


def test_the_callers_own_directory_is_missing_on_the_hosts(head):
    result = head.run("mkdir /tmp/here; cd /tmp/here; trap 'rmdir /tmp/here' EXIT; "
                      "rankrun --hosts n1:1,n2:1 pwd", 125)
    assert result.says("/tmp/here", "n[1-2]")
    assert result.out == ""


def test_the_program_need_not_exist_on_the_launch_host(head, cluster):
    cluster.run("n1", "cp /bin/hostname /tmp/only")
    assert head.run("rankrun --hosts n1 /tmp/only").out == "n1\n"
    cluster.run("n1", "rm /tmp/only")


def test_a_shared_library_is_missing_on_one_host(head, cluster):
    head.write("app.c", "#include <unistd.h>\nint main(void) { pause(); }\n")
    head.run("cc -shared -x c /dev/null -o libsolver.so && "
             "cc app.c -o app -Wl,--no-as-needed,-rpath,/tmp -L. -lsolver")
    cluster.run("n1", f"cp {head.directory}/libsolver.so /tmp")
    result = head.run("rankrun --hosts n1:2,n2:2 ./app", 127)
    cluster.run("n1", "rm /tmp/libsolver.so")
    assert any("libsolver.so" in message and "n2" in message for message in result.err.split("rankrun: ")[1:])


@flat_and_deep
def test_ssh_is_refused(head, cluster, tree):
    cluster.filter_input("n3", "tcp dport 22 reject with tcp reset")
    result = head.run(f"rankrun {tree} --hosts n[1-4]:1 --start-timeout 1000 touch started", 125)
    assert result.says("n3", "Connection refused", "ssh", f"{RANKRUN}")
    assert not (head.directory / "started").exists()


def test_a_host_name_does_not_resolve(head):
    result = head.run("rankrun --hosts n1:1,n99:1 --start-timeout 1000 true", 125)
    assert result.says("n99", "Could not resolve")


def test_the_ssh_command_does_not_exist(head):
    assert head.run("rankrun --hosts n1 --ssh /no/such/ssh true", 125).says("/no/such/ssh")


def test_ssh_wants_a_password(head, cluster):
    """An sshd that takes only passwords, and a client that is free to ask at the terminal."""
    settings = cluster.folder / "ssh"
    client_settings = (settings / "ssh_config").read_text().replace("BatchMode yes\n", "")
    cluster.replace_file(settings / "ssh_config", client_settings + "Host n2\nPort 2222\n")
    head.write("sshd_config", f"HostKey {settings}/host_key\nPort 2222\nPidFile none\nUsePAM no\n"
               "AuthenticationMethods password\nPermitRootLogin yes\n")
    server = head.start(f"/usr/sbin/sshd -D -e -f {head.directory}/sshd_config", host="n2")
    server.wait_for_message("Server listening")

    result = head.start_on_terminal("rankrun --hosts n1:1,n2:1 --start-timeout 1000 true").finish(125)
    assert "rankrun: " in result.out and mentions(result.out, "n2") and "Permission denied" in result.out
    server.close()


def test_the_agent_is_not_installed(head, cluster):
    result = only_on_n2(head, cluster, f"cp {RANKRUN} /tmp/only",
                        "--agent-path /tmp/only --start-timeout 1000 true", 125)
    assert result.says("/tmp/only", "No such file")


def test_an_ssh_that_succeeds_without_starting_the_agent_is_a_failure(head, cluster):
    cluster.set_login_script("n2", "echo Account closed >&2; exit 0")
    assert head.run("rankrun --hosts n1:1,n2:1 --start-timeout 1000 true", 125).says("n2", "Account closed")


def test_start_timeout_gives_up_on_hosts_that_stall(head, cluster):
    cluster.cut("n2")
    cluster.cut("n3")
    result = head.run("rankrun --hosts n[1-3]:1 --start-timeout 2 touch started", 125)
    assert result.says("n[2-3]", "ssh")
    assert not (head.directory / "started").exists()


@pytest.mark.release_only
def test_hosts_that_are_awaited_are_named_and_may_still_join(head, cluster):
    for host in ("n2", "n3"):
        cluster.set_login_script(host, f"until test -e {head.directory}/go; do sleep 0.05; done")
    piped = head.start("rankrun --hosts n[1-3]:1 hostname")
    on_terminal = head.start_on_terminal("rankrun --hosts n[1-3]:1 hostname")
    piped.wait_for_message("n[2-3]")
    on_terminal.wait_for("n[2-3]")
    head.touch("go")
    result = piped.finish()
    assert result.lines == ["n1", "n2", "n3"]
    assert "\r" not in result.err
    assert "\r" in on_terminal.finish().out.replace("\r\n", "\n")  # The progress line is redrawn in place.


@pytest.mark.parametrize("number, status", [(signal.SIGINT, 130), (signal.SIGKILL, -signal.SIGKILL)],
                         ids=["INT", "KILL"])
def test_a_start_that_stalls_can_be_ended(head, cluster, number, status):
    cluster.cut("n2")
    job = head.start("rankrun --hosts n1:1,n2:1 --start-timeout 1000 true")
    wait_until(lambda: "n1" in head.agents() and len(head.processes("ssh")) == 2, "the start to stall")
    job.send(number)
    job.finish(status)


def test_timeout_counts_while_the_start_stalls(head, cluster):
    cluster.cut("n2")
    head.run("rankrun --hosts n2 --start-timeout 1000 --timeout 0.3 true", 124)
