"""An ordinary user runs the whole product, over ssh and under Slurm."""

import json
import signal

import pytest

from cluster import wait_until
from harness.batch import SlurmJob
from harness.policy import PLUGIN, site_policy
from programs import MPI_BUILDS

pytestmark = pytest.mark.release_only


@pytest.fixture(params=["ssh", pytest.param("slurm", marks=pytest.mark.slurm)])
def user(request, user1):
    """user1's shell, in which $HOSTS, or else the allocation, gives two slots on each of n1 and n2."""
    if request.param == "ssh":
        user1.environment["HOSTS"] = "--hosts n1:2,n2:2 --fanout 1"
        yield user1
        return
    request.getfixturevalue("shared_slurm")
    holder = user1.start("salloc -Q -w n1,n2 --ntasks-per-node=2 sh -c 'env; echo granted; exec cat'")
    holder.wait_for("granted\n")
    user1.environment |= dict(line.split("=", 1) for line in holder.out.splitlines()
                              if line.startswith("SLURM_"))
    yield user1
    holder.close_input()
    holder.finish()


@pytest.mark.parametrize("name", ["openmpi4", "mpich5"])
def test_an_mpi_job_runs_spawns_and_is_reported(user, name):
    user.load(MPI_BUILDS[name])
    probe = user.install(MPI_BUILDS[name].dynamic_probe())
    result = user.run("rankrun $HOSTS -n 1 --fast-start --report r.json -- "
                      f"{probe} spawn 2 host=n2 {probe} child")
    assert [line for line in result.lines if line.startswith(("child", "spawned"))] == [
        "child 0 of program 0 on n2 in work:", "child 1 of program 0 on n2 in work:", "spawned 2"]
    report = json.loads(user.read("r.json"))
    assert report["starter"] == ("ssh" if "HOSTS" in user.environment else "slurm")


def test_ranks_run_as_the_user_under_the_users_own_policy(user):
    user.write("policy.toml", '[[rule]]\nwhen = { user = "user1" }\nset = { FROM_HOME = "yes" }\n')
    user.run("install -D policy.toml ~/.config/rankrun/policy.toml")
    user.run("rankrun $HOSTS --ppn 1 --output logs/%h sh -c 'echo $(id -un) $FROM_HOME'")
    assert [user.read(f"logs/{host}") for host in ("n1", "n2")] == ["user1 yes\n"] * 2


def test_rankctl_finds_examines_and_ends_a_job_from_any_of_its_hosts(user):
    job = user.start("rankrun $HOSTS pmix_client hang")
    job.wait_for("ready", 4)
    [listed] = json.loads(user.run("rankctl ps --json").out)["jobs"]
    assert listed["uid"] == user.uid
    assert json.loads(user.run("rankctl status --json", host="n2").out)["states"] == {"running": "0-3"}
    wait_until(lambda: "4 ranks (0-3) on n[1-2]:\n  main" in user.run("rankctl stacks").out, "the stacks")
    user.run(f"rankctl kill {listed['job']}", host="n1")
    job.finish(143)


def test_a_pool_runs_jobs(user):
    user.script("rankrun pmix_client && rankrun pmi1_client abort 3 7")
    result = user.run("rankctl pool $HOSTS -- ./app", 7)
    assert result.out.count("of 4: read 4") == 4


def test_nothing_is_left_when_rankrun_is_killed(user):
    """The fixture checks that."""
    user.script("setsid sleep infinity & exec pmix_client hang")
    job = user.start("rankrun $HOSTS ./app")
    job.wait_for("ready", 4)
    assert [folder.stat().st_uid for folder in user.machine.litter()] == [user.uid] * 2
    job.send(signal.SIGKILL)
    job.finish(-signal.SIGKILL)


@pytest.mark.slurm
def test_the_spank_plugin_treats_the_users_batch_job(cluster, head, user1):
    folder = site_policy(head, '[[rule]]\nwhen = { user = "user1" }\ncompute.WHO = "job.user"\n')
    head.run(f"cp {PLUGIN} plugin.so")  # srun and sbatch load it too, as the user.
    cluster.start_slurm({"plugstack.conf": f"required {head.directory}/plugin.so site={folder}\n"})
    show = "sh -c 'echo treated $WHO $(id -un)'"
    job = SlurmJob(user1, "-N 2", f"srun {show}; rankrun {show}").finish()
    assert job.lines_with("treated") == ["treated user1 user1"] * 4
    (cluster.folder / "slurm/plugstack.conf").unlink()
