"""Stands in for the cluster's launch host where there can be no cluster, as without root."""

import os
import shutil
import socket
import tempfile
from collections.abc import Sequence
from pathlib import Path

from .processes import Process, end_processes, find_processes


class ThisMachine:
    """Offers those parts of `Cluster` that a job on one host needs."""

    def __init__(self) -> None:
        self.launch_host = socket.gethostname().split(".")[0]
        self.folder = Path(tempfile.mkdtemp(prefix="testbed-"))
        self._temporary = self.folder / "tmp"
        self._temporary.mkdir()
        # Every process of a job inherits CLUSTER_DIR, which is how `ps` tells them from others.
        self.environment = {"CLUSTER_DIR": str(self.folder), "TMPDIR": str(self._temporary)}

    def __enter__(self) -> "ThisMachine":
        return self

    def __exit__(self, *_: object) -> None:
        shutil.rmtree(self.folder)

    def command(self, host: str, arguments: Sequence[str], directory: Path = Path("/")) -> list[str]:
        return ["env", f"--chdir={directory}", *arguments]

    def ps(self) -> list[Process]:
        mark = os.fsencode(f"CLUSTER_DIR={self.folder}\0")
        return list(find_processes(
            lambda pid: self._host_of(pid) if mark in Path(f"/proc/{pid}/environ").read_bytes() else None))

    def _host_of(self, pid: int) -> str:
        return self.launch_host

    def litter(self) -> list[Path]:
        return list(self._temporary.iterdir())

    def reset(self) -> None:
        end_processes(self.ps)
        shutil.rmtree(self._temporary)
        self._temporary.mkdir()
