"""Runs cases on a test cluster, under the real launcher or under rankrun's compat folder.

Enter a Stage, and call `run` for each launch. It starts Slurm and makes a case's job when first needed, and
keeps the job for as long as the cases ask for the same one.
"""

import os
import shlex
import shutil
import signal
import subprocess
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path

from cluster import Cluster, wait_until
from programs import BUILD, MPI_BUILDS, program

from .case import SLURM_TOPOLOGY, TOPOLOGIES, Allocation, Case
from .observation import Observation, Rank

COMPAT = BUILD / "libexec/rankrun/compat"
SYSTEM_PATH = "/usr/bin:/bin"
SECONDS_TO_END = 20
JOB_CPUS = "CPUS_OF_THE_JOB"
"""The variable in which a job's script tells what it is bound to, as tests/programs/fake_cpus.h keeps it."""
INPUT = "a line\n" * 100


def _machine_variables(topology: str) -> dict[str, str]:
    """What makes a launcher see the made-up machine, and bind to it."""
    return {"LD_PRELOAD": program("fake_cpus"), "HWLOC_SYNTHETIC": TOPOLOGIES[topology],
            "HWLOC_THISSYSTEM": "1", "HWLOC_PLUGINS_PATH": ""}


def _as_script(variables: Mapping[str, str]) -> str:
    return "".join(f"export {name}={shlex.quote(value)}\n" for name, value in variables.items())


class Stage:
    def __init__(self, cluster: Cluster, compat: Path = COMPAT) -> None:
        self._cluster, self._compat = cluster, compat
        self._folder = cluster.folder / "differential"
        self._work = self._folder / "work"
        self._allocation: Allocation | None = None
        self._job_variables: dict[str, str] = {}
        self._job_holder: subprocess.Popen[bytes] | None = None

    def __enter__(self) -> "Stage":
        self._folder.mkdir()
        shutil.copy(program("rank_recorder"), self._folder / "recorder")
        self._prepare_logins()
        return self

    def __exit__(self, *_: object) -> None:
        self._end_job()
        self._cluster.reset()
        shutil.rmtree(self._folder)

    def run(self, case: Case, under_rankrun: bool) -> Observation:
        self._enter_job(case.allocation)
        self._lay_out_files(case)
        if case.launcher == "slurm":
            self._restart_choice_of_nodes()
        given = set(self._work.rglob("*"))

        # As a module would, on every host.
        of_login = {**_machine_variables(case.topology), "PATH": self._path_to(case.launcher),
                    "HOME": str(self._work / "home")}
        if case.launcher in MPI_BUILDS:
            of_login |= MPI_BUILDS[case.launcher].environment
        (self._folder / "login").write_text(_as_script(of_login))
        variables = {**self._job_variables, **self._cluster.environment, **of_login, "B": "caller",
                     "OMPI_ALLOW_RUN_AS_ROOT": "1", "OMPI_ALLOW_RUN_AS_ROOT_CONFIRM": "1"}
        if under_rankrun:
            variables["PATH"] = f"{self._compat}:{variables['PATH']}"

        status = self._execute(case.line, variables)
        ranks = [self._without_compat(Rank.read(record)) for record in self._folder.glob("records/[0-9]*")]
        made = sorted(path for path in set(self._work.rglob("*")) - given if path.is_file())
        output = {path.name: path.read_text(errors="replace") for path in self._folder.glob("std*")}
        output |= {str(path.relative_to(self._work)): path.read_text(errors="replace") for path in made}
        return Observation(status, tuple(sorted(ranks, key=lambda rank: rank.number(case.launcher))), output)

    def _prepare_logins(self) -> None:
        for host in self._cluster.hosts:
            self._cluster.set_login_script(host, f". {self._folder}/login")

    def _path_to(self, launcher: str) -> str:
        """A PATH on which `launcher` has the usual names."""
        if launcher not in MPI_BUILDS:
            return SYSTEM_PATH
        build = MPI_BUILDS[launcher]
        build.require()
        if build.launcher.name == "mpiexec":
            return f"{build.launcher.parent}:{SYSTEM_PATH}"
        # Debian gives the plain names to one MPI at a time.
        names = self._folder / launcher
        if not names.exists():
            names.mkdir()
            for name in ("mpirun", "mpiexec"):
                (names / name).symlink_to(build.launcher)
            (names / "hydra_pmi_proxy").symlink_to(build.launcher.with_name("hydra_pmi_proxy"))
        return f"{names}:{SYSTEM_PATH}"

    def _lay_out_files(self, case: Case) -> None:
        for folder in (self._work, self._folder / "records"):
            shutil.rmtree(folder, ignore_errors=True)
            folder.mkdir()
        for name in ("home", "sub"):
            (self._work / name).mkdir()
        (self._work / "app").symlink_to(self._folder / "recorder")
        for name, text in {"input": INPUT, **case.files}.items():
            (self._work / name).parent.mkdir(exist_ok=True)
            (self._work / name).write_text(text.replace("$PWD", str(self._work)))

    def _execute(self, line: str, variables: Mapping[str, str]) -> int | None:
        host = self._job_variables.get("SLURMD_NODENAME", self._cluster.launch_host)
        bind = f"echo ${JOB_CPUS} >/proc/$$/timerslack_ns" if self._allocation else ":"
        # The last command keeps bash alive, to turn a launcher's death by signal into a status.
        script = f"{bind}; {line}; exit $?"
        command = self._cluster.command(host, ["bash", "--norc", "-c", script], self._work)
        with open(self._folder / "stdout", "w") as stdout, open(self._folder / "stderr", "w") as stderr:
            try:
                return subprocess.run(command, env=variables, stdin=subprocess.DEVNULL, stdout=stdout,
                                      stderr=stderr, timeout=SECONDS_TO_END,
                                      start_new_session=True).returncode
            except subprocess.TimeoutExpired:
                self._end_job()
                self._cluster.reset()
                self._prepare_logins()
                return None

    def _restart_choice_of_nodes(self) -> None:
        """A newer Slurm begins a step after the last node of the one before, so one on all goes first."""
        if self._job_variables["SLURM_JOB_NUM_NODES"] != "1" and self._cluster.slurm_version() > (22, 5):
            self._execute("srun true", {**self._job_variables, **self._cluster.environment})

    def _without_compat(self, rank: Rank) -> Rank:
        if "PATH" not in rank.variables:
            return rank
        path = rank.variables["PATH"].replace(f"{self._compat}:", "")
        return replace(rank, variables={**rank.variables, "PATH": path})

    def _enter_job(self, allocation: Allocation | None) -> None:
        if allocation == self._allocation:
            return
        self._end_job()
        if allocation is None:
            return
        self._cluster.ensure_slurm({"extra.conf": "TaskPlugin=task/affinity\n",
                                    "slurmd.env": _as_script(_machine_variables(SLURM_TOPOLOGY))})
        saved = self._folder / "job-variables"
        saved.unlink(missing_ok=True)
        script = (f"{JOB_CPUS}=$(cat /proc/$$/timerslack_ns) env -0 >{saved}.new && mv {saved}.new {saved}"
                  " && exec sleep infinity")
        ending = ["-o", "/dev/null", "--wrap"] if allocation.command == "sbatch" else ["sh", "-c"]
        command = [allocation.command, "--quiet", *allocation.options.split(), *ending, script]
        self._job_holder = subprocess.Popen(
            self._cluster.command(self._cluster.launch_host, command), stdin=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL, env={"PATH": SYSTEM_PATH, **self._cluster.environment},
            start_new_session=True)
        wait_until(saved.exists, f"the job of {allocation.command} {allocation.options}")
        entries = os.fsdecode(saved.read_bytes()).split("\0")[:-1]
        self._job_variables = {name: value for name, _, value in (entry.partition("=") for entry in entries)}
        self._allocation = allocation

    def _end_job(self) -> None:
        if self._job_holder is None:
            return
        self._cluster.run("head", "scancel --quiet --partition=all")
        # salloc leaves its command running.
        os.killpg(self._job_holder.pid, signal.SIGKILL)
        self._job_holder.wait()
        wait_until(lambda: not self._cluster.run("head", "squeue --noheader"), "the end of the job")
        self._allocation, self._job_variables, self._job_holder = None, {}, None
