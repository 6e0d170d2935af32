"""Host lists and host files decide where ranks run."""

import shutil

import pytest

from programs import RANKRUN


def placement(head, options):
    """The host of each rank, in the order of the ranks."""
    lines = head.run(f"rankrun --label {options} hostname").out.splitlines()
    host_by_rank = dict(line.split(": ") for line in lines)
    return " ".join(host_by_rank[str(rank)] for rank in range(len(lines)))


@pytest.mark.parametrize("options, hosts", [
    ("--hosts n1:2,n2:1", "n1 n1 n2"),
    ("--hosts 'n1 slots=2,n2:1'", "n1 n1 n2"),
    ("--hosts 'n[2-4]:1'", "n2 n3 n4"),
    ("--hosts 'n[1,3-4]:1,head:1'", "n1 n3 n4 head"),
    ("--hosts n1:1,n2:1,n1:2", "n1 n1 n1 n2"),
    ("--hosts n3", "n3"),
    ("--hosts n1,n2 -n 2", "n1 n2"),
    ("--hosts n1:2,n2:2 -n 3", "n1 n1 n2"),
    ("--hosts n1,n2 --ppn 2", "n1 n1 n2 n2"),
    ("--hosts n1:4,n2:4 --ppn 1", "n1 n2"),
    ("--hosts n1,n2,n3 --ppn 2 -n 3", "n1 n1 n2"),
    ("--hosts 10.77.0.2:2,root@n3:1", "n2 n2 n3"),
])
def test_a_host_list_places_the_ranks(head, options, hosts):
    assert placement(head, options) == hosts


def test_more_ranks_than_slots_simply_run(head):
    assert sorted(placement(head, "--hosts n1:1,n2:1 -n 4").split()) == ["n1", "n1", "n2", "n2"]


def test_a_host_file_may_mix_every_form(head):
    head.write("hosts", """
        # Comments and blank lines are skipped.

        n1 slots=2   # Open MPI's form
        root@n2:1
        n[3-4]:1
        n1:1
    """)
    assert placement(head, "--hostfile hosts") == "n1 n1 n1 n2 n3 n4"


def test_a_range_keeps_its_leading_zeros(head, cluster):
    names = cluster.folder / "hosts/head/hosts"
    cluster.replace_file(names, names.read_text() + "10.77.0.1 node09\n10.77.0.2 node10\n")
    assert placement(head, "--hosts 'node[09-10]:1'") == "n1 n2"


def test_ipv6_addresses_work_with_and_without_slots(head, cluster):
    for host, address in [("head", "fd77::ff"), ("n1", "fd77::1"), ("n2", "fd77::2")]:
        cluster.change(host, f"ip address add {address}/64 dev eth0 nodad",
                       undo=f"ip address del {address}/64 dev eth0")
    assert placement(head, "--hosts '[fd77::1]:2,fd77::2' -n 3") == "n1 n1 n2"


def test_each_host_may_have_its_own_user(head):
    shutil.copy(RANKRUN, head.directory)  # The guest may not be able to read the checkout.
    assert head.run("./rankrun --label --hosts guest@n1:1,n2:1 id -un").lines == ["0: guest", "1: root"]


@pytest.mark.parametrize("name", ["head", "localhost", "127.0.0.1", "10.77.0.254"])
def test_the_local_host_needs_no_ssh(head, name):
    assert placement(head, f"--ssh false --hosts {name}:2") == "head head"


def test_a_host_without_ranks_is_not_contacted(head, cluster):
    cluster.cut("n2")
    assert placement(head, "--hosts n1:2,n2:2 -n 2") == "n1 n1"


@pytest.mark.parametrize("entry", ["n1:many", "n1 slots=", "n[3-1]", "n[1-", "@n1", "-oOption"])
def test_an_error_in_a_host_file_names_the_file_and_the_line(head, entry):
    head.write("machines", f"# first\nn2\n{entry}\n")
    result = head.run("rankrun --hostfile machines true", 125)
    assert result.says("machines:3") or result.says("machines", "line 3")


@pytest.mark.parametrize("prepare", ["true", "echo '# no hosts' >machines"], ids=["absent", "empty"])
def test_a_host_file_with_no_hosts_gives_125(head, prepare):
    assert head.run(f"{prepare}; rankrun --hostfile machines true", 125).says("machines")
