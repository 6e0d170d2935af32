"""The recipe for Spack 1.0 and later. See docs/install.md."""

from pathlib import Path

from spack_repo.builtin.build_systems.cmake import CMakePackage

from spack.package import EnvironmentModifications, depends_on, requires, variant, version


class Rankrun(CMakePackage):
    """A launcher for MPI, OpenSHMEM and plain parallel programs, which serves PMI-1, PMI-2 and PMIx."""

    # The checkout that holds this recipe. package_attributes in packages.yaml can name another.
    git = Path(__file__).resolve().parent.joinpath("../../../../../..").resolve().as_uri()

    version("main", branch="main")

    variant("spank", default=False, description="Build the Slurm plugin that applies the policy to srun")
    variant("compat", default=False, description="Put rankrun on PATH as mpirun, mpiexec and srun")

    requires("platform=linux")

    depends_on("c", type="build")
    depends_on("cxx", type="build")
    depends_on("cmake@3.22:", type="build")
    depends_on("pkgconfig", type="build")

    # Only their headers are used.
    depends_on("cereal@1.3.2:", type="build")
    depends_on("fmt@9:", type="build")
    depends_on("nlohmann-json@3.11:", type="build")
    depends_on("tl-expected@1:", type="build")
    depends_on("tomlplusplus@3.3:", type="build")

    depends_on("libsodium@1.0.18:")
    depends_on("libuv@1.44:")

    # Loaded on first use, through the run path that Spack gives to link dependencies.
    depends_on("elfutils")
    depends_on("hwloc@2")
    depends_on("libgcrypt@1.8:")
    depends_on("lua@5.4 +shared")
    depends_on("pmix@4:")

    depends_on("slurm", when="+spank", type="build")

    def cmake_args(self) -> "list[str]":
        return [
            self.define("BUILD_TESTING", False),
            self.define("RANKRUN_STATIC", False),
            self.define_from_variant("RANKRUN_SPANK", "spank"),
        ]

    def setup_run_environment(self, env: EnvironmentModifications) -> None:
        if self.spec.satisfies("+compat"):
            env.prepend_path("PATH", self.prefix.libexec.rankrun.compat)
