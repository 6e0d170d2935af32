"""Lines for Slurm's srun, inside a job."""

from .case import NODES, Allocation, Dice, Part


def _shape(dice: Dice, job: Allocation) -> list[Part]:
    nodes, each = dice.randint(1, job.nodes), dice.randint(1, job.tasks_per_node)
    tasks = dice.randint(nodes, nodes * each)
    order = "".join(f"{dice.choice(NODES[:job.nodes])}\n" for _ in range(job.tasks_per_node))
    shape = dice.one_of(
        "", f"-n {tasks}", f"--ntasks={tasks}", f"-N{nodes} -n{tasks}", f"--nodes {nodes} --ntasks {tasks}",
        f"-N {nodes} -n {nodes * each} --ntasks-per-node={each}", f"--ntasks-per-node {each}",
        f"-N1 -n{each} -w {dice.choice(NODES[:job.nodes])}", f"-N1 -n1 -r {job.nodes - 1}",
        f"-N1 -n1 -x {NODES[dice.randrange(job.nodes)] if job.nodes > 1 else NODES[-1]}",
        f"-O -n {job.nodes * job.tasks_per_node + 2}", "arbitrary")
    if shape == "arbitrary":
        return [Part(f"-n {job.tasks_per_node} -m arbitrary -w ./order", files={"order": order})]
    return [Part(shape), *dice.maybe(0.2, "-m cyclic", "-m block", "--distribution=block:block", "-m plane=2",
                                     Part(variables={"SLURM_DISTRIBUTION": "cyclic"}))]


def _resources(dice: Dice, job: Allocation) -> list[Part]:
    parts = [*dice.maybe(0.25, f"-c {job.cpus_per_task}", "--cpus-per-task=1",
                         Part(variables={"SRUN_CPUS_PER_TASK": str(job.cpus_per_task)})),
             *dice.maybe(0.3, "--cpu-bind=cores", "--cpu_bind=cores", "--cpu-bind=none", "--cpu-bind threads",
                         "--cpu-bind=verbose,sockets", "--cpu-bind=map_cpu:0", "--hint=nomultithread"),
             *dice.maybe(0.25, "--exact", "--exclusive", "--overlap", "--mem=100")]
    if job.gpus_per_node:
        parts += dice.maybe(0.5, "--gpus-per-task=1", "--gres=gpu:1", "--gpus-per-node=1", "--gpu-bind=none",
                            "--gpu-bind=map_gpu:0", "--gpu-bind=single:1", "--gres=none")
    return parts


def _other_options(dice: Dice) -> list[Part]:
    return [*dice.maybe(0.25, "--export=ALL,A=1", "--export=A=1,ALL", "--export=A=1", "--export=NONE",
                        "--export B", Part(variables={"SLURM_EXPORT_ENV": "ALL,C=2"})),
            *dice.maybe(0.15, "-D /usr", "--chdir=$PWD/sub", "--chdir sub"),
            *dice.maybe(0.25, "-l", "--label", "-u", "-lu", "-o out.%t", "--output=out-%N-%2t -e out-errors",
                        "-o out --open-mode=append"),
            *dice.maybe(0.25, "-K", "-K1", "--kill-on-bad-exit=0", "--wait=60", "-W 0", "--mpi=none",
                        "--mpi pmi2", "-J name", "-t 5", "--no-kill", "--propagate=STACK", "-Q", "--unbuf")]


def draw_parts(dice: Dice, job: Allocation) -> list[Part]:
    options = [*_shape(dice, job), *_resources(dice, job), *_other_options(dice)]
    dice.shuffle(options)
    kind = dice.weighted({"plain": 16, "input": 2, "rules": 1})
    if kind == "rules":
        files = {"rules": "0 $PWD/app first %t\n* $PWD/app rest %o\n"}
        return [*options, Part("--multi-prog $PWD/rules", files=files, is_essential=True),
                *dice.maybe(0.5, "more")]
    if kind == "input":
        return [*options, *dice.maybe(0.5, "-i 0", "--input=none", "-i all"), *dice.program("read <input")]
    return [*options, *dice.maybe(0.05, "--"), *dice.program(*dice.failure())]
