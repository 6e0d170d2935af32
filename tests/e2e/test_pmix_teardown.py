"""libpmix survives jobs whose ranks all go at once, with some in a fence. See src/pmix/hang_up.h."""

from programs import RANKRUN


def test_jobs_that_end_with_ranks_in_a_fence_keep_their_status(local):
    local.script("""
        for _ in {1..10}; do rankrun -n 4 pmix_client abort 0 7 &>/dev/null; (($? == 7)) || exit 1; done
        rankrun -n 1 pmix_client
    """)
    # With freed memory overwritten, and one CPU for both threads, a double free shows at once.
    strict = "MALLOC_PERTURB_=165 GLIBC_TUNABLES=glibc.malloc.tcache_count=0"
    one_cpu = "taskset -c $(grep -oP 'Cpus_allowed_list:\\s+\\K\\d+' /proc/self/status) chrt --batch 0"
    result = local.run(f"{strict} {one_cpu} {RANKRUN.with_name('rankctl')} pool --ppn 4 -- ./app")
    assert result.out == "rank 0 of 1: read 1\n"
