"""A rank that waits for one that has gone ends the job, and every other wait goes on."""

import pytest

from programs import MPI_BUILDS

slow = pytest.mark.release_only

PMI = """
    ask() { echo "cmd=$*" >&$PMI_FD; read -r <&$PMI_FD; }
    init() { ask init pmi_version=1 pmi_subversion=2; }
    barrier() { ask barrier_in group=$1; }
"""


def write_ranks(site, *commands):
    """Writes ./app, in which each rank runs its command. `after RANK` waits until that rank has gone."""
    cases = "".join(f"{rank}) {command};;\n" for rank, command in enumerate(commands))
    site.script(f"""{PMI}
        after() {{ await has_ended pid.$1; }}
        steps() {{ pmix_client steps "$@"; }}
        echo $$ >pid.$rank
        case $rank in {cases} esac
    """)


def assert_stranded(result, gone, waiter):
    assert result.says(f"rank {gone}", f"rank {waiter}", "is waiting for it")
    assert f"rankrun: rank {gone} on " in result.err


# --- Barriers ------------------------------------------------------------------------------------


@pytest.mark.parametrize("waiter, leaver", [
    ("steps fence fence", "steps fence"),
    ("steps fence; after 1; steps fence", "steps fence"),
    ("init; barrier 0,1:7; barrier 0,1:7", "init; barrier 0,1:7; ask finalize"),
    ("after 1; init; barrier WORLD:3", "true"),
], ids=["second-fence", "later-fence", "second-group-barrier", "group-barrier"])
def test_a_barrier_that_a_gone_rank_has_missed_gives_1(site, waiter, leaver):
    write_ranks(site, waiter, leaver)
    assert_stranded(site.run("rankrun -n 2 ./app", 1), gone=1, waiter=0)


def test_a_pmix_group_that_a_gone_rank_has_missed_gives_1_under_keep_going_too(local):
    write_ranks(local, "steps group=0,1", "steps")
    assert_stranded(local.run("rankrun -n 2 --keep-going ./app", 1), gone=1, waiter=0)


@pytest.mark.parametrize("waiter", ["steps fence", "init; barrier 0,1:7", "steps get=1"])
def test_under_keep_going_a_wait_for_a_failed_rank_ends_the_job_with_that_failure(site, waiter):
    write_ranks(site, waiter, "exit 3")
    assert_stranded(site.run("rankrun -n 2 --keep-going ./app", 3), gone=1, waiter=0)


def test_a_wait_is_found_through_a_chain_of_hosts(head):
    write_ranks(head, "steps fence=0,2", "steps fence=1,3", "steps fence=0,2", "steps await=go")
    job = head.start("rankrun --fanout 1 --hosts n1,n2,n3,n4 ./app")
    head.run("until [[ -s pid.0 && ! -e /proc/$(<pid.0) ]]; do sleep 0.01; done; touch go")
    assert_stranded(job.finish(1), gone=3, waiter=1)


# The late member takes several review intervals, so that the other's wait is announced.
@pytest.mark.parametrize("member", ["steps fence=0,2 fence=0,2",
                                    "init; barrier 0,2:7; barrier 0,2:7; ask finalize"])
def test_a_barrier_goes_on_without_a_gone_rank_that_is_no_member(site, member):
    write_ranks(site, f"after 1; {member}", "true", f"after 1; sleep 0.3; {member}")
    site.run("rankrun -n 3 ./app")


@pytest.mark.parametrize("group", ["WORLD", "0,1,2:7"])
def test_a_barrier_goes_on_without_a_gone_rank_that_had_entered_it(site, group):
    member = f"init; barrier {group}; ask finalize; echo passed"
    write_ranks(site, member, f"init; echo cmd=barrier_in group={group} >&$PMI_FD; exit 3",
                f"after 1; sleep 0.3; {member}")
    assert site.run("rankrun -n 3 --keep-going ./app", 3).out == "passed\n" * 2


def test_a_pmix_fence_goes_on_without_a_gone_rank_that_had_entered_it(head):
    write_ranks(head, "steps fence", "steps begin-fence", "after 1; sleep 0.3; steps fence")
    head.run("rankrun --hosts n1,n2,n3 ./app")


def test_a_rank_that_has_finalized_waits_for_nobody(head):
    write_ranks(head, "steps begin-fence await=go; touch done; after 1; sleep 0.3",
                "sleep 0.3; touch go; await test -e done")
    head.run("rankrun --hosts n1,n2 ./app")


def test_a_pmix_client_that_never_fences_needs_no_peers(site):
    write_ranks(site, "after 1; steps put await=go", "true", "after 1; sleep 0.3; touch go")
    assert site.run("rankrun -n 3 ./app").err == ""


# --- Values --------------------------------------------------------------------------------------


@pytest.mark.parametrize("waiter, leaver", [
    ("after 1; steps get=1", "true"),
    ("after 1; steps get=1", "steps"),
    ("steps fence touch=asking get=1", "steps fence await=asking; sleep 0.2"),
], ids=["never-connected", "finalized", "leaves-later"])
def test_a_get_from_a_rank_that_has_gone_with_nothing_committed_gives_1(site, waiter, leaver):
    write_ranks(site, waiter, leaver)
    assert_stranded(site.run("rankrun -n 2 ./app", 1), gone=1, waiter=0)


def test_what_a_rank_has_committed_can_be_read_after_it_has_gone(site):
    write_ranks(site, "after 1; steps get=1", "steps put")
    assert site.run("rankrun -n 2 ./app").out == "card of 1\n"


def test_a_get_keeps_its_timeout(site):
    write_ranks(site, "steps get=1,1; touch done", "await test -e done")
    assert site.run("rankrun -n 2 ./app").out == "timed out\n"


def test_a_get_with_a_timeout_fails_and_ends_nothing_if_the_rank_has_gone(site):
    write_ranks(site, "after 1; steps get=1,1", "true")
    assert site.run("rankrun -n 2 ./app").out in ("timed out\n", "not found\n")


def test_a_wait_for_a_node_attribute_that_nobody_is_left_to_put_gives_1(local):
    request = "cmd=info-getnodeattr;key=a;wait=TRUE;"
    write_ranks(local, f"ask init pmi_version=2; printf %-6s%s {len(request)} '{request}' >&$PMI_FD; "
                       "exec sleep infinity", "true")
    assert_stranded(local.run("rankrun -n 2 ./app", 1), gone=1, waiter=0)


# --- MPI libraries -------------------------------------------------------------------------------

WITHOUT_FENCES = {"OMPI_MCA_pmix_base_async_modex": "1", "OMPI_MCA_async_mpi_init": "1",
                  "OMPI_MCA_async_mpi_finalize": "1", "OMPI_MCA_pmix_base_collect_data": "0"}


@slow
@pytest.mark.parametrize("name", ["mpich5", "openmpi4", "openmpi5"])
def test_an_mpi_program_beside_a_plain_one_gives_1(site, name):
    site.load(MPI_BUILDS[name])
    site.environment |= WITHOUT_FENCES
    write_ranks(site, f"exec {MPI_BUILDS[name].mpi_probe()}", "true")
    assert_stranded(site.run("rankrun -n 2 --fast-start ./app", 1), gone=1, waiter=0)


@slow
@pytest.mark.parametrize("name", ["openmpi4", "openmpi5"])
def test_under_keep_going_open_mpi_does_not_wait_in_finalize_for_a_failed_rank(head, name):
    head.load(MPI_BUILDS[name])
    probe = MPI_BUILDS[name].mpi_probe()
    result = head.run(f"rankrun --fast-start --keep-going --hosts n1,n2 {probe} leave 1 3", 3)
    assert_stranded(result, gone=1, waiter=0)
