"""Drives the `cluster` script, and changes its hosts in ways that `reset` undoes."""

import os
import shutil
import subprocess
import tempfile
from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from pathlib import Path

from programs import BUILD, CHECKOUT, DEPS, Unavailable, require_command

from .processes import Process, end_processes, find_processes

SCRIPT = Path(__file__).resolve().with_name("cluster")
SCHEDULER_DAEMONS = {"munged", "slurmctld", "slurmd", "slurmscriptd", "sge_qmaster", "sge_execd"}
SLURM_FILES = ("extra.conf", "plugstack.conf", "job_submit.lua", "mpi.conf", "slurmd.env")
PRIVATE_FOLDERS = ("/tmp", "/dev/shm")


def _require_namespaces() -> None:
    if os.geteuid() != 0:
        raise Unavailable("the test cluster needs root; tools/test and bench/run use sudo for it")
    for command in ("ip", "nsenter", "ssh", "sshd", "unshare"):
        require_command(command)
    if subprocess.run(["unshare", "--net", "--mount", "true"], capture_output=True).returncode:
        raise Unavailable("the test cluster needs namespaces, which this machine does not allow")


class Cluster:
    """Hosts "head" and "n1" to "nSIZE", from `with Cluster(SIZE)` to the end of the block.

    Every host sees `folder`, the checkout, rankrun's build and the MPI builds, even under /tmp.
    """

    launch_host = "head"

    def __init__(self, size: int) -> None:
        _require_namespaces()
        self.nodes = [f"n{number}" for number in range(1, size + 1)]
        self.hosts = [self.launch_host, *self.nodes]
        self.folder = Path(tempfile.mkdtemp(prefix="testbed-", dir="/tmp"))
        self.folder.chmod(0o755)
        self.environment = {"CLUSTER_DIR": str(self.folder),
                            "SLURM_CONF": f"{self.folder}/slurm/slurm.conf", "SGE_ROOT": f"{self.folder}/sge"}
        self._slurm_files: dict[str, str] | None = None
        self._changes = ExitStack()

    def __enter__(self) -> "Cluster":
        with ExitStack() as on_failure:
            on_failure.push(self)
            self._script("up", str(len(self.nodes)))
            holders = {host: (self.folder / "hosts" / host / "holder").read_text().split()
                       for host in self.hosts}
            self._holder_pids = {host: int(pid) for host, (pid, _) in holders.items()}
            self._host_by_network = {network: host for host, (_, network) in holders.items()}
            sshd_pids = [int(self.path(host, "/run/sshd.pid").read_text()) for host in self.hosts]
            self._own_pids = {*self._holder_pids.values(), *sshd_pids}
            self._own_files: set[Path] = set()
            for directory in filter(Path.exists, [CHECKOUT, BUILD, DEPS]):
                self._script("share", str(directory))
            self._own_files = set(self.litter())
            on_failure.pop_all()
        return self

    def __exit__(self, *_: object) -> None:
        self._script("down")

    def _script(self, *arguments: str) -> None:
        subprocess.run([SCRIPT, *arguments], env=os.environ | self.environment, check=True)

    # --- Running things --------------------------------------------------------------------------

    def command(self, host: str, arguments: Sequence[str], directory: Path = Path("/")) -> list[str]:
        """A command that becomes `arguments` on `host`, keeping its pid and environment."""
        return ["nsenter", f"--target={self._holder_pids[host]}", "--net", "--uts", "--mount",
                "--ipc", f"--wdns={directory}", "--", *arguments]

    def run(self, host: str, script: str) -> str:
        """Runs a shell command that must succeed, and returns its output."""
        environment = {"PATH": "/usr/sbin:/usr/bin:/sbin:/bin", **self.environment}
        return subprocess.check_output(self.command(host, ["bash", "-ec", script]), text=True,
                                       env=environment, stdin=subprocess.DEVNULL)

    def start_slurm(self, files: Mapping[str, str] | None = None) -> None:
        """Starts Slurm afresh, with the text given for any of SLURM_FILES. It outlasts `reset`."""
        for command in ("munged", "slurmctld", "slurmd", "srun"):
            require_command(command)
        for name in SLURM_FILES:
            (self.folder / "slurm" / name).unlink(missing_ok=True)
        for name, text in (files or {}).items():
            (self.folder / "slurm" / name).write_text(text)
        self._script("slurm")
        self._slurm_files = dict(files or {})

    def ensure_slurm(self, files: Mapping[str, str] | None = None) -> None:
        """As `start_slurm`, but keeps a Slurm that has these files and whose nodes are all idle."""
        if self._slurm_files != dict(files or {}) or self.run("head", "sinfo -h -o %T") != "idle\n":
            self.start_slurm(files)

    def slurm_version(self) -> tuple[int, int]:
        """The year and month of the hosts' Slurm, which must have been started."""
        year, month = self.run("head", "srun --version").split()[1].split(".")[:2]
        return int(year), int(month)

    def ensure_grid_engine(self) -> None:
        """Starts Grid Engine, unless it is running. It outlasts `reset`."""
        for command in ("qsub", "sge_execd", "sge_qmaster"):
            require_command(command)
        self._script("sge")

    # --- Looking ---------------------------------------------------------------------------------

    def address(self, host: str) -> str:
        return "10.77.0." + ("254" if host == self.launch_host else host.removeprefix("n"))

    def path(self, host: str, path: str) -> Path:
        """Where this process finds what `host` calls `path`."""
        return Path(f"/proc/{self._holder_pids[host]}/root{path}")

    def _everything_but_daemons(self) -> list[Process]:
        def is_daemon(process: Process) -> bool:
            return process.pid in self._own_pids or process.name in SCHEDULER_DAEMONS

        found = find_processes(lambda pid: self._host_by_network.get(os.readlink(f"/proc/{pid}/ns/net")))
        return [process for process in found if not is_daemon(process)]

    def ps(self) -> list[Process]:
        """What jobs have running. Leaves out sshd, whose sessions outlive a cut connection."""
        return [process for process in self._everything_but_daemons() if process.name != "sshd"]

    def litter(self) -> list[Path]:
        """What jobs have put in each host's /tmp and /dev/shm."""
        return [entry for host in self.hosts for folder in PRIVATE_FOLDERS
                for entry in self.path(host, folder).iterdir() if entry not in self._own_files]

    # --- Changes that last until `reset` ---------------------------------------------------------

    def cut(self, host: str) -> None:
        """Drops the host's packets silently."""
        self._script("cut", host)
        self._changes.callback(self.heal, host)

    def heal(self, host: str) -> None:
        self._script("heal", host)

    def delay(self, milliseconds: float) -> None:
        """Makes every packet between two hosts take that long."""
        switch = self._changes.enter_context(subprocess.Popen(
            [SCRIPT, "delay", str(milliseconds)], env=os.environ | self.environment, stdin=subprocess.PIPE,
            stdout=subprocess.PIPE))
        assert switch.stdout and switch.stdout.readline() == b"ready\n"

    def change(self, host: str, script: str, undo: str) -> None:
        self.run(host, script)
        self._changes.callback(self.run, host, undo)

    def filter_input(self, host: str, *rules: str) -> None:
        """Applies nftables rules to the new connections that reach `host` from other hosts."""
        require_command("nft")
        chain = "; ".join(["type filter hook input priority 0", "iif lo accept",
                           "ct state established,related accept", *rules])
        self.change(host, f"nft -f - <<<'table inet testbed {{ chain input {{ {chain}; }}; }}'",
                    undo="nft flush ruleset")

    def replace_file(self, path: Path, text: str) -> None:
        """Rewrites a file of `folder` in place, so that the hosts' bind mounts of it follow."""
        self._changes.callback(path.write_text, path.read_text())
        path.write_text(text)

    def set_login_script(self, host: str, text: str) -> None:
        """Sets what root's bash runs on `host` before every ssh command."""
        self.replace_file(self.folder / "hosts" / host / "bashrc", text + "\n")

    def forget_name(self, host: str, name: str) -> None:
        """Makes `name` unresolvable on `host`."""
        path = self.folder / "hosts" / host / "hosts"
        lines = path.read_text().splitlines(keepends=True)
        self.replace_file(path, "".join(line for line in lines if name not in line.split()))

    def undo_changes(self) -> None:
        self._changes.close()

    def reset(self) -> None:
        """Ends what jobs left running, undoes the changes above, and removes the litter."""
        end_processes(self._everything_but_daemons)
        self.undo_changes()
        for entry in self.litter():
            if entry.is_dir() and not entry.is_symlink():
                shutil.rmtree(entry)
            else:
                entry.unlink()
