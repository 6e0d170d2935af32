"""What belongs to somebody else on a launch's hosts, and must be as it was once the launch has gone."""

import contextlib
import os
import select
import shlex
import subprocess
from pathlib import Path

from cluster.processes import HANG_GUARD_SECONDS
from programs import RANKRUN, program

from .lane import Lane
from .scenario import NODES, SHARED_SSH, SLOTS, Scenario

# Names that an MPI library might have chosen.
FILE_NAMES = ("mvp_model.pt", "vader_segment.x", "sm_segment.notes", "mpich_shm_results", "12:0:30")
CONTENTS = b"another program's data\n"
ECHO = "echo ready && exec cat"


class Bystander:
    def __init__(self, lane: Lane, scenario: Scenario, folder: Path) -> None:
        self._lane = lane
        self._scenario = scenario
        self._folder = folder
        self._process: subprocess.Popen[bytes] | None = None
        self._files: list[Path] = []
        self._has_started = True
        if scenario.bystander in SHARED_SSH:
            settings = lane.cluster.folder / "ssh" / "ssh_config"
            lane.cluster.replace_file(
                settings, f"ControlMaster auto\nControlPath {folder}/mux.%L.%h\n{settings.read_text()}")

    def _command(self) -> list[str]:
        scenario = self._scenario
        # The first host is always reached from the launch host, unless it is that.
        host = next((host for host in scenario.hosts if host != scenario.launch_host), scenario.launch_host)
        if scenario.bystander.endswith("login"):
            return ["ssh", host, ECHO]
        if scenario.is_pooled:
            host = next(node for node in NODES if scenario.rank_hosts.count(node) < SLOTS)
        # PMIx gives the job a temporary folder to lose.
        script = f"{shlex.quote(program('pmix_client'))} >/dev/null && {ECHO}"
        return [str(RANKRUN), "--hosts", f"{host}:1", "sh", "-c", script]

    def _start(self) -> None:
        cluster, scenario = self._lane.cluster, self._scenario
        environment = self._lane.environment_for(scenario)
        pids, files = {process.pid for process in cluster.ps()}, set(cluster.litter())
        self._process = subprocess.Popen(cluster.command(scenario.launch_host, self._command()),
                                         env=environment, stdin=subprocess.PIPE, stdout=subprocess.PIPE,
                                         stderr=subprocess.PIPE, start_new_session=True)
        output = self._process.stdout
        assert output
        self._has_started = bool(select.select([output], [], [], HANG_GUARD_SECONDS)[0]
                                 and os.read(output.fileno(), 100) == b"ready\n")
        self._lane.spared_pids = {process.pid for process in cluster.ps()} - pids
        self._lane.spared_files = set(cluster.litter()) - files

    def arrive(self) -> None:
        """The launch has not begun, or all its ranks wait at the gate."""
        cluster = self._lane.cluster
        if self._scenario.bystander == "shm-files":
            self._files = [cluster.path(host, f"/dev/shm/{name}")
                           for host in self._scenario.hosts for name in FILE_NAMES]
            for file in self._files:
                file.write_bytes(CONTENTS)
            self._lane.spared_files = set(self._files)
        else:
            self._start()

    def _end_process(self) -> list[str]:
        if self._process is None:
            return []
        said = complaint = b""
        with contextlib.suppress(subprocess.TimeoutExpired):
            said, complaint = self._process.communicate(CONTENTS, HANG_GUARD_SECONDS)
        self._process.kill()
        status = self._process.wait()
        if self._has_started and (status, said) == (0, CONTENTS):
            return []
        return [f"the {self._scenario.bystander} echoed {said!r} and ended with {status}: {complaint!r}"]

    def leave(self) -> list[str]:
        """Returns the harm that it has suffered."""
        harm = [f"{file} was removed" for file in self._lane.spared_files if not file.exists()]
        for file in filter(Path.exists, self._files):
            harm += [f"{file} was changed"] if file.read_bytes() != CONTENTS else []
            file.unlink()
        self._lane.spared_pids, self._lane.spared_files = set(), set()
        return harm + self._end_process()
