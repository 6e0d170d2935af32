"""What matters most of PMIx, with each libpmix as the server; and the messages that ranks hand to it."""

import signal

import pytest

from cluster import wait_until
from programs import DEPS, MPI_BUILDS, RANKRUN, Unavailable

POOL = f"{RANKRUN.with_name('rankctl')} pool"
# libpmix 4.2 is the system's.
LIBRARIES = {"pmix4": None, "pmix5": DEPS / "openmpi5/lib", "pmix6": DEPS / "pmix/lib"}
# The other files run these cases with the system's.
newer_servers = pytest.mark.parametrize("server", ["pmix5", "pmix6"], indirect=True)
slow = pytest.mark.release_only


@pytest.fixture(params=LIBRARIES)
def server(request, head):
    """`head`, whose jobs and pools this libpmix serves."""
    if folder := LIBRARIES[request.param]:
        if not (folder / "libpmix.so.2").exists():
            raise Unavailable(f"{folder} has no libpmix; run tools/install-deps test")
        head.environment["RANKRUN_PMIX_LIBRARY"] = f"{folder}/libpmix.so.2"
    return head


def everyone_read_everyone(ranks):
    return [f"rank {rank} of {ranks}: read {ranks}" for rank in range(ranks)]


def load(site, name):
    site.load(MPI_BUILDS[name])
    return MPI_BUILDS[name]


# --- Wire-up, spawn and pools --------------------------------------------------------------------


@newer_servers
def test_the_chosen_library_serves_every_host(server):
    server.script("pmix_client >/dev/null; echo served; await test -e end")
    job = server.start("rankrun --hosts head,n1 ./app")
    job.wait_for("served", 2)
    folder = server.environment["RANKRUN_PMIX_LIBRARY"].removesuffix("libpmix.so.2")
    assert {process.host for process in server.processes()
            if process.is_launcher and f"{folder}libpmix" in process.proc_file("maps")} == {"head", "n1"}
    server.touch("end")
    job.finish()


@newer_servers
@pytest.mark.parametrize("mode", ["wireup", "direct"])
def test_ranks_wire_up(server, mode):
    assert server.run(f"rankrun --hosts head:2,n1:2 pmix_client {mode}").lines == everyone_read_everyone(4)


@newer_servers
def test_a_pool_outlives_jobs_that_abort_and_crash(server):
    server.script("""
        for _ in 1 2 3; do
            rankrun -n 4 pmix_client abort 3 7 &>/dev/null; (($? == 7)) || exit 1
            rankrun -n 4 pmix_client crash 0 &>/dev/null; (($? == 139)) || exit 2
        done
        rankrun -n 4 pmix_client
    """)
    assert server.run(f"{POOL} --hosts head:2,n1:2 -- ./app").lines == everyone_read_everyone(4)


@slow
@newer_servers
@pytest.mark.parametrize("name", ["openmpi4", "openmpi5"])
def test_open_mpi_spawns_and_connects_to_its_children(server, name):
    probe = load(server, name).dynamic_probe()
    result = server.run(f"rankrun --fast-start --hosts head:1,n1:2 -n 1 {probe} spawn 2 {probe} child")
    assert {"child 0 of program 0 on n1 in work:", "child 1 of program 0 on n1 in work:",
            "spawned 2"} <= {*result.lines}


@slow
@newer_servers
def test_a_session_of_open_mpi_makes_a_group(server):
    probe = load(server, "openmpi5").dynamic_probe()
    result = server.run(f"rankrun --fast-start --hosts head:2,n1:1 {probe} session 0 2")
    assert {"member 0 of 2", "member 1 of 2"} <= {*result.lines}


def test_calls_that_are_not_served_are_answered_and_harm_nothing(server):
    assert server.run("rankrun --hosts head,n1 pmix_client others").lines == everyone_read_everyone(2)


# --- PMIx_Log ------------------------------------------------------------------------------------


def test_a_message_that_every_rank_repeats_is_printed_once(server):
    result = server.run("rankrun --fanout 1 --hosts head:2,n1:1,n2:2 pmix_client log")
    assert result.lines == [f"note of rank {rank}" for rank in range(5)]
    # libpmix 6.1 complains of every greeting of a 4.2 client.
    assert [line for line in result.err.splitlines() if "UNPACK_READ_PAST_END" not in line] == [
        "warning of rank 0", "rankrun: ranks 1-4 had the same message as rank 0 (help.txt: warning)"]


def test_each_job_of_a_pool_gets_the_message_that_it_logs_as_it_aborts(server):
    server.script("for _ in 1 2 3; do rankrun -n 2 pmix_client fatal; echo $?; done")
    result = server.run(f"{POOL} --hosts head:1,n1:1 -- ./app")
    assert result.lines == ["6"] * 3
    assert result.err.count("fatal error\n") == 3


def test_a_message_that_is_still_unread_when_its_rank_has_gone_is_printed(server):
    job = server.start("rankrun -n 1 pmix_client parting")
    job.wait_for("ready")
    readers = server.processes("rank-pmix") + server.processes("rankrun")
    [rank] = server.processes("pmix_client")
    for reader in readers:
        reader.send(signal.SIGSTOP)
        wait_until(reader.is_stopped, f"{reader.name} to stop")
    sent = rank.bytes_written()
    server.touch("go")
    wait_until(lambda: rank.bytes_written() > sent + len("parting words") + 16, "the message to be sent")
    rank.send(signal.SIGKILL)
    wait_until(lambda: not server.processes("pmix_client"), "the rank to end")
    for reader in readers:
        reader.send(signal.SIGCONT)
    assert "parting words\n" in job.finish(137).err


def test_an_empty_choice_of_library_is_no_choice(local):
    assert local.run("RANKRUN_PMIX_LIBRARY= rankrun -n 2 pmix_client").lines == everyone_read_everyone(2)


def test_a_message_gets_its_ranks_label_and_file(local):
    local.run("rankrun -n 2 --error err.%r pmix_client fatal", 6)
    assert (local.read("err.0"), local.read("err.1")) == ("", "fatal error\n")
    labelled = local.run("rankrun -n 2 --label sh -c 'echo plain >&2; exec pmix_client fatal'", 6).err
    assert labelled.splitlines().count("1: fatal error") == 1


@slow
def test_a_rank_that_logs_in_a_loop_is_refused_and_fills_no_memory(server):
    def peak_megabytes(count):
        job = server.start(f"rankrun -n 1 pmix_client flood {count}")
        job.wait_for("refused")
        peak = sum(process.peak_megabytes() for process in server.processes() if process.is_launcher)
        job.close_input()
        result = job.finish()
        # Every line was either printed or refused.
        assert result.err.count("0" * 990) + int(result.out.split()[1]) == count
        assert result.says("limit of 1 MiB")
        return peak

    assert peak_megabytes(4000) - peak_megabytes(1200) < 4  # libpmix alone would keep 9 MB


@slow
@pytest.mark.parametrize("server, name", [("pmix4", "openmpi4"), *((each, "openmpi5") for each in LIBRARIES)],
                         indirect=["server"])
def test_open_mpi_names_the_call_that_failed(server, name):
    result = server.run(f"rankrun --fast-start --hosts head,n1 {load(server, name).mpi_probe()} misuse", 6)
    assert result.says("rank 1", "MPI_Send")
    assert result.err.count("MPI_ERR_RANK") == 1


@slow
@pytest.mark.parametrize("folds, times", [(1, 1), (0, 3)])
def test_a_warning_of_open_mpi_5_is_printed_once_unless_each_is_asked_for(head, folds, times):
    head.environment |= {"OMPI_MCA_btl_tcp_if_include": "eth0,no-such/net",
                         "OMPI_MCA_opal_base_help_aggregate": str(folds)}
    result = head.run(f"rankrun --fast-start -n 3 {load(head, 'openmpi5').mpi_probe()}")
    assert result.err.count("no-such/net") == times
    assert result.says("had the same message") == bool(folds)
