"""Under the name srun, Slurm's own srun makes the step. Most tests compare a script's results under both."""

import signal

import pytest

from cluster import wait_until
from harness.batch import SlurmJob
from harness.srun import COMPAT, REAL_SRUN, under_both, with_our_srun

pytestmark = pytest.mark.release_only  # test_srun_additions.py covers the same code under the sanitizers

APP = 'echo "$SLURM_PROCID $SLURMD_NODENAME $PWD A=$A B=$B gpu=$CUDA_VISIBLE_DEVICES [$*]"'


@pytest.fixture
def site(shared_slurm):
    shared_slurm.script(APP)
    return with_our_srun(shared_slurm)


def test_options_mean_what_they_do_to_slurm(site):
    steps = [
        "./app", "-n4 -N2 -w n2,n3 ./app", "-n 5 -m cyclic ./app", "-n 7 -m plane=2 ./app",
        "-ln11 ./app", "-n 1 -w n2 ./app", "-n 2 -N 1 -r 1 ./app", "-n 4 -m arbitrary -w ./order ./app",
        "-n 5 --multi-prog rules more", "-n 3 --export=ALL,A=1,B=1 -D /usr $PWD/app",
        "-n 3 --export=A=1 ./app", "-n 3 --export=NONE ./app", "-n 3 -o out-%x-%j-%N-%n-%2t ./app",
        "-n 3 cat <order", "-n 3 -i 1 -l cat <order", "-n 3 --exclusive --wait=60 -K1 --propagate ./app",
        "--jobid $SLURM_JOB_ID --ntasks 3 --accel-bind=g --cpu_bind none -- ./app -n 5 --env '$x; y' ''",
        "-n 3 --task-prolog $PWD/prolog ./app", "-n 3 --mpi=pmi2 printenv SLURM_MPI_TYPE",
        "-n 3 printenv SLURM_JOB_NAME", "-n 3 -J mine printenv SLURM_JOB_NAME", "-n 3 ./bare",
    ]
    site.write("order", "n3\nn1\nn3\nn2\n")
    site.write("rules", "# two programs\n1,3 ./app %t %o 'a b'\n*\t./app rest\n")
    site.write("bare", "#!/bin/sh\necho $0\n", 0o755)
    site.script("echo export A=from-prolog", "prolog")
    # srun can return before Slurm has freed its step's CPUs, and the next step would be placed around them.
    settle = 'until [[ -z $(squeue -h -s -j "$SLURM_JOB_ID") ]]; do sleep 0.01; done'
    script = "\n".join(f"srun {step} | sed 's/^/{number}: /'; {settle}" for number, step in enumerate(steps))
    lines = under_both(site, "-N3 -n12 --ntasks-per-node=4", f"export B=2\n{script}\ngrep '' out-*; rm out-*")
    assert {line.split(":")[0] for line in lines if line[0].isdigit()} == {
        str(number) for number, step in enumerate(steps) if "-o out" not in step}
    assert sum(line.startswith("out-") for line in lines) == 3


def test_a_task_has_all_that_slurm_gives_it(site):
    site.script("""
        grep -E '^(Umask|SigIgn|SigBlk|Cpus_allowed_list)' /proc/self/status
        ulimit -a | grep -v pending
        [[ $SLURM_TASK_PID == $$ ]] && echo "knows its pid"
        env | grep -vE '^(PATH|_|SLURM_(TASK_PID|STEP_?ID|.*PORT.*))='
    """)
    site.script(f"umask 027; ulimit -Sn 500; {REAL_SRUN} -l ./app >real; srun -l ./app >ours", "both")
    site.run("salloc -Q -N2 ./both")
    real, ours = (set(site.read(name).splitlines()) for name in ("real", "ours"))
    assert "1: knows its pid" in real
    assert real - ours == set()
    assert "TICKET" not in site.read("ours")


def test_steps_in_the_background_take_a_node_each(site):
    site.script("echo $SLURMD_NODENAME | tee at-$SLURMD_NODENAME; await ls at-n{1,2,3} &>/dev/null")
    lines = under_both(site, "-N3 -n24", "for i in 1 2 3; do srun -N1 -n8 ./app & done; wait; rm at-*")
    assert lines == ["n1"] * 8 + ["n2"] * 8 + ["n3"] * 8


def test_exact_steps_take_a_gpu_each(site):
    site.script("echo $CUDA_VISIBLE_DEVICES; touch at-$1; await ls at-{1,2,3,4} &>/dev/null")
    assert under_both(site, "-N1 -n4 --gpus=4", """
        for i in 1 2 3 4; do srun -n1 --gpus=1 --gpus-per-task=1 --mem=10 --exact ./app $i & done
        wait; rm at-*
    """) == ["0", "1", "2", "3"]


def test_exact_steps_wait_for_cpus(site):
    site.script("touch at-$1; await test -e finish")
    site.script("for i in 1 2 3; do srun -n1 --mem=10 --exact ./app $i & done; wait", "farm")
    job = site.start("salloc -Q -N1 -n2 ./farm")
    wait_until(lambda: len(list(site.directory.glob("at-*"))) == 2, "two steps")
    wait_until(lambda: "PENDING" in site.run("scontrol show steps").out, "a step that waits")
    assert site.run("squeue -h --steps -o %j").lines.count("app") == 2
    assert len(list(site.directory.glob("at-*"))) == 2
    site.touch("finish")
    job.finish()
    assert len(list(site.directory.glob("at-*"))) == 3


@pytest.mark.parametrize("options", ["--gpus-per-task=1", "--gpus=2 --gpu-bind=map_gpu:1,0"])
def test_a_jobs_own_gpu_options_reach_its_steps(site, options):
    lines = under_both(site, f"-N1 -n2 {options}", "srun ./app")
    assert sorted(line.split()[5] for line in lines) == ["gpu=0", "gpu=1"]


def test_a_large_input_that_one_task_reads(site):
    site.script("((SLURM_PROCID == 0)) && wc -c; true")
    assert under_both(site, "-N2 -n4", "head -c 1000000 /dev/zero >deck; srun ./app <deck") == ["1000000"]


def test_a_job_that_exports_a_variable_and_all_the_rest(site):
    job = SlurmJob(site, "-N2 --export=A=1,ALL", "export B=2; srun ./app").finish()
    assert len(job.lines_with("A=1 B=2")) == 2


def test_a_heterogeneous_job(site):
    job = SlurmJob(site, "-w n1 -n2 : -w n2 -n1", f"""
        for srun in {REAL_SRUN} srun; do
            $srun ./app plain; $srun --het-group=1 ./app second; $srun --het-group=0,1 ./app both
            $srun ./app left : ./app right
        done >out
    """).finish()
    lines = site.read("out").splitlines()
    assert len(lines) == 18, job.out
    assert sorted(lines[:9]) == sorted(lines[9:])


def test_the_status_is_sruns(site):
    site.script("((SLURM_PROCID == 0)) && { touch first; exit 1; }; await test -e first; sleep 0.2; exit 85")
    site.script("((SLURM_PROCID == 1)) && kill -USR1 $$; true", "killed")
    site.write("data", "")
    assert under_both(site, "-N2", """
        for program in ./app ./killed ./missing ./data true; do srun $program; echo "$program $?"; done
        rm first
    """) == ["./app 85", "./data 13", "./killed 138", "./missing 2", "true 0"]


@pytest.mark.slurm
def test_a_site_that_kills_on_a_bad_exit(cluster, head):
    cluster.start_slurm({"extra.conf": "KillOnBadExit=1\n"})
    head.script("((SLURM_PROCID == 1)) && { await test -e up; exit 3; }; touch up; exec sleep infinity")
    [status] = under_both(with_our_srun(head), "-N2", "srun ./app; echo $?; rm up")
    assert status != "0"


def test_outside_a_job_it_makes_one(site):
    site.script('echo "$SLURMD_NODENAME $SLURM_JOB_NAME $RANKRUN_RANK"')
    assert site.run("srun -N2 --exclusive ./app").lines == ["n1 app 0", "n2 app 1"]


@pytest.mark.parametrize("line", ["--version", "--mpi=list", "--help", "--no-such-option true", "-n1",
                                  "--test-only -N9 true", "-N1 --bcast=/tmp/copy ./gone"])
def test_where_nothing_can_be_added_it_is_slurms_own(site, line):
    site.script('echo "${RANKRUN_RANK-untouched}"; rm "$0"', "gone")
    real, ours = (site.run(f"{srun} {line} 2>&1 | sed 's/.*srun:/srun:/'; echo $?").out
                  for srun in (REAL_SRUN, "srun"))
    assert ours == real


def test_pty_gives_a_terminal(site):
    job = site.start_on_terminal("srun --pty bash -c 'test -t 0 && echo terminal'")
    assert "terminal" in job.finish().out


def test_without_slurm_the_error_says_so(local):
    assert local.run(f"PATH={COMPAT} srun -n 1 /bin/true", 125).says("Slurm's own srun", "PATH")


def test_each_signal_reaches_each_task_once(site):
    job = SlurmJob(site, "-N2", "srun signal_reporter")
    job.wait_for("ready", 2)
    for name in ("USR1", "USR2"):
        site.run(f"scancel --signal={name} {job.id}")
        job.wait_for(f"got {name}", 2)
    site.run(f"scancel {job.id}")
    assert job.finish("CANCELLED").lines_with("got USR") == [
        f"rank {rank} got {name}" for rank in (0, 1) for name in ("USR1", "USR2")]


def test_a_cancelled_step_keeps_slurms_grace(site):
    site.script("""
        trap 'sleep 0.7; echo saved >>saved; exit' TERM
        echo ready
        while true; do sleep 0.05; done
    """)
    job = SlurmJob(site, "-N2", "trap : TERM; srun --grace 0 ./app")
    job.wait_for("ready", 2)
    site.run(f"scancel {job.id}")
    job.finish("CANCELLED")
    assert site.read("saved") == "saved\n" * 2


def test_plain_tasks_outlive_rankruns_process_beside_srun(site):
    site.script("echo ready; await test -e finish; echo done")
    job = site.start("srun -N2 ./app")
    job.wait_for("ready", 2)
    [front_end] = [process for process in site.processes("rankrun") if process.host == "head"]
    site.run(f"kill -KILL {front_end.pid}")
    site.touch("finish")
    assert job.finish().out.count("done") == 2


def test_a_killed_srun_leaves_nothing(site):
    site.script("echo ready; exec sleep infinity")
    job = site.start("srun -N2 ./app")
    job.wait_for("ready", 2)
    job.send(signal.SIGKILL)
    job.finish(-signal.SIGKILL)


def test_a_node_does_not_wait_for_anothers_prolog(site):
    site.script("[[ $SLURMD_NODENAME == n1 ]] || await test -e at-n1", "prolog")
    site.script("touch at-$SLURMD_NODENAME; echo ran")
    assert site.run("TASK_PROLOG=$PWD/prolog srun -N2 ./app").lines == ["ran"] * 2
