"""On the caller's host a rank has the caller's descriptors, whoever starts it."""

import pytest

from harness.batch import SlurmJob
from programs import RANKRUN

POOL = f"{RANKRUN.with_name('rankctl')} pool --ppn 2 --"
USES_DESCRIPTORS = """
    rankrun -n 1 sh -c 'echo mine >&3' 3>job.txt
    rankrun -n 1 cat <(echo substituted)
    rankrun -n 1 sh -c '{ echo stolen >&3; } 2>/dev/null || echo closed' 3>&-
    seq 2000 | { rankrun -n 1 sh -c 'for _ in $(seq 1990); do read -r _; done'; wc -l; }
"""
EXPECTED = "substituted\nclosed\n10\n"


@pytest.mark.parametrize("pool", ["", POOL], ids=["alone", "pool"])
def test_a_job_has_its_own_descriptors(local, pool):
    local.script(USES_DESCRIPTORS)
    assert local.run(f"{pool} ./app 3>pool.txt").out == EXPECTED
    assert (local.read("job.txt"), local.read("pool.txt")) == ("mine\n", "")


def test_so_it_has_on_the_node_of_a_batch_script(shared_slurm):
    assert SlurmJob(shared_slurm, "-N1", USES_DESCRIPTORS).finish().out == EXPECTED
    assert shared_slurm.read("job.txt") == "mine\n"


def test_a_wrapper_may_use_every_descriptor_up_to_9(site):
    site.script("exec 3>trace 4>&3 5>&3 6>&3 7>&3 8>&3 9>&3; exec pmi1_client")
    site.run("rankrun -n 2 ./app")
