"""Looks at live processes through /proc."""

import contextlib
import os
import signal
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import TypeVar

HANG_GUARD_SECONDS = 40.0
T = TypeVar("T")


def wait_until(condition: Callable[[], T], what: str, seconds: float = HANG_GUARD_SECONDS) -> T:
    """Polls until `condition` gives something true, and returns that."""
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        if time.monotonic() > deadline:
            raise TimeoutError(f"waited {seconds:g} s for {what}")
        time.sleep(0.01)
    return value


@dataclass(frozen=True)
class Process:
    host: str
    pid: int
    name: str
    arguments: tuple[str, ...]

    @classmethod
    def read(cls, host: str, pid: int) -> "Process":
        name = Path(f"/proc/{pid}/comm").read_text().rstrip("\n")
        arguments = os.fsdecode(Path(f"/proc/{pid}/cmdline").read_bytes()).rstrip("\0")
        return cls(host, pid, name, tuple(arguments.split("\0")))

    @property
    def is_keeper(self) -> bool:
        return self.name == "rank-keeper"

    @property
    def is_pmix_server(self) -> bool:
        return self.name == "rank-pmix"

    @property
    def is_agent(self) -> bool:
        return self.arguments[1:2] == ("--agent",) and not self.is_keeper

    @property
    def is_launcher(self) -> bool:
        """Whether this is one of rankrun's own processes: a front end, an agent or one of their helpers."""
        return self.name in ("rankrun", "rank-files", "rank-keeper", "rank-pmix") or self.is_agent

    def program(self) -> Path:
        return Path(os.readlink(f"/proc/{self.pid}/exe"))

    def proc_file(self, name: str) -> str:
        return os.fsdecode(Path(f"/proc/{self.pid}/{name}").read_bytes())

    def _field(self, file: str, name: str) -> str:
        lines = self.proc_file(file).splitlines()
        return next(line.split()[1] for line in lines if line.startswith(f"{name}:"))

    def parent(self) -> int | None:
        """None once the process has gone."""
        with contextlib.suppress(OSError):
            return int(self._field("status", "PPid"))
        return None

    def is_stopped(self) -> bool:
        return self._field("status", "State") == "T"

    def peak_megabytes(self) -> float:
        return int(self._field("status", "VmHWM")) * 1024 / 1e6

    def bytes_written(self) -> int:
        return int(self._field("io", "wchar"))

    def cpu_seconds(self) -> float:
        threads = Path(f"/proc/{self.pid}/task").iterdir()
        return sum(int((thread / "schedstat").read_text().split()[0]) for thread in threads) / 1e9

    def send(self, number: int = signal.SIGKILL) -> None:
        with contextlib.suppress(ProcessLookupError):
            os.kill(self.pid, number)


def find_processes(host_of: Callable[[int], str | None]) -> Iterator[Process]:
    """Every live process for whose pid `host_of` names a host."""
    for pid in map(int, filter(str.isdigit, os.listdir("/proc"))):
        with contextlib.suppress(OSError):  # It has ended, or is not ours to look at.
            if host := host_of(pid):
                yield Process.read(host, pid)


def end_processes(find: Callable[[], list[Process]]) -> None:
    def none_found() -> bool:
        found = find()
        for process in found:
            process.send(signal.SIGKILL)
        return not found

    wait_until(none_found, "killed processes to end")
