"""PMI-1, PMI-2 and PMIx, through small clients that use one protocol each."""

import os
import signal

import pytest

from programs import Unavailable

every_protocol = pytest.mark.parametrize("client", ["pmi1_client", "pmi2_client", "pmix_client"])


def everyone_read_everyone(ranks):
    return sorted(f"rank {rank} of {ranks}: read {ranks}" for rank in range(ranks))


def hosts_that_loaded_libpmix(site):
    return {process.host for process in site.processes()
            if process.is_launcher and "libpmix" in process.proc_file("maps")}


@every_protocol
@pytest.mark.parametrize("ranks", [1, 5])
def test_every_rank_reads_what_every_rank_put(site, client, ranks):
    assert site.run(f"rankrun -n {ranks} {client}").lines == everyone_read_everyone(ranks)


def test_many_ranks_wire_up(site):
    assert site.run("rankrun -n 100 pmi1_client").lines == everyone_read_everyone(100)


def test_fences_may_follow_each_other(site):
    assert site.run("rankrun -n 4 pmi1_client wireup 50").lines == everyone_read_everyone(4)


@pytest.mark.parametrize("client", ["pmi1_client wireup 3", "pmi2_client", "pmix_client",
                                    "pmix_client direct"])
@pytest.mark.parametrize("fanout", [1, 2])
def test_wire_up_crosses_a_deep_tree(head, client, fanout):
    result = head.run(f"rankrun --fanout {fanout} --hosts n1:2,n2:1,head:1,n3:3,n4:1 {client}")
    assert result.lines == everyone_read_everyone(8)


def test_pmi1_describes_the_layout(site):
    expected = "(vector,(0,2,2))" if site.across_hosts else "(vector,(0,1,4))"
    assert site.run("rankrun -n 4 pmi1_client get PMI_process_mapping").lines == [expected] * 4


def test_pmi1_offers_the_hosts_topology(site):
    site.script('grep -c "<topology" "$(pmi1_client get PMI_hwloc_xmlfile)"')
    assert site.run("rankrun -n 2 ./app").lines == ["1"] * 2


def test_pmi1_answers_at_once_for_an_absent_key(site):
    assert site.run("rankrun -n 2 pmi1_client get never-put").lines == ["absent"] * 2


def test_pmi2_node_attributes_stay_on_their_host(site):
    hosts = site.rank_hosts(4)
    assert site.run("rankrun -n 4 pmi2_client node").lines == [
        f"rank {rank}: leader {hosts.index(host)}" for rank, host in enumerate(hosts)]


def test_pmix_fetches_what_a_fence_did_not_collect(site):
    assert site.run("rankrun -n 5 pmix_client direct").lines == everyone_read_everyone(5)


def test_pmix_fences_a_subset(site):
    assert site.run("rankrun -n 6 pmix_client subset").lines == [
        f"rank {rank} of 6: read 3" for rank in (0, 2, 4)]


def test_pmix_fences_a_subset_that_leaves_out_whole_hosts(head):
    result = head.run("rankrun --fanout 1 --hosts n1,n2,n3,n4 -n 4 pmix_client subset")
    assert result.lines == ["rank 0 of 4: read 2", "rank 2 of 4: read 2"]


def test_pmix_describes_the_layout(head):
    assert head.run("rankrun --hosts n1:2,n2:1 pmix_client layout").lines == [
        "rank 0 of 3: local rank 0 of 2, 2 hosts, on n1 with 0,1",
        "rank 1 of 3: local rank 1 of 2, 2 hosts, on n1 with 0,1",
        "rank 2 of 3: local rank 0 of 1, 2 hosts, on n2 with 2"]


def test_libpmix_is_loaded_only_when_a_rank_asks(site):
    site.script("echo waiting; await test -e go; exec pmix_client hang")
    job = site.start("rankrun -n 2 ./app")
    job.wait_for("waiting", 2)
    assert hosts_that_loaded_libpmix(site) == set()
    site.touch("go")
    job.wait_for("ready", 2)
    assert hosts_that_loaded_libpmix(site) == set(site.layout(2))
    job.send(signal.SIGTERM)
    job.finish(143)


def test_the_pmix_port_hangs_up_on_another_user(site):
    if os.geteuid() != 0:
        raise Unavailable("acting as another user needs root")
    site.script("""
        setpriv --reuid=61001 --regid=65534 --clear-groups \\
            bash -c 'exec 9<>/dev/tcp/127.0.0.1/${PMIX_SERVER_URI4##*:} && echo connected && cat <&9'
        echo turned away
        await test -e go
        exec pmix_client
    """)
    job = site.start("rankrun -n 1 ./app")
    job.wait_for("connected\nturned away")
    assert hosts_that_loaded_libpmix(site) == set()
    site.touch("go")
    assert "rank 0 of 1: read 1" in job.finish().out


@pytest.mark.parametrize("message", [
    pytest.param("echo 'no command here'", id="pmi1_garbage"),
    pytest.param("tr '\\0' x </dev/zero", id="pmi1_endless"),
    pytest.param("echo cmd=init pmi_version=2 pmi_subversion=0; read -r <&$PMI_FD; "
                 "printf 'length cmd=x;'", id="pmi2_bad_length"),
    pytest.param("echo cmd=init pmi_version=2 pmi_subversion=0; read -r <&$PMI_FD; "
                 "printf '999999cmd=kvs-put;'", id="pmi2_too_long"),
])
def test_a_malformed_message_fails_the_job(site, message):
    site.script(f"if ((rank == 1)); then {{ {message}; }} >&$PMI_FD; fi; exec sleep infinity")
    assert site.run("rankrun -n 2 ./app", 125).says("rank 1", "PMI")
