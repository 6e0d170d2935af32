"""A race among the commands of one Slurm batch script, where every launcher finds the hosts by itself."""

import contextlib
import json
import os
import sys
from collections.abc import Iterator
from dataclasses import asdict
from typing import IO

from cluster import Cluster, wait_until

from . import stopwatch
from .launchers import MPIRUN_4, MPIRUN_5, Launcher
from .race import Race, Stopwatch
from .stopwatch import Request, Timing


class ScriptStopwatch:
    """stopwatch.py, running as a batch script. Each command also gets the job's variables."""

    def __init__(self, cluster: Cluster, requests: IO[str], answers: IO[str]) -> None:
        self._cluster, self._requests, self._answers = cluster, requests, answers
        self._variables: dict[str, str] = json.loads(answers.readline())

    def measure(self, request: Request) -> Timing:
        in_job = asdict(request) | {"environment": self._variables | request.environment}
        print(json.dumps(in_job), file=self._requests, flush=True)
        timing = Timing(**json.loads(self._answers.readline()))
        # A step that one launcher leaves running must not be charged to the next.
        with contextlib.suppress(TimeoutError):
            wait_until(self._is_idle, "the steps to end", seconds=5)
        return timing

    def _is_idle(self) -> bool:
        return sum(process.name == "slurmstepd" for process in self._cluster.ps()) == 1


class BatchRace(Race):
    @contextlib.contextmanager
    def stopwatch(self, cluster: Cluster) -> Iterator[Stopwatch]:
        cluster.ensure_slurm()
        requests, answers, script = (cluster.folder / name for name in ("requests", "answers", "batch"))
        for pipe in (requests, answers):
            pipe.unlink(missing_ok=True)
            os.mkfifo(pipe)
        script.write_text(f"#!/bin/sh\nexec <{requests} >{answers}\n"
                          f"{sys.executable} -c 'import json, os; print(json.dumps(dict(os.environ)))'\n"
                          f"exec {sys.executable} {stopwatch.__file__}\n")
        cluster.run(cluster.launch_host, f"sbatch -o /dev/null -D {cluster.folder} -N{self.hosts} "
                                         f"--ntasks-per-node={self.shape.ranks_per_host} {script}")
        with requests.open("w") as to_script, answers.open() as from_script:
            yield ScriptStopwatch(cluster, to_script, from_script)
        wait_until(lambda: not cluster.run(cluster.launch_host, "squeue -h"), "the batch job to end")

    def command(self, launcher: Launcher, job: list[str]) -> list[str]:
        if launcher is self.floor:
            return super().command(launcher, job)
        # The nodes claim more CPUs than exist, so mpirun cannot bind.
        options = ["--bind-to", "none"] if launcher in (MPIRUN_4, MPIRUN_5) else []
        return [launcher.path(), *options, *job]
