"""From a fault until the job's new processes have started, beside torchrun."""

import contextlib
import random
import signal
import statistics
import subprocess
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path

from cluster import Cluster, wait_until
from programs import DEPS, RANKRUN, SOURCES, Unavailable

from ..gauges import LIMIT_SECONDS
from ..launchers import BASE_ENVIRONMENT
from ..outcome import Outcome
from ..ratio import FEWEST_PAIRS, ratio_of

PYTORCH = DEPS / "pytorch" / "bin"
WORKER = str(SOURCES / "restart_worker.py")
RANKS = 4
VICTIM, SPARE = "n2", "n3"
RENDEZVOUS = "n1:29400"
# Without the second, torchrun does not recover from a lost host.
ENVIRONMENT = {**BASE_ENVIRONMENT, "GLOO_SOCKET_IFNAME": "eth0", "TORCH_DISABLE_SHARE_RDZV_TCP_STORE": "1"}
OURS = [str(RANKRUN), "--hosts", "n[1-3]", "--ppn", "2", "--restarts", "3", "--spares", "1",
        "--rank-vars", "torch", str(PYTORCH / "python"), WORKER]
TORCHRUN = [str(PYTORCH / "torchrun"), "--nnodes", "2", "--nproc-per-node", "2", "--max-restarts", "3",
            "--rdzv-backend", "c10d", "--rdzv-endpoint", RENDEZVOUS, "--rdzv-id", "a", WORKER]


class Trial:
    """One job, in a folder of its own."""

    def __init__(self, cluster: Cluster) -> None:
        self._cluster = cluster
        self._folder = Path(tempfile.mkdtemp(dir=cluster.folder))
        self._launchers: list[subprocess.Popen[bytes]] = []

    def close(self) -> None:
        self._cluster.reset()
        for launcher in self._launchers:
            launcher.wait()

    def _start(self, host: str, command: list[str]) -> None:
        with open(self._folder / "log", "ab") as log:
            self._launchers.append(subprocess.Popen(self._cluster.command(host, command, self._folder),
                                                    env=ENVIRONMENT, stdin=subprocess.DEVNULL, stdout=log,
                                                    stderr=log))

    def _first_notes(self, name: str) -> list[str]:
        """Waits until every rank has left one."""
        def look() -> list[str]:
            notes = [word for file in self._folder.glob(f"{name}.*") for word in file.read_text().split()[:1]]
            return notes if len(notes) == RANKS else []

        try:
            return wait_until(look, f"every rank's note {name!r}", LIMIT_SECONDS)
        except TimeoutError as error:
            raise TimeoutError(f"{error}: {(self._folder / 'log').read_text()[-200:]!r}") from None

    def start_rankrun(self) -> None:
        self._start(self._cluster.launch_host, OURS)
        self._first_notes("training")

    def start_torchrun(self) -> None:
        """A node that joins a full job becomes a spare."""
        for host in ("n1", VICTIM):
            self._start(host, TORCHRUN)
        self._first_notes("training")
        self._start(SPARE, TORCHRUN)
        connections = f"ss -Htn state established dport = :{RENDEZVOUS.partition(':')[2]}"
        wait_until(lambda: self._cluster.run(SPARE, connections), "the spare to join", LIMIT_SECONDS)

    def seconds_to_restart(self, cuts_host: bool) -> float:
        pids = {int(pid) for pid in self._first_notes("training")}
        victim = next(it for it in self._cluster.ps() if it.pid in pids and it.host == VICTIM)
        (self._folder / "fault").touch()
        if cuts_host:
            self._cluster.cut(VICTIM)
        struck = time.monotonic()
        if not cuts_host:
            victim.send(signal.SIGKILL)
        return max(map(float, self._first_notes("restarted"))) - struck


@dataclass(frozen=True)
class RestartRace:
    title: str
    cuts_host: bool
    goal: float
    """The most that rankrun's time may be of torchrun's."""
    spread_seconds: float
    """The fault comes at a random moment within so long, since both launchers look for it by a timer."""
    hosts: int = 3

    def _time(self, cluster: Cluster, launcher: str, number: int) -> float:
        with contextlib.closing(Trial(cluster)) as trial:
            (trial.start_rankrun if launcher == "rankrun" else trial.start_torchrun)()
            time.sleep(1 + random.Random(number).uniform(0, self.spread_seconds))
            return trial.seconds_to_restart(self.cuts_host)

    def run(self, cluster: Cluster, rounds: int | None) -> Outcome:
        if not Path(TORCHRUN[0]).exists():
            raise Unavailable(f"there is no {TORCHRUN[0]}; run tools/install-deps frameworks")
        times: dict[str, list[float | None]] = {"rankrun": [], "torchrun": []}
        problems = []
        for number in range(rounds or FEWEST_PAIRS):
            for launcher in sorted(times, reverse=number % 2 == 1):
                try:
                    times[launcher].append(self._time(cluster, launcher, number))
                except TimeoutError as error:
                    if launcher == "rankrun":
                        return Outcome("rankrun failed", passed=False, details=(str(error),))
                    times[launcher].append(None)
                    problems.append(f"torchrun failed: {error}")
        finished = {launcher: [it for it in each if it] for launcher, each in times.items()}
        details = (*(f"{launcher:14}{statistics.median(seconds):9.3f} s  ({min(seconds):.3f} to "
                     f"{max(seconds):.3f}, {len(seconds)} runs)" for launcher, seconds in finished.items()
                     if seconds), *problems)
        figure = f"{statistics.median(finished['rankrun']):.2f} s"
        ratio = ratio_of(times["rankrun"], times["torchrun"])
        if not ratio:
            return Outcome(f"{figure}, and torchrun never recovered", details=details)
        return Outcome(f"{figure}, {ratio} of torchrun", f"{self.goal:g}",
                       round(ratio.median, 2) <= self.goal, details)


CASES = {
    "restart-rank": RestartRace("A restart after a killed rank, 2 hosts x 2, against torchrun",
                                cuts_host=False, goal=0.25, spread_seconds=1),
    "restart-host": RestartRace("A restart on a spare after a cut host, 2 hosts x 2, against torchrun",
                                cuts_host=True, goal=0.7, spread_seconds=5),
}
