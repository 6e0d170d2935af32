"""How each launcher is told to start the same job."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path

from programs import MPI_BUILDS, RANKRUN, program

BASE_ENVIRONMENT = {"PATH": "/usr/bin:/bin", "HOME": "/tmp"}


@dataclass(frozen=True)
class Shape:
    ranks_per_host: int
    remote_hosts: int = 0
    """0 runs the job on the launch host."""

    @property
    def ranks(self) -> int:
        return self.ranks_per_host * max(1, self.remote_hosts)

    def host_options(self, option: str) -> list[str]:
        hosts = [f"n{number + 1}:{self.ranks_per_host}" for number in range(self.remote_hosts)]
        return [option, ",".join(hosts)] if hosts else []


@dataclass(frozen=True)
class Launcher:
    name: str
    path: Callable[[], str]
    options: Callable[[Shape], list[str]]
    environment: Mapping[str, str] = field(default_factory=dict)

    def is_installed(self) -> bool:
        return Path(self.path()).exists()

    def command(self, shape: Shape, job: list[str]) -> list[str]:
        return [self.path(), *self.options(shape), *job]

    def with_options(self, *words: str) -> "Launcher":
        return replace(self, options=lambda shape: [*self.options(shape), *words])


def _hydra(name: str, build: str) -> Launcher:
    def options(shape: Shape) -> list[str]:
        # Intel's Hydra takes no count after a host's name.
        hosts = [word.replace(f":{shape.ranks_per_host}", "") for word in shape.host_options("-hosts")]
        return [*hosts, "-ppn", str(shape.ranks_per_host), "-n", str(shape.ranks)]

    return Launcher(name, lambda: str(MPI_BUILDS[build].launcher), options, MPI_BUILDS[build].environment)


def _mpirun(name: str, build: str) -> Launcher:
    return Launcher(name, lambda: str(MPI_BUILDS[build].launcher),
                    lambda shape: ["--oversubscribe", *shape.host_options("-H"), "-n", str(shape.ranks)],
                    {"OMPI_ALLOW_RUN_AS_ROOT": "1", "OMPI_ALLOW_RUN_AS_ROOT_CONFIRM": "1"})


def bare(*options: str, environment: Mapping[str, str] | None = None) -> Launcher:
    """A floor. bare_spawn.c has the options. ssh passes on no variables, so `env` sets them."""
    def words(shape: Shape) -> list[str]:
        hosts = ["-h", str(shape.remote_hosts)] if shape.remote_hosts else []
        settings = [f"{name}={value}" for name, value in (environment or {}).items()]
        env = ["/usr/bin/env", *settings] if settings else []
        return [*hosts, *options, str(shape.ranks_per_host), *env]

    return Launcher("no launcher", lambda: program("bare_spawn"), words)


OURS = Launcher("rankrun", lambda: str(RANKRUN),
                lambda shape: [*shape.host_options("--hosts"), "-n", str(shape.ranks)])

HYDRA_4 = _hydra("Hydra 4", "mpich4")
HYDRA_5 = _hydra("Hydra 5", "mpich5")
HYDRAS = (HYDRA_4, HYDRA_5, _hydra("MVAPICH Hydra", "mvapich"), _hydra("Intel Hydra", "impi"))
MPIRUN_4 = _mpirun("mpirun 4", "openmpi4")
MPIRUN_5 = _mpirun("mpirun 5", "openmpi5")
ALL_PEERS = (*HYDRAS, MPIRUN_4, MPIRUN_5)
SRUN = Launcher("srun", lambda: "/usr/bin/srun", lambda shape: ["-n", str(shape.ranks)])
