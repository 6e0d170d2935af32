"""A second user can neither reach nor disturb the first one's job. docs/security.md has the table."""

import json
import re
import signal

import pytest

from cluster import wait_until
from harness.policy import EXAMPLES
from schedulers import StandInJob

pytestmark = pytest.mark.release_only

# Connects to each @NAME or HOST:PORT, says that it has no more to send, and prints whether it is answered.
KNOCK = """
    import contextlib, socket, sys
    for place in sys.argv[1:]:
        host, _, port = place.partition(":")
        with socket.socket(socket.AF_INET if port else socket.AF_UNIX) as link:
            link.connect((host, int(port)) if port else "\\0" + place[1:])
            answer = b""
            with contextlib.suppress(OSError):
                link.shutdown(socket.SHUT_WR)
                answer = link.recv(1)
            print("answered" if answer else "turned away")
"""
HOLD_NAMES = """
    import socket, sys
    held = [socket.socket(socket.AF_UNIX) for _ in sys.argv[1:]]
    for listener, name in zip(held, sys.argv[1:]):
        listener.bind("\\0" + name[1:])
        listener.listen()
    print("holding", flush=True)
    sys.stdin.read()
"""


def protocol_version(user):
    """As an agent names it in its greeting."""
    return user.run("rankrun --agent", 125).out.split()[-1]


def knock(user, places, host="head"):
    user.write("knock.py", KNOCK)
    return user.run(f"/usr/bin/python3 knock.py {' '.join(places)}", host=host).lines


def hold_names(user, names, host="head"):
    user.write("hold.py", HOLD_NAMES)
    holder = user.start(f"/usr/bin/python3 hold.py {' '.join(names)}", host=host)
    holder.wait_for("holding")
    return holder


def finish(*jobs):
    for job in jobs:
        job.close_input()
        job.finish()


def socket_names(user, host="head"):
    return sorted(set(re.findall(r"@rankrun\.\S+", user.run("cat /proc/net/unix", host=host).out)))


def jobs_of(user, host="head"):
    return [job["job"] for job in json.loads(user.run("rankctl ps --json", host=host).out)["jobs"]]


def start_held_job(user, options):
    """A job whose agents start only once the file "go" exists."""
    user.script('await test -e "$GO"; exec ssh "$@"', "late-ssh")
    user.environment["GO"] = f"{user.directory}/go"
    return user.start(f"rankrun --ssh ./late-ssh {options}")


def test_a_running_job_is_out_of_reach_on_every_host(cluster, user1, user2):
    job = user1.start("rankrun --hosts n1:1,n2:1 pmix_client hang")
    job.wait_for("ready", 2)
    [job_id] = jobs_of(user1)
    for host in ("head", "n1"):
        assert jobs_of(user2, host) == []
        for command in ("status", "stacks", "signal USR1", "kill"):
            assert user2.run(f"rankctl {command} {job_id}", 125, host).says("another user")
        assert knock(user2, socket_names(user2, host), host) == ["turned away"]
        assert knock(user1, socket_names(user1, host), host) == ["answered"]

    for process in user1.processes():
        denied = user2.run(f"kill -USR1 {process.pid} || cat /proc/{process.pid}/environ", 1).err
        assert "not permitted" in denied and "Permission denied" in denied
    [folder] = user2.run("ls -d /tmp/rankrun-*", host="n1").lines
    user2.run(f"! ls {folder} && ! touch {folder}/mine && ! mv {folder} /tmp/moved", host="n1")
    user1.run("rankctl kill")
    job.finish(143)


def test_both_pmix_ports_hang_up(cluster, user1, user2):
    job = user1.start("rankrun -n 1 pmix_client hang")
    job.wait_for("ready")
    ports = re.findall(r"127\.0\.0\.1:\d+", cluster.run("head", "ss -Htln src 127.0.0.1"))
    assert len(ports) == 2
    # A port that let the user in would wait for a greeting, and this would never end.
    for port in ports:
        user2.run(f"exec 9<>/dev/tcp/{port.replace(':', '/')} && cat <&9")
    job.send(signal.SIGTERM)
    assert job.finish(143).err.count("\n") == 1


def test_the_agents_port_serves_nobody_without_the_key(cluster, user1, user2):
    job = start_held_job(user1, "--hosts n1 --port-range 41000-41000 id -un")
    wait_until(lambda: cluster.run("head", "ss -Htln sport = 41000"), "rankrun's port")
    version = protocol_version(user2)
    ticket = f"rankrun-ticket {version} {'00' * 32} n1 {cluster.address('head')}:41000"
    assert user2.run(f"rankrun --agent --name-from HOST <<<'{ticket}'", 125, "n1").says("cannot connect back")
    user1.touch("go")
    assert job.finish().out == "user1\n"


def test_a_pool_serves_only_its_user_and_cannot_be_imitated(user1, user2):
    pool = user1.start("rankctl pool --hosts n1 -- sh -c 'echo $RANKRUN_POOL; exec cat'")
    pool.wait_for("\n")
    name = user1.environment["RANKRUN_POOL"] = user2.environment["RANKRUN_POOL"] = pool.out.strip()
    assert user2.run("rankrun true", 125).says("another user")
    assert knock(user2, [f"@{name}"]) == ["turned away"]
    assert user1.run("rankrun id -un").out == "user1\n"
    finish(pool)
    holder = hold_names(user2, [f"@{name}"])
    assert user1.run("rankrun true", 125).says("another user")
    finish(holder)


def test_a_jobs_socket_can_be_neither_taken_first_nor_imitated(head, user1, user2):
    job = start_held_job(user1, "--hosts n1 signal_reporter")
    [seen] = wait_until(lambda: socket_names(user2), "the job's socket")
    [job_id] = jobs_of(user1)
    stem = f"@rankrun.job.{user1.uid}"
    imitations = [f"{stem}.{job_id}", f"{stem}.{job_id}.0", f"{stem}.00000000.0"]
    holders = [hold_names(user2, imitations), hold_names(user2, [seen, *imitations], "n1")]
    user1.touch("go")
    job.wait_for("ready")
    for host in ("head", "n1"):
        assert wait_until(lambda: jobs_of(user1, host), "the job to be listed") == [job_id]
        assert "signal_reporter" in user1.run("rankctl status", host=host).out
    user1.run("rankctl kill", host="n1")
    job.finish(143)
    finish(*holders)


def test_only_its_user_can_read_a_ticket(user1, user2):
    job = StandInJob("lsf", {"n1": 1}, user1.directory.parent / "job", user1.environment)
    user1.environment = job.environment | {"LSF_BINDIR": str(user1.directory)}
    user1.script('echo "$@" >command; exec sleep infinity', "blaunch")
    launch = user1.start("rankrun true")
    wait_until((user1.directory / "command").exists, "blaunch to be called")
    [ticket] = user1.directory.glob(".rankrun-ticket-*")
    assert "Permission denied" in user2.run(f"cat {ticket}", 1).err
    launch.send(signal.SIGTERM)
    launch.finish(143)
    assert not [*user1.directory.glob(".rankrun-ticket-*"), *user1.home.glob(".rankrun-ticket-*")]


@pytest.mark.parametrize("plant", ["install -m 644 ticket", "ln -s $DECOY", "mkfifo -m 666"])
def test_an_agent_passes_over_a_ticket_that_another_user_has_put_in_its_way(user1, user2, plant):
    """Each ticket names a closed port, and the agent's complaint shows which one it has read."""
    version = protocol_version(user1)
    for user, name, port in ((user1, "ticket", 41001), (user1, "decoy", 41002), (user2, "ticket", 41002)):
        user.run(f"umask 077; echo rankrun-ticket {version} {'00' * 32} - 127.0.0.1:{port} >{name}")
    user2.run(f"DECOY={user1.directory}/decoy; {plant} /tmp/ticket")
    assert user1.run("rankrun --agent --ticket n1 /tmp/ticket $PWD/ticket", 125).says("127.0.0.1:41001")
    user2.run("rm /tmp/ticket")


@pytest.mark.parametrize("plant", ["install -m 666 /dev/null", "ln -s $PRECIOUS"])
@pytest.mark.parametrize("option", ["--output", "--report"])
def test_a_result_does_not_go_to_a_name_that_another_user_has_taken(user1, user2, option, plant):
    user1.run("echo precious >precious")
    user2.run(f"PRECIOUS={user1.directory}/precious; {plant} /tmp/result")
    assert user1.run(f"rankrun {option} /tmp/result echo secret", 125).says("/tmp/result", "another user")
    assert user1.read("precious") == "precious\n"
    assert "secret" not in user2.run("cat /tmp/result && rm /tmp/result").out
    user1.run(f"for again in 1 2; do rankrun {option} /tmp/result true || exit; done; rm /tmp/result")


def test_names_that_follow_from_a_jobs_id_or_pid_deny_nothing_and_are_left_alone(user1, user2):
    for name in ("scratch.toml", "scratch.sh"):
        user1.write(name, (EXAMPLES / name).read_text(), 0o755)
    job = start_held_job(user1, "--hosts n1 --policy scratch.toml --report /tmp/r.json pmix_client")
    [job_id] = wait_until(lambda: jobs_of(user1), "the job to be listed")
    # Clean-up would take the last two for abandoned, if they were user1's.
    names = f"/tmp/r.json.{job.pid}.part /tmp/scratch-{job_id} /tmp/scratch-{job_id}.0 /tmp/rankrun-{job_id}"
    files = " ".join(f"{name}/held-on-n1" for name in names.split()) + " /dev/shm/mpich_shm_0"
    for host in ("head", "n1"):
        user2.run(f"umask 0; mkdir {names} && touch {files}", host=host)
    user1.touch("go")
    assert job.finish().err == ""
    assert json.loads(user1.run("cat /tmp/r.json && rm /tmp/r.json").out)["job"] == job_id
    for host in ("head", "n1"):
        user2.run(f"rm {files} && rmdir {names}", host=host)
