"""The six MPI builds that tools/install-deps installs: how to compile for each, and run it."""

import sysconfig
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path

from .compiler import Unavailable, compile_program
from .paths import DEPS

DEBIAN_MPICH_HEADERS = Path("/usr/include", sysconfig.get_config_var("MULTIARCH") or "", "mpich")


@dataclass(frozen=True)
class MpiBuild:
    name: str
    launcher: Path
    """The build's own mpiexec."""
    compiler: tuple[str, ...]
    shmem_compiler: tuple[str, ...] = ()
    environment: Mapping[str, str] = field(default_factory=dict)
    """What the build's users have in their shell, under any launcher."""

    def require(self) -> None:
        if not self.launcher.exists():
            raise Unavailable(f"{self.name} is not installed (no {self.launcher}); "
                              "run tools/install-deps test")

    def mpi_probe(self) -> str:
        self.require()
        return compile_program("mpi_probe", self.name, self.compiler)

    def dynamic_probe(self) -> str:
        self.require()
        return compile_program("dynamic_probe", self.name, self.compiler)

    def printf_probe(self) -> str:
        self.require()
        return compile_program("printf_probe", self.name, self.compiler)

    def ulfm_probe(self) -> str:
        self.require()
        return compile_program("ulfm_probe", self.name, self.compiler)

    def shmem_probe(self) -> str:
        self.require()
        return compile_program("shmem_probe", self.name, self.shmem_compiler)


def _conda_compiler(name: str, *flags: str) -> tuple[str, ...]:
    """Stands in for the prefix's mpicc, which wants conda's own C compiler."""
    prefix = DEPS / name
    return ("cc", f"-I{prefix}/include", f"-L{prefix}/lib", f"-Wl,-rpath,{prefix}/lib",
            "-Wl,--allow-shlib-undefined", *flags, "-lmpi")


def _conda_launcher(name: str) -> Path:
    return DEPS / name / "bin" / "mpiexec"


MPI_BUILDS = {build.name: build for build in [
    MpiBuild("openmpi4", Path("/usr/bin/mpiexec.openmpi"), ("mpicc.openmpi",), ("oshcc",)),
    MpiBuild("mpich4", Path("/usr/bin/mpiexec.mpich"), ("mpicc.mpich",)),
    MpiBuild("openmpi5", _conda_launcher("openmpi5"), _conda_compiler("openmpi5"),
             _conda_compiler("openmpi5", "-loshmem")),
    MpiBuild("mpich5", _conda_launcher("mpich5"), _conda_compiler("mpich5")),
    MpiBuild("mvapich", _conda_launcher("mvapich"), _conda_compiler("mvapich")),
    # Intel's runtime package has no headers, but it shares MPICH's binary interface.
    MpiBuild("impi", _conda_launcher("impi"), _conda_compiler("impi", f"-I{DEBIAN_MPICH_HEADERS}"),
             environment={"I_MPI_ROOT": f"{DEPS}/impi", "FI_PROVIDER_PATH": f"{DEPS}/impi/lib"}),
]}
