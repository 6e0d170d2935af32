"""A site's Lua scripts, prologs and epilogs."""

import os
import signal

import pytest

from cluster import wait_until
from harness.policy import EXAMPLES, fake_node, site_policy

JOB_SUBMIT = """
    function slurm_job_submit(job_desc, part_list, submit_uid)
      if job_desc.num_tasks ~= slurm.NO_VAL and job_desc.num_tasks > 2 then
        slurm.log_user("%d tasks are too many", job_desc.num_tasks)
        return slurm.ESLURM_ACCESS_DENIED
      end
      job_desc.environment.CONTEXTS = job_desc.num_tasks * 2.0
      slurm.log_info("accepted for %u", submit_uid)
      return slurm.SUCCESS
    end
    function slurm_job_modify(job_desc, job_rec, part_list, modify_uid) return slurm.SUCCESS end
    slurm.log_info("initialized")
    return slurm.SUCCESS
"""


def hooks(site, rule, **scripts):
    for name, text in scripts.items():
        site.script(text, name)
    site.write("hooks.toml", "[[rule]]\n" + "".join(f'{name} = "{name}"\n' for name in scripts) + rule)


def test_a_job_submit_script_of_slurm_runs_unchanged(site):
    site_policy(site, JOB_SUBMIT, "job_submit.lua")
    assert site.run("rankrun -n 2 printenv CONTEXTS").lines == ["4", "4"]
    assert "job_submit.lua:6: set -> 4" in site.run("rankrun -n 2 --explain CONTEXTS").out
    assert site.run("rankrun -n 3 true", status=125).says("3 tasks are too many")


def test_the_example_script(head):
    site_policy(head, (EXAMPLES / "policy.lua").read_text(), "policy.lua")
    head.environment |= {"RANKRUN_SYSFS": str(fake_node(head, 8, device="mlx5_0")), "PBS_QUEUE": "debug"}
    assert head.run("rankrun --hosts n1 printenv UCX_NET_DEVICES").lines == ["mlx5_0:1"]
    assert head.run("rankrun --hosts n1,n2,n3 true", status=125).says("policy.lua:5", "one or two nodes")


def test_a_script_may_change_options(local):
    local.write("wide.lua", "function on_submit(job) options.n = job.size + 1; options.label = true end")
    assert local.run("rankrun -n 1 --policy wide.lua echo hi").lines == ["0: hi", "1: hi"]


def test_prologs_speak_the_lines_of_a_task_prolog(site):
    hooks(site, "", node_prolog="echo 'export NODE=a b=$c'; echo unset GONE; echo chatter",
          rank_prolog='echo "export MINE=$rank $NODE"; echo "print hello $rank"')
    site.script('echo "$MINE ${GONE-gone}"')
    assert site.run("GONE=1 rankrun -n 2 --policy hooks.toml ./app").lines == [
        "0 a b=$c gone", "1 a b=$c gone", "hello 0", "hello 1"]


def test_a_prolog_cannot_undo_a_lock(local):
    site_policy(local, "[[rule]]\nlocked = true\nset.A = 'site'")
    hooks(local, "", rank_prolog="echo export A=mine")
    assert local.run("rankrun --policy hooks.toml printenv A").lines == ["site"]


@pytest.mark.parametrize("ending, fact", [("exit 3", "status 3"), ("sleep infinity", "time limit")])
def test_a_prolog_that_fails_fails_the_launch_and_the_epilog_runs(local, ending, fact):
    hooks(local, "hook_timeout = 2", rank_prolog=f"echo no licence >&2; {ending}", node_epilog="touch ended")
    result = local.run("rankrun -n 2 --policy hooks.toml touch started", status=125)
    assert result.says("rank_prolog", "hooks.toml:2", fact, "no licence")
    assert {path.name for path in local.directory.glob("*ed")} == {"ended"}


def test_a_prolog_that_hangs_can_be_interrupted(local):
    hooks(local, "hook_timeout = 3600", node_prolog="touch waiting; sleep infinity")
    job = local.start("rankrun --policy hooks.toml true")
    wait_until((local.directory / "waiting").exists, "the prolog")
    job.send(signal.SIGTERM)
    job.finish(143)


def test_epilogs_learn_the_status_and_do_not_change_it(site):
    hooks(site, "", rank_epilog='echo "rank $rank ended with $RANKRUN_EXIT_STATUS"; exit 9')
    site.script("exit $((rank * 7))")
    result = site.run("rankrun -n 2 --keep-going --policy hooks.toml ./app", status=7)
    assert result.says("rank 0 ended with 0", "rank 1 ended with 7", "warning", "status 9")


@pytest.mark.parametrize("victim", ["launcher", "keeper"])
def test_the_scratch_example_cleans_up_after_a_kill(site, victim):
    site.script('test -d "$SCRATCH" && echo "$PPID ready"; exec sleep infinity')
    job = site.start(f"rankrun -n 1 --policy {EXAMPLES}/scratch.toml ./app")
    job.wait_for("ready")
    os.kill(job.pid if victim == "launcher" else int(job.out.split()[0]), signal.SIGKILL)
    job.finish(-signal.SIGKILL if victim == "launcher" else 125)
    site.wait_until_clean()
