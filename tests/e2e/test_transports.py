"""--transport and --fast-start, judged by the bytes that cross a host's interfaces."""

import pytest

from harness.policy import fake_node, site_policy
from programs import MPI_BUILDS
from programs.compiler import compile_program

MEGABYTE = 1 << 20
every_build = pytest.mark.parametrize("build", MPI_BUILDS.values(), ids=MPI_BUILDS)


def traffic_program(site, build):
    """Rank 0 sends rank 1 four megabytes."""
    site.load(build)
    return compile_program("traffic_probe", build.name, build.compiler)


def bytes_sent(cluster, host):
    rows = [line.replace(":", " ").split() for line in cluster.run(host, "cat /proc/net/dev").splitlines()]
    return {row[0]: int(row[9]) for row in rows[2:]}


def sent_during(site, host, command):
    before = bytes_sent(site.machine, host)
    assert "received 4 MiB" in site.run(command).out
    return {name: count - before[name] for name, count in bytes_sent(site.machine, host).items()}


@pytest.mark.release_only
@every_build
def test_shm_keeps_traffic_off_the_network(head, build):
    # Left alone, these would send everything through the loopback interface.
    head.environment |= {"OMPI_MCA_btl": "self,tcp", "UCX_TLS": "tcp", "I_MPI_FABRICS": "ofi",
                         "FI_PROVIDER": "tcp"}
    sent = sent_during(head, "head", f"rankrun -n 2 --transport shm {traffic_program(head, build)}")
    assert sum(sent.values()) < MEGABYTE


@pytest.mark.release_only
@every_build
def test_tcp_takes_the_interface_that_is_named(head, cluster, build):
    for number in (1, 2):
        cluster.change(f"n{number}", f"""
            ip link add fast0 link eth0 type macvlan mode bridge
            ip addr add 10.78.0.{number}/24 dev fast0
            ip link set fast0 addrgenmode none up
        """, undo="ip link delete fast0")
    head.environment |= {"OMPI_MCA_btl": "self", "UCX_TLS": "self", "FI_PROVIDER": "none"}
    launch = "rankrun --hosts n1,n2 --transport tcp --transport-iface fast0"
    # This build can hang in MPI_Finalize over TCP, under its own launcher too.
    ending = "abort" if build.name == "mpich4" else ""
    sent = sent_during(head, "n1", f"{launch} {traffic_program(head, build)} {ending}")
    assert sent["fast0"] > 4 * MEGABYTE


def test_what_cannot_work_is_refused(head):
    assert head.run("rankrun --hosts n1,n2 --transport shm true", status=125).says("one host", "n[1-2]")
    assert head.run("rankrun --transport tpc true", status=125).says("'tpc'", "tcp")
    assert head.run("rankrun --hosts n1 --transport-iface ib7 true", status=125).says("n1", "'ib7'")


def test_a_site_can_extend_and_add_transports(local):
    site_policy(local, """
        [[rule]]
        when.transport = ["tcp", "efa"]
        set.FI_PROVIDER = "special"
        [[rule]]
        set.OMPI_MCA_pml = "ucx"
    """)
    show = "printenv FI_PROVIDER OMPI_MCA_pml"
    assert local.run(f"rankrun --transport tcp {show}").out.split() == ["special", "ob1"]
    assert local.run(f"rankrun --transport efa {show}").out.split() == ["special", "ucx"]
    assert "built-in: --transport tcp" in local.run("rankrun --transport tcp --explain UCX_TLS").out


def test_fast_start_leaves_a_real_fabric_and_the_users_choice_alone(local):
    show = "rankrun --fast-start sh -c 'echo ${OMPI_MCA_mtl-none}'"
    assert local.run(f"RANKRUN_SYSFS=$PWD {show}").out.startswith("^")
    assert local.run(f"RANKRUN_SYSFS=$PWD OMPI_MCA_mtl=ofi {show}").out == "ofi\n"
    assert local.run(f"RANKRUN_SYSFS={fake_node(local, 8)} {show}").out == "none\n"


@pytest.mark.release_only
@every_build
def test_every_build_runs_with_fast_start(head, build):
    assert "received 4 MiB" in head.run(f"rankrun -n 2 --fast-start {traffic_program(head, build)}").out
