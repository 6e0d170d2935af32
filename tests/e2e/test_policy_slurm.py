"""spank_rankrun.so gives Slurm's own srun the site's rules, on real Slurm."""

import os
import shutil

import pytest

from harness.manual import documented
from harness.policy import EXAMPLES, PLUGIN, fake_node, site_policy, variables_of
from harness.srun import with_our_srun

# slurmstepd cannot load a plugin that was built with a sanitizer.
pytestmark = [pytest.mark.release_only, pytest.mark.slurm]


@pytest.fixture
def plugged(cluster, head):
    """`head` with Slurm and the plugin running. Its nodes have 8 CPUs and 4 contexts."""
    folder = site_policy(head, "")
    del head.environment["RANKRUN_SITE_DIR"]
    (folder / "policy.d").mkdir()
    sysfs = fake_node(head, cpus=8, contexts=4)
    line = documented("spank_rankrun.so site=").text.strip()
    line = line.replace("/usr/local/lib/rankrun/spank_rankrun.so", str(PLUGIN))
    cluster.start_slurm({"plugstack.conf": f"{line.replace('/etc/rankrun', str(folder))} sysfs={sysfs}\n"})
    yield head
    (cluster.folder / "slurm/plugstack.conf").unlink()


def test_the_two_examples_under_plain_srun(plugged):
    for name in ("ucx-address.toml", "psm2-contexts.toml"):
        shutil.copy(EXAMPLES / name, plugged.directory / "site/policy.d")
    plugged.write("site/policy.toml", "[[rule]]\nforward = 'WILD_*'")
    plugged.script("""
        echo $PPID $UCX_IB_ADDR_TYPE $PSM2_MAX_CONTEXTS_PER_JOB $PSM2_SHAREDCONTEXTS_MAX \\
            $MPI_LOCALRANKID/$MPI_LOCALNRANKS
        await test -e finish
    """)
    srun = "env UCX_IB_SL=3 UCX_OTHER=1 WILD_CARD=1 srun --mpi=pmix -w n1 --mem=100"
    jobs = {ranks: plugged.start(f"{srun} -n {ranks} ./app") for ranks in (2, 6)}
    for (ranks, job), share in zip(jobs.items(), "13"):
        job.wait_for("\n", ranks)
        reports = [line.split() for line in job.out.splitlines()]
        assert sorted(report[1:] for report in reports) == [
            ["ib_global", share, share, f"{rank}/{ranks}"] for rank in range(ranks)]
        daemon = variables_of(reports[0][0])
        assert "slurmstepd" in os.readlink(f"/proc/{reports[0][0]}/exe")
        assert (daemon["UCX_IB_ADDR_TYPE"], daemon["UCX_IB_SL"]) == ("ib_global", "3")
        assert not {"UCX_OTHER", "WILD_CARD"} & set(daemon)
    plugged.touch("finish")
    for job in jobs.values():
        job.finish()
    assert plugged.run("srun -n 1 true", status=125).says("too-few-contexts")


def test_no_rule_is_applied_twice_and_only_roots_files_count(plugged):
    plugged.write("site/policy.toml", """
        [[rule]]
        compute.TIMES = "(env.TIMES or '') .. 'x' .. job.size .. '/' .. job.node_cpus"
        limits.nofile = 123
    """)
    plugged.script('echo "$TIMES $(ulimit -n)"')
    plugged.script("""
        srun -n 1 ./app
        rankrun -n 3 ./app
        srun -n 1 rankrun --starter local -n 2 sh -c 'echo ${TIMES%/*}'
    """, "batch")
    plugged.run("sbatch --wait -N 1 -n 4 -o out batch")
    assert plugged.read("out").splitlines() == ["x1/4 123", *["x3/4 123"] * 3, "x2", "x2"]

    os.chown(plugged.directory / "site/policy.toml", 61001, -1)
    assert plugged.run("srun -n 1 ./app", status=125).says("policy.toml", "other than root")
    assert plugged.run("srun -n 1 true || sinfo -h -t drain,down -o %N").out.strip() == ""


def test_rankruns_srun_applies_the_plugins_rules_once(plugged):
    plugged.write("site/policy.toml", """[[rule]]\ncompute.TIMES = "(env.TIMES or '') .. 'x'" """)
    assert with_our_srun(plugged).run("srun -N2 printenv TIMES").lines == ["x", "x"]
