"""A link that carries much moves from ssh to a direct connection, and changes to a faster cipher."""

import signal

import pytest

from cluster import wait_until
from harness.policy import RANKCTL, site_policy
from programs import RANKRUN

LINES = 600_000  # 4 MB
MOVED = "direct connection"
# It goes on until the link has moved, however long that takes.
LOUD_UNTIL_MOVED = """
    until ss -Htnp state established not sport = :22 | grep -q rankrun; do seq 200000; done
    echo moved; exec cat
"""


def open_ports(cluster):
    return [line for line in cluster.run("head", "ss -Hltnp").splitlines()
            if "rankrun" in line and "127.0.0.1" not in line]


def has_aes(process):
    return "libgcrypt" in process.proc_file("maps")


def assert_counts_in_order(head, options, hosts=1):
    """Returns what rankrun said."""
    result = head.run(f"rankrun -v {options} --label seq {LINES} >out")
    for rank in range(hosts):
        head.run(f"grep '^.\\?{rank}[]:] ' out | cut -d' ' -f2 | cmp - <(seq {LINES})")
    return result.err


def test_output_keeps_its_order_as_each_link_of_a_chain_moves(head):
    assert_counts_in_order(head, "--hosts n1,n2,n3 --fanout 1", hosts=3)


def test_input_does_too(head):
    assert head.run(f"seq {LINES} | rankrun --hosts n1 cat | cmp - <(seq {LINES})").err == ""


def test_the_port_closes_once_the_agent_has_connected(head, cluster):
    head.script(LOUD_UNTIL_MOVED)
    job = head.start("rankrun -v --hosts n1 ./app")
    job.wait_for_message(MOVED)
    job.wait_for("moved")
    wait_until(lambda: not open_ports(cluster), "the port to close")
    job.close_input()
    job.finish()


def test_a_quiet_job_opens_no_port_and_loads_no_cipher(head, cluster):
    head.script("seq 50000; echo ready; cat; seq 999999; echo loud; exec sleep infinity")
    job = head.start("rankrun -v --hosts n1 ./app")
    job.wait_for("ready")
    assert not open_ports(cluster) and MOVED not in job.err and not has_aes(head.agents()["n1"])
    job.close_input()
    job.wait_for("loud")
    assert has_aes(head.agents()["n1"])
    job.send(signal.SIGTERM)
    job.finish(143)


def test_a_site_can_forbid_it(head):
    site_policy(head, "[options]\nno-direct-links = true")
    assert MOVED not in assert_counts_in_order(head, "--hosts n1")


@pytest.mark.parametrize("policy, option, moves", [("false", "", True), ("true", "", False),
                                                   ("false", "--no-direct-links", False)])
def test_a_pools_links_follow_the_site_and_its_own_option(head, policy, option, moves):
    site_policy(head, f"[options]\nno-direct-links = {policy}")
    head.script((LOUD_UNTIL_MOVED.replace("exec cat", "") if moves else "") + f"seq {LINES}")
    result = head.run(f"{RANKCTL} pool -v {option} --hosts n1 -- rankrun ./app >/dev/null")
    assert (MOVED in result.err) == moves


def test_behind_a_firewall_the_link_stays_on_ssh_and_the_port_closes(head, cluster):
    cluster.filter_input("head", "drop")
    job = head.start(f"rankrun -v --hosts n1 sh -c 'seq {LINES}; echo done; exec cat'")
    job.wait_for("done")
    wait_until(lambda: not open_ports(cluster), "the port to close")
    job.close_input()
    result = job.finish()
    assert MOVED not in result.err and result.out.split() == [*map(str, range(1, LINES + 1)), "done"]


def test_by_way_of_a_jump_host_it_stays_on_ssh(head):
    assert MOVED not in assert_counts_in_order(head, "--hosts n1 --ssh 'ssh -J n2'")


def test_a_host_without_libgcrypt_keeps_the_first_cipher(head):
    head.write("agent", f"""
        #!/bin/sh
        exec unshare --mount sh -c 'mount --bind /dev/null /usr/lib/*/libgcrypt.so.20 &&
                                    exec "$@"' sh {RANKRUN} "$@"
    """, mode=0o755)
    assert_counts_in_order(head, "--hosts n1 --agent-path $PWD/agent")


def test_nothing_crosses_the_network_in_clear(head):
    head.write("listen.py", """
        import select, socket, sys
        wire = socket.socket(socket.AF_PACKET, socket.SOCK_RAW, socket.htons(3))
        wire.bind(("eth0", 0))
        print("listening", flush=True)
        direct, clear = 0, 0
        while select.select([wire, sys.stdin], [], [])[0] != [sys.stdin]:
            frame = wire.recv(1 << 17)
            direct += len(frame) > 1000 and int.from_bytes(frame[34:36], "big") != 22
            clear += b"199999" in frame
        print("direct" if direct else "ssh", "clear" if clear else "sealed")
    """)
    listener = head.start("python3 listen.py")
    listener.wait_for("listening")
    head.script(LOUD_UNTIL_MOVED.replace("exec cat", "yes 199999 | head -c 4000000"))
    head.run("rankrun --hosts n1 ./app >/dev/null")
    listener.close_input()
    assert listener.finish().out == "listening\ndirect sealed\n"


@pytest.mark.parametrize("loss", ["killed", "cut"])
def test_a_host_is_still_missed_after_the_move(head, cluster, loss):
    head.script(LOUD_UNTIL_MOVED)
    job = head.start("rankrun -v --lost-timeout 2 --hosts n1 ./app")
    job.wait_for_message(MOVED)
    job.wait_for("moved")
    if loss == "cut":
        cluster.cut("n1")
    else:
        head.agents()["n1"].send(signal.SIGKILL)
    assert job.finish(125).says("lost", "n1")
