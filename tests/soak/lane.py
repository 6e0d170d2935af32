"""A cluster that runs one launch at a time, so that whatever is left on it is that launch's doing."""

import contextlib
import os
import shlex
import shutil
import subprocess
from collections.abc import Sequence
from pathlib import Path

from cluster import Cluster, Process, wait_until
from cluster.processes import HANG_GUARD_SECONDS
from programs import RANKRUN, program

from .scenario import NODES, SLOTS, SMALL_DISK_BYTES, Scenario

LOST_TIMEOUT = ("--lost-timeout", "2")
# A busy link would leave its ssh, and then outlive it.
STAY_ON_SSH = ("--no-direct-links",)
POOL_OPTIONS = {"cut": LOST_TIMEOUT, "kill-starter": STAY_ON_SSH}
FULL_TMPDIR, SMALL_DISK, FILLER = "/run/full", "/run/small", "filler"


class Standing:
    """A pool or an allocation that serves many launches. It lasts until its command's input ends."""

    def __init__(self, cluster: Cluster, command: Sequence[str], environment: dict[str, str]) -> None:
        before = {process.pid for process in cluster.ps()}
        self.process = subprocess.Popen(
            cluster.command("head", [*command, "sh", "-c", "env -0; exec cat >/dev/null"]), env=environment,
            stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL, start_new_session=True)
        wait_until(lambda: self.process.poll() is not None or any(
            process.name == "cat" and process.pid not in before for process in cluster.ps()), command[0])
        if self.process.returncode is not None:
            raise RuntimeError(f"{' '.join(command)} ended with status {self.process.returncode}")
        assert self.process.stdout
        variables = os.fsdecode(os.read(self.process.stdout.fileno(), 1 << 16)).split("\0")[:-1]
        self.environment = dict(variable.split("=", 1) for variable in variables)
        self.pids = {process.pid for process in cluster.ps()} - before

    def close(self) -> None:
        """A process that does not end is found among the leftovers."""
        assert self.process.stdin and self.process.stdout
        self.process.stdin.close()
        self.process.stdout.close()
        with contextlib.suppress(subprocess.TimeoutExpired):
            self.process.wait(HANG_GUARD_SECONDS)


class Lane:
    def __init__(self, cluster: Cluster, launcher: Path = RANKRUN, seconds_to_end: float = HANG_GUARD_SECONDS,
                 seconds_to_clean: float = HANG_GUARD_SECONDS) -> None:
        self.cluster = cluster
        self.launcher = launcher
        self.seconds_to_end = seconds_to_end
        self._seconds_to_clean = seconds_to_clean
        self.standing: dict[str, Standing] = {}
        self.spared_pids: set[int] = set()
        self.spared_files: set[Path] = set()
        """A bystander's, and so neither targets nor leftovers."""
        # Nothing is inherited, and so neither is PYTHONUNBUFFERED.
        self._environment = {"PATH": "/usr/bin:/bin", "HOME": str(cluster.folder),
                             "PYTHONIOENCODING": "latin-1", **cluster.environment}
        self._disks: list[Path] = []

    # --- Before a launch -------------------------------------------------------------------------

    def _allocation(self) -> dict[str, str]:
        if "slurm" not in self.standing:
            self.cluster.ensure_slurm()
            command = ["salloc", "--quiet", f"--nodelist={','.join(NODES)}", f"--ntasks-per-node={SLOTS}"]
            self.standing["slurm"] = Standing(self.cluster, command, self._environment)
        return self.standing["slurm"].environment

    def environment_for(self, scenario: Scenario) -> dict[str, str]:
        """Starts the allocation and the pool that the launch needs, unless they stand."""
        environment = self._allocation() if scenario.is_under_slurm else self._environment
        if scenario.is_pooled:
            options = POOL_OPTIONS.get(scenario.fault, ())
            if options:
                self.dismiss(scenario.setting)
            if scenario.setting not in self.standing:
                hosts = ",".join(f"{node}:{SLOTS}" for node in NODES)
                command = [str(RANKRUN.with_name("rankctl")), "pool", "--hosts", hosts, *options, "--"]
                self.standing[scenario.setting] = Standing(self.cluster, command, environment)
            environment = self.standing[scenario.setting].environment
        return environment | ({"TMPDIR": FULL_TMPDIR} if scenario.temporary.startswith("tmpdir") else {})

    def mount(self, host: str, folder: str, options: str, then: str = "") -> None:
        self.cluster.change(host, f"mount --mkdir -t tmpfs -o {options} tmpfs {folder}; {then}",
                            undo=f"umount --lazy {folder}")

    def fill_disks(self, scenario: Scenario) -> None:
        if scenario.output.startswith("full"):
            self.mount(scenario.launch_host, SMALL_DISK, f"size={SMALL_DISK_BYTES}")
        for host in scenario.hosts:
            if scenario.temporary == "tmpdir-full":
                self.mount(host, FULL_TMPDIR, "size=1", f"echo >{FULL_TMPDIR}/{FILLER}")
                self._disks.append(self.cluster.path(host, FULL_TMPDIR))
            elif scenario.temporary == "tmpdir-no-inodes":
                self.mount(host, FULL_TMPDIR, "nr_inodes=1")
        if scenario.temporary == "all-full":
            each = "for disk in /tmp /dev/shm; do mount -o remount,size={} $disk; {} $disk/{}; done"
            self.cluster.change(scenario.victim_host, each.format(1, "echo >", FILLER),
                                undo=each.format("50%", "rm -f", FILLER))

    # --- After a launch --------------------------------------------------------------------------

    def dismiss(self, name: str) -> None:
        if name in self.standing:
            self.standing.pop(name).close()

    def _stray_processes(self) -> list[Process]:
        standing = {pid for holder in self.standing.values() for pid in holder.pids} | self.spared_pids
        return [process for process in self.cluster.ps() if process.pid not in standing]

    def describe_processes(self) -> str:
        """With the stacks of rankrun's own, if gdb is installed."""
        text = ""
        for process in self.cluster.ps():
            text += f"on {process.host}, process {process.pid}: {process.name}\n"
            if (process.is_launcher or process.name == "rankctl") and (gdb := shutil.which("gdb")):
                orders = ["-iex", "set sysroot /", "-ex", "thread apply all bt 10"]
                stacks = subprocess.run([gdb, "-batch", "-p", str(process.pid), *orders], capture_output=True,
                                        text=True).stdout
                text += "".join(f"  {line[:150]}\n" for line in stacks.splitlines() if line.startswith("#"))
        return text

    def run_next_job(self, hosts: Sequence[str]) -> None:
        """Removes the folders whose keepers were killed with their agents, in the way the manual promises."""
        with contextlib.suppress(TimeoutError):
            wait_until(lambda: not self._stray_processes(), "the job's end", self._seconds_to_clean)
        for host in hosts:
            self.cluster.run(host, shlex.join([str(RANKRUN), program("pmix_client")]))

    def leftovers(self, but: str = "", more_seconds: float = 0) -> list[str]:
        """The processes, `but` those of one name, and the files that do not go in time."""
        def look() -> list[str]:
            found = [f"on {process.host}, process {process.pid}: {' '.join(process.arguments)[:80]}"
                     for process in self._stray_processes() if process.name != but]
            files = [*self.cluster.litter(), *(entry for disk in self._disks for entry in disk.iterdir())]
            return found + [f"file {file}" for file in files
                            if file.name != FILLER and file not in self.spared_files]

        try:
            wait_until(lambda: not look(), "clean-up", self._seconds_to_clean + more_seconds)
        except TimeoutError:
            return look()
        return []

    def repair(self) -> None:
        """Heals the network, and empties the disks."""
        self._disks.clear()
        self.cluster.undo_changes()

    def close(self) -> list[str]:
        """Ends the pools and the allocation, and returns what they leave. The lane can be used again."""
        for name in reversed(list(self.standing)):
            self.dismiss(name)
        leftovers = self.leftovers()
        self.reset()
        return leftovers

    def reset(self) -> None:
        self._disks.clear()
        self.cluster.reset()
        for name in list(self.standing):
            self.dismiss(name)
