"""A user's shell, in an empty directory on the launch host."""

import re
import shutil
import tempfile
import textwrap
from pathlib import Path

from cluster import Cluster, LocalHosts, Process, ThisMachine, wait_until
from programs import RANKRUN, SOURCES, MpiBuild, Unavailable, program

from .job import SLOW_START, Job, Result

PROGRAM_NAMES = [source.stem for source in SOURCES.glob("*.c")]

SCRIPT_PRELUDE = """#!/bin/bash
rank=$RANKRUN_RANK
await() { until "$@"; do sleep 0.01; done; }
has_ended() { [[ -s $1 && ! -e /proc/$(<"$1") ]]; }
"""


class Site:
    """Runs shell commands in which `rankrun` and the programs of tests/programs are on the PATH.

    With `across_hosts`, every "rankrun -n N" in a command also gets a host list, which puts the
    first half of the ranks on n1 and the rest on n2.
    """

    def __init__(self, machine: Cluster | ThisMachine, across_hosts: bool = False) -> None:
        self.machine = machine
        self.across_hosts = across_hosts
        self._root = Path(tempfile.mkdtemp(prefix="test-", dir=machine.folder))
        self._root.chmod(0o755)
        self._jobs: list[Job] = []
        self.directory = self._root / "work"
        self.directory.mkdir()
        self._bin = self._root / "bin"
        self._bin.mkdir()
        self._put_on_path(RANKRUN, "rankrun")
        if isinstance(machine, LocalHosts):
            self._put_on_path(machine.ssh, "ssh")
        (machine.folder / "log").mkdir(exist_ok=True)
        sanitizer_log = f"log_path={machine.folder}/log/sanitizer"
        # Built from nothing, so that a developer's own MPI or Slurm variables stay out.
        self.environment = {"PATH": f"{self._bin}:/usr/bin:/bin:/usr/sbin", "HOME": str(self._root),
                            "TERM": "dumb", "ASAN_OPTIONS": sanitizer_log,
                            "UBSAN_OPTIONS": sanitizer_log, **machine.environment}

    # --- Where ranks run -------------------------------------------------------------------------

    def layout(self, ranks: int) -> dict[str, int]:
        """How many ranks of "rankrun -n RANKS" each host gets."""
        if not self.across_hosts:
            return {self.machine.launch_host: ranks}
        halves = {"n1": ranks - ranks // 2, "n2": ranks // 2}
        return {host: count for host, count in halves.items() if count}

    def rank_hosts(self, ranks: int) -> list[str]:
        return [host for host, count in self.layout(ranks).items() for _ in range(count)]

    def _add_host_list(self, match: re.Match[str]) -> str:
        hosts = ",".join(f"{host}:{count}" for host, count in self.layout(int(match[1])).items())
        # By its path, so that a test which changes PATH never reaches the real ssh.
        ssh = f" --ssh {self._bin}/ssh" if isinstance(self.machine, LocalHosts) else ""
        return f"{match[0]} --hosts {hosts}{ssh}"

    # --- Preparing -------------------------------------------------------------------------------

    def write(self, name: str, text: str, mode: int = 0o644) -> None:
        (self.directory / name).write_text(textwrap.dedent(text).lstrip("\n"))
        (self.directory / name).chmod(mode)

    def read(self, name: str) -> str:
        """Without SLOW_START, since the file may be a batch job's output."""
        return SLOW_START.sub("", (self.directory / name).read_text())

    def script(self, text: str, name: str = "app") -> None:
        """Writes ./app: a bash script that may use `$rank`, `await COMMAND` and `has_ended PIDFILE`."""
        self._provide_programs(text)
        self.write(name, SCRIPT_PRELUDE + textwrap.dedent(text) + "\n", mode=0o755)

    def touch(self, name: str) -> None:
        (self.directory / name).touch()

    def load(self, build: MpiBuild) -> None:
        """Prepares the shell for an MPI build, as `module load` would."""
        if not isinstance(self.machine, Cluster):
            raise Unavailable("MPI libraries open network ports, so they run only in the test cluster")
        build.require()
        self.environment |= build.environment

    def _put_on_path(self, file: Path, name: str) -> None:
        (self._bin / name).symlink_to(file)

    def _provide_programs(self, text: str) -> None:
        for name in PROGRAM_NAMES:
            if re.search(rf"(?<![\w/]){name}\b", text) and not (self._bin / name).exists():
                self._put_on_path(Path(program(name)), name)

    def _expand(self, command: str) -> str:
        self._provide_programs(command)
        if not self.across_hosts:
            return command
        return re.sub(r"\brankrun -np? (\d+)", self._add_host_list, command)

    # --- Running ---------------------------------------------------------------------------------

    def _shell(self) -> list[str]:
        return ["env", "--default-signal", "bash", "--norc", "-o", "pipefail", "-c"]

    def _start(self, command: str, on_terminal: bool = False, host: str | None = None) -> Job:
        command = self._expand(textwrap.dedent(command))
        shell = [*self._shell(), command]
        on_host = self.machine.command(host or self.machine.launch_host, shell, self.directory)
        self._jobs.append(Job(command, on_host, self.environment, on_terminal))
        return self._jobs[-1]

    def run(self, command: str, status: int = 0, host: str | None = None) -> Result:
        """Runs a shell command with no input, and checks its status."""
        job = self._start(command, host=host)
        job.close_input()
        return job.finish(status)

    def start(self, command: str, host: str | None = None) -> Job:
        """Starts one simple command, which keeps the job's pid."""
        return self._start(f"exec {command}", host=host)

    def start_on_terminal(self, command: str) -> Job:
        return self._start(f"exec {command}", on_terminal=True)

    def type_at_prompt(self, command: str) -> Job:
        """Types `command` into an interactive shell, which has job control."""
        shell = self.start_on_terminal("env PS1='prompt> ' HISTFILE= bash --norc --noediting -i")
        shell.wait_for("prompt> ")
        shell.type(self._expand(command) + "\n")
        return shell

    # --- What is left ----------------------------------------------------------------------------

    def processes(self, name: str | None = None) -> list[Process]:
        return [process for process in self.machine.ps() if name in (None, process.name)]

    def agents(self) -> dict[str, Process]:
        return {process.host: process for process in self.processes() if process.is_agent}

    def wait_until_clean(self) -> None:
        """Waits until no host has a process, temporary file or shared-memory file of a job."""
        try:
            wait_until(lambda: not self.machine.ps() and not self.machine.litter(), "clean-up", 15)
        except TimeoutError:
            raise AssertionError(f"left behind: {self.machine.ps()} {self.machine.litter()}") from None

    def close(self) -> None:
        """Ends whatever still runs, and fails if a sanitizer has written a report."""
        for job in self._jobs:
            job.close()
        self.machine.reset()
        shutil.rmtree(self._root)
        reports = ""
        for log in self.machine.folder.glob("log/sanitizer.*"):
            reports += log.read_text()
            log.unlink()
        if "ERROR" in reports or "runtime error" in reports:
            raise AssertionError(reports)
